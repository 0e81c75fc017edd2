"""Removing entries erases their text from Confluence, and preserves all user-written content."""

from dataclasses import replace

import pytest

from connectors.contract import PlatformError
from tests.connectors.confluence.test_publish import CLAIMS, LEAVE, OutboxRow, build_entry


@pytest.fixture
def page(wiki):
    return wiki.add_page("Policy")


@pytest.fixture
def target(connector, page):
    """The page's own FAQ, with two published entries."""
    target = OutboxRow(connector, {"child_of": page.id})
    target.publish_answers(CLAIMS, LEAVE)
    return target


@pytest.fixture
def faq_page(wiki, target):
    return wiki.list_bot_pages()[0]


@pytest.fixture
def collection(connector, page):
    return OutboxRow(connector, {"section_of": page.id})


def get_stored_text(wiki):
    """Return every version of every page, including those in the trash."""
    return " ".join(body for page in wiki.pages.values() for body in page.history)


def test_text_removed_from_an_entry_is_erased_from_the_history(wiki, target):
    entry = build_entry("Use the gate. The code is 4471.")
    target.publish_entries((entry,))
    target.publish_entries((replace(build_entry("Use the gate."), id=entry.id),))
    assert "4471" not in get_stored_text(wiki) and "Use the gate." in get_stored_text(wiki)


def test_version_conflict_retries_only_the_erasure(wiki, target, faq_page):
    wiki.has_version_conflicts = True
    with pytest.raises(PlatformError, match="409") as error:
        target.publish_answers(LEAVE)
    assert not error.value.permanent
    target.publish_answers(LEAVE)
    assert len(faq_page.history) == 1 and CLAIMS not in get_stored_text(wiki)


@pytest.mark.parametrize("status", ["trashed", "archived"])
def test_page_that_a_user_trashed_or_archived_is_emptied(wiki, target, faq_page, status):
    faq_page.status, wiki.can_purge = status, False
    target.publish_answers()
    assert CLAIMS not in get_stored_text(wiki) and not wiki.list_bot_pages()


def test_page_is_replaced_if_its_versions_cannot_be_deleted(wiki, target):
    wiki.can_delete_versions = False
    target.publish_answers(LEAVE)
    (faq_page,) = wiki.list_bot_pages()
    assert LEAVE in faq_page.body and CLAIMS not in get_stored_text(wiki)


@pytest.mark.parametrize("permission", ["can_delete_versions", "can_restore"])
def test_text_left_in_the_trash_is_reported_until_it_is_purged(wiki, target, faq_page, permission):
    wiki.can_purge = False
    setattr(wiki, permission, False)
    if permission == "can_restore":
        wiki.trash_page(faq_page)
    for _ in range(2):
        with pytest.raises(PlatformError, match="purge it"):
            target.publish_answers(LEAVE)
    (new_page,) = wiki.list_bot_pages()
    assert len(new_page.history) == 1 and CLAIMS not in new_page.body
    del wiki.pages[faq_page.id]
    target.publish_answers(LEAVE)


@pytest.mark.parametrize(
    "user_content",
    [
        {"comments": ("footer",)},
        {"comments": ("inline",)},
        {"comments": ("footer",), "status": "trashed"},
        {"files": {"form.png": [b"image"]}},
    ],
)
def test_page_with_comments_or_attachments_is_emptied_and_reused(
    wiki, target, faq_page, user_content
):
    vars(faq_page).update(user_content)
    target.publish_answers()
    assert wiki.list_bot_pages() == [faq_page] and "days" not in get_stored_text(wiki)
    write_count = wiki.write_count
    target.publish_answers()
    assert wiki.write_count == write_count
    target.publish_answers(LEAVE)
    assert wiki.list_bot_pages() == [faq_page]
    assert faq_page.title == "FAQ: Policy" and LEAVE in faq_page.body


@pytest.mark.parametrize("answers", [[LEAVE], []])
def test_history_that_cannot_be_erased_without_losing_comments_is_reported(
    wiki, target, faq_page, answers
):
    faq_page.comments, wiki.can_delete_versions = ("footer",), False
    with pytest.raises(PlatformError, match="page history"):
        target.publish_answers(*answers)
    assert wiki.list_bot_pages() == [faq_page] and CLAIMS not in faq_page.body
    wiki.can_delete_versions = True
    target.publish_answers(*answers)
    assert CLAIMS not in get_stored_text(wiki)


def test_draft_of_the_faq_page_is_saved_for_review(target, faq_page):
    faq_page.draft = faq_page.body + "<p>Ask finance.</p>"
    target.publish_answers(LEAVE)
    (saved_edit,) = target.saved_edits
    assert "Ask finance." in saved_edit


def test_collection_leaves_no_entry_in_the_history_of_the_chosen_page(wiki, page, collection):
    collection.publish_answers(CLAIMS, LEAVE)
    wiki.save_page(page, page.body + "<p>Added by an author.</p>")
    history = list(page.history)
    collection.publish_answers(LEAVE)
    assert CLAIMS not in get_stored_text(wiki) and LEAVE in wiki.render_page(page)
    collection.publish_answers()
    assert LEAVE not in get_stored_text(wiki) and page.history[:-1] == history
    assert page.body == "<p>Ask first.</p><p>Added by an author.</p>"


def test_unpublished_draft_is_never_replaced_and_does_not_delay_a_removal(wiki, page, collection):
    page.draft = draft = page.body + '<ac:image><ri:attachment ri:filename="a.png" /></ac:image>'
    with pytest.raises(PlatformError, match="unpublished changes"):
        collection.publish_answers(CLAIMS, LEAVE)
    assert page.draft == draft
    wiki.save_page(page, draft)  # the draft still exists after it is published
    collection.publish_answers(CLAIMS, LEAVE)

    page.draft = draft = page.body + "<p>Unfinished</p>"
    collection.publish_answers(LEAVE)
    assert CLAIMS not in get_stored_text(wiki) and LEAVE in wiki.render_page(page)
    with pytest.raises(PlatformError, match="unpublished changes"):
        collection.publish_answers()
    assert page.draft == draft and LEAVE not in get_stored_text(wiki)
