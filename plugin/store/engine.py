"""Create and maintain SQLite and PostgreSQL engines, and run schema migrations."""

import errno
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from plugin.settings import SetupError
from plugin.store.full_text import SEARCH_FULL_TEXT_INDEX
from plugin.store.passages import PASSAGE_FULL_TEXT_INDEX

MIGRATION_LOCK_ID = 0xFA9  # an arbitrary advisory lock id that other programs are unlikely to use
BUSY_TIMEOUT_SECONDS = 30
MAX_LOCK_POLL_ATTEMPTS = 1_000  # each attempt waits up to 1 ms
CHECKPOINT_TIMEOUT_SECONDS = 2
# Without these options, libpq waits for an unresponsive server until the system's TCP timeout.
POSTGRES_TIMEOUTS = {"connect_timeout": "5", "keepalives_idle": "30", "tcp_user_timeout": "30000"}
MAX_WAL_BYTES = 4 * 2**20  # about the size at which SQLite's automatic checkpoint runs
MIN_FREE_BYTES = 2**20  # a disk with less free space counts as full
LOW_FREE_BYTES = 200 * 2**20  # the size of the largest upload request
POSTGRES_DISK_FULL_SQLSTATE = "53100"
POSTGRES_PROBE_INTERVAL_SECONDS = 30
DISK_FULL_MESSAGE = (
    "The server's disk is full. Ask the operator to free some space, then try again."
)

type DiskState = Literal["ok", "low", "full"]


def parse_database_url(database_url: str) -> URL:
    """Return the URL with the driver that faqgen uses. Raise SetupError if it is invalid."""
    with suppress(ArgumentError, ValueError):
        url = make_url(database_url)
        backend = url.get_backend_name()
        if backend == "sqlite" and url.database and url.database != ":memory:":
            return url.set(drivername="sqlite")
        # An unescaped @ moves part of the password into the host name, which appears in errors.
        if backend in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
            return url.set(drivername="postgresql+psycopg", query=POSTGRES_TIMEOUTS | url.query)
    raise SetupError(
        "The setting FAQGEN_DATABASE_URL is wrong: write it like postgresql://USER:PASSWORD@HOST/"
        "NAME, with the password percent-encoded, or like sqlite:////PATH."
    )


def create_database_engine(database_url: str) -> Engine:
    """Create an engine for `database_url`.

    On SQLite, a transaction with the execution option `writes=True` takes the write lock when it
    begins. Statement parameters contain user text, so they are hidden from error messages.
    """
    url = parse_database_url(database_url)
    if url.get_backend_name() != "sqlite":
        # The pool is large because overflow connections are closed after each use, and each new
        # connection makes PostgreSQL fork a process at peak load.
        pool_options = {
            "pool_size": 10,
            "max_overflow": 15,
            "pool_use_lifo": True,
            "pool_pre_ping": True,
        }
        engine = create_engine(url, hide_parameters=True, **pool_options)
        event.listen(engine, "begin", begin_postgres_transaction)
        return engine
    engine = create_engine(
        url, connect_args={"timeout": BUSY_TIMEOUT_SECONDS}, hide_parameters=True, max_overflow=20
    )
    event.listen(engine, "connect", configure_sqlite_connection)
    event.listen(engine, "begin", begin_sqlite_transaction)
    return engine


def get_sqlite_path(engine: Engine) -> Path | None:
    return Path(str(engine.url.database)) if engine.dialect.name == "sqlite" else None


def begin_postgres_transaction(connection: Connection) -> None:
    # Without a timeout, a frozen or disconnected client would hold its row locks for hours.
    if connection.get_execution_options().get("writes"):
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")


