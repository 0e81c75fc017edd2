"""Client for an OpenAI-compatible chat endpoint.

Error messages never include the URL or the response body, which may contain the API key or
document text.
"""

import json
import logging
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from httpx2 import URL, Client, HTTPError, Response, Timeout

from pipeline.http_status import is_retryable_status
from pipeline.models.catalog import LlmEndpoint
from pipeline.models.llm_prompts import TONE_TEMPLATE, ChatRequest, build_tone_request

logger = logging.getLogger(__name__)
logging.getLogger("httpx2").setLevel(logging.WARNING)  # at INFO it logs every URL

MAX_CONCURRENT_REQUESTS = 4
REQUEST_TIMEOUT_SECONDS = 300  # a CPU server handles concurrent requests one at a time
QUERY_TIMEOUT_SECONDS = 20  # while a reader waits for an answer
MAX_RESPONSE_BYTES = 2**20
RETRY_DELAYS_SECONDS = (2, 8)  # after a 429 response without a Retry-After header
MAX_RETRY_DELAY_SECONDS = 30
REASONING_TOKEN_BUDGET = 4096
REASONING_PATTERN = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
# GPT-5 may report an exhausted token limit as a 400 with this text, instead of a truncated reply.
OUTPUT_LIMIT_MESSAGE = b"output limit was reached"
CONTENT_FILTER_CODE = "content_filter"  # Azure's `error.code`, and a `finish_reason`
QUOTA_CODE = "insufficient_quota"  # OpenAI sends it with 429, the status of a rate limit


class Completion(NamedTuple):
    text: str  # without any reasoning that the server marked as such
    finish_reason: object


class LlmError(Exception):
    """An LLM request failed. The message is one line that gives the cause and the remedy."""

    def __init__(self, detail: str, *, permanent: bool = False) -> None:
        super().__init__(f"The language model {detail}")
        self.permanent = permanent  # True if a retry cannot succeed


