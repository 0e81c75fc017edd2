"""The result types of question answering."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from pipeline.faq import Citation, list_body_citations
from pipeline.markdown_writer import escape_inline, escape_line_start
from pipeline.rich_text import RichText

CONFLICT_NOTICE = "The documents give different answers."
SUPERSEDED_NOTICE = "A newer, similar document changes this text or leaves it out."


class TrustLevel(IntEnum):
    """How much a source is trusted. If two sources answer, the higher level is preferred."""

    CHAT = 0  # mined from a forum or a channel
    DOCUMENT = 1
    REVIEWED = 2  # an approved entry, or a reviewer's note


@dataclass(frozen=True)
class AnswerSource:
    document_id: str
    version_id: str  # the version whose text the citation offsets refer to
    title: str
    url: str
    date: datetime.date
    trust_level: TrustLevel
    entry_id: str = ""  # set if the text comes from an approved entry
    is_superseded: bool = False  # a newer, similar document does not have the cited text
    is_share_date: bool = False  # `date` is when the file was shared, so the text's age is unknown

    @property
    def date_prefix(self) -> str:
        """The text to display before `date`."""
        return "shared " if self.is_share_date else ""

    @property
    def attribution(self) -> str:
        """The label that precedes this source's text if the sources conflict."""
        age = ", older document" if self.is_superseded else ""
        return f"{self.title} ({self.date_prefix}{self.date}{age}):"

    @property
    def precedence(self) -> tuple[TrustLevel, bool, datetime.date]:
        """A sort key by trust level and then by date. A share date says nothing about age."""
        return self.trust_level, not self.is_share_date, self.date

    @property
    def is_reviewed(self) -> bool:
        return self.trust_level is TrustLevel.REVIEWED


@dataclass(frozen=True)
class CitedAnswerPart:
    """The part of an answer that comes from one source."""

    source: AnswerSource
    text: str
    citations: tuple[Citation, ...]  # best first
    markdown: str = ""  # `text` with its lists, tables, code and links

    @property
    def rich_text(self) -> RichText:
        return RichText(self.text, self.markdown)

    @property
    def untitled(self) -> RichText:
        """`rich_text` without a leading document title, for use after `source.attribution`."""
        title = self.source.title
        text, text_count = re.subn(rf"^{re.escape(title)}(?::\s+| – )", "", self.text)
        markdown_pattern = rf"^{re.escape(escape_inline(title))}(?::\s+| – )"
        markdown = re.sub(markdown_pattern, "", self.markdown) if text_count else self.markdown
        return RichText(text, markdown)

    def duplicates_any(self, others: Iterable[CitedAnswerPart]) -> bool:
        """Return whether any of `others` has the same text or cites one of the same sentences."""
        return any(
            self.text == other.text
            or (
                self.source.document_id == other.source.document_id
                and not set(list_body_citations(self.citations)).isdisjoint(other.citations)
            )
            for other in others
        )


@dataclass(frozen=True)
class Answer:
    parts: tuple[CitedAnswerPart, ...] = ()  # best first; empty if the question is unanswered
    see_also: tuple[CitedAnswerPart, ...] = ()
    has_conflict: bool = False  # whether sources answer the question differently
    is_cached: bool = False

    @property
    def is_answered(self) -> bool:
        return bool(self.parts)

    @property
    def conflict_notice(self) -> str:
        """The sentence that introduces the parts if `has_conflict` is set."""
        is_superseded = all(part.source.is_superseded for part in self.parts)
        return SUPERSEDED_NOTICE if is_superseded else CONFLICT_NOTICE

    @property
    def text(self) -> str:
        """The answer as plain text. Conflicting parts are prefixed with their title and date."""
        if not self.has_conflict:
            return "\n\n".join(part.text for part in self.parts)
        attributed_parts = (
            f"{part.source.attribution} {part.untitled.text}" for part in self.parts
        )
        return "\n\n".join([self.conflict_notice, *attributed_parts])

    @property
    def rich_text(self) -> RichText:
        """`text` with the formatting of its parts."""
        paragraphs = [self.conflict_notice] if self.has_conflict else []
        for part in self.parts:
            if self.has_conflict:
                paragraphs.append(escape_line_start(escape_inline(part.source.attribution)))
            paragraphs.append((part.untitled if self.has_conflict else part.rich_text).source)
        return RichText(self.text, "\n\n".join(paragraphs))
