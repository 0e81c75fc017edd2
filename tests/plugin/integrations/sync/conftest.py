"""Fixtures that synchronise the service with an in-memory wiki."""

import pytest
from sqlalchemy import select

from plugin.integrations.sync.planner import enqueue_site_sync
from plugin.store.documents import StoredDocument
from plugin.store.jobs import QueueName
from tests.plugin.integrations.sync.fake_wiki import FakeWiki


@pytest.fixture
def wiki(monkeypatch):
    wiki = FakeWiki()
    monkeypatch.setattr("plugin.service.load_configured_platforms", lambda: {wiki.name: wiki})
    return wiki


@pytest.fixture
def environment(wiki):
    """Override the shared fixture, so that `wiki` is installed before the service opens."""
    return {}


@pytest.fixture
def send_page_event(client, run_jobs):
    def send_event(page_id, **options):
        assert client.post("/webhooks/wiki", data=page_id).status_code == 202
        run_jobs(**options)

    return send_event


@pytest.fixture
def run_sync(service, run_jobs):
    def sync_site(queue_names=tuple(QueueName)):
        with service.write() as db:
            enqueue_site_sync(db, "wiki")
        run_jobs(queue_names=queue_names)

    return sync_site


@pytest.fixture
def load_page_document(service, load_document):
    """Return a function that loads the document with `source_id`, or returns None."""

    def load_by_source_id(source_id):
        with service.read() as db:
            document_id = db.scalar(select(StoredDocument.id).filter_by(source_id=source_id))
        return document_id and load_document(document_id)

    return load_by_source_id


@pytest.fixture
def approve_entry(load_page_document, api_client, run_jobs):
    def approve_matching_entry(source_id, answer_fragment):
        path = f"/api/v1/faqs/{load_page_document(source_id).find_entry(answer_fragment).id}"
        assert api_client.patch(path, json={"status": "approved"}).status_code == 200
        run_jobs()

    return approve_matching_entry
