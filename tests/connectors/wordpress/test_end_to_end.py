"""Tests of the WordPress plugin's events through the webhook route, the queue and the workers."""

import hmac
import json
import re
import socket
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from sqlalchemy import func, select

from connectors.contract import PlatformError
from connectors.wordpress import publish as wordpress_publish
from connectors.wordpress.publish import save_post_content
from plugin.cli import main
from plugin.store.jobs import Job
from tests.connectors.mock_server import serve_wsgi_app
from tests.connectors.story import PAGE, live_through
from tests.connectors.wordpress.local_site import SECRET
from tests.pipeline.readers.pdf.builders import make_flowable_paragraph, typeset_pdf
from tests.servers import find_free_port, wait_until


@pytest.fixture
def events(app, site):
    """Serve the app at the plugin's URL. `wait()` returns the statuses of all sent events."""
    statuses = []

    def record_status(environ, start_response):
        def record_and_start_response(status, *arguments):
            statuses.append(int(status[:3]))
            return start_response(status, *arguments)

        return app(environ, record_and_start_response)

    def wait_for_events():
        wait_until(lambda: len(statuses) == site.count_log_records("events"), 30)
        return statuses

    with serve_wsgi_app(record_status) as url:
        site.configure(faqgen=url)
        yield SimpleNamespace(wait=wait_for_events)


@pytest.fixture
def run_until_idle(events, run_jobs):
    def wait_and_run_jobs(**options):
        events.wait()
        run_jobs(**options)

    return wait_and_run_jobs


def list_documents(api):
    summaries = api.get("/api/v1/documents").json["documents"]
    return [api.get(f"/api/v1/documents/{summary['id']}").json for summary in summaries]


def approve_all_entries(api):
    ids = [faq["id"] for document in list_documents(api) for faq in document["faqs"]]
    assert ids, list_documents(api)
    for faq_id in ids:
        assert api.patch(f"/api/v1/faqs/{faq_id}", json={"status": "approved"}).status_code == 200
    return ids


@pytest.fixture
def reviewed_post(site, api_client, run_until_idle):
    """A post that displays its approved FAQ."""
    post = site.publish_post(PAGE)
    run_until_idle()
    approve_all_entries(api_client)
    run_until_idle()
    assert "30 days" in post.get_faq_text()
    return post


def run_sync_command(*options):
    result = CliRunner().invoke(main, ["sync", "wordpress", *options])
    assert result.exit_code == 0, result.output


def test_page_lifecycle_scenario(site, events, api_client, run_jobs):
    posts = []

    def publish_page(title, html):
        if posts:
            posts[0].save(content=posts[0].get_raw_content().replace(PAGE, html))
        else:
            posts.append(site.publish_post(html + "\n<p>Hello [visitor].</p>", title=title))

    wiki = SimpleNamespace(
        publish=publish_page,
        remove=lambda: posts[0].delete(),
        restore=lambda: posts[0].save(status="publish"),
        echo=events.wait,
        faq=lambda: posts[0].get_faq_text(),
        writes=lambda: site.count_log_records("writes"),
    )
    live_through(wiki, api_client, run_jobs)
    assert set(events.wait()) == {202}


def test_every_change_to_a_public_post_sends_one_event(site, events):
    post = site.publish_post(PAGE, status="draft")
    post.save(content="Still a draft.")
    assert events.wait() == []
    changes = [{"status": "publish"}, {"content": "New."}, {"password": "x"}, {"password": ""}]
    for change in [*changes, {"status": "draft"}, {"status": "publish"}]:
        post.save(**change)
    post.delete()
    post.save(status="publish")
    post.delete(force=True)
    assert events.wait() == [202] * 9


def test_post_is_saved_while_faqgen_is_down_or_unresponsive(site):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        for port in (find_free_port(), silent_server.getsockname()[1]):
            site.configure(faqgen=f"http://127.0.0.1:{port}")
            assert site.publish_post(PAGE).get_raw_content() == PAGE
    assert site.count_log_records("events") == 2


def test_event_requires_a_valid_recent_signature_and_is_handled_once(client, service, run_jobs):
    def post_event(body, *, secret=SECRET, age=0):
        sent_at = str(int(time.time()) - age)
        signature = hmac.new(secret.encode(), f"{sent_at}.{body}".encode(), "sha256").hexdigest()
        headers = {"X-Faqgen-Timestamp": sent_at, "X-Faqgen-Signature": signature}
        return client.post("/webhooks/wordpress", data=body, headers=headers).status_code

    def count_queued_jobs():
        with service.read() as db:
            return db.scalar(select(func.count(Job.id)).filter_by(status="queued"))

    event = json.dumps({"id": "first", "post": 999999, "type": "post"})
    non_ascii_headers = {"X-Faqgen-Timestamp": "²", "X-Faqgen-Signature": "é"}
    for headers in ({}, non_ascii_headers):
        assert client.post("/webhooks/wordpress", data=event, headers=headers).status_code == 401
    assert {
        post_event(event, secret="wrong"),
        post_event(event, age=400),
        post_event(event, age=-400),
    } == {401}
    assert {
        post_event("[]"),
        post_event("{"),
        post_event(event.replace("999999", '"../users"')),
    } == {400}
    assert (post_event(event.replace(': "post"', ': "guide"')), count_queued_jobs()) == (200, 0)
    assert (post_event(event), count_queued_jobs()) == (202, 1)
    run_jobs()
    assert (post_event(event), count_queued_jobs()) == (202, 0)


