"""Sends messages to Slack: private replies, and FAQs and answers that are kept up to date."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from connectors.contract import PlatformError, Posting, Receipt
from connectors.slack.blocks import build_text_message
from connectors.slack.client import SlackClient, SlackError, SlackJson, suppress_slack_errors
from connectors.slack.render import render_faq_messages
from connectors.slack.schemas import SlackRequest, SlackTarget, load_slack_target

# The assumed maximum difference between Slack's clock and the local clock. Request signature
# verification would already fail at a smaller difference.
MAX_CLOCK_SKEW_SECONDS = 600


def send_private_text(client: SlackClient, request: SlackRequest, text: str) -> None:
    send_private_reply(client, request, build_text_message(text))


def send_private_reply(client: SlackClient, request: SlackRequest, message: SlackJson) -> None:
    """Send `message` so that only the requesting user sees it.

    The reply is ephemeral where possible, and otherwise a direct message. A reply through
    `request.response_url` works even if the bot is not a member of the channel.
    """
    if request.thread and post_ephemeral_message(client, request, message):
        return
    if client.post_to_response_url(request.response_url, message) or post_ephemeral_message(
        client, request, message
    ):
        return
    send_direct_message(client, request.user, message)


def post_ephemeral_message(client: SlackClient, request: SlackRequest, message: SlackJson) -> bool:
    """Post `message` in the request's channel for its user only. Return whether that succeeded."""
    if request.channel.startswith(("C", "G")):
        destination = {
            "channel": request.channel,
            "user": request.user,
            "thread_ts": request.thread,
        }
        try:
            client.call_method("chat.postEphemeral", **destination, **message)
        except SlackError as error:
            if not error.permanent:
                raise
        else:
            return True
    return False


def send_direct_message(client: SlackClient, user: str, message: SlackJson) -> None:
    client.call_method("chat.postMessage", channel=open_direct_channel(client, user), **message)


def open_direct_channel(client: SlackClient, user: str) -> str:
    return str(client.call_method("conversations.open", users=user)["channel"]["id"])


def publish_faq(
    client: SlackClient, posting: Posting, save_receipt: Callable[[Receipt], None]
) -> None:
    """Update the target's messages to match `posting`.

    Each permanent error is reported to the requester once. The receipt's `told` key stores the text
    of the last reported error.
    """
    posting = record_initial_result(posting)
    target = load_slack_target(posting)
    publisher = MessagePublisher(client, posting.id, posting.receipt, target, save_receipt)
    try:
        publisher.sync_messages(render_faq_messages(posting, target))
    except PlatformError as error:
        is_new_error = publisher.receipt.get("told") != str(error)
        if error.permanent and target.requester and is_new_error:
            with suppress(PlatformError):
                summary = f"I could not post or update the FAQ of {posting.title or 'a file'}."
                send_direct_message(
                    client, target.requester, build_text_message(f"{summary} {error}")
                )
                publisher.update_receipt(told=str(error))
        raise


def record_initial_result(posting: Posting) -> Posting:
    """Add the target's initial entries to the receipt when generation is first complete.

    `load_slack_target` reads these entry ids from the receipt's `result` key.
    """
    target = load_slack_target(posting)
    if target.initial_entry_ids is not None or posting.status != "done" or not target.requester:
        return posting
    entry_ids = [entry.id for entry in posting.entries]
    result = {
        "first": entry_ids[: target.count],
        "known": entry_ids,
        "warnings": list(posting.warnings),
        "doubted": [entry.id for entry in posting.doubtful],
    }
    return replace(posting, receipt={**posting.receipt, "result": result})


