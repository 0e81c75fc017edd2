"""The declarative base class, column types and helpers that all tables share."""

import re
import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

from sqlalchemy import JSON, DateTime, Dialect, Enum, MetaData, Text, TypeDecorator, literal
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import DeclarativeBase, Session, mapped_column

# PostgreSQL rejects NUL, and neither database accepts a lone surrogate.
UNSTORABLE_CHARACTERS = re.compile("[\x00\ud800-\udfff]")

Json = dict[str, Any]


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def generate_id() -> str:
    return secrets.token_hex(8)


class StorableText(TypeDecorator[str]):
    """Text in which each character that a database rejects is replaced with U+FFFD."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and UNSTORABLE_CHARACTERS.sub("\ufffd", value)


class UtcDateTime(TypeDecorator[datetime]):
    """A timezone-aware datetime, stored as naive UTC because SQLite has no time zone support."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


Id = Annotated[str, mapped_column(primary_key=True, default=generate_id)]
SerialId = Annotated[int, mapped_column(primary_key=True)]
CreatedAt = Annotated[datetime, mapped_column(default=get_utc_now)]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        str: StorableText,
        datetime: UtcDateTime,
        Json: JSON,
        list[str]: JSON,
        StrEnum: Enum(
            StrEnum,
            native_enum=False,
            length=20,
            values_callable=lambda members: [member.value for member in members],
        ),
    }


def insert_if_absent(db: Session, table: type[Base], **values: str) -> bool:
    """Insert a row unless its key exists, and return whether it was inserted.

    This is safe when another process inserts the same key concurrently.
    """
    insert = sqlite.insert if db.get_bind().dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).values(values).on_conflict_do_nothing()
    return db.scalar(statement.returning(literal(1))) is not None
