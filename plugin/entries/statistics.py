"""The statistics that the review page shows for entries: coverage, hierarchy and votes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pipeline.document import Block, BlockKind, Document
from pipeline.hierarchy import find_parent_rank
from pipeline.passage import Passage
from plugin.store.entries import Entry, EntryStatus, Vote

HIERARCHY_STATUSES = (EntryStatus.DRAFT, EntryStatus.APPROVED)  # These cite the current version.


@dataclass(frozen=True)
class Coverage:
    section_count: int  # Sections that contain only subsections are not counted.
    uncovered_sections: list[Passage]  # In document order.


def compute_coverage(parsed_document: Document, entries: Iterable[Entry]) -> Coverage:
    """Find the sections that no entry cites.

    Rejected entries are ignored, and a stale entry counts with its proposed citations.
    """
    cited_ends = {
        citation.end
        for entry in entries
        if entry.status is not EntryStatus.REJECTED
        for citation in entry.current_citations
        if not citation.is_context
    }
    sections = split_sections(parsed_document)
    uncovered_sections = [
        section
        for section in sections
        if cited_ends.isdisjoint(sentence.end for sentence in section.sentences)
    ]
    return Coverage(len(sections), uncovered_sections)


def split_sections(parsed_document: Document) -> list[Passage]:
    """Return the body text of each section. Sections with equal headings are not merged."""
    blocks_by_section: dict[int, list[Block]] = defaultdict(list)
    heading_count = 0
    for block in parsed_document.blocks:
        if block.kind is BlockKind.HEADING:
            heading_count += 1
        elif not block.is_boilerplate:
            blocks_by_section[heading_count].append(block)
    return [Passage(tuple(blocks)) for blocks in blocks_by_section.values()]


def find_parent_entries(entries: Iterable[Entry], candidates: Iterable[Entry]) -> dict[str, Entry]:
    """Map the id of each of `entries` to its parent among `candidates` of the same document.

    Rejected and stale entries are neither parents nor children.
    """
    general_by_rank = {
        candidate.rank: candidate
        for candidate in candidates
        if candidate.status in HIERARCHY_STATUSES and candidate.kind == "general"
    }
    faqs = [candidate.to_faq() for candidate in general_by_rank.values()]
    return {
        entry.id: general_by_rank[rank]
        for entry in entries
        if entry.status in HIERARCHY_STATUSES and (rank := find_parent_rank(entry.to_faq(), faqs))
    }


def count_votes(db: Session, entries: Iterable[Entry]) -> Counter[tuple[str, bool]]:
    """Return vote counts keyed by (entry id, helpful)."""
    document_ids = {entry.document_id for entry in entries}
    statement = select(Vote.entry_id, Vote.helpful, func.count()).join(Entry)
    statement = statement.where(Entry.document_id.in_(document_ids)).group_by(
        Vote.entry_id, Vote.helpful
    )
    return Counter(
        {(entry_id, helpful): count for entry_id, helpful, count in db.execute(statement)}
    )
