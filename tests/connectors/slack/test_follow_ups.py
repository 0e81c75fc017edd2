"""Follow-up questions in a thread and in a direct conversation."""

import pytest

from plugin.integrations.slack.conversations import MAX_PAUSE_SECONDS
from tests.connectors.slack.block_kit import render_as_text
from tests.pipeline.fake_conversation import (
    CONVERSATION,
    LEAVE_POLICY,
    RESTATEMENTS,
    build_conversation_models,
)
from tests.service import on_both_databases


@pytest.fixture
def cached_models():
    return build_conversation_models()


@pytest.fixture
def get_reply(slack):
    def send_and_render(send, text, **fields):
        send(text=text, **fields)
        return render_as_text(slack.messages[-1])

    return send_and_render


def test_mention_follows_the_previous_question_of_its_thread_only(
    slack, requester, colleague, get_reply
):
    requester.mention_bot(slack.add_file(LEAVE_POLICY))
    assert "30 days" in get_reply(requester.mention_bot, CONVERSATION[0])
    thread = slack.messages[-1]["thread_ts"]
    assert "Understood" not in get_reply(requester.mention_bot, CONVERSATION[1])
    reply = get_reply(colleague.mention_bot, CONVERSATION[1], thread_ts=thread)
    assert f"Understood as: {RESTATEMENTS[0]}" in reply and "12 days" in reply
    assert "3 days" in get_reply(requester.mention_bot, CONVERSATION[2], thread_ts=thread)


@on_both_databases
def test_direct_message_follows_a_recent_question_or_the_start_of_its_thread(
    slack, requester, colleague, get_reply
):
    get_reply(requester.send_direct_message, CONVERSATION[0])
    thread = slack.messages[-1]["ts"]
    assert "Understood" not in get_reply(colleague.send_direct_message, CONVERSATION[1])
    assert RESTATEMENTS[0] in get_reply(requester.send_direct_message, CONVERSATION[1])
    slack.clock_offset_seconds += MAX_PAUSE_SECONDS + 60
    assert "Understood" not in get_reply(requester.send_direct_message, CONVERSATION[2])
    reply = get_reply(requester.send_direct_message, CONVERSATION[1], thread_ts=thread)
    assert RESTATEMENTS[0] in reply
