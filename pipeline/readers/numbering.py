"""Parses and formats list numbers: decimal, alphabetic and Roman."""

import re

_ROMAN_NUMERALS = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_LABEL = r"(?:\d{1,3}|[a-zA-Z]|[ivxl]{2,6}|[IVXL]{2,6})"
_NUMBER_MARKER = re.compile(
    rf"(?:\({_LABEL}\))+|{_LABEL}[.)]|\[\d{{1,3}}\]|\d{{1,3}}(?:\.\d{{1,3}})+\.?"
)
_ROMAN_DIGITS = {"i": 1, "v": 5, "x": 10, "l": 50}


def parse_unsigned_int[Default: (int, None)](text: str | None, default: Default) -> int | Default:
    """Parse `text` as an integer of at most 9 digits; otherwise return `default`."""
    text = (text or "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else default


def format_list_number(number: int, style: str) -> str:
    """Format `number` in `style`, which is one of "1", "a", "A", "i" or "I"."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    text = ""
    if style in "aA":
        while number:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    for value, letters in _ROMAN_NUMERALS:
        repeat_count, number = divmod(number, value)
        text += letters * repeat_count
    return text.upper() if style.isupper() else text


def is_number_marker(text: str) -> bool:
    return bool(_NUMBER_MARKER.fullmatch(text))


def split_marker_labels(marker: str) -> list[str]:
    """Split a compound marker such as "(a)(1)" into one label per level."""
    return re.findall(r"\(\w+\)", marker) or [marker]


def parse_label_ordinals(label: str) -> dict[str, int]:
    """Return the ordinal of `label` in each series that it could belong to.

    Each key is the first label of a series, such as "(a)" for letters and "(i)" for Roman numerals.
    For example, `label="(i)"` returns {"(a)": 9, "(i)": 1}.
    """
    match = is_number_marker(label) and re.fullmatch(r"(.*?)(\d+|[a-zA-Z]+)(\W*)", label)
    if not match:
        return {label: 0}
    prefix, core, suffix = match.groups()
    if core.isdigit():
        return {re.sub(r"\d+", "1", label): int(core)}
    ordinals = {}
    if len(core) == 1:
        ordinals["A" if core.isupper() else "a"] = ord(core.lower()) - ord("a") + 1
    if set(core.lower()) <= _ROMAN_DIGITS.keys():
        values = [_ROMAN_DIGITS[character] for character in core.lower()]
        pairs = zip(values, [*values[1:], 0], strict=True)
        ordinals["I" if core.isupper() else "i"] = sum(
            -value if value < next_value else value for value, next_value in pairs
        )
    return {prefix + first_label + suffix: ordinal for first_label, ordinal in ordinals.items()}
