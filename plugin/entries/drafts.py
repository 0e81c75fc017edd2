"""Adds draft entries to a document without duplicating its existing entries."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy.orm import Session

from pipeline.faq import Citation, Faq, list_body_citations
from pipeline.generation.types import GenerationConstraints
from pipeline.passage import Passage
from pipeline.qa.types import CitedAnswerPart
from pipeline.revisions.version_index import VersionIndex
from pipeline.segmentation.answers import CitedAnswer
from plugin.audit_log import record_document_event
from plugin.entries.revalidation import EntryRevalidator, build_entry_answer, revalidate_entry
from plugin.errors import ConflictError, RequestError
from plugin.service import get_kind_classifier
from plugin.store.documents import StoredDocument, load_parsed_document
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import get_current_version, list_entries, renumber_entries

MAX_SELECTED_WORDS = 1_500


def get_citation_ends(citations: Iterable[Citation]) -> frozenset[int]:
    """Return the end offsets of `citations`, except those of context, which answers share.

    An end offset identifies a sentence in a version.
    """
    return frozenset(citation.end for citation in list_body_citations(citations))


def build_generation_constraints(entries: Sequence[Entry]) -> GenerationConstraints:
    """Exclude the sentences and questions of `entries`, including the rejected entries."""
    # If an entry's cited text was deleted, its question is allowed, since new text may answer it.
    blocking_entries = [
        entry
        for entry in entries
        if entry.current_citations or entry.status is EntryStatus.REJECTED
    ]
    questions = {
        text for entry in blocking_entries for text in (entry.question, entry.drafted_question)
    }
    return GenerationConstraints(
        excluded_sentence_ends=get_citation_ends(
            citation for entry in entries for citation in entry.current_citations
        ),
        excluded_questions=tuple(sorted(questions)),
    )


def add_drafts(db: Session, document: StoredDocument, faqs: Sequence[Faq]) -> int:
    """Append `faqs` as drafts and return the number added.

    Skip an FAQ if an entry cites any of its sentences. A reviewer may have added such an entry
    during generation.
    """
    entries = list_entries(db, document.id)
    cited_ends = build_generation_constraints(entries).excluded_sentence_ends
    new_faqs = [faq for faq in faqs if not get_citation_ends(faq.citations) & cited_ends]
    for rank, faq in enumerate(new_faqs, len(entries) + 1):
        db.add(build_entry(document, get_current_version(document).id, faq, rank))
    return len(new_faqs)


def replace_drafts(
    db: Session, document: StoredDocument, entry_ids: Collection[str], faqs: Sequence[Faq]
) -> int:
    """Replace the drafts in `entry_ids` with `faqs`, and return the number of new drafts.

    Each new draft takes the rank of the old draft that cites the same sentences, or else of the
    last remaining old draft.
    """
    entries = list_entries(db, document.id)
    old_drafts = [entry for entry in entries if entry.id in entry_ids and entry.is_regenerable]
    retained_entries = [entry for entry in entries if entry not in old_drafts]
    retained_ends = build_generation_constraints(retained_entries).excluded_sentence_ends
    old_ends = get_citation_ends(citation for entry in old_drafts for citation in entry.citations)
    new_faqs = [faq for faq in faqs if not get_citation_ends(faq.citations) & retained_ends]
    replaced_count = 0
    for faq in sorted(new_faqs, key=lambda faq: not get_citation_ends(faq.citations) & old_ends):
        ends = get_citation_ends(faq.citations)
        overlapping = [entry for entry in old_drafts if get_citation_ends(entry.citations) & ends]
        replaced = overlapping or old_drafts[-1:]
        if replaced:
            db.add(build_entry(document, get_current_version(document).id, faq, replaced[0].rank))
            replaced_count += 1
        for entry in replaced:
            old_drafts.remove(entry)
            db.delete(entry)
    renumber_entries(list_entries(db, document.id))
    return replaced_count


def restore_replaced_draft(
    db: Session,
    document: StoredDocument,
    entry_id: str,
    question: str,
    version_number: int,
    spans: Collection[tuple[int, int]],
) -> Entry:
    """Recreate a draft that regeneration deleted while a reviewer was editing it.

    It replaces the regenerable draft that cites the same sentences, and takes that draft's answer,
    whose context the models selected. Without such a draft, it is appended.
    """
    answer = build_selected_answer(document, version_number, spans, question)
    entries = list_entries(db, document.id)
    faq = build_verbatim_faq(db, question, answer, "generated")
    entry = build_entry(document, get_current_version(document).id, faq, len(entries) + 1)
    entry.id, entry.is_pinned = entry_id, True
    ends = get_citation_ends(answer.citations)
    for draft in entries:
        if draft.is_regenerable and get_citation_ends(draft.citations) == ends:
            for name in ("rank", "domain", "origin", "threads", "topic"):
                setattr(entry, name, getattr(draft, name))
            entry.set_answer(draft.rich_answer)
            entry.drafted_answer, entry.drafted_markdown = draft.answer, draft.answer_markdown
            entry.set_citations(draft.citations)
            db.delete(draft)
            break
    db.add(entry)
    db.flush()
    return entry


def pin_matching_draft(
    db: Session, document: StoredDocument, version_id: str, citations: Iterable[Citation]
) -> Entry | None:
    """Pin and return the unedited draft that cites exactly `citations`, if there is one."""
    expected = (EntryStatus.DRAFT, version_id, get_citation_ends(citations))
    for entry in list_entries(db, document.id):
        if (
            not entry.is_edited
            and (entry.status, entry.version_id, get_citation_ends(entry.citations)) == expected
        ):
            entry.is_pinned = True
            return entry
    return None


def add_selected_entry(
    db: Session, document: StoredDocument, version_id: str, faq: Faq, actor: str
) -> None:
    """Add `faq` as a pinned draft, unless a matching draft was created while it was generated."""
    if pin_matching_draft(db, document, version_id, faq.citations):
        return
    entry = build_entry(document, version_id, faq, len(list_entries(db, document.id)) + 1)
    entry.is_pinned = True
    db.add(entry)
    db.flush()
    if version_id != document.version_id:
        revalidate_entry(db, entry, EntryRevalidator(get_current_version(document)))
    record_document_event(db, document, actor, f"added an entry: {faq.question}")


def build_verbatim_faq(
    db: Session,
    question: str,
    source: CitedAnswerPart | CitedAnswer | Passage,
    origin: str,
    domain: str = "",
) -> Faq:
    """Build an unscored FAQ from a user's `question`, with the text of `source` as its answer."""
    return Faq(
        rank=0,
        question=question,
        answer=source.text,
        answer_phrase="",
        score=1,
        domain=domain,
        kind=get_kind_classifier(db)(question),
        parent=None,
        origin=origin,
        citations=source.citations,
        answer_markdown=source.markdown,
    )


