"""Tests of detail levels, confidence and parent-child entries, from review to publishing."""

from types import SimpleNamespace

import pytest
from lxml import html

from connectors.webhook.publish import serialize_posted_entry
from plugin.outbox.deliveries import enqueue_delivery, get_or_create_delivery
from plugin.store.documents import StoredDocument
from tests.faq_tree import (
    CHILD_QUESTION,
    PARENT_QUESTION,
    UNRELATED_QUESTION,
)
from tests.service import POLICY


@pytest.fixture
def environment():
    return {"FAQGEN_LEAST_CONFIDENCE": "0.5"}


@pytest.fixture
def document_id(stub_faq_generation, add_document):
    stub_faq_generation(0.9, 0.41, 0.7)
    return add_document()


@pytest.fixture
def list_faqs(api_client, document_id):
    return lambda: api_client.get(f"/api/v1/documents/{document_id}").json["faqs"]


@pytest.fixture
def patch_entry_at_rank(api_client, list_faqs, run_jobs):
    def patch_entry(rank, /, **fields):
        url = f"/api/v1/faqs/{list_faqs()[rank - 1]['id']}"
        assert api_client.patch(url, json=fields).status_code == 200
        run_jobs()

    return patch_entry


def test_level_chosen_at_upload_applies_to_later_versions(
    api_client, open_page, build_upload, run_jobs
):
    text = POLICY.partition("## Annual")[0]
    path = open_page("/admin/upload", {"file": build_upload(text), "level": "detailed"}).path
    path = path.replace("/admin", "/api/v1")
    run_jobs()
    api_client.post(f"{path}/versions", data={"file": build_upload(POLICY)})
    run_jobs()
    document = api_client.get(path).json
    assert document["level"] == "detailed" and document["faqs"]
    assert all(faq["kind"] != "general" and 0 <= faq["confidence"] <= 1 for faq in document["faqs"])

    def upload_with_level(level):
        return api_client.post(
            "/api/v1/documents", data={"file": build_upload(POLICY), "level": level}
        )

    assert (
        upload_with_level("detailed").json["id"]
        == document["id"]
        != upload_with_level("overview").json["id"]
    )
    assert upload_with_level("deep").status_code == 400
    assert (
        "no such level"
        in open_page("/admin/paste", {"text": text, "level": "deep"}, 400).plain_text
    )


def test_confidence_is_shown_until_an_entry_is_reviewed(
    open_page, document_id, list_faqs, patch_entry_at_rank
):
    page_text = open_page(f"/admin/documents/{document_id}").plain_text
    assert "Low confidence 41% likely" in page_text and "90% likely" in page_text
    assert page_text.count("Low confidence") == 1
    patch_entry_at_rank(1, status="approved")
    patch_entry_at_rank(2, answer="It is $40.")
    assert open_page(f"/admin/documents/{document_id}").plain_text.count("% likely") == 1
    assert [faq["confidence"] for faq in list_faqs()] == [0.9, None, 0.7]


def test_child_entry_follows_the_rank_of_its_parent(
    api_client, open_page, document_id, list_faqs, patch_entry_at_rank
):
    patch_entry_at_rank(1, rank=2)
    assert (
        f"Under No. 2: {PARENT_QUESTION} {CHILD_QUESTION}"
        in open_page(f"/admin/documents/{document_id}").plain_text
    )
    assert [faq["parent"] for faq in list_faqs()] == [None, None, 2]
    assert api_client.get(f"/api/v1/faqs/{list_faqs()[2]['id']}").json["parent"] == 2
    patch_entry_at_rank(2, status="rejected")
    assert "Under No." not in open_page(f"/admin/documents/{document_id}").plain_text
    assert list_faqs()[2]["parent"] is None


def test_published_entries_nest_only_under_published_parents(
    api_client, client, document_id, list_faqs, patch_entry_at_rank
):
    path = f"/api/v1/documents/{document_id}"
    public_url = api_client.patch(path, json={"public_page": True}).json["public_url"]

    def get_published_structure():
        headings = html.fromstring(client.get(public_url).text).iter("h2", "h3")
        parents = [faq["parent"] for faq in client.get(f"{public_url}.json").json["faqs"]]
        is_nested = f"### {CHILD_QUESTION}" in api_client.get(f"{path}/export?format=markdown").text
        return [(heading.tag, heading.text) for heading in headings], parents, is_nested

    patch_entry_at_rank(2, status="approved")
    patch_entry_at_rank(3, status="approved")
    assert get_published_structure() == (
        [("h2", UNRELATED_QUESTION), ("h2", CHILD_QUESTION)],
        [None, None],
        False,
    )
    patch_entry_at_rank(1, status="approved")
    headings = [("h2", PARENT_QUESTION), ("h3", CHILD_QUESTION), ("h2", UNRELATED_QUESTION)]
    assert get_published_structure() == (headings, [None, list_faqs()[0]["id"], None], True)


def test_auto_publish_skips_low_confidence_drafts(
    service, document_id, run_jobs, patch_entry_at_rank, load_document
):
    payloads = []
    service.platforms["wiki"] = SimpleNamespace(
        post=lambda posting, save_receipt: payloads.append(posting)
    )
    with service.write() as db:
        delivery = get_or_create_delivery(
            db, db.get_one(StoredDocument, document_id), "wiki", "page", {}
        )
        delivery.with_drafts = True
        enqueue_delivery(db, delivery)
    run_jobs()
    entries = map(serialize_posted_entry, payloads[-1].entries)
    assert [(entry["question"], entry["parent"]) for entry in entries] == [
        (PARENT_QUESTION, None),
        (CHILD_QUESTION, 1),
    ]
    assert load_document(document_id).find_entry("$40").is_replaceable
    patch_entry_at_rank(2, status="approved")
    assert len(payloads[-1].entries) == 3
