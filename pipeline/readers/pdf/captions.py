"""Detects side-by-side captions, which table detection takes for rows and columns."""

from dataclasses import replace
from itertools import pairwise

from pipeline.readers.pdf.geometry import PageGraphics
from pipeline.readers.pdf.lines import compute_line_bounds
from pipeline.readers.pdf.ruled_tables import Cell, Grid

_MAX_CAPTION_LINES = 3
_MAX_LINE_SPACING_EMS = 1.4
_MIN_NUMBER_SIZE_RATIO = 1.5  # font size of a highlighted number relative to its caption
_MAX_PICTURE_GAP_EMS = 3


def merge_number_captions(grid: Grid) -> Grid:
    """Return `grid` with one body row if it is a row of large numbers above wrapped captions."""
    if grid.is_ruled or len(grid.rows) < 3:
        return grid
    numbers, captions = grid.rows[0], _merge_rows(grid.rows[1:])
    if all(
        len(number) == 1
        and any(map(str.isdecimal, number[0].text))
        and _is_caption(caption)
        and number[0].size >= _MIN_NUMBER_SIZE_RATIO * caption[0].size
        for number, caption in zip(numbers, captions, strict=True)
    ):
        return replace(grid, rows=(numbers, captions), header_row_count=1)
    return grid


def find_picture_captions(grid: Grid, graphics: PageGraphics) -> tuple[Cell, ...]:
    """Return the columns of `grid` if each is the caption of its own picture; otherwise ()."""
    if grid.is_ruled or grid.header_row_count:
        return ()
    captions = _merge_rows(grid.rows)
    if not all(map(_is_caption, captions)):
        return ()
    boxes = list(map(compute_line_bounds, captions))
    size = captions[0][0].size
    captioned_indices = set()
    for picture in (*graphics.images, *graphics.curves):
        if 0 < grid.box.top - picture.bottom < _MAX_PICTURE_GAP_EMS * size < 2 * picture.height:
            indices = [
                index for index, box in enumerate(boxes) if picture.measure_x_overlap(box) > 0
            ]
            if len(indices) == 1:  # a wider picture is a banner above a table
                captioned_indices.update(indices)
    return captions if len(captioned_indices) == len(captions) else ()


def _merge_rows(rows: tuple[tuple[Cell, ...], ...]) -> tuple[Cell, ...]:
    return tuple(
        tuple(line for cell in column for line in cell) for column in zip(*rows, strict=True)
    )


def _is_caption(lines: Cell) -> bool:
    """Return True if `lines` are a few single-spaced lines of one font size."""
    return 0 < len(lines) <= _MAX_CAPTION_LINES and all(
        upper.size == lower.size
        and 0 < lower.baseline - upper.baseline < _MAX_LINE_SPACING_EMS * upper.size
        for upper, lower in pairwise(lines)
    )
