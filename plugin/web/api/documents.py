"""API routes for documents and their versions, including documents mined from forum exports."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

from pydantic import Field, PlainValidator, WithJsonSchema
from sqlalchemy.orm import Session
from werkzeug.datastructures import FileStorage

from pipeline.faq import DetailLevel
from pipeline.mining.types import MaintainerReport
from plugin.access.audience import set_audience, set_document_public_page
from plugin.access.policy import get_reviewable_document
from plugin.collections.queries import list_collections_needing_attention
from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import (
    MAX_TITLE_LENGTH,
    PASTED_FILE_NAME,
    SourceFile,
    rename_document,
    upload_document,
)
from plugin.documents.replacement import (
    dismiss_similar_document,
    find_undoable_version,
    lock_document_pair,
    merge_documents,
    undo_replacement,
    upload_version,
)
from plugin.documents.scheduling import dismiss_document_error, retry_failed_jobs
from plugin.documents.search import (
    DocumentFilters,
    list_documents,
    list_documents_needing_attention,
    set_favourite,
)
from plugin.errors import ConflictError, NotFoundError
from plugin.integrations.forums.ingestion import (
    MAX_EXPORT_REQUEST_BYTES,
    ExportFile,
    add_forum_export,
    merge_forums,
)
from plugin.integrations.forums.report import load_ranked_report
from plugin.publishing.exports import FaqExport
from plugin.store.documents import Audience, DocumentVersion, Status, StoredDocument
from plugin.store.forums import FORUM_SOURCE
from plugin.store.queries import Need, list_versions
from plugin.web.api.routing import route
from plugin.web.api.schemas import (
    AcceptedResponse,
    DocumentDetailResponse,
    DocumentSummaryResponse,
    EntryCountField,
    FileField,
    Id,
    JobProgressResponse,
    LimitQuery,
    PageQuery,
    RequestModel,
    ResponseModel,
    SearchText,
    TitledResource,
)
from plugin.web.api.serializers import (
    serialize_document_detail,
    serialize_document_summary,
    serialize_job_progress,
)

# Used for every original file, so that a browser never runs uploaded HTML on this origin.
DOWNLOAD_MEDIA_TYPE = "application/octet-stream"


class DocumentQuery(PageQuery):
    search: SearchText = ""
    """Every word must occur in the title, a file name, the current text or an entry."""
    status: Status | None = None
    source: SearchText = ""
    """`upload`, or a platform's name."""
    domain: SearchText = ""
    needs: Need | None = None
    favourites: bool = False
    """List only the caller's favourites."""


class UploadOptions(RequestModel):
    count: EntryCountField | None = None
    """The number of entries to generate. If omitted, it is chosen from the document's length."""
    level: DetailLevel | None = None
    """The detail level of the questions, which also applies to later generation. If omitted,
    unchanged, or `mixed` for a new document."""
    audience: Audience | None = None
    """Who may receive answers from the document. If omitted, unchanged, or `owner` for a new
    document."""
    bulk: bool = False
    """Process the document in the background, after work that users are waiting for."""
    url: str = ""
    """The URL of the original. Citations link to it, and relative links resolve against it. If
    omitted, unchanged."""
    replaces: Id | None = None
    """The ID of the document that this upload is a new version of."""


class FileUploadForm(UploadOptions):
    file: FileField


class TextUploadRequest(UploadOptions):
    text: Annotated[str, Field(min_length=1)]
    """Markdown or plain text."""
    title: Annotated[str, Field(max_length=MAX_TITLE_LENGTH)] = ""


class VersionUploadForm(RequestModel):
    file: FileField


class ReplaceDocumentRequest(RequestModel):
    by: Id
    """The ID of the upload that becomes this document's next version."""
    widen: bool = False
    """If true, this document's audience can read the upload's text. If false, this document is
    restricted to the upload's audience, which also disables its public page."""


class ReplacementResponse(ResponseModel):
    version: int
    """The number of the first version that the replacement added."""
    file: str
    replaced_at: datetime


