"""Replacing, undoing, renaming and unreadable files, through the API and the pages."""

import io
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import update

from plugin.access.policy import Viewer
from plugin.maintenance.retention import apply_retention
from plugin.qa.answer_cache import build_query
from plugin.store.base import get_utc_now
from plugin.store.documents import DocumentVersion
from tests.service import POLICY, on_both_databases

API = "/api/v1"
REVISED_POLICY = POLICY.replace("30 days", "14 days")
QUESTION = "When must I submit expense claims?"


@pytest.fixture
def document_id(document_url):
    return document_url.rpartition("/")[2]


@pytest.fixture
def revised_id(upload_file, run_jobs, document_url):
    """The id of an owner-only upload with the policy's file name and one changed number."""
    document_id = upload_file(REVISED_POLICY, count="all").json["id"]
    run_jobs()
    return document_id


@pytest.fixture
def get_document(api_client):
    return lambda document_id: api_client.get(f"{API}/documents/{document_id}").json


@pytest.fixture
def edit_entry(api_client, get_document):
    def patch_matching_entry(document_id, words, **fields):
        entry = next(faq for faq in get_document(document_id)["faqs"] if words in faq["answer"])
        response = api_client.patch(f"{API}/faqs/{entry['id']}", json=fields)
        assert response.status_code == 200, response.text
        return entry["id"]

    return patch_matching_entry


def summarize_entries(document):
    fields = ("id", "status", "question", "answer", "citations", "version")
    return [[faq[name] for name in fields] for faq in document["faqs"]]


def list_approved_answers(document):
    return " ".join(faq["answer"] for faq in document["faqs"] if faq["status"] == "approved")


@on_both_databases
def test_undo_restores_both_documents(
    api_client, client, run_jobs, document_url, document_id, revised_id, get_document, edit_entry
):
    edit_entry(document_id, "30 days", status="approved")
    edit_entry(document_id, "$40", status="approved", question="Price?")
    edit_entry(revised_id, "$40", status="approved", question="Cost?")
    edit_entry(revised_id, "14 days", status="approved")
    for owner_id in (document_id, revised_id):
        edit_entry(owner_id, "five days", status="approved", question="Leave?")
    settings = {"audience": "organisation", "public_page": True, "title": "Rules"}
    public_url = api_client.patch(document_url, json=settings).json["public_url"]
    before = [get_document(document_id), get_document(revised_id)]

    assert api_client.post(f"{document_url}/replace", json={"by": revised_id}).status_code == 202
    run_jobs()
    replaced = get_document(document_id)
    assert (replaced["audience"], replaced["title"]) == ("owner", "Rules")
    assert client.get(public_url).status_code == 404

    number = api_client.get(f"{document_url}/replacement").json["version"]
    assert api_client.post(f"{document_url}/versions/{number}/undo").json == {"id": revised_id}
    assert api_client.post(f"{document_url}/versions/{number}/undo").status_code == 409
    assert api_client.get(f"{document_url}/replacement").status_code == 404
    run_jobs()
    for expected in before:
        restored = get_document(expected["id"])
        assert summarize_entries(restored) == summarize_entries(expected)
        for name in ("title", "audience", "public_url", "status", "version"):
            assert restored[name] == expected[name]
    public_page = client.get(public_url).text
    assert "30 days" in public_page and "14 days" not in public_page


@pytest.mark.parametrize("widen", [False, True])
def test_owner_only_replacement_is_published_only_with_widen(
    api_client, client, reviewer_client, document_url, document_id, revised_id, edit_entry, widen
):
    edit_entry(revised_id, "14 days", status="approved")
    public_url = api_client.patch(document_url, json={"public_page": True}).json["public_url"]
    page_url = f"/admin/documents/{revised_id}"
    assert "Show this text to the same readers" in reviewer_client.get(page_url).text
    reviewer_client.post(f"{page_url}/replace", data={"old": document_id, "widen": "1" * widen})
    assert ("14 days" in client.get(public_url).text) == widen


