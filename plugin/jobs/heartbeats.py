"""Determines from heartbeats which workers are running."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from plugin.service import Service
from plugin.store.base import get_utc_now
from plugin.store.jobs import WorkerHeartbeat

HEARTBEAT_TIMEOUT = timedelta(seconds=15)
STARTUP_GRACE_PERIOD = timedelta(seconds=45)
PLACEHOLDER_SUFFIX = ":expected"  # Marks the row of a worker that has sent no heartbeat yet.


@contextmanager
def register_placeholder_workers(service: Service) -> Iterator[None]:
    """List both worker kinds as starting, so that pages do not report them missing at startup."""
    process_name = f"{socket.gethostname()}:{os.getpid()}"
    kind_by_name = {
        f"{process_name}:{kind}{PLACEHOLDER_SUFFIX}": kind for kind in ("heavy", "light")
    }
    seen_at = get_utc_now() + STARTUP_GRACE_PERIOD - HEARTBEAT_TIMEOUT
    with service.write() as db:
        for name, kind in kind_by_name.items():
            db.merge(WorkerHeartbeat(name=name, kind=kind, activity="Starting", seen_at=seen_at))
    try:
        yield
    finally:
        with suppress(SQLAlchemyError), service.write() as db:
            db.execute(delete(WorkerHeartbeat).where(WorkerHeartbeat.name.in_(kind_by_name)))


def list_live_workers(db: Session) -> Sequence[WorkerHeartbeat]:
    """Return the workers with a recent heartbeat. A real worker hides its kind's placeholders."""
    statement = select(WorkerHeartbeat).where(
        WorkerHeartbeat.seen_at > get_utc_now() - HEARTBEAT_TIMEOUT
    )
    workers = db.scalars(statement.order_by(WorkerHeartbeat.kind, WorkerHeartbeat.name)).all()
    started_kinds = {
        worker.kind for worker in workers if not worker.name.endswith(PLACEHOLDER_SUFFIX)
    }
    return [
        worker
        for worker in workers
        if not (worker.name.endswith(PLACEHOLDER_SUFFIX) and worker.kind in started_kinds)
    ]


def get_blocking_activity(db: Session, kind: str) -> str | None:
    """Return the start-up activity that prevents all workers of `kind` from running jobs.

    Return an empty string if one of them is ready, and None if none is running.
    """
    activities = [worker.activity for worker in list_live_workers(db) if worker.kind == kind]
    if not activities:
        return None
    return activities[0] if all(activities) else ""
