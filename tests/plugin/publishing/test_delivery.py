"""Delivery of a document's FAQ to a platform through the outbox."""

from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from sqlalchemy import select

from connectors.contract import PlatformError
from plugin.documents import parsing
from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile, add_version
from plugin.documents.status import set_withdrawn
from plugin.errors import ConflictError
from plugin.outbox.deliveries import get_or_create_delivery, list_document_deliveries
from plugin.publishing.actions import publish_document
from plugin.store.base import get_utc_now
from plugin.store.deliveries import Delivery
from plugin.store.jobs import Job, QueueName
from tests.plugin.entry_helpers import APPROVED, POLICY_WITH_14_DAYS, REJECTED, STALE
from tests.service import POLICY, on_both_databases


@dataclass
class FakePlatform:
    """An in-memory platform with one target."""

    answers: str = ""
    receipt: dict = field(default_factory=dict)
    pending_errors: list = field(default_factory=list)

    def post(self, posting, save_receipt):
        if self.pending_errors:
            raise self.pending_errors.pop()
        self.answers = " ".join(entry.faq.answer for entry in posting.entries)
        self.receipt = posting.receipt
        save_receipt({"message": 7})


@pytest.fixture
def platform(service, apply_to_policy, edit_matching_entry, run_jobs):
    """A fake platform on which the expense claims entry is published."""
    platform = service.platforms["board"] = FakePlatform()
    apply_to_policy(get_or_create_delivery, "board", "hall", {})
    edit_matching_entry("30 days", status=APPROVED)
    run_jobs()
    assert "30 days" in platform.answers
    return platform


def test_publishing_a_document_without_a_target_is_rejected(apply_to_policy):
    with pytest.raises(ConflictError, match="no page or channel"):
        apply_to_policy(publish_document)


@on_both_databases
def test_only_approved_entries_are_published_and_stale_ones_are_removed(
    platform, edit_matching_entry, run_jobs, upload_revision
):
    edit_matching_entry("$40", status=REJECTED)
    run_jobs()
    assert "$40" not in platform.answers and "five days" not in platform.answers
    assert platform.receipt == {"message": 7}
    edit_matching_entry("five days", status=APPROVED)
    upload_revision(POLICY_WITH_14_DAYS, queue_names=[QueueName.READ, QueueName.QUICK])
    assert "five days" in platform.answers and "claims" not in platform.answers


def test_published_draft_becomes_stale(
    service, platform, apply_to_policy, run_jobs, upload_revision
):
    with service.write() as db:
        db.scalars(select(Delivery)).one().with_drafts = True
    apply_to_policy(publish_document)
    run_jobs()
    assert "$40" in platform.answers
    assert upload_revision(POLICY.replace("$40", "$50")).find_entry("$40").status is STALE
    assert "Parking" not in platform.answers


def test_retry_after_from_the_platform_is_respected(
    service, platform, apply_to_policy, edit_matching_entry, run_jobs
):
    platform.pending_errors.append(PlatformError("Too many requests.", retry_after=600))
    edit_matching_entry("$40", status=APPROVED)
    run_jobs()
    apply_to_policy(publish_document)
    with service.read() as db:
        job = db.scalars(select(Job).filter_by(status="queued")).one()
    assert job.run_after > get_utc_now() + timedelta(seconds=500) and "$40" not in platform.answers
    run_jobs(include_retries=True)
    assert (
        "$40" in platform.answers
        and apply_to_policy(list_document_deliveries)[0].status == "delivered"
    )


@on_both_databases
def test_failed_delivery_shows_its_error_until_it_is_retried(
    platform, apply_to_policy, edit_matching_entry, run_jobs
):
    platform.pending_errors.append(PlatformError("The board is locked.", permanent=True))
    edit_matching_entry("$40", status=APPROVED)
    run_jobs(include_retries=True)
    (delivery,) = apply_to_policy(list_document_deliveries)
    assert (delivery.status, delivery.error) == ("failed", "The board is locked.")
    assert apply_to_policy(publish_document) == 2
    run_jobs()
    (delivery,) = apply_to_policy(list_document_deliveries)
    assert (delivery.status, delivery.error) == ("delivered", None) and "$40" in platform.answers


def test_withdrawing_unpublishes_the_faq_and_restoring_republishes_it(
    platform, apply_to_policy, run_jobs
):
    apply_to_policy(set_withdrawn, True, "admin")
    run_jobs()
    assert not platform.answers
    with pytest.raises(ConflictError, match="withdrawn"):
        apply_to_policy(publish_document)
    apply_to_policy(set_withdrawn, False, "admin")
    run_jobs()
    assert "30 days" in platform.answers


@pytest.mark.parametrize("failure", ["unreadable", "crash"])
def test_faq_is_unpublished_while_its_source_page_is_unreadable(
    platform, apply_to_policy, run_jobs, monkeypatch, failure
):
    apply_to_policy(lambda db, document: setattr(document, "source", "board"))
    if failure == "crash":
        monkeypatch.delattr(parsing, "read_isolated")
    apply_to_policy(add_version, SourceFile("page.pdf", b"no PDF"), "board")
    run_jobs(include_retries=True)
    assert not platform.answers
    apply_to_policy(add_version, SourceFile("policy.md", POLICY.encode()), "board")
    run_jobs()
    assert "30 days" in platform.answers


@on_both_databases
def test_deleting_a_document_unpublishes_its_faq(service, platform, apply_to_policy, run_jobs):
    apply_to_policy(delete_document)
    run_jobs()
    assert not platform.answers
    with service.read() as db:
        assert not db.scalars(select(Delivery)).all()
