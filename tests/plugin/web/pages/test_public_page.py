"""Tests of the public FAQ page and feed, and of HTML escaping in pages and exports."""

import csv
import io
import json

import pytest
from lxml import html
from markdown_it import MarkdownIt

from plugin.documents.status import set_withdrawn
from plugin.store.documents import StoredDocument
from tests.plugin.web.pages.sample_documents import FAQ_DOCUMENT

MARKUP = "\"'><marquee onstart=x()>{{7*7}}"


@pytest.fixture
def publish_entry(open_page, load_document):
    """A function that approves the expenses entry, enables the public page and returns its path."""

    def approve_and_publish(document_id, **edit):
        path = f"/admin/documents/{document_id}"
        entry = load_document(document_id).find_entry("30 days")
        open_page(f"{path}/entries/{entry.id}", {"revision": 1, "status": "approved", **edit})
        open_page(f"{path}/public-page", {"on": "1"})
        return f"/faq/{load_document(document_id).public_token}"

    return approve_and_publish


def test_the_public_page_shows_approved_entries_and_nothing_else(
    add_document, publish_entry, client
):
    path = publish_entry(add_document(FAQ_DOCUMENT))
    page, feed = client.get(path), client.get(f"{path}.json")
    for response in (page, feed):
        assert "within 30 days" in response.text
        assert not any(
            private_text in response.text for private_text in ("permits", "policy.md", "reviewer")
        )
        assert "Set-Cookie" not in response.headers
    assert "X-Frame-Options" not in page.headers
    assert "frame-ancestors" not in page.headers["Content-Security-Policy"]
    assert feed.access_control_allow_origin == "*"
    assert "30 days" in feed.json["faqs"][0]["citations"][0]["quote"]


@pytest.mark.parametrize("cause", ["disabled", "withdrawn"])
def test_public_page_gives_404_when_disabled_or_withdrawn(
    add_document, publish_entry, client, open_page, service, cause
):
    document_id = add_document(FAQ_DOCUMENT)
    path = publish_entry(document_id)
    if cause == "withdrawn":
        with service.write() as db:
            set_withdrawn(db, db.get_one(StoredDocument, document_id), True, "reviewer")
    else:
        open_page(f"/admin/documents/{document_id}/public-page", {})
    for response in (client.get(path), client.get(f"{path}.json")):
        assert response.status_code == 404
        assert "Set-Cookie" not in response.headers


def test_narrowing_the_audience_says_that_the_public_page_is_still_on(
    add_document, publish_entry, open_page
):
    document_id = add_document(FAQ_DOCUMENT)
    publish_entry(document_id)
    page = open_page(f"/admin/documents/{document_id}/audience", {"audience": "organisation"})
    assert "The public page is still on" in page.plain_text


def test_markup_is_escaped_in_every_page_and_export(
    add_document, publish_entry, load_document, open_page, reviewer_client
):
    text = FAQ_DOCUMENT.replace("Staff policy", f"`{MARKUP}`").replace(
        "## When", f"## `{MARKUP}`\n\n### When"
    )
    document_id, other_id = add_document(text, f"{MARKUP}.md"), add_document(text, "other.md")
    public_path = publish_entry(document_id, question=f"{MARKUP}?", answer=f"</textarea>{MARKUP}")
    path, version_id = f"/admin/documents/{document_id}", load_document(document_id).version_id

    def export_document(name):
        return reviewer_client.get(f"{path}/export?format={name}").data.decode("utf-8-sig")

    paths = [
        public_path,
        "/admin",
        "/admin?q=marquee",
        "/admin/history",
        f"/admin/documents/{other_id}",
    ]
    paths += [path + suffix for suffix in ("", "/history", "/delete", "/replace")]
    pages = [
        open_page(page_path) for page_path in (*paths, f"{path}/versions/{version_id}/leaves/1")
    ]
    pages += map(
        html.fromstring, (export_document("html"), MarkdownIt().render(export_document("markdown")))
    )
    for page in pages:
        assert MARKUP in page.text_content()
        assert not page.xpath("//marquee | //*[@onstart]")
    assert f"{MARKUP}?" in export_document("text")
    assert json.loads(export_document("json"))["faqs"][0]["question"] == f"{MARKUP}?"
    assert next(csv.DictReader(io.StringIO(export_document("csv"))))["question"] == f"{MARKUP}?"
