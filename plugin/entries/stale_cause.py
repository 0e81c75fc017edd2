"""Loads the text that made an entry stale, for display to reviewers only."""

from dataclasses import dataclass

from sqlalchemy.orm import object_session

from plugin.access.policy import is_in_review
from plugin.store.documents import DocumentVersion, StoredDocument
from plugin.store.entries import Entry


@dataclass(frozen=True)
class StaleCause:
    """Text that a version of the document `document_id` added or removed."""

    document_id: str
    title: str
    quote: str
    removed: bool


def load_stale_cause(entry: Entry) -> StaleCause | None:
    """Return None if `entry` has no such cause, or reviewers can no longer see its document."""
    db, conflict = object_session(entry), entry.conflict
    if not (db and conflict and conflict.reason is entry.stale_reason):
        return None
    version = db.get(DocumentVersion, conflict.version_id)
    if not (version and is_in_review(document := db.get_one(StoredDocument, version.document_id))):
        return None
    quote = version.text[conflict.start : conflict.end]
    return StaleCause(document.id, document.title, quote, conflict.is_removal)
