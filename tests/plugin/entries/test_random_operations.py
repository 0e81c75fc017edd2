"""Entry invariants hold for random sequences of reviews, jobs and new versions."""

import random
from contextlib import suppress

import pytest

from plugin.access.policy import get_reviewable_entry
from plugin.documents.ingestion import SourceFile
from plugin.documents.replacement import upload_version
from plugin.documents.scheduling import (
    request_more_entries,
    request_regeneration,
    request_selected_entry,
)
from plugin.entries.review import EntryEdit, change_cited_sentences, edit_entry, undo_last_change
from plugin.errors import ConflictError
from plugin.store.jobs import QueueName
from tests.plugin.entry_helpers import (
    APPROVED,
    DRAFT,
    POLICY_WITH_14_DAYS,
    REJECTED,
    assert_entry_invariants,
    find_span,
)
from tests.service import POLICY

TEXTS = (
    POLICY,
    POLICY_WITH_14_DAYS,
    POLICY.partition("## Parking")[0],
    POLICY_WITH_14_DAYS.replace("next year.", "next year. This does not apply to interns."),
)


def collect_review_state(document):
    """Return the reviewers' edits and decisions as (entry id, value) pairs."""
    return {
        (entry.id, value)
        for entry in document.entries
        for value, is_reviewed in [
            (entry.question, entry.question != entry.drafted_question),
            (entry.answer, entry.answer != entry.drafted_answer),
            ("rejected", entry.status is REJECTED),
            ("reviewed", entry.status is not DRAFT),
        ]
        if is_reviewed and not (value == "reviewed" and entry.status_before_stale is DRAFT)
    }


@pytest.mark.parametrize(
    ("database_url", "seed"), [("sqlite", 1), ("postgresql", 2)], indirect=["database_url"]
)
def test_invariants_and_reviews_survive_random_operations(
    service, policy_id, load_document, apply_to_policy, run_jobs, seed
):
    rng = random.Random(seed)

    def apply_to_random_entry(operation, *arguments):
        if entries := load_document(policy_id).entries:
            with service.write() as db:
                operation(
                    db, *get_reviewable_entry(db, rng.choice(entries).id), *arguments, "reviewer"
                )

    review_operations = [
        lambda: apply_to_random_entry(
            edit_entry, EntryEdit(status=rng.choice([APPROVED, REJECTED, DRAFT]))
        ),
        lambda: apply_to_random_entry(
            edit_entry, EntryEdit(question=f"Is it rule {rng.randrange(2)}?")
        ),
        lambda: apply_to_random_entry(edit_entry, EntryEdit(answer=f"It is {rng.random()}.")),
        lambda: apply_to_random_entry(edit_entry, EntryEdit(rank=rng.randrange(5))),
        lambda: apply_to_random_entry(
            change_cited_sentences, *find_span(service, policy_id, "five days")
        ),
        lambda: apply_to_policy(undo_last_change, "reviewer"),
    ]
    system_operations = [
        lambda: apply_to_policy(
            upload_version, SourceFile("p.md", rng.choice(TEXTS).encode()), "reviewer"
        ),
        lambda: apply_to_policy(
            upload_version, SourceFile("p.md", rng.choice(TEXTS).encode()), "reviewer"
        ),
        lambda: apply_to_policy(request_regeneration, "reviewer"),
        lambda: apply_to_policy(request_more_entries, 1, "reviewer"),
        lambda: apply_to_policy(
            request_selected_entry, *find_span(service, policy_id, "are paid"), "reviewer"
        ),
        lambda: run_jobs(queue_names=[QueueName.READ]),
        lambda: run_jobs(queue_names=[QueueName.READ]),
        run_jobs,
    ]
    for _ in range(120):
        if rng.random() < 0.4:
            with suppress(ConflictError):
                rng.choice(review_operations)()
        else:
            before = collect_review_state(load_document(policy_id))
            rng.choice(system_operations)()
            assert before <= collect_review_state(load_document(policy_id))
        assert_entry_invariants(service, policy_id)
    run_jobs()
    assert (load_document(policy_id).status, load_document(policy_id).error) == ("done", None)
