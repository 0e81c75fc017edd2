"""Tests of the pagination links on the collection and sync pages."""

import pytest

from plugin.integrations.sync.backfill import UndraftedPage


@pytest.fixture
def environment():
    """Configure a Confluence site, so that it has a sync page. No test here contacts it."""
    return {
        "FAQGEN_CONFLUENCE_URL": "https://wiki.invalid",
        "FAQGEN_CONFLUENCE_USER": "faqgen",
        "FAQGEN_CONFLUENCE_TOKEN": "test-token",
    }


def get_link(page, rel):
    (url,) = page.xpath("//a[@rel=$rel]/@href", rel=rel)
    return url


def test_collection_list_and_history_link_to_adjacent_pages(open_page, monkeypatch):
    monkeypatch.setattr("plugin.web.pages.collections.ROWS_PER_PAGE", 1)
    open_page("/admin/collections", {"title": "Travel"})
    collection_url = open_page("/admin/collections", {"title": "Money"}).path
    open_page(f"{collection_url}/title", {"title": "Expenses"})

    for url in ("/admin/collections", f"{collection_url}/history"):
        assert get_link(open_page(url), "next") == f"{url}?page=2"
        assert get_link(open_page(f"{url}?page=2"), "prev") == f"{url}?page=1"


def test_sync_page_keeps_the_search_in_its_pagination_links(open_page, monkeypatch):
    pages = [UndraftedPage(str(index), "0" * 16, "Leave", 100) for index in range(2)]
    monkeypatch.setattr("plugin.web.pages.site_sync.list_undrafted_pages", lambda *_: pages)
    monkeypatch.setattr("plugin.web.pages.site_sync.ROWS_PER_PAGE", 1)

    url = "/admin/sync/confluence?q=leave"
    assert get_link(open_page(url), "next") == f"{url}&page=2"
