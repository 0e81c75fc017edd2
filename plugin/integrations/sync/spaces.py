"""Opens or closes a whole wiki space to the organisation. Only a reviewer can open one."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from plugin.access.audience import set_space_open
from plugin.access.policy import build_closed_filter
from plugin.audit_log import SYSTEM_ACTOR
from plugin.store.base import insert_if_absent
from plugin.store.sync import DOCUMENT_MATCHES_PAGE, PAGE_DOCUMENT, SourcePage, StoredSpace


def list_spaces(db: Session) -> Sequence[tuple[StoredSpace, int, int]]:
    """Return each space with its page count and the count of pages open to the organisation."""
    rows = db.execute(
        select(
            StoredSpace,
            func.count(PAGE_DOCUMENT.id),
            func.count(PAGE_DOCUMENT.id).filter(~build_closed_filter(PAGE_DOCUMENT)),
        )
        .outerjoin(SourcePage, SourcePage.space_id == StoredSpace.id)
        .outerjoin(PAGE_DOCUMENT, DOCUMENT_MATCHES_PAGE & ~PAGE_DOCUMENT.withdrawn)
        .group_by(StoredSpace.id)
        .having((func.count(SourcePage.page_id) > 0) | StoredSpace.changed_at.is_not(None))
        .order_by(StoredSpace.platform, StoredSpace.key)
    )
    return [(space, page_count, open_page_count) for space, page_count, open_page_count in rows]


def update_viewer_groups(
    db: Session, platform: str, space_key: str, viewer_groups: frozenset[str]
) -> None:
    """Store the groups that may view a space, and close the space if any group was removed.

    The platform does not identify the group that contains everyone, so any removed group may be
    that group.
    """
    insert_if_absent(db, StoredSpace, platform=platform, key=space_key)
    space = db.scalars(
        select(StoredSpace).filter_by(platform=platform, key=space_key).with_for_update()
    ).one()
    if not viewer_groups.issuperset(space.viewer_groups):
        set_space_open(db, space.id, False, SYSTEM_ACTOR, ", as a group may no longer view it")
    space.viewer_groups = sorted(viewer_groups)
