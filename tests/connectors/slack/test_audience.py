"""Tests that Slack documents, posts and questions reach only the readers of their source."""

import io

import pytest

from plugin.store.jobs import QueueName
from tests.connectors.slack.block_kit import render_as_text
from tests.connectors.slack.mock_user import SlackUser
from tests.connectors.slack.mock_workspace import COLLEAGUE, PRIVATE, PUBLIC
from tests.service import POLICY, on_both_databases

PARKING_QUESTION, PARKING_PRICE = "How much does a parking permit cost?", "$40 a month"
UNANSWERABLE_QUESTION = "May I bring my dog to the office?"


@pytest.fixture
def set_document_audience(api_client, run_jobs):
    def patch_audience(document_id, audience):
        response = api_client.patch(f"/api/v1/documents/{document_id}", json={"audience": audience})
        assert response.status_code == 200
        run_jobs()

    return patch_audience


def render_channel(slack, channel):
    return "\n".join(map(render_as_text, slack.list_bot_messages(channel)))


def ask_privately(user, question, channel=None):
    user.run_command(f"ask {question}", channel or user.direct_channel)
    return user.last_private_text


def test_file_in_a_public_channel_answers_only_there_until_its_audience_is_widened(
    slack, requester, colleague, outsider, guest, find_document, set_document_audience
):
    requester.mention_bot(file := slack.add_file(POLICY))
    assert PARKING_PRICE in ask_privately(colleague, PARKING_QUESTION, PUBLIC)
    assert "no answer" in ask_privately(colleague, PARKING_QUESTION, PRIVATE)
    assert "no answer" in ask_privately(outsider, PARKING_QUESTION)

    # A user who can open the file may still ask about that one file anywhere.
    question_with_link = f"{slack.files[file]['permalink']} {PARKING_QUESTION}"
    assert PARKING_PRICE in ask_privately(outsider, question_with_link)
    assert PARKING_PRICE not in ask_privately(guest, question_with_link)

    set_document_audience(find_document(file).id, "organisation")
    assert PARKING_PRICE in ask_privately(outsider, PARKING_QUESTION)
    set_document_audience(find_document(file).id, "owner")
    assert PARKING_PRICE not in ask_privately(outsider, question_with_link)


def test_newly_shared_file_does_not_supersede_an_earlier_document(
    slack, requester, add_document, set_document_audience
):
    set_document_audience(add_document(POLICY), "organisation")
    old_policy = POLICY.replace("$40", "$25")
    requester.mention_bot(slack.add_file(old_policy, created=int(slack.get_time()) + 2 * 86400))
    answer = ask_privately(requester, PARKING_QUESTION, PUBLIC)
    assert answer.index("$40") < answer.index("· shared ") < answer.index("$25")
    assert "Older document" not in answer


def test_posts_and_previews_are_withdrawn_when_the_channel_becomes_private(
    slack, requester, outsider, run_visibility_check, find_document, set_document_audience
):
    requester.mention_bot(file := slack.add_file(POLICY))
    set_document_audience(find_document(file).id, "organisation")
    outsider.request_faq_by_link(file)
    requester.request_faq_by_link(file, PRIVATE)
    requester.click_control(requester.direct_messages[0], "share")
    private_locations = (PRIVATE, outsider.direct_channel)
    assert all("five days" in render_channel(slack, channel) for channel in private_locations)

    slack.make_channel_private(PUBLIC)
    run_visibility_check()
    for channel in private_locations:
        assert render_channel(slack, channel).startswith("This FAQ was withdrawn")
    for channel in (PUBLIC, requester.direct_channel):
        assert "five days" in render_channel(slack, channel)

    slack.channels[PUBLIC]["is_private"] = False
    run_visibility_check()
    assert "no answer" in ask_privately(outsider, PARKING_QUESTION)