class UpdateDocumentRequest(RequestModel):
    title: str | None = None
    """A title that later versions do not change."""
    audience: Audience | None = None
    public_page: bool | None = None
    """Whether anyone with the public URL can read the approved entries."""
    favourite: bool | None = None
    """Whether the document is one of the caller's favourites."""


class DocumentProgressResponse(ResponseModel):
    status: Status
    error: str | None
    progress: JobProgressResponse | None


class DocumentListResponse(ResponseModel):
    documents: list[DocumentSummaryResponse]
    total: int
    next_offset: int | None


class AttentionItemResponse(TitledResource):
    need: Need
    reason: str


class AttentionListResponse(ResponseModel):
    documents: list[AttentionItemResponse]
    collections: list[AttentionItemResponse]


class VersionResponse(ResponseModel):
    number: int
    current: bool
    file: str
    sha256: str
    pages: int | None
    words: int | None
    created_at: datetime
    created_by: str


class VersionListResponse(ResponseModel):
    versions: list[VersionResponse]


class VersionTextResponse(VersionResponse):
    text: str


def read_uploaded_export(value: object) -> ExportFile:
    if not isinstance(value, FileStorage):
        raise ValueError("Send one file, as curl does with -F file=@export.zip")
    return ExportFile(value.filename or "", value.read())


class ForumUploadForm(RequestModel):
    file: Annotated[
        ExportFile,
        PlainValidator(read_uploaded_export),
        WithJsonSchema({"type": "string", "format": "binary"}),
    ]
    site_url: str = ""
    """The forum's base URL, for links to posts if the export has none. If omitted, unchanged."""
    count: EntryCountField | None = None
    """The maximum number of entries that an export adds. If omitted, the previous value is kept, or
    one is chosen from the forum's size."""
    audience: Audience | None = None
    """Who may receive answers from the forum. If omitted, unchanged, or `owner` for a new one."""
    adds_to: Id | None = None
    """The ID of the document created from an earlier export of the same forum."""


class MaintainerReportResponse(ResponseModel):
    report: MaintainerReport


@route("POST", "/documents", status=202)
def upload_file(db: Session, form: FileUploadForm, actor: str) -> AcceptedResponse:
    """Upload a document, presentation, spreadsheet, web page or email.

    Uploading the same file with the same name, count and level returns the existing document.
    """
    return ingest_file(db, form.file, form, actor)


@route("POST", "/documents/text", status=202)
def upload_text(db: Session, body: TextUploadRequest, actor: str) -> AcceptedResponse:
    """Add pasted text as a document."""
    file = SourceFile(PASTED_FILE_NAME, body.text.encode(), body.title)
    return ingest_file(db, file, body, actor)


@route("GET", "/documents")
def search_documents(db: Session, query: DocumentQuery, actor: str) -> DocumentListResponse:
    """List documents, most recently changed first."""
    filter_values = query.model_dump(include={"search", "status", "source", "domain", "needs"})
    filters = DocumentFilters(**filter_values, favourited_by=actor if query.favourites else "")
    summaries, total = list_documents(db, filters, query.limit, query.offset, actor=actor)
    end = query.offset + query.limit
    documents = [serialize_document_summary(summary) for summary in summaries]
    return DocumentListResponse(
        documents=documents, total=total, next_offset=end if end < total else None
    )


@route("GET", "/attention", operation_id="get_attention")
def list_attention_items(db: Session, query: LimitQuery) -> AttentionListResponse:
    """List documents and collections that need attention.

    The order is: stale, failed, undelivered, manually edited, new.
    """
    return AttentionListResponse(
        documents=[
            AttentionItemResponse(
                id=item.document.id, title=item.document.title, need=item.need, reason=item.reason
            )
            for item in list_documents_needing_attention(db, query.limit)
        ],
        collections=[
            AttentionItemResponse(
                id=item.collection.id,
                title=item.collection.title,
                need=item.need,
                reason=item.reason,
            )
            for item in list_collections_needing_attention(db, query.limit)
            if item.need
        ],
    )


