"""`Passage`: the part of a document that can answer one question."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import shorten
from typing import Self

from pipeline.document import Block, BlockKind, Sentence
from pipeline.faq import Citation
from pipeline.markdown_writer import format_blocks
from pipeline.rich_text import RichText

# Matches a heading's number, such as "Section 4: ", "2.1 " or "(a) ".
HEADING_NUMBER_PATTERN = re.compile(
    r"(?:(?:Appendix|Article|Chapter|Part|Section|Subpart) [\dA-Z]+ ?[.:–—-] ?"
    r"|(?:§ ?[\d.]+|\d+(?:\.\d+)+\.?|\d{1,2}(?= [A-Z])|\(?(?:Q?\d+|[A-Za-z]|[IVXivx]+)[.):]) )"
    r"(?=\S)"
)


@dataclass(frozen=True)
class Passage:
    blocks: tuple[Block, ...]  # the first and last block may be partial

    def __add__(self, other: Passage) -> Passage:
        return Passage(self.blocks + other.blocks)

    @property
    def section(self) -> tuple[str, ...]:
        return self.blocks[0].section

    @property
    def start(self) -> int:
        return self.blocks[0].start

    @cached_property
    def sentences(self) -> tuple[Sentence, ...]:
        return tuple(sentence for block in self.blocks for sentence in block.sentences)

    @cached_property
    def word_count(self) -> int:
        return sum(len(sentence.text.split()) for sentence in self.sentences)

    @cached_property
    def text(self) -> str:
        """The verbatim sentences, one line per block; list items keep marker and indentation."""
        top_level = min(
            (block.level for block in self.blocks if block.kind is BlockKind.LIST_ITEM), default=0
        )
        lines = []
        for block in self.blocks:
            line = " ".join(sentence.text for sentence in block.sentences)
            if block.kind is BlockKind.LIST_ITEM and len(self.blocks) > 1:
                line = f"{'  ' * (block.level - top_level)}{block.marker or '•'} {line}"
            lines.append(line)
        return "\n".join(lines)

    @cached_property
    def markdown(self) -> str:
        """`text` as Markdown, with its lists, tables, code and links."""
        return format_blocks(self.blocks)

    @property
    def rich_text(self) -> RichText:
        return RichText(self.text, self.markdown)

    @property
    def citations(self) -> tuple[Citation, ...]:
        return tuple(
            Citation(
                sentence.text, sentence.start, sentence.end, sentence.page, section, url=block.url
            )
            for block in self.blocks
            for section in [" > ".join(block.section)]
            for sentence in block.sentences
        )

    @property
    def preview(self) -> str:
        """The text shortened to 80 characters, for reports."""
        return shorten(self.text[:200], 80, placeholder=" …")

    def slice_sentences(self, start: int, stop: int | None = None) -> Self:
        """Return a passage that contains only `self.sentences[start:stop]`."""
        return self.select_sentences(set(self.sentences[start:stop]))

    def select_sentences(self, selected: Container[Sentence]) -> Self:
        """Return a passage that contains only the sentences in `selected`."""
        blocks = (
            replace(
                block,
                sentences=tuple(sentence for sentence in block.sentences if sentence in selected),
            )
            for block in self.blocks
        )
        return replace(self, blocks=tuple(block for block in blocks if block.sentences))


def strip_heading_number(heading: str) -> str:
    match = HEADING_NUMBER_PATTERN.match(heading)
    return heading[match.end() :] if match else heading
