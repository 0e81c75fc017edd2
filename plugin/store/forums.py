"""Tables for the source data of documents that are mined from a forum or a Slack channel."""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from plugin.store.base import Base, Json, SerialId
from plugin.store.documents import DocumentId

FORUM_SOURCE = "forum"  # `source` of a document mined from an uploaded export


class StoredForum(Base):
    __tablename__ = "forums"

    document_id: Mapped[str] = mapped_column(
        ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True
    )
    warnings: Mapped[list[str]] = mapped_column(default=list)  # from parsing the latest export
    # The threads that the latest export marks as private or deleted.
    excluded_thread_keys: Mapped[list[str]] = mapped_column(default=list, deferred=True)
    report: Mapped[Json] = mapped_column(default=dict)


class RawImport(Base):
    """An unparsed export file or batch of channel history.

    It contains personal names, so it is deleted as soon as it has been parsed.
    """

    __tablename__ = "raw_imports"

    id: Mapped[SerialId]
    document_id: Mapped[DocumentId]
    batch: Mapped[str] = mapped_column(index=True)  # matches `batch_id` in the job's payload
    details: Mapped[Json]
    data: Mapped[bytes] = mapped_column(deferred=True)


class StoredThread(Base):
    """A forum thread with names redacted, from the latest export that contained it."""

    __tablename__ = "threads"

    document_id: Mapped[str] = mapped_column(
        ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True
    )
    key: Mapped[str] = mapped_column(primary_key=True)  # digest of the thread id
    # Distinguishes this thread from a thread with the same id in another forum.
    fingerprint: Mapped[str] = mapped_column(index=True)
    digest: Mapped[str]  # digest of the title and the post texts
    is_pending: Mapped[bool]  # new or changed since the forum was last mined
    vote_score: Mapped[int | None] = mapped_column(BigInteger)  # None if the thread has no answer
    compressed_json: Mapped[bytes]


class MinedPost(Base):
    """The start offset of a forum post in the text of a document version."""

    __tablename__ = "mined_posts"
    __table_args__ = (Index(None, "version_id", "start"),)

    id: Mapped[SerialId]
    version_id: Mapped[str] = mapped_column(ForeignKey("versions.id", ondelete="CASCADE"))
    start: Mapped[int]
    thread: Mapped[str]
    key: Mapped[str]  # identifies the post within its thread, and is stable across edits
    url: Mapped[str]
    created: Mapped[datetime | None]
