"""Compare the changes that were sent with the database and with the published FAQs."""

import re
from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from benchmarks.faults.documents import DELETED, PlatformDriver, SyntheticDocument, format_deadline
from plugin.outbox.deliveries import list_document_deliveries
from plugin.store.documents import DocumentVersion, Status, StoredDocument
from plugin.store.jobs import Job, JobStatus
from plugin.store.queries import list_entries


class Outcome(StrEnum):
    DONE = "Done"
    WITHDRAWN = "Withdrawn"
    FAILED = "Failed with a reason"
    LOST = "Lost"
    DUPLICATED = "Stored or posted twice"
    OUTDATED = "Not the newest FAQ"


def verify_document(
    db: Session,
    platform: PlatformDriver,
    synthetic_document: SyntheticDocument,
    latest_day_count: int,
) -> tuple[Outcome, str]:
    """Return the outcome for `synthetic_document`, and a description of the problem, if any."""
    source_id = platform.get_source_id(synthetic_document)
    published_faqs = platform.list_published_faqs(synthetic_document)
    matches_file_name = StoredDocument.id.in_(
        select(DocumentVersion.document_id).filter_by(file_name=f"{synthetic_document.name}.md")
    )
    condition = StoredDocument.source_id == source_id if source_id else matches_file_name
    documents = db.scalars(
        select(StoredDocument).filter_by(source=synthetic_document.platform).where(condition)
    ).all()
    if len(documents) > 1 or len(published_faqs or ()) > 1:
        return (
            Outcome.DUPLICATED,
            f"{len(documents)} documents, and on the platform {published_faqs}",
        )
    if reason := find_failure_reason(
        db, documents, f"fetch:{synthetic_document.platform}:{source_id}"
    ):
        return Outcome.FAILED, reason
    if latest_day_count == DELETED:
        if published_faqs or any(document.status is not Status.WITHDRAWN for document in documents):
            return Outcome.OUTDATED, f"The page was deleted, but not withdrawn: {published_faqs}"
        return Outcome.WITHDRAWN, ""
    if not documents:
        return Outcome.LOST, "There is no document."
    return verify_faq(db, documents[0], published_faqs, latest_day_count)


def find_failure_reason(
    db: Session, documents: Sequence[StoredDocument], fetch_lock_key: str
) -> str | None:
    """Return the error that the review page or the status page would show, if any."""
    reasons = [
        db.scalar(select(Job.error).filter_by(lock_key=fetch_lock_key, status=JobStatus.FAILED))
    ]
    for document in documents:
        reasons += [document.error] if document.status is Status.FAILED else []
        reasons += [
            delivery.error
            for delivery in list_document_deliveries(db, document)
            if delivery.status == "failed"
        ]
    return next(filter(None, reasons), None)


def verify_faq(
    db: Session, document: StoredDocument, published_faqs: list[str] | None, latest_day_count: int
) -> tuple[Outcome, str]:
    if document.status is not Status.DONE or not document.version:
        return Outcome.LOST, f"The document status is {document.status}."
    if format_deadline(latest_day_count) not in document.version.text:
        return Outcome.LOST, f"The current version lacks “{format_deadline(latest_day_count)}”."
    current_entries = [entry for entry in list_entries(db, document.id) if entry.status != "stale"]
    expected_texts = [text for entry in current_entries for text in (entry.question, entry.answer)]
    actual_text = " ".join(expected_texts if published_faqs is None else published_faqs)
    # A published entry whose cited deadline has changed stays unpublished until it is reviewed.
    has_stale_entry = len(current_entries) < len(list_entries(db, document.id))
    deadlines = set(re.findall(r"within \d+ days", actual_text))
    if deadlines != {format_deadline(latest_day_count)} and (deadlines or not has_stale_entry):
        return (
            Outcome.OUTDATED,
            f"Expected only “{format_deadline(latest_day_count)}”: {actual_text!r}",
        )
    if missing := [
        text
        for text in expected_texts
        if strip_non_word_characters(text) not in strip_non_word_characters(actual_text)
    ]:
        return Outcome.OUTDATED, f"The FAQ lacks {missing}: {actual_text!r}"
    return Outcome.DONE, ""


def strip_non_word_characters(text: str) -> str:
    """Remove punctuation and spaces, because WordPress converts quotes to curly quotes."""
    return re.sub(r"\W", "", text)
