"""Tests of collections, manual edits and delivery retries, through the pages and the API."""

import re

import pytest
from sqlalchemy import select

from connectors.contract import PlatformError
from plugin.access.policy import get_reviewable_document
from plugin.documents.status import set_withdrawn
from plugin.outbox.deliveries import get_or_create_delivery
from plugin.store.deliveries import ManualEdit, PostedText
from tests.plugin.collections.fake_platform import FakeCollectionPlatform
from tests.plugin.web.pages.sample_documents import FAQ_DOCUMENT
from tests.service import on_both_databases

MANUAL_EDIT_TEXT = "Claims: ask <b>the zebra</b>."
TRAVEL_DOCUMENT = (
    "# Travel\n\n## What may a hotel cost?\n\nA hotel room may cost up to $150 a night."
)


@pytest.fixture
def fake_platform(service):
    service.platforms["board"] = FakeCollectionPlatform()
    return service.platforms["board"]


@pytest.fixture
def document_id(add_document):
    return add_document(FAQ_DOCUMENT)


@pytest.fixture
def approve_entry(api_client, load_document, run_jobs):
    def approve_matching_entry(document_id, answer_text):
        entry_id = load_document(document_id).find_entry(answer_text).id
        api_client.patch(f"/api/v1/faqs/{entry_id}", json={"status": "approved"})
        run_jobs()
        return entry_id

    return approve_matching_entry


@pytest.fixture
def press_button(open_page, run_jobs):
    """A function that submits the form of the first button with `label`, then runs queued jobs."""

    def submit_form(path, label, status=200, **fields):
        button = open_page(path).xpath("//button[normalize-space() = $label]", label=label)[0]
        form = next(button.iterancestors("form"))
        button_value = {button.get("name"): button.get("value")} if button.get("name") else {}
        values = dict(form.form_values()) | button_value | fields
        page = open_page(button.get("formaction") or form.action or path, values, status)
        run_jobs()
        return page

    return submit_form


@pytest.fixture
def collection_url(fake_platform, document_id, approve_entry, press_button):
    """The URL of a collection that has published the 30-day entry to the target "hall"."""
    approve_entry(document_id, "30 days")
    path = press_button(
        f"/admin/documents/{document_id}/collect", "Add the ticked entries", title="Money"
    ).path
    press_button(path, "Publish", place="Hall", narrower="show")
    assert fake_platform.get_answer_numbers("hall") == ["30"]
    return path


@pytest.fixture
def published_document_url(service, fake_platform, document_id, approve_entry):
    """The URL of a document that has published the 30-day entry to the target "hall"."""
    with service.write() as db:
        get_or_create_delivery(
            db, get_reviewable_document(db, document_id), "board", "hall", {"name": "hall"}
        )
    approve_entry(document_id, "30 days")
    return f"/admin/documents/{document_id}"


