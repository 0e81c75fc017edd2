"""The job that mines entries from a forum's stored threads and merges them with existing ones.

An entry is identified by its threads, so mining again neither duplicates it nor loses its review.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import update
from sqlalchemy.orm import Session

from pipeline.faq import EntryCount, Faq
from pipeline.mining.mine import mine_threads
from pipeline.mining.types import MiningResult
from plugin.access.policy import is_in_review
from plugin.entries.drafts import build_entry
from plugin.entries.generation import get_cached_models, update_document_domain
from plugin.integrations.forums.report import save_maintainer_report
from plugin.integrations.forums.serialization import hash_values
from plugin.integrations.forums.threads import (
    build_forum_filter,
    compute_thread_keys,
    list_thread_keys,
    load_threads,
)
from plugin.integrations.forums.versions import (
    MAX_WORD_COUNT,
    ComposedForum,
    activate_forum_version,
    compose_forum,
    prepare_revalidator,
)
from plugin.jobs.context import JobContext
from plugin.jobs.kinds import MineForumJob
from plugin.qa.retrieval import find_entry_post
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry, EntryStatus
from plugin.store.forums import MinedPost, StoredForum, StoredThread
from plugin.store.queries import get_current_version, list_entries, renumber_entries

MAX_ENTRIES_PER_JOB = 1_000
DEFAULT_INCREMENTAL_ENTRY_COUNT = 20  # for a later export, if the forum has no requested count
INCOMPLETE_TEXT_WARNING = (
    f"Questions are answered from the entries’ threads and {MAX_WORD_COUNT:,} words of the "
    "best-voted others. Mining and the report take in every thread."
)

type CitedPosts = Sequence[tuple[Entry, MinedPost]]


@dataclass(frozen=True)
class MinedCandidate:
    faq: Faq
    thread_ids: Sequence[str]  # the first thread contains the answer


@dataclass(frozen=True)
class MiningRequest:
    """How many entries one mining job should add."""

    mode: str  # "draft", "more" or "regenerate"
    count: int | None  # new entries; None on the first run, which uses the forum's size
    warns_on_shortfall: bool
    unrestricted_count: int  # how many new entries may come from previously mined threads

    def compute_target_count(self, entries: Collection[Entry]) -> int | None:
        """Return `count` plus the number of `entries`, which the miner may select again."""
        return None if self.count is None else self.count + len(entries)


def mine_forum(context: JobContext, spec: MineForumJob) -> None:
    """Mine all threads, then save the new version, entries and maintainer report."""
    start_time = time.monotonic()
    with context.service.read() as db:
        document = db.get_one(StoredDocument, spec.document_id)
        entries = list_entries(db, document.id)
        cited_posts = [(entry, post) for entry in entries if (post := find_entry_post(db, entry))]
    count = spec.count or document.requested_entry_count
    mining_request = build_mining_request(spec.mode, count, entries)
    result = mine_stored_threads(context, document, entries, mining_request)
    candidates = [
        MinedCandidate(faq, result.thread_ids_by_rank[faq.rank]) for faq in result.faq_set.faqs
    ]
    selected = select_candidates(context, candidates, cited_posts, mining_request)
    composed_forum = compose_forum_for_entries(context, document, cited_posts, selected)
    revalidator = prepare_revalidator(context, composed_forum)

    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, document.id)
        activate_forum_version(db, document, revalidator)
        added_count, deleted_count = add_mined_entries(
            db, document, composed_forum, candidates, selected, mining_request
        )
        forum = db.get_one(StoredForum, document.id)
        save_maintainer_report(forum, result.report)
        warnings = (
            result.faq_set.warnings
            if not candidates
            else iter_mining_warnings(mining_request, added_count, deleted_count)
        )
        document.warnings = [
            *forum.warnings,
            *warnings,
            *([] if composed_forum.is_complete else [INCOMPLETE_TEXT_WARNING]),
        ]
        document.processing_seconds = time.monotonic() - start_time
        update_document_domain(db, document)
        if mining_request.mode == "draft":
            db.execute(
                update(StoredThread)
                .where(build_forum_filter(context), StoredThread.is_pending)
                .values(is_pending=False)
            )


def build_mining_request(mode: str, count: EntryCount, entries: Sequence[Entry]) -> MiningRequest:
    if mode == "regenerate":
        draft_count = sum(is_mined_draft(entry, mode) for entry in entries)
        return MiningRequest(
            mode, draft_count, warns_on_shortfall=False, unrestricted_count=draft_count
        )
    if count is None:
        return MiningRequest(
            mode,
            DEFAULT_INCREMENTAL_ENTRY_COUNT if entries else None,
            warns_on_shortfall=False,
            unrestricted_count=0,
        )
    warns_on_shortfall = count != "all" and (mode == "more" or not entries)
    entry_count = MAX_ENTRIES_PER_JOB if count == "all" else min(count, MAX_ENTRIES_PER_JOB)
    return MiningRequest(
        mode,
        entry_count,
        warns_on_shortfall,
        unrestricted_count=entry_count if mode == "more" else entry_count - len(entries),
    )


def mine_stored_threads(
    context: JobContext,
    document: StoredDocument,
    entries: Sequence[Entry],
    mining_request: MiningRequest,
) -> MiningResult:
    return mine_threads(
        load_threads(context, sorted(list_thread_keys(context))),
        document.title,
        get_cached_models(context),
        mining_request.compute_target_count(entries),
        decisions=collect_review_decisions(entries) if is_in_review(document) else {},
        progress=context.report_progress,
    )


def collect_review_decisions(entries: Sequence[Entry]) -> dict[str, bool]:
    """Return whether each reviewed entry was approved, by the id of its answer's thread.

    A stale entry counts with the status that it had before it became stale.
    """
    decisions = {}
    for entry in entries:
        status = entry.status_before_stale if entry.status == EntryStatus.STALE else entry.status
        if entry.threads and status in (EntryStatus.APPROVED, EntryStatus.REJECTED):
            decisions[entry.threads[0]] = status == EntryStatus.APPROVED
    return decisions


def select_candidates(
    context: JobContext,
    candidates: Sequence[MinedCandidate],
    cited_posts: CitedPosts,
    mining_request: MiningRequest,
) -> list[MinedCandidate]:
    """Return the candidates to add, including replacements for drafts whose post was edited."""
    pending_keys = set(list_thread_keys(context, StoredThread.is_pending.is_(True)))
    draft_thread_ids = {
        thread
        for entry, _ in cited_posts
        if is_mined_draft(entry, mining_request.mode)
        for thread in entry.threads
    }
    pinned_thread_ids = {
        thread
        for entry, post in cited_posts
        if not is_mined_draft(entry, mining_request.mode)
        for thread in (post.thread, *entry.threads)
    }
    if mining_request.mode == "regenerate":
        return select_new_candidates(candidates, pinned_thread_ids, mining_request, pending_keys)
    replacements = (
        candidate
        for candidate in candidates
        if draft_thread_ids & {*candidate.thread_ids}
        and pinned_thread_ids.isdisjoint(candidate.thread_ids)
    )
    return [
        *replacements,
        *select_new_candidates(
            candidates, pinned_thread_ids | draft_thread_ids, mining_request, pending_keys
        ),
    ]


def select_new_candidates(
    candidates: Sequence[MinedCandidate],
    covered_thread_ids: Collection[str],
    mining_request: MiningRequest,
    pending_keys: Collection[str],
) -> list[MinedCandidate]:
    """Return the best candidates that have no thread in `covered_thread_ids`.

    After the first `unrestricted_count`, a candidate needs a new or changed thread.
    """
    uncovered = (
        candidate
        for candidate in candidates
        if not any(thread in covered_thread_ids for thread in candidate.thread_ids)
    )
    eligible = (
        candidate
        for index, candidate in enumerate(uncovered)
        if index < mining_request.unrestricted_count or has_pending_thread(candidate, pending_keys)
    )
    return list(eligible)[: mining_request.count]


def is_mined_draft(entry: Entry, mode: str) -> bool:
    """Return whether `entry` came from mining and may be replaced by a job in `mode`."""
    is_replaceable = entry.is_regenerable if mode == "regenerate" else entry.is_replaceable
    return is_replaceable and bool(entry.threads)


def has_pending_thread(candidate: MinedCandidate, pending_keys: Collection[str]) -> bool:
    return any(hash_values(thread) in pending_keys for thread in candidate.thread_ids)


def compose_forum_for_entries(
    context: JobContext,
    document: StoredDocument,
    cited_posts: CitedPosts,
    selected: Sequence[MinedCandidate],
) -> ComposedForum:
    """Compose the forum's text so that it contains every cited and every selected thread."""
    context.report_progress("Gathering the answers", 0, 0)
    required_thread_ids = {post.thread for _, post in cited_posts} | {
        candidate.thread_ids[0] for candidate in selected
    }
    return compose_forum(
        document.title,
        load_threads(context, compute_thread_keys(required_thread_ids)),
        load_threads(context, list_thread_keys(context, StoredThread.vote_score.is_not(None))),
        {post.thread: post.key for entry, post in cited_posts if not entry.is_replaceable},
    )


