"""Converts detected grids to tables of text, and merges tables that continue across pages."""

import re
from bisect import bisect
from dataclasses import dataclass
from itertools import pairwise

from pipeline.readers.numbering import is_number_marker
from pipeline.readers.parts import Table, TableRow
from pipeline.readers.pdf.dehyphenation import prepare_line_join
from pipeline.readers.pdf.geometry import CHECKBOX_GLYPHS
from pipeline.readers.pdf.lines import compute_line_bounds, ends_pdf_sentence
from pipeline.readers.pdf.paragraphs import TOC_LINE, LayoutStatistics, group_into_paragraphs
from pipeline.readers.pdf.ruled_tables import Cell, Grid

_DOT_LEADER = re.compile(r" ?\.{4,}| \.\.$")
_CELL_PADDING = 6  # points between a cell's text and its border


@dataclass(frozen=True)
class PdfTable:
    table: Table
    grid: Grid  # the grid on the table's first page
    page: int  # the table's last page


def convert_grid_to_table(grid: Grid, page: int, layout: LayoutStatistics) -> PdfTable:
    margins = _compute_right_margins(grid)
    rows = []
    for cells in grid.rows:
        max_font_size = max((line.size for cell in cells for line in cell), default=0)
        text_by_cell_id = {
            id(cell): ""
            if _is_footnote_reference(cell, max_font_size)
            else _extract_cell_text(cell, margin, grid.is_ruled, layout)
            for cell, margin in zip(cells, margins, strict=True)
        }
        source_lines = tuple(tuple((page, line) for line in cell) for cell in cells)
        rows.append(
            TableRow(tuple(text_by_cell_id[id(cell)] for cell in cells), page, source_lines)
        )
    return PdfTable(Table(tuple(rows), _count_header_rows(grid), _is_toc_table(grid)), grid, page)


def _is_footnote_reference(cell: Cell, max_font_size: float) -> bool:
    """Return True if `cell` holds only a number in small type, as next to a check-mark image."""
    words = [word for line in cell for word in line.words if word.text != "•"]
    return (
        len(words) == 1 and words[0].text.isdecimal() and words[0].style.size < 0.7 * max_font_size
    )


def _compute_right_margins(grid: Grid) -> list[float]:
    if grid.is_ruled:
        return [edge - _CELL_PADDING for edge in (*grid.column_edges, grid.box.right)]
    columns = zip(*grid.rows, strict=True)
    return [max(line.box.right for cell in column for line in cell) for column in columns]


def _is_single_column_cell(cell: Cell, grid: Grid) -> bool:
    """Return True if the text of `cell` crosses no column edge of `grid`."""
    box = compute_line_bounds(cell)
    return not any(box.left < edge < box.right for edge in grid.column_edges)


def _extract_cell_text(cell: Cell, margin: float, is_ruled: bool, layout: LayoutStatistics) -> str:
    if not cell:
        return ""
    # In a ruled cell, a line that ends well before the margin has a hard line break.
    break_indices = [
        index
        for index, (previous_line, line) in enumerate(pairwise(cell), 1)
        if is_ruled and previous_line.box.right + line.words[0].box.width + 4 * line.size < margin
    ]
    line_groups = (cell[start:end] for start, end in pairwise([0, *break_indices, len(cell)]))
    return "\n".join(
        text for lines in line_groups for text in _extract_paragraph_texts(lines, margin, layout)
    )


def _extract_paragraph_texts(lines: Cell, margin: float, layout: LayoutStatistics) -> list[str]:
    box = compute_line_bounds(lines)
    is_narrow = box.width < 12 * lines[0].size
    texts: list[str] = []
    for paragraph in group_into_paragraphs(
        lines, box._replace(right=max(margin, box.right)), 0, layout
    ):
        text = _DOT_LEADER.sub("", paragraph.join_lines(layout.spelling)[0])
        if not text.removeprefix(paragraph.marker):  # the paragraph is struck out
            continue
        if paragraph.marker in CHECKBOX_GLYPHS:
            pass  # in a cell, the state of a checkbox is the value
        elif paragraph.marker and not is_number_marker(paragraph.marker):
            text = "• " + text.removeprefix(paragraph.marker).lstrip()
        elif texts and is_narrow and not paragraph.marker and not ends_pdf_sentence(texts[-1]):
            text = prepare_line_join(texts.pop(), text, layout.spelling) + text
        texts.append(text)
    return texts


def _count_header_rows(grid: Grid) -> int | None:
    """Return the number of leading rows set apart by bold or color, or None if there are none."""
    if len(grid.rows) < 2:
        return None
    if (level_count := _count_header_levels(grid)) > 1:
        return level_count
    if not grid.header_row_count and all(map(_is_bold_key_row, grid.rows)):
        return 0
    row_styles = [
        {(cell[0].is_bold, cell[0].style.color) for cell in row if cell} for row in grid.rows[:3]
    ]
    has_column_span = [
        len({id(cell) for cell in row if cell}) < sum(map(bool, row)) for row in grid.rows[:2]
    ]
    if len({id(cell) for cell in grid.rows[0] if cell}) < 2:
        return None
    if (
        has_column_span[0]
        and len(row_styles) > 2
        and row_styles[1] == row_styles[0] != row_styles[2]
    ):
        return 2
    return (
        1 if len(row_styles[0]) == 1 and row_styles[0] != row_styles[1] else grid.header_row_count
    )


