"""Access control for synced pages: narrowing an audience affects every output of the document.

A reviewer, the platform or the restore of a backup can narrow the audience.
"""

from types import SimpleNamespace

import pytest
from lxml import html
from sqlalchemy import delete, select, update

from connectors.pages import Gone
from plugin.access.policy import Viewer
from plugin.integrations.sync.spaces import update_viewer_groups
from plugin.qa.answer_cache import build_query
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry
from plugin.store.jobs import QueueName, WorkerHeartbeat
from plugin.store.questions import IMPORTED_ORIGIN
from plugin.store.sync import StoredSpace
from tests.plugin.collections.fake_platform import FakeCollectionPlatform
from tests.service import on_both_databases
from tests.serving import invoke_cli

QUESTION = "What does parking cost?"
PAGE = f"<h2>{QUESTION}</h2><p>Parking permits cost $40 a month.</p>"
TITLE = "Project Zebra"
ALL_OUTPUTS = {"page", "feed", "collection page", "collection feed", "hall", "street", "answer"}


@pytest.fixture
def set_space_open(api_client, service):
    def patch_space(key, is_open):
        with service.read() as db:
            space_id = db.scalar(select(StoredSpace.id).filter_by(key=key))
        response = api_client.patch(f"/api/v1/spaces/{space_id}", json={"open": is_open})
        assert response.status_code == 200

    return patch_space


@pytest.fixture
def shared_page(
    service,
    wiki,
    send_page_event,
    run_jobs,
    approve_entry,
    load_page_document,
    api_client,
    client,
    answer_service,
):
    """A page in the closed space HR, with two functions as attributes.

    `share` sets the page's audience and publishes its entry to every output. `find_outputs` returns
    the names of the outputs that display the entry.
    """
    board = service.platforms["board"] = FakeCollectionPlatform()
    wiki.save_page("1", PAGE, TITLE, space="HR")
    send_page_event("1")
    approve_entry("1", "$40")
    document = load_page_document("1")
    entry_ids = [document.find_entry("$40").id]
    collection_id = api_client.post("/api/v1/collections", json={"title": "Cars"}).json["id"]
    collection_path = f"/api/v1/collections/{collection_id}"
    api_client.post(f"{collection_path}/faqs", json={"faqs": entry_ids})
    page = SimpleNamespace(id=document.id, path=f"/api/v1/documents/{document.id}", board=board)

    def share_page(audience="organisation"):
        body = {"audience": audience, "public_page": True}
        page.url = api_client.patch(page.path, json=body).json["public_url"]
        body = {"public_page": True, "widen": True}
        page.collection_url = api_client.patch(collection_path, json=body).json["public_url"]
        for name in ("hall", "street"):
            body = {"platform": "board", "place": name, "widen": True}
            api_client.post(f"{collection_path}/places", json=body)

    def find_outputs():
        """Run the queued jobs, and return the names of the outputs that show the entry."""
        run_jobs()
        query = build_query(QUESTION, Viewer("colleague", is_member=True), private=True)
        texts = {
            "page": client.get(page.url).text,
            "feed": client.get(f"{page.url}.json").text,
            "collection page": client.get(page.collection_url).text,
            "collection feed": client.get(f"{page.collection_url}.json").text,
            "answer": str(answer_service.answer_query(query)),
        } | {name: str(entries) for name, entries in board.entries_by_target.items()}
        return {name for name, text in texts.items() if "$40 a month" in text}

    page.share, page.find_outputs = share_page, find_outputs
    return page


@pytest.mark.parametrize("cause", ["reviewer", "space", "group", "move", "restriction"])
def test_narrowing_reaches_every_output_and_revokes_earlier_widenings(
    cause, shared_page, service, wiki, api_client, run_sync, set_space_open
):
    with service.write() as db:
        update_viewer_groups(db, "wiki", "HR", frozenset({"staff", "managers"}))
    shared_page.share()
    assert shared_page.find_outputs() == ALL_OUTPUTS

    match cause:
        case "reviewer":
            api_client.patch(shared_page.path, json={"audience": "owner"})
        case "space":
            set_space_open("HR", False)
        case "group":
            with service.write() as db:
                update_viewer_groups(db, "wiki", "HR", frozenset({"managers"}))
        case "move":
            wiki.save_page("1", PAGE, TITLE, space="BOARD")
            run_sync()
        case "restriction":
            wiki.save_page("1", PAGE, TITLE, space="HR")
            wiki.states["1"] = Gone("was restricted")
            run_sync()
            assert api_client.patch(shared_page.path, json={"public_page": True}).status_code == 409
            assert api_client.get(shared_page.path).json["public_url"] is None
            wiki.save_page("1", PAGE, TITLE, space="HR")
            run_sync()
    assert not shared_page.find_outputs()

    api_client.patch(shared_page.path, json={"audience": "organisation"})
    assert shared_page.find_outputs() == {"answer", "hall"}


@pytest.mark.parametrize("cause", ["reviewer", "space"])
def test_closing_again_unpublishes_a_closed_document(
    cause, shared_page, reviewer_client, set_space_open
):
    shared_page.share("owner")
    assert shared_page.find_outputs() == ALL_OUTPUTS - {"answer"}
    if cause == "reviewer":
        path = f"/admin/documents/{shared_page.id}/audience"
        response = reviewer_client.post(path, data={"audience": "owner"}, follow_redirects=True)
        assert "the public page is turned off" in response.text
    else:
        set_space_open("HR", False)
    assert not shared_page.find_outputs()


