"""The context that a task receives for one attempt: its lease, transactions and progress."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import delete, exists, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from pipeline.models.loader import Models
from plugin.jobs.queue import IS_BLOCKED, JobLifecycle
from plugin.service import Service
from plugin.store.base import get_utc_now
from plugin.store.engine import get_error_summary
from plugin.store.jobs import Job, JobStatus, QueueName

logger = logging.getLogger(__name__)

PROGRESS_POLL_SECONDS = 0.3
# An idle worker claims a job well within this time, so a longer wait means that none is idle.
PREEMPTION_DELAY = timedelta(seconds=2)


class LeaseLostError(Exception):
    """The job was deleted or reassigned to another worker, so the attempt must save nothing."""


class JobInterruptedError(Exception):
    """The job must be requeued without counting this attempt."""


class PermanentJobError(Exception):
    """The job failed and a retry cannot succeed. The message states the cause and the fix."""


class JobContext:
    """One attempt to run a job. `job` is the row as it was when the worker claimed it."""

    def __init__(
        self, service: Service, job: Job, lifecycle: JobLifecycle, models: Models | None
    ) -> None:
        self.service = service
        self.job = job
        self.models = models  # None in a light worker
        self._lifecycle = lifecycle
        self.start_time = time.monotonic()
        self.is_finished = False
        self._progress = ("", 0, 0)
        self._is_lease_lost = False

    def report_progress(self, activity: str, done: int, total: int) -> None:
        """Record progress, and abort the attempt if it must not continue.

        Raise LeaseLostError if the lease was lost. Raise JobInterruptedError if this is a
        background generation job and a foreground job is waiting.
        """
        self._progress = (activity, done, total)
        if self._is_lease_lost:
            raise LeaseLostError
        # Model outputs are cached, so restarting a preempted job is cheap.
        if (
            self.job.is_background
            and self.job.queue_name is QueueName.GENERATE
            and self._has_waiting_foreground_job()
        ):
            raise JobInterruptedError

    @contextmanager
    def begin_leased_transaction(self) -> Iterator[tuple[Session, Job]]:
        """Open a write transaction with the job and its document locked.

        Raise LeaseLostError if this attempt no longer holds the lease.
        """
        with self.service.write() as db:
            job = self._lifecycle.lock_job(db, self.job.id, Job.lease == self.job.lease)
            if job is None:
                raise LeaseLostError
            yield db, job
            if job.lease:  # This transaction blocked the renewal thread, so renew the lease here.
                job.lease_until = get_utc_now() + timedelta(
                    seconds=self.service.settings.lease_seconds
                )

    @contextmanager
    def begin_final_transaction(self) -> Iterator[Session]:
        """Open a transaction that also finishes the job, so its results are saved exactly once."""
        with self.begin_leased_transaction() as (db, job):
            yield db
            self._lifecycle.finish_job(db, job)
        self.is_finished = True

    @contextmanager
    def maintain_lease(self) -> Iterator[None]:
        """Renew the lease from a thread, since RQ's in-process worker has no job heartbeat."""
        stop_event = threading.Event()
        threading.Thread(
            target=self._renew_lease_until_stopped, args=(stop_event,), daemon=True
        ).start()
        try:
            yield
        finally:
            stop_event.set()

    def _renew_lease_until_stopped(self, stop_event: threading.Event) -> None:
        lease_seconds = self.service.settings.lease_seconds
        saved_progress, renewal_time = self._progress, time.monotonic()
        while not (stop_event.wait(PROGRESS_POLL_SECONDS) or self._is_lease_lost):
            progress = self._progress
            if progress == saved_progress and time.monotonic() < renewal_time + lease_seconds / 4:
                continue
            activity, done, total = progress
            statement = (
                update(Job)
                .filter_by(id=self.job.id, lease=self.job.lease)
                .values(lease_until=get_utc_now() + timedelta(seconds=lease_seconds))
                .values(activity=activity, progress_done=done, progress_total=total)
                .returning(Job.id)
            )
            try:
                with self.service.write() as db:
                    self._is_lease_lost = db.scalar(statement) is None
            except SQLAlchemyError as error:
                logger.debug(
                    "Job %s: cannot renew its lease: %s", self.job.id, get_error_summary(error)
                )
            else:
                saved_progress, renewal_time = progress, time.monotonic()

    def _has_waiting_foreground_job(self) -> bool:
        condition = exists().where(
            Job.status == JobStatus.QUEUED,
            Job.queue_name == self.job.queue_name,
            ~Job.is_background,
            Job.run_after < get_utc_now() - PREEMPTION_DELAY,
            ~IS_BLOCKED | (Job.lock_key == self.job.lock_key),
        )
        with self.service.read() as db:
            return bool(db.scalar(select(condition)))


def delete_previous_failures(context: JobContext) -> None:
    """Delete failed jobs with this job's lock key, so the status page shows only the latest."""
    statement = delete(Job).filter_by(status=JobStatus.FAILED, document_id=None)
    with context.service.write() as db:
        db.execute(statement.filter_by(lock_key=context.job.lock_key))
