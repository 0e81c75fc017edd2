"""Deletes data that is older than the retention settings. By default it deletes nothing."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from connectors.slack.connector import SlackConnector
from plugin.access.policy import IS_IN_REVIEW
from plugin.audit_log import HAS_ENTRY_TEXT, SYSTEM_ACTOR
from plugin.documents.deletion import delete_document
from plugin.jobs.kinds import AnswerListJob
from plugin.jobs.queue import ACTIVE_JOB_STATUSES
from plugin.service import Service
from plugin.store.base import get_utc_now
from plugin.store.collections import CollectionAuditEvent
from plugin.store.deliveries import Delivery
from plugin.store.documents import DocumentVersion, ModelOutput, StoredDocument
from plugin.store.engine import purge_deleted_text
from plugin.store.entries import AuditEvent, Entry
from plugin.store.full_text import update_document_search_text
from plugin.store.jobs import Job, JobStatus, claim_periodic_task
from plugin.store.questions import EXPIRED_QUESTION, AnswerPart, Query, QueryRecord
from plugin.store.slack import PostedAnswer

logger = logging.getLogger(__name__)

PERIODIC_TASK_NAME = "retention"
INTERVAL_MINUTES = 60
DELETE_BATCH_SIZE = 500  # Rows per transaction.

HAS_ACTIVE_JOB = exists().where(
    Job.document_id == StoredDocument.id, Job.status.in_(ACTIVE_JOB_STATUSES)
)

type Condition = ColumnElement[bool]


def apply_retention_if_due(service: Service) -> None:
    """Apply retention, unless a worker has done so within the last `INTERVAL_MINUTES`."""
    if service.settings.retention_days or service.settings.private_retention_days:
        with service.write() as db:
            if not claim_periodic_task(db, PERIODIC_TASK_NAME, INTERVAL_MINUTES):
                return
        apply_retention(service)


def apply_retention(service: Service) -> None:
    deleted_counts: dict[str, int] = {}
    if days := service.settings.private_retention_days:
        deleted_counts["private documents"] = purge_private_documents(
            service, get_utc_now() - timedelta(days)
        )
    if days := service.settings.retention_days:
        cutoff = get_utc_now() - timedelta(days)
        deleted_counts["questions"] = purge_queries(service, cutoff)
        deleted_counts["failed jobs"] = delete_rows(
            service, Job, build_expired_failure_filter(cutoff)
        )
        deleted_counts["changes"] = purge_audit_events(service, cutoff)
        deleted_counts["versions"] = purge_versions(service, cutoff)
        deleted_counts["model outputs"] = purge_model_outputs(service, cutoff)
    if summary := ", ".join(f"{name}: {count}" for name, count in deleted_counts.items() if count):
        purge_deleted_text(service.engine)
        logger.info("Retention deleted %s.", summary)


def delete_rows(service: Service, table: Any, condition: Condition) -> int:
    """Delete the rows of `table` that match `condition` in batches, and return their count."""
    batch_query = select(table.id).where(condition).limit(DELETE_BATCH_SIZE)
    deleted_count = 0
    while True:
        with service.read() as db:  # A read transaction, so that the scan blocks no writer.
            if not (ids := db.scalars(batch_query).all()):
                return deleted_count
        with service.write() as db:
            db.execute(delete(table).where(table.id.in_(ids)))
        deleted_count += len(ids)


def purge_queries(service: Service, cutoff: datetime) -> int:
    """Delete or redact the queries before `cutoff`, and return their count.

    A query whose answer is posted in Slack loses only its question and its analytics, because its
    citations are what retracts that answer when a source changes.
    """
    is_expired = Query.created_at < cutoff
    is_posted = exists().where(PostedAnswer.query_id == Query.id) & exists().where(
        AnswerPart.query_id == Query.id
    )
    purged_count = delete_rows(service, Query, is_expired & ~is_posted)
    batch_query = select(Query.id).where(is_expired, Query.question != EXPIRED_QUESTION)
    redacted_values = {
        "question": EXPIRED_QUESTION,
        "embedding": b"",
        "cache_key": None,
        "is_restated": False,
        "private": True,
        "is_escalated": False,
    }
    while True:
        with service.write() as db:
            if not (ids := db.scalars(batch_query.limit(DELETE_BATCH_SIZE)).all()):
                return purged_count
            db.execute(delete(QueryRecord).where(QueryRecord.query_id.in_(ids)))
            db.execute(update(Query).where(Query.id.in_(ids)).values(redacted_values))
        purged_count += len(ids)


def purge_each_document(
    service: Service, condition: Condition, purge: Callable[[Session, StoredDocument], int]
) -> int:
    """Call `purge` on each document that matches `condition`, and return the sum of the results.

    `condition` is checked again under the document's lock, since the document may have changed.
    """
    with service.read() as db:
        document_ids = db.scalars(select(StoredDocument.id).where(condition)).all()
    deleted_count = 0
    for document_id in document_ids:
        with service.write() as db:
            document = db.get(StoredDocument, document_id, with_for_update=True)
            if document and db.scalar(
                select(StoredDocument.id).filter_by(id=document_id).where(condition)
            ):
                deleted_count += purge(db, document)
            db.info.pop("deleted_text", None)  # `apply_retention` purges deleted text once.
    return deleted_count


def purge_private_documents(service: Service, cutoff: datetime) -> int:
    """Delete private Slack documents unused since `cutoff`. Reviewers cannot see or delete them."""
    is_recently_posted = exists().where(
        Delivery.document_id == StoredDocument.id, Delivery.updated_at >= cutoff
    )
    recently_cited_ids = (
        select(AnswerPart.document_id).join(Query).where(Query.created_at >= cutoff)
    )
    is_unused = (
        (StoredDocument.updated_at < cutoff)
        & ~is_recently_posted
        & StoredDocument.id.not_in(recently_cited_ids)
        & ~HAS_ACTIVE_JOB
    )

    def purge_document(db: Session, document: StoredDocument) -> int:
        delete_document(db, document)
        return 1

    is_private = (StoredDocument.source == SlackConnector.name) & ~IS_IN_REVIEW
    return purge_each_document(service, is_private & is_unused, purge_document)


def build_expired_failure_filter(cutoff: datetime) -> Condition:
    """Match old failed jobs, except those that a document or question list needs for a retry."""
    is_unreferenced = Job.document_id.is_(None) & (Job.kind != AnswerListJob.kind)
    return (Job.status == JobStatus.FAILED) & (Job.updated_at < cutoff) & is_unreferenced


def purge_audit_events(service: Service, cutoff: datetime) -> int:
    """Delete or redact the audit events before `cutoff`, and return their count.

    A user's event on an entry is redacted and hidden, not deleted, because it marks the entry as
    reviewed.
    """
    is_expired = AuditEvent.created_at < cutoff
    deleted_count = delete_rows(
        service, CollectionAuditEvent, CollectionAuditEvent.created_at < cutoff
    )
    deleted_count += delete_rows(
        service,
        AuditEvent,
        is_expired & (AuditEvent.entry_id.is_(None) | (AuditEvent.actor == SYSTEM_ACTOR)),
    )
    needs_redaction = is_expired & HAS_ENTRY_TEXT

    def redact_events(db: Session, document: StoredDocument) -> int:
        events = db.scalars(
            select(AuditEvent).filter_by(document_id=document.id).where(needs_redaction)
        ).all()
        for event in events:
            # An undoable move marks a manual order, which disables ranking by popularity.
            event.undoable &= event.changes_rank
            event.before = {"rank": event.before.get("rank")}
            event.after = {"rank": event.after.get("rank")}
        return len(events)

    has_expired_events = exists().where(
        AuditEvent.document_id == StoredDocument.id, needs_redaction
    )
    return deleted_count + purge_each_document(service, has_expired_events, redact_events)


def build_superseded_filter(cutoff: datetime) -> Condition:
    """Match a document's versions that were replaced before `cutoff` and are no longer needed."""
    current, successor = aliased(DocumentVersion), aliased(DocumentVersion)
    is_replaced = exists().where(
        current.id == StoredDocument.version_id,
        successor.document_id == DocumentVersion.document_id,
        successor.number.between(DocumentVersion.number + 1, current.number),
        successor.created_at < cutoff,
    )
    is_cited = exists().where(
        Entry.document_id == DocumentVersion.document_id,
        DocumentVersion.id.in_((Entry.version_id, Entry.baseline_version_id)),
    )
    is_needed_for_undo = exists().where(
        AuditEvent.document_id == DocumentVersion.document_id,
        AuditEvent.undoable,
        AuditEvent.before["version_id"].as_string() == DocumentVersion.id,
    )
    # A merged upload keeps its `created_at`, so only `replaced_at` dates the replacement. Its undo
    # needs the version that stores `undo_state`, and every version whose id occurs in that state.
    replacement = aliased(DocumentVersion)
    is_needed_for_replacement_undo = exists().where(
        replacement.document_id == DocumentVersion.document_id,
        replacement.replaced_at >= cutoff,
        (replacement.id == DocumentVersion.id)
        | cast(replacement.undo_state, Text).contains(DocumentVersion.id),
    )
    return (
        (DocumentVersion.document_id == StoredDocument.id)
        & DocumentVersion.id.is_distinct_from(StoredDocument.drafted_version_id)
        & is_replaced.correlate(DocumentVersion, StoredDocument)
        & ~is_cited
        & ~is_needed_for_undo
        & ~is_needed_for_replacement_undo
    )


