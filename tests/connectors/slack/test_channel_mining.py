import pytest
from sqlalchemy import select
from werkzeug import Response

from plugin.store.forums import RawImport
from tests.connectors.slack.block_kit import extract_links, list_controls, render_as_text
from tests.connectors.slack.mock_workspace import (
    CHANNEL_WITHOUT_BOT,
    COLLEAGUE,
    PRIVATE,
    PUBLIC,
    REQUESTER,
)
from tests.forum import ANSWERED_QUESTIONS

NAME = "Zzyzx Qwertyadmin"


def add_answered_thread(slack, channel, key):
    question, answer = ANSWERED_QUESTIONS[key]
    question_ts = slack.add_message(channel, user=REQUESTER, text=question)["ts"]
    reactions = [{"name": "white_check_mark", "count": 1, "users": [REQUESTER]}]
    reply = slack.add_message(
        channel, user=COLLEAGUE, text=answer, thread_ts=question_ts, reactions=reactions
    )
    slack.add_message(channel, user=REQUESTER, text=f"Thanks {NAME}!", thread_ts=question_ts)
    return f"https://acme.slack.com/archives/{channel}/p{reply['ts'].replace('.', '')}"


def delete_messages(slack, phrase):
    slack.messages[:] = [
        message
        for message in slack.messages
        if message.get("bot_id") or phrase not in message["text"]
    ]


def respond_rate_limited(_):
    return Response(status=429, headers={"Retry-After": "30"})


def respond_normally(handle):
    return handle()


def test_mining_resumes_after_a_rate_limit_and_merges_later_history(
    slack, requester, service, run_jobs, find_document
):
    slack.users[COLLEAGUE]["real_name"] = NAME
    reply_url = add_answered_thread(slack, PUBLIC, "vpn")
    for key in ("password", "backup"):
        add_answered_thread(slack, PUBLIC, key)
    # Each thread spans two result pages, so the rate limit occurs in the second thread.
    slack.faults["conversations.replies"] += [
        respond_normally,
        respond_normally,
        respond_normally,
        respond_rate_limited,
    ]
    requester.run_command("channel")
    run_jobs(include_retries=True)
    assert slack.calls.count("conversations.replies") == 8  # the first thread was not refetched
    preview = requester.direct_messages[-1]
    assert "3 entries" in render_as_text(preview)
    assert any(reply_url in url for url, _ in extract_links(preview))
    assert find_document(PUBLIC).in_review
    with service.read() as db:
        assert not db.scalars(select(RawImport)).all()

    requester.click_control(preview, "share")
    assert "90 days" in render_as_text(*slack.list_bot_messages(PUBLIC))
    original = {entry.id for entry in find_document(PUBLIC).entries}
    delete_messages(slack, "VPN")  # the oldest thread, which Slack's free plan would hide
    delete_messages(slack, "ackups")
    add_answered_thread(slack, PUBLIC, "wifi")
    requester.run_command("channel")
    assert "3 entries" in render_as_text(requester.direct_messages[-1])
    assert "VPN" in render_as_text(requester.direct_messages[-1])
    assert "90 days" not in render_as_text(requester.direct_messages[-1]) + render_as_text(
        *slack.list_bot_messages(PUBLIC)
    )
    assert original < {entry.id for entry in find_document(PUBLIC).entries}


def test_faq_of_a_private_channel_is_restricted_to_that_channel(
    slack, requester, outsider, api_client, find_document
):
    add_answered_thread(slack, PRIVATE, "backup")
    outsider.run_command("channel", PRIVATE)
    assert "Join this channel" in outsider.last_private_text
    requester.run_command("channel", PRIVATE)
    preview = requester.direct_messages[-1]
    buttons = {
        control["action_id"] for block in preview["blocks"] for control in list_controls(block)
    }
    assert "90 days" in render_as_text(preview) and "review" not in buttons
    assert api_client.get("/api/v1/documents").json["total"] == 0

    requester.run_command("ask For how many days are backups kept?", PUBLIC)
    assert "90 days" not in requester.last_private_text
    requester.run_command("ask For how many days are backups kept?", PRIVATE)
    assert "90 days" in requester.last_private_text
    requester.click_control(preview, "target", selected_conversation=PUBLIC)
    requester.click_control(requester.direct_messages[-1], "share")
    assert "can be shared only there" in requester.last_private_text
    assert not slack.list_bot_messages(PUBLIC)

    requester.run_command("channel forget", PRIVATE)
    assert find_document(PRIVATE) is None
    assert "90 days" not in render_as_text(*requester.direct_messages)