class LlmClient:
    def __init__(
        self, endpoint: LlmEndpoint, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self.endpoint = endpoint
        url = URL(endpoint.url)
        base_path = url.path.rstrip("/").removesuffix("/chat/completions")
        self.url = url.copy_with(path=f"{base_path}/chat/completions")
        # Learned from the server's responses. Neither is ever reset, so threads need no lock.
        self.unsupported_options: set[str] = set()
        self.uses_reasoning = False

    @property
    def fingerprint(self) -> str:
        """A string that changes whenever the reply to the same input may change."""
        return json.dumps([str(self.url), self.endpoint.model, self.endpoint.tone, TONE_TEMPLATE])

    def rewrite_answers(self, answers: Sequence[str]) -> list[str]:
        """Return `answers` in the configured tone, unverified; `apply_tone` verifies them."""
        return self.request_completions(
            [build_tone_request(answer, self.endpoint.tone) for answer in answers]
        )

    def request_completions(self, chats: Sequence[ChatRequest]) -> list[str]:
        """Send `chats` concurrently and return the replies in the same order."""
        api_key = self.endpoint.api_key
        client = Client(
            headers={"User-Agent": "faqgen"}
            | ({"Authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=Timeout(self.timeout_seconds, connect=10),
            follow_redirects=False,
            trust_env=False,  # HTTP_PROXY must not route document text to another host
        )
        with client, ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            return list(pool.map(partial(self.request_completion, client), chats))

    def request_completion(self, client: Client, chat: ChatRequest) -> str:
        """Return the reply to `chat`, or "" if the server's content filter blocks it.

        Retry after a rate limit, without any option that the server rejects, and with a larger
        token limit if the reply was truncated before it became usable. A truncated reply may be
        unmarked reasoning: some chat templates put the opening `<think>` in the prompt.
        """
        retry_delays = iter(RETRY_DELAYS_SECONDS)
        while True:
            unsupported_options, uses_reasoning = set(self.unsupported_options), self.uses_reasoning
            response, body = post_json(
                client,
                self.url,
                self.build_request_body(chat, unsupported_options, uses_reasoning),
                self.timeout_seconds,
            )
            if completion := parse_response(response, body):
                if completion.finish_reason == CONTENT_FILTER_CODE:
                    logger.warning("The language model's content filter blocked one request.")
                    return ""
                if completion.finish_reason != "length" or re.search(
                    chat.usable_pattern, completion.text
                ):
                    return completion.text
                if uses_reasoning:
                    raise LlmError(
                        f"wrote no reply in {REASONING_TOKEN_BUDGET:,} tokens. "
                        "Turn its reasoning off, or set FAQGEN_LLM_MODEL to another.",
                        permanent=True,
                    )
                self.uses_reasoning = True
            elif parse_error_code(body) == QUOTA_CODE:
                raise LlmError(
                    "account has no credit left. Add credit or raise its spending limit, or set "
                    "FAQGEN_LLM_KEY to another account's key.",
                    permanent=True,
                )
            elif rejected_options := find_rejected_options(response, body) - unsupported_options:
                self.unsupported_options.update(rejected_options)
            elif response.status_code == 429 and (delay := next(retry_delays, 0)):
                retry_after = response.headers.get("Retry-After", "")
                time.sleep(
                    min(float(retry_after), MAX_RETRY_DELAY_SECONDS)
                    if retry_after.isdecimal()
                    else delay
                )
            else:
                raise build_status_error(response.status_code)

    def build_request_body(
        self, chat: ChatRequest, unsupported_options: set[str], uses_reasoning: bool
    ) -> dict[str, Any]:
        limit_option = (
            "max_completion_tokens" if "max_tokens" in unsupported_options else "max_tokens"
        )
        options = {
            "temperature": 0,
            "seed": 1,
            limit_option: chat.max_tokens + uses_reasoning * REASONING_TOKEN_BUDGET,
        }
        supported_options = {
            name: value for name, value in options.items() if name not in unsupported_options
        }
        return {"model": self.endpoint.model, "messages": chat.messages, **supported_options}


def complete_with_fallback[Prompt, Output](
    prompts: Sequence[Prompt],
    complete_chats: Callable[[Sequence[ChatRequest]], list[str]],
    build_request: Callable[[Prompt], ChatRequest],
    parse_reply: Callable[[str, Prompt], Output | None],
    fallback: Callable[[Sequence[Prompt]], list[Output]],
) -> list[Output]:
    """Return the parsed reply to each prompt.

    If the endpoint fails or `parse_reply` returns None, log the cause and use `fallback`.
    """
    if not prompts:
        return []
    try:
        replies = complete_chats([build_request(prompt) for prompt in prompts])
    except LlmError as error:
        logger.warning("%s The local model is used instead.", error)
        return fallback(prompts)
    outputs = [parse_reply(reply, prompt) for reply, prompt in zip(replies, prompts, strict=True)]
    failed = [prompt for prompt, output in zip(prompts, outputs, strict=True) if output is None]
    if failed:
        logger.warning("The language model's reply was malformed. The local model is used instead.")
    substitutes = iter(fallback(failed) if failed else ())
    return [next(substitutes) if output is None else output for output in outputs]


def find_rejected_options(response: Response, body: bytes) -> set[str]:
    """Return the request options that a validation error names.

    OpenAI's reasoning models reject `max_tokens` and any non-default `temperature`.
    """
    if response.status_code not in (400, 422):
        return set()
    return {name for name in ("max_tokens", "temperature", "seed") if name.encode() in body}


def post_json(
    client: Client, url: URL, request_body: dict[str, Any], timeout_seconds: float
) -> tuple[Response, bytes]:
    """POST `request_body` and return the response and its body, within size and time limits."""
    body, deadline = bytearray(), time.monotonic() + timeout_seconds
    try:
        with client.stream("POST", url, json=request_body) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                    raise LlmError("sent a reply that did not end. Check FAQGEN_LLM_URL.")
    except (HTTPError, UnicodeError) as error:
        cause = "its certificate" if "CERTIFICATE" in str(error) else type(error).__name__
        raise LlmError(
            f"could not be reached ({cause}). Check its server and FAQGEN_LLM_URL."
        ) from None
    return response, bytes(body)


def parse_response(response: Response, body: bytes) -> Completion | None:
    """Return the completion in `body`, or None if the request failed.

    An error that only reports why the model wrote nothing counts as an empty completion.
    """
    if response.is_success:
        return parse_completion(body)
    if response.status_code == 400 and OUTPUT_LIMIT_MESSAGE in body:
        return Completion("", "length")
    if response.status_code == 400 and parse_error_code(body) == CONTENT_FILTER_CODE:
        return Completion("", CONTENT_FILTER_CODE)
    return None


def parse_error_code(body: bytes) -> object:
    """Return `error.code` from an error response's `body`, or None if it has none."""
    try:
        return json.loads(body)["error"]["code"]
    except ValueError, LookupError, TypeError, RecursionError:
        return None


def parse_completion(body: bytes) -> Completion:
    try:
        choice = json.loads(body)["choices"][0]
        content = choice["message"].get("content") or ""
        if isinstance(content, list):  # Mistral's reasoning models send "thinking" chunks too
            content = "".join(chunk["text"] for chunk in content if chunk["type"] == "text")
        text = REASONING_PATTERN.sub("", content)
        text = text.encode(errors="replace").decode()  # JSON may contain an unpaired surrogate
        return Completion(text.strip(), choice.get("finish_reason"))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise LlmError(
            "did not answer with a chat completion. Check FAQGEN_LLM_URL, which usually ends "
            "in /v1."
        ) from None


def build_status_error(status: int) -> LlmError:
    if is_retryable_status(status):
        return LlmError(f"answered {status}. It is busy or down; check its server.")
    if status in (401, 403):
        remedy = "Check FAQGEN_LLM_KEY."
    elif status // 100 == 3:
        remedy = "Redirects are not followed. Set FAQGEN_LLM_URL to the final address."
    elif status in (404, 405):
        remedy = "Check FAQGEN_LLM_MODEL, and FAQGEN_LLM_URL, which usually ends in /v1."
    else:
        remedy = "Check FAQGEN_LLM_MODEL; the server's log may say more."
    return LlmError(f"answered {status}. {remedy}", permanent=True)
