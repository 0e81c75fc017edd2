"""The Alembic environment. The caller supplies the connection through `build_alembic_config`."""

from typing import Literal

from alembic import context
from sqlalchemy import TypeDecorator

from plugin.store.base import Base
from plugin.store.full_text import is_orm_managed


def render_item(kind: str, item: object, _: object) -> str | Literal[False]:
    """Render a TypeDecorator as its underlying SQL type, so migrations import no project code."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_item=render_item,
    include_name=is_orm_managed,
)
context.run_migrations()