def _is_bold_key_row(row: tuple[Cell, ...]) -> bool:
    return len(row) == 2 and all(row) and row[0][0].is_bold and not row[1][0].is_bold


def _count_header_levels(grid: Grid) -> int:
    """Return 1 plus the number of following rows that subdivide the spans of the row above."""
    level_count = 1
    for upper, lower in pairwise(grid.rows[:-1]):
        span_columns = [
            column
            for column in range(1, len(upper))
            if upper[column] and upper[column] is upper[column - 1]
        ]
        is_subdivided = bool(span_columns) and all(
            lower[column] and lower[column - 1] and lower[column] is not lower[column - 1]
            for column in span_columns
        )
        # The first column has one name for all header rows, whereas a body row has its own label.
        if not is_subdivided or (upper[0] and lower[0] and upper[0] is not lower[0]):
            break
        level_count += 1
    return level_count


def _is_toc_table(grid: Grid) -> bool:
    lines = [" ".join(line.text for cell in row for line in cell) for row in grid.rows]
    toc_line_count = sum(bool(TOC_LINE.search(line)) for line in lines)
    return toc_line_count > 0.5 * len(lines) and len(grid.column_edges) < 3


def merge_continued_table(
    first: PdfTable, second: PdfTable, layout: LayoutStatistics
) -> PdfTable | None:
    """Return the merged table if `second` continues `first` on the next page; otherwise None."""
    if second.page != first.page + 1:
        return None
    rows, next_rows = list(first.table.rows), list(second.table.rows)
    repeated_row_count = 0
    while (
        repeated_row_count < min(len(rows), len(next_rows))
        and rows[repeated_row_count].cells == next_rows[repeated_row_count].cells
    ):
        repeated_row_count += 1
    next_rows = next_rows[repeated_row_count:]
    if not repeated_row_count:
        column_mapping = _map_columns(first.grid, second.grid)
        if second.table.header_row_count or not column_mapping:
            return None
        next_rows = [_remap_row(row, column_mapping, len(rows[0].cells)) for row in next_rows]
    if next_rows and _is_row_continuation(rows[-1], next_rows[0]):
        rows[-1] = _merge_rows(rows[-1], next_rows.pop(0), layout)
    header_row_count = first.table.header_row_count or (1 if repeated_row_count == 1 else None)
    table = Table((*rows, *next_rows), header_row_count, first.table.is_boilerplate)
    return PdfTable(table, first.grid, second.page)


def _map_columns(first: Grid, second: Grid) -> list[int]:
    """Return the column index in `first` for each column of `second`, or [] if they do not match.

    `second` lacks the columns that are empty on its page.
    """
    margin_offset = second.box.left - first.box.left  # facing pages have different margins
    for offset in (0, margin_offset):
        candidates_by_column = []
        for column in zip(*second.rows, strict=True):
            boxes = [
                compute_line_bounds(cell)
                for cell in column
                if cell and _is_single_column_cell(cell, second)
            ]
            candidates_by_column.append(
                {bisect(first.column_edges, box.center_x - offset) for box in boxes}
            )
        column_mapping = [
            min(candidates) for candidates in candidates_by_column if len(candidates) == 1
        ]
        if len(set(column_mapping)) == len(candidates_by_column) and (
            not offset or len(column_mapping) > len(first.column_edges)
        ):
            return column_mapping
    return []


def _remap_row(row: TableRow, column_mapping: list[int], column_count: int) -> TableRow:
    cells = dict(zip(column_mapping, row.cells, strict=True))
    source_lines = dict(zip(column_mapping, row.source_lines, strict=True))
    return TableRow(
        tuple(cells.get(column, "") for column in range(column_count)),
        row.page,
        tuple(source_lines.get(column, ()) for column in range(column_count)),
    )


def _is_row_continuation(previous_row: TableRow, row: TableRow) -> bool:
    if not row.cells[0]:
        return True
    return any(
        len(head.split()) > 3 and not ends_pdf_sentence(head) and re.match(r"[a-z]+\b", tail)
        for head, tail in zip(previous_row.cells, row.cells, strict=True)
        if not head[:1].islower()
    )


def _merge_rows(first: TableRow, second: TableRow, layout: LayoutStatistics) -> TableRow:
    return TableRow(
        tuple(
            _merge_cell_text(head, tail, layout)
            for head, tail in zip(first.cells, second.cells, strict=True)
        ),
        first.page,
        tuple(
            head + tail for head, tail in zip(first.source_lines, second.source_lines, strict=True)
        ),
    )


def _merge_cell_text(head: str, tail: str, layout: LayoutStatistics) -> str:
    if not head or not tail:
        return head or tail
    if tail.startswith("• ") or is_number_marker(tail.split()[0]) or head.endswith(":"):
        return f"{head}\n{tail}"
    return prepare_line_join(head, tail, layout.spelling) + tail
