"""Uploading documents."""

from concurrent.futures import ThreadPoolExecutor

from plugin.documents.ingestion import SourceFile, upload_document
from tests.service import POLICY, on_both_databases

pytestmark = on_both_databases


def test_concurrent_identical_uploads_create_one_document(service):
    def upload_policy(_):
        with service.write() as db:
            return upload_document(db, SourceFile("policy.md", POLICY.encode()), "reviewer").id

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(upload_policy, range(4)))) == 1
