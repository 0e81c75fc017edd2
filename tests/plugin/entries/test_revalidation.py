"""How a new document version changes existing entries."""

import pytest

from plugin.access.policy import Viewer, get_reviewable_document, list_publishable_entries
from plugin.documents.ingestion import SourceFile
from plugin.documents.replacement import upload_version
from plugin.errors import ConflictError
from plugin.qa.answer_cache import build_query
from plugin.store.jobs import QueueName
from plugin.store.queries import list_entries
from tests.plugin.entry_helpers import (
    APPROVED,
    DRAFT,
    POLICY_WITH_14_DAYS,
    REJECTED,
    STALE,
    record_model_inputs,
)
from tests.service import POLICY, on_both_databases


@on_both_databases
def test_changed_number_marks_only_its_entry_stale(
    service, policy_id, edit_matching_entry, upload_revision
):
    claims_id = edit_matching_entry("30 days", status=APPROVED)
    leave_id = edit_matching_entry("five days", status=APPROVED)
    parking_id = edit_matching_entry(
        "$40", question="What does parking cost?", answer="It is $40 a month."
    )

    # The heading's number shifts the offsets of every citation.
    after = upload_revision(POLICY_WITH_14_DAYS.replace("## Expenses", "## 1. Expenses"))

    assert {entry.id: entry.status for entry in after.entries} == {
        claims_id: STALE,
        leave_id: APPROVED,
        parking_id: DRAFT,
    }
    assert after.find_entry("$40").answer == "It is $40 a month."
    assert after.find_entry("$40").version_id == after.version_id
    stale_entry = after.find_entry("30 days")
    assert "30 days" in stale_entry.citations[0].quote and "14 days" in stale_entry.proposed_answer
    with service.read() as db:
        assert [
            entry.id
            for entry in list_publishable_entries(db, get_reviewable_document(db, policy_id))
        ] == [leave_id]


def test_entry_becomes_stale_without_the_heavy_worker(edit_matching_entry, upload_revision):
    edit_matching_entry("30 days", status=APPROVED)
    assert (
        upload_revision(POLICY_WITH_14_DAYS, queue_names=[QueueName.READ])
        .find_entry("30 days")
        .status
        is STALE
    )


def test_approving_a_stale_entry_accepts_the_proposal(
    policy_id, load_document, edit_matching_entry, upload_revision
):
    edit_matching_entry("30 days", status=APPROVED)
    upload_revision(POLICY_WITH_14_DAYS)
    entry_id = edit_matching_entry("30 days", status=APPROVED)
    entry = load_document(policy_id).find_entry("14 days")
    assert (entry.id, entry.status, entry.is_edited) == (entry_id, APPROVED, False)
    assert "14 days" in entry.citations[0].quote and not entry.proposed_citations


def test_approving_a_stale_edited_entry_requires_an_answer(
    policy_id, load_document, edit_matching_entry, upload_revision
):
    edit_matching_entry("30 days", answer="Within 30 days.")
    upload_revision(POLICY_WITH_14_DAYS)
    with pytest.raises(ConflictError, match="was edited"):
        edit_matching_entry("30 days", status=APPROVED)
    edit_matching_entry("30 days", answer="Within 14 days.", status=APPROVED)
    assert load_document(policy_id).find_entry("Within 14 days.").status is APPROVED


def test_entry_with_deleted_sentences_cannot_be_approved(edit_matching_entry, upload_revision):
    edit_matching_entry("$40", status=APPROVED)
    entry = upload_revision(POLICY.partition("## Parking")[0]).find_entry("$40")
    assert (entry.status, entry.stale_reason, entry.proposed_answer) == (STALE, "vanished", None)
    with pytest.raises(ConflictError, match="gone"):
        edit_matching_entry("$40", status=APPROVED)


def test_restoring_the_sentences_restores_the_approval(edit_matching_entry, upload_revision):
    edit_matching_entry("30 days", status=APPROVED)
    upload_revision(POLICY_WITH_14_DAYS)
    assert upload_revision(POLICY).find_entry("30 days").status is APPROVED


def test_unreviewed_draft_is_regenerated(upload_revision):
    after = upload_revision(POLICY_WITH_14_DAYS)
    assert after.find_entry("14 days").status is DRAFT
    assert [entry.rank for entry in after.entries] == [1, 2, 3]


def test_rejected_question_is_not_generated_again(edit_matching_entry, upload_revision):
    rejected_id = edit_matching_entry("30 days", status=REJECTED)
    upload_revision(
        POLICY.replace("within 30 days", "within 60 days").partition("## Expenses")[0] + "Hello."
    )
    after = upload_revision(POLICY_WITH_14_DAYS)
    claims_entries = [entry for entry in after.entries if "expense claims" in entry.answer]
    assert [(entry.id, entry.status) for entry in claims_entries] == [(rejected_id, REJECTED)]


def test_only_changed_passages_are_sent_to_the_models(cached_models, upload_revision):
    recorded_inputs = []
    upload_revision(POLICY_WITH_14_DAYS, models=record_model_inputs(cached_models, recorded_inputs))
    assert any("14 days" in text for text in recorded_inputs)
    assert not any("$40" in text or "five days" in text for text in recorded_inputs)