def purge_versions(service: Service, cutoff: datetime) -> int:
    is_superseded = build_superseded_filter(cutoff)
    with service.write() as db:  # An undo state has entry text, so it expires like an event.
        statement = update(DocumentVersion).where(DocumentVersion.replaced_at < cutoff)
        db.execute(statement.values(replaced_at=None, undo_state=None))

    def delete_versions(db: Session, document: StoredDocument) -> int:
        version_ids = db.scalars(
            select(DocumentVersion.id).where(is_superseded, StoredDocument.id == document.id)
        ).all()
        db.execute(delete(DocumentVersion).where(DocumentVersion.id.in_(version_ids)))
        # Cached outputs contain the versions' text, and the search index has their file names.
        db.execute(delete(ModelOutput).filter_by(document_id=document.id))
        update_document_search_text(db.connection(), document.id)
        return len(version_ids)

    has_unfinished_job = exists().where(
        Job.document_id == StoredDocument.id, Job.status != JobStatus.DONE
    )
    has_superseded_version = exists(
        select(DocumentVersion.id).where(is_superseded).correlate(StoredDocument)
    )
    return purge_each_document(
        service, has_superseded_version & ~has_unfinished_job, delete_versions
    )


def purge_model_outputs(service: Service, cutoff: datetime) -> int:
    idle_document_ids = select(StoredDocument.id).where(
        StoredDocument.updated_at < cutoff, ~HAS_ACTIVE_JOB
    )
    return delete_rows(service, ModelOutput, ModelOutput.document_id.in_(idle_document_ids))
