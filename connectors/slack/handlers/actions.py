"""Handlers for the buttons, checkboxes and menus of a posted FAQ."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from connectors.contract import PostedEntry, Posting, build_permanent_error
from connectors.slack.backend import DocumentBackend
from connectors.slack.client import SlackClient
from connectors.slack.fetch import get_joined_channel
from connectors.slack.permissions import get_visible_file, is_channel_member
from connectors.slack.publish import send_private_reply, send_private_text
from connectors.slack.render import (
    list_displayed_entries,
    render_entry_page,
    render_source_messages,
)
from connectors.slack.schemas import (
    SlackFile,
    SlackRequest,
    SlackTarget,
    build_public_target_key,
    is_channel_id,
    is_direct_message,
    load_slack_target,
)

FAQ_GONE_MESSAGE = "That FAQ is no longer there. Type `/faq` to make another."


@dataclass(frozen=True)
class ActionContext:
    """An authorized block action, with the FAQ that it applies to."""

    client: SlackClient
    backend: DocumentBackend
    request: SlackRequest
    posting: Posting
    target: SlackTarget
    file: SlackFile | None  # accessible to the user; None for removal actions

    def get_entry(self) -> PostedEntry:
        """Return the displayed entry whose id is the action's value."""
        for entry in list_displayed_entries(self.posting, self.target):
            if entry.id == self.request.value:
                return entry
        raise build_permanent_error("That entry is no longer in the FAQ.")

    def update_target(self, update: Callable[[SlackTarget], SlackTarget]) -> None:
        self.backend.upsert_target(
            self.target.file_id, self.target.key, lambda existing: update(existing or self.target)
        )

    def notify_user(self, text: str) -> None:
        send_private_text(self.client, self.request, text)


def handle_faq_action(client: SlackClient, backend: DocumentBackend, request: SlackRequest) -> None:
    """Check that the user may perform the action, then run its handler."""
    posting = backend.find_posting(request.posting)
    if posting is None or posting.status == "withdrawn":
        raise build_permanent_error(FAQ_GONE_MESSAGE)
    target = load_slack_target(posting)
    is_preview_action = request.kind in PREVIEW_ACTION_HANDLERS
    if target.retracted or not target.requester or (is_preview_action and not target.is_preview):
        raise build_permanent_error(FAQ_GONE_MESSAGE)
    if request.user != target.requester and (
        target.is_preview or request.kind not in READER_ACTION_HANDLERS
    ):
        raise build_permanent_error("Only the person who asked for this FAQ can do that.")
    file = None
    # A removal discloses nothing, and must work even if the user has lost access to the file.
    if request.kind not in REMOVAL_ACTION_HANDLERS:
        current_channel = request.channel if is_direct_message(request.channel) else ""
        file = get_visible_file(client, request.user, target.file_id, current_channel)
    FAQ_ACTION_HANDLERS[request.kind](
        ActionContext(client, backend, request, posting, target, file)
    )


def show_source(action: ActionContext) -> None:
    for message in render_source_messages(action.target, action.get_entry()):
        send_private_reply(action.client, action.request, message)


def show_more_entries(action: ActionContext) -> None:
    start_index = int(action.request.value) if action.request.value.isdecimal() else 0
    send_private_reply(
        action.client, action.request, render_entry_page(action.posting, action.target, start_index)
    )


def record_entry_vote(action: ActionContext) -> None:
    is_helpful = action.request.kind == "helpful"
    action.backend.record_entry_vote(action.get_entry().id, action.request.user, is_helpful)
    action.notify_user(
        f"Thank you. I noted that answer as {'helpful' if is_helpful else 'not helpful'}."
    )


def check_entry(action: ActionContext) -> None:
    entry_id = action.get_entry().id
    action.update_target(lambda existing: existing.check_entry(entry_id))


def hide_entry(action: ActionContext) -> None:
    action.update_target(lambda existing: existing.hide_entries([action.request.value]))


def retract_faq(action: ActionContext) -> None:
    action.update_target(lambda existing: replace(existing, retracted=True))


