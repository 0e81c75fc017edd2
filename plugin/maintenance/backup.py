"""Write a consistent snapshot of the database while the service is running.

A backup is gzipped JSON Lines, in the same format for SQLite and PostgreSQL. It has a header
record, then a table record followed by the rows of each table, then an end record:

{"faqgen_backup": 1, "revision": "0001", "made": "2027-01-01T12:00:00+00:00"}
{"table": "secrets", "columns": ["name", "value"]}
["cookies", "..."]
{"end": true}
"""

import gzip
import json
import os
import secrets
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import IO, Any

from alembic import command
from alembic.util import CommandError
from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    DateTime,
    Engine,
    LargeBinary,
    MetaData,
    Table,
    Text,
    cast,
    create_engine,
    event,
    func,
    null,
    select,
)
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.exc import DBAPIError

from plugin.settings import SetupError
from plugin.store.base import get_utc_now
from plugin.store.engine import (
    build_alembic_config,
    describe_database_error,
    get_database_revision,
    get_sqlite_path,
    truncate_wal,
)
from plugin.store.full_text import is_orm_managed
from plugin.store.jobs import WorkerHeartbeat

REVISION_TABLE = "alembic_version"
FORMAT_VERSION = 1
END_RECORD = {"end": True}

DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
MAX_PARTIAL_IDLE_SECONDS = 600  # a running backup writes continuously
MAX_BATCH_ROWS = 500
MAX_BATCH_BYTES = 64 * 2**20
NO_DATABASE_MESSAGE = (
    "There is no faqgen database to back up. Check FAQGEN_HOME and FAQGEN_DATABASE_URL."
)


def get_schema_at_revision(revision: str, source_name: str) -> MetaData:
    """Return the tables at `revision`. Raise SetupError, naming `source_name`, if it is unknown."""
    try:
        return reflect_schema(revision)
    except CommandError:
        raise build_newer_version_error(source_name) from None


def build_newer_version_error(source_name: str) -> SetupError:
    return SetupError(f"A newer faqgen version created {source_name}. Upgrade this installation.")


@cache
def reflect_schema(revision: str) -> MetaData:
    """Migrate an in-memory database to `revision` and reflect its tables with generic types.

    The full-text indexes are excluded, because each database fills them as rows are inserted.
    """
    metadata, engine = MetaData(), create_engine("sqlite://")

    @event.listens_for(metadata, "column_reflect")
    def convert_to_generic_type(_: object, __: object, column: ReflectedColumn) -> None:
        column["type"] = column["type"].as_generic()

    with engine.begin() as connection:
        command.upgrade(build_alembic_config(connection), revision)
        metadata.reflect(
            connection, only=lambda name, _: is_orm_managed(name) and name != REVISION_TABLE
        )
    engine.dispose()
    return metadata


def build_export_expression(column: Column[Any]) -> ColumnElement[Any]:
    """Cast a JSON column to text, so that JSON null stays distinct from SQL NULL."""
    return cast(column, Text) if isinstance(column.type, JSON) else column


def encode_value(value: bytes | datetime) -> str:
    """Encode a value that has no JSON type: a datetime as ISO 8601, and bytes as base64."""
    return value.isoformat() if isinstance(value, datetime) else b64encode(value).decode()


def decode_value(column: Column[Any], value: Any) -> object:
    if isinstance(column.type, JSON):
        return null() if value is None else json.loads(value)
    if value is not None and isinstance(column.type, LargeBinary):
        return b64decode(value, validate=True)
    if value is not None and isinstance(column.type, DateTime):
        return datetime.fromisoformat(value)
    return value


def create_backup(engine: Engine, path: Path, *, overwrite: bool = False) -> None:
    """Write a backup to `path`. The schema is not migrated, so this is safe before an upgrade."""
    database_path = get_sqlite_path(engine)
    try:
        if database_path and not database_path.exists():
            raise SetupError(NO_DATABASE_MESSAGE)
        if path.exists() and (
            not path.is_file() or (database_path and path.samefile(database_path))
        ):
            raise SetupError(
                f"Cannot write a backup to {path}: it is the database or not a regular file."
            )
        with (
            open_atomic_file(path, overwrite) as file,
            gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as archive,
            engine.connect() as connection,
        ):
            for record in iter_backup_records(connection):
                archive.write(json.dumps(record, default=encode_value).encode() + b"\n")
        truncate_wal(engine)  # the backup's read transaction kept deleted text in the log
    except DBAPIError as error:
        raise SetupError(describe_database_error(engine, error)) from None
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def open_atomic_file(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    """Yield a temporary file with mode 0600, and rename it to `path` if the block succeeds."""

    def check_overwrite_allowed() -> None:
        if path.exists() and not overwrite:
            raise SetupError(f"{path} exists. Name another file, or add --overwrite.")

    check_overwrite_allowed()
    delete_abandoned_partial_files(path.parent)
    partial_path = path.with_name(f"faqgen-{secrets.token_hex(8)}.partial")
    try:
        with open(create_private_file(partial_path), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            check_overwrite_allowed()
            if not partial_path.exists():
                os.link(
                    DESCRIPTOR_DIRECTORY / str(file.fileno()), partial_path, follow_symlinks=True
                )
            partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def create_private_file(path: Path) -> int:
    """Return the descriptor of a new file with mode 0600 in the directory of `path`.

    With O_TMPFILE, the file has no name, so a killed process leaves no partial file. Without it,
    the file is created at `path`.
    """
    if sys.platform == "linux" and DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):  # NFS and some other file systems lack O_TMPFILE
            return os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)


def delete_abandoned_partial_files(directory: Path) -> None:
    """Delete the files that killed backups left in `directory`."""
    for path in directory.glob("faqgen-*.partial"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - MAX_PARTIAL_IDLE_SECONDS:
                path.unlink()


def iter_backup_records(connection: Connection) -> Iterator[object]:
    if connection.dialect.name == "postgresql":  # SQLite transactions always read one snapshot
        connection.execution_options(isolation_level="REPEATABLE READ")
    if not (revision := get_database_revision(connection)):
        raise SetupError(NO_DATABASE_MESSAGE)
    yield {"faqgen_backup": FORMAT_VERSION, "revision": revision, "made": get_utc_now()}
    for table in get_schema_at_revision(revision, "this database").sorted_tables:
        if table.name != WorkerHeartbeat.__tablename__:  # restored workers would appear alive
            yield {"table": table.name, "columns": table.columns.keys()}
            statement = select(*map(build_export_expression, table.columns))
            statement = statement.execution_options(yield_per=compute_batch_size(connection, table))
            yield from map(list, connection.execute(statement))
    yield END_RECORD


def compute_batch_size(connection: Connection, table: Table) -> int:
    """Return how many rows to fetch at a time. One row can contain a whole uploaded file."""
    max_row_bytes = sum(
        connection.scalar(select(func.max(func.length(column)))) or 0
        for column in table.columns
        if isinstance(column.type, LargeBinary)
    )
    return min(MAX_BATCH_ROWS, MAX_BATCH_BYTES // (max_row_bytes + 1) + 1)
