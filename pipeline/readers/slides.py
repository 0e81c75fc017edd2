"""Reads PPTX presentations: the title, shapes and speaker notes of each visible slide."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

import pptx
from lxml import etree
from lxml.etree import _Element as Element

from pipeline.document import BlockKind
from pipeline.readers.errors import MAX_PAGES, ReadErrorCause, SizeCounter, UnreadableDocument
from pipeline.readers.inline import (
    FormattedLine,
    TextRun,
    convert_line_to_parts,
    split_paragraph_lines,
)
from pipeline.readers.line_patterns import is_title_like, parse_list_item
from pipeline.readers.math_notation import convert_to_superscript
from pipeline.readers.numbering import format_list_number, parse_unsigned_int
from pipeline.readers.parts import (
    Content,
    Part,
    Table,
    TableRow,
    build_section_end,
    build_unread_part,
)
from pipeline.readers.smartart import read_smartart
from pipeline.readers.symbol_fonts import decode_symbol_font
from pipeline.readers.tables import format_cell_text

type Shape = Any  # python-pptx has one class for each kind of shape

COVER_LEVEL, SLIDE_LEVEL = 1, 2
MIN_PICTURE_AREA_RATIO = 0.04  # of the slide; a smaller picture is an icon or a logo
MIN_LOGO_SLIDE_COUNT = 3  # a picture that occurs this often is a logo or a background
MIN_FLOWCHART_ARROW_COUNT = 3

_RELATIONSHIP_NAMESPACE = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_TRUE_VALUES = ("1", "true")
_TITLE_PLACEHOLDERS = ("title", "ctrTitle")
_FOOTER_PLACEHOLDERS = ("dt", "ftr", "hdr", "sldNum", "sldImg")
_BULLET_TAGS = ("{*}buNone", "{*}buAutoNum", "{*}buChar", "{*}buBlip")
_NUMBER_STYLE_BY_PREFIX = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def read_pptx(data: bytes) -> Content:
    presentation = pptx.Presentation(io.BytesIO(data))
    if len(presentation.slides) > MAX_PAGES:
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"has more than {MAX_PAGES:,} slides. Split it into smaller files.",
        )
    slide_by_part = {
        slide.part: (number, slide)
        for number, slide in enumerate(presentation.slides, 1)
        if slide.element.get("show") not in ("0", "false")
    }
    reader = _SlideReader(
        presentation.slide_width or 1, presentation.slide_height or 1, slide_by_part
    )
    return Content(
        tuple(
            part
            for number, slide in slide_by_part.values()
            for part in reader.read_slide(slide, number)
        )
    )


class _SlideReader:
    def __init__(self, width: int, height: int, slide_parts: Iterable[Any]) -> None:
        self.width, self.height = width, height
        self.counter = SizeCounter()
        self.slide_count_by_target = Counter(
            target
            for part in slide_parts
            for target in {relationship.target_ref for relationship in part.rels.values()}
        )
        self.slide: Any = None
        self.relationships: Any = {}  # of the slide or the notes page that is being read
        self.location = ""
        self.is_flowchart = False

    def read_slide(self, slide: Any, number: int) -> Iterator[Part | Table]:
        self.slide, self.location = slide, f"on slide {number}"
        self.relationships = slide.part.rels
        shapes = [shape for shape in slide.shapes if self.is_on_slide(shape)]
        title_shape = next(
            (shape for shape in shapes if _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS), None
        )
        self.is_flowchart = _count_arrows(slide.shapes.element) >= MIN_FLOWCHART_ARROW_COUNT
        parts = list(self.read_shapes(shape for shape in shapes if shape is not title_shape))
        title = " ".join(
            part.text
            for part in self.read_shapes([title_shape] if title_shape is not None else [])
            if isinstance(part, Part)
        )
        if not title and parts and _is_title_text(first_part := parts[0]):
            assert isinstance(first_part, Part)
            title, parts = first_part.text, parts[1:]
        is_cover = title_shape is not None and _get_placeholder_type(title_shape) == "ctrTitle"
        yield Part(BlockKind.HEADING, title, COVER_LEVEL if is_cover else SLIDE_LEVEL)
        yield from parts
        if self.is_flowchart:
            yield build_unread_part(f"diagram {self.location}")
        # python-pptx skips these wrappers, which hold shapes with equations, ink or newer charts.
        for _ in slide.shapes.element.iter("{*}AlternateContent"):
            yield build_unread_part(f"equation or drawing {self.location}")
        notes_shape = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
        if notes_shape is not None:
            self.relationships = slide.notes_slide.part.rels
            yield build_section_end(SLIDE_LEVEL + 1)
            yield from self.read_text_body(notes_shape.element.find("{*}txBody"))

    def is_on_slide(self, shape: Shape) -> bool:
        (left, right), (top, bottom) = _get_extent(shape, 0), _get_extent(shape, 1)
        return left < self.width and top < self.height and right > 0 and bottom > 0

    def read_shapes(self, shapes: Iterable[Shape]) -> Iterator[Part | Table]:
        content_shapes = list(filter(self.has_content, shapes))
        for shape in _sort_in_reading_order(content_shapes):
            tag = etree.QName(shape.element).localname
            if tag == "grpSp":
                yield from self.read_shapes(shape.shapes)
            elif tag == "graphicFrame":
                yield from self.read_graphic_frame(shape)
            elif tag == "pic":
                yield build_unread_part(f"picture {self.location}", _get_description(shape))
            else:
                body = shape.element.find("{*}txBody")
                parts = self.read_text_body(body, self.list_inherited_styles(shape))
                is_label = self.is_flowchart and _get_placeholder_type(shape) is None
                yield from map(_mark_diagram_label, parts) if is_label else parts

    def has_content(self, shape: Shape) -> bool:
        """Return False for a hidden, empty or decorative shape, and for a footer."""
        self.counter.add_cell_count(1)
        element = shape.element
        properties = element.find("*/{*}cNvPr")
        if properties is None or properties.get("hidden") in _TRUE_VALUES:
            return False
        if _get_placeholder_type(shape) in _FOOTER_PLACEHOLDERS:
            return False
        tag = etree.QName(element).localname
        if tag != "pic":
            return tag == "graphicFrame" or any(
                not text.isspace() for text in element.itertext("{*}t", with_tail=False)
            )
        image = element.find("{*}blipFill/{*}blip")
        image_id = None if image is None else image.get(f"{_RELATIONSHIP_NAMESPACE}embed")
        relationship = self.slide.part.rels.get(image_id)
        slide_count = self.slide_count_by_target[relationship.target_ref] if relationship else 1
        area_ratio = (shape.width or 0) * (shape.height or 0) / (self.width * self.height)
        return (
            area_ratio >= MIN_PICTURE_AREA_RATIO
            and slide_count < MIN_LOGO_SLIDE_COUNT
            and properties.find(".//{*}decorative") is None
        )

    def list_inherited_styles(self, shape: Shape) -> list[Element]:
        """Return the list styles of the layout and the master of `shape`, in that order."""
        placeholder_type = _get_placeholder_type(shape)
        if placeholder_type not in ("body", "obj"):
            return []
        layout = self.slide.slide_layout
        layout_shape = layout.placeholders.get(idx=shape.placeholder_format.idx)
        styles = [
            None if layout_shape is None else layout_shape.element.find("{*}txBody/{*}lstStyle"),
            layout.slide_master.element.find("{*}txStyles/{*}bodyStyle"),
        ]
        return [style for style in styles if style is not None]

    def read_graphic_frame(self, shape: Shape) -> Iterator[Part | Table]:
        diagram = shape.element.find(".//{*}relIds")
        if shape.has_table:
            yield self.read_table(shape.table)
        elif diagram is not None:
            model = self.slide.part.related_part(diagram.get(f"{_RELATIONSHIP_NAMESPACE}dm"))
            parts = read_smartart(
                etree.fromstring(model.blob, etree.XMLParser(resolve_entities=False))
            )
            self.counter.add_cells([part.text for part in parts])
            yield from parts or [build_unread_part(f"diagram {self.location}")]
        else:
            content_type = "chart" if shape.has_chart else "embedded object"
            yield build_unread_part(f"{content_type} {self.location}", _get_description(shape))

    def read_table(self, table: Any) -> Table:
        rows: list[tuple[str, ...]] = []
        for row in table._tbl.tr_lst:  # iterating over `table.rows` takes quadratic time
            cells: list[str] = []
            for cell in row.iterchildren("{*}tc"):
                if cell.get("hMerge") in _TRUE_VALUES and cells:
                    cells.append(cells[-1])
                elif cell.get("vMerge") in _TRUE_VALUES and rows and len(cells) < len(rows[-1]):
                    cells.append(rows[-1][len(cells)])
                else:
                    cells.append(format_cell_text(self.read_text_body(cell.find("{*}txBody"))))
            rows.append(tuple(cells))
        # PowerPoint marks the first row of every new table, so the mark is weak evidence.
        is_header_declared = table.first_row and not any(
            cell[:1].isdigit() or cell[:1] in ("$", "€", "£") for row in rows[:1] for cell in row
        )
        return Table(tuple(map(TableRow, rows)), 1 if is_header_declared else None)

    def find_url(self, run: Element) -> str:
        """Return the target of the link on `run`; "" if it has none or leads to another slide."""
        if (link := run.find("{*}rPr/{*}hlinkClick")) is None:
            return ""
        relationship = self.relationships.get(link.get(f"{_RELATIONSHIP_NAMESPACE}id"))
        return str(relationship.target_ref) if relationship and relationship.is_external else ""

    def read_text_body(
        self, body: Element | None, inherited_styles: Sequence[Element] = ()
    ) -> Iterator[Part]:
        if body is None:
            return
        styles = [*body.iterfind("{*}lstStyle"), *inherited_styles]
        item_counts: list[int] = []  # per list depth, the consecutive numbered items so far
        for paragraph in body.iterfind("{*}p"):
            runs = [
                replace(_read_run(run), url=self.find_url(run))
                for run in paragraph.iterchildren("{*}r", "{*}br", "{*}fld")
            ]
            self.counter.add_cells(["".join(run.text for run in runs)])
            if not (lines := split_paragraph_lines(runs)):
                continue
            properties = paragraph.find("{*}pPr")
            level_setting = None if properties is None else properties.get("lvl")
            depth = min(parse_unsigned_int(level_setting, 0), 8)
            bullet = _find_bullet(
                [properties, *(style.find(f"{{*}}lvl{depth + 1}pPr") for style in styles)]
            )
            item_counts = [*item_counts, *[0] * (depth + 1)][: depth + 1]
            is_numbered = bullet is not None and bullet.get("type") is not None
            item_counts[depth] = item_counts[depth] + 1 if is_numbered else 0
            yield from _convert_lines(lines, _format_marker(bullet, item_counts[depth]), depth + 1)


def _convert_lines(lines: Sequence[FormattedLine], marker: str, level: int) -> Iterator[Part]:
    for index, line in enumerate(lines):
        part = Part(BlockKind.PARAGRAPH, line.text, level if marker else 0)
        if marker and not index:
            yield replace(part, kind=BlockKind.LIST_ITEM, marker=marker)
        else:
            yield from convert_line_to_parts(line, parse_list_item(part))


def _read_run(run: Element) -> TextRun:
    text = "\n" if etree.QName(run).localname == "br" else run.findtext("{*}t", "")
    properties = run.find("{*}rPr")
    if properties is None:
        return TextRun(text)
    if properties.get("strike", "noStrike") != "noStrike":
        return TextRun("")
    if (font := properties.find("{*}latin")) is not None:
        text = decode_symbol_font(text, font.get("typeface", ""))
    if (font := properties.find("{*}sym")) is not None:  # applies to private-use characters only
        text = "".join(
            decode_symbol_font(character, font.get("typeface", ""))
            if "\uf020" <= character <= "\uf0ff"
            else character
            for character in text
        )
    if parse_unsigned_int(properties.get("baseline", "").rstrip("%"), 0):
        text = convert_to_superscript(text)
    return TextRun(text, properties.get("b") in _TRUE_VALUES)


def _find_bullet(paragraph_properties: Iterable[Element | None]) -> Element | None:
    """Return the first bullet setting in `paragraph_properties`, or None if it is `buNone`."""
    for properties in paragraph_properties:
        for bullet in () if properties is None else properties.iterchildren(*_BULLET_TAGS):
            return None if etree.QName(bullet).localname == "buNone" else bullet
    return None


def _format_marker(bullet: Element | None, item_count: int) -> str:
    if bullet is None or not item_count:
        return "" if bullet is None else "•"
    scheme = bullet.get("type", "")  # such as "arabicPeriod" or "alphaLcParenBoth"
    number = parse_unsigned_int(bullet.get("startAt"), 1) + item_count - 1
    label = format_list_number(number, _NUMBER_STYLE_BY_PREFIX.get(scheme[:7], "1"))
    if scheme.endswith("ParenBoth"):
        return f"({label})"
    return f"{label})" if scheme.endswith("ParenR") else f"{label}."


def _count_arrows(shape_tree: Element) -> int:
    return sum(
        any(end.get("type", "none") != "none" for end in connector.iter("{*}headEnd", "{*}tailEnd"))
        for connector in shape_tree.iter("{*}cxnSp")
    )


def _mark_diagram_label(part: Part) -> Part:
    """Flag `part` as boilerplate, because it depends on arrows that are not read."""
    return Part(BlockKind.PARAGRAPH, part.text, is_boilerplate=True)


def _is_title_text(part: Part | Table) -> bool:
    return (
        isinstance(part, Part)
        and part.kind is not BlockKind.LIST_ITEM
        and bool(part.text)
        and not part.is_boilerplate
        and (is_title_like(part.text) or part.text.endswith("?"))
    )


def _get_placeholder_type(shape: Shape) -> str | None:
    placeholder = shape.element.find("*/{*}nvPr/{*}ph")
    return None if placeholder is None else str(placeholder.get("type", "obj"))


def _get_description(shape: Shape) -> str:
    return str(shape.element.find("*/{*}cNvPr").get("descr", ""))


def _get_extent(shape: Shape, axis: int) -> tuple[int, int]:
    """Return the start and end of `shape` on `axis`: 0 is horizontal and 1 is vertical."""
    if etree.QName(shape.element).localname == "contentPart":  # ink, which has no such geometry
        return 0, 1
    start, length = (shape.top, shape.height) if axis else (shape.left, shape.width)
    return start or 0, (start or 0) + (length or 1)


def _split_at_gaps(shapes: Iterable[Shape], axis: int) -> list[list[Shape]]:
    """Group the `shapes` that overlap on `axis`, ignoring a tenth of each at either end."""
    groups: list[list[Shape]] = []
    group_end = 0.0
    extents = [(_get_extent(shape, axis), shape) for shape in shapes]
    for (start, end), shape in sorted(extents, key=lambda item: item[0]):
        margin = (end - start) / 10
        if not groups or start + margin >= group_end:
            groups.append([])
            group_end = end - margin
        groups[-1].append(shape)
        group_end = max(group_end, end - margin)
    return groups


def _sort_in_reading_order(shapes: Sequence[Shape]) -> Iterator[Shape]:
    """Yield `shapes` from top to bottom, and side-by-side columns one after the other.

    Rows that each pair a narrow label with a wider value are read row by row.
    """
    bands = [_split_at_gaps(band, 0) for band in _split_at_gaps(shapes, 1)]
    for has_columns, band_group in groupby(bands, key=lambda band: len(band) > 1):
        rows = list(band_group)
        columns = list(chain.from_iterable(rows))
        if has_columns and not all(map(_is_labelled_row, rows)):
            shared_columns = _split_at_gaps(chain.from_iterable(columns), 0)
            columns = shared_columns if len(shared_columns) > 1 else columns
        for column in columns:
            yield from sorted(column, key=lambda shape: _get_extent(shape, 1)[0])


def _is_labelled_row(columns: Sequence[Sequence[Shape]]) -> bool:
    first_width, second_width = (column[0].width or 0 for column in columns[:2])
    first_text = "".join(columns[0][0].element.itertext("{*}t", with_tail=False))
    return bool(first_width < 0.75 * second_width) or first_text.rstrip().endswith(":")
