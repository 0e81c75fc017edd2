"""Editing, approving, rejecting and undoing changes to entries."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plugin.access.policy import get_reviewable_entry
from plugin.documents.search import list_document_events
from plugin.entries.review import (
    EntryEdit,
    change_cited_sentences,
    edit_entry,
    set_entry_statuses,
    undo_last_change,
)
from plugin.errors import ConflictError, NotFoundError, RequestError
from plugin.publishing.exports import export_document
from tests.plugin.entry_helpers import (
    APPROVED,
    DRAFT,
    POLICY_WITH_14_DAYS,
    REJECTED,
    STALE,
    assert_entry_invariants,
    find_span,
)
from tests.service import POLICY, on_both_databases


def edit_concurrently(service, edits):
    """Apply each of `edits` in its own thread. Return a list of whether each edit was saved."""
    barrier = threading.Barrier(len(edits))

    def save_edit(entry_id, change):
        barrier.wait()
        try:
            with service.write() as db:
                edit_entry(db, *get_reviewable_entry(db, entry_id), change, "reviewer")
        except ConflictError:
            return False
        return True

    with ThreadPoolExecutor(len(edits)) as pool:
        return list(pool.map(save_edit, *zip(*edits, strict=True)))


def get_revisions(document):
    return {entry.id: entry.revision for entry in document.entries}


def snapshot_entries(document):
    return [(entry.id, entry.question, entry.answer, entry.status) for entry in document.entries]


@on_both_databases
def test_only_one_of_concurrent_edits_is_saved(service, policy_id, load_document):
    entry = load_document(policy_id).find_entry("$40")
    edits = [
        (entry.id, EntryEdit(answer=f"$40, says {index}", revision=entry.revision))
        for index in range(6)
    ]
    save_results = edit_concurrently(service, edits)
    assert save_results.count(True) == 1
    assert (
        load_document(policy_id).find_entry("$40").answer == f"$40, says {save_results.index(True)}"
    )

    moves = [
        (entry.id, EntryEdit(rank=rank))
        for entry in load_document(policy_id).entries
        for rank in (1, 3)
    ]
    assert all(edit_concurrently(service, moves))
    assert_entry_invariants(service, policy_id)


@on_both_databases
def test_bulk_status_change_is_atomic(
    policy_id, load_document, apply_to_policy, edit_matching_entry
):
    expected_revisions = get_revisions(load_document(policy_id))
    edit_matching_entry(
        load_document(policy_id).entries[-1].answer, actor="admin", question="Is this so?"
    )
    with pytest.raises(ConflictError, match="admin changed"):
        apply_to_policy(set_entry_statuses, expected_revisions, APPROVED, "reviewer")
    with pytest.raises(NotFoundError):
        apply_to_policy(set_entry_statuses, {"gone": None}, APPROVED, "reviewer")
    assert {entry.status for entry in load_document(policy_id).entries} == {DRAFT}
    apply_to_policy(
        set_entry_statuses, get_revisions(load_document(policy_id)), APPROVED, "reviewer"
    )
    assert {entry.status for entry in load_document(policy_id).entries} == {APPROVED}


def test_stale_entry_cannot_be_approved_in_bulk(
    apply_to_policy, edit_matching_entry, upload_revision
):
    edit_matching_entry("30 days", status=APPROVED)
    expected_revisions = get_revisions(upload_revision(POLICY_WITH_14_DAYS))
    with pytest.raises(ConflictError, match="by itself"):
        apply_to_policy(set_entry_statuses, expected_revisions, APPROVED, "reviewer")


def test_out_of_range_rank_is_clamped(policy_id, load_document, edit_matching_entry):
    for rank, expected in [(10**30, 3), (-4, 1), (2, 2)]:
        edit_matching_entry("$40", rank=rank)
        assert load_document(policy_id).find_entry("$40").rank == expected


@on_both_databases
def test_undo_reverts_one_change_at_a_time(
    policy_id, load_document, apply_to_policy, edit_matching_entry
):
    steps = [
        lambda: edit_matching_entry("$40", answer="It is $40."),
        lambda: edit_matching_entry(load_document(policy_id).entries[0].answer, rank=3),
        lambda: apply_to_policy(
            set_entry_statuses, get_revisions(load_document(policy_id)), APPROVED, "reviewer"
        ),
        lambda: edit_matching_entry("five days", status=REJECTED),
    ]
    states = []
    for step in steps:
        states.append(snapshot_entries(load_document(policy_id)))
        step()
    for state in reversed(states):
        apply_to_policy(undo_last_change, "reviewer")
        assert snapshot_entries(load_document(policy_id)) == state
    with pytest.raises(ConflictError, match="nothing to undo"):
        apply_to_policy(undo_last_change, "reviewer")


def test_undo_revalidates_against_the_current_version(
    service, policy_id, load_document, apply_to_policy, edit_matching_entry, upload_revision
):
    edit_matching_entry("30 days", status=APPROVED)
    edit_matching_entry("30 days", status=REJECTED)
    edit_matching_entry("five days", status=APPROVED)
    upload_revision(POLICY_WITH_14_DAYS.replace("annual leave into", "Annual Leave into"))
    apply_to_policy(undo_last_change, "reviewer")
    apply_to_policy(undo_last_change, "reviewer")
    after = load_document(policy_id)
    assert (after.find_entry("five days").status, after.find_entry("30 days").status) == (
        DRAFT,
        STALE,
    )
    assert_entry_invariants(service, policy_id)


def test_undo_does_not_overwrite_another_reviewers_later_change(
    policy_id, load_document, apply_to_policy, edit_matching_entry
):
    edit_matching_entry("$40", status=APPROVED)
    edit_matching_entry("$40", actor="admin", status=REJECTED)
    edit_matching_entry("$40", actor="admin", status=APPROVED)
    with pytest.raises(ConflictError, match="admin has changed"):
        apply_to_policy(undo_last_change, "reviewer")

    edit_matching_entry("30 days", rank=load_document(policy_id).find_entry("30 days").rank % 3 + 1)
    edit_matching_entry("30 days", actor="admin", status=APPROVED)
    apply_to_policy(undo_last_change, "reviewer")
    assert load_document(policy_id).find_entry("30 days").status is APPROVED


def test_entry_with_deleted_sentences_can_cite_other_sentences(
    service, policy_id, load_document, edit_matching_entry, upload_revision
):
    entry_id = edit_matching_entry("$40", question="What does a bicycle cost?", status=APPROVED)
    upload_revision(POLICY.partition("## Parking")[0] + "## Bicycles\n\nRacks are free.")
    version_number, spans = find_span(service, policy_id, "are free")

    def cite_sentences(*selection):
        with service.write() as db:
            change_cited_sentences(db, *get_reviewable_entry(db, entry_id), *selection, "reviewer")

    with pytest.raises(ConflictError, match="version 2"):
        cite_sentences(version_number - 1, spans)
    with pytest.raises(RequestError, match="at least one"):
        cite_sentences(version_number, [(10**6, 10**7)])
    cite_sentences(version_number, spans)
    [entry] = [entry for entry in load_document(policy_id).entries if entry.id == entry_id]
    assert entry.status is DRAFT and entry.answer.endswith("Racks are free.")
    assert_entry_invariants(service, policy_id)


def test_invalid_edit_is_rejected(policy_id, load_document, edit_matching_entry):
    before = snapshot_entries(load_document(policy_id))
    for change, message in [
        ({"question": " \x00"}, "question is empty"),
        ({"answer": "\u200b\n"}, "answer is empty"),
        ({"question": "x" * 501}, "most is 500"),
        ({"answer": "x" * 20_001}, "most is 20,000"),
        ({"status": STALE}, "only when its source changes"),
    ]:
        with pytest.raises(RequestError, match=message):
            edit_matching_entry("$40", **change)
    assert snapshot_entries(load_document(policy_id)) == before


@on_both_databases
def test_characters_that_databases_reject_are_removed(
    policy_id, load_document, apply_to_policy, edit_matching_entry
):
    edit_matching_entry(
        "$40", actor="re\x00viewer", question="Co\x00st\ud800?", answer="$40\x00\udfff\r\n🚗"
    )
    entry = load_document(policy_id).find_entry("$40")
    assert (entry.question, entry.answer) == ("Cost?", "$40\n🚗")
    assert apply_to_policy(list_document_events)[0][0].after["answer"] == entry.answer


def test_export_excludes_stale_and_rejected_entries(
    apply_to_policy, edit_matching_entry, upload_revision
):
    edit_matching_entry("30 days", status=APPROVED)
    edit_matching_entry("$40", status=REJECTED)
    upload_revision(POLICY_WITH_14_DAYS.replace("Staff policy", "Staff/contractor policy"))
    result = apply_to_policy(export_document, "text", include_drafts=True)
    assert result.file_name == "Staff contractor policy FAQ.txt"
    assert b"five days" in result.data
    assert b"expense claims" not in result.data and b"$40" not in result.data
