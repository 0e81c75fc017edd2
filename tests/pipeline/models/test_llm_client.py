"""`LlmClient`, tested against a local mock endpoint."""

import logging
import socket
import threading
from dataclasses import replace

import pytest
from werkzeug import Response

from pipeline.models.catalog import LlmEndpoint
from pipeline.models.llm_client import MAX_CONCURRENT_REQUESTS, LlmClient, LlmError
from pipeline.models.llm_prompts import build_question_request, parse_questions
from pipeline.models.prompts import PassagePrompt
from tests.mock_llm import (
    LLM_API_KEY,
    build_completion_response,
    build_filtered_prompt_response,
    build_quota_response,
    get_last_message,
    get_token_limit,
    serve_mock_llm,
    simulate_chunked_reasoning,
    simulate_output_limit_error,
    simulate_unmarked_reasoning,
)

PARKING_PROMPT = PassagePrompt(
    "Handbook > Parking", ("Parking permits cost $40 a month.",), "Travel"
)
QUESTION = "How much does a parking permit cost?"


@pytest.fixture
def server():
    with serve_mock_llm() as server:
        server.script = lambda body: QUESTION
        yield server


def request_replies(client, *prompts, kind=""):
    return client.request_completions([build_question_request(prompt, kind) for prompt in prompts])


def request_questions(url, kind=""):
    client = LlmClient(LlmEndpoint(url, "small", LLM_API_KEY))
    (reply,) = request_replies(client, PARKING_PROMPT, kind=kind)
    return parse_questions(reply, PARKING_PROMPT)


@pytest.mark.parametrize("path_suffix", ["", "/", "/chat/completions"])
def test_request_uses_deterministic_options(server, path_suffix):
    assert request_questions(f"{server.url}{path_suffix}?api-version=1") == [QUESTION]
    (request,) = server.requests
    assert request.path == "/v1/chat/completions?api-version=1"
    assert request.headers["Authorization"] == f"Bearer {LLM_API_KEY}"
    assert request.body.items() >= {"model": "small", "temperature": 0, "seed": 1}.items()


def test_questions_are_parsed_from_reply(server):
    server.script = lambda body: (
        "<think>\nWhat do permits cost?\n</think>\nSure! Here they are:\n\n"
        f'1. **{QUESTION}**\n2) "{QUESTION}"\n- Do I pay for parking every month?\n'
        "Q3: Can I pay at parking.example?\n\ud83d\nHow much is"
    )
    assert request_questions(server.url, "yes_no") == [
        QUESTION,
        "Do I pay for parking every month?",
    ]
    assert "yes or no" in server.requests[0].body["messages"][0]["content"]


def test_concurrency_is_limited_and_reply_order_is_preserved(server):
    barrier, lock = threading.Barrier(MAX_CONCURRENT_REQUESTS), threading.Lock()
    in_flight, in_flight_counts = set(), set()

    def echo_answer(body):
        text = get_last_message(body).splitlines()[-1]
        with lock:
            in_flight.add(text)
            in_flight_counts.add(len(in_flight))
        barrier.wait(60)
        in_flight.remove(text)
        return text

    server.script = echo_answer
    answers = [f"Answer {number}." for number in range(3 * MAX_CONCURRENT_REQUESTS)]
    assert (
        LlmClient(LlmEndpoint(server.url, "small", tone="warm")).rewrite_answers(answers) == answers
    )
    assert max(in_flight_counts) == MAX_CONCURRENT_REQUESTS
    assert "Authorization" not in server.requests[0].headers


def test_client_adapts_options_and_token_limit_to_reasoning_model(server):
    def simulate_reasoning_model(body):
        if unsupported := next(
            (name for name in ("max_tokens", "temperature") if name in body), None
        ):
            return Response(f'{{"error": {{"param": "{unsupported}"}}}}', 400)
        return (
            QUESTION
            if body["max_completion_tokens"] > 1000
            else build_completion_response(None, "length")
        )

    server.script = simulate_reasoning_model
    client = LlmClient(LlmEndpoint(server.url, "reasoning-model"))
    assert (
        request_replies(client, PARKING_PROMPT)
        == request_replies(client, PARKING_PROMPT)
        == [QUESTION]
    )
    # The first call takes four requests to adapt, and the second call takes one.
    assert len(server.requests) == 4 + 1


