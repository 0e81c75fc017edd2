"""API routes to search, review and generate FAQ entries, and to read their audit history."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy.orm import Session

from pipeline.rich_text import RichText
from plugin.documents.scheduling import (
    request_more_entries,
    request_regeneration,
    request_selected_entry,
)
from plugin.documents.search import list_document_events
from plugin.entries.review import (
    EntryEdit,
    change_cited_sentences,
    edit_entry,
    set_entry_statuses,
    undo_last_change,
)
from plugin.entries.search import search_entries
from plugin.entries.statistics import compute_coverage
from plugin.store.base import Json
from plugin.store.documents import StoredDocument, load_parsed_document
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import get_current_version, list_entries
from plugin.web.api.routing import route
from plugin.web.api.schemas import (
    MAX_ITEM_COUNT,
    AcceptedResponse,
    DocumentDetailResponse,
    EntryCountField,
    EntryResponse,
    Id,
    LimitQuery,
    Offset,
    PageQuery,
    PositiveInteger,
    RequestModel,
    ResponseModel,
    SearchText,
    TitledResource,
)
from plugin.web.api.serializers import serialize_document_detail, serialize_entries


class EntrySearchQuery(LimitQuery):
    search: Annotated[SearchText, Field(min_length=1)]
    """Every word must occur in the question or the answer."""


class MoreEntriesRequest(RequestModel):
    count: EntryCountField | None = None
    """The number of additional entries. The default is five."""


class RevisionPrecondition(RequestModel):
    revision: PositiveInteger | None = None
    """The entry revision that the caller last read. If it is outdated, the status is 409."""


class UpdateEntryRequest(RevisionPrecondition):
    question: str | None = None
    answer: str | None = None
    """Plain text. The words that remain keep their links."""
    answer_markdown: str | None = None
    """The answer as Markdown, in place of `answer`."""
    status: EntryStatus | None = None
    rank: PositiveInteger | None = None
    confirm_figures: bool = False
    """Approve even if the answer has figures that its changed source lacks."""


class EntryReference(RevisionPrecondition):
    id: Id


class BulkReviewRequest(RequestModel):
    status: Literal["approved", "rejected"]
    faqs: Annotated[list[EntryReference], Field(min_length=1, max_length=MAX_ITEM_COUNT)]


class TextSpan(RequestModel):
    start: Offset
    end: Offset


class SelectionRequest(RequestModel):
    version: PositiveInteger
    """The version that the span offsets refer to. It must be the current version."""
    spans: Annotated[list[TextSpan], Field(min_length=1, max_length=200)]
    """Character ranges. Every sentence that overlaps one is selected in full."""

    @property
    def offset_pairs(self) -> list[tuple[int, int]]:
        return [(span.start, span.end) for span in self.spans]


class ReplaceCitationsRequest(SelectionRequest, RevisionPrecondition):
    pass


class EntryListResponse(ResponseModel):
    faqs: list[EntryResponse]


class UncoveredSectionResponse(ResponseModel):
    section: str
    start: int
    end: int
    words: int


class CoverageResponse(ResponseModel):
    version: int
    sections: int
    """The number of sections that have body text."""
    uncovered: list[UncoveredSectionResponse]


class EntrySnapshotResponse(ResponseModel):
    question: str
    answer: str
    answer_html: str
    status: EntryStatus
    rank: int


class AuditEventResponse(ResponseModel):
    document: TitledResource
    faq_id: str | None
    actor: str
    action: str
    before: EntrySnapshotResponse | None
    after: EntrySnapshotResponse | None
    created_at: datetime


class HistoryResponse(ResponseModel):
    changes: list[AuditEventResponse]
    next_offset: int | None


@route("GET", "/faqs", operation_id="search_faqs", tag="faqs")
def list_matching_entries(db: Session, query: EntrySearchQuery) -> EntryListResponse:
    """Search the entries of all documents."""
    return EntryListResponse(
        faqs=serialize_entries(db, search_entries(db, query.search, query.limit))
    )


@route("GET", "/faqs/<id:faq_id>", operation_id="get_faq", tag="faqs")
def get_entry(db: Session, document: StoredDocument, entry: Entry) -> EntryResponse:
    """Read an entry."""
    return serialize_entries(db, [(entry, document)])[0]


@route("PATCH", "/faqs/<id:faq_id>", operation_id="change_faq", tag="faqs")
def update_entry(
    db: Session, document: StoredDocument, entry: Entry, body: UpdateEntryRequest, actor: str
) -> EntryResponse:
    """Edit, approve, reject, reopen or move an entry.

    Approving a stale entry accepts its proposal. If its answer was edited, also send `answer`.
    If the answer has figures that its changed source lacks, the status is 409 with the code
    `figures_differ` until you send `confirm_figures`.
    """
    edit_entry(db, document, entry, EntryEdit(**body.model_dump()), actor)
    return get_entry(db, document, entry)


@route("PUT", "/faqs/<id:faq_id>/citations", operation_id="cite_other_sentences", tag="faqs")
def replace_citations(
    db: Session, document: StoredDocument, entry: Entry, body: ReplaceCitationsRequest, actor: str
) -> EntryResponse:
    """Replace an entry's citations. The entry becomes a draft, and an edited answer is kept."""
    change_cited_sentences(
        db, document, entry, body.version, body.offset_pairs, actor, body.revision
    )
    return get_entry(db, document, entry)


