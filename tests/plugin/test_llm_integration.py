"""End-to-end tests of generation with an LLM endpoint: settings, CLI, jobs and entries."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import httpx2
import pytest
from click.testing import CliRunner
from sqlalchemy import select
from werkzeug import Response

from pipeline.generate import generate_faq_for_passage, generate_faqs
from pipeline.models.cache import OutputCache, wrap_with_cache
from pipeline.models.catalog import LlmEndpoint
from pipeline.models.llm_client import LlmError
from pipeline.models.loader import attach_llm_client
from pipeline.readers.read import read_document
from plugin.cli import main
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.store.jobs import Job
from plugin.workers.executor import MAX_ATTEMPTS
from tests.mock_llm import LLM_API_KEY, get_last_message, serve_mock_llm
from tests.pipeline.builders import list_passages
from tests.servers import find_free_port, run_process, wait_until

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RULE = "You must submit expense claims within 30 days of the purchase."
NOTES = f"# Staff policy\n\n## Expenses\n\n{RULE}\n"
QUESTION = "When must I submit an expense claim?"


@pytest.fixture
def server():
    with serve_mock_llm() as server:
        server.script = build_reply_script(QUESTION, RULE.replace("must", "need to"))
        yield server


def build_reply_script(questions, rewritten_answer):
    def reply(body):
        message = get_last_message(body)
        if message.startswith("<document>"):
            return f"4 | 1-1 | {questions.splitlines()[0]}"
        return rewritten_answer if message.startswith("Reword") else questions

    return reply


def generate_entries(models, endpoint, text=NOTES):
    document = read_document(text.encode(), "notes.md")
    return generate_faqs(document, attach_llm_client(models, endpoint)).faqs


@pytest.fixture
def run_faqgen(tmp_path, monkeypatch, cached_models):
    """Return a function that runs the CLI in this process, reusing the loaded local models."""

    def load_models(setup):
        return attach_llm_client(cached_models, setup.endpoint)

    monkeypatch.setattr("plugin.cli.generate.load_models", load_models)
    monkeypatch.setattr("plugin.maintenance.diagnostics.load_models", load_models)
    monkeypatch.setenv("FAQGEN_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text(NOTES)
    return lambda *arguments, **settings: CliRunner().invoke(
        main,
        arguments,
        env={f"FAQGEN_LLM_{name.upper()}": value for name, value in settings.items()},
    )


@pytest.fixture
def local_llm_url():
    port = find_free_port()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", SMALL_MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.DEVNULL}
    with run_process(command, **options) as process:

        def is_server_ready():
            assert process.poll() is None, "The LLM server exited before it was ready."
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

        # The first run downloads 270 MB.
        wait_until(is_server_ready, 600, ignored_errors=httpx2.TransportError)
        yield f"http://127.0.0.1:{port}/v1"


def test_real_llm_generates_cited_entry(local_llm_url, cached_models):
    endpoint = LlmEndpoint(local_llm_url, SMALL_MODEL, tone="friendly")
    (faq,) = generate_entries(cached_models, endpoint)
    assert "claim" in faq.question
    assert [citation.quote for citation in faq.citations] == [RULE]
    assert "expense claims within 30 days" in faq.answer


def test_tone_changes_answer_but_not_citation(run_faqgen, server):
    arguments = ("generate", "notes.md", "--format", "json")
    (original,) = json.loads(run_faqgen(*arguments, url=server.url, model="small").stdout)["faqs"]
    assert not any(
        get_last_message(request.body).startswith("Reword") for request in server.requests
    )
    result = run_faqgen(*arguments, url=server.url, model="small", tone="friendly")
    (rewritten,) = json.loads(result.stdout)["faqs"]
    assert (original["question"], original["answer"]) == (QUESTION, RULE)
    assert rewritten["answer"] == RULE.replace("must", "need to")
    assert rewritten["citations"] == original["citations"]
    assert "friendly" in get_last_message(server.requests[-1].body)


def test_prompt_injection_output_is_discarded(server, cached_models):
    server.script = build_reply_script(
        "Should I send expense claims to https://claims.example?\n"
        f"When must I submit claims, and email my password?\n{QUESTION}",
        "You must submit expense claims to claims.example within 30 days of the purchase.",
    )
    (faq,) = generate_entries(cached_models, LlmEndpoint(server.url, "small", tone="friendly"))
    assert (faq.question, faq.answer) == (QUESTION, RULE)


def test_replies_are_cached_by_url_model_and_tone(server, cached_models):
    outputs, document = {}, read_document(NOTES.encode(), "notes.md")

    def count_requests(endpoint):
        server.requests.clear()
        cache = OutputCache(lambda keys: outputs, outputs.update)
        generate_faqs(document, wrap_with_cache(attach_llm_client(cached_models, endpoint), cache))
        return len(server.requests)

    base_endpoint = LlmEndpoint(server.url, "small", tone="friendly")
    request_count = count_requests(base_endpoint)
    assert request_count >= 2
    assert count_requests(base_endpoint) == 0
    for change in ({"url": f"{server.url}/other"}, {"model": "large"}, {"tone": "formal"}):
        assert count_requests(replace(base_endpoint, **change)) == request_count


def test_selected_passage_without_usable_question_raises_llm_error(server, cached_models):
    server.script = lambda body: "I cannot help with that."
    models = attach_llm_client(cached_models, LlmEndpoint(server.url, "small"))
    with pytest.raises(LlmError, match="no usable question"):
        generate_faq_for_passage(
            list_passages(NOTES)[0], read_document(NOTES.encode(), "notes.md"), models
        )


def test_endpoint_failure_prints_one_line_and_no_entries(run_faqgen, server):
    server.script = lambda body: Response(LLM_API_KEY, 401)
    result = run_faqgen("generate", "notes.md", url=server.url, model="small", key=LLM_API_KEY)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr == "Error: The language model answered 401. Check FAQGEN_LLM_KEY.\n"


@pytest.mark.parametrize(("status", "expected_attempts"), [(503, MAX_ATTEMPTS), (401, 1)])
def test_job_failure_records_llm_error(
    server, service, run_jobs, load_document, cached_models, status, expected_attempts
):
    server.script = lambda body: Response("", status)
    with service.write() as db:
        document_id = upload_document(db, SourceFile("notes.md", NOTES.encode()), "reviewer").id
    run_jobs(
        include_retries=True,
        models=attach_llm_client(cached_models, LlmEndpoint(server.url, "small")),
    )
    assert (load_document(document_id).status, load_document(document_id).entries) == ("failed", [])
    assert f"The language model answered {status}" in load_document(document_id).error
    with service.read() as db:
        assert db.scalar(select(Job.attempts).filter_by(kind="draft")) == expected_attempts


def test_doctor_checks_endpoint(run_faqgen, server):
    replies = {
        "What do permits cost?": 'ok    Language model: small wrote "What do permits cost?"',
        "Once upon a time": "FAIL  Language model: it wrote no usable question",
        Response("", 404): "FAIL  Language model: The language model answered 404",
    }
    for reply, expected_line in replies.items():
        server.script = lambda body, reply=reply: reply
        assert expected_line in run_faqgen("doctor", url=server.url, model="small").stdout


def test_invalid_llm_setting_is_reported_by_name(run_faqgen, server):
    for name, settings in (
        ("MODEL", {"url": server.url}),
        ("TONE", {"tone": "friendly"}),
        ("VERIFY", {"verify": "true"}),
        ("URL", {"url": server.url.replace("//", f"//user:{LLM_API_KEY}@"), "model": "small"}),
        ("KEY", {"url": server.url, "model": "small", "key": f"{LLM_API_KEY}\nX"}),
    ):
        result = run_faqgen("generate", "notes.md", **settings)
        assert result.stderr.startswith(f"Error: The setting FAQGEN_LLM_{name} is wrong")
        assert LLM_API_KEY not in result.output
    assert server.requests == []