def add_mined_entries(
    db: Session,
    document: StoredDocument,
    composed_forum: ComposedForum,
    candidates: Sequence[MinedCandidate],
    selected: Sequence[MinedCandidate],
    mining_request: MiningRequest,
) -> tuple[int, int]:
    """Add `selected` as entries. Return the numbers of added entries and of deleted drafts."""
    entries = list(list_entries(db, document.id))
    update_entry_threads(entries, candidates)
    obsolete_drafts = (
        find_obsolete_drafts(entries, selected) if mining_request.mode == "regenerate" else []
    )
    for entry in obsolete_drafts:
        entries.remove(entry)
        db.delete(entry)
    covered_thread_ids = {thread for entry in entries for thread in entry.threads}
    initial_count = len(entries)
    for candidate in selected:
        faq = composed_forum.remap_citations(candidate.faq, candidate.thread_ids[0])
        if faq and covered_thread_ids.isdisjoint(candidate.thread_ids):
            entry = build_entry(document, get_current_version(document).id, faq, 0)
            entry.threads = list(candidate.thread_ids)
            db.add(entry)
            entries.insert(find_insertion_index(entry, entries), entry)
    renumber_entries(entries)
    return len(entries) - initial_count, len(obsolete_drafts)


def update_entry_threads(entries: Sequence[Entry], candidates: Sequence[MinedCandidate]) -> None:
    """Extend each entry's threads with those of its candidate, and update its topic.

    Threads are never removed, so that rejecting an entry covers all of them.
    """
    candidates_by_thread = {
        thread: candidate for candidate in candidates for thread in candidate.thread_ids
    }
    for entry in entries:
        if entry.threads and (match := candidates_by_thread.get(entry.threads[0])):
            entry.threads = list(dict.fromkeys([*entry.threads, *match.thread_ids]))
            entry.topic = match.faq.topic


def find_obsolete_drafts(
    entries: Sequence[Entry], selected: Sequence[MinedCandidate]
) -> list[Entry]:
    selected_texts = {(candidate.faq.question, candidate.faq.answer) for candidate in selected}
    return [
        entry
        for entry in entries
        if is_mined_draft(entry, "regenerate")
        and (entry.question, entry.answer) not in selected_texts
    ]


def find_insertion_index(entry: Entry, entries: Sequence[Entry]) -> int:
    """Return the index after the last entry with the same topic, or else the end of `entries`."""
    indexes = (index for index, other in enumerate(entries, 1) if other.topic == entry.topic)
    return max(indexes, default=len(entries))


def iter_mining_warnings(
    mining_request: MiningRequest, added_count: int, deleted_count: int
) -> Iterator[str]:
    if mining_request.mode == "regenerate" and not (added_count or deleted_count):
        yield "Mining again chose the same drafts. It learns from approvals and rejections."
    elif (
        mining_request.warns_on_shortfall
        and mining_request.count
        and added_count < mining_request.count
    ):
        qualifier = " more" if mining_request.mode == "more" else ""
        yield f"Found {added_count}{qualifier} of the {mining_request.count} asked for."