def test_platform_never_widens_a_document_that_a_reviewer_closed(
    wiki, run_sync, load_page_document, api_client, set_space_open
):
    def get_audiences():
        return {load_page_document(source_id).audience for source_id in ("1", "1#a.md")}

    def save_page(**options):
        wiki.save_page("1", PAGE, space="HR", **options)
        wiki.attach_files("1", {"a.md": b"Words."})
        run_sync([QueueName.QUICK])

    save_page(public=True)
    set_space_open("HR", True)
    assert get_audiences() == {"public"}
    api_client.patch(f"/api/v1/documents/{load_page_document('1').id}", json={"audience": "owner"})
    for is_public in (False, True, False):
        save_page(public=is_public)
        assert get_audiences() == {"owner"}
    set_space_open("HR", True)
    assert get_audiences() == {"owner"}


def test_narrowing_applies_although_the_new_content_is_too_large(
    wiki, run_sync, load_page_document, monkeypatch
):
    wiki.save_page("1", PAGE, public=True)
    run_sync([QueueName.QUICK])
    monkeypatch.setattr("pipeline.readers.errors.MAX_FILE_BYTES", len(PAGE))
    wiki.save_page("1", PAGE + PAGE)
    run_sync([QueueName.QUICK])
    assert load_page_document("1").audience == "owner"


@on_both_databases
def test_share_panel_and_api_list_every_output(shared_page, api_client, reviewer_client, client):
    def list_outputs():
        outputs = api_client.get(f"{shared_page.path}/places").json["places"]
        return {(output["kind"], output["label"], output["coming_off"]) for output in outputs}

    shared_page.share()
    shared_page.find_outputs()
    source_post = ("post", "its source page", False)
    assert list_outputs() == {
        source_post,
        ("public_page", "the public page", False),
        *(("collection", f"the {name}", False) for name in ("public page", "hall", "street")),
    }
    review_page = html.fromstring(reviewer_client.get(f"/admin/documents/{shared_page.id}").text)
    panel_text = " ".join(review_page.get_element_by_id("outputs").text_content().split())
    assert "1 entry in the hall (Noticeboard), through the collection Cars" in panel_text
    assert "Nowhere" not in panel_text

    # Only a destination within the document's audience may learn its title and URL.
    assert TITLE in str(shared_page.board.entries_by_target["hall"])
    public_text = client.get(shared_page.collection_url).text
    public_text += str(shared_page.board.entries_by_target["street"])
    assert TITLE not in public_text and "wiki.example" not in public_text

    api_client.patch(shared_page.path, json={"audience": "owner"})
    removed_outputs = {("collection", f"the {name}", True) for name in ("hall", "street")}
    assert list_outputs() == {source_post, *removed_outputs}
    shared_page.find_outputs()
    assert list_outputs() == {source_post}


def test_imported_question_is_posted_only_after_approval(
    service, wiki, send_page_event, api_client, run_jobs, load_page_document, approve_entry
):
    wiki.auto_publish = True
    wiki.save_page("1", PAGE)
    send_page_event("1")
    assert "$40" in wiki.get_published_text("1")
    with service.write() as db:
        db.execute(update(Entry).values(origin=IMPORTED_ORIGIN))
    api_client.post(f"/api/v1/documents/{load_page_document('1').id}/publish")
    run_jobs()
    assert not wiki.get_published_text("1")
    approve_entry("1", "$40")
    assert "$40" in wiki.get_published_text("1")


def test_entry_search_filters_before_it_limits(
    service, wiki, send_page_event, load_page_document, api_client, reviewer_client, monkeypatch
):
    monkeypatch.setattr("plugin.entries.search.CANDIDATES_PER_RESULT", 1)
    for page_id in ("visible", "hidden"):  # The newest match is the first candidate.
        wiki.save_page(page_id, PAGE)
        send_page_event(page_id)
    with service.write() as db:
        db.execute(update(StoredDocument).filter_by(source_id="hidden").values(in_review=False))
    (entry,) = api_client.get("/api/v1/faqs?search=permits&limit=1").json["faqs"]
    assert entry["document_id"] == load_page_document("visible").id
    for filters in ("source=wiki", "status=done"):
        assert "Matching entries" in reviewer_client.get(f"/admin?q=permits&{filters}").text
    for filters in ("source=upload", "status=failed", "favourites=1", "needs=stale"):
        assert "Matching entries" not in reviewer_client.get(f"/admin?q=permits&{filters}").text
    assert "Matching entries" in reviewer_client.get("/admin?q=permits&needs=new").text


@on_both_databases
def test_restore_does_not_reinstate_a_wider_audience(
    shared_page, service, api_client, set_space_open
):
    def restore_backup():
        with service.write() as db:
            db.execute(delete(WorkerHeartbeat))
        return invoke_cli("restore", "backup.gz", "--replace")

    set_space_open("HR", True)
    shared_page.share()
    assert shared_page.find_outputs() == ALL_OUTPUTS
    invoke_cli("backup", "backup.gz")
    assert "Audiences" not in restore_backup()
    assert shared_page.find_outputs() == ALL_OUTPUTS

    # The space was closed after the backup, so the restore closes it again.
    set_space_open("HR", False)
    restore_backup()
    invoke_cli("resume", "--all")
    assert not shared_page.find_outputs()
    assert not api_client.get("/api/v1/spaces").json["spaces"][0]["open"]

    # The document was deleted after the backup, so the restore suspends its audience.
    set_space_open("HR", True)
    api_client.delete(shared_page.path)
    assert not shared_page.find_outputs()
    for _ in range(2):
        assert "faqgenaudiences" in restore_backup()
    assert not shared_page.find_outputs()
    invoke_cli("resume", "faqgenaudiences")
    assert shared_page.find_outputs() >= {"answer", "hall", "street"}
