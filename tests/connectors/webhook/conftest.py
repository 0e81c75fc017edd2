import itertools
import json
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from werkzeug import Request, Response

from tests.connectors.mock_server import serve_wsgi_app

SECRET = "whsec_" + "dGhlIGtleSBvZiB0aGUgdGVzdHMsIDMyIGJ5dGVzISE="
MESSAGE_COUNTER = itertools.count()


class CallbackReceiver:
    """A mock CMS callback that verifies signatures and deduplicates messages by id."""

    def __init__(self):
        self.attempts = []  # (message id, message) for every authenticated request
        self.messages = {}  # the applied messages, by id
        self.scripted_responses = []  # returned in order; 204 once they are used up
        self.unexpected_paths = []

    @Request.application
    def __call__(self, request):
        if (request.method, request.full_path) != ("POST", "/faqs?site=1"):
            self.unexpected_paths.append(request.full_path)
            return Response(status=404)
        if request.mimetype != "application/json" or "Authorization" in request.headers:
            return Response(status=400)
        try:
            message = Webhook(SECRET).verify(request.get_data(), dict(request.headers))
        except WebhookVerificationError:
            return Response(status=401)
        self.attempts.append((request.headers["webhook-id"], message))
        response = (
            self.scripted_responses.pop(0) if self.scripted_responses else Response(status=204)
        )
        # A 504 simulates a message that was applied although its response was lost.
        if response.status_code in (204, 504):
            self.messages.setdefault(request.headers["webhook-id"], message)
        return response

    @property
    def faqs(self):
        updates = [
            message for message in self.messages.values() if message["type"] == "faq.updated"
        ]
        return updates[-1]["data"]["faqs"] if updates else []


@pytest.fixture
def receiver():
    receiver = CallbackReceiver()
    with serve_wsgi_app(receiver) as receiver.url:
        yield receiver


@pytest.fixture
def environment(receiver):
    callback_url = f"{receiver.url}/faqs?site=1"
    return {"FAQGEN_GENERIC_WEBHOOK_SECRET": SECRET, "FAQGEN_GENERIC_URL": callback_url}


@pytest.fixture
def post_event(client):
    def post_signed_event(body, *, message_id=None, secret=SECRET, sent_at=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        message_id = message_id or f"msg_{next(MESSAGE_COUNTER)}"
        sent_at = sent_at or datetime.now(UTC)
        headers = {
            "webhook-id": message_id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": Webhook(secret).sign(message_id, sent_at, body),
        }
        return client.post("/webhooks/generic", data=body, headers=headers)

    return post_signed_event


@pytest.fixture
def send_page_event(post_event):
    def send_event(event_type="page.published", *, occurred_at=None, event_id=None, **data):
        timestamp = (occurred_at or datetime.now(UTC)).isoformat()
        body = {"type": event_type, "timestamp": timestamp, "data": {"id": "7", **data}}
        assert post_event(body, message_id=event_id).status_code == 202

    return send_event
