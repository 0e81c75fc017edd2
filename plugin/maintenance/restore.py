"""Restore a backup into a database in a single transaction."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from alembic import command
from sqlalchemy import Connection, Engine, MetaData, Table, bindparam, exists, func, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, StatementError
from sqlalchemy.orm import Session

from plugin.access.audience import AccessSnapshot, take_access_snapshot
from plugin.accounts.suspension import AccessGrant, get_active_grants, suspend_unconfirmed_grants
from plugin.jobs.heartbeats import HEARTBEAT_TIMEOUT, STARTUP_GRACE_PERIOD
from plugin.maintenance.backup import (
    END_RECORD,
    FORMAT_VERSION,
    REVISION_TABLE,
    build_newer_version_error,
    decode_value,
    get_schema_at_revision,
)
from plugin.settings import SetupError
from plugin.store.base import get_utc_now
from plugin.store.engine import (
    begin_migration_transaction,
    build_alembic_config,
    describe_database_error,
    get_database_revision,
    get_error_summary,
    truncate_wal,
)
from plugin.store.full_text import SEARCH_FULL_TEXT_INDEX
from plugin.store.passages import PASSAGE_FULL_TEXT_INDEX
from plugin.store.pgvector import drop_pgvector_tables

INSERT_BATCH_BYTES = 4 * 2**20
# Starting the service writes to these tables, so their rows do not make a database non-empty.
STARTUP_TABLES = ("invitations", "periodic_tasks", "secrets", "workers")
CORRUPTION_ERRORS = (gzip.BadGzipFile, zlib.error, EOFError, ValueError, LookupError, TypeError)


def restore_backup(engine: Engine, file: IO[bytes], *, replace: bool = False) -> list[AccessGrant]:
    """Load the backup at its own schema revision, migrate to head, and return the suspended grants.

    Raise SetupError if the backup is corrupt, or if the database has data and `replace` is false.
    """
    corruption_message = f"{file.name} is damaged, or is not a faqgen backup. Nothing was changed."
    try:
        with gzip.open(file) as lines:
            revision = parse_backup_revision(next(lines, b""), file.name)
            schema = get_schema_at_revision(revision, file.name)
            with begin_migration_transaction(engine) as connection:
                active_grants, access = drop_existing_tables(connection, replace)
                command.upgrade(build_alembic_config(connection), revision)
                load_tables(connection, schema, lines)
                command.upgrade(build_alembic_config(connection), "head")
                with Session(connection) as db:
                    suspended_grants = suspend_unconfirmed_grants(db, active_grants, access)
        truncate_wal(engine)
    except (IntegrityError, DataError) as error:
        raise SetupError(
            f"{corruption_message} Database error: {get_error_summary(error)}."
        ) from None
    except DBAPIError as error:
        raise SetupError(describe_database_error(engine, error)) from None
    except (*CORRUPTION_ERRORS, StatementError):
        raise SetupError(corruption_message) from None
    except OSError as error:
        raise SetupError(f"Cannot read {file.name}: {error.strerror}.") from None
    return suspended_grants


def parse_backup_revision(line: bytes, file_name: str) -> str:
    header = json.loads(line)
    if header["faqgen_backup"] > FORMAT_VERSION:
        raise build_newer_version_error(file_name)
    if not re.fullmatch(r"\d+", header["revision"]):  # Alembic would also accept "base" or "head"
        raise ValueError(f"Invalid revision {header['revision']!r} in the backup header.")
    return str(header["revision"])


def drop_existing_tables(
    connection: Connection, replace: bool
) -> tuple[set[AccessGrant], AccessSnapshot]:
    """Drop faqgen's tables, and return their active grants and their access rules.

    Tables of other applications in the same database are not affected.
    """
    if not (revision := get_database_revision(connection)):
        return set(), AccessSnapshot()
    check_no_live_workers(connection, get_schema_at_revision(revision, "this database"))
    # STARTUP_TABLES and the ORM models that read the grants describe only the head revision.
    command.upgrade(build_alembic_config(connection), "head")
    schema = get_schema_at_revision(get_database_revision(connection) or revision, "this database")
    if not replace and has_user_data(connection, schema):
        raise SetupError("The database is not empty. Add --replace to delete its contents.")
    with Session(connection) as db:
        active_grants, access = get_active_grants(db), take_access_snapshot(db)
    drop_pgvector_tables(connection)
    schema.drop_all(connection)
    for name in (PASSAGE_FULL_TEXT_INDEX, SEARCH_FULL_TEXT_INDEX, REVISION_TABLE):
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
    return active_grants, access


def check_no_live_workers(connection: Connection, schema: MetaData) -> None:
    """Raise SetupError if a worker is running, because its vector cache would become stale."""
    cutoff = get_utc_now().replace(tzinfo=None) - HEARTBEAT_TIMEOUT
    if connection.scalar(select(exists().where(schema.tables["workers"].c.seen_at > cutoff))):
        raise SetupError(
            "A worker is using this database. Stop every faqgen process first. A killed worker "
            f"counts as running for up to {STARTUP_GRACE_PERIOD.seconds} s."
        )


def has_user_data(connection: Connection, schema: MetaData) -> bool:
    return any(
        connection.scalar(select(exists(table.select())))
        for name, table in schema.tables.items()
        if name not in STARTUP_TABLES
    )


def load_tables(connection: Connection, schema: MetaData, lines: Iterator[bytes]) -> None:
    header = json.loads(next(lines, b""))
    while header != END_RECORD:
        table = schema.tables[header["table"]]
        header = load_table(connection, table, header["columns"], lines)
        reset_id_sequence(connection, table)
    if next(lines, b""):  # reading to the end of the file also verifies the gzip checksum
        raise ValueError("Unexpected data after the end record.")


def load_table(
    connection: Connection, table: Table, column_names: list[str], lines: Iterator[bytes]
) -> Any:
    """Insert the rows of `table` from `lines`, and return the record that follows them."""
    # A row can refer to a later row of the same table, so self-references are set in a second pass.
    self_references = [key.parent.name for key in table.foreign_keys if key.references(table)]
    rows, reference_updates, batch_bytes = [], [], 0
    while (line := next(lines, b"")).startswith(b"["):
        values = zip(column_names, json.loads(line), strict=True)
        row = {name: decode_value(table.c[name], value) for name, value in values}
        if any(row[name] is not None for name in self_references):
            references = {name: row[name] for name in self_references}
            reference_updates.append({"row_id": row["id"]} | references)
        rows.append(row | dict.fromkeys(self_references))
        if (batch_bytes := batch_bytes + len(line)) > INSERT_BATCH_BYTES:
            connection.execute(table.insert(), rows)
            rows, batch_bytes = [], 0
    if rows:
        connection.execute(table.insert(), rows)
    if reference_updates:
        statement = table.update().where(table.c.id == bindparam("row_id"))
        connection.execute(statement, reference_updates)
    return json.loads(line)


def reset_id_sequence(connection: Connection, table: Table) -> None:
    """Advance the PostgreSQL sequence of `table` to its highest id. SQLite needs no reset."""
    id_column = table.autoincrement_column
    if connection.dialect.name == "postgresql" and id_column is not None:
        sequence = func.pg_get_serial_sequence(table.name, id_column.name)
        connection.execute(select(func.setval(sequence, func.max(id_column))))
