"""Child processes that can be killed and restarted, including PostgreSQL and Redis."""

import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy.exc import OperationalError

from benchmarks.faults.fixtures import servers
from plugin.store.engine import create_database_engine

START_TIME = time.monotonic()
DOWNTIME_RANGE_SECONDS = (0.5, 3)


def print_progress(message: str) -> None:
    print(f"[{time.monotonic() - START_TIME:4.0f} s] {message}")


@dataclass
class ManagedProcess:
    name: str
    command: Sequence[str | Path]
    log_directory: Path
    options: dict[str, Any] = field(default_factory=dict)  # for Popen
    kill_signal: signal.Signals = signal.SIGKILL

    def __post_init__(self) -> None:
        self.start()

    def start(self) -> None:
        with (self.log_directory / f"{self.name}.log").open("a") as log_file:
            self.popen = subprocess.Popen(
                self.command, stdout=log_file, stderr=log_file, **self.options
            )

    def close(self) -> None:
        self.popen.send_signal(self.kill_signal)
        self.popen.wait()

    @property
    def has_exited(self) -> bool:
        return self.popen.poll() is not None


@contextmanager
def run_postgres(log_directory: Path) -> Iterator[tuple[ManagedProcess, str]]:
    """Yield the PostgreSQL process and its URL.

    fsync is enabled, and the process is stopped with SIGQUIT, so each restart runs crash recovery.
    """
    with servers.create_postgres_cluster() as (directory, bin_directory, user):
        command = [
            bin_directory / "postgres",
            "-D",
            "data",
            "-k",
            directory,
            "-c",
            "listen_addresses=",
        ]
        options = {"user": user, "cwd": directory}
        with closing(
            ManagedProcess("postgres", command, log_directory, options, signal.SIGQUIT)
        ) as process:
            database_url = f"postgresql://faqgen@/postgres?host={directory}"
            engine = create_database_engine(database_url)
            servers.wait_until(engine.connect, ignored_errors=OperationalError).close()
            engine.dispose()
            yield process, database_url


@contextmanager
def run_redis(log_directory: Path, directory: Path) -> Iterator[tuple[ManagedProcess, str]]:
    """Yield the process and its URL. Persistence is off, so Redis restarts empty."""
    socket_path = directory / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", str(socket_path), "--save", ""]
    with closing(ManagedProcess("redis", command, log_directory, {"cwd": directory})) as process:
        servers.wait_until(socket_path.exists)
        yield process, f"unix://{socket_path}"


@contextmanager
def kill_processes_periodically(
    processes: Sequence[ManagedProcess], interval_seconds: float, rng: random.Random
) -> Iterator[Counter[str]]:
    """Kill and restart one process per interval, and yield the kill counts by process kind.

    All processes are running again when the block ends.
    """
    kill_counts, stop_event = Counter[str](), threading.Event()

    def kill_in_rounds() -> None:
        while True:
            for process in rng.sample(processes, len(processes)):
                downtime = min(rng.uniform(*DOWNTIME_RANGE_SECONDS), interval_seconds / 2)
                if stop_event.wait(interval_seconds - downtime):
                    return
                restart_exited_processes(processes)
                print_progress(f"Killing {process.name}")
                process.close()
                kill_counts[process.name.partition("-")[0]] += 1
                stop_event.wait(downtime)
                process.start()

    thread = threading.Thread(target=kill_in_rounds)
    thread.start()
    try:
        yield kill_counts
    finally:
        stop_event.set()
        thread.join()
    restart_exited_processes(processes)


def restart_exited_processes(processes: Sequence[ManagedProcess]) -> None:
    """Restart each process that has exited. faqgen exits if it starts while PostgreSQL is down."""
    for process in processes:
        if process.has_exited:
            print_progress(f"{process.name} exited with status {process.popen.returncode}")
            process.start()
