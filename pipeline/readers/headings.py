"""Infers headings from capitalization, numbering and position in files without heading markup."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pipeline.document import BlockKind
from pipeline.lang.en.tokens import ends_sentence
from pipeline.readers.line_patterns import is_title_like
from pipeline.readers.numbering import parse_unsigned_int
from pipeline.readers.parts import (
    BOLD_HEADING_LEVEL,
    NUMBERED_HEADING_LEVEL,
    PLAIN_HEADING_LEVEL,
    QUESTION_LEVEL,
    UPPERCASE_HEADING_LEVEL,
    Part,
    Table,
    build_section_end,
    is_unread_part,
)

_SECTION_NUMBER = re.compile(r"(\d{1,2}(?:\.\d{1,2})+)\.? |(\d{1,2}|[IVX]+|[A-Z])[.)] ")
_DIVISION = re.compile(r"(?i:section|chapter|part|article|appendix|annex) (?:\d+|[A-Z]{1,4})\b")
MAX_PLAIN_HEADING_WORDS = 8


def infer_headings(parts: Sequence[Part | Table]) -> list[Part | Table]:
    """Return `parts` with heading-like paragraphs and list items converted to headings."""
    result: list[Part | Table] = []
    last_item_number = last_heading_number = 0
    text_parts = [part for part in parts if not is_unread_part(part)]
    next_index = 0
    previous: Part | Table = build_section_end(0)
    for part in parts:
        if is_unread_part(part):
            result.append(part)
            continue
        next_index += 1
        following_parts = text_parts[next_index : next_index + 2]
        if isinstance(part, Part) and not part.is_boilerplate and following_parts:
            line = f"{part.marker} {part.text}".strip()
            number = parse_unsigned_int(part.marker[:-1], 0)
            is_next_item = (
                last_item_number > 0 and number == last_item_number + 1 != last_heading_number + 1
            )
            if not is_next_item and (
                level := _infer_heading_level(line, part, previous, following_parts)
            ):
                part = replace(part, kind=BlockKind.HEADING, text=line, level=level, marker="")
                last_item_number, last_heading_number = 0, number or last_heading_number
            elif number:
                last_item_number = number
        result.append(part)
        previous = part
    return result


def _infer_heading_level(
    line: str, part: Part, previous: Part | Table, following_parts: Sequence[Part | Table]
) -> int:
    """Return the heading level of `line`, or 0 if it is not a heading."""
    number_match = _SECTION_NUMBER.match(line)
    title = line[number_match.end() :] if number_match else line
    is_bold = part.kind is BlockKind.HEADING and part.level == BOLD_HEADING_LEVEL
    if (
        not is_bold
        and part.kind is not BlockKind.PARAGRAPH
        and not (part.kind is BlockKind.LIST_ITEM and number_match)
    ):
        return 0
    is_uppercase = title.isupper() and len(re.findall("[A-Z]", title)) >= 3
    if not is_title_like(title.removesuffix(":") if is_uppercase else title):
        return 0
    if _are_sibling_items(part, previous) or _are_sibling_items(part, following_parts[0]):
        return 0
    if number_match:
        depth = (
            number_match[1].count(".")
            if number_match[1]
            else int(bool(re.fullmatch("[A-H]", number_match[2])))
        )
        return (
            NUMBERED_HEADING_LEVEL + depth
            if is_bold or is_uppercase or _starts_section_body(following_parts, True)
            else 0
        )
    if is_uppercase and ": " not in line:
        return UPPERCASE_HEADING_LEVEL
    if _DIVISION.match(line) and (is_bold or _starts_section_body(following_parts, False)):
        return UPPERCASE_HEADING_LEVEL
    is_standalone = isinstance(previous, Table) or (
        previous.kind is not BlockKind.PARAGRAPH
        or (ends_sentence(previous.text) and not previous.text.endswith(":"))
    )
    if is_bold or part.level or ": " in line or len(line.split()) > MAX_PLAIN_HEADING_WORDS:
        return 0
    return (
        PLAIN_HEADING_LEVEL if is_standalone and _starts_section_body(following_parts, False) else 0
    )


def _are_sibling_items(part: Part, other: Part | Table) -> bool:
    return (
        isinstance(other, Part)
        and part.kind is other.kind is BlockKind.LIST_ITEM
        and part.level == other.level
        and part.marker[:1].isdigit() == other.marker[:1].isdigit()
        and other.marker != "•"
    )


def _starts_section_body(following_parts: Sequence[Part | Table], is_numbered: bool) -> bool:
    """Return True if `following_parts` begins like the body of a section."""
    first = following_parts[0]
    if isinstance(first, Table):
        return True
    if first.kind is BlockKind.LIST_ITEM:
        return not is_numbered or first.level == 1
    if is_numbered and _SECTION_NUMBER.match(first.text) and len(following_parts) > 1:
        return _starts_section_body(following_parts[1:], is_numbered)
    is_question = first.kind is BlockKind.HEADING and first.level == QUESTION_LEVEL
    return is_question or (first.kind is BlockKind.PARAGRAPH and ends_sentence(first.text))
