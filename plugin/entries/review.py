"""A reviewer's changes to entries: editing, approving, rejecting, reordering and undoing."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.faq import Citation
from pipeline.readers.normalization import normalize_text
from pipeline.revisions.formatting import rewrite_text
from pipeline.rich_text import RichText
from plugin.audit_log import CHECK_FIELDS, MARKDOWN_FIELDS, UNDO_FIELDS, track_entry_change
from plugin.entries.drafts import build_selected_answer
from plugin.entries.revalidation import EntryRevalidator, replace_citations, revalidate_entry
from plugin.errors import ConflictError, NotFoundError, RequestError, validate_length
from plugin.outbox.deliveries import DEBOUNCE_SECONDS, notify_document_changed
from plugin.service import get_kind_classifier
from plugin.store.base import Json, generate_id
from plugin.store.documents import StoredDocument
from plugin.store.entries import AuditEvent, Entry, EntryStatus
from plugin.store.queries import get_current_version, list_entries, renumber_entries

MAX_QUESTION_LENGTH = 500
MAX_ANSWER_LENGTH = 20_000
MAX_MARKDOWN_LENGTH = 2 * MAX_ANSWER_LENGTH
# Wikis store pages as XML, which cannot contain these characters.
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# Bidirectional embeddings, overrides and isolates can display "12" as "21".
BIDI_CONTROL_CHARACTERS = re.compile("[\u202a-\u202e\u2066-\u2069]")
ACTION_BY_STATUS = {
    EntryStatus.APPROVED: "approved",
    EntryStatus.REJECTED: "rejected",
    EntryStatus.DRAFT: "reopened",
}


class FiguresDifferError(ConflictError):
    code = "figures_differ"


@dataclass(frozen=True)
class EntryEdit:
    """A partial update of an entry. A field that is None is left unchanged."""

    question: str | None = None
    answer: str | None = None  # Plain text. The words that remain keep their links.
    answer_markdown: str | None = None  # An alternative to `answer`.
    status: EntryStatus | None = None
    rank: int | None = None
    revision: int | None = None  # The revision that the reviewer saw, for optimistic locking.
    confirm_figures: bool = False  # Approve even if the answer's figures differ from its source.


def edit_entry(
    db: Session, document: StoredDocument, entry: Entry, edit: EntryEdit, actor: str
) -> None:
    check_revision(db, entry, edit.revision)
    if edit.status is EntryStatus.STALE and entry.status is not EntryStatus.STALE:
        raise RequestError("An entry turns stale only when its source changes.")
    status = None if edit.status is EntryStatus.STALE else edit.status
    question = entry.question if edit.question is None else normalize_question(edit.question, entry)
    answer = parse_edited_answer(edit, entry)
    has_answer_change = answer not in (None, entry.rich_answer)

    if (status or entry.status) is EntryStatus.APPROVED and not edit.confirm_figures:
        check_figures(entry, answer.text if answer else None)

    has_text_change = question != entry.question or has_answer_change
    actions = ["edited"] if has_text_change else []
    actions += [ACTION_BY_STATUS[status]] if status and status is not entry.status else []
    with track_entry_change(db, entry, actor, " and ".join(actions) or "moved"):
        if question != entry.question:
            entry.question, entry.kind = question, get_kind_classifier(db)(question)
        is_reactivated = status in (EntryStatus.DRAFT, EntryStatus.APPROVED)
        if entry.stale_reason and (is_reactivated or (has_answer_change and status is None)):
            accept_proposed_citations(document, entry, answer)
        elif answer is not None:
            entry.set_answer(answer)
        if entry.answer_phrase not in " ".join(entry.answer.split()):
            entry.answer_phrase = ""
        entry.status = status or entry.status
        if edit.rank is not None:
            move_entry(db, entry, edit.rank)
    notify_document_changed(
        db, document, delay_seconds=0 if status is EntryStatus.REJECTED else DEBOUNCE_SECONDS
    )


def check_figures(entry: Entry, answer: str | None) -> None:
    """Raise FiguresDifferError if approving `answer` for `entry` may publish outdated figures."""
    if entry.stale_reason and entry.proposed_answer is None:
        return  # `accept_proposed_citations` raises an error for this entry.
    if answer is None or (answer == entry.answer and not entry.is_answer_edited):
        answer = entry.current_answer
    if figures := entry.list_unconfirmed_figures(answer):
        raise FiguresDifferError(
            f"The source of “{entry.question}” has changed, and does not say "
            f"{', '.join(figures)}. Correct the answer, or confirm its figures."
        )


def accept_proposed_citations(
    document: StoredDocument, entry: Entry, answer: RichText | None
) -> None:
    """Apply a stale entry's proposed citations, with `answer` or else the proposed answer.

    Raise ConflictError if there is no proposal, or if the entry's answer was edited and `answer` is
    None.
    """
    if not (proposal := entry.rich_proposal):
        raise ConflictError(
            "The sentences that this entry cited are gone. Choose new ones for it, or reject it."
        )
    # A form or an API client may submit the current answer unchanged.
    if answer in (None, entry.rich_answer) and not entry.is_answer_edited:
        answer = proposal
    if answer is None:
        raise ConflictError(
            "The source has changed, and this answer was edited. "
            "Send the answer that should stand now: the proposed one, or your own."
        )
    entry.set_answer(answer)
    replace_citations(entry, get_current_version(document).id, proposal, entry.proposed_citations)
    entry.has_changed_source |= entry.is_reworded
    if entry.status is EntryStatus.STALE:
        entry.status, entry.is_pinned = EntryStatus.DRAFT, True


def change_cited_sentences(
    db: Session,
    document: StoredDocument,
    entry: Entry,
    version_number: int,
    spans: Collection[tuple[int, int]],
    actor: str,
    revision: int | None = None,
) -> None:
    """Make `entry` a draft that cites the sentences at `spans`. An edited answer is kept."""
    check_revision(db, entry, revision)
    answer = build_selected_answer(document, version_number, spans, entry.question)
    with track_entry_change(db, entry, actor, "chose other sentences for"):
        if entry.is_answer_edited:
            entry.has_changed_source = True
        else:
            entry.set_answer(answer.rich_text)
        replace_citations(
            entry, get_current_version(document).id, answer.rich_text, answer.citations
        )
        entry.confidence = None  # The score applied to the previous answer.
        entry.status, entry.is_pinned = EntryStatus.DRAFT, True
    notify_document_changed(db, document)


def set_entry_statuses(
    db: Session,
    document: StoredDocument,
    expected_revisions: Mapping[str, int | None],
    status: EntryStatus,
    actor: str,
) -> None:
    """Approve or reject several entries atomically.

    `expected_revisions` maps each entry id to the revision that the reviewer saw.
    """
    if status not in (EntryStatus.APPROVED, EntryStatus.REJECTED):
        raise RequestError("Entries can be approved or rejected together, nothing else.")
    entries = [entry for entry in list_entries(db, document.id) if entry.id in expected_revisions]
    if len(entries) < len(expected_revisions):
        raise NotFoundError(
            "Some of these entries are no longer in the document. Look at it again."
        )
    batch = generate_id()
    for entry in entries:
        check_revision(db, entry, expected_revisions[entry.id])
        if entry.stale_reason and status is EntryStatus.APPROVED:
            raise ConflictError(
                f"The source of “{entry.question}” has changed. Review it by itself."
            )
        if status is EntryStatus.APPROVED:
            check_figures(entry, None)
        with track_entry_change(db, entry, actor, ACTION_BY_STATUS[status], batch=batch):
            entry.status = status
    notify_document_changed(db, document)


def move_entry(db: Session, entry: Entry, rank: int) -> None:
    other_entries = [other for other in list_entries(db, entry.document_id) if other is not entry]
    index = max(rank - 1, 0)
    entry.is_pinned = True
    renumber_entries([*other_entries[:index], entry, *other_entries[index:]])


def check_revision(db: Session, entry: Entry, expected_revision: int | None) -> None:
    """Raise ConflictError if `entry` changed after the reviewer loaded `expected_revision`."""
    if expected_revision is not None and expected_revision != entry.revision:
        statement = (
            select(AuditEvent.actor).filter_by(entry_id=entry.id).order_by(AuditEvent.id.desc())
        )
        raise ConflictError(
            f"{db.scalar(statement.limit(1)) or 'Someone'} changed “{entry.question}” after you "
            "opened it, so your change was not saved. Look at it again."
        )


def normalize_question(text: str, entry: Entry) -> str:
    """Normalize and validate `text`. An unchanged question is kept even if it is too long."""
    question = normalize_text(text)
    if question == normalize_text(entry.question):
        return entry.question
    return validate_entry_text(question, "question", MAX_QUESTION_LENGTH)


def parse_edited_answer(edit: EntryEdit, entry: Entry) -> RichText | None:
    """Return the validated answer of `edit`, or the stored answer of `entry` that it equals."""
    if edit.answer is not None and edit.answer_markdown is not None:
        raise RequestError("Send either answer or answer_markdown, not both.")
    is_markdown = edit.answer is None
    if (text := edit.answer_markdown if is_markdown else edit.answer) is None:
        return None
    text = INVALID_XML_CHARACTERS.sub("", normalize_line_breaks(text))
    text = BIDI_CONTROL_CHARACTERS.sub("", text).strip()
    saved, current = entry.rich_answer, entry.current_rich_answer
    # If the texts are equal, an edited answer needs `current`, which has the source's new links.
    stored_answers = (current, saved) if entry.is_answer_edited else (saved, current)
    for stored in filter(None, (*stored_answers, entry.rich_proposal, entry.rich_draft)):
        if (stored.source if is_markdown else stored.text).strip() == text:
            return stored
    if not is_markdown:
        return rewrite_text(current, validate_entry_text(text, "answer", MAX_ANSWER_LENGTH))
    answer = RichText.from_markdown(validate_length(text, "answer", MAX_MARKDOWN_LENGTH))
    validate_entry_text(answer.text, "answer", MAX_ANSWER_LENGTH)
    return answer


def normalize_line_breaks(text: str) -> str:
    """Return `text` with LF line breaks. Browsers count one character for each, but send CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def validate_entry_text(text: str, field_name: str, max_length: int) -> str:
    if not normalize_text(text):
        raise RequestError(f"The {field_name} is empty. To drop the entry, reject it.")
    return validate_length(text, field_name, max_length)


