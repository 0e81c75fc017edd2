"""Enqueues the jobs that parse a document and generate its entries."""

from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pipeline.faq import EntryCount
from plugin.audit_log import record_document_event
from plugin.documents.status import (
    apply_job_status,
    clear_failed_jobs,
    list_failed_job_kinds,
    update_document_status,
)
from plugin.entries.drafts import build_selected_answer, pin_matching_draft
from plugin.errors import ConflictError
from plugin.jobs.kinds import (
    DocumentJob,
    GenerateDraftsJob,
    GenerateMoreJob,
    GenerateSelectedJob,
    GenerationJob,
    JobSpec,
    MineForumJob,
    MiningMode,
    ParseJob,
    RegenerateJob,
)
from plugin.jobs.queue import build_job_row, enqueue_job, enqueue_job_copy
from plugin.store.documents import Status, StoredDocument
from plugin.store.entries import Entry
from plugin.store.forums import StoredThread
from plugin.store.jobs import Job, JobStatus
from plugin.store.queries import find_newest_version, get_current_version

DEFAULT_MORE_COUNT = 5
# A forum with at least this many threads is mined as a background job.
BACKGROUND_MINING_THREAD_COUNT = 2_000


def enqueue_document_job(
    db: Session,
    document: StoredDocument,
    spec: DocumentJob,
    *,
    is_background: bool = False,
    delay_seconds: float = 0,
) -> None:
    """Enqueue `spec` and update the status of `document`."""
    enqueue_job(db, spec, is_background=is_background, delay_seconds=delay_seconds)
    update_document_status(db, document)


def enqueue_mining(
    db: Session, document: StoredDocument, mode: MiningMode = "draft", count: EntryCount = None
) -> None:
    """Enqueue mining of a forum. The mode "draft" covers the threads of the latest imports."""
    thread_count = db.scalar(select(func.count()).where(StoredThread.document_id == document.id))
    is_large = (thread_count or 0) >= BACKGROUND_MINING_THREAD_COUNT
    spec = MineForumJob(document.id, mode, count)
    enqueue_document_job(db, document, spec, is_background=is_large)


def enqueue_parsing(
    db: Session,
    document: StoredDocument,
    *,
    is_background: bool = False,
    should_generate: bool = True,
) -> None:
    """Enqueue parsing of the newest version, and clear the document's earlier failures."""
    enqueue_job(db, ParseJob(document.id, should_generate), is_background=is_background)
    clear_failed_jobs(db, document)
    update_document_status(db, document)


def enqueue_generation(
    db: Session, document: StoredDocument, spec: GenerationJob, *, is_background: bool = False
) -> None:
    """Enqueue `spec`, or the equivalent mining job if `document` is a forum.

    Raise ConflictError if the document has no parsed version.
    """
    get_current_version(document)
    match spec:
        case GenerateDraftsJob() if document.mined:
            enqueue_mining(db, document, "draft")
        case GenerateMoreJob(count=count) if document.mined:
            enqueue_mining(db, document, "more", count)
        case RegenerateJob() if document.mined:
            enqueue_mining(db, document, "regenerate")
        case _:
            enqueue_document_job(db, document, spec, is_background=is_background)


def request_more_entries(
    db: Session, document: StoredDocument, count: EntryCount, actor: str
) -> None:
    """Enqueue `count` more drafts, or the initial drafts if none were generated yet."""
    if document.drafted_version_id:
        enqueue_generation(db, document, GenerateMoreJob(document.id, count or DEFAULT_MORE_COUNT))
    else:
        enqueue_generation(db, document, GenerateDraftsJob(document.id))
    record_document_event(db, document, actor, "asked for more entries")


def request_regeneration(db: Session, document: StoredDocument, actor: str) -> None:
    enqueue_generation(db, document, RegenerateJob(document.id))
    record_document_event(db, document, actor, "asked to regenerate the drafts")


def request_selected_entry(
    db: Session,
    document: StoredDocument,
    version_number: int,
    spans: Collection[tuple[int, int]],
    actor: str,
) -> Entry | None:
    """Request an entry for the sentences that `spans` overlap in version `version_number`.

    Return the draft that already cites them, or enqueue a job and return None.
    """
    passage = build_selected_answer(document, version_number, spans).body
    version_id = get_current_version(document).id
    if draft := pin_matching_draft(db, document, version_id, passage.citations):
        return draft
    sentence_ends = [sentence.end for sentence in passage.sentences]
    spec = GenerateSelectedJob(document.id, version_id, sentence_ends, actor)
    enqueue_generation(db, document, spec)
    return None


def retry_failed_jobs(db: Session, document: StoredDocument, actor: str) -> None:
    if not (document.error and document.status in (Status.FAILED, Status.DONE)):
        raise ConflictError("Nothing has failed for this document.")
    statement = select(Job).filter_by(document_id=document.id, status=JobStatus.FAILED)
    for job in db.scalars(statement).all():
        enqueue_job_copy(db, job)
        db.delete(job)
    document.error = None
    record_document_event(db, document, actor, "tried again")
    update_document_status(db, document)


def dismiss_document_error(db: Session, document: StoredDocument, actor: str) -> None:
    """Clear the error of a document that has a usable version, and discard an unreadable file."""
    if not document.error:
        return
    if not document.version_id or document.unverified:
        raise ConflictError("This document has no usable version. Send another file, or delete it.")
    newest = find_newest_version(db, document.id)
    is_unreadable = ParseJob.kind in list_failed_job_kinds(db, document)
    record_document_event(db, document, actor, "dismissed an error")
    clear_failed_jobs(db, document)
    if newest and newest.word_count is None and is_unreadable:
        db.delete(newest)
        # A burst of uploads may have left an earlier version unparsed.
        if (newest := find_newest_version(db, document.id)) and newest.id != document.version_id:
            enqueue_parsing(db, document)
    update_document_status(db, document)


def record_failed_job(db: Session, document: StoredDocument, spec: JobSpec, reason: str) -> None:
    """Fail `document` with `reason`, saving `spec` as the job that `retry_failed_jobs` reruns."""
    job = build_job_row(spec)
    job.document_id, job.status, job.error = document.id, JobStatus.FAILED, reason
    db.add(job)
    apply_job_status(db, job)
