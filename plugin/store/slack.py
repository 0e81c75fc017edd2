"""Tables for answers posted in Slack and for the visibility of Slack files and channels."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from plugin.store.base import Base, Id, Json, get_utc_now


class PostedAnswer(Base):
    """An answer posted in Slack. The row stores no text; that is rendered from the query."""

    __tablename__ = "posted_answers"

    id: Mapped[Id]
    query_id: Mapped[str] = mapped_column(ForeignKey("queries.id", ondelete="CASCADE"), index=True)
    target: Mapped[Json]  # the channel and thread, and the audience there
    remote_state: Mapped[Json] = mapped_column(default=dict)


class SlackVisibility(Base):
    """The last known visibility of a Slack file or a mined channel.

    The ids of the channels where it is shared are in `StoredDocument.channels`.
    """

    __tablename__ = "slack_visibility"

    document_id: Mapped[str] = mapped_column(
        ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True
    )
    public: Mapped[bool] = mapped_column(default=False)
    sent_to_review: Mapped[bool] = mapped_column(default=False)  # the owner submitted it for review
    # The channel was private when its history was fetched.
    was_fetched_private: Mapped[bool] = mapped_column(default=False)
    # The source is in a public channel that the bot has joined.
    is_in_public_channel: Mapped[bool] = mapped_column(default=False)
    checked_at: Mapped[datetime] = mapped_column(default=get_utc_now, index=True)
