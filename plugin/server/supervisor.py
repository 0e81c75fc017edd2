"""Run worker and Redis processes that restart when they exit and never outlive their parent."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, NoReturn

from sqlalchemy.exc import SQLAlchemyError

from plugin.service import Service
lazy from plugin.workers.process import WorkerProcess

logger = logging.getLogger(__name__)

MIN_RESTART_DELAY_SECONDS = 0.5
MAX_RESTART_DELAY_SECONDS = 30.0
STABLE_UPTIME_SECONDS = 60  # the restart delay is reset after a child has run this long
SHUTDOWN_GRACE_SECONDS = 8
# The web process (niceness 0) has priority over queries, and queries over generation.
NICENESS_BY_KIND = {"light": 5, "heavy": 15}

# Standard input is a pipe whose only writer is the parent, so it reaches EOF when the parent closes
# it or dies, even by SIGKILL. A subshell waits for EOF and then terminates the process group.
PARENT_WATCHDOG_SCRIPT = f"""
exec 3<&0 </dev/null
(
    trap '' TERM
    read -r _ <&3
    kill -TERM 0
    tenths=0
    while kill -0 $$ && [ $((tenths += 1)) -le {10 * SHUTDOWN_GRACE_SECONDS} ]; do sleep 0.1; done
    kill -KILL 0
) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


def build_faqgen_command(*arguments: str) -> list[str]:
    # -P prevents a directory named "plugin" in the working directory from shadowing this package.
    return [sys.executable, "-P", "-m", "plugin.cli", *arguments]


@contextmanager
def supervise_process(name: str, command: Sequence[str], *, quiet: bool = False) -> Iterator[None]:
    """Run `command`, restarting it with exponential backoff. Stop it when the block ends."""
    read_fd, write_fd = os.pipe()
    stop_event = threading.Event()

    def run_restart_loop() -> None:
        restart_delay = MIN_RESTART_DELAY_SECONDS
        while not stop_event.is_set():
            start_time = time.monotonic()
            exit_reason = run_child_process(command, read_fd, quiet=quiet)
            if time.monotonic() > start_time + STABLE_UPTIME_SECONDS:
                restart_delay = MIN_RESTART_DELAY_SECONDS
            # A service manager signals the parent and its children together. Wait briefly, so that
            # a normal shutdown is not logged as a crash.
            if not stop_event.wait(MIN_RESTART_DELAY_SECONDS):
                logger.warning(
                    "%s stopped (%s). Restarting in %g s.", name, exit_reason, restart_delay
                )
                stop_event.wait(restart_delay)
            restart_delay = min(2 * restart_delay, MAX_RESTART_DELAY_SECONDS)

    supervisor_thread = threading.Thread(target=run_restart_loop, daemon=True)
    supervisor_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        os.close(write_fd)
        supervisor_thread.join()
        os.close(read_fd)


def run_child_process(command: Sequence[str], liveness_fd: int, *, quiet: bool) -> str:
    """Run `command` until it exits or `liveness_fd` reaches EOF, and return the exit reason."""
    try:
        child = subprocess.Popen(
            ["/bin/sh", "-c", PARENT_WATCHDOG_SCRIPT, "faqgen-watchdog", *command],
            stdin=liveness_fd,
            stdout=subprocess.DEVNULL if quiet else None,
            # A process group, not a session: Linux autogrouping ignores niceness across sessions.
            process_group=0,
        )
    except OSError as error:
        return str(error.strerror)
    exit_status = child.wait()
    # macOS raises EPERM if the group contains only a zombie process.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    return f"signal {-exit_status}" if exit_status < 0 else f"exit status {exit_status}"


@contextmanager
def supervise_workers() -> Iterator[None]:
    with (
        supervise_process("The heavy worker", build_faqgen_command("worker", "--kind", "heavy")),
        supervise_process("The light worker", build_faqgen_command("worker", "--kind", "light")),
    ):
        yield


def run_worker(service: Service, kind: Literal["heavy", "light"]) -> None:
    """Run one worker in this process until SystemExit is raised, then exit the process."""
    os.nice(NICENESS_BY_KIND[kind])  # on Linux, this does not affect threads that already exist
    process = WorkerProcess(service, kind)
    with suppress(SystemExit):
        process.start()
        wait_for_signal()
    with suppress(SQLAlchemyError):  # if the jobs cannot be requeued, their leases will expire
        process.stop()
    os._exit(0)  # a thread that is running model inference cannot be interrupted or joined


def wait_for_signal() -> NoReturn:
    # signal.pause() would not return if the signal is delivered to another thread.
    while True:
        time.sleep(0.5)
