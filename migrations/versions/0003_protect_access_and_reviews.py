"""Add the columns that protect audiences and reviews, and repair the data stored without them."""

import secrets
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

AUDIENCES = ("owner", "channels", "organisation", "public")  # from narrowest to widest


def upgrade() -> None:
    add_document_lifecycle_columns()
    add_entry_review_columns()
    repair_edited_entries()
    add_audience_columns()
    revoke_outdated_widenings()
    restrict_slack_documents()
    add_account_history()
    add_removal_undo_column()
    enqueue_output_updates()


def add_document_lifecycle_columns() -> None:
    """Add the columns for typed titles, undoing a replacement, and redacting manual edits."""
    op.add_column("documents", sa.Column("custom_title", sa.Text(), nullable=True))
    op.add_column("versions", sa.Column("replaced_at", sa.DateTime(), nullable=True))
    op.add_column("versions", sa.Column("undo_state", sa.JSON(), nullable=True))
    op.add_column("outbox", sa.Column("deleted_sentences", sa.JSON(), nullable=True))
    # An upload's version has a title only if a user typed one.
    op.execute(
        "UPDATE documents SET custom_title = title WHERE source = 'upload' AND EXISTS "
        "(SELECT 1 FROM versions WHERE document_id = documents.id AND title = documents.title)"
    )


