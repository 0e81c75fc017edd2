"""A multi-process deployment: PostgreSQL, Redis, web processes and workers."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
from sqlalchemy import Select, func, select

from benchmarks.faults.fixtures import servers, serving
from benchmarks.faults.processes import ManagedProcess, print_progress, run_postgres, run_redis
from plugin.cli.setup import ensure_models
from plugin.server.supervisor import build_faqgen_command
from plugin.service import Service, open_service
from plugin.settings import Settings
from plugin.store.jobs import Job, JobStatus, WorkerHeartbeat

TIMEOUT_SECONDS, POLL_INTERVAL_SECONDS = 300, 0.2


@dataclass
class Cluster:
    service: Service  # used to inspect the database
    log_directory: Path
    stack: ExitStack
    processes: list[ManagedProcess]
    web_urls: list[str] = field(default_factory=list)

    def start_process(self, kind: str, command: list[str]) -> ManagedProcess:
        number = 1 + sum(process.name.startswith(kind) for process in self.processes)
        process = ManagedProcess(
            f"{kind}-{number}", command, self.log_directory, {"cwd": self.log_directory}
        )
        self.processes.append(self.stack.enter_context(closing(process)))
        return process

    def start_web_process(self) -> None:
        port = servers.find_free_port()
        self.start_process("web", build_faqgen_command("web", "--port", str(port)))
        self.web_urls.append(f"http://127.0.0.1:{port}")

    def start_worker(self, kind: str, core: int | None = None) -> ManagedProcess:
        affinity_prefix = [] if core is None else ["taskset", "--cpu-list", str(core)]
        return self.start_process(
            kind, [*affinity_prefix, *build_faqgen_command("worker", "--kind", kind)]
        )

    def start_redundant_processes(self) -> None:
        """Start two web processes, two heavy workers and two light workers."""
        for _ in range(2):
            self.start_web_process()
            self.start_worker("heavy")
            self.start_worker("light")
        self.wait_until_ready(worker_count=4)

    def wait_until_ready(self, *, worker_count: int) -> None:
        self.wait_for_count(
            select(func.count()).where(WorkerHeartbeat.activity == ""), worker_count
        )
        self.wait_for_web()
        print_progress(
            "Ready: "
            + ", ".join(process.name for process in self.processes if not process.has_exited)
        )

    def wait_for_web(self) -> None:
        with httpx2.Client(trust_env=False) as client:
            for web_url in self.web_urls:
                servers.wait_until(
                    lambda url=web_url: client.get(url), ignored_errors=httpx2.TransportError
                )

    def wait_for_count(self, count_query: Select[int], min_count: int) -> None:
        """Wait until `count_query` returns `min_count` or more. Poll slowly, to save CPU time."""
        for _ in range(round(TIMEOUT_SECONDS / POLL_INTERVAL_SECONDS)):
            with self.service.read() as db:
                if db.scalars(count_query).one() >= min_count:
                    return
            time.sleep(POLL_INTERVAL_SECONDS)
        sys.exit(
            f"Count still below {min_count} after {TIMEOUT_SECONDS} s. See {self.log_directory}."
        )

    def count_pending_jobs(self, *kinds: str) -> int:
        statement = select(func.count()).where(
            Job.status.in_((JobStatus.QUEUED, JobStatus.RUNNING))
        )
        with self.service.read() as db:
            return db.scalar(statement.where(Job.kind.in_(kinds)) if kinds else statement) or 0


@contextmanager
def start_cluster(settings: Mapping[str, str]) -> Iterator[Cluster]:
    """Start PostgreSQL and Redis, without any faqgen process.

    The cluster uses `settings` and the user's model directory, and ignores other user settings.
    """
    model_directory = str(ensure_models().directory)
    log_directory = Path(tempfile.mkdtemp(prefix="faqgen-logs-"))
    print_progress(f"Process logs are in {log_directory}")
    with ExitStack() as stack:
        data_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres_process, database_url = stack.enter_context(run_postgres(log_directory))
        redis_process, redis_url = stack.enter_context(run_redis(log_directory, data_directory))
        os.environ.update(
            serving.build_isolated_environment(str(data_directory)) | settings,
            FAQGEN_MODELS=model_directory,
        )
        os.environ.update(FAQGEN_DATABASE_URL=database_url, FAQGEN_REDIS_URL=redis_url)
        # A sync would fetch a page whose event was lost, and so hide the loss.
        os.environ.update(FAQGEN_SYNC_MINUTES="0", FAQGEN_DIGEST_MINUTES="0")
        os.chdir(log_directory)  # so that no .env file is loaded
        yield Cluster(
            open_service(Settings()), log_directory, stack, [postgres_process, redis_process]
        )
