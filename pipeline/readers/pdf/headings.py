"""Detects the headings of a PDF, their levels, and the one that is the document title."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from pipeline.readers.numbering import is_number_marker, parse_label_ordinals
from pipeline.readers.pdf.file import Bookmark
from pipeline.readers.pdf.geometry import TextStyle
from pipeline.readers.pdf.lines import ends_pdf_sentence, find_dominant_style
from pipeline.readers.pdf.paragraph_merging import LayoutBlock
from pipeline.readers.pdf.paragraphs import LayoutStatistics, PdfParagraph, is_code_block

_DIVISIONS = ("part", "subpart", "chapter", "appendix", "annex", "article", "section", "§")
_DIVISION = re.compile(rf"({'|'.join(_DIVISIONS)})\s*(?-i:\d|[IVX]+\b|[A-Z]\b)", re.IGNORECASE)
_DECIMAL_NUMBER = re.compile(r"(?:\d{1,2}|[A-Z](?=\.\d))(?:\.\d{1,2})*(?=\.?\s)")
_CONTINUED = re.compile(
    r"(?:[(\[]cont(?:inued|['’]?d)?\.?[)\]]|[,–—:-] ?cont(?:inued|['’]d|\.))$", re.I
)
_FRONT_MATTER = re.compile(
    r"(?:table of )?contents?|abstract|(?:document )?(?:revision|version|change) (?:history|log)",
    re.IGNORECASE,
)
_MAX_HEADING_WORDS = 18

_PLACEHOLDER_TITLE = re.compile(
    r"\.[a-z]{2,4}\d?$|_|\\|^microsoft \w+ -|^untitled|^(?:document|presentation|slide|book) ?\d*$"
    r"|^powerpoint presentation$|^\(?(?:anonymous|unspecified|no title|title)\)?$|^\S*[\d-]\S*$",
    re.IGNORECASE,
)
_FIRST_SECTION = re.compile(
    r"(?:1(?:\.\d)?|I)\.? |(?:chapter|part|section) (?:\d|I\b)|(?:table of )?contents$"
    r"|(?:abstract|overview|purpose|summary)$|introduction(?! to )",
    re.IGNORECASE,
)
_MAX_COVER_WORDS = 120


@dataclass(frozen=True)
class _HeadingFeatures:
    size: float
    weight: tuple[bool, bool, bool]  # (bold, uppercase, not italic); a greater tuple ranks higher
    size_tolerance: float  # relative difference within which two font sizes are equal
    is_front_matter: bool  # has no subsections, regardless of its font size
    outline_level: int | None
    series: str  # numbering scheme: "1" for decimal numbers, "chapter", "A." and so on
    number_depth: int  # component count of a decimal number: 2 for "1.3"


def build_heading_key(text: str) -> str:
    """Return the case-folded alphanumeric characters of `text`, for comparing headings."""
    return re.sub(r"[\W_]", "", text.casefold())


def is_continuation_heading(text: str) -> bool:
    """Return True for a repeated heading such as "Leave (continued)"."""
    return len(text) < 120 and bool(_CONTINUED.search(text))


def detect_heading_levels(
    blocks: Sequence[LayoutBlock], body_style: TextStyle, outline: Sequence[Bookmark]
) -> dict[int, int]:
    """Return the heading level by block index, for each block that is a heading."""
    paragraphs = {
        index: block
        for index, block in enumerate(blocks)
        if isinstance(block, PdfParagraph) and not block.is_boilerplate
    }
    paragraphs_by_page: defaultdict[int, dict[int, PdfParagraph]] = defaultdict(dict)
    for index, paragraph in paragraphs.items():
        paragraphs_by_page[paragraph.page][index] = paragraph
    outline_levels = _match_outline(paragraphs_by_page, outline)
    headings = {}
    for page_paragraphs in paragraphs_by_page.values():
        page_body_style = _detect_page_body_style(list(page_paragraphs.values()), body_style)
        for index, paragraph in page_paragraphs.items():
            next_block = blocks[index + 1] if index + 1 < len(blocks) else None
            if index in outline_levels or _is_heading(paragraph, next_block, page_body_style):
                headings[index] = _extract_heading_features(paragraph, outline_levels.get(index))
    return _assign_levels(_infer_missing_outline_levels(headings))


def _match_outline(
    paragraphs_by_page: dict[int, dict[int, PdfParagraph]], outline: Sequence[Bookmark]
) -> dict[int, int]:
    """Return the outline level by block index, for each paragraph that matches a bookmark."""
    outline_levels: dict[int, int] = {}
    for bookmark in outline:
        title_key = build_heading_key(bookmark.title)
        for index, paragraph in paragraphs_by_page.get(bookmark.page, {}).items():
            if index in outline_levels or len(paragraph.lines) > 3 or not title_key:
                continue
            text = paragraph.text
            if title_key in (
                build_heading_key(text),
                build_heading_key(re.sub(r"^(?:[\d.]+|\w{1,4}[.)]) ", "", text)),
            ):
                # Word also bookmarks body sentences that were given a heading style by mistake.
                if not (text.endswith(".") and len(text.split()) > _MAX_HEADING_WORDS):
                    outline_levels[index] = bookmark.level
                break
    return outline_levels


def _detect_page_body_style(paragraphs: list[PdfParagraph], body_style: TextStyle) -> TextStyle:
    """Return the body style of one page. Slides and prefaces use larger text than `body_style`."""
    prose_paragraphs = [
        paragraph
        for paragraph in paragraphs
        if (paragraph.marker and not paragraph.is_bold) or paragraph.text.endswith(".")
    ]
    if sum(len(paragraph.text) for paragraph in prose_paragraphs) < 100:
        return body_style
    page_style = find_dominant_style(
        line for paragraph in prose_paragraphs for line in paragraph.lines
    )
    return (
        page_style if page_style.size > body_style.size and not page_style.is_bold else body_style
    )


def _is_heading(
    paragraph: PdfParagraph, next_block: LayoutBlock | None, body_style: TextStyle
) -> bool:
    text, style = paragraph.text, paragraph.style
    word_count = len(text.split())
    if is_code_block(paragraph.lines, body_style):
        return False
    if (
        word_count > (2 if text.endswith("?") else 1) * _MAX_HEADING_WORDS
        or len(paragraph.lines) > 4
    ):
        return False
    if paragraph.marker and not is_number_marker(paragraph.marker):
        return False
    if not re.search(r"[^\W\d]{2}", text) or text.endswith((",", ";")) or "://" in text:
        return False
    if text[0].islower() and not paragraph.marker and style.size < 1.3 * body_style.size:
        return False
    is_numbered = bool(_DIVISION.match(text) or _DECIMAL_NUMBER.match(text) or paragraph.marker)
    is_larger = style.size >= (1.12 if style.font else 1.2) * body_style.size
    if re.search(r"[.!][\"”)]?$", text) and not (_DIVISION.match(text) and word_count < 16):
        return word_count <= 8 and (
            (is_numbered and paragraph.is_bold) or style.size > 1.3 * body_style.size
        )
    if is_larger:
        return True
    if style.size < 0.85 * body_style.size or next_block is None:
        return False
    if paragraph.is_bold and not body_style.is_bold:
        return not text.endswith(":") or text.isupper() or text.istitle()
    if len(paragraph.lines) > 2 or word_count > 12 or text.endswith(":"):
        return False
    return _is_subtle_heading(paragraph, next_block, body_style)


def _is_subtle_heading(
    paragraph: PdfParagraph, next_block: LayoutBlock, body_style: TextStyle
) -> bool:
    """Return True if `paragraph` is a heading by capitalization, color, font or number alone."""
    if not isinstance(next_block, PdfParagraph):
        return paragraph.style.color != body_style.color and not paragraph.marker
    text, style = paragraph.text, paragraph.style
    if _DIVISION.match(text) and not ends_pdf_sentence(text):
        return True
    precedes_body_text = (
        len(next_block.text) > 60 or bool(next_block.marker) or ends_pdf_sentence(next_block.text)
    )
    if text.isupper() and len(text) > 4 and not next_block.text.isupper():
        return precedes_body_text
    if paragraph.marker:
        return (
            bool(re.match(r"\d+\.\d", text)) and not next_block.marker and len(next_block.text) > 60
        )
    has_uniform_style = all(word.style == style for line in paragraph.lines for word in line.words)
    differs_from_body = (
        style.font != body_style.font
        or style.color != body_style.color
        or style.size > body_style.size
    )
    return (
        precedes_body_text
        and has_uniform_style
        and differs_from_body
        and bool(style.font)
        and style != next_block.style
    )


def _extract_heading_features(
    paragraph: PdfParagraph, outline_level: int | None
) -> _HeadingFeatures:
    text, style = paragraph.text, paragraph.style
    ordinals = parse_label_ordinals(paragraph.marker)
    series, number_depth = min(ordinals, key=ordinals.__getitem__), 0
    if division := _DIVISION.match(text):
        series = division[1].lower()
    elif decimal := _DECIMAL_NUMBER.match(text):
        series, number_depth = "1", len(decimal[0].removesuffix(".0").split("."))
    return _HeadingFeatures(
        size=style.size,
        weight=(
            style.is_bold or not style.font,
            text.isupper() and len(text) > 6,
            not style.is_italic,
        ),
        size_tolerance=0.03 if style.font else 0.25,  # OCR only estimates sizes
        is_front_matter=bool(_FRONT_MATTER.fullmatch(text)),
        outline_level=outline_level,
        series=series,
        number_depth=number_depth,
    )


def _infer_missing_outline_levels(
    headings: dict[int, _HeadingFeatures],
) -> dict[int, _HeadingFeatures]:
    """Give each heading without a bookmark the most common level of headings with its style."""
    level_counts_by_style: defaultdict[object, Counter[int]] = defaultdict(Counter)
    for heading in headings.values():
        if heading.outline_level:
            level_counts_by_style[heading.size, heading.weight, heading.number_depth][
                heading.outline_level
            ] += 1
    return {
        index: replace(heading, outline_level=level_counts.most_common(1)[0][0])
        if not heading.outline_level
        and (
            level_counts := level_counts_by_style[
                heading.size, heading.weight, heading.number_depth
            ]
        )
        else heading
        for index, heading in headings.items()
    }


def _assign_levels(headings: dict[int, _HeadingFeatures]) -> dict[int, int]:
    levels = {}
    ancestors: list[_HeadingFeatures] = []
    for index, heading in headings.items():
        for depth, ancestor in enumerate(ancestors):
            if ancestor.is_front_matter or not _is_subheading(heading, ancestor):
                del ancestors[depth:]
                break
        ancestors.append(heading)
        levels[index] = len(ancestors)
    return levels


def _is_subheading(heading: _HeadingFeatures, ancestor: _HeadingFeatures) -> bool:
    if (
        heading.number_depth
        and ancestor.number_depth
        and heading.number_depth != ancestor.number_depth
    ):
        return heading.number_depth > ancestor.number_depth
    if heading.outline_level and ancestor.outline_level:
        if heading.outline_level != ancestor.outline_level:
            return heading.outline_level > ancestor.outline_level
        return heading.size < 0.85 * ancestor.size  # some outlines are flat
    if heading.series in _DIVISIONS and heading.series == ancestor.series:
        return False
    if (
        abs(heading.size - ancestor.size)
        > max(heading.size_tolerance, ancestor.size_tolerance) * ancestor.size
    ):
        return heading.size < ancestor.size
    if heading.weight != ancestor.weight and not (
        heading.number_depth and heading.number_depth == ancestor.number_depth
    ):
        return heading.weight < ancestor.weight
    if heading.series in _DIVISIONS and ancestor.series in _DIVISIONS:
        return ancestor.series in ("part", "subpart", "chapter") and (
            _DIVISIONS.index(heading.series) > _DIVISIONS.index(ancestor.series)
        )
    return bool(heading.series and ancestor.series) and heading.series != ancestor.series


def extract_pdf_title(
    blocks: list[LayoutBlock], metadata_title: str, page_count: int, layout: LayoutStatistics
) -> tuple[str, list[LayoutBlock]]:
    """Return the title, and `blocks` without the paragraphs that contain it."""
    metadata_title = (
        ""
        if _PLACEHOLDER_TITLE.search(metadata_title.strip())
        else " ".join(metadata_title.split())
    )
    first_page_blocks = [block for block in blocks if block.page == 1]
    paragraphs = [block for block in first_page_blocks if isinstance(block, PdfParagraph)]
    table_count = len(first_page_blocks) - len(paragraphs)
    has_cover = page_count > 2 and table_count < 2 and _is_cover_page(paragraphs)
    title_paragraphs = _find_title_paragraphs(paragraphs, blocks, metadata_title, has_cover, layout)
    title = " ".join(paragraph.join_lines(layout.spelling)[0] for paragraph in title_paragraphs)
    front_matter = (
        paragraphs if has_cover else _find_byline_paragraphs(paragraphs, title_paragraphs)
    )
    remaining_blocks = [
        replace(block, is_boilerplate=True)
        if isinstance(block, PdfParagraph) and block in front_matter and not _is_prose(block)
        else block
        for block in blocks
        if block not in title_paragraphs
    ]
    return title or metadata_title, remaining_blocks


def _is_prose(paragraph: PdfParagraph) -> bool:
    return ends_pdf_sentence(paragraph.text) and len(paragraph.text.split()) >= 5


def _is_cover_page(paragraphs: list[PdfParagraph]) -> bool:
    word_count = sum(len(paragraph.text.split()) for paragraph in paragraphs)
    prose_word_count = sum(
        len(paragraph.text.split())
        for paragraph in paragraphs
        if _is_prose(paragraph) or paragraph.marker
    )
    item_count = sum(bool(paragraph.marker) for paragraph in paragraphs)
    return word_count <= _MAX_COVER_WORDS and prose_word_count < 0.4 * word_count and item_count < 2


def _find_title_paragraphs(
    paragraphs: list[PdfParagraph],
    blocks: list[LayoutBlock],
    metadata_title: str,
    has_cover: bool,
    layout: LayoutStatistics,
) -> list[PdfParagraph]:
    leading_paragraphs = paragraphs
    if not has_cover:  # only small print may precede a title, not body text
        min_body_size = 0.95 * layout.body_style.size
        leading_paragraphs = list(
            takewhile(
                lambda paragraph: paragraph.style.size < min_body_size or not _is_prose(paragraph),
                paragraphs[:8],
            )
        )
    candidates = [
        paragraph
        for paragraph in leading_paragraphs
        if len(paragraph.text) < 200 and re.search(r"[^\W\d]{2}", paragraph.text)
    ]
    if not candidates:
        return []
    largest = max(candidates, key=lambda paragraph: paragraph.style.size)
    if _FIRST_SECTION.match(largest.text) or (largest.text.endswith(".") and not has_cover):
        return []
    if not has_cover and build_heading_key(largest.text) != build_heading_key(metadata_title):
        is_prominent = largest.style.size > 1.12 * layout.body_style.size or (
            largest.is_bold and largest is leading_paragraphs[0]
        )
        same_style_count = sum(
            isinstance(block, PdfParagraph) and block.style == largest.style for block in blocks[1:]
        )
        is_centered = largest.box.left > largest.column.left + 20
        # The first of several identically styled headings is a section heading, not the title.
        if not is_prominent or (same_style_count > (largest is not blocks[0]) and not is_centered):
            return []
    title = [largest]
    if (
        has_cover
        and (index := paragraphs.index(largest))
        and _is_title_prefix(paragraphs[index - 1], largest)
    ):
        title.insert(0, paragraphs[index - 1])
    for paragraph in paragraphs[paragraphs.index(largest) + 1 :]:
        is_adjacent = (
            0 < paragraph.lines[0].baseline - title[-1].lines[-1].baseline < 2 * largest.style.size
        )
        if paragraph.style.size != largest.style.size or not is_adjacent:
            break
        if largest.style.size <= 1.12 * layout.body_style.size and not has_cover:
            break
        title.append(paragraph)
    return title


def _is_title_prefix(previous: PdfParagraph, title: PdfParagraph) -> bool:
    is_adjacent = 0 < title.box.top - previous.box.bottom < 0.6 * previous.style.size
    return is_adjacent and previous.style.size > 0.45 * title.style.size


def _find_byline_paragraphs(
    paragraphs: list[PdfParagraph], title: list[PdfParagraph]
) -> list[PdfParagraph]:
    """Return the author, date and version lines between `title` and the body text."""
    if not title:
        return []
    start = paragraphs.index(title[-1]) + 1
    for end in range(start, len(paragraphs)):
        paragraph = paragraphs[end]
        if _FIRST_SECTION.match(paragraph.text):
            return paragraphs[start:end]
        if _is_prose(paragraph) or (paragraph.marker and "@" not in paragraph.text):
            return [
                candidate for candidate in paragraphs[start:end] if _is_byline_text(candidate.text)
            ]
    return []


def _is_byline_text(text: str) -> bool:
    return bool(re.search(r"(?i)^(?:version|revision|rev\.|by|authors?|prepared)\b|@", text))
