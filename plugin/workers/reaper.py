"""Recovers crashed jobs and lost Redis messages. Every worker runs this, concurrently."""

import logging
from datetime import timedelta

from sqlalchemy import delete, select

from plugin.entries.change_check import unpublish_unchecked_entries
from plugin.jobs.queue import (
    MAX_CRASH_COUNT,
    build_due_filter,
    dispatch_jobs,
    get_dispatched_job_ids,
    get_rq_queue,
)
from plugin.logs import bind_log_fields
from plugin.service import Service
from plugin.store.base import get_utc_now
from plugin.store.jobs import Job, JobStatus, WorkerHeartbeat
from plugin.workers.registry import JOB_LIFECYCLE

logger = logging.getLogger(__name__)

CRASH_LIMIT_MESSAGE = (
    f"The worker stopped in the middle of this {MAX_CRASH_COUNT} times, "
    "perhaps for lack of memory. Split the document, or give the worker more memory and try again."
)
DISPATCH_BATCH_SIZE = 200  # per queue
DONE_JOB_RETENTION = timedelta(days=1)
DEAD_WORKER_RETENTION = timedelta(minutes=10)


def reconcile_queues(service: Service) -> None:
    reclaim_expired_jobs(service)
    unpublish_unchecked_entries(service)
    dispatch_due_jobs(service)


def reclaim_expired_jobs(service: Service) -> None:
    """Requeue each job whose lease has expired, or fail it after `MAX_CRASH_COUNT` crashes."""
    is_expired = (Job.status == JobStatus.RUNNING) & (Job.lease_until < get_utc_now())
    with service.read() as db:
        job_ids = db.scalars(select(Job.id).where(is_expired)).all()
    for job_id in job_ids:
        with service.write() as db:
            if job := JOB_LIFECYCLE.lock_job(db, job_id, is_expired):
                job.crashes += 1
                if job.crashes < MAX_CRASH_COUNT:
                    JOB_LIFECYCLE.postpone_job(db, job, "Its worker stopped, so it runs again.", 0)
                else:
                    JOB_LIFECYCLE.fail_job(db, job, CRASH_LIMIT_MESSAGE)
                outcome = "failed" if job.status is JobStatus.FAILED else "retrying"
                with bind_log_fields(
                    job=job.id, kind=job.kind, document=job.document_id, outcome=outcome
                ):
                    logger.warning("The job's worker stopped.")


def dispatch_due_jobs(service: Service) -> None:
    """Dispatch the due jobs that are missing from their Redis queues."""
    with service.read() as db:
        queues = db.execute(
            select(Job.queue_name, Job.is_background).where(build_due_filter()).distinct()
        ).all()
    for queue_name, is_background in queues:
        statement = (
            select(Job)
            .where(build_due_filter())
            .filter_by(queue_name=queue_name, is_background=is_background)
        )
        with service.read() as db:
            jobs = db.scalars(statement.order_by(Job.run_after).limit(DISPATCH_BATCH_SIZE)).all()
        dispatched_ids = get_dispatched_job_ids(
            get_rq_queue(service.redis, queue_name, is_background=is_background)
        )
        dispatch_jobs(service.redis, (job for job in jobs if job.id not in dispatched_ids))


def purge_expired_rows(service: Service) -> None:
    """Delete old finished jobs and the heartbeats of dead workers."""
    is_expired = Job.run_after < get_utc_now() - DONE_JOB_RETENTION
    with service.write() as db:
        db.execute(delete(Job).where(Job.status == JobStatus.DONE, is_expired))
        db.execute(
            delete(WorkerHeartbeat).where(
                WorkerHeartbeat.seen_at < get_utc_now() - DEAD_WORKER_RETENTION
            )
        )
