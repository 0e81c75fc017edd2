"""Fixtures that operate on one processed upload of the sample policy."""

import pytest

from plugin.access.policy import get_reviewable_document, get_reviewable_entry
from plugin.documents.ingestion import SourceFile
from plugin.documents.replacement import upload_version
from plugin.entries.review import EntryEdit, edit_entry
from tests.plugin.entry_helpers import assert_entry_invariants


@pytest.fixture
def policy_id(add_document):
    return add_document()


@pytest.fixture
def apply_to_policy(service, policy_id):
    """A function that calls `operation(db, document, ...)` on the policy in a new transaction."""

    def apply_operation(operation, *arguments, **options):
        with service.write() as db:
            return operation(db, get_reviewable_document(db, policy_id), *arguments, **options)

    return apply_operation


@pytest.fixture
def edit_matching_entry(service, load_document, policy_id):
    """A function that edits the entry whose answer contains `words`, and returns the entry's id."""

    def apply_edit(words, document_id=policy_id, actor="reviewer", **changes):
        entry_id = load_document(document_id).find_entry(words).id
        with service.write() as db:
            edit_entry(db, *get_reviewable_entry(db, entry_id), EntryEdit(**changes), actor)
        return entry_id

    return apply_edit


@pytest.fixture
def upload_revision(service, apply_to_policy, run_jobs, load_document, policy_id):
    """A function that uploads and processes a new policy version, and returns the document."""

    def upload_and_process(text, **options):
        apply_to_policy(upload_version, SourceFile("v2.md", text.encode()), "reviewer")
        run_jobs(**options)
        assert_entry_invariants(service, policy_id)
        return load_document(policy_id)

    return upload_and_process
