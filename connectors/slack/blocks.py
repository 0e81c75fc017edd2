"""Block Kit builders that respect Slack's size limits and escape user and document text."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from connectors.slack.client import SlackJson
from pipeline.markdown_writer import is_allowed_url

# Slack has rejected messages of 11,341 characters in which every block was within its own limit.
MAX_MESSAGE_LENGTH = 8_000
MAX_BLOCK_COUNT = 50
MAX_TEXT_LENGTH = 3_000
MAX_LABEL_LENGTH = 300
MAX_URL_LENGTH = 1_000
# Text that Slack would format. mrkdwn has no escape for it, so labels substitute homoglyphs.
FORMATTING_PATTERN = re.compile(r"`|(?<!\w)([*_~])\S.*?\1(?!\w)|\*.*\*")
FORMATTING_HOMOGLYPHS = str.maketrans("*_~`", "∗＿∼ˋ")


def escape_mrkdwn(text: str) -> str:
    return html.escape(text, quote=False)


def measure_escaped_length(text: str) -> int:
    """Return the length of `text` after mrkdwn and JSON escaping, without the JSON quotes."""
    return len(json.dumps(escape_mrkdwn(text), ensure_ascii=False)) - 2


def take_prefix(text: str, max_length: int) -> str:
    """Return a prefix of `text` that has at most `max_length` characters once escaped.

    The prefix ends at a line break or a space, if one occurs in the second half of the prefix.
    """
    end = min(len(text), max_length)
    while (escaped_length := measure_escaped_length(text[:end])) > max_length:
        end = end * max_length // escaped_length
    if end == len(text):
        return text
    break_offsets = (text.rfind(separator, end // 2, end) for separator in "\n ")
    return text[: next((offset for offset in break_offsets if offset > 0), end)]


def truncate_text(text: str, max_length: int) -> str:
    return (
        text if take_prefix(text, max_length) == text else take_prefix(text, max_length - 1) + "…"
    )


def split_text(text: str, max_length: int) -> Iterator[str]:
    while text := text.strip():
        yield (segment := take_prefix(text, max_length))
        text = text[len(segment) :]


def format_label(text: str) -> str:
    """Return `text` as a single, truncated line of mrkdwn that triggers no formatting."""
    line = " ".join(text.split())
    line = line.translate(FORMATTING_HOMOGLYPHS) if FORMATTING_PATTERN.search(line) else line
    return escape_mrkdwn(truncate_text(line, MAX_LABEL_LENGTH))


def format_link(url: str, text: str) -> str:
    """Return a mrkdwn link, or only the label if `url` is too long or is not allowed."""
    escaped_url = escape_mrkdwn(quote(url, safe="%/:?#[]@!$&'()*+,;="))
    is_linkable = is_allowed_url(escaped_url) and len(escaped_url) <= MAX_URL_LENGTH
    return f"<{escaped_url}|{format_label(text)}>" if is_linkable else format_label(text)


def build_plain_text(text: str) -> SlackJson:
    return {"type": "plain_text", "text": text, "emoji": False}


def build_mrkdwn_text(text: str) -> SlackJson:
    # Without `verbatim`, Slack turns a plain @here into a mention and a plain URL into a link.
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def build_section(text: str) -> SlackJson:
    return {"type": "section", "text": build_mrkdwn_text(text)}


def build_literal_section(text: str, heading: str = "") -> SlackJson:
    """Return a section that displays `text` verbatim, under `heading`.

    The heading is bold, unless mrkdwn would alter `text` or `heading`: then both are plain text.
    """
    if "*" in heading or FORMATTING_PATTERN.search(f"{heading}\n{text}"):
        return {"type": "section", "text": build_plain_text(f"{heading}\n{text}".strip())}
    bold_heading = f"*{escape_mrkdwn(heading)}*" if heading else ""
    return build_section("\n".join(filter(None, (bold_heading, escape_mrkdwn(text)))))


def build_context(text: str) -> SlackJson:
    return {"type": "context", "elements": [build_mrkdwn_text(text)]}


def build_actions(*elements: SlackJson) -> SlackJson:
    return {"type": "actions", "elements": list(elements)}


def build_button(text: str, action_id: str, value: str, **extra_fields: object) -> SlackJson:
    return {
        "type": "button",
        "text": build_plain_text(text),
        "action_id": action_id,
        "value": value,
        **extra_fields,
    }


def build_option(text: str, value: str) -> SlackJson:
    return {"text": build_plain_text(truncate_text(text, 75)), "value": value}


def paginate_blocks(
    groups: Iterable[list[SlackJson]], reserved_blocks: list[SlackJson]
) -> list[list[list[SlackJson]]]:
    """Distribute `groups` of blocks over as many messages as needed, never splitting a group.

    Each message leaves space for `reserved_blocks`. Return the list of groups for each message.
    """
    pages: list[list[list[SlackJson]]] = []
    blocks: list[SlackJson] = []
    for group in groups:
        blocks = blocks + group
        length = len(
            json.dumps(reserved_blocks + blocks, ensure_ascii=False, separators=(",", ":"))
        )
        if (
            not pages
            or length > MAX_MESSAGE_LENGTH
            or len(reserved_blocks + blocks) > MAX_BLOCK_COUNT
        ):
            pages.append([])
            blocks = group
        pages[-1].append(group)
    return pages


def build_message(summary: str, blocks: list[SlackJson]) -> SlackJson:
    """Return a message payload. Notifications display `summary`."""
    no_parsing_options = {"parse": "none", "unfurl_links": False, "unfurl_media": False}
    # The word joiner prevents Slack from parsing an @name as a mention.
    return {
        "text": format_label(summary).replace("@", "@\u2060"),
        "blocks": blocks,
        **no_parsing_options,
    }


def build_text_message(text: str) -> SlackJson:
    """Return a message with one section. `text` is escaped, since it may contain a file name."""
    return build_message(text, [build_section(escape_mrkdwn(truncate_text(text, MAX_TEXT_LENGTH)))])
