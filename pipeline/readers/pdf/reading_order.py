"""Splits a page into text columns and tables, in reading order.

A band is a group of vertically overlapping items. A gutter is a vertical gap between columns.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from pipeline.readers.pdf.borderless_tables import (
    detect_borderless_table,
    find_column_edges,
    is_prose_column,
    split_fragments_between_rules,
)
from pipeline.readers.pdf.captions import find_picture_captions, merge_number_captions
from pipeline.readers.pdf.geometry import Box, PdfPage, merge_boxes
from pipeline.readers.pdf.lines import MIN_GUTTER_EMS, Line, merge_into_lines
from pipeline.readers.pdf.ruled_tables import Grid, find_row_dividers, find_ruled_tables

type _Item = Line | Grid
type _Band = list[_Item]

_MAX_RECURSION_DEPTH = 40
_MAX_GUTTERS = 12


@dataclass(frozen=True)
class TextColumn:
    lines: tuple[Line, ...]
    box: Box  # left and right are those of the enclosing region


def compute_reading_order(page: PdfPage, fragments: list[Line]) -> list[TextColumn | Grid]:
    """Return the text columns and tables that `fragments` form on `page`, in reading order."""
    grids, fragments = find_ruled_tables(page, fragments)
    dividers = find_row_dividers(page.graphics)
    items: list[_Item] = [*grids, *split_fragments_between_rules(fragments, dividers)]
    if not items:
        return []
    image_tops = [image._replace(bottom=image.top) for image in page.graphics.images]
    regions: list[TextColumn | Grid] = []
    for region in _split_regions(items, _compute_item_bounds(items), dividers + image_tops, 0):
        if isinstance(region, TextColumn):
            regions.append(region)
        elif captions := find_picture_captions(region, page.graphics):
            regions += (TextColumn(lines, _compute_item_bounds(lines)) for lines in captions)
        else:
            regions.append(merge_number_captions(region))
    return regions


def _compute_item_bounds(items: Sequence[_Item]) -> Box:
    return merge_boxes(item.box for item in items)


def _split_regions(
    items: list[_Item], bounds: Box, dividers: list[Box], depth: int
) -> Iterator[TextColumn | Grid]:
    """Split `items` recursively at the tallest gutter, in the order above, left, right, below."""
    bands = _group_into_bands(items)
    for x, start, end in _find_gutters(bands) if depth < _MAX_RECURSION_DEPTH else []:
        gutter_items = [item for band in bands[start:end] for item in band]
        fragments = [item for item in gutter_items if isinstance(item, Line)]
        table = (
            detect_borderless_table(fragments, dividers)
            if len(fragments) == len(gutter_items)
            else None
        )
        if table:
            remaining = _exclude_table_text(items, table)
            above = [item for item in remaining if item.box.center_y < table.box.center_y]
            below = [item for item in remaining if item.box.center_y >= table.box.center_y]
            yield from _split_regions(above, bounds, dividers, depth + 1)
            yield from _convert_cells_to_columns(table) if _has_margin_headings(table) else [table]
            yield from _split_regions(below, bounds, dividers, depth + 1)
            return
        start, end = _trim_column_range(
            bands, x, *_find_tallest_undivided_range(bands, start, end, dividers)
        )
        gutter_items = [item for band in bands[start:end] for item in band]
        left = [item for item in gutter_items if item.box.center_x < x]
        right = [item for item in gutter_items if item.box.center_x >= x]
        if _are_columns(left, right):
            yield from _split_regions(
                [item for band in bands[:start] for item in band], bounds, dividers, depth + 1
            )
            yield from _split_regions(left, _compute_item_bounds(left), dividers, depth + 1)
            yield from _split_regions(right, _compute_item_bounds(right), dividers, depth + 1)
            yield from _split_regions(
                [item for band in bands[end:] for item in band], bounds, dividers, depth + 1
            )
            return
    yield from _order_top_to_bottom(items, bounds)


def _exclude_table_text(items: list[_Item], table: Grid) -> list[_Item]:
    """Return the `items` that are in no cell of `table`, although its box may cover them."""
    word_ids = {
        id(word) for row in table.rows for cell in row for line in cell for word in line.words
    }
    return [item for item in items if isinstance(item, Grid) or id(item.words[0]) not in word_ids]


def _has_margin_headings(table: Grid) -> bool:
    """Return True if `table` is really margin headings beside their body text."""
    pairs = [row for row in table.rows if len(row) == 2 and all(row)]
    return bool(pairs) and all(
        left[0].size > 1.1 * right[0].size and not left[0].text.isdecimal() for left, right in pairs
    )


def _convert_cells_to_columns(table: Grid) -> list[TextColumn]:
    return [
        TextColumn(cell, _compute_item_bounds(cell)) for row in table.rows for cell in row if cell
    ]


def _order_top_to_bottom(items: list[_Item], bounds: Box) -> Iterator[TextColumn | Grid]:
    fragments: list[Line] = []
    for item in [*sorted(items, key=lambda item: item.box.top), None]:
        if isinstance(item, Line):
            fragments.append(item)
            continue
        if fragments:
            box = _compute_item_bounds(fragments)._replace(left=bounds.left, right=bounds.right)
            yield TextColumn(tuple(merge_into_lines(fragments)), box)
            fragments = []
        if item:
            yield item


def _group_into_bands(items: list[_Item]) -> list[_Band]:
    bands: list[_Band] = []
    max_bottom = 0.0
    for item in sorted(items, key=lambda item: item.box.top):
        if not bands or item.box.top > max_bottom - 1:
            bands.append([])
        bands[-1].append(item)
        max_bottom = max(max_bottom, item.box.bottom)
    return bands


def _find_gutters(bands: list[_Band]) -> list[tuple[float, int, int]]:
    """Return each gutter as (x, start band index, end band index), tallest first."""
    sizes = [item.size for band in bands for item in band if isinstance(item, Line)]
    min_width = MIN_GUTTER_EMS * median(sizes or [10])
    left_edge_counts: Counter[int] = Counter()
    for index, band in enumerate(bands):
        min_right = min(
            item.box.right
            for nearby_band in bands[max(index - 1, 0) : index + 2]
            for item in nearby_band
        )
        left_edge_counts.update(
            int(item.box.left) for item in band if item.box.left - min_right >= min_width
        )
    cell_edges = {
        int(item.box.left)
        for band in bands
        for item in band
        if isinstance(item, Line) and item.is_table_cell
    }
    candidates: dict[tuple[int, int, int], tuple[float, float]] = {}
    for edge, _ in left_edge_counts.most_common(5 * _MAX_GUTTERS):
        gutter_left, gutter_right = (
            edge - (2 if edge in cell_edges else 0.7 * min_width),
            edge - 0.5,
        )
        start = 0
        for end, band in enumerate([*bands, []]):
            if band and not any(
                item.box.left < gutter_right and item.box.right > gutter_left for item in band
            ):
                continue
            boxes = [item.box for spanned_band in bands[start:end] for item in spanned_band]
            left = [box for box in boxes if box.right <= gutter_left]
            right = [box for box in boxes if box.right > gutter_left]
            if left and right:
                left_bounds, right_bounds = merge_boxes(left), merge_boxes(right)
                tops = left_bounds.top, right_bounds.top
                bottoms = left_bounds.bottom, right_bounds.bottom
                if (overlap_height := min(bottoms) - max(tops)) > 0:
                    total_height = max(bottoms) - min(tops)
                    candidates[start, end, len(left)] = (
                        overlap_height + 0.5 * total_height,
                        gutter_right,
                    )
            start = end + 1
    ranked = sorted(candidates, key=lambda key: -candidates[key][0])[:_MAX_GUTTERS]
    return [(candidates[key][1], key[0], key[1]) for key in ranked]


def _find_tallest_undivided_range(
    bands: list[_Band], start: int, end: int, rules: list[Box]
) -> tuple[int, int]:
    """Return the tallest range in `bands[start:end]` that no rule or image divides."""
    box = _compute_item_bounds([item for band in bands[start:end] for item in band])
    divider_ys = [rule.top for rule in rules if rule.measure_x_overlap(box) > 0.7 * box.width]
    boxes = {index: _compute_item_bounds(bands[index]) for index in range(start, end)}
    split_indices = [
        index
        for index in range(start + 1, end)
        if any(boxes[index - 1].bottom < y < boxes[index].top for y in divider_ys)
    ]
    spans = pairwise([start, *split_indices, end])
    return max(spans, key=lambda span: boxes[span[1] - 1].bottom - boxes[span[0]].top)


def _trim_column_range(bands: list[_Band], x: float, start: int, end: int) -> tuple[int, int]:
    """Narrow `start` and `end` to exclude short full-width lines that do not reach the gutter."""
    left_indices = [
        index for index in range(start, end) if any(item.box.center_x < x for item in bands[index])
    ]
    right_indices = [
        index for index in range(start, end) if any(item.box.center_x >= x for item in bands[index])
    ]

    if not left_indices or not right_indices:
        return start, end

    def measure_gap_above(index: int) -> float:
        line_height = min(item.box.height for item in bands[index])
        return (
            _compute_item_bounds(bands[index]).top - _compute_item_bounds(bands[index - 1]).bottom
        ) / line_height

    if end < len(bands):
        trailing_indices = range(min(left_indices[-1], right_indices[-1]) + 1, end)
        end = next(
            (
                index
                for index in trailing_indices
                if index > right_indices[-1] and index >= end - 2 and measure_gap_above(index) > 1
            ),
            end,
        )
    if start and start < right_indices[0] and measure_gap_above(start) < 0.6:
        start += 1  # skip the last line of the preceding paragraph
    elif (
        right_indices[0] < left_indices[0]
        and measure_gap_above(left_indices[0]) > 1
        and left_indices[0] - start < 3
    ):
        start = left_indices[0]  # skip a date or a centered title
    return start, end


def _are_columns(left: list[_Item], right: list[_Item]) -> bool:
    """Return True if `left` and `right` are separate columns, not halves of the same lines."""
    if not left or not right:
        return False
    if any(isinstance(item, Grid) for item in left + right):
        return True
    left_lines, right_lines = (
        merge_into_lines(item for item in side if isinstance(item, Line)) for side in (left, right)
    )
    if len(left_lines) < 2 and len(right_lines) < 2:
        return False
    if len(left_lines) < 2 or len(right_lines) < 2:
        shorter, longer = sorted((left_lines, right_lines), key=len)
        gap = _compute_item_bounds(right_lines).left - _compute_item_bounds(left_lines).right
        return len(longer) > 2 and gap > 1.2 * shorter[0].size and is_prose_column(longer)
    if _is_number_column(left_lines) or _is_number_column(right_lines):
        return False
    fragments = [item for item in left + right if isinstance(item, Line)]
    # Wide spaces in justified text can align for two or three lines by coincidence.
    return bool(find_column_edges(fragments)) and (
        len(left_lines) + len(right_lines) > 6
        or _compute_item_bounds(right_lines).left - _compute_item_bounds(left_lines).right
        > 1.5 * left_lines[0].size
    )


def _is_number_column(lines: list[Line]) -> bool:
    """Return True for a column of page or clause numbers, which belong to the adjacent lines."""
    return all(len(line.words) == 1 and not line.text.isalpha() for line in lines)
