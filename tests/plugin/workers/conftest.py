"""Fixtures for worker tests, which use a two-second lease."""

import pytest
from sqlalchemy import select

from plugin.documents.ingestion import SourceFile, upload_document
from plugin.store.jobs import Job
from tests.service import POLICY


@pytest.fixture
def environment():
    return {"FAQGEN_LEASE_SECONDS": "2"}


@pytest.fixture
def submit_upload(service):
    """A function that uploads a file without running its jobs, and returns the document's id."""

    def upload_text(name="policy.md", text=POLICY, *, via_service=service, **options):
        with via_service.write() as db:
            return upload_document(db, SourceFile(name, text.encode()), "reviewer", **options).id

    return upload_text


@pytest.fixture
def list_jobs(service):
    def query_jobs(**columns):
        with service.read() as db:
            return db.scalars(select(Job).filter_by(**columns).order_by(Job.created_at)).all()

    return query_jobs
