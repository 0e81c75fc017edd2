"""The tasks that generate entries with the heavy worker's models."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.document import Document
from pipeline.faq import EntryCount, FaqSet
from pipeline.generate import generate_faq_for_passage, generate_faqs
from pipeline.generation.scheduler import get_default_entry_count
from pipeline.generation.types import GenerationConstraints
from pipeline.models.cache import OutputCache, wrap_with_cache
from pipeline.models.loader import Models
from pipeline.revisions.alignment import find_changed_sentence_ends
from pipeline.revisions.version_index import VersionIndex
from plugin.entries.drafts import (
    add_drafts,
    add_selected_entry,
    build_generation_constraints,
    replace_drafts,
)
from plugin.jobs.context import JobContext, JobInterruptedError
from plugin.jobs.kinds import GenerateDraftsJob, GenerateMoreJob, GenerateSelectedJob, RegenerateJob
from plugin.store.documents import (
    DocumentVersion,
    ModelOutput,
    StoredDocument,
    load_parsed_document,
)
from plugin.store.entries import Entry
from plugin.store.queries import list_entries, list_versions

CACHE_LOOKUP_BATCH_SIZE = 10_000  # SQLite allows 32,766 parameters per statement.


@dataclass(frozen=True)
class DocumentSnapshot:
    """The state of a document when the job started."""

    document: StoredDocument
    parsed_document: Document
    entries: Sequence[Entry]


def generate_version_drafts(context: JobContext, spec: GenerateDraftsJob) -> None:
    """Generate drafts for the whole document the first time, and later for its changes only."""
    start_time = time.monotonic()
    snapshot = load_snapshot(context, spec.document_id)
    document, parsed_document = snapshot.document, snapshot.parsed_document
    if document.drafted_version_id == document.version_id:
        return
    if document.drafted_version_id:
        result = replace(
            generate_for_changed_passages(context, snapshot), warnings=parsed_document.warnings
        )
    else:
        result = generate_from_snapshot(
            context,
            snapshot,
            document.requested_entry_count,
            build_generation_constraints(snapshot.entries),
        )
    with begin_save_transaction(context, snapshot) as (db, document):
        add_drafts(db, document, result.faqs)
        assert document.version
        document.drafted_version_id = document.version_id
        document.warnings = list(result.warnings)
        document.processing_seconds = document.version.parse_seconds + time.monotonic() - start_time


def generate_for_changed_passages(context: JobContext, snapshot: DocumentSnapshot) -> FaqSet:
    """Generate from the changed passages, to replace deleted drafts and to cover new text."""
    new_index = VersionIndex(snapshot.parsed_document)
    constraints = build_generation_constraints(snapshot.entries)
    earlier_indexes = iter_versions_since_generation(context, snapshot.document)
    drafted_index = next(earlier_indexes)
    # An intermediate version may have deleted the draft of a passage that has since been restored.
    changed_ends = find_changed_sentence_ends(drafted_index, new_index).union(
        *(find_changed_sentence_ends(old_index, new_index) for old_index in earlier_indexes)
    )
    changed_ends -= constraints.excluded_sentence_ends
    if not changed_ends:
        return FaqSet(snapshot.parsed_document, (), ())
    count = snapshot.document.requested_entry_count or get_default_entry_count(
        snapshot.parsed_document.words
    )
    if count != "all":
        # Use the largest of: the shortfall, the changed text's share, and the added text's share.
        # Only the last is rounded up. Otherwise every small edit would add a draft.
        count = max(
            count - sum(bool(entry.current_citations) for entry in snapshot.entries),
            round(count * len(changed_ends) / len(new_index.sentences)),
            math.ceil(count * (1 - len(drafted_index.passages) / len(new_index.passages))),
        )
    if not count:
        return FaqSet(snapshot.parsed_document, (), ())
    return generate_from_snapshot(
        context, snapshot, count, replace(constraints, required_sentence_ends=changed_ends)
    )


def iter_versions_since_generation(
    context: JobContext, document: StoredDocument
) -> Iterator[VersionIndex]:
    """Yield the parsed versions from `drafted_version_id` up to, but excluding, the current one."""
    with context.service.read() as db:
        version_ids = [
            version.id
            for version in list_versions(db, document.id)
            if version.word_count is not None
        ][::-1]
    assert document.drafted_version_id and document.version_id
    start = version_ids.index(document.drafted_version_id)
    for version_id in version_ids[start : version_ids.index(document.version_id)]:
        with context.service.read() as db:
            parsed_document = load_parsed_document(db.get_one(DocumentVersion, version_id))
        yield VersionIndex(parsed_document)


def generate_more_drafts(context: JobContext, spec: GenerateMoreJob) -> None:
    snapshot = load_snapshot(context, spec.document_id)
    count = spec.count
    result = generate_from_snapshot(
        context, snapshot, count, build_generation_constraints(snapshot.entries)
    )
    with begin_save_transaction(context, snapshot) as (db, document):
        added_count = add_drafts(db, document, result.faqs)
        document.warnings = list(snapshot.parsed_document.warnings)
        if count != "all" and added_count < count:
            document.warnings.append(f"Found {added_count} more of the {count} asked for.")


def regenerate_drafts(context: JobContext, spec: RegenerateJob) -> None:
    """Replace the unedited drafts.

    Their questions are excluded, because generation is deterministic and would repeat them.
    """
    snapshot = load_snapshot(context, spec.document_id)
    drafts = [
        entry for entry in snapshot.entries if entry.is_regenerable and entry.origin == "generated"
    ]
    retained_entries = [entry for entry in snapshot.entries if entry not in drafts]
    constraints = replace(
        build_generation_constraints(retained_entries),
        excluded_exact_questions=tuple(entry.question for entry in drafts),
    )
    faqs = (
        generate_from_snapshot(context, snapshot, len(drafts), constraints).faqs if drafts else ()
    )
    with begin_save_transaction(context, snapshot) as (db, document):
        replaced_count = replace_drafts(db, document, {entry.id for entry in drafts}, faqs)
        document.warnings = list(snapshot.parsed_document.warnings)
        if not drafts:
            document.warnings.append("Only unedited drafts are regenerated, and there are none.")
        elif replaced_count < len(drafts):
            document.warnings.append(
                f"Found other wordings for {replaced_count} of {len(drafts)} drafts."
            )


def generate_selected_entry(context: JobContext, spec: GenerateSelectedJob) -> None:
    with context.service.read() as db:
        version_index = VersionIndex(
            load_parsed_document(db.get_one(DocumentVersion, spec.version_id))
        )
    passage = version_index.build_passage(version_index.get_indices(spec.sentence_ends))
    faq = generate_faq_for_passage(passage, version_index.document, get_cached_models(context))
    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, spec.document_id)
        add_selected_entry(db, document, spec.version_id, faq, spec.actor)
        update_document_domain(db, document)


def load_snapshot(context: JobContext, document_id: str) -> DocumentSnapshot:
    with context.service.read() as db:
        document = db.get_one(StoredDocument, document_id)
        assert document.version
        return DocumentSnapshot(
            document, load_parsed_document(document.version), list_entries(db, document.id)
        )


def generate_from_snapshot(
    context: JobContext,
    snapshot: DocumentSnapshot,
    count: EntryCount,
    constraints: GenerationConstraints,
) -> FaqSet:
    models, level = get_cached_models(context), snapshot.document.level
    return generate_faqs(
        snapshot.parsed_document,
        models,
        count=count,
        level=level,
        constraints=constraints,
        progress=context.report_progress,
    )


@contextmanager
def begin_save_transaction(
    context: JobContext, snapshot: DocumentSnapshot
) -> Iterator[tuple[Session, StoredDocument]]:
    """Open the job's final transaction, or requeue the job if a new version became current."""
    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, snapshot.document.id)
        if document.version_id != snapshot.document.version_id:
            raise JobInterruptedError
        yield db, document
        update_document_domain(db, document)


