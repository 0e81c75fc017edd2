"""The `Service` object, which holds the settings, the database, Redis and the platforms."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from sqlalchemy import Engine
from sqlalchemy.orm import Session

from connectors.contract import Platform
from connectors.registry import load_configured_platforms
from pipeline.models.kind_classifier import KindClassifier, load_kind_classifier
from plugin.settings import Settings, SetupError
from plugin.store.engine import (
    checkpoint_oversized_wal,
    create_database_engine,
    get_sqlite_path,
    migrate_database,
    purge_deleted_text,
)

REDIS_TIMEOUT_SECONDS = 1


@dataclass(frozen=True)
class Service:
    settings: Settings
    engine: Engine
    redis: Redis
    platforms: Mapping[str, Platform]
    classify_kind: KindClassifier  # for questions that users write or edit

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a write transaction, and run its after-commit callbacks. Keep it short."""
        engine = self.engine.execution_options(writes=True)
        with Session(engine, expire_on_commit=False, info={"service": self}) as db:
            with db.begin():
                yield db
            for callback in db.info.get("after_commit", ()):
                callback(self)
            if db.info.get("deleted_text"):
                purge_deleted_text(self.engine)
        checkpoint_oversized_wal(self.engine)


def call_after_commit(db: Session, callback: Callable[[Service], None]) -> None:
    """Call `callback` once the `Service.write` transaction of `db` has committed."""
    db.info.setdefault("after_commit", []).append(callback)


def get_kind_classifier(db: Session) -> KindClassifier:
    """Return the classifier of the service whose `write` method opened `db`."""
    service: Service = db.info["service"]
    return service.classify_kind


def open_service(settings: Settings) -> Service:
    """Connect and migrate the database. Raise SetupError if the configuration is unusable."""
    redis = create_redis_client(settings.effective_redis_url)
    platforms = load_configured_platforms()
    engine = open_database(settings)
    if not settings.redis_url and settings.redis_socket_path.parent != settings.home:
        create_socket_directory(settings.redis_socket_path.parent)
    migrate_database(engine)
    return Service(settings, engine, redis, platforms, load_kind_classifier(settings.model_setup))


def create_redis_client(url: str) -> Redis:
    """Return a client with short timeouts, so that a Redis outage does not block requests."""
    with suppress(ValueError, TypeError, RedisError):
        # An unescaped / or # makes part of the password parse as the port, which errors quote.
        url_parts = urlsplit(url)
        if "@" not in url_parts.path + url_parts.fragment:
            redis = Redis.from_url(
                url,
                socket_timeout=REDIS_TIMEOUT_SECONDS,
                socket_connect_timeout=REDIS_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 1),
            )
            redis.connection_pool.make_connection()  # Validates the options without connecting.
            return redis
    raise SetupError(
        "The setting FAQGEN_REDIS_URL is wrong: write it like redis://:PASSWORD@HOST:6379/0, "
        "with the password percent-encoded."
    )


def open_database(settings: Settings) -> Engine:
    """Return the database engine without migrating the schema."""
    engine = create_database_engine(settings.effective_database_url)
    if not settings.database_url:
        create_data_directory(settings.home)
    if (file := get_sqlite_path(engine)) and not file.exists():
        with suppress(OSError):  # `migrate_database` reports the error.
            file.touch(mode=0o600)  # SQLite gives its WAL and journal files the same mode.
    return engine


def create_data_directory(data_directory: Path) -> None:
    """Create `data_directory` with mode 0700.

    A non-empty directory keeps its mode, since the files that faqgen creates in it are private.
    """
    try:
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if data_directory.stat().st_uid == os.getuid() and not any(data_directory.iterdir()):
            data_directory.chmod(0o700)
    except OSError as error:
        raise build_data_directory_error(data_directory, error) from None


def build_data_directory_error(data_directory: Path, error: OSError) -> SetupError:
    return SetupError(
        f"Cannot keep data in {data_directory}: {error.strerror}. Set FAQGEN_HOME elsewhere."
    )


def create_socket_directory(directory: Path) -> None:
    """Create a private `directory`. It is in /tmp, so verify that no other user owns it."""
    with suppress(OSError):
        directory.mkdir(mode=0o700, exist_ok=True)
        stat_result = directory.lstat()
        if (stat_result.st_uid, stat_result.st_mode & 0o077) == (os.getuid(), 0):
            return
    raise SetupError(f"{directory} is not a private directory. Remove it, or shorten FAQGEN_HOME.")