def test_password_unpublishes_the_faq_until_it_is_removed(
    reviewed_post, api_client, run_until_idle
):
    reviewed_post.save(password="x")
    run_until_idle()
    assert reviewed_post.get_raw_content() == PAGE
    assert list_documents(api_client)[0]["status"] == "withdrawn"
    reviewed_post.save(password="")
    run_until_idle()
    assert "30 days" in reviewed_post.get_faq_text()


def test_outdated_save_is_corrected_and_manual_edit_is_saved_for_review(
    reviewed_post, api_client, run_until_idle
):
    edits_path = f"/api/v1/documents/{list_documents(api_client)[0]['id']}/hand-edits"
    current_content = reviewed_post.get_raw_content()
    reviewed_post.save(content=PAGE)
    run_until_idle()
    assert reviewed_post.get_raw_content() == current_content
    assert api_client.get(edits_path).json["hand_edits"] == []
    reviewed_post.save(
        content=current_content.replace("</h3>", "</h3><p>Ask payroll first.</p>", 1)
    )
    run_until_idle()
    (edit,) = api_client.get(edits_path).json["hand_edits"]
    assert "Ask payroll first." in edit["text"]
    assert "payroll" not in json.dumps(list_documents(api_client)[0]["faqs"])


def test_outdated_save_does_not_restore_the_faq_of_a_deleted_document(
    reviewed_post, api_client, run_until_idle
):
    outdated_content = reviewed_post.get_raw_content()
    assert (
        api_client.delete(f"/api/v1/documents/{list_documents(api_client)[0]['id']}").status_code
        == 204
    )
    run_until_idle()
    reviewed_post.save(content=outdated_content)
    run_until_idle()
    assert (reviewed_post.get_raw_content(), list_documents(api_client)) == (PAGE, [])
    reviewed_post.save(content=outdated_content.replace(PAGE, "<p>Moved.</p>"))
    run_until_idle()
    assert reviewed_post.get_raw_content() == "<p>Moved.</p>"


def test_write_with_a_lost_response_is_not_repeated(site, api_client, run_until_idle, monkeypatch):
    def save_and_crash(*arguments, save=save_post_content):
        save(*arguments)
        raise PlatformError("The connection broke.")

    post = site.publish_post(PAGE)
    run_until_idle()
    approve_all_entries(api_client)
    monkeypatch.setattr(wordpress_publish, "save_post_content", save_and_crash)
    run_until_idle(include_retries=True)
    assert "30 days" in post.get_faq_text() and site.count_log_records("writes") == 1


def test_entries_from_a_linked_pdf_are_published_until_the_link_is_removed(
    site, api_client, run_until_idle
):
    paragraphs = [make_flowable_paragraph(text) for text in re.findall("<p>(.*)</p>", PAGE)]
    (site.root / "policy.pdf").write_bytes(typeset_pdf(paragraphs))
    link = f'<p><a href="{site.url}/policy.pdf">Policy</a></p>'
    post = site.publish_post("<p>Welcome.</p>" + link)
    run_until_idle()
    approve_all_entries(api_client)
    run_until_idle()
    assert "30 days" in post.get_faq_text() and "page 1" in post.get_faq_text()
    post.save(content=post.get_raw_content().replace(link, ""))
    run_until_idle()
    assert post.get_raw_content() == "<p>Welcome.</p>"


def test_sync_updates_the_faq_without_the_plugin(site, api_client, run_jobs):
    site.plugin_path.unlink()
    post = site.publish_post(PAGE)
    run_sync_command("--draft", post.id)
    run_jobs()
    approve_all_entries(api_client)
    run_jobs()
    assert "30 days" in post.get_faq_text()
    post.save(content=post.get_raw_content().replace("30 days", "45 days", 1))
    run_sync_command()
    run_jobs()
    assert "30 days" not in post.get_raw_content() and "five days" in post.get_faq_text()


def test_collection_tracks_its_source_and_is_never_ingested(
    reviewed_post, site, api_client, run_until_idle
):
    pages = [site.publish_post("", "/wp/v2/pages", title="Help"), reviewed_post]
    pages.append(site.publish_post("", "/fixture/v1/guides"))  # a post type that is not a source
    collection = api_client.post("/api/v1/collections", json={"title": "Basics"}).json
    path = f"/api/v1/collections/{collection['id']}"
    assert api_client.post(f"{path}/faqs", json={"faqs": approve_all_entries(api_client)}).json[
        "added"
    ]
    for page in pages:
        target = {"platform": "wordpress", "place": page.fetch_json()["link"]}
        assert api_client.post(f"{path}/places", json=target).status_code == 202
    run_until_idle()
    assert all("30 days" in page.get_faq_text("collection") for page in pages)
    assert "30 days" in reviewed_post.get_faq_text()

    pages[0].save(content="")  # saved from an outdated editor tab
    run_until_idle()
    assert "30 days" in pages[0].get_faq_text("collection")
    assert sum(bool(document["faqs"]) for document in list_documents(api_client)) == 1

    reviewed_post.save(content=reviewed_post.get_raw_content().replace("30 days", "45 days", 1))
    run_until_idle()
    for page in pages:
        assert "30 days" not in page.get_raw_content()
        assert "five days" in page.get_faq_text("collection")

    outdated_contents = [page.get_raw_content() for page in pages]
    assert api_client.delete(path).status_code == 204
    run_until_idle()
    for page, outdated_content in zip(pages, outdated_contents, strict=True):
        page.save(content=outdated_content)
        assert page.get_faq_text("collection")
    run_until_idle()
    assert not any("faqgen-collection" in page.get_raw_content() for page in pages)
    assert "five days" in reviewed_post.get_faq_text()
