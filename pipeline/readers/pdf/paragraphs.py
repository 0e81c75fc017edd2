"""Groups the lines of a column into paragraphs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from pipeline.readers.numbering import is_number_marker, parse_label_ordinals, split_marker_labels
from pipeline.readers.pdf.dehyphenation import SpellingStatistics, prepare_line_join
from pipeline.readers.pdf.geometry import Box, TextStyle
from pipeline.readers.pdf.lines import (
    AMBIGUOUS_BULLETS,
    Line,
    compute_line_bounds,
    ends_pdf_sentence,
    is_monospaced,
)

TOC_LINE = re.compile(r"(?:[._·…] ?){4}\s*(?:[A-Z]?-?\d{1,4}|[ivxl]+)$")
_WORD_BEFORE_NUMBER = re.compile(
    r"\b(?:paragraphs?|(?:sub)?sections?|clauses?|steps?|figure|table|page|of|in|to|the|see|at"
    r"|through|under|than|by|is|from|within|one|two|three|four|five|six|seven|ten|thirty)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LayoutStatistics:
    """Document-wide typography that paragraph detection compares each line against."""

    body_style: TextStyle
    line_spacing_by_size: dict[float, float]  # font size -> baseline distance within a paragraph
    spelling: SpellingStatistics


@dataclass(frozen=True)
class PdfParagraph:
    lines: tuple[Line, ...]
    pages: tuple[int, ...]  # page number of each line
    column: Box  # the column that contains the first line
    trailing_space: float  # unused width after the last line, in points
    marker: str = ""
    is_boilerplate: bool = False

    @cached_property
    def box(self) -> Box:
        return compute_line_bounds(self.lines)

    @cached_property
    def style(self) -> TextStyle:
        return max(self.lines, key=lambda line: len(line.text) * line.size**2).style

    @cached_property
    def text(self) -> str:
        """The lines joined by spaces, for classification. `join_lines` returns the final text."""
        return " ".join(line.text for line in self.lines)

    @property
    def page(self) -> int:
        return self.pages[0]

    @property
    def is_bold(self) -> bool:
        return all(line.is_bold for line in self.lines)

    def join_lines(self, spelling: SpellingStatistics) -> tuple[str, tuple[int, ...]]:
        """Return the dehyphenated text, and the offset in it at which each later page starts."""
        text = self.lines[0].output_text
        page_breaks: list[int] = []
        for line, (previous_page, page) in zip(self.lines[1:], pairwise(self.pages), strict=True):
            if text and line.output_text:
                text = prepare_line_join(text, line.output_text, spelling)
            page_breaks += [len(text)] * (page - previous_page)
            text += line.output_text
        return text, tuple(page_breaks)


def is_code_block(lines: Iterable[Line], body_style: TextStyle) -> bool:
    return not is_monospaced(body_style) and all(line.is_monospaced for line in lines)


def measure_line_spacing(columns: Iterable[Sequence[Line]]) -> dict[float, float]:
    """Return the most common baseline distance within a paragraph, by font size."""
    spacing_counts: defaultdict[float, Counter[float]] = defaultdict(Counter)
    for lines in columns:
        for previous_line, line in pairwise(lines):
            spacing = line.baseline - previous_line.baseline
            if (
                previous_line.size == line.size
                and line.text[0].islower()
                and spacing < 2.6 * line.size
            ):
                spacing_counts[line.size][round(spacing * 2) / 2] += not line.marker
    return {
        size: counts.most_common(1)[0][0]
        for size, counts in spacing_counts.items()
        if counts.total() > 1
    }


def group_into_paragraphs(
    lines: Sequence[Line], column: Box, page: int, layout: LayoutStatistics
) -> list[PdfParagraph]:
    paragraphs = []
    for block in _split_line_blocks(lines, layout):
        right_margin = _estimate_right_margin(block, column)
        groups = [[block[0]]]
        for line in block[1:]:
            if _starts_paragraph(groups[-1], line, right_margin, layout):
                groups.append([])
            groups[-1].append(line)
        for group in groups:
            trailing_space = (right_margin if len(block) > 2 else column.right) - group[
                -1
            ].box.right
            pages = (page,) * len(group)
            paragraphs.append(
                PdfParagraph(tuple(group), pages, column, trailing_space, group[0].marker)
            )
    return paragraphs


def _split_line_blocks(lines: Sequence[Line], layout: LayoutStatistics) -> list[list[Line]]:
    """Split `lines` at extra vertical space or a change of font size."""
    blocks = [[line] for line in lines[:1]]
    for previous_line, line in pairwise(lines):
        spacing = line.baseline - previous_line.baseline
        expected_spacing = layout.line_spacing_by_size.get(line.size, 1.3 * line.size)
        if len(blocks[-1]) > 1:
            previous_spacing = previous_line.baseline - blocks[-1][-2].baseline
            expected_spacing = (
                previous_spacing if previous_line.text[0].islower() else expected_spacing
            )
        is_continuation = _continues_sentence(previous_line, line)
        max_spacing = (
            max(1.3 * expected_spacing, 2.1 * line.size)
            if is_continuation
            else expected_spacing + 0.22 * line.size
        )
        toggles_monospace = is_monospaced(previous_line.style) != is_monospaced(line.style)
        allows_size_change = (
            is_continuation or (toggles_monospace and not ends_pdf_sentence(previous_line.text))
        ) and not previous_line.is_bold
        has_size_changed = (
            abs(line.size - previous_line.size) > (0.22 if allows_size_change else 0.07) * line.size
        )
        # Small caps or a URL can change a line's dominant size, so compare the adjacent words.
        if has_size_changed and not is_continuation:
            has_size_changed = line.words[0].style.size != previous_line.words[-1].style.size
        if (
            spacing > max_spacing
            or has_size_changed
            or line.box.measure_x_overlap(previous_line.box) < -4 * line.size
        ):
            blocks.append([])
        blocks[-1].append(line)
    return blocks


def _continues_sentence(previous_line: Line, line: Line) -> bool:
    return line.text[0].islower() and not line.marker and not ends_pdf_sentence(previous_line.text)


def _estimate_right_margin(block: list[Line], column: Box) -> float:
    """Return the x at which `block` wraps. Beside an image, it is left of the column's edge."""
    wrap_positions = [
        previous_line.box.right
        for previous_line, line in pairwise(block)
        if _continues_sentence(previous_line, line)
    ]
    right = max(line.box.right for line in block)
    if wrap_positions and max(wrap_positions) < right - 8 * block[0].size:
        return max(wrap_positions)
    return right if wrap_positions or right - column.left > 0.8 * column.width else column.right


