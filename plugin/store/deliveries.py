"""Tables for the outbox: publish targets, their posted text, and manual edits to that text."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import JSON, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from plugin.store.base import Base, CreatedAt, Id, Json, SerialId, get_utc_now
from plugin.store.collections import CollectionId, EntryId
from plugin.store.documents import DocumentId


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(Base):
    """An outbox row: one target on a platform where an FAQ is published.

    The row stores no FAQ text. The payload is built from the current entries at send time.
    """

    __tablename__ = "outbox"
    __table_args__ = (UniqueConstraint("platform", "key"),)

    id: Mapped[Id]
    platform: Mapped[str]
    key: Mapped[str]
    target: Mapped[Json]  # the format is defined by the connector
    # At most one of these two is set. Both are None when the FAQ only needs to be unpublished.
    document_id: Mapped[str | None] = mapped_column(
        ForeignKey("documents.id", ondelete="SET NULL"), index=True
    )
    collection_id: Mapped[str | None] = mapped_column(
        ForeignKey("collections.id", ondelete="SET NULL"), index=True
    )
    with_drafts: Mapped[bool] = mapped_column(default=False)

    # These four apply only to the targets of a collection.
    label: Mapped[str] = mapped_column(default="")
    url: Mapped[str] = mapped_column(default="")
    public: Mapped[bool] = mapped_column(default=False)
    is_unpublishing: Mapped[bool] = mapped_column(default=False)

    status: Mapped[DeliveryStatus] = mapped_column(default=DeliveryStatus.DELIVERED, index=True)
    error: Mapped[str | None]
    # Connector-defined state, such as message ids, that is needed to update the published FAQ.
    remote_state: Mapped[Json] = mapped_column(default=dict)
    published_entry_count: Mapped[int] = mapped_column(default=0)  # in the last delivery
    # The word hashes of each sentence of a deleted document that the target may still show. They
    # are used to redact a manual edit that the next delivery finds, and are cleared afterwards.
    deleted_sentences: Mapped[list[list[int]] | None] = mapped_column(
        JSON(none_as_null=True), deferred=True
    )
    not_before: Mapped[datetime | None]  # the earliest retry time that the platform allows
    updated_at: Mapped[datetime] = mapped_column(default=get_utc_now, onupdate=get_utc_now)

    @property
    def is_orphan(self) -> bool:
        return self.document_id is None and self.collection_id is None

    @property
    def is_retired(self) -> bool:
        """Whether this target will never show an FAQ again."""
        return self.is_orphan or self.is_unpublishing


class PostedText(Base):
    """The question and answer of one entry, as published.

    With `delivery_id`, it is the text currently on that target. With `manual_edit_id`, it is the
    text that was on the target when the manual edit was made.
    """

    __tablename__ = "posted_texts"

    id: Mapped[SerialId]
    delivery_id: Mapped[str | None] = mapped_column(
        ForeignKey("outbox.id", ondelete="CASCADE"), index=True
    )
    manual_edit_id: Mapped[str | None] = mapped_column(
        ForeignKey("manual_edits.id", ondelete="CASCADE"), index=True
    )
    entry_id: Mapped[EntryId]
    question: Mapped[str]
    answer: Mapped[str]


class ManualEdit(Base):
    """The text of a published FAQ after a user edited it directly on the platform."""

    __tablename__ = "manual_edits"
    __table_args__ = (UniqueConstraint("delivery_id", "digest"),)

    id: Mapped[Id]
    document_id: Mapped[DocumentId | None]
    collection_id: Mapped[CollectionId | None]
    delivery_id: Mapped[str]  # not a foreign key, because the edit can outlive the delivery
    platform: Mapped[str]
    label: Mapped[str]
    digest: Mapped[str]
    text: Mapped[str | None]  # None after a reviewer dismisses the edit
    created_at: Mapped[CreatedAt]

    posted_texts: Mapped[list[PostedText]] = relationship(
        cascade="all, delete", passive_deletes=True, order_by=PostedText.id
    )
