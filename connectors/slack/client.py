"""The HTTP client for Slack's Web API, file downloads and response URLs.

The Slack SDK's client is not used, because it forwards the token to any redirect target.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import httpx2

from connectors.contract import PlatformError, build_permanent_error
from connectors.http import get_origin, parse_retry_after
from pipeline.http_status import is_retryable_status

type SlackJson = dict[str, Any]

SLACK_DOMAINS = (".slack.com", ".slack-gov.com")
# A PDF's `url_private` redirects to this domain, which must not receive the token.
FILE_STORAGE_DOMAIN = ".slack-files.com"
TIMEOUT_SECONDS = 20
TRANSIENT_ERROR_CODES = {
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout"),
    *("ratelimited", "rate_limited"),  # chat.postMessage returns both spellings
    *("team_added_to_org", "org_login_required"),  # while a workspace moves to Enterprise Grid
}
POSTING_FORBIDDEN_MESSAGE = "I may not post in that channel. Choose another, or ask its manager."
NOT_IN_CHANNEL_MESSAGE = "I am not in that channel. Type /invite @faqgen there, and try again."
REINSTALL_HINT = "Ask an admin to run `faqgen doctor` and reinstall the Slack app."
INVALID_TOKEN_MESSAGE = "Slack does not accept my token. Ask an admin to check SLACK_BOT_TOKEN."
MESSAGE_BY_ERROR_CODE = {
    "not_in_channel": NOT_IN_CHANNEL_MESSAGE,
    "channel_not_found": NOT_IN_CHANNEL_MESSAGE,
    "is_archived": "That channel is archived. Choose another.",
    "restricted_action": POSTING_FORBIDDEN_MESSAGE,
    "restricted_action_read_only_channel": POSTING_FORBIDDEN_MESSAGE,
    "restricted_action_thread_only_channel": POSTING_FORBIDDEN_MESSAGE,
    "restricted_action_non_threadable_channel": POSTING_FORBIDDEN_MESSAGE,
    **dict.fromkeys(
        ("not_authed", "invalid_auth", "token_revoked", "token_expired", "account_inactive"),
        INVALID_TOKEN_MESSAGE,
    ),
}


class SlackError(PlatformError):
    """A Web API response with `"ok": false`. `code` is its error code."""

    def __init__(self, method: str, result: SlackJson) -> None:
        self.code, self.needed_scope = str(result.get("error")), str(result.get("needed", ""))
        if self.code == "missing_scope":
            message = f"I lack the Slack permission {self.needed_scope}. {REINSTALL_HINT}"
        else:
            message = f"Slack refused {method} ({self.code}). Try again, or tell an admin."
        super().__init__(
            MESSAGE_BY_ERROR_CODE.get(self.code, message),
            permanent=self.code not in TRANSIENT_ERROR_CODES,
        )


@contextmanager
def suppress_slack_errors(*codes: str) -> Iterator[None]:
    """Suppress a `SlackError` whose code is in `codes`."""
    try:
        yield
    except SlackError as error:
        if error.code not in codes:
            raise


class SlackClient:
    def __init__(self, base_url: str, token: str) -> None:
        self.base_url = httpx2.URL(base_url.rstrip("/") + "/")
        self.token = token

    @cached_property
    def http_client(self) -> httpx2.Client:
        return httpx2.Client(timeout=TIMEOUT_SECONDS)

    @cached_property
    def team_id(self) -> str:
        return str(self.call_method("auth.test")["team_id"])

    def call_method(self, method: str, **arguments: object) -> SlackJson:
        """Call a Web API `method`, omitting empty `arguments`. Raise `SlackError` if it fails.

        The result has an extra key, `scopes`: the X-OAuth-Scopes header, or None.
        """
        form = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in arguments.items()
            if value not in (None, "")
        }
        with self.stream_request("POST", str(self.base_url) + method, data=form) as response:
            try:
                result = dict(json.loads(response.read()))
            except ValueError, TypeError:
                raise build_permanent_error(
                    f"{self.base_url.host} answered {response.status_code}, and not as Slack's API "
                    "does. Ask an admin to check FAQGEN_SLACK_API_URL and any proxy."
                ) from None
        if not result.get("ok"):
            raise SlackError(method, result)
        return result | {"scopes": response.headers.get("X-OAuth-Scopes")}

    def iterate_results(
        self, method: str, field: str, limit: int = 200, **arguments: object
    ) -> Iterator[Any]:
        """Yield the items in `field` from every page of a cursor-paginated `method`."""
        cursor = None
        while cursor != "":
            result = self.call_method(method, limit=limit, cursor=cursor, **arguments)
            yield from result.get(field, ())
            cursor = result.get("response_metadata", {}).get("next_cursor") or ""

    def post_to_response_url(self, response_url: str, message: Mapping[str, Any]) -> bool:
        """Send `message` as an ephemeral response, and return whether Slack accepted it.

        A response URL expires after 5 messages or 30 minutes.
        """
        if not self.is_slack_url(response_url):
            return False
        ephemeral_message = {**message, "response_type": "ephemeral", "replace_original": False}
        with self.stream_request(
            "POST", response_url, with_token=False, json=ephemeral_message
        ) as response:
            return response.is_success

    def build_channel_url(self, channel: str) -> str:
        """Return a link that opens `channel` in Slack."""
        return str(self.base_url.join(f"/app_redirect?channel={channel}"))

    def is_slack_url(self, url: str, domains: tuple[str, ...] = SLACK_DOMAINS) -> bool:
        """Return whether `url` is on one of `domains` or on the configured API origin."""
        with suppress(httpx2.InvalidURL, ValueError):
            parsed_url = httpx2.URL(url)
            is_default_https = parsed_url.scheme == "https" and parsed_url.port is None
            is_slack_host = is_default_https and f".{parsed_url.host}".endswith(domains)
            is_configured_host = get_origin(parsed_url) == get_origin(self.base_url)
            return (is_slack_host or is_configured_host) and not parsed_url.userinfo
        return False

    @contextmanager
    def stream_request(
        self, http_method: str, url: str, *, with_token: bool = True, **request_options: Any
    ) -> Iterator[httpx2.Response]:
        """Stream a request to a Slack `url`, without following redirects.

        The token is never sent to `FILE_STORAGE_DOMAIN`. Raise a transient `PlatformError` on a
        network error or a retryable status.
        """
        if not self.is_slack_url(url, (*SLACK_DOMAINS, FILE_STORAGE_DOMAIN)):
            raise build_permanent_error(
                "That file is kept outside Slack. Upload a copy of it instead."
            )
        with_token = with_token and self.is_slack_url(url)
        headers = {"Authorization": f"Bearer {self.token}"} if with_token else {}
        try:
            with self.http_client.stream(
                http_method, url, headers=headers, **request_options
            ) as response:
                if response.status_code == 429:
                    raise PlatformError(
                        "Slack is limiting my requests. Try again in a few minutes.",
                        retry_after=parse_retry_after(response.headers),
                    )
                if is_retryable_status(response.status_code):
                    raise PlatformError(
                        f"Slack is having trouble (error {response.status_code}). Try again later."
                    )
                yield response
        except httpx2.HTTPError as error:
            # Report only the exception type: the message may contain a response URL.
            cause = type(error).__name__
            raise PlatformError(f"Slack could not be reached ({cause}). Try again later.") from None
