"""The pgvector tables, which hold a searchable copy of the sentence and question embeddings.

They exist only where PostgreSQL has the extension, so no migration creates them and no backup
includes them. Triggers list the rows that a light worker has yet to copy into them.
"""

from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import (
    Column,
    Connection,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    func,
    select,
    text,
)
from sqlalchemy.orm import InstrumentedAttribute

from pipeline.models.encoders import Embedder
from plugin.store.entries import Entry
from plugin.store.passages import DocumentIndex, IndexedSentence

MIN_PGVECTOR_VERSION = (0, 8)  # adds iterative index scans
METADATA = MetaData()


def build_key_column[Key](name: str, target: InstrumentedAttribute[Key]) -> Column[Key]:
    key = ForeignKey(target.property.columns[0], ondelete="CASCADE")
    return Column(name, target.type, key, primary_key=True, autoincrement=False)


def build_vector_table[Key](name: str, target: InstrumentedAttribute[Key]) -> Table:
    """Return a table with one embedding for each row of the table of `target`."""
    return Table(
        name,
        METADATA,
        build_key_column("id", target),
        Column("document_id", Text, nullable=False),
        Column("embedding", HALFVEC(Embedder.DIMENSIONS), nullable=False),
        Index(f"{name}_document_id", "document_id"),
        Index(
            f"{name}_embedding",
            "embedding",
            postgresql_using="hnsw",
            postgresql_ops={"embedding": "halfvec_ip_ops"},  # the embeddings have unit length
        ),
    )


SENTENCE_VECTORS = build_vector_table("pgvector_sentences", IndexedSentence.id)
QUESTION_VECTORS = build_vector_table("pgvector_questions", Entry.id)  # approved entries only
PENDING_DOCUMENTS = Table(
    "pgvector_pending_documents",
    METADATA,
    build_key_column("document_id", DocumentIndex.document_id),
    Column("last_copied_sentence_id", Integer, nullable=False, server_default="0"),
)
PENDING_ENTRIES = Table(
    "pgvector_pending_entries", METADATA, build_key_column("entry_id", Entry.id)
)

# Creating a trigger blocks writes to its table until the commit, so the INSERTs miss no row.
PENDING_ROW_STATEMENTS = (
    """CREATE FUNCTION pgvector_add_document() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO pgvector_pending_documents VALUES (NEW.document_id);
        RETURN NULL;
    END $$""",
    """CREATE FUNCTION pgvector_add_entry() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF 'approved' IN (OLD.status, NEW.status) THEN
            INSERT INTO pgvector_pending_entries VALUES (NEW.id) ON CONFLICT DO NOTHING;
        END IF;
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER pgvector_add_document AFTER INSERT ON document_indexes
    FOR EACH ROW EXECUTE FUNCTION pgvector_add_document()""",
    """CREATE TRIGGER pgvector_add_entry AFTER INSERT OR UPDATE OF status, question, document_id
    ON faqs FOR EACH ROW EXECUTE FUNCTION pgvector_add_entry()""",
    "INSERT INTO pgvector_pending_documents SELECT document_id FROM document_indexes",
    "INSERT INTO pgvector_pending_entries SELECT id FROM faqs WHERE status = 'approved'",
)


def has_pgvector_tables(connection: Connection) -> bool:
    """Return whether the tables exist. `DROP EXTENSION vector CASCADE` makes this False."""
    return connection.dialect.name == "postgresql" and bool(
        connection.scalar(select(func.to_regclass(f"{SENTENCE_VECTORS.name}_embedding")))
    )


def get_pgvector_versions(connection: Connection) -> tuple[str, str]:
    """Return the version that the server offers and the one in this database, or "" for none."""
    statement = text(
        "SELECT default_version, installed_version FROM pg_available_extensions "
        "WHERE name = 'vector'"
    )
    available, installed = connection.execute(statement).first() or ("", "")
    return available, installed or ""


def is_supported_version(version: str) -> bool:
    return bool(version) and tuple(map(int, version.split(".")[:2])) >= MIN_PGVECTOR_VERSION


def create_pgvector_tables(connection: Connection) -> None:
    """Create the tables, with every indexed document and approved entry listed as pending."""
    drop_pgvector_tables(connection)  # dropping the extension leaves them without embeddings
    METADATA.create_all(connection, checkfirst=False)
    for statement in PENDING_ROW_STATEMENTS:
        connection.exec_driver_sql(statement)


def drop_pgvector_tables(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "DROP FUNCTION IF EXISTS pgvector_add_document, pgvector_add_entry CASCADE"
        )
        METADATA.drop_all(connection)
