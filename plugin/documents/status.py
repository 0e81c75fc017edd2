"""A document's status, which is derived from its jobs, its error and its withdrawal."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from plugin.access.audience import revoke_widenings
from plugin.audit_log import record_document_event
from plugin.jobs.kinds import ParseExportJob, ParseJob
from plugin.jobs.queue import ACTIVE_JOB_STATUSES
from plugin.outbox.deliveries import notify_document_changed
from plugin.store.base import get_utc_now
from plugin.store.documents import Status, StoredDocument
from plugin.store.jobs import Job, JobStatus
from plugin.store.queries import find_newest_version


def update_document_status(db: Session, document: StoredDocument) -> None:
    """Recompute `document.status`, and update its targets when processing ends."""
    if document.error and not document.unverified and has_unparsed_source_version(db, document):
        document.unverified = True
        notify_document_changed(db, document)
    statement = select(Job.status).where(
        Job.document_id == document.id, Job.status.in_(ACTIVE_JOB_STATUSES)
    )
    job_statuses = set(db.scalars(statement))
    if document.withdrawn:
        status = Status.WITHDRAWN
    elif job_statuses:
        status = Status.RUNNING if JobStatus.RUNNING in job_statuses else Status.QUEUED
    else:
        is_failed = document.error and not has_only_parse_failures(db, document)
        status = Status.FAILED if is_failed else Status.DONE
    if status is not document.status:
        document.status, document.updated_at = status, get_utc_now()
        if status not in (Status.QUEUED, Status.RUNNING):
            notify_document_changed(db, document)


def has_only_parse_failures(db: Session, document: StoredDocument) -> bool:
    """Return whether only parse jobs have failed, and an earlier version is still in use."""
    if not document.version_id or document.unverified:
        return False
    failed_kinds = list_failed_job_kinds(db, document)
    return bool(failed_kinds) and failed_kinds <= {ParseJob.kind, ParseExportJob.kind}


def list_failed_job_kinds(db: Session, document: StoredDocument) -> set[str]:
    statement = select(Job.kind).filter_by(document_id=document.id, status=JobStatus.FAILED)
    return set(db.scalars(statement))


def apply_job_status(db: Session, job: Job) -> None:
    """Update the document of `job`, copying the job's error to it if the job failed."""
    document = db.get_one(StoredDocument, job.document_id)
    if job.status is JobStatus.FAILED:
        document.error = job.error
    update_document_status(db, document)


def clear_failed_jobs(db: Session, document: StoredDocument) -> None:
    """Clear the document's error and delete its failed jobs, so a later retry skips them."""
    db.execute(delete(Job).filter_by(document_id=document.id, status=JobStatus.FAILED))
    document.error = None


def has_unparsed_source_version(db: Session, document: StoredDocument) -> bool:
    """Return whether a synced source has a newer version than the current one.

    Always False for an upload or a forum, whose current version stays valid if a new file fails.
    """
    newest = None if document.is_upload or document.mined else find_newest_version(db, document.id)
    return newest is not None and newest.id != document.version_id


def find_active_job(db: Session, document: StoredDocument) -> Job | None:
    """Return the job whose progress to display: the running one, else the oldest queued one."""
    statement = select(Job).where(
        Job.document_id == document.id, Job.status.in_(ACTIVE_JOB_STATUSES)
    )
    return db.scalar(statement.order_by(Job.status != JobStatus.RUNNING, Job.created_at).limit(1))


def set_withdrawn(db: Session, document: StoredDocument, is_withdrawn: bool, actor: str) -> None:
    """Withdraw or restore `document`. Withdrawing unpublishes its FAQ and keeps its reviews."""
    if is_withdrawn != document.withdrawn:
        document.withdrawn = is_withdrawn
        record_document_event(
            db,
            document,
            actor,
            "withdrew the document" if is_withdrawn else "restored the document",
        )
        if is_withdrawn:
            revoke_widenings(db, document, actor)
        update_document_status(db, document)
        notify_document_changed(db, document)
