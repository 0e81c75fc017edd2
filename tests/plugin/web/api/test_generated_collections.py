"""One FAQ for several documents, through the API and the pages, with real jobs and fake models."""

from dataclasses import replace

import pytest
from lxml import html
from sqlalchemy import select

from pipeline.models.llm_client import LlmError
from plugin.access.policy import is_entry_postable
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry
from plugin.store.jobs import QueueName
from plugin.store.sync import SourcePage, StoredSpace
from tests.pipeline.fake_models import build_fake_models
from tests.plugin.entry_helpers import assert_entry_invariants, call_during_first_embedding
from tests.service import on_both_databases

TEXTS = (
    "# Time off\n\n## Allowance\n\nStaff get 25 days a year.\n\n"
    "## Calendar\n\nRecord each absence in advance.\n\n## Rollover\n\nFive days carry over.\n",
    "# Laptops\n\n## Helpdesk\n\nBring broken hardware to room 4.\n\n"
    "## Charger\n\nSpare cables hang by reception.\n",
)
GENERATION_URL = "/api/v1/collections/generate"


@pytest.fixture
def cached_models():
    return build_fake_models(demand_by_word={"Staff": 4, "Record": 2, "Bring": 3})


@pytest.fixture
def document_ids(upload_file):
    """Two uploads that are not read yet. Each will get a draft for its main point."""
    return [upload_file(text, f"{n}.md", count="1").json["id"] for n, text in enumerate(TEXTS)]


@pytest.fixture
def request_faq(api_client, document_ids):
    def post_request(**fields):
        body = {"title": "Handbook", "documents": document_ids} | fields
        return api_client.post(GENERATION_URL, json=body)

    return post_request


@pytest.fixture
def generate_collection(request_faq, api_client, run_jobs, cached_models):
    def run_generation(models=cached_models, **fields):
        url = f"/api/v1/collections/{request_faq(**fields).json['id']}"
        run_jobs(models=models)
        return api_client.get(url).json

    return run_generation


def list_entry_states(service):
    with service.read() as db:
        return {e.id: (e.question, e.answer, e.status) for e in db.scalars(select(Entry))}


@on_both_databases
def test_batch_becomes_a_collection_of_drafts(
    service, request_faq, api_client, run_jobs, document_ids
):
    response = request_faq()
    assert (response.status_code, response.json["generation"]["status"]) == (202, "queued")
    assert request_faq().json["id"] == response.json["id"]
    run_jobs()
    assert request_faq().json["generation"] == {"status": "done", "error": None, "warnings": []}
    entries = api_client.get(f"/api/v1/collections/{response.json['id']}").json["entries"]
    assert [entry["topic"] for entry in entries] == ["Time off"] * 3 + ["Laptops"] * 2
    assert {(entry["faq"]["status"], entry["shown"]) for entry in entries} == {("draft", False)}
    assert len(list_entry_states(service)) == 5
    for document_id in document_ids:
        assert_entry_invariants(service, document_id)


def test_reviews_are_kept_and_entries_are_reused(
    service, generate_collection, api_client, run_jobs, document_ids, load_document
):
    run_jobs()
    (edited,), (rejected,) = (load_document(item).entries for item in document_ids)
    edit = {"question": "How much holiday do I get?", "status": "approved"}
    api_client.patch(f"/api/v1/faqs/{edited.id}", json=edit)
    api_client.patch(f"/api/v1/faqs/{rejected.id}", json={"status": "rejected"})
    states = list_entry_states(service)
    faqs = [entry["faq"] for entry in generate_collection(count=9)["entries"]]
    assert (len(faqs), faqs[0]["id"]) == (4, edited.id)
    assert not any("room 4" in faq["answer"] for faq in faqs)
    assert list_entry_states(service).items() >= states.items()
    with service.read() as db:
        assert not any(is_entry_postable(db.get_one(Entry, faq["id"])) for faq in faqs[1:])

    states = list_entry_states(service)
    second = generate_collection(title="Second", count=9)
    assert {entry["faq"]["id"] for entry in second["entries"]} == {faq["id"] for faq in faqs}
    assert second["generation"]["warnings"] == ["Generation found 4 of the 9 entries asked for."]
    assert list_entry_states(service) == states


