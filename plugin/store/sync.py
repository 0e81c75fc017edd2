"""Tables for the synchronization state of wiki and CMS pages."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index, UniqueConstraint, and_, select
from sqlalchemy.orm import Mapped, Session, aliased, mapped_column

from plugin.store.base import Base, CreatedAt, Id, Json, insert_if_absent
from plugin.store.documents import Audience, StoredDocument


class StoredSpace(Base):
    """A group of pages that share one audience setting, such as a Confluence space."""

    __tablename__ = "spaces"
    __table_args__ = (UniqueConstraint("platform", "key"),)

    id: Mapped[Id]
    platform: Mapped[str]
    key: Mapped[str]  # empty if the platform has no spaces; the row then covers the whole site
    open: Mapped[bool] = mapped_column(default=False)
    changed_by: Mapped[str | None]
    changed_at: Mapped[datetime | None]
    viewer_groups: Mapped[list[str]] = mapped_column(default=list)  # as of the last sync

    @property
    def audience(self) -> Audience:
        return Audience.ORGANISATION if self.open else Audience.OWNER


class SourcePage(Base):
    """The sync state of one page.

    The row outlives the page and its document, so that a delayed event cannot recreate them.
    """

    __tablename__ = "source_pages"

    platform: Mapped[str] = mapped_column(primary_key=True)
    page_id: Mapped[str] = mapped_column(primary_key=True)
    generation_enabled: Mapped[bool] = mapped_column(default=False)

    etag: Mapped[str] = mapped_column(default="")
    checked_at: Mapped[datetime | None]  # None while a fetch is pending
    digest: Mapped[str] = mapped_column(default="")  # digest of the last stored content
    space_id: Mapped[str | None] = mapped_column(ForeignKey("spaces.id"), index=True)
    # The last audience derived from the platform or the space. A reviewer may have set a different
    # audience on the document since.
    audience: Mapped[Audience] = mapped_column(default=Audience.OWNER)
    # Attachment id -> the etag of the stored file, or an empty string until it is stored.
    attachment_etags: Mapped[Json] = mapped_column(default=dict)

    # For platforms that push page content in the webhook: the time and type of the newest event,
    # and its content until a worker stores it.
    event_time: Mapped[float] = mapped_column(default=0)
    deleted: Mapped[bool] = mapped_column(default=False)
    pending_event: Mapped[Json] = mapped_column(default=dict)
    pending_event_data: Mapped[bytes] = mapped_column(deferred=True, default=b"")


PAGE_DOCUMENT = aliased(StoredDocument)
DOCUMENT_MATCHES_PAGE = and_(
    PAGE_DOCUMENT.source == SourcePage.platform, PAGE_DOCUMENT.source_id == SourcePage.page_id
)


class PageAncestor(Base):
    """Records that `ancestor_id` was an ancestor of `page_id` when the page was last stored.

    The platform cannot list the descendants of a page that has become restricted, so they are
    looked up here.
    """

    __tablename__ = "page_ancestors"
    __table_args__ = (Index(None, "platform", "page_id"),)

    platform: Mapped[str] = mapped_column(primary_key=True)
    ancestor_id: Mapped[str] = mapped_column(primary_key=True)
    page_id: Mapped[str] = mapped_column(primary_key=True)


class SeenEvent(Base):
    """A received webhook event, recorded to deduplicate redeliveries."""

    __tablename__ = "seen_events"

    platform: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)  # event ids have no length limit
    created_at: Mapped[CreatedAt] = mapped_column(index=True)


def lock_space(db: Session, platform: str, key: str) -> StoredSpace:
    """Return the space with a shared lock, creating it if needed.

    The lock blocks changes to the space's audience. Acquire it before locking any of its pages.
    """
    insert_if_absent(db, StoredSpace, platform=platform, key=key)
    statement = select(StoredSpace).filter_by(platform=platform, key=key).with_for_update(read=True)
    return db.scalars(statement.execution_options(populate_existing=True)).one()


def lock_source_page(db: Session, platform: str, page_id: str) -> SourcePage:
    """Lock and return the page's row, creating it if needed. Lock its documents afterwards."""
    insert_if_absent(db, SourcePage, platform=platform, page_id=page_id)
    return db.get_one(SourcePage, (platform, page_id), with_for_update=True, populate_existing=True)
