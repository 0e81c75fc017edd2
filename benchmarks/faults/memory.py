"""Measure the resident memory of a heavy and a light worker over many distinct documents."""

import random
import statistics

import psutil
from sqlalchemy import func, select

from benchmarks.faults.cluster import start_cluster
from benchmarks.faults.processes import print_progress
from pipeline.training.components.classifiers import load_domain_rows
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.store.documents import Status, StoredDocument

MAX_GROWTH = 0.03  # of the median memory, between the second and the last quarter of the run
PARAGRAPH_WORD_RANGE = range(20, 46)
MAX_IN_FLIGHT = 2  # documents, so that the heavy worker is never idle


def measure_memory_growth(document_count: int) -> bool:
    texts = random.Random(0).sample(load_paragraphs(), document_count)
    samples: dict[str, list[float]] = {"heavy": [], "light": []}
    with start_cluster({}) as cluster:
        workers = {kind: psutil.Process(cluster.start_worker(kind).popen.pid) for kind in samples}
        cluster.wait_until_ready(worker_count=2)
        done_count_query = select(func.count()).where(StoredDocument.status == Status.DONE)
        for number in range(1, document_count + MAX_IN_FLIGHT):
            if texts:
                with cluster.service.write() as db:
                    upload_document(
                        db, SourceFile(f"{number}.md", texts.pop().encode()), "benchmark", count=1
                    )
            if (finished_count := number - MAX_IN_FLIGHT + 1) > 0:
                cluster.wait_for_count(done_count_query, finished_count)
                for kind, worker in workers.items():
                    samples[kind].append(worker.memory_info().rss / 2**20)
                if finished_count % 10 == 0:
                    sizes = (
                        f"{kind} {worker_samples[-1]:.0f} MiB"
                        for kind, worker_samples in samples.items()
                    )
                    print_progress(f"{finished_count} documents: {', '.join(sizes)}")
    print(
        f"Median MiB in each quarter of {document_count} documents; at most {MAX_GROWTH:.0%} growth"
    )
    print("| Worker | 1st | 2nd | 3rd | 4th | 2nd to 4th |\n|---|---|---|---|---|---|")
    growths = []
    for kind, worker_samples in samples.items():
        medians = compute_quarter_medians(worker_samples)
        growths.append(medians[3] / medians[1] - 1)
        print(f"| {kind} | {' | '.join(f'{size:.0f}' for size in medians)} | {growths[-1]:+.1%} |")
    return max(growths) <= MAX_GROWTH


def load_paragraphs() -> list[str]:
    """Return the distinct prose paragraphs of the domain classifier's training rows."""
    paragraphs = (line for row in load_domain_rows() for line in row.text.splitlines())
    return sorted(
        {
            text
            for text in paragraphs
            if text[:1].isalpha() and len(text.split()) in PARAGRAPH_WORD_RANGE
        }
    )


def compute_quarter_medians(samples: list[float]) -> list[float]:
    size = len(samples) // 4
    return [statistics.median(samples[index * size : (index + 1) * size]) for index in range(4)]