def update_document_domain(db: Session, document: StoredDocument) -> None:
    """Set `document.domain` to the most common domain among its entries."""
    domain_counts = Counter(entry.domain for entry in list_entries(db, document.id))
    document.domain = max(domain_counts, key=domain_counts.__getitem__, default="")


def get_cached_models(context: JobContext, document_id: str | None = None) -> Models:
    """Return the worker's models with their outputs cached in SQL under `document_id`.

    The default is the job's document. A job without one reads the cache, but adds nothing to it.
    """
    document_id = document_id or context.job.document_id

    def load_outputs(keys: Collection[str]) -> dict[str, bytes]:
        cached_outputs: dict[str, bytes] = {}
        with context.service.read() as db:
            for batch in batched(keys, CACHE_LOOKUP_BATCH_SIZE, strict=False):
                rows = db.scalars(select(ModelOutput).where(ModelOutput.key.in_(batch)))
                cached_outputs |= {row.key: row.value for row in rows}
        return cached_outputs

    def save_outputs(outputs: Mapping[str, bytes]) -> None:
        if document_id is None:
            return
        with context.begin_leased_transaction() as (db, _):
            if db.get(StoredDocument, document_id, with_for_update=True) is None:
                raise JobInterruptedError
            db.add_all(
                ModelOutput(document_id=document_id, key=key, value=value)
                for key, value in outputs.items()
            )

    assert context.models
    return wrap_with_cache(context.models, OutputCache(load_outputs, save_outputs))
