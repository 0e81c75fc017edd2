"""Parses a Slack message, from an export or the Web API, and converts its markup to plain text."""

import re
from typing import Annotated

from pydantic import Field

from connectors.forum_exports.export import MAX_POST_LENGTH, ImportLog
from connectors.forum_exports.markup import convert_plain_text
from connectors.forum_exports.records import RecordSchema

USER_MESSAGE_SUBTYPES = ("", "thread_broadcast", "reply_broadcast", "file_share", "me_message")
CHECK_MARK_REACTIONS = (
    "white_check_mark",
    "heavy_check_mark",
    "ballot_box_with_check",
    "check",
    "solved",
)
NON_VOTE_REACTIONS = (
    "-1",
    "thumbsdown",
    "x",
    "eyes",
    "confused",
    "thinking_face",
    "joy",
    "laughing",
)

SlackTimestamp = Annotated[str, Field(pattern=r"^\d{1,10}(\.\d{1,9})?$")]

CONTROL_SEQUENCE = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>")
EMOJI = re.compile(r"(?<![\w:/])(?::(?:[a-z][a-z0-9_+'-]{0,60}|[+-]1|100):)+(?![\w:])")
EMPHASIS = re.compile(
    r"(?<![^\s(\"“*_])([*_])(?![\s*]|\1)([^\n]{1,500}?)(?<!\s)\1(?![^\s.,;:!?)\"”*_])"
)
STRIKETHROUGH = re.compile(r"(?<!\S)~(?![\s/\d])[^~\n]{1,500}(?<!\s)~(?![^\s.,;:!?])")
INLINE_CODE = re.compile(r"(`[^`]+`)")


class SlackReaction(RecordSchema):
    name: str = ""
    count: int = 1
    users: tuple[str, ...] = ()


class SlackProfile(RecordSchema):
    name: str = ""
    real_name: str = ""
    display_name: str = ""

    def list_names(self) -> tuple[str, ...]:
        return self.name, self.real_name, self.display_name


class SlackAttachment(RecordSchema):
    """A forwarded message, a link preview or an app's attachment."""

    text: str = ""
    is_share: bool = False
    channel_id: str = ""
    from_url: str = ""

    def get_source_channel(self) -> str:
        """Return the ID of the channel that a forwarded message is from, or "" if it is unknown."""
        match = re.search(r"/archives/(\w+)/", self.from_url)
        return self.channel_id or (match[1] if match else "")


class SlackMessage(RecordSchema):
    ts: SlackTimestamp
    thread_ts: SlackTimestamp | None = None
    subtype: str = ""
    text: str = ""
    user: str = ""
    bot_id: str = ""
    user_profile: SlackProfile = SlackProfile()
    reactions: tuple[SlackReaction, ...] = ()
    attachments: tuple[SlackAttachment, ...] = ()
    pinned_to: tuple[str, ...] = ()
    message: SlackMessage | None = None  # the edited message, in a "message_changed" event
    original: SlackMessage | None = None
    deleted_ts: SlackTimestamp | None = None

    def is_from_bot(self) -> bool:
        return bool(self.bot_id) or self.subtype == "bot_message" or self.user == "USLACKBOT"

    def is_user_message(self) -> bool:
        """Return whether a person wrote this message, as opposed to a bot or a system event."""
        return self.subtype in USER_MESSAGE_SUBTYPES and not self.is_from_bot()

    def has_check_mark(self) -> bool:
        return any(reaction.name in CHECK_MARK_REACTIONS for reaction in self.reactions)

    def count_votes(self) -> int:
        """Return how many users reacted positively.

        Slack may truncate `SlackReaction.users`, so the largest reaction count is a lower bound.
        """
        vote_reactions = [
            reaction
            for reaction in self.reactions
            if reaction.name.split("::")[0] not in NON_VOTE_REACTIONS
        ]
        user_ids = {user for reaction in vote_reactions for user in reaction.users}
        return max([len(user_ids), *(reaction.count for reaction in vote_reactions)])

    def list_mentioned_users(self) -> list[str]:
        return re.findall(r"<@(\w+)", self.text)


def convert_slack_markup(source: str, import_log: ImportLog) -> str:
    if len(source) <= MAX_POST_LENGTH:
        source = CONTROL_SEQUENCE.sub(expand_control_sequence, source.replace("><@", "> <@"))
    text = convert_plain_text(source, import_log, strip_slack_styles)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def expand_control_sequence(match: re.Match[str]) -> str:
    """Return plain text for a mention, channel reference or link in angle brackets."""
    target, label = match[1], match[2] or ""
    if target.startswith("@"):
        return "@someone"
    if target.startswith("#"):
        return f"#{label}" if label else "another channel"  # Slack omits a private channel's name
    if target.startswith("!subteam"):
        return f"the {label.lstrip('@')} group" if label else "a group"
    if target.startswith("!"):
        return label if target.startswith("!date") else ""  # @here, @channel
    if target.startswith("mailto:"):
        return target.removeprefix("mailto:").partition("?")[0]
    if not label or label == target:
        return target
    return label if label in target or "://" not in target else f"{label} ({target})"


def strip_slack_styles(line: str) -> str:
    segments = INLINE_CODE.split(re.sub(r"^(?:&gt; ?)+", "", line))
    for index in range(0, len(segments), 2):
        segment = STRIKETHROUGH.sub("", EMOJI.sub("", segments[index]))
        segment = EMPHASIS.sub(r"\2", EMPHASIS.sub(r"\2", segment))  # twice for bold italics
        segments[index] = (
            segment if segment == segments[index] else re.sub(r" +([,.!?])(?!\w)", r"\1", segment)
        )
    return "".join(segments)