def list_undoable_events(db: Session, document: StoredDocument, actor: str) -> Sequence[AuditEvent]:
    """Return the events that `undo_last_change` would revert for `actor`."""
    statement = select(AuditEvent).filter_by(document_id=document.id, actor=actor, undoable=True)
    statement = statement.where(AuditEvent.entry_id.is_not(None)).order_by(AuditEvent.id.desc())
    last_event = db.scalar(statement.limit(1))
    return db.scalars(statement.filter_by(batch=last_event.batch)).all() if last_event else ()


def undo_last_change(db: Session, document: StoredDocument, actor: str) -> Sequence[AuditEvent]:
    """Revert the last change by `actor`, and return its events."""
    events = list_undoable_events(db, document, actor)
    if not events:
        raise ConflictError("You have nothing to undo in this document.")
    revalidator = EntryRevalidator(get_current_version(document))
    for event in events:
        entry = db.get_one(Entry, event.entry_id)
        check_no_later_change(db, entry, event)
        with track_entry_change(db, entry, actor, "undid a change to", undoable=False):
            if event.changes_content:
                restore_entry(entry, event.before)
                revalidate_entry(db, entry, revalidator)
            if event.changes_rank:
                move_entry(db, entry, event.before["rank"])
        event.undoable = False
    notify_document_changed(db, document)
    return events


