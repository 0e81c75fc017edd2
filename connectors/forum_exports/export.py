"""The result type, size limits and import log that all export formats share."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.mining.types import Thread
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument

MAX_POSTS_PER_THREAD = 2_000
MAX_POST_LENGTH = 100_000  # characters, including markup
MAX_RECORD_SIZE = 20 * 2**20  # characters in one JSON value, or bytes in one XML row

# Skip reasons, as shown in warnings. "(s)" becomes "s" for a count above 1.
SKIP_PRIVATE = "private post(s)"
SKIP_HIDDEN = "hidden or deleted post(s)"
SKIP_ORPHANED = "answer(s) to a question that is not in the export"
SKIP_OVERSIZED = f"post(s) of over {MAX_POST_LENGTH:,} characters or nested too deeply"
SKIP_OVER_LIMIT = f"post(s) beyond the first {MAX_POSTS_PER_THREAD:,} of a thread"


@dataclass(frozen=True)
class ForumExport:
    """A lazily read export.

    `warnings` and `excluded_thread_ids` are complete only after `threads` is exhausted.
    """

    title: str
    threads: Iterator[Thread]  # raises UnreadableDocument at an invalid record
    warnings: list[str]
    excluded_thread_ids: set[str]  # threads that the export marks as private or deleted


class ImportLog:
    """Records what was skipped while an export is read, and enforces the thread limit."""

    def __init__(self, max_threads: int | None = None) -> None:
        self.max_threads = max_threads
        self.skip_counts: Counter[str] = Counter()  # by skip reason
        self.notices: list[str] = []
        self.excluded_thread_ids: set[str] = set()

    def exclude_thread(self, thread_id: str, reason: str) -> None:
        self.skip_counts[reason] += 1
        self.excluded_thread_ids.add(thread_id)

    def check_thread_count(self, thread_count: int) -> None:
        if self.max_threads and thread_count > self.max_threads:
            reason = f"has more than {self.max_threads:,} threads. Export a shorter period."
            raise UnreadableDocument(ReadErrorCause.TOO_LARGE, reason)

    def add_notice(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def format_warnings(self) -> list[str]:
        descriptions = [
            f"{count:,} {reason.replace('(s)', 's' if count > 1 else '')}"
            for reason, count in self.skip_counts.items()
            if count
        ]
        return [*(f"Left out {description}." for description in descriptions), *self.notices]


def build_malformed_error(reason: str) -> UnreadableDocument:
    return UnreadableDocument(ReadErrorCause.DAMAGED, reason)


def build_record_size_error(location: str) -> UnreadableDocument:
    reason = f"has a record of over {MAX_RECORD_SIZE // 2**20} MB {location}. Remove or split it."
    return UnreadableDocument(ReadErrorCause.TOO_LARGE, reason)
