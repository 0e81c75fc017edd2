"""Lists the pages that were stored without drafts, and estimates and enqueues their generation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import batched
from statistics import median

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pipeline.generation.scheduler import get_default_entry_count
from plugin.documents.search import build_text_filters
from plugin.integrations.sync.fetch import PAGES_PER_TRANSACTION
from plugin.integrations.sync.storage import enable_generation, lock_page_documents
from plugin.service import Service
from plugin.store.documents import DocumentVersion, StoredDocument
from plugin.store.sync import SourcePage, lock_source_page

# From docs/benchmarks.md: ten entries took 6.8 to 14.2 s on two cores.
DEFAULT_SECONDS_PER_ENTRY = 1.0
TIMING_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class UndraftedPage:
    page_id: str
    document_id: str
    title: str
    word_count: int | None


@dataclass(frozen=True)
class DurationEstimate:
    seconds: float
    sample_count: int  # the number of timed documents behind the estimate

    def __str__(self) -> str:
        minutes = round(self.seconds / 60)
        if minutes < 2:
            return "about a minute" if minutes else "under a minute"
        return f"about {minutes} minutes" if minutes < 100 else f"about {minutes / 60:,.0f} hours"

    @property
    def basis(self) -> str:
        if not self.sample_count:
            return "at the benchmark’s speed; nothing is measured here yet"
        noun = "documents" if self.sample_count > 1 else "document"
        return f"at the speed measured here on {self.sample_count} {noun}"


def list_undrafted_pages(db: Session, platform: str, search: str = "") -> list[UndraftedPage]:
    """Return the stored pages without drafts whose title or text matches `search`, by title."""
    join_condition = (SourcePage.platform == StoredDocument.source) & (
        SourcePage.page_id == StoredDocument.source_id
    )
    rows = db.execute(
        select(
            SourcePage.page_id, StoredDocument.id, StoredDocument.title, DocumentVersion.word_count
        )
        .join(StoredDocument, join_condition)
        .outerjoin(DocumentVersion, DocumentVersion.id == StoredDocument.version_id)
        .where(
            SourcePage.platform == platform,
            ~SourcePage.generation_enabled,
            ~StoredDocument.withdrawn,
        )
        .where(StoredDocument.drafted_version_id.is_(None), StoredDocument.error.is_(None))
        .where(*build_text_filters(db, search))
        .order_by(func.lower(StoredDocument.title), StoredDocument.id)
    )
    return [UndraftedPage(*row) for row in rows]


def estimate_generation_time(db: Session, word_counts: Sequence[int | None]) -> DurationEstimate:
    """Estimate how long one heavy worker needs to draft pages with `word_counts`.

    The time is proportional to the entry count. An unparsed page (None) counts as a short one.
    """
    timings = db.execute(
        select(StoredDocument.processing_seconds, DocumentVersion.word_count)
        .join(DocumentVersion, DocumentVersion.id == StoredDocument.drafted_version_id)
        .where(
            DocumentVersion.number == 1,
            DocumentVersion.word_count > 0,
            StoredDocument.requested_entry_count.is_(None),
        )
        .order_by(StoredDocument.created_at.desc())
        .limit(TIMING_SAMPLE_SIZE)
    )
    rates = [
        seconds / get_default_entry_count(word_count)
        for seconds, word_count in timings
        if seconds and word_count
    ]
    rate = median(rates) if rates else DEFAULT_SECONDS_PER_ENTRY
    return DurationEstimate(
        rate * sum(get_default_entry_count(word_count or 0) for word_count in word_counts),
        len(rates),
    )


def backfill_pages(service: Service, platform: str, page_ids: Collection[str]) -> None:
    """Enable drafts for `page_ids` and their attachments, including pages not yet stored."""
    for batch in batched(sorted(page_ids), PAGES_PER_TRANSACTION, strict=False):
        with service.write() as db:
            for page_id in batch:
                source_page = lock_source_page(db, platform, page_id)
                enable_generation(
                    db, source_page, lock_page_documents(db, source_page), is_background=True
                )
