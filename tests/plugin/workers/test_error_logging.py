"""Errors that RQ would not report must appear in the worker's log."""

import pytest
from redis import Redis

from plugin.jobs.queue import get_rq_queue
from plugin.maintenance.diagnostics import check_redis
from plugin.store.jobs import QueueName
from plugin.workers.executor import JobExecutor
from plugin.workers.process import CURRENT_EXECUTOR, ThreadWorker, WorkerProcess
from tests.servers import run_redis_server, wait_until
from tests.service import enqueue_raw_job


@pytest.fixture
def redis_url():
    with run_redis_server() as url:
        yield url


def test_full_redis_is_reported_by_the_log_and_by_diagnostics(service, redis_url, caplog):
    assert check_redis(service.settings).ok
    with Redis.from_url(redis_url) as redis:
        redis.config_set("maxmemory", 1)
    result = check_redis(service.settings)
    assert not result.ok and "maxmemory" in result.detail

    worker = WorkerProcess(service, "light")
    worker.start_queue_threads({"light": [(QueueName.QUICK, False)]})
    try:
        wait_until(lambda: "maxmemory" in caplog.text, 20)
    finally:
        worker.stop_event.set()


def test_executor_error_is_logged_without_its_message(service, monkeypatch, caplog):
    monkeypatch.setattr(JobExecutor, "claim_job", lambda _, job_id: {}["private" + " words"])
    with service.write() as db:
        job = enqueue_raw_job(db, "trial", QueueName.QUICK, "trial", {})
    CURRENT_EXECUTOR.set(JobExecutor(service))
    queue = get_rq_queue(service.redis, QueueName.QUICK, is_background=False)
    worker = ThreadWorker([queue], connection=service.redis, serializer="json")
    worker.work(burst=True, logging_level="CRITICAL")
    assert f"Job {job.id}" in caplog.text and "KeyError" in caplog.text
    assert "private words" not in caplog.text and not queue.failed_job_registry.count