def test_faq_is_restricted_when_its_channel_becomes_private(
    slack, requester, outsider, api_client, client, run_visibility_check, find_document
):
    add_answered_thread(slack, PUBLIC, "vpn")
    requester.run_command("channel")
    requester.click_control(requester.direct_messages[-1], "share")
    original = find_document(PUBLIC)
    path, entry = f"/api/v1/documents/{original.id}", original.entries[0]
    api_client.patch(f"/api/v1/faqs/{entry.id}", json={"status": "approved"})
    assert api_client.patch(path, json={"audience": "public"}).status_code == 200
    created_collection = api_client.post("/api/v1/collections", json={"title": "Help"}).json
    collection = f"/api/v1/collections/{created_collection['id']}"
    api_client.post(f"{collection}/faqs", json={"faqs": [entry.id]})
    page = api_client.patch(collection, json={"public_page": True}).json["public_url"]
    (public_faq,) = client.get(f"{page}.json").json["faqs"]
    assert public_faq["citations"][0]["url"].startswith(
        f"https://acme.slack.com/archives/{PUBLIC}/"
    )
    outsider.run_command("channel")

    slack.channels[PUBLIC]["is_private"] = True
    run_visibility_check()
    assert api_client.get(path).status_code == 404 and not client.get(f"{page}.json").json["faqs"]
    assert "VPN" not in render_as_text(*outsider.direct_messages)
    assert "VPN" in render_as_text(*slack.list_bot_messages(PUBLIC))
    outsider.run_command(f"ask {ANSWERED_QUESTIONS['vpn'][0]}", outsider.direct_channel)
    assert "no answer" in outsider.last_private_text
    slack.channels[PUBLIC]["is_private"] = False
    run_visibility_check()
    assert api_client.get(path).json["faqs"][0]["status"] == "approved"

    def make_channel_private(handle):
        slack.channels[PUBLIC]["is_private"] = True
        add_answered_thread(slack, PUBLIC, "backup")
        return handle()

    # The first call checks the scope; the second fetches the history.
    slack.faults["conversations.history"] += [respond_normally, make_channel_private]
    outsider.run_command("channel")
    assert api_client.get(path).status_code == 404
    assert "90 days" not in str(outsider.direct_messages)
    requester.run_command("channel")
    assert "90 days" in render_as_text(requester.direct_messages[-1])

    # The confidential messages are deleted and the channel is made public again.
    delete_messages(slack, "ackups")
    slack.channels[PUBLIC]["is_private"] = False
    run_visibility_check()
    assert api_client.get(path).status_code == 404
    requester.run_command("channel")
    assert "lose its earlier reviews" in requester.last_private_text
    assert find_document(PUBLIC).id == original.id
    for command in ("channel forget", "channel forget reviews"):
        requester.run_command(command)
        assert "I deleted nothing" in requester.last_private_text
    slack.users[REQUESTER]["is_admin"] = True
    requester.run_command("channel forget")
    assert find_document(PUBLIC).entries[0].status == "approved"
    requester.run_command("channel forget reviews")
    requester.run_command("channel")
    requester.run_command("channel forget")
    assert "Ask a reviewer" in requester.last_private_text
    recreated = find_document(PUBLIC)
    assert recreated.in_review and recreated.id != original.id and len(recreated.entries) == 1


@pytest.mark.parametrize(
    ("channel", "remedy"),
    [
        (PUBLIC, "channels:history"),
        (CHANNEL_WITHOUT_BOT, "/invite @faqgen"),
        (f"D{REQUESTER}", "direct messages"),
    ],
)
def test_unminable_channel_gets_an_error_with_a_remedy(
    slack, requester, service, find_document, channel, remedy
):
    slack.scopes.remove("channels:history")
    requester.run_command("channel", channel)
    assert remedy in requester.last_private_text and find_document(channel) is None
    assert "optional channels:history" in service.platforms["slack"].check()
