import re

import pytest
from werkzeug import Response

from connectors.contract import PlatformError, PostedEntry, Posting
from connectors.pages import Ours
from pipeline.faq import Citation, Faq
from tests.connectors.confluence.mock_site import strip_tags
from tests.faq_tree import (
    CHILD_QUESTION,
    PARENT_QUESTION,
    UNRELATED_QUESTION,
    build_posted_faq_tree,
)

POSTING_ID = "00000000000000aa"
CLAIMS, LEAVE, PARKING = "Claim within 30 days.", "Carry over five days.", "Permits cost $40."


def build_entry(answer, reviewed=True):
    citation = Citation(f"Quoted: {answer}", 0, 1, 3, "Rules")
    faq = Faq(1, f"What of {answer[:60]}?", answer, "", 1, "", "", None, "", (citation,))
    return PostedEntry(answer[:20], faq, reviewed, "Policy", "https://wiki.example.org/?a=1&b=2")


class OutboxRow:
    """Simulates the outbox for one target: stores its receipt and the saved manual edits."""

    def __init__(self, connector, target):
        self.connector, self.target = connector, target
        self.receipt, self.saved_edits = {}, []

    def publish_answers(self, *answers, reviewed=True):
        self.publish_entries(tuple(build_entry(answer, reviewed) for answer in answers))

    def publish_entries(self, entries):
        fields = {"title": "Answers", "entries": entries, "rescue": self.saved_edits.append}
        posting = Posting(POSTING_ID, self.target, self.receipt, **fields)
        self.connector.post(posting, lambda receipt: setattr(self, "receipt", receipt))


@pytest.fixture
def page(wiki):
    return wiki.add_page("Policy", "<p>Our  own &nbsp;words.</p>", parent=wiki.add_page("Home").id)


@pytest.fixture
def child_target(connector, page):
    return OutboxRow(connector, connector.fetch(page.id).place)


@pytest.fixture
def section_target(connector, page):
    return OutboxRow(connector, connector.find_target(page.id).place)


def test_single_child_page_is_updated_and_never_listed_as_a_source(
    wiki, connector, page, child_target
):
    wiki.requests.clear()
    child_target.publish_answers()
    assert not wiki.requests
    child_target.publish_answers(CLAIMS)
    (faq_page,) = wiki.list_bot_pages()
    child_target.publish_answers(LEAVE, CLAIMS)
    child_target.publish_answers(LEAVE, CLAIMS)
    assert wiki.list_bot_pages() == [faq_page]
    assert wiki.write_count == 2
    assert child_target.saved_edits == []
    assert (faq_page.title, faq_page.parent) == ("FAQ: Policy", page.id)
    questions = re.findall(r'ac:name="expand".*?ac:name="title">(.*?)<', faq_page.body)
    assert questions == [f"What of {LEAVE}?", f"What of {CLAIMS}?"]
    assert f"Policy (page 3, Rules)Quoted: {LEAVE}" in strip_tags(faq_page.body)
    assert "not yet reviewed" not in faq_page.body
    assert connector.fetch(faq_page.id) == Ours(POSTING_ID)
    assert [listed.title for listed in connector.list_pages()] == ["Home", "Policy"]


def test_document_text_is_escaped_and_drafts_are_labelled(wiki, child_target):
    text = 'The café\'s ]]> <ac:structured-macro ac:name="html"> &nbsp; & <script>'
    for _ in range(2):
        child_target.publish_answers(f"{text}\x00\n• one\n  • two", reviewed=False)
    (faq_page,) = wiki.list_bot_pages()
    assert text in strip_tags(faq_page.body) and "not yet reviewed" in faq_page.body
    assert (wiki.write_count, child_target.saved_edits) == (1, [])


@pytest.mark.parametrize("wiki", ["cloud"], indirect=True)
@pytest.mark.slow
def test_entries_over_the_size_limit_are_omitted_and_counted(wiki, child_target):
    child_target.publish_answers(*(f"Rule {index}: {'x' * 150_000}" for index in range(20)))
    body = wiki.list_bot_pages()[0].body
    assert "Rule 5:" in body and "Rule 6:" not in body and "did not fit: 14" in body


@pytest.mark.parametrize("readers", [(), ("board",)])
def test_duplicate_title_falls_back_without_changing_the_existing_page(wiki, child_target, readers):
    existing_page = wiki.add_page("FAQ: Policy", readers=readers)
    child_target.publish_answers(CLAIMS)
    child_target.publish_answers(CLAIMS, LEAVE)
    assert [page.title for page in wiki.list_bot_pages()] == [f"FAQ: Policy ({POSTING_ID})"]
    assert existing_page.history == ["<p>Ask first.</p>"]


