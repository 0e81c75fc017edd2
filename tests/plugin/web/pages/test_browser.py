"""End-to-end tests with Chromium against `faqgen serve`, with its own Redis and workers."""

import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pipeline.readers.errors import MAX_FILE_BYTES
from tests.plugin.web.pages.sample_documents import FAQ_DOCUMENT
from tests.web import PASSWORD

GENERATION_TIMEOUT_MS = 240_000  # includes loading the models


@pytest.fixture(scope="module")
def browser(faqgen_server, chromium):
    """A browser context that is signed in as the first admin."""
    context = chromium.new_context(base_url=faqgen_server.base_url)
    page = context.new_page()
    page.goto(faqgen_server.bootstrap_link)
    page.get_by_label("Name").fill("admin")
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()
    page.wait_for_url("**/admin")
    return context


@pytest.fixture
def page(browser):
    """A tab on the dashboard. A console error, including a CSP violation, fails the test."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto("/admin")
    yield page
    page.close()
    # One test causes an edit conflict on purpose, which the browser logs as an error.
    assert [error for error in errors if "status of 409" not in error] == []


def find_button(container, name):
    return container.get_by_role("button", name=name, exact=True)


def wait_for_entries(page, expected_count):
    entries = page.locator(".entry")
    expect(entries.first).to_be_visible(timeout=GENERATION_TIMEOUT_MS)
    expect(entries).to_have_count(expected_count)
    return entries


def expect_selected_answer(entry, sentence):
    """Assert that the answer of `entry` is `sentence`, optionally after its question heading."""
    pattern = re.compile(rf"^(?:[^.?]+\?)?\s*{re.escape(sentence.strip())}\s*$")
    expect(entry.locator(".answer")).to_have_text([pattern])


def submit_pasted_text(page, text):
    page.get_by_text("Or paste text").click()
    page.locator("textarea").fill(text)
    page.locator("form:has(textarea) [name=count]").fill("3")
    find_button(page, "Generate from text").click()
    return wait_for_entries(page, 3)


def test_a_pdf_is_uploaded_reviewed_and_exported(page):
    page.set_input_files("[type=file]", str(files("examples") / "handbook.pdf"))
    page.locator("#upload [name=count]").fill("3")
    find_button(page, "Generate FAQs").click()
    expect(page.locator("#progress [data-in-progress]")).to_be_visible()

    entry = wait_for_entries(page, 3).nth(1)
    entry.locator("h2").click()
    # The first location is the answer's own text. Its context may be highlighted above it.
    (_, end, _), *_ = json.loads(entry.get_attribute("data-locations"))
    expect(page.locator(f".page-image .cited[data-end='{end}']").first).to_be_in_viewport()
    page_image = page.locator(f".page-image:has([data-end='{end}']) img").first
    assert page_image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

    find_button(entry, "Edit").click()
    entry.get_by_label("Question").fill("What does the handbook say here?")
    find_button(entry, "Save").click()
    expect(entry.locator("h2")).to_have_text("What does the handbook say here?")
    find_button(entry, "Approve").click()
    expect(entry.locator(".badge")).to_have_text("Approved")

    find_button(page, "Export").click()
    with page.expect_download() as download:
        find_button(page, "JSON").click()
    faqs = json.loads(Path(download.value.path()).read_text())["faqs"]
    assert [faq["question"] for faq in faqs] == ["What does the handbook say here?"]


def test_keyboard_shortcuts_review_entries_and_select_sentences(page):
    # Each emoji is two UTF-16 code units in JavaScript, but one code point in citation offsets.
    entries = submit_pasted_text(page, FAQ_DOCUMENT.replace("Staff policy", "Staff policy\n\n🧾🧾"))
    badges, last_question = entries.locator(".badge"), entries.last.locator("h2").inner_text()
    for key in "ar":
        page.keyboard.press(key)
    expect(badges).to_have_text(["Approved", "Rejected", "Draft"])
    for key in "uK":
        page.keyboard.press(key)
    expect(entries.nth(1).locator("h2")).to_have_text(last_question)
    expect(badges).to_have_text(["Approved", "Draft", "Draft"])

    page.keyboard.press("a")  # selecting the exact sentence of a draft would create no entry
    expect(entries.nth(1).locator(".badge")).to_have_text("Approved")
    page.keyboard.press("k")
    page.keyboard.press("s")
    expect(page.locator(".cited:focus")).to_have_count(1)
    page.keyboard.press("Space")
    sentence = page.locator(".sentence:focus").inner_text()
    page.keyboard.press("n")
    expect(entries).to_have_count(4)
    expect_selected_answer(entries.last, sentence)

    page.locator(".sentence", has_text="your salary").click()
    find_button(page, "Use for No. 2").click()
    expect_selected_answer(entries.nth(1), "Claims are paid with your salary.")


def test_unsaved_input_survives_page_updates_and_a_conflict(page, browser):
    entries = submit_pasted_text(page, FAQ_DOCUMENT)
    find_button(entries.first, "Edit").click()
    entries.first.get_by_label("Answer").fill("What I typed.")

    other_tab = browser.new_page()
    other_tab.goto(page.url)
    other_tab.keyboard.press("e")
    other_tab.keyboard.insert_text("Theirs: ")
    other_tab.keyboard.press("Control+Enter")
    expect(other_tab.locator(".entry h2").first).to_contain_text("Theirs")
    other_tab.close()

    find_button(entries.last, "Approve").click()
    expect(entries.last.locator(".badge")).to_have_text("Approved")
    find_button(entries.first, "Save").click()
    expect(entries.first.get_by_role("alert")).to_contain_text("after you opened it")
    expect(entries.first.locator("h2")).to_contain_text("Theirs")
    find_button(entries.first, "Save").click()
    expect(entries.first.locator(".answer")).to_have_text("What I typed.")


def test_bulk_approval_and_replacing_the_citations_of_a_stale_entry(page):
    text = FAQ_DOCUMENT.replace("Staff policy", "Office rules")
    entries = submit_pasted_text(page, text)
    for answer_text in ("$40", "five days"):
        entries.filter(has_text=answer_text).get_by_role("checkbox").check()
    find_button(page, "Approve ticked").click()
    find_button(page, "Approve 2 entries").click()
    expect(page.locator(".entry.approved")).to_have_count(2)
    expect(page.locator("[name=ticked]:checked")).to_have_count(0)

    find_button(page, "Manage").click()
    truncated_text = text.partition("## What does parking")[0].encode()
    page.set_input_files("[type=file]", {"name": "v2.md", "mimeType": "", "buffer": truncated_text})
    find_button(page, "Upload").click()
    stale_entry = entries.filter(has=page.locator("h2", has_text="What does parking cost?"))
    expect(stale_entry).to_contain_text("no longer in the document")
    stale_entry.locator("h2").click()
    page.locator(".sentence", has_text="your salary").click()
    page.get_by_role("button", name="Use for No.").click()
    expect_selected_answer(stale_entry, "Claims are paid with your salary.")
    expect(stale_entry.locator(".badge")).to_have_text("Draft")

    find_button(page, "Share").click()
    page.get_by_label("Audience").select_option("organisation")
    find_button(page.locator("#share"), "Save").click()
    expect(page.locator("#messages")).to_contain_text("The audience is saved")
    page.reload()
    expect(page.locator("#audience")).to_have_value("organisation")


def test_batch_upload_reports_each_result_on_the_dashboard(page, tmp_path):
    contents = {
        "good.md": b"# Bicycles\n\nBicycles are parked in the yard.",
        "huge.pdf": bytes(MAX_FILE_BYTES + 1),
        "bad.pdf": b"not a PDF",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    page.set_input_files("[type=file]", [tmp_path / name for name in contents])
    find_button(page, "Generate FAQs").click()
    expect(page.locator("#messages")).to_contain_text("huge.pdf is over 50 MB")
    expect(page.locator("#attention")).to_contain_text("is damaged")
    row = page.locator(".documents li", has_text="Bicycles")
    expect(row).to_contain_text("Generated in")
