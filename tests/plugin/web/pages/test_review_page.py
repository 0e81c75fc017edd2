"""Tests of a document's review page, its viewer and its forms."""

import weakref
from importlib.resources import files

import pytest

from plugin.outbox.deliveries import get_or_create_delivery
from plugin.store.deliveries import DeliveryStatus
from plugin.store.documents import StoredDocument
from plugin.store.jobs import QueueName
from plugin.web.pages import document_viewer
from plugin.web.pages.document_viewer import load_paged_document, start_cache_cleaner
from tests.plugin.web.pages.sample_documents import FAQ_DOCUMENT
from tests.servers import wait_until


@pytest.fixture
def document(add_document, load_document):
    """A generated document, with its page's `path` and a `reload` function as extra attributes."""
    document = load_document(add_document(FAQ_DOCUMENT))
    document.path = f"/admin/documents/{document.id}"
    document.reload = lambda: load_document(document.id)
    return document


@pytest.fixture
def post_entry_form(open_page, document):
    def post_form(entry, expected_status=200, **form):
        path = f"{document.path}/entries/{entry.id}"
        return open_page(path, {"revision": entry.revision, **form}, expected_status)

    return post_form


def test_all_drafts_are_approved_together_and_undone_together(open_page, document):
    (drafts,) = open_page(document.path).xpath("//button[@name='drafts']/@value")
    open_page(f"{document.path}/decide", {"drafts": drafts, "confirmed": "1"})
    assert {entry.status for entry in document.reload().entries} == {"approved"}
    open_page(f"{document.path}/undo", {})
    assert {entry.status for entry in document.reload().entries} == {"draft"}
    assert "reviewer approved" in open_page("/admin/history").plain_text


def test_conflict_shows_the_saved_version_and_preserves_the_unsaved_edit(post_entry_form, document):
    entry = document.find_entry("30 days")
    post_entry_form(entry, question="First?", answer="The first answer.")
    page = post_entry_form(entry, 409, question="Second?", answer="The second answer.")
    (card,) = page.xpath("//*[@id=$id]", id=f"entry-{entry.id}")
    assert "after you opened it" in card.text_content()
    assert card.findtext(".//h2") == "First?"
    assert card.findtext(".//textarea") == "The second answer."


def test_change_without_a_revision_is_rejected(post_entry_form, document):
    assert (
        "not sent whole"
        in post_entry_form(document.entries[0], revision="", status="approved").plain_text
    )
    assert document.reload().entries[0].status == "draft"


def test_stale_entry_shows_a_diff_and_its_proposal_can_be_accepted(
    open_page, post_entry_form, document, build_upload, run_jobs
):
    post_entry_form(document.find_entry("30 days"), status="approved")
    open_page(
        f"{document.path}/versions",
        {"file": build_upload(FAQ_DOCUMENT.replace("30 days", "14 days"))},
    )
    run_jobs()
    page = open_page(f"{document.path}?show=stale")
    assert [page.findtext(f".//{tag}").strip() for tag in ("del", "ins")] == ["30", "14"]
    (form,) = page.xpath("//form[starts-with(@id, 'accept-')]")
    open_page(form.action, {**form.fields, "status": "approved"})
    assert document.reload().find_entry("14 days").status == "approved"

    restructured_text = FAQ_DOCUMENT.replace("30 days", "14 days").replace(
        "## ", "## Contractors\n\n### ", 1
    )
    open_page(f"{document.path}/versions", {"file": build_upload(restructured_text)})
    run_jobs()
    page = open_page(f"{document.path}?show=stale")
    assert "Its heading has changed" in page.plain_text and "Contractors" in page.findtext(".//ins")


def test_rejected_entry_leaves_an_uncovered_section_until_a_selection_covers_it(
    open_page, post_entry_form, document, run_jobs
):
    entry = document.find_entry("permits")
    assert "What does parking cost?" in post_entry_form(entry, status="rejected").xpath(
        "//*[@id='gaps']//a/text()"
    )
    citation = entry.citations[0]
    open_page(
        f"{document.path}/selection", {"version": 1, "spans": f"{citation.start}:{citation.end}"}
    )
    run_jobs()
    assert not open_page(document.path).xpath("//*[@id='gaps']//a/text()")


def test_selecting_the_sentences_of_a_draft_creates_no_duplicate(open_page, document, run_jobs):
    draft = document.find_entry("permits")
    spans = f"{draft.citations[0].start}:{draft.citations[-1].end}"
    page = open_page(f"{document.path}/selection", {"version": 1, "spans": spans})
    assert f"Entry {draft.rank} has exactly these sentences" in page.plain_text
    run_jobs()
    assert document.reload().find_entry("permits").id == draft.id


