"""Links from an upload through review, editing and new versions. No test loads a model."""

import io
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from lxml import html
from sqlalchemy import select

from pipeline.passage import Passage
from pipeline.readers.read import read_document
from plugin.cli.generate import print_faqs
from plugin.documents.parsing import parse_newest_version
from plugin.documents.replacement import undo_replacement
from plugin.entries.drafts import add_drafts, build_verbatim_faq
from plugin.jobs.kinds import ParseJob
from plugin.search_index.indexer import deserialize_passage, prepare_index, save_index
from plugin.store.documents import StoredDocument, load_parsed_document
from plugin.store.entries import Entry
from plugin.store.passages import IndexedPassage
from tests.service import on_both_databases

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "misread"
PAGE_URL = "https://example.org/help/parking"
OLD_URL, NEW_URL = "https://example.org/help/form", "https://example.org/help/new-form"
PAGE = "# Parking\n\nFill in [this form](form) to apply. A permit costs $40 a month.\n"


@pytest.fixture
def parse_document(service, monkeypatch):
    """A function that runs the parsing task of a document, without a queue or a child process."""
    monkeypatch.setattr(
        "plugin.documents.parsing.read_isolated",
        lambda data, name, *_, **__: read_document(data, name),
    )
    monkeypatch.setattr("plugin.documents.parsing.enqueue_generation", lambda *_, **__: None)

    @contextmanager
    def begin_leased_transaction():
        with service.write() as db:
            yield db, None

    context = SimpleNamespace(
        service=service,
        job=SimpleNamespace(is_background=False),
        report_progress=print,
        begin_leased_transaction=begin_leased_transaction,
        begin_final_transaction=service.write,
    )
    return lambda document_id: parse_newest_version(context, ParseJob(document_id))


@pytest.fixture
def upload_page(api_client, parse_document):
    def upload_and_parse(text=PAGE, **fields):
        data = {"file": (io.BytesIO(text.encode()), "parking.md"), **fields}
        document_id = api_client.post("/api/v1/documents", data=data).json["id"]
        parse_document(document_id)
        return document_id

    return upload_and_parse


@pytest.fixture
def entry(service, api_client, upload_page):
    """The only entry of `PAGE`, with functions that get, patch and revise it through the API."""
    document_id = upload_page(url=PAGE_URL)
    with service.write() as db:
        document = db.get_one(StoredDocument, document_id)
        passage = Passage(load_parsed_document(document.version).blocks[1:])
        add_drafts(db, document, [build_verbatim_faq(db, "How do I apply?", passage, "generated")])
    document_url = f"/api/v1/documents/{document_id}"

    def get_json():
        return api_client.get(document_url).json["faqs"][0]

    entry_id = get_json()["id"]
    return SimpleNamespace(
        id=entry_id,
        document_id=document_id,
        document_url=document_url,
        get_json=get_json,
        patch=lambda **fields: api_client.patch(f"/api/v1/faqs/{entry_id}", json=fields).json,
        revise=lambda text, **fields: upload_page(text, replaces=document_id, **fields),
    )


def list_urls(fields):
    return [link["url"] for link in fields["links"]]


@on_both_databases
def test_link_reaches_the_api_and_the_public_page(entry, api_client, client):
    fields = entry.patch(status="approved")
    assert fields["answer"] == "Fill in this form to apply. A permit costs $40 a month."
    assert html.fromstring(fields["answer_html"]).xpath(".//a/@href") == [OLD_URL]
    public_url = api_client.patch(entry.document_url, json={"public_page": True}).json["public_url"]
    assert html.fromstring(client.get(public_url).text).xpath("//a/@href") == [OLD_URL, PAGE_URL]
    assert client.get(f"{public_url}.json").json["faqs"][0]["answer_html"] == fields["answer_html"]


@on_both_databases
def test_search_index_keeps_links(entry, service):
    models = SimpleNamespace(embed=lambda texts: np.zeros((len(texts), 384)))
    with service.write() as db:
        version = db.get_one(StoredDocument, entry.document_id).version
        save_index(db, version, prepare_index(load_parsed_document(version), models))
    with service.read() as db:
        passage = deserialize_passage(db.scalars(select(IndexedPassage)).one()).passage
    assert [link.url for link in passage.rich_text.links] == [OLD_URL]


