"""The migrations produce the schema of the ORM models, also when they run concurrently."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from plugin.store.base import Base
from plugin.store.engine import create_database_engine, migrate_database
from plugin.store.full_text import is_orm_managed
from tests.service import on_both_databases

# This script prints a line after its imports, and migrates when its standard input is closed.
MIGRATION_SCRIPT = """
import sys
from plugin.store.engine import create_database_engine, migrate_database
print(flush=True)
sys.stdin.read()
migrate_database(create_database_engine(sys.argv[1]))
"""


@pytest.fixture
def engine(database_url):
    engine = create_database_engine(database_url)
    yield engine
    engine.dispose()


def list_schema_differences(engine):
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_orm_managed})
        return compare_metadata(context, Base.metadata)


def get_object_names(inspector, table_name):
    """Return the names of the table's constraints and indexes."""
    schema_objects = [
        inspector.get_pk_constraint(table_name),
        *inspector.get_foreign_keys(table_name),
        *inspector.get_unique_constraints(table_name),
        *inspector.get_indexes(table_name),
    ]
    names = {schema_object["name"] for schema_object in schema_objects}
    return {name for name in names if name and is_orm_managed(name)}


@on_both_databases
def test_migrated_schema_matches_the_models(engine):
    migrate_database(engine)
    assert list_schema_differences(engine) == []

    # Alembic does not compare the names of primary keys, foreign keys or sequences.
    inspector, tables = inspect(engine), Base.metadata.sorted_tables
    for table in tables:
        expected = {schema_object.name for schema_object in (*table.constraints, *table.indexes)}
        if engine.dialect.name == "sqlite" and table.dialect_options["sqlite"]["autoincrement"]:
            expected.remove(table.primary_key.name)  # it is declared inline, without a name
        assert get_object_names(inspector, table.name) == expected
    if engine.dialect.name == "postgresql":
        assert set(inspector.get_sequence_names()) == {
            f"{table.name}_id_seq" for table in tables if table.autoincrement_column is not None
        }


def test_connecting_waits_for_a_write_lock_on_a_new_sqlite_file(engine):
    with closing(sqlite3.connect(engine.url.database, check_same_thread=False)) as lock_holder:
        lock_holder.execute("BEGIN IMMEDIATE")
        release_timer = threading.Timer(0.3, lock_holder.rollback)
        release_timer.start()
        with engine.connect() as connection:
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        release_timer.join()


@pytest.mark.slow
@on_both_databases
def test_concurrent_migrations_all_succeed(database_url, engine):
    command = [sys.executable, "-c", MIGRATION_SCRIPT, database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for process in processes:
        with process.stdout:
            process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert list_schema_differences(engine) == []