def test_faq_page_follows_a_renamed_or_moved_parent(wiki, page, child_target):
    child_target.publish_answers(CLAIMS)
    (faq_page,) = wiki.list_bot_pages()
    wiki.save_page(page, title="Rules " + "x" * 249)
    faq_page.parent = None
    child_target.publish_answers(CLAIMS)
    assert wiki.list_bot_pages() == [faq_page]
    assert faq_page.title.startswith("FAQ: Rules x") and faq_page.parent == page.id
    page.space, page.parent, faq_page.parent = "IT", None, None
    child_target.publish_answers(CLAIMS)
    assert [(bot_page.space, bot_page.parent) for bot_page in wiki.list_bot_pages()] == [
        ("IT", page.id)
    ]


@pytest.mark.parametrize("is_purged", [False, True])
def test_deleted_faq_page_is_restored_or_recreated(wiki, child_target, is_purged):
    child_target.publish_answers(CLAIMS)
    wiki.trash_page(deleted_page := wiki.list_bot_pages()[0])
    if is_purged:
        del wiki.pages[deleted_page.id]
    child_target.publish_answers(CLAIMS)
    (faq_page,) = wiki.list_bot_pages()
    assert CLAIMS in faq_page.body and (faq_page is deleted_page) != is_purged


@pytest.mark.parametrize("parent_change", ["nothing", "renamed", "deleted"])
def test_retry_after_a_lost_response_creates_no_duplicate_page(
    wiki, page, child_target, parent_change
):
    wiki.should_lose_response = True
    with pytest.raises(PlatformError):
        child_target.publish_answers(CLAIMS)
    if parent_change == "renamed":
        wiki.save_page(page, title="Rules")
    if parent_change == "deleted":
        wiki.trash_page(page)
    child_target.publish_answers(LEAVE)
    assert [LEAVE in bot_page.body for bot_page in wiki.list_bot_pages()] == [True] * (
        parent_change != "deleted"
    )
    assert CLAIMS not in wiki.get_all_bot_text() and not child_target.saved_edits


@pytest.mark.parametrize("can_purge", [True, False])
def test_unpublishing_leaves_no_text_in_history_or_trash(wiki, page, child_target, can_purge):
    wiki.can_purge = can_purge
    child_target.publish_answers(CLAIMS)
    child_target.publish_answers(CLAIMS, LEAVE)
    wiki.trash_page(page)
    assert wiki.list_bot_pages()[0].parent == page.parent
    child_target.publish_answers()
    assert not wiki.list_bot_pages() and not child_target.receipt
    assert not re.search("days|Policy", wiki.get_all_bot_text())


def test_without_delete_permission_the_page_is_emptied_and_an_error_is_raised(wiki, child_target):
    child_target.publish_answers(CLAIMS)
    wiki.can_delete = False
    with pytest.raises(PlatformError, match="delete pages in that space") as error:
        child_target.publish_answers()
    assert error.value.permanent and CLAIMS not in wiki.get_all_bot_text()
    child_target.publish_answers(LEAVE)
    (faq_page,) = wiki.list_bot_pages()
    assert faq_page.title == "FAQ: Policy"
    assert LEAVE in faq_page.body
    assert child_target.saved_edits == []


def test_hidden_faq_page_is_deleted_once_its_restricted_parent_is_trashed(
    wiki, connector, page, child_target
):
    child_target.publish_answers(CLAIMS)
    (faq_page,) = wiki.list_bot_pages()
    wiki.restrict_page(page, "board")
    child_target.publish_answers()
    wiki.trash_page(page)
    assert faq_page.id in [listed.id for listed in connector.list_pages()]
    assert connector.fetch(faq_page.id) == Ours(POSTING_ID)
    child_target.publish_answers()
    assert not wiki.get_all_bot_text()


@pytest.mark.parametrize("kind", ["child", "section"])
def test_manual_edit_is_saved_once_and_kept_until_the_entries_change(wiki, page, kind, request):
    target = request.getfixturevalue(f"{kind}_target")
    target.publish_answers(CLAIMS)
    (faq_page,) = wiki.list_bot_pages()
    wiki.save_page(
        faq_page, faq_page.body.replace(f"<p>{CLAIMS}", f"<p>Ask <b>finance</b>. {CLAIMS}")
    )
    target.publish_answers(CLAIMS)
    assert "finance" in faq_page.body
    target.publish_answers(CLAIMS, LEAVE)
    (saved_edit,) = target.saved_edits
    assert f"Ask finance. {CLAIMS}" in saved_edit and "own words" not in saved_edit
    assert "finance" not in faq_page.body and LEAVE in faq_page.body


def test_conflict_and_rate_limit_are_transient_and_preserve_the_concurrent_edit(
    wiki, page, section_target
):
    wiki.before_write = lambda: wiki.save_page(page, "<p>Newer.</p>")
    with pytest.raises(PlatformError, match="409") as conflict_error:
        section_target.publish_answers(CLAIMS)
    wiki.faults = [("PUT", Response(status=429, headers={"Retry-After": "7"}))]
    with pytest.raises(PlatformError) as rate_limit_error:
        section_target.publish_answers(CLAIMS)
    assert (conflict_error.value.permanent, rate_limit_error.value.permanent) == (False, False)
    assert rate_limit_error.value.retry_after == 7
    section_target.publish_answers(CLAIMS)
    assert page.body.startswith("<p>Newer.</p>") and CLAIMS in wiki.render_page(page)


