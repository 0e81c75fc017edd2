"""Checkpoints on a version of SQLite that has the WAL-reset bug."""

import sqlite3

import pytest
from filelock import FileLock
from sqlalchemy import event, text

from plugin.maintenance.diagnostics import check_database
from plugin.store import engine
from plugin.store.engine import get_sqlite_path, has_wal_reset_bug, truncate_wal


def test_backported_fixes_are_recognized(monkeypatch):
    for version in [(3, 40, 1), (3, 44, 5), (3, 46, 1), (3, 50, 6), (3, 51, 2)]:
        monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
        assert has_wal_reset_bug()
    for version in [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 54, 1)]:
        monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
        assert not has_wal_reset_bug()


@pytest.fixture
def statements(service, monkeypatch):
    """Simulate an affected version, and record the statements that SQLite runs."""
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 46, 1))
    monkeypatch.setattr(engine, "MAX_WAL_BYTES", 200_000)
    statements = []
    service.engine.dispose()
    event.listen(
        service.engine,
        "connect",
        lambda connection, _: connection.set_trace_callback(statements.append),
    )
    return statements


def test_checkpoints_are_exclusive_and_follow_a_write(service, statements, tmp_path):
    path = get_sqlite_path(service.engine)
    wal_path = path.with_name(f"{path.name}-wal")

    def write_rows(row_count):
        for _ in range(row_count):
            with service.write() as db:
                db.execute(text("CREATE TABLE IF NOT EXISTS filler (data)"))
                db.execute(text("INSERT INTO filler VALUES (randomblob(50000))"))
                assert db.scalar(text("PRAGMA wal_autocheckpoint")) == 0

    with FileLock(f"{path}-checkpoint.lock"):
        write_rows(10)
    assert not any("wal_checkpoint" in statement for statement in statements)

    write_rows(20)
    assert wal_path.stat().st_size < 300_000
    truncate_wal(service.engine)
    assert wal_path.stat().st_size == 0
    checkpoint_count = sum("wal_checkpoint" in statement for statement in statements)
    assert statements.count("PRAGMA user_version = 0") == checkpoint_count > 1
    assert "WAL-reset bug" in check_database(service.settings).detail
