"""Compare the throughput of one single-core heavy worker with that of two."""

import sys
from datetime import timedelta

import psutil
from sqlalchemy import func, select, update

from benchmarks.faults.cluster import Cluster, start_cluster
from benchmarks.faults.documents import SyntheticDocument, render_markdown
from benchmarks.faults.fixtures import servers
from benchmarks.faults.processes import print_progress
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.jobs.queue import dispatch_after_commit
from plugin.store.base import get_utc_now
from plugin.store.documents import Status, StoredDocument
from plugin.store.jobs import Job, JobStatus

TARGET_SPEEDUP = 1.7
WARM_UP_DOCUMENTS = 2  # per worker


def measure_scaling(document_count: int) -> bool:
    cores = psutil.Process().cpu_affinity()[:2]
    if len(cores) < 2:
        sys.exit("The scaling benchmark needs two CPU cores.")
    with start_cluster({}) as cluster:
        store_backlog(cluster, 3 * (WARM_UP_DOCUMENTS + document_count))
        rates = []
        for worker_count, core in enumerate(cores, 1):
            cluster.start_worker("heavy", core)
            cluster.wait_until_ready(worker_count=worker_count)
            time_drafting(cluster, worker_count * WARM_UP_DOCUMENTS)
            rates.append(
                worker_count
                * document_count
                / time_drafting(cluster, worker_count * document_count)
                * 60
            )
    print("| One-core workers | Documents | Per minute | Speedup |\n|---|---|---|---|")
    for worker_count, rate in enumerate(rates, 1):
        print(
            f"| {worker_count} | {worker_count * document_count} | {rate:.1f} "
            f"| {rate / rates[0]:.2f} |"
        )
    return rates[1] / rates[0] >= TARGET_SPEEDUP


def store_backlog(cluster: Cluster, document_count: int) -> None:
    """Parse and index documents that share no passage, and postpone their draft jobs."""
    print_progress(f"Reading {document_count} documents")
    light_worker = cluster.start_worker("light")
    with cluster.service.write() as db:
        for number in range(100, 100 + document_count):
            text = render_markdown(SyntheticDocument("", "upload", (number,)), number).replace(
                "five", str(number)
            )
            upload_document(db, SourceFile(f"policy{number}.md", text.encode()), "benchmark")
    servers.wait_until(lambda: not cluster.count_pending_jobs("read", "index"), 600)
    light_worker.popen.terminate()
    light_worker.popen.wait()
    with cluster.service.write() as db:
        db.execute(
            update(Job).filter_by(kind="draft").values(run_after=get_utc_now() + timedelta(days=1))
        )


def time_drafting(cluster: Cluster, document_count: int) -> float:
    """Release `document_count` draft jobs, and return the seconds until the last one finishes."""
    print_progress(f"Drafting {document_count} documents")
    start = get_utc_now()
    with cluster.service.write() as db:
        queued_jobs = (
            select(Job).filter_by(kind="draft", status=JobStatus.QUEUED).limit(document_count)
        )
        jobs = db.scalars(queued_jobs).all()
        for job in jobs:
            job.run_after = start
            dispatch_after_commit(db, job)
    done_count_query = select(func.count()).where(
        StoredDocument.id.in_([job.document_id for job in jobs]),
        StoredDocument.status == Status.DONE,
    )
    cluster.wait_for_count(done_count_query, document_count)
    with cluster.service.read() as db:
        end_time_query = select(func.max(Job.updated_at)).where(
            Job.id.in_([job.id for job in jobs])
        )
        return (db.scalars(end_time_query).one() - start).total_seconds()