def add_entry_review_columns() -> None:
    """Add the columns that mark a posted draft, and an edited answer whose source has changed."""
    for name in ("is_posted", "has_changed_source"):
        op.add_column(
            "faqs", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.execute(
        "UPDATE faqs SET has_changed_source = true "
        "WHERE status_before_stale IS NOT NULL AND answer != drafted_answer"
    )


def repair_edited_entries() -> None:
    """Remove bidirectional controls from edited answers."""
    for code_point in (*range(0x202A, 0x202F), *range(0x2066, 0x206A)):
        op.execute(
            sa.text(
                "UPDATE faqs SET answer = replace(answer, :control, '') "
                "WHERE answer != drafted_answer AND answer != replace(answer, :control, '')"
            ).bindparams(control=chr(code_point))
        )


def add_audience_columns() -> None:
    """Add the columns for a reviewer's choice of audience and for its suspension by a restore."""
    audience_type = sa.Enum(*AUDIENCES, name="audience", native_enum=False, length=20)
    op.add_column("documents", sa.Column("audience_limit", audience_type, nullable=True))
    op.add_column(
        "documents",
        sa.Column("is_audience_suspended", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.execute(
        "UPDATE documents SET audience_limit = audience WHERE id IN (SELECT document_id "
        "FROM audit_events WHERE actor != 'faqgen' AND action LIKE 'set the audience to %')"
    )


def revoke_outdated_widenings() -> None:
    """Disable the public pages, and delete the audience overrides, that outlived a narrowing."""
    op.execute(
        """
        UPDATE documents SET public_token = NULL
        WHERE public_token IS NOT NULL AND (withdrawn OR NOT in_review OR EXISTS (
            SELECT 1 FROM audit_events AS event
            WHERE event.document_id = documents.id
            AND event.id > (
                SELECT max(id) FROM audit_events
                WHERE document_id = documents.id AND action = 'turned the public page on'
            )
            AND (
                event.action = 'set the audience to owner'
                OR event.action LIKE 'closed % to the organisation%'
                OR event.action LIKE 'set the audience to %'
                AND event.action != 'set the audience to public'
                AND EXISTS (
                    SELECT 1 FROM audit_events
                    WHERE document_id = documents.id AND id < event.id
                    AND action = 'set the audience to public'
                )
            )
        ))
        """
    )
    members = sa.table(
        "collection_members", sa.column("id"), sa.column("audience_overrides", sa.JSON())
    )
    statement = sa.text(
        "SELECT collection_members.id, audience_overrides, audience FROM collection_members "
        "JOIN faqs ON faqs.id = entry_id JOIN documents ON documents.id = document_id"
    ).columns(audience_overrides=sa.JSON())
    for member_id, overrides, audience in op.get_bind().execute(statement).all():
        valid_overrides = {
            target_id: granted_audience
            for target_id, granted_audience in overrides.items()
            if AUDIENCES.index(granted_audience) <= AUDIENCES.index(audience)
        }
        if valid_overrides != overrides:
            update = members.update().where(members.c.id == member_id)
            op.get_bind().execute(update.values(audience_overrides=valid_overrides))


def restrict_slack_documents() -> None:
    """Add the share date, and limit Slack documents that no reviewer accepted to their channels.

    A reviewer accepted a document by opening it, enabling its public page or approving an entry.
    """
    op.add_column("documents", sa.Column("shared_at", sa.DateTime(), nullable=True))
    # The daily recheck replaces this value with Slack's own.
    op.execute("UPDATE documents SET shared_at = created_at WHERE source = 'slack' AND NOT mined")
    op.execute(
        "UPDATE documents SET audience = 'channels' "
        "WHERE source = 'slack' AND audience = 'organisation' "
        "AND audience_limit IS NULL AND public_token IS NULL "
        "AND id IN (SELECT document_id FROM slack_visibility WHERE public) "
        "AND id NOT IN (SELECT document_id FROM faqs "
        "WHERE status = 'approved' OR status_before_stale = 'approved')"
    )


def add_account_history() -> None:
    """Add the audit log of accounts, and the note of the invitation that each user accepted."""
    op.create_table(
        "account_audit_events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_account_audit_events")),
    )
    op.add_column(
        "users", sa.Column("invitation_note", sa.Text(), nullable=False, server_default="")
    )


def add_removal_undo_column() -> None:
    """Add the rank at which an entry that was removed from a collection is restored."""
    op.add_column("collection_audit_events", sa.Column("undo_rank", sa.Integer(), nullable=True))


def enqueue_output_updates() -> None:
    """Enqueue an update of each posted output that may show text which its readers must not see.

    Those are the FAQs with an edited entry, all collections, and the Slack answers with a source.
    """
    delivery_ids = op.get_bind().scalars(
        sa.text(
            "SELECT id FROM outbox WHERE collection_id IS NOT NULL OR document_id IN ("
            "SELECT coalesce(parent_id, documents.id) FROM documents "
            "JOIN faqs ON faqs.document_id = documents.id "
            "WHERE faqs.answer != faqs.drafted_answer AND faqs.status IN ('approved', 'draft'))"
        )
    )
    payloads = {delivery_id: {"delivery_id": delivery_id} for delivery_id in delivery_ids}
    insert_jobs("deliver", payloads, is_background=True)
    answer_ids = op.get_bind().scalars(
        sa.text(
            "SELECT id FROM posted_answers WHERE query_id IN (SELECT query_id FROM answer_parts)"
        )
    )
    payloads = {
        answer_id: {"kind": "show_answer", "key": answer_id, "posted_answer_id": answer_id}
        for answer_id in answer_ids
    }
    # A later request for the same answer waits for this job, so the job needs the same priority.
    insert_jobs("slack", payloads, is_background=False)


def insert_jobs(kind: str, payloads: dict[str, dict[str, str]], *, is_background: bool) -> None:
    """Insert a job for each row id in `payloads`, unless a job with its lock key is queued."""
    connection, now = op.get_bind(), datetime.now(UTC).replace(tzinfo=None)
    jobs = sa.Table("jobs", sa.MetaData(), autoload_with=connection)
    queued_keys = set(connection.scalars(sa.select(jobs.c.lock_key).filter_by(status="queued")))
    for row_id, payload in payloads.items():
        if (lock_key := f"{kind}:{row_id}") in queued_keys:
            continue
        connection.execute(
            jobs.insert().values(
                id=secrets.token_hex(8),
                kind=kind,
                queue_name="quick",
                is_background=is_background,
                lock_key=lock_key,
                payload=payload,
                status="queued",
                activity="",
                **dict.fromkeys(("attempts", "crashes", "progress_done", "progress_total"), 0),
                **dict.fromkeys(("run_after", "created_at", "updated_at"), now),
            )
        )
