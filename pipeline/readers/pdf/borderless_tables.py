"""Detects tables without vertical rules, and distinguishes them from multi-column text."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from pipeline.readers.pdf.geometry import Box, Word, merge_boxes
from pipeline.readers.pdf.lines import (
    MIN_GUTTER_EMS,
    Line,
    compute_line_bounds,
    ends_pdf_sentence,
    group_into_rows,
    is_monospaced,
    merge_into_lines,
)
from pipeline.readers.pdf.ruled_tables import Cell, Grid

type _FragmentRow = list[Line]

_INCOMPLETE_ENDING = re.compile(r"(?:,| (?:and|or|of|the|an|with|for|to))$")
_MIN_CELL_GAP_EMS = 0.5  # about twice the width of a space
_MAX_ROW_EMS = 6  # a taller band between two rules can hold text that is not a row
_MAX_RULES = 200  # a page with more rules is a diagram or a form


def find_column_edges(fragments: Sequence[Line]) -> list[float]:
    """Return the x midpoint of each vertical gap that no fragment crosses."""
    min_gap = 0.6 * MIN_GUTTER_EMS * median(fragment.size for fragment in fragments)
    boxes = sorted(fragment.box for fragment in fragments)
    edges, max_right = [], boxes[0].right
    for box in boxes:
        if box.left - max_right >= min_gap:
            edges.append((max_right + box.left) / 2)
        max_right = max(max_right, box.right)
    return edges


def split_fragments_between_rules(fragments: list[Line], rules: Sequence[Box]) -> list[Line]:
    """Split the `fragments` that join narrowly spaced cells of a table with horizontal rules.

    A gap narrower than a gutter separates cells if it runs through consecutive ruled bands.
    """
    rules_by_extent: dict[tuple[int, int], list[Box]] = {}
    for rule in rules if len(rules) <= _MAX_RULES else ():
        rules_by_extent.setdefault((round(rule.left / 3), round(rule.right / 3)), []).append(rule)
    for stack in rules_by_extent.values():
        if len(stack) < 2:
            continue
        ys = sorted(rule.top for rule in stack)
        box = Box(stack[0].left, ys[0], stack[0].right, ys[-1])
        bands: list[list[Line]] = [[] for _ in range(len(ys) + 1)]
        for fragment in fragments:
            if box.contains_center(fragment.box):
                bands[bisect(ys, fragment.box.center_y)].append(fragment)
        bands[0] = _find_header_above(box, fragments)
        segments_by_id: dict[int, list[Line]] = {}
        for has_columns, group in groupby(bands, lambda band: bool(_find_word_gaps(band))):
            table_bands = list(group)
            table_fragments = [fragment for band in table_bands for fragment in band]
            if has_columns and len(table_bands) > 1:
                segments_by_id |= _split_at_word_gaps(table_fragments)
        fragments = [
            segment
            for fragment in fragments
            for segment in segments_by_id.get(id(fragment), [fragment])
        ]
    return fragments


def _find_header_above(box: Box, fragments: list[Line]) -> list[Line]:
    """Return the fragments of the header rows above `box`, for a table without a top rule."""
    nearby_fragments = [
        fragment
        for fragment in fragments
        if 0 < box.top - fragment.box.center_y < 3.6 * fragment.size
        and fragment.box.measure_x_overlap(box) > 0
    ]
    header: list[Line] = []
    for text_row in reversed(group_into_rows(nearby_fragments)):
        bounds = compute_line_bounds(text_row)
        if bounds.measure_x_overlap(box) < bounds.width - 2 or not _find_word_gaps(
            header + text_row
        ):
            break
        header += text_row
    return header


def _find_word_gaps(fragments: Sequence[Line]) -> list[float]:
    """Return the x midpoint of each vertical gap that no word of `fragments` crosses."""
    spans: list[tuple[float, float]] = []
    for fragment in fragments:
        if is_monospaced(fragment.style):  # each space is as wide as a cell gap
            spans.append((fragment.box.left, fragment.box.right))
            continue
        boxes = [word.box for word in fragment.words]
        if fragment.marker:
            spans.append((boxes[0].left, boxes[1].right))
        spans += ((box.left, box.right) for box in boxes)
    if not spans:
        return []
    spans.sort()
    min_gap = _MIN_CELL_GAP_EMS * fragments[0].size
    gaps, max_right = [], spans[0][1]
    for left, right in spans:
        if left - max_right >= min_gap - 0.05:
            gaps.append((max_right + left) / 2)
        max_right = max(max_right, right)
    return gaps


def _split_at_word_gaps(fragments: list[Line]) -> dict[int, list[Line]]:
    """Return the segments of each fragment that a common vertical gap divides, by fragment ID."""
    text_rows = group_into_rows(fragments)
    if len(text_rows) < 3:
        return {}
    # A label in the first row can span several columns, so that row is split at its own gaps.
    label_row, gaps = text_rows[0], _find_word_gaps(fragments)
    body = [fragment for text_row in text_rows[1:] for fragment in text_row]
    if len(text_rows) > 3 and len(body_gaps := _find_word_gaps(body)) > len(gaps):
        label_gaps = _find_word_gaps(label_row)
        return _split_fragments(body, body_gaps) | _split_fragments(label_row, label_gaps)
    return _split_fragments(fragments, gaps)


def _split_fragments(fragments: list[Line], gaps: list[float]) -> dict[int, list[Line]]:
    """Return the segments of each fragment that crosses one of `gaps`, by fragment ID."""
    # Accounting formats align a currency symbol apart from its amount.
    symbol_columns = {
        bisect(gaps, word.box.center_x)
        for fragment in fragments
        for word in fragment.words[:-1]
        if word.text in "$£€¥"
    }
    edges = [gap for index, gap in enumerate(gaps) if index not in symbol_columns]

    def get_column_index(word: Word) -> int:
        return bisect(edges, word.box.center_x)

    return {
        id(fragment): [
            Line(tuple(words), is_table_cell=True)
            for _, words in groupby(fragment.words, get_column_index)
        ]
        for fragment in fragments
        if get_column_index(fragment.words[0]) != get_column_index(fragment.words[-1])
    }


def _split_into_cells(fragments: Sequence[Line], edges: Sequence[float]) -> tuple[Cell, ...]:
    columns: list[list[Line]] = [[] for _ in range(len(edges) + 1)]
    for fragment in fragments:
        columns[bisect(edges, fragment.box.center_x)].append(fragment)
    return tuple(tuple(merge_into_lines(column)) for column in columns)


def is_prose_column(lines: Sequence[Line]) -> bool:
    """Return True if `lines` look like wrapped sentences or a list rather than table cells."""
    if len(lines) < 2:
        return False
    width = compute_line_bounds(lines).width
    full_line_count = sum(len(line.words) >= 4 and line.box.width > 0.7 * width for line in lines)
    continuation_count = sum(line.text[0].islower() for line in lines)
    item_count = sum(bool(line.marker) for line in lines)
    is_wide = width > 10 * lines[0].size
    return (
        is_wide and full_line_count >= 0.35 * len(lines) and continuation_count >= 0.2 * len(lines)
    ) or (item_count >= 0.4 * len(lines))


def detect_borderless_table(fragments: Sequence[Line], dividers: Sequence[Box]) -> Grid | None:
    """Return the table formed by `fragments`, excluding text above and below it, or None."""
    row_groups = _split_row_groups(group_into_rows(fragments), dividers)
    text_rows = _trim_surrounding_text(
        max(row_groups, key=lambda group: sum(len(row) > 1 for row in group)), dividers
    )
    if not text_rows:
        return None
    fragments = [fragment for text_row in text_rows for fragment in text_row]
    box = compute_line_bounds(fragments)
    header_rows: list[tuple[Cell, ...]] = []
    if grouped_header := _find_grouped_header(text_rows, dividers):
        header_rows, edges, text_rows = grouped_header
        fragments = [fragment for text_row in text_rows for fragment in text_row]
    elif not (edges := find_column_edges(fragments)):
        return None
    rule_ys = [rule.top for rule in dividers if rule.measure_x_overlap(box) > 0.85 * box.width]
    inner_rule_ys = [y for y in rule_ys if box.top < y < box.bottom]
    rows = [
        _split_into_cells(row, edges) for row in _group_table_rows(text_rows, edges, inner_rule_ys)
    ]
    if header_rows:
        return Grid((*header_rows, *rows), box, tuple(edges), header_row_count=len(header_rows))
    has_outer_rule = any(0 < y - box.bottom < 25 for y in rule_ys) or any(
        0 < box.top - y < 25 for y in rule_ys
    )
    has_rules = bool(inner_rule_ys) and has_outer_rule
    if not (has_rules and _are_rows_distinct(rows, inner_rule_ys)) and not _is_table(
        rows, _split_into_cells(fragments, edges), has_rules
    ):
        return None
    has_header_rule = (
        has_rules
        and len(rows) > 2
        and len(inner_rule_ys) == 1
        and _compute_row_bounds(rows[0]).center_y
        < inner_rule_ys[0]
        < _compute_row_bounds(rows[1]).center_y
    )
    return Grid(tuple(rows), box, tuple(edges), header_row_count=1 if has_header_rule else None)


def _compute_row_bounds(row: tuple[Cell, ...]) -> Box:
    return compute_line_bounds(line for cell in row for line in cell)


def _are_rows_distinct(rows: list[tuple[Cell, ...]], rule_ys: list[float]) -> bool:
    """Return True if `rows` are table rows even though their cells look like wrapped prose.

    Text columns break their paragraphs independently. Rows have a rule or extra space across all
    columns, or start all the cells of each column in the same letter case.
    """
    if len(rows) < 3 or not all(sum(map(bool, row)) > 1 and row[0] for row in rows[1:]):
        return False
    if sum(map(bool, rows[0])) < 2 or any(len(cell) > 12 for row in rows for cell in row):
        return False
    line_gap = max(
        (
            lower.box.top - upper.box.bottom
            for row in rows
            for cell in row
            for upper, lower in pairwise(cell)
        ),
        default=0,
    )
    boxes = list(map(_compute_row_bounds, rows))
    are_separated = all(
        lower.top - upper.bottom > line_gap + 2
        or bisect(rule_ys, upper.center_y) < bisect(rule_ys, lower.center_y)
        for upper, lower in pairwise(boxes)
    )
    return are_separated or (
        not any(row[0][0].starts_mid_sentence for row in rows)
        and all(
            len({cell[0].starts_mid_sentence for cell in column if cell}) < 2
            for column in zip(*rows[1:], strict=True)
        )
    )


def _find_grouped_header(
    text_rows: list[_FragmentRow], dividers: Sequence[Box]
) -> tuple[list[tuple[Cell, ...]], list[float], list[_FragmentRow]] | None:
    """Return (header rows, column edges, body text rows) if labels span groups of columns.

    The name of the first column can be on either header row, or on its own baseline between them.
    """
    if len(text_rows) < 4:
        return None
    lower_index = 2 if len(text_rows[1]) == 1 else 1
    lower, body = text_rows[lower_index], text_rows[lower_index + 1 :]
    if len(lower) < 3 or len(text_rows[0]) > len(lower) or any(len(row) < 2 for row in body[:2]):
        return None
    fragments = [fragment for text_row in (lower, *body) for fragment in text_row]
    if len(edges := find_column_edges(fragments)) < 2:
        return None
    header = [fragment for text_row in text_rows[: lower_index + 1] for fragment in text_row]
    corner = tuple(fragment for fragment in header if fragment.box.center_x < edges[0])
    labels = [fragment for fragment in text_rows[0] if fragment not in corner]
    names = _split_into_cells(lower, edges)[1:]
    if not 0 < len(labels) < len(names) or not all(names):
        return None
    if len(corner) > 1 or len(header) != len(corner) + len(labels) + len(names):
        return None
    columns = [compute_line_bounds(cell) for cell in _split_into_cells(fragments, edges)[1:]]
    if not (column_labels := _assign_group_labels(labels, names, columns, dividers)):
        return None
    return [(corner, *column_labels), (corner, *names)], edges, body


def _assign_group_labels(
    labels: list[Line], names: Sequence[Cell], columns: list[Box], dividers: Sequence[Box]
) -> list[Cell]:
    """Return the label that spans each of `columns`, or [] if the layout does not show the spans.

    A span is shown by a short rule below its label, by repeated `names`, or by a centered label.
    """
    cells = [(label,) for label in labels]
    column_labels: list[Cell] = [()] * len(columns)
    for cell in cells:
        for rule in dividers:
            if cell[0].baseline < rule.top < names[0][0].baseline and [
                label for label in labels if rule.measure_x_overlap(label.box) > 0
            ] == list(cell):
                indices = [
                    index
                    for index, column in enumerate(columns)
                    if rule.left < column.center_x < rule.right
                ]
                for index in indices if len(indices) > 1 else ():
                    column_labels[index] = cell
    if all(cell in column_labels for cell in cells):
        return column_labels
    starts = [index for index, name in enumerate(names) if name[0].text == names[0][0].text]
    if not len(starts) == len(labels) > 1:
        starts = _find_centered_group_starts(labels, columns)
    groups = [columns[start:end] for start, end in pairwise([*starts, len(columns)])]
    if not groups or any(
        len(group) < 2 or label.box.measure_x_overlap(merge_boxes(group)) <= 0
        for label, group in zip(labels, groups, strict=True)
    ):
        return []
    return [cell for cell, group in zip(cells, groups, strict=True) for _ in group]


def _find_centered_group_starts(labels: list[Line], columns: list[Box]) -> list[int]:
    """Return the first column index under each label, or [] unless centered labels cover all."""
    # One label above the middle column is the first line of that column's wrapped name.
    if len(labels) == 1 and len(columns) % 2:
        return []
    starts = [0]
    for label in labels:
        spans = [merge_boxes([columns[starts[-1]], column]) for column in columns[starts[-1] :]]
        offsets = [abs(span.center_x - label.box.center_x) / max(span.width, 1) for span in spans]
        if not offsets or min(offsets) > 0.15:
            return []
        starts.append(starts[-1] + offsets.index(min(offsets)) + 1)
    return starts[:-1] if starts[-1] == len(columns) else []


def _split_row_groups(
    text_rows: list[_FragmentRow], dividers: Sequence[Box]
) -> list[list[_FragmentRow]]:
    """Split `text_rows` at headings, lead-ins and wide gaps, which separate adjacent tables."""
    font_size = median(fragment.size for text_row in text_rows for fragment in text_row)
    left = min(text_row[0].box.left for text_row in text_rows)
    # Values can be larger than headings, so text in the first column is compared with that column.
    label_size = min(font_size, median(text_row[0].size for text_row in text_rows))
    groups = [text_rows[:1]]
    for previous_row, text_row in pairwise(text_rows):
        top, bottom = previous_row[0].baseline, text_row[0].baseline
        has_rule_between = any(
            top < rule.top < bottom and rule.width > 15 * font_size for rule in dividers
        )
        body_size = label_size if text_row[0].box.left < left + font_size else font_size
        is_large = all(fragment.size > 1.12 * body_size for fragment in text_row)
        is_heading = is_large and bottom - top > 2 * font_size
        is_lead_in = (
            len(text_row) == 1 and text_row[0].text.endswith(":") and bottom - top > 1.6 * font_size
        )
        is_lead_in = is_lead_in and text_row[0].box.left < left + 2 and not has_rule_between
        is_distant = bottom - top > 4.5 * min(font_size, previous_row[0].size)
        if is_heading or is_lead_in or (is_distant and not has_rule_between):
            groups.append([])
        groups[-1].append(text_row)
    return groups


def _trim_surrounding_text(
    text_rows: list[_FragmentRow], dividers: Sequence[Box]
) -> list[_FragmentRow]:
    """Remove the leading and trailing single-fragment rows that are not part of the table."""
    multi_cell_indices = [index for index, text_row in enumerate(text_rows) if len(text_row) > 1]
    if not multi_cell_indices:
        return []
    first_column_right = min(text_rows[index][0].box.right for index in multi_cell_indices)
    box = compute_line_bounds(
        fragment for index in multi_cell_indices for fragment in text_rows[index]
    )
    rule_ys = [rule.top for rule in dividers if rule.measure_x_overlap(box) > 0.85 * box.width]
    table_indices = [*multi_cell_indices, *_find_ruled_row_indices(text_rows, rule_ys)]
    first, last = min(table_indices), max(table_indices)
    left_edges = [fragment.box.left for text_row in text_rows[first:] for fragment in text_row]

    def belongs_to_table(outer: Line, text_row: _FragmentRow, is_above: bool) -> bool:
        inner, is_header = text_row[0], all(fragment.is_bold for fragment in text_row)
        top, bottom = sorted((outer.baseline, inner.baseline))
        is_indented = outer.box.left > first_column_right and outer.size <= 1.05 * inner.size
        in_column = any(abs(outer.box.left - left) < 2 for left in left_edges)
        if is_above and is_indented and in_column and not is_header and not outer.is_bold:
            return bottom - top < 6 * outer.size  # continues a row from the previous page
        if any(top < y < bottom for y in rule_ys):
            return False
        if is_indented:
            return bottom - top < (1.5 if is_above else 2.4) * outer.size
        is_continuation = not is_above and outer.text[0].islower()
        is_enclosed = any(0 < y - bottom < 3 * outer.size for y in rule_ys) and not is_above
        return bottom - top < 1.5 * outer.size and (is_continuation or is_enclosed)

    while first and belongs_to_table(text_rows[first - 1][0], text_rows[first], is_above=True):
        first -= 1
    while last + 1 < len(text_rows) and belongs_to_table(
        text_rows[last + 1][0], text_rows[last], is_above=False
    ):
        last += 1
    return text_rows[first : last + 1]


def _find_ruled_row_indices(text_rows: list[_FragmentRow], rule_ys: list[float]) -> Iterator[int]:
    """Yield the indices of the `text_rows` that form a row of several cells between two rules.

    Vertically centered cells with different line counts share no baseline.
    """
    for band_index, group in groupby(
        range(len(text_rows)), lambda index: bisect(rule_ys, text_rows[index][0].box.center_y)
    ):
        indices = list(group)
        fragments = [fragment for index in indices for fragment in text_rows[index]]
        if (
            0 < band_index < len(rule_ys)
            and rule_ys[band_index] - rule_ys[band_index - 1] < _MAX_ROW_EMS * fragments[0].size
            and find_column_edges(fragments)
        ):
            yield from indices


def _group_table_rows(
    text_rows: list[_FragmentRow], edges: list[float], rule_ys: list[float]
) -> list[_FragmentRow]:
    """Group `text_rows` into table rows, using the horizontal rules at `rule_ys` and spacing."""
    bands: list[list[_FragmentRow]] = [[] for _ in range(len(rule_ys) + 1)]
    for text_row in text_rows:
        bands[bisect(rule_ys, text_row[0].box.center_y)].append(text_row)
    bands = [band for band in bands if band]
    rows: list[_FragmentRow] = []
    for band in bands:
        starts = _find_row_starts(band, edges)
        # Treat a band as one row only if the rules separate rows, not just the header, footer or
        # groups of numeric rows.
        has_single_line_rows = len(starts) == len(band) > 2 and all(
            len(text_row) > 1 for text_row in band
        )
        if len(bands) > 2 and len(band) < 0.6 * len(text_rows) and not has_single_line_rows:
            starts = [0]
        if len(bands) > 1 and band is bands[0] and len(band) <= 2:
            starts = [0]
        for start, end in pairwise([*starts, len(band)]):
            rows.append([fragment for text_row in band[start:end] for fragment in text_row])
    return rows


def _find_row_starts(text_rows: list[_FragmentRow], edges: list[float]) -> list[int]:
    """Return the indices of the `text_rows` that start a new table row."""
    spacings = [
        (lower[0].baseline - upper[0].baseline) / lower[0].size
        for upper, lower in pairwise(text_rows)
    ]
    min_spacing = min(spacings, default=0)
    is_wide_gap = [spacing > max(1.2 * min_spacing, 1.35) for spacing in spacings]
    has_row_spacing = min_spacing < 1.5 and sum(is_wide_gap) >= 2
    starts = [0]
    for index, text_row in enumerate(text_rows[1:], 1):
        starts_in_first_column = text_row[0].box.center_x < edges[0]
        if has_row_spacing and not is_wide_gap[index - 1]:
            starts_row = _is_numeric_row(text_row, edges)
        elif has_row_spacing:
            starts_row = starts_in_first_column or (
                not text_row[0].starts_mid_sentence and _has_left_cell_below(text_rows[index:])
            )
        else:
            previous_cells = _split_into_cells(
                [
                    previous_fragment
                    for previous_row in text_rows[starts[-1] : index]
                    for previous_fragment in previous_row
                ],
                edges,
            )
            starts_row = (
                starts_in_first_column
                and (len(text_row) > 1 or spacings[index - 1] > 1.5)
                and not any(
                    _continues_cell(previous_cells[bisect(edges, fragment.box.center_x)], fragment)
                    for fragment in text_row
                )
            )
        if starts_row:
            starts.append(index)
    return starts


def _is_numeric_row(text_row: _FragmentRow, edges: list[float]) -> bool:
    has_short_cells = all(
        len(fragment.words) < 4 and not fragment.starts_mid_sentence for fragment in text_row
    )
    return (
        has_short_cells
        and len(text_row) > len(edges)
        and any(character.isdecimal() for character in text_row[-1].text)
    )


def _continues_cell(cell: Cell, fragment: Line) -> bool:
    """Return True if `fragment` is a wrapped line of `cell`."""
    if not cell or fragment.marker:
        return False
    if cell[-1].marker and fragment.box.left > cell[-1].box.left + 3:  # hanging indent
        return True
    if not fragment.starts_mid_sentence:
        return bool(_INCOMPLETE_ENDING.search(cell[-1].text))
    return (
        len(cell[-1].words) > 2
        and not cell[0].starts_mid_sentence
        and not ends_pdf_sentence(cell[-1].text)
    )


def _has_left_cell_below(text_rows: list[_FragmentRow]) -> bool:
    """Return True if a vertically centered cell starts to the left, just below the first row."""
    first = text_rows[0][0]
    return any(
        text_row[0].box.right < first.box.left
        and text_row[0].baseline - first.baseline < 1.3 * first.size
        for text_row in text_rows[1:3]
    )


def _is_table(rows: list[tuple[Cell, ...]], columns: tuple[Cell, ...], has_rules: bool) -> bool:
    """Return True if `rows` form a table rather than multi-column text or a margin note."""
    multi_cell_rows = [row for row in rows if sum(map(bool, row)) > 1]
    if len(multi_cell_rows) < 0.6 * len(rows) - 1 or len(multi_cell_rows) < (1 if has_rules else 2):
        return False
    if (
        not has_rules
        and len(multi_cell_rows) == 2
        and len(columns) == 2
        and len(multi_cell_rows[0][0]) != 1
    ):
        return False
    first_cells = [row[0] for row in multi_cell_rows if row[0]]
    if not first_cells:
        return False
    if sum(cell[-1].text.endswith("?") for cell in first_cells) >= max(2, 0.6 * len(first_cells)):
        return True
    prose_flags = [is_prose_column(column) for column in columns]
    if prose_flags[0] or sum(prose_flags) > 1:
        has_mid_sentence_cell = any(
            cell[0].starts_mid_sentence for row in rows[1:] for cell in row if cell
        )
        has_header = len(multi_cell_rows) > 2 or max(map(len, multi_cell_rows[0])) == 1
        return (has_rules or not prose_flags[0]) and has_header and not has_mid_sentence_cell
    if has_rules:
        return True
    widths = [compute_line_bounds(column).width for column in columns]
    has_long_lines = [median(len(line.words) for line in column) >= 5 for column in columns]
    if all(has_long_lines) and min(widths) > 0.75 * max(widths):
        return False
    # A margin note aligns with arbitrary lines of a text column, which often start in lowercase.
    starts_lowercase = [row[-1][0].text[0].islower() for row in multi_cell_rows if row[-1]]
    return not (prose_flags[-1] and sum(starts_lowercase) > 0.3 * len(starts_lowercase))
