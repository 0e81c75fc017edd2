"""Authenticates and parses the events that the WordPress plugin, faqgen.php, sends."""

import hmac
import time
from collections.abc import Mapping

from pydantic import BaseModel, Field, ValidationError

from connectors.pages import Event, Unauthentic, UnreadableEvent

MAX_CLOCK_SKEW_SECONDS = 300


class EventPayload(BaseModel):
    id: str = Field(min_length=1)
    post: int = Field(gt=0, lt=2**64)
    type: str
    # Whether the post has or had an FAQ section. A post of any type can display a collection.
    marked: bool = False


def compute_signature(secret: str, message: bytes) -> str:
    return hmac.new(secret.encode(), message, "sha256").hexdigest()


def parse_wordpress_event(
    headers: Mapping[str, str], body: bytes, secret: str, post_types: tuple[str, ...]
) -> Event | None:
    """Verify the signature and timestamp and parse `body`. Return None for an irrelevant post."""
    lowercase_headers = {name.lower(): value for name, value in headers.items()}
    sent_at = lowercase_headers.get("x-faqgen-timestamp", "")
    signature = lowercase_headers.get("x-faqgen-signature", "")
    if not (secret and signature.isascii() and sent_at.isascii() and sent_at.isdigit()):
        raise Unauthentic("The event is not signed.")
    if not hmac.compare_digest(signature, compute_signature(secret, f"{sent_at}.".encode() + body)):
        raise Unauthentic("The signature is wrong. Check FAQGEN_WORDPRESS_WEBHOOK_SECRET.")
    if abs(time.time() - float(sent_at)) > MAX_CLOCK_SKEW_SECONDS:
        raise Unauthentic("The event is over five minutes old. Check both machines' clocks.")
    try:
        event = EventPayload.model_validate_json(body)
    except ValidationError:
        raise UnreadableEvent("The event needs id, post and type. Update the plugin.") from None
    return Event(str(event.post), event.id) if event.marked or event.type in post_types else None
