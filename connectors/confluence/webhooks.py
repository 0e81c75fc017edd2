"""Authenticates and parses Data Center webhooks and Cloud automation requests."""

import hmac
import json
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from connectors.pages import Event, Unauthentic, UnreadableEvent

SIGNATURE_HEADER = "X-Hub-Signature"
SECRET_HEADER = "X-Faqgen-Secret"
PAGE_ID_PATTERN = re.compile(r"[0-9]{1,19}")

_PAGE_EVENT_PATTERN = re.compile(r"(?:page|attachment|label|content)_(?!viewed)\w+")
_PAGE_FIELDS = ("page", "attachedTo", "labeled", "content")
_EXAMPLE_BODY = '{"page": {"id": "123"}}'


def parse_data_center_event(secret: str, headers: Mapping[str, str], body: bytes) -> Event | None:
    """Verify the HMAC signature and parse `body`. Return None unless the event concerns a page."""
    signature = get_header(headers, SIGNATURE_HEADER).lower().removeprefix("sha256=")
    verify_credential(
        signature, hmac.new(secret.encode(), body, sha256).hexdigest(), SIGNATURE_HEADER
    )
    payload = parse_payload(body)
    if payload.get("test"):  # the "Test connection" button
        return None
    event_name = payload.get("event")
    if not isinstance(event_name, str):
        raise UnreadableEvent("There is no 'event' field. Is this a Data Center webhook?")
    # Ignore a label event for a space, because error responses make Confluence suspend the webhook.
    concerns_page = event_name.startswith("page_") or find_page_id(payload)
    if not (_PAGE_EVENT_PATTERN.fullmatch(event_name) and concerns_page):
        return None
    # Events have no id, but a body with a timestamp is unique, so its digest serves as one.
    return Event(
        require_page_id(payload), sha256(body).hexdigest() if "timestamp" in payload else ""
    )


def parse_cloud_event(secret: str, headers: Mapping[str, str], body: bytes) -> Event:
    """Verify the secret header and parse `body`.

    The event has no id, because all requests for one page are identical.
    """
    verify_credential(get_header(headers, SECRET_HEADER), secret, SECRET_HEADER)
    return Event(require_page_id(parse_payload(body)))


def get_header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name.lower()), "")


def verify_credential(actual: str, expected: str, header_name: str) -> None:
    if not (actual and hmac.compare_digest(actual.encode(errors="replace"), expected.encode())):
        raise Unauthentic(
            f"{header_name} is missing, or does not match FAQGEN_CONFLUENCE_WEBHOOK_SECRET."
        )


def parse_payload(body: bytes) -> dict[str, Any]:
    try:
        payload = json.loads(body)
    except ValueError, RecursionError:
        payload = None
    if not isinstance(payload, dict):
        raise UnreadableEvent(f"The body is not a JSON object. Send one like {_EXAMPLE_BODY}.")
    return payload


def find_page_id(payload: dict[str, Any]) -> str | None:
    page = next((payload[field] for field in _PAGE_FIELDS if field in payload), None)
    has_valid_id = isinstance(page, dict) and PAGE_ID_PATTERN.fullmatch(str(page.get("id")))
    return str(int(page["id"])) if page and has_valid_id else None


def require_page_id(payload: dict[str, Any]) -> str:
    if page_id := find_page_id(payload):
        return page_id
    raise UnreadableEvent(f"The body has no numeric page id. Send one like {_EXAMPLE_BODY}.")
