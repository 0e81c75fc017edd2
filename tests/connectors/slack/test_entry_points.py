"""Tests of the ways to request an FAQ in Slack, and of receiving Slack's requests."""

import io
import json
import threading
from email.message import EmailMessage
from functools import partial

import docx
import pytest
from markdown_it import MarkdownIt
from sqlalchemy import select

from plugin.integrations.slack.socket_mode import run_socket_mode
from plugin.service import open_service
from plugin.settings import Settings
from plugin.store.jobs import Job, QueueName
from plugin.web.app import create_app
from tests.connectors.slack.block_kit import extract_links, render_as_text
from tests.connectors.slack.mock_user import SlackUser, build_event
from tests.connectors.slack.mock_workspace import APP_TOKEN, PUBLIC, REQUESTER
from tests.servers import wait_until
from tests.service import POLICY, on_both_databases

LEAVE_ANSWER = "carry over up to five days"


@pytest.fixture
def open_modal(slack, requester, service, run_jobs):
    def open_populated_modal():
        requester.run_command()

        def is_populated():
            run_jobs()
            return slack.views and "Looking for" not in render_as_text(*slack.views.values())

        wait_until(is_populated, 20)
        return next(iter(slack.views.values()))

    return open_populated_modal


def test_modal_preselects_the_newest_pdf(slack, requester, open_modal, build_pdf):
    slack.add_file(build_pdf("Old."), "old.pdf", shared=[PUBLIC])
    slack.add_file(build_pdf(), "new.pdf", shared=[PUBLIC])
    slack.add_file(POLICY, "newer.md", shared=[PUBLIC])
    view = open_modal()
    options = view["blocks"][1]["element"]["options"]
    assert [option["text"]["text"] for option in options] == ["new.pdf", "old.pdf"]
    requester.submit_modal(view, count="2")
    assert "2 entries" in render_as_text(*requester.direct_messages)
    assert slack.list_bot_messages(PUBLIC) == []


def test_upload_in_the_modal_stays_private(slack, requester, open_modal, build_pdf, find_document):
    slack.add_file(build_pdf("Old."), "old.pdf", shared=[PUBLIC])
    requester.submit_modal(open_modal(), upload=[file := slack.add_file(POLICY)])
    assert LEAVE_ANSWER in render_as_text(*requester.direct_messages)
    document = find_document(file)
    assert (document.in_review, document.audience, document.channels) == (False, "owner", [])


def test_modal_reports_validation_errors(slack, requester, open_modal):
    view = open_modal()
    assert "No PDF" in render_as_text(view)
    assert requester.submit_modal(view).json["errors"] == {"upload": "Upload a file, or pick one."}
    assert (
        "1 to 50" in requester.submit_modal(view, upload=["F1"], count="0").json["errors"]["count"]
    )


def test_modal_opens_without_a_worker_and_is_acknowledged_first(slack, post_payload):
    acknowledged = threading.Event()
    slack.faults["views.open"].append(lambda handle: acknowledged.wait(20) and handle())
    assert SlackUser(slack, REQUESTER, post_payload).run_command().status_code == 200
    assert slack.views == {}
    acknowledged.set()
    wait_until(lambda: slack.views, 20)
    assert slack.calls == ["views.open"]


def test_faq_last_replaces_its_progress_message_with_the_result(
    slack, post_payload, run_jobs, build_pdf
):
    file = slack.add_file(build_pdf(), "policy.pdf", shared=[PUBLIC])
    requester = SlackUser(slack, REQUESTER, post_payload)
    assert requester.run_command("last").text == "On it…"
    assert slack.calls == []
    run_jobs(queue_names=[QueueName.QUICK])
    (notice,) = requester.direct_messages
    assert "Working on the FAQ" in render_as_text(notice)
    slack.clock_offset_seconds = 3600  # the response_url has expired
    run_jobs()
    assert [message["ts"] for message in requester.direct_messages] == [notice["ts"]]
    assert LEAVE_ANSWER in render_as_text(notice) and "not yet reviewed" in render_as_text(notice)
    assert (slack.files[file]["permalink"], "Page 1, Annual leave") in extract_links(notice)


def test_second_user_can_request_more_entries(slack, requester, colleague, build_pdf):
    slack.add_file(build_pdf(), "policy.pdf", shared=[PUBLIC])
    requester.run_command("last 1")
    colleague.run_command("LAST 3")
    assert "1 entry" in render_as_text(*requester.direct_messages)
    assert "3 entries" in render_as_text(*colleague.direct_messages)


def test_saved_email_gives_an_faq_with_its_links(slack, requester):
    message = EmailMessage()
    message["To"], message["Subject"] = "staff@example.org", "Staff policy"
    linked_policy = POLICY.replace("five days", "[five days](https://example.org/leave)")
    message.set_content(MarkdownIt().render(linked_policy), subtype="html")
    requester.request_faq_by_link(slack.add_file(bytes(message), "policy.eml", shared=[PUBLIC]))
    assert ("https://example.org/leave", "five days") in extract_links(*requester.direct_messages)


def test_file_link_creates_a_preview_and_help_lists_commands(slack, requester):
    requester.request_faq_by_link(slack.add_file(POLICY, shared=[PUBLIC]))
    assert LEAVE_ANSWER in render_as_text(*requester.direct_messages)
    assert "/faq last" in requester.run_command("help").text