@pytest.mark.parametrize(
    "simulate_model",
    [simulate_unmarked_reasoning, simulate_chunked_reasoning, simulate_output_limit_error],
)
def test_reasoning_model_generates_questions(server, simulate_model):
    server.script = simulate_model(QUESTION)
    assert request_questions(server.url) == [QUESTION]


@pytest.mark.parametrize(
    ("truncated_reply", "expected_request_count"),
    [("How much does a", 2), (f"{QUESTION}\nHow much does a", 1)],
)
def test_truncated_reply_is_retried_only_without_a_usable_question(
    server, truncated_reply, expected_request_count
):
    truncated_response = build_completion_response(truncated_reply, "length")
    server.script = lambda body: QUESTION if get_token_limit(body) > 1000 else truncated_response
    assert request_questions(server.url) == [QUESTION]
    assert len(server.requests) == expected_request_count


@pytest.mark.parametrize(
    "filtered_response",
    [
        build_filtered_prompt_response(),
        build_completion_response("Where are knives kept?", "content_filter"),
    ],
)
def test_content_filter_skips_only_the_blocked_passage(server, caplog, filtered_response):
    server.script = lambda body: (
        filtered_response if "Knives" in get_last_message(body) else QUESTION
    )
    blocked_prompt = PassagePrompt("Handbook > Kitchen", ("Knives are kept in the drawer.",))
    client = LlmClient(LlmEndpoint(server.url, "small"))
    assert request_replies(client, blocked_prompt, PARKING_PROMPT) == ["", QUESTION]
    assert "content filter" in caplog.text
    assert "Knives" not in caplog.text


def test_rate_limited_request_is_retried(server):
    replies = iter([Response("", 429, {"Retry-After": "0"}), QUESTION])
    server.script = lambda body: next(replies)
    assert request_questions(server.url) == [QUESTION]


@pytest.mark.parametrize(
    ("reply", "expected_message", "permanent"),
    [
        (Response(f"Wrong key: {LLM_API_KEY}", 401), "401. Check FAQGEN_LLM_KEY", True),
        (Response("", 404), "404. Check FAQGEN_LLM_MODEL", True),
        (Response("Bad seed, bad temperature", 400), "400. Check FAQGEN_LLM_MODEL", True),
        (Response("", 429, {"Retry-After": "0"}), "429. It is busy", False),
        (build_quota_response(), "no credit left", True),
        (Response(LLM_API_KEY, 503), "503. It is busy or down", False),
        (Response("<h1>Sign in</h1>"), "did not answer with a chat completion", False),
        (Response('{"choices": []}'), "did not answer with a chat completion", False),
        (build_completion_response(["parts"]), "did not answer with a chat completion", False),
        (build_completion_response("x" * 2**21), "did not end", False),
        (build_completion_response("<think>Well", "length"), "Turn its reasoning off", True),
        (build_completion_response("Well, the user", "length"), "Turn its reasoning off", True),
    ],
)
def test_error_message_is_one_line_without_api_key(
    server, caplog, reply, expected_message, permanent
):
    caplog.set_level(logging.DEBUG)
    server.script = lambda body: reply
    with pytest.raises(LlmError, match=expected_message) as raised:
        request_questions(server.url)
    assert raised.value.permanent == permanent
    assert "\n" not in str(raised.value)
    assert (
        LLM_API_KEY
        not in f"{raised.value} {caplog.text} {LlmEndpoint(server.url, 'small', LLM_API_KEY)}"
    )


def test_connection_failure_raises_llm_error():
    # Binding without listening reserves the port, and connections to it are refused.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(LlmError, match="could not be reached"):
            request_questions(f"http://127.0.0.1:{bound_socket.getsockname()[1]}/v1")


def test_client_ignores_redirects_and_proxy_variables(server, monkeypatch):
    with serve_mock_llm() as other_server:
        monkeypatch.setenv("http_proxy", other_server.url)
        monkeypatch.setenv("no_proxy", "")
        server.script = lambda body: Response("", 307, {"Location": other_server.url})
        with pytest.raises(LlmError, match="Redirects are not followed"):
            request_questions(server.url)
        assert other_server.requests == []


def test_api_key_does_not_affect_fingerprint(server):
    endpoint = LlmEndpoint(server.url, "small", LLM_API_KEY)
    assert (
        LlmClient(endpoint).fingerprint == LlmClient(replace(endpoint, api_key="new")).fingerprint
    )
