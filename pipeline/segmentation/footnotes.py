"""Pairs each footnote with the sentences that carry its marker."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pipeline.document import Block, BlockKind, BlockRole, RangeKind, Sentence

_MARKER_REGEX = r"(?P<marker>[*∗]{1,3}|[†‡]{1,2}|[¹²³⁴-⁹][⁰¹²³⁴-⁹]?|\[\d{1,2}\]|\(\*\))"
_REFERENCE = re.compile(rf"(?<=[^\s*∗/_-]) ?{_MARKER_REGEX}(?=[\s.,;:)]|$)")
_DEFINITION = re.compile(rf"{_MARKER_REGEX} ?(?=[^\W_]|[$£€“\"])")
# A superscript after a digit or a short word is an exponent, as in "10³" and "km²".
_EXPONENT = re.compile(r"(?:\d|(?<![^\W\d])[^\W\d]{1,2})[¹²³⁴-⁹]")


def find_footnotes(blocks: Sequence[Block]) -> dict[int, list[Block]]:
    """Return the blocks of the footnotes of each sentence, keyed by `Sentence.end`.

    The result has the footnotes that the file's markup declares, and those typed as text. A typed
    marker refers to the next block that starts with the same marker.
    """
    blocks_by_id: dict[str, list[Block]] = defaultdict(list)
    for block in blocks:
        if block.footnote_id:
            blocks_by_id[block.footnote_id].append(block)
    footnotes: dict[int, list[Block]] = defaultdict(list)
    pending_ends: dict[str, list[int]] = defaultdict(list)
    for index, block in enumerate(blocks):
        for sentence in block.sentences if blocks_by_id else ():
            for inline in sentence.ranges:
                if inline.kind is RangeKind.FOOTNOTE and inline.value in blocks_by_id:
                    footnotes[sentence.end] += blocks_by_id[inline.value]
        if block.kind is BlockKind.CODE:
            continue
        marker = _read_definition_marker(blocks, index) if pending_ends else ""
        if sentence_ends := pending_ends.pop(marker, None):
            for sentence_end in sentence_ends:
                footnotes[sentence_end].append(block)
        elif not block.is_boilerplate:
            for sentence in block.sentences:
                for marker in _iter_reference_markers(sentence):
                    pending_ends[marker].append(sentence.end)
    return {end: list(dict.fromkeys(notes)) for end, notes in footnotes.items()}


def list_footnote_ends(footnotes: dict[int, list[Block]]) -> set[int]:
    """Return `Block.end` of every block in `footnotes`."""
    return {block.end for blocks in footnotes.values() for block in blocks}


def _iter_reference_markers(sentence: Sentence) -> Iterator[str]:
    for match in _REFERENCE.finditer(sentence.text):
        offset = match.start("marker")
        is_code = any(
            inline.kind is RangeKind.CODE and inline.start <= sentence.start + offset < inline.end
            for inline in sentence.ranges
        )
        is_operator = match[0].startswith(" *") and sentence.text[match.end() :].startswith(" ")
        is_exponent = _EXPONENT.search(sentence.text, max(0, offset - 2), offset + 1)
        if not (is_code or is_operator or is_exponent):
            yield _normalize_marker(match["marker"])


def _read_definition_marker(blocks: Sequence[Block], index: int) -> str:
    """Return the footnote marker that `blocks[index]` starts with, or ""."""
    block = blocks[index]
    if match := _DEFINITION.match(block.sentences[0].text):
        return _normalize_marker(match["marker"])
    # Readers take a leading asterisk for a bullet, but a list has more than one item.
    is_lone_item = block.marker == "•" and not any(
        other is not block
        and other.level
        and (other.role is BlockRole.ASTERISK) == (block.role is BlockRole.ASTERISK)
        for other in blocks[max(0, index - 1) : index + 2]
    )
    return "*" if is_lone_item else ""


def _normalize_marker(marker: str) -> str:
    return marker.strip("()").replace("∗", "*")
