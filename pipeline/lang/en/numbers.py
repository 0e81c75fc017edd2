"""Number words, and extraction and comparison of the quantities in a text."""

import re
from collections import defaultdict

UNIT_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
)
TEEN_WORDS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
TENS_WORDS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
VALUE_BY_NUMBER_WORD = {word: value for value, word in enumerate(UNIT_WORDS + TEEN_WORDS)} | {
    word: 10 * value for value, word in enumerate(TENS_WORDS, 2)
}
NUMBER_WORD_REGEX = "|".join(VALUE_BY_NUMBER_WORD)
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
MONTH_REGEX = "|".join(MONTH_NAMES)

# Any number in lowercase text, including words such as "half" and "twice".
NUMBER_MENTION_PATTERN = re.compile(
    rf"[$£€]?\d(?:[\d,.:]*\d)?%?|\b(?:{NUMBER_WORD_REGEX}|\w+teen"
    r"|hundred|thousand|million|billion|half|once|twice)\b"
)
# A currency symbol, a thousands separator or a zero fraction.
NUMBER_FORMATTING_PATTERN = re.compile(r"^[$£€]|,(?=\d{3}\b)|\.0+$")
# A number with the month or currency symbol before it and the unit after it.
QUANTITY_PATTERN = re.compile(
    rf"(?:(?P<month>(?-i:{MONTH_REGEX})) |(?P<money>[$£€]) ?|(?<![\w.,/:-]))"
    rf"(?P<value>\d+(?:[,.:]\d+)*|(?:{NUMBER_WORD_REGEX})\b(?:-(?:{NUMBER_WORD_REGEX})\b)?)"
    r"(?:st|nd|rd|th)?"
    r"(?=[ -]?(?:(?:working|business|calendar|consecutive|full|paid|of) )*(?P<unit>%|[a-z]+)|)",
    re.IGNORECASE,
)
# Maps a unit to its dimension and its scale. Values of one dimension are comparable.
UNIT_SCALES = {
    "minute": ("time", 1 / 1440),
    "hour": ("time", 1 / 24),
    "day": ("time", 1.0),
    "week": ("time", 7.0),
    "month": ("time", 30.0),
    "year": ("time", 360.0),
    **dict.fromkeys(("dollar", "pound", "euro", "usd", "gbp", "eur"), ("money", 1.0)),
    **dict.fromkeys(("percent", "%"), ("%", 1.0)),
}


def extract_quantities(sentence: str) -> dict[str, set[str]]:
    """Return the normalized values in `sentence`, grouped by unit or dimension."""
    values_by_unit = defaultdict(set)
    for match in QUANTITY_PATTERN.finditer(sentence):
        value, unit = match["value"].lower().replace(",", ""), match["unit"] or ""
        if value[0].isalpha():
            value = str(sum(VALUE_BY_NUMBER_WORD[word] for word in value.split("-")))
        if month := match["month"] or (unit if unit in MONTH_NAMES else ""):
            values_by_unit["date"].add(f"{value} {month}")
        elif unit.lower() in ("am", "pm"):
            values_by_unit["clock"].add(f"{value.removesuffix(':00')} {unit.lower()}")
        else:
            unit = "dollar" if match["money"] else unit.lower().removesuffix("s")
            unit, scale = UNIT_SCALES.get(unit, (unit, 1.0))
            is_number = re.fullmatch(r"\d+(?:\.\d+)?", value)
            values_by_unit[unit].add(f"{float(value) * scale:.10g}" if is_number else value)
    return dict(values_by_unit)


def has_conflicting_quantities(first: str, second: str) -> bool:
    """Return whether, for some unit, each sentence has a value that the other lacks."""
    first_values, second_values = extract_quantities(first), extract_quantities(second)
    return any(
        first_values[unit] - second_values[unit] and second_values[unit] - first_values[unit]
        for unit in first_values.keys() & second_values
    )


def find_unsupported_numbers(text: str, source: str) -> list[str]:
    """Return the numbers in `text` that `source` lacks. "Five" and "5" are equal."""
    source_values = set(map(normalize_number, NUMBER_MENTION_PATTERN.findall(source.lower())))
    numbers = dict.fromkeys(NUMBER_MENTION_PATTERN.findall(text.lower()))
    return [number for number in numbers if normalize_number(number) not in source_values]


def find_differing_quantities(text: str, source: str) -> list[str]:
    """Return the numbers in `text` that `source` lacks.

    If there are none, return the quantities in `text` whose value differs from every value that
    `source` has for the same unit or dimension.
    """
    quantities = (
        f"{match[0]} {match['unit']}" for match in QUANTITY_PATTERN.finditer(text) if match["unit"]
    )
    return find_unsupported_numbers(text, source) or [
        quantity for quantity in quantities if has_conflicting_quantities(quantity, source)
    ]


def normalize_number(number: str) -> str:
    if number in VALUE_BY_NUMBER_WORD:
        return str(VALUE_BY_NUMBER_WORD[number])
    return NUMBER_FORMATTING_PATTERN.sub("", number)
