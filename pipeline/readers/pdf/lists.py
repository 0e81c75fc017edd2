"""Computes the nesting level of list items and of the paragraphs that continue them."""

from dataclasses import dataclass

from pipeline.readers.numbering import is_number_marker, parse_label_ordinals, split_marker_labels
from pipeline.readers.pdf.paragraphs import PdfParagraph

_INDENT_TOLERANCE = 5  # points; right-aligned numbers can differ by one digit's width


@dataclass(frozen=True)
class OpenListItem:
    series: str  # the bullet character, or the first label of the sequence: "(a)", "1."
    ordinal: int  # 1-based position in the series; 0 for a bullet
    paragraph: PdfParagraph


type ListStack = tuple[OpenListItem, ...]  # outermost first


def push_list_item(stack: ListStack, item: PdfParagraph, next_marker: str) -> ListStack:
    """Return `stack` with `item` on top, after popping the items that are not its ancestors."""
    if not is_number_marker(item.marker):
        return (*_find_bullet_ancestors(stack, item), OpenListItem(item.marker, 0, item))
    for label in split_marker_labels(item.marker):
        stack = _push_numbered_item(stack, item, parse_label_ordinals(label), next_marker)
    return stack


def _compute_relative_indent(paragraph: PdfParagraph, item: PdfParagraph) -> float:
    """Return the indent of `paragraph` relative to `item`, in points."""
    lines = paragraph.lines[: 1 if paragraph.marker else 2]  # skip a first-line indent
    indent = min(line.box.left for line in lines) - item.lines[0].box.left
    is_in_other_column = paragraph.column.measure_x_overlap(item.column) < 0.5 * item.column.width
    return indent - (paragraph.column.left - item.column.left) if is_in_other_column else indent


def _find_bullet_ancestors(stack: ListStack, item: PdfParagraph) -> ListStack:
    for depth in reversed(range(len(stack))):
        open_item = stack[depth]
        indent = _compute_relative_indent(item, open_item.paragraph)
        if indent > _INDENT_TOLERANCE:
            return stack[: depth + 1]
        if indent >= -_INDENT_TOLERANCE:
            return stack[: depth + bool(open_item.ordinal)]
    return ()


def _push_numbered_item(
    stack: ListStack, item: PdfParagraph, ordinals: dict[str, int], next_marker: str
) -> ListStack:
    next_ordinals = parse_label_ordinals(split_marker_labels(next_marker)[0])
    new_series = next((series for series, ordinal in ordinals.items() if ordinal == 1), None)
    # "(i)" after "(h)" starts a sublist only if the next marker is "(ii)".
    if not (new_series and next_ordinals.get(new_series) == 2):
        for depth in reversed(range(len(stack))):
            open_item = stack[depth]
            if ordinals.get(open_item.series) == open_item.ordinal + 1:
                return (*stack[:depth], OpenListItem(open_item.series, open_item.ordinal + 1, item))
    series = new_series or min(ordinals, key=ordinals.__getitem__)
    depth = len(stack)
    for index in reversed(range(len(stack))):
        open_item = stack[index]
        indent = _compute_relative_indent(item, open_item.paragraph)
        if indent > _INDENT_TOLERANCE and new_series:
            break
        # Statutes nest as (a)(1)(i)(A) and then reuse (1) at a deeper level.
        is_statute_level = new_series and series == "(1)" and index < len(stack) - 2
        closes_bullet = indent <= _INDENT_TOLERANCE and not open_item.ordinal
        is_outdented = indent < -_INDENT_TOLERANCE and index == depth - 1
        if (open_item.series == series and not is_statute_level) or closes_bullet or is_outdented:
            depth = index
    return (*stack[:depth], OpenListItem(series, ordinals[series], item))


def find_continuation_level(stack: ListStack, paragraph: PdfParagraph) -> int:
    """Return the level of the list item whose text `paragraph` is aligned with, or 0."""
    for depth in reversed(range(len(stack))):
        item = stack[depth].paragraph
        first_line = item.lines[0]
        hanging_indent = first_line.words[1].box.left - first_line.box.left
        indent = _compute_relative_indent(paragraph, item)
        tolerance = _INDENT_TOLERANCE / 2
        if (
            indent > tolerance
            and hanging_indent - tolerance <= indent < hanging_indent + 4 * first_line.size
        ):
            return depth + 1
    return 0
