"""Detects the non-body text of a PDF page from its layout.

Running headers, footers, page numbers, line numbers and watermarks are removed. Footnotes,
captions, formulas and figure labels are kept and flagged as boilerplate.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from pipeline.readers.pdf.geometry import Box, PdfPage, TextStyle, Word, merge_boxes
from pipeline.readers.pdf.lines import (
    Line,
    compute_line_bounds,
    ends_pdf_sentence,
    extract_line_fragments,
    group_into_rows,
)
from pipeline.readers.pdf.paragraphs import TOC_LINE, PdfParagraph, is_code_block
from pipeline.readers.pdf.ruled_tables import merge_horizontal_rules

_CAPTION = re.compile(r"(?:Figure|Fig\.|Table|Exhibit|Chart) [A-Z]?[\d.-]*\d(?:[.:]| [-–—A-Z]|$)")
_MATH_FONT = re.compile(r"math|^cm(?:mi|sy|ex)|^mt2?(?:mi|sy|ex)|^ms[ab]m|symbol", re.IGNORECASE)
_FOOTNOTE_START = re.compile(r"\d{1,3}(?!\d)[.)]? ?[A-Z“\"h]|[*∗†‡]")

_MARGIN_RATIO = 0.16  # fraction of the page height
_OUTER_MARGIN_RATIO = 0.065
_MAX_MARGIN_ROWS = 5
_MAX_PAGE_NUMBER_CANDIDATES = 50  # per row
_POSITION_TOLERANCE = 4  # points; tripled for OCR text
_MIN_WATERMARK_SIZE = 36  # points; a smaller watermark must be pale and overlap other text
_MIN_PICTURE_HEIGHT = 40
_MIN_DIAGRAM_CURVES = 30
_MAX_COVER_WORDS = 30
_MAX_PICTURE_SHAPES = 100  # per page; bounds the pairwise comparisons
_PAGE_NUMBER = re.compile(
    r"[-–—\[(|\s]*(?:p(?:age|g?\.)?\s*\|?\s*)?(?:(?:[A-Z]-)?\d{1,5}|(?-i:[ivx]{1,6}))"
    r"(?:\s*(?:of|/)\s*\d{1,4})?[-–—\])|\s]*(?:p ?a ?g ?e)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class _MarginRow:
    """A row of text in the top or bottom margin of a page."""

    fragments: list[Line]
    page: int
    edge_offset: float  # distance from the top edge, or negative distance from the bottom edge
    tolerance: float
    is_separated: bool  # a gap separates it from the next row towards the page center
    is_table_header: bool
    is_in_outer_margin: bool  # closer to the edge of a portrait page than body text starts

    @property
    def size(self) -> float:
        return max(self.fragments, key=lambda fragment: fragment.box.width).size

    def is_aligned_with(self, other: _MarginRow) -> bool:
        is_near = abs(self.edge_offset - other.edge_offset) <= max(self.tolerance, other.tolerance)
        return is_near and abs(self.size - other.size) < 0.25 * self.size


def remove_watermarks(pages: Sequence[PdfPage]) -> list[PdfPage]:
    """Return `pages` without horizontal watermarks. `read_text_layer` omits diagonal ones.

    A watermark that is recognized on one page is also removed from the others.
    """
    watermarks = {(word.text, word.style) for page in pages for word in _iter_watermark_words(page)}
    if not watermarks:
        return list(pages)
    return [
        replace(
            page,
            words=tuple(word for word in page.words if (word.text, word.style) not in watermarks),
        )
        for page in pages
    ]


def _compute_luminance(style: TextStyle) -> float:
    """Return the luminance of the text color, from 0 (black) to 1 (white)."""
    red, green, blue = style.color.to_bytes(3)
    return (0.3 * red + 0.59 * green + 0.11 * blue) / 255


def _iter_watermark_words(page: PdfPage) -> Iterator[Word]:
    """Yield large or pale text that overlaps body text, and large pale text in mid-page."""
    style_counts = Counter([word.style for word in page.words])
    if len(style_counts) < 2:
        return
    body_style = style_counts.most_common(1)[0][0]
    pale_styles = {
        style
        for style in style_counts
        if _compute_luminance(body_style) + 0.3 < _compute_luminance(style) < 0.99
        and style.size > 1.3 * body_style.size
    }
    large_styles = {
        style
        for style in style_counts
        if style.size >= max(_MIN_WATERMARK_SIZE, 2.5 * body_style.size)
    }
    styles = {style for style in pale_styles | large_styles if style.font}
    if not styles:
        return
    body_boxes = sorted(
        (word.box for word in page.words if word.style not in styles), key=lambda box: box.center_y
    )
    ys = [box.center_y for box in body_boxes]
    center = Box(0.3 * page.width, 0.3 * page.height, 0.7 * page.width, 0.7 * page.height)
    backgrounds = page.graphics.fills + page.graphics.images + page.graphics.curves
    for (style, baseline), group in groupby(page.words, lambda word: (word.style, word.baseline)):
        if style not in styles:
            continue
        words = list(group)
        box = merge_boxes(word.box for word in words)
        letter_count = sum(character.isalpha() for word in words for character in word.text)
        covered_count = sum(
            any(word.box.contains_center(body_box) for word in words)
            for body_box in body_boxes[
                bisect(ys, baseline - 0.6 * style.size) : bisect(ys, baseline)
            ]
        )
        is_faint_stamp = (
            style in large_styles
            and _compute_luminance(style) > 0.68
            and len(body_boxes) >= 20
            and center.contains_center(box)
            and not any(background.contains_center(box) for background in backgrounds)
        )
        # A drop cap or a large figure can also overlap the boxes of its neighbors.
        if letter_count > 2 and (
            covered_count >= (1 if style in pale_styles else 2) or is_faint_stamp
        ):
            yield from words


def remove_line_numbers(pages: Sequence[PdfPage]) -> list[PdfPage]:
    """Return `pages` without the line numbers in their left and right margins.

    A page with too few lines to decide follows the pages that have numbers at the same position.
    """
    columns_by_page = [_find_margin_numbers(page) for page in pages]
    positions = {
        (round(number.box.right), number.style)
        for page, columns in zip(pages, columns_by_page, strict=True)
        for numbers in columns
        if _are_line_numbers(numbers, page)
        for number in numbers
    }
    if not positions:
        return list(pages)
    return [
        _remove_words(
            page,
            [
                number
                for numbers in columns
                if any((round(number.box.right), number.style) in positions for number in numbers)
                for number in numbers
            ],
        )
        for page, columns in zip(pages, columns_by_page, strict=True)
    ]


def _remove_words(page: PdfPage, words: list[Word]) -> PdfPage:
    removed_ids = set(map(id, words))
    return replace(page, words=tuple(word for word in page.words if id(word) not in removed_ids))


def _find_margin_numbers(page: PdfPage) -> list[list[Word]]:
    """Return the numbers to the left of all body text and those to its right, top to bottom."""
    numbers = [word for word in page.words if word.text.isdecimal() and len(word.text) < 6]
    if not numbers:
        return []
    top, bottom = 0.08 * page.height, 0.92 * page.height
    boxes = [
        word.box
        for word in page.words
        if top < word.baseline < bottom and not word.text.isdecimal()
    ]
    if not boxes:
        return []
    left, right = min(boxes).left, max([box.right for box in boxes])
    numbers.sort(key=lambda number: number.baseline)
    columns = (
        [number for number in numbers if number.box.right < left - 0.5 * number.style.size],
        [number for number in numbers if number.box.left > right + 0.5 * number.style.size],
    )
    return [column for column in columns if column]


def _are_line_numbers(numbers: list[Word], page: PdfPage) -> bool:
    """Return True if `numbers` count printed lines, rather than list items or table rows."""
    values = [int(number.text) for number in numbers]
    steps = Counter(second - first for first, second in pairwise(values))
    step, step_count = steps.most_common(1)[0] if steps else (5, 0)
    if step not in (1, 2, 3, 4, 5, 10) or step_count < 0.6 * steps.total():
        return False
    if sum(value % step == 0 for value in values) < 0.6 * len(values):
        return False
    rows = group_into_rows(extract_line_fragments(_remove_words(page, numbers)))
    baselines = [row[0].baseline for row in rows]
    row_indices = [
        index
        for number in numbers
        if (index := bisect(baselines, number.baseline - 0.4 * number.style.size)) < len(rows)
        and baselines[index] < number.baseline + 0.4 * number.style.size
    ]
    if step == 1 and len(numbers) >= 20 and len(row_indices) < 0.8 * len(numbers):
        return True  # pleading paper has a fixed scale, which also numbers blank lines
    max_width = max((row[-1].box.width for row in rows), default=0)
    # A list item or a table row never starts in the middle of a sentence.
    wrapped_indices = {
        index
        for index, (previous_row, row) in enumerate(pairwise(rows), 1)
        if row[0].starts_mid_sentence
        and len(previous_row[0].words) > 4
        and previous_row[0].box.width > 0.7 * max_width
        and not re.search(r"(?:[.;:?!]|; (?:and|or))$", previous_row[0].text)
    }
    wrapped_count = len(wrapped_indices.intersection(row_indices))
    if step > 1:
        matching_count = sum(second - first == step for first, second in pairwise(row_indices))
        is_prose = bool(wrapped_indices) and all(len(rows[index]) == 1 for index in row_indices)
        return is_prose and (wrapped_count > 0 or matching_count > 0.5 * step_count)
    if len(row_indices) < 3:
        return False
    numbered_range = range(row_indices[0], row_indices[-1] + 1)
    return (
        wrapped_count >= max(1, 0.1 * len(row_indices))
        and wrapped_count > 0.7 * sum(index in numbered_range for index in wrapped_indices)
        and any(ends_pdf_sentence(rows[index][-1].text) for index in row_indices)
        and not all(rows[index][0].starts_mid_sentence for index in row_indices)
    )


def find_picture_pages(pages: Sequence[PdfPage]) -> list[int]:
    """Return the numbers of the pages with a picture or diagram that is not page decoration."""
    repeat_counts = Counter(
        tuple(map(round, box)) for page in pages for box in set(page.graphics.pictures)
    )
    page_numbers = []
    for page in pages:
        is_cover = page.number == 1 and len(pages) > 2 and len(page.words) < _MAX_COVER_WORDS
        if page.used_ocr or not page.words or is_cover:
            continue
        body = Box(0, _MARGIN_RATIO * page.height, page.width, (1 - _MARGIN_RATIO) * page.height)
        pictures = [
            box
            for box in page.graphics.pictures[:_MAX_PICTURE_SHAPES]
            # A logo or banner is in the margin or on most pages, and a background has text on it.
            if (body.contains_center(box) or box.height > 0.3 * page.height)
            and repeat_counts[tuple(map(round, box))] < max(3, 0.6 * len(pages))
            and sum(box.contains_center(word.box) for word in page.words) < min(10, len(page.words))
        ]
        # Some producers store a picture as horizontal strips, so add up the heights.
        if sum(box.height for box in pictures) >= _MIN_PICTURE_HEIGHT or _has_diagram(page, body):
            page_numbers.append(page.number)
    return page_numbers


def _has_diagram(page: PdfPage, body: Box) -> bool:
    """Return True if `body` contains arrows, or many curves that are not icons or text frames."""
    graphics = page.graphics
    connectors = (graphics.rules + graphics.curves)[: 10 * _MAX_PICTURE_SHAPES]
    arrow_count = sum(
        any(
            head.measure_x_overlap(line) > -1
            and line.top - 1 < head.bottom
            and head.top < line.bottom + 1
            and max(line.width, line.height) > head.width + 4
            # A triangular bullet lies wholly inside its frame, whereas an arrowhead ends its line.
            and merge_boxes([line, head]) != line
            for line in connectors
        )
        for head in graphics.triangles[:_MAX_PICTURE_SHAPES]
        if body.contains_center(head)
    )
    curve_count = sum(map(body.contains_center, set(graphics.curves) - set(graphics.squares)))
    return arrow_count >= 2 or curve_count >= max(_MIN_DIAGRAM_CURVES, 0.3 * len(page.words))


def remove_headers_footers(
    pages: Sequence[PdfPage], fragments_by_page: Sequence[list[Line]], body_size: float
) -> list[list[Line]]:
    """Return `fragments_by_page` without headers, footers and page numbers.

    A row is removed if it lies in the top or bottom margin, is separated from the body, and either
    repeats across pages or contains the page number.
    """
    margins = [
        margin
        for page, fragments in zip(pages, fragments_by_page, strict=True)
        for margin in _iter_margins(page, fragments)
    ]
    rows = [row for margin in margins for row in margin]
    running_rows = _find_running_rows(rows, len(pages), body_size)
    removed_ids: set[int] = set()
    for margin in margins:
        row_count = _count_removable_rows(margin, running_rows, body_size)
        removed_ids.update(id(fragment) for row in margin[:row_count] for fragment in row.fragments)
    return [
        [fragment for fragment in fragments if id(fragment) not in removed_ids]
        for fragments in fragments_by_page
    ]


def _count_removable_rows(
    margin: list[_MarginRow], running_rows: set[_MarginRow], body_size: float
) -> int:
    """Return how many rows of `margin`, counted from the page edge, are header or footer rows."""
    row_count = 0
    is_contiguous = True
    for index, row in enumerate(margin):
        is_small = row.size < 0.9 * body_size
        if row in running_rows or (index == 0 and _has_page_number(row, body_size)):
            # Also remove small print between the page edge and the page number.
            if (is_contiguous and (row.is_separated or is_small)) or _is_page_number_row(row):
                row_count = index + 1
        elif is_small:
            is_contiguous = False
        else:
            break
    return row_count


def _iter_margins(page: PdfPage, fragments: list[Line]) -> Iterator[list[_MarginRow]]:
    """Yield the rows of the top margin, then of the bottom margin, from the edge inwards."""
    rows = group_into_rows(fragments)
    tolerance = (
        _POSITION_TOLERANCE if fragments and fragments[0].style.font else 3 * _POSITION_TOLERANCE
    )
    for edge, rows_from_edge in ((0, rows), (page.height, rows[::-1])):
        margin = []
        for row, inner_row in zip(
            rows_from_edge[:_MAX_MARGIN_ROWS], [*rows_from_edge[1:], []], strict=False
        ):
            box = compute_line_bounds(row)
            if abs(box.center_y - edge) > _MARGIN_RATIO * page.height:
                break
            spacing = (
                abs(compute_line_bounds(inner_row).center_y - box.center_y)
                if inner_row
                else page.height
            )
            is_separated = spacing > 1.7 * min(fragment.size for fragment in row + inner_row)
            is_aligned = len(row) == len(inner_row) > 1 and spacing < 3 * box.height and not edge
            is_table_header = is_aligned and all(
                fragment.box.measure_x_overlap(inner_fragment.box) > 0
                for fragment, inner_fragment in zip(row, inner_row, strict=True)
            )
            edge_offset = box.center_y - edge
            is_in_outer_margin = (
                page.height > page.width and abs(edge_offset) < _OUTER_MARGIN_RATIO * page.height
            )
            margin.append(
                _MarginRow(
                    row,
                    page.number,
                    edge_offset,
                    tolerance,
                    is_separated,
                    is_table_header,
                    is_in_outer_margin,
                )
            )
        yield margin


def _find_running_rows(
    rows: list[_MarginRow], page_count: int, body_size: float
) -> set[_MarginRow]:
    """Return the rows that are running headers or footers."""
    repeat_counts = _count_repeats(rows, body_size)
    rows_by_position: defaultdict[tuple[int, int], list[_MarginRow]] = defaultdict(list)
    for row in rows:
        rows_by_position[round(row.edge_offset), round(row.size)].append(row)
    running_rows: set[_MarginRow] = set()
    for group in rows_by_position.values():
        aligned_rows = [
            row
            for other_group in rows_by_position.values()
            if other_group[0].is_aligned_with(group[0])
            for row in other_group
        ]
        repeated_row_count = sum(repeat_counts[row] > 1 for row in aligned_rows)
        # A position at which most pages have unique text belongs to the body.
        if repeated_row_count >= 0.6 * len(aligned_rows):
            is_regular_position = repeated_row_count >= max(3, 0.5 * page_count)
            running_rows.update(
                row
                for row in group
                if _is_running_row(
                    row, repeat_counts[row], is_regular_position, page_count, body_size
                )
            )
    return running_rows


def _count_repeats(rows: list[_MarginRow], body_size: float) -> dict[_MarginRow, int]:
    """Return, for each row, the number of pages with a matching row at the same position."""
    rows_by_key: defaultdict[str, defaultdict[int, list[_MarginRow]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in rows:
        for key in _build_repeat_keys(row, body_size):
            rows_by_key[key][round(row.edge_offset)].append(row)
    repeat_counts = dict.fromkeys(rows, 1)
    for rows_by_position in rows_by_key.values():
        for group in rows_by_position.values():
            aligned_groups = [
                other_group
                for other_group in rows_by_position.values()
                if other_group[0].is_aligned_with(group[0])
            ]
            page_count = len({row.page for other_group in aligned_groups for row in other_group})
            repeat_counts.update(
                {row: page_count for row in group if page_count > repeat_counts[row]}
            )
    return repeat_counts


def _is_running_row(
    row: _MarginRow, repeat_count: int, is_regular_position: bool, page_count: int, body_size: float
) -> bool:
    """Return True if `row` is a running header or footer.

    `is_regular_position` means that most pages have a repeated row at this position.
    """
    if _is_page_number_row(row):
        return repeat_count > 1 or is_regular_position
    if row.is_table_header and not any(
        _is_page_number_fragment(fragment) for fragment in row.fragments
    ):
        return False
    if row.size > 1.15 * body_size:  # may be the document title or a repeated slide title
        return (
            repeat_count > 1
            and (row.is_in_outer_margin or repeat_count >= 0.7 * page_count)
            and row.page > 1
        )
    if ends_pdf_sentence(row.fragments[-1].text) and row.size > 0.95 * body_size:
        return repeat_count >= max(0.5 * page_count, min(page_count, 3), 2) or (
            is_regular_position and repeat_count > 1
        )
    # The header of a one-page chapter does not repeat, but has the regular position.
    return repeat_count > 1 or is_regular_position


def _build_repeat_keys(row: _MarginRow, body_size: float) -> set[str]:
    """Return keys that are equal for the same header or footer on different pages.

    A key is the row's text, or its text with one number replaced by its offset from the page
    number.
    """
    text = " ".join(fragment.text for fragment in row.fragments).lower()
    keys = {re.sub(r"\W", "", text)}
    if _is_page_number_row(row):
        keys.add("#")
    if row.size > 1.15 * body_size or (row.fragments[0].is_bold and len(row.fragments) == 1):
        return keys  # a heading such as "Lesson 2" can be on page 2 by coincidence
    for number in list(re.finditer(r"(?<!\d)\d{1,6}(?!\d)", text))[:_MAX_PAGE_NUMBER_CANDIDATES]:
        remaining_text = re.sub(r"\W", "", text[: number.start()] + text[number.end() :])
        offset = int(number[0]) - row.page
        if not ends_pdf_sentence(text) or row.size < 0.95 * body_size or "page" in text:
            keys.add(f"{remaining_text} {offset}")
    for fragment in (row.fragments[0], row.fragments[-1]):
        if fragment.text.isdecimal() and len(fragment.text) < 7:
            keys.add(f" {int(fragment.text) - row.page}")
        elif _is_page_number_fragment(fragment):
            keys.add("#")
    return keys


def _is_page_number_fragment(fragment: Line) -> bool:
    return bool(_PAGE_NUMBER.fullmatch(fragment.text))


def _is_page_number_row(row: _MarginRow) -> bool:
    return len(row.fragments) == 1 and _is_page_number_fragment(row.fragments[0])


def _has_page_number(row: _MarginRow, body_size: float) -> bool:
    """Return True if `row` is recognizable as a page number without comparing pages."""
    if _is_page_number_row(row):
        return row.is_separated and row.size < 1.3 * body_size
    text = row.fragments[-1].text
    return row.is_separated and bool(
        re.search(rf"(?<![a-z] )\b[Pp]age {row.page}( of \d+)?$", text)
    )


def mark_layout_boilerplate(
    paragraphs: list[PdfParagraph], page: PdfPage, body_style: TextStyle
) -> list[PdfParagraph]:
    """Return the `paragraphs` of one column, with `is_boilerplate` set on each non-body one."""
    footnote_start = _find_first_footnote(paragraphs, page, body_style)
    return [
        replace(paragraph, is_boilerplate=True)
        if index >= footnote_start
        or _is_toc_line(paragraph)
        or _CAPTION.match(paragraph.text)
        or _is_single_page_footer(paragraph, page, body_style)
        or (_is_formula(paragraph) and not is_code_block(paragraph.lines, body_style))
        or _is_figure_label(paragraph, page, body_style)
        else paragraph
        for index, paragraph in enumerate(paragraphs)
    ]


def _find_first_footnote(
    paragraphs: list[PdfParagraph], page: PdfPage, body_style: TextStyle
) -> int:
    """Return the index of the first footnote, or `len(paragraphs)` if there is none.

    Footnotes end their column, and either start with a marker or lie below a short rule.
    """
    first_index = len(paragraphs)
    for index in reversed(range(len(paragraphs))):
        paragraph = paragraphs[index]
        is_small = paragraph.style.size < 0.93 * body_style.size
        has_footnote_marker = paragraph.lines[0].starts_footnote
        if not is_small and not (has_footnote_marker and paragraph.style.size <= body_style.size):
            break
        is_near_bottom = paragraphs[-1].box.bottom > 0.7 * page.height
        is_numbered = _FOOTNOTE_START.match(paragraph.text) and not paragraph.marker.endswith(
            (".", ")")
        )
        if has_footnote_marker or (
            is_near_bottom and (is_numbered or _is_below_footnote_rule(paragraph, page))
        ):
            first_index = index
    return first_index


def _is_below_footnote_rule(paragraph: PdfParagraph, page: PdfPage) -> bool:
    box = paragraph.box
    nearby_rules = [rule for rule in page.graphics.rules if 0 < box.top - rule.top < 18]
    return any(
        abs(rule.left - paragraph.column.left) < 12
        and 25 < rule.width < min(160, 0.6 * paragraph.column.width)
        for rule in merge_horizontal_rules(nearby_rules)
    )


def _is_single_page_footer(paragraph: PdfParagraph, page: PdfPage, body_style: TextStyle) -> bool:
    """Return True for small or non-alphabetic text in the bottom 7% of the page."""
    is_mostly_symbols = 2 * sum(map(str.isalpha, paragraph.text)) < len(paragraph.text)
    is_small = paragraph.style.size < 0.93 * body_style.size
    return paragraph.box.top > 0.93 * page.height and (is_small or is_mostly_symbols)


def _is_toc_line(paragraph: PdfParagraph) -> bool:
    last_line = paragraph.lines[-1]
    if TOC_LINE.search(last_line.text):
        return True
    if len(last_line.words) < 2 or not last_line.words[-1].text.isdecimal():
        return False
    return (
        last_line.words[-1].box.left - last_line.words[-2].box.right > 6 * last_line.size
        and paragraph.trailing_space < 9
    )


def _is_formula(paragraph: PdfParagraph) -> bool:
    words = [word for line in paragraph.lines for word in line.words][bool(paragraph.marker) :]
    if len(words) > 80 or sum(bool(re.fullmatch(r"[a-z]{3,}\W?", word.text)) for word in words) > 2:
        return False
    math_word_count = sum(bool(_MATH_FONT.search(word.style.font)) for word in words)
    is_indented = paragraph.box.left > paragraph.column.left + 2 * paragraph.style.size
    return (
        math_word_count > 0.3 * len(words)
        or "\ufffd" in paragraph.text
        or (is_indented and bool(re.search("[=≤≥∑∫]", paragraph.text)))
    )


def _is_figure_label(paragraph: PdfParagraph, page: PdfPage, body_style: TextStyle) -> bool:
    text, size = paragraph.text, paragraph.style.size
    if is_code_block(paragraph.lines, body_style):
        return False
    if size < 0.55 * body_style.size and len(text) < 200:
        return True
    if (
        paragraph.marker
        or ends_pdf_sentence(text)
        or len(text) > 60
        or size > 1.05 * body_style.size
    ):
        return False
    if not any(character.isalnum() for character in text):
        return True
    box = paragraph.box
    # Ignore an image that covers most of the page: it is a background or a scan.
    images = [
        candidate
        for candidate in page.graphics.images
        if candidate.width * candidate.height < 0.6 * page.width * page.height
    ]
    if any(image.contains_center(box) for image in images):
        return True
    surrounding_box = Box(box.left - 30, box.top - 30, box.right + 30, box.bottom + 30)
    return (
        size < 0.9 * body_style.size
        and sum(surrounding_box.contains_center(curve) for curve in page.graphics.curves) > 1
    )
