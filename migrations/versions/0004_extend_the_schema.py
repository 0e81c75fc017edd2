"""Add the tables and columns of the features that follow revision 0003."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    add_rich_text_columns()
    add_citation_context_column()
    add_generated_collection_columns()
    extend_search_index()
    add_change_check_columns()
    add_follow_up_columns()


def add_rich_text_columns() -> None:
    """Add the Markdown of answers and the links of indexed sentences. Existing rows have none."""
    for name in ("answer_markdown", "drafted_markdown", "proposed_markdown"):
        op.add_column("faqs", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    op.add_column("sentences", sa.Column("ranges", sa.JSON(), nullable=True))


def add_citation_context_column() -> None:
    """Add the flag of a citation that limits an answer. Existing answers cite no such text."""
    op.add_column(
        "citations",
        sa.Column("is_context", sa.Boolean(), nullable=False, server_default=sa.false()),
    )


def add_change_check_columns() -> None:
    """Add the state of the check against a new version. No existing entry awaits one."""
    op.add_column("faqs", sa.Column("baseline_version_id", sa.Text(), nullable=True))
    op.add_column("faqs", sa.Column("conflict_fields", sa.JSON(), nullable=True))


def extend_search_index() -> None:
    """Add the acronyms and the index format. Workers rebuild the existing indexes, of format 1."""
    column = sa.Column("format_version", sa.Integer(), nullable=False, server_default="1")
    op.add_column("document_indexes", column)
    op.drop_column("passages", "index_in_section")
    op.create_table(
        "acronyms",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column(
            "document_id",
            sa.Text(),
            sa.ForeignKey("documents.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("key", sa.Text(), nullable=False, index=True),
        sa.Column("short_form", sa.Text(), nullable=False),
        sa.Column("long_form", sa.Text(), nullable=False),
    )


def add_generated_collection_columns() -> None:
    """Add the columns of a collection that is generated for several documents."""
    for table, column in (
        ("collections", sa.Column("request_key", sa.Text(), nullable=True)),
        ("collections", sa.Column("warnings", sa.JSON(), nullable=False, server_default="[]")),
        ("collection_members", sa.Column("topic", sa.Text(), nullable=False, server_default="")),
        (
            "faqs",
            sa.Column("requires_approval", sa.Boolean(), nullable=False, server_default=sa.false()),
        ),
    ):
        op.add_column(table, column)


def add_follow_up_columns() -> None:
    """Add the columns that link a query to the one before it. No existing query has one."""
    op.add_column("queries", sa.Column("previous_query_id", sa.Text(), nullable=True))
    op.add_column(
        "queries", sa.Column("is_restated", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("queries", sa.Column("conversation_key", sa.Text(), nullable=True, index=True))
