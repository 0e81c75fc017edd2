"""Publishes a collection to platform targets and to its public page."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from connectors.contract import Platform, PlatformError, TakesCollections, Target
from plugin.access.audience import (
    clear_audience_overrides,
    set_public_token,
)
from plugin.access.policy import PUBLIC_PAGE, Destination, build_destination
from plugin.audit_log import SYSTEM_ACTOR, record_collection_event
from plugin.collections.membership import UNKNOWN_DESTINATION_MESSAGE, allow_items
from plugin.collections.queries import (
    filter_restricted_items,
    list_collection_items,
)
from plugin.errors import ConflictError, NotFoundError, RequestError, UnavailableError
from plugin.outbox.deliveries import enqueue_immediate_delivery
from plugin.store.collections import Collection
from plugin.store.deliveries import Delivery
from plugin.store.queries import list_collection_deliveries

MAX_TARGET_NAME_LENGTH = 2_000


class AudienceTooWideError(ConflictError):
    """The destination has a wider audience than some entries, and `widen` was not given."""

    code = "wider_than_source"


def filter_collection_platforms(platforms: Mapping[str, Platform]) -> dict[str, TakesCollections]:
    """Return the platforms to which a collection can be published."""
    return {
        name: platform
        for name, platform in platforms.items()
        if isinstance(platform, TakesCollections)
    }


def resolve_target(platforms: Mapping[str, Platform], platform: str, name: str) -> Target:
    """Look up the target `name` on `platform`. Hold no database lock during this network call."""
    supported_platforms = filter_collection_platforms(platforms)
    if platform not in supported_platforms:
        hint = (
            f"Choose one of {', '.join(supported_platforms)}."
            if supported_platforms
            else "Set one up first."
        )
        raise RequestError(f"No platform of that name takes collections. {hint}")
    if not 0 < len(name.strip()) <= MAX_TARGET_NAME_LENGTH:
        raise RequestError(f"Say where to publish: {supported_platforms[platform].target_hint}.")
    try:
        return supported_platforms[platform].find_target(name.strip())
    except PlatformError as error:
        raise (RequestError if error.permanent else UnavailableError)(str(error)) from None


def publish_collection(
    db: Session,
    collection: Collection,
    platform: str,
    target: Target,
    actor: str,
    *,
    widen: bool | None = None,
) -> Delivery:
    """Add `target` to the collection and enqueue its delivery. See `apply_widen_choice`."""
    key = f"collection:{collection.id}:{target.key}"
    delivery = db.scalar(select(Delivery).filter_by(platform=platform, key=key))
    delivery = delivery or Delivery(platform=platform, key=key)
    if delivery.id and target.public and not delivery.public:
        clear_audience_overrides(db, collection, delivery.id)
    delivery.target, delivery.label, delivery.url = dict(target.place), target.label, target.url
    delivery.collection_id, delivery.public = collection.id, target.public
    delivery.is_unpublishing = False
    db.add(delivery)
    db.flush()
    record_collection_event(db, collection, actor, f"published the collection to {target.label}")
    apply_widen_choice(db, collection, build_destination(delivery), actor, widen)
    enqueue_immediate_delivery(db, delivery)
    return delivery


def has_become_public(platform: TakesCollections, delivery: Delivery) -> bool:
    """Ask the platform whether a target that is recorded as non-public is now public.

    A target recorded as public is not checked. It stays public until it is published to again.
    """
    if delivery.public or delivery.is_retired or not delivery.collection_id:
        return False
    try:
        return platform.find_target(delivery.key.split(":", 2)[2]).public
    except PlatformError as error:
        if error.permanent:  # The target is gone. The publish call reports that.
            return False
        raise


def mark_target_public(db: Session, delivery: Delivery) -> None:
    """Record that the target is public, and clear the overrides granted for its old audience."""
    if delivery.collection_id and not delivery.public:
        collection, delivery.public = db.get_one(Collection, delivery.collection_id), True
        clear_audience_overrides(db, collection, delivery.id)
        record_collection_event(
            db, collection, SYSTEM_ACTOR, f"found that {delivery.label} is now public"
        )


def unpublish_collection(db: Session, collection: Collection, delivery_id: str, actor: str) -> None:
    deliveries = {delivery.id: delivery for delivery in list_collection_deliveries(db, collection)}
    if (delivery := deliveries.get(delivery_id)) is None:
        raise NotFoundError(UNKNOWN_DESTINATION_MESSAGE)
    enqueue_immediate_delivery(db, delivery)
    if not delivery.is_unpublishing:
        delivery.is_unpublishing = True
        clear_audience_overrides(db, collection, delivery.id)
        record_collection_event(db, collection, actor, f"took the collection off {delivery.label}")


def set_collection_public_page(
    db: Session, collection: Collection, is_enabled: bool, actor: str, *, widen: bool | None = None
) -> None:
    """Enable or disable the public page. Enabling it always creates a new token and URL."""
    if not set_public_token(collection, is_enabled):
        return
    record_collection_event(
        db, collection, actor, f"turned the public page {'on' if is_enabled else 'off'}"
    )
    if is_enabled:
        apply_widen_choice(db, collection, PUBLIC_PAGE, actor, widen)
    else:
        clear_audience_overrides(db, collection, PUBLIC_PAGE.id)


def apply_widen_choice(
    db: Session, collection: Collection, destination: Destination, actor: str, widen: bool | None
) -> None:
    """Handle the entries whose audience is narrower than that of `destination`.

    If `widen` is True, allow them there. If it is False, leave them hidden. If it is None and there
    are such entries, raise AudienceTooWideError.
    """
    restricted_items = filter_restricted_items(list_collection_items(db, collection), destination)
    if restricted_items and widen is None:
        raise AudienceTooWideError(
            f"More people can read {destination.label} than the source of "
            f"{len(restricted_items)} of the entries, "
            f"such as “{restricted_items[0].entry.question}”. "
            "Choose whether those are shown there or held back."
        )
    if widen:
        allow_items(db, collection, destination, restricted_items, actor)