@route("PATCH", "/documents/<id:document_id>/faqs", operation_id="decide_faqs", tag="faqs")
def review_entries(
    db: Session, document: StoredDocument, body: BulkReviewRequest, actor: str
) -> DocumentDetailResponse:
    """Approve or reject several entries atomically."""
    expected_revisions = {reference.id: reference.revision for reference in body.faqs}
    set_entry_statuses(db, document, expected_revisions, EntryStatus(body.status), actor)
    return serialize_document_detail(db, document, actor)


@route("POST", "/documents/<id:document_id>/undo", operation_id="undo", tag="faqs")
def undo_change(db: Session, document: StoredDocument, actor: str) -> DocumentDetailResponse:
    """Undo the caller's last change to this document's entries."""
    undo_last_change(db, document, actor)
    return serialize_document_detail(db, document, actor)


@route("GET", "/documents/<id:document_id>/coverage", tag="faqs")
def get_coverage(db: Session, document: StoredDocument) -> CoverageResponse:
    """List the sections that no entry cites."""
    version = get_current_version(document)
    coverage = compute_coverage(load_parsed_document(version), list_entries(db, document.id))
    gaps = [
        UncoveredSectionResponse(
            section=" > ".join(gap.section),
            start=gap.start,
            end=gap.blocks[-1].end,
            words=gap.word_count,
        )
        for gap in coverage.uncovered_sections
    ]
    return CoverageResponse(version=version.number, sections=coverage.section_count, uncovered=gaps)


@route(
    "POST", "/documents/<id:document_id>/faqs", status=202, operation_id="ask_for_faq", tag="faqs"
)
def generate_selected_entry(
    db: Session, document: StoredDocument, body: SelectionRequest, actor: str
) -> AcceptedResponse:
    """Generate an entry from the selected sentences, unless a draft cites exactly those."""
    request_selected_entry(db, document, body.version, body.offset_pairs, actor)
    return AcceptedResponse(id=document.id)


@route(
    "POST", "/documents/<id:document_id>/more", status=202, operation_id="ask_for_more", tag="faqs"
)
def generate_more_entries(
    db: Session, document: StoredDocument, body: MoreEntriesRequest, actor: str
) -> AcceptedResponse:
    """Generate additional entries."""
    request_more_entries(db, document, body.count, actor)
    return AcceptedResponse(id=document.id)


@route(
    "POST",
    "/documents/<id:document_id>/regenerate",
    status=202,
    operation_id="regenerate",
    tag="faqs",
)
def regenerate_drafts(db: Session, document: StoredDocument, actor: str) -> AcceptedResponse:
    """Regenerate the drafts. Entries that a user edited, reviewed or moved are kept."""
    request_regeneration(db, document, actor)
    return AcceptedResponse(id=document.id)


@route("GET", "/history", tag="history")
def get_history(db: Session, query: PageQuery) -> HistoryResponse:
    """List the changes to all documents, newest first."""
    return serialize_history(db, None, query)


@route("GET", "/documents/<id:document_id>/history", tag="history")
def get_document_history(
    db: Session, document: StoredDocument, query: PageQuery
) -> HistoryResponse:
    """List the changes to one document, newest first."""
    return serialize_history(db, document, query)


def serialize_history(
    db: Session, document: StoredDocument | None, page: PageQuery
) -> HistoryResponse:
    rows = list_document_events(db, document, limit=page.limit + 1, offset=page.offset)
    events = [
        AuditEventResponse(
            document=TitledResource.model_validate(event_document),
            faq_id=event.entry_id,
            actor=event.actor,
            action=event.action,
            before=serialize_entry_snapshot(event.before),
            after=serialize_entry_snapshot(event.after),
            created_at=event.created_at,
        )
        for event, event_document in rows[: page.limit]
    ]
    return HistoryResponse(changes=events, next_offset=page.get_next_offset(len(rows)))


def serialize_entry_snapshot(snapshot: Json) -> EntrySnapshotResponse | None:
    if not snapshot:
        return None
    html = RichText(snapshot.get("answer", ""), snapshot.get("answer_markdown", "")).html
    return EntrySnapshotResponse.model_validate(snapshot | {"answer_html": html}, extra="ignore")