def test_editor_takes_markdown_and_undo_restores_the_link(entry, reviewer_client):
    page_url = f"/admin/documents/{entry.document_id}"
    page = html.fromstring(reviewer_client.get(page_url).text)
    assert page.find_class("answer")[0].xpath(".//a/@href") == [OLD_URL]
    source = page.xpath("string(//textarea[@name='answer'])")
    reviewer_client.post(f"{page_url}/entries/{entry.id}", data={"answer": source, "revision": 1})
    assert not entry.get_json()["edited"]
    form = {"answer": source.replace(OLD_URL, NEW_URL), "revision": 1}
    reviewer_client.post(f"{page_url}/entries/{entry.id}", data=form)
    assert entry.get_json()["edited"] and list_urls(entry.get_json()) == [NEW_URL]
    reviewer_client.post(f"{page_url}/undo")
    assert list_urls(entry.get_json()) == [OLD_URL]


def test_plain_edit_keeps_the_links_of_the_remaining_words(entry):
    fields = entry.patch(answer="Send *this form* in.")
    assert fields["answer_markdown"] == rf"Send \*[this form]({OLD_URL})\* in."
    assert entry.patch(answer="Ask at the desk.")["links"] == []
    assert "not both" in entry.patch(answer="a", answer_markdown="b")["error"]["message"]


@pytest.mark.parametrize(
    ("markdown", "expected_urls"),
    [
        (None, [NEW_URL]),
        (f"Use [the form]({OLD_URL}) or [call]({PAGE_URL}).", [NEW_URL, PAGE_URL]),
        ("Fill in this form to apply. A permit costs $40 a month.", []),
    ],
    ids=["unedited", "edited", "link removed"],
)
def test_new_link_target_is_proposed_for_an_approved_entry(entry, markdown, expected_urls):
    entry.patch(status="approved", **({"answer_markdown": markdown} if markdown else {}))
    entry.revise(PAGE.replace("(form)", "(new-form)"))
    fields = entry.get_json()
    assert (fields["status"], list_urls(fields["stale"]["proposal"])) == ("stale", expected_urls)


def test_proposal_for_an_edited_entry_has_the_new_link(entry):
    edited = entry.get_json()["answer_markdown"].replace("Fill in", "Complete")
    entry.patch(status="approved", answer_markdown=edited)
    entry.revise(PAGE.replace("(form)", "(new-form)").replace("$40", "$50"))
    proposal = entry.get_json()["stale"]["proposal"]
    assert proposal["answer"] == "Complete this form to apply. A permit costs $50 a month."
    assert list_urls(entry.patch(status="approved", answer=proposal["answer"])) == [NEW_URL]


def test_new_document_url_moves_relative_links_until_it_is_undone(entry, service):
    entry.patch(status="approved")
    entry.revise(PAGE, url="https://example.org/moved/parking")
    assert list_urls(entry.get_json()) == ["https://example.org/moved/form"]
    with service.write() as db:
        undo_replacement(db, db.get_one(StoredDocument, entry.document_id), 2, "reviewer")
    assert list_urls(entry.get_json()) == [OLD_URL]


def test_answer_stored_as_plain_text_is_shown_literally(entry, service, reviewer_client):
    text = "1. Use *all* of a_b_ <b> and [x](https://example.org)."
    with service.write() as db:
        row = db.get_one(Entry, entry.id)
        row.answer = row.drafted_answer = text
        row.answer_markdown = row.drafted_markdown = ""
    page = html.fromstring(reviewer_client.get(f"/admin/documents/{entry.document_id}").text)
    assert page.find_class("answer")[0].text == text
    fields = entry.patch(answer_markdown=page.xpath("string(//textarea[@name='answer'])") + " Go.")
    assert html.fromstring(fields["answer_html"]).text == fields["answer"] == f"{text} Go."


@pytest.mark.parametrize("url", ["javascript:go", "example.org/a", "https://a:b@example.org"])
def test_invalid_original_url_is_refused(api_client, url):
    response = api_client.post("/api/v1/documents/text", json={"text": PAGE, "url": url})
    assert "original URL is invalid" in response.json["error"]["message"]
    assert (
        "original URL is invalid" in CliRunner().invoke(print_faqs, ["a.md", "--url", url]).output
    )


def test_dashboard_takes_slides_with_their_original_url(
    reviewer_client, api_client, parse_document
):
    file = io.BytesIO((FIXTURE_DIRECTORY / "16-slides.pptx").read_bytes()), "deck.pptx"
    reviewer_client.post("/admin/upload", data={"file": file, "url": PAGE_URL})
    parse_document(api_client.get("/api/v1/documents").json["documents"][0]["id"])
    [document] = api_client.get("/api/v1/documents").json["documents"]
    assert document["url"] == PAGE_URL and document["words"] > 20
