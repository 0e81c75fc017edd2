"""The full-text index that reviewers use to search documents and entries.

A flush listener keeps `search_texts` up to date. Text is tokenized in Python so that SQLite and
PostgreSQL return the same results. Migration 0001 creates the index itself.
"""

from collections.abc import Iterable

from sqlalchemy import (
    ColumnElement,
    Connection,
    ForeignKey,
    Select,
    Text,
    cast,
    column,
    delete,
    event,
    func,
    insert,
    inspect,
    literal_column,
    select,
    table,
)
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlalchemy.orm import Mapped, Session, mapped_column

from pipeline.lang.en.tokens import tokenize_words
from plugin.store.base import Base, SerialId
from plugin.store.documents import DocumentId, DocumentVersion, StoredDocument
from plugin.store.entries import Entry
from plugin.store.passages import PASSAGE_FULL_TEXT_INDEX, PGVECTOR_PREFIX

# An FTS5 table in SQLite and a tsvector column in PostgreSQL. The names of its shadow tables,
# triggers and indexes start with this string.
SEARCH_FULL_TEXT_INDEX = "search_words"
MAX_WORD_LENGTH = 40
MAX_TEXT_BYTES = 400_000  # a tsvector is limited to 1 MB
COMMON_WORD_MIN_MATCHES = 500  # a word is common if more rows than this contain it
FTS_TABLE = table(SEARCH_FULL_TEXT_INDEX, column("rowid"))


class SearchText(Base):
    """The distinct words of one entry.

    If `entry_id` is None, they are the words of the document's title, file names and current text.
    """

    __tablename__ = "search_texts"

    id: Mapped[SerialId]
    document_id: Mapped[DocumentId]
    entry_id: Mapped[str | None] = mapped_column(
        ForeignKey("faqs.id", ondelete="CASCADE"), index=True
    )
    words: Mapped[str]


def extract_distinct_words(*texts: str) -> list[str]:
    words = (word[:MAX_WORD_LENGTH] for text in texts for word in tokenize_words(text))
    return list(dict.fromkeys(words))


def select_documents_by_prefixes(
    db: Session, prefixes: Iterable[str], *, whole_words: bool = False
) -> Select[str]:
    """Select the document id of each search text that matches all `prefixes`, newest first.

    `prefixes` must come from `extract_distinct_words`, because they are not escaped.
    """
    index, statement = literal_column(SEARCH_FULL_TEXT_INDEX, Text), select(SearchText.document_id)
    if db.get_bind().dialect.name == "postgresql":
        query = " & ".join(f"'{prefix}'{'' if whole_words else ':*'}" for prefix in prefixes)
        is_match = index.bool_op("@@")(cast(query, TSQUERY))
        return statement.where(is_match).order_by(SearchText.id.desc())
    query = " ".join(f'"{prefix}"{"" if whole_words else "*"}' for prefix in prefixes)
    # FTS5 can stop at the LIMIT only if the results are ordered by its own rowid.
    return (
        statement.join(FTS_TABLE, FTS_TABLE.c.rowid == SearchText.id)
        .where(index.bool_op("MATCH")(query))
        .order_by(FTS_TABLE.c.rowid.desc())
    )


def is_common_prefix(db: Session, prefix: str) -> bool:
    """Return whether more than COMMON_WORD_MIN_MATCHES search texts match `prefix`.

    The whole-word query runs first, because a prefix query loads every match before it returns one.
    """
    statements = (
        select_documents_by_prefixes(db, [prefix], whole_words=whole_words).order_by(None)
        for whole_words in (True, False)
    )
    return any(
        db.scalar(statement.offset(COMMON_WORD_MIN_MATCHES).limit(1)) for statement in statements
    )


def partition_prefixes_by_frequency(
    db: Session, prefixes: list[str]
) -> tuple[list[str], list[str]]:
    """Split `prefixes` into (rare, common).

    Rare prefixes are looked up in the index. Common ones are cheaper to apply as a filter on those
    results. If every prefix is common, all are returned as rare.
    """
    common = (
        [prefix for prefix in prefixes if is_common_prefix(db, prefix)] if len(prefixes) > 1 else []
    )
    rare = [prefix for prefix in prefixes if prefix not in common]
    return (rare, common) if rare else (prefixes, [])


def build_text_prefix_filter(prefix: str) -> ColumnElement[bool]:
    return (" " + SearchText.words).contains(f" {prefix}")


def build_document_prefix_filter(prefix: str) -> ColumnElement[bool]:
    """Build a filter for documents with a search text that matches `prefix`.

    It uses a scalar subquery because, with EXISTS, PostgreSQL scans the texts of all documents.
    """
    statement = select(SearchText.id).where(
        SearchText.document_id == StoredDocument.id, build_text_prefix_filter(prefix)
    )
    return statement.limit(1).scalar_subquery().is_not(None)


def has_changed_attribute(row: Base, *attribute_names: str) -> bool:
    return any(inspect(row).attrs[name].history.has_changes() for name in attribute_names)


@event.listens_for(Session, "after_flush")
def update_search_texts(db: Session, _: object) -> None:
    """Rebuild the search texts of the documents and entries that the flush changed."""
    document_ids, entries = set(), []
    for row in (*db.new, *db.dirty):
        match row:
            case Entry() if has_changed_attribute(row, "question", "answer", "document_id"):
                entries.append(row)
            case StoredDocument() if has_changed_attribute(row, "title", "version_id", "version"):
                document_ids.add(row.id)
            case DocumentVersion() if has_changed_attribute(row, "file_name", "document_id"):
                document_ids.add(row.document_id)
    for document_id in document_ids:
        update_document_search_text(db.connection(), document_id)
    if entries:
        update_entry_search_texts(db.connection(), entries)


def update_document_search_text(connection: Connection, document_id: str) -> None:
    title, text = connection.execute(
        select(StoredDocument.title, DocumentVersion.text)
        .where(StoredDocument.id == document_id)
        .outerjoin(DocumentVersion, DocumentVersion.id == StoredDocument.version_id)
    ).one()
    file_names = connection.scalars(
        select(DocumentVersion.file_name).filter_by(document_id=document_id)
    ).all()
    words = " ".join(extract_distinct_words(title, *file_names, text or ""))
    words = words.encode()[:MAX_TEXT_BYTES].decode(errors="ignore").rstrip()
    # With `entry_id IS NULL`, SQLite would use the entry_id index and scan one row per document.
    is_document_row = func.coalesce(SearchText.entry_id, "") == ""
    connection.execute(delete(SearchText).filter_by(document_id=document_id).where(is_document_row))
    connection.execute(insert(SearchText).values(document_id=document_id, words=words))


def update_entry_search_texts(connection: Connection, entries: list[Entry]) -> None:
    rows = [
        {"document_id": entry.document_id, "entry_id": entry.id}
        | {"words": " ".join(extract_distinct_words(entry.question, entry.answer))}
        for entry in entries
    ]
    connection.execute(
        delete(SearchText).where(SearchText.entry_id.in_([entry.id for entry in entries]))
    )
    connection.execute(insert(SearchText), rows)


def is_orm_managed(name: str | None, *_: object) -> bool:
    """Return False for the objects of the search indexes, so that Alembic does not drop them."""
    prefixes = PASSAGE_FULL_TEXT_INDEX, SEARCH_FULL_TEXT_INDEX, PGVECTOR_PREFIX
    return not (name or "").startswith(prefixes)
