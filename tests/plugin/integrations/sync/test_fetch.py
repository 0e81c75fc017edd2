"""Fetching a page and its attachments after a webhook event."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from connectors.contract import PlatformError
from connectors.pages import Gone, Ours
from plugin.store.deliveries import Delivery
from plugin.store.jobs import QueueName
from plugin.store.queries import list_versions
from plugin.workers.process import schedule_periodic_tasks
from tests.connectors.story import PAGE
from tests.service import on_both_databases

FEES = b"# Library fees\n\n## Late returns\n\nA late book costs $2 a day, up to a limit of $20.\n"


@pytest.fixture
def published_page(wiki, send_page_event, approve_entry):
    """Publish one entry of page 1 and one entry of its attachment."""
    wiki.save_page("1", PAGE)
    wiki.attach_files("1", {"fees.md": FEES})
    send_page_event("1")
    approve_entry("1", "30 days")
    approve_entry("1#fees.md", "$2 a day")


@on_both_databases
def test_attachment_entries_are_published_with_page_and_track_file(
    published_page, wiki, send_page_event, load_page_document
):
    assert [entry.source_title for entry in wiki.faqs["1"]] == ["Page 1", "Library fees"]
    assert load_page_document("1#fees.md").parent_id == load_page_document("1").id
    send_page_event("1")
    assert wiki.downloaded_ids == ["fees.md"]
    wiki.attach_files("1", {})
    send_page_event("1")
    assert load_page_document(
        "1#fees.md"
    ).status == "withdrawn" and "$2" not in wiki.get_published_text("1")
    wiki.attach_files("1", {"fees.md": FEES})
    send_page_event("1")
    assert "$2 a day" in wiki.get_published_text("1")
    wiki.attach_files("1", {"fees.md": FEES.replace(b"$2 a", b"$3 a")})
    send_page_event("1")
    assert "a day" not in wiki.get_published_text("1") and "30 days" in wiki.get_published_text("1")


def test_restored_page_publishes_nothing_until_reparsed(
    published_page, wiki, send_page_event, run_jobs, load_page_document
):
    page, wiki.states["1"] = wiki.states["1"], Gone("was restricted")
    send_page_event("1")
    assert load_page_document("1").status == "withdrawn"
    assert load_page_document("1#fees.md").status == "withdrawn"
    wiki.save_page("1", PAGE.replace("30 days", "45 days"), attachments=page.attachments)
    send_page_event("1", queue_names=[QueueName.QUICK])
    assert wiki.get_published_text("1") == ""
    run_jobs()
    assert "$2 a day" in wiki.get_published_text("1") and "30 days" not in wiki.get_published_text(
        "1"
    )


def test_failed_attachment_does_not_block_page_or_other_attachments(
    wiki, send_page_event, load_page_document, api_client, run_jobs
):
    wiki.save_page("1", PAGE)
    too_large = PlatformError("Wiki sent over 50 MB.", permanent=True)
    unavailable = PlatformError("Wiki answered 503.")
    wiki.attach_files(
        "1", {"big.md": too_large, "slow.md": unavailable, "bad.pdf": b"junk", "fees.md": FEES}
    )
    send_page_event("1")
    assert load_page_document("1").entries and load_page_document("1#fees.md").entries
    assert "over 50 MB" in load_page_document("1#big.md").error
    assert "damaged" in load_page_document("1#bad.pdf").error
    wiki.files |= {"slow.md": FEES, "big.md": FEES}
    run_jobs(include_retries=True)
    assert load_page_document("1#slow.md").entries and wiki.downloaded_ids.count("big.md") == 1
    document_id = load_page_document("1#big.md").id
    assert api_client.post(f"/api/v1/documents/{document_id}/retry").status_code == 202
    run_jobs()
    assert load_page_document("1#big.md").entries


def test_oversized_attachment_update_unpublishes_its_entries(published_page, wiki, send_page_event):
    wiki.attach_files("1", {"fees.md": PlatformError("Wiki sent over 50 MB.", permanent=True)})
    send_page_event("1")
    assert "$2" not in wiki.get_published_text("1") and "30 days" in wiki.get_published_text("1")


def test_markup_title_and_url_changes_create_no_version(
    published_page, wiki, send_page_event, load_page_document, service
):
    wiki.save_page(
        "1", PAGE.replace("<p>", '<p id="a1">'), "Renamed", url="https://wiki.example/moved"
    )
    send_page_event("1")
    with service.read() as db:
        assert len(list_versions(db, load_page_document("1").id)) == 1
    entry = wiki.faqs["1"][0]
    assert (entry.source_title, entry.source_url) == ("Renamed", "https://wiki.example/moved")


def test_document_audience_tracks_page_visibility(
    wiki, send_page_event, load_page_document, reviewer_client
):
    wiki.save_page("1", PAGE, public=True)
    send_page_event("1")
    reviewer_client.post(
        f"/admin/documents/{load_page_document('1').id}/public-page", data={"on": "1"}
    )
    assert load_page_document("1").audience == "public" and load_page_document("1").public_token
    wiki.states["1"] = replace(wiki.states["1"], public=False)
    send_page_event("1")
    document = load_page_document("1")
    assert (document.audience, document.public_token) == ("owner", None)


def test_outage_changes_nothing_and_reports_cause(
    published_page, wiki, send_page_event, load_page_document, reviewer_client
):
    wiki.outage_message = "Wiki answered 502."
    wiki.save_page("2", PAGE)
    for page_id in "12":
        send_page_event(page_id, include_retries=True)
    assert load_page_document("1").status == "done" and wiki.get_published_text("1")
    assert load_page_document("2") is None
    assert reviewer_client.get("/admin/status").text.count("Wiki answered 502.") == 2
    wiki.outage_message = None
    for page_id in "12":
        send_page_event(page_id)
    assert "502." not in reviewer_client.get("/admin/status").text


def test_auto_publish_posts_drafts_until_disabled(
    wiki, send_page_event, approve_entry, service, run_jobs
):
    wiki.auto_publish = True
    wiki.save_page("1", PAGE)
    send_page_event("1")
    assert "$40" in wiki.get_published_text("1") and not any(
        entry.reviewed for entry in wiki.faqs["1"]
    )
    approve_entry("1", "30 days")
    wiki.auto_publish = False
    schedule_periodic_tasks(service)
    run_jobs()
    assert [entry.reviewed for entry in wiki.faqs["1"]] == [True]


def test_event_for_generated_faq_page_only_triggers_delivery(
    published_page, wiki, send_page_event, service, load_page_document
):
    with service.read() as db:
        wiki.states["2"] = Ours(db.scalar(select(Delivery.id)))
    post_count, write_count = wiki.post_count, wiki.write_count
    send_page_event("2")
    assert (wiki.post_count, wiki.write_count) == (post_count + 1, write_count)
    assert load_page_document("2") is None


@on_both_databases
def test_deleted_document_is_recreated_only_after_page_edit(
    published_page, wiki, send_page_event, load_page_document, api_client, run_jobs
):
    api_client.delete(f"/api/v1/documents/{load_page_document('1').id}")
    run_jobs()
    send_page_event("1")  # unpublishing the FAQ saves the page, which sends an event
    assert wiki.get_published_text("1") == ""
    assert load_page_document("1") is None and load_page_document("1#fees.md") is None
    wiki.save_page("1", PAGE.replace("$40", "$45"))
    send_page_event("1")
    assert load_page_document("1").find_entry("$45")


def test_deleting_a_page_keeps_other_users_reviews_of_its_attachment(
    published_page, wiki, send_page_event, load_page_document, reviewer_client, run_jobs
):
    reviewer_client.post(f"/admin/documents/{load_page_document('1').id}/delete")
    run_jobs()
    attachment = load_page_document("1#fees.md")
    assert (attachment.status, attachment.find_entry("$2").status) == ("withdrawn", "approved")
    assert wiki.get_published_text("1") == "" and load_page_document("1") is None
    wiki.save_page("1", PAGE.replace("$40", "$45"))
    wiki.attach_files("1", {"fees.md": FEES})
    send_page_event("1")
    assert "$2" in wiki.get_published_text("1")


def test_oversized_webhook_body_is_rejected(client):
    assert client.post("/webhooks/wiki", data=b"1" * (2**20 + 1)).status_code == 413
