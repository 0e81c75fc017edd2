"""Imports a forum export into a new forum or into an existing one."""

import pickle
from dataclasses import dataclass
from functools import partial

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session, aliased

from connectors.forum_exports.records import sanitize_web_url
from pipeline.faq import EntryCount
from pipeline.readers.assembly import derive_title_from_file_name
from pipeline.readers.errors import UnreadableDocument
from pipeline.readers.isolated import MAX_MEMORY_BYTES, run_isolated
from plugin.access.audience import build_reviewable_document, restrict_to_upload
from plugin.audit_log import record_document_event
from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile
from plugin.documents.scheduling import enqueue_document_job, enqueue_mining
from plugin.documents.status import clear_failed_jobs
from plugin.errors import ConflictError, RequestError, TooLargeError
from plugin.integrations.forums.serialization import ParsedExport
from plugin.integrations.forums.threads import (
    delete_threads,
    find_similar_forum_id,
    is_from_different_forum,
    load_overlapping_threads,
    save_threads,
)
from plugin.integrations.forums.versions import remove_outdated_posts
from plugin.jobs.context import JobContext, PermanentJobError
from plugin.jobs.kinds import ForumImportJob, MineForumJob, ParseExportJob, RecomposeForumJob
from plugin.store.base import generate_id
from plugin.store.documents import StoredDocument
from plugin.store.forums import FORUM_SOURCE, RawImport, StoredForum, StoredThread
from plugin.store.jobs import Job, JobStatus
from plugin.store.queries import list_entries
from plugin.store.questions import QuestionList

MAX_EXPORT_BYTES = 199 * 2**20  # leaves room for the form fields under the web server's limit
MAX_EXPORT_REQUEST_BYTES = MAX_EXPORT_BYTES + 2**20
BACKGROUND_EXPORT_BYTES = 5 * 2**20
MAX_SITE_URL_LENGTH = 500


@dataclass(frozen=True)
class ExportFile(SourceFile):
    """An uploaded export, which has a higher size limit than other files."""

    def __post_init__(self) -> None:
        if len(self.data) > MAX_EXPORT_BYTES:
            raise TooLargeError(
                f"{self.name} is over {MAX_EXPORT_BYTES // 2**20} MB. Zip it, or export one period "
                "at a time and add each to the same forum."
            )


def add_forum_export(
    db: Session,
    file: ExportFile,
    actor: str,
    *,
    site_url: str = "",
    count: EntryCount = None,
    into: StoredDocument | None = None,
) -> StoredDocument:
    """Store `file` and enqueue its import into the forum `into`, or into a new forum."""
    if site_url and (len(site_url) > MAX_SITE_URL_LENGTH or not sanitize_web_url(site_url)):
        raise RequestError("The site address is invalid. Write it like https://forum.example.org.")
    if into and into.source != FORUM_SOURCE:
        raise ConflictError(
            f"“{into.title}” was not mined from an export, so none can be added to it."
        )
    document = into or create_forum(
        db,
        build_reviewable_document(
            title=derive_title_from_file_name(file.name), source=FORUM_SOURCE, owner=actor
        ),
    )
    document.requested_entry_count = count or document.requested_entry_count
    document.url = sanitize_web_url(site_url) or document.url
    batch_id = generate_id()
    db.add(
        RawImport(
            document_id=document.id, batch=batch_id, details={"name": file.name}, data=file.data
        )
    )
    record_document_event(db, document, actor, f"added the export {file.name}")
    clear_failed_jobs(db, document)
    is_background = len(file.data) > BACKGROUND_EXPORT_BYTES
    enqueue_document_job(
        db, document, ParseExportJob(document.id, batch_id), is_background=is_background
    )
    return document


def create_forum(db: Session, document: StoredDocument) -> StoredDocument:
    document.mined = True
    db.add(document)
    db.flush()
    db.add(StoredForum(document_id=document.id))
    return document


def import_forum_export(context: JobContext, spec: ParseExportJob) -> None:
    """Store the export's threads and enqueue mining. Save nothing unless the whole file parses."""
    file_name, export = parse_uploaded_export(context, spec.batch_id)
    with context.service.read() as db:
        json_by_key = {thread.key: thread.compressed_json for thread in export.threads}
        if is_from_different_forum(db, spec.document_id, json_by_key):
            raise PermanentJobError(
                f"{file_name} seems to be from another forum: its threads have the ids of other "
                "threads here. Upload it as a forum of its own."
            )
    save_threads(context, export.threads, export.excluded_thread_keys)
    remove_outdated_posts(context, spec.document_id)
    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, spec.document_id)
        if not document.version_id:
            document.title = export.title
            document.similar_document_id = find_similar_forum_id(db, document.id, export.threads)
        forum = db.get_one(StoredForum, document.id)
        forum.warnings, forum.excluded_thread_keys = export.warnings, export.excluded_thread_keys
        delete_raw_imports(db, spec)
        enqueue_mining(db, document)


