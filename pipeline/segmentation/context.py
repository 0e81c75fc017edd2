"""Finds the text that governs a passage, by its position in the document and not by its words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice

from pipeline.document import Block, BlockKind, Sentence
from pipeline.passage import Passage
from pipeline.segmentation.structure import (
    BlockGroup,
    DocumentStructure,
    GroupKind,
    Section,
    count_words,
)

OPENING_LENGTH = 3  # the number of sentences, or of groups, that count as the start of a section
MAX_LEAD_IN_WORDS = 60  # of a longer paragraph, only the last sentence introduces a table
MAX_TABLE_NOTE_WORDS = 40
MAX_RUN_IN_WORDS = 4

DATELINE = re.compile(r"(?:\S+ ){0,7}\S*\b(?:19|20)\d\d\b\S{0,8}")  # "Last updated 3 May 2024"


class ContextKind(StrEnum):
    TITLE = "title"
    HEADING = "heading"  # also the label of a tab, or of a group of table rows
    NOTICE = "notice"  # a callout that opens the page or an enclosing section, or the page's status
    OPENING = "opening"  # a plain sentence in the same position, which may or may not be a notice
    PAGE_OPENING = "page opening"  # the same, in the first section of a page that starts with one
    LABEL = "label"  # the run-in label of a paragraph, such as "Myth:"
    CALLOUT_LABEL = "callout label"  # `Block.label`
    LEAD_IN = "lead-in"  # introduces the list, table or code; or the parent of a nested item
    CAPTION = "caption"
    NOTE = "note"  # a neighbouring callout, or a paragraph next to the table
    FOOTNOTE = "footnote"


_KINDS_WITH_FOOTNOTES = (
    *(ContextKind.TITLE, ContextKind.HEADING),
    *(ContextKind.LEAD_IN, ContextKind.CAPTION),
)


@dataclass(frozen=True)
class ContextItem:
    """One piece of text that governs a passage. A table row contains its own column names."""

    kind: ContextKind
    passage: Passage  # has no blocks if the text is metadata, which cannot be cited
    metadata_text: str = ""

    @property
    def text(self) -> str:
        return self.metadata_text or self.passage.text


def find_context(structure: DocumentStructure, passage: Passage) -> list[ContextItem]:
    """Return the text outside `passage` that governs any of its sentences, outermost first."""
    items = list(_iter_page_context(structure))
    visited_groups: set[tuple[Section, int]] = set()
    visited_sections: set[Section] = set()
    for block in passage.blocks:
        if location := structure.locate_block(block):
            section, index = location
            if section not in visited_sections:
                items += _iter_section_context(structure, section)
            if location not in visited_groups:
                items += _iter_group_context(structure, section, index, block)
            visited_sections.add(section)
            visited_groups.add(location)
    outer_parts = [item.passage for item in items if item.kind in _KINDS_WITH_FOOTNOTES]
    for sentence in (sentence for part in (*outer_parts, passage) for sentence in part.sentences):
        for footnote in structure.footnotes.get(sentence.end, ()):
            items.append(_build_item(ContextKind.FOOTNOTE, footnote))
    # An opening sentence governs only the text below it.
    items = [
        item
        for item in items
        if item.kind is not ContextKind.OPENING or item.passage.start < passage.blocks[-1].start
    ]
    return _remove_repeats(items, passage)


def _build_item(kind: ContextKind, *blocks: Block) -> ContextItem:
    return ContextItem(kind, Passage(blocks))


def _build_excerpt(kind: ContextKind, block: Block, sentence: Sentence) -> ContextItem:
    return _build_item(kind, replace(block, sentences=(sentence,)))


def _remove_repeats(items: list[ContextItem], passage: Passage) -> list[ContextItem]:
    """Remove the sentences that `passage` or an earlier item has, except from footnotes.

    An opening sentence is only a candidate for display, so it does not displace a later item.
    """
    seen_starts = {sentence.start for sentence in passage.sentences}
    unique_items = []
    for item in items:
        if item.kind is not ContextKind.FOOTNOTE and item.passage.blocks:
            sentences = {s for s in item.passage.sentences if s.start not in seen_starts}
            item = replace(item, passage=item.passage.select_sentences(sentences))
            if item.kind not in (ContextKind.OPENING, ContextKind.PAGE_OPENING):
                seen_starts.update(sentence.start for sentence in sentences)
        if item.text:
            unique_items.append(item)
    return list(dict.fromkeys(unique_items))


def _iter_page_context(structure: DocumentStructure) -> Iterator[ContextItem]:
    document, title_block = structure.document, structure.title_block
    if title_block:
        yield _build_item(ContextKind.TITLE, title_block)
    elif document.detected_title and not _is_first_sibling_heading(structure):
        yield ContextItem(ContextKind.TITLE, Passage(()), document.detected_title)
    if document.status:
        yield ContextItem(ContextKind.NOTICE, Passage(()), f"Status: {document.status}")


def _is_first_sibling_heading(structure: DocumentStructure) -> bool:
    """Return whether the title was taken from the first section, which it alone describes."""
    first_paths = [section.path for section in structure.sections[1:2]]
    return first_paths == [(structure.document.detected_title,)]


def _iter_section_context(structure: DocumentStructure, section: Section) -> Iterator[ContextItem]:
    yield from (_build_item(ContextKind.HEADING, heading) for heading in section.headings)
    for enclosing in (*section.parents, section):
        groups = enclosing.groups
        if enclosing is section:  # its other callouts govern only their neighbours
            groups = groups[: OPENING_LENGTH if section is structure.sections[0] else 1]
        for group in (*groups, *enclosing.titled_callouts):
            if group.kind is GroupKind.CALLOUT:
                is_dateline = len(group.sentences) == 1 and DATELINE.fullmatch(
                    group.sentences[0].text
                )
                kind = ContextKind.OPENING if is_dateline else ContextKind.NOTICE
                yield _build_item(kind, *group.blocks)
        is_metadata_allowed = enclosing is structure.sections[0] and enclosing is not section
        yield from _iter_opening(ContextKind.OPENING, enclosing, is_metadata_allowed)
    # A page without an introduction may state its scope in its first section.
    first = next((other for other in structure.sections if other.groups), section)
    if first is not section and first not in section.parents:
        yield from _iter_opening(ContextKind.PAGE_OPENING, first, is_metadata_allowed=False)


def _iter_opening(
    kind: ContextKind, section: Section, is_metadata_allowed: bool
) -> Iterator[ContextItem]:
    """Yield the first sentences of `section`.

    With `is_metadata_allowed` they may be list items or table rows, such as "Applies to: interns".
    """
    kinds = [GroupKind.PARAGRAPH, *[GroupKind.LIST, GroupKind.TABLE] * is_metadata_allowed]
    sentences = (
        (index, block, sentence)
        for index, group in enumerate(section.groups[:OPENING_LENGTH])
        if group.kind in kinds
        for block in group.blocks
        for sentence in block.sentences
    )
    for index, block, sentence in islice(sentences, OPENING_LENGTH):
        blocks = [replace(block, sentences=(sentence,))]
        if sentence.end == block.end and section.groups[index].ends_with_colon:
            for group in section.groups[index + 1 : index + 2]:
                blocks += group.blocks if group.word_count <= MAX_LEAD_IN_WORDS else []
        yield _build_item(kind, *blocks)


def _iter_group_context(
    structure: DocumentStructure, section: Section, index: int, block: Block
) -> Iterator[ContextItem]:
    """Yield the context of `section.groups[index]`, whose first block in the passage is `block`."""
    group, whole_block = section.groups[index], structure.get_block(block.end)
    before = section.groups[index - 1] if index else None
    after = section.groups[index + 1 : index + 3]
    if label := section.labels[index]:
        yield _build_excerpt(ContextKind.LABEL, structure.get_block(label.end), label)
    elif count_words(whole_block.sentences[:1]) <= MAX_RUN_IN_WORDS:
        yield _build_excerpt(ContextKind.LABEL, whole_block, whole_block.sentences[0])
    if whole_block.label:
        yield ContextItem(ContextKind.CALLOUT_LABEL, Passage(()), whole_block.label)
    if before and before.kind is GroupKind.PARAGRAPH:
        if before.ends_with_colon or group.kind in (GroupKind.LIST, GroupKind.CODE):
            [lead_in] = before.blocks
            yield _build_excerpt(ContextKind.LEAD_IN, lead_in, lead_in.sentences[-1])
        elif group.kind is GroupKind.TABLE:
            yield _build_table_introduction(before)
    if group.caption:
        yield _build_item(ContextKind.CAPTION, group.caption)
    if block.level:
        yield from (
            _build_item(ContextKind.LEAD_IN, parent) for parent in _list_parent_items(group, block)
        )
    for neighbour in (before, group, *after[:1], section.groups[-1]):
        if neighbour and neighbour.kind is GroupKind.CALLOUT:
            yield _build_item(ContextKind.NOTE, *neighbour.blocks)
    if group.kind is GroupKind.TABLE and after and after[0].kind is GroupKind.PARAGRAPH:
        is_lead_in = len(after) > 1 and after[1].kind is not GroupKind.PARAGRAPH
        if after[0].word_count <= MAX_TABLE_NOTE_WORDS and not is_lead_in:
            yield _build_item(ContextKind.NOTE, *after[0].blocks)


def _build_table_introduction(paragraph: BlockGroup) -> ContextItem:
    [block] = paragraph.blocks
    if paragraph.word_count <= MAX_LEAD_IN_WORDS:
        return _build_item(ContextKind.NOTE, block)
    return _build_excerpt(ContextKind.NOTE, block, block.sentences[-1])


def _list_parent_items(group: BlockGroup, block: Block) -> list[Block]:
    """Return the list items or the table row that `block` is nested in, outermost first."""
    parents: list[Block] = []
    max_level = block.level - (block.kind is BlockKind.LIST_ITEM)
    min_level = 0 if group.kind is GroupKind.TABLE else 1
    for index in reversed(range(group.find_block_index(block))):
        if max_level < min_level:
            break
        earlier = group.blocks[index]
        if (
            earlier.kind in (BlockKind.LIST_ITEM, BlockKind.TABLE_ROW)
            and earlier.level <= max_level
        ):
            parents.append(earlier)
            max_level = earlier.level - 1
    return parents[::-1]
