"""Saves and loads a forum's threads, in batches so that transactions stay short."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, islice

from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import Session, aliased

from pipeline.mining.types import Thread
from plugin.access.policy import IS_IN_REVIEW
from plugin.integrations.forums.serialization import (
    SerializedThread,
    deserialize_thread,
    hash_values,
)
from plugin.jobs.context import JobContext
from plugin.store.documents import StoredDocument
from plugin.store.forums import FORUM_SOURCE, StoredThread

THREAD_BATCH_SIZE = 500


def build_forum_filter(context: JobContext) -> ColumnElement[bool]:
    """Return the condition that selects the threads of the job's forum."""
    return StoredThread.document_id == context.job.document_id


def save_threads(
    context: JobContext, threads: Sequence[SerializedThread], deleted_keys: Sequence[str]
) -> None:
    """Upsert `threads` by key and delete the threads with `deleted_keys`.

    A thread is marked as pending unless the same content has already been mined.
    """
    with context.begin_leased_transaction() as (db, job):
        assert job.document_id
        delete_threads(db, job.document_id, deleted_keys)
    for index, thread_batch in enumerate(batched(threads, THREAD_BATCH_SIZE, strict=False)):
        context.report_progress("Saving threads", index * THREAD_BATCH_SIZE, len(threads))
        batch = {thread.key: thread for thread in thread_batch}
        is_in_batch = build_forum_filter(context) & StoredThread.key.in_(batch)
        with context.begin_leased_transaction() as (db, job):
            mined_digests = set(
                db.scalars(select(StoredThread.digest).where(is_in_batch, ~StoredThread.is_pending))
            )
            db.execute(delete(StoredThread).where(is_in_batch))
            rows = [
                vars(thread)
                | {"document_id": job.document_id, "is_pending": thread.digest not in mined_digests}
                for thread in batch.values()
            ]
            db.execute(insert(StoredThread), rows)


def delete_threads(db: Session, document_id: str, keys: Sequence[str]) -> None:
    statement = delete(StoredThread).filter_by(document_id=document_id)
    for batch in batched(keys, THREAD_BATCH_SIZE, strict=False):
        db.execute(statement.where(StoredThread.key.in_(batch)))


def load_threads(context: JobContext, keys: Sequence[str]) -> Iterator[Thread]:
    """Yield the threads in the order of `keys`, skipping keys that do not exist."""
    statement = select(StoredThread.key, StoredThread.compressed_json)
    statement = statement.where(build_forum_filter(context))
    for batch in batched(keys, THREAD_BATCH_SIZE, strict=False):
        with context.service.read() as db:
            json_by_key = dict(db.execute(statement.where(StoredThread.key.in_(batch))).all())
        yield from (deserialize_thread(json_by_key[key]) for key in batch if key in json_by_key)


def list_thread_keys(context: JobContext, *conditions: ColumnElement[bool]) -> Sequence[str]:
    """Return the keys of the threads that meet `conditions`, highest vote score first."""
    statement = select(StoredThread.key).where(build_forum_filter(context), *conditions)
    order = StoredThread.vote_score.desc().nulls_last(), StoredThread.key
    with context.service.read() as db:
        return db.scalars(statement.order_by(*order)).all()


def compute_thread_keys(thread_ids: Iterable[str]) -> list[str]:
    return [hash_values(thread_id) for thread_id in thread_ids]


def sample_threads(threads: Sequence[SerializedThread]) -> Sequence[SerializedThread]:
    """Return at most `THREAD_BATCH_SIZE` evenly spaced threads."""
    return threads[:: len(threads) // THREAD_BATCH_SIZE + 1]


def is_from_different_forum(
    db: Session, document_id: str, json_by_key: Mapping[str, bytes]
) -> bool:
    """Return whether at least half of the keys shared with the forum belong to different threads.

    `json_by_key` has the compressed JSON of the incoming threads. Most forums number their threads
    from 1, so another forum's export would overwrite the stored threads.
    """
    statement = select(StoredThread.key, StoredThread.compressed_json)
    statement = statement.filter_by(document_id=document_id)
    stored_rows = (
        row
        for keys in batched(json_by_key, THREAD_BATCH_SIZE, strict=False)
        for row in db.execute(statement.where(StoredThread.key.in_(keys))).all()
    )
    matches = [
        is_same_thread(deserialize_thread(stored_json), deserialize_thread(json_by_key[key]))
        for key, stored_json in islice(stored_rows, THREAD_BATCH_SIZE)
    ]
    return bool(matches) and 2 * sum(matches) <= len(matches)


def is_same_thread(stored: Thread, incoming: Thread) -> bool:
    """Return whether `incoming` is `stored`, allowing for edits and new replies."""
    stored_texts, incoming_texts = (
        {thread.title, *(post.text for post in (thread.opening, *thread.replies))} - {""}
        for thread in (stored, incoming)
    )
    shared_texts = stored_texts & incoming_texts
    if stored.opening.created and incoming.opening.created:
        return stored.opening.created == incoming.opening.created and bool(shared_texts)
    has_same_question = (stored.title or stored.opening.text) in shared_texts
    return has_same_question or 2 * len(shared_texts) >= len(stored_texts)


def load_overlapping_threads(db: Session, source_id: str, target_id: str) -> dict[str, bytes]:
    """Return the compressed JSON of a batch of source threads whose keys the target also has."""
    target_thread = aliased(StoredThread)
    target_keys = select(target_thread.key).where(target_thread.document_id == target_id)
    statement = select(StoredThread.key, StoredThread.compressed_json).where(
        StoredThread.document_id == source_id, StoredThread.key.in_(target_keys)
    )
    return dict(db.execute(statement.order_by(StoredThread.key).limit(THREAD_BATCH_SIZE)).all())


def find_similar_forum_id(
    db: Session, document_id: str, threads: Sequence[SerializedThread]
) -> str | None:
    """Return the id of the other uploaded forum that shares the most of `threads`."""
    similar_id = db.scalar(
        select(StoredDocument.id)
        .join(StoredThread)
        .where(
            StoredThread.fingerprint.in_([thread.fingerprint for thread in sample_threads(threads)])
        )
        .where(
            StoredDocument.id != document_id,
            StoredDocument.source == FORUM_SOURCE,
            IS_IN_REVIEW,
        )
        .group_by(StoredDocument.id, StoredDocument.created_at)
        .order_by(func.count().desc(), StoredDocument.created_at)
        .limit(1)
    )
    if similar_id and is_from_different_forum(
        db, similar_id, load_overlapping_threads(db, document_id, similar_id)
    ):
        return None
    return similar_id
