import re
from hashlib import sha256

import pytest

from connectors.contract import PlatformError
from connectors.pages import Ours
from tests.faq_tree import (
    CHILD_QUESTION,
    PARENT_QUESTION,
    UNRELATED_QUESTION,
    build_posted_faq_tree,
)

BLOCK_CONTENT = (
    "<!-- wp:paragraph -->\n<p>Café 🙂 C:\\new 100% %s & more</p>\n<!-- /wp:paragraph -->\n\n"
    '<!-- wp:html -->\n<script>let a = "\\u003c" < 1;</script><form><input></form>\n'
    "<!-- /wp:html -->\n"
)
CLASSIC_CONTENT = "First paragraph.\r\n\r\nSecond paragraph.  \r\n"
SPECIAL_CHARACTER_TEXT = (
    "Type [visitor] or [[box]] in C:\\new\\\\share with --force :) & <script>alert(1)</script> "
    "<!-- wp:latest-posts /--> <!--more--> &amp; </div> 🙂\nhttps://example.org/video\nThe end."
)
with_and_without_plugin = pytest.mark.parametrize("plugin", [True, False], indirect=True)


@pytest.fixture
def plugin(request, site):
    if not request.param:
        site.plugin_path.unlink()


@with_and_without_plugin
@pytest.mark.parametrize(
    "content", [BLOCK_CONTENT, CLASSIC_CONTENT, ""], ids=["blocks", "classic", "empty"]
)
def test_content_outside_the_section_is_unchanged(site, create_outbox_row, plugin, content):
    post = site.publish_post(content)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.")
    target.publish_answers("Lunch is at one.", "Tea is at four.")
    target.publish_answers("Lunch is at one.", "Tea is at four.")
    assert post.get_raw_content().startswith(content)
    assert re.search(
        "Rule 1.*at one.*page 3, Rules.*Handbook.*Rule 2.*four", post.get_faq_text(), re.S
    )
    assert "noon" not in post.get_raw_content()
    target.publish_answers()
    assert post.get_raw_content() == content
    assert site.count_log_records("writes") == 3
    assert target.saved_edits == []


def test_classic_post_keeps_its_paragraphs(site, create_outbox_row):
    post = site.publish_post(CLASSIC_CONTENT)
    create_outbox_row(post).publish_answers("Lunch is at noon.")
    paragraphs = {
        paragraph.text_content().strip() for paragraph in post.fetch_public_page().iter("p")
    }
    assert {"First paragraph.", "Second paragraph."} <= paragraphs


@with_and_without_plugin
@pytest.mark.parametrize("content", [BLOCK_CONTENT, CLASSIC_CONTENT], ids=["blocks", "classic"])
def test_document_text_is_escaped(site, create_outbox_row, plugin, content):
    post = site.publish_post(content)
    target = create_outbox_row(post)
    target.publish_answers(SPECIAL_CHARACTER_TEXT, "https://example.org/video")
    assert "".join(post.get_faq_text().split()).count("".join(SPECIAL_CHARACTER_TEXT.split())) == 2
    assert "https://example.org/video" not in post.get_raw_content()  # WordPress would embed it
    target.publish_answers()
    assert (post.get_raw_content(), target.saved_edits) == (content, [])