@route("GET", "/documents/<id:document_id>")
def get_document(db: Session, document: StoredDocument, actor: str) -> DocumentDetailResponse:
    """Read a document with all its entries."""
    return serialize_document_detail(db, document, actor)


@route("GET", "/documents/<id:document_id>/progress")
def get_progress(db: Session, document: StoredDocument) -> DocumentProgressResponse:
    """Read the processing status and progress of a document."""
    return DocumentProgressResponse(
        status=document.status, error=document.error, progress=serialize_job_progress(db, document)
    )


@route("PATCH", "/documents/<id:document_id>", operation_id="change_document")
def update_document(
    db: Session, document: StoredDocument, body: UpdateDocumentRequest, actor: str
) -> DocumentDetailResponse:
    """Set a document's title, audience, public page or favourite flag."""
    if body.title is not None:
        rename_document(db, document, body.title, actor)
    if body.audience is not None:
        set_audience(db, document, body.audience, actor, force_close=not body.public_page)
    if body.public_page is not None:
        set_document_public_page(db, document, body.public_page, actor)
    if body.favourite is not None:
        set_favourite(db, document, actor, body.favourite)
    return serialize_document_detail(db, document, actor)


@route("POST", "/documents/<id:document_id>/retry", status=202)
def retry_document(db: Session, document: StoredDocument, actor: str) -> AcceptedResponse:
    """Retry the failed jobs of a document."""
    retry_failed_jobs(db, document, actor)
    return AcceptedResponse(id=document.id)


@route("DELETE", "/documents/<id:document_id>/error", status=204)
def dismiss_error(db: Session, document: StoredDocument, actor: str) -> None:
    """Dismiss the error of a document that has a usable version, and discard an unreadable file."""
    dismiss_document_error(db, document, actor)


@route("DELETE", "/documents/<id:document_id>", status=204, operation_id="delete_document")
def remove_document(db: Session, document: StoredDocument, actor: str) -> None:
    """Delete a document with its files, entries and history, and unpublish its FAQ everywhere."""
    delete_document(db, document, actor)


@route("GET", "/documents/<id:document_id>/versions", operation_id="list_versions", tag="versions")
def list_document_versions(db: Session, document: StoredDocument) -> VersionListResponse:
    """List a document's versions, newest first."""
    return VersionListResponse(
        versions=[
            serialize_version(version, document) for version in list_versions(db, document.id)
        ]
    )


@route("POST", "/documents/<id:document_id>/versions", status=202, tag="versions")
def add_version(
    db: Session, document: StoredDocument, form: VersionUploadForm, actor: str
) -> AcceptedResponse:
    """Upload a new version of a document. Entries whose cited sentences are unchanged are kept."""
    upload_version(db, document, form.file, actor)
    return AcceptedResponse(id=document.id)


@route("GET", "/documents/<id:document_id>/versions/<int:number>", tag="versions")
def get_version(db: Session, document: StoredDocument, number: int) -> VersionTextResponse:
    """Read a version with its text, which the citation offsets refer to."""
    version = get_version_by_number(db, document, number)
    if version.word_count is None:
        raise ConflictError("This version has not been read, so it has no text. See the document.")
    return VersionTextResponse(**dict(serialize_version(version, document)), text=version.text)


@route(
    "GET",
    "/documents/<id:document_id>/versions/<int:number>/file",
    media_types=(DOWNLOAD_MEDIA_TYPE,),
    tag="versions",
)
def download_version(db: Session, document: StoredDocument, number: int) -> FaqExport:
    """Download a version's original file."""
    version = get_version_by_number(db, document, number)
    return FaqExport(version.file_name, DOWNLOAD_MEDIA_TYPE, version.file)


