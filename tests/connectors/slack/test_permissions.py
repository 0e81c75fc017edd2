from datetime import timedelta

import pytest
from sqlalchemy import update
from werkzeug import Response

from plugin.documents.scheduling import request_selected_entry
from plugin.store.base import get_utc_now
from plugin.store.documents import StoredDocument
from plugin.store.slack import SlackVisibility
from tests.connectors.slack.block_kit import extract_links, render_as_text
from tests.connectors.slack.mock_user import SlackUser, build_event
from tests.connectors.slack.mock_workspace import (
    CHANNEL_WITHOUT_BOT,
    COLLEAGUE,
    GUEST,
    PRIVATE,
    PUBLIC,
    REQUESTER,
)
from tests.servers import wait_until
from tests.service import POLICY, on_both_databases

FILE_NOT_FOUND = "I cannot find that file"
REQUESTER_ONLY = "Only the person who asked"


@pytest.fixture
def update_entry(api_client, run_jobs):
    def patch_entry(entry, **fields):
        assert api_client.patch(f"/api/v1/faqs/{entry.id}", json=fields).status_code == 200
        run_jobs()

    return patch_entry


def count_documents_in_review(api):
    return len(api.get("/api/v1/documents").json["documents"])


def test_only_files_shared_in_a_public_channel_are_in_review(
    slack, requester, api_client, find_document
):
    files = [slack.add_file(POLICY, owner=COLLEAGUE) for _ in range(3)]
    requester.mention_bot(files[0])
    requester.mention_bot(files[1], channel=PRIVATE)
    requester.send_direct_message(files[2])
    documents = [find_document(file) for file in files]
    assert [
        (document.in_review, document.audience, document.channels) for document in documents
    ] == [
        (True, "channels", [PUBLIC]),
        (False, "channels", [PRIVATE]),
        (False, "owner", []),
    ]
    assert {document.owner for document in documents} == {f"slack:{COLLEAGUE}"}
    assert count_documents_in_review(api_client) == 1


def test_audience_is_updated_when_a_file_is_shared_or_unshared(
    slack, requester, send_and_process, find_document, api_client
):
    requester.mention_bot(file := slack.add_file(POLICY), channel=PRIVATE)
    slack.files[file]["shared"] = [PUBLIC]
    send_and_process(build_event(type="file_shared", file_id=file))
    assert (find_document(file).in_review, find_document(file).audience) == (True, "channels")
    api_client.patch(f"/api/v1/documents/{find_document(file).id}", json={"public_page": True})
    assert find_document(file).public_token
    slack.files[file]["shared"] = []
    send_and_process(build_event(type="file_unshared", file_id=file))
    assert not find_document(file).public_token
    assert (find_document(file).audience, find_document(file).channels) == ("owner", [])


@on_both_databases
def test_periodic_check_detects_changes_that_have_no_event(
    slack, requester, outsider, api_client, service, run_visibility_check, find_document
):
    public_file = slack.add_file(POLICY, shared=[PUBLIC])
    reviewed_file = slack.add_file(POLICY, shared=[PRIVATE])
    for file in (public_file, reviewed_file):
        requester.request_faq_by_link(file)
    requester.click_control(requester.direct_messages[1], "review")
    path = f"/api/v1/documents/{find_document(public_file).id}"
    api_client.patch(path, json={"audience": "public", "public_page": True})
    slack.calls.clear()
    run_visibility_check()
    assert slack.calls == ["users.conversations"]
    assert "Reviewers can" in render_as_text(requester.direct_messages[0])

    slack.channels[PUBLIC]["is_private"] = True
    run_visibility_check()
    assert find_document(public_file).audience == "channels"
    assert find_document(public_file).public_token is None
    assert api_client.get(path).status_code == 404
    assert "Reviewers can" not in render_as_text(requester.direct_messages[0])
    outsider.send_direct_message(text="How much does a parking permit cost?")
    assert "no answer" in outsider.last_private_text

    api_client.patch(
        f"/api/v1/documents/{find_document(reviewed_file).id}", json={"audience": "organisation"}
    )
    slack.files[public_file]["deleted"] = True
    with service.write() as db:
        db.execute(update(SlackVisibility).values(checked_at=get_utc_now() - timedelta(days=2)))
    run_visibility_check()
    assert find_document(public_file) is None
    assert "withdrawn" in render_as_text(requester.direct_messages[0])
    assert find_document(reviewed_file).in_review is True
    assert find_document(reviewed_file).audience == "organisation"