def test_unreadable_upload_keeps_the_current_version(
    service, policy_id, edit_matching_entry, run_jobs, load_document
):
    edit_matching_entry("30 days", status=APPROVED)
    with service.write() as db:
        upload_version(
            db, get_reviewable_document(db, policy_id), SourceFile("v2.pdf", b"no PDF"), "reviewer"
        )
    run_jobs()
    after = load_document(policy_id)
    assert after.status == "done" and after.error.startswith("v2.pdf is damaged")
    assert after.is_publishable and after.find_entry("30 days").status is APPROVED


def test_unreviewed_draft_is_extended_with_a_new_sentence(
    policy_id, load_document, upload_revision
):
    before = load_document(policy_id).find_entry("five days")
    after = upload_revision(POLICY.replace("next year.", "next year. Interns are not covered."))
    assert (after.find_entry("five days").id, after.find_entry("five days").status) == (
        before.id,
        DRAFT,
    )
    assert after.find_entry("five days").answer.endswith("Interns are not covered.")


def test_changed_heading_or_new_notice_marks_an_entry_stale(edit_matching_entry, upload_revision):
    for words in ("30 days", "five days", "$40"):
        edit_matching_entry(words, status=APPROVED)
    text = POLICY.replace("## Expenses", "## Your expenses").replace("## Parking", "## Cycling")
    text = text.replace("## Annual leave", "## Annual leave\n\n> On hold until May.")

    after = upload_revision(text, queue_names=[QueueName.READ])

    assert [
        entry.stale_reason for entry in map(after.find_entry, ("30 days", "five days", "$40"))
    ] == [None, "context", "reframed"]
    assert after.find_entry("five days").proposed_answer.startswith("On hold until May.")


def test_change_of_case_or_spacing_keeps_the_approval(edit_matching_entry, upload_revision):
    edit_matching_entry("$40", status=APPROVED)
    entry = upload_revision(
        POLICY.replace("Parking permits cost", "PARKING  permits\ncost")
    ).find_entry("$40")
    assert entry.status is APPROVED and entry.answer.startswith("PARKING permits")


def test_new_proposal_invalidates_the_revision_of_a_rejected_entry(
    policy_id, load_document, edit_matching_entry, upload_revision
):
    edit_matching_entry("30 days", status=REJECTED)
    old_revision = load_document(policy_id).find_entry("30 days").revision
    upload_revision(POLICY_WITH_14_DAYS)
    with pytest.raises(ConflictError, match="after you opened it"):
        edit_matching_entry("30 days", status=APPROVED, revision=old_revision)


def test_draft_is_regenerated_if_a_change_is_reverted_before_generation(upload_revision):
    assert len(upload_revision(POLICY_WITH_14_DAYS, queue_names=[QueueName.READ]).entries) == 2
    assert upload_revision(POLICY).find_entry("30 days").status is DRAFT


def test_small_edit_adds_no_draft(service, add_document, run_jobs, load_document):
    document_id = add_document(name="one.md", count=1)
    original_answer = load_document(document_id).entries[0].answer
    old, new = ("$40", "$50") if "$40" not in original_answer else ("30 days", "14 days")
    with service.write() as db:
        file = SourceFile("one.md", POLICY.replace(old, new).encode())
        upload_version(db, get_reviewable_document(db, document_id), file, "reviewer")
    run_jobs()
    assert [entry.answer for entry in load_document(document_id).entries] == [original_answer]


def test_reworded_answer_is_kept_when_its_source_changes_case(service, policy_id, upload_revision):
    with service.write() as db:
        (entry,) = (entry for entry in list_entries(db, policy_id) if "$40" in entry.answer)
        entry.answer = entry.drafted_answer = "A permit is $40 a month, and renews on 1 March."
    after = upload_revision(POLICY.replace("permits", "Permits").replace("five days", "FIVE days"))
    assert after.find_entry("$40").answer == entry.answer and not after.find_entry("$40").is_edited
    assert "Permits" in after.find_entry("$40").citations[0].quote
    assert after.find_entry("FIVE days").status is DRAFT


def test_entries_share_a_notice_and_only_a_changed_footnote_marks_one_stale(
    service, add_document, run_jobs, load_document, answer_service
):
    page = (
        "# Help\n\n> Night staff only.\n\n## How much is parking?\n\nParking costs $40.[^a]\n\n"
        "## When is the gym open?\n\nThe gym opens at six.\n\n[^a]: Vans pay double."
    )
    document_id = add_document(page, "help.md", count="all")
    parking_answer = "Parking costs $40. (Vans pay double.)"
    answers = {entry.answer for entry in load_document(document_id).entries}
    assert answers - {"Night staff only."} == {  # the fixed span scores also accept the notice
        f"Night staff only.\n{parking_answer}",
        "Night staff only.\nThe gym opens at six.",
    }
    query = build_query("How much is parking?", Viewer("reviewer", is_reviewer=True), private=False)
    answer = answer_service.answer_query(query).text
    assert answer.startswith("Night staff only.") and answer.endswith(parking_answer)

    with service.write() as db:
        for entry in list_entries(db, document_id):
            entry.status = APPROVED
        file = SourceFile("help.md", page.replace("double", "triple").encode())
        upload_version(db, get_reviewable_document(db, document_id), file, "reviewer")
    run_jobs(queue_names=[QueueName.READ])

    after = load_document(document_id)
    assert (after.find_entry("$40").status, after.find_entry("gym").status) == (STALE, APPROVED)
    assert after.find_entry("$40").proposed_answer.endswith("(Vans pay triple.)")
