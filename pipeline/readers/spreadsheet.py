"""Reads the visible cells of XLSX workbooks and CSV files."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

lazy import xlfmt
lazy from lxml import etree
lazy from openpyxl.cell.rich_text import CellRichText, TextBlock
lazy from openpyxl.packaging.relationship import get_dependents, get_rels_path
lazy from openpyxl.reader.excel import ExcelReader
lazy from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
lazy from openpyxl.styles.stylesheet import apply_stylesheet
lazy from openpyxl.utils.cell import get_column_letter, range_boundaries
lazy from openpyxl.utils.datetime import CALENDAR_MAC_1904
lazy from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from pipeline.document import BlockKind
from pipeline.readers.annotated_text import add_link
from pipeline.readers.delimited import CODE_FENCE, MAX_LINES, count_lines, read_csv_rows
from pipeline.readers.errors import (
    ReadErrorCause,
    SizeCounter,
    UnreadableDocument,
    check_cell_count,
)
from pipeline.readers.grid_layout import SHEET_LEVEL, TITLE_LEVEL, GridCell, GridRow, convert_grid
from pipeline.readers.math_notation import convert_to_superscript
from pipeline.readers.parts import (
    Content,
    Part,
    Table,
    build_section_end,
    build_unread_part,
    quote_excerpt,
)
from pipeline.readers.symbol_fonts import decode_symbol_font
from pipeline.readers.tables import convert_cell_to_parts

MAX_COLUMNS = 16_384  # Excel's limit
MAX_LISTED_CELLS = 5
MAX_LINKED_CELLS = 100  # per link

_DEFAULT_SHEET_NAME = re.compile(r"(?:sheet|table) ?\d*", re.IGNORECASE)
_CELL_RANGE = re.compile(r"[A-Z]{1,3}\d{1,7}(?::[A-Z]{1,3}\d{1,7})?")
_HYPERLINK_FORMULA = re.compile(r'HYPERLINK\(\s*"([^"#][^"]*)"\s*[,)]', re.IGNORECASE)
# Excel shows these built-in formats in the viewer's locale, so the file has no day-month order.
_LOCALE_DATE_FORMATS = {14: "d mmmm yyyy", 22: "d mmmm yyyy hh:mm"}
_STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/"  # in which openpyxl finds no cells
_TRUE_VALUES = ("1", "true")
_DRAWING_TYPE_BY_TAG = {"pic": "picture", "graphicFrame": "chart or diagram"}


def read_csv(data: bytes) -> Content:
    if (line_count := count_lines(data)) > MAX_LINES:
        check_cell_count(line_count)
    rows, counter, previous_end = [], SizeCounter(), 0
    for csv_row in read_csv_rows(data, expect_table=True):
        if csv_row.cells[0].startswith(CODE_FENCE):
            continue
        counter.add_cells(csv_row.cells)
        cells = {column: GridCell(text) for column, text in enumerate(csv_row.cells) if text}
        rows.append(GridRow(cells, csv_row.line_number > previous_end + 1))
        previous_end = csv_row.line_number + sum(text.count("\n") for text in csv_row.cells)
    return Content(tuple(convert_grid(rows)))


def read_xlsx(data: bytes) -> Content:
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns of what it could not save
        return _WorkbookReader(data).read_content()


class _WorkbookReader:
    """Streams the visible sheets through openpyxl's parser.

    `load_workbook` does not suffice: its read-only mode omits hidden rows and merged ranges, and
    its normal mode loads hidden sheets and allocates every cell of a range before any limit check.
    """

    def __init__(self, data: bytes) -> None:
        self.package = ExcelReader(io.BytesIO(data), keep_links=False, rich_text=True)
        if _STRICT_NAMESPACE in self.package.archive.read("_rels/.rels"):
            raise UnreadableDocument(
                ReadErrorCause.UNSUPPORTED,
                "is a Strict Open XML spreadsheet. Save it as “Excel Workbook (.xlsx)”.",
            )
        self.package.read_manifest()
        self.package.read_strings()
        self.package.read_workbook()
        self.workbook = self.package.wb
        apply_stylesheet(self.package.archive, self.workbook)
        self.counter = SizeCounter()
        self.warnings: list[str] = []

    def read_content(self) -> Content:
        name_by_path = {
            relationship.target: sheet.name
            for sheet, relationship in self.package.parser.find_sheets()
            if sheet.state in (None, "visible")
        }
        sheets = [(name, list(self.read_sheet(path, name))) for path, name in name_by_path.items()]
        sheets = [(name, sheet_parts) for name, sheet_parts in sheets if sheet_parts]
        parts: list[Part | Table] = []
        for name, sheet_parts in sheets:
            has_title = isinstance(sheet_parts[0], Part) and sheet_parts[0].level == TITLE_LEVEL
            if _DEFAULT_SHEET_NAME.fullmatch(name) or (has_title and len(sheets) == 1):
                parts += [build_section_end(SHEET_LEVEL)] if parts else []
            else:
                parts.append(Part(BlockKind.HEADING, name, SHEET_LEVEL))
            parts += sheet_parts
        return Content(tuple(parts), warnings=tuple(self.warnings))

    def read_sheet(self, path: str, name: str) -> Iterator[Part | Table]:
        with self.package.archive.open(path) as source:
            parser = _create_sheet_parser(source, self.package.shared_strings)
            grid = self.read_grid(parser, name)
        self.attach_links(grid, parser.hyperlinks.hyperlink, path)
        for merged_range in parser.merged_cells.mergeCell if parser.merged_cells else ():
            self.fill_merged_range(grid, merged_range.ref)
        yield from convert_grid(_list_visible_rows(grid, parser))
        yield from self.read_drawings(path, name)

    def read_grid(self, parser: Any, sheet_name: str) -> dict[int, dict[int, GridCell]]:
        """Return the non-empty cells by row and column number. Warn of cells with no value."""
        grid: dict[int, dict[int, GridCell]] = defaultdict(dict)
        invalid_positions = []
        for row_number, cells in parser.parse():
            for cell in cells:
                if cell["data_type"] == "e":
                    invalid_positions.append((row_number, cell["column"]))
                elif cell["value"] is not None and (formatted_cell := self.format_cell(cell)):
                    self.counter.add_cells([formatted_cell.text])
                    grid[row_number][cell["column"]] = formatted_cell
        hidden_rows, hidden_columns = _find_hidden_rows(parser), _find_hidden_columns(parser)
        references = [
            f"{get_column_letter(column)}{row}"
            for row, column in invalid_positions
            if row not in hidden_rows and column not in hidden_columns
        ]
        if references:
            suffix = " and more" if len(references) > MAX_LISTED_CELLS else ""
            self.warnings.append(
                f"Not read on sheet {quote_excerpt(sheet_name)}: "
                f"{', '.join(references[:MAX_LISTED_CELLS])}{suffix}, where a formula has an error "
                "or no saved result. Recalculate the workbook and save it again."
            )
        return grid

    def format_cell(self, cell: dict[str, Any]) -> GridCell | None:
        """Return `cell` as Excel shows it, or None if it shows nothing or is struck out."""
        style = self.workbook._cell_styles[cell["style_id"] or 0]
        font, value = self.workbook._fonts[style.fontId], cell["value"]
        if isinstance(value, CellRichText):
            value = "".join(
                _format_run(run.text, run.font, run.font.rFont)
                if isinstance(run, TextBlock)
                else _format_run(run, font, font.name)
                for run in value
            )
        elif font.strike:
            return None
        elif isinstance(value, str):
            value = _format_run(value, font, font.name)
        if style.numFmtId >= BUILTIN_FORMATS_MAX_SIZE:
            number_format = self.workbook._number_formats[style.numFmtId - BUILTIN_FORMATS_MAX_SIZE]
        else:
            number_format = _LOCALE_DATE_FORMATS.get(style.numFmtId) or BUILTIN_FORMATS.get(
                style.numFmtId
            )
        try:
            text = str(
                xlfmt.format_value(value, number_format, self.workbook.epoch == CALENDAR_MAC_1904)
            )
        except ValueError, ArithmeticError:  # Excel shows "####", as for a negative date
            text = str(value)
        text = add_link(text.strip(), cell["url"])
        return GridCell(text, bool(font.b)) if text else None

    def list_relationships(self, sheet_path: str) -> list[Any]:
        path = get_rels_path(sheet_path)
        is_present = path in self.package.valid_files
        return list(get_dependents(self.package.archive, path)) if is_present else []

    def attach_links(
        self, grid: dict[int, dict[int, GridCell]], links: Sequence[Any], sheet_path: str
    ) -> None:
        """Make each cell of `grid` that one of the sheet's external `links` covers a link."""
        url_by_id = {item.Id: item.Target for item in self.list_relationships(sheet_path)}
        for link in links:
            if not (url := url_by_id.get(link.id)) or not _CELL_RANGE.fullmatch(link.ref or ""):
                continue
            url += f"#{link.location}" if link.location else ""
            first_column, first_row, last_column, last_row = range_boundaries(link.ref)
            positions = (
                (row, column)
                for row in range(first_row, last_row + 1)[:MAX_LINKED_CELLS]
                for column in range(first_column, last_column + 1)
            )
            for row, column in islice(positions, MAX_LINKED_CELLS):
                if cell := grid.get(row, {}).get(column):
                    grid[row][column] = replace(cell, text=add_link(str(cell.text), url))

    def fill_merged_range(self, grid: dict[int, dict[int, GridCell]], reference: str) -> None:
        """Repeat the first cell of the range `reference` in each row that has other content."""
        first_column, first_row, last_column, last_row = range_boundaries(reference)
        if not (cell := grid.get(first_row, {}).get(first_column)):
            return
        columns = range(first_column, last_column + 1)
        self.counter.add_cell_count(len(columns) * (last_row + 1 - first_row))
        for row_number in range(first_row, last_row + 1):
            if row_number in grid:
                grid[row_number] |= dict.fromkeys(columns, cell)

    def read_drawings(self, sheet_path: str, sheet_name: str) -> Iterator[Part]:
        """Yield the text of each text box, and a placeholder for each other object."""
        archive = self.package.archive
        location = f"on sheet {quote_excerpt(sheet_name)}"
        types_by_path = {
            relationship.target: relationship.Type.rpartition("/")[2]
            for relationship in self.list_relationships(sheet_path)
        }
        for path, relationship_type in types_by_path.items():
            if relationship_type in ("oleObject", "package"):
                yield build_unread_part(f"embedded object {location}")
            elif relationship_type == "drawing":
                root = etree.fromstring(archive.read(path), etree.XMLParser(resolve_entities=False))
                yield from self.read_drawing(root, location)

    def read_drawing(self, root: Any, location: str) -> Iterator[Part]:
        for shape in root.iter("{*}sp", "{*}pic", "{*}graphicFrame"):
            properties = shape.find("*/{*}cNvPr")
            if (
                properties is None
                or properties.get("hidden") in _TRUE_VALUES
                or properties.find(".//{*}decorative") is not None
                or next(shape.iterancestors("{*}Fallback"), None) is not None
            ):
                continue
            if content_type := _DRAWING_TYPE_BY_TAG.get(etree.QName(shape).localname):
                row_number = int(shape.findtext("../{*}from/{*}row", "0")) + 1
                yield build_unread_part(
                    f"{content_type} {location} at row {row_number}", properties.get("descr", "")
                )
            for paragraph in shape.iterfind("{*}txBody/{*}p"):
                text = "".join(
                    run.findtext("{*}t", " ")
                    for run in paragraph.iterchildren("{*}r", "{*}br", "{*}fld")
                    if run.find("{*}rPr[@strike='sngStrike']") is None
                )
                self.counter.add_cells([text])
                yield from convert_cell_to_parts(text)


