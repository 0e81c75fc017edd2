"""The single-machine setup of `faqgen serve`: web server, workers and an embedded Redis."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from redis import RedisError

from plugin.jobs.heartbeats import register_placeholder_workers
from plugin.maintenance.diagnostics import REDIS_SERVER_MISSING_MESSAGE
from plugin.server.supervisor import supervise_process, supervise_workers
from plugin.server.wsgi import create_listener, serve_requests
from plugin.service import Service, build_data_directory_error, create_data_directory, open_service
from plugin.settings import Settings, SetupError

STARTUP_TIMEOUT_SECONDS = 10


def run_standalone_server(settings: Settings, host: str, port: int) -> None:
    with (
        lock_data_directory(settings.home),
        create_listener(host, port) as listener,
        ExitStack() as children,
    ):
        service = open_service(settings)
        if not settings.redis_url:
            children.enter_context(run_embedded_redis(service))
        children.enter_context(register_placeholder_workers(service))
        children.enter_context(supervise_workers())
        serve_requests(service, listener)


@contextmanager
def run_embedded_redis(service: Service) -> Iterator[None]:
    """Run a supervised Redis on a Unix socket, with no TCP port and no persistence."""
    program, socket_path = shutil.which("redis-server"), service.settings.redis_socket_path
    if program is None:
        raise SetupError(REDIS_SERVER_MISSING_MESSAGE)
    options = {
        "port": "0",
        "unixsocket": str(socket_path),
        "unixsocketperm": "600",
        "dir": str(socket_path.parent),  # prevents loading a dump.rdb from the working directory
        "save": "",
        "appendonly": "no",
    }
    arguments = [part for name, value in options.items() for part in (f"--{name}", value)]
    with supervise_process("Redis", [program, *arguments], quiet=True):
        wait_for_redis(service)
        yield


def wait_for_redis(service: Service) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(RedisError):
            service.redis.ping()
            return
        time.sleep(0.02)
    raise SetupError(
        f"redis-server does not respond on {service.settings.redis_socket_path}. "
        "Put FAQGEN_HOME on a local disk, or set FAQGEN_REDIS_URL."
    )


@contextmanager
def lock_data_directory(data_directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `data_directory`. Raise SetupError if another server has it."""
    create_data_directory(data_directory)
    try:
        lock = FileLock(data_directory / "serve.lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise SetupError(
            f"Another `faqgen serve` is using {data_directory}. "
            "Stop it, or set FAQGEN_HOME to another directory."
        ) from None
    except OSError as error:
        raise build_data_directory_error(data_directory, error) from None
    with lock:
        yield
