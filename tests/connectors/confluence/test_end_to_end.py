"""Tests of the Confluence connector through the webhook route, the job queue and the workers."""

import io
import json

import docx
import pytest
from reportlab.pdfgen.canvas import Canvas
from sqlalchemy import func, select

from plugin.integrations.sync import fetch
from plugin.integrations.sync.planner import execute_sync_plan, plan_sync
from plugin.store.jobs import Job, QueueName
from tests.connectors.confluence.mock_site import build_signed_request, strip_tags
from tests.connectors.story import PAGE, TITLE, live_through

WEBHOOK_PATH = "/webhooks/confluence"
cloud_only = pytest.mark.parametrize("wiki", ["cloud"], indirect=True)
data_center_only = pytest.mark.parametrize("wiki", ["data_center"], indirect=True)


class PageAuthor:
    """Edits one page and sends its events. Implements the `wiki` adapter of `live_through`."""

    def __init__(self, wiki, client):
        self.wiki, self.client, self.page = wiki, client, None

    def publish(self, title, html, **fields):
        if self.page:
            self.wiki.save_page(self.page, html, title)
        else:
            self.page = self.wiki.add_page(title, html, **fields)
        self.echo()

    def remove(self):
        self.wiki.trash_page(self.page)
        self.echo()

    def restore(self):
        self.wiki.restore_page(self.page)
        self.echo()

    def echo(self):
        while self.wiki.events:
            request = self.wiki.build_webhook_request(*self.wiki.events.pop(0))
            assert self.client.post(WEBHOOK_PATH, **request).status_code == 202

    def faq(self):
        assert len(self.wiki.list_bot_pages()) < 2
        return "".join(strip_tags(page.body) for page in self.wiki.list_bot_pages())

    def writes(self):
        return self.wiki.write_count


@pytest.fixture
def author(wiki, client):
    return PageAuthor(wiki, client)


@pytest.fixture
def run_until_idle(author, run_jobs):
    def send_events_and_run_jobs(**options):
        for _ in range(2):
            author.echo()
            run_jobs(**options)

    return send_events_and_run_jobs


@pytest.fixture
def run_sync(service, run_jobs):
    def sync_site(**options):
        site = service.platforms["confluence"]
        execute_sync_plan(service, site, plan_sync(service, site))
        run_jobs(**options)

    return sync_site


def get_documents_by_title(api):
    summaries = api.get("/api/v1/documents").json["documents"]
    return {
        summary["title"]: api.get(f"/api/v1/documents/{summary['id']}").json
        for summary in summaries
    }


def approve_entries(api, *phrases):
    entries = [
        entry for document in get_documents_by_title(api).values() for entry in document["faqs"]
    ]
    entry_ids = [
        next(entry["id"] for entry in entries if phrase in entry["answer"]) for phrase in phrases
    ]
    for entry_id in entry_ids:
        assert api.patch(f"/api/v1/faqs/{entry_id}", json={"status": "approved"}).status_code == 200
    return entry_ids


def open_space(api):
    (space,) = api.get("/api/v1/spaces").json["spaces"]
    assert api.patch(f"/api/v1/spaces/{space['id']}", json={"open": True}).json["key"] == "HR"


def list_searchable_titles(api):
    documents = get_documents_by_title(api).items()
    return {
        title
        for title, document in documents
        if document["audience"] == "organisation" and document["status"] != "withdrawn"
    }


def count_jobs(service):
    with service.read() as db:
        return db.scalar(select(func.count(Job.id)))


def test_page_lifecycle_scenario(author, api_client, run_jobs):
    live_through(author, api_client, run_jobs)


def test_collection_section_tracks_changes_to_its_source(wiki, author, api_client, run_until_idle):
    target_page = wiki.add_page(
        "Welcome", original_body := "<p>The office opens at 8 am on weekdays.</p>"
    )
    author.publish(TITLE, PAGE)
    run_until_idle()
    created_collection = api_client.post(
        "/api/v1/collections", json={"title": "For newcomers"}
    ).json
    collection_path = f"/api/v1/collections/{created_collection['id']}"
    api_client.post(
        f"{collection_path}/faqs",
        json={"faqs": approve_entries(api_client, "30 days", "five days")},
    )
    target = {
        "platform": "confluence",
        "place": f"{wiki.url}/spaces/HR/pages/{target_page.id}/Welcome",
    }
    assert (
        api_client.post(f"{collection_path}/places", json=target).json["error"]["code"]
        == "wider_than_source"
    )
    open_space(api_client)
    if wiki.is_cloud:  # any page may have a public link, so opening the space is not enough
        assert api_client.post(f"{collection_path}/places", json=target).status_code == 409
        target["widen"] = True
    assert api_client.post(f"{collection_path}/places", json=target).status_code == 202
    run_until_idle()
    assert target_page.body.startswith(original_body) and len(target_page.history) == 2
    assert all(
        phrase in wiki.render_page(target_page)
        for phrase in ("For newcomers", "30 days", "five days")
    )
    versions = api_client.get(
        f"/api/v1/documents/{get_documents_by_title(api_client)['Welcome']['id']}/versions"
    ).json
    assert len(versions["versions"]) == 1

    author.publish(TITLE, PAGE.replace("30 days", "45 days"))
    run_until_idle()
    assert "30 days" not in wiki.render_page(target_page) and "five days" in wiki.render_page(
        target_page
    )
    wiki.restrict_page(author.page, "staff")
    run_until_idle()
    assert target_page.body == original_body and not wiki.get_all_bot_text()


