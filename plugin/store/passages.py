"""Tables for the retrieval index: the passages and sentences of each document's current version.

Migration 0001 creates the full-text index on `passages` with dialect-specific DDL.
"""

from sqlalchemy import JSON, ColumnElement, ForeignKey, Select, SQLColumnExpression, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from pipeline.document import BlockKind
from plugin.store.base import Base, CreatedAt, SerialId, generate_id
from plugin.store.documents import DocumentId, StoredDocument

# An FTS5 table in SQLite and a tsvector column in PostgreSQL. The names of its shadow tables,
# triggers and indexes start with this string.
PASSAGE_FULL_TEXT_INDEX = "passage_words"
PGVECTOR_PREFIX = "pgvector_"  # of the names of the objects in `plugin.store.pgvector`
# Increment this when passages are built differently. Workers then rebuild the older indexes.
INDEX_FORMAT_VERSION = 2


class DocumentIndex(Base):
    """Records which version and title of a document are in the retrieval index."""

    __tablename__ = "document_indexes"

    document_id: Mapped[str] = mapped_column(
        ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True
    )
    version_id: Mapped[str] = mapped_column(index=True)
    title: Mapped[str]  # included in every passage topic; can change without a new version
    # Identifies this build of the index in a worker's in-memory vector cache.
    key: Mapped[str] = mapped_column(default=generate_id, unique=True)
    format_version: Mapped[int] = mapped_column(default=INDEX_FORMAT_VERSION)
    created_at: Mapped[CreatedAt]


# The version id already determines the document. If the join also compares `document_id`,
# PostgreSQL estimates one result row and repeats the join for every matching passage.
INDEX_MATCHES_VERSION = DocumentIndex.version_id == StoredDocument.version_id


def select_indexed_document_ids(document_filter: ColumnElement[bool]) -> Select[str]:
    """Select the documents that match `document_filter` and whose current version is indexed."""
    statement = select(StoredDocument.id).join(DocumentIndex, INDEX_MATCHES_VERSION)
    return statement.where(document_filter)


def build_row_filter(
    document_id: SQLColumnExpression[str], document_ids: Select[str]
) -> ColumnElement[bool]:
    """Match the rows whose `document_id` is in `document_ids`, with one lookup for each row.

    With IN, PostgreSQL may list all of `document_ids` before it reads the first row.
    """
    return document_ids.where(StoredDocument.id == document_id).scalar_subquery().is_not(None)


class IndexedAcronym(Base):
    """An acronym that a document defines. It has two rows, one with the key of each form."""

    __tablename__ = "acronyms"

    id: Mapped[SerialId]
    document_id: Mapped[DocumentId]
    key: Mapped[str] = mapped_column(index=True)  # from `normalize_phrase`
    short_form: Mapped[str]
    long_form: Mapped[str]


class IndexedSentence(Base):
    __tablename__ = "sentences"
    # Workers cache these ids in memory, so SQLite must never reuse one.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[SerialId]
    passage_id: Mapped[int] = mapped_column(
        ForeignKey("passages.id", ondelete="CASCADE"), index=True
    )
    text: Mapped[str]
    start: Mapped[int]
    end: Mapped[int]
    page: Mapped[int | None]
    ranges: Mapped[list[list[str | int]] | None] = mapped_column(JSON)  # `InlineRange` values
    vector: Mapped[bytes]  # little-endian float16

    paragraph: Mapped[int]  # 1-based block number in the document
    kind: Mapped[BlockKind]
    level: Mapped[int]
    marker: Mapped[str]


class IndexedPassage(Base):
    __tablename__ = "passages"

    id: Mapped[SerialId]
    document_id: Mapped[DocumentId]
    version_id: Mapped[str]
    topic: Mapped[str]
    text: Mapped[str]
    section: Mapped[list[str]]
    passage_index: Mapped[int]

    sentences: Mapped[list[IndexedSentence]] = relationship(
        passive_deletes=True, order_by=IndexedSentence.id, lazy="selectin"
    )
