"""The task that parses a new version and revalidates the document's entries against it."""

import time
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.readers.errors import UnreadableDocument
from pipeline.readers.isolated import read_isolated
from pipeline.revisions.version_index import compute_minhash_sketch
from plugin.documents.ingestion import get_file_extension
from plugin.documents.replacement import detect_similar_document
from plugin.documents.scheduling import enqueue_generation
from plugin.entries.revalidation import EntryRevalidator, activate_version
from plugin.jobs.context import JobContext, PermanentJobError
from plugin.jobs.kinds import GenerateDraftsJob, ParseJob
from plugin.search_index.indexer import enqueue_indexing, is_indexed
from plugin.store.documents import (
    DocumentVersion,
    StoredDocument,
    deserialize_document,
    save_parsed_document,
)
from plugin.store.queries import find_newest_version


def parse_newest_version(context: JobContext, spec: ParseJob) -> None:
    """Parse and activate only the newest version, so a burst of saves is parsed once."""
    with context.service.read() as db:
        version = find_newest_version(db, spec.document_id)
    assert version
    if version.word_count is None:
        parse_version_file(context, version.id)

    with context.service.read() as db:
        version = db.get_one(DocumentVersion, version.id)
        revalidator, sketch_hashes = EntryRevalidator(version), compute_minhash_sketch(version.text)
        revalidator.precompute_outcomes(db, version.document_id)

    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, version.document_id)
        detect_similar_document(db, document, sketch_hashes)
        activate_version(db, document, revalidator)
        if not is_indexed(db, version.id, document.title):
            enqueue_indexing(db, document.id, is_background=context.job.is_background)
        if spec.should_generate:
            enqueue_generation(
                db,
                document,
                GenerateDraftsJob(document.id),
                is_background=context.job.is_background,
            )


def parse_version_file(context: JobContext, version_id: str) -> None:
    start_time = time.monotonic()
    with context.service.read() as db:
        version = db.get_one(DocumentVersion, version_id)
        duplicate = find_parsed_duplicate(db, version)
        parsed_document, data = (
            (deserialize_document(duplicate), b"") if duplicate else (None, version.file)
        )
    try:
        parsed_document = parsed_document or read_isolated(
            data,
            version.file_name,
            partial(context.report_progress, "Reading"),
            timeout=context.service.settings.read_timeout,
            marked=True,
        )
    except UnreadableDocument as error:
        raise PermanentJobError(f"{version.file_name} {error.reason}") from error
    with context.begin_leased_transaction() as (db, _):
        version = db.get_one(DocumentVersion, version_id)
        save_parsed_document(version, parsed_document)
        version.parse_seconds = time.monotonic() - start_time


def find_parsed_duplicate(db: Session, version: DocumentVersion) -> DocumentVersion | None:
    """Return a parsed version with the same content, title and file extension, if any."""
    statement = select(DocumentVersion).filter_by(digest=version.digest, title=version.title)
    duplicates = db.scalars(statement.where(DocumentVersion.word_count.is_not(None))).all()
    extension = get_file_extension(version.file_name)
    return next(
        (
            duplicate
            for duplicate in duplicates
            if get_file_extension(duplicate.file_name) == extension
            and duplicate.structure.get("has_ranges")
        ),
        None,
    )
