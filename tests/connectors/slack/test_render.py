from dataclasses import asdict, replace

import pytest

from connectors.contract import PlatformError, PostedEntry, Posting, TakesCollections
from connectors.slack.schemas import SlackTarget
from pipeline.faq import Citation, Faq
from tests.connectors.slack.block_kit import (
    extract_links,
    extract_mentions,
    iterate_texts,
    render_as_text,
)
from tests.connectors.slack.mock_workspace import PRIVATE, PUBLIC, REQUESTER
from tests.service import POLICY

TITLE = "Expenses > $500 & trips < 3 days\n(2025)"
URL = "https://acme.slack.com/files/U1/F1/a.pdf"
STEPS = "\n".join(
    f"{n}. Turn valve {n} to the left & wait until its lamp is green." for n in range(1, 61)
)


@pytest.fixture
def environment(slack):
    return slack.environment | {"FAQGEN_SLACK_NOTICE_CHANNEL": "#managers"}


@pytest.fixture
def connector(service):
    return service.platforms["slack"]


def build_entry(number, answer, title=TITLE, question="What is rule {}?"):
    citation = Citation(answer, 0, len(answer), 3, "Travel > Limits")
    faq = Faq(number, question.format(number), answer, "", 1, "", "", None, "", (citation,))
    return PostedEntry(f"e{number}", faq, True, title, URL)


def post_entries(platform, target, entries, receipt=None):
    receipt = dict(receipt or {})
    posting = Posting("p1", target, dict(receipt), TITLE, URL, "done", entries=tuple(entries))
    platform.post(posting, receipt.update)
    return receipt


TARGETS = {
    "public": SlackTarget(PUBLIC, requester=REQUESTER),
    "preview": SlackTarget(PUBLIC, requester=REQUESTER, is_preview=True),
    "without the file": SlackTarget(PUBLIC, requester=REQUESTER, is_file_in_channel=False),
    "collection": SlackTarget(PUBLIC),
}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_long_faq_stays_within_slack_limits(slack, connector, target):
    oversized_entry = build_entry(2, "<&>" * 7000, "&" * 5000, "<" * 5000)
    entries = [
        build_entry(1, STEPS),
        oversized_entry,
        *(build_entry(number, "Yes.") for number in range(3, 51)),
    ]
    post_entries(connector, asdict(target), entries)
    first = render_as_text(slack.list_bot_messages(PUBLIC)[0])
    assert "1. Turn valve 1 " in first and "age 3, Travel › Limits · Shortened" in first
    assert "Show more" in first or "50. What" in render_as_text(slack.list_bot_messages(PUBLIC)[-1])


def test_document_text_is_escaped(slack, connector):
    answers = ["Tell <!channel> and @here at example.org.", "Delete *.log and *.tmp for <@U1>."]
    post_entries(
        connector,
        asdict(TARGETS["preview"]),
        [build_entry(number, answer_text) for number, answer_text in enumerate(answers, 1)],
    )
    (faq,) = slack.list_bot_messages(PUBLIC)
    assert extract_links(faq)[0] == (URL, "Expenses > $500 & trips < 3 days (2025)")
    assert all(answer in render_as_text(faq) for answer in answers) and extract_mentions(faq) == []
    assert [text["type"] for text in iterate_texts(faq) if "*.log" in text["text"]] == [
        "plain_text"
    ]
    assert (faq["unfurl_links"], faq["unfurl_media"]) == ("false", "false")


def test_source_button_shows_all_steps_of_a_long_answer(slack, requester):
    text = f"# <!channel> Pumps\n\n## How do I restart the pump?\n\nTell @here first.\n\n{STEPS}\n"
    requester.mention_bot(slack.add_file(text))
    (faq,) = slack.list_bot_messages(PUBLIC)
    assert "How do I restart the pump?" in render_as_text(faq)
    assert extract_mentions(faq) == [f"<@{REQUESTER}>"]
    requester.click_control(faq, "source")
    assert "valve 1 " in requester.last_private_text and "valve 60 " in requester.last_private_text


def test_show_more_sends_the_remaining_entries_to_any_reader(
    slack, requester, colleague, find_document
):
    rooms = ("library", "canteen", "gym", "post room", "car park")
    extra_sections = "".join(
        f"\n## When does the {room} open?\n\nThe {room} opens at {hour} o'clock on weekdays.\n"
        for hour, room in enumerate(rooms, 6)
    )
    file = slack.add_file(POLICY + extra_sections, shared=[PUBLIC])
    requester.run_command(f"{slack.files[file]['permalink']} 8")
    requester.click_control(requester.direct_messages[-1], "share")
    (faq,) = slack.list_bot_messages(PUBLIC)
    colleague.click_control(faq, "more")
    questions = [entry.question for entry in find_document(file).entries]
    assert [question for question in questions if question in render_as_text(faq)] == questions[:5]
    assert [
        question for question in questions if question in colleague.last_private_text
    ] == questions[5:]


def test_collection_messages_are_added_updated_and_deleted(slack, connector):
    assert isinstance(connector, TakesCollections)
    target = connector.find_target("#General")
    assert connector.find_target(PUBLIC) == target
    entries = [build_entry(number, "Word " * 150, f"Guide {number}") for number in range(1, 21)]
    receipt = post_entries(connector, target.place, entries)
    first, *continuations = slack.list_bot_messages(PUBLIC)
    assert continuations and {message["thread_ts"] for message in continuations} == {first["ts"]}
    assert (URL, "Guide 20") in extract_links(continuations[-1])
    assert "[" not in render_as_text(first)

    slack.calls.clear()
    post_entries(connector, target.place, entries, receipt)
    assert slack.calls == []
    receipt = post_entries(
        connector, target.place, [replace(entries[0], source_title="Manual")], receipt
    )
    assert slack.list_bot_messages(PUBLIC) == [first] and "Manual" in render_as_text(first)
    post_entries(connector, target.place, [], receipt)
    assert slack.list_bot_messages(PUBLIC) == []


@pytest.mark.parametrize("name", ["random", "CBOTLESS", "nowhere", ""])
def test_channel_without_the_bot_is_not_a_valid_target(connector, name):
    with pytest.raises(PlatformError, match="/invite"):
        connector.find_target(name)


def test_notice_is_posted_to_the_notice_channel_with_links(slack, connector):
    connector.post_notice(
        "2 entries are stale, <!channel>.", [(TITLE, "https://faq.example.org/a?b&c")]
    )
    (notice,) = slack.list_bot_messages(PRIVATE)
    assert extract_links(notice) == [("https://faq.example.org/a?b&c", TITLE.replace("\n", " "))]
    assert extract_mentions(notice) == []
