"""Endpoint verification, and the callbacks that a reviewer requests with "Publish now"."""

import pytest
from standardwebhooks import Webhook
from werkzeug import Response

from plugin.store.jobs import QueueName
from tests.connectors.webhook.conftest import SECRET


@pytest.fixture
def publish_now(send_page_event, run_jobs, api_client):
    """Store a page, and return a function that publishes it and returns the delivery status."""
    send_page_event(content="<p>Parking permits cost $40 a month.</p>")
    run_jobs(queue_names=[QueueName.QUICK, QueueName.READ])
    (document,) = api_client.get("/api/v1/documents").json["documents"]
    path = f"/api/v1/documents/{document['id']}"

    def publish_and_get_status():
        assert api_client.post(f"{path}/publish").status_code == 202
        run_jobs(queue_names=[QueueName.QUICK], include_retries=True)
        return api_client.get(f"{path}/deliveries").json["deliveries"][0]["status"]

    return publish_and_get_status


def test_endpoint_verification_is_answered(client):
    response = client.post("/webhooks/generic", headers={"Webhook-Challenge": "a challenge"})
    assert response.status_code == 204
    Webhook(SECRET).verify_endpoint_verification_response(
        "a challenge", response.headers["webhook-challenge-response"]
    )


def test_publish_now_sends_a_new_message_although_nothing_changed(publish_now, receiver):
    assert publish_now() == "delivered" and len(receiver.messages) == 1
    receiver.scripted_responses = [Response(status=504)]
    assert publish_now() == "delivered"
    assert (len(receiver.messages), len(receiver.attempts)) == (2, 3)


def test_publish_now_retries_a_callback_url_that_answered_410(publish_now, receiver):
    receiver.scripted_responses = [Response(status=410)]
    assert [publish_now(), publish_now()] == ["failed", "delivered"]


def test_share_panel_does_not_call_an_empty_faq_delivered(publish_now, api_client, reviewer_client):
    publish_now()
    (document,) = api_client.get("/api/v1/documents").json["documents"]
    page = reviewer_client.get(f"/admin/documents/{document['id']}").text
    assert "Nothing posted" in page and "Delivered" not in page
