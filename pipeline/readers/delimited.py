"""Parses CSV and TSV files and detects their delimiter."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument, check_byte_count
from pipeline.readers.normalization import decode_text, is_plain_text

DELIMITERS = "\t;,"  # in tie-break order: rarest in prose first
MAX_LINES = 2**21  # twice a spreadsheet's row limit; exports may include empty rows
SAMPLE_ROW_COUNT = 200
MIN_UNIFORM_ROW_RATIO = 0.6
CODE_FENCE = "```"  # surrounds a table or list copied from a chat message
EXCEL_SEPARATOR_HINT = re.compile(r"sep=(.)\r?\n")
THOUSANDS_GROUP = re.compile(r"\d{3}\b")  # the "000" of "1,000"


@dataclass(frozen=True)
class CsvRow:
    line_number: int  # 1-based line on which the row starts
    cells: tuple[str, ...]  # stripped, without trailing empty cells

    def get_cell(self, column: int | None) -> str:
        """Return the cell at index `column`, or "" if the row has none."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def count_lines(data: bytes) -> int:
    return max(data.count(b"\n"), data.count(b"\r"))


def read_csv_rows(data: bytes, *, expect_table: bool = False) -> Iterator[CsvRow]:
    """Return an iterator over the non-empty rows. Raise `UnreadableDocument` if malformed.

    Header rows are included. Prose lines become single-cell rows even if they contain commas.
    With `expect_table`, lines that have equal numbers of commas are split, although they look like
    prose.
    """
    check_byte_count(len(data))
    text = decode_text(data) if data else ""
    if not is_plain_text(text):
        raise UnreadableDocument(ReadErrorCause.UNSUPPORTED, "is not a text file. Save it as CSV.")
    if hint := EXCEL_SEPARATOR_HINT.match(text):
        return _parse_csv_text("\n" + text[hint.end() :], hint[1])
    delimiter = detect_delimiter(text)
    if expect_table and not _count_delimited_rows(delimiter, text):
        delimiter = next((item for item in DELIMITERS if _has_uniform_rows(item, text)), delimiter)
    return _parse_csv_text(text, delimiter)


def _open_text_stream(text: str) -> io.StringIO:
    return io.StringIO(text, newline=None)


def detect_delimiter(text: str) -> str:
    """Return the member of `DELIMITERS` that splits the most rows.

    `csv.Sniffer` and CleverCSV both mistake the commas in prose for delimiters.
    """
    return max(DELIMITERS, key=lambda delimiter: _count_delimited_rows(delimiter, text))


def _count_delimited_rows(delimiter: str, text: str) -> int:
    """Count the sampled rows that `delimiter` splits into cells.

    Return 0 unless it splits the first row or at least half of the rows.
    """
    is_delimited: list[bool] = []
    with suppress(csv.Error):
        for cells in islice(
            filter(any, csv.reader(_open_text_stream(text), delimiter=delimiter)), SAMPLE_ROW_COUNT
        ):
            is_delimited.append(
                any(delimiter == "\t" or _is_cell_boundary(*pair) for pair in pairwise(cells))
            )
    return (
        sum(is_delimited)
        if any(is_delimited[:1]) or 2 * sum(is_delimited) >= len(is_delimited)
        else 0
    )


def _has_uniform_rows(delimiter: str, text: str) -> bool:
    """Return True if `delimiter` splits most of the sampled rows into equally many cells."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(_open_text_stream(text), delimiter=delimiter, skipinitialspace=True)
        widths.update(map(len, islice(filter(any, rows), SAMPLE_ROW_COUNT)))
    return any(
        width > 1 and row_count > max(1, MIN_UNIFORM_ROW_RATIO * widths.total())
        for width, row_count in widths.items()
    )


def _is_cell_boundary(left: str, right: str) -> bool:
    """Return True if the character between `left` and `right` is a delimiter, not punctuation."""
    if not right.startswith(" "):
        return not (left[-1:].isdigit() and THOUSANDS_GROUP.match(right))
    are_single_words = len(left.split()) == len(right.split()) == 1
    return are_single_words or left.rstrip().endswith("?") or right.lstrip().startswith('"')


def _parse_csv_text(text: str, delimiter: str) -> Iterator[CsvRow]:
    is_quoted = delimiter != "\t" or _has_valid_tsv_quoting(text)
    return parse_csv_lines(_open_text_stream(text), delimiter, is_quoted)


def parse_csv_lines(
    lines: Iterable[str], delimiter: str, is_quoted: bool = True
) -> Iterator[CsvRow]:
    """Yield the non-empty rows of `lines`. If not `is_quoted`, quotation marks are literal."""
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line_number = 1
    try:
        for cells in reader:
            stripped_cells = [cell.strip() for cell in cells]
            while stripped_cells and not stripped_cells[-1]:
                stripped_cells.pop()
            if stripped_cells:
                yield CsvRow(line_number, tuple(stripped_cells))
            line_number = reader.line_num + 1
    except csv.Error:
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED,
            f"has a stray quotation mark, or a cell of over {csv.field_size_limit():,} "
            f"characters, in the row on line {line_number}. Correct it, or save the file from a "
            "spreadsheet.",
        ) from None


def _has_valid_tsv_quoting(text: str) -> bool:
    """Return True if `text` parses with CSV-style quoting.

    Spreadsheets quote TSV cells, whereas other programs write quotation marks literally.
    """
    try:
        for _ in csv.reader(
            _open_text_stream(text), delimiter="\t", skipinitialspace=True, strict=True
        ):
            pass
    except csv.Error:
        return False
    return True
