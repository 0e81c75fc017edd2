"""Reviewer actions on a published FAQ: list its outputs, publish, retry and dismiss an edit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from connectors.slack.connector import SlackConnector
from plugin.access.policy import (
    PUBLIC_PAGE,
    Destination,
    build_destination,
    get_public_token,
    get_reviewable_document,
    list_publishable_entries,
)
from plugin.collections.queries import (
    CollectionItem,
    filter_visible_items,
    list_collection_items,
    list_destinations,
)
from plugin.errors import ConflictError, NotFoundError
from plugin.outbox.deliveries import (
    enqueue_immediate_delivery,
    list_document_deliveries,
    list_posted_answers,
    lock_delivery,
)
from plugin.outbox.manual_edits import record_manual_edit_event
from plugin.store.collections import Collection
from plugin.store.deliveries import Delivery, ManualEdit, PostedText
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry
from plugin.store.queries import get_collection, list_attachments, list_document_collections


class OutputKind(StrEnum):
    PUBLIC_PAGE = "public_page"
    POST = "post"
    COLLECTION = "collection"
    ANSWERS = "answers"


@dataclass(frozen=True)
class Output:
    """One location outside the review page that shows text of a document."""

    kind: OutputKind
    label: str
    count: int  # The number of the document's entries there, or of answers that cite it.
    platform: str | None = None  # None for a public page.
    url: str = ""
    token: str | None = None  # The token in the URL of a public page.
    collection: Collection | None = None
    is_being_removed: bool = False  # The text is still shown; its removal is pending or failed.


def list_document_outputs(db: Session, document: StoredDocument) -> list[Output]:
    """Return every output that shows text of `document`, or is about to."""
    outputs = []
    if token := get_public_token(document):
        entry_count = len(list_publishable_entries(db, document))
        outputs.append(Output(OutputKind.PUBLIC_PAGE, PUBLIC_PAGE.label, entry_count, token=token))
    return [
        *outputs,
        *iter_post_outputs(db, document),
        *iter_collection_outputs(db, document),
        *iter_answer_outputs(db, document),
    ]


def iter_post_outputs(db: Session, document: StoredDocument) -> Iterator[Output]:
    """Yield the document's own posts, and the posts that still hold entries due for removal.

    Posts are found through `PostedText`, because their delivery may be detached from `document`.
    """
    statement = (
        select(Delivery, func.count())
        .join(PostedText, PostedText.delivery_id == Delivery.id)
        .join(Entry, Entry.id == PostedText.entry_id)
        .where(Entry.document_id == document.id)
    )
    for delivery, entry_count in db.execute(statement.group_by(Delivery.id).order_by(Delivery.id)):
        collection = db.get(Collection, delivery.collection_id) if delivery.collection_id else None
        if collection is None and not delivery.target.get("retracted"):
            yield Output(
                OutputKind.POST,
                describe_post_target(delivery),
                entry_count,
                delivery.platform,
                is_being_removed=delivery.is_orphan or not document.is_publishable,
            )
        elif collection and (
            delivery.is_unpublishing
            or not count_visible_items(
                list_collection_items(db, collection), document, build_destination(delivery)
            )
        ):
            yield build_collection_output(collection, delivery, entry_count, is_being_removed=True)


def describe_post_target(delivery: Delivery) -> str:
    if delivery.target.get("is_preview"):
        return "a private preview"
    if channel := delivery.target.get("channel"):
        return delivery.label or f"the channel {channel}"
    return delivery.label or "its source page"


def iter_collection_outputs(db: Session, document: StoredDocument) -> Iterator[Output]:
    """Yield each destination of a collection at which an entry of `document` is allowed."""
    for collection in list_document_collections(db, document):
        items = list_collection_items(db, collection)
        for destination in list_destinations(db, collection):
            if not (entry_count := count_visible_items(items, document, destination)):
                continue
            if destination == PUBLIC_PAGE:
                yield Output(
                    OutputKind.COLLECTION,
                    PUBLIC_PAGE.label,
                    entry_count,
                    token=get_public_token(collection),
                    collection=collection,
                )
            else:
                delivery = db.get_one(Delivery, destination.id)
                yield build_collection_output(collection, delivery, entry_count)


def count_visible_items(
    items: list[CollectionItem], document: StoredDocument, destination: Destination
) -> int:
    return sum(item.document is document for item in filter_visible_items(items, destination))


def build_collection_output(
    collection: Collection, delivery: Delivery, entry_count: int, *, is_being_removed: bool = False
) -> Output:
    return Output(
        OutputKind.COLLECTION,
        delivery.label,
        entry_count,
        delivery.platform,
        delivery.url,
        collection=collection,
        is_being_removed=is_being_removed,
    )


def iter_answer_outputs(db: Session, document: StoredDocument) -> Iterator[Output]:
    """Yield the Slack answers that cite `document`, by channel. No private channel is named."""
    count_by_label = Counter(
        f"the channel {answer.target['channel']}"
        if answer.target["audience"]["is_public"]
        else "private conversations"
        for answer in list_posted_answers(db, document)
        if answer.remote_state.get("messages")
        # Without `document_ids`, the message is assumed to show every cited document.
        and document.id in answer.remote_state.get("document_ids", [document.id])
    )
    for label, answer_count in sorted(count_by_label.items()):
        yield Output(OutputKind.ANSWERS, label, answer_count, SlackConnector.name)


def retry_delivery(db: Session, delivery_id: str) -> Delivery:
    """Enqueue a delivery now, even if its document or collection has been deleted."""
    delivery = lock_delivery(db, delivery_id)
    if delivery is None:
        raise NotFoundError("There is nothing left to post or take down there.")
    if delivery.document_id:
        get_reviewable_document(db, delivery.document_id)
    enqueue_immediate_delivery(db, delivery, is_forced=True)
    return delivery


def dismiss_manual_edit(db: Session, edit_id: str, actor: str) -> ManualEdit:
    """Erase the edit's text. Its digest is kept, so that the same edit is not reported again."""
    edit = db.get(ManualEdit, edit_id)
    if edit and edit.document_id:
        get_reviewable_document(db, edit.document_id)
    elif edit and edit.collection_id:
        get_collection(db, edit.collection_id)
    else:
        raise NotFoundError("There is no such hand edit. Its document may have been deleted.")
    if edit.text is not None:
        edit.text = None
        db.execute(delete(PostedText).filter_by(manual_edit_id=edit.id))
        record_manual_edit_event(db, edit, actor, "dismissed a hand edit")
    return edit


def publish_document(db: Session, document: StoredDocument) -> int:
    """Enqueue every delivery now, including failed ones. Return the number of approved entries."""
    if not list_document_deliveries(db, document):
        raise ConflictError(
            "This document came from no page or channel to post back to. "
            "Export its FAQ, or turn on its public page."
        )
    if not document.is_publishable:
        raise ConflictError(
            "The document's source is withdrawn or unreadable, so nothing is posted."
        )
    for delivery in list_document_deliveries(db, document):
        enqueue_immediate_delivery(db, delivery, is_forced=True)
    return sum(
        len(list_publishable_entries(db, source))
        for source in (document, *list_attachments(db, document))
    )
