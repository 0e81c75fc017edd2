"""The jobs that parse a document and generate its entries."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from plugin.access.policy import get_reviewable_document
from plugin.documents import parsing
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.documents.replacement import upload_version
from plugin.documents.scheduling import (
    request_more_entries,
    request_regeneration,
    request_selected_entry,
    retry_failed_jobs,
)
from plugin.errors import ConflictError
from plugin.store.jobs import QueueName
from plugin.store.queries import list_versions
from tests.plugin.entry_helpers import (
    APPROVED,
    POLICY_WITH_14_DAYS,
    REJECTED,
    assert_entry_invariants,
    call_during_first_embedding,
    find_span,
    record_model_inputs,
)
from tests.service import POLICY, on_both_databases


def test_generating_more_uses_uncited_passages_and_warns_of_a_shortfall(
    service, add_document, run_jobs, load_document
):
    document_id = add_document(count=1)
    (first_entry,) = load_document(document_id).entries
    with service.write() as db:
        request_more_entries(db, get_reviewable_document(db, document_id), 5, "reviewer")
    run_jobs()
    after = load_document(document_id)
    assert (
        after.entries[0].id == first_entry.id
        and len({entry.answer for entry in after.entries}) == 3
    )
    assert after.warnings == ["Found 2 more of the 5 asked for."]


def test_count_all_covers_a_section_added_in_a_later_version(
    service, add_document, run_jobs, load_document
):
    document_id = add_document(count="all")
    text = f"{POLICY}\n## Lunch\n\nThe canteen serves lunch from noon until two on working days."
    with service.write() as db:
        upload_version(
            db,
            get_reviewable_document(db, document_id),
            SourceFile("p.md", text.encode()),
            "reviewer",
        )
    run_jobs()
    assert load_document(document_id).find_entry("canteen").rank == 4


@pytest.mark.parametrize(
    "change", [{"status": APPROVED}, {"status": REJECTED}, {"question": "Price?"}, {"rank": 3}]
)
def test_regeneration_preserves_reviewed_entries_and_their_ranks(
    service, policy_id, load_document, apply_to_policy, edit_matching_entry, run_jobs, change
):
    edit_matching_entry("$40", **change)
    before = load_document(policy_id)
    apply_to_policy(request_regeneration, "reviewer")
    run_jobs()
    after = load_document(policy_id)
    assert after.find_entry("$40").to_faq() == before.find_entry("$40").to_faq()
    assert after.find_entry("$40").status is before.find_entry("$40").status
    assert [entry.answer for entry in after.entries] == [entry.answer for entry in before.entries]
    assert {entry.question for entry in after.entries} != {
        entry.question for entry in before.entries
    }
    assert_entry_invariants(service, policy_id)


@on_both_databases
def test_draft_edited_during_regeneration_is_kept(
    service, policy_id, load_document, apply_to_policy, edit_matching_entry, run_jobs, cached_models
):
    apply_to_policy(request_regeneration, "reviewer")
    run_jobs(
        models=call_during_first_embedding(
            cached_models, lambda: edit_matching_entry("$40", question="Price?")
        )
    )
    after = load_document(policy_id)
    assert (after.find_entry("$40").question, len(after.entries)) == ("Price?", 3)
    assert_entry_invariants(service, policy_id)


def test_selected_sentences_get_an_entry_despite_a_new_version(
    service, policy_id, load_document, apply_to_policy, upload_revision
):
    apply_to_policy(request_selected_entry, *find_span(service, policy_id, "are paid"), "reviewer")
    pinned_entries = [
        entry for entry in upload_revision(f"Welcome!\n\n{POLICY}").entries if entry.is_pinned
    ]
    assert len(pinned_entries) == 1 and pinned_entries[0].citations[0].quote.startswith("Claims")
    assert pinned_entries[0].question.endswith("?")


def test_failed_job_can_be_retried(policy_id, load_document, apply_to_policy, run_jobs):
    with pytest.raises(ConflictError, match="Nothing has failed"):
        apply_to_policy(retry_failed_jobs, "reviewer")

    apply_to_policy(upload_version, SourceFile("v2.md", POLICY_WITH_14_DAYS.encode()), "reviewer")
    run_jobs(models=None, include_retries=True)
    assert load_document(policy_id).status == "failed"
    apply_to_policy(retry_failed_jobs, "reviewer")
    run_jobs()
    assert (load_document(policy_id).status, load_document(policy_id).error) == ("done", None)
    assert load_document(policy_id).find_entry("14 days")


@on_both_databases
def test_drafts_of_a_superseded_version_are_not_saved(
    service, policy_id, load_document, apply_to_policy, run_jobs, cached_models
):
    def activate_newer_version():
        apply_to_policy(
            upload_version,
            SourceFile("v3.md", POLICY_WITH_14_DAYS.replace("14", "7").encode()),
            "reviewer",
        )
        with ThreadPoolExecutor(1) as pool:
            pool.submit(run_jobs, queue_names=[QueueName.READ]).result()

    apply_to_policy(upload_version, SourceFile("v2.md", POLICY_WITH_14_DAYS.encode()), "reviewer")
    run_jobs(models=call_during_first_embedding(cached_models, activate_newer_version))
    after = load_document(policy_id)
    assert after.find_entry("7 days") and (after.status, len(after.entries)) == ("done", 3)
    assert_entry_invariants(service, policy_id)


def test_only_the_newest_of_several_versions_is_parsed(
    service, policy_id, apply_to_policy, upload_revision
):
    for days in range(10, 14):
        apply_to_policy(
            upload_version, SourceFile("v.md", POLICY.replace("30", str(days)).encode()), "reviewer"
        )
    assert upload_revision(POLICY_WITH_14_DAYS).find_entry("14 days")
    with service.read() as db:
        assert [
            version.number for version in list_versions(db, policy_id) if version.word_count
        ] == [6, 1]


def test_unsupported_file_is_parsed_after_upload_with_a_valid_extension(
    policy_id, load_document, apply_to_policy, run_jobs
):
    apply_to_policy(upload_version, SourceFile("v2.xyz", POLICY_WITH_14_DAYS.encode()), "reviewer")
    run_jobs()
    document = load_document(policy_id)
    assert document.status == "done" and "v2.xyz" in document.error
    assert apply_to_policy(
        upload_version, SourceFile("v2.md", POLICY_WITH_14_DAYS.encode()), "reviewer"
    )
    run_jobs()
    document = load_document(policy_id)
    assert (document.status, document.error) == ("done", None)
    assert document.find_entry("14 days")


@on_both_databases
def test_identical_content_reuses_the_parse_and_the_model_outputs(
    service, policy_id, add_document, load_document, run_jobs, cached_models, monkeypatch
):
    assert add_document() == policy_id
    monkeypatch.delattr(parsing, "read_isolated")
    with service.write() as db:
        copy = upload_document(db, SourceFile("copy.md", POLICY.encode()), "reviewer")
    recorded_inputs = []
    run_jobs(models=record_model_inputs(cached_models, recorded_inputs))
    faqs = [
        [entry.to_faq() for entry in load_document(document_id).entries]
        for document_id in (policy_id, copy.id)
    ]
    assert faqs[0] == faqs[1] and not recorded_inputs
