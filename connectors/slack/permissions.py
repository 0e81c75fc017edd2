"""Determines which files a Slack user can access, and who can read a reply.

Access is verified with the Slack API, because an id in a request is no proof of permission.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from connectors.contract import build_permanent_error
from connectors.slack.client import SlackClient, SlackJson, suppress_slack_errors
from connectors.slack.fetch import find_file, get_joined_channel, is_public_channel
from connectors.slack.schemas import ReplyAudience, SlackFile, is_direct_message

# A missing file and a hidden file get the same message, so that it reveals no file's existence.
FILE_NOT_FOUND_MESSAGE = (
    "I cannot find that file among those that both you and I can see. If it is in a channel, type "
    "/invite @faqgen there. Otherwise send it to me directly."
)
GUEST_FLAGS = ("is_restricted", "is_ultra_restricted")
NON_MEMBER_FLAGS = (*GUEST_FLAGS, "is_stranger", "deleted")
# The user list is cached, because users.list allows about 20 requests a minute and a channel can
# have thousands of members.
INTERNAL_USER_CACHE_SECONDS = 300
EXTERNAL_CHANNEL_FLAGS = ("is_ext_shared", "is_pending_ext_shared")


def get_visible_file(
    client: SlackClient, user: str, file_id: str, current_channel: str = ""
) -> SlackFile:
    """Return the file if both the bot and `user` can access it, else raise `PlatformError`.

    `current_channel` is a conversation in which Slack has confirmed that the user just acted.
    """
    file = find_file(client, file_id)
    if file and (
        user == file.owner
        or current_channel in file.conversations
        or (file.public_conversations and is_full_member(client, user))
        or any(is_channel_member(client, user, channel) for channel in file.channels)
    ):
        return file
    raise build_permanent_error(FILE_NOT_FOUND_MESSAGE)


def is_full_member(client: SlackClient, user: str) -> bool:
    """Return whether `user` can read all public channels, unlike guests and external users."""
    with suppress_slack_errors("user_not_found", "user_not_visible"):
        return is_workspace_member(client, client.call_method("users.info", user=user)["user"])
    return False


def is_workspace_member(client: SlackClient, user_info: SlackJson) -> bool:
    """Return whether `user_info` describes an active, non-guest user of the bot's workspace.

    On Enterprise Grid a user has several workspaces, and `team_id` may be any one of them.
    """
    team_ids = (
        user_info.get("team_id"),
        *(user_info.get("enterprise_user") or {}).get("teams", ()),
    )
    return not any(map(user_info.get, NON_MEMBER_FLAGS)) and client.team_id in team_ids


def is_workspace_admin(client: SlackClient, user: str) -> bool:
    user_info = client.call_method("users.info", user=user)["user"]
    has_admin_role = bool(user_info.get("is_admin") or user_info.get("is_owner"))
    return has_admin_role and is_workspace_member(client, user_info)


def is_channel_member(client: SlackClient, user: str, channel: str) -> bool:
    with suppress_slack_errors("channel_not_found"):
        return user in client.iterate_results("conversations.members", "members", channel=channel)
    return False


def build_private_audience(client: SlackClient, user: str, channel: str = "") -> ReplyAudience:
    """Return the audience of a reply that only `user` reads.

    Membership of `channel` is checked, because a non-member can run a command in a public channel.
    """
    is_in_channel = (
        bool(channel)
        and not is_direct_message(channel)
        and is_channel_member(client, user, channel)
    )
    return ReplyAudience(user, is_full_member(client, user), channel if is_in_channel else "")


def extend_to_source_channel(
    client: SlackClient, audience: ReplyAudience, source_channels: Sequence[str]
) -> ReplyAudience:
    """Set the private `audience`'s channel to the first of `source_channels` its user can read.

    Return `audience` unchanged if its channel is already a source channel, or if the user can read
    none of them. The user can thus ask about a file from outside the channels that it is shared in.
    """
    for channel in () if audience.channel in source_channels else source_channels:
        if (audience.is_member and is_public_channel(client, channel)) or is_channel_member(
            client, audience.user, channel
        ):
            return replace(audience, channel=channel)
    return audience


def build_channel_audience(
    client: SlackClient, user: str, channel: str, user_list_version: str = ""
) -> ReplyAudience:
    """Return the audience of a reply to `user` that everyone in `channel` reads.

    A new `user_list_version` invalidates the cached list of full members.
    """
    channel_info = get_joined_channel(client, channel)
    user_ids = list(client.iterate_results("conversations.members", "members", channel=channel))
    is_external = any(map(channel_info.get, EXTERNAL_CHANNEL_FLAGS))
    return ReplyAudience(
        user=user,
        is_member=is_full_member(client, user),
        channel=channel if user in user_ids else "",
        is_channel_visible=True,
        has_only_members=not is_external
        and are_internal_users(client, user_ids, user_list_version),
        is_public=not channel_info.get("is_private"),
    )


def are_internal_users(client: SlackClient, user_ids: list[str], user_list_version: str) -> bool:
    internal_user_ids = list_internal_user_ids(
        client, (user_list_version, time.time() // INTERNAL_USER_CACHE_SECONDS)
    )
    return all(
        user_id in internal_user_ids or is_internal_user(client, user_id) for user_id in user_ids
    )


def is_internal_user(client: SlackClient, user: str) -> bool:
    """Return whether `user` is a full member, or is deactivated and therefore reads nothing."""
    with suppress_slack_errors("user_not_found", "user_not_visible"):
        user_info = client.call_method("users.info", user=user)["user"]
        return bool(user_info.get("deleted")) or is_workspace_member(client, user_info)
    return False


@lru_cache(maxsize=1)
def list_internal_user_ids(client: SlackClient, _cache_key: tuple[str, float]) -> frozenset[str]:
    """Return the ids of all internal users. A new `_cache_key` invalidates the cached result."""
    users = client.iterate_results("users.list", "members", limit=1000)
    return frozenset(
        user_info["id"]
        for user_info in users
        if user_info.get("deleted") or is_workspace_member(client, user_info)
    )