@data_center_only
def test_collection_is_updated_when_its_page_becomes_public_or_is_restored(
    wiki, author, api_client, run_until_idle, run_sync
):
    target_page = wiki.add_page("Welcome", "")
    author.publish(TITLE, PAGE)
    run_until_idle()
    created_collection = api_client.post(
        "/api/v1/collections", json={"title": "For newcomers"}
    ).json
    collection_path = f"/api/v1/collections/{created_collection['id']}"
    api_client.post(
        f"{collection_path}/faqs",
        json={"faqs": (entries := approve_entries(api_client, "30 days", "five days"))},
    )
    api_client.post(
        f"{collection_path}/places",
        json={"platform": "confluence", "place": target_page.id, "widen": True},
    )
    run_until_idle()
    assert "30 days" in wiki.render_page(target_page)

    wiki.allows_anonymous = True
    run_sync()
    (target,) = api_client.get(collection_path).json["places"]
    assert target["public"] and target_page.body == ""
    assert "Welcome is now public" in api_client.get(f"{collection_path}/history").text
    api_client.post(f"{collection_path}/allow", json={"place": target["id"], "faqs": entries[:1]})
    run_until_idle()
    assert "30 days" in wiki.render_page(target_page) and "five days" not in wiki.render_page(
        target_page
    )

    wiki.trash_page(target_page)
    api_client.delete(f"{collection_path}/places/{target['id']}")
    run_until_idle()
    assert api_client.get(collection_path).json["places"] == []
    assert "30 days" not in " ".join(target_page.history) and target_page.body
    wiki.restore_page(target_page)
    run_until_idle()
    assert target_page.body == ""
    target_request = {"platform": "confluence", "place": target_page.id, "widen": True}
    assert api_client.post(f"{collection_path}/places", json=target_request).status_code == 202
    run_until_idle()
    assert "five days" in wiki.render_page(target_page)


@data_center_only
def test_restriction_or_move_event_updates_descendant_pages(
    wiki, api_client, run_until_idle, monkeypatch
):
    monkeypatch.setattr(fetch, "PAGES_PER_TRANSACTION", 1)
    restricted_page, root = wiki.add_page("Vault", readers=("staff",)), wiki.add_page("Top")
    grandchild = wiki.add_page("Low", parent=wiki.add_page("Middle", parent=root.id).id)
    run_until_idle(queue_names=[QueueName.QUICK])
    open_space(api_client)
    wiki.requests.clear()
    wiki.save_page(root)
    run_until_idle(queue_names=[QueueName.QUICK])
    assert not any(grandchild.id in request for request in wiki.requests)
    for change, arguments in (
        (wiki.restrict_page, ["board"]),
        (wiki.move_page, [restricted_page.id]),
        (wiki.move_page, [None, "IT"]),
    ):
        assert list_searchable_titles(api_client) == {"Top", "Middle", "Low"}
        change(root, *arguments)
        run_until_idle(queue_names=[QueueName.QUICK])
        assert list_searchable_titles(api_client) == set()
        change(root)
        run_until_idle(queue_names=[QueueName.QUICK])


def test_sync_detects_restrictions_moves_and_removed_viewer_groups(
    wiki, api_client, run_sync, reviewer_client
):
    wiki.is_admin = True
    root, moved_page, _ = map(wiki.add_page, ("Top", "Moved", "Other"))
    wiki.add_page("Low", parent=root.id)
    run_sync(queue_names=[QueueName.QUICK])
    open_space(api_client)
    wiki.restrict_page(root, "staff")
    wiki.move_page(moved_page, space="IT")
    wiki.viewer_groups["HR"] = ("board", "staff")
    run_sync(queue_names=[QueueName.QUICK])
    assert list_searchable_titles(api_client) == {"Other"}
    wiki.viewer_groups["HR"] = ("board",)
    run_sync(queue_names=[QueueName.QUICK])
    assert list_searchable_titles(api_client) == set()
    assert "a group may no longer view it" in reviewer_client.get("/admin/history").text


@data_center_only
def test_hidden_faq_page_is_deleted_after_its_parent_is_trashed(
    wiki, author, api_client, run_until_idle
):
    author.publish(TITLE, PAGE)
    run_until_idle()
    approve_entries(api_client, "30 days")
    run_until_idle()
    wiki.restrict_page(author.page, "board")
    run_until_idle()
    assert "30 days" in author.faq()
    author.remove()
    run_until_idle()
    assert not wiki.get_all_bot_text()


