"""Reads a PDF's link annotations, and attaches each one to the words under it."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import pypdfium2
from pypdfium2 import raw

from pipeline.readers.annotated_text import (
    MAX_RANGES,
    add_link,
    join_texts,
    transfer_ranges,
)
from pipeline.readers.parts import Part, SourceLines, Table
from pipeline.readers.pdf.geometry import Box, PdfLink, Word


def read_page_links(page: pypdfium2.PdfPage, matrix: pypdfium2.PdfMatrix) -> tuple[PdfLink, ...]:
    """Return the links of `page` that have a URI. `matrix` maps to the upright page."""
    links: list[PdfLink] = []
    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while len(links) < MAX_RANGES and raw.FPDFLink_Enumerate(page, position, ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if action and (byte_count := raw.FPDFAction_GetURIPath(page.pdf, action, None, 0)) > 1:
            buffer = ctypes.create_string_buffer(byte_count)
            raw.FPDFAction_GetURIPath(page.pdf, action, buffer, byte_count)
            url = buffer.value.decode(errors="replace").strip()
            links += (PdfLink(Box(*matrix.on_rect(*bounds)), url) for bounds in _iter_bounds(link))
    return tuple(links)


def _iter_bounds(link: raw.FPDF_LINK) -> Iterator[tuple[float, float, float, float]]:
    """Yield the bounds of each line of `link`. Its rectangle also covers the text between them."""
    quad, rect = raw.FS_QUADPOINTSF(), raw.FS_RECTF()
    quad_count = min(raw.FPDFLink_CountQuadPoints(link), MAX_RANGES)
    for index in range(quad_count):
        raw.FPDFLink_GetQuadPoints(link, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        yield min(xs), min(ys), max(xs), max(ys)
    if not quad_count and raw.FPDFLink_GetAnnotRect(link, rect):
        yield rect.left, rect.bottom, rect.right, rect.top


def attach_links(
    part: Part | Table, links_by_page: Mapping[int, Sequence[PdfLink]]
) -> Part | Table:
    """Return `part` with the links that cover its words."""

    def link_text(text: str, lines: SourceLines) -> str:
        if not any(links_by_page[page] for page, _ in lines):
            return text
        return transfer_ranges(_join_linked_words(lines, links_by_page), text)

    if isinstance(part, Part):
        return replace(part, text=link_text(part.text, part.source_lines[0]))
    rows = (
        replace(row, cells=tuple(map(link_text, row.cells, row.source_lines, strict=True)))
        if len(row.source_lines) == len(row.cells)
        else row
        for row in part.rows
    )
    return replace(part, rows=tuple(rows))


def _join_linked_words(lines: SourceLines, links_by_page: Mapping[int, Sequence[PdfLink]]) -> str:
    words: list[tuple[str, str]] = []
    for page, line in lines:
        links = [
            link
            for link in links_by_page[page]
            if link.box.top < line.box.bottom and line.box.top < link.box.bottom
        ]
        words += (
            (" " * (not word.is_attached) + word.text, _find_url(word, links))
            for word in line.words
            if not word.is_struck
        )
    segments = []
    for url, group in groupby(words, lambda word: word[1]):
        text = "".join(word for word, _ in group)
        label = text.rstrip(".,;:")
        segments += [add_link(label, url), text[len(label) :]]
    return join_texts("", segments)


def _find_url(word: Word, links: Sequence[PdfLink]) -> str:
    return next((link.url for link in links if link.box.contains_center(word.box)), "")
