"""Measure a document's processing time on first upload, and after one number in it changes.

python -m benchmarks.refresh DATA_DIRECTORY
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

from pipeline.models.devices import count_cpu_cores
from plugin.access.policy import get_reviewable_document, get_reviewable_entry
from plugin.cli.setup import ensure_models
from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile, add_version, upload_document
from plugin.entries.review import EntryEdit, edit_entry
from plugin.server.standalone import run_embedded_redis
from plugin.server.supervisor import supervise_workers
from plugin.service import Service, open_service
from plugin.settings import Settings
from plugin.store.documents import Status
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import list_entries

DEFAULT_DOCUMENT = "documents/tts_leave_policy.md"
ENTRY_COUNT = 10
DEFAULT_RUN_COUNT = 3
TARGET_SPEEDUP = 4
ACTOR = "benchmark"
INLINE_NUMBER = re.compile(r"(?<=\w )\d+(?= \w)")


@contextmanager
def run_temporary_service() -> Iterator[Service]:
    """Run a service with Redis and both workers. Only the user's model directory is inherited."""
    model_directory = ensure_models().directory
    for name in os.environ:
        if name.startswith(("FAQGEN_", "SLACK_")):
            del os.environ[name]
    with tempfile.TemporaryDirectory() as data_directory, chdir(data_directory):
        os.environ.update(FAQGEN_HOME=data_directory, FAQGEN_MODELS=str(model_directory))
        service = open_service(Settings())
        with run_embedded_redis(service), supervise_workers():
            yield service


def wait_until_done(service: Service, document_id: str, start: float) -> float:
    """Wait for the document to finish, and return the seconds since `start`. Exit if it fails."""
    while True:
        with service.read() as db:
            document = get_reviewable_document(db, document_id)
        if document.status is Status.DONE:
            return time.perf_counter() - start
        if document.status is Status.FAILED:
            sys.exit(document.error)
        time.sleep(0.02)


def increment_cited_number(text: str, entries: Sequence[Entry]) -> tuple[str, str]:
    """Return `text` with one cited number incremented, and the id of the entry that cites it."""
    for entry in entries:
        for number in INLINE_NUMBER.finditer(entry.answer):
            prefix = entry.answer[: number.start()][-20:]
            suffix = entry.answer[number.end() :][:10]
            if text.count(old_text := prefix + number[0] + suffix) == 1:
                return text.replace(old_text, f"{prefix}{int(number[0]) + 1}{suffix}"), entry.id
    sys.exit("No entry cites a number.")


def measure_refresh(
    service: Service, name: str, text: str, *, is_approved: bool
) -> tuple[float, float]:
    """Return the processing seconds of the first version and of the changed version."""
    start = time.perf_counter()
    with service.write() as db:
        document_id = upload_document(
            db, SourceFile(name, text.encode()), ACTOR, count=ENTRY_COUNT
        ).id
    initial_seconds = wait_until_done(service, document_id, start)

    with service.write() as db:
        changed_text, entry_id = increment_cited_number(text, list_entries(db, document_id))
        if is_approved:
            edit_entry(
                db,
                *get_reviewable_entry(db, entry_id),
                EntryEdit(status=EntryStatus.APPROVED),
                ACTOR,
            )
    start = time.perf_counter()
    with service.write() as db:
        add_version(
            db,
            get_reviewable_document(db, document_id),
            SourceFile(name, changed_text.encode()),
            ACTOR,
        )
    refresh_seconds = wait_until_done(service, document_id, start)

    with service.write() as db:
        stale_ids = [entry.id for entry in list_entries(db, document_id) if entry.status == "stale"]
        if stale_ids != ([entry_id] if is_approved else []):
            sys.exit(f"Unexpected set of stale entries: {stale_ids}")
        # This also deletes the cached model outputs, so the next upload starts with a cold cache.
        delete_document(db, get_reviewable_document(db, document_id))
    return initial_seconds, refresh_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--document", default=DEFAULT_DOCUMENT, help="Markdown, HTML or text")
    parser.add_argument("--runs", type=int, default=DEFAULT_RUN_COUNT)
    arguments = parser.parse_args()
    path = arguments.data_directory / arguments.document
    text = path.read_text(encoding="utf-8")

    with run_temporary_service() as service:
        measure_refresh(service, path.name, text, is_approved=False)  # warm-up run
        print(
            f"{count_cpu_cores()} cores, {path.name}, {ENTRY_COUNT} entries, median of "
            f"{arguments.runs}"
        )
        print(f"| Changed entry | First run | Refresh | Speedup (target {TARGET_SPEEDUP}) |")
        print("|---|---|---|---|")
        for label, is_approved in (("approved", True), ("an unreviewed draft", False)):
            runs = [
                measure_refresh(service, path.name, text, is_approved=is_approved)
                for _ in range(arguments.runs)
            ]
            initial_seconds, refresh_seconds = map(statistics.median, zip(*runs, strict=True))
            print(
                f"| {label} | {initial_seconds:.1f} s | {refresh_seconds:.2f} s "
                f"| {initial_seconds / refresh_seconds:.1f} |"
            )


if __name__ == "__main__":
    main()