def test_undo_keeps_later_reviews_and_removes_the_replacement_text(
    api_client,
    reviewer_client,
    upload_file,
    run_jobs,
    document_url,
    document_id,
    get_document,
    edit_entry,
    tmp_path,
):
    claims_id = edit_entry(document_id, "30 days", status="approved")
    upload_file(POLICY.replace("30 days", "14 zebra days"), "v2.md", f"{document_url}/versions")
    run_jobs()
    api_client.patch(f"{API}/faqs/{claims_id}", json={"status": "approved"})
    edit_entry(document_id, "$40", status="approved", question="Price?")

    page_url = f"/admin/documents/{document_id}"
    assert "Undo replacing" in reviewer_client.get(page_url).text
    reviewer_client.post(f"{page_url}/undo-replacement", data={"version": 2})
    run_jobs()
    approved_answers = list_approved_answers(get_document(document_id))
    assert "30 days" in approved_answers and "$40" in approved_answers
    documents = api_client.get(f"{API}/documents").json["documents"]
    (upload_id,) = {document["id"] for document in documents} - {document_id}
    assert "14 zebra days" in list_approved_answers(get_document(upload_id))

    api_client.delete(f"{API}/documents/{upload_id}")
    assert list_approved_answers(get_document(document_id)) == approved_answers
    assert not any(b"zebra" in path.read_bytes() for path in tmp_path.glob("test.db*"))


def test_undo_does_not_reverse_a_later_narrowing(api_client, document_url, document_id, revised_id):
    api_client.patch(document_url, json={"audience": "organisation"})
    api_client.post(f"{document_url}/replace", json={"by": revised_id, "widen": True})
    api_client.patch(document_url, json={"audience": "owner"})
    assert api_client.post(f"{document_url}/versions/2/undo").status_code == 202
    assert api_client.get(document_url).json["audience"] == "owner"


def test_audience_override_does_not_transfer_to_an_entry_with_different_text(
    api_client, client, document_url, document_id, revised_id, edit_entry
):
    kept_id = edit_entry(document_id, "$40", status="approved", question="Internal price?")
    allowed_id = edit_entry(revised_id, "$40", status="approved", question="Public price?")
    collection_id = api_client.post(f"{API}/collections", json={"title": "Help"}).json["id"]
    url = f"{API}/collections/{collection_id}"
    api_client.post(f"{url}/faqs", json={"faqs": [allowed_id]})
    public_url = api_client.patch(url, json={"public_page": True, "widen": True}).json["public_url"]
    assert "Public price?" in client.get(public_url).text

    api_client.post(f"{document_url}/replace", json={"by": revised_id})
    (member,) = api_client.get(url).json["entries"]
    assert (member["faq"]["id"], member["held_back"]) == (kept_id, ["public-page"])
    assert "Internal price?" not in client.get(public_url).text


def test_undo_does_not_transfer_an_audience_override_to_the_restored_entry(
    api_client, client, document_url, document_id, revised_id, edit_entry
):
    restored_id = edit_entry(document_id, "$40", status="approved")
    edit_entry(revised_id, "$40", status="approved", question="Public price?")
    collection_id = api_client.post(f"{API}/collections", json={"title": "Help"}).json["id"]
    url = f"{API}/collections/{collection_id}"
    api_client.post(f"{url}/faqs", json={"faqs": [restored_id]})
    api_client.post(f"{document_url}/replace", json={"by": revised_id})
    public_url = api_client.patch(url, json={"public_page": True, "widen": True}).json["public_url"]
    assert "Public price?" in client.get(public_url).text

    assert api_client.post(f"{document_url}/versions/2/undo").status_code == 202
    assert "$40" not in client.get(public_url).text


def test_undo_returns_question_lists_to_the_upload(api_client, document_url, revised_id):
    body = {"text": QUESTION, "document_id": revised_id}
    list_id = api_client.post(f"{API}/question-lists/text", json=body).json["id"]
    api_client.post(f"{document_url}/replace", json={"by": revised_id})
    api_client.post(f"{document_url}/versions/2/undo")
    assert api_client.get(f"{API}/question-lists/{list_id}").json["document_id"] == revised_id


def test_entry_copied_by_an_undo_still_requires_confirmation_of_its_figures(
    api_client, document_url, document_id, revised_id, get_document, edit_entry
):
    answer = "Submit claims within 30 days, to Sam."
    edit_entry(document_id, "30 days", status="approved", answer=answer)
    api_client.post(f"{document_url}/replace", json={"by": revised_id})
    edit_entry(document_id, answer, status="draft", answer=answer)
    api_client.post(f"{document_url}/versions/2/undo")
    (copy,) = (faq for faq in get_document(revised_id)["faqs"] if faq["answer"] == answer)
    response = api_client.patch(f"{API}/faqs/{copy['id']}", json={"status": "approved"})
    assert response.json["error"]["code"] == "figures_differ"


