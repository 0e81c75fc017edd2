"""Measure webhook acknowledgement latency under an open-loop load at a constant rate."""

import itertools
import math
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks.faults.documents import RequestFactory, SyntheticDocument
from benchmarks.faults.environment import BenchmarkEnvironment, start_environment
from benchmarks.faults.fixtures import servers
from benchmarks.faults.processes import print_progress

TARGET_MS = 300
# WordPress has a small share, because creating each post is slow.
SOURCE_MIX = (*("slack", "confluence", "generic") * 3, "wordpress")
BACKLOG_SIZE = 20  # documents queued for the heavy workers at the start
SENDER_THREAD_COUNT = 100
WORDPRESS_NICENESS = 10


def measure_ack_latency(rate: int, seconds: int) -> bool:
    with start_environment(seed=1) as environment:
        print_progress(f"Creating {rate * seconds} documents on the platforms")
        sources = list(itertools.islice(itertools.cycle(SOURCE_MIX), rate * seconds))
        request_factories = [
            create_document(environment, name, number) for number, name in enumerate(sources)
        ]
        for number in range(len(request_factories), len(request_factories) + BACKLOG_SIZE):
            environment.send_request(create_document(environment, "upload", number), number)
        servers.wait_until(lambda: environment.cluster.count_pending_jobs("draft") > 2)
        lower_wordpress_priority()
        print_progress(f"Sending {rate} requests per second for {seconds} s")
        psutil.cpu_percent()  # starts the measurement interval
        initial_cpu_seconds = get_web_cpu_seconds(environment)
        latencies = send_on_schedule(environment, request_factories, rate)
        cpu_ms_per_request = (
            (get_web_cpu_seconds(environment) - initial_cpu_seconds) * 1000 / len(latencies)
        )
        cpu_percent = psutil.cpu_percent()
        pending_drafts = environment.cluster.count_pending_jobs("draft")
    max_per_second = (
        max(latencies[offset : offset + rate]) for offset in range(0, len(latencies), rate)
    )
    print("Maximum latency in each second:", *(f"{latency:.0f}" for latency in max_per_second))
    latencies_by_source = defaultdict(list)
    for name, milliseconds in zip(sources, latencies, strict=True):
        latencies_by_source[name].append(milliseconds)
    print(f"System CPU usage: {cpu_percent:.0f}%. Draft jobs still pending: {pending_drafts}")
    print(f"A webhook took {cpu_ms_per_request:.0f} ms of a web process's CPU time")
    print(f"Not acknowledged: {latencies.count(math.inf)}. In ms, with a target of {TARGET_MS}:")
    print("| Source | Webhooks | Median | 99th | Maximum |\n|---|---|---|---|---|")
    for name, samples in (latencies_by_source | {"all": latencies}).items():
        cells = (f"{compute_percentile(samples, quantile):.0f}" for quantile in (0.5, 0.99, 1))
        print(f"| {name} | {len(samples)} | {' | '.join(cells)} |")
    return (
        compute_percentile(latencies, 0.99) < TARGET_MS
        and math.inf not in latencies
        and pending_drafts > 0
    )


def create_document(environment: BenchmarkEnvironment, source: str, number: int) -> RequestFactory:
    document = SyntheticDocument(f"policy{number}", source, (100 + number,))
    return environment.platforms[source].apply_change(document, document.day_counts[0])


def lower_wordpress_priority() -> None:
    """Lower the CPU priority of WordPress, which would run on another machine in production."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.name().startswith(("php", "mariadb")):
                child.nice(WORDPRESS_NICENESS)


def get_web_cpu_seconds(environment: BenchmarkEnvironment) -> float:
    web_processes = (
        process for process in environment.cluster.processes if process.name.startswith("web")
    )
    return float(
        sum(sum(psutil.Process(process.popen.pid).cpu_times()[:2]) for process in web_processes)
    )


def send_on_schedule(
    environment: BenchmarkEnvironment, request_factories: list[RequestFactory], rate: int
) -> list[float]:
    """Return each latency in ms, measured from the scheduled send time, or infinity on failure."""

    def send_request(index: int, due_time: float) -> float:
        status = environment.send_request(request_factories[index], index)
        return (time.monotonic() - due_time) * 1000 if status in (200, 202) else math.inf

    start, futures = time.monotonic(), []
    with ThreadPoolExecutor(SENDER_THREAD_COUNT) as executor:
        for index in range(len(request_factories)):
            due_time = start + index / rate
            time.sleep(max(0, due_time - time.monotonic()))
            futures.append(executor.submit(send_request, index, due_time))
    return [future.result() for future in futures]


def compute_percentile(values: list[float], quantile: float) -> float:
    return sorted(values)[math.ceil(quantile * len(values)) - 1]
