"""`faqgen web` with many idle or slow connections, and behind a chain of proxies."""

import io
import resource
import socket
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest
from waitress.proxy_headers import proxy_headers_middleware
from werkzeug.test import Client

from plugin.server.wsgi import build_proxy_options, raise_open_file_limit, select_forwarded_scheme
from plugin.settings import Settings
from tests.serving import build_isolated_environment, launch_faqgen

CONNECTION_COUNT = 1000
REQUEST_PREFIXES = (
    b"",
    b"GET /healthz HTTP/1.1\r\nHost: loc",
    b"POST /api/v1/ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{",
)
LIMITED_SERVER_SCRIPT = """
import resource, sys
from plugin.cli import main
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, int(sys.argv[1])))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))  # a larger body cannot be buffered
main(["web", "--port", "0"])
"""


def get_health_status(connection):
    connection.request("GET", "/healthz")
    with connection.getresponse() as response:
        response.read()
        return response.status


@pytest.mark.slow
@pytest.mark.skipif(
    0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096,
    reason="the hard limit on open files is below 4096",
)
@pytest.mark.parametrize("hard_limit", [1024, 4096])
def test_idle_and_half_sent_connections_block_no_request(tmp_path, hard_limit):
    raise_open_file_limit()
    environment = build_isolated_environment(tmp_path) | {"FAQGEN_TRUSTED_PROXY": "127.0.0.1"}
    arguments = ("-c", LIMITED_SERVER_SCRIPT, str(hard_limit))
    with (
        launch_faqgen(*arguments, program=sys.executable, **environment) as server,
        ExitStack() as stack,
    ):
        address = "127.0.0.1", urlsplit(server.base_url).port
        active_connection = stack.enter_context(closing(HTTPConnection(*address, timeout=30)))
        for request_prefix in REQUEST_PREFIXES:
            for index in range(CONNECTION_COUNT):
                stack.enter_context(socket.create_connection(address, 30)).sendall(request_prefix)
                if index % 100 == 0:  # a connection that is in use is not evicted
                    assert get_health_status(active_connection) == 200
                    with closing(HTTPConnection(*address, timeout=30)) as new_connection:
                        assert get_health_status(new_connection) == 200
            with server.send_request("/api/v1/documents") as response:
                assert response.status == 200

        # The remaining checks share this process, which is slow to start.
        with pytest.raises(HTTPError, match="503") as error:
            server.upload_document("large.txt", io.BytesIO(bytes(2**22)))
        assert b"disk is full" in error.value.read()

        headers = {"X-Forwarded-Proto": "https, https", "Authorization": ""}
        path = server.bootstrap_link.removeprefix(server.base_url)
        with server.send_request(path, headers=headers) as response:
            assert "Secure" in response.headers["Set-Cookie"]


@pytest.mark.parametrize(
    ("proxy_count", "expected"), [(1, "http 192.0.2.3"), (2, "https 192.0.2.2")]
)
def test_the_outermost_trusted_proxy_determines_the_client(proxy_count, expected):
    def echo_client(environ, start_response):
        start_response("200 OK", [])
        return [f"{environ['wsgi.url_scheme']} {environ['REMOTE_ADDR']}".encode()]

    settings = Settings(trusted_proxy="*", trusted_proxy_count=proxy_count)
    application = proxy_headers_middleware(echo_client, **build_proxy_options(settings))
    response = Client(select_forwarded_scheme(application, proxy_count)).get(
        headers={
            "X-Forwarded-For": "192.0.2.1, 192.0.2.2, 192.0.2.3",
            "X-Forwarded-Proto": "http, https, http",
        },
        environ_base={"REMOTE_ADDR": "127.0.0.1"},
    )
    assert response.text == expected