def select_share_channel(action: ActionContext) -> None:
    action.update_target(lambda existing: replace(existing, share_channel=action.request.value))


def share_faq(action: ActionContext) -> None:
    """Post the checked entries of a preview to the selected channel."""
    assert action.file
    excluded_ids = [
        entry.id
        for entry in list_displayed_entries(action.posting, action.target)
        if not action.target.includes_entry(entry)
    ]
    request = action.request
    preview = action.target.hide_entries([*excluded_ids, *request.unchecked_entry_ids])
    if not (channel := request.value or preview.share_channel):
        raise build_permanent_error("Choose a channel first, beside the button.")
    if (
        is_channel_id(action.file.id)
        and not action.file.public_conversations
        and channel != action.file.id
    ):
        raise build_permanent_error(
            f"{action.file.name} is private, so its FAQ can be shared only there."
        )
    if not is_channel_member(action.client, request.user, channel):
        raise build_permanent_error(
            "You and I must both be in that channel. Type /invite @faqgen there."
        )
    channel_name = get_joined_channel(action.client, channel).get("name", "")
    new_target = SlackTarget(
        channel=channel,
        key=build_public_target_key(channel, "", preview.file_id),
        file_id=preview.file_id,
        requester=request.user,
        request_key=request.key,
        initial_entry_ids=preview.initial_entry_ids,
        known_entry_ids=preview.known_entry_ids,
        low_confidence_entry_ids=preview.low_confidence_entry_ids,
        checked_entry_ids=preview.checked_entry_ids,
        hidden_entry_ids=preview.hidden_entry_ids,
        is_file_in_channel=channel in action.file.conversations,
    )
    if not list_displayed_entries(action.posting, new_target):
        raise build_permanent_error("No entry is ticked. Tick at least one.")

    def update_target(existing: SlackTarget | None) -> SlackTarget:
        if existing is None or existing.retracted:
            return new_target
        if existing.requester != request.user:
            raise build_permanent_error(
                f"Someone else has shared this file's FAQ to #{channel_name} already."
            )
        return new_target.hide_entries(existing.hidden_entry_ids)

    action.backend.upsert_target(new_target.file_id, new_target.key, update_target)
    action.notify_user(
        f"Sharing it to #{channel_name}. You can remove entries there, or retract it."
    )


def send_to_review(action: ActionContext) -> None:
    """Make the document visible to reviewers, and report which entries the user unchecked."""
    assert action.file
    file, target = action.file, action.target
    # Low-confidence entries start unchecked, so their state is not the user's decision.
    initially_unchecked_ids = set(target.low_confidence_entry_ids) - set(target.checked_entry_ids)
    preview = target.hide_entries(set(action.request.unchecked_entry_ids) - initially_unchecked_ids)
    if not (file.public_conversations or file.owner == action.request.user):
        raise build_permanent_error(
            "Only whoever uploaded this private file can send it to review."
        )
    action.backend.send_to_review(file.id, action.request.user, preview.hidden_entry_ids)
    action.update_target(
        lambda existing: replace(existing.hide_entries(preview.hidden_entry_ids), in_review=True)
    )
    action.notify_user(
        "Sent to review. Corrections will appear in this preview, and wherever you share it."
    )


type ActionHandler = Callable[[ActionContext], None]

# The keys are action ids. Messages that are already posted contain them, so do not rename them.
READER_ACTION_HANDLERS: dict[str, ActionHandler] = {
    "source": show_source,
    "more": show_more_entries,
    "helpful": record_entry_vote,
    "unhelpful": record_entry_vote,
}
PREVIEW_ACTION_HANDLERS: dict[str, ActionHandler] = {
    "tick": check_entry,
    "untick": hide_entry,
    "target": select_share_channel,
    "share": share_faq,
    "review": send_to_review,
}
REMOVAL_ACTION_HANDLERS: dict[str, ActionHandler] = {"remove": hide_entry, "retract": retract_faq}
FAQ_ACTION_HANDLERS = READER_ACTION_HANDLERS | PREVIEW_ACTION_HANDLERS | REMOVAL_ACTION_HANDLERS