@pytest.mark.parametrize("remaining_channel", [PUBLIC, "COTHER"])
def test_unsharing_a_file_withdraws_its_faq_from_that_channel(slack, requester, remaining_channel):
    slack.channels["COTHER"] = dict(slack.channels[PRIVATE])
    requester.mention_bot(file := slack.add_file(POLICY), channel=remaining_channel)
    requester.mention_bot(file, channel=PRIVATE)
    slack.files[file]["shared"].remove(PRIVATE)
    requester.send_event("file_unshared", file_id=file)
    assert render_channel(slack, PRIVATE).startswith("This FAQ was withdrawn")
    assert "five days" in render_channel(slack, remaining_channel)


def test_narrowing_revokes_an_answer_that_was_shared_anyway(slack, requester, run_visibility_check):
    requester.mention_bot(slack.add_file(POLICY))
    ask_privately(requester, PARKING_QUESTION, PRIVATE)
    requester.click_control(requester.last_private_message, "share_answer")
    requester.click_control(requester.last_private_message, "share_anyway")
    assert PARKING_PRICE in render_channel(slack, PRIVATE)
    slack.make_channel_private(PUBLIC)
    run_visibility_check()
    assert "taken down" in render_channel(slack, PRIVATE)


def test_incomplete_share_list_grants_no_access(slack, requester, outsider, api_client):
    file = slack.add_file(POLICY, shared=[PUBLIC], has_more_shares=True)
    slack.make_channel_private(PUBLIC)
    outsider.request_faq_by_link(file, outsider.direct_channel)
    assert "cannot find that file" in outsider.last_private_text
    requester.request_faq_by_link(file)
    assert api_client.get("/api/v1/documents").json["total"] == 0


@on_both_databases
def test_questions_are_hidden_from_reviewers_when_their_channel_becomes_private(
    slack, requester, colleague, api_client, run_visibility_check
):
    def list_questions():
        run_visibility_check()
        return {item["question"] for item in api_client.get("/api/v1/questions").json["questions"]}

    escalated_question = "Who repairs the coffee machine?"
    requester.mention_bot(text=UNANSWERABLE_QUESTION)
    colleague.run_command(escalated_question)
    colleague.click_control(colleague.last_private_message, "pass_on")
    assert list_questions() == {UNANSWERABLE_QUESTION, escalated_question}
    slack.make_channel_private(PUBLIC)
    assert list_questions() == {escalated_question}
    slack.channels[PUBLIC]["is_private"] = False
    assert list_questions() == {escalated_question}


def test_draft_that_quotes_a_now_private_question_is_deleted(
    slack,
    requester,
    colleague,
    outsider,
    api_client,
    reviewer_client,
    run_jobs,
    post_payload,
    run_visibility_check,
):
    light_queues = [name for name in QueueName if name is not QueueName.GENERATE]
    upload = {"file": (io.BytesIO(POLICY.encode()), "policy.md"), "audience": "organisation"}
    document_id = api_client.post("/api/v1/documents", data=upload).json["id"]
    run_jobs(queue_names=light_queues)
    question = "How much does a parking permit cost, roughly?"
    for user in (requester, colleague, outsider):
        SlackUser(slack, user.id, post_payload).mention_bot(text=question)
        run_jobs(queue_names=light_queues)
    path = f"/admin/documents/{document_id}"
    assert question in reviewer_client.get(path).text
    slack.make_channel_private(PUBLIC)
    run_visibility_check()
    assert question not in reviewer_client.get(path).text


@on_both_databases
def test_guest_reads_no_answer_from_the_organisations_documents(
    slack, requester, colleague, outsider, guest, add_document, set_document_audience
):
    set_document_audience(add_document(POLICY), "organisation")
    requester.mention_bot(text=PARKING_QUESTION)
    outsider.join_channel(PUBLIC)
    assert PARKING_PRICE in render_channel(slack, PUBLIC)
    guest.join_channel(PUBLIC)
    assert "taken down" in render_channel(slack, PUBLIC)

    assert COLLEAGUE in slack.channels[PRIVATE]["members"]
    colleague.become_guest()
    requester.mention_bot(text=PARKING_QUESTION, channel=PRIVATE)
    assert "This channel has guests" in render_channel(slack, PRIVATE)
