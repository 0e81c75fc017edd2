"""An HTTP client bound to one configured site.

Every failure is raised as a `PlatformError` whose message contains no credentials.
"""

import logging
import time
from base64 import b64encode
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from json import loads
from typing import Annotated, Any

from httpx2 import URL, Client, Headers, HTTPError, InvalidURL, Request, Response, Timeout
from pydantic import AfterValidator

from connectors.contract import PlatformError
from pipeline.faq import is_http_url
from pipeline.http_status import is_retryable_status
from pipeline.readers.errors import MAX_FILE_BYTES

REQUEST_TIMEOUT = Timeout(30, connect=10)
# Limits the whole transfer, because a slow but steady response never reaches the read timeout.
MAX_TRANSFER_SECONDS = 300
MAX_RETRY_AFTER_SECONDS = 3600
MAX_REDIRECTS = 5
# Web application firewalls reject requests that have no Accept header.
DEFAULT_HEADERS = {"User-Agent": "faqgen", "Accept": "application/json, */*;q=0.8"}

# Suppress httpx2's INFO messages: they contain every URL, and signed URLs are secrets.
logging.getLogger("httpx2").setLevel(logging.WARNING)


def validate_url(url: str) -> str:
    """Return `url` if it is empty or an HTTP(S) URL without credentials, else raise ValueError."""
    with suppress(InvalidURL):
        parsed_url = URL(url)
        if not url or (
            parsed_url.scheme in ("http", "https") and parsed_url.host and not parsed_url.userinfo
        ):
            return url
    raise ValueError("write it like https://site.example.org, with no user name or password")


OptionalHttpUrl = Annotated[str, AfterValidator(validate_url)]


