"""The retention settings."""

from dataclasses import replace
from datetime import timedelta

from sqlalchemy import func, select

from plugin.access.policy import Viewer
from plugin.documents.ingestion import SourceFile, add_version
from plugin.maintenance import retention
from plugin.maintenance.retention import apply_retention
from plugin.qa.analytics.popularity import is_manually_ordered
from plugin.qa.answer_cache import build_query
from plugin.store.base import get_utc_now
from plugin.store.documents import ModelOutput, StoredDocument
from plugin.store.jobs import Job, JobStatus, QueueName
from plugin.store.queries import list_versions
from plugin.store.questions import Query
from tests.service import POLICY, enqueue_raw_job, on_both_databases


@on_both_databases
def test_retention_deletes_only_expired_unreferenced_data(
    service,
    add_document,
    run_jobs,
    load_document,
    api_client,
    reviewer_client,
    tmp_path,
    monkeypatch,
):
    def upload_price_change(price):
        with service.write() as db:
            file = SourceFile("policy.md", POLICY.replace("$40", price).encode())
            add_version(db, db.get(StoredDocument, policy_id), file, "reviewer")
        run_jobs()

    def apply_and_summarize(*, elapsed_days, **settings):
        monkeypatch.setattr(
            retention, "get_utc_now", lambda: get_utc_now() + timedelta(elapsed_days)
        )
        apply_retention(replace(service, settings=service.settings.model_copy(update=settings)))
        with service.read() as db:
            failed_job_count = select(func.count()).where(Job.status == JobStatus.FAILED)
            return {
                "versions": [version.number for version in list_versions(db, policy_id)],
                "documents": set(db.scalars(select(StoredDocument.id))),
                "questions": db.scalar(select(func.count(Query.id))),
                "outputs": bool(db.scalar(select(func.count(ModelOutput.id)))),
                "failed": db.scalar(failed_job_count),
            }

    policy_id, broken_id = add_document(), add_document(b"%PDF-1.7", "broken.pdf")
    parking_entry = load_document(policy_id).find_entry("$40")
    for change in ({"question": "Is xyloedit paid?"}, {"question": "Is parking paid?"}):
        api_client.patch(f"/api/v1/faqs/{parking_entry.id}", json=change | {"status": "approved"})
    api_client.patch(
        f"/api/v1/faqs/{parking_entry.id}", json={"rank": 2 if parking_entry.rank == 1 else 1}
    )
    upload_price_change("$45")
    upload_price_change("$50")
    with service.write() as db:
        db.add(build_query("Is xyloasked allowed?", Viewer("reviewer"), private=True))
        enqueue_raw_job(db, "fetch", QueueName.QUICK, "page", {}).status = JobStatus.FAILED
        db.add(
            private_document := StoredDocument(title="xyloprivate", source="slack", owner="asker")
        )
        db.add(
            shared_document := StoredDocument(
                title="Shared", source="slack", owner="asker", in_review=True
            )
        )

    initial_state = apply_and_summarize(elapsed_days=5000)
    assert (
        initial_state["versions"] == [3, 2, 1] and private_document.id in initial_state["documents"]
    )
    assert (
        apply_and_summarize(elapsed_days=29, retention_days=30, private_retention_days=30)
        == initial_state
    )
    assert apply_and_summarize(elapsed_days=31, retention_days=30) == initial_state | {
        "versions": [3, 1],  # The stale entry cites version 1.
        "questions": 0,
        "outputs": False,
        "failed": 1,
    }
    assert apply_and_summarize(elapsed_days=31, private_retention_days=30)["documents"] == {
        policy_id,
        broken_id,
        shared_document.id,
    }
    assert not any(b"xylo" in file.read_bytes() for file in tmp_path.glob("test.db*"))

    with service.read() as db:
        assert is_manually_ordered(db, db.get(StoredDocument, policy_id))
    for page in (
        reviewer_client.get("/admin/history"),
        api_client.get(f"/api/v1/documents/{policy_id}/history"),
    ):
        assert page.status_code == 200 and "xylo" not in page.text
    upload_price_change("$40")
    assert (
        load_document(policy_id).status == "done"
        and load_document(policy_id).find_entry("$40").status == "approved"
    )
