import pytest

from pipeline.faq import is_http_url


@pytest.mark.parametrize(
    "url", ["http://example.org", "https://example.org/a", "HTTPS://example.org"]
)
def test_http_and_https_urls_can_be_links(url):
    assert is_http_url(url)


@pytest.mark.parametrize(
    "url", ["", "javascript:alert(1)", "//example.org", " https://example.org"]
)
def test_other_urls_cannot_be_links(url):
    assert not is_http_url(url)
