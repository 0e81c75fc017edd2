"""Computes the bounding boxes of each sentence on the pages of a PDF.

Each sentence is searched for only in its source paragraph or table row. Only alphanumeric
characters are compared, because normalization changes spaces, hyphens, ligatures and punctuation.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from pipeline.document import Block, BlockKind, Mark, Sentence, Sheet
from pipeline.readers.parts import UNTICKED_LABEL, SourceLines
from pipeline.readers.pdf.geometry import Word, merge_boxes
from pipeline.readers.pdf.lines import Line

_ALPHANUMERIC_RUN = re.compile(r"[^\W_]+")


class _WordLocation(NamedTuple):
    page: int
    line: Line
    word: Word


type _LocatedSentence = tuple[Sentence, list[_WordLocation]]


def compute_bounding_boxes(
    blocks: Sequence[Block],
    source_lines: Sequence[tuple[SourceLines, ...]],
    sheets: Sequence[Sheet],
) -> tuple[Mark, ...]:
    """Return the boxes in text order. `source_lines` holds `Part.source_lines` for each block."""
    marks: list[Mark] = []
    for _, group in groupby(zip(blocks, source_lines, strict=True), lambda pair: id(pair[1])):
        group_blocks, group_sources = zip(*group, strict=True)
        # Deduplicate cells that are repeated because they span columns.
        cells = list({id(cell[0][1]): cell for cell in group_sources[0] if cell}.values())
        for sentence, locations in _locate_sentences(group_blocks, cells):
            marks.extend(_build_line_boxes(sentence, locations, sheets))
    return tuple(sorted(marks, key=lambda mark: mark.start))


def _locate_sentences(
    blocks: Sequence[Block], cells: list[SourceLines]
) -> Iterator[_LocatedSentence]:
    """Yield each sentence of `blocks` with the locations of its words in `cells`.

    A table-row sentence maps to whole cells. Other sentences are searched for in the remaining
    cells.
    """
    row_sentences = [block.sentences[0] for block in blocks if block.kind is BlockKind.TABLE_ROW]
    prose_sentences = [
        sentence
        for block in blocks
        if block.kind is not BlockKind.TABLE_ROW
        for sentence in block.sentences
    ]
    used_cell_ids: set[int] = set()
    for row in row_sentences:
        row_cells = _find_quoted_cells(row, cells) if prose_sentences else cells
        used_cell_ids.update(map(id, row_cells))
        yield row, [location for cell in row_cells for location in _iter_word_locations(cell)]
    yield from _locate_sequentially(
        prose_sentences, [line for cell in cells if id(cell) not in used_cell_ids for line in cell]
    )


def _find_quoted_cells(row: Sentence, cells: list[SourceLines]) -> list[SourceLines]:
    """Return the `cells` whose text occurs in the sentence `row` as whole words."""
    words = _split_alphanumeric(row.text)
    row_key, word_boundaries = "".join(words), {0, *accumulate(map(len, words))}

    def is_quoted(cell: SourceLines) -> bool:
        cell_key = "".join(_extract_alphanumeric(line.output_text) for _, line in cell)
        return any(
            row_key.startswith(cell_key, offset) and offset + len(cell_key) in word_boundaries
            for offset in word_boundaries
        )

    return list(filter(is_quoted, cells))


def _locate_sequentially(
    sentences: list[Sentence], lines: list[tuple[int, Line]]
) -> Iterator[_LocatedSentence]:
    """Search for each sentence after the previous match, so that repeats get distinct locations."""
    locations = list(_iter_word_locations(lines))
    search_text, word_indices = _build_search_text(line for _, line in lines)
    cursor = 0
    for sentence in sentences:
        sentence_key = _extract_alphanumeric(sentence.text.removeprefix(UNTICKED_LABEL))
        if sentence_key and (offset := search_text.find(sentence_key, cursor)) >= 0:
            cursor = offset + len(sentence_key)
            yield (
                sentence,
                _extend_over_symbols(
                    sentence.text, locations, word_indices[offset], word_indices[cursor - 1]
                ),
            )


def _build_search_text(lines: Iterable[Line]) -> tuple[str, list[int]]:
    """Return the alphanumeric characters of `lines`, and the word index of each character."""
    line_keys: list[str] = []
    word_indices: list[int] = []
    word_count = 0
    for line in lines:
        line_keys.append(_extract_alphanumeric(line.output_text))
        indexed_characters = (
            (character, word_index)
            for word_index, word in enumerate(line.words, word_count)
            if not word.is_struck
            for character in _extract_alphanumeric(word.text)
        )
        word_count += len(line.words)
        # The text omits footnote references but `line.words` includes them, so align the two.
        word_indices += (
            next(
                (
                    word_index
                    for character, word_index in indexed_characters
                    if character == expected
                ),
                word_count - 1,
            )
            for expected in line_keys[-1]
        )
    return "".join(line_keys), word_indices


def _extend_over_symbols(
    text: str, locations: list[_WordLocation], first: int, last: int
) -> list[_WordLocation]:
    """Return the locations from `first` to `last`, plus adjacent symbols ("§") in `text`."""
    separators = _ALPHANUMERIC_RUN.split(text)
    prefix, suffix = separators[0], separators[-1]
    while first and (symbol := locations[first - 1].word.text) in prefix:
        prefix, first = prefix.rpartition(symbol)[0], first - 1
    while last + 1 < len(locations) and (symbol := locations[last + 1].word.text) in suffix:
        suffix, last = suffix.partition(symbol)[2], last + 1
    return locations[first : last + 1]


def _iter_word_locations(lines: Iterable[tuple[int, Line]]) -> Iterator[_WordLocation]:
    return (_WordLocation(page, line, word) for page, line in lines for word in line.words)


def _split_alphanumeric(text: str) -> list[str]:
    return _ALPHANUMERIC_RUN.findall(unicodedata.normalize("NFKD", text))


def _extract_alphanumeric(text: str) -> str:
    return "".join(_split_alphanumeric(text))


def _build_line_boxes(
    sentence: Sentence, locations: list[_WordLocation], sheets: Sequence[Sheet]
) -> Iterator[Mark]:
    for (page, _), line_locations in groupby(
        locations, lambda location: (location.page, id(location.line))
    ):
        box, sheet = merge_boxes(location.word.box for location in line_locations), sheets[page - 1]
        left, right = (
            _normalize_coordinate(box.left, sheet.width),
            _normalize_coordinate(box.right, sheet.width),
        )
        top, bottom = (
            _normalize_coordinate(box.top, sheet.height),
            _normalize_coordinate(box.bottom, sheet.height),
        )
        if left < right and top < bottom:
            width, height = round(right - left, 4), round(bottom - top, 4)
            yield Mark(sentence.start, page, left, top, width, height)


def _normalize_coordinate(coordinate: float, page_length: float) -> float:
    """Return `coordinate / page_length`, clamped to [0, 1] because a word can overflow the page."""
    return round(min(max(coordinate / page_length, 0.0), 1.0), 4)
