"""Migration 0003 revokes public pages and audience overrides that predate a narrower audience."""

import pytest
from alembic import command
from sqlalchemy import text

from plugin.store.engine import begin_migration_transaction, build_alembic_config
from tests.plugin.store.test_upgrade import install_release_database, open_engine

PAGE_ON = "turned the public page on"
SET_OWNER, SET_ORGANISATION, SET_PUBLIC = (
    f"set the audience to {audience}" for audience in ("owner", "organisation", "public")
)


@pytest.mark.parametrize(
    ("actions", "is_page_kept"),
    [
        ([SET_OWNER, PAGE_ON, SET_ORGANISATION], True),
        ([SET_ORGANISATION, PAGE_ON, SET_OWNER], False),
        ([SET_PUBLIC, PAGE_ON, SET_ORGANISATION], False),
        ([PAGE_ON, "closed the space HR to the organisation"], False),
    ],
)
def test_migration_revokes_outdated_widenings(database_url, actions, is_page_kept):
    with open_engine(database_url) as engine:
        install_release_database(engine)
        with begin_migration_transaction(engine) as connection:
            config = build_alembic_config(connection)
            command.upgrade(config, "0002")
            connection.exec_driver_sql("DELETE FROM audit_events")
            insert_event = text(
                "INSERT INTO audit_events "
                "(document_id, batch, actor, action, before, after, undoable, created_at) "
                "SELECT id, '', 'admin', :action, '{}', '{}', 0, created_at FROM documents"
            )
            connection.execute(insert_event, [{"action": action} for action in actions])
            connection.exec_driver_sql("UPDATE documents SET audience = 'owner'")
            connection.exec_driver_sql(
                "UPDATE collection_members "
                """SET audience_overrides = '{"valid": "owner", "outdated": "organisation"}'"""
            )
            command.upgrade(config, "head")

            page_count = connection.scalar(text("SELECT count(public_token) FROM documents"))
            assert bool(page_count) == is_page_kept
            overrides = connection.scalars(
                text("SELECT audience_overrides FROM collection_members")
            )
            assert set(overrides) == {'{"valid": "owner"}'}
