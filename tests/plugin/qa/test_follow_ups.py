"""Follow-up questions through the API, the ask box and `faqgen ask --conversation`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from lxml import html

from plugin.cli import main
from plugin.store.jobs import QueueName
from plugin.store.questions import Query
from plugin.workers.process import WorkerProcess
from tests.pipeline.fake_conversation import (
    CONVERSATION,
    LEAVE_POLICY,
    RESTATEMENTS,
    build_conversation_models,
)


@pytest.fixture
def cached_models():
    return build_conversation_models()


@pytest.fixture
def call_with_worker(run_jobs):
    def call_and_run_jobs(function, *arguments, **options):
        with ThreadPoolExecutor() as pool:
            future = pool.submit(function, *arguments, **options)
            while not future.done():
                run_jobs(queue_names=[QueueName.ASK])
        return future.result()

    return call_and_run_jobs


def test_api_chains_follow_ups_only_for_the_same_asker(
    service, api_client, add_document, call_with_worker
):
    def post_question(question, **body):
        body = {"question": question, "on_behalf_of": "first"} | body
        return call_with_worker(api_client.post, "/api/v1/ask", json=body)

    document_id = add_document(LEAVE_POLICY)
    api_client.patch(f"/api/v1/documents/{document_id}", json={"audience": "organisation"})
    first = post_question(CONVERSATION[0]).json
    second = post_question(CONVERSATION[1], after=first["id"], private=False).json
    third = post_question(CONVERSATION[2], after=second["id"]).json
    assert [reply["understood_as"] for reply in (first, second, third)] == [None, *RESTATEMENTS]
    assert second["question"] == CONVERSATION[1]
    assert "12 days" in second["answer"] and "3 days" in third["answer"]
    with service.read() as db:
        assert db.get_one(Query, second["id"]).private  # it repeats a private question

    missing = post_question(CONVERSATION[1], after="0" * 16)
    response = post_question(CONVERSATION[1], after=first["id"], on_behalf_of="second")
    assert (response.status_code, response.json) == (404, missing.json)


def test_ask_box_shows_how_a_follow_up_was_understood(
    service, add_document, reviewer_client, call_with_worker
):
    def post_form(**form):
        return call_with_worker(
            reviewer_client.post, "/admin/ask", data=form, follow_redirects=True
        )

    add_document(LEAVE_POLICY)
    WorkerProcess(service, "light").save_heartbeat()
    text = post_form(question=CONVERSATION[0]).text
    assert "understood as" not in text
    (query_id,) = html.fromstring(text).xpath("//*[@id='follow-up']/input[@name='after']/@value")
    text = post_form(question=CONVERSATION[1], after=query_id).text
    assert "understood as" in text and RESTATEMENTS[0] in text and "12 days" in text
    response = post_form(question=CONVERSATION[1], after="gone")
    assert response.status_code == 404 and "Ask the question in full" in response.text
    assert 'name="after"' not in response.text


def test_command_follows_lines_until_an_empty_one(tmp_path, monkeypatch, cached_models):
    def run_command(*options):
        arguments = ["ask", "--in", str(tmp_path / "leave.md"), *options]
        return CliRunner().invoke(main, arguments, "\n".join([*CONVERSATION, "", CONVERSATION[1]]))

    def list_restatements(*options):
        lines = run_command("--format", "json", *options).stdout.splitlines()
        return [json.loads(line)["understood_as"] for line in lines]

    monkeypatch.setattr("plugin.cli.ask.ensure_models", lambda *_: None)
    monkeypatch.setattr("plugin.cli.ask.load_light_models", lambda _: cached_models)
    (tmp_path / "leave.md").write_text(LEAVE_POLICY)
    assert list_restatements("--conversation") == [None, *RESTATEMENTS, None]
    assert list_restatements() == [None] * 4
    assert f"Understood as: {RESTATEMENTS[0]}" in run_command("--conversation").stdout
    assert run_command("--conversation", "Why?").exit_code == 2
