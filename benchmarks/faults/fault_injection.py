"""WSGI middleware that injects faults into a fraction of a platform's responses."""

import random
import socket
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from werkzeug import Request, Response

# A "timeout" sends no response until the client disconnects.
FAULT_WEIGHTS = {"429": 6, "500": 6, "dropped connection": 6, "timeout": 1}
READ_FAULT_RATE, WRITE_FAULT_RATE = 0.02, 0.2
MAX_HANG_SECONDS = 60


@dataclass
class FaultInjector:
    rng: random.Random
    is_enabled: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    lock: threading.RLock = field(default_factory=threading.RLock)  # the mocks are not thread-safe

    def wrap_application(self, platform: Any) -> Any:
        """Return a WSGI application that forwards to `platform` and injects faults."""

        @Request.application
        def handle_request(request: Request) -> Response:
            is_write = is_write_request(request)
            if (
                not self.is_enabled
                or self.rng.random() > (READ_FAULT_RATE, WRITE_FAULT_RATE)[is_write]
            ):
                return Response.from_app(platform, request.environ, buffered=True)
            (fault,) = self.rng.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()))
            self.counts[fault] += 1
            if is_write and fault != "429" and self.rng.random() < 0.7:
                Response.from_app(platform, request.environ, buffered=True)
                self.counts["faults injected after the write was applied"] += 1
            else:
                request.get_data()
            return inject_fault(fault, request.environ["werkzeug.socket"])

        return handle_request

    def serialize_requests(self, platform: Any) -> Any:
        """Return a WSGI application that calls `platform` while holding the lock."""

        @Request.application
        def handle_request(request: Request) -> Response:
            with self.lock:
                return Response.from_app(platform, request.environ, buffered=True)

        return handle_request


def is_write_request(request: Request) -> bool:
    if request.path.startswith("/api/"):  # Slack also uses POST for reads
        return request.path.startswith("/api/chat.")
    return request.method != "GET"


def inject_fault(fault: str, connection: socket.socket) -> Response:
    if fault.isdigit():
        return Response(status=int(fault), headers={"Retry-After": "2"} if fault == "429" else {})
    if fault == "timeout":
        connection.settimeout(MAX_HANG_SECONDS)
        connection.recv(1)
    connection.shutdown(socket.SHUT_RDWR)
    return Response()  # never sent, because the socket is shut down
