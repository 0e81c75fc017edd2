"""An in-process web application with every webhook enabled, and a client that signs requests."""

import hmac
import os
import socket
import tempfile
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from unittest import mock

from flask.testing import FlaskClient
from werkzeug.test import TestResponse

from plugin.service import open_service
from plugin.settings import Settings
from plugin.web.app import create_app

SECRET = "a-secret-for-bad-input-alone"
JSON_CONTENT_TYPE = "application/json"


def compute_signature(message: bytes) -> bytes:
    return hmac.digest(SECRET.encode(), message, "sha256")


@dataclass(frozen=True)
class SignedClient:
    """Signs each request correctly, so that its body reaches the parsing code."""

    client: FlaskClient

    def post(self, path: str, body: bytes, content_type: str = JSON_CONTENT_TYPE) -> TestResponse:
        timestamp = str(int(time.time()))
        body_signature = compute_signature(body).hex()
        headers = {"Authorization": f"Bearer {SECRET}"}
        if "generic" in path:
            signature = b64encode(
                compute_signature(f"{body_signature}.{timestamp}.".encode() + body)
            ).decode()
            headers = {"Webhook-Id": body_signature, "Webhook-Timestamp": timestamp}
            headers["Webhook-Signature"] = f"v1,{signature}"
        elif "confluence" in path:
            headers = {"X-Hub-Signature": f"sha256={body_signature}"}
        elif "wordpress" in path:
            signature = compute_signature(f"{timestamp}.".encode() + body).hex()
            headers = {"X-Faqgen-Timestamp": timestamp, "X-Faqgen-Signature": signature}
        elif "slack" in path:
            signature = compute_signature(f"v0:{timestamp}:".encode() + body).hex()
            headers = {
                "X-Slack-Request-Timestamp": timestamp,
                "X-Slack-Signature": f"v0={signature}",
            }
        return self.client.post(path, data=body, headers=headers, content_type=content_type)

    def upload_file(self, path: str, data: bytes) -> TestResponse:
        part_header = (
            b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
        )
        body = b"".join((part_header, data, b"\r\n--x--\r\n"))
        return self.post(path, body, "multipart/form-data; boundary=x")


@contextmanager
def open_signed_client() -> Iterator[SignedClient]:
    """Yield a client for a new application, which has no workers and no Redis.

    Every platform URL is a reserved loopback port that refuses connections.
    """
    with (
        tempfile.TemporaryDirectory() as data_directory,
        chdir(data_directory),
        socket.socket() as reserved_socket,
    ):
        reserved_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/"
        setting_prefixes = ("FAQGEN_", "SLACK_")
        settings = {
            **{
                name: value
                for name, value in os.environ.items()
                if not name.startswith(setting_prefixes)
            },
            "NO_PROXY": "127.0.0.1",
            "FAQGEN_HOME": data_directory,
            "FAQGEN_API_TOKEN": SECRET,
            "FAQGEN_GENERIC_WEBHOOK_SECRET": f"whsec_{b64encode(SECRET.encode()).decode()}",
            "FAQGEN_SLACK_API_URL": url,
            "SLACK_BOT_TOKEN": "xoxb-none",
            "SLACK_SIGNING_SECRET": SECRET,
            "FAQGEN_WORDPRESS_USER": "editor",
            "FAQGEN_CONFLUENCE_MEDIA_URL": url,
        }
        for prefix in ("FAQGEN_CONFLUENCE", "FAQGEN_WORDPRESS"):
            settings |= {f"{prefix}_URL": url, f"{prefix}_TOKEN": "none"}
            settings[f"{prefix}_WEBHOOK_SECRET"] = SECRET
        with mock.patch.dict(os.environ, settings, clear=True):
            service = open_service(Settings())
            app = create_app(service)
        app.testing = True  # propagate exceptions instead of returning 500
        service.engine.dispose()  # a forked process must open its own connection
        yield SignedClient(app.test_client())
        service.engine.dispose()
