"""Builds and saves a forum's document version: each thread's question followed by one answer."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.document import Document
from pipeline.faq import Faq
from pipeline.mining.preprocessing import QaPair, build_qa_pair, preprocess_forum
from pipeline.mining.types import Post, Thread
from plugin.audit_log import SYSTEM_ACTOR
from plugin.documents.ingestion import build_parsed_version
from plugin.entries.revalidation import EntryRevalidator, activate_version
from plugin.integrations.forums.threads import compute_thread_keys, list_thread_keys, load_threads
from plugin.jobs.context import JobContext
from plugin.qa.retrieval import find_entry_post
from plugin.search_index.indexer import enqueue_indexing, is_indexed
from plugin.store.documents import DocumentVersion, StoredDocument
from plugin.store.forums import MinedPost, StoredThread
from plugin.store.queries import find_newest_version, list_entries

# The review page, version comparison and the index are designed for documents up to this length.
MAX_WORD_COUNT = 300_000
BACKGROUND_INDEXING_WORD_COUNT = 20_000


@dataclass(frozen=True)
class ComposedForum:
    """The text of a forum as one document, with the source post of each answer."""

    document: Document
    qa_pairs: Mapping[str, QaPair]  # answered threads only, by thread id
    post_keys: Mapping[str, str]  # by thread id
    is_complete: bool  # False if `MAX_WORD_COUNT` excluded a thread

    def remap_citations(self, faq: Faq, thread_id: str) -> Faq | None:
        """Return `faq` with its citations moved from the miner's text to `document`.

        Return None if a quote is missing, as when a reviewed entry pins another post of the thread.
        """
        answer = self.qa_pairs[thread_id].answer if thread_id in self.qa_pairs else None
        local_citations = iter(answer.citations if answer else ())
        matches = [
            next((local for local in local_citations if local.quote == citation.quote), None)
            for citation in faq.citations
        ]
        return replace(faq, citations=tuple(filter(None, matches))) if all(matches) else None

    def iter_posts(self) -> Iterator[MinedPost]:
        for thread_id, pair in self.qa_pairs.items():
            assert pair.answer and pair.answer_post
            yield MinedPost(
                start=pair.answer.start,
                thread=thread_id,
                key=self.post_keys[thread_id],
                url=pair.answer.blocks[0].url,
                created=pair.answer_post.created or pair.thread.opening.created,
            )


def compose_forum(
    title: str,
    required_threads: Iterable[Thread],
    optional_threads: Iterable[Thread],
    pinned_post_keys: Mapping[str, str],
) -> ComposedForum:
    """Compose a document from all `required_threads` and as many `optional_threads` as fit.

    `optional_threads` must be ordered best first. `pinned_post_keys` maps a thread id to the post
    that a reviewed entry cites.
    """
    threads = {thread.id: thread for thread in required_threads}
    is_complete = add_threads_within_limit(threads, optional_threads)
    ordered_threads = (
        restrict_to_pinned_post(threads[thread_id], pinned_post_keys.get(thread_id))
        for thread_id in sorted(threads)
    )
    forum = preprocess_forum(ordered_threads, title)
    qa_pairs = {pair.thread.id: pair for pair in forum.pairs if pair.answer}
    post_keys = {
        thread_id: compute_post_key(pair.answer_post, threads[thread_id])
        for thread_id, pair in qa_pairs.items()
    }
    return ComposedForum(forum.document, qa_pairs, post_keys, is_complete)


def add_threads_within_limit(
    threads: dict[str, Thread], optional_threads: Iterable[Thread]
) -> bool:
    """Add answered threads to `threads` up to `MAX_WORD_COUNT`. Return whether all of them fit.

    A duplicate question is skipped, because each question is one section with one answer.
    """
    questions, word_count = {build_qa_pair(thread)[0].question for thread in threads.values()}, 0
    for thread in optional_threads:
        pair, parts = build_qa_pair(thread)
        if parts and pair.question not in questions:
            word_count += sum(len(part.text.split()) for part in parts)
            if word_count > MAX_WORD_COUNT:
                return False
            questions.add(pair.question)
            threads[thread.id] = thread
    return True


def restrict_to_pinned_post(thread: Thread, post_key: str | None) -> Thread:
    """Return `thread` with only the reply `post_key`, if another reply would be the answer.

    A reply that has gained votes then cannot replace the reviewed reply.
    """
    if (
        post_key is None
        or compute_post_key(build_qa_pair(thread)[0].answer_post, thread) == post_key
    ):
        return thread
    restricted_thread = replace(
        thread,
        replies=tuple(
            reply for reply in thread.replies if compute_post_key(reply, thread) == post_key
        ),
    )
    return restricted_thread if build_qa_pair(restricted_thread)[1] else thread


def compute_post_key(post: Post | None, thread: Thread) -> str:
    """Return a stable key for `post`: its creation time and its index among posts of that time.

    Posts have no ids, and their text changes when they are edited.
    """
    posts: Sequence[Post] = (thread.opening, *thread.replies)
    if post not in posts:
        return ""
    assert post
    preceding_posts = posts[: posts.index(post)]
    return f"{post.created}/{sum(other.created == post.created for other in preceding_posts)}"


def save_forum_version(
    db: Session, document: StoredDocument, composed_forum: ComposedForum
) -> DocumentVersion:
    """Save `composed_forum` as a new version, or return the latest version if it is identical.

    The version's file is the composed text, because the export is not stored.
    """
    latest_version = find_newest_version(db, document.id)
    file_name = f"{document.title}.txt"
    version = build_parsed_version(
        db, document, composed_forum.document, file_name, document.title, SYSTEM_ACTOR
    )
    signature = compute_content_signature(version)
    if latest_version and compute_content_signature(latest_version) == signature:
        return latest_version
    db.add(version)
    db.flush()
    for post in composed_forum.iter_posts():
        post.version_id = version.id
        db.add(post)
    return version


def compute_content_signature(version: DocumentVersion) -> tuple[str, str]:
    return version.digest, json.dumps(version.structure, sort_keys=True)


def activate_forum_version(
    db: Session, document: StoredDocument, revalidator: EntryRevalidator
) -> None:
    error = document.error  # may belong to a later export, so activation must not clear it
    activate_version(db, document, revalidator)
    document.error, document.drafted_version_id = error, revalidator.version_id
    if not is_indexed(db, revalidator.version_id, document.title):
        enqueue_indexing(
            db,
            document.id,
            is_background=revalidator.new_index.document.words > BACKGROUND_INDEXING_WORD_COUNT,
        )


def prepare_revalidator(context: JobContext, composed_forum: ComposedForum) -> EntryRevalidator:
    """Save the new version and compare the entries with it, before the final transaction."""
    with context.begin_leased_transaction() as (db, job):
        version_id = save_forum_version(
            db, db.get_one(StoredDocument, job.document_id), composed_forum
        ).id
    with context.service.read() as db:
        version = db.get_one(DocumentVersion, version_id)
        revalidator = EntryRevalidator(version)
        revalidator.precompute_outcomes(db, version.document_id)
    return revalidator


def remove_outdated_posts(context: JobContext, document_id: str) -> None:
    """Activate a version without the posts that were removed or edited since the current one.

    This needs no model, so a private thread stops answering even if mining is delayed or fails.
    """
    with context.service.read() as db:
        document = db.get_one(StoredDocument, document_id)
        posts = db.scalars(select(MinedPost).filter_by(version_id=document.version_id)).all()
        pinned_post_keys = {
            post.thread: post.key
            for entry in list_entries(db, document_id)
            if not entry.is_replaceable and (post := find_entry_post(db, entry))
        }
    keys = compute_thread_keys(post.thread for post in posts)
    if set(keys) <= set(list_thread_keys(context, StoredThread.is_pending.is_(False))):
        return
    composed_forum = compose_forum(
        document.title, load_threads(context, keys), (), pinned_post_keys
    )
    revalidator = prepare_revalidator(context, composed_forum)
    if revalidator.version_id != document.version_id:
        with context.begin_leased_transaction() as (db, _):
            activate_forum_version(db, db.get_one(StoredDocument, document_id), revalidator)
