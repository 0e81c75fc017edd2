"""Queries on documents, entries and collections that several packages share."""

from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from plugin.errors import ConflictError, NotFoundError
from plugin.store.collections import Collection, CollectionMember
from plugin.store.deliveries import Delivery
from plugin.store.documents import DocumentVersion, StoredDocument
from plugin.store.entries import Entry

NEWEST_FIRST = (StoredDocument.updated_at.desc(), StoredDocument.id)


class Need(StrEnum):
    """Why a document needs attention, the most urgent first."""

    STALE = "stale"
    FAILED = "failed"
    UNDELIVERED = "undelivered"
    EDITED = "edited"
    NEW = "new"


def is_write_transaction(db: Session) -> bool:
    return bool(db.get_bind().engine.get_execution_options().get("writes"))


def list_entries(db: Session, document_id: str) -> Sequence[Entry]:
    return db.scalars(select(Entry).filter_by(document_id=document_id).order_by(Entry.rank)).all()


def renumber_entries(entries: Sequence[Entry]) -> None:
    for rank, entry in enumerate(entries, 1):
        entry.rank = rank


def list_attachments(
    db: Session, page: StoredDocument, *, lock: bool = False
) -> Sequence[StoredDocument]:
    """Return the attachments of `page`, oldest first. With `lock`, `page` must be locked."""
    statement = (
        select(StoredDocument)
        .filter_by(parent_id=page.id)
        .order_by(StoredDocument.created_at, StoredDocument.id)
    )
    return db.scalars(statement.with_for_update() if lock else statement).all()


def list_versions(db: Session, document_id: str) -> Sequence[DocumentVersion]:
    """Return the document's versions, newest first."""
    statement = select(DocumentVersion).filter_by(document_id=document_id)
    return db.scalars(statement.order_by(DocumentVersion.number.desc())).all()


def find_newest_version(db: Session, document_id: str) -> DocumentVersion | None:
    statement = select(DocumentVersion).filter_by(document_id=document_id)
    return db.scalar(statement.order_by(DocumentVersion.number.desc()).limit(1))


def get_current_version(document: StoredDocument) -> DocumentVersion:
    """Return the active version, or raise ConflictError if none has been parsed yet."""
    if document.version is None:
        raise ConflictError(
            document.error or "The document has not been read yet. Try again shortly."
        )
    return document.version


def get_collection(db: Session, collection_id: str) -> Collection:
    """Return the collection, or raise NotFoundError. A write transaction locks it."""
    collection = db.get(Collection, collection_id, with_for_update=is_write_transaction(db) or None)
    if collection is None:
        raise NotFoundError("There is no such collection. It may have been deleted.")
    return collection


def list_collection_deliveries(db: Session, collection: Collection) -> Sequence[Delivery]:
    """Return the collection's deliveries, including those that are being unpublished."""
    statement = select(Delivery).filter_by(collection_id=collection.id)
    return db.scalars(statement.order_by(Delivery.id)).all()


def list_document_collections(db: Session, document: StoredDocument) -> Sequence[Collection]:
    """Return the collections that contain an entry of `document`.

    A write transaction locks them, so that a concurrently added target cannot miss its changes.
    """
    collection_ids = (
        select(CollectionMember.collection_id).join(Entry).where(Entry.document_id == document.id)
    )
    statement = select(Collection).where(Collection.id.in_(collection_ids)).order_by(Collection.id)
    return db.scalars(statement.with_for_update() if is_write_transaction(db) else statement).all()
