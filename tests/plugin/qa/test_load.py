"""Questions from every interface queue behind a slow verifier, and each gets a verified answer."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from pipeline.readers.read import read_document
from plugin.access.audience import set_audience
from plugin.jobs.kinds import AnswerQueryJob, IndexJob
from plugin.jobs.queue import enqueue_job
from plugin.qa import requests
from plugin.qa.in_memory_service import add_indexed_document
from plugin.qa.service import AnswerService
from plugin.search_index.indexer import delete_index, prepare_index
from plugin.store.base import get_utc_now
from plugin.store.documents import Audience, StoredDocument
from plugin.store.jobs import Job, JobStatus, QueueName
from plugin.workers.executor import JobExecutor
from plugin.workers.process import THREADS_WITH_MODELS, WorkerProcess
from tests.connectors.slack.block_kit import render_as_text
from tests.connectors.slack.mock_user import SlackUser, sign_payload
from tests.connectors.slack.mock_workspace import REQUESTER, serve_mock_workspace
from tests.pipeline.fake_models import build_fake_models, verify_by_keywords
from tests.servers import run_redis_server, wait_until

API_COUNT, PAGE_COUNT, SLACK_COUNT = 24, 1, 5
LOCKER_NUMBERS = range(100, 100 + API_COUNT + PAGE_COUNT + SLACK_COUNT)


@pytest.fixture
def redis_url():
    """A Redis for each test: a stopped worker's pending dequeue could take a later test's job."""
    with run_redis_server() as url:
        yield url


@pytest.fixture
def slack():
    with serve_mock_workspace() as slack:
        yield slack


@pytest.fixture
def environment(slack):
    return slack.environment


def build_question(number):
    return f"Where is locker L{number}?"


def build_sentence(number):
    return f"Locker L{number} is in room {number + 500}."


def test_thirty_questions_at_once_are_all_verified_while_other_jobs_run(
    app, service, slack, api_client, reviewer_client, monkeypatch
):
    verified_questions, may_verify = set(), threading.Event()

    def verify_after_indexing(prompts):
        assert may_verify.wait(60)
        verified_questions.update(prompt.question for prompt in prompts)
        return list(map(verify_by_keywords, prompts))

    def count_jobs(*conditions):
        with service.read() as db:
            return db.scalar(select(func.count()).select_from(Job).where(*conditions))

    def post_to_slack_route(payload):
        body, signature = sign_payload(payload)
        assert (
            app.test_client().post("/slack/events", data=body, headers=signature).status_code == 200
        )

    models = replace(build_fake_models(), verify_answers=verify_after_indexing)
    lockers = "\n\n".join(f"## L{number}\n\n{build_sentence(number)}" for number in LOCKER_NUMBERS)
    for title, text in (("Lockers", lockers), ("Canteen", "The canteen opens at noon.")):
        prepared = prepare_index(read_document(text.encode(), "page.md"), models)
        add_indexed_document(service, "page.md", title, get_utc_now(), prepared)
    with service.write() as db:
        locker_document, canteen = db.scalars(select(StoredDocument).order_by("created_at"))
        set_audience(db, locker_document, Audience.ORGANISATION, "reviewer")
        delete_index(db, canteen.id)

    monkeypatch.setattr("plugin.qa.service.MAX_YIELD_SECONDS", 0.05)
    monkeypatch.setattr(requests, "ANSWER_TIMEOUT_SECONDS", 120)
    worker = WorkerProcess(service, "light")
    worker.executor.answer_service = AnswerService(service, models, records_analytics=False)
    worker.activity = ""
    worker.save_heartbeat()
    worker.start_queue_threads(THREADS_WITH_MODELS)
    worker.start_queue_threads({"light": [(QueueName.QUICK, True)]})
    page_number, *api_numbers = LOCKER_NUMBERS[SLACK_COUNT:]
    slack_user = SlackUser(slack, REQUESTER, post_to_slack_route)

    def ask_through_api(number):
        return api_client.post("/api/v1/ask", json={"question": build_question(number)}).json

    with ThreadPoolExecutor(len(LOCKER_NUMBERS)) as pool:
        try:
            form = {"question": build_question(page_number)}
            page = pool.submit(reviewer_client.post, "/admin/ask", data=form)
            replies = pool.map(ask_through_api, api_numbers)
            for number in LOCKER_NUMBERS[:SLACK_COUNT]:
                slack_user.send_direct_message(text=build_question(number))
            is_question = Job.queue_name.in_((QueueName.ASK, QueueName.REPLY))
            wait_until(lambda: count_jobs(is_question) == len(LOCKER_NUMBERS))
            with service.write() as db:
                index_job = enqueue_job(db, IndexJob(canteen.id), is_background=True)
            wait_until(lambda: count_jobs(Job.id == index_job.id, Job.status == JobStatus.DONE))
            assert not count_jobs(is_question, Job.status == JobStatus.DONE)

            may_verify.set()
            for number, reply in zip(api_numbers, replies, strict=True):
                assert build_sentence(number) in reply["answer"]
            assert build_sentence(page_number) in reviewer_client.get(page.result().location).text
            wait_until(lambda: not count_jobs(is_question, Job.status != JobStatus.DONE))
            wait_until(lambda: len(slack_user.direct_messages) == SLACK_COUNT)
        finally:
            may_verify.set()
            worker.stop()
    slack_text = " ".join(map(render_as_text, slack_user.direct_messages))
    assert all(build_sentence(number) in slack_text for number in LOCKER_NUMBERS[:SLACK_COUNT])
    assert verified_questions >= set(map(build_question, LOCKER_NUMBERS))


@pytest.mark.parametrize(
    ("finished_count", "answer_seconds", "expected_status", "expected_seconds"),
    [(30, 2, 200, 60), (1, 10, 503, 60), (30, 10, 503, 190)],
    ids=["the queue advances", "the worker stops", "the queue is too slow"],
)
def test_request_waits_beyond_its_timeout_only_while_the_queue_advances(
    service,
    api_client,
    monkeypatch,
    finished_count,
    answer_seconds,
    expected_status,
    expected_seconds,
):
    answer_service = AnswerService(service, build_fake_models(), records_analytics=False)
    executor = JobExecutor(service, answer_service=answer_service)
    with service.write() as db:
        for index in range(29):
            enqueue_job(db, AnswerQueryJob(f"earlier-{index}"))
    poll_seconds = []

    def run_next_job(_):
        poll_seconds.append(answer_seconds)
        with service.read() as db:
            job_id = db.scalar(
                select(Job.id).filter_by(status=JobStatus.QUEUED).order_by("created_at")
            )
        if len(poll_seconds) <= finished_count:
            executor.execute_job(job_id)

    fake_time = SimpleNamespace(monotonic=lambda: sum(poll_seconds), sleep=run_next_job)
    monkeypatch.setattr(requests, "time", fake_time)
    response = api_client.post("/api/v1/ask", json={"question": build_question(100)})
    assert (response.status_code, sum(poll_seconds)) == (expected_status, expected_seconds)
