"""Tests of `/metrics` and `/readyz`."""

from dataclasses import replace
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import create_engine, text

from plugin.access.policy import Viewer
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.qa.answer_cache import build_query
from plugin.service import create_redis_client
from plugin.store.base import get_utc_now
from plugin.store.deliveries import Delivery, DeliveryStatus
from plugin.store.jobs import JobStatus, QueueName, WorkerHeartbeat
from plugin.web.app import create_app
from tests.service import enqueue_raw_job, on_both_databases

METRICS_TOKEN = "token-of-the-scraper"


@on_both_databases
@pytest.mark.parametrize("environment", [{"FAQGEN_METRICS_TOKEN": METRICS_TOKEN}])
def test_metrics_cover_the_whole_service_and_require_the_metrics_token(service, client, api_client):
    with service.write() as db:
        upload_document(db, SourceFile("salaries.txt", b"Salaries rise."), "reviewer")
        enqueue_raw_job(db, "fetch", QueueName.QUICK, "old", {}, delay_seconds=-600)
        enqueue_raw_job(db, "fetch", QueueName.QUICK, "later", {}, delay_seconds=600)
        enqueue_raw_job(db, "fetch", QueueName.QUICK, "failed", {}).status = JobStatus.FAILED
        db.add(Delivery(platform="slack", key="", target={}, status=DeliveryStatus.FAILED))
        db.add(WorkerHeartbeat(name="alive", kind="light", activity="", seen_at=get_utc_now()))
        db.add(
            WorkerHeartbeat(
                name="dead", kind="heavy", activity="", seen_at=get_utc_now() - timedelta(hours=1)
            )
        )
        for answered in (True, True, False, None):
            db.add(query := build_query("Do salaries rise?", Viewer("reviewer"), private=True))
            query.answered = answered

    assert client.get("/metrics").status_code == api_client.get("/metrics").status_code == 401
    exposition = client.get("/metrics", headers={"Authorization": f"Bearer {METRICS_TOKEN}"}).text
    samples = {
        " ".join([sample.name.removeprefix("faqgen_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.value
    }
    assert samples.pop("oldest_wait_seconds quick") - samples.pop("oldest_wait_seconds read") > 500
    assert samples == {
        "jobs_waiting read": 1,
        "jobs_waiting quick": 1,
        "jobs_postponed quick": 1,
        "jobs_last_hour failed": 1,
        "documents queued": 1,
        "deliveries_failed slack": 1,
        "workers light ready": 1,
        "questions_last_hour answered": 2,
        "questions_last_hour declined": 1,
    }


def test_readiness_tolerates_redis_outage_but_requires_a_migrated_database(service, tmp_path):
    app = create_app(service)

    def get_readiness(**changes):
        app.extensions["service"] = replace(service, **changes)
        response = app.test_client().get("/readyz")
        return response.status_code, {
            key: value for key, value in response.json.items() if value != "ok"
        }

    assert app.test_client().get("/metrics").status_code == 404
    assert get_readiness() == (200, {})
    unreachable_redis = create_redis_client(f"unix://{tmp_path}/none.sock")
    assert get_readiness(redis=unreachable_redis) == (200, {"status": "degraded", "redis": "down"})
    assert get_readiness(engine=create_engine(f"sqlite:///{tmp_path}/no/such.db")) == (
        503,
        {"status": "unavailable", "database": "down", "migration": "unknown"},
    )
    with service.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert get_readiness() == (503, {"status": "unavailable", "migration": "different"})
