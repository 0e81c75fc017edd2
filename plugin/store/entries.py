"""Tables for FAQ entries and their citations, audit events and votes."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import JSON, ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from pipeline.faq import Citation, Faq
from pipeline.lang.en.numbers import find_differing_quantities
from pipeline.revisions.alignment import ChangeType
from pipeline.revisions.changes import TextChange
from pipeline.revisions.edits import apply_source_change, list_cut_citations, trim_citations
from pipeline.revisions.formatting import merge_source_change
from pipeline.rich_text import RichText
from plugin.store.base import Base, CreatedAt, Id, Json, SerialId, generate_id
from plugin.store.documents import DocumentId


class EntryStatus(StrEnum):
    DRAFT = "draft"
    APPROVED = "approved"
    REJECTED = "rejected"
    STALE = "stale"


@dataclass(frozen=True)
class Conflict:
    """Why an entry is stale although its own sentences and their context are unchanged.

    The text that caused it is `[start:end]` of `version_id`. It is not copied here, because it may
    belong to a document that has another audience or is deleted later.
    """

    reason: ChangeType
    version_id: str = ""
    start: int = 0
    end: int = 0
    is_removal: bool = False
    message: str = ""  # why the check was not completed

    @classmethod
    def from_change(cls, reason: ChangeType, change: TextChange, version_id: str) -> Self:
        sentences = change.passage.sentences
        return cls(reason, version_id, sentences[0].start, sentences[-1].end, change.is_removal)


class StoredCitation(Base):
    __tablename__ = "citations"

    id: Mapped[SerialId]
    entry_id: Mapped[str] = mapped_column(ForeignKey("faqs.id", ondelete="CASCADE"), index=True)
    # The offsets of a proposed citation refer to the document's current version. Otherwise they
    # refer to the version in `Entry.version_id`.
    proposed: Mapped[bool]
    quote: Mapped[str]
    start: Mapped[int]
    end: Mapped[int]
    page: Mapped[int | None]
    section: Mapped[str]
    url: Mapped[str] = mapped_column(default="")  # the cited forum post, if any
    is_context: Mapped[bool] = mapped_column(default=False, server_default=false())

    @property
    def value(self) -> Citation:
        return Citation(
            self.quote,
            self.start,
            self.end,
            self.page,
            self.section,
            url=self.url,
            is_context=self.is_context,
        )


class Entry(Base):
    """One question and answer of a document's FAQ.

    `version_id` is the document's current version, unless the entry is stale or rejected because
    its own sentences or their context changed.
    """

    __tablename__ = "faqs"
    __table_args__ = (Index(None, "status", "document_id"),)

    id: Mapped[Id]
    document_id: Mapped[DocumentId]
    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), index=True
    )
    rank: Mapped[int]
    status: Mapped[EntryStatus] = mapped_column(default=EntryStatus.DRAFT)
    revision: Mapped[int] = mapped_column(default=1)  # incremented when text or status changes

    question: Mapped[str]
    answer: Mapped[str]
    drafted_question: Mapped[str]  # as generated, before any edit
    drafted_answer: Mapped[str]
    # The `RichText.markdown` of `answer`, `drafted_answer` and `proposed_answer`.
    answer_markdown: Mapped[str] = mapped_column(default="", server_default="")
    drafted_markdown: Mapped[str] = mapped_column(default="", server_default="")
    proposed_markdown: Mapped[str] = mapped_column(default="", server_default="")
    answer_phrase: Mapped[str]
    score: Mapped[float]
    confidence: Mapped[float | None]  # the quality model's score for the entry as generated
    domain: Mapped[str]
    kind: Mapped[str]
    origin: Mapped[str]
    # Set when a user selects or reorders the entry. Regeneration then keeps it.
    is_pinned: Mapped[bool] = mapped_column(default=False)
    # Set on a draft that was generated for a collection. It is never posted without review.
    requires_approval: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Set when the entry is sent to a platform. Only a user's request then replaces it.
    is_posted: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Set when the cited sentences of an edited answer change; its quantities may be outdated.
    has_changed_source: Mapped[bool] = mapped_column(default=False, server_default=false())

    # For a mined entry, the threads that ask its question. The answer is from the first thread.
    threads: Mapped[list[str]] = mapped_column(default=list)
    topic: Mapped[str] = mapped_column(default="")

    # These three are set while the entry cites an old version or has a conflict.
    stale_reason: Mapped[ChangeType | None]
    proposed_answer: Mapped[str | None]
    status_before_stale: Mapped[EntryStatus | None]
    # The last version in which the entry is known to hold, until the changes since then have passed
    # the models' check or a reviewer has accepted them.
    baseline_version_id: Mapped[str | None]
    conflict_fields: Mapped[Json | None] = mapped_column(JSON(none_as_null=True))

    created_at: Mapped[CreatedAt]

    citation_rows: Mapped[list[StoredCitation]] = relationship(
        cascade="all, delete-orphan",
        passive_deletes=True,
        order_by=(StoredCitation.is_context, StoredCitation.start),
        lazy="selectin",
    )

    @property
    def conflict(self) -> Conflict | None:
        if not (fields := self.conflict_fields):
            return None
        arguments: dict[str, Any] = fields | {"reason": ChangeType(fields["reason"])}
        return Conflict(**arguments)

    @conflict.setter
    def conflict(self, conflict: Conflict | None) -> None:
        self.conflict_fields = asdict(conflict) if conflict else None

    @property
    def stale_message(self) -> str:
        """Why the entry's check was not completed, if that is its stale reason."""
        conflict = self.conflict
        return conflict.message if conflict and conflict.reason is self.stale_reason else ""

    @property
    def is_contradicted(self) -> bool:
        return self.conflict is not None and self.conflict.reason is ChangeType.CONTRADICTED

    @property
    def citations(self) -> tuple[Citation, ...]:
        """Every sentence that the entry cites. Outputs must use `visible_citations` instead."""
        return tuple(row.value for row in self.citation_rows if not row.proposed)

    @property
    def proposed_citations(self) -> tuple[Citation, ...]:
        return tuple(row.value for row in self.citation_rows if row.proposed)

    @property
    def current_citations(self) -> tuple[Citation, ...]:
        """The citations whose offsets refer to the document's current version."""
        return self.proposed_citations if self.stale_reason else self.citations

    @property
    def visible_citations(self) -> tuple[Citation, ...]:
        """The citations that readers may see: `citations` without the text that an edit cut."""
        citations = self.citations
        return trim_citations(self.answer, citations) if self.is_reworded else citations

    @property
    def cut_citations(self) -> tuple[Citation, ...]:
        """Those of `citations` that an edit cut, wholly or in part."""
        return list_cut_citations(self.answer, self.citations) if self.is_reworded else ()

    @property
    def current_cut_citations(self) -> tuple[Citation, ...]:
        """Those of `current_citations` that `current_answer` omits, wholly or in part."""
        if not self.is_reworded:
            return ()
        return list_cut_citations(self.current_answer, self.current_citations)

    @property
    def current_answer(self) -> str:
        """The answer for the current version: `answer` with any source change applied."""
        if self.proposed_answer is None:
            return self.answer
        if not self.is_reworded:
            return self.proposed_answer
        return apply_source_change(
            self.answer, self.citations, self.proposed_citations, self.proposed_answer
        )

    @property
    def rich_answer(self) -> RichText:
        return RichText(self.answer, self.answer_markdown)

    @property
    def rich_draft(self) -> RichText:
        return RichText(self.drafted_answer, self.drafted_markdown)

    @property
    def rich_proposal(self) -> RichText | None:
        if self.proposed_answer is None:
            return None
        return RichText(self.proposed_answer, self.proposed_markdown)

    @property
    def current_rich_answer(self) -> RichText:
        """`current_answer` with its formatting, and with the current version's links."""
        if not (proposal := self.rich_proposal):
            return self.rich_answer
        if not self.is_answer_edited:
            return proposal
        return merge_source_change(self.rich_answer, self.current_answer, self.rich_draft, proposal)

    def set_answer(self, answer: RichText) -> None:
        self.answer, self.answer_markdown = answer.text, answer.markdown

    def set_proposal(self, reason: ChangeType | None, proposal: RichText | None) -> None:
        self.stale_reason = reason
        self.proposed_answer = proposal.text if proposal else None
        self.proposed_markdown = proposal.markdown if proposal else ""

    def list_differing_figures(self, answer: str) -> list[str]:
        """Return the figures in `answer` that differ from the entry's current source."""
        source_text = self.proposed_answer or self.drafted_answer
        context = (f"{citation.section}\n{citation.quote}" for citation in self.current_citations)
        return find_differing_quantities(answer, "\n".join((source_text, *context)))

    def list_unconfirmed_figures(self, answer: str) -> list[str]:
        """Return the differing figures that must be confirmed before `answer` is published."""
        if not (self.stale_reason or self.has_changed_source):
            return []
        is_approved = self.status is EntryStatus.APPROVED
        confirmed = self.list_differing_figures(self.answer) if is_approved else []
        return [figure for figure in self.list_differing_figures(answer) if figure not in confirmed]

    @property
    def is_reworded(self) -> bool:
        return self.answer != self.drafted_answer

    @property
    def is_answer_edited(self) -> bool:
        """Whether a reviewer changed the answer's words, links or formatting."""
        return self.is_reworded or self.answer_markdown != self.drafted_markdown

    @property
    def is_edited(self) -> bool:
        return self.question != self.drafted_question or self.is_answer_edited

    @property
    def is_regenerable(self) -> bool:
        """Whether regeneration may delete the entry: it is an unedited, unpinned draft."""
        return self.status is EntryStatus.DRAFT and not (self.is_edited or self.is_pinned)

    @property
    def has_review(self) -> bool:
        """Whether a reviewer has edited, approved or rejected the entry, even if it is stale."""
        status = self.status_before_stale if self.status is EntryStatus.STALE else self.status
        return self.is_edited or status is not EntryStatus.DRAFT

    @property
    def is_replaceable(self) -> bool:
        """Whether a new version may replace the entry: it is regenerable and was never posted."""
        return self.is_regenerable and not self.is_posted

    @property
    def unreviewed_confidence(self) -> float | None:
        """The quality model's score, or None once a user has reviewed or edited the entry."""
        return self.confidence if self.status is EntryStatus.DRAFT and not self.is_edited else None

    def has_low_confidence(self, min_confidence: float) -> bool:
        confidence = self.unreviewed_confidence
        return confidence is not None and confidence < min_confidence

    def set_citations(
        self, citations: Iterable[Citation], proposed: Iterable[Citation] = ()
    ) -> None:
        self.citation_rows = [
            *(StoredCitation(proposed=False, **asdict(citation)) for citation in citations),
            *(StoredCitation(proposed=True, **asdict(citation)) for citation in proposed),
        ]

    def to_faq(self, rank: int | None = None) -> Faq:
        """Return the entry as readers may see it. Every post, page and export starts from this."""
        return Faq(
            rank=rank or self.rank,
            question=self.question,
            answer=self.answer,
            answer_phrase=self.answer_phrase,
            score=self.score,
            domain=self.domain,
            kind=self.kind,
            parent=None,
            origin=self.origin,
            citations=self.visible_citations,
            confidence=None if self.is_edited else self.confidence,
            topic=self.topic,
            frequency=len(self.threads),
            answer_markdown=self.answer_markdown,
        )