def recompose_forum(context: JobContext, spec: RecomposeForumJob) -> None:
    remove_outdated_posts(context, spec.document_id)
    with context.begin_final_transaction() as db:
        enqueue_mining(db, db.get_one(StoredDocument, spec.document_id))


def parse_uploaded_export(context: JobContext, batch_id: str) -> tuple[str, ParsedExport]:
    """Parse the uploaded file in a child process, and return its name and its content."""
    with context.service.read() as db:
        raw_import = db.scalar(select(RawImport).filter_by(batch=batch_id))
        if raw_import is None:
            raise PermanentJobError(
                "An export is not kept once reading it has failed. Upload it again."
            )
        file_name = raw_import.details["name"]
        site_url = db.get_one(StoredDocument, raw_import.document_id).url
        arguments = {"data": raw_import.data, "name": file_name, "site_url": site_url}
    try:
        pickled = run_isolated(
            "plugin.integrations.forums.serialization:serialize_export",
            arguments,
            context.service.settings.read_timeout,
            MAX_MEMORY_BYTES,
            partial(context.report_progress, "Reading the export"),
        )
    except UnreadableDocument as error:
        raise PermanentJobError(f"{file_name} {error.reason}") from error
    assert isinstance(pickled, bytes)
    return file_name, pickle.loads(pickled)


def delete_raw_imports(db: Session, spec: ForumImportJob) -> None:
    """Delete the unredacted input of an import job that has finished or failed permanently."""
    db.execute(delete(RawImport).filter_by(batch=spec.batch_id))
    db.info["deleted_text"] = True


def merge_forums(
    db: Session, target: StoredDocument, source: StoredDocument, actor: str, *, widen: bool = False
) -> None:
    """Move the threads of `source` into `target`, delete `source`, and enqueue mining.

    Unless `widen` is set, `target` is narrowed to the audience of `source`.
    Raise `ConflictError` if the forums are unrelated, `source` has reviews, or a job is running.
    """
    hint = f"Add the export on the page of “{target.title}” instead."
    if source.similar_document_id != target.id:
        raise ConflictError(f"These do not look like exports of one forum. {hint}")
    if is_from_different_forum(db, target.id, load_overlapping_threads(db, source.id, target.id)):
        raise ConflictError(
            "These are different forums: their threads only have the same ids. Keep both."
        )
    if not all(entry.is_replaceable for entry in list_entries(db, source.id)):
        raise ConflictError(f"This forum has reviews of its own, which would be lost. {hint}")
    if db.scalar(
        select(RawImport.id).where(RawImport.document_id.in_((target.id, source.id))).limit(1)
    ):
        raise ConflictError("An export is still being read. Try again shortly.")
    # The final transaction of a mining job clears `is_pending` on every thread of the forum.
    # Threads that are added while the job runs would then count as mined.
    running_jobs = select(Job.id).filter_by(document_id=target.id, status=JobStatus.RUNNING)
    if db.scalar(running_jobs.where(Job.kind.in_((MineForumJob.kind, RecomposeForumJob.kind)))):
        raise ConflictError(f"“{target.title}” is being mined. Try again once that is done.")
    if not widen:
        restrict_to_upload(db, target, source, actor)
    other_thread = aliased(StoredThread)
    mined_digests = select(other_thread.digest).where(
        other_thread.document_id == target.id, ~other_thread.is_pending
    )
    update_source_threads = update(StoredThread).filter_by(document_id=source.id)
    db.execute(update_source_threads.values(is_pending=StoredThread.digest.not_in(mined_digests)))
    is_replaced = StoredThread.key.in_(
        select(other_thread.key).where(other_thread.document_id == source.id)
    )
    db.execute(delete(StoredThread).filter_by(document_id=target.id).where(is_replaced))
    delete_threads(db, target.id, db.get_one(StoredForum, source.id).excluded_thread_keys)
    db.execute(update_source_threads.values(document_id=target.id))
    db.get_one(StoredForum, target.id).warnings = db.get_one(StoredForum, source.id).warnings
    target.url = source.url or target.url
    record_document_event(db, target, actor, f"added the threads of {source.title}")
    db.execute(update(QuestionList).filter_by(document_id=source.id).values(document_id=target.id))
    delete_document(db, source)
    enqueue_document_job(db, target, RecomposeForumJob(target.id))
