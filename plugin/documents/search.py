"""Lists the documents in review, filtered by text, status or favourites.

No query here loads a document's file or text.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, exists, false, func, select
from sqlalchemy.orm import Session, joinedload

from plugin.access.policy import IS_IN_REVIEW
from plugin.audit_log import IS_REDACTED, SYSTEM_ACTOR
from plugin.entries.search import parse_search_words
from plugin.outbox.manual_edits import IS_AWAITING_REVIEW, MANUAL_EDIT_MESSAGE
from plugin.store.base import get_utc_now
from plugin.store.deliveries import Delivery, DeliveryStatus, ManualEdit
from plugin.store.documents import UPLOAD_SOURCE, Favourite, Status, StoredDocument
from plugin.store.entries import AuditEvent, Entry, EntryStatus
from plugin.store.full_text import (
    build_document_prefix_filter,
    is_common_prefix,
    partition_prefixes_by_frequency,
    select_documents_by_prefixes,
)
from plugin.store.jobs import Job, JobStatus
from plugin.store.queries import NEWEST_FIRST, Need

RECENT_DOCUMENT_COUNT = 300
RECENT_UPLOAD_PERIOD = timedelta(minutes=15)


@dataclass(frozen=True)
class DocumentFilters:
    search: str = ""
    status: Status | None = None
    source: str = ""
    domain: str = ""
    needs: Need | None = None
    favourited_by: str = ""  # An actor name.


@dataclass(frozen=True)
class DocumentSummary:
    document: StoredDocument  # Its `version` is already loaded.
    entry_counts: Counter[EntryStatus]
    is_favourite: bool
    has_delivery_error: bool


@dataclass(frozen=True)
class AttentionItem:
    document: StoredDocument
    need: Need
    reason: str  # The message for reviewers.


@dataclass(frozen=True)
class DocumentPage:
    summaries: list[DocumentSummary]
    total_count: int
    is_count_partial: bool = False  # Only the most recent documents were counted.


def browse_documents(
    db: Session, filters: DocumentFilters, limit: int, offset: int, actor: str
) -> DocumentPage:
    """Return the same page as `list_documents`, without a full count if all words are common.

    Counting and sorting every match of a common word is slow, so only the `RECENT_DOCUMENT_COUNT`
    most recent documents are searched if they fill the page.
    """
    words = parse_search_words(filters.search)
    if words and all(is_common_prefix(db, word) for word in words):
        statement = select(StoredDocument.id, and_(*map(build_document_prefix_filter, words)))
        statement = statement.where(*build_document_filters(db, replace(filters, search="")))
        recent_rows = db.execute(
            statement.order_by(*NEWEST_FIRST).limit(RECENT_DOCUMENT_COUNT)
        ).all()
        matching_ids = [document_id for document_id, is_match in recent_rows if is_match]
        if len(matching_ids) > offset + limit:
            is_on_page = StoredDocument.id.in_(matching_ids[offset : offset + limit])
            summaries = list_document_summaries(db, [is_on_page], limit, 0, actor)
            return DocumentPage(
                summaries,
                len(matching_ids),
                is_count_partial=len(recent_rows) == RECENT_DOCUMENT_COUNT,
            )
    return DocumentPage(*list_documents(db, filters, limit, offset, actor=actor))


def list_documents(
    db: Session, filters: DocumentFilters, limit: int, offset: int = 0, *, actor: str = ""
) -> tuple[list[DocumentSummary], int]:
    """Return a page of summaries, most recently changed first, and the total match count.

    `is_favourite` in each summary refers to `actor`.
    """
    conditions = build_document_filters(db, filters)
    total_count = db.scalar(select(func.count(StoredDocument.id)).where(*conditions)) or 0
    actor = actor or filters.favourited_by
    return list_document_summaries(db, conditions, limit, offset, actor), total_count


def list_document_summaries(
    db: Session, conditions: Sequence[ColumnElement[bool]], limit: int, offset: int, actor: str
) -> list[DocumentSummary]:
    statement = select(
        StoredDocument, build_favourite_filter(actor), build_attention_filter(Need.UNDELIVERED)
    )
    statement = statement.where(*conditions).options(joinedload(StoredDocument.version))
    rows = db.execute(statement.order_by(*NEWEST_FIRST).limit(limit).offset(offset)).all()
    counts = count_entries_by_status(db, [document for document, _, _ in rows])
    return [
        DocumentSummary(document, counts[document.id], is_favourite, has_delivery_error)
        for document, is_favourite, has_delivery_error in rows
    ]


def get_document_summary(db: Session, document: StoredDocument, actor: str) -> DocumentSummary:
    statement = select(
        build_favourite_filter(actor), build_attention_filter(Need.UNDELIVERED)
    ).where(StoredDocument.id == document.id)
    is_favourite, has_delivery_error = db.execute(statement).one()
    return DocumentSummary(
        document,
        count_entries_by_status(db, [document])[document.id],
        is_favourite,
        has_delivery_error,
    )


def list_filter_choices(db: Session) -> tuple[list[str], list[str]]:
    """Return the distinct sources and the distinct domains of the documents in review."""
    rows = db.execute(
        select(StoredDocument.source, StoredDocument.domain).where(IS_IN_REVIEW).distinct()
    ).all()
    return sorted({source for source, _ in rows}), sorted({domain for _, domain in rows if domain})


def list_documents_needing_attention(db: Session, limit: int) -> list[AttentionItem]:
    """Return up to `limit` documents by urgency, each once, with its most urgent need."""
    delivery_error = select(func.min(Delivery.error)).where(
        Delivery.document_id == StoredDocument.id
    )
    statement = select(StoredDocument, delivery_error.scalar_subquery()).where(IS_IN_REVIEW)
    need_by_document: dict[StoredDocument, tuple[Need, str | None]] = {}
    for need in Need:
        if len(need_by_document) < limit:
            rows = db.execute(
                statement.where(build_attention_filter(need)).order_by(*NEWEST_FIRST).limit(limit)
            )
            need_by_document |= {
                document: (need, error)
                for document, error in rows
                if document not in need_by_document
            }
    counts = count_entries_by_status(db, list(need_by_document))
    most_urgent = list(need_by_document.items())[:limit]
    return [
        build_attention_item(document, need, counts[document.id], error)
        for document, (need, error) in most_urgent
    ]


def build_attention_item(
    document: StoredDocument, need: Need, counts: Counter[EntryStatus], delivery_error: str | None
) -> AttentionItem:
    stale_count, draft_count = counts[EntryStatus.STALE], counts[EntryStatus.DRAFT]
    entry_noun = "entry" if stale_count == 1 else "entries"
    draft_phrase = "draft waits" if draft_count == 1 else "drafts wait"
    reasons = {
        Need.STALE: f"The source of {stale_count} {entry_noun} has changed.",
        Need.FAILED: document.error,
        Need.UNDELIVERED: delivery_error,
        Need.EDITED: MANUAL_EDIT_MESSAGE,
        Need.NEW: f"{draft_count} {draft_phrase} for review.",
    }
    reason = reasons[need] or "It failed."
    if need is Need.FAILED and document.status is Status.DONE:
        reason += " The previous version is still in use."
    return AttentionItem(document, need, reason)


def list_recent_uploads(db: Session, actor: str) -> Sequence[StoredDocument]:
    """Return the documents that `actor` uploaded within `RECENT_UPLOAD_PERIOD`, oldest first."""
    cutoff = get_utc_now() - RECENT_UPLOAD_PERIOD
    statement = select(StoredDocument).where(
        StoredDocument.updated_at > cutoff,  # Unlike `created_at`, it is indexed.
        StoredDocument.created_at > cutoff,
        StoredDocument.source == UPLOAD_SOURCE,
        StoredDocument.owner == actor,
        IS_IN_REVIEW,
    )
    return db.scalars(statement.order_by(StoredDocument.created_at)).all()


def count_entries_by_status(
    db: Session, documents: Sequence[StoredDocument]
) -> dict[str, Counter[EntryStatus]]:
    counts: dict[str, Counter[EntryStatus]] = defaultdict(Counter)
    statement = select(Entry.document_id, Entry.status, func.count())
    statement = statement.where(Entry.document_id.in_([document.id for document in documents]))
    for document_id, status, count in db.execute(
        statement.group_by(Entry.document_id, Entry.status)
    ):
        counts[document_id][status] = count
    return counts


def build_document_filters(db: Session, filters: DocumentFilters) -> list[ColumnElement[bool]]:
    conditions = [IS_IN_REVIEW.is_(True), *build_text_filters(db, filters.search)]
    for name in ("status", "source", "domain"):
        if value := getattr(filters, name):
            conditions.append(getattr(StoredDocument, name) == value)
    if filters.needs:
        conditions.append(build_attention_filter(filters.needs))
    if filters.favourited_by:
        conditions.append(build_favourite_filter(filters.favourited_by))
    return conditions


def build_text_filters(db: Session, search: str) -> list[ColumnElement[bool]]:
    """Require each word of `search` to occur in a document's text or in one of its entries."""
    indexed_words, scanned_words = partition_prefixes_by_frequency(db, parse_search_words(search))
    conditions: list[ColumnElement[bool]] = [
        *(
            StoredDocument.id.in_(select_documents_by_prefixes(db, [word]).order_by(None))
            for word in indexed_words
        ),
        *map(build_document_prefix_filter, scanned_words),
    ]
    return conditions or ([false()] if search.strip() else [])


