from datetime import timedelta

import pytest
from sqlalchemy import select
from werkzeug import Response
from werkzeug.utils import redirect

from connectors.slack.client import SlackClient
from pipeline.readers.errors import MAX_FILE_BYTES
from plugin.store.base import get_utc_now
from plugin.store.jobs import Job, JobStatus
from tests.connectors.slack.block_kit import render_as_text
from tests.connectors.slack.mock_user import SlackUser
from tests.connectors.slack.mock_workspace import (
    CHANNEL_WITHOUT_BOT,
    PUBLIC,
    REQUESTER,
    lose_response,
    respond_unavailable,
    serve_mock_workspace,
)
from tests.servers import wait_until
from tests.service import POLICY

FRENCH_TEXT = (
    "Vous devez présenter vos notes de frais dans les trente jours qui suivent la dépense. "
    "Elles sont remboursées avec votre salaire, après accord de votre responsable. "
) * 4


@pytest.mark.parametrize(
    ("text", "channel", "expected_reply"),
    [
        ("last", CHANNEL_WITHOUT_BOT, "/invite @faqgen"),
        ("last", PUBLIC, "no PDF here"),
        ("last many", PUBLIC, "from 1 to 50"),
        ("https://example.org/policy.pdf", PUBLIC, "/faq help"),
        ("https://acme.slack.com/files/U1/F0/gone.pdf", PUBLIC, "cannot find that file"),
    ],
)
def test_command_without_a_usable_file_replies_with_a_remedy(
    requester, text, channel, expected_reply
):
    requester.run_command(text, channel)
    assert expected_reply in requester.last_private_text


def test_message_without_a_file_gets_a_private_error(slack, requester):
    requester.run_shortcut(requester.post_message(text="Hello"))
    assert "has no file" in requester.last_private_text
    for action in (requester.mention_bot, requester.send_direct_message):
        slack.messages.clear()
        action(text="Make an FAQ, please")
        assert "found no file" in requester.last_private_text
        assert slack.list_bot_messages(PUBLIC) == []


@pytest.mark.parametrize(
    ("content", "fields", "expected_reply"),
    [
        (FRENCH_TEXT, {}, "English"),
        ("# A title without text", {}, "Nothing found"),
        (POLICY, {"size": MAX_FILE_BYTES + 1}, "over 50 MB"),
        (POLICY, {"is_external": True}, "outside Slack"),
        ("x", {"name": "cat.png"}, "cannot read cat.png"),
    ],
    ids=range(5),
)
def test_unusable_file_gets_an_explanation(slack, requester, content, fields, expected_reply):
    requester.send_direct_message(slack.add_file(content, **fields))
    assert expected_reply in render_as_text(*requester.direct_messages)


def test_password_error_replaces_the_progress_message(slack, requester, build_pdf):
    requester.mention_bot(slack.add_file(build_pdf(encrypt="secret"), "locked.pdf"))
    assert "locked.pdf needs a password" in render_as_text(*slack.list_bot_messages(PUBLIC))


def test_download_stops_at_the_size_limit_regardless_of_the_declared_size(slack, requester):
    def generate_endless_body():
        while True:
            yield bytes(2**20)

    slack.faults["download"].append(lambda _: Response(generate_endless_body()))
    requester.send_direct_message(slack.add_file(POLICY))
    assert "over 50 MB" in requester.last_private_text


@pytest.mark.parametrize("name", ["policy.pdf", "policy.html"])
def test_login_page_is_not_accepted_as_file_content(slack, requester, find_document, name):
    slack.faults["download"].append(lambda _: redirect("/login"))
    requester.send_direct_message(file := slack.add_file(POLICY, name))
    assert "files:read" in requester.last_private_text and find_document(file) is None


def test_missing_scope_is_named(slack, requester):
    slack.scopes.remove("files:read")
    requester.run_command("last")
    assert "permission files:read" in requester.last_private_text


