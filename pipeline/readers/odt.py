"""Reads OpenDocument text (ODT) files as if every tracked change were accepted."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

import odfdo
from odfdo import Element

from pipeline.document import BlockKind
from pipeline.readers.errors import SizeCounter
from pipeline.readers.headings import infer_headings
from pipeline.readers.inline import (
    CHECKED_CONTROL,
    TextRun,
    convert_line_to_parts,
    split_paragraph_lines,
)
from pipeline.readers.line_patterns import parse_list_item
from pipeline.readers.math_notation import convert_to_superscript
from pipeline.readers.numbering import format_list_number, parse_unsigned_int
from pipeline.readers.parts import (
    Content,
    Part,
    Table,
    TableRow,
    build_unread_part,
    mark_callout,
    mark_footnote,
)
from pipeline.readers.symbol_fonts import decode_symbol_font
from pipeline.readers.tables import format_cell_text

MAX_STYLE_DEPTH = 20
MIN_PICTURE_INCHES = 1.5  # a picture with both sides shorter than this is an icon or a logo

# `text:tracked-changes` holds the deleted text, and `text:number` a cached list number.
_SKIPPED_TAGS = frozenset(
    {
        *("text:tracked-changes", "office:annotation", "office:forms", "text:number"),
        *("text:ruby-text", "text:placeholder", "text:script", "svg:title", "svg:desc"),
    }
)
_CODE_STYLES = ("Source_20_Text", "Teletype")
_INDEX_TAG = re.compile(r"text:(?:table-of-content|bibliography|\w+-index)")
_CHARACTER_BY_TAG = {"text:s": " ", "text:tab": " ", "text:line-break": "\n"}
_UNITS_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72}
_SUPERSCRIPT_POSITION = re.compile(r"super|[1-9]")
_WHITESPACE = re.compile(r"\s+")


@dataclass(frozen=True)
class _TextStyle:
    is_bold: bool = False
    is_hidden: bool = False
    is_struck: bool = False
    is_superscript: bool = False
    font: str = ""
    is_code: bool = False
    is_italic: bool = False


def read_odt(data: bytes) -> Content:
    document = odfdo.Document(io.BytesIO(data))
    reader = _OdtReader(document)
    parts = list(reader.read_blocks(document.body))
    if reader.heading_count < 2:
        parts = infer_headings(parts)
    return Content((*parts, *reader.notes), reader.title)


def _get_attribute(element: Element | None, name: str) -> str:
    return "" if element is None else element.get_attribute_string(name) or ""


def _get_count(element: Element, name: str) -> int:
    return parse_unsigned_int(_get_attribute(element, name), 1) or 1


class _OdtReader:
    """Converts ODT elements to parts. Call it in document order: it tracks list numbers."""

    def __init__(self, document: odfdo.Document) -> None:
        self.styles: dict[tuple[str, str], Element] = {
            (_get_attribute(style, "style:family"), _get_attribute(style, "style:name")): style
            for part in (document.styles, document.content)
            for style in part.get_elements("//style:style | //text:list-style")
        }
        self.text_by_control_id = {
            _get_attribute(control, "form:id"): _format_control(control)
            for control in document.content.get_elements("//form:form/*[@form:id]")
        }
        self.text_styles: dict[tuple[str, str, _TextStyle], _TextStyle] = {}
        self.last_number_by_list: dict[tuple[str, int], int] = {}
        self.counter = SizeCounter()
        self.notes: list[Part | Table] = []
        self.title = ""
        self.heading_count = 0

    def list_styles(self, family: str, name: str) -> list[Element]:
        """Return the style `name` and its ancestors, nearest first."""
        styles: list[Element] = []
        while (family, name) in self.styles and len(styles) < MAX_STYLE_DEPTH:
            styles.append(self.styles[family, name])
            name = _get_attribute(styles[-1], "style:parent-style-name")
        return styles

    def resolve_text_style(self, family: str, element: Element, outer: _TextStyle) -> _TextStyle:
        """Return `outer` with the text properties of the style of `element` applied."""
        key = (family, _get_attribute(element, "text:style-name"), outer)
        if key not in self.text_styles:
            resolved = outer
            for style in reversed(self.list_styles(family, key[1])):
                resolved = _apply_properties(resolved, style.get_element("style:text-properties"))
                if _get_attribute(style, "style:name") in _CODE_STYLES:
                    resolved = replace(resolved, is_code=True)
            self.text_styles[key] = resolved
        return self.text_styles[key]

    def read_blocks(self, container: Element) -> Iterator[Part | Table]:
        for element in container.children:
            yield from self.read_block(element)

    def read_block(self, element: Element) -> Iterator[Part | Table]:
        tag = element.tag
        if tag in _SKIPPED_TAGS or _is_hidden_section(element):
            return
        if tag in ("text:p", "text:h"):
            yield from self.read_paragraph(element)
        elif tag == "text:list":
            yield from self.read_list(element, "", 1)
        elif tag == "table:table":
            yield from self.read_table(element)
        elif tag == "draw:frame":
            yield from self.read_frame(element)
        elif _INDEX_TAG.fullmatch(tag):
            yield from (replace(part, is_boilerplate=True) for part in self.read_blocks(element))
        else:
            yield from self.read_blocks(element)

    def read_paragraph(
        self, element: Element, marker: str = "", level: int = 0
    ) -> Iterator[Part | Table]:
        style = self.resolve_text_style("paragraph", element, _TextStyle())
        if style.is_hidden or element.get_element("text:hidden-paragraph[@text:is-hidden='true']"):
            return
        anchored_parts: list[Part | Table] = []
        runs = list(self.read_runs(element, style, anchored_parts))
        self.counter.add_cells(["".join(run.text for run in runs)])
        lines = split_paragraph_lines(runs)
        text = " ".join(line.text for line in lines)
        style_name = _get_attribute(element, "text:style-name")
        style_names = {style_name} | {
            _get_attribute(style, "style:parent-style-name")
            for style in self.list_styles("paragraph", style_name)
        }
        if text and "Title" in style_names and "Subtitle" not in style_names and not self.title:
            self.title = text
            yield Part(BlockKind.HEADING, text, 0)
        elif text and element.tag == "text:h":
            self.heading_count += 1
            heading_text = text if marker == "•" else f"{marker} {text}"
            yield Part(BlockKind.HEADING, heading_text, _get_count(element, "text:outline-level"))
        elif text and "Preformatted_20_Text" in style_names:
            yield Part(BlockKind.CODE, "\n".join(line.text for line in lines))
        else:
            for line in lines:
                kind = BlockKind.LIST_ITEM if marker else BlockKind.PARAGRAPH
                part = Part(kind, line.text, level, marker, is_boilerplate="Caption" in style_names)
                parts = convert_line_to_parts(line, parse_list_item(part))
                yield from mark_callout(parts) if "Quotations" in style_names else parts
                marker = ""
        yield from anchored_parts

    def read_runs(
        self, element: Element, style: _TextStyle, anchored_parts: list[Part | Table]
    ) -> Iterator[TextRun]:
        """Yield the text of `element`, and append its frames and shapes to `anchored_parts`."""
        yield _build_run(element.text, style)
        for child in element.children:
            tag = child.tag
            if tag in _CHARACTER_BY_TAG:
                yield TextRun(_CHARACTER_BY_TAG[tag], style.is_bold)
            elif tag == "text:note":
                for body in child.get_elements("text:note-body"):
                    footnote_id = f"note {len(self.notes)}"
                    yield TextRun("", footnote_id=footnote_id)
                    note_parts = mark_footnote(self.read_blocks(body), footnote_id)
                    self.notes += (replace(part, is_boilerplate=True) for part in note_parts)
            elif tag == "draw:control":
                yield TextRun(self.text_by_control_id.get(_get_attribute(child, tag), ""))
            elif tag.startswith("draw:"):
                anchored_parts += self.read_block(child)
            elif tag not in _SKIPPED_TAGS and _get_attribute(child, "text:is-hidden") != "true":
                child_style = self.resolve_text_style("text", child, style)
                runs = self.read_runs(child, child_style, anchored_parts)
                url = _get_attribute(child, "xlink:href") if tag == "text:a" else ""
                # ODF resolves a relative link as if the file were a directory.
                yield from (
                    (replace(run, url=url.removeprefix("../")) for run in runs) if url else runs
                )
            yield _build_run(child.tail, style)

    def read_frame(self, frame: Element) -> Iterator[Part | Table]:
        description = " ".join(child.text or "" for child in frame.get_elements("svg:title"))
        content = next((child for child in frame.children if child.tag.startswith("draw:")), None)
        if content is None or content.tag == "draw:text-box":
            yield from mark_callout(self.read_blocks(frame))
        elif content.tag != "draw:image":
            yield build_unread_part("embedded object", description)
        elif any(
            _convert_to_inches(_get_attribute(frame, side)) >= MIN_PICTURE_INCHES
            for side in ("svg:width", "svg:height")
        ):
            yield build_unread_part("picture", description)

    def read_list(self, element: Element, style_name: str, level: int) -> Iterator[Part | Table]:
        style_name = _get_attribute(element, "text:style-name") or style_name
        list_style = self.styles.get(("", style_name))
        level_style = list_style and list_style.get_element(f"*[@text:level='{level}']")
        key = (style_name, level)
        is_continuation = _get_attribute(
            element, "text:continue-numbering"
        ) == "true" or _get_attribute(element, "text:continue-list")
        if not is_continuation or key not in self.last_number_by_list:
            start_setting = _get_attribute(level_style, "text:start-value")
            self.last_number_by_list[key] = parse_unsigned_int(start_setting, 1) - 1
        for item in element.children:
            marker, children = "", item.children
            # An item that starts with a sublist shows no marker and takes no number.
            if item.tag == "text:list-item" and children and children[0].tag != "text:list":
                self.last_number_by_list[key] = parse_unsigned_int(
                    _get_attribute(item, "text:start-value"), self.last_number_by_list[key] + 1
                )
                marker = self.format_marker(level_style, style_name, level)
            for child in children:
                if child.tag == "text:list":
                    yield from self.read_list(child, style_name, level + 1)
                elif child.tag in ("text:p", "text:h"):
                    yield from self.read_paragraph(child, marker, level)
                    marker = ""

    def format_marker(self, level_style: Element | None, style_name: str, level: int) -> str:
        if level_style is None or not (style := _get_attribute(level_style, "style:num-format")):
            return "•"
        first_level = max(1, level + 1 - _get_count(level_style, "text:display-levels"))
        labels = [
            *(
                str(self.last_number_by_list.get((style_name, outer_level)) or 1)
                for outer_level in range(first_level, level)
            ),
            format_list_number(self.last_number_by_list[style_name, level], style),
        ]
        prefix, suffix = (
            _get_attribute(level_style, f"style:num-{name}") for name in ("prefix", "suffix")
        )
        return f"{prefix}{'.'.join(labels)}{suffix}"

    def read_table(self, element: Element) -> Iterator[Part | Table]:
        rows = element.get_elements(
            "table:table-row | table:table-header-rows/table:table-row"
            " | table:table-rows/table:table-row | table:table-row-group/table:table-row"
        )
        if all(len(row.children) < 2 for row in rows):
            parts = [part for row in rows for part in self.read_blocks(row)]
            yield from mark_callout(parts) if len(rows) == 1 else parts
            return
        grid: list[tuple[str, ...]] = []
        bold_flags: list[bool] = []
        unread_parts: list[Part] = []
        for row in rows:
            grid.append(self.read_row(row, grid[-1] if grid else (), unread_parts))
            if all(bold_flags):
                bold_flags.append(self.is_bold_row(row))
        header_row_count = len(element.get_elements("table:table-header-rows/table:table-row"))
        if not all(bold_flags):
            header_row_count = header_row_count or len(list(takewhile(bool, bold_flags)))
        yield Table(tuple(map(TableRow, grid)), header_row_count or None)
        yield from unread_parts

    def read_row(
        self, row: Element, previous_cells: tuple[str, ...], unread_parts: list[Part]
    ) -> tuple[str, ...]:
        cells: list[str] = []
        span_end = 0  # the column after the last cell that spans columns in this row
        for cell in row.children:
            repeat_count = _get_count(cell, "table:number-columns-repeated")
            self.counter.add_cell_count(repeat_count)
            if cell.tag == "table:table-cell":
                parts = list(self.read_blocks(cell))
                unread_parts += (
                    part for part in parts if isinstance(part, Part) and part.unread_content
                )
                span_end = len(cells) + _get_count(cell, "table:number-columns-spanned")
                cells += [format_cell_text(parts)] * repeat_count
            elif cell.tag == "table:covered-table-cell":
                for column in range(len(cells), len(cells) + repeat_count):
                    above = previous_cells[column] if column < len(previous_cells) else ""
                    cells.append(cells[-1] if column < span_end else above)
        return tuple(cells)

    def is_bold_row(self, row: Element) -> bool:
        styles = [
            self.resolve_text_style("paragraph", paragraph, _TextStyle())
            if not (span := paragraph.get_element("text:span")) or paragraph.text
            else self.resolve_text_style(
                "text", span, self.resolve_text_style("paragraph", paragraph, _TextStyle())
            )
            for paragraph in row.get_elements("table:table-cell/text:p[normalize-space()]")
        ]
        return bool(styles) and all(style.is_bold for style in styles)


def _format_control(control: Element) -> str:
    """Return the box and label, or the entered value, that the form `control` shows."""
    if control.tag == "form:password":
        return ""
    if control.tag not in ("form:checkbox", "form:radio"):
        return f" {_get_attribute(control, 'form:current-value')} "
    is_ticked = control.get_element(
        "self::*[@form:current-state='checked' or @form:current-selected='true']"
    )
    return f" {CHECKED_CONTROL if is_ticked else '☐'} {_get_attribute(control, 'form:label')} "


def _is_hidden_section(element: Element) -> bool:
    return element.tag == "text:section" and (
        _get_attribute(element, "text:display") == "none"
        or _get_attribute(element, "text:is-hidden") == "true"
    )


def _apply_properties(style: _TextStyle, properties: Element | None) -> _TextStyle:
    if weight := _get_attribute(properties, "fo:font-weight"):
        style = replace(style, is_bold=weight == "bold" or parse_unsigned_int(weight, 0) >= 600)
    if font_style := _get_attribute(properties, "fo:font-style"):
        style = replace(style, is_italic=font_style != "normal")
    if display := _get_attribute(properties, "text:display"):
        style = replace(style, is_hidden=display == "none")
    if line_style := _get_attribute(properties, "style:text-line-through-style"):
        style = replace(style, is_struck=line_style != "none")
    if position := _get_attribute(properties, "style:text-position"):
        style = replace(style, is_superscript=bool(_SUPERSCRIPT_POSITION.match(position)))
    return replace(style, font=_get_attribute(properties, "style:font-name") or style.font)


def _build_run(text: str | None, style: _TextStyle) -> TextRun:
    if not text or style.is_hidden or style.is_struck:
        return TextRun("")
    text = decode_symbol_font(_WHITESPACE.sub(" ", text), style.font)
    text = convert_to_superscript(text) if style.is_superscript else text
    return TextRun(text, style.is_bold, is_code=style.is_code, is_italic=style.is_italic)


def _convert_to_inches(length: str) -> float:
    """Convert a `length` such as "2.5cm". Return infinity if it is missing or has another unit."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?)(in|cm|mm|pt)", length)
    return float(match[1]) / _UNITS_PER_INCH[match[2]] if match else float("inf")
