"""Reads DOCX files as if every tracked change were accepted."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from lxml import etree
from lxml.etree import _Element as Element

from pipeline.document import BlockKind
from pipeline.readers.annotated_text import MAX_URL_LENGTH
from pipeline.readers.docx_content import (
    HIDING_PROPERTIES,
    get_local_name,
    iter_accepted_blocks,
    iter_children,
)
from pipeline.readers.docx_equations import format_equation
from pipeline.readers.docx_package import URL_ATTRIBUTE, DocxPackage, open_docx_package, parse_xml
from pipeline.readers.docx_styles import (
    ListNumbering,
    StyleSheet,
    W,
    get_int_property,
    get_left_indent,
    get_property,
    is_toggle_on,
)
from pipeline.readers.errors import (
    ReadErrorCause,
    UnreadableDocument,
    build_nesting_error,
    check_byte_count,
    check_cell_count,
    check_text_size,
    check_word_count,
)
from pipeline.readers.headings import infer_headings
from pipeline.readers.html import read_html
from pipeline.readers.inline import (
    CHECKED_CONTROL,
    FormattedLine,
    TextRun,
    convert_line_to_parts,
    split_paragraph_lines,
)
from pipeline.readers.line_patterns import parse_list_item
from pipeline.readers.math_notation import convert_to_superscript, format_fraction
from pipeline.readers.mime import read_mhtml
from pipeline.readers.normalization import (
    build_comparison_key,
    decode_text,
    is_plain_text,
    normalize_text,
)
from pipeline.readers.numbering import parse_unsigned_int
from pipeline.readers.parts import (
    NUMBERED_HEADING_LEVEL,
    UPPERCASE_HEADING_LEVEL,
    Content,
    Part,
    Table,
    TableRow,
    build_unread_part,
    is_unread_part,
    mark_callout,
    mark_footnote,
)
from pipeline.readers.smartart import read_smartart
from pipeline.readers.symbol_fonts import UNKNOWN_SYMBOL, decode_symbol_font
from pipeline.readers.tables import format_cell_text, is_column_label
from pipeline.readers.text import read_plain_text

_CHARACTER_BY_TAG = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "‑"}
_EQUATION_FIELD_FRACTION = re.compile(r"\s*EQ\s*\\F\s*\(([^(),;]+)[,;]([^(),;]+)\)\s*", re.I)
_CONTENT_TYPE_BY_TAG = {
    **dict.fromkeys(("OLEObject", "objectEmbed", "objectLink", "control"), "embedded object"),
    "chart": "chart",
    "relIds": "diagram",
    **dict.fromkeys(("blip", "imagedata"), "picture"),
}
_MIME_HEADERS = re.compile(r"(?:[\w-]+:.*\n(?:[ \t].*\n)*+)*?(?:MIME-Version|Content-Type):", re.I)
_MAX_ICON_EMUS = 64 * 9525  # 64 pixels
_BOILERPLATE_STYLE = re.compile(r"toc |table of |caption|index \d|bibliography")
_CALLOUT_STYLE = re.compile(r"\b(?:call-?out|caution|important|note|notice|quote|tip|warning)\b")
_CODE_STYLE = re.compile(r"\bcode\b|preformatted|macro")
_BOILERPLATE_FIELD = re.compile(r"\s*(?:TOC|INDEX|BIBLIOGRAPHY|TOA)\b")
_CODE_CHARACTER_STYLE = re.compile(r"\bcode\b|verbatim|html (?:keyboard|sample|typewriter)")
_HYPERLINK_FIELD = re.compile(
    r'\s*HYPERLINK\s+(?:"(?P<quoted>[^"]+)"|(?P<bare>[^\s"\\]+))(?:.*?\\l\s+"(?P<anchor>[^"]+)")?',
    re.IGNORECASE,
)
MAX_HEADING_WORDS = 30
MAX_ICON_WORDS = 4
MAX_NESTING = 100


def read_docx(data: bytes) -> Content:
    return _read_docx_package(open_docx_package(data))


def _read_docx_package(package: DocxPackage, *, is_imported: bool = False) -> Content:
    check_text_size(
        " ".join(
            "".join(_iter_direct_text(paragraph)) for paragraph in package.document.iter(f"{W}p")
        )
    )
    reader = _DocxReader(package, is_imported)
    parts = list(reader.read_blocks(package.document))
    if sum(_is_styled_heading(part) for part in parts) < 2:
        parts = infer_headings(parts)
    notes = [
        replace(part, is_boilerplate=True)
        for root in package.notes
        for note in root
        for part in mark_footnote(reader.read_blocks(note), _build_footnote_id(note))
    ]
    text_parts = [part for part in parts if not is_unread_part(part)]
    title = " ".join(reader.title_lines) or _validate_metadata_title(package.title, text_parts)
    return Content((*parts, *notes), title)


def _build_footnote_id(element: Element) -> str:
    """Return the same id for a footnote or an endnote and for a reference to it."""
    return f"{get_local_name(element).removesuffix('Reference')} {element.get(f'{W}id')}"


def _iter_direct_text(paragraph: Element) -> Iterator[str]:
    return (text.text or "" for text in paragraph.iterfind(f"{W}r/{W}t"))


def _is_styled_heading(part: Part | Table) -> bool:
    return (
        isinstance(part, Part)
        and part.kind is BlockKind.HEADING
        and 0 < part.level < UPPERCASE_HEADING_LEVEL
    )


def _validate_metadata_title(title: str, parts: list[Part | Table]) -> str:
    """Return the metadata `title`, or "" if it is generic or contradicts the first heading.

    Document properties often retain the title of the template that the file was created from.
    """
    opening_text = " ".join(part.text for part in parts[:30] if isinstance(part, Part))
    title_words = set(build_comparison_key(title).split())
    appears_in_text = (
        len(title_words & set(build_comparison_key(opening_text).split())) > len(title_words) / 2
    )
    starts_with_heading = (
        bool(parts) and isinstance(parts[0], Part) and parts[0].kind is BlockKind.HEADING
    )
    is_generic = title_words <= {"word", "document", "untitled", "title", "template"}
    return title if not is_generic and (appears_in_text or not starts_with_heading) else ""


def _decode_symbol(symbol: Element) -> str:
    """Return the character of the `w:sym` element `symbol`, or `UNKNOWN_SYMBOL`."""
    code = symbol.get(f"{W}char", "")
    if not re.fullmatch(r"[0-9A-Fa-f]{1,4}", code):
        return UNKNOWN_SYMBOL
    character = decode_symbol_font(chr(int(code, 16)), symbol.get(f"{W}font", ""))
    return character if character.isspace() or normalize_text(character) else UNKNOWN_SYMBOL


def _format_form_checkbox(field: Element) -> str:
    """Return the box of the legacy form `field`, or "" if the field is not a checkbox."""
    checkbox = field.find(f"{W}ffData/{W}checkBox")
    if checkbox is None:
        return ""
    state = get_property(checkbox, "checked") or get_property(checkbox, "default")
    return CHECKED_CONTROL if is_toggle_on(state) else "☐"


def _is_in_unticked_control(run: Element) -> bool:
    """Return True if `run` draws an unticked checkbox control, whose character is configurable."""
    content = run.getparent()
    if content is None or content.tag != f"{W}sdtContent":
        return False
    state = next(content.itersiblings(f"{W}sdtPr", preceding=True), content).find(
        "{*}checkbox/{*}checked"
    )
    return state is not None and not is_toggle_on("".join(map(str, state.values())))


def _get_alternative_text(drawing: Element) -> str:
    properties = drawing.find(".//{*}docPr")
    text = "" if properties is None else properties.get("descr") or properties.get("title", "")
    # Older versions of Word fill in the path of the image file.
    return "" if re.match(r"/|[A-Z]:\\|\w+://", text) else str(text)


def _is_icon(drawing: Element) -> bool:
    extent = drawing.find(".//{*}extent")
    return extent is not None and all(
        parse_unsigned_int(extent.get(axis), 0) <= _MAX_ICON_EMUS for axis in ("cx", "cy")
    )


class _DocxReader:
    """Converts DOCX elements to parts. Call it in document order: it tracks lists and fields."""

    def __init__(self, package: DocxPackage, is_imported: bool) -> None:
        self.styles, self.numbering = StyleSheet(package.styles), ListNumbering(package.numbering)
        # Each is removed when it is read, so that repeated references cannot multiply the work.
        self.related_files = dict(package.related_files)
        self.is_imported, self.byte_count = is_imported, package.byte_count
        self.unread_parts: list[Part] = []  # placeholders that follow the current paragraph
        self.title_lines: list[str] = []
        # Per open field: True if it is a TOC, index or bibliography.
        self.open_fields: list[bool] = []
        self.field_instructions: list[str] = []  # per open field
        self.list_indents: list[int] = []  # indents of the enclosing lists
        self.cell_count = self.word_count = 0

    def read_blocks(self, container: Element) -> Iterator[Part | Table]:
        for element in iter_accepted_blocks(container):
            if get_local_name(element) == "tbl":
                yield from self.read_table(element)
            elif get_local_name(element) == "altChunk":
                yield from self.read_imported_file(element)
            else:
                yield from self.read_paragraph(element)
                unread_parts, self.unread_parts = self.unread_parts, []
                yield from unread_parts
                for drawing in iter_children(element, "drawing", "pict", "object"):
                    yield from self.read_drawing(drawing)
                for text_box in iter_children(element, "txbxContent"):
                    yield from mark_callout(self.read_blocks(text_box))

    def pop_related_file(self, element: Element, attribute_name: str) -> bytes:
        """Return the file that the attribute of `element` references, or b"" if there is none."""
        relationship_id = element.xpath("string(@*[local-name() = $name])", name=attribute_name)
        return self.related_files.pop(str(relationship_id), b"")

    def read_imported_file(self, chunk: Element) -> Iterator[Part | Table]:
        """Yield the parts of the DOCX, MHTML, HTML or text file that a `w:altChunk` imports."""
        data = self.pop_related_file(chunk, "id")
        try:
            parts = self.parse_imported_file(data)
        except UnreadableDocument as error:
            if error.cause is ReadErrorCause.TOO_LARGE:
                raise
            parts = None
        yield from [build_unread_part("imported file")] if parts is None else parts

    def parse_imported_file(self, data: bytes) -> tuple[Part | Table, ...] | None:
        """Return the parts of `data`, or None if its format is not supported."""
        if data.startswith(b"PK\x03\x04"):
            if self.is_imported:
                return None
            package = open_docx_package(data)
            self.byte_count += package.byte_count
            check_byte_count(self.byte_count, "unpacks to")
            return _read_docx_package(package, is_imported=True).parts
        if not data or not is_plain_text(text := decode_text(data)):
            return None
        if _MIME_HEADERS.match(text.lstrip()[:4096]):
            return read_mhtml(data).parts
        return (
            read_html(text)
            if re.search(r"</\w+>|<(?:p|br)\b", text, re.I)
            else read_plain_text(text)
        ).parts

    def read_drawing(self, drawing: Element) -> Iterator[Part]:
        """Yield the text of a SmartArt diagram, or a placeholder for any other visible content."""
        elements = {
            get_local_name(element): element
            for element in iter_children(drawing, *_CONTENT_TYPE_BY_TAG, "txbxContent")
        }
        if "relIds" in elements and (data := self.pop_related_file(elements["relIds"], "dm")):
            with suppress(etree.XMLSyntaxError):
                if parts := read_smartart(parse_xml(data)):
                    yield from parts
                    return
        tag = next((tag for tag in _CONTENT_TYPE_BY_TAG if tag in elements), "")
        name = _get_alternative_text(drawing)
        is_decorative = _CONTENT_TYPE_BY_TAG.get(tag) == "picture" and (
            _is_icon(drawing)
            or "logo" in name.lower()
            or bool(drawing.xpath(".//*[local-name() = 'decorative'][@val = '1' or @val = 'true']"))
        )
        if tag and not is_decorative:
            yield build_unread_part(_CONTENT_TYPE_BY_TAG[tag], name)

    def read_paragraph(self, element: Element) -> Iterator[Part | Table]:
        style_id = get_property(element, "pPr/pStyle")
        style_names = self.styles.list_style_names(style_id) or [""]
        runs: list[TextRun] = []
        in_generated_list = False
        for run in iter_children(element, "r", "oMath", "oMathPara"):
            if get_local_name(run) == "r":
                runs.append(self.read_run(run, style_id))
                runs += (
                    TextRun("", footnote_id=_build_footnote_id(reference))
                    for reference in run.iterchildren(
                        f"{W}footnoteReference", f"{W}endnoteReference"
                    )
                )
            else:
                follows_digit = bool(runs) and runs[-1].text[-1:].isdigit()
                runs.append(TextRun(" " * follows_digit + format_equation(run)))
            in_generated_list |= any(self.open_fields) and bool(runs[-1].text.strip())
        lines = split_paragraph_lines(runs)
        if not lines:
            return
        is_boilerplate = in_generated_list or bool(_BOILERPLATE_STYLE.match(style_names[0]))
        marker, indent = self.read_marker_and_indent(element, style_id)
        text = " ".join(line.text for line in lines)
        if style_names[0] == "title" and not self.title_lines:
            self.title_lines.append(text)
            yield Part(BlockKind.HEADING, text, 0)
        elif level := self.get_heading_level(element, style_names, text):
            self.list_indents = []
            heading_text = f"{marker} {text}" if marker not in ("•", "☐") else text
            yield Part(BlockKind.HEADING, heading_text, level, is_boilerplate=is_boilerplate)
        elif _CODE_STYLE.search(style_names[0]):
            yield Part(BlockKind.CODE, "".join(run.text for run in runs))
        else:
            parts = self.read_body_lines(lines, marker, indent, is_boilerplate)
            is_callout = _CALLOUT_STYLE.search(style_names[0]) or _is_boxed(element)
            yield from mark_callout(parts) if is_callout else parts

    def read_body_lines(
        self, lines: list[FormattedLine], marker: str, indent: int, is_boilerplate: bool
    ) -> Iterator[Part]:
        for line in lines:
            kind = BlockKind.LIST_ITEM if marker else BlockKind.PARAGRAPH
            part = parse_list_item(
                Part(kind, line.text, marker=marker, is_boilerplate=is_boilerplate)
            )
            # Derive nesting from the indent, because "List Bullet 2" is level 0 of a separate list.
            is_item = part.kind is BlockKind.LIST_ITEM
            self.list_indents = [
                open_indent
                for open_indent in self.list_indents
                if open_indent < indent + (not is_item)
            ]
            self.list_indents += [indent] if is_item else []
            if len(self.list_indents) > MAX_NESTING:
                raise build_nesting_error()
            part = replace(part, level=len(self.list_indents) if is_item or indent else 0)
            if (
                line.is_bold
                and marker not in ("", "•", "☐")
                and not line.text.endswith((".", ":", "?"))
            ):
                yield from self.read_numbered_bold_line(line, part)
            else:
                yield from convert_line_to_parts(line, part)
            marker = ""

    def read_numbered_bold_line(self, line: FormattedLine, part: Part) -> Iterator[Part]:
        """Yield a heading if `part` has a multi-level number ("2.1"); otherwise yield `part`."""
        if re.fullmatch(r"\d+(?:\.\d+)+\.?", part.marker) and _can_be_heading(line.text):
            depth = part.marker.rstrip(".").count(".")
            self.list_indents = []
            yield Part(
                BlockKind.HEADING, f"{part.marker} {line.text}", NUMBERED_HEADING_LEVEL + depth
            )
        else:
            yield part

    def get_heading_level(self, element: Element, style_names: list[str], text: str) -> int:
        """Return the heading level of the paragraph `element`, or 0 if it is not a heading."""
        outline_setting = self.styles.resolve_property(
            element, "pPr/outlineLvl", get_property(element, "pPr/pStyle")
        )
        style_level = next(
            (int(name[-1]) for name in style_names if re.fullmatch(r"heading \d", name)), 0
        )
        if (outline_level := parse_unsigned_int(outline_setting, None)) is None:
            return style_level if _can_be_heading(text) else 0
        # Pasted list items can retain an outline level that has no visible effect. Ignore it.
        is_list_item = (
            not style_level
            and get_property(element, "pPr/numPr")
            and get_property(element, "pPr/outlineLvl")
        )
        return (
            outline_level + 1
            if outline_level < 9 and _can_be_heading(text) and not is_list_item
            else 0
        )

    def read_marker_and_indent(self, element: Element, style_id: str | None) -> tuple[str, int]:
        """Return the list marker ("" if none) and left indent, and advance the list counter."""
        list_id = self.styles.resolve_property(element, "pPr/numPr/numId", style_id) or ""
        depth = parse_unsigned_int(
            self.styles.resolve_property(element, "pPr/numPr/ilvl", style_id), 0
        )
        marker = self.numbering.generate_marker(list_id, depth)
        indent = get_left_indent(element)
        if indent is None and marker:
            indent = self.numbering.get_indent(list_id, depth) or 720 * (depth + 1)
        return marker, indent or 0

    def read_run(self, run: Element, paragraph_style_id: str | None) -> TextRun:
        style_ids = (get_property(run, "rPr/rStyle"), paragraph_style_id)
        text = ""
        for child in run:
            name = get_local_name(child)
            if name == "instrText" and self.field_instructions:
                # Word may split an instruction over several runs.
                instruction = self.field_instructions[-1] + (child.text or "")
                self.field_instructions[-1] = instruction[:MAX_URL_LENGTH]
            if name == "t":
                font = self.styles.resolve_font(run, *style_ids)
                text += decode_symbol_font((child.text or "").replace("\n", " "), font)
            elif name == "sym":
                text += _decode_symbol(child)
            elif name == "fldChar" and child.get(f"{W}fldCharType") == "begin":
                self.open_fields.append(False)
                self.field_instructions.append("")
                text += _format_form_checkbox(child)
            elif name == "fldChar" and child.get(f"{W}fldCharType") == "end":
                del self.open_fields[-1:], self.field_instructions[-1:]
            elif (
                name == "instrText"
                and self.open_fields
                and _BOILERPLATE_FIELD.match(child.text or "")
            ):
                self.open_fields[-1] = True
            elif name == "instrText" and (
                fraction := _EQUATION_FIELD_FRACTION.fullmatch(child.text or "")
            ):
                text += " " + format_fraction(fraction[1], fraction[2])
            else:
                text += _CHARACTER_BY_TAG.get(name, "")
        if any(
            is_toggle_on(self.styles.resolve_property(run, f"rPr/{flag}", *style_ids))
            for flag in HIDING_PROPERTIES
        ):
            return TextRun("")
        if text.strip() and _is_in_unticked_control(run):
            text = "☐"
        if UNKNOWN_SYMBOL in text:
            self.unread_parts.append(build_unread_part("symbol"))
        if get_property(run, "rPr/vertAlign") == "superscript":
            text = convert_to_superscript(text)
        return TextRun(
            text,
            is_toggle_on(self.styles.resolve_property(run, "rPr/b", *style_ids)),
            self.find_url(run),
            any(map(_CODE_CHARACTER_STYLE.search, self.styles.list_style_names(style_ids[0]))),
            is_toggle_on(self.styles.resolve_property(run, "rPr/i", *style_ids)),
        )

    def find_url(self, run: Element) -> str:
        """Return the target of the hyperlink element or field that contains `run`, or ""."""
        instructions = self.field_instructions[-2:]  # a link's text may be another field
        for ancestor in run.iterancestors(f"{W}hyperlink", f"{W}fldSimple"):
            if url := ancestor.get(URL_ATTRIBUTE):
                return _append_anchor(url, ancestor.get(f"{W}anchor"))
            instructions.append(ancestor.get(f"{W}instr", "")[:MAX_URL_LENGTH])
        for instruction in reversed(instructions):
            if field := _HYPERLINK_FIELD.match(instruction):
                return _append_anchor(field["quoted"] or field["bare"], field["anchor"])
        return ""

    def read_table(self, element: Element) -> Iterator[Part | Table]:
        rows = [
            row for row in iter_children(element, "tr") if get_property(row, "trPr/del") is None
        ]
        if all(len(list(iter_children(row, "tc"))) < 2 for row in rows):
            parts = [part for row in rows for part in self.read_blocks(row)]
            yield from mark_callout(parts) if len(rows) == 1 else parts
            return
        grid: list[tuple[str, ...]] = []
        header_flags: list[bool] = []
        unread_parts: list[Part | Table] = []
        for row in rows:
            grid.append(self.read_row(row, grid[-1] if grid else (), unread_parts))
            header_flags.append(
                is_toggle_on(get_property(row, "trPr/tblHeader")) or _is_bold_row(row)
            )
        check_cell_count(len(grid) * max(map(len, grid)))
        header_row_count = header_flags.index(False) if False in header_flags else 0
        if not header_row_count and self.is_formatted_as_header(element, rows, grid[0]):
            header_row_count = 1
        yield Table(
            tuple(map(TableRow, grid)),
            header_row_count or None,
            is_boilerplate=any(self.open_fields),
        )
        yield from unread_parts

    def is_formatted_as_header(
        self, table: Element, rows: list[Element], first_cells: tuple[str, ...]
    ) -> bool:
        """Return True if shading or a style sets the first of `rows` apart from all the others."""
        if len(rows) < 2 or not all(map(is_column_label, first_cells)):
            return False
        if first_cells[0].endswith(":") or any(re.search(r"\d", cell) for cell in first_cells):
            return False
        first_formats, *other_formats = map(_list_cell_formats, rows)
        is_distinct = len(first_formats) == 1 and not any(
            first_formats & formats for formats in other_formats
        )
        return is_distinct or self.styles.has_header_format(table)

    def read_row(
        self, row: Element, previous_cells: tuple[str, ...], unread_parts: list[Part | Table]
    ) -> tuple[str, ...]:
        """Return the cell texts of `row`, and append its placeholders to `unread_parts`."""
        check_cell_count(skipped_column_count := get_int_property(row, "trPr/gridBefore", 0))
        cells = [""] * skipped_column_count
        for cell in iter_children(row, "tc"):
            self.list_indents = []
            cell_parts = list(self.read_blocks(cell))
            unread_parts += filter(is_unread_part, cell_parts)
            text = format_cell_text(cell_parts)
            if (
                not text
                and (icon := next(filter(_is_icon, iter_children(cell, "drawing")), None))
                is not None
            ):
                # An icon that is alone in its cell, such as a tick, is the cell's value.
                label = normalize_text(_get_alternative_text(icon))
                text = label if len(label.split()) <= MAX_ICON_WORDS else ""
                unread_parts += [] if text else [build_unread_part("icon")]
            is_merged_upwards = get_property(cell, "tcPr/vMerge") not in (None, "restart")
            if is_merged_upwards and len(cells) < len(previous_cells):
                text = text or previous_cells[len(cells)]
            if get_property(cell, "tcPr/hMerge") not in (None, "restart") and cells:
                text = text or cells[-1]
            span = get_int_property(cell, "tcPr/gridSpan", 1) or 1
            self.cell_count += span + skipped_column_count
            self.word_count += len(text.split())
            check_cell_count(self.cell_count)
            check_word_count(self.word_count)
            cells += [text] * span
        self.list_indents = []
        return tuple(cells)


def _append_anchor(url: str, anchor: str | None) -> str:
    return f"{url}#{anchor}" if anchor else url


def _is_boxed(paragraph: Element) -> bool:
    """Return whether `paragraph` has a left border or a background color."""
    shading = paragraph.find(f"{W}pPr/{W}shd")
    fill = "" if shading is None else shading.get(f"{W}fill", "").lower()
    has_border = get_property(paragraph, "pPr/pBdr/left") not in (None, "nil", "none")
    return has_border or fill not in ("", "auto", "ffffff")


def _can_be_heading(text: str) -> bool:
    """Return whether `text` is a question or is short enough for a heading.

    Authors also apply heading styles to body paragraphs, to number them.
    """
    word_count = len(text.split())
    return text.endswith("?") or word_count <= (12 if text.endswith(".") else MAX_HEADING_WORDS)


def _list_cell_formats(row: Element) -> set[tuple[str, str | None]]:
    """Return the distinct (fill color, paragraph style) pairs of the cells in `row`."""
    formats = set()
    for cell in iter_children(row, "tc"):
        shading = cell.find(f"{W}tcPr/{W}shd")
        fill = "" if shading is None else shading.get(f"{W}fill", "").lower()
        formats.add(
            ("" if fill in ("auto", "ffffff") else fill, get_property(cell, "p/pPr/pStyle"))
        )
    return formats


def _is_bold_row(row: Element) -> bool:
    runs = [run for run in row.iter(f"{W}r") if (run.findtext(f"{W}t") or "").strip()]
    return all(is_toggle_on(get_property(run, "rPr/b")) for run in runs)
