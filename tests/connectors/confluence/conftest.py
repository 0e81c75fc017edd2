from types import SimpleNamespace

import pytest

from connectors.confluence import load
from tests.connectors.confluence.mock_api import create_media_app, create_rest_app
from tests.connectors.confluence.mock_site import SECRET, TOKEN, USER, MockConfluence
from tests.connectors.mock_server import serve_wsgi_app


@pytest.fixture(scope="package")
def mock_servers():
    servers = SimpleNamespace()
    with (
        serve_wsgi_app(create_rest_app(lambda: servers.wiki)) as servers.url,
        serve_wsgi_app(create_media_app(lambda: servers.wiki)) as servers.media_url,
    ):
        yield servers


@pytest.fixture(params=["cloud", "data_center"])
def wiki(request, mock_servers):
    """An empty mock Confluence site. Each test runs once for Cloud and once for Data Center."""
    mock_servers.wiki = wiki = MockConfluence(is_cloud=request.param == "cloud")
    wiki.url = mock_servers.url + ("/wiki" if wiki.is_cloud else "/confluence")
    wiki.media_url = mock_servers.media_url
    return wiki


@pytest.fixture
def environment(wiki):
    variables = {"URL": wiki.url.removesuffix("/wiki"), "TOKEN": TOKEN, "WEBHOOK_SECRET": SECRET}
    variables |= {"USER": USER if wiki.is_cloud else "", "MEDIA_URL": wiki.media_url}
    return {f"FAQGEN_CONFLUENCE_{name}": value for name, value in variables.items()}


@pytest.fixture
def create_connector(environment, monkeypatch, tmp_path):
    """A factory for a standalone connector. Keyword arguments override its settings."""

    def create_with_overrides(**overrides):
        overrides = {
            f"FAQGEN_CONFLUENCE_{name.upper()}": value for name, value in overrides.items()
        }
        for name, value in (environment | overrides).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        return load()

    return create_with_overrides


@pytest.fixture
def connector(create_connector):
    return create_connector()
