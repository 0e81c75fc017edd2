"""Deleting a document removes all of its data."""

from sqlalchemy import select

from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile
from plugin.documents.replacement import upload_version
from plugin.store.base import Base
from tests.plugin.entry_helpers import APPROVED, POLICY_WITH_14_DAYS, call_during_first_embedding
from tests.service import on_both_databases


def list_nonempty_tables(service):
    with service.read() as db:
        tables = Base.metadata.tables.items()
        return {name for name, table in tables if db.execute(select(table)).first()}


def find_files_containing(directory, words):
    return [path.name for path in directory.glob("test.db*") if words.encode() in path.read_bytes()]


@on_both_databases
def test_deletion_leaves_no_row_and_no_text_on_disk(
    service, apply_to_policy, edit_matching_entry, upload_revision, tmp_path
):
    edit_matching_entry("30 days", question="When is the zebra due?", status=APPROVED)
    upload_revision(POLICY_WITH_14_DAYS)
    assert bool(find_files_containing(tmp_path, "zebra")) == (service.engine.name == "sqlite")
    apply_to_policy(delete_document)
    assert not list_nonempty_tables(service)
    for words in ("zebra", "expense claims", "Staff policy", "policy.md"):
        assert not find_files_containing(tmp_path, words)


@on_both_databases
def test_deletion_during_a_job_leaves_no_row(service, apply_to_policy, run_jobs, cached_models):
    apply_to_policy(upload_version, SourceFile("v2.md", POLICY_WITH_14_DAYS.encode()), "reviewer")
    run_jobs(
        models=call_during_first_embedding(cached_models, lambda: apply_to_policy(delete_document))
    )
    assert not list_nonempty_tables(service)
