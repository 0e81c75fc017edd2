import time

import pytest
from werkzeug import Request, Response
from werkzeug.http import http_date

from connectors import http
from connectors.contract import PlatformError
from connectors.http import SiteClient
from tests.connectors.mock_server import serve_wsgi_app


@pytest.fixture
def received_requests():
    return []


@pytest.fixture
def servers(received_requests):
    """A client for one server, and the URL of a second server.

    A request's query parameters set the status and the headers of its response.
    """

    @Request.application
    def handle_request(request):
        received_requests.append(
            (request.host_url.rstrip("/"), request.headers.get("Authorization"))
        )
        if not request.accept_mimetypes.accept_json:  # like a web application firewall
            return Response(status=406)
        headers = request.args.to_dict()
        return Response("private words", int(headers.pop("status", 200)), headers)

    with serve_wsgi_app(handle_request) as site_url, serve_wsgi_app(handle_request) as other_url:
        yield SiteClient("Wiki", site_url, "WIKI_URL", "WIKI_TOKEN", "Bearer secret"), other_url


def capture_error(function, *arguments, **options):
    """Return the `PlatformError` that the call raises, checking that it leaks no token or body."""
    with pytest.raises(PlatformError) as raised:
        function(*arguments, **options)
    assert "secret" not in str(raised.value) and "private" not in str(raised.value)
    return raised.value


def test_token_is_sent_only_to_the_configured_origin(servers, received_requests):
    site, other_url = servers
    redirect = f"/file?status=302&Location={other_url}/signed"
    assert capture_error(site.request, "GET", f"{other_url}/page").permanent
    assert capture_error(site.download, redirect).permanent
    assert site.download(redirect, is_trusted=lambda url: url.path == "/signed") == b"private words"
    assert received_requests == [(site.url, "Bearer secret")] * 2 + [(other_url, None)]


def test_status_determines_permanence_and_retry_delay(servers):
    site, _ = servers

    def request_error(**params):
        return capture_error(site.request, "GET", "/", params=params)

    assert [request_error(status=status).permanent for status in (409, 429, 503)] == [False] * 3
    assert [request_error(status=status).permanent for status in (301, 400, 401, 404)] == [True] * 4
    assert "WIKI_TOKEN" in str(request_error(status=401))
    assert request_error(status=429, **{"Retry-After": 7}).retry_after == 7
    assert (
        request_error(status=503, **{"Retry-After": http_date(time.time() + 9999)}).retry_after
        == 3600
    )
    assert not capture_error(site.parse_json, site.request("GET", "/")).permanent


def test_download_over_the_size_limit_fails_permanently(servers, monkeypatch):
    monkeypatch.setattr(http, "MAX_FILE_BYTES", 5)
    assert capture_error(servers[0].download, "/file").permanent
