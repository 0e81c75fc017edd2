"""Job execution through real Redis and RQ, with the worker in the test process."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import update

from connectors.contract import PlatformError
from plugin.access.policy import get_reviewable_document
from plugin.documents.scheduling import request_more_entries
from plugin.jobs.context import JobContext
from plugin.jobs.queue import dispatch_jobs, get_rq_queue
from plugin.outbox.deliveries import enqueue_delivery, get_or_create_delivery
from plugin.service import create_redis_client
from plugin.store.base import get_utc_now
from plugin.store.deliveries import Delivery
from plugin.store.jobs import Job, QueueName
from plugin.workers.executor import MAX_ATTEMPTS, MAX_ATTEMPTS_AFTER_INTERNAL_ERROR, JobExecutor
from plugin.workers.reaper import reconcile_queues
from plugin.workers.registry import TASKS
from tests.servers import wait_until
from tests.service import enqueue_raw_job, on_both_databases

pytestmark = on_both_databases


@pytest.fixture
def enqueue_task(service, monkeypatch):
    def register_and_enqueue(task):
        monkeypatch.setitem(TASKS, "trial", lambda context, _: task(context))
        with service.write() as db:
            return enqueue_raw_job(db, "trial", QueueName.QUICK, "trial", {})

    return register_and_enqueue


def update_jobs(service, *conditions, **values):
    with service.write() as db:
        db.execute(update(Job).where(*conditions).values(**values))


def test_jobs_lost_by_redis_are_dispatched_again_and_run_once(
    service, submit_upload, run_jobs, list_jobs, load_document
):
    document_ids = [submit_upload(f"policy{number}.md") for number in range(3)]
    assert get_rq_queue(service.redis, QueueName.READ, is_background=False).count == 3
    service.redis.flushall()
    run_jobs()
    assert all(
        load_document(document_id).status == "done" and load_document(document_id).entries
        for document_id in document_ids
    )
    assert [job.attempts for job in list_jobs()] == [1] * 9  # read, index and draft


def test_upload_is_saved_while_redis_is_down(
    service, submit_upload, run_jobs, load_document, tmp_path
):
    disconnected_service = replace(
        service, redis=create_redis_client(f"unix://{tmp_path}/nothing.sock")
    )
    document_id = submit_upload(via_service=disconnected_service)
    assert load_document(document_id).status == "queued"
    assert not service.redis.keys("rq:*")
    run_jobs()
    assert load_document(document_id).status == "done"


def test_job_dispatched_twice_runs_once(service, enqueue_task, run_jobs):
    calls = []
    dispatch_jobs(service.redis, [enqueue_task(calls.append)])
    assert get_rq_queue(service.redis, QueueName.QUICK, is_background=False).count == 2
    run_jobs()
    assert len(calls) == 1


def test_only_one_of_concurrent_executors_runs_a_job(service, enqueue_task):
    calls = []
    job = enqueue_task(calls.append)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: JobExecutor(service).execute_job(job.id), range(8)))
    assert len(calls) == 1


def test_reaper_does_not_dispatch_a_job_that_is_already_in_redis(service, submit_upload):
    submit_upload()
    reconcile_queues(service)
    assert get_rq_queue(service.redis, QueueName.READ, is_background=False).count == 1


def test_worker_that_lost_its_lease_saves_nothing(
    service, submit_upload, run_jobs, list_jobs, load_document, cached_models, monkeypatch
):
    document_id = submit_upload()
    run_jobs(queue_names=[QueueName.READ])
    (job,) = list_jobs(kind="draft")
    begin_final_transaction = JobContext.begin_final_transaction

    def reassign_lease_first(context):
        update_jobs(service, Job.id == job.id, lease="another worker's")
        return begin_final_transaction(context)

    monkeypatch.setattr(JobContext, "begin_final_transaction", reassign_lease_first)
    JobExecutor(service, cached_models).execute_job(job.id)
    assert not load_document(document_id).entries
    assert list_jobs(kind="draft")[0].lease == "another worker's"


def test_lease_is_renewed_while_a_job_runs(service, enqueue_task, run_jobs, list_jobs):
    def wait_past_lease_expiry(context):
        wait_until(
            lambda: (
                reconcile_queues(service)
                or get_utc_now() > context.job.lease_until + timedelta(seconds=0.5)
            )
        )

    enqueue_task(wait_past_lease_expiry)
    run_jobs()
    assert [(job.status, job.attempts, job.crashes) for job in list_jobs()] == [("done", 1, 0)]


def test_foreground_job_runs_before_queued_background_jobs(submit_upload, run_jobs, list_jobs):
    background_ids = [
        submit_upload(f"synced{number}.md", is_background=True) for number in range(2)
    ]
    foreground_id = submit_upload()
    run_jobs()
    finished_jobs = sorted(list_jobs(kind="draft"), key=lambda job: job.updated_at)
    assert [job.document_id for job in finished_jobs] == [foreground_id, *background_ids]


@pytest.mark.parametrize("is_same_document", [False, True])
def test_running_background_job_is_preempted_by_a_foreground_job(
    service, submit_upload, add_document, run_jobs, list_jobs, monkeypatch, is_same_document
):
    background_id = add_document(name="synced.md")
    foreground_id = background_id if is_same_document else add_document()
    steps = []

    def run_background_task(context, _):
        steps.append("background starts")
        if len(steps) == 1:
            with service.write() as db:
                request_more_entries(db, get_reviewable_document(db, foreground_id), 1, "reviewer")
            update_jobs(service, Job.kind == "more", run_after=get_utc_now() - timedelta(seconds=5))
        context.report_progress("Writing", 1, 2)
        steps.append("background ends")

    monkeypatch.setitem(TASKS, "long", run_background_task)
    monkeypatch.setitem(TASKS, "more", lambda *_: steps.append("foreground"))
    with service.write() as db:
        enqueue_raw_job(
            db,
            "long",
            QueueName.GENERATE,
            f"draft:{background_id}",
            {},
            document_id=background_id,
            is_background=True,
        )
    run_jobs()
    assert steps == ["background starts", "foreground", "background starts", "background ends"]
    assert list_jobs(kind="long")[0].attempts == 1


def test_transient_errors_back_off_exponentially_until_max_attempts(
    service, enqueue_task, list_jobs
):
    def raise_transient_error(context):
        raise PlatformError("The wiki is busy.")

    job_id, backoff_seconds = enqueue_task(raise_transient_error).id, []
    for _ in range(MAX_ATTEMPTS):
        update_jobs(service, run_after=get_utc_now())
        JobExecutor(service).execute_job(job_id)
        (job,) = list_jobs()
        backoff_seconds.append(round((job.run_after - job.updated_at).total_seconds()))
        JobExecutor(service).execute_job(job_id)  # The retry is not due yet, so this does nothing.
    assert backoff_seconds[:-1] == [2**power for power in range(1, MAX_ATTEMPTS)]
    assert (job.status, job.attempts, job.error) == ("failed", MAX_ATTEMPTS, "The wiki is busy.")


def test_internal_error_fails_the_job_without_exposing_its_message(
    enqueue_task, run_jobs, list_jobs, caplog
):
    text = "Salaries rise in May."

    def raise_internal_error(context):
        raise ValueError(text)

    enqueue_task(raise_internal_error)
    run_jobs(include_retries=True)
    (job,) = list_jobs()
    assert (job.status, job.attempts) == ("failed", MAX_ATTEMPTS_AFTER_INTERNAL_ERROR)
    assert "ValueError" in job.error
    assert text not in job.error + caplog.text


def test_concurrent_enqueueing_and_delivery_do_not_deadlock(
    service, submit_upload, list_jobs, monkeypatch
):
    monkeypatch.setitem(TASKS, "deliver", lambda *_: None)
    document_id = submit_upload()

    def update_and_enqueue(number):
        with service.write() as db:
            delivery = get_or_create_delivery(
                db, get_reviewable_document(db, document_id), "wiki", "page", {}
            )
            delivery.target = {"number": number}
            db.flush()
            enqueue_delivery(db, delivery)
        return delivery.id

    def run_delivery_jobs():
        for job in list_jobs(kind="deliver", status="queued"):
            JobExecutor(service).execute_job(job.id)

    with ThreadPoolExecutor(1) as pool:
        futures = [pool.submit(update_and_enqueue, number) for number in range(30)]
        while not futures[-1].done():
            run_delivery_jobs()
    run_delivery_jobs()
    (delivery_id,) = {future.result() for future in futures}
    assert {job.status for job in list_jobs(kind="deliver")} == {"done"}
    with service.read() as db:
        assert db.get_one(Delivery, delivery_id).status == "delivered"
