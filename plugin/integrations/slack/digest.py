"""Posts a periodic Slack message that lists the documents with new or stale entries."""

from collections import Counter
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session

from connectors.slack.connector import SlackConnector
from plugin.access.policy import IS_IN_REVIEW
from plugin.jobs.context import JobContext, PermanentJobError, delete_previous_failures
from plugin.jobs.kinds import SendDigestJob
from plugin.service import Service
from plugin.store.base import get_utc_now
from plugin.store.documents import StoredDocument
from plugin.store.entries import AuditEvent, Entry, EntryStatus
from plugin.store.jobs import lock_periodic_task

DIGEST_TASK_NAME = "digest"
# These limits keep the digest within one Slack message.
MAX_LINK_COUNT = 15
MAX_TITLE_LENGTH = 60


def get_digest_connector(service: Service) -> SlackConnector | None:
    """Return the Slack connector if a notice channel is configured."""
    slack = service.platforms.get(SlackConnector.name)
    return slack if isinstance(slack, SlackConnector) and slack.notice_channel else None


def send_digest(context: JobContext, _spec: SendDigestJob) -> None:
    delete_previous_failures(context)
    slack, settings = get_digest_connector(context.service), context.service.settings
    if slack is None or not settings.url:
        raise PermanentJobError(
            "The digest needs FAQGEN_URL and FAQGEN_SLACK_NOTICE_CHANNEL. Set both."
        )
    with context.service.write() as db:
        periodic_task, period_end = lock_periodic_task(db, DIGEST_TASK_NAME), get_utc_now()
        if periodic_task.completed_at is None:
            # Save the first period's start, so that the next digest covers it if this job fails.
            periodic_task.completed_at = period_end - timedelta(minutes=settings.digest_minutes)
        items = list_digest_items(db, periodic_task.completed_at, period_end)
    links = [
        (label, f"{settings.url}/admin/documents/{document_id}")
        for document_id, label in items[:MAX_LINK_COUNT]
    ]
    if len(items) > MAX_LINK_COUNT:
        links.append((f"{len(items) - MAX_LINK_COUNT:,} more", f"{settings.url}/admin"))
    if items:
        sentence_start = "1 document has" if len(items) == 1 else f"{len(items):,} documents have"
        slack.post_notice(f"{sentence_start} FAQs to review.", links)
    with context.begin_final_transaction() as db:
        lock_periodic_task(db, DIGEST_TASK_NAME).completed_at = period_end


def list_digest_items(db: Session, start: datetime, end: datetime) -> list[tuple[str, str]]:
    """Return the id and label of each document with entries that became stale or were drafted.

    Documents with the most stale entries come first. Entries that have been reviewed are omitted.
    """
    became_stale = exists().where(
        AuditEvent.entry_id == Entry.id,
        AuditEvent.created_at.between(start, end),
        AuditEvent.after["status"].as_string() == EntryStatus.STALE.value,
    )
    stale_counts = count_entries_by_document(db, EntryStatus.STALE, became_stale)
    draft_counts = count_entries_by_document(
        db, EntryStatus.DRAFT, Entry.created_at.between(start, end)
    )
    items = []
    for document in sorted(
        stale_counts | draft_counts,
        key=lambda candidate: (-stale_counts[candidate], candidate.title),
    ):
        counts = ((stale_counts[document], "stale"), (draft_counts[document], "new"))
        title = document.title[:MAX_TITLE_LENGTH] + "…" * (len(document.title) > MAX_TITLE_LENGTH)
        summary = ", ".join(f"{count} {label}" for count, label in counts if count)
        items.append((document.id, f"{title}: {summary}"))
    return items


def count_entries_by_document(
    db: Session, status: EntryStatus, period_filter: ColumnElement[bool]
) -> Counter[StoredDocument]:
    rows = db.execute(
        select(StoredDocument, func.count())
        .join(Entry)
        .where(
            IS_IN_REVIEW,
            ~StoredDocument.withdrawn,
            Entry.status == status,
            period_filter,
        )
        .group_by(StoredDocument.id)
    )
    return Counter({document: count for document, count in rows})  # noqa: C416
