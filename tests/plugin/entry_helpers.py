"""Shared by tests of entries: invariant checks, and wrappers that observe model calls."""

from dataclasses import replace

from plugin.store.documents import DocumentVersion, StoredDocument
from plugin.store.entries import EntryStatus
from plugin.store.queries import list_entries
from tests.service import POLICY

APPROVED, DRAFT, REJECTED, STALE = map(EntryStatus, ("approved", "draft", "rejected", "stale"))
POLICY_WITH_14_DAYS = POLICY.replace("30 days", "14 days")


def assert_entry_invariants(service, document_id):
    """Assert that ranks are consecutive, staleness is consistent, and citations are exact."""
    with service.read() as db:
        document, entries = db.get_one(StoredDocument, document_id), list_entries(db, document_id)
        assert [entry.rank for entry in entries] == list(range(1, len(entries) + 1))
        for entry in entries:
            assert entry.citations
            has_conflict = entry.conflict and entry.conflict.reason is entry.stale_reason
            is_current = entry.stale_reason is None or bool(has_conflict)
            assert (entry.version_id == document.version_id) == is_current
            assert entry.status is REJECTED or (entry.status is STALE) == bool(entry.stale_reason)
            for version_id, citations in [
                (entry.version_id, entry.citations),
                (document.version_id, entry.proposed_citations),
            ]:
                text = db.get_one(DocumentVersion, version_id).text
                assert all(
                    text[citation.start : citation.end] == citation.quote for citation in citations
                )


def find_span(service, document_id, words):
    """Return the current version's number, and a list with the span of `words` in its text."""
    with service.read() as db:
        version = db.get_one(StoredDocument, document_id).version
        start = version.text.index(words)
        return version.number, [(start, start + len(words))]


def record_model_inputs(models, recorded_inputs):
    """Return `models` wrapped to append every input to `recorded_inputs`."""

    def wrap_model(model):
        return lambda inputs: recorded_inputs.extend(map(str, inputs)) or model(inputs)

    roles = ("embed", "score_relevance", "find_spans", "generate_questions", "score_questions")
    return replace(models, **{role: wrap_model(getattr(models, role)) for role in roles})


def call_during_first_embedding(models, callback):
    """Return `models` wrapped to run `callback` during the first call of `embed`."""
    pending_callbacks = [callback]

    def embed(texts):
        if pending_callbacks:
            pending_callbacks.pop()()
        return models.embed(texts)

    # A different fingerprint bypasses the output cache, so `embed` is always called.
    return replace(models, embed=embed, fingerprint="interrupted")
