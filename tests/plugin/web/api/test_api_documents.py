"""Tests of the API routes for documents, versions, exports and publishing."""

import json

from sqlalchemy import select

from connectors.contract import PlatformError
from pipeline.exporters import EXPORTERS
from plugin.outbox.deliveries import get_or_create_delivery
from plugin.store.documents import StoredDocument
from plugin.store.jobs import Job
from tests.service import POLICY, on_both_databases

DOCUMENTS_URL = "/api/v1/documents"
REVISED_POLICY = POLICY.replace("30 days", "14 days")


def get_document_ids(response):
    return [document["id"] for document in response.json["documents"]]


@on_both_databases
def test_an_upload_gets_faqs_that_cite_its_text(api_client, upload_file, run_jobs):
    response = upload_file(count="2")
    assert (response.status_code, list(response.json)) == (202, ["id"])
    document_url = f"{DOCUMENTS_URL}/{response.json['id']}"
    assert api_client.get(f"{document_url}/progress").json["status"] == "queued"
    assert api_client.get(f"{document_url}/versions/1").status_code == 409
    run_jobs()

    document = api_client.get(document_url).json
    assert [document[key] for key in ("title", "status", "error")] == ["Staff policy", "done", None]
    assert [faq["status"] for faq in document["faqs"]] == ["draft", "draft"]
    assert api_client.get(f"{document_url}/progress").json["progress"] is None
    for faq in document["faqs"]:
        text = api_client.get(f"{document_url}/versions/{faq['version']}").json["text"]
        assert faq["citations"]
        assert all(
            text[citation["start"] : citation["end"]] == citation["quote"]
            for citation in faq["citations"]
        )

    exported_faqs = api_client.get(f"{document_url}/export?drafts=true").json["faqs"]
    for exported_faq, faq in zip(exported_faqs, document["faqs"], strict=True):
        pairs = [
            (exported_faq, faq),
            *zip(exported_faq.pop("citations"), faq["citations"], strict=True),
        ]
        assert all(exported.items() <= served.items() for exported, served in pairs)


def test_upload_audience_defaults_to_owner(upload_file, load_document):
    def upload_and_get_audience(name, **fields):
        return load_document(upload_file(name=name, **fields).json["id"]).audience

    assert upload_and_get_audience("a.md") == "owner"
    assert upload_and_get_audience("b.md", audience="organisation") == "organisation"


def test_pasted_text_becomes_a_document(api_client, run_jobs, service):
    body = {"text": POLICY, "title": "Rules 2/3", "count": 1, "bulk": True}
    document_id = api_client.post(f"{DOCUMENTS_URL}/text", json=body).json["id"]
    with service.read() as db:
        assert db.scalars(select(Job.is_background)).all() == [True]
    run_jobs()
    document = api_client.get(f"{DOCUMENTS_URL}/{document_id}").json
    assert (document["title"], len(document["faqs"])) == ("Rules 2/3", 1)


def test_uploaded_html_is_served_only_as_an_attachment(api_client, upload_file):
    page = "<script>alert(1)</script>"
    document_id = upload_file(page, "Règles.html").json["id"]
    with api_client.get(f"{DOCUMENTS_URL}/{document_id}/versions/1/file") as file:
        assert (file.text, file.mimetype) == (page, "application/octet-stream")
        assert file.headers["Content-Disposition"].startswith("attachment")
    assert (
        api_client.get(f"{DOCUMENTS_URL}/{document_id}/versions/{10**30}/file").status_code == 404
    )


def test_an_unreadable_file_fails_with_its_cause_and_can_be_retried(
    api_client, upload_file, run_jobs
):
    document_url = f"{DOCUMENTS_URL}/{upload_file('%PDF-1.7 cut off', 'cut.pdf').json['id']}"
    run_jobs()
    document = api_client.get(document_url).json
    assert document["status"] == "failed" and "cut.pdf" in document["error"]
    (attention_item,) = api_client.get("/api/v1/attention").json["documents"]
    assert (attention_item["need"], attention_item["reason"]) == ("failed", document["error"])
    assert api_client.post(f"{document_url}/retry").status_code == 202
    assert api_client.get(document_url).json["status"] == "queued"
    assert api_client.post(f"{document_url}/retry").status_code == 409


def test_document_list_supports_pagination_search_and_filters(
    api_client, reviewer_client, upload_file, document_url
):
    policy_id = document_url.rpartition("/")[2]
    queued_id = upload_file("Other words.", "other.md").json["id"]
    first_page = api_client.get(f"{DOCUMENTS_URL}?limit=1")
    assert get_document_ids(first_page) == [queued_id]
    assert (first_page.json["total"], first_page.json["next_offset"]) == (2, 1)
    last_page = api_client.get(f"{DOCUMENTS_URL}?limit=1&offset=1")
    assert (get_document_ids(last_page), last_page.json["next_offset"]) == ([policy_id], None)
    assert get_document_ids(api_client.get(f"{DOCUMENTS_URL}?search=PARKING+salary")) == [policy_id]
    assert get_document_ids(api_client.get(f"{DOCUMENTS_URL}?status=queued&source=upload")) == [
        queued_id
    ]
    assert get_document_ids(api_client.get(f"{DOCUMENTS_URL}?needs=new")) == [policy_id]
    (faq,) = api_client.get("/api/v1/faqs?search=permits").json["faqs"]
    assert faq["document_id"] == policy_id

    assert reviewer_client.patch(document_url, json={"favourite": True}).json["favourite"]
    assert get_document_ids(reviewer_client.get(f"{DOCUMENTS_URL}?favourites=true")) == [policy_id]
    assert get_document_ids(api_client.get(f"{DOCUMENTS_URL}?favourites=true")) == []


