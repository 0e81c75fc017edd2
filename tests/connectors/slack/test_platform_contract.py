"""Tests of edited messages, group direct messages, the modal's upload limit and PDF downloads."""

import httpx2
import pytest
from sqlalchemy import select

from connectors.slack.handlers.commands import build_modal
from connectors.slack.schemas import SlackRequest
from plugin.store.jobs import Job
from plugin.store.questions import Query
from tests.connectors.slack.block_kit import check_view, render_as_text
from tests.connectors.slack.mock_api import BOT
from tests.connectors.slack.mock_user import MAX_FILE_INPUT_BYTES, SlackUser
from tests.connectors.slack.mock_workspace import COLLEAGUE, FILE_STORAGE_URL, PUBLIC, REQUESTER
from tests.service import POLICY

PARKING_QUESTION, PARKING_PRICE = "How much does a parking permit cost?", "$40 a month"
LEAVE_QUESTION = "How many days of annual leave can I carry over?"


@pytest.mark.parametrize("is_direct", [False, True])
def test_editing_a_question_replaces_its_answer(slack, requester, service, run_jobs, is_direct):
    file = slack.add_file(POLICY)
    send = requester.send_direct_message if is_direct else requester.mention_bot
    send(file, text=LEAVE_QUESTION)
    (message,) = (message for message in slack.messages if message.get("user") == REQUESTER)
    run_jobs(include_retries=True)  # the question waits for the file's index
    bot_message_count = sum("bot_id" in item for item in slack.messages)
    (answer,) = (item for item in slack.messages if item["text"].startswith("Answer to"))
    assert "five days" in render_as_text(answer)

    requester.edit_message(message, f"<@{BOT}> {PARKING_QUESTION}")
    assert PARKING_PRICE in render_as_text(answer) and "five days" not in render_as_text(answer)
    assert sum("bot_id" in item for item in slack.messages) == bot_message_count
    with service.read() as db:
        assert db.scalars(select(Query.question)).all() == [PARKING_QUESTION]


def test_original_message_that_arrives_after_its_edit_is_ignored(
    slack, requester, send_and_process
):
    requester.mention_bot(slack.add_file(POLICY))
    delayed_event = SlackUser(slack, REQUESTER, dict).mention_bot(text=LEAVE_QUESTION)
    requester.edit_message(slack.messages[-1], f"<@{BOT}> {PARKING_QUESTION}")
    send_and_process(delayed_event)
    _, answer = slack.list_bot_messages(PUBLIC)
    assert PARKING_PRICE in render_as_text(answer)


def test_only_a_mention_in_a_group_direct_message_is_handled(slack, requester, service):
    members = [BOT, REQUESTER, COLLEAGUE]
    slack.channels["CGROUP"] = {"is_private": True, "is_mpim": True, "members": members}
    requester.send_group_message("CGROUP", f"<@{COLLEAGUE}> {PARKING_QUESTION}")
    with service.read() as db:
        assert db.scalar(select(Job)) is None
    requester.send_group_message("CGROUP", f"<@{BOT}> {PARKING_QUESTION}")
    assert "no answer" in render_as_text(*slack.list_bot_messages("CGROUP"))
    requester.send_event("app_mention", **slack.messages[1])
    assert len(slack.list_bot_messages("CGROUP")) == 1


def test_modal_names_its_upload_limit_and_the_alternative(slack):
    picker = {"type": "divider"}
    check_view(view := build_modal(SlackRequest("command", "key"), picker))
    file = slack.add_file(POLICY, size=MAX_FILE_INPUT_BYTES + 1)
    assert SlackUser(slack, REQUESTER, dict).submit_modal(view, upload=[file]) is None
    hint = view["blocks"][0]["hint"]["text"]
    assert f"{MAX_FILE_INPUT_BYTES // 2**20} MB" in hint and "direct message" in hint


def test_pdf_is_downloaded_from_the_storage_host_without_the_token(
    slack, requester, service, build_pdf
):
    # The mock workspace also serves the storage host, in this process.
    mounts = {FILE_STORAGE_URL: httpx2.WSGITransport(app=slack)}
    with httpx2.Client(mounts=mounts) as service.platforms["slack"].client.http_client:
        file = slack.add_file(build_pdf(), "policy.pdf", url_private_download=None)
        requester.send_direct_message(file)
    assert "files-storage" in slack.calls
    assert "five days" in render_as_text(*requester.direct_messages)
