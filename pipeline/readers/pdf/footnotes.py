"""Pairs the superscript markers of a PDF page with the footnotes on that page."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from pipeline.readers.annotated_text import (
    add_footnote_references,
    annotate_text,
    get_ranges,
    transfer_ranges,
)
from pipeline.readers.parts import Part, SourceLines, Table, TableRow

_LEADING_MARKER = re.compile(r"[¹²³⁰⁴-⁹]+|\d{1,3}|[*∗†‡§¶]+|[a-z]$")


def attach_footnotes(parts: Sequence[Part | Table]) -> tuple[Part | Table, ...]:
    """Return `parts` with an id on each footnote, and a range for each marker."""
    return tuple(map(_attach_references, map(_identify_footnote, parts)))


def _build_footnote_id(page: int, marker: str) -> str:
    return f"page {page} {unicodedata.normalize('NFKC', marker).replace('∗', '*')}"


def _identify_footnote(part: Part | Table) -> Part | Table:
    if isinstance(part, Table):
        return part
    page, line = part.source_lines[0][0]
    marker = _LEADING_MARKER.match(line.words[0].text)
    if marker and (part.is_boilerplate or line.starts_footnote or marker[0][0] in "*∗"):
        return replace(part, footnote_id=_build_footnote_id(page, marker[0]))
    return part


def _attach_references(part: Part | Table) -> Part | Table:
    if isinstance(part, Part):
        return replace(part, text=_annotate_references(part.text, part.source_lines[0]))
    return replace(part, rows=tuple(map(_annotate_row, part.rows)))


def _annotate_row(row: TableRow) -> TableRow:
    if len(row.source_lines) != len(row.cells):
        return row
    cells = map(_annotate_references, row.cells, row.source_lines, strict=True)
    return replace(row, cells=tuple(cells))


def _annotate_references(text: str, lines: SourceLines) -> str:
    """Return `text`, which was read from `lines` without their markers, with a range for each."""
    if not any(line.footnote_references for _, line in lines):
        return text
    source = ""
    references = []
    for page, line in lines:
        for preceding_text, markers in line.footnote_references:
            references += [
                (len(source) + len(preceding_text), _build_footnote_id(page, marker))
                for marker in re.findall(r"[^\s,()\[\]–-]+", markers)
            ]
        source += f"{line.text} "
    ranges = get_ranges(transfer_ranges(add_footnote_references(source, references), str(text)))
    return annotate_text(text, (*get_ranges(text), *ranges))
