"""Tests of Slack API behavior that does not occur in a typical small workspace."""

import json

import pytest
from werkzeug import Response

from connectors.contract import PlatformError
from connectors.slack.client import SlackClient
from connectors.slack.fetch import find_thread_file_ids, list_recent_pdfs
from connectors.slack.history import get_minable_channel
from connectors.slack.permissions import build_channel_audience, is_full_member
from tests.connectors.slack.mock_api import BOT
from tests.connectors.slack.mock_user import build_event
from tests.connectors.slack.mock_workspace import COLLEAGUE, PUBLIC, REQUESTER, TOKEN


@pytest.fixture
def slack_client(slack):
    return SlackClient(f"{slack.url}/api/", TOKEN)


@pytest.fixture
def environment(slack):
    """Add the two variables that make Bolt enable its OAuth mode."""
    return slack.environment | {"SLACK_CLIENT_ID": "1.2", "SLACK_CLIENT_SECRET": "unused"}


def test_oauth_credentials_in_the_environment_are_ignored(post_payload, slack):
    assert post_payload(build_event(type="file_deleted", file_id="F1")).status_code == 200
    assert slack.calls == []


def test_newest_pdf_is_found_across_result_pages(slack, slack_client):
    ids = [slack.add_file("%PDF-", "policy.pdf", shared=[PUBLIC]) for _ in range(201)]
    assert list_recent_pdfs(slack_client, PUBLIC)[0]["id"] == ids[-1]


def test_enterprise_grid_membership_considers_all_workspaces_of_a_user(slack, slack_client):
    slack.users[REQUESTER] = {"team_id": "T2", "enterprise_user": {"teams": ["T2", "T1"]}}
    slack.users[COLLEAGUE] = {"team_id": "T2", "enterprise_user": {"teams": ["T2"]}}
    assert is_full_member(slack_client, REQUESTER) and not is_full_member(slack_client, COLLEAGUE)


def test_manifest_scopes_cover_group_direct_messages(slack, slack_client):
    group = {"name": "mpdm", "is_private": True, "is_mpim": True, "members": [BOT, REQUESTER]}
    slack.channels["CGROUP"] = group
    ts = slack.add_message("CGROUP", user=REQUESTER, files=[{"id": "F1"}])["ts"]
    audience = build_channel_audience(slack_client, REQUESTER, "CGROUP")
    assert (audience.channel, audience.is_public) == ("CGROUP", False)
    assert find_thread_file_ids(slack_client, "CGROUP", ts, ts) == ("F1",)
    with pytest.raises(PlatformError, match="direct messages"):
        get_minable_channel(slack_client, REQUESTER, "CGROUP")


def test_error_codes_map_to_transient_errors_or_permanent_errors_with_a_remedy(slack, slack_client):
    def capture_error(code):
        body = json.dumps({"ok": False, "error": code})
        slack.faults["chat.postMessage"].append(lambda _: Response(body))
        with pytest.raises(PlatformError) as raised:
            slack_client.call_method("chat.postMessage", channel=PUBLIC, text="Hello")
        return raised.value

    assert not (
        capture_error("rate_limited").permanent or capture_error("team_added_to_org").permanent
    )
    read_only_error = capture_error("restricted_action_read_only_channel")
    assert read_only_error.permanent and "may not post" in str(read_only_error)
