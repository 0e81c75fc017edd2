"""A temporary service with an in-memory database, for answering questions from local files."""

from datetime import datetime

from sqlalchemy import StaticPool, create_engine, event

from pipeline.models.kind_classifier import load_kind_classifier
from plugin.access.audience import build_reviewable_document
from plugin.search_index.indexer import PreparedIndex, save_index
from plugin.service import Service, create_redis_client
from plugin.settings import Settings
from plugin.store.documents import UPLOAD_SOURCE, DocumentVersion, save_parsed_document
from plugin.store.engine import (
    begin_sqlite_transaction,
    configure_sqlite_connection,
    migrate_database,
)


def create_in_memory_service(settings: Settings) -> Service:
    """Return a service on in-memory SQLite. It runs no jobs, so it never connects to Redis."""
    engine = create_engine("sqlite://", poolclass=StaticPool, hide_parameters=True)
    event.listen(engine, "connect", configure_sqlite_connection)
    event.listen(engine, "begin", begin_sqlite_transaction)
    migrate_database(engine)
    redis = create_redis_client(settings.effective_redis_url)
    return Service(settings, engine, redis, {}, load_kind_classifier(settings.model_setup))


def add_indexed_document(
    service: Service,
    file_name: str,
    title: str,
    created_at: datetime,
    prepared: PreparedIndex,
    url: str = "",
) -> None:
    """Add a document that has a search index and parsed text, but no stored file."""
    with service.write() as db:
        document = build_reviewable_document(title=title, source=UPLOAD_SOURCE, owner="", url=url)
        db.add(document)
        db.flush()
        version = DocumentVersion(
            document_id=document.id, number=1, file_name=file_name, digest="", file=b""
        )
        version.created_at, version.created_by = created_at, ""
        save_parsed_document(version, prepared.document)
        document.version = version
        db.flush()
        save_index(db, version, prepared)
