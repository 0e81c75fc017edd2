"""Conversion of documents and entries to the response models that several resources share."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.faq import serialize_rich_answer
from pipeline.revisions.alignment import ChangeType
from plugin.access.policy import get_audience, get_public_token, is_in_review
from plugin.documents.search import DocumentSummary, get_document_summary
from plugin.documents.status import find_active_job
from plugin.entries.stale_cause import load_stale_cause
from plugin.entries.statistics import count_votes, find_parent_entries
from plugin.qa.analytics.popularity import count_users_by_entry
from plugin.store.documents import DocumentVersion, StoredDocument
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import list_entries
from plugin.web.api.schemas import (
    DocumentDetailResponse,
    DocumentSummaryResponse,
    EntryResponse,
    JobProgressResponse,
    ProposedAnswer,
    StaleDetail,
    StaleReason,
    TitledResource,
)
from plugin.web.context import build_public_page_url

STALE_REASON_BY_CHANGE = {
    ChangeType.CONTEXT_CHANGED: StaleReason.REFRAMED,
    ChangeType.CONTRADICTED: StaleReason.OVERRIDDEN,
    ChangeType.UNCHECKED: StaleReason.OVERRIDDEN,
}


def serialize_document_summary(summary: DocumentSummary) -> DocumentSummaryResponse:
    document, version = summary.document, summary.document.version
    token = get_public_token(document)
    return DocumentSummaryResponse(
        id=document.id,
        title=document.title,
        status=document.status,
        error=document.error,
        warnings=document.warnings,
        source=document.source,
        url=document.url,
        domain=document.domain,
        audience=get_audience(document),
        public_url=build_public_page_url(token) if token else None,
        favourite=summary.is_favourite,
        undelivered=summary.has_delivery_error,
        count=document.requested_entry_count,
        level=document.level,
        counts={status: summary.entry_counts[status] for status in EntryStatus},
        version=version.number if version else None,
        file=version.file_name if version else None,
        pages=version.page_count if version else None,
        words=version.word_count if version else None,
        seconds=document.processing_seconds,
        created_at=document.created_at,
        updated_at=document.updated_at,
    )


def serialize_document_detail(
    db: Session, document: StoredDocument, actor: str
) -> DocumentDetailResponse:
    similar_document = document.similar_document
    similar_resource = None
    if similar_document and is_in_review(similar_document):
        similar_resource = TitledResource.model_validate(similar_document)
    return DocumentDetailResponse(
        **dict(serialize_document_summary(get_document_summary(db, document, actor))),
        progress=serialize_job_progress(db, document),
        resembles=similar_resource,
        faqs=serialize_entries(db, [(entry, document) for entry in list_entries(db, document.id)]),
    )


def serialize_job_progress(db: Session, document: StoredDocument) -> JobProgressResponse | None:
    if job := find_active_job(db, document):
        return JobProgressResponse(
            activity=job.activity or "Waiting", done=job.progress_done, total=job.progress_total
        )
    return None


def serialize_entries(
    db: Session, entries: Sequence[tuple[Entry, StoredDocument]]
) -> list[EntryResponse]:
    version_ids = {row.version_id for pair in entries for row in pair}
    versions = db.execute(
        select(DocumentVersion.id, DocumentVersion.number).where(
            DocumentVersion.id.in_(version_ids)
        )
    )
    version_numbers: dict[str | None, int] = {row.id: row.number for row in versions}
    votes = count_votes(db, (entry for entry, _ in entries))
    user_counts = count_users_by_entry(db, (entry for entry, _ in entries))
    parent_ranks = get_parent_ranks(db, [entry for entry, _ in entries])
    return [
        EntryResponse(
            **get_faq_fields(entry, parent_ranks.get(entry.id)),
            id=entry.id,
            document_id=document.id,
            status=entry.status,
            revision=entry.revision,
            edited=entry.is_edited,
            version=version_numbers[entry.version_id],
            stale=serialize_stale_detail(entry, version_numbers[document.version_id]),
            asked=user_counts[entry.id],
            helpful=votes[entry.id, True],
            not_helpful=votes[entry.id, False],
        )
        for entry, document in entries
    ]


def get_faq_fields(entry: Entry, parent_rank: int | None) -> dict[str, Any]:
    """Return the fields that `EntryResponse` shares with `Faq`."""
    fields = {name: value for name, value in vars(entry.to_faq()).items() if name != "source"}
    return fields | {"parent": parent_rank} | serialize_rich_answer(entry.rich_answer)


def get_parent_ranks(db: Session, entries: Sequence[Entry]) -> dict[str, int]:
    """Return the rank of each entry's parent, by entry ID. Entries without one are omitted."""
    ranks: dict[str, int] = {}
    for document_id in {entry.document_id for entry in entries}:
        document_entries = (entry for entry in entries if entry.document_id == document_id)
        parents = find_parent_entries(document_entries, list_entries(db, document_id))
        ranks |= {child_id: parent.rank for child_id, parent in parents.items()}
    return ranks


def serialize_stale_detail(entry: Entry, version_number: int) -> StaleDetail | None:
    if entry.status is not EntryStatus.STALE or entry.stale_reason is None:
        return None
    proposal = None
    if entry.proposed_answer is not None:
        proposal = ProposedAnswer(
            **serialize_rich_answer(entry.current_rich_answer),
            version=version_number,
            citations=list(entry.proposed_citations),
        )
    return StaleDetail(
        reason=STALE_REASON_BY_CHANGE.get(entry.stale_reason) or StaleReason(entry.stale_reason),
        proposal=proposal,
        cause=load_stale_cause(entry),
        message=entry.stale_message,
    )
