"""Text that carries its links, inline code and table cells while a reader rewrites it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, takewhile

from pipeline.document import InlineRange, RangeKind

MAX_RANGES = 1_000  # per text; each slice of the text scans all of its ranges
MAX_URL_LENGTH = 4_000
MAX_DIFF_TOKENS = 1_000  # difflib takes quadratic time

_TOKEN = re.compile(r"\w+|\S")


class AnnotatedText(str):
    """A string with `ranges`. Any `str` method returns a plain string, without them."""

    __slots__ = ("ranges",)
    ranges: tuple[InlineRange, ...]


def get_ranges(text: str) -> tuple[InlineRange, ...]:
    return text.ranges if isinstance(text, AnnotatedText) else ()


def annotate_text(text: str, ranges: Iterable[InlineRange]) -> str:
    """Return `text` with `ranges` in place of any that it has."""
    if not (kept_ranges := tuple(islice(ranges, MAX_RANGES))):
        return str(text)
    annotated = AnnotatedText(text)
    annotated.ranges = kept_ranges
    return annotated


def add_range(text: str, kind: RangeKind, value: str = "") -> str:
    """Return `text` with one more range, which covers it except for surrounding whitespace."""
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if start >= end:
        return text
    return annotate_text(text, (InlineRange(kind, start, end, value), *get_ranges(text)))


def add_link(text: str, url: str) -> str:
    """Return `text` as a link to `url`, unless `url` is empty or exceeds `MAX_URL_LENGTH`."""
    return add_range(text, RangeKind.LINK, url) if 0 < len(url) <= MAX_URL_LENGTH else text


def add_footnote_references(text: str, references: Iterable[tuple[int, str]]) -> str:
    """Return `text` with a range on the last word before each (offset, footnote id)."""
    ranges = list(get_ranges(text))
    for offset, footnote_id in islice(references, MAX_RANGES):
        end = min(offset, len(text))
        while end and not text[end - 1].isalnum():
            end -= 1
        if end:
            ranges.append(InlineRange(RangeKind.FOOTNOTE, end - 1, end, footnote_id))
    return annotate_text(text, ranges)


def clip_ranges(
    ranges: Iterable[InlineRange], start: int, end: int, shift: int
) -> Iterator[InlineRange]:
    """Yield the parts of `ranges` that lie in `[start:end]`, moved by `shift`."""
    for kind, left, right, value in ranges:
        if max(left, start) < min(right, end):
            yield InlineRange(kind, max(left, start) + shift, min(right, end) + shift, value)


def slice_text(text: str, start: int, end: int) -> str:
    return annotate_text(text[start:end], clip_ranges(get_ranges(text), start, end, -start))


def split_lines(text: str) -> list[str]:
    """Return `text.splitlines()`, with the ranges of each line."""
    lines, start = [], 0
    for line, terminated_line in zip(text.splitlines(), text.splitlines(True), strict=True):
        lines.append(slice_text(text, start, start + len(line)))
        start += len(terminated_line)
    return lines


def join_texts(separator: str, texts: Iterable[str]) -> str:
    """Return `separator.join(texts)`, with the ranges of `texts`."""
    texts, offset = list(texts), 0
    ranges: list[InlineRange] = []
    for text in texts:
        if isinstance(text, AnnotatedText):
            ranges += clip_ranges(text.ranges, 0, len(text), offset)
        offset += len(text) + len(separator)
    return annotate_text(separator.join(texts), ranges)


def transfer_ranges(source: str, target: str) -> str:
    """Return `target`, a rewritten `source`, with each range of `source` on the same words.

    A range is dropped if none of its words remains.
    """
    if not isinstance(source, AnnotatedText):
        return target
    if source == target:
        return source
    pairs = list(_align_tokens(source, target))
    starts, ends = [start for start, _, _ in pairs], [end for _, end, _ in pairs]
    ranges = []
    for kind, start, end, value in source.ranges:
        first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
        if first <= last:
            left = max(start, starts[first]) + pairs[first][2]
            ranges.append(InlineRange(kind, left, min(end, ends[last]) + pairs[last][2], value))
    return annotate_text(target, ranges)


def _align_tokens(source: str, target: str) -> Iterator[tuple[int, int, int]]:
    """Yield (start, end, shift) for each token of `source` that `target` has `shift` later."""
    old, new = list(_TOKEN.finditer(source)), list(_TOKEN.finditer(target))
    for old_index, new_index, size in _match_tokens(
        [token[0] for token in old], [token[0] for token in new]
    ):
        for index in range(size):
            start, end = old[old_index + index].span()
            yield start, end, new[new_index + index].start() - start


def _match_tokens(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Yield (index in `old`, index in `new`, size) for each run of equal tokens, in order."""
    head = _count_common_prefix(old, new)
    tail = _count_common_prefix(old[head:][::-1], new[head:][::-1])
    old_middle, new_middle = old[head : len(old) - tail], new[head : len(new) - tail]
    yield 0, 0, head
    if old_middle and new_middle and max(len(old_middle), len(new_middle)) <= MAX_DIFF_TOKENS:
        for match in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
            yield head + match.a, head + match.b, match.size
    yield len(old) - tail, len(new) - tail, tail


def _count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))