def test_no_other_host_is_called(slack, requester):
    with serve_mock_workspace() as other_workspace:
        requester.send_direct_message(
            slack.add_file(POLICY, url_private_download=f"{other_workspace.url}/files-pri/F1")
        )
        assert "outside Slack" in requester.last_private_text
        slack.faults["download"].append(lambda _: redirect(f"{other_workspace.url}/files-pri/F1"))
        requester.send_direct_message(slack.add_file(POLICY))
        assert "outside Slack" in requester.last_private_text
        slack.faults["files.list"].append(
            lambda _: redirect(f"{other_workspace.url}/api/files.list")
        )
        requester.run_command(
            "last", response_url=other_workspace.create_response_url(PUBLIC, REQUESTER)
        )
        assert "FAQGEN_SLACK_API_URL" in requester.last_private_text
        assert other_workspace.calls == []


def test_slack_hosts_are_distinguished_from_similar_hosts():
    is_slack_url = SlackClient("https://slack.com/api/", "").is_slack_url
    assert is_slack_url("https://files.slack.com/a")
    assert is_slack_url("https://hooks.slack.com:443/a")
    hosts = (
        "notslack.com",
        "slack.com.example.org",
        "slack.com@example.org",
        "slack.com:8443",
        "[",
    )
    assert not any(is_slack_url(f"https://{host}/a") for host in hosts)
    assert not is_slack_url("http://files.slack.com/a")


def test_rate_limited_post_is_retried_after_the_delay(slack, requester, service, run_jobs):
    rate_limit_response = Response(status=429, headers={"Retry-After": "600"})
    slack.faults["chat.postMessage"].append(lambda _: rate_limit_response)
    requester.mention_bot(slack.add_file(POLICY))
    with service.read() as db:
        (retry_time,) = db.scalars(select(Job.run_after).filter_by(status=JobStatus.QUEUED))
    assert retry_time > get_utc_now() + timedelta(seconds=300)
    assert slack.list_bot_messages(PUBLIC) == []
    run_jobs(include_retries=True)
    assert "five days" in render_as_text(*slack.list_bot_messages(PUBLIC))


@pytest.mark.parametrize("action_name", ["mention_bot", "send_direct_message"])
def test_post_with_a_lost_response_is_not_duplicated(slack, requester, run_jobs, action_name):
    slack.faults["chat.postMessage"].append(lose_response)
    getattr(requester, action_name)(slack.add_file(POLICY))
    run_jobs(include_retries=True)
    (faq,) = slack.list_bot_messages(PUBLIC) + requester.direct_messages
    assert "five days" in render_as_text(faq)


def test_persistent_outage_is_reported_after_the_response_url_expires(slack, requester, run_jobs):
    slack.faults["download"] += [respond_unavailable] * 20
    requester.request_faq_by_link(slack.add_file(POLICY), CHANNEL_WITHOUT_BOT)
    slack.clock_offset_seconds = 3600
    run_jobs(include_retries=True)
    assert "Try again later" in render_as_text(*requester.direct_messages)


def test_permanently_failed_job_clears_its_payload(slack, requester, service, run_jobs):
    slack.faults["respond"] += [respond_unavailable] * 20
    requester.run_command("in confidence")
    run_jobs(include_retries=True)
    with service.read() as db:
        jobs = dict(db.execute(select(Job.status, Job.payload).filter_by(kind="slack")).all())
    assert jobs == {JobStatus.DONE: {}, JobStatus.FAILED: {}}


def test_rejected_post_is_reported_to_the_requester_once(slack, requester):
    slack.channels[PUBLIC]["is_archived"] = True
    requester.mention_bot(slack.add_file(POLICY))
    assert "archived" in render_as_text(*requester.direct_messages)


def test_expired_modal_trigger_is_reported(slack, post_payload, run_jobs):
    def post_after_trigger_expiry(payload):
        slack.clock_offset_seconds = 4
        post_payload(payload)

    requester = SlackUser(slack, REQUESTER, post_after_trigger_expiry)
    requester.run_command()
    assert "could not open the form" in wait_until(
        lambda: run_jobs() or requester.last_private_text, 20, ignored_errors=IndexError
    )
