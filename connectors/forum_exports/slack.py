"""Builds threads from Slack messages, read from a workspace export or from the Web API."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any
from unicodedata import normalize
from urllib.parse import quote

from connectors.forum_exports.archive import ExportFile
from connectors.forum_exports.export import SKIP_HIDDEN, SKIP_ORPHANED, ImportLog
from connectors.forum_exports.markup import clean_title
from connectors.forum_exports.records import (
    ExportRecord,
    RecordSchema,
    group_by_thread,
    read_json_records,
    sanitize_web_url,
    validate_record,
)
from connectors.forum_exports.redaction import NameDetector, redact_thread
from connectors.forum_exports.slack_messages import SlackMessage, SlackProfile, convert_slack_markup
from pipeline.lang.en.greetings import CHAT_ACKNOWLEDGEMENT
from pipeline.lang.en.questions import is_channel_question
from pipeline.mining.types import Post, Thread

DAY_FILE_NAME = re.compile(r"\d{4}-\d\d-\d\d\.json")
SKIP_REASON_BY_LISTING = {
    "groups.json": "private channel(s)",
    "dms.json": "direct conversation(s)",
    "mpims.json": "direct conversation(s)",
}

SKIP_FORWARDED = "message(s) forwarded from a conversation that is not known to be public"

EXCHANGE_TIMEOUT_SECONDS = 30 * 60  # the maximum gap between messages of an exchange
# The asker's messages within this time after a question are treated as part of the question.
CONTINUATION_WINDOW_SECONDS = 3 * 60
MAX_EXCHANGE_MESSAGES = 12
MAX_OPEN_EXCHANGES = 10

LEADING_MENTIONS = re.compile(r"^(?:<[@!][^>]*>[,: ]*)*")
ANSWER_OPENER = re.compile(
    r"(?:yes|yep|yeah|no|nope|you(?:'ll| can| need| should| have)|try|use|go to|open|run"
    r"|it(?:['’]s| is) (?:in|on|at|under))\b",
    re.IGNORECASE,
)
# Words that are too common to show that two messages have the same subject.
COMMON_WORDS = {
    *("that", "this", "with", "have", "what", "when", "from", "does", "there", "your", "here"),
    *("anyone", "know", "just", "about", "today", "will", "they", "where", "please"),
}

# A question followed by its replies, whether or not they were posted in a Slack thread.
type Exchange = list[SlackMessage]


class SlackChannel(RecordSchema):
    id: str = ""
    name: str = ""
    is_private: bool = False


class SlackUser(SlackProfile):
    is_bot: bool = False
    profile: SlackProfile = SlackProfile()


class SlackWorkspaceExport:
    """A workspace export, which has a directory per channel and a JSON file per day."""

    def __init__(self, channels_file: ExportFile, files: list[ExportFile]) -> None:
        self.root = channels_file.path.parent
        self.listing_files = {
            file.path.name: file for file in files if file.path.parent == self.root
        }
        self.day_files: dict[PurePosixPath, list[ExportFile]] = defaultdict(list)
        for file in files:
            if DAY_FILE_NAME.fullmatch(file.path.name):
                self.day_files[PurePosixPath(normalize("NFC", str(file.path.parent)))].append(file)

    def read_channels(self, listing: str) -> list[SlackChannel]:
        records = read_json_records(
            [self.listing_files[listing]] if listing in self.listing_files else []
        )
        return [validate_record(SlackChannel, record.fields, record.location) for record in records]

    def read_users(self) -> Iterator[SlackUser]:
        files = [
            self.listing_files[name]
            for name in ("users.json", "org_users.json")
            if name in self.listing_files
        ]
        return (
            validate_record(SlackUser, record.fields, record.location)
            for record in read_json_records(files)
        )

    def pop_day_files(self, channel: SlackChannel) -> list[ExportFile]:
        files_by_name = self.day_files.pop(self.root / channel.name, [])
        return files_by_name or self.day_files.pop(self.root / channel.id, [])

    def read_threads(self, site_url: str, import_log: ImportLog) -> Iterator[Thread]:
        names = NameDetector()
        for user in self.read_users():
            if not user.is_bot:
                names.add_names(*user.list_names(), *user.profile.list_names())
        for listing, skip_reason in SKIP_REASON_BY_LISTING.items():
            for channel in self.read_channels(listing):
                import_log.skip_counts[skip_reason] += 1
                self.pop_day_files(channel)
        channels = self.read_channels("channels.json")
        public_channel_ids = {channel.id for channel in channels if not channel.is_private}
        for channel in channels:
            records = read_json_records(self.pop_day_files(channel))
            if channel.is_private:
                import_log.skip_counts[SKIP_REASON_BY_LISTING["groups.json"]] += 1
                continue
            for thread in read_channel_threads(
                records,
                channel.id or channel.name,
                names,
                site_url,
                import_log,
                public_channel_ids.__contains__,
            ):
                yield replace(thread, tags=(clean_title(channel.name),))
        skip_reason = "folder(s) that channels.json does not list as public"
        import_log.skip_counts[skip_reason] += len(self.day_files)


def build_slack_threads(
    messages: Iterable[Mapping[str, Any]],
    channel: str,
    names: Iterable[str],
    site_url: str,
    is_public_channel: Callable[[str], bool] = lambda channel_id: False,
) -> Iterator[Thread]:
    """Build threads from Web API `messages` and their replies, given in any order.

    `channel` is the channel id, and `names` are the user names to redact. A message that was
    forwarded from another channel is read only if `is_public_channel` accepts that channel's id.
    """
    records = (ExportRecord(dict(message), "in a message") for message in messages)
    base_url = sanitize_web_url(site_url).rstrip("/")
    threads = read_channel_threads(
        records, channel, NameDetector(names), base_url, ImportLog(), is_public_channel
    )
    return (thread for thread in threads if thread.opening.text)


def read_channel_threads(
    records: Iterable[ExportRecord],
    channel: str,
    names: NameDetector,
    site_url: str,
    import_log: ImportLog,
    is_public_channel: Callable[[str], bool],
) -> Iterator[Thread]:
    deleted_timestamps: set[str] = set()

    def include_forwarded_text(message: SlackMessage) -> SlackMessage:
        if not message.attachments:
            return message
        texts = [message.text]
        for attachment in message.attachments:
            if not attachment.is_share or not attachment.text:
                continue
            source_channel = attachment.get_source_channel()
            if source_channel and (source_channel == channel or is_public_channel(source_channel)):
                texts.append(attachment.text)
            else:
                import_log.skip_counts[SKIP_FORWARDED] += 1
        return message.model_copy(
            update={"text": "\n".join(filter(None, texts)), "attachments": ()}
        )

    def iter_items() -> Iterator[tuple[str, float, SlackMessage]]:
        for record in records:
            message = validate_record(SlackMessage, record.fields, record.location)
            if message.subtype == "message_deleted":
                deleted_timestamps.add(message.deleted_ts or (message.original or message).ts)
                continue
            message = include_forwarded_text(message.message or message)
            if not message.is_from_bot():
                names.add_names(*message.user_profile.list_names())
            if message.is_user_message() or message.is_from_bot() or message.subtype == "tombstone":
                yield message.thread_ts or message.ts, float(message.ts), message

    threads = (
        build_exchange(messages, channel, deleted_timestamps, import_log)
        for messages in group_by_thread(iter_items(), import_log)
    )
    for exchange in attach_unthreaded_replies(filter(None, threads)):
        yield redact_thread(build_thread(exchange, channel, site_url, import_log), names)


def build_exchange(
    messages: list[SlackMessage], channel: str, deleted_timestamps: set[str], import_log: ImportLog
) -> Exchange:
    """Return the latest version of each user message in a thread, or [] to skip the thread."""
    first_message, *later_messages = {message.ts: message for message in messages}.values()
    replies = [
        reply
        for reply in later_messages
        if reply.is_user_message() and reply.ts not in deleted_timestamps
    ]
    import_log.skip_counts[SKIP_HIDDEN] += sum(
        reply.ts in deleted_timestamps for reply in later_messages
    )
    if first_message.thread_ts not in (None, first_message.ts):
        import_log.skip_counts[SKIP_ORPHANED] += first_message.is_user_message() + len(replies)
    elif first_message.subtype == "tombstone" or first_message.ts in deleted_timestamps:
        import_log.exclude_thread(f"{channel}/{first_message.ts}", SKIP_HIDDEN)
    elif first_message.is_user_message() or (replies and is_question_message(first_message)):
        # A bot's question is kept if it has replies, because workflows post form submissions.
        return [first_message, *replies]
    return []


def build_thread(exchange: Exchange, channel: str, site_url: str, import_log: ImportLog) -> Thread:
    first_message, *later_messages = exchange

    def build_post(message: SlackMessage) -> Post:
        url = f"{site_url}/archives/{quote(channel, safe='')}/p{message.ts.replace('.', '')}"
        if message.thread_ts not in (None, message.ts):
            url += f"?thread_ts={message.thread_ts}"
        return Post(
            convert_slack_markup(message.text, import_log),
            site_url and url,
            datetime.fromtimestamp(float(message.ts), UTC),
            message.count_votes(),
            endorsed=message.has_check_mark(),
            by_asker=message.user == first_message.user,
        )

    def is_continuation(message: SlackMessage) -> bool:
        is_within_window = (
            float(message.ts) - float(first_message.ts) <= CONTINUATION_WINDOW_SECONDS
        )
        return is_within_window and message.user == first_message.user and not message.thread_ts

    continuations = list(takewhile(is_continuation, later_messages))
    opening_text = "\n".join(message.text for message in (first_message, *continuations))
    opening = build_post(first_message.model_copy(update={"text": opening_text}))
    return Thread(
        f"{channel}/{first_message.ts}",
        "",
        opening,
        tuple(map(build_post, later_messages[len(continuations) :])),
        is_note=bool(first_message.pinned_to) and not is_question_message(first_message),
        collaborators=len({message.user for message in exchange}),
        follow_ups=len(later_messages) - len(continuations),
    )


def is_question_message(message: SlackMessage) -> bool:
    return is_channel_question(LEADING_MENTIONS.sub("", message.text))


def attach_unthreaded_replies(threads: Iterable[Exchange]) -> Iterator[Exchange]:
    """Attach to each question the answers that were posted below it outside a thread.

    `threads` must be ordered oldest first. A standalone message is a thread of length 1.
    """
    open_exchanges: list[Exchange] = []
    for thread in threads:
        first_message = thread[0]
        while open_exchanges and (
            len(open_exchanges) > MAX_OPEN_EXCHANGES
            or compute_gap_seconds(open_exchanges[0], first_message) > EXCHANGE_TIMEOUT_SECONDS
        ):
            yield from finalize_exchange(open_exchanges.pop(0))
        if len(thread) > 1:
            yield thread
        elif exchange := find_continued_exchange(open_exchanges, first_message):
            exchange.append(first_message)
        elif is_question_message(first_message):
            open_exchanges.append(thread)
        else:
            yield thread
    for exchange in open_exchanges:
        yield from finalize_exchange(exchange)


def compute_gap_seconds(exchange: Exchange, message: SlackMessage) -> float:
    return float(message.ts) - float(exchange[-1].ts)


def find_continued_exchange(
    open_exchanges: list[Exchange], message: SlackMessage
) -> Exchange | None:
    """Return the open exchange that `message` continues, or None if there is no clear match."""
    active_exchanges = [
        candidate
        for candidate in open_exchanges
        if compute_gap_seconds(candidate, message) <= EXCHANGE_TIMEOUT_SECONDS
        and not is_exchange_closed(candidate)
    ]
    for exchange in reversed(active_exchanges):
        asker = exchange[0].user
        if message.user == asker:
            is_continuation = (
                exchange[-1].user == asker
                and compute_gap_seconds(exchange, message) <= CONTINUATION_WINDOW_SECONDS
            )
            if not is_question_message(message) and (is_continuation or exchange[-1].user != asker):
                return exchange
        elif asker in message.list_mentioned_users():
            return exchange
    if is_question_message(message) or message.text.startswith(("<@", "<!")):
        return None
    matching_exchanges = (
        active_exchanges
        if len(active_exchanges) == 1
        else [
            candidate for candidate in active_exchanges if has_shared_words(candidate[0], message)
        ]
    )
    return matching_exchanges[0] if len(matching_exchanges) == 1 else None


def is_exchange_closed(exchange: Exchange) -> bool:
    return len(exchange) >= MAX_EXCHANGE_MESSAGES or ends_with_thanks(exchange)


def ends_with_thanks(exchange: Exchange) -> bool:
    asker, last_message = exchange[0].user, exchange[-1]
    is_answered = any(message.user != asker for message in exchange)
    return (
        is_answered
        and last_message.user == asker
        and CHAT_ACKNOWLEDGEMENT.search(last_message.text) is not None
    )


def finalize_exchange(exchange: Exchange) -> Iterator[Exchange]:
    """Yield each unrelated message as its own thread, and then the rest of `exchange`."""
    question, *later_messages = exchange
    related_messages, participants = [question], {question.user}
    if ends_with_thanks(exchange):
        participants.add(
            next(reply.user for reply in reversed(later_messages) if reply.user != question.user)
        )
    for message in later_messages:
        has_answer_opener = ANSWER_OPENER.match(LEADING_MENTIONS.sub("", message.text))
        is_for_asker = question.user in message.list_mentioned_users() or has_answer_opener
        if (
            message.user in participants
            or is_for_asker
            or message.has_check_mark()
            or has_shared_words(question, message)
        ):
            related_messages.append(message)
            participants.add(message.user)
        else:
            yield [message]
    yield related_messages


def has_shared_words(first: SlackMessage, second: SlackMessage) -> bool:
    return bool(extract_word_prefixes(first) & extract_word_prefixes(second))


def extract_word_prefixes(message: SlackMessage) -> set[str]:
    words = re.findall(r"\b(?:[A-Za-z]{4,}|[A-Z]{3})\b", message.text)
    return {word[:5] for word in map(str.lower, words) if word not in COMMON_WORDS}
