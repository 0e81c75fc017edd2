"""The audit log of changes to documents, entries, collections and accounts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from sqlalchemy.orm import Session

from plugin.store.accounts import AccountAuditEvent
from plugin.store.base import Json, generate_id, get_utc_now
from plugin.store.collections import Collection, CollectionAuditEvent
from plugin.store.documents import StoredDocument
from plugin.store.entries import AuditEvent, Entry

SYSTEM_ACTOR = "faqgen"  # The actor of automatic changes.
VISIBLE_FIELDS = ("question", "answer", "answer_markdown", "status")
# The entry fields that an undo restores unchanged from a snapshot.
UNDO_FIELDS = (
    "question",
    "answer",
    "drafted_answer",
    "answer_phrase",
    "kind",
    "version_id",
    "confidence",
)
MARKDOWN_FIELDS = ("answer_markdown", "drafted_markdown")  # missing from older snapshots
CHECK_FIELDS = ("baseline_version_id", "conflict_fields")  # also missing from older snapshots
HAS_ENTRY_TEXT = AuditEvent.after["question"].as_string().is_not(None)
# Retention removes the text from old events and keeps only the rank.
IS_REDACTED = AuditEvent.after["rank"].as_string().is_not(None) & ~HAS_ENTRY_TEXT


def record_document_event(db: Session, document: StoredDocument, actor: str, action: str) -> None:
    document.updated_at = get_utc_now()
    db.add(AuditEvent(document_id=document.id, actor=actor, action=action))


def snapshot_entry(entry: Entry) -> Json:
    field_names = (
        *(*UNDO_FIELDS, *MARKDOWN_FIELDS, *CHECK_FIELDS),
        *("status", "status_before_stale", "rank"),
    )
    citations = [asdict(citation) for citation in entry.citations]
    return {name: getattr(entry, name) for name in field_names} | {"citations": citations}


@contextmanager
def track_entry_change(
    db: Session, entry: Entry, actor: str, action: str, *, batch: str = "", undoable: bool = True
) -> Iterator[None]:
    """Record an audit event if the block changes the entry's text, status, citations or rank.

    Any such change except a rank change also increments `entry.revision`. Events with the same
    `batch` are undone together.
    """
    before = snapshot_entry(entry)
    yield
    after = snapshot_entry(entry)
    has_visible_change = any(before[name] != after[name] for name in VISIBLE_FIELDS)
    has_citation_change = get_snapshot_quotes(before) != get_snapshot_quotes(after)
    if has_visible_change or has_citation_change:
        entry.revision += 1
    if has_visible_change or has_citation_change or before["rank"] != after["rank"]:
        db.get_one(StoredDocument, entry.document_id).updated_at = get_utc_now()
        event = AuditEvent(document_id=entry.document_id, entry_id=entry.id, actor=actor)
        event.action, event.before, event.after = action, before, after
        event.batch, event.undoable = batch or generate_id(), undoable
        db.add(event)


def get_snapshot_quotes(snapshot: Json) -> list[str]:
    return [citation["quote"] for citation in snapshot["citations"]]


def record_collection_event(
    db: Session, collection: Collection, actor: str, action: str, entry: Entry | None = None
) -> CollectionAuditEvent:
    """Record `action`. Pass `entry` if `action` quotes it, so that the event is deleted with it."""
    collection.updated_at = get_utc_now()
    event = CollectionAuditEvent(collection_id=collection.id, actor=actor, action=action)
    event.entry_id = entry.id if entry else None
    db.add(event)
    return event


def record_account_event(db: Session, actor: str, action: str) -> None:
    db.add(AccountAuditEvent(actor=actor, action=action))
