"""Finds text whose layout the reader cannot interpret reliably, so that it yields no entries."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from pipeline.document import BlockKind
from pipeline.readers.parts import Part, Table, TableRow
from pipeline.readers.pdf.geometry import CHECKBOX_GLYPHS, PageGraphics, PdfPage, Word
from pipeline.readers.pdf.lines import Line, compute_line_bounds

_MAX_SHAPES = 400  # per page; bounds the comparisons of shapes with lines
_MAX_LABEL_GAP_EMS = 2
_MIN_COLUMN_GAP_EMS = 2
_MAX_HEADER_EMS = 3
_NUMBER_PAIR = re.compile(r"[\d%] [$£€¥]?\.?\d")


class UncertainText(NamedTuple):
    cause: str  # a noun phrase for the warning
    page: int
    text: str  # the first affected line


def mark_uncertain_parts(
    parts: Sequence[Part | Table], pages: Sequence[PdfPage]
) -> tuple[tuple[Part | Table, ...], list[UncertainText]]:
    """Return `parts` with each uncertain paragraph or table as boilerplate, and their locations."""
    page_by_number = {page.number: page for page in pages}
    marked_parts: list[Part | Table] = []
    locations: list[UncertainText] = []
    for part in parts:
        part_locations = list(_find_uncertain_text(part, page_by_number))
        marked_parts.append(replace(part, is_boilerplate=True) if part_locations else part)
        locations += part_locations
    return tuple(marked_parts), locations


def _find_uncertain_text(
    part: Part | Table, page_by_number: dict[int, PdfPage]
) -> Iterator[UncertainText]:
    if part.is_boilerplate or (isinstance(part, Part) and part.kind is BlockKind.HEADING):
        return
    rows: Sequence[TableRow | Part] = part.rows if isinstance(part, Table) else [part]
    lines_by_page: defaultdict[int, list[Line]] = defaultdict(list)
    for row in rows:
        for cell in row.source_lines:
            for page_number, line in cell:
                lines_by_page[page_number].append(line)
    for page_number, lines in lines_by_page.items():
        page = page_by_number[page_number]
        line_by_cause = {
            "empty checkboxes side by side": _find_checkbox_row(lines, page.graphics),
            "a drawn symbol between numbers": _find_symbol_between_numbers(lines, page.graphics),
        }
        if isinstance(part, Table):
            line_by_cause["numbers in unclear columns"] = _find_merged_number_cells(lines)
            line_by_cause["blank form fields in a table"] = _find_field_label(lines, page)
        for cause, first_line in line_by_cause.items():
            if first_line:
                yield UncertainText(cause, page_number, first_line.output_text)


def _find_checkbox_row(lines: list[Line], graphics: PageGraphics) -> Line | None:
    """Return the first of `lines` at a height where two unread squares each precede a label."""
    first_label_by_y: dict[int, tuple[Line, float]] = {}
    for line in lines if graphics.empty_squares else ():
        # `extract_line_fragments` has inserted a glyph for each checkbox whose state is known.
        if any(word.text in CHECKBOX_GLYPHS for word in line.words):
            continue
        for square in graphics.empty_squares[:_MAX_SHAPES]:
            if line.box.top < square.center_y < line.box.bottom and any(
                0 <= word.box.left - square.right < _MAX_LABEL_GAP_EMS * line.size
                for word in line.words
            ):
                y = round(square.center_y)
                first_line, first_x = first_label_by_y.setdefault(y, (line, square.center_x))
                if abs(square.center_x - first_x) > 2 * square.width:
                    return first_line
    return None


def _find_symbol_between_numbers(lines: list[Line], graphics: PageGraphics) -> Line | None:
    """Return the first of `lines` with a small shape, such as an arrow, between two numbers."""
    # A shape with equal sides is a separator dot.
    symbols = [box for box in graphics.ticks[:_MAX_SHAPES] if box.width > 1.2 * box.height]
    symbols += graphics.triangles[:_MAX_SHAPES]
    for line in lines if symbols else ():
        for left, right in pairwise(line.words):
            if _are_numbers(left, right):
                gap = line.box._replace(left=left.box.right, right=right.box.left)
                if any(map(gap.contains_center, symbols)):
                    return line
    return None


def _find_merged_number_cells(lines: list[Line]) -> Line | None:
    """Return the first of a table's `lines` that has a column gap between two numbers."""
    for line in lines:
        for left, right in pairwise(line.words):
            is_column_gap = right.box.left - left.box.right > _MIN_COLUMN_GAP_EMS * line.size
            if is_column_gap and _are_numbers(left, right):
                return line
    return None


def _find_field_label(lines: list[Line], page: PdfPage) -> Line | None:
    """Return the first label if a table's `lines` label blank fields at several heights.

    Such a table is the layout of a form. A real table has labels only in its header.
    """
    labels = [
        line
        for field in page.blank_fields[:_MAX_SHAPES]
        for line in lines
        if -0.5 * line.size < field.top - line.baseline < line.size
        and field.measure_x_overlap(line.box) > 0.5 * line.box.width
    ]
    if labels and compute_line_bounds(labels).height > _MAX_HEADER_EMS * labels[0].size:
        return min(labels, key=lambda line: line.baseline)
    return None


def _are_numbers(left: Word, right: Word) -> bool:
    return bool(_NUMBER_PAIR.match(f"{left.text[-1]} {right.text}"))