def test_document_that_is_deleted_during_generation_is_left_out(
    generate_collection, api_client, run_jobs, document_ids, cached_models
):
    run_jobs()
    url = f"/api/v1/documents/{document_ids[0]}"
    collection = generate_collection(
        call_during_first_embedding(cached_models, lambda: api_client.delete(url))
    )
    assert {entry["topic"] for entry in collection["entries"]} == {"Laptops"}
    assert "Left out 1 of 2 documents" in collection["generation"]["warnings"][0]


def test_failure_is_shown_and_can_be_retried(
    generate_collection, run_jobs, cached_models, reviewer_client
):
    def fail(requests):
        raise LlmError("answered 401.", permanent=True)

    run_jobs()
    collection = generate_collection(replace(cached_models, generate_questions=fail))
    assert collection["generation"]["status"] == "failed"
    page_url = f"/admin/collections/{collection['id']}"
    assert "The language model answered 401." in reviewer_client.get(page_url).text
    assert "Try again" not in reviewer_client.post(f"{page_url}/retry", follow_redirects=True).text
    assert len(generate_collection()["entries"]) == 5


def test_space_gives_its_own_pages_only(service, generate_collection, run_jobs, document_ids):
    run_jobs(queue_names=[QueueName.READ])
    with service.write() as db:
        db.add(space := StoredSpace(platform="wiki", key="IT"))
        db.flush()
        db.add(SourcePage(platform="wiki", page_id="7", space_id=space.id))
        page = db.get_one(StoredDocument, document_ids[1])
        page.source, page.source_id = "wiki", "7"
    entries = generate_collection(documents=[], space=space.id)["entries"]
    assert [entry["topic"] for entry in entries] == ["Laptops"] * 2


def test_invalid_or_private_sources_are_refused(service, request_faq, api_client, document_ids):
    assert request_faq(documents=[]).status_code == 400
    assert request_faq(space="0" * 16).status_code == 400
    assert request_faq(documents=[], space="0" * 16).status_code == 404
    with service.write() as db:
        db.get_one(StoredDocument, document_ids[0]).in_review = False
    assert request_faq().status_code == 404
    assert api_client.get("/api/v1/collections").json["collections"] == []


def test_reviewer_generates_approves_and_publishes(
    reviewer_client, api_client, client, run_jobs, document_ids
):
    def open_page(url, **form):
        method = "POST" if form else "GET"
        return reviewer_client.open(url, method=method, data=form, follow_redirects=True)

    chosen_ids = html.fromstring(open_page("/admin/collections/generate").text).xpath(
        "//input[@name='document']/@value"
    )
    assert set(chosen_ids) == set(document_ids)
    assert open_page("/admin/collections/generate", title="Handbook").status_code == 400
    response = open_page("/admin/collections/generate", title="Handbook", document=chosen_ids)
    assert "data-in-progress" in response.text
    run_jobs()
    url = response.request.path
    for form in html.fromstring(open_page(url).text).xpath("//form[.//*[@value='approved']]"):
        open_page(form.action, **dict(form.fields), status="approved")
    api_client.patch(f"/api/v1/documents/{document_ids[0]}", json={"audience": "public"})
    settings = {"public_page": True, "widen": True}
    public_url = api_client.patch(url.replace("/admin", "/api/v1"), json=settings).json[
        "public_url"
    ]
    page = html.fromstring(client.get(public_url).text)
    # The second document is closed, so its title must not appear as a topic.
    assert (page.xpath("//h2/text()"), len(page.xpath("//article"))) == (["Time off", "Other"], 5)
