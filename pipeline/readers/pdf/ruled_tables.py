"""Detects tables whose cells are bordered by drawn lines (rules)."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

from pipeline.readers.pdf.geometry import Box, PageGraphics, PdfPage, Word, build_word, merge_boxes
from pipeline.readers.pdf.lines import Line, merge_into_lines

_SNAP_TOLERANCE = 3  # points; coordinates this close are treated as equal
_MAX_RULES = 600  # after merging; a page with more rules is a diagram
# With fewer horizontal rules, a lone vertical rule separates the text columns of a page.
_MIN_RULES_ACROSS_LONE_VERTICAL = 4

type Cell = tuple[Line, ...]


@dataclass(frozen=True)
class Grid:
    """A table on one page. A spanning cell is the same object at each position that it covers."""

    rows: tuple[tuple[Cell, ...], ...]
    box: Box
    column_edges: tuple[float, ...]  # x coordinates between adjacent columns
    is_ruled: bool = False  # True if the column edges are drawn
    header_row_count: int | None = None  # set if the rules or spanning labels show the header


def merge_horizontal_rules(boxes: Iterable[Box]) -> list[Box]:
    """Merge collinear, touching horizontal segments. PDF producers draw borders per cell."""
    horizontal_boxes = sorted(
        [box for box in boxes if box.right - box.left > box.bottom - box.top],
        key=lambda box: box.top + box.bottom,
    )
    groups: list[list[Box]] = []
    for box in horizontal_boxes:
        if groups and box.center_y - groups[-1][0].center_y <= _SNAP_TOLERANCE:
            groups[-1].append(box)
        else:
            groups.append([box])
    merged: list[Box] = []
    for group in groups:
        y = group[0].center_y
        for index, box in enumerate(sorted(group)):
            if index and box.left <= merged[-1].right + _SNAP_TOLERANCE:
                merged[-1] = merged[-1]._replace(right=max(box.right, merged[-1].right))
            else:
                merged.append(Box(box.left, y, box.right, y))
    return [box for box in merged if box.width > 2 * _SNAP_TOLERANCE]


def _transpose_boxes(boxes: Iterable[Box]) -> list[Box]:
    return [Box(box.top, box.left, box.bottom, box.right) for box in boxes]


def find_row_dividers(graphics: PageGraphics) -> list[Box]:
    """Return the horizontal rules, and the top and bottom edges of filled rectangles."""
    edges = [
        Box(fill.left, y, fill.right, y) for fill in graphics.fills for y in (fill.top, fill.bottom)
    ]
    return merge_horizontal_rules([*graphics.rules, *edges])


def find_ruled_tables(page: PdfPage, fragments: list[Line]) -> tuple[list[Grid], list[Line]]:
    """Return the ruled tables on `page`, and the `fragments` that are outside them."""
    all_horizontal = find_row_dividers(page.graphics)
    all_vertical = _transpose_boxes(merge_horizontal_rules(_transpose_boxes(page.graphics.rules)))
    if len(all_horizontal) + len(all_vertical) > _MAX_RULES:
        return [], fragments
    grids = []
    for horizontal_rules, vertical_rules in _find_connected_rules(all_horizontal, all_vertical):
        box = _compute_table_bounds(horizontal_rules, vertical_rules)
        inner_fragments = [fragment for fragment in fragments if box.contains_center(fragment.box)]
        vertical_words = [word for word in page.vertical_words if box.contains_center(word.box)]
        if inner_fragments and (
            grid := _build_grid(
                box, horizontal_rules, vertical_rules, inner_fragments, vertical_words
            )
        ):
            grids.append(grid)
            fragments = [
                fragment for fragment in fragments if not grid.box.contains_center(fragment.box)
            ]
    return grids, fragments


def _find_connected_rules(
    horizontal_rules: list[Box], vertical_rules: list[Box]
) -> list[tuple[list[Box], list[Box]]]:
    """Return the connected components as (horizontal rules, vertical rules), widest first."""
    components: list[tuple[set[Box], list[Box]]] = []
    for vertical_rule in vertical_rules:
        horizontals = {
            rule
            for rule in horizontal_rules
            if rule.left - _SNAP_TOLERANCE <= vertical_rule.left <= rule.right + _SNAP_TOLERANCE
            and vertical_rule.top - _SNAP_TOLERANCE
            <= rule.top
            <= vertical_rule.bottom + _SNAP_TOLERANCE
        }
        touching = [component for component in components if component[0] & horizontals]
        components = [component for component in components if not component[0] & horizontals]
        verticals = [vertical_rule, *(rule for component in touching for rule in component[1])]
        components.append((horizontals.union(*(component[0] for component in touching)), verticals))
    candidates = [
        (sorted(horizontals), verticals)
        for horizontals, verticals in components
        if len(horizontals) >= (2 if len(verticals) > 1 else _MIN_RULES_ACROSS_LONE_VERTICAL)
    ]
    return sorted(candidates, key=lambda component: -merge_boxes(component[0]).width)


def _compute_table_bounds(horizontal_rules: list[Box], vertical_rules: list[Box]) -> Box:
    """Return the bounds of the vertical rules, widened to the median horizontal rule.

    A table without side borders extends beyond its vertical rules.
    """
    vertical_bounds = merge_boxes(vertical_rules)
    left, right = (
        median(rule.left for rule in horizontal_rules),
        median(rule.right for rule in horizontal_rules),
    )
    return vertical_bounds._replace(
        left=min(vertical_bounds.left, left), right=max(vertical_bounds.right, right)
    )


def _deduplicate_coordinates(values: Iterable[float]) -> list[float]:
    coordinates: list[float] = []
    for value in sorted(values):
        if not coordinates or value - coordinates[-1] > 1.5 * _SNAP_TOLERANCE:
            coordinates.append(value)
    return coordinates


def _build_grid(
    box: Box,
    horizontal_rules: list[Box],
    vertical_rules: list[Box],
    fragments: list[Line],
    vertical_words: list[Word],
) -> Grid | None:
    """Assign the text to the cells formed by the rules. Return None if it is not a table."""
    xs = _deduplicate_coordinates([box.left, box.right, *(rule.left for rule in vertical_rules)])
    ys = _deduplicate_coordinates([box.top, box.bottom, *(rule.top for rule in horizontal_rules)])
    if len(xs) < 3 or len(ys) < 2:
        return None
    boxes = [fragment.box for fragment in fragments] + [word.box for word in vertical_words]
    cell_origins = _compute_cell_origins(
        xs, ys, horizontal_rules, _add_implied_vertical_rules(xs, ys, vertical_rules, boxes)
    )

    def find_cell_origin(word_box: Box) -> tuple[int, int]:
        return cell_origins[_find_interval_index(ys, word_box.center_y)][
            _find_interval_index(xs, word_box.center_x)
        ]

    fragments_by_cell: defaultdict[tuple[int, int], list[Line]] = defaultdict(list)
    for fragment in fragments:
        for origin, words in groupby(fragment.words, lambda word: find_cell_origin(word.box)):
            fragments_by_cell[origin].append(Line(tuple(words)))
    for origin, words in groupby(vertical_words, lambda word: find_cell_origin(word.box)):
        fragments_by_cell[origin].append(_convert_vertical_words_to_line(list(words)))
    cells = {
        origin: tuple(merge_into_lines(cell_fragments))
        for origin, cell_fragments in fragments_by_cell.items()
    }
    columns = sorted({column for _, column in cells})
    row_indices = sorted({row for row, _ in cells})
    rows = [
        tuple(cells.get(cell_origins[row][column], ()) for column in columns) for row in row_indices
    ]
    multi_cell_rows = [row for row in rows if len({id(cell) for cell in row if cell}) > 1]
    # Bordered prose has one text cell per row, even if it is beside an image.
    if not multi_cell_rows or (len(multi_cell_rows) == 1 and _are_text_columns(multi_cell_rows[0])):
        return None
    # A spreadsheet export has its title in the first rows. Exclude them from the table.
    first_index = rows.index(multi_cell_rows[0])
    if first_index and _get_max_font_size(rows[0]) > 1.15 * _get_max_font_size(multi_cell_rows[0]):
        rows, box = rows[first_index:], box._replace(top=ys[row_indices[first_index]])
    rows = [split_row for row in rows for split_row in _split_unruled_rows(row)]
    return Grid(tuple(rows), box, tuple(xs[column] for column in columns[1:]), is_ruled=True)


def _convert_vertical_words_to_line(words: list[Word]) -> Line:
    """Convert a vertical column name to a horizontal one-word line with the same x range."""
    text = "".join(word.text if word.is_attached else f" {word.text}" for word in words).strip()
    box = merge_boxes(word.box for word in words)
    return Line((build_word(text, box.left, box.right, box.center_y, words[0].style),))


def _find_interval_index(coordinates: list[float], value: float) -> int:
    return bisect(coordinates, value, 1, len(coordinates) - 1) - 1


def _get_max_font_size(row: tuple[Cell, ...]) -> float:
    return max(line.size for cell in row for line in cell)


def _are_text_columns(row: tuple[Cell, ...]) -> bool:
    return all(len(cell) > 15 for cell in row if cell) and all(
        median(len(line.words) for line in cell) > 3 for cell in row if cell
    )


def _add_implied_vertical_rules(
    xs: list[float], ys: list[float], vertical_rules: list[Box], text_boxes: list[Box]
) -> list[Box]:
    """Add a vertical rule wherever a row has text on both sides of a column edge.

    Header rows often omit their vertical rules.
    """
    boxes_by_row: defaultdict[int, list[Box]] = defaultdict(list)
    for box in text_boxes:
        boxes_by_row[_find_interval_index(ys, box.center_y)].append(box)
    implied_rules = [
        Box(x, ys[row], x, ys[row + 1])
        for row, boxes in boxes_by_row.items()
        for left, x, right in zip(xs, xs[1:], xs[2:], strict=False)
        if any(left < box.center_x < x for box in boxes)
        and any(x < box.center_x < right for box in boxes)
        and not any(box.left < x < box.right for box in boxes)
    ]
    return vertical_rules + implied_rules


def _compute_cell_origins(
    xs: list[float], ys: list[float], horizontal_rules: list[Box], vertical_rules: list[Box]
) -> list[list[tuple[int, int]]]:
    """Return, for each grid position, the (row, column) at which its cell starts."""
    origins: list[list[tuple[int, int]]] = []
    for row, (top, bottom) in enumerate(pairwise(ys)):
        border_xs = [
            rule.left for rule in vertical_rules if rule.top < (top + bottom) / 2 < rule.bottom
        ]
        top_borders = [
            rule for rule in horizontal_rules if abs(rule.top - top) <= 1.5 * _SNAP_TOLERANCE
        ]
        origins.append([])
        for column, (left, right) in enumerate(pairwise(xs)):
            if column and not any(
                abs(border_x - left) <= 1.5 * _SNAP_TOLERANCE for border_x in border_xs
            ):
                origins[row].append(origins[row][column - 1])
            elif row and not any(
                border.left < (left + right) / 2 < border.right for border in top_borders
            ):
                origins[row].append(origins[row - 1][column])
            else:
                origins[row].append((row, column))
    return origins


def _split_unruled_rows(row: tuple[Cell, ...]) -> Sequence[tuple[Cell, ...]]:
    """Split a row whose cells hold several aligned numeric lines into one row per line."""
    numeric_cells = [cell for cell in row[1:] if len(cell) > 1 and all(map(_is_numeric_line, cell))]
    tallest_cell = max(numeric_cells, key=len, default=())
    if len(numeric_cells) + len(tallest_cell) < 4 or not all(
        any(abs(line.baseline - numeric_line.baseline) < 2 for line in row[0])
        for numeric_line in tallest_cell
    ):
        return [row]
    split_ys = [line.box.top for line in tallest_cell[1:]]
    return [
        tuple(
            tuple(line for line in cell if bisect(split_ys, line.box.center_y) == row_index)
            for cell in row
        )
        for row_index in range(len(tallest_cell))
    ]


def _is_numeric_line(line: Line) -> bool:
    return (
        any(character.isdecimal() for character in line.text)
        and sum(character.isalpha() for character in line.text) < 5
    )