def test_only_its_owner_sends_a_private_file_to_review(slack, requester, colleague, api_client):
    file = slack.add_file(POLICY, shared=[PRIVATE])
    requester.request_faq_by_link(file, PRIVATE)
    colleague.request_faq_by_link(file, PRIVATE)
    assert "[Send to review]" not in render_as_text(*colleague.direct_messages)
    colleague.click_control(
        requester.direct_messages[0], "review", channel=colleague.direct_channel
    )
    assert REQUESTER_ONLY in colleague.last_private_text
    assert count_documents_in_review(api_client) == 0
    requester.click_control(requester.direct_messages[0], "review")
    assert count_documents_in_review(api_client) == 1 and slack.list_bot_messages(PRIVATE) == []


def test_file_link_requires_access_to_the_file(slack, outsider, guest, colleague):
    private_file, public_file = (
        slack.add_file(POLICY, shared=[channel]) for channel in (PRIVATE, PUBLIC)
    )
    for user, file in (
        (outsider, private_file),
        (guest, public_file),
        (colleague, slack.add_file(POLICY)),
    ):
        user.request_faq_by_link(file, user.direct_channel)
        assert FILE_NOT_FOUND in user.last_private_text and "policy" not in user.last_private_text
    slack.users[outsider.id]["team_id"] = "T2"
    outsider.request_faq_by_link(public_file, outsider.direct_channel)
    assert FILE_NOT_FOUND in outsider.last_private_text and "download" not in slack.calls

    slack.users[outsider.id]["team_id"] = "T1"
    slack.channels[PRIVATE]["members"].append(GUEST)
    for user, file in ((outsider, public_file), (guest, private_file)):
        user.request_faq_by_link(file, user.direct_channel)
        assert "five days" in render_as_text(*user.direct_messages)


def test_modal_submission_does_not_grant_access_to_a_file(
    slack, requester, outsider, build_pdf, run_jobs
):
    slack.add_file(build_pdf(), "policy.pdf", shared=[PRIVATE])
    requester.run_command(channel=PRIVATE)
    wait_until(lambda: run_jobs() or "views.update" in slack.calls, 20)
    slack.clock_offset_seconds = 3600
    outsider.submit_modal(*slack.views.values())
    assert FILE_NOT_FOUND in outsider.last_private_text and "download" not in slack.calls


def test_mention_linking_a_private_file_gets_only_a_preview(slack, requester, api_client):
    file = slack.add_file(POLICY, shared=[PRIVATE])
    requester.mention_bot(text=f"<{slack.files[file]['permalink']}>")
    assert slack.list_bot_messages(PUBLIC) == [] and count_documents_in_review(api_client) == 0
    assert "five days" in render_as_text(*requester.direct_messages)


def test_buttons_require_access_to_the_file(slack, requester, colleague):
    requester.mention_bot(slack.add_file(POLICY), channel=PRIVATE)
    slack.channels[PRIVATE]["members"].remove(COLLEAGUE)
    for name in ("source", "helpful"):
        colleague.click_control(*slack.list_bot_messages(PRIVATE), name)
        assert FILE_NOT_FOUND in colleague.last_private_text


def test_previews_of_the_same_file_are_independent(slack, requester, colleague):
    file = slack.add_file(POLICY, shared=[PUBLIC])
    requester.request_faq_by_link(file)
    colleague.request_faq_by_link(file)
    original_content = repr(colleague.direct_messages)
    requester.uncheck_entry(requester.direct_messages[0], 1)
    for name in ("source", "share"):
        requester.click_control(
            colleague.direct_messages[0], name, channel=requester.direct_channel
        )
        assert REQUESTER_ONLY in requester.last_private_text
    assert (
        repr(colleague.direct_messages) == original_content
        and slack.list_bot_messages(PUBLIC) == []
    )


@on_both_databases
def test_publishing_updates_the_message_without_restoring_hidden_entries(
    slack, requester, api_client, service, run_jobs, find_document, update_entry
):
    file = slack.add_file(
        POLICY + "\n## Bicycles\n\nThe shed is open all night.\n", shared=[PUBLIC]
    )
    requester.run_command(f"{slack.files[file]['permalink']} 3")
    document = find_document(file)
    unchecked_entry, removed_entry, remaining_entry = document.entries
    requester.uncheck_entry(requester.direct_messages[0], 1)
    requester.click_control(requester.direct_messages[0], "share")
    (faq,) = slack.list_bot_messages(PUBLIC)
    requester.click_control(faq, "remove")
    with service.write() as db:
        row = db.get_one(StoredDocument, document.id)
        quotes = [citation.quote for entry in document.entries for citation in entry.citations]
        phrase = next(
            candidate
            for candidate in ("shed", "five days", "$40", "30 days")
            if candidate not in str(quotes)
        )
        start = row.version.text.index(phrase)
        request_selected_entry(db, row, 1, [(start, start + 3)], "reviewer")
    run_jobs()
    assert "1 entry · Generated by faqgen and not yet reviewed" in render_as_text(faq)

    update_entry(remaining_entry, answer="Ask the office.")
    for entry in find_document(file).entries:
        update_entry(entry, status="approved")
    assert api_client.post(f"/api/v1/documents/{document.id}/publish").status_code == 202
    run_jobs()
    text = render_as_text(*slack.list_bot_messages(PUBLIC))
    assert "Ask the office." in text and phrase in text and "not yet reviewed" not in text
    assert unchecked_entry.question not in text and removed_entry.question not in text