def check_no_later_change(db: Session, entry: Entry, event: AuditEvent) -> None:
    """Raise ConflictError if a later undoable event changed the same aspect of `entry`.

    A new document version is no conflict, because the restored entry is revalidated against it.
    """
    statement = select(AuditEvent).filter_by(entry_id=entry.id, undoable=True)
    for later_event in db.scalars(statement.where(AuditEvent.id > event.id)).all():
        if (later_event.changes_content and event.changes_content) or (
            later_event.changes_rank and event.changes_rank
        ):
            raise ConflictError(
                f"{later_event.actor} has changed “{entry.question}” since, "
                "so this cannot be undone."
            )


def restore_entry(entry: Entry, snapshot: Json) -> None:
    for name in UNDO_FIELDS:
        setattr(entry, name, snapshot[name])
    for name in MARKDOWN_FIELDS:
        setattr(entry, name, snapshot.get(name, ""))
    for name in CHECK_FIELDS:  # A conflict that was found after the snapshot still holds.
        setattr(entry, name, snapshot.get(name) or getattr(entry, name))
    entry.answer = BIDI_CONTROL_CHARACTERS.sub("", entry.answer)
    entry.status = EntryStatus(snapshot["status"])
    previous_status = snapshot["status_before_stale"]
    entry.status_before_stale = EntryStatus(previous_status) if previous_status else None
    entry.set_citations(Citation(**citation) for citation in snapshot["citations"])
