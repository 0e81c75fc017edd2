"""The text that reviewers withheld from answers.

- A sentence that a reviewer cut from an entry's answer is never quoted.
- The sentences of a rejected entry are not quoted for a query similar to that entry's question.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.faq import Citation, list_body_citations
from pipeline.inference.paraphrase import MIN_CANDIDATE_COSINE, embed_questions
from pipeline.lang.en.tokens import compute_containment, extract_stems
from pipeline.models.loader import LightModels
from plugin.store.entries import Entry, EntryStatus, StoredCitation

# A shorter sentence, such as "No.", recurs in a document with unrelated meanings.
MIN_REPEATED_SENTENCE_WORDS = 5
# An approved entry with at least this similarity to the query is used even if a rejected entry that
# cites the same sentences has a higher similarity.
MIN_PREVAILING_SIMILARITY = 0.8


@dataclass(frozen=True)
class QuestionSimilarity:
    """Scores entries by the similarity of their questions to `question`, embedding on demand."""

    question: str
    models: LightModels
    scores: dict[str, float] = field(default_factory=dict)  # by entry id

    def score_entry(self, entry: Entry) -> float:
        """Return the best cosine of the entry's current and drafted question.

        The score is 1 if `question` contains all the keywords of either wording, as a compound
        question can.
        """
        if entry.id not in self.scores:
            wordings = list({entry.question, entry.drafted_question})
            stems = extract_stems(self.question)
            if any(compute_containment(extract_stems(text), stems) == 1 for text in wordings):
                self.scores[entry.id] = 1.0
            else:
                vectors = embed_questions([self.question, *wordings], self.models)
                self.scores[entry.id] = float((vectors[1:] @ vectors[0]).max())
        return self.scores[entry.id]

    def matches_entry(self, entry: Entry) -> bool:
        """Return whether `question` may reword the entry's question.

        The threshold is low, because callers only test entries whose sentences were retrieved.
        """
        return self.score_entry(entry) >= MIN_CANDIDATE_COSINE


@dataclass(frozen=True)
class Restriction:
    """The sentences that a reviewer cut from `entry`, or with `is_rejection` all that it cites."""

    entry: Entry
    is_rejection: bool
    ends: frozenset[int]  # end offsets in the document's current version
    quotes: frozenset[str]  # also covers a sentence that the document repeats or has moved

    def covers_citation(self, document_id: str, citation: Citation) -> bool:
        """Return whether `citation`, which must be of the current version, is restricted."""
        return document_id == self.entry.document_id and (
            citation.end in self.ends or citation.quote in self.quotes
        )


def list_restrictions(
    db: Session,
    document_ids: Collection[str],
    citations: Sequence[Citation],
    *,
    include_rejected: bool = False,
) -> list[Restriction]:
    """Return the cuts and rejections that may cover `citations` in the given documents.

    With `include_rejected`, rejected text may be quoted, so only the cuts are returned.
    """
    statement = select(Entry).where(
        Entry.document_id.in_(document_ids),
        (Entry.status == EntryStatus.REJECTED) | (Entry.answer != Entry.drafted_answer),
        Entry.citation_rows.any(
            StoredCitation.end.in_({citation.end for citation in citations})
            | StoredCitation.quote.in_({citation.quote for citation in citations})
        ),
    )
    restrictions = []
    for entry in db.scalars(statement).all():
        restrictions.append(
            build_restriction(
                entry, entry.current_cut_citations, entry.cut_citations, is_rejection=False
            )
        )
        if entry.status is EntryStatus.REJECTED and not include_rejected:
            restrictions.append(
                build_restriction(
                    entry, entry.current_citations, entry.citations, is_rejection=True
                )
            )
    return restrictions


def build_restriction(
    entry: Entry,
    current_citations: Sequence[Citation],
    reviewed_citations: Sequence[Citation],
    *,
    is_rejection: bool,
) -> Restriction:
    # Other answers need the same headings and notices, so an entry's context is not restricted.
    current_citations = list_body_citations(current_citations)
    reviewed_citations = list_body_citations(reviewed_citations)
    quotes = (citation.quote for citation in (*current_citations, *reviewed_citations))
    return Restriction(
        entry,
        is_rejection,
        frozenset(citation.end for citation in current_citations),
        frozenset(quote for quote in quotes if len(quote.split()) >= MIN_REPEATED_SENTENCE_WORDS),
    )


def filter_restrictions(
    restrictions: Sequence[Restriction],
    document_id: str,
    citations: Sequence[Citation],
    similarity: QuestionSimilarity,
) -> list[Restriction]:
    """Return those of `restrictions` that cover any of `citations` for the current query."""
    return [
        restriction
        for restriction in restrictions
        if any(restriction.covers_citation(document_id, citation) for citation in citations)
        and (not restriction.is_rejection or similarity.matches_entry(restriction.entry))
    ]


def is_entry_overruled(
    entry: Entry, restrictions: Sequence[Restriction], similarity: QuestionSimilarity
) -> bool:
    """Return whether `entry` shows text withheld from an entry that is closer to the query."""
    return any(
        similarity.matches_entry(restriction.entry)
        and similarity.score_entry(entry)
        < min(
            similarity.score_entry(restriction.entry),
            MIN_PREVAILING_SIMILARITY if restriction.is_rejection else 1,
        )
        for restriction in filter_restrictions(
            restrictions, entry.document_id, entry.visible_citations, similarity
        )
    )