def build_entry(document: StoredDocument, version_id: str, faq: Faq, rank: int) -> Entry:
    markdown = faq.rich_answer.markdown
    entry = Entry(
        document_id=document.id,
        version_id=version_id,
        rank=rank,
        question=faq.question,
        answer=faq.answer,
        drafted_question=faq.question,
        drafted_answer=faq.answer,
        answer_markdown=markdown,
        drafted_markdown=markdown,
        answer_phrase=faq.answer_phrase,
        score=faq.score,
        confidence=faq.confidence,
        domain=faq.domain,
        kind=faq.kind,
        origin=faq.origin,
        topic=faq.topic,
    )
    entry.set_citations(faq.citations)
    return entry


def build_selected_answer(
    document: StoredDocument,
    version_number: int,
    spans: Collection[tuple[int, int]],
    question: str = "",
) -> CitedAnswer:
    """Return the answer for the sentences that `spans` select in version `version_number`.

    Raise ConflictError if that version is no longer current, and RequestError if the selection is
    empty or too long.
    """
    version = get_current_version(document)
    if version.number != version_number:
        raise ConflictError(
            f"The document is at version {version.number} now. Choose again from that."
        )
    version_index = VersionIndex(load_parsed_document(version))
    passage = get_overlapping_passage(version_index, spans)
    if not passage.blocks:
        raise RequestError("Choose at least one sentence of the document.")
    if passage.word_count > MAX_SELECTED_WORDS:
        raise RequestError(
            f"An answer holds {MAX_SELECTED_WORDS:,} words at most. Choose less text."
        )
    return build_entry_answer(document, version_index, passage, question)


def get_overlapping_passage(
    version_index: VersionIndex, spans: Collection[tuple[int, int]]
) -> Passage:
    """Return the whole sentences that overlap `spans`, which are (start, end) text offsets."""
    return version_index.build_passage(
        index
        for index, sentence in enumerate(version_index.sentences)
        if any(start < sentence.end and sentence.start < end for start, end in spans)
    )