def test_unauthenticated_request_enqueues_no_job(wiki, client, service):
    valid_request = wiki.build_webhook_request("page_updated", "7")
    wrong_secret_request = wiki.build_webhook_request("page_updated", "7", secret="änother")
    invalid_requests = [
        {"data": valid_request["data"]},
        wrong_secret_request,
        valid_request | {"headers": {"X-Hub-Signature": "sha256="}},
    ]
    invalid_requests += (
        []
        if wiki.is_cloud
        else [valid_request | {"data": valid_request["data"].replace("7}", "8}")}]
    )
    assert {client.post(WEBHOOK_PATH, **request).status_code for request in invalid_requests} == {
        401
    }
    assert count_jobs(service) == 0


def test_replayed_request_changes_nothing(wiki, author, client, api_client, run_until_idle):
    author.publish(TITLE, PAGE)
    removal_request = wiki.build_webhook_request("page_removed", author.page.id)
    client.post(WEBHOOK_PATH, **removal_request)
    run_until_idle()
    original_documents = get_documents_by_title(api_client)
    wiki.requests.clear()
    assert client.post(WEBHOOK_PATH, **removal_request).status_code == 202
    run_until_idle()
    assert (
        get_documents_by_title(api_client)[TITLE]["faqs"] == original_documents[TITLE]["faqs"] != []
    )
    assert (get_documents_by_title(api_client)[TITLE]["status"], wiki.write_count) == ("done", 0)
    assert wiki.is_cloud or not wiki.requests


@data_center_only
def test_irrelevant_events_are_ignored_and_malformed_events_are_rejected(client, service):
    def post_event(body):
        return client.post(WEBHOOK_PATH, **build_signed_request(json.dumps(body))).status_code

    ignored_events = (
        {"test": True},
        {"event": "user_created"},
        {"event": "blog_created", "blog": {}},
    )
    assert {post_event(event) for event in ignored_events} == {200}
    pages = (None, {"id": "../user"}, {"id": True}, [])
    malformed_events = ([], {}, *({"event": "page_updated", "page": page} for page in pages))
    assert {post_event(event) for event in malformed_events} == {400}
    assert count_jobs(service) == 0


@data_center_only
def test_lost_response_creates_no_duplicate_and_manual_edit_is_saved_for_review(
    wiki, author, api_client, run_until_idle
):
    author.publish(TITLE, PAGE)
    run_until_idle()
    wiki.should_lose_response = True
    approve_entries(api_client, "30 days")
    run_until_idle(include_retries=True)
    (faq_page,) = wiki.list_bot_pages()
    edits_path = f"/api/v1/documents/{get_documents_by_title(api_client)[TITLE]['id']}/hand-edits"
    assert not api_client.get(edits_path).json["hand_edits"]

    wiki.save_page(faq_page, faq_page.body + "<p>Ask finance about taxis.</p>")
    run_until_idle()
    (edit,) = api_client.get(edits_path).json["hand_edits"]
    assert "Ask finance about taxis." in edit["text"] and "taxis" in author.faq()

    wiki.trash_page(faq_page)
    run_until_idle()
    assert "30 days" in author.faq() and list(get_documents_by_title(api_client)) == [TITLE]


@cloud_only
def test_sync_without_webhooks_withdraws_archived_restricted_or_deleted_pages(
    wiki, author, api_client, run_sync, run_jobs
):
    parent = wiki.add_page("Home")
    wiki.events.clear()
    author.publish(TITLE, PAGE, parent=parent.id)
    run_jobs()
    approve_entries(api_client, "30 days")
    for page, name, value in (
        (author.page, "status", "archived"),
        (parent, "readers", ("staff",)),
        (author.page, "status", "trashed"),
    ):
        run_sync()
        assert "30 days" in author.faq()
        original_value = getattr(page, name)
        setattr(page, name, value)
        run_sync()
        assert get_documents_by_title(api_client)[TITLE]["status"] == "withdrawn"
        assert "30 days" not in wiki.get_all_bot_text()
        setattr(page, name, original_value)


@cloud_only
def test_entries_from_attachments_are_published_with_the_page_faq(
    wiki, author, api_client, run_until_idle
):
    canvas = Canvas(pdf := io.BytesIO())
    canvas.drawString(72, 600, "Parking permits cost $40 a month and renew on 1 March.")
    canvas.save()
    word_document = docx.Document()
    word_document.add_paragraph(
        "You can carry over up to five days of annual leave into the next year."
    )
    word_document.save(docx_buffer := io.BytesIO())
    files = {"parking.pdf": [pdf.getvalue()], "leave.docx": [docx_buffer.getvalue()]}
    author.publish(TITLE, "", files=files)
    run_until_idle()
    approve_entries(api_client, "$40", "five days")
    run_until_idle()
    assert "$40" in author.faq() and "five days" in author.faq()

    del files["leave.docx"]
    author.publish(TITLE, "")
    run_until_idle()
    assert "$40" in author.faq() and "five days" not in wiki.get_all_bot_text()
