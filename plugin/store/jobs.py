"""Tables for the job queue, worker heartbeats and periodic tasks."""

from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, Session, mapped_column

from plugin.store.base import Base, CreatedAt, Id, Json, get_utc_now, insert_if_absent

RUNNING_JOB_CONDITION = text("status = 'running'")


class QueueName(StrEnum):
    QUICK = "quick"  # fetching and posting
    READ = "read"
    GENERATE = "generate"
    # Jobs on the next four queues can use the light models.
    CHECK = "check"  # checking entries against a new version, which waits for no other work
    ASK = "ask"  # queries that make no platform API calls
    REPLY = "reply"  # queries from a chat platform, whose API can be slow
    INDEX = "index"  # indexing and other work that must not delay a query


class JobStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "status", "run_after"),
        Index(
            "uq_jobs_running_lock_key",
            "lock_key",
            unique=True,
            sqlite_where=RUNNING_JOB_CONDITION,
            postgresql_where=RUNNING_JOB_CONDITION,
        ),
    )

    id: Mapped[Id]
    kind: Mapped[str]
    queue_name: Mapped[QueueName]
    is_background: Mapped[bool]  # lower priority, because no user is waiting for the result
    lock_key: Mapped[str] = mapped_column(index=True)  # jobs with the same key run one at a time
    # Set only if the job affects the document's status.
    document_id: Mapped[str | None] = mapped_column(
        ForeignKey("documents.id", ondelete="CASCADE"), index=True
    )
    payload: Mapped[Json]

    status: Mapped[JobStatus] = mapped_column(default=JobStatus.QUEUED)
    attempts: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]  # from the latest failed attempt
    run_after: Mapped[datetime]
    lease: Mapped[str | None]  # a token that identifies the running attempt
    lease_until: Mapped[datetime | None]

    activity: Mapped[str] = mapped_column(default="")
    progress_done: Mapped[int] = mapped_column(default=0)
    progress_total: Mapped[int] = mapped_column(default=0)

    created_at: Mapped[CreatedAt]
    updated_at: Mapped[datetime] = mapped_column(default=get_utc_now, onupdate=get_utc_now)


class WorkerHeartbeat(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]  # "heavy" or "light"
    activity: Mapped[str]  # the current startup step, or empty when the worker is ready
    seen_at: Mapped[datetime]


class PeriodicTask(Base):
    """The last run of a recurring task, such as a platform sync or the Slack digest."""

    __tablename__ = "periodic_tasks"

    name: Mapped[str] = mapped_column(primary_key=True)
    scheduled_at: Mapped[datetime | None]
    completed_at: Mapped[datetime | None]


def lock_periodic_task(db: Session, name: str) -> PeriodicTask:
    """Return the row of task `name`, locked for update. Create it if it does not exist."""
    insert_if_absent(db, PeriodicTask, name=name)
    return db.get_one(PeriodicTask, name, with_for_update=True, populate_existing=True)


def claim_periodic_task(db: Session, name: str, interval_minutes: float) -> bool:
    """Return True and start a new interval if the task `name` is due.

    Only one worker gets True in each interval. An `interval_minutes` of 0 disables the task.
    """
    periodic_task = lock_periodic_task(db, name)
    is_within_interval = (
        periodic_task.scheduled_at
        and periodic_task.scheduled_at > get_utc_now() - timedelta(minutes=interval_minutes)
    )
    if is_within_interval or not interval_minutes:
        return False
    periodic_task.scheduled_at = get_utc_now()
    return True