def test_shortcut_creates_a_preview_for_each_file_format(slack, requester, colleague, build_pdf):
    sentence = "You can carry over up to five days of annual leave into the next year."
    word_document, docx_buffer = docx.Document(), io.BytesIO()
    word_document.add_paragraph(sentence)
    word_document.save(docx_buffer)
    page = f"<html><h1>Annual leave</h1><p>{sentence}</p></html>"
    files = {
        "a.pdf": build_pdf(),
        "b.docx": docx_buffer.getvalue(),
        "c.html": page,
        "d.txt": sentence,
    }
    requester.run_shortcut(
        colleague.post_message(*map(slack.add_file, files.values(), files, strict=True))
    )
    assert [LEAVE_ANSWER in render_as_text(message) for message in requester.direct_messages] == [
        True
    ] * 4
    assert slack.list_bot_messages(PUBLIC) == []


def test_direct_message_with_a_file_gets_one_preview(slack, requester, send_and_process):
    requester.send_direct_message(slack.add_file(POLICY))
    assert LEAVE_ANSWER in render_as_text(*requester.direct_messages)
    send_and_process(build_event(type="message", channel_type="im", **requester.direct_messages[0]))
    assert len(requester.direct_messages) == 1


def test_mention_gets_its_faq_in_the_files_thread(slack, requester, colleague):
    parent = colleague.post_message(slack.add_file(POLICY))
    for _ in range(3):
        colleague.post_message(text="Noted.", thread_ts=parent["ts"])
    requester.mention_bot(thread_ts=parent["ts"])
    (faq,) = slack.list_bot_messages(PUBLIC)
    assert faq["thread_ts"] == parent["ts"] and LEAVE_ANSWER in render_as_text(faq)
    colleague.mention_bot(thread_ts=parent["ts"])
    assert "already" in colleague.last_private_text and slack.list_bot_messages(PUBLIC) == [faq]

    slack.messages.remove(faq)  # simulates an admin deleting the message
    requester.mention_bot(thread_ts=parent["ts"])
    assert LEAVE_ANSWER in render_as_text(*slack.list_bot_messages(PUBLIC))


@on_both_databases
def test_redelivered_event_is_handled_once(slack, post_payload, run_jobs, service):
    mention = SlackUser(slack, REQUESTER, dict).mention_bot(
        slack.add_file(POLICY), text="in confidence"
    )
    redeliver = partial(post_payload, headers={"X-Slack-Retry-Num": "1"})
    assert [redeliver(mention).status_code, redeliver(mention).status_code] == [200, 200]
    run_jobs()
    calls = list(slack.calls)
    for duplicate in (
        mention,
        build_event(**mention["event"]),
        build_event(**mention["event"] | {"type": "message"}),
    ):
        assert redeliver(duplicate).status_code == 200
    run_jobs()
    assert slack.calls == calls and LEAVE_ANSWER in render_as_text(*slack.list_bot_messages(PUBLIC))
    with service.read() as db:
        assert not any(db.scalars(select(Job.payload)))


@pytest.mark.parametrize("signing", [{"secret": "another"}, {"age": 301}])
def test_invalid_signature_or_expired_timestamp_is_rejected(
    slack, post_payload, service, caplog, signing
):
    caplog.set_level("DEBUG")
    requester = SlackUser(slack, REQUESTER, partial(post_payload, **signing))
    assert requester.run_command("in confidence").status_code == 401
    assert "confidence" not in caplog.text
    with service.read() as db:
        assert not db.scalar(select(Job))


def test_unusual_or_malformed_requests_cause_no_server_error(client, post_payload):
    assert post_payload({"type": "url_verification", "challenge": "abc"}).json == {
        "challenge": "abc"
    }
    assert post_payload(build_event(type="reaction_added")).status_code == 200
    assert post_payload(build_event(type="app_mention")).status_code == 400
    for body in ("{", "[]", "payload=%7B", "payload=1", ""):
        assert client.post("/slack/events", data=body).status_code in (400, 401)


def test_event_that_cannot_be_saved_is_not_acknowledged(slack, post_payload, service):
    with service.engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE jobs")
    assert SlackUser(slack, REQUESTER, post_payload).mention_bot().status_code == 503


def test_socket_mode_works_without_a_route(slack, service, run_jobs, monkeypatch):
    monkeypatch.delenv("SLACK_SIGNING_SECRET")
    monkeypatch.setenv("SLACK_APP_TOKEN", APP_TOKEN)
    service = open_service(Settings())
    assert create_app(service).test_client().post("/slack/events").status_code == 404

    def send_over_socket(payload):
        kind = "slash_commands" if "command" in payload else "events_api"
        kind = "interactive" if "actions" in payload else kind
        socket.send(json.dumps({"type": kind, "envelope_id": kind, "payload": payload}))
        acknowledgement = slack.acknowledgements.get(timeout=20)
        assert acknowledgement["envelope_id"] == kind
        run_jobs()
        return acknowledgement

    requester = SlackUser(slack, REQUESTER, send_over_socket)
    with run_socket_mode(service):
        socket = slack.sockets.get(timeout=20)
        assert "/faq last" in requester.run_command("help")["payload"]["text"]
        requester.mention_bot(slack.add_file(POLICY))
        socket.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        socket = slack.sockets.get(timeout=20)
        requester.click_control(*slack.list_bot_messages(PUBLIC), "source")
    assert "Source of" in requester.last_private_text