@on_both_databases
@pytest.mark.parametrize("is_replacement_expired", [False, True])
def test_retention_counts_from_the_replacement_and_not_from_the_upload(
    api_client, service, run_jobs, document_url, revised_id, is_replacement_expired
):
    api_client.post(f"{document_url}/replace", json={"by": revised_id})
    run_jobs()
    expired_at = get_utc_now() - timedelta(31)
    with service.write() as db:
        db.execute(update(DocumentVersion).values(created_at=expired_at))
        if is_replacement_expired:
            db.execute(update(DocumentVersion).filter_by(number=2).values(replaced_at=expired_at))
    settings = service.settings.model_copy(update={"retention_days": 30})
    apply_retention(replace(service, settings=settings))
    expected = (404, 409) if is_replacement_expired else (200, 202)
    assert expected == (
        api_client.get(f"{document_url}/versions/1").status_code,
        api_client.post(f"{document_url}/versions/2/undo").status_code,
    )


def test_custom_title_is_kept_for_a_new_version(api_client, reviewer_client, upload_file, run_jobs):
    body = {"text": POLICY, "title": "House rules", "count": 1}
    document_id = api_client.post(f"{API}/documents/text", json=body).json["id"]
    url = f"{API}/documents/{document_id}"
    upload_file(REVISED_POLICY, "v2.md", f"{url}/versions")
    run_jobs()
    assert api_client.get(url).json["title"] == "House rules"

    assert api_client.patch(url, json={"title": " "}).status_code == 400
    reviewer_client.post(f"/admin/documents/{document_id}/rename", data={"title": "Zebra rules"})
    upload_file(POLICY, "v3.md", f"{url}/versions")
    run_jobs()
    (document,) = api_client.get(f"{API}/documents?search=zebra").json["documents"]
    assert (document["title"], document["status"]) == ("Zebra rules", "done")


def test_changed_file_with_the_same_name_is_suggested_as_a_version(reviewer_client, document_url):
    form = {"file": (io.BytesIO(b"Entirely different text."), "policy.md")}
    page = reviewer_client.post("/admin/upload", data=form, follow_redirects=True)
    assert "This looks like a new version of" in page.text


def test_answer_from_an_older_similar_document_is_labelled_as_older(
    answer_service, document_id, revised_id, edit_entry
):
    def ask_question(question):
        query = build_query(question, Viewer("reviewer", is_reviewer=True), private=True)
        return answer_service.answer_query(query).text

    edit_entry(document_id, "30 days", status="approved", question=QUESTION)
    edit_entry(document_id, "$40", status="approved", question="What does parking cost?")
    answer = ask_question(QUESTION)
    assert answer.index("14 days") < answer.index("older document") < answer.index("30 days")
    assert ask_question("What does parking cost?").startswith("Parking permits")


def test_unreadable_version_does_not_fail_the_document(
    api_client, reviewer_client, upload_file, run_jobs, document_url, document_id
):
    upload_file("no PDF", "v2.pdf", f"{document_url}/versions")
    run_jobs()
    document = api_client.get(document_url).json
    assert document["status"] == "done" and document["error"].startswith("v2.pdf")
    assert "previous version is still in use" in api_client.get(f"{API}/attention").text
    assert "dismiss-error" in reviewer_client.get(f"/admin/documents/{document_id}").text

    for _ in range(2):
        assert api_client.delete(f"{document_url}/error").status_code == 204
    assert api_client.get(document_url).json["error"] is None
    assert "v2.pdf" not in api_client.get(f"{API}/attention").text
    assert len(api_client.get(f"{document_url}/versions").json["versions"]) == 1


def test_batch_upload_counts_only_readable_files_as_added(reviewer_client, run_jobs):
    files = [(io.BytesIO(POLICY.encode()), "policy.md"), (io.BytesIO(b"no PDF"), "v2.pdf")]
    page = reviewer_client.post("/admin/upload", data={"file": files}, follow_redirects=True)
    assert "Added 0 of 2 files. Still reading 2." in page.text
    run_jobs()
    assert "Added 1 of 2 files. 1 could not be read" in reviewer_client.get("/admin").text
