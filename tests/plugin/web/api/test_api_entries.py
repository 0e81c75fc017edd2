"""Tests of the API routes that edit, review and generate entries."""

from tests.service import on_both_databases


def build_selection_body(api_client, document_url, quote):
    start = api_client.get(f"{document_url}/versions/1").json["text"].index(quote)
    return {"version": 1, "spans": [{"start": start, "end": start + len(quote)}]}


@on_both_databases
def test_an_entry_is_edited_moved_recorded_and_undone(
    api_client, document_url, find_entry_json, patch_entry
):
    before = find_entry_json("permits")
    rank = 2 if before["rank"] == 1 else 1
    fields = {"question": "Parking?", "answer": "Permits: $40.", "status": "approved", "rank": rank}
    after = patch_entry("permits", **fields).json
    assert fields.items() <= after.items() and after["edited"]
    assert api_client.get(f"/api/v1/faqs/{after['id']}").json == after

    history = api_client.get(f"{document_url}/history?limit=1").json
    (event,) = history["changes"]
    assert (event["faq_id"], history["next_offset"]) == (after["id"], 1)
    assert event["after"] == fields | {"answer_html": "<p>Permits: $40.</p>"}
    assert api_client.get("/api/v1/history").json["changes"][0] == event

    assert api_client.post(f"{document_url}/undo").status_code == 200
    assert find_entry_json("permits")["question"] == before["question"]
    assert api_client.post(f"{document_url}/undo").status_code == 409


def test_outdated_revision_gives_a_conflict_and_overwrites_nothing(find_entry_json, patch_entry):
    revision = find_entry_json("permits")["revision"]
    assert patch_entry("permits", question="First?", revision=revision).status_code == 200
    response = patch_entry("permits", question="Second?", revision=revision)
    assert (response.status_code, response.json["error"]["code"]) == (409, "conflict")
    assert find_entry_json("permits")["question"] == "First?"


def test_bulk_review_is_atomic(api_client, document_url):
    references = [
        {"id": faq["id"], "revision": faq["revision"]}
        for faq in api_client.get(document_url).json["faqs"]
    ]
    outdated_references = [*references[:-1], references[-1] | {"revision": 9}]
    body = {"status": "approved", "faqs": outdated_references}
    assert api_client.patch(f"{document_url}/faqs", json=body).status_code == 409
    assert api_client.get(document_url).json["counts"]["approved"] == 0
    document = api_client.patch(
        f"{document_url}/faqs", json={"status": "approved", "faqs": references}
    ).json
    assert document["counts"]["approved"] == len(references) > 1


def test_generating_more_and_regenerating_preserve_an_edited_entry(
    api_client, upload_file, run_jobs
):
    document_url = f"/api/v1/documents/{upload_file(count='1').json['id']}"
    assert api_client.post(f"{document_url}/more").status_code == 409
    run_jobs()
    (first_faq,) = api_client.get(document_url).json["faqs"]
    edited_faq = api_client.patch(
        f"/api/v1/faqs/{first_faq['id']}", json={"question": "Mine?"}
    ).json
    assert api_client.post(f"{document_url}/more", json={"count": 1}).status_code == 202
    run_jobs()
    assert len(api_client.get(document_url).json["faqs"]) == 2

    assert api_client.post(f"{document_url}/regenerate").status_code == 202
    assert api_client.get(document_url).json["status"] == "queued"
    run_jobs()
    document = api_client.get(document_url).json
    assert (document["status"], document["faqs"][0]) == ("done", edited_faq)


def test_selected_sentences_get_an_entry(api_client, run_jobs, document_url):
    selection = build_selection_body(api_client, document_url, "your salary")
    assert (
        api_client.post(f"{document_url}/faqs", json=selection | {"version": 2}).status_code == 409
    )
    assert api_client.post(f"{document_url}/faqs", json=selection).status_code == 202
    run_jobs()
    assert (
        api_client.get(document_url).json["faqs"][-1]["answer"]
        == "Claims are paid with your salary."
    )


def test_coverage_names_the_section_whose_entry_was_rejected(api_client, document_url, patch_entry):
    patch_entry("permits", status="rejected")
    coverage = api_client.get(f"{document_url}/coverage").json
    (gap,) = coverage["uncovered"]
    assert (coverage["sections"], gap["section"]) == (3, "Parking")
    text = api_client.get(f"{document_url}/versions/{coverage['version']}").json["text"]
    assert text[gap["start"] : gap["end"]].startswith("Parking permits cost")


def test_citations_of_an_entry_can_be_replaced(api_client, document_url, find_entry_json):
    citations_url = f"/api/v1/faqs/{find_entry_json('permits')['id']}/citations"
    faq = api_client.put(
        citations_url, json=build_selection_body(api_client, document_url, "your salary")
    ).json
    assert faq["answer"] == "Expenses: Claims are paid with your salary."
    assert [(citation["quote"], citation["is_context"]) for citation in faq["citations"]] == [
        ("Claims are paid with your salary.", False),
        ("Expenses", True),
    ]
    out_of_range = {"version": 1, "spans": [{"start": 9000, "end": 9001}]}
    assert api_client.put(citations_url, json=out_of_range).status_code == 400