class AuditEvent(Base):
    """One action on a document or one of its entries, for the history view and for undo."""

    __tablename__ = "audit_events"

    id: Mapped[SerialId]
    document_id: Mapped[DocumentId]
    entry_id: Mapped[str | None] = mapped_column(
        ForeignKey("faqs.id", ondelete="SET NULL"), index=True
    )
    # Events with the same batch id come from one user action and are undone together.
    batch: Mapped[str] = mapped_column(default=generate_id, index=True)
    actor: Mapped[str]
    action: Mapped[str]  # displayed after the actor's name, e.g. "approved" or "added version 2"
    before: Mapped[Json] = mapped_column(default=dict)  # snapshot of the entry
    after: Mapped[Json] = mapped_column(default=dict)
    undoable: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[CreatedAt]

    @property
    def changes_rank(self) -> bool:
        return self.before.get("rank") != self.after.get("rank")

    @property
    def changes_content(self) -> bool:
        """Whether the event changes any field of the entry other than its rank."""
        return self.before | {"rank": None} != self.after | {"rank": None}


class Vote(Base):
    """One reader's helpful or unhelpful vote on an entry."""

    __tablename__ = "votes"

    entry_id: Mapped[str] = mapped_column(
        ForeignKey("faqs.id", ondelete="CASCADE"), primary_key=True
    )
    voter: Mapped[str] = mapped_column(primary_key=True)
    helpful: Mapped[bool]
