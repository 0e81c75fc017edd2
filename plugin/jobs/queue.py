"""The job queue: enqueueing, dispatch through Redis, and a job's status transitions.

SQL stores each job. Redis carries only job ids, so a lost message loses no work.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from redis import Redis, RedisError
from rq import Queue
from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.orm import Session, aliased

from plugin.jobs.kinds import (
    DocumentJob,
    JobSpec,
)
from plugin.service import call_after_commit
from plugin.store.base import Json, generate_id, get_utc_now
from plugin.store.documents import StoredDocument
from plugin.store.jobs import Job, JobStatus, QueueName

MAX_CRASH_COUNT = 3
ACTIVE_JOB_STATUSES = (JobStatus.QUEUED, JobStatus.RUNNING)

OTHER_JOB = aliased(Job)
IS_BLOCKED = exists().where(
    OTHER_JOB.lock_key == Job.lock_key, OTHER_JOB.status == JobStatus.RUNNING
)


def enqueue_job(
    db: Session, spec: JobSpec, *, is_background: bool = False, delay_seconds: float = 0
) -> Job:
    """Save a job for `spec`, to be dispatched when `db` commits. Return its row."""
    return enqueue_job_row(
        db, build_job_row(spec, is_background=is_background, delay_seconds=delay_seconds)
    )


def build_job_row(spec: JobSpec, *, is_background: bool = False, delay_seconds: float = 0) -> Job:
    return Job(
        kind=spec.kind,
        queue_name=spec.get_queue_name(),
        lock_key=spec.lock_key,
        payload=spec.to_payload(),
        document_id=spec.document_id if isinstance(spec, DocumentJob) else None,
        is_background=is_background,
        run_after=get_utc_now() + timedelta(seconds=delay_seconds),
    )


def enqueue_job_row(db: Session, new_job: Job) -> Job:
    """Save `new_job`, or merge it into an identical queued job. Return the saved row.

    A merged job gets the earlier start time and the higher priority of the two.
    """
    queued_jobs = db.scalars(
        select(Job)
        .filter_by(lock_key=new_job.lock_key, kind=new_job.kind, status=JobStatus.QUEUED)
        .with_for_update()  # The job must not start before this transaction commits.
    )
    if job := next((job for job in queued_jobs if job.payload == new_job.payload), None):
        job.is_background &= new_job.is_background
        # A retry keeps its start time, which may come from the platform's Retry-After header.
        if not job.attempts:
            job.run_after = min(job.run_after, new_job.run_after)
    else:
        job = new_job
        db.add(job)
    db.flush()
    dispatch_after_commit(db, job)
    return job


def enqueue_job_copy(db: Session, job: Job) -> Job:
    """Enqueue a new foreground job with the same arguments as `job`."""
    copy = Job(
        kind=job.kind,
        queue_name=job.queue_name,
        lock_key=job.lock_key,
        payload=job.payload,
        document_id=job.document_id,
        is_background=False,
        run_after=get_utc_now(),
    )
    return enqueue_job_row(db, copy)


def dispatch_after_commit(db: Session, job: Job) -> None:
    """Add `job` to the transaction's one batch, so that a Redis outage costs one timeout."""
    batch: list[Job] = db.info.setdefault("new_jobs", [])
    if not batch:
        call_after_commit(db, lambda service: dispatch_jobs(service.redis, batch))
    batch.append(job)


def dispatch_jobs(redis: Redis, jobs: Iterable[Job]) -> None:
    """Push the ids of the due `jobs` to Redis. Errors are ignored, since the reaper retries."""
    with suppress(RedisError):
        for job in jobs:
            if job.run_after <= get_utc_now():
                get_rq_queue(redis, job.queue_name, is_background=job.is_background).enqueue(
                    "plugin.workers.process.execute_rq_job",
                    job.id,
                    job_id=f"{job.id}-{generate_id()}",  # RQ needs a unique id for each message.
                    job_timeout=-1,
                    result_ttl=0,
                    failure_ttl=60,
                )


def get_rq_queue(redis: Redis, queue_name: QueueName, *, is_background: bool) -> Queue:
    name = f"faqgen-{queue_name}-bulk" if is_background else f"faqgen-{queue_name}"
    return Queue(name, connection=redis, serializer="json")


def get_dispatched_job_ids(queue: Queue) -> set[str]:
    return {rq_job_id.partition("-")[0] for rq_job_id in queue.job_ids}


def build_due_filter() -> ColumnElement[bool]:
    """Match the queued jobs whose start time has passed and whose lock key is free."""
    return (Job.status == JobStatus.QUEUED) & (Job.run_after <= get_utc_now()) & ~IS_BLOCKED


@dataclass(frozen=True)
class JobLifecycle:
    """The status transitions of a job. Every method needs a write transaction.

    `before_lock` receives a job's kind and payload, and locks the rows that must be locked before
    the job. `after_transition` receives the job after each change of status.
    """

    before_lock: Callable[[Session, str, Json], None]
    after_transition: Callable[[Session, Job], None]

    def lock_job(self, db: Session, job_id: str, *conditions: ColumnElement[bool]) -> Job | None:
        """Lock and return the job, or return None if it is missing or fails `conditions`.

        Every transaction locks the document before the job, which prevents deadlocks.
        """
        columns = select(Job.kind, Job.payload, Job.document_id)
        if (row := db.execute(columns.filter_by(id=job_id)).first()) is None:
            return None
        self.before_lock(db, row.kind, row.payload)
        if row.document_id:
            db.get(StoredDocument, row.document_id, with_for_update=True)
        return db.scalar(select(Job).where(Job.id == job_id, *conditions).with_for_update(of=Job))

    def start_job(self, db: Session, job: Job, lease_seconds: float) -> None:
        job.attempts += 1
        job.lease, job.lease_until = generate_id(), get_utc_now() + timedelta(seconds=lease_seconds)
        self._set_status(db, job, JobStatus.RUNNING)

    def finish_job(self, db: Session, job: Job) -> None:
        job.error = None
        self._set_status(db, job, JobStatus.DONE)
        job.payload = {}  # It may contain a user's text.

    def requeue_job(self, db: Session, job: Job) -> None:
        """Return an interrupted job to its queue without counting the attempt."""
        job.attempts -= 1
        self._set_status(db, job, JobStatus.QUEUED)

    def postpone_job(self, db: Session, job: Job, reason: str, delay_seconds: float) -> None:
        """Record the failed attempt's `reason` and retry after `delay_seconds`."""
        job.error, job.run_after = reason, get_utc_now() + timedelta(seconds=delay_seconds)
        self._set_status(db, job, JobStatus.QUEUED)

    def fail_job(self, db: Session, job: Job, reason: str) -> None:
        job.error = reason
        self._set_status(db, job, JobStatus.FAILED)

    def _set_status(self, db: Session, job: Job, status: JobStatus) -> None:
        job.status = status
        job.activity, job.progress_done, job.progress_total = "", 0, 0
        if status is not JobStatus.RUNNING:
            job.lease = job.lease_until = None
        self.after_transition(db, job)
