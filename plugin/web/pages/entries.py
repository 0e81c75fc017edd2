"""Form handlers of the review page that edit, review and generate entries."""

from dataclasses import replace

from flask import flash, request
from sqlalchemy.orm import Session
from werkzeug import Response

from pipeline.readers.normalization import normalize_text
from plugin.access.policy import get_reviewable_document, get_reviewable_entry
from plugin.documents.scheduling import (
    request_more_entries,
    request_regeneration,
    request_selected_entry,
)
from plugin.entries.drafts import restore_replaced_draft
from plugin.entries.review import (
    MAX_QUESTION_LENGTH,
    EntryEdit,
    change_cited_sentences,
    edit_entry,
    set_entry_statuses,
    undo_last_change,
    validate_entry_text,
)
from plugin.errors import NotFoundError, RequestError
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry, EntryStatus
from plugin.web.context import get_current_actor, get_current_service
from plugin.web.pages.documents import UnsavedEdit, show_review
from plugin.web.pages.routing import (
    DOCUMENT_RULE,
    blueprint,
    build_review_url,
    parse_count_field,
    parse_enum,
    parse_integer,
    parse_integer_field,
    parse_pairs_field,
    redirect_to_review,
    register_document_action,
)
from plugin.web.pages.template_filters import pluralize
from plugin.web.security import require_confirmation


@blueprint.post(f"{DOCUMENT_RULE}/entries/<id:entry_id>")
def submit_entry_edit(document_id: str, entry_id: str) -> Response | tuple[str, int]:
    form = request.form
    try:
        edit = EntryEdit(
            question=form.get("question"),
            answer_markdown=form.get("answer"),
            status=parse_enum(EntryStatus, form.get("status")),
            rank=parse_integer_field("rank") if "rank" in form else None,
            revision=parse_integer_field("revision"),
            confirm_figures="confirm_figures" in form,
        )
        with get_current_service().write() as db:
            document = get_reviewable_document(db, document_id)
            if "spans" in form and db.get(Entry, entry_id) is None:
                entry = restore_submitted_draft(db, document, entry_id)
                edit = replace(edit, revision=None)
            else:
                entry = get_document_entry(db, document_id, entry_id)
            edit_entry(db, document, entry, edit, get_current_actor())
    except RequestError as error:
        if "question" in form:
            unsaved_edit = UnsavedEdit(
                entry_id, form["question"], form.get("answer", ""), str(error)
            )
            return show_review(document_id, unsaved_edit), error.status
        flash(str(error), "error")
    return redirect_to_review(document_id, f"entry-{entry_id}")


def restore_submitted_draft(db: Session, document: StoredDocument, entry_id: str) -> Entry:
    """Recreate the deleted draft `entry_id` from the hidden fields of its editor."""
    question = normalize_text(request.form.get("drafted_question", ""))
    question = validate_entry_text(question, "question", MAX_QUESTION_LENGTH)
    return restore_replaced_draft(
        db, document, entry_id, question, parse_integer_field("version"), parse_spans_field()
    )


def parse_spans_field() -> list[tuple[int, int]]:
    return [(parse_integer(start), parse_integer(end)) for start, end in parse_pairs_field("spans")]


@register_document_action("decide")
def submit_bulk_review(db: Session, document: StoredDocument) -> str:
    """Approve or reject the entries in the `drafts` field ("Approve all") or else in `ticked`."""
    form = request.form
    pairs = parse_pairs_field("drafts" if "drafts" in form else "ticked")
    if not pairs:
        raise RequestError("Tick at least one entry first.")
    status = parse_enum(EntryStatus, form.get("status")) or EntryStatus.APPROVED
    expected_revisions = {entry_id: parse_integer(revision) for entry_id, revision in pairs}
    set_entry_statuses(db, document, expected_revisions, status, get_current_actor())
    count_label = pluralize(len(expected_revisions), "entry", "entries")
    if status is EntryStatus.APPROVED and ("drafts" in form or len(expected_revisions) > 1):
        require_confirmation(
            title=f"Approve {count_label}?",
            message="Approved entries are published, as they were last saved, "
            "wherever this document’s FAQ is shown.",
            button_label=f"Approve {count_label}",
            cancel_url=build_review_url("pages.show_review", document_id=document.id),
        )
    return f"{status.capitalize()} {count_label}."


@register_document_action("undo")
def submit_undo(db: Session, document: StoredDocument) -> str:
    events = undo_last_change(db, document, get_current_actor())
    question = db.get_one(Entry, events[0].entry_id).question
    subject = f"{len(events)} entries" if len(events) > 1 else f"“{question:.200}”"
    return f"Undone: you {events[0].action} {subject}."


@register_document_action("selection")
def submit_selection(db: Session, document: StoredDocument) -> str:
    """Replace the citations of the entry in the `entry` field, or else request a new entry."""
    spans = parse_spans_field()
    version, actor = parse_integer_field("version"), get_current_actor()
    for entry_id, revision in parse_pairs_field("entry")[:1]:
        entry = get_document_entry(db, document.id, entry_id)
        change_cited_sentences(db, document, entry, version, spans, actor, parse_integer(revision))
        return f"Entry {entry.rank} now rests on these sentences, as a draft."
    if draft := request_selected_entry(db, document, version, spans, actor):
        return f"Entry {draft.rank} has exactly these sentences already."
    return "An entry for these sentences will appear at the end of the list."


@register_document_action("more")
def submit_more_entries(db: Session, document: StoredDocument) -> str:
    request_more_entries(db, document, parse_count_field(), get_current_actor())
    return "New drafts will appear at the end of the list."


@register_document_action("regenerate")
def submit_regeneration(db: Session, document: StoredDocument) -> str:
    request_regeneration(db, document, get_current_actor())
    return "Untouched drafts will be written again. Your edits and decisions stay."


def get_document_entry(db: Session, document_id: str, entry_id: str) -> Entry:
    document, entry = get_reviewable_entry(db, entry_id)
    if document.id != document_id:
        raise NotFoundError("That entry belongs to another document.")
    return entry
