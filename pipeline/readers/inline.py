"""Converts the formatted text runs of an HTML or DOCX paragraph to parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from pipeline.document import BlockKind, BlockRole, RangeKind
from pipeline.readers.annotated_text import (
    add_footnote_references,
    add_link,
    add_range,
    join_texts,
    slice_text,
    transfer_ranges,
)
from pipeline.readers.line_patterns import is_mid_sentence_break, is_title_like
from pipeline.readers.normalization import normalize_characters, normalize_text
from pipeline.readers.parts import BOLD_HEADING_LEVEL, QUESTION_LEVEL, Part

# Placeholder (a Unicode noncharacter) for a checked form control. It is removed if it precedes the
# line's text and is the line's only checkbox; otherwise it becomes "☒".
CHECKED_CONTROL = "\ufdd0"


@dataclass(frozen=True)
class TextRun:
    text: str  # "\n" is a line break
    is_bold: bool = False
    url: str = ""  # the link target as the file has it, which may be relative
    is_code: bool = False
    is_italic: bool = False
    footnote_id: str = ""  # set on an empty run at the position of a footnote marker


@dataclass(frozen=True)
class FormattedLine:
    text: str
    bold_prefix: str
    is_emphasized: bool = False  # every word is bold or italic

    @property
    def is_bold(self) -> bool:
        return bool(self.bold_prefix) and not self.text[len(self.bold_prefix) :].strip("?:. ")


def split_paragraph_lines(runs: Iterable[TextRun]) -> list[FormattedLine]:
    """Split a paragraph at each line break that is not inside a sentence."""
    groups: list[list[FormattedLine]] = []
    previous_text = ""
    for line in _split_at_line_breaks(runs):
        if previous_text and line.text and is_mid_sentence_break(previous_text, line.text):
            groups[-1].append(line)
        elif line.text:
            groups.append([line])
        previous_text = line.text
    return [
        FormattedLine(
            join_texts(" ", (line.text for line in group)),
            group[0].bold_prefix,
            all(line.is_emphasized for line in group),
        )
        for group in groups
    ]


def convert_line_to_parts(line: FormattedLine, plain_part: Part) -> list[Part]:
    """Convert a bold line or a bold leading question to a heading; else return `[plain_part]`."""
    question = line.bold_prefix
    if line.text[len(question) :].startswith("?"):
        question += "?"
    answer_start = len(line.text) - len(line.text[len(question) :].lstrip())
    answer = slice_text(line.text, answer_start, len(line.text))
    if question.endswith("?") and " " in question and answer and not answer[0].islower():
        return [
            Part(
                BlockKind.HEADING,
                question,
                QUESTION_LEVEL,
                is_boilerplate=plain_part.is_boilerplate,
            ),
            Part(BlockKind.PARAGRAPH, answer, is_boilerplate=plain_part.is_boilerplate),
        ]
    if (
        line.is_bold
        and plain_part.kind is BlockKind.PARAGRAPH
        and not plain_part.level
        and not plain_part.is_boilerplate
    ):
        if line.text.endswith("?"):
            return [Part(BlockKind.HEADING, line.text, QUESTION_LEVEL)]
        if is_title_like(line.text):
            return [Part(BlockKind.HEADING, line.text, BOLD_HEADING_LEVEL)]
    if line.is_emphasized and plain_part.kind is BlockKind.PARAGRAPH:
        return [replace(plain_part, role=BlockRole.EMPHASIS)]
    return [plain_part]


def _split_at_line_breaks(runs: Iterable[TextRun]) -> Iterator[FormattedLine]:
    lines: list[list[TextRun]] = [[]]
    for run in runs:
        first, *others = run.text.split("\n")
        lines[-1].append(replace(run, text=first) if others else run)
        lines.extend([replace(run, text=other)] for other in others)
    for line in map(_resolve_checked_controls, lines):
        bold_runs = takewhile(lambda run: run.is_bold or not run.text.strip(), line)
        is_emphasized = all(
            run.is_bold or run.is_italic or not any(map(str.isalnum, run.text)) for run in line
        )
        text = _add_footnote_ranges(_annotate_runs(line), line)
        yield FormattedLine(text, _join_runs(bold_runs), is_emphasized)


def _resolve_checked_controls(runs: list[TextRun]) -> list[TextRun]:
    text = "".join(run.text for run in runs).strip()
    if CHECKED_CONTROL not in text:
        return runs
    is_leading = text.rfind(CHECKED_CONTROL) == 0 and len(text) > 1 and "☐" not in text
    glyph = "" if is_leading else "☒"
    return [replace(run, text=run.text.replace(CHECKED_CONTROL, glyph)) for run in runs]


def _annotate_runs(runs: list[TextRun]) -> str:
    """Return the normalized text of `runs`, with their links and inline code."""
    if not any(run.url or run.is_code for run in runs):
        return _join_runs(runs)
    segments = []
    for url, linked_runs in groupby((run for run in runs if run.text), lambda run: run.url):
        pieces = []
        for is_code, group in groupby(linked_runs, lambda run: run.is_code):
            text = normalize_characters("".join(run.text for run in group))
            pieces.append(add_range(text, RangeKind.CODE) if is_code else text)
        segments.append(add_link(join_texts("", pieces), url))
    return transfer_ranges(join_texts("", segments), _join_runs(runs))


def _add_footnote_ranges(text: str, runs: list[TextRun]) -> str:
    """Return `text`, the normalized text of `runs`, with a range for each footnote marker."""
    references = (
        (len(_join_runs(runs[:index])), run.footnote_id)
        for index, run in enumerate(runs)
        if run.footnote_id
    )
    return add_footnote_references(text, references)


def _join_runs(runs: Iterable[TextRun]) -> str:
    # Convert the Symbol-font bullet first, because normalization removes private-use characters.
    return normalize_text("".join(run.text for run in runs).replace("\uf0b7", "•"))
