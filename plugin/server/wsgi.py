"""Serve the Flask application with waitress, and drain active requests on shutdown."""

import gc
import logging
import os
import resource
import socket
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress
from waitress import utilities, wasyncore
from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser

from plugin.accounts.invitations import create_bootstrap_invitation
from plugin.integrations.slack.socket_mode import run_socket_mode
from plugin.logs import describe_exception
from plugin.qa.requests import MAX_PENDING_QUERIES
from plugin.service import Service
from plugin.settings import Settings, SetupError
from plugin.store.engine import DISK_FULL_MESSAGE
from plugin.web.app import create_app
from plugin.web.pages.uploads import MAX_UPLOAD_REQUEST_BYTES

logger = logging.getLogger(__name__)

DRAIN_TIMEOUT_SECONDS = 20
FIRST_BYTE_TIMEOUT_SECONDS = 0.5  # how long a new connection may stay silent during the drain
THREAD_COUNT = 16 + MAX_PENDING_QUERIES  # pending queries can never occupy the other 16
# Waitress buffers the whole body before the application can authenticate the request, so the limit
# is that of the largest route. Waitress rejects a body of exactly its limit, hence the + 1.
MAX_BODY_BYTES = MAX_UPLOAD_REQUEST_BYTES + 1
PROXY_HEADERS = {"x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}
MAX_CONNECTIONS = 2048  # each iteration of the event loop visits every connection
MIN_CONNECTIONS = 64
ACCEPT_BATCH_SIZE = 32
DESCRIPTORS_PER_CONNECTION = 2  # the socket, and the temporary file of a large body
RESERVED_DESCRIPTORS = 256  # for the database, Redis, templates and child processes


class DiscardingBuffer(OverflowableBuffer):  # type: ignore[misc]
    """A request body buffer that discards the rest of the body once its temporary file fails."""

    has_failed = False

    def append(self, data: bytes) -> None:
        if not self.has_failed:
            try:
                super().append(data)
            except OSError as error:
                logger.error("Cannot buffer a request body: %s", describe_exception(error))
                self.has_failed = True
                with suppress(OSError):  # closing flushes the data that did not fit
                    self.close()


class DiskFullResponse(utilities.Error):  # type: ignore[misc]
    code, reason = 503, "Service Unavailable"


class RequestParser(HTTPRequestParser):  # type: ignore[misc]
    """Responds with 503 if a body does not fit on disk. Waitress would drop the connection."""

    body_buffer: DiscardingBuffer | None = None

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is not None:
            self.body_rcv.buf = self.body_buffer = DiscardingBuffer(self.adj.inbuf_overflow)

    def received(self, data: bytes) -> int:
        consumed_bytes: int = super().received(data)
        if self.completed and self.body_buffer is not None and self.body_buffer.has_failed:
            self.error = DiskFullResponse(DISK_FULL_MESSAGE)
        return consumed_bytes


class Channel(HTTPChannel):  # type: ignore[misc]
    parser_class = RequestParser


def serve_until_stopped(server: Any, sockets: dict[int, Any]) -> None:
    """Run the event loop until a signal handler raises SystemExit in the main thread.

    The loop runs in a separate thread, so that the exception cannot interrupt a request.
    """
    stop_event = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(run_event_loop, server, sockets, stop_event)
            while not future.done():
                wait([future], 0.5)
            future.result()
        finally:
            stop_event.set()
            server.pull_trigger()


def run_event_loop(server: Any, sockets: dict[int, Any], stop_event: threading.Event) -> None:
    """Serve until `stop_event` is set, then wait up to DRAIN_TIMEOUT_SECONDS for active requests.

    This replaces waitress's own loop, which stops all socket I/O on shutdown.
    """

    def poll_once(timeout_seconds: float) -> None:
        # select() fails on file descriptors above 1023, so use poll().
        wasyncore.loop(timeout_seconds, use_poll=True, map=sockets, count=1)

    max_connections = get_max_connections()
    while not stop_event.is_set():
        connection_count = len(server.active_channels)
        poll_once(1)
        if len(server.active_channels) > connection_count:
            accept_pending_connections(server)
            evict_connections(server, max_connections)
    wasyncore.dispatcher.close(server)  # closes only the listening socket
    deadline = time.monotonic() + DRAIN_TIMEOUT_SECONDS
    while server.active_channels and time.monotonic() < deadline:
        poll_once(0.05)
        for channel in filter(is_idle_channel, server.active_channels.values()):
            channel.will_close = True
    if unfinished_count := len(server.active_channels):
        logger.warning(
            "Aborted %d requests that exceeded the %d s drain timeout.",
            unfinished_count,
            DRAIN_TIMEOUT_SECONDS,
        )


def raise_open_file_limit() -> None:
    """Raise the soft limit on open files to what MAX_CONNECTIONS needs, up to the hard limit."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    required_limit = MAX_CONNECTIONS * DESCRIPTORS_PER_CONNECTION + RESERVED_DESCRIPTORS
    if hard_limit != resource.RLIM_INFINITY:
        required_limit = min(required_limit, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < required_limit:
        with suppress(ValueError, OSError):  # macOS has a further limit below the hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (required_limit, hard_limit))


def get_max_connections() -> int:
    """Return how many connections fit in the soft limit on open files."""
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    connection_count = (soft_limit - RESERVED_DESCRIPTORS) // DESCRIPTORS_PER_CONNECTION
    return max(MIN_CONNECTIONS, min(connection_count, MAX_CONNECTIONS))


def accept_pending_connections(server: Any) -> None:
    """Accept up to ACCEPT_BATCH_SIZE connections. Waitress accepts only one per iteration."""
    for _ in range(ACCEPT_BATCH_SIZE):
        connection_count = len(server.active_channels)
        server.handle_accept()
        if len(server.active_channels) == connection_count:
            return


def evict_connections(server: Any, max_connections: int) -> None:
    """Close the least recently active connections in excess of `max_connections`.

    Waitress would stop accepting instead, which lets idle connections block every new request. A
    connection whose request is queued or being processed is never closed.
    """
    if (excess_count := len(server.active_channels) - max_connections) > 0:
        channels = [channel for channel in server.active_channels.values() if not channel.requests]
        channels.sort(key=lambda channel: channel.last_activity)
        for channel in channels[:excess_count]:
            channel.handle_close()


def is_idle_channel(channel: Any) -> bool:
    """Return whether the connection has no request being received, processed or answered."""
    is_busy = channel.request or channel.requests or channel.total_outbufs_len
    return not is_busy and time.time() > channel.creation_time + FIRST_BYTE_TIMEOUT_SECONDS


def create_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family, backlog=1024)
    except socket.gaierror, UnicodeError:
        raise SetupError(f"Cannot resolve the host '{host}'. Choose another --host.") from None
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another --port or --host."
        ) from None


def serve_requests(service: Service, listener: socket.socket) -> None:
    """Serve on `listener` until SystemExit is raised, then finish the active requests."""
    raise_open_file_limit()
    sockets: dict[int, Any] = {}
    server: Any = waitress.create_server(
        create_app(service),
        map=sockets,
        sockets=[listener],
        ident="faqgen",
        threads=THREAD_COUNT,
        # This limit is above that of `evict_connections`, so only complete requests can reach it.
        connection_limit=get_max_connections() + ACCEPT_BATCH_SIZE,
        max_request_body_size=MAX_BODY_BYTES,
        asyncore_use_poll=True,  # otherwise waitress drops connections on descriptors above 1023
        **build_proxy_options(service.settings),
    )
    server.channel_class = Channel
    # `server.application` includes waitress's proxy middleware, so this wrapper runs before it.
    server.application = select_forwarded_scheme(
        server.application, service.settings.trusted_proxy_count
    )
    gc.freeze()  # otherwise a full collection scans all imported objects and stalls every request
    base_url = get_listener_url(listener)
    print(f"faqgen is listening on {base_url}", flush=True)
    with service.write() as db:
        path = create_bootstrap_invitation(db)
    if path:
        link = (service.settings.url or base_url) + path
        print(f"To create the first admin, open this one-time link: {link}", flush=True)
    with run_socket_mode(service):
        serve_until_stopped(server, sockets)


def build_proxy_options(settings: Settings) -> dict[str, Any]:
    """Return waitress's proxy options. It discards forwarding headers from untrusted peers."""
    if settings.trusted_proxy:
        return {
            "trusted_proxy": settings.trusted_proxy,
            "trusted_proxy_count": settings.trusted_proxy_count,
            "trusted_proxy_headers": PROXY_HEADERS,
        }
    if settings.url.startswith("https://"):
        logger.warning(
            "Set FAQGEN_TRUSTED_PROXY to the address of your https proxy. Until then, requests "
            "count as plain http, and all clients share one login rate limit."
        )
    return {}


def select_forwarded_scheme(application: WSGIApplication, proxy_count: int) -> WSGIApplication:
    """Wrap `application` so that X-Forwarded-Proto has only the outermost trusted proxy's value.

    Each proxy in a chain may append a value, and waitress rejects a list with status 400.
    """

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if schemes := environ.get("HTTP_X_FORWARDED_PROTO"):
            environ["HTTP_X_FORWARDED_PROTO"] = schemes.split(",")[-proxy_count:][0].strip()
        return application(environ, start_response)

    return handle_request


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
