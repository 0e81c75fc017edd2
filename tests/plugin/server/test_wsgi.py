"""`faqgen web`: graceful shutdown, proxy headers and limits."""

import io
import resource
import socket
import sys
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from pipeline.readers.errors import MAX_FILE_BYTES
from tests.servers import wait_until
from tests.serving import API_TOKEN, build_isolated_environment, launch_faqgen

pytestmark = pytest.mark.slow

# Occupies every file descriptor that select() supports, then runs `faqgen web`.
HIGH_DESCRIPTOR_SCRIPT = """
import os, resource
from plugin.cli import main
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
while os.open(os.devnull, os.O_RDONLY) < 1024:
    pass
main(["web", "--port", "0"])
"""


def test_request_in_flight_completes_after_sigterm(tmp_path):
    boundary, body = encode_multipart({"file": FileStorage(io.BytesIO(b"Lockers."), "a.txt")})
    headers = {
        "Authorization": f"Bearer {API_TOKEN}",
        "Content-Type": f"multipart/form-data; boundary={boundary}",
        "Content-Length": str(len(body)),
    }
    with launch_faqgen("web", "--port", "0", **build_isolated_environment(tmp_path)) as server:
        address = "127.0.0.1", urlsplit(server.base_url).port
        upload_connection, idle_connection = HTTPConnection(*address), HTTPConnection(*address)
        upload_connection.request("POST", "/api/v1/documents", body[:50], headers)
        idle_connection.request("GET", "/healthz")
        assert idle_connection.getresponse().read()
        server.process.terminate()
        assert wait_until(lambda: idle_connection.sock.recv(1) == b"")
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        upload_connection.send(body[50:])
        assert upload_connection.getresponse().status == 202
        assert server.process.wait(30) == 0 and "drain timeout" not in server.output


@pytest.mark.parametrize(("trusted_proxy", "is_https"), [("127.0.0.1", True), ("", False)])
def test_forwarded_headers_require_a_trusted_proxy_and_uploads_are_limited(
    tmp_path, trusted_proxy, is_https
):
    environment = build_isolated_environment(tmp_path) | {"FAQGEN_TRUSTED_PROXY": trusted_proxy}
    headers = {
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Host": "faq.example.org",
        "Authorization": "",
    }
    with launch_faqgen("web", "--port", "0", **environment) as server:
        path = server.bootstrap_link.removeprefix(server.base_url)
        with server.send_request(path, headers=headers) as response:
            assert ("Secure" in response.headers["Set-Cookie"]) is is_https
        with pytest.raises(HTTPError, match="413") as error:
            server.upload_document("large.txt", io.BytesIO(bytes(MAX_FILE_BYTES + 1)))
        assert b'"error"' in error.value.read()


@pytest.mark.skipif(
    0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2048,
    reason="the hard limit on open files is below 2048",
)
def test_connection_with_a_descriptor_above_1023_is_served(tmp_path):
    environment = build_isolated_environment(tmp_path)
    with (
        launch_faqgen(
            "-c", HIGH_DESCRIPTOR_SCRIPT, program=sys.executable, **environment
        ) as server,
        server.send_request("/healthz") as response,
    ):
        assert response.status == 200