@on_both_databases
def test_a_new_version_makes_an_entry_stale_with_a_proposal(
    api_client, upload_file, run_jobs, document_url, find_entry_json, patch_entry
):
    patch_entry("30 days", status="approved")
    assert upload_file(REVISED_POLICY, url=f"{document_url}/versions").status_code == 202
    run_jobs()
    faq = find_entry_json("30 days")
    assert (faq["status"], faq["version"], faq["stale"]["reason"]) == ("stale", 1, "changed")
    proposal = faq["stale"]["proposal"]
    assert "14 days" in proposal["answer"] and proposal["version"] == 2
    versions = api_client.get(f"{document_url}/versions").json["versions"]
    assert [(version["number"], version["current"]) for version in versions] == [
        (2, True),
        (1, False),
    ]

    approved_faq = patch_entry("30 days", status="approved").json
    assert approved_faq["answer"] == proposal["answer"]
    assert approved_faq["citations"] == proposal["citations"]
    assert approved_faq["id"] == faq["id"]
    assert (approved_faq["version"], approved_faq["stale"]) == (2, None)


def test_an_upload_can_name_the_document_that_it_replaces(
    api_client, upload_file, run_jobs, document_url
):
    document_id = document_url.rpartition("/")[2]
    assert upload_file(REVISED_POLICY, "v2.md", replaces=document_id).json == {"id": document_id}
    run_jobs()
    documents = api_client.get(DOCUMENTS_URL).json["documents"]
    assert [document["file"] for document in documents] == ["v2.md"]
    assert upload_file(replaces="0" * 16).status_code == 404


def test_a_suggestion_can_be_dismissed_and_a_document_replaced(
    api_client, upload_file, run_jobs, document_url
):
    new_id = upload_file(POLICY + "\nThank you.\n", "v2.md").json["id"]
    new_url = f"{DOCUMENTS_URL}/{new_id}"
    run_jobs()
    assert document_url.endswith(api_client.get(new_url).json["resembles"]["id"])
    assert api_client.delete(f"{new_url}/resembles").status_code == 204
    assert api_client.get(new_url).json["resembles"] is None

    assert api_client.post(f"{document_url}/replace", json={"by": new_id}).status_code == 202
    run_jobs()
    assert api_client.get(document_url).json["file"] == "v2.md"
    assert api_client.get(new_url).status_code == 404


def test_the_public_page_is_served_until_it_is_disabled(
    api_client, client, document_url, patch_entry
):
    patch_entry("permits", status="approved")
    document = api_client.patch(document_url, json={"audience": "public", "public_page": True}).json
    assert document["audience"] == "public"
    assert "permits" in client.get(document["public_url"]).text
    assert api_client.patch(document_url, json={"public_page": False}).json["public_url"] is None
    assert client.get(document["public_url"]).status_code == 404


def test_deleting_a_document_deletes_its_entries_and_history(
    api_client, document_url, find_entry_json
):
    faq = find_entry_json("permits")
    assert api_client.delete(document_url).status_code == 204
    assert (
        api_client.get(document_url).status_code
        == api_client.get(f"/api/v1/faqs/{faq['id']}").status_code
        == 404
    )
    assert api_client.get("/api/v1/history").json["changes"] == []


def test_every_format_exports_only_approved_entries(api_client, document_url, patch_entry):
    patch_entry("permits", status="approved")
    for name in EXPORTERS:
        with api_client.get(f"{document_url}/export?format={name}") as file:
            assert "permits" in file.text and "five days" not in file.text
    assert len(json.loads(api_client.get(f"{document_url}/export?drafts=1").text)["faqs"]) > 1


class RecordingPlatform:
    """A platform that records the answers of its last post, and fails while `is_locked` is set."""

    is_locked = True
    answers = ()

    def post(self, posting, save_receipt):
        if self.is_locked:
            raise PlatformError("The page is locked.", permanent=True)
        self.answers = [entry.faq.answer for entry in posting.entries]


def test_publishing_posts_approved_entries_or_reports_the_error(
    api_client, service, run_jobs, document_url, patch_entry
):
    approved_faq = patch_entry("permits", status="approved").json
    assert api_client.post(f"{document_url}/publish").status_code == 409
    platform = service.platforms["wiki"] = RecordingPlatform()
    with service.write() as db:
        get_or_create_delivery(
            db, db.get_one(StoredDocument, approved_faq["document_id"]), "wiki", "1", {}
        )

    response = api_client.post(f"{document_url}/publish")
    assert (response.status_code, response.json["approved"]) == (202, 1)
    run_jobs()
    (delivery,) = api_client.get(f"{document_url}/deliveries").json["deliveries"]
    assert delivery["status"] == "failed" and "locked" in delivery["error"]
    assert api_client.get(document_url).json["undelivered"]

    platform.is_locked = False
    api_client.post(f"{document_url}/publish")
    run_jobs()
    assert platform.answers == [approved_faq["answer"]]
    assert not api_client.get(document_url).json["undelivered"]
