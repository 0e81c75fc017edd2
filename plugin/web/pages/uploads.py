"""Form handlers that add a document: files, pasted text, the example, or a forum export."""

from dataclasses import replace
from importlib.resources import files

from flask import flash, request
from sqlalchemy.orm import Session
from werkzeug import Response

from pipeline.faq import EntryCount
from plugin.access.audience import set_audience
from plugin.access.policy import get_audience, get_reviewable_document
from plugin.documents.ingestion import (
    MAX_TITLE_LENGTH,
    PASTED_FILE_NAME,
    SourceFile,
    upload_document,
)
from plugin.errors import RequestError
from plugin.integrations.forums.ingestion import (
    MAX_EXPORT_REQUEST_BYTES,
    ExportFile,
    add_forum_export,
)
from plugin.store.documents import Audience, StoredDocument
from plugin.web.context import get_current_actor, get_current_service
from plugin.web.pages.dashboard import redirect_to_dashboard, show_dashboard
from plugin.web.pages.routing import (
    DOCUMENT_RULE,
    blueprint,
    flash_request_errors,
    get_uploaded_files,
    parse_count_field,
    parse_level_field,
    read_upload,
    redirect_to_review,
)
from plugin.web.pages.template_filters import pluralize
from plugin.web.security import body_limit

# Without JavaScript, a browser sends all selected files in one request.
MAX_UPLOAD_REQUEST_BYTES = 200 * 2**20


@blueprint.post("/admin/upload")
@body_limit(MAX_UPLOAD_REQUEST_BYTES)
def upload_files() -> Response:
    """Add the uploaded files. dashboard.js sends each file of a batch separately, with `bulk`."""
    try:
        uploads, count = get_uploaded_files(), parse_count_field()
    except RequestError as error:
        flash(str(error), "error")
        return redirect_to_dashboard()
    is_background = len(uploads) > 1 or "bulk" in request.form
    if len(uploads) > 1 and request.form.get("url", "").strip():
        flash("An original URL belongs to one file. Upload that file by itself.", "error")
        return redirect_to_dashboard()
    document_ids = []
    for uploaded_file in uploads:
        try:
            document_ids.append(
                ingest_file(read_upload(uploaded_file), count, is_background=is_background)
            )
        except RequestError as error:
            flash(str(error), "error")
    if document_ids and not is_background:
        return redirect_to_review(document_ids[0])
    if document_ids:
        flash(f"Sent {pluralize(len(document_ids), 'file')} to be read.", "notice")
    return redirect_to_dashboard()


@blueprint.post("/admin/paste")
def upload_text() -> Response | tuple[str, int]:
    text = request.form.get("text", "").replace("\r\n", "\n")
    title = " ".join(request.form.get("title", "").split())[:MAX_TITLE_LENGTH]
    try:
        if not text.strip():
            raise RequestError("There is no text. Paste the document into the box.")
        return redirect_to_review(
            ingest_file(SourceFile(PASTED_FILE_NAME, text.encode(), title), parse_count_field())
        )
    except RequestError as error:
        flash(str(error), "error")
        return show_dashboard(), error.status  # no redirect, so that the pasted text is kept


@blueprint.post("/admin/example")
def upload_example() -> Response:
    data = files("examples").joinpath("handbook.pdf").read_bytes()
    return redirect_to_review(ingest_file(SourceFile("handbook.pdf", data), None))


def ingest_file(file: SourceFile, count: EntryCount, *, is_background: bool = False) -> str:
    """Store `file` with the form's URL, level and audience, and return the document ID."""
    file = replace(file, url=request.form.get("url", ""))
    with get_current_service().write() as db:
        actor = get_current_actor()
        document = upload_document(
            db, file, actor, count=count, level=parse_level_field(), is_background=is_background
        )
        apply_open_field(db, document, actor)
        return document.id


@blueprint.post("/admin/forums")
@body_limit(MAX_EXPORT_REQUEST_BYTES)
def upload_forum_export() -> Response:
    try:
        return redirect_to_review(ingest_uploaded_export(None))
    except RequestError as error:
        flash(str(error), "error")
        return redirect_to_dashboard()


@blueprint.post(f"{DOCUMENT_RULE}/exports")
@body_limit(MAX_EXPORT_REQUEST_BYTES)
def upload_newer_forum_export(document_id: str) -> Response:
    with flash_request_errors():
        ingest_uploaded_export(document_id)
        flash("The export is being read. Your reviews stay as they are.", "notice")
    return redirect_to_review(document_id)


def ingest_uploaded_export(document_id: str | None) -> str:
    """Add the uploaded export to forum `document_id`, or to a new one. Return the document ID."""
    upload, actor, count = get_uploaded_files()[0], get_current_actor(), parse_count_field()
    file = ExportFile(upload.filename or "", upload.read())
    site_url = request.form.get("site_url", "").strip()
    with get_current_service().write() as db:
        existing_document = get_reviewable_document(db, document_id) if document_id else None
        document = add_forum_export(
            db, file, actor, site_url=site_url, count=count, into=existing_document
        )
        apply_open_field(db, document, actor)
        return document.id


def apply_open_field(db: Session, document: StoredDocument, actor: str) -> None:
    """Open an owner-only `document` to the organisation if the form's `open` field is set."""
    if request.form.get("open") and get_audience(document) is Audience.OWNER:
        set_audience(db, document, Audience.ORGANISATION, actor)
