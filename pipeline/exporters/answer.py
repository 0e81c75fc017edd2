"""Formats the answer to one question as JSON or plain text."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from pipeline.exporters.text import INDENT, wrap_text
from pipeline.faq import Citation, is_http_url
from pipeline.qa.types import Answer, CitedAnswerPart
from pipeline.rich_text import Link

NO_ANSWER_MESSAGE = "Nothing in the documents answers this."

# Some line-based parsers treat these characters as line breaks, so the JSON output escapes them.
LINE_BREAK_ESCAPES = {
    ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"
}

type FileNameByVersion = Mapping[str, str]


@dataclass(frozen=True)
class SourcedCitation(Citation):
    """A citation with its document's metadata. `document` is the file name."""

    document: str
    document_id: str
    title: str
    date: str
    reviewed: bool


@dataclass(frozen=True)
class SeeAlso:
    """A passage that is related to the question but does not answer it."""

    text: str
    citations: list[SourcedCitation]


@dataclass(frozen=True)
class Reply:
    """The public form of an answer. The field names are JSON keys."""

    question: str
    answered: bool
    answer: str
    answer_html: str
    links: list[Link]
    from_memory: bool
    citations: list[SourcedCitation]
    see_also: list[SeeAlso]
    understood_as: str | None  # the standalone question that a follow-up was restated as


def build_reply(
    question: str, answer: Answer, file_names: FileNameByVersion, understood_as: str | None = None
) -> Reply:
    citations = [
        citation for part in answer.parts for citation in build_sourced_citations(part, file_names)
    ]
    see_also = [
        SeeAlso(part.text, build_sourced_citations(part, file_names)) for part in answer.see_also
    ]
    rich_text = answer.rich_text
    return Reply(
        question=question,
        answered=answer.is_answered,
        answer=rich_text.text,
        answer_html=rich_text.html,
        links=rich_text.links,
        from_memory=answer.is_cached,
        citations=citations,
        see_also=see_also,
        understood_as=understood_as,
    )


def build_sourced_citations(
    part: CitedAnswerPart, file_names: FileNameByVersion
) -> list[SourcedCitation]:
    source = part.source
    return [
        SourcedCitation(
            **asdict(replace(citation, url=citation.url or source.url)),
            document=file_names.get(source.version_id, source.title),
            document_id=source.document_id,
            title=source.title,
            date=source.date.isoformat(),
            reviewed=source.is_reviewed,
        )
        for citation in part.citations
    ]


def format_reply_json(reply: Reply) -> str:
    """Return `reply` as one line of JSON."""
    return json.dumps(asdict(reply), ensure_ascii=False).translate(LINE_BREAK_ESCAPES) + "\n"


def format_reply_text(reply: Reply) -> str:
    lines = [wrap_text(line, "", "") for line in (reply.answer or NO_ANSWER_MESSAGE).split("\n")]
    if reply.understood_as:
        lines.insert(0, wrap_text(f"Understood as: {reply.understood_as}", "", INDENT))
    if reply.links:
        lines += ["", "Links:", *(f"{INDENT}{link.text}: {link.url}" for link in reply.links)]
    if sources := dict.fromkeys(map(format_source_label, reply.citations)):
        lines += ["", "Source:" if len(sources) == 1 else "Sources:"]
        lines += [wrap_text(source, INDENT, INDENT * 2) for source in sources]
    if reply.see_also:
        lines += ["", "See also:"]
    for passage in reply.see_also:
        lines += [
            wrap_text(format_source_label(citation), INDENT, INDENT * 2)
            for citation in passage.citations[:1]
        ]
        lines.append(wrap_text(" ".join(passage.text.split()), f"{INDENT}> ", f"{INDENT}> "))
    return "\n".join(lines) + "\n"


def format_source_label(citation: SourcedCitation) -> str:
    """Return a label such as "handbook.pdf, page 3, Leave (2025-03-01, not reviewed)"."""
    location = citation.document, citation.page and f"page {citation.page}", citation.section
    review_status = "reviewed" if citation.reviewed else "not reviewed"
    label = f"{', '.join(field for field in location if field)} ({citation.date}, {review_status})"
    return f"{label} {citation.url}" if is_http_url(citation.url) else label
