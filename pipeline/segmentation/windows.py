"""Divides a document into windows: the excerpts that an LLM reads, one in each request."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from pipeline.passage import Passage
from pipeline.segmentation.spans import split_for_search
from pipeline.segmentation.structure import DocumentStructure

MAX_WINDOW_WORDS = 1_500


def split_into_sections(structure: DocumentStructure) -> Iterator[Passage]:
    """Yield the text of each section, in several parts if it exceeds `MAX_WINDOW_WORDS`."""
    passages = (span.passage for span in split_for_search(structure))
    for _, section_passages in groupby(passages, lambda passage: passage.section):
        yield from pack_windows(section_passages)


def pack_windows(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Join consecutive `passages` into windows of up to `MAX_WINDOW_WORDS`."""
    window, word_count = Passage(()), 0
    for passage in passages:
        if window.blocks and word_count + passage.word_count > MAX_WINDOW_WORDS:
            yield window
            window, word_count = Passage(()), 0
        window += passage
        word_count += passage.word_count
    if window.blocks:
        yield window


def is_contiguous(structure: DocumentStructure, passage: Passage) -> bool:
    """Return whether `passage` skips no text of a section, as a window may."""
    ends = {sentence.end for sentence in passage.sentences}
    first_end, last_end = min(ends), max(ends)
    return all(
        sentence.end in ends
        for section in structure.sections
        for group in section.groups
        if group.blocks[0].start < last_end and first_end < group.blocks[-1].end
        for sentence in group.sentences
        if first_end < sentence.end < last_end
    )
