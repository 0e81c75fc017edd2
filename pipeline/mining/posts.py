"""Parses the text of a post into paragraphs, list items and code blocks."""

import re
from collections.abc import Iterator

from pipeline.document import BlockKind
from pipeline.readers.parts import Part
from pipeline.readers.sentences import find_sentence_spans

FENCED_CODE = re.compile(
    r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```[ \t]*$|\Z)", re.MULTILINE | re.DOTALL
)
LIST_ITEM = re.compile(r"( *)([-*•]|\d{1,2}[.)]) +(?=\S)")
MAX_POST_LENGTH = 8_000  # characters; a longer post is truncated


def parse_post(text: str) -> Iterator[Part]:
    if len(text) > MAX_POST_LENGTH:
        text = (
            text[: text.rfind("\n", 0, MAX_POST_LENGTH) + 1]
            or text[: text.rfind(". ", 0, MAX_POST_LENGTH) + 1]
        )
    for index, segment in enumerate(FENCED_CODE.split(text)):
        if index % 2 and segment.strip():
            yield Part(BlockKind.CODE, segment.strip("\n").rstrip())
        elif segment:
            yield from (
                parse_post_line(line) for line in segment.split("\n") if re.search(r"\w", line)
            )


def parse_post_line(line: str) -> Part:
    if item := LIST_ITEM.match(line):
        marker = item[2] if item[2][0].isdigit() else "•"
        return Part(BlockKind.LIST_ITEM, line[item.end() :].strip(), 1 + len(item[1]) // 2, marker)
    return Part(BlockKind.PARAGRAPH, line.strip())


def split_paragraph(paragraph: str) -> list[str]:
    return [paragraph[start:end] for start, end in find_sentence_spans(paragraph) if end > start]


def extract_prose_sentences(text: str) -> list[str]:
    """Return the sentences of `text` that are outside code blocks."""
    paragraphs = (part.text for part in parse_post(text) if part.kind is not BlockKind.CODE)
    return [sentence for paragraph in paragraphs for sentence in split_paragraph(paragraph)]
