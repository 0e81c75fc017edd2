"""Fetches a channel's message history and converts it to anonymized threads for mining."""

from collections.abc import Iterable, Iterator
from functools import cache

from connectors.contract import build_permanent_error
from connectors.forum_exports.slack import build_slack_threads
from connectors.slack.client import SlackClient, SlackError, SlackJson, suppress_slack_errors
from connectors.slack.fetch import convert_channel_to_file, get_joined_channel
from connectors.slack.permissions import is_channel_member, is_full_member
from connectors.slack.schemas import SlackFile, is_direct_message
from pipeline.mining.types import Thread

# Counts top-level messages only. Slack serves about 50 threads a minute, so fetching this many
# takes at most 100 minutes.
MAX_HISTORY_MESSAGES = 5_000
PROFILE_NAME_FIELDS = ("real_name", "display_name", "first_name", "last_name")


def get_minable_channel(client: SlackClient, user: str, channel: str) -> SlackFile:
    """Return `channel` as a file, or raise `PlatformError` if `user` may not mine it.

    The bot must be a member. The user must be a member too, unless the channel is public and the
    user is a full member of the workspace.
    """
    channel_info = (
        {"is_im": True} if is_direct_message(channel) else get_joined_channel(client, channel)
    )
    if channel_info.get("is_im") or channel_info.get("is_mpim"):
        raise build_permanent_error(
            "I do not mine direct messages. Type `/faq channel` in a channel."
        )
    if not (
        is_channel_member(client, user, channel)
        or (not channel_info.get("is_private") and is_full_member(client, user))
    ):
        raise build_permanent_error("Join this channel first, and try again.")
    return convert_channel_to_file(client, channel_info)


def check_history_scope(client: SlackClient, channel: str) -> None:
    """Raise `PlatformError` if the token lacks the scope to read the history of `channel`."""
    try:
        client.call_method("conversations.history", channel=channel, limit=1)
    except SlackError as error:
        if error.code != "missing_scope":
            raise
        raise build_permanent_error(
            f"To read this channel's history I need the optional permission {error.needed_scope}. "
            "An admin can add it at api.slack.com/apps, under OAuth & Permissions > Bot Token "
            "Scopes, and reinstall the app. Or upload a workspace export on the review page."
        ) from None


def iterate_conversations(
    client: SlackClient, channel: str, latest_ts: str
) -> Iterator[list[SlackJson]]:
    """Yield each message before `latest_ts` together with its replies, newest first.

    Callers resume with a timestamp, because pagination cursors expire.
    """
    for message in client.iterate_results(
        "conversations.history", "messages", channel=channel, latest=latest_ts
    ):
        replies: list[SlackJson] = []
        if message.get("reply_count"):
            with suppress_slack_errors("thread_not_found"):  # deleted since the listing
                thread_arguments: SlackJson = {"channel": channel, "ts": message["ts"]}
                replies += client.iterate_results(
                    "conversations.replies", "messages", **thread_arguments
                )
        yield [message, *(reply for reply in replies if reply["ts"] != message["ts"])]


def build_channel_threads(
    client: SlackClient, channel: str, messages: Iterable[SlackJson]
) -> Iterator[Thread]:
    """Convert `messages` to threads, redacting the names of all workspace users."""
    users = (
        member
        for member in client.iterate_results("users.list", "members", limit=1000)
        if not member.get("is_bot")
    )
    names = [name for user_info in users for name in list_user_names(user_info) if name]

    @cache
    def is_public_channel(channel_id: str) -> bool:
        with suppress_slack_errors("channel_not_found", "missing_scope", "access_denied"):
            channel_info = client.call_method("conversations.info", channel=channel_id)["channel"]
            return channel_info.get("is_private") is False and not channel_info.get("is_im")
        return False

    return build_slack_threads(
        messages, channel, names, client.call_method("auth.test").get("url", ""), is_public_channel
    )


def list_user_names(user_info: SlackJson) -> list[str | None]:
    profile = user_info.get("profile") or {}
    return [
        user_info.get("name"),
        user_info.get("real_name"),
        *map(profile.get, PROFILE_NAME_FIELDS),
    ]
