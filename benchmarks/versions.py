"""Count the approved entries that a new version takes down, rightly and wrongly.

python -m benchmarks.versions tests/fixtures/misleading/versions.jsonl

Each line has a `name`, the Markdown `before` and `after`, a sentence `quote` that both contain, and
`stale`: whether the entry that cites `quote` must be taken down.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.quotes import Case, read_cases
from benchmarks.refresh import ACTOR, run_temporary_service, wait_until_done
from plugin.access.policy import get_reviewable_document, get_reviewable_entry
from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.documents.replacement import upload_version
from plugin.entries.review import EntryEdit, edit_entry
from plugin.service import Service
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import list_entries


@dataclass(frozen=True)
class CaseResult:
    name: str
    is_stale_expected: bool
    is_tried: bool  # False if no entry cites the quote
    stale_reason: str = ""  # "" if the entry stayed approved

    @property
    def is_wrong(self) -> bool:
        return self.is_tried and self.is_stale_expected != bool(self.stale_reason)


def run_case(service: Service, case: Case, process_document: Callable[[str], object]) -> CaseResult:
    """Run `case`. `process_document` must block until a document's jobs are done."""
    before, after = (SourceFile("page.md", case[key].encode()) for key in ("before", "after"))
    with service.write() as db:
        document_id = upload_document(db, before, ACTOR, count="all").id
    process_document(document_id)
    entry_id = approve_shortest_entry(service, document_id, case["quote"])
    if entry_id:
        with service.write() as db:
            upload_version(db, get_reviewable_document(db, document_id), after, ACTOR)
        process_document(document_id)
    with service.write() as db:
        reason = entry_id and db.get_one(Entry, entry_id).stale_reason
        delete_document(db, get_reviewable_document(db, document_id))
    return CaseResult(case["name"], case["stale"], bool(entry_id), str(reason or ""))


def approve_shortest_entry(service: Service, document_id: str, quote: str) -> str | None:
    """Approve the shortest entry that cites `quote`, and return its id if there is one."""
    with service.write() as db:
        entries = [
            entry
            for entry in list_entries(db, document_id)
            if any(quote in " ".join(citation.quote.split()) for citation in entry.citations)
        ]
        if not entries:
            return None
        entry_id = min(entries, key=lambda entry: len(entry.answer)).id
        approval = EntryEdit(status=EntryStatus.APPROVED)
        edit_entry(db, *get_reviewable_entry(db, entry_id), approval, ACTOR)
        return entry_id


def print_counts(results: Sequence[CaseResult]) -> None:
    tried = [result for result in results if result.is_tried]
    for label, is_stale_expected in (("Must come down", True), ("May stay", False)):
        group = [result for result in tried if result.is_stale_expected == is_stale_expected]
        stale_count = sum(bool(result.stale_reason) for result in group)
        print(f"{label}: {stale_count} of {len(group)} came down")
    print(f"Not tried: {len(results) - len(tried)} of {len(results)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    cases, results = read_cases(parser.parse_args().cases), []
    with run_temporary_service() as service:
        for case in cases:
            result = run_case(
                service, case, lambda id_: wait_until_done(service, id_, time.perf_counter())
            )
            outcome = (result.stale_reason or "approved") if result.is_tried else "not tried"
            print(f"{result.name}: {outcome}{' (WRONG)' * result.is_wrong}", flush=True)
            results.append(result)
    print_counts(results)


if __name__ == "__main__":
    main()
