"""A document's review page, and the forms that act on a whole document."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flask import flash, redirect, render_template, request, url_for
from sqlalchemy.orm import Session
from werkzeug import Response

from plugin.access.audience import has_wider_access, set_audience, set_document_public_page
from plugin.access.policy import get_public_token, get_reviewable_document, list_publishable_entries
from plugin.documents.deletion import delete_document, has_reviews_by_others
from plugin.documents.ingestion import rename_document
from plugin.documents.replacement import (
    dismiss_similar_document,
    find_undoable_version,
    lock_document_pair,
    merge_documents,
    undo_replacement,
    upload_version,
)
from plugin.documents.scheduling import dismiss_document_error, retry_failed_jobs
from plugin.documents.search import DocumentFilters, get_document_summary, list_documents
from plugin.entries.review import list_undoable_events
from plugin.entries.statistics import compute_coverage, count_votes, find_parent_entries
from plugin.errors import ConflictError, RequestError
from plugin.integrations.forums.ingestion import merge_forums
from plugin.outbox.deliveries import list_document_deliveries
from plugin.outbox.manual_edits import list_manual_edits
from plugin.publishing.actions import list_document_outputs, publish_document
from plugin.publishing.exports import FILE_TYPES, export_document
from plugin.qa.analytics.popularity import count_users_by_entry
from plugin.store.documents import UPLOAD_SOURCE, Audience, StoredDocument
from plugin.store.entries import Entry, EntryStatus
from plugin.store.forums import FORUM_SOURCE
from plugin.store.queries import list_attachments, list_entries, list_versions
from plugin.web.context import get_current_actor, get_current_service
from plugin.web.pages.document_viewer import load_paged_document
from plugin.web.pages.routing import (
    DOCUMENT_RULE,
    MALFORMED_FORM_MESSAGE,
    Pagination,
    blueprint,
    flash_request_errors,
    get_uploaded_files,
    parse_enum,
    parse_integer_field,
    read_upload,
    redirect_to_review,
    register_document_action,
    send_attachment,
)
from plugin.web.pages.template_filters import get_document_progress, pluralize

MAX_REPLACEMENT_CANDIDATES = 25
ENTRIES_PER_PAGE = 50


@dataclass(frozen=True)
class UnsavedEdit:
    """An entry edit that was rejected. The review page shows it again so that no input is lost."""

    entry_id: str
    question: str
    answer: str
    error_message: str


@blueprint.get(DOCUMENT_RULE)
def show_review(document_id: str, unsaved_edit: UnsavedEdit | None = None) -> str:
    service, actor = get_current_service(), get_current_actor()
    status_filter = parse_enum(EntryStatus, request.args.get("show"))
    with service.read() as db:
        document = get_reviewable_document(db, document_id)
        entries = list_entries(db, document.id)
        focused_entry_id = unsaved_edit.entry_id if unsaved_edit else request.args.get("entry")
        # A polling page sends the ids of its listed entries in `X-Shown-Entries`. Those entries
        # stay listed even if their status no longer matches `status_filter`.
        retained_ids = {focused_entry_id, *request.headers.get("X-Shown-Entries", "").split()}
        filtered_entries = [
            entry
            for entry in entries
            if status_filter in (None, entry.status) or entry.id in retained_ids
        ]
        pagination = paginate_to_entry(focused_entry_id, filtered_entries)
        page_entries = filtered_entries[
            pagination.offset : pagination.offset + pagination.page_size
        ]
        paged_document = (
            load_paged_document(service.engine, document.version_id)
            if document.version_id
            else None
        )
        coverage = None
        if paged_document and not document.mined:
            coverage = compute_coverage(paged_document.parsed_document, entries)
        versions, similar = list_versions(db, document.id), document.similar_document
        return render_template(
            "documents/review/page.html",
            document=document,
            summary=get_document_summary(db, document, actor),
            progress=get_document_progress(db, document),
            entries=page_entries,
            parents=find_parent_entries(page_entries, entries),
            min_confidence=service.settings.min_confidence,
            all_entries=entries,
            query_counts=count_users_by_entry(db, entries),
            votes=count_votes(db, entries),
            total_count=len(filtered_entries),
            later_entries=filtered_entries[pagination.offset + pagination.page_size :],
            pagination=pagination,
            status_filter=status_filter,
            unsaved_edit=unsaved_edit,
            last_action=list_undoable_events(db, document, actor),
            paged_document=paged_document,
            # The viewer is omitted if `X-Shown-Version` says that the page has this version.
            include_viewer=request.headers.get("X-Shown-Version") != document.version_id,
            coverage=coverage,
            versions=versions,
            undoable_version=find_undoable_version(versions),
            is_similar_wider=similar and has_wider_access(db, similar, document),
            deliveries=list_document_deliveries(db, document),
            outputs=list_document_outputs(db, document),
            manual_edits=list_manual_edits(db, document),
            formats=FILE_TYPES,
        )


def paginate_to_entry(entry_id: str | None, entries: Sequence[Entry]) -> Pagination:
    """Return the page that contains `entry_id`, or else the requested page, at most the last."""
    pagination = Pagination.from_request(ENTRIES_PER_PAGE)
    for index, entry in enumerate(entries):
        if entry.id == entry_id:
            return replace(pagination, page_number=index // ENTRIES_PER_PAGE + 1)
    last_page_number = pagination.count_pages(len(entries))
    return replace(pagination, page_number=min(pagination.page_number, last_page_number))


@register_document_action("retry")
def submit_retry(db: Session, document: StoredDocument) -> None:
    retry_failed_jobs(db, document, get_current_actor())


@register_document_action("dismiss-error")
def submit_error_dismissal(db: Session, document: StoredDocument) -> None:
    dismiss_document_error(db, document, get_current_actor())


@register_document_action("rename")
def submit_document_title(db: Session, document: StoredDocument) -> str:
    rename_document(db, document, request.form.get("title", ""), get_current_actor())
    return "The title is saved."


@register_document_action("undo-replacement")
def submit_replacement_undo(db: Session, document: StoredDocument) -> str:
    upload = undo_replacement(db, document, parse_integer_field("version"), get_current_actor())
    return f"The earlier text is back. The newer one is a separate document, “{upload.title}”."


@register_document_action("versions")
def submit_version(db: Session, document: StoredDocument) -> str:
    file = read_upload(get_uploaded_files()[0])
    if upload_version(db, document, file, get_current_actor()):
        return "The new version is being read. Entries whose sentences changed will turn stale."
    return "That file is the same as the newest version."


@register_document_action("audience")
def update_audience(db: Session, document: StoredDocument) -> str:
    audience = parse_enum(Audience, request.form.get("audience"))
    if audience is None:
        raise RequestError(MALFORMED_FORM_MESSAGE)
    had_public_page = bool(get_public_token(document))
    set_audience(db, document, audience, get_current_actor(), force_close=True)
    if had_public_page and not get_public_token(document):
        return "The audience is saved, and the public page is turned off."
    if had_public_page and audience is not Audience.PUBLIC:
        return "The audience is saved. The public page is still on."
    return "The audience is saved."


@register_document_action("public-page")
def update_public_page(db: Session, document: StoredDocument) -> None:
    set_document_public_page(db, document, bool(request.form.get("on")), get_current_actor())


@register_document_action("publish")
def submit_publish(db: Session, document: StoredDocument) -> str:
    approved_count = publish_document(db, document)
    return f"Posting {pluralize(approved_count, 'approved entry', 'approved entries')}."


@register_document_action("keep-apart")
def dismiss_replacement(db: Session, document: StoredDocument) -> None:
    dismiss_similar_document(document)


@blueprint.get(f"{DOCUMENT_RULE}/replace")
def show_replace_form(document_id: str) -> str:
    filters = DocumentFilters(search=request.args.get("q", ""), source=UPLOAD_SOURCE)
    with get_current_service().read() as db:
        document = get_reviewable_document(db, document_id)
        summaries, total_count = list_documents(db, filters, MAX_REPLACEMENT_CANDIDATES)
        candidates = [summary for summary in summaries if summary.document is not document]
        return render_template(
            "documents/replace.html",
            document=document,
            candidates=candidates,
            has_more=total_count > len(summaries),
        )


@blueprint.post(f"{DOCUMENT_RULE}/replace")
def submit_replacement(document_id: str) -> Response:
    old_id = request.form.get("old", "")
    with flash_request_errors():
        with get_current_service().write() as db:
            old, new = lock_document_pair(db, old_id, document_id)
            merge = merge_forums if old.source == new.source == FORUM_SOURCE else merge_documents
            widen = bool(request.form.get("widen"))
            is_narrowed = not widen and has_wider_access(db, old, new)
            merge(db, old, new, get_current_actor(), widen=widen)
        notice = "Added." if old.mined else "Replaced. You can undo this under Manage."
        notice += " Entries whose sentences changed will turn stale."
        if is_narrowed:
            notice += " The document now has the upload’s audience, and is off any wider page."
        flash(notice, "notice")
        return redirect_to_review(old_id)
    return redirect_to_review(document_id)


@blueprint.get(f"{DOCUMENT_RULE}/export")
def download_document_export(document_id: str) -> Response:
    include_drafts = bool(request.args.get("drafts"))
    with get_current_service().read() as db:
        document = get_reviewable_document(db, document_id)
        try:
            format_name = request.args.get("format", "")
            file = export_document(db, document, format_name, include_drafts=include_drafts)
            if not list_publishable_entries(db, document, include_drafts=include_drafts):
                hint = "Ask for more." if include_drafts else "Approve some, or include the drafts."
                raise ConflictError(f"There are no entries to export. {hint}")
        except RequestError as error:
            flash(str(error), "error")
            return redirect_to_review(document_id)
    return send_attachment(file.data, file.file_name, file.media_type)


@blueprint.get(f"{DOCUMENT_RULE}/delete")
def confirm_document_deletion(document_id: str) -> str:
    with get_current_service().read() as db:
        document = get_reviewable_document(db, document_id)
        attachments = [
            (attachment, has_reviews_by_others(db, attachment, get_current_actor()))
            for attachment in list_attachments(db, document)
        ]
        return render_template("documents/delete.html", document=document, attachments=attachments)


@blueprint.post(f"{DOCUMENT_RULE}/delete")
def submit_document_deletion(document_id: str) -> Response:
    with get_current_service().write() as db:
        delete_document(db, get_reviewable_document(db, document_id), get_current_actor())
    flash("The document is deleted.", "notice")
    return redirect(url_for("pages.show_dashboard"), 303)
