"""The periodic Slack digest of entries that need review."""

import json

import pytest
from sqlalchemy import update

from plugin.documents.ingestion import SourceFile, add_version
from plugin.integrations.slack import digest
from plugin.store.documents import StoredDocument
from plugin.store.jobs import PeriodicTask
from plugin.workers.process import schedule_periodic_tasks
from tests.connectors.slack.mock_workspace import PUBLIC, serve_mock_workspace
from tests.service import POLICY, on_both_databases


@pytest.fixture
def slack():
    with serve_mock_workspace() as slack:
        yield slack


@pytest.fixture
def environment(slack):
    overrides = {"FAQGEN_SLACK_NOTICE_CHANNEL": "general", "FAQGEN_URL": "https://faq.example"}
    return slack.environment | overrides


@pytest.fixture
def trigger_digest(service, slack, run_jobs):
    """Return a function that makes the digest due, runs it, and returns the posted messages."""

    def send_due_digest():
        slack.messages.clear()
        with service.write() as db:
            db.execute(update(PeriodicTask).values(scheduled_at=None))
        schedule_periodic_tasks(service)
        run_jobs()
        return [json.dumps(message) for message in slack.list_bot_messages(PUBLIC)]

    return send_due_digest


@on_both_databases
def test_digest_reports_new_and_stale_entries_in_review_once(
    trigger_digest, add_document, service, load_document, api_client, run_jobs
):
    assert trigger_digest() == []
    first_id, second_id, private_id = (
        add_document(name=f"{name}.md") for name in ("first", "second", "private")
    )
    with service.write() as db:
        db.get_one(StoredDocument, private_id).in_review = False
    (message,) = trigger_digest()
    assert all(
        f"https://faq.example/admin/documents/{document_id}" in message
        for document_id in (first_id, second_id)
    )
    assert private_id not in message and "30 days" not in message
    assert trigger_digest() == []

    api_client.patch(
        f"/api/v1/faqs/{load_document(first_id).find_entry('30 days').id}",
        json={"status": "approved"},
    )
    with service.write() as db:
        edited = SourceFile("first.md", POLICY.replace("30 days", "45 days").encode())
        add_version(db, db.get_one(StoredDocument, first_id), edited, "reviewer")
    run_jobs()
    (message,) = trigger_digest()
    assert first_id in message and "1 stale" in message and second_id not in message


def test_digest_is_truncated_to_max_link_count(trigger_digest, add_document, monkeypatch):
    monkeypatch.setattr(digest, "MAX_LINK_COUNT", 1)
    document_ids = [add_document(name=f"{name}.md") for name in ("first", "second")]
    (message,) = trigger_digest()
    assert sum(document_id in message for document_id in document_ids) == 1 and "1 more" in message
