"""Merges paragraphs that were split by a column break, page break, footnote or figure."""

import re
from dataclasses import replace

from pipeline.readers.numbering import is_number_marker
from pipeline.readers.pdf.geometry import TextStyle
from pipeline.readers.pdf.lines import ends_pdf_sentence
from pipeline.readers.pdf.paragraphs import PdfParagraph, is_code_block
from pipeline.readers.pdf.tables import PdfTable

type LayoutBlock = PdfParagraph | PdfTable

_MAX_INTERVENING_BLOCKS = 6
_MAX_LOOKBACK_BLOCKS = 80
_DIVISION_LABEL = re.compile(
    r"(?:chapter|part|section|appendix|annex|article) \w{1,5}[.:]?", re.IGNORECASE
)


def merge_split_paragraphs(blocks: list[LayoutBlock], body_style: TextStyle) -> list[LayoutBlock]:
    """Merge each split paragraph. Blocks that interrupted it are placed after it."""
    merged: list[LayoutBlock] = []
    for block in blocks:
        if isinstance(block, PdfParagraph) and (
            match := _find_paragraph_head(merged, block, body_style)
        ):
            index, head = match
            lines, pages = head.lines + block.lines, head.pages + block.pages
            merged[index] = replace(
                head,
                lines=lines,
                pages=pages,
                trailing_space=block.trailing_space,
                is_boilerplate=block.is_boilerplate,
            )
        else:
            merged.append(block)
    return merged


def _find_paragraph_head(
    blocks: list[LayoutBlock], tail: PdfParagraph, body_style: TextStyle
) -> tuple[int, PdfParagraph] | None:
    """Return the index and value of the earlier paragraph that `tail` continues, or None."""
    if (
        blocks
        and isinstance(label := blocks[-1], PdfParagraph)
        and _is_division_label(label, tail, body_style)
    ):
        return len(blocks) - 1, label
    if tail.is_boilerplate or (tail.marker and not is_number_marker(tail.marker)):
        return None
    intervening: list[LayoutBlock] = []
    for index in reversed(range(max(len(blocks) - _MAX_LOOKBACK_BLOCKS, 0), len(blocks))):
        head = blocks[index]
        if isinstance(head, PdfParagraph):
            if head.is_boilerplate:
                continue
            if tail.page - head.pages[-1] > 2:
                break
            if _is_continuation(head, tail, intervening, body_style):
                return index, head
        intervening.append(head)
        if len(intervening) > _MAX_INTERVENING_BLOCKS:
            break
    return None


def _is_division_label(label: PdfParagraph, title: PdfParagraph, body_style: TextStyle) -> bool:
    """Return True if `label` is a line such as "Chapter 2" above the chapter's `title`."""
    if (
        label.page != title.page
        or len(title.lines) > 3
        or not _DIVISION_LABEL.fullmatch(label.text)
    ):
        return False
    is_prominent = title.is_bold or title.style.size > 1.1 * body_style.size or title.text.isupper()
    return title.is_boilerplate or (
        is_prominent and title.style.size >= label.style.size and not title.marker
    )


def _is_continuation(
    head: PdfParagraph, tail: PdfParagraph, intervening: list[LayoutBlock], body_style: TextStyle
) -> bool:
    """Return True if `tail` continues `head` across the `intervening` blocks."""
    last_line, first_line = head.lines[-1], tail.lines[0]
    if (
        abs(last_line.size - first_line.size)
        > (0.06 if last_line.style.font else 0.2) * first_line.size
    ):
        return False
    if last_line.words[-1].style.is_bold != first_line.words[0].style.is_bold and (
        head.is_bold or tail.is_bold
    ):
        return False
    if is_code_block(head.lines, body_style) or (
        intervening and is_code_block(tail.lines, body_style)
    ):
        return False
    is_line_full = head.trailing_space < first_line.words[0].box.width + 2 * first_line.size
    is_new_column = tail.page > head.pages[-1] or first_line.baseline < last_line.baseline
    is_sentence_complete = ends_pdf_sentence(last_line.text)
    is_long_line = len(last_line.words) > 3
    if tail.marker:
        return (
            is_new_column
            and is_line_full
            and not intervening
            and last_line.text.endswith(("paragraph", "section"))
        )
    if first_line.starts_mid_sentence and not is_sentence_complete:
        if intervening:
            return last_line.text.endswith("-") or (
                is_line_full and (len(head.lines) > 1 or (is_new_column and is_long_line))
            )
        return (is_line_full and (is_long_line or len(head.lines) > 1)) or (
            is_new_column and is_long_line
        )
    if (
        not is_new_column
        or not is_line_full
        or last_line.size > 1.15 * body_style.size
        or tail.is_bold
    ):
        return False
    if first_line.words[0].style.is_bold and not last_line.words[-1].style.is_bold:
        return False
    if intervening:
        is_interrupted_by_inset = all(
            not isinstance(block, PdfParagraph) or block.style != head.style
            for block in intervening
        )
        return (
            is_interrupted_by_inset
            and not is_sentence_complete
            and not head.marker
            and len(head.lines) > 1
        )
    if not is_sentence_complete:
        # The last item of a list can fill its line and have no period, so compare indents too.
        indent = first_line.box.left - tail.column.left
        hanging_indent = head.lines[0].words[bool(head.marker)].box.left - head.column.left
        wraps_flush = len(head.lines) > 1 and indent > last_line.box.left - head.column.left - 3
        return is_long_line and (not head.marker or wraps_flush or indent > hanging_indent - 3)
    if first_line.starts_mid_sentence:  # the period ended an abbreviation
        return True
    # If paragraphs have a first-line indent, an unindented line is a continuation.
    has_first_line_indent = (
        len(head.lines) > 1 and head.lines[0].box.left - head.lines[1].box.left > 5
    )
    return (
        has_first_line_indent
        and not last_line.text.endswith(":")
        and first_line.box.left - tail.column.left < 3
    )