def _create_sheet_parser(source: Any, shared_strings: list[Any]) -> Any:
    """Return a parser that keeps dates as serial numbers and reports uncalculated formulas."""
    parser = WorkSheetParser(source, shared_strings, data_only=True, rich_text=True)
    parse_saved_value = parser.parse_cell

    def parse_cell(element: Any) -> Any:
        cell = parse_saved_value(element)
        has_no_value = cell["value"] is None and cell["data_type"] != "str"
        if has_no_value and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = "e"
        formula = _HYPERLINK_FORMULA.match(element.findtext(FORMULA_TAG, ""))
        return cell | {"url": formula[1] if formula else ""}

    parser.parse_cell = parse_cell
    return parser


def _format_run(text: str, font: Any, font_name: str | None) -> str:
    if font.strike:
        return ""
    text = decode_symbol_font(text.replace("_x000D_", ""), font_name or "")
    return convert_to_superscript(text) if font.vertAlign == "superscript" else text


def _find_hidden_rows(parser: Any) -> set[int]:
    return {
        int(row_number)
        for row_number, attributes in parser.row_dimensions.items()
        if attributes.get("hidden") in _TRUE_VALUES or attributes.get("ht") == "0"
    }


def _find_hidden_columns(parser: Any) -> set[int]:
    columns: set[int] = set()
    end = 0
    for attributes in sorted(parser.column_dimensions.values(), key=lambda item: int(item["min"])):
        if attributes.get("hidden") in _TRUE_VALUES or attributes.get("width") == "0":
            start = max(end, int(attributes["min"]))
            end = max(start, min(int(attributes["max"]), MAX_COLUMNS) + 1)
            columns.update(range(start, end))
    return columns


def _list_visible_rows(grid: dict[int, dict[int, GridCell]], parser: Any) -> list[GridRow]:
    """Return the non-empty visible rows, with hidden rows and columns leaving no gap."""
    hidden_rows, hidden_columns = _find_hidden_rows(parser), _find_hidden_columns(parser)
    last_column = max((max(cells) for cells in grid.values()), default=0)
    visible_columns = [
        column for column in range(1, last_column + 1) if column not in hidden_columns
    ]
    index_by_column = {column: index for index, column in enumerate(visible_columns)}
    rows, next_row_number = [], 1
    for row_number in sorted(grid.keys() - hidden_rows):
        cells = {
            index_by_column[column]: cell
            for column, cell in sorted(grid[row_number].items())
            if column in index_by_column
        }
        while next_row_number in hidden_rows:
            next_row_number += 1
        if cells:
            rows.append(GridRow(cells, row_number > next_row_number))
            next_row_number = row_number + 1
    return rows
