"""Send events from every platform while killing processes and injecting faults, then verify."""

import os
import random
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence

import httpx2
from sqlalchemy import distinct, func, select

from benchmarks.faults.documents import SyntheticDocument
from benchmarks.faults.environment import BenchmarkEnvironment, start_environment
from benchmarks.faults.fixtures import serving
from benchmarks.faults.processes import (
    kill_processes_periodically,
    print_progress,
    restart_exited_processes,
)
from benchmarks.faults.schedule import PLATFORMS, ScheduledChange, build_schedule
from benchmarks.faults.traffic import TrafficGenerator
from benchmarks.faults.verification import Outcome, verify_document
from plugin.store.documents import ModelOutput, StoredDocument
from plugin.store.entries import Entry, EntryStatus
from plugin.store.jobs import Job, JobStatus

KILL_INTERVAL_SECONDS = 10
DRAIN_TIMEOUT_SECONDS = 600
MAX_FAILURE_RATE = 0.02  # otherwise a run in which every job fails with an error would pass


def check_fault_tolerance(delivery_count: int, rate: float, seed: int) -> bool:
    rng, seconds = random.Random(seed), delivery_count / rate
    changes = build_schedule(delivery_count, seconds, rng)
    with start_environment(seed) as environment:
        traffic, processes = TrafficGenerator(environment), environment.cluster.processes
        threading.Thread(target=show_progress, args=(traffic, delivery_count), daemon=True).start()
        environment.fault_injector.is_enabled = True
        # Shorten the interval so that even a short run kills each process once.
        with kill_processes_periodically(
            processes, min(KILL_INTERVAL_SECONDS, seconds / (len(processes) + 1)), rng
        ) as kill_counts:
            traffic.run_schedule(changes)
        print_progress("Stopped killing processes")
        outcomes, stale_count = verify_outcomes(traffic, changes)
        pending_count = environment.cluster.count_pending_jobs()
        acknowledged_count = sum(traffic.acknowledgements)
        print(
            f"Seed {seed}: {acknowledged_count} of {delivery_count} deliveries acknowledged,",
            end=" ",
        )
        print(
            f"and {sum(traffic.write_event_acknowledgements)} events caused by faqgen's own writes"
        )
        print("Unacknowledged attempts:", format_counts(traffic.failed_attempts))
        print("Killed:", format_counts(kill_counts))
        print("Platform faults:", format_counts(environment.fault_injector.counts))
        print_job_summary(environment, pending_count)
    print(f"CPU time of all processes: {sum(os.times()[:4]):.0f} s")
    print_table(outcomes)
    totals = sum(outcomes.values(), Counter[Outcome]())
    error_count = totals[Outcome.LOST] + totals[Outcome.DUPLICATED] + totals[Outcome.OUTDATED]
    is_failure_rate_acceptable = totals[Outcome.FAILED] <= MAX_FAILURE_RATE * totals.total()
    if not stale_count:
        print("No FAQ was posted before its page changed, so unpublishing was not tested.")
    return (
        acknowledged_count == delivery_count
        and is_failure_rate_acceptable
        and stale_count > 0
        and not (error_count or pending_count)
    )


def show_progress(traffic: TrafficGenerator, delivery_count: int) -> None:
    while len(traffic.acknowledgements) < delivery_count:
        print_progress(f"{len(traffic.acknowledgements)} of {delivery_count} deliveries")
        time.sleep(20)


def drain_jobs(traffic: TrafficGenerator) -> None:
    """Wait for all jobs to finish. Fault injection continues until every document is drafted."""
    cluster = traffic.environment.cluster
    for second in range(DRAIN_TIMEOUT_SECONDS):
        time.sleep(1)
        restart_exited_processes(cluster.processes)
        if not cluster.count_pending_jobs("read", "draft"):
            traffic.environment.fault_injector.is_enabled = False
        was_idle, pending_count = traffic.is_idle, cluster.count_pending_jobs()
        traffic.send_write_events()
        if was_idle and traffic.is_idle and not pending_count:
            break
        if second % 10 == 0:
            print_progress(f"{pending_count} jobs left")


def verify_outcomes(
    traffic: TrafficGenerator, changes: Sequence[ScheduledChange]
) -> tuple[dict[str, Counter[Outcome]], int]:
    """Return the outcome counts by platform, and the number of stale entries.

    Documents are verified before and after the stale entries are approved, because approval
    publishes them again.
    """
    drain_jobs(traffic)
    initial_results = verify_documents(traffic.environment, changes)
    stale_count = approve_stale_entries(traffic.environment)
    drain_jobs(traffic)
    outcomes = {name: Counter[Outcome]() for name in PLATFORMS}
    for document, final_result in verify_documents(traffic.environment, changes).items():
        outcome, detail = (
            initial_results[document] if initial_results[document][1] else final_result
        )
        outcomes[document.platform][outcome] += 1
        if detail:
            print(f"{outcome}: {document}. {detail}")
    return outcomes, stale_count


def verify_documents(
    environment: BenchmarkEnvironment, changes: Sequence[ScheduledChange]
) -> dict[SyntheticDocument, tuple[Outcome, str]]:
    print_progress("Checking each document")
    latest_day_counts = {change.document: change.day_count for change in changes}
    with environment.cluster.service.read() as db:
        return {
            document: verify_document(
                db, environment.platforms[document.platform], document, latest_day_counts[document]
            )
            for document in latest_day_counts
        }


def approve_stale_entries(environment: BenchmarkEnvironment) -> int:
    statement = select(Entry.id).filter_by(status=EntryStatus.STALE).join(StoredDocument)
    with environment.cluster.service.read() as db:
        entry_ids = db.scalars(statement.where(~StoredDocument.withdrawn)).all()
    print_progress(f"Approving {len(entry_ids)} stale entries")
    environment.cluster.wait_for_web()
    for entry_id in entry_ids:
        url = f"{environment.cluster.web_urls[0]}/api/v1/faqs/{entry_id}"
        headers = {"Authorization": f"Bearer {serving.API_TOKEN}"}
        approval = {"status": "approved"}
        httpx2.patch(url, json=approval, headers=headers, trust_env=False).raise_for_status()
    return len(entry_ids)


def print_job_summary(environment: BenchmarkEnvironment, pending_count: int) -> None:
    with environment.cluster.service.read() as db:
        jobs = db.execute(select(Job.kind, Job.status, Job.attempts, Job.crashes, Job.error)).all()
        cache_miss_count = db.scalar(select(func.count(distinct(ModelOutput.document_id))))
    retried_count = sum(job.attempts > 1 for job in jobs)
    crashed_count = sum(job.crashes > 0 for job in jobs)
    print(
        f"Jobs: {len(jobs)}; retried: {retried_count}; lease lost: {crashed_count}; pending: "
        f"{pending_count}"
    )
    failures = (f"{job.kind} ({job.error})" for job in jobs if job.status is JobStatus.FAILED)
    print("Failed jobs:", format_counts(Counter(failures)))
    print(f"Documents that missed the model output cache: {cache_miss_count}")


def print_table(outcomes: Mapping[str, Counter[Outcome]]) -> None:
    print(f"| Source | Documents | {' | '.join(Outcome)} |\n|{'---|' * (len(Outcome) + 2)}")
    for name, counts in outcomes.items():
        print(
            f"| {name} | {counts.total()} "
            f"| {' | '.join(str(counts[outcome]) for outcome in Outcome)} |"
        )


def format_counts(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{name}: {count}" for name, count in sorted(counts.items())) or "none"