@route(
    "POST",
    "/documents/<id:document_id>/replace",
    status=202,
    operation_id="replace_document",
    tag="versions",
)
def replace_with_upload(
    db: Session, document_id: str, body: ReplaceDocumentRequest, actor: str
) -> AcceptedResponse:
    """Make another upload this document's next version.

    The other document is deleted, and its reviewed entries move to this one.
    """
    old, new = lock_document_pair(db, document_id, body.by)
    merge = merge_forums if old.source == new.source == FORUM_SOURCE else merge_documents
    merge(db, old, new, actor, widen=body.widen)
    return AcceptedResponse(id=document_id)


@route("GET", "/documents/<id:document_id>/replacement", tag="versions")
def get_replacement(db: Session, document: StoredDocument) -> ReplacementResponse:
    """Read the latest replacement or new version that can be undone."""
    version = find_undoable_version(list_versions(db, document.id))
    if not (version and version.replaced_at):
        raise NotFoundError("The document has no replacement to undo.")
    return ReplacementResponse(
        version=version.number, file=version.file_name, replaced_at=version.replaced_at
    )


@route("POST", "/documents/<id:document_id>/versions/<int:number>/undo", status=202, tag="versions")
def undo_version(
    db: Session, document: StoredDocument, number: int, actor: str
) -> AcceptedResponse:
    """Undo the latest replacement, which added version `number`.

    The document returns to its earlier text and reviews. The newer text becomes a separate
    document, whose ID is returned.
    """
    return AcceptedResponse(id=undo_replacement(db, document, number, actor).id)


@route(
    "DELETE",
    "/documents/<id:document_id>/resembles",
    status=204,
    operation_id="dismiss_resemblance",
    tag="versions",
)
def dismiss_replacement_suggestion(document: StoredDocument) -> None:
    """Dismiss the suggestion that this document replaces an earlier one."""
    dismiss_similar_document(document)


@route(
    "POST",
    "/forums",
    status=202,
    largest=MAX_EXPORT_REQUEST_BYTES,
    operation_id="upload_export",
    tag="forums",
)
def upload_forum_export(db: Session, form: ForumUploadForm, actor: str) -> AcceptedResponse:
    """Mine a Slack, Stack Exchange, Discourse, Piazza, CSV or JSON Lines export.

    The forum becomes a document. The export file is deleted after it is parsed.
    """
    existing_document = get_reviewable_document(db, form.adds_to) if form.adds_to else None
    document = add_forum_export(
        db, form.file, actor, site_url=form.site_url, count=form.count, into=existing_document
    )
    if form.audience:
        set_audience(db, document, form.audience, actor)
    return AcceptedResponse(id=document.id)


@route("GET", "/documents/<id:document_id>/report", operation_id="get_report", tag="forums")
def get_maintainer_report(db: Session, document: StoredDocument) -> MaintainerReportResponse:
    """Read the maintainer report of a mined forum, with the current ranks of its entries."""
    return MaintainerReportResponse(report=load_ranked_report(db, document))


def ingest_file(
    db: Session, file: SourceFile, options: UploadOptions, actor: str
) -> AcceptedResponse:
    """Store `file` as a new document, or as the next version of `options.replaces`."""
    count, is_background = options.count, options.bulk
    file = replace(file, url=options.url)
    if options.replaces:
        document = get_reviewable_document(db, options.replaces)
        document.level = options.level or document.level
        upload_version(db, document, file, actor, count=count, is_background=is_background)
    else:
        level = options.level or "mixed"
        document = upload_document(
            db, file, actor, count=count, level=level, is_background=is_background
        )
    if options.audience:
        set_audience(db, document, options.audience, actor)
    return AcceptedResponse(id=document.id)


def get_version_by_number(db: Session, document: StoredDocument, number: int) -> DocumentVersion:
    for version in list_versions(db, document.id):
        if version.number == number:
            return version
    raise NotFoundError("The document has no version with that number.")


def serialize_version(version: DocumentVersion, document: StoredDocument) -> VersionResponse:
    return VersionResponse(
        number=version.number,
        current=version.id == document.version_id,
        file=version.file_name,
        sha256=version.digest,
        pages=version.page_count,
        words=version.word_count,
        created_at=version.created_at,
        created_by=version.created_by,
    )