def _starts_paragraph(
    group: list[Line], line: Line, right_margin: float, layout: LayoutStatistics
) -> bool:
    previous_line = group[-1]
    if line.starts_footnote or TOC_LINE.search(previous_line.text):
        return True
    if previous_line.words[-1].is_field_value and not line.starts_mid_sentence:
        return True
    if is_code_block([line, group[0]], layout.body_style):
        return False
    is_centered = (
        abs(previous_line.box.center_x - line.box.center_x)
        < 2
        < abs(previous_line.box.left - line.box.left)
    )
    first_word_fits = previous_line.box.right + line.words[0].box.width + line.size < right_margin
    if line.marker and _starts_list_item(group, line, first_word_fits):
        return True
    if _continues_sentence(previous_line, line) and not (
        previous_line.is_bold and first_word_fits and not line.style.is_bold
    ):
        return False
    if re.search(r"\w-$", previous_line.text[-2:]):
        return False
    if (
        previous_line.text.endswith(",")
        and not previous_line.is_bold
        and right_margin - previous_line.box.right < 9 * line.size
    ):
        return False
    is_sentence_complete = ends_pdf_sentence(previous_line.text)
    previous_style, next_style = previous_line.words[-1].style, line.words[0].style
    if (
        all(group_line.is_bold for group_line in group)
        and not next_style.is_bold
        and (first_word_fits or len(group[0].words) < 14)
    ):
        return first_word_fits or not is_sentence_complete or previous_line.text.endswith("?")
    if (
        next_style.is_bold
        and not previous_style.is_bold
        and (is_sentence_complete or first_word_fits)
    ):
        return True
    is_justified = (
        abs(previous_line.box.right - line.box.right) < 1.5 and len(previous_line.words) > 4
    )
    if (
        (is_centered or is_justified)
        and previous_line.style == line.style
        and not is_sentence_complete
    ):
        return False
    if first_word_fits and not (
        previous_line.size > 1.15 * layout.body_style.size and previous_line.style == line.style
    ):
        has_wide_gap = (
            previous_line.box.right + line.words[0].box.width + 4 * line.size < right_margin
        )
        if (is_sentence_complete or has_wide_gap) and not _WORD_BEFORE_NUMBER.search(
            previous_line.text[-12:]
        ):
            return not line.text[0].islower() or has_wide_gap
    indent_ems = (line.box.left - previous_line.box.left) / line.size
    if len(group) > 1:
        return abs(indent_ems) > 0.7 and (is_sentence_complete or first_word_fits)
    return (
        is_sentence_complete
        and bool(previous_line.marker)
        and indent_ems < -0.7
        and first_word_fits
    )


def _starts_list_item(group: list[Line], line: Line, first_word_fits: bool) -> bool:
    """Return True if `line.marker` starts an item and is not a wrapped "(b)", "2." or dash."""
    previous_line, first_line = group[-1], group[0]
    if not is_number_marker(line.marker) and line.marker not in AMBIGUOUS_BULLETS:
        return True
    if (
        first_line.marker
        and abs(first_line.box.left - line.box.left) < 2 < previous_line.box.left - line.box.left
    ):
        return True
    if line.words[1].box.left - line.words[0].box.right > 0.75 * line.size:
        return True
    if first_line.marker and (
        first_line.marker == line.marker or _is_next_marker(first_line.marker, line.marker)
    ):
        return True
    if _WORD_BEFORE_NUMBER.search(previous_line.text[-12:]) and not first_word_fits:
        return False
    is_clause_complete = ends_pdf_sentence(previous_line.text) or bool(
        re.search(r"(?:[;—]|[;,] (?:and|or))$", previous_line.text)
    )
    return (
        is_clause_complete
        or first_word_fits
        or (len(group) > 1 and line.box.left - previous_line.box.left > 0.7 * line.size)
    )


def _is_next_marker(previous_marker: str, marker: str) -> bool:
    previous_ordinals = parse_label_ordinals(split_marker_labels(previous_marker)[-1])
    return any(
        previous_ordinals.get(series) == ordinal - 1
        for series, ordinal in parse_label_ordinals(split_marker_labels(marker)[0]).items()
    )
