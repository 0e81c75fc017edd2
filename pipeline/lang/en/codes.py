"""Recognizes codes and part numbers, which must match exactly."""

import re
from dataclasses import dataclass
from functools import cached_property

MAX_CODE_COUNT = 4
MAX_CODE_LENGTH = 40
MIN_CODE_DIGITS = 2  # "k8s" and "IPv6" are words
MIN_UNLABELLED_NUMBER_DIGITS = 5

_TOKEN = re.compile(
    r"(?P<label>#|\b(?:code|error|part|number|no\.|model|form|item|sku):? )?"
    r"(?<![\w$£€.,:/-])(?P<text>[a-z\d]+(?:[-.][a-z\d]+)*)(?![\w%]|[,:/]\d)",
    re.IGNORECASE,
)
# An amount, range, time or date ("100MB", "30-day", "9-5pm"), or a word with one ("under-18s").
_QUANTITY = re.compile(r"\d+(?:[-.]\d+)*(?:-?[A-Za-z]+)?(?:-[a-z]+)*|[A-Za-z][a-z]{2,}-[\d.]+s?")
_RUN = re.compile(r"[A-Za-z]+|\d+")
_START_REGEX, _END_REGEX = r"(?<![^\W_])(?<!\d[-.,])", r"(?![^\W_]|[.,]\d|-(?-i:[A-Z\d]+)\b)"


@dataclass(frozen=True)
class Code:
    text: str

    @property
    def spellings(self) -> list[str]:
        """The code as typed, and with and without separators, for full-text search."""
        runs = _RUN.findall(self.text)
        return list(dict.fromkeys((self.text, *(joiner.join(runs) for joiner in ("", "-", " ")))))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Matches this code in any case and with any separators, but not inside a longer code."""
        return _compile_runs(_RUN.findall(self.text), "[-. ]?")

    @cached_property
    def shape_pattern(self) -> re.Pattern[str]:
        """Matches every code that has as many letters and digits, in the same order."""
        runs = _RUN.findall(self.text)
        shapes = [rf"{r'\d' if run.isdigit() else '[a-z]'}{{{len(run)}}}" for run in runs]
        return _compile_runs(shapes, "[-.]?")


def _compile_runs(runs: list[str], separator_regex: str) -> re.Pattern[str]:
    return re.compile(_START_REGEX + separator_regex.join(runs) + _END_REGEX, re.IGNORECASE)


def extract_codes(question: str) -> list[Code]:
    """Return the codes in `question`, such as "HB-3310-K", "104321" or the 59 of "code 59"."""
    codes = []
    for match in _TOKEN.finditer(question):
        text = match["text"]
        is_labelled = match["label"] or text == question.strip(" ?.")
        # A long round number is an amount.
        is_long_number = (
            text.isdigit() and len(text) >= MIN_UNLABELLED_NUMBER_DIGITS and int(text[-3:]) > 0
        )
        if (
            len(text) <= MAX_CODE_LENGTH
            and sum(map(str.isdigit, text)) >= MIN_CODE_DIGITS
            and (is_labelled or is_long_number or not _QUANTITY.fullmatch(text))
        ):
            codes.append(Code(text))
    return list(dict.fromkeys(codes))[:MAX_CODE_COUNT]