def build_favourite_filter(actor: str) -> ColumnElement[bool]:
    return exists().where(Favourite.document_id == StoredDocument.id, Favourite.actor == actor)


def build_attention_filter(need: Need) -> ColumnElement[bool]:
    match need:
        case Need.STALE:
            stale_document_ids = select(Entry.document_id).filter_by(status=EntryStatus.STALE)
            return ~StoredDocument.withdrawn & StoredDocument.id.in_(stale_document_ids)
        case Need.FAILED:  # Includes a DONE document whose latest file is unreadable.
            failed_job_document_ids = select(Job.document_id).filter_by(status=JobStatus.FAILED)
            has_failed_job = StoredDocument.id.in_(failed_job_document_ids)
            return (StoredDocument.status == Status.FAILED) | (
                has_failed_job & StoredDocument.error.is_not(None) & ~StoredDocument.withdrawn
            )
        case Need.UNDELIVERED:  # Includes deliveries that are being retried.
            has_error = (Delivery.status == DeliveryStatus.FAILED) | Delivery.error.is_not(None)
            return exists().where(Delivery.document_id == StoredDocument.id, has_error)
        case Need.EDITED:
            return StoredDocument.id.in_(select(ManualEdit.document_id).where(IS_AWAITING_REVIEW))
        case Need.NEW:  # No reviewer has changed an entry since a draft was generated.
            is_reviewed = exists().where(
                AuditEvent.document_id == Entry.document_id,
                AuditEvent.entry_id.is_not(None),
                AuditEvent.actor != SYSTEM_ACTOR,
                AuditEvent.created_at >= Entry.created_at,
            )
            unreviewed_drafts = exists().where(Entry.status == EntryStatus.DRAFT, ~is_reviewed)
            has_unreviewed_draft = unreviewed_drafts.where(Entry.document_id == StoredDocument.id)
            # Without IS, SQLite uses the status index and filters every document before sorting.
            return (StoredDocument.status == Status.DONE).is_(True) & has_unreviewed_draft


def set_favourite(db: Session, document: StoredDocument, actor: str, is_favourite: bool) -> None:
    """Add or remove a favourite of `actor`. This records no audit event."""
    if is_favourite:
        db.merge(Favourite(actor=actor, document_id=document.id))
    elif favourite := db.get(Favourite, (actor, document.id)):
        db.delete(favourite)


def copy_favourites(db: Session, source: StoredDocument, target: StoredDocument) -> None:
    for actor in db.scalars(select(Favourite.actor).filter_by(document_id=source.id)).all():
        set_favourite(db, target, actor, True)


def list_document_events(
    db: Session, document: StoredDocument | None = None, *, limit: int = 50, offset: int = 0
) -> Sequence[tuple[AuditEvent, StoredDocument]]:
    """Return a page of events, newest first, for `document` or for all documents in review."""
    statement = (
        select(AuditEvent, StoredDocument).join(StoredDocument).where(IS_IN_REVIEW, ~IS_REDACTED)
    )
    if document:
        statement = statement.where(StoredDocument.id == document.id)
    rows = db.execute(statement.order_by(AuditEvent.id.desc()).limit(limit).offset(offset))
    return [(event, event_document) for event, event_document in rows]
