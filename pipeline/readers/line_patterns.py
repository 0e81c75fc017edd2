"""Pattern checks on a single line of text: list markers, wrapped sentences and titles."""

import re
from dataclasses import replace

from pipeline.document import BlockKind, BlockRole
from pipeline.lang.en.tokens import ends_sentence
from pipeline.readers.normalization import slice_part
from pipeline.readers.parts import Part

_LIST_MARKER = re.compile(
    r"\s*(?:(?P<bullet>[•●○◦▪▫■□‣⁃∙·➢➤►▶✓✔☐❖◆\uf020-\uf0ff]\s*|(?:--?|[*+–—])\s+|o(?:\t|\s\s)\s*)"
    r"|(?P<number>\(?(?:\d{1,3}|[a-z]|[ivx]{2,5})\)|\(?[A-Z]\)|(?:\d{1,3}|[a-z]|[ivx]{2,5})\.)\s+)"
    r"(?=\S)"
)
_QA_LABEL = re.compile(r"(?:Q|A|Question|Answer) ?\d*[:.)] ")
_INCOMPLETE_ENDING = re.compile(
    r"(?:,|\b(?:a|an|and|are|as|at|by|for|from|in|is|of|on|or|than|that|the|to|with|your))$"
)
MAX_TITLE_WORDS = 14


def parse_list_item(part: Part) -> Part:
    """Convert a paragraph that starts with a list marker to a list item; else return `part`."""
    match = _LIST_MARKER.match(part.text)
    if part.kind is not BlockKind.PARAGRAPH or not match:
        return part
    # An empty box stays in the text, where `label_unticked_lines` finds it.
    is_box = (match["bullet"] or "").startswith(("☐", "□"))
    item = slice_part(part, 0 if is_box else match.end())
    return replace(
        item,
        kind=BlockKind.LIST_ITEM,
        level=part.level + 1,
        marker=match["number"] or "•",
        role=BlockRole.ASTERISK if (match["bullet"] or "").startswith("*") else part.role,
    )


def starts_block(line: str) -> bool:
    """Return True if `line` starts with a list marker or a "Q:" or "A:" label."""
    return bool(_LIST_MARKER.match(line) or _QA_LABEL.match(line))


def is_mid_sentence_break(line: str, next_line: str) -> bool:
    """Return True if the break between `line` and `next_line` falls inside a sentence."""
    if starts_block(next_line):
        return False
    return next_line[:1].islower() or bool(_INCOMPLETE_ENDING.search(line[-8:]))


def is_title_like(line: str) -> bool:
    return (
        len(line) < 120
        and len(line.split()) <= MAX_TITLE_WORDS
        and line[:1].isalnum()
        and not line.split()[0].islower()
        and bool(re.search(r"[^\W\d]{2}", line))
        and not ends_sentence(line)
        and not line.endswith(";")
        and not _INCOMPLETE_ENDING.search(line)
        and not _QA_LABEL.match(line)
    )
