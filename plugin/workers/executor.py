"""Claims a job, runs its task, and retries or fails the job after an error."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from connectors.contract import PlatformError
from pipeline.models.llm_client import LlmError
from pipeline.models.loader import Models
from plugin.jobs.context import JobContext, JobInterruptedError, LeaseLostError, PermanentJobError
from plugin.jobs.queue import build_due_filter, dispatch_jobs
from plugin.logs import bind_log_fields, log_internal_error
from plugin.qa.service import AnswerService
from plugin.service import Service
from plugin.store.engine import DISK_FULL_MESSAGE, is_disk_full_error
from plugin.store.jobs import Job, JobStatus
from plugin.workers.registry import JOB_LIFECYCLE, TASKS

logger = logging.getLogger(__name__)

# The backoff doubles, so 12 attempts cover an outage of about an hour.
MAX_ATTEMPTS = 12
MAX_ATTEMPTS_AFTER_INTERNAL_ERROR = 3
INITIAL_BACKOFF_SECONDS = 2.0


@dataclass
class JobExecutor:
    service: Service
    models: Models | None = None
    answer_service: AnswerService | None = None
    active_contexts: set[JobContext] = field(default_factory=set)
    is_stopped: bool = False
    # Held while claiming, so that `stop` sees every claimed job.
    claim_lock: threading.Lock = field(default_factory=threading.Lock)

    def execute_job(self, job_id: str) -> None:
        """Run the job, then dispatch the next job with the same lock key.

        Do nothing if the job is finished, claimed or not due, so a duplicate message is harmless.
        """
        with self.claim_lock:
            job = None if self.is_stopped else self.claim_job(job_id)
            if job is None:
                return
            context = JobContext(self.service, job, JOB_LIFECYCLE, self.models)
            self.active_contexts.add(context)
        outcome = "lost"
        try:
            with (
                bind_log_fields(job=job.id, kind=job.kind),
                suppress(LeaseLostError),
                context.maintain_lease(),
            ):
                outcome = run_attempt(context, self.answer_service)
        finally:
            self.active_contexts.discard(context)
            log_job_outcome(context, outcome)
        statement = select(Job).where(Job.lock_key == job.lock_key, build_due_filter())
        with self.service.read() as db:
            next_jobs = db.scalars(
                statement.order_by(Job.is_background, Job.created_at).limit(1)
            ).all()
        dispatch_jobs(self.service.redis, next_jobs)

    def claim_job(self, job_id: str) -> Job | None:
        try:
            with self.service.write() as db:
                if job := JOB_LIFECYCLE.lock_job(db, job_id, build_due_filter()):
                    JOB_LIFECYCLE.start_job(db, job, self.service.settings.lease_seconds)
                return job
        except IntegrityError:  # Another job with the same lock key started concurrently.
            return None

    def stop(self) -> None:
        """Stop claiming jobs, and requeue the running ones."""
        self.is_stopped = True
        with self.claim_lock:
            contexts = list(self.active_contexts)
        for context in contexts:
            with suppress(LeaseLostError), context.begin_leased_transaction() as (db, job):
                JOB_LIFECYCLE.requeue_job(db, job)
                log_job_outcome(context, "handed_back")


def log_job_outcome(context: JobContext, outcome: str) -> None:
    """Log `outcome` without the error message, which may contain a file name or platform text."""
    job, seconds = context.job, round(time.monotonic() - context.start_time, 3)
    level = logging.INFO if outcome in ("done", "handed_back") else logging.WARNING
    job_fields = bind_log_fields(job=job.id, kind=job.kind, document=job.document_id)
    with job_fields, bind_log_fields(attempt=job.attempts, outcome=outcome, seconds=seconds):
        logger.log(level, "The job ended.")


def run_attempt(context: JobContext, answer_service: AnswerService | None) -> str:
    """Run the job's task, update the job's status, and return the outcome to log."""
    try:
        TASKS[context.job.kind](context, answer_service)
        if not context.is_finished:
            with context.begin_leased_transaction() as (db, job):
                JOB_LIFECYCLE.finish_job(db, job)
    except LeaseLostError:
        raise
    except JobInterruptedError:
        with context.begin_leased_transaction() as (db, job):
            JOB_LIFECYCLE.requeue_job(db, job)
        return "handed_back"
    except Exception as error:
        with context.begin_leased_transaction() as (db, job):
            handle_job_error(db, job, error)
        return "failed" if job.status is JobStatus.FAILED else "retrying"
    return "done"


def handle_job_error(db: Session, job: Job, error: Exception) -> None:
    """Postpone `job` with exponential backoff, or fail it if `error` allows no more attempts."""
    backoff_seconds = INITIAL_BACKOFF_SECONDS * 2 ** (job.attempts - 1)
    if isinstance(error, PermanentJobError):
        reason, max_attempts = str(error), 1
    elif isinstance(error, PlatformError):
        reason, max_attempts = str(error), 1 if error.permanent else MAX_ATTEMPTS
        backoff_seconds = max(backoff_seconds, error.retry_after)
    elif isinstance(error, LlmError):
        reason, max_attempts = str(error), 1 if error.permanent else MAX_ATTEMPTS
    elif is_disk_full_error(error):
        reason, max_attempts = DISK_FULL_MESSAGE, MAX_ATTEMPTS
    elif isinstance(error, OperationalError | InterfaceError | PoolTimeout):
        reason, max_attempts = "The database could not be reached. Try again.", MAX_ATTEMPTS
    else:
        error_type = type(error).__name__
        log_internal_error(error)
        reason = (
            f"faqgen met an error of its own ({error_type}). The worker's log has job {job.id}."
        )
        max_attempts = MAX_ATTEMPTS_AFTER_INTERNAL_ERROR
    if job.attempts < max_attempts:
        JOB_LIFECYCLE.postpone_job(db, job, reason, backoff_seconds)
    else:
        JOB_LIFECYCLE.fail_job(db, job, reason)
