"""Rename tables, columns, constraints, indexes and stored JSON keys to standard terms.

The full-text indexes and their triggers refer to no renamed table or column, so they are unchanged.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

type JsonObject = dict[str, Any]

TABLE_RENAMES = {
    "askings": "queries",
    "changes": "audit_events",
    "collection_changes": "collection_audit_events",
    "descents": "page_ancestors",
    "hand_edits": "manual_edits",
    "indexings": "document_indexes",
    "pauses": "suspensions",
    "raw_parts": "raw_imports",
    "routines": "periodic_tasks",
    "shares": "slack_visibility",
    "sign_ins": "sessions",
    "tallies": "query_records",
}

# Keyed by the table name at revision 0001.
COLUMN_RENAMES = {
    "answer_parts": {"asking_id": "query_id"},
    "askings": {
        "asker": "user_name",
        "audience": "viewer",
        "disagree": "has_conflict",
        "from_memory": "is_cached",
        "outlook": "cache_key",
        "packed_vector": "embedding",
        "passed_on": "is_escalated",
        "place": "reply_target",
    },
    "collection_members": {"allowed": "audience_overrides"},
    "descents": {"above_id": "ancestor_id"},
    "documents": {
        "count": "requested_entry_count",
        "resembles_id": "similar_document_id",
        "seconds": "processing_seconds",
        "stamp": "change_token",
    },
    "faqs": {"fate": "stale_reason", "held": "is_pinned"},
    "forums": {"withheld": "excluded_thread_keys"},
    "hand_edits": {"place_id": "delivery_id"},
    "invitations": {"first": "is_bootstrap"},
    "jobs": {
        "bulk": "is_background",
        "done": "progress_done",
        "lane": "queue_name",
        "subject": "lock_key",
        "total": "progress_total",
    },
    "listed_questions": {"disputed": "has_conflict", "line": "line_number"},
    "outbox": {
        "leaving": "is_unpublishing",
        "place": "target",
        "posted": "published_entry_count",
        "receipt": "remote_state",
    },
    "passages": {"place": "passage_index", "place_in_section": "index_in_section"},
    "posted_answers": {"asking_id": "query_id", "receipt": "remote_state", "spot": "target"},
    "posted_texts": {"hand_edit_id": "manual_edit_id"},
    "question_groups": {
        "about": "document_id",
        "closed_answer_id": "restricted_document_id",
        "drafted_in_id": "draft_document_id",
    },
    "question_vectors": {"packed_vector": "embedding"},
    "raw_parts": {"about": "details"},
    "routines": {"asked_at": "scheduled_at", "done_at": "completed_at"},
    "shares": {"listed": "is_in_public_channel", "read_in_private": "was_fetched_private"},
    "source_pages": {
        "files": "attachment_etags",
        "pushed": "pending_event",
        "pushed_data": "pending_event_data",
        "stamp": "etag",
        "wanted": "generation_enabled",
    },
    "spaces": {"readers": "viewer_groups"},
    "tallies": {"asking_id": "query_id", "checked_in": "checked_cache_key", "person": "user_key"},
    "threads": {
        "fresh": "is_pending",
        "mark": "fingerprint",
        "merit": "vote_score",
        "packed": "compressed_json",
    },
    "users": {"key": "name_key"},
    "versions": {"pages": "page_count", "seconds": "parse_seconds", "words": "word_count"},
}

# Keyed by `jobs.kind`.
JOB_PAYLOAD_KEYS = {
    "ask": {"asking": "query_id"},
    "deliver": {"delivery": "delivery_id"},
    "export": {"raw": "batch_id"},
    "fetch": {"page": "page_id"},
    "history": {"raw": "batch_id"},
    "list": {"list": "list_id"},
    "mine": {"wish": "mode"},
    "rank": {"document": "document_id"},
    "read": {"draft": "should_generate"},
    "repost": {"document": "document_id"},
    "select": {"ends": "sentence_ends", "version": "version_id"},
    "slack": {"spot": "posted_answer_id", "unticked": "unchecked_entry_ids"},
}
VIEWER_KEYS = {
    "aloud": "is_channel_visible",
    "member": "is_member",
    "only_members_hear": "has_only_members",
    "reviewer": "is_reviewer",
}
REPLY_AUDIENCE_KEYS = {
    "aloud": "is_channel_visible",
    "member": "is_member",
    "only_members_hear": "has_only_members",
    "public": "is_public",
}
ANSWER_TARGET_KEYS = {
    "disclosed": "disclosed_document_ids",
    "enquiry": "query_id",
    "occasion": "reason",
    "room": "audience",
    "sharer": "sharer_audience",
}
SLACK_TARGET_KEYS = {
    "asked": "request_key",
    "doubted": "low_confidence_entry_ids",
    "file": "file_id",
    "file_is_here": "is_file_in_channel",
    "first": "initial_entry_ids",
    "hidden": "hidden_entry_ids",
    "known": "known_entry_ids",
    "preview": "is_preview",
    "target": "share_channel",
    "ticked": "checked_entry_ids",
}
JSON_BATCH_SIZE = 100  # rows; one `versions.structure` value can be several megabytes


def upgrade() -> None:
    rename_schema_objects()
    convert_json_columns()


def rename_schema_objects() -> None:
    inspector = sa.inspect(op.get_bind())
    for old_table in sorted({*TABLE_RENAMES, *COLUMN_RENAMES}):
        new_table = TABLE_RENAMES.get(old_table, old_table)
        # Reflection must precede the renames, because the old names derive from the old columns.
        constraint_renames = dict(iter_constraint_renames(inspector, old_table))
        indexes = inspector.get_indexes(old_table)
        for old_column, new_column in COLUMN_RENAMES.get(old_table, {}).items():
            op.alter_column(old_table, old_column, new_column_name=new_column)
        if new_table != old_table:
            op.rename_table(old_table, new_table)
        for index in indexes:
            rename_index(old_table, str(index["name"]), list(map(str, index["column_names"])))
        if op.get_bind().dialect.name == "postgresql":
            rename_postgres_objects(old_table, constraint_renames)
        else:
            rename_sqlite_constraints(new_table, constraint_renames)

    is_running = sa.text("status = 'running'")
    op.drop_index("one_running_job_a_subject", "jobs")
    op.create_index(
        "uq_jobs_running_lock_key",
        "jobs",
        ["lock_key"],
        unique=True,
        sqlite_where=is_running,
        postgresql_where=is_running,
    )


def get_new_columns(old_table: str, old_columns: Sequence[str]) -> list[str]:
    return [COLUMN_RENAMES.get(old_table, {}).get(column, column) for column in old_columns]


def build_names(prefix: str, old_table: str, old_columns: Sequence[str]) -> tuple[str, str]:
    """Return the old and the new conventional name of a constraint or an index."""
    new_table = TABLE_RENAMES.get(old_table, old_table)
    return (
        "_".join([prefix, old_table, *old_columns]),
        "_".join([prefix, new_table, *get_new_columns(old_table, old_columns)]),
    )


def iter_constraint_renames(inspector: sa.Inspector, old_table: str) -> Iterator[tuple[str, str]]:
    """Yield (old name, new name) for each constraint whose conventional name changes."""
    constraints = [
        ("pk", inspector.get_pk_constraint(old_table)["name"], list[str]()),
        *(
            ("fk", key["name"], key["constrained_columns"])
            for key in inspector.get_foreign_keys(old_table)
        ),
        *(
            ("uq", constraint["name"], constraint["column_names"])
            for constraint in inspector.get_unique_constraints(old_table)
        ),
    ]
    for prefix, name, columns in constraints:
        old_name, new_name = build_names(prefix, old_table, columns)
        if name == old_name != new_name:
            yield old_name, new_name


def rename_index(old_table: str, name: str, old_columns: Sequence[str]) -> None:
    """Recreate the index if its conventional name changes. SQLite cannot rename an index."""
    old_name, new_name = build_names("ix", old_table, old_columns)
    if name == old_name != new_name:
        new_table = TABLE_RENAMES.get(old_table, old_table)
        op.drop_index(old_name, new_table)
        op.create_index(new_name, new_table, get_new_columns(old_table, old_columns))


def rename_postgres_objects(old_table: str, constraint_renames: Mapping[str, str]) -> None:
    """Rename the constraints of a table and the sequence of its `id` column."""
    connection, new_table = op.get_bind(), TABLE_RENAMES.get(old_table, old_table)
    # From version 18, PostgreSQL also names each NOT NULL constraint after its table and column.
    not_null_constraints = sa.text(
        "SELECT conname, attname FROM pg_constraint JOIN pg_attribute"
        " ON attrelid = conrelid AND attnum = conkey[1]"
        " WHERE contype = 'n' AND conrelid = to_regclass(:table)"
    )
    renames = dict(constraint_renames)
    for name, column in connection.execute(not_null_constraints, {"table": new_table}).all():
        renames[name] = f"{new_table}_{column}_not_null"
    for old_name, new_name in renames.items():
        if old_name != new_name:
            op.execute(f'ALTER TABLE {new_table} RENAME CONSTRAINT "{old_name}" TO {new_name}')
    if new_table != old_table:
        op.execute(f"ALTER SEQUENCE IF EXISTS {old_table}_id_seq RENAME TO {new_table}_id_seq")


def rename_sqlite_constraints(table: str, constraint_renames: Mapping[str, str]) -> None:
    """Edit the constraint names in the stored CREATE TABLE statement.

    SQLite cannot rename a constraint. Rebuilding the table is not possible either: foreign keys
    cannot be disabled inside a transaction, so DROP TABLE would cascade. This is the procedure
    that SQLite's ALTER TABLE documentation gives for changes that do not affect stored content.
    """
    if not constraint_renames:
        return
    driver = op.get_bind().connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    # Some builds, such as that of macOS, enable defensive mode, which disables writable_schema.
    was_defensive = driver.getconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE)
    driver.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, False)
    execute = op.get_bind().exec_driver_sql
    schema_version = execute("PRAGMA schema_version").scalar_one()
    execute("PRAGMA writable_schema = ON")
    try:
        for old_name, new_name in constraint_renames.items():
            execute(
                "UPDATE sqlite_master SET sql = replace(sql, ?, ?) WHERE name = ?",
                (f"CONSTRAINT {old_name} ", f"CONSTRAINT {new_name} ", table),
            )
        execute(f"PRAGMA schema_version = {schema_version + 1}")
    finally:
        execute("PRAGMA writable_schema = OFF")
        driver.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, was_defensive)


def convert_json_columns() -> None:
    convert_json_column("answer_parts", "content", convert_answer_part)
    convert_json_column("outbox", "target", convert_slack_target, platform="slack")
    convert_json_column("posted_answers", "target", convert_answer_target)
    convert_json_column("queries", "reply_target", convert_reply_target)
    convert_json_column("queries", "viewer", lambda viewer: rename_keys(viewer, VIEWER_KEYS))
    convert_json_column("versions", "structure", convert_structure)
    for kind in JOB_PAYLOAD_KEYS:
        convert_json_column("jobs", "payload", partial(convert_job_payload, kind), kind=kind)


def convert_json_column(
    table_name: str, column_name: str, convert: Callable[[JsonObject], JsonObject], **filters: str
) -> None:
    """Apply `convert` to each non-empty value, in the rows whose columns equal `filters`."""
    connection, column = op.get_bind(), sa.column(column_name, sa.JSON)
    table = sa.table(table_name, sa.column("id"), column, *map(sa.column, filters))
    row_ids = connection.scalars(sa.select(table.c.id).filter_by(**filters)).all()
    update = table.update().where(table.c.id == sa.bindparam("row_id"))
    for batch in batched(row_ids, JSON_BATCH_SIZE, strict=False):
        rows = connection.execute(sa.select(table.c.id, column).where(table.c.id.in_(batch)))
        parameters = [
            {"row_id": row_id, column_name: convert(value)} for row_id, value in rows if value
        ]
        if parameters:
            connection.execute(update, parameters)


def rename_keys(value: JsonObject, renames: Mapping[str, str]) -> JsonObject:
    return {renames.get(key, key): item for key, item in value.items()}


def rename_nested_keys(value: JsonObject, key: str, renames: Mapping[str, str]) -> JsonObject:
    """Rename keys inside the object `value[key]`, which may be absent or null."""
    return value | {key: rename_keys(value[key], renames)} if value.get(key) else value


def convert_answer_part(content: JsonObject) -> JsonObject:
    return rename_nested_keys(content, "source", {"standing": "trust_level"})


def convert_slack_target(target: JsonObject) -> JsonObject:
    return rename_keys(target, SLACK_TARGET_KEYS)


def convert_answer_target(target: JsonObject) -> JsonObject:
    for key in ("room", "sharer"):
        target = rename_nested_keys(target, key, REPLY_AUDIENCE_KEYS)
    return rename_keys(target, ANSWER_TARGET_KEYS)


def convert_reply_target(reply_target: JsonObject) -> JsonObject:
    return rename_nested_keys(reply_target, "room", REPLY_AUDIENCE_KEYS)


def convert_structure(structure: JsonObject) -> JsonObject:
    blocks = [rename_keys(block, {"aside": "is_boilerplate"}) for block in structure["blocks"]]
    return structure | {"blocks": blocks}


def convert_job_payload(kind: str, payload: JsonObject) -> JsonObject:
    payload = rename_keys(payload, JOB_PAYLOAD_KEYS[kind])
    # Duplicate jobs are detected by payload equality, and new `mine` payloads always have `count`.
    return {"count": None} | payload if kind == "mine" else payload