LAYOUT = "<ac:layout><ac:layout-section><ac:layout-cell>{}</ac:layout-cell></ac:layout-section>"


@pytest.mark.parametrize("body_template", ["{}", f"{LAYOUT}</ac:layout>"])
def test_section_preserves_the_page_body_and_is_excluded_from_the_source(
    wiki, connector, page, section_target, body_template
):
    code_sample = (
        f'<![CDATA[<p><ac:parameter ac:name="">faqgen-{POSTING_ID}-title</ac:parameter></p>]]>'
    )
    wiki.save_page(
        page,
        original_body := body_template.format(
            f"<p>Our  own &nbsp;words.</p><pre>{code_sample}</pre>"
        ),
    )
    source = connector.fetch(page.id).content
    wiki.should_lose_response = True
    with pytest.raises(PlatformError):
        section_target.publish_answers(CLAIMS)
    section_target.publish_answers(CLAIMS, LEAVE)
    assert wiki.render_page(page).count(f"<p>{CLAIMS}") == 1
    assert page.body.endswith(body_template.split("{}")[1])
    assert connector.fetch(page.id).content == source
    section_target.publish_answers()
    assert (page.body, section_target.saved_edits) == (original_body, [])


@pytest.fixture
def inline_collection(wiki, page, section_target):
    """The body of a page with a collection's entries inline, and an author's text between them."""
    section_target.publish_answers(CLAIMS, LEAVE)
    (faq_page,) = wiki.list_bot_pages()
    del wiki.pages[faq_page.id]
    section_target.receipt = {"texts": section_target.receipt["texts"]}
    boundary = "</ac:structured-macro><ac:structured-macro"
    section = faq_page.body.replace(f"of-{page.id}", "title")
    section = section.replace(boundary, boundary.replace("><", "><p>Theirs.</p><"))
    wiki.save_page(page, page.history[0] + section)
    return page.body


def test_inline_entries_move_to_a_child_page_and_text_between_them_is_preserved(
    wiki, page, section_target, inline_collection
):
    section_target.publish_answers(PARKING)
    assert "Quoted" not in page.body and PARKING in wiki.render_page(page)
    section_target.publish_answers()
    assert page.body == "<p>Our  own &nbsp;words.</p><p>Theirs.</p>"


def test_restoring_a_page_version_does_not_republish_removed_entries(
    wiki, page, section_target, inline_collection
):
    for answers in ([LEAVE], []):
        section_target.publish_answers(*answers)
        current_text = strip_tags(wiki.render_page(page))
        wiki.save_page(page, inline_collection)
        section_target.publish_answers(*answers)
        assert strip_tags(wiki.render_page(page)) == current_text
        assert section_target.saved_edits == []


def test_page_with_only_a_section_is_not_a_source(wiki, connector, page, section_target):
    wiki.save_page(page, "")
    section_target.publish_answers(CLAIMS)
    assert connector.fetch(page.id) == Ours(POSTING_ID)


def test_deleted_target_page_is_a_permanent_error(wiki, page, section_target):
    section_target.publish_answers(CLAIMS)
    wiki.trash_page(page)
    with pytest.raises(PlatformError, match="choose another") as error:
        section_target.publish_answers(CLAIMS)
    assert error.value.permanent
    section_target.publish_answers()


def test_target_is_resolved_from_its_id_or_any_url_form(wiki, connector, page, child_target):
    wiki.save_page(page, title="Leave & pay")
    paths = (f"spaces/HR/pages/{page.id}/Leave", f"pages/viewpage.action?pageId={page.id}")
    names = (
        f" {page.id}",
        *(f"{wiki.url}/{path}" for path in (*paths, "display/HR/Leave+%26+pay")),
    )
    targets = [connector.find_target(name) for name in names]
    assert {(target.key, target.public) for target in targets} == {(page.id, wiki.is_cloud)}
    wiki.allows_anonymous = True
    assert connector.find_target(page.id).public
    child_target.publish_answers(CLAIMS)
    for name in (
        "404",
        "Leave",
        wiki.list_bot_pages()[0].id,
        f"https://example.org/pages/{page.id}",
    ):
        with pytest.raises(PlatformError):
            connector.find_target(name)


def test_child_entry_follows_its_parent_and_is_not_a_manual_edit(wiki, page, section_target):
    section_target.publish_entries(build_posted_faq_tree())
    titles = re.findall('ac:name="title">(.*?)<', wiki.render_page(page))
    assert titles == [PARENT_QUESTION, f"↳ {CHILD_QUESTION}", UNRELATED_QUESTION]
    section_target.publish_answers(LEAVE)
    assert section_target.saved_edits == [] and CHILD_QUESTION not in wiki.render_page(page)
