import io
import zipfile
from pathlib import Path

from connectors.forum_exports.reader import read_forum_export
from connectors.forum_exports.slack import build_slack_threads
from tests.connectors.forum_exports.builders import (
    SITE_URL,
    build_zip,
    list_post_texts,
    read_threads,
)


def format_timestamp(minute):
    return f"{1_780_000_000 + 60 * minute}.000100"


def build_message(minute, user, text, thread_minute=None, **fields):
    message = {"type": "message", "ts": format_timestamp(minute), "user": user, "text": text}
    if thread_minute is not None:
        message["thread_ts"] = format_timestamp(thread_minute)
    return message | fields


def build_reactions(**users_by_emoji):
    return [
        {"name": name, "users": users, "count": len(users)}
        for name, users in users_by_emoji.items()
    ]


PRIVATE_MESSAGES = [build_message(0, "U1", "What is the secret plan?")]
WORKSPACE = {
    "export/users.json": [
        {
            "id": "U1",
            "team_id": "T1",
            "name": "bursar",
            "profile": {"real_name": "Bursar Emeritus"},
        },
        {"id": "B1", "name": "vpn", "is_bot": True},
    ],
    "export/channels.json": [{"id": "C1", "name": "help"}],
    "export/groups.json": [{"id": "G1", "name": "board"}],
    "export/dms.json": [{"id": "D1"}],
    "export/board/2026-05-28.json": PRIVATE_MESSAGES,
    "export/D1/2026-05-28.json": PRIVATE_MESSAGES,
    "export/stray/2026-05-28.json": PRIVATE_MESSAGES,
    "__MACOSX/export/._channels.json": "\0",
    "export/help/2026-05-28.json": [
        build_message(0, "U2", "<@U2> has joined the channel", subtype="channel_join"),
        build_message(
            1,
            "U2",
            "<!here> How do I get on the *VPN* :sob:?",
            1,
            reactions=build_reactions(eyes=["U3"]),
        ),
        build_message(2, "B1", "A ticket was opened.", 1, bot_id="B1"),
        build_message(3, "B1", "Build passed", subtype="bot_message"),
        build_message(90, "USLACKBOT", "This message was deleted.", 90, subtype="tombstone"),
        build_message(91, "U1", "A secret reply", 90),
    ],
    "export/help/2026-05-29.json": [
        build_message(1500, "U1", "Tpyo", 1),
        {
            "subtype": "message_changed",
            "ts": format_timestamp(1501),
            "message": build_message(
                1500,
                "U1",
                "<@U2> see <https://wiki.example.com/a_b_c|the guide> &amp; <#C1|help>:\n"
                "```vpn up &gt; log```\nBursar Emeritus or <mailto:it@example.com|it@example.com> "
                "can reset `max_tries`.",
                1,
                reactions=build_reactions(white_check_mark=["U2"], tada=["U2", "U3"]),
            ),
        },
        build_message(1502, "U2", "Thanks <@U1>!", 1, subtype="thread_broadcast"),
    ],
}


def test_only_public_channels_are_read_and_markup_is_converted(tmp_path):
    (thread,), export = read_threads(build_zip(WORKSPACE), SITE_URL)

    assert list_post_texts(thread) == [
        "How do I get on the VPN?",
        "See the guide (https://wiki.example.com/a_b_c) & #help:\n```\nvpn up > log\n```\n"
        "[name removed] or [e-mail address] can reset max_tries.",
        "Thanks!",
    ]
    answer, thanks = thread.replies
    assert (thread.id, thread.tags, thread.opening.votes) == (
        f"C1/{format_timestamp(1)}",
        ("help",),
        0,
    )
    assert (answer.votes, answer.endorsed) == (2, True)
    assert (answer.by_asker, thanks.by_asker) == (False, True)
    assert answer.url == f"{SITE_URL}/archives/C1/p1780090000000100?thread_ts={format_timestamp(1)}"
    assert export.warnings == [
        "Left out 1 private channel.",
        "Left out 1 direct conversation.",
        "Left out 1 hidden or deleted post.",
        "Left out 1 folder that channels.json does not list as public.",
    ]
    zipfile.ZipFile(io.BytesIO(build_zip(WORKSPACE))).extractall(tmp_path)
    assert list(read_forum_export(tmp_path, "export", SITE_URL).threads) == [thread]


def test_only_related_messages_are_attached_to_an_unthreaded_question():
    messages = [
        build_message(0, "U1", "Where do I book a desk?"),
        build_message(1, "U1", "For next week, I mean."),
        build_message(3, "U2", "The facilities portal has a map."),
        build_message(4, "U1", "thanks!"),
        build_message(100, "U1", "Is there a style guide?"),
        build_message(101, "U3", "Lunch has arrived"),
        build_message(200, "U1", "How do I add a printer?"),
        build_message(201, "U2", "Who approves travel?"),
        build_message(202, "U3", "<@U1> Settings, then Devices."),
        build_message(203, "U4", "Your manager approves it."),
        build_message(300, "U1", "Can I park on site?"),
        build_message(400, "U2", "Yes"),
    ]

    threads = build_slack_threads(reversed(messages), "C1", [], "")

    assert sorted(map(list_post_texts, threads)) == [
        ["Can I park on site?"],
        ["How do I add a printer?", "Settings, then Devices."],
        ["Is there a style guide?"],
        ["Lunch has arrived"],
        [
            "Where do I book a desk?\nFor next week, I mean.",
            "The facilities portal has a map.",
            "thanks!",
        ],
        ["Who approves travel?", "Your manager approves it."],
        ["Yes"],
    ]


def test_forwarded_message_is_the_text_of_its_post():
    path = Path(__file__).parents[2] / "fixtures" / "misread" / "25-slack-forwarded.zip"
    texts = [
        text for thread in read_threads(path.read_bytes())[0] for text in list_post_texts(thread)
    ]
    for expected in ("by 12 December", "a £5 deposit", "Where can I print an A3 poster?", "tray 3"):
        assert any(expected in text for text in texts)


def test_link_previews_and_messages_forwarded_from_private_conversations_are_skipped():
    attachments = [
        {"is_share": True, "channel_id": "G1", "text": "Private."},
        {"is_share": True, "text": "Unknown."},
        {"channel_id": "C2", "text": "Preview."},
        {"is_share": True, "from_url": f"{SITE_URL}/archives/C2/p1", "text": "Public."},
        {"is_share": True, "channel_id": "C1", "text": "Same channel."},
    ]
    message = build_message(0, "U1", "See:", attachments=attachments)
    (thread,) = build_slack_threads([message], "C1", [], "", {"C2"}.__contains__)
    assert thread.opening.text.split() == ["See:", "Public.", "Same", "channel."]