def test_only_unreviewed_entries_are_labelled(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.", reviewed=False)
    assert "not yet reviewed" in post.get_faq_text()
    target.publish_answers("Lunch is at noon.")
    assert "reviewed" not in post.get_faq_text()


def test_plugin_write_bypasses_kses_only_with_a_valid_signature(
    site, create_outbox_row, create_connector
):
    post = site.publish_post(BLOCK_CONTENT)
    site.configure(kses=True)
    with pytest.raises(PlatformError, match="FAQGEN_WORDPRESS_WEBHOOK_SECRET") as error:
        create_outbox_row(
            post, create_connector(webhook_secret="another secret altogether")
        ).publish_answers("Lunch is at noon.")
    assert error.value.permanent and post.get_raw_content() == BLOCK_CONTENT
    create_outbox_row(post).publish_answers("Lunch is at noon.")
    assert post.get_raw_content().startswith(BLOCK_CONTENT) and "noon" in post.get_faq_text()


@pytest.mark.parametrize("user", [None, "author"])
def test_plugin_route_grants_no_additional_permission(site, user):
    admin_post = site.publish_post("Text.")
    author_post = site.publish_post(
        "Text.", author=site.call_api("GET", "/wp/v2/users/me", user="author")["id"]
    )
    for post in (admin_post, author_post):
        body = {"expected": sha256(b"Text.").hexdigest(), "content": "<script>", "signature": ""}
        response = site.send_request("POST", f"/faqgen/v1/posts/{post.id}", body, user=user)
        assert (response.status_code, post.get_raw_content()) == (403 if user else 401, "Text.")


def test_without_the_plugin_a_write_that_kses_would_damage_is_refused(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    site.plugin_path.unlink()
    site.configure(kses=True)
    with pytest.raises(PlatformError, match="faqgen wordpress plugin") as error:
        create_outbox_row(post).publish_answers("Lunch is at noon.")
    assert error.value.permanent
    assert (post.get_raw_content(), site.count_log_records("writes")) == (BLOCK_CONTENT, 0)


def test_without_the_plugin_a_change_by_a_content_filter_is_reported(site, create_outbox_row):
    site.plugin_path.unlink()
    post = site.publish_post("<b>Never closed")
    site.configure(balance_tags="1")
    with pytest.raises(PlatformError, match="altered the post"):
        create_outbox_row(post).publish_answers("Lunch is at noon.")


@with_and_without_plugin
def test_concurrent_edit_is_not_overwritten(site, create_outbox_row, plugin):
    post = site.publish_post("Old words.")
    target = create_outbox_row(post)
    (site.directory / "race.html").write_text("OLD words.")  # equal under the database's collation
    with pytest.raises(PlatformError, match="author saved") as conflict:
        target.publish_answers("Lunch is at noon.")
    assert not conflict.value.permanent and post.get_raw_content() == "OLD words."
    target.publish_answers("Lunch is at noon.")
    assert post.get_raw_content().startswith("OLD words.") and "noon" in post.get_faq_text()


def test_retry_without_a_receipt_creates_no_duplicate_section(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    create_outbox_row(post).publish_answers("Lunch is at noon.")
    create_outbox_row(post).publish_answers("Lunch is at noon.")  # a new row has no receipt
    assert "noon" in post.get_faq_text() and site.count_log_records("writes") == 1


def test_outdated_save_is_corrected_and_is_not_a_manual_edit(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.")
    outdated_content = post.get_raw_content()
    target.publish_answers("Lunch is at one.")
    current_content = post.get_raw_content()
    for editor_content in (BLOCK_CONTENT, outdated_content):
        post.save(content=editor_content)
        target.publish_answers("Lunch is at one.")
        assert (post.get_raw_content(), target.saved_edits) == (current_content, [])


def test_manual_edit_is_saved_and_kept_until_the_faq_changes(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.")
    post.save(content=post.get_raw_content().replace("at noon.", "at noon, R&amp;D says.", 1))
    target.publish_answers("Lunch is at noon.")
    assert "Rule 1?\nLunch is at noon, R&D says.\n" in target.saved_edits[0]
    assert "R&D" in post.get_faq_text()
    target.publish_answers("Lunch is at one.")
    assert "R&D" not in post.get_faq_text()


def test_moved_or_ungrouped_section_is_still_recognized(site, create_outbox_row, create_connector):
    post = site.publish_post(BLOCK_CONTENT)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.")
    group_markup_pattern = "<!-- /?wp:group.*?-->|</?div.*?>"
    post.save(
        content=re.sub(group_markup_pattern, "", post.get_raw_content().removeprefix(BLOCK_CONTENT))
        + BLOCK_CONTENT
    )
    assert b"noon" not in create_connector().fetch(post.id).content.data
    target.publish_answers("Lunch is at one.")
    assert post.get_raw_content().endswith(BLOCK_CONTENT)
    assert "noon" not in post.get_raw_content()
    assert not target.saved_edits


def test_section_without_a_closing_tag_is_not_modified(site, create_outbox_row):
    post = site.publish_post(CLASSIC_CONTENT)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.")
    broken_content = post.get_raw_content().replace("</div>", "") + "The author's last words."
    post.save(content=broken_content)
    with pytest.raises(PlatformError, match="code editor"):
        target.publish_answers("Lunch is at one.")
    assert post.get_raw_content() == broken_content


@pytest.mark.parametrize("change", [{"status": "draft"}, {"status": "private"}, {"password": "x"}])
def test_post_that_was_just_hidden_gets_no_faq(site, create_outbox_row, change):
    post = site.publish_post(BLOCK_CONTENT, **change)
    create_outbox_row(post).publish_answers("Lunch is at noon.")
    assert post.get_raw_content() == BLOCK_CONTENT


def test_collection_and_post_faq_are_independent_sections(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    post_faq = create_outbox_row(post)
    collection = create_outbox_row(post, posting_id="c011ec7104", collection=True)
    post_faq.publish_answers("Lunch is at noon.")
    collection.publish_answers("Tea is at four.")
    post_faq.publish_answers("Lunch is at one.")
    assert "at one" in post.get_faq_text() and "Tea" not in post.get_faq_text()
    post_faq.publish_answers()
    assert (post.get_faq_text(), post.get_faq_text("collection")[:6]) == ("", "Basics")
    collection.publish_answers()
    assert post.get_raw_content() == BLOCK_CONTENT


def test_page_with_only_a_collection_is_not_a_source(site, create_outbox_row, create_connector):
    page = site.publish_post("", "/wp/v2/pages")
    collection = create_outbox_row(page, posting_id="c011ec7104", collection=True)
    collection.publish_answers("Tea is at four.")
    assert create_connector().fetch(page.id) == Ours("c011ec7104")
    page.delete(force=True)
    with pytest.raises(PlatformError, match="deleted"):
        collection.publish_answers("Tea is at five.")
    collection.publish_answers()


def test_child_entry_has_a_lower_heading_and_is_not_a_manual_edit(site, create_outbox_row):
    post = site.publish_post(BLOCK_CONTENT)
    target = create_outbox_row(post)
    target.publish_entries(build_posted_faq_tree())
    headings = re.findall("<(h[34]) [^>]*>(.*?)<", post.get_raw_content())
    assert headings == [("h3", PARENT_QUESTION), ("h4", CHILD_QUESTION), ("h3", UNRELATED_QUESTION)]
    target.publish_answers()
    assert (post.get_raw_content(), target.saved_edits) == (BLOCK_CONTENT, [])
