"""Authenticates and parses the page events that a CMS sends."""

import json
import time
from base64 import b64decode
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field, ValidationError
from standardwebhooks import Webhook, WebhookVerificationError

from connectors.http import OptionalHttpUrl
from connectors.pages import Content, Event, Gone, Page, Unauthentic, UnreadableEvent

PUBLISH_EVENT_TYPES = ("page.published", "page.updated")
GONE_REASON_BY_EVENT_TYPE = {"page.deleted": "was deleted", "page.unpublished": "was unpublished"}
FILE_NAME_BY_FORMAT = {"html": "page.html", "markdown": "page.md", "text": "page.txt"}
# Accepting a timestamp in the future would make all subsequent events appear outdated.
MAX_CLOCK_SKEW_SECONDS = 300


def coerce_int_to_str(value: object) -> object:
    return str(value) if type(value) is int else value


class EventEnvelope(BaseModel):
    type: str = PUBLISH_EVENT_TYPES[0]
    timestamp: AwareDatetime | None = None


class PageReference(BaseModel):
    id: Annotated[str, BeforeValidator(coerce_int_to_str), Field(min_length=1)]


class FilePayload(BaseModel):
    name: str = Field(min_length=1)
    base64: str


class PagePayload(PageReference):
    title: str = Field(default="", max_length=1000)
    url: OptionalHttpUrl = Field(default="", max_length=2000)
    public: bool = False
    content: str | None = None
    format: Literal["html", "markdown", "text"] = "html"
    file: FilePayload | None = None


def parse_generic_event(
    signer: Webhook, headers: Mapping[str, str], body: bytes, *, has_callback: bool
) -> Event | None:
    """Verify the signature and parse `body`. Return None for an unknown event type."""
    headers = {name.lower(): value for name, value in headers.items()}
    try:
        signer.verify(body, headers, json_parse=False)
    except WebhookVerificationError as error:
        raise Unauthentic(f"{error}. Check the secret and the sender's clock.") from None
    payload = parse_json_object(body)
    try:
        envelope, data = EventEnvelope.model_validate(payload), payload.get("data", payload)
        state: Page | Gone
        if envelope.type in GONE_REASON_BY_EVENT_TYPE:
            state = Gone(GONE_REASON_BY_EVENT_TYPE[envelope.type])
        elif envelope.type in PUBLISH_EVENT_TYPES:
            state = build_page(PagePayload.model_validate(data), has_callback)
        else:
            return None
        page_id = PageReference.model_validate(data).id
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(map(str, first_error["loc"])) or "data"
        reason = first_error["msg"].removeprefix("Value error, ")
        raise UnreadableEvent(f"The field “{field}” is wrong: {reason}.") from None
    return Event(page_id, headers["webhook-id"], state, get_event_time(envelope, headers))


def parse_json_object(body: bytes) -> dict[str, Any]:
    try:
        payload = json.loads(body)
    except ValueError, RecursionError:
        payload = None
    if not isinstance(payload, dict):
        raise UnreadableEvent("The body is not a JSON object.")
    return payload


def get_event_time(envelope: EventEnvelope, headers: Mapping[str, str]) -> float:
    """Return the event's Unix time.

    The body's timestamp is preferred, because the `webhook-timestamp` header changes on each retry.
    """
    if envelope.timestamp is None:
        return float(headers["webhook-timestamp"])
    if (seconds := envelope.timestamp.timestamp()) > time.time() + MAX_CLOCK_SKEW_SECONDS:
        raise UnreadableEvent("The field “timestamp” is in the future. Check its time zone.")
    return seconds


def build_page(payload: PagePayload, has_callback: bool) -> Page:
    target = {"id": payload.id} if has_callback else {}
    return Page(
        payload.id, payload.title, payload.url, decode_content(payload), "", payload.public, target
    )


def decode_content(payload: PagePayload) -> Content:
    if payload.content is not None and payload.file is None:
        # The byte order mark declares the encoding, so the reader does not have to detect it.
        return Content(
            FILE_NAME_BY_FORMAT[payload.format], payload.content.encode("utf-8-sig", "replace")
        )
    if payload.file is None or payload.content is not None:
        raise UnreadableEvent("Send either “content” or “file”.")
    try:
        data = b64decode("".join(payload.file.base64.split()), validate=True)
    except ValueError:
        raise UnreadableEvent("The field “file.base64” is not base64.") from None
    return Content(payload.file.name, data)
