"""The resumable job that fetches a Slack channel's history and stores it as forum threads."""

import json
from collections.abc import Sequence
from itertools import islice

from sqlalchemy import select
from sqlalchemy.orm import Session

from connectors.contract import PlatformError
from connectors.slack.client import SlackClient, SlackJson
from connectors.slack.fetch import find_file
from connectors.slack.history import (
    MAX_HISTORY_MESSAGES,
    build_channel_threads,
    iterate_conversations,
)
from pipeline.readers.errors import UnreadableDocument
from plugin.documents.scheduling import enqueue_document_job, enqueue_mining
from plugin.integrations.forums.ingestion import delete_raw_imports
from plugin.integrations.forums.serialization import SerializedThread, serialize_thread
from plugin.integrations.forums.threads import (
    compute_thread_keys,
    list_thread_keys,
    load_threads,
    save_threads,
)
from plugin.integrations.forums.versions import remove_outdated_posts
from plugin.integrations.slack import require_slack_connector
from plugin.integrations.slack.visibility import get_or_create_visibility, update_visibility
from plugin.jobs.context import JobContext, PermanentJobError
from plugin.jobs.kinds import FetchHistoryJob
from plugin.store.documents import StoredDocument
from plugin.store.forums import RawImport, StoredForum

SAVE_BATCH_SIZE = 100
TRUNCATED_HISTORY_WARNING = (
    f"Only the newest {MAX_HISTORY_MESSAGES:,} messages were read, with their replies."
)


def fetch_channel_history(context: JobContext, spec: FetchHistoryJob) -> None:
    client = require_slack_connector(context.service).client
    with context.service.read() as db:
        channel = db.get_one(StoredDocument, spec.document_id).source_id
        initial_count, _ = get_fetch_progress(db, spec)
    assert channel
    try:
        fetch_remaining_messages(context, spec, client, channel)
        refresh_channel_visibility(context, client, channel)
        save_channel_threads(context, spec, client, channel)
    except PlatformError as error:
        with context.service.read() as db:
            if error.permanent or get_fetch_progress(db, spec)[0] == initial_count:
                raise
        # A long history hits the rate limit more often than a job may be retried, so an attempt
        # that made progress continues as a new job.
        with context.begin_final_transaction() as db:
            document = db.get_one(StoredDocument, spec.document_id)
            enqueue_document_job(
                db, document, spec, is_background=True, delay_seconds=error.retry_after
            )


def list_raw_imports(db: Session, spec: FetchHistoryJob) -> Sequence[RawImport]:
    statement = select(RawImport).filter_by(batch=spec.batch_id)
    return db.scalars(statement.order_by(RawImport.id)).all()


def get_fetch_progress(db: Session, spec: FetchHistoryJob) -> tuple[int, str]:
    """Return the number of saved top-level messages and the Slack timestamp of the oldest."""
    raw_imports = list_raw_imports(db, spec)
    message_count = sum(raw_import.details["count"] for raw_import in raw_imports)
    return message_count, raw_imports[-1].details["ts"] if raw_imports else ""


def fetch_remaining_messages(
    context: JobContext, spec: FetchHistoryJob, client: SlackClient, channel: str
) -> None:
    """Fetch and save the messages that are older than those already saved."""
    with context.service.read() as db:
        saved_count, oldest_timestamp = get_fetch_progress(db, spec)
    buffer: list[list[SlackJson]] = []
    try:
        remaining = islice(
            iterate_conversations(client, channel, oldest_timestamp),
            MAX_HISTORY_MESSAGES - saved_count,
        )
        for message_count, conversation in enumerate(remaining, saved_count + 1):
            buffer.append(conversation)
            context.report_progress("Reading the channel", message_count, 0)
            if len(buffer) == SAVE_BATCH_SIZE:
                flush_conversations(context, spec, buffer)
    except PlatformError:
        flush_conversations(context, spec, buffer)
        raise
    flush_conversations(context, spec, buffer)


def flush_conversations(
    context: JobContext, spec: FetchHistoryJob, buffer: list[list[SlackJson]]
) -> None:
    """Save `buffer` as one raw import, and clear it."""
    if buffer:
        details = {"count": len(buffer), "ts": buffer[-1][0]["ts"]}
        data = json.dumps([message for conversation in buffer for message in conversation]).encode()
        with context.begin_leased_transaction() as (db, _):
            db.add(
                RawImport(
                    document_id=spec.document_id, batch=spec.batch_id, details=details, data=data
                )
            )
        buffer.clear()


def refresh_channel_visibility(context: JobContext, client: SlackClient, channel: str) -> None:
    """Update the visibility, as the channel may have become private since the request."""
    channel_info = find_file(client, channel)
    with context.begin_leased_transaction() as (db, job):
        document = db.get_one(StoredDocument, job.document_id)
        update_visibility(db, document, channel_info)
        visibility = get_or_create_visibility(db, document)
        visibility.was_fetched_private = not visibility.public


def save_channel_threads(
    context: JobContext, spec: FetchHistoryJob, client: SlackClient, channel: str
) -> None:
    """Convert the saved messages to threads, delete the raw messages, and enqueue mining."""
    with context.service.read() as db:
        messages = [
            message
            for raw_import in list_raw_imports(db, spec)
            for message in json.loads(raw_import.data)
        ]
        message_count, oldest_timestamp = get_fetch_progress(db, spec)
    try:
        threads = [
            serialize_thread(thread) for thread in build_channel_threads(client, channel, messages)
        ]
    except UnreadableDocument as error:
        raise PermanentJobError(f"The channel's history {error.reason}") from error
    save_threads(context, threads, find_deleted_thread_keys(context, threads, oldest_timestamp))
    remove_outdated_posts(context, spec.document_id)
    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, spec.document_id)
        forum = db.get_one(StoredForum, document.id)
        forum.warnings = (
            [TRUNCATED_HISTORY_WARNING] if message_count == MAX_HISTORY_MESSAGES else []
        )
        delete_raw_imports(db, spec)
        enqueue_mining(db, document)


def find_deleted_thread_keys(
    context: JobContext, fetched_threads: Sequence[SerializedThread], oldest_timestamp: str
) -> list[str]:
    """Return the keys of the stored threads that are missing from `fetched_threads`.

    Threads older than `oldest_timestamp` are excluded: they may only be inaccessible, as on
    Slack's free plan.
    """
    if not oldest_timestamp:
        return []
    absent_keys = set(list_thread_keys(context)) - {thread.key for thread in fetched_threads}
    thread_ids = (thread.id for thread in load_threads(context, sorted(absent_keys)))
    return compute_thread_keys(
        thread_id
        for thread_id in thread_ids
        if float(thread_id.partition("/")[2]) >= float(oldest_timestamp)
    )