def configure_sqlite_connection(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # the driver would defer BEGIN until the first write
    enable_wal_mode(connection)
    for pragma in ("foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
    if has_wal_reset_bug():  # `checkpoint_wal` replaces the automatic checkpoints
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        connection.execute(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")
    # SQLite's built-in lower() handles only ASCII.
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)


def enable_wal_mode(connection: sqlite3.Connection) -> None:
    """Switch the database to WAL mode, retrying while another process holds the write lock.

    SQLite ignores the busy timeout for this statement.
    """
    deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def begin_sqlite_transaction(connection: Connection) -> None:
    # A deferred transaction that reads and then writes fails immediately if another connection has
    # written in between, so write transactions use BEGIN IMMEDIATE.
    is_write = connection.get_execution_options().get("writes")
    if not (is_write and poll_for_write_lock(connection.connection.driver_connection)):
        connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")


def poll_for_write_lock(connection: Any) -> bool:
    """Retry BEGIN IMMEDIATE every millisecond, and return whether it succeeded.

    SQLite's own busy handler backs off to 100 ms between attempts, which lets newer writers starve
    a waiting request.
    """
    with override_busy_timeout(connection, 0.001):
        for _ in range(MAX_LOCK_POLL_ATTEMPTS):
            try:
                connection.execute("BEGIN IMMEDIATE")
                return True
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    break  # the caller's BEGIN raises this error again
    return False


@contextmanager
def override_busy_timeout(connection: Any, timeout_seconds: float) -> Iterator[None]:
    connection.execute(f"PRAGMA busy_timeout = {timeout_seconds * 1000:.0f}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_SECONDS * 1000}")


def purge_deleted_text(engine: Engine) -> None:
    """Erase deleted text from SQLite's full-text indexes and write-ahead log by rewriting them."""
    if engine.dialect.name == "sqlite":
        with closing(engine.raw_connection()) as connection:
            cursor = connection.cursor()
            for index_name in (PASSAGE_FULL_TEXT_INDEX, SEARCH_FULL_TEXT_INDEX):
                cursor.execute(f"INSERT INTO {index_name} ({index_name}) VALUES ('optimize')")
        truncate_wal(engine)


def truncate_wal(engine: Engine) -> None:
    """Checkpoint and truncate SQLite's write-ahead log.

    The timeout is short because the checkpoint blocks writers while it waits for readers, and a
    backup is a long-running reader.
    """
    checkpoint_wal(engine, "TRUNCATE", CHECKPOINT_TIMEOUT_SECONDS)


def has_wal_reset_bug() -> bool:
    """Return whether SQLite can lose a commit that resets the log while a checkpoint starts.

    See https://sqlite.org/wal.html#the_wal_reset_bug. Debian 13's 3.46.1 is among these versions.
    """
    version = sqlite3.sqlite_version_info
    return version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))


def checkpoint_oversized_wal(engine: Engine) -> None:
    """Run the checkpoint that is due after a commit, if automatic checkpoints are disabled."""
    if has_wal_reset_bug() and (path := get_sqlite_path(engine)):
        with suppress(OSError, sqlite3.OperationalError):  # the next commit tries again
            if Path(f"{path.resolve()}-wal").stat().st_size > MAX_WAL_BYTES:
                checkpoint_wal(engine, "PASSIVE", 0)


def checkpoint_wal(
    engine: Engine, mode: Literal["PASSIVE", "TRUNCATE"], timeout_seconds: float
) -> None:
    """Checkpoint SQLite's write-ahead log, unless its locks stay busy for `timeout_seconds`."""
    if not (path := get_sqlite_path(engine)):
        return
    with closing(engine.raw_connection()) as connection, ExitStack() as stack:
        cursor = connection.cursor()
        if has_wal_reset_bug():
            # A commit resets the log only if every frame is checkpointed. The lock excludes other
            # checkpoints and the write appends a frame, so no reset can precede this checkpoint.
            lock = FileLock(f"{path.resolve()}-checkpoint.lock", mode=0o600)
            try:
                stack.enter_context(lock.acquire(timeout_seconds))
            except Timeout:
                return
            cursor.execute("PRAGMA user_version = 0")
        with override_busy_timeout(connection.driver_connection, timeout_seconds):
            cursor.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()