def test_unchecked_entries_are_excluded_even_if_the_action_is_rate_limited(
    slack, requester, post_payload, run_jobs, find_document
):
    requester.request_faq_by_link(file := slack.add_file(POLICY, shared=[PUBLIC]))
    (preview,) = requester.direct_messages
    user_without_worker = SlackUser(slack, REQUESTER, post_payload)
    first, second, third = find_document(file).entries[:3]
    slack.faults["files.info"].append(lambda _: Response(status=429, headers={"Retry-After": "9"}))
    user_without_worker.uncheck_entry(preview, 1)
    checkbox_block = next(
        block for block in preview["blocks"] if second.id in block.get("block_id", "")
    )
    user_without_worker.click_control(
        preview, "share", state={checkbox_block["block_id"]: {"tick": {"selected_options": []}}}
    )
    run_jobs()
    run_jobs(include_retries=True)
    text = render_as_text(*slack.list_bot_messages(PUBLIC))
    assert [entry.question in text for entry in (first, second, third)] == [False, False, True]


def test_faq_of_a_private_file_is_shared_only_to_the_selected_channel(slack, requester, api_client):
    requester.send_direct_message(slack.add_file(POLICY))
    (preview,) = requester.direct_messages
    requester.click_control(preview, "share")
    assert "Choose a channel" in requester.last_private_text
    requester.click_control(preview, "target", selected_conversation=CHANNEL_WITHOUT_BOT)
    requester.click_control(preview, "share")
    assert "/invite" in requester.last_private_text
    requester.click_control(preview, "target", selected_conversation=PUBLIC)
    for _ in range(2):
        requester.click_control(preview, "share")
    (faq,) = slack.list_bot_messages(PUBLIC)
    assert "five days" in render_as_text(faq) and "[Source]" not in render_as_text(faq)
    assert extract_links(faq) == [] and count_documents_in_review(api_client) == 0


def test_only_the_requester_removes_or_retracts(
    slack, requester, colleague, find_document, update_entry
):
    requester.mention_bot(file := slack.add_file(POLICY))
    (faq,) = slack.list_bot_messages(PUBLIC)
    original_content = render_as_text(faq)
    for name in ("remove", "retract"):
        colleague.click_control(faq, name)
        assert REQUESTER_ONLY in colleague.last_private_text
        assert render_as_text(*slack.list_bot_messages(PUBLIC)) == original_content
    requester.click_control(faq, "retract")
    update_entry(find_document(file).entries[0], status="approved")
    colleague.click_control(faq, "source")
    assert slack.list_bot_messages(PUBLIC) == []
    assert "no longer there" in colleague.last_private_text


@pytest.mark.parametrize("channel", [PUBLIC, PRIVATE])
def test_deleting_the_file_withdraws_its_faq(
    slack, requester, send_and_process, find_document, channel
):
    requester.mention_bot(file := slack.add_file(POLICY), channel=channel)
    requester.request_faq_by_link(file, channel)
    del slack.files[file]
    send_and_process(build_event(type="file_deleted", file_id=file))
    for message in (*slack.list_bot_messages(channel), *requester.direct_messages):
        assert render_as_text(message).startswith("This FAQ was withdrawn")
        assert "policy" not in str(message).lower()
    document = find_document(file)
    assert document.status == "withdrawn" if channel == PUBLIC else document is None


def test_votes_reach_the_review_page_and_the_api(
    slack, requester, colleague, api_client, reviewer_client, find_document
):
    requester.mention_bot(file := slack.add_file(POLICY))
    (faq,), document = slack.list_bot_messages(PUBLIC), find_document(file)
    for user, verdict in ((requester, "helpful"), (colleague, "helpful"), (colleague, "unhelpful")):
        user.click_control(faq, verdict)
    entries = api_client.get(f"/api/v1/documents/{document.id}").json["faqs"]
    assert [(entry["helpful"], entry["not_helpful"]) for entry in entries[:2]] == [(1, 1), (0, 0)]
    assert "1 helpful, 1 not helpful" in reviewer_client.get(f"/admin/documents/{document.id}").text