class MessagePublisher:
    """Synchronizes the messages of one target, writing only those whose content changed.

    The receipt's `messages` list has the `ts`, the content `digest` and the request key (`asked`)
    of each posted message. Its `sending` key records a chat.postMessage call in progress.
    """

    def __init__(
        self,
        client: SlackClient,
        posting_id: str,
        receipt: Receipt,
        target: SlackTarget,
        save_receipt: Callable[[Receipt], None],
    ) -> None:
        self.client = client
        self.posting_id = posting_id
        self.target = target
        self.save_receipt = save_receipt
        self.receipt = dict(receipt)
        self.posted_messages: list[SlackJson] = list(receipt.get("messages", ()))

    def update_receipt(self, **changes: object) -> None:
        self.receipt |= {"messages": list(self.posted_messages), **changes}
        self.save_receipt(self.receipt)

    def sync_messages(self, messages: list[SlackJson]) -> None:
        """Post, update and delete messages until the target displays exactly `messages`."""
        if self.receipt.get("sending"):
            self.recover_interrupted_send()
        for index, message in enumerate(messages):
            message["blocks"][0] = message["blocks"][0] | {"block_id": self.build_block_id(index)}
            self.write_message(index, message)
        while len(self.posted_messages) > len(messages):
            with suppress_slack_errors("message_not_found"):
                self.client.call_method(
                    "chat.delete", channel=self.target.channel, ts=self.posted_messages[-1]["ts"]
                )
            self.posted_messages.pop()
            self.update_receipt()
        if not messages:
            self.update_receipt(result={})

    def write_message(self, index: int, message: SlackJson) -> None:
        digest = hashlib.sha256(json.dumps(message, sort_keys=True).encode()).hexdigest()
        state = {"digest": digest, "asked": self.target.request_key}
        if index < len(self.posted_messages):
            previous_state = self.posted_messages[index]
            if previous_state == previous_state | state:
                return
            # A message that a user deleted is posted again only after a new request for the FAQ.
            if (
                self.update_message(previous_state["ts"], message)
                or previous_state["asked"] == self.target.request_key
            ):
                self.posted_messages[index] = previous_state | state
                self.update_receipt()
                return
        self.update_receipt(sending={"index": index, "at": time.time()})
        result = self.client.call_method(
            "chat.postMessage",
            channel=self.target.channel,
            thread_ts=self.get_thread_ts(index),
            **message,
        )
        self.posted_messages[index : index + 1] = [{"ts": result["ts"], **state}]
        self.update_receipt(sending=None, told=None)

    def update_message(self, ts: str, message: SlackJson) -> bool:
        """Update the message at `ts`. Return False if it no longer exists."""
        with suppress_slack_errors("message_not_found"):
            self.client.call_method("chat.update", channel=self.target.channel, ts=ts, **message)
            return True
        return False

    def recover_interrupted_send(self) -> None:
        """Find and record a message that a previous attempt posted without saving its `ts`."""
        index, started_at = self.receipt["sending"]["index"], self.receipt["sending"]["at"]
        thread = self.get_thread_ts(index)
        method = "conversations.replies" if thread else "conversations.history"
        conversation_arguments: SlackJson = {"channel": self.target.channel, "ts": thread}
        try:
            oldest_ts = f"{started_at - MAX_CLOCK_SKEW_SECONDS:.6f}"
            for message in self.client.iterate_results(
                method, "messages", oldest=oldest_ts, **conversation_arguments
            ):
                block_ids = [block.get("block_id") for block in message.get("blocks", ())]
                if message.get("bot_id") and self.build_block_id(index) in block_ids:
                    state = {"ts": message["ts"], "digest": "", "asked": self.target.request_key}
                    self.posted_messages[index : index + 1] = [state]
                    break
        except SlackError as error:
            if not error.permanent:  # if the history is unreadable, accept a possible duplicate
                raise
        self.update_receipt(sending=None)

    def build_block_id(self, index: int) -> str:
        return f"faqgen-{self.posting_id}-{index}"

    def get_thread_ts(self, index: int) -> str:
        """Return the `thread_ts` for message `index`, or "" to post it at the top level.

        If the target is a channel, every message after the first is a reply to the first.
        """
        is_continuation = index and not self.target.is_preview
        return self.target.thread or (self.posted_messages[0]["ts"] if is_continuation else "")