@contextmanager
def begin_migration_transaction(engine: Engine) -> Iterator[Connection]:
    """Begin a write transaction that only one process can hold at a time."""
    with engine.execution_options(writes=True).begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))
        yield connection


def get_database_revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


@cache
def get_head_revision() -> str | None:
    return ScriptDirectory(str(files("migrations"))).get_current_head()


def migrate_database(engine: Engine) -> None:
    """Upgrade the schema to the head revision. Concurrent calls from several processes are safe."""
    try:
        with begin_migration_transaction(engine) as connection:
            command.upgrade(build_alembic_config(connection), "head")
    except DBAPIError as error:
        raise SetupError(describe_database_error(engine, error)) from None
    except CommandError:
        raise SetupError(
            "The database schema is from a newer faqgen version. Upgrade this installation."
        ) from None


def describe_database_error(engine: Engine, error: DBAPIError) -> str:
    summary = get_error_summary(error)
    if is_disk_full_error(error, engine):
        return describe_disk_state(engine, "full")
    if path := get_sqlite_path(engine):
        return f"Cannot use {path}: {summary}. Check the file, its directory and the disk."
    return f"Cannot use the database: {summary}. Check its server and FAQGEN_DATABASE_URL."


def is_disk_full_error(error: BaseException | None, engine: Engine | None = None) -> bool:
    """Return whether a lack of disk space caused `error`.

    SQLite reports an exceeded quota, or a failure to create its WAL files, as a generic error. With
    `engine`, such an error counts as a full disk if the database's disk is full.
    """
    cause = error.orig if isinstance(error, DBAPIError) else error
    if isinstance(cause, OSError):
        return cause.errno in (errno.ENOSPC, errno.EDQUOT)
    error_name = getattr(cause, "sqlite_errorname", "")
    if engine and error_name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")):
        return get_database_disk_state(engine) == "full"
    sqlstate = getattr(cause, "sqlstate", None)
    return error_name == "SQLITE_FULL" or sqlstate == POSTGRES_DISK_FULL_SQLSTATE


def get_disk_state(directory: Path) -> DiskState:
    """Return the state of the disk of `directory`. Errors other than a full disk are ignored."""
    try:
        usage = shutil.disk_usage(directory)
        if usage.total and usage.free < MIN_FREE_BYTES:
            return "full"
        with tempfile.TemporaryFile(dir=directory) as file:  # only a write detects a quota
            file.write(b"\0")
    except OSError as error:
        return "full" if is_disk_full_error(error) else "ok"
    return "low" if usage.free < min(LOW_FREE_BYTES, usage.total // 10) else "ok"


def get_database_disk_state(engine: Engine) -> DiskState:
    if path := get_sqlite_path(engine):
        return get_disk_state(path.parent)
    return probe_postgres_disk(engine, time.monotonic() // POSTGRES_PROBE_INTERVAL_SECONDS)


@lru_cache(maxsize=1)
def probe_postgres_disk(engine: Engine, interval_index: float) -> DiskState:
    """Return "full" if PostgreSQL has no space for a temporary table, and otherwise "ok".

    PostgreSQL has no function that returns its free disk space. The result is cached until
    `interval_index` changes.
    """
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql(
                "CREATE TEMPORARY TABLE disk_probe AS SELECT generate_series(1, 10000)"
            )
    except SQLAlchemyError as error:
        return "full" if is_disk_full_error(error) else "ok"
    return "ok"


def describe_disk_state(engine: Engine, state: DiskState) -> str:
    """Return the cause and the fix for an operator, or an empty string if `state` is "ok"."""
    if state == "ok":
        return ""
    path = get_sqlite_path(engine)
    subject = f"The disk of {path.parent}" if path else "The PostgreSQL server's disk"
    condition = "full, so nothing can be saved" if state == "full" else "almost full"
    return f"{subject} is {condition}. Free some space, or enlarge it."


def get_error_summary(error: Exception) -> str:
    """Return the first line of the driver's message. Later lines can contain SQL and row data."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    return str(cause).strip().partition("\n")[0].rstrip(".")


def build_alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config
