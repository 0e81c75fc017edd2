"""Tests of rendering an answer as Slack messages."""

from datetime import date

from connectors.slack.render_answers import render_answer_messages
from connectors.slack.schemas import ReplyAudience, SlackQuery
from pipeline.faq import Citation
from pipeline.qa.types import Answer, AnswerSource, CitedAnswerPart, TrustLevel
from tests.connectors.slack.block_kit import (
    check_message,
    extract_mentions,
    render_as_text,
)
from tests.connectors.slack.mock_workspace import (
    PUBLIC,
    REQUESTER,
)


def test_long_answer_is_escaped_and_split_within_limits():
    def build_part(text, day):
        source = AnswerSource(
            "d", "v", "<!channel> *Pay*", "https://x.test/a|b", day, TrustLevel.DOCUMENT
        )
        return CitedAnswerPart(source, text, (Citation(text, 0, len(text), 3, "Pay > <@U1>"),))

    long_text = "Tell <!here> & @everyone. " * 700 + "The end."
    parts = (build_part(long_text, date(2025, 3, 1)), build_part("It is 40.", date(2026, 4, 2)))
    answer = Answer(parts, see_also=parts, has_conflict=True)
    query = SlackQuery("e", "<!here> " * 125, REQUESTER, PUBLIC, True, False, answer)
    messages = render_answer_messages(query, ReplyAudience(REQUESTER, is_member=True), "private")
    for message in messages:
        check_message(message)
        assert extract_mentions(message) == []
    text = "\n".join(map(render_as_text, messages))
    assert "different answers" in text and "The end." in text and "See also" in text
    assert "page 3, Pay › <@U1> · 2 Apr 2026 · Not reviewed\nIt is 40." in text
