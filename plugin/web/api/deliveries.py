"""API routes to publish and export FAQs, retry deliveries, and review manual edits.

A manual edit is a change that someone made to a published FAQ on the platform itself. The
published API calls it a "hand edit".
"""

from datetime import datetime

from sqlalchemy.orm import Session

from pipeline.rich_text import RichText
from plugin.outbox.deliveries import list_document_deliveries
from plugin.outbox.manual_edits import list_manual_edits
from plugin.publishing.actions import (
    Output,
    OutputKind,
    dismiss_manual_edit,
    list_document_outputs,
    publish_document,
    retry_delivery,
)
from plugin.publishing.exports import FaqExport, export_document
from plugin.store.collections import Collection
from plugin.store.documents import StoredDocument
from plugin.web.api.routing import route
from plugin.web.api.schemas import (
    EXPORT_MEDIA_TYPES,
    DeliveryResponse,
    ExportFormat,
    RequestModel,
    ResponseModel,
    TitledResource,
)
from plugin.web.context import build_public_page_url


class ExportQuery(RequestModel):
    format: ExportFormat = "json"
    drafts: bool = False
    """Include drafts as well as approved entries."""


class DeliveryListResponse(ResponseModel):
    deliveries: list[DeliveryResponse]


class PublishResponse(DeliveryListResponse):
    approved: int


class OutputResponse(ResponseModel):
    kind: OutputKind
    label: str
    platform: str | None
    """Null for a public page."""
    url: str | None
    collection: TitledResource | None
    count: int
    """The number of the document's entries there, or of posted answers that cite it."""
    coming_off: bool
    """Whether the text is still there although its removal is pending or has failed."""


class OutputListResponse(ResponseModel):
    places: list[OutputResponse]


class PublishedEntryResponse(ResponseModel):
    question: str
    answer: str
    answer_html: str


class ManualEditResponse(ResponseModel):
    id: str
    platform: str
    text: str
    """The full text of the FAQ after the manual edit."""
    posted: list[PublishedEntryResponse]
    created_at: datetime


class ManualEditListResponse(ResponseModel):
    hand_edits: list[ManualEditResponse]


@route(
    "POST",
    "/documents/<id:document_id>/publish",
    status=202,
    operation_id="publish",
    tag="publishing",
)
def publish_approved_entries(db: Session, document: StoredDocument) -> PublishResponse:
    """Publish the approved entries to the platform that the document came from.

    An uploaded document has no such platform, so the status is 409.
    """
    approved_count = publish_document(db, document)
    return PublishResponse(
        approved=approved_count, deliveries=list_deliveries(db, document).deliveries
    )


@route("GET", "/documents/<id:document_id>/deliveries", tag="publishing")
def list_deliveries(db: Session, document: StoredDocument) -> DeliveryListResponse:
    """List the targets of a document's FAQ, with the delivery status of each."""
    deliveries = list_document_deliveries(db, document)
    return DeliveryListResponse(
        deliveries=[DeliveryResponse.model_validate(delivery) for delivery in deliveries]
    )


@route(
    "GET", "/documents/<id:document_id>/places", operation_id="list_document_places", tag="places"
)
def list_outputs(db: Session, document: StoredDocument) -> OutputListResponse:
    """List every public page, post, collection target and posted answer that shows its text."""
    return OutputListResponse(
        places=[serialize_output(output) for output in list_document_outputs(db, document)]
    )


@route(
    "GET", "/documents/<id:document_id>/export", media_types=EXPORT_MEDIA_TYPES, tag="publishing"
)
def export_faqs(db: Session, document: StoredDocument, query: ExportQuery) -> FaqExport:
    """Download the approved entries in an output format of `faqgen generate`."""
    return export_document(db, document, query.format, include_drafts=query.drafts)


@route(
    "POST",
    "/deliveries/<id:place_id>/retry",
    status=202,
    operation_id="retry_delivery",
    tag="places",
)
def request_delivery_retry(db: Session, place_id: str) -> DeliveryResponse:
    """Retry a delivery now, or after the delay that the platform requested."""
    return DeliveryResponse.model_validate(retry_delivery(db, place_id))


@route(
    "GET", "/documents/<id:document_id>/hand-edits", operation_id="list_hand_edits", tag="places"
)
def list_document_manual_edits(db: Session, document: StoredDocument) -> ManualEditListResponse:
    """List the manual edits to a document's published FAQ."""
    return serialize_manual_edits(db, document)


@route(
    "GET",
    "/collections/<id:collection_id>/hand-edits",
    operation_id="list_collection_hand_edits",
    tag="places",
)
def list_collection_manual_edits(db: Session, collection: Collection) -> ManualEditListResponse:
    """List the manual edits to a published collection."""
    return serialize_manual_edits(db, collection)


@route(
    "DELETE", "/hand-edits/<id:edit_id>", status=204, operation_id="dismiss_hand_edit", tag="places"
)
def delete_manual_edit(db: Session, edit_id: str, actor: str) -> None:
    """Dismiss a manual edit and erase its text."""
    dismiss_manual_edit(db, edit_id, actor)


def serialize_manual_edits(
    db: Session, owner: StoredDocument | Collection
) -> ManualEditListResponse:
    edits = [
        ManualEditResponse(
            id=edit.id,
            platform=edit.platform,
            text=edit.text or "",  # None only for a dismissed edit, which is not listed
            posted=[
                PublishedEntryResponse(
                    question=text.question,
                    answer=text.answer,
                    answer_html=RichText(text.answer).html,
                )
                for text in edit.posted_texts
            ],
            created_at=edit.created_at,
        )
        for edit in list_manual_edits(db, owner)
    ]
    return ManualEditListResponse(hand_edits=edits)


def serialize_output(output: Output) -> OutputResponse:
    url = build_public_page_url(output.token) if output.token else output.url
    return OutputResponse(
        kind=output.kind,
        label=output.label,
        platform=output.platform,
        url=url or None,
        collection=TitledResource.model_validate(output.collection) if output.collection else None,
        count=output.count,
        coming_off=output.is_being_removed,
    )
