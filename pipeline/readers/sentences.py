"""Splits a normalized paragraph into sentences."""

import re
from collections.abc import Iterator
from itertools import pairwise

lazy import sentencex

from pipeline.lang.en.tokens import ends_sentence

# Abbreviations in policies, manuals and legal citations at which sentencex wrongly splits.
_ABBREVIATION_BEFORE_NUMBER = re.compile(
    r"\b(?:approx|appx?|arts?|ca|chs?|chap|cl|eqs?|est|ext|figs?|max|min|nos?|paras?|pp?|pt|reg"
    r"|rev|secs?|stat|supp|tel|ver|vols?|cir|al|(?:[a-z]\.)+[a-z]|(?-i:[A-Z]))\.$",
    re.IGNORECASE,
)
_NON_TERMINAL_ABBREVIATION = re.compile(
    r"\b(?:e\.g|i\.e|cf|vs?|viz|incl|excl|esp|Attn|Bankr|Civ|Crim|Exec|Fed|Proc|Pub|Pub\. L)\.$"
)
_ENUMERATOR = re.compile(r"(?:[A-Z][a-z]+ )?\(?(?:[\d.]{1,8}|[A-Za-z]|[IVX]+)[.)]")
# Boundaries that sentencex misses: after a closing parenthesis, and after the word "no".
_MISSED_BOUNDARY = re.compile(r"(?:[a-z]{3}[.!?]\)|\bno\.|^No\.)(?= [A-Z](?:[a-z]| [a-z]))")
_INCH_MARK = re.compile(r'(?<=\d)"')
_WINDOW_LENGTH = 5_000  # characters


def find_sentence_spans(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of each sentence. The spans cover every word of `text`."""
    # sentencex does not split inside quotations, and mistakes inch marks for quotation marks.
    ends = set(_find_candidate_ends(_INCH_MARK.sub("″", text)))
    ends.update(end.end() for end in _MISSED_BOUNDARY.finditer(text))
    starts = [0]
    for end in sorted(ends):
        if text[end : end + 1] == " " and _is_sentence_boundary(text, starts[-1], end):
            starts.append(end + 1)
    return [(start, next_start - 1) for start, next_start in pairwise([*starts, len(text) + 1])]


def _find_candidate_ends(text: str) -> Iterator[int]:
    """Yield the sentence-end offsets that sentencex proposes.

    `text` is processed in windows, because sentencex takes quadratic time on quotation marks.
    """
    start = 0
    while start < len(text):
        boundaries = sentencex.get_sentence_boundaries("en", text[start : start + _WINDOW_LENGTH])
        step = _WINDOW_LENGTH
        if boundaries and start + _WINDOW_LENGTH < len(text):
            # The last sentence may be truncated.
            step = boundaries.pop()["start_index"] or _WINDOW_LENGTH
        yield from (
            start + boundary["start_index"] + len(boundary["text"].rstrip())
            for boundary in boundaries
        )
        start += step


def _is_sentence_boundary(text: str, start: int, end: int) -> bool:
    preceding_text, next_character = text[max(start, end - 20) : end], text[end + 1 : end + 2]
    # sentencex also splits at the "1) ..., 2) ..." of an inline list.
    if not ends_sentence(preceding_text):
        return False
    if _NON_TERMINAL_ABBREVIATION.search(preceding_text) or _ENUMERATOR.fullmatch(text, start, end):
        return False
    return next_character.isupper() or not _ABBREVIATION_BEFORE_NUMBER.search(preceding_text)