@pytest.fixture(params=["collection_url", "published_document_url"])
def owner_url(request):
    """The URL of each kind of delivery owner: a collection, then a document."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def trigger_delivery(approve_entry, document_id):
    return lambda: approve_entry(document_id, "30 days")


def convert_to_api_url(path):
    return path.replace("/admin", "/api/v1")


def test_reviewer_adds_reorders_removes_and_unpublishes_collection_entries(
    collection_url, fake_platform, add_document, approve_entry, press_button, open_page
):
    hotel_entry_id = approve_entry(add_document(TRAVEL_DOCUMENT, "travel.md"), "$150")
    assert "It is in the collection already" in open_page(f"{collection_url}?q=claims").plain_text
    page = press_button(f"{collection_url}?q=hotel", "Add the ticked entries", entry=hotel_entry_id)
    assert "1 entry is held back from the hall" in page.plain_text
    assert fake_platform.get_answer_numbers("hall") == ["30"]
    press_button(collection_url, "Show it there")
    press_button(collection_url, "↓")
    assert fake_platform.get_answer_numbers("hall") == ["150", "30"]
    press_button(collection_url, "Remove")
    assert fake_platform.get_answer_numbers("hall") == ["30"]
    assert "Money 1 entry Published to 1 place" in open_page("/admin/collections").plain_text
    press_button(collection_url, "Take off")
    assert fake_platform.get_answer_numbers("hall") == []
    assert (
        "reviewer took the collection off the hall"
        in open_page(f"{collection_url}/history").plain_text
    )


def test_form_errors_explain_the_remedy(collection_url, document_id, press_button, open_page):
    assert (
        "There is no such board."
        in press_button(collection_url, "Publish", place="attic").plain_text
    )
    assert (
        "shown there or held back"
        in press_button(collection_url, "Publish", place="street").plain_text
    )
    assert (
        "Choose one of board"
        in press_button(collection_url, "Publish", platform="fax", place="hall").plain_text
    )
    assert (
        "Give the collection a name" in press_button(collection_url, "Rename", title=" ").plain_text
    )
    assert (
        "not in the collection" in press_button(collection_url, "Remove", entry="\x00").plain_text
    )
    assert (
        "Some of these entries are gone"
        in open_page(f"{collection_url}/entries", {"entry": "\x00"}).plain_text
    )
    collect_url = f"/admin/documents/{document_id}/collect"
    assert (
        "Choose another name"
        in press_button(collect_url, "Add the ticked entries", 400, title="money").plain_text
    )
    assert "Not added: " in press_button(collect_url, "Add the ticked entries").plain_text


def test_public_page_feed_and_export_show_only_publishable_entries(
    collection_url, api_client, client, press_button, document_id
):
    path = convert_to_api_url(collection_url)
    response = api_client.patch(path, json={"public_page": True})
    assert (response.status_code, response.json["error"]["code"]) == (409, "wider_than_source")
    collection = api_client.patch(path, json={"public_page": True, "widen": False}).json
    public_url, (entry,) = collection["public_url"], collection["entries"]
    assert entry["held_back"] == ["public-page"] and "30 days" not in client.get(public_url).text
    api_client.post(f"{path}/allow", json={"place": "public-page", "faqs": [entry["faq"]["id"]]})
    public_text = client.get(public_url).text
    assert "30 days" in public_text and "Staff policy" not in public_text
    assert [faq["id"] for faq in client.get(f"{public_url}.json").json["faqs"]] == [
        entry["faq"]["id"]
    ]
    assert "Source (Staff policy" in api_client.get(f"{path}/export?format=markdown").text
    api_client.patch(f"/api/v1/faqs/{entry['faq']['id']}", json={"status": "draft"})
    assert "30 days" not in client.get(public_url).text + api_client.get(f"{path}/export").text
    press_button(collection_url, "Turn the public page off")
    assert client.get(public_url).status_code == 404


@on_both_databases
def test_api_supports_the_whole_collection_workflow(
    api_client, fake_platform, document_id, approve_entry, run_jobs
):
    claims_id, parking_id = approve_entry(document_id, "30 days"), approve_entry(document_id, "$40")
    collection_id = api_client.post("/api/v1/collections", json={"title": "A"}).json["id"]
    path = f"/api/v1/collections/{collection_id}"
    assert (
        api_client.post(f"{path}/faqs", json={"faqs": [claims_id, parking_id]}).json["refused"]
        == {}
    )
    target = {"platform": "board", "place": "hall", "widen": True}
    delivery_id = api_client.post(f"{path}/places", json=target).json["id"]
    assert (
        api_client.post(f"{path}/places", json=target | {"place": "HALL"}).json["id"] == delivery_id
    )
    api_client.patch(f"{path}/faqs/{parking_id}", json={"rank": 1})
    run_jobs()
    assert fake_platform.get_answer_numbers("hall") == ["40", "30"]
    assert api_client.delete(f"{path}/faqs/{claims_id}").status_code == 204
    (summary,) = api_client.get("/api/v1/collections").json["collections"]
    assert (summary["entries"], summary["places"], summary["need"]) == (1, 1, None)
    assert (
        api_client.get(f"{path}/history?limit=1").json["changes"][0]["action"].startswith("removed")
    )
    assert api_client.delete(f"{path}/places/{delivery_id}").status_code == 202
    run_jobs()
    assert (
        fake_platform.get_answer_numbers("hall") == [] and api_client.get(path).json["places"] == []
    )
    assert api_client.delete(path).status_code == 204 and api_client.get(path).status_code == 404


@on_both_databases
def test_manual_edit_is_recorded_once_and_shown_until_dismissed(
    owner_url, fake_platform, trigger_delivery, open_page, press_button, api_client
):
    fake_platform.manual_edit_text = MANUAL_EDIT_TEXT
    trigger_delivery()
    trigger_delivery()
    (card,) = open_page(owner_url).find_class("manual-edit")
    assert MANUAL_EDIT_TEXT in card.text_content() and "30 days" in card.text_content()
    assert "edited the posted FAQ by hand" in open_page("/admin").plain_text
    assert '"need":"edited"' in api_client.get("/api/v1/attention").text
    press_button(owner_url, "Dismiss and erase their text")
    trigger_delivery()
    assert (
        "zebra" not in open_page(owner_url).plain_text
        and "by hand" not in open_page("/admin").plain_text
    )
    fake_platform.manual_edit_text = "Claims: ask the yak."
    trigger_delivery()
    (edit,) = api_client.get(f"{convert_to_api_url(owner_url)}/hand-edits").json["hand_edits"]
    assert (
        edit["text"] == fake_platform.manual_edit_text and "30 days" in edit["posted"][0]["answer"]
    )
    assert api_client.delete(f"/api/v1/hand-edits/{edit['id']}").status_code == 204
    assert api_client.get(f"{convert_to_api_url(owner_url)}/hand-edits").json["hand_edits"] == []


def test_manual_edit_is_retained_after_unpublishing(
    collection_url, fake_platform, press_button, open_page
):
    fake_platform.manual_edit_text = MANUAL_EDIT_TEXT
    press_button(collection_url, "Take off")
    page = open_page(collection_url)
    assert MANUAL_EDIT_TEXT in page.plain_text and "Take off" not in page.plain_text


@on_both_databases
def test_manual_edit_is_deleted_with_its_document(
    service, published_document_url, fake_platform, api_client, document_id, run_jobs
):
    fake_platform.manual_edit_text = MANUAL_EDIT_TEXT
    assert api_client.post(f"/api/v1/documents/{document_id}/publish").status_code == 202
    run_jobs()
    assert api_client.get(f"/api/v1/documents/{document_id}/hand-edits").json["hand_edits"]
    api_client.delete(f"/api/v1/documents/{document_id}")
    run_jobs()
    assert fake_platform.get_answer_numbers("hall") == []
    with service.read() as db:
        assert not db.scalar(select(ManualEdit)) and not db.scalar(select(PostedText))


@pytest.mark.parametrize(
    ("is_found_before_deletion", "database_url"),
    [(True, "postgresql"), (True, "sqlite"), (False, "sqlite")],
    indirect=["database_url"],
)
def test_collection_keeps_its_manual_edit_without_the_deleted_text(
    collection_url, fake_platform, api_client, document_id, run_jobs, is_found_before_deletion
):
    (entry,) = fake_platform.entries_by_target["hall"]
    edited_answer = entry.faq.answer.replace("30 days", "30 working days")
    fake_platform.manual_edit_text = f"{entry.faq.question}\n{edited_answer}\nAsk the zebra first."
    if is_found_before_deletion:
        api_client.patch(convert_to_api_url(collection_url), json={"title": "Cash"})
        run_jobs()
        fake_platform.manual_edit_text = None
    api_client.delete(f"/api/v1/documents/{document_id}")
    run_jobs()
    (edit,) = api_client.get(f"{convert_to_api_url(collection_url)}/hand-edits").json["hand_edits"]
    remaining_words = re.findall(r"\w+", edit["text"].replace("[deleted]", ""))
    assert (remaining_words, edit["posted"]) == (["working", "Ask", "the", "zebra", "first"], [])


def test_a_failure_shows_its_cause_and_can_be_retried(
    service, owner_url, fake_platform, document_id, run_jobs, open_page, press_button
):
    fake_platform.pending_errors.append(PlatformError("The board is locked.", permanent=True))
    with service.write() as db:
        set_withdrawn(db, get_reviewable_document(db, document_id), True, "admin")
    run_jobs()
    for path in (owner_url, "/admin", "/admin/status"):
        assert "The board is locked." in open_page(path).plain_text
    press_button(owner_url, "Try again now")
    assert fake_platform.get_answer_numbers("hall") == []
    assert "locked" not in open_page(owner_url).plain_text


@on_both_databases
def test_failed_unpublishing_can_be_retried_from_the_status_page(
    owner_url, fake_platform, press_button, open_page
):
    fake_platform.pending_errors.append(PlatformError("The board is locked.", permanent=True))
    press_button(f"{owner_url}/delete", "Delete for good")
    assert "The board is locked." in open_page("/admin/status").plain_text
    assert fake_platform.get_answer_numbers("hall")
    press_button("/admin/status", "Try again now")
    assert fake_platform.get_answer_numbers("hall") == []
    assert "locked" not in open_page("/admin/status").plain_text


@pytest.mark.parametrize("retry_after", [0, 600])
def test_manual_retry_is_delayed_only_by_retry_after(
    owner_url, fake_platform, trigger_delivery, press_button, open_page, monkeypatch, retry_after
):
    monkeypatch.setattr("plugin.workers.executor.INITIAL_BACKOFF_SECONDS", 900)
    fake_platform.pending_errors.append(
        PlatformError("The board is busy.", retry_after=retry_after)
    )
    trigger_delivery()
    assert ("asked us to wait" in press_button(owner_url, "Try again now").plain_text) == bool(
        retry_after
    )
    assert ("The board is busy." in open_page(owner_url).plain_text) == bool(retry_after)


def test_manual_publishing_skips_the_retry_backoff(
    published_document_url,
    fake_platform,
    document_id,
    approve_entry,
    api_client,
    run_jobs,
    monkeypatch,
):
    monkeypatch.setattr("plugin.workers.executor.INITIAL_BACKOFF_SECONDS", 900)
    fake_platform.pending_errors.append(PlatformError("The board is busy."))
    approve_entry(document_id, "$40")
    assert fake_platform.get_answer_numbers("hall") == ["30"]
    api_client.post(f"{convert_to_api_url(published_document_url)}/publish")
    run_jobs()
    assert sorted(fake_platform.get_answer_numbers("hall")) == ["30", "40"]
