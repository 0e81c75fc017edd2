"""A mock OpenAI-compatible chat completions endpoint whose responses each test scripts."""

import json
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from werkzeug import Request, Response
from werkzeug.serving import make_server

LLM_API_KEY = "key-of-the-tests"
REASONING_TOKEN_COUNT = 500


def build_completion_response(text, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return Response(json.dumps({"choices": [choice]}), mimetype="application/json")


def build_error_response(status, code, message):
    error = {"message": message, "type": code or "invalid_request_error", "code": code}
    return Response(json.dumps({"error": error}), status, mimetype="application/json")


def build_quota_response():
    """Return OpenAI's response for an account without credit."""
    message = "You exceeded your current quota, please check your plan and billing details."
    return build_error_response(429, "insufficient_quota", message)


def build_filtered_prompt_response():
    """Return Azure's response for a prompt that its content filter blocks."""
    message = "The response was filtered due to the prompt triggering the content policy."
    return build_error_response(400, "content_filter", message)


def get_token_limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def simulate_unmarked_reasoning(reply):
    """Return a script for Qwen3-Thinking, whose output omits the opening `<think>` tag.

    The model's chat template supplies that tag as part of the prompt.
    """

    def build_response(body):
        words = [*["Hmm."] * REASONING_TOKEN_COUNT, f"\n</think>\n\n{reply}"]
        limit = get_token_limit(body)
        finish_reason = "length" if len(words) > limit else "stop"
        return build_completion_response(" ".join(words[:limit]), finish_reason)

    return build_response


def simulate_chunked_reasoning(reply):
    """Return a script for Mistral's reasoning models, whose content is a list of chunks."""

    def build_response(body):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "What is parking?"}]}
        if get_token_limit(body) <= REASONING_TOKEN_COUNT:
            return build_completion_response([thinking], "length")
        return build_completion_response([thinking, {"type": "text", "text": reply}])

    return build_response


def simulate_output_limit_error(reply):
    """Return a script for GPT-5, which answers 400 if reasoning exhausts the token limit."""

    def build_response(body):
        if "max_tokens" in body:
            message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            return build_error_response(400, "unsupported_parameter", message)
        if get_token_limit(body) <= REASONING_TOKEN_COUNT:
            message = (
                "Could not finish the message because max_tokens or model output limit was "
                "reached. Please try again with higher max_tokens."
            )
            return build_error_response(400, None, message)
        return reply

    return build_response


@contextmanager
def serve_mock_llm():
    """Serve the endpoint on loopback, and yield an object with `url`, `requests` and `script`.

    Set `script` to a function that maps a request body to a completion text or a `Response`.
    """
    endpoint = SimpleNamespace(requests=[], script=lambda body: "")

    @Request.application
    def handle_request(request):
        body = request.get_json(silent=True)
        endpoint.requests.append(
            SimpleNamespace(path=request.full_path, headers=dict(request.headers), body=body)
        )
        reply = endpoint.script(body)
        return reply if isinstance(reply, Response) else build_completion_response(reply)

    server = make_server("127.0.0.1", 0, handle_request, threaded=True)
    endpoint.url = f"http://127.0.0.1:{server.port}/v1"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield endpoint
    finally:
        server.shutdown()


def get_last_message(body):
    return body["messages"][-1]["content"]