def get_origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def build_basic_auth_header(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


@dataclass(frozen=True)
class SiteResponse:
    status: int
    headers: Headers
    body: bytes

    @property
    def is_transient(self) -> bool:
        """Whether a retry may succeed.

        Confluence Data Center can signal rate limiting with status 403 and a message in the body.
        """
        if is_retryable_status(self.status):
            return True
        is_throttled = self.status == 403 and b"rate limit exceeded" in self.body.lower()
        return is_throttled or (self.status >= 300 and parse_retry_after(self.headers) > 0)


@dataclass(frozen=True)
class SiteClient:
    """Sends requests to the site at `url`, and sends credentials to no other origin."""

    label: str  # the site's name in error messages, such as "Confluence"
    url: str
    # The names of the settings that error messages tell the operator to check.
    url_setting: str
    token_setting: str
    authorization: str = field(default="", repr=False)  # the value of the Authorization header
    headers: tuple[tuple[str, str], ...] = ()  # added to every request

    @cached_property
    def http_client(self) -> Client:
        return Client(timeout=REQUEST_TIMEOUT)

    def is_same_origin(self, url: str) -> bool:
        """Return whether the absolute `url` has the site's scheme, host and port."""
        try:
            return get_origin(URL(self.url)) == get_origin(URL(url))
        except InvalidURL:
            return False

    def request(
        self,
        method: str,
        path: str = "",
        *,
        params: Mapping[str, str | int] | None = None,
        json: object = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        allow: Container[int] = (),
    ) -> SiteResponse:
        """Send a request to `path`, which is relative to the site's URL or an absolute URL on it.

        Redirects are not followed. Raise `PlatformError` unless the status is 2xx or in `allow`.
        """
        with self.convert_transport_errors():
            url = self.resolve_url(path)
            url = url.copy_merge_params(params) if params else url
            response = self.send_request(
                Request(method, url, json=json, content=content, headers=headers)
            )
        return self.check_status(response, allow)

    def parse_json(self, response: SiteResponse) -> Any:
        try:
            return loads(response.body)
        except ValueError, RecursionError:
            raise PlatformError(
                f"{self.label} did not answer in JSON. A proxy or a sign-in page may be in the "
                f"way. Check {self.url_setting}."
            ) from None

    def download(self, path: str, *, is_trusted: Callable[[URL], bool] | None = None) -> bytes:
        """Return the body at `path`, following redirects.

        A redirect to another origin is followed, without credentials, only if `is_trusted`
        accepts its URL.
        """
        with self.convert_transport_errors():
            url = self.resolve_url(path)
            for _ in range(MAX_REDIRECTS):
                response = self.send_request(Request("GET", url))
                if response.status // 100 != 3 or "Location" not in response.headers:
                    break
                url = url.join(response.headers["Location"])
                if not (self.is_same_origin(str(url)) or (is_trusted and is_trusted(url))):
                    raise self.build_cross_origin_error()
        return self.check_status(response, ()).body

    def resolve_url(self, path: str) -> URL:
        if not is_http_url(path):
            path = self.url.rstrip("/") + path if path else self.url
        if not self.is_same_origin(path):
            raise self.build_cross_origin_error()
        return URL(path)

    def send_request(self, request: Request) -> SiteResponse:
        """Send `request` with the site's headers, and without the client's stored cookies."""
        request.headers.update(DEFAULT_HEADERS | dict(self.headers))
        request.extensions["timeout"] = REQUEST_TIMEOUT.as_dict()
        if self.authorization and self.is_same_origin(str(request.url)):
            request.headers["Authorization"] = self.authorization
        with closing(self.http_client.send(request, stream=True)) as response:
            return SiteResponse(response.status_code, response.headers, self.read_body(response))

    def read_body(self, response: Response) -> bytes:
        """Read the response body, enforcing `MAX_FILE_BYTES` and `MAX_TRANSFER_SECONDS`."""
        body, deadline = bytearray(), time.monotonic() + MAX_TRANSFER_SECONDS
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_FILE_BYTES:
                max_size = f"{MAX_FILE_BYTES // 2**20} MB"
                message = f"{self.label} sent over {max_size}. Split the file, or make it smaller."
                raise PlatformError(message, permanent=True)
            if time.monotonic() > deadline:
                raise PlatformError(f"{self.label} answers too slowly. Check the site.")
        return bytes(body)

    def check_status(self, response: SiteResponse, allow: Container[int]) -> SiteResponse:
        if response.status // 100 == 2 or response.status in allow:
            return response
        raise self.build_status_error(response)

    def build_status_error(self, response: SiteResponse) -> PlatformError:
        """Map an error status to a `PlatformError`. The body is omitted: it may quote a page."""
        status, retry_after = response.status, parse_retry_after(response.headers)
        cause = f"{self.label} answered {status}"
        if response.is_transient:
            remedy = "It is busy or down; if that lasts, check the site."
            return PlatformError(f"{cause}. {remedy}", retry_after=retry_after)
        if status in (401, 403):
            remedy = f"Check {self.token_setting}, and what its account may do."
        elif status // 100 == 3:
            remedy = f"Redirects are not followed. Set {self.url_setting} to the final address."
        elif status in (404, 405, 410):
            remedy = f"Check {self.url_setting}, and that the page or file still exists."
        else:
            remedy = "It refused what was sent; its log may say why."
        return PlatformError(f"{cause}. {remedy}", permanent=True)

    def build_cross_origin_error(self) -> PlatformError:
        message = f"{self.label} linked outside {self.url_setting}. That URL was not called."
        return PlatformError(message, permanent=True)

    @contextmanager
    def convert_transport_errors(self) -> Iterator[None]:
        try:
            yield
        except (HTTPError, InvalidURL, UnicodeError) as error:
            # Report only the exception type: some messages contain the URL or a header value.
            cause = "its certificate" if "CERTIFICATE" in str(error) else type(error).__name__
            raise PlatformError(
                f"{self.label} could not be reached ({cause}). "
                f"Check the site and {self.url_setting}."
            ) from None


def parse_retry_after(headers: Headers) -> float:
    """Return the Retry-After delay in seconds, or 0. The header is a number or an HTTP date."""
    value = headers.get("Retry-After", "").strip()
    try:
        seconds = int(value) if value.isdigit() else compute_seconds_until(value)
    except ValueError:
        return 0
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def compute_seconds_until(http_date: str) -> float:
    return parsedate_to_datetime(http_date).timestamp() - time.time()
