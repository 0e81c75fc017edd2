"""Converts forum threads to and from the values stored in the `threads` table.

Exports are parsed in a memory-limited child process that imports this module, so it must not
import the database layer.
"""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

from pydantic import TypeAdapter

from connectors.forum_exports.reader import NO_LINKS_WARNING, read_forum_export
from pipeline.mining.types import Thread

MAX_THREADS_PER_EXPORT = 250_000
ENDORSEMENT_VOTE_WEIGHT = 10
MAX_VOTE_SCORE = 10**6
MISSING_LINKS_WARNING = (
    "The export has no links to its posts. Add it again with the forum's address."
)
THREAD_ADAPTER = TypeAdapter(Thread)


@dataclass(frozen=True)
class SerializedThread:
    """The column values of one `StoredThread`."""

    key: str  # hash of the thread id
    fingerprint: str  # distinguishes threads of different forums that have the same id
    digest: str  # hash of the content
    vote_score: int | None  # None if the thread cannot contain an answer
    compressed_json: bytes


@dataclass(frozen=True)
class ParsedExport:
    title: str
    warnings: list[str]
    threads: list[SerializedThread]
    excluded_thread_keys: list[str]  # threads that the export marks as private or deleted


def hash_values(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def serialize_thread(thread: Thread) -> SerializedThread:
    posts = (thread.opening, *thread.replies)
    top_score = max((post.votes or 0) + ENDORSEMENT_VOTE_WEIGHT * post.endorsed for post in posts)
    can_have_answer = thread.replies or thread.is_note
    identity = str(thread.opening.created or thread.title or thread.opening.text)
    return SerializedThread(
        key=hash_values(thread.id),
        fingerprint=hash_values(thread.id, identity),
        digest=hash_values(thread.title, [(post.text, post.endorsed) for post in posts]),
        vote_score=min(max(top_score, 0), MAX_VOTE_SCORE) if can_have_answer else None,
        compressed_json=zlib.compress(THREAD_ADAPTER.dump_json(thread)),
    )


def deserialize_thread(compressed_json: bytes) -> Thread:
    return THREAD_ADAPTER.validate_json(zlib.decompress(compressed_json))


def serialize_export(
    data: bytes, name: str, site_url: str, progress: Callable[[int, int], None]
) -> bytes:
    """Parse the export file `data` and return a pickled `ParsedExport`."""
    export = read_forum_export(BytesIO(data), name, site_url, MAX_THREADS_PER_EXPORT)
    threads: list[SerializedThread] = []
    for thread in export.threads:
        threads.append(serialize_thread(thread))
        if len(threads) % 500 == 0:
            progress(len(threads), 0)
    warnings = [
        MISSING_LINKS_WARNING if warning == NO_LINKS_WARNING else warning
        for warning in export.warnings
    ]
    excluded_thread_keys = [hash_values(thread_id) for thread_id in export.excluded_thread_ids]
    return pickle.dumps(ParsedExport(export.title, warnings, threads, excluded_thread_keys))