def test_sentences_carry_offsets_in_code_points(open_page, add_document, load_document):
    document = load_document(
        add_document(FAQ_DOCUMENT.replace("Staff policy", "Staff policy 🧾🧾"))
    )
    (page_url,) = open_page(f"/admin/documents/{document.id}").xpath(
        "//a[@class='placeholder']/@href"
    )
    citation = document.find_entry("permits").citations[0]
    texts = open_page(page_url).xpath(
        "//*[@data-start=$start][@data-end=$end]/text()", start=citation.start, end=citation.end
    )
    assert texts == [citation.quote]


def test_pdf_has_privately_cached_page_images_and_a_downloadable_original(
    open_page, reviewer_client, run_jobs
):
    path = open_page("/admin/example", {}).path
    run_jobs(queue_names=[QueueName.READ])
    page = open_page(path)
    page_url = page.xpath("//a[@class='placeholder']/@href")[0]
    image = reviewer_client.get(open_page(page_url).xpath("//img/@src")[0])
    assert (image.mimetype, image.cache_control.private) == ("image/webp", True)
    assert reviewer_client.get(f"{page_url}000").status_code == 404
    original = reviewer_client.get(page.xpath("//a[@title='Download the original']/@href")[0])
    assert original.headers["Content-Disposition"].startswith("attachment")
    assert original.data == files("examples").joinpath("handbook.pdf").read_bytes()


def test_similar_upload_is_suggested_as_a_replacement_and_can_replace_the_document(
    open_page, document, add_document, run_jobs
):
    new_url = f"/admin/documents/{add_document(FAQ_DOCUMENT.replace('$40', '$45'), 'policy_v2.md')}"
    assert "looks like a new version of Staff policy" in open_page(new_url).plain_text
    assert "looks like" not in open_page(f"{new_url}/keep-apart", {}).plain_text
    assert open_page(f"{new_url}/replace").xpath("//input[@name='old']/@value") == [document.id]
    open_page(f"{new_url}/favourite", {"on": "1"})
    page = open_page(f"{new_url}/replace", {"old": document.id})
    assert (page.path, page.find_class("star")[0].get("aria-pressed")) == (document.path, "true")
    run_jobs()
    assert document.reload().find_entry("$45")


def test_empty_export_is_rejected(open_page, reviewer_client, document):
    assert "no entries to export" in open_page(f"{document.path}/export?format=csv").plain_text
    assert "30 days" in reviewer_client.get(f"{document.path}/export?format=csv&drafts=1").text


def test_a_failed_delivery_shows_its_error_and_can_be_retried(open_page, document, service):
    with service.write() as db:
        delivery = get_or_create_delivery(
            db, db.get_one(StoredDocument, document.id), "wiki", "page", {}
        )
        delivery.status, delivery.error = DeliveryStatus.FAILED, "The wiki refused the token."
    assert "The wiki refused the token." in open_page(document.path).plain_text
    assert "Pending" in open_page(f"{document.path}/publish", {}).plain_text


def test_a_failure_shows_its_cause_and_can_be_retried(open_page, add_document, load_document):
    document_id = add_document(b"not a PDF", "broken.pdf")
    assert "is damaged" in open_page(f"/admin/documents/{document_id}").plain_text
    open_page(f"/admin/documents/{document_id}/retry", {})
    assert load_document(document_id).status == "queued"


def test_deletion_requires_confirmation(open_page, document):
    assert "cannot be undone" in open_page(f"{document.path}/delete").plain_text
    open_page(document.path)
    open_page(f"{document.path}/delete", {})
    open_page(document.path, status=404)


def test_deleted_document_is_evicted_from_the_viewer_cache(
    open_page, document, service, monkeypatch
):
    monkeypatch.setattr(document_viewer, "CACHE_CLEAR_INTERVAL_SECONDS", 0.1)
    start_cache_cleaner.cache_clear()
    cached_document = weakref.ref(load_paged_document(service.engine, document.version_id))
    open_page(f"{document.path}/delete", {})
    wait_until(lambda: cached_document() is None)


def test_a_document_outside_review_has_no_pages(open_page, document, service):
    version_path = f"/versions/{document.version_id}"
    with service.write() as db:
        db.get_one(StoredDocument, document.id).in_review = False
    for suffix in (
        "",
        "/history",
        "/export?format=csv",
        f"{version_path}/file",
        f"{version_path}/leaves/1",
    ):
        open_page(document.path + suffix, status=404)
