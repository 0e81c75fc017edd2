"""Saves and loads the maintainer report of a forum."""

from collections.abc import Iterable
from dataclasses import asdict, replace

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from pipeline.mining.types import MaintainerReport, QuestionSummary
from plugin.errors import ConflictError
from plugin.store.documents import StoredDocument
from plugin.store.entries import EntryStatus
from plugin.store.forums import StoredForum
from plugin.store.queries import list_entries

REPORT_ADAPTER = TypeAdapter(MaintainerReport)


def save_maintainer_report(forum: StoredForum, report: MaintainerReport) -> None:
    forum.report = asdict(report)


def load_maintainer_report(db: Session, document: StoredDocument) -> MaintainerReport:
    forum = db.get(StoredForum, document.id)
    if forum is None:
        raise ConflictError("Only a forum or a channel that was mined has a maintainer report.")
    if not forum.report:
        raise ConflictError(
            document.error or "The forum has not been mined yet. Try again shortly."
        )
    return REPORT_ADAPTER.validate_python(forum.report)


def load_ranked_report(db: Session, document: StoredDocument) -> MaintainerReport:
    """Return the report with the current ranks of the entries instead of the ranks from mining."""
    report = load_maintainer_report(db, document)
    entries = [
        entry for entry in list_entries(db, document.id) if entry.status is not EntryStatus.REJECTED
    ]
    rank_by_thread = {thread: entry.rank for entry in entries for thread in entry.threads}

    def apply_ranks(summaries: Iterable[QuestionSummary]) -> tuple[QuestionSummary, ...]:
        return tuple(
            replace(summary, rank=rank_by_thread.get(summary.thread)) for summary in summaries
        )

    return replace(
        report,
        struggles=apply_ranks(report.struggles),
        recurring=apply_ranks(report.recurring),
        unanswered=apply_ranks(report.unanswered),
        topics=tuple(
            replace(
                topic, ranks=tuple(entry.rank for entry in entries if entry.topic == topic.name)
            )
            for topic in report.topics
        ),
    )
