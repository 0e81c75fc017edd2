"""Groups the words of a page into lines.

A fragment is a `Line` that has been split at every gap wide enough to separate two columns.
"""

import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pipeline.lang.en.tokens import ends_sentence
from pipeline.readers.numbering import is_number_marker
from pipeline.readers.pdf.geometry import (
    CHECKBOX_GLYPHS,
    TICKED_BOX,
    UNTICKED_BOX,
    Box,
    FormField,
    PdfPage,
    TextStyle,
    Word,
    build_word,
    merge_boxes,
)
from pipeline.readers.symbol_fonts import decode_symbol_font

# These characters also occur in body text. "o" is Word's second-level bullet.
AMBIGUOUS_BULLETS = frozenset("o*-–—−→⇒›»>")
_BULLETS = frozenset("•‣⁃·∙∘⋅₀◻◼◽◾") | AMBIGUOUS_BULLETS
_SYMBOL_FONT = re.compile(r"wingding|dingbat|webding", re.IGNORECASE)

_FOOTNOTE_REFERENCE = re.compile(r"[\[(]?(?:\d{1,3}|[a-z]|[*∗†‡§¶]+)(?:[,–-]\d{0,3})*[\])]?,?")
_UNICODE_FOOTNOTE_REFERENCE = re.compile(r"(?<=[a-z]{4})[¹²³⁰⁴-⁹]+|(?<=[.,;:)”])[¹²³⁰⁴-⁹]+")
_EXPONENT_BASE = re.compile(r"(?:^|[\d\s(/×])(?:10|2|[kcm]?m|ft|yd|mi|s|[b-zB-HJ-Z])$|\din$")
_MONOSPACED_FONT = re.compile(
    r"courier|mono(?!type)|nimbusmon|consol|menlo|cousine|(?<!uni)code|typewriter|^cmtt|^sftt",
    re.IGNORECASE,
)
_WHOLE_PRICE = re.compile(r"[$£€¥] ?\d[\d,]*\.?$")
_FRACTION_TERM = re.compile(r"\d{1,3}")
_FRACTION_SLASHES = "/⁄∕"
_SQUARE_GLYPHS = frozenset("☐□◻▢❏❐❑❒")
_TICK_GLYPHS = frozenset("✓✔✗✘×xX")
_MAX_CHECKBOX_SHAPES = 400  # a page with more squares or ticks is a chart

MIN_GUTTER_EMS = 0.8  # minimum gap between two columns, in ems


@dataclass(frozen=True)
class Line:
    """Words on one baseline, from left to right."""

    words: tuple[Word, ...]
    is_table_cell: bool = False  # split from its neighbors at a gap narrower than a gutter

    @cached_property
    def style(self) -> TextStyle:
        """The style that covers the most characters of the line."""
        styles = [word.style for word in self.words]
        if styles.count(styles[0]) == len(styles):
            return styles[0]
        length_by_style: dict[TextStyle, int] = {}
        for word in self.words:
            length_by_style[word.style] = length_by_style.get(word.style, 0) + len(word.text)
        return max(length_by_style, key=length_by_style.__getitem__)

    @cached_property
    def size(self) -> float:
        return self.style.size

    @cached_property
    def baseline(self) -> float:
        style = self.style
        if self.words[0].style is style:
            return self.words[0].baseline
        return next(word.baseline for word in self.words if word.style == style)

    @cached_property
    def box(self) -> Box:
        left, right = self.words[0].box.left, max([word.box.right for word in self.words])
        return Box(left, self.baseline - 0.75 * self.size, right, self.baseline + 0.2 * self.size)

    @cached_property
    def is_bold(self) -> bool:
        """Whether every alphabetic word other than a list marker is bold."""
        alphabetic_words = (
            word for word in self.words if word.text[0].isalpha() and not is_list_marker(word)
        )
        return self.style.is_bold and all(word.style.is_bold for word in alphabetic_words)

    @cached_property
    def is_monospaced(self) -> bool:
        return all(is_monospaced(word.style) for word in self.words)

    @cached_property
    def text(self) -> str:
        """The text of the line without footnote references."""
        text = ""
        for index, word in enumerate(self.words):
            space = "" if not text or _are_words_adjacent(self.words[index - 1], word) else " "
            if index == 1 and self.starts_footnote:
                space = " "
            if not text or not self.is_superscript(word):
                text += space + word.text
            elif not space and _EXPONENT_BASE.search(text) and re.fullmatch(r"[-−]?\w+", word.text):
                text += _format_exponent(text, word.text)
            elif not _FOOTNOTE_REFERENCE.fullmatch(word.text):
                text += space + word.text
        return text if text.isascii() else _UNICODE_FOOTNOTE_REFERENCE.sub("", text)

    @cached_property
    def footnote_references(self) -> list[tuple[str, str]]:
        """The markers that `text` omits, each after the part of `text` that precedes it."""
        references = []
        for index, word in enumerate(self.words[1:], 1):
            marker = None if word.text.isascii() else _UNICODE_FOOTNOTE_REFERENCE.search(word.text)
            if marker:
                references.append((Line(self.words[: index + 1]).text, marker[0]))
            elif self.is_superscript(word) and _FOOTNOTE_REFERENCE.fullmatch(word.text):
                text = Line(self.words[:index]).text
                references += [] if _EXPONENT_BASE.search(text) else [(text, word.text)]
        return references

    @cached_property
    def output_text(self) -> str:
        """`text` without struck-out words. Unlike `text`, it can be empty."""
        if not any(word.is_struck for word in self.words):
            return self.text
        kept_words: list[Word] = []
        has_space = False
        for index, word in enumerate(self.words):
            if index and not _are_words_adjacent(self.words[index - 1], word):
                has_space = True
            if not word.is_struck:
                # Close the gap that the struck-out words leave, keeping a space if they had one.
                if index and kept_words and self.words[index - 1].is_struck:
                    is_attached = not has_space or not word.text.strip(".,;:!?)")
                    left = kept_words[-1].box.right + (0 if is_attached else word.style.size)
                    word = word._replace(box=word.box._replace(left=left), is_attached=is_attached)
                kept_words.append(word)
                has_space = False
        return Line(tuple(kept_words)).text if kept_words else ""

    def is_superscript(self, word: Word) -> bool:
        size = self.size
        return word.style.size < 0.92 * size and self.baseline - word.baseline > 0.15 * size

    @cached_property
    def marker(self) -> str:
        """The list marker that the line starts with, or ""."""
        if len(self.words) < 2 or not is_list_marker(first := self.words[0]):
            return ""
        second = self.words[1]
        if self.starts_footnote or not any(
            character.isalnum() for word in self.words[1:] for character in word.text
        ):
            return ""
        if _are_words_adjacent(first, second) and (not is_bullet(first) or first.text in "o-–−*"):
            return ""
        if first.text[-1].isdecimal() and not second.text.lstrip('“"(')[:1].isupper():
            return ""  # "3.5 mm"
        return first.text

    @cached_property
    def starts_mid_sentence(self) -> bool:
        """Whether the first word is lowercase and is not a marker, URL or email address."""
        first = self.words[0].text
        return first[0].islower() and not self.marker and not re.search(r"://|@|^www\.", first)

    @property
    def starts_footnote(self) -> bool:
        first = self.words[0]
        is_superscript_marker = self.is_superscript(first) and bool(
            _FOOTNOTE_REFERENCE.fullmatch(first.text)
        )
        return is_superscript_marker or first.text[0] in "¹²³⁴⁵⁶⁷⁸⁹†‡"


def _format_exponent(base: str, exponent: str) -> str:
    if exponent in ("st", "nd", "rd", "th"):
        return exponent
    if exponent in ("2", "3") and base[-1].isalpha():
        return {"2": "²", "3": "³"}[exponent]
    return f"^{exponent}"


def _are_words_adjacent(previous_word: Word, word: Word) -> bool:
    gap = word.box.left - previous_word.box.right
    size = max(word.style.size, previous_word.style.size)
    return gap < 0.25 * size if word.is_attached else -0.1 * size < gap < 0.04 * size


def is_monospaced(style: TextStyle) -> bool:
    return _is_monospaced_font(style.font)


@lru_cache
def _is_monospaced_font(font: str) -> bool:
    return bool(_MONOSPACED_FONT.search(font))


@lru_cache
def _is_symbol_font(font: str) -> bool:
    return bool(_SYMBOL_FONT.search(font))


def ends_pdf_sentence(text: str) -> bool:
    """Return True if `text` ends a sentence. In PDF layout analysis, an ellipsis does not."""
    return ends_sentence(text, allow_ellipsis=False)


def find_dominant_style(lines: Iterable[Line]) -> TextStyle:
    """Return the most common style among those with the most common font size."""
    word_count_by_style: Counter[TextStyle] = Counter()
    for line in lines:
        word_count_by_style[line.style] += len(line.words)
    word_count_by_size: Counter[float] = Counter()
    for style, count in word_count_by_style.items():
        word_count_by_size[style.size] += count
    size = max(word_count_by_size, key=word_count_by_size.__getitem__, default=0)
    return max(
        (style for style in word_count_by_style if style.size == size),
        key=word_count_by_style.__getitem__,
        default=TextStyle(10),
    )


def group_into_rows(fragments: Iterable[Line]) -> list[list[Line]]:
    """Group `fragments` by baseline. Rows are ordered top to bottom, fragments left to right."""
    rows: list[list[Line]] = []
    largest_fragment = None
    for fragment in sorted(fragments, key=lambda fragment: fragment.baseline):
        if (
            largest_fragment
            and are_on_same_baseline(largest_fragment, fragment)
            and not _is_line_below(rows[-1][0], fragment)
        ):
            rows[-1].append(fragment)
            largest_fragment = (
                fragment if fragment.size > largest_fragment.size else largest_fragment
            )
        else:
            rows.append([fragment])
            largest_fragment = fragment
    for row in rows:
        if len(row) > 1:
            row.sort(key=lambda fragment: fragment.box.left)
    return rows


def _is_line_below(upper: Line, lower: Line) -> bool:
    """Return True if `lower` is stacked under `upper`. Large text beside them can span both."""
    return not are_on_same_baseline(upper, lower) and upper.box.measure_x_overlap(
        lower.box
    ) > 2 * max(upper.size, lower.size)


def are_on_same_baseline(first: Line, second: Line) -> bool:
    small_size, large_size = first.size, second.size
    if small_size > large_size:
        small_size, large_size = large_size, small_size
    return abs(first.baseline - second.baseline) < min(0.45 * large_size, 0.7 * small_size)


def join_fragments(fragments: Sequence[Line]) -> Line:
    if len(fragments) == 1:
        return fragments[0]
    words = (word for fragment in fragments for word in fragment.words)
    return Line(tuple(sorted(words, key=lambda word: word.box.left)))


def merge_into_lines(fragments: Iterable[Line]) -> list[Line]:
    """Merge the `fragments` of one column or cell into one line per baseline."""
    return [join_fragments(row) for row in group_into_rows(fragments)]


def compute_line_bounds(lines: Iterable[Line]) -> Box:
    return merge_boxes(line.box for line in lines)


def extract_line_fragments(page: PdfPage) -> list[Line]:
    """Return the lines of `page`, split at every gap that could separate two columns."""
    runs: list[list[Word]] = []
    words, checkboxes = _extract_checkboxes(page, _merge_number_segments(page))
    for word in words:
        if runs and _continues_fragment(runs[-1][-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    fragments = [Line(tuple(run)) for run in runs]
    if fields := [*page.fields, *checkboxes]:
        fragments = _insert_fields(_merge_adjacent_fragments(fragments), fields)
    fragments += _find_graphic_bullets(page, fragments)
    return _merge_adjacent_fragments(_punctuate_list_numbers(fragments))


def _merge_number_segments(page: PdfPage) -> list[Word]:
    """Return the words of `page`, with each typeset fraction or raised-cents price as one word."""
    words = list(page.words)
    indices = [index for index, word in enumerate(words) if word.text.isdecimal()]
    if not indices:
        return words
    bars = sorted(page.graphics.bars, key=lambda bar: bar.center_y)
    cent_indices = {index for index in indices if _is_raised_cents(page.words, index)}
    if cent_indices:
        # A footnote reference after a price has a footnote, or a neighbor in its sequence.
        body_size = Counter(word.style.size for word in words).most_common(1)[0][0]
        footnote_numbers = {
            int(words[index].text) + offset
            for index in indices
            if index not in cent_indices
            and len(words[index].text) < 3
            and words[index].style.size < 0.92 * body_size
            for offset in (-1, 0, 1)
        }
        cent_indices = {
            index
            for index in cent_indices
            if words[index].text[0] == "0" or int(words[index].text) not in footnote_numbers
        }
    merged: list[Word] = []
    end = 0
    for index in indices:
        if index < end:
            continue
        merged += words[end:index]
        end = index
        if fraction := _parse_fraction(words, index, bars):
            word, end = fraction
            if merged and merged[-1].text[-1].isdecimal() and _continues_fragment(merged[-1], word):
                word = _append_text(merged.pop(), f" {word.text}", word.box)
            merged.append(word)
        elif index in cent_indices and merged:
            price, cents = merged.pop(), words[index]
            separator = "" if price.text.endswith(".") else "."
            merged.append(_append_text(price, separator + cents.text, cents.box))
            end = index + 1
    return merged + words[end:]


def _append_text(word: Word, text: str, box: Box) -> Word:
    return word._replace(text=word.text + text, box=word.box._replace(right=box.right))


def _is_raised_cents(words: Sequence[Word], index: int) -> bool:
    """Return True if `words[index]` is two raised digits after a whole amount of money."""
    cents, price = words[index], words[index - 1]
    size = price.style.size
    if not index or len(cents.text) != 2 or cents.style.size >= 0.92 * size:
        return False
    if not 0.1 * size < price.baseline - cents.baseline < 0.7 * size:
        return False
    if not -0.2 * size < cents.box.left - price.box.right < 0.3 * size:
        return False
    next_text = words[index + 1].text if index + 1 < len(words) else ""
    if price.text.endswith(".") and next_text[:1].isupper():  # a reference after a sentence
        return False
    prefix = words[index - 2].text if index > 1 else ""
    return bool(_WHOLE_PRICE.search(f"{prefix} {price.text}")) or (
        price.text.isdecimal() and next_text.rstrip(".,") == "€"
    )


def _parse_fraction(words: list[Word], index: int, bars: list[Box]) -> tuple[Word, int] | None:
    """Return the fraction that starts at `words[index]` and the index after it, or None.

    A fraction is stacked around one of `bars`, which are sorted by y, or has a raised numerator
    before a slash.
    """
    if index + 1 == len(words) or len(words[index].text) > 3:
        return None
    first, second = words[index : index + 2]
    size, end = first.style.size, index + 2
    if second.text[0] in _FRACTION_SLASHES:
        end += len(second.text) == 1 and end < len(words)
        denominator = "".join(word.text for word in words[index + 1 : end])[1:]
        is_raised = 0.15 * size < words[end - 1].baseline - first.baseline < 1.2 * size
        is_adjacent = abs(second.box.left - first.box.right) < 0.5 * size
        if not (is_raised and is_adjacent and denominator[:1].isdecimal()):
            return None
        text = f"{first.text}/{denominator}"
        top, bottom = first.box.top, words[end - 1].baseline
        box = merge_boxes(word.box for word in words[index:end])
    elif _FRACTION_TERM.fullmatch(second.text) and first.box.measure_x_overlap(second.box) > 0:
        upper, lower = sorted((first, second), key=lambda word: word.baseline)
        top, bottom = upper.baseline, lower.baseline
        box = merge_boxes([first.box, second.box])
        start, stop = (bisect(bars, y, key=lambda bar: bar.center_y) for y in (top, bottom))
        if bottom - top > 1.8 * size or not any(
            abs(bar.left - box.left) < 0.5 * size and abs(bar.right - box.right) < 0.5 * size
            for bar in bars[start:stop]
        ):
            return None
        text = f"{upper.text}/{lower.text}"
    else:
        return None
    # Take the baseline and style of the surrounding line, so that the fraction is no superscript.
    neighbor = next(
        (
            word
            for word in (*words[max(index - 1, 0) : index], *words[end : end + 1])
            if top < word.baseline <= bottom + 0.1 * size
            and word.box.measure_x_overlap(box) > -word.style.size
        ),
        second._replace(baseline=bottom),
    )
    fraction = build_word(text, box.left, box.right, neighbor.baseline, neighbor.style)
    return fraction._replace(is_struck=first.is_struck), end


def _extract_checkboxes(page: PdfPage, words: list[Word]) -> tuple[list[Word], list[FormField]]:
    """Return `words` with standard checkbox glyphs, and the checkboxes that are drawn as shapes.

    Empty squares also serve as bullets, so they are checkboxes only on a page with a ticked one.
    """
    glyph_indices = [index for index, word in enumerate(words) if len(word.text) == 1]
    box_by_index = {
        index: box for index in glyph_indices if (box := _convert_box_glyph(words[index]))
    }
    if set(box_by_index.values()) - {UNTICKED_BOX}:
        words = list(words)
        for index, box in box_by_index.items():
            words[index] = words[index]._replace(text=box)
    squares = page.graphics.squares
    shapes = page.graphics.ticks
    if len(squares) < 2 or max(len(squares), len(shapes)) > _MAX_CHECKBOX_SHAPES:
        return words, []
    tick_words = [
        word
        for word in (words[index] for index in glyph_indices)
        if (word.text in _TICK_GLYPHS or _is_symbol_font(word.style.font))
        and any(square.contains_center(word.box) for square in squares)
    ]
    ticks = [*shapes, *(word.box for word in tick_words)]
    checkboxes: list[FormField] = []
    for square in sorted(squares, key=lambda square: -square.width):
        # The fill and the border of one box are separate paths, and a widget can cover both.
        if not any(field.box.contains_center(square) for field in (*page.fields, *checkboxes)):
            is_ticked = any(map(square.contains_center, ticks))
            checkboxes.append(FormField(square, TICKED_BOX if is_ticked else UNTICKED_BOX))
    if len({checkbox.value for checkbox in checkboxes}) < 2:
        return words, []
    tick_word_ids = set(map(id, tick_words))
    return [word for word in words if id(word) not in tick_word_ids], checkboxes


def _convert_box_glyph(word: Word) -> str:
    """Return the standard checkbox character for the one-character `word`, or "" if it is none."""
    glyph = word.text
    if _is_symbol_font(word.style.font):
        # PDF font names omit the space in "Wingdings 2", and can end in "-Regular".
        family = re.sub(r"(?<=s)(?=\d)", " ", word.style.font.partition("-")[0])
        glyph = decode_symbol_font(glyph, family)
    if glyph in _SQUARE_GLYPHS:
        return UNTICKED_BOX
    return glyph if glyph in CHECKBOX_GLYPHS else ""


def _insert_fields(fragments: list[Line], fields: list[FormField]) -> list[Line]:
    """Return `fragments` plus the values of `fields`, each joined to its label if it has one."""
    rows = group_into_rows(fragments)
    baselines = [row[0].baseline for row in rows]
    body_style = find_dominant_style(fragments)._replace(is_bold=False)
    fields_by_row: dict[int, list[FormField]] = {}
    result: list[Line] = []
    for field in sorted(fields):
        box = field.box
        # The first line of a tall field is at its top.
        baseline = box.top + min(box.height, 2 * body_style.size) / 2 + 0.3 * body_style.size
        start = bisect(baselines, box.top + 0.2 * body_style.size)
        end = bisect(baselines, box.bottom + 0.3 * body_style.size)
        if start < end:
            index = min(range(start, end), key=lambda index: abs(baselines[index] - baseline))
            fields_by_row.setdefault(index, []).append(field)
        else:
            result.append(Line((_build_field_word(field, baseline, body_style),)))
    for index, row in enumerate(rows):
        result += _insert_row_fields(row, fields_by_row[index]) if index in fields_by_row else row
    return result


def _build_field_word(field: FormField, baseline: float, style: TextStyle) -> Word:
    # Inset the box, so that the value is never adjacent to the surrounding words.
    inset = min(0.2 * style.size, field.box.width / 4)
    word = build_word(field.value, field.box.left + inset, field.box.right - inset, baseline, style)
    return word._replace(is_field_value=field.value not in CHECKBOX_GLYPHS)


def _insert_row_fields(row: list[Line], fields: list[FormField]) -> Iterator[Line]:
    """Yield the fragments of one `row` of text with the values of its `fields` inserted."""
    main_fragment = max(row, key=lambda fragment: len(fragment.text))
    style = main_fragment.style._replace(is_bold=False)
    words = [word for fragment in row for word in fragment.words]
    for field in fields:
        covered_words = [word for word in words if field.box.contains_center(word.box)]
        if " ".join(word.text for word in covered_words) == field.value:
            continue  # the value is also drawn on the page
        value = _build_field_word(field, main_fragment.baseline, style)
        # Remove the printed blank or box that the field covers.
        words = [
            word
            for word in words
            if word not in covered_words
            or (word.text.strip("_.…") if value.is_field_value else not is_bullet(word))
        ]
        words.append(value)
    is_label_and_value = len(row) == len(fields) == 1
    run: list[Word] = []
    for word in sorted(words, key=lambda word: word.box.left):
        if (
            not run
            or _continues_fragment(run[-1], word)
            or (word.is_field_value and run[-1].text.endswith((":", "?")))
        ):
            run.append(word)
        elif is_label_and_value and word.box.left > row[0].box.right:
            if word.is_field_value and run[-1].text[-1].isalpha():
                run[-1] = run[-1]._replace(text=f"{run[-1].text}:")
            run.append(word)
        else:
            yield Line(tuple(run))
            run = [word]
    if run:
        yield Line(tuple(run))


def _continues_fragment(previous_word: Word, word: Word) -> bool:
    size = max(word.style.size, previous_word.style.size)
    gap = word.box.left - previous_word.box.right
    return (
        -0.3 * size < gap < MIN_GUTTER_EMS * size
        and abs(word.baseline - previous_word.baseline) < 0.55 * size
    )


def _find_graphic_bullets(page: PdfPage, fragments: list[Line]) -> list[Line]:
    """Return a "•" fragment for each drawn dot that precedes a line of text."""
    bullets: dict[int, Line] = {}
    if len(page.graphics.dots) > 2 * len(fragments) + 20:  # a scatter plot or a dotted line
        return []
    for dot in page.graphics.dots:
        aligned_fragments = [
            candidate
            for candidate in fragments
            if candidate.box.top < dot.center_y < candidate.baseline
        ]
        following_fragments = [
            candidate
            for candidate in aligned_fragments
            if candidate.box.right > dot.left - candidate.size
        ]
        if not following_fragments:
            continue
        fragment = min(following_fragments, key=lambda fragment: fragment.box.left)
        if 0 < fragment.box.left - dot.right < 2.5 * fragment.size and not is_list_marker(
            fragment.words[0]
        ):
            right = min(dot.right, fragment.box.left - 0.1 * fragment.size)
            bullet = build_word("•", dot.left, right, fragment.baseline, fragment.style)
            bullets[id(fragment)] = Line((bullet,))
    return list(bullets.values())


def _punctuate_list_numbers(fragments: list[Line]) -> list[Line]:
    """Append "." to consecutive bare list numbers ("1", "2"), so that they match as markers."""
    numbers = [
        fragment
        for fragment in fragments
        if len(fragment.words) == 1 and _is_bare_number(fragment.words[0])
    ]
    if not 1 < len(numbers) < 60:
        return fragments
    item_numbers = [number for number in numbers if _precedes_item_text(number, fragments)]
    replacements = {
        id(number): Line((number.words[0]._replace(text=f"{number.text}."),))
        for number in item_numbers
        for other in item_numbers
        if abs(int(number.text) - int(other.text)) == 1
        and number.box.measure_x_overlap(other.box) > 0
    }
    return [replacements.get(id(fragment), fragment) for fragment in fragments]


def _is_bare_number(word: Word) -> bool:
    return word.text.isdecimal() and len(word.text) < 4 and not word.style.is_bold


def _precedes_item_text(number: Line, fragments: list[Line]) -> bool:
    baseline, size = number.baseline, number.size
    neighbors = [
        fragment
        for fragment in fragments
        if -size < fragment.baseline - baseline < size  # a cheap filter before the exact test
        and fragment is not number
        and are_on_same_baseline(number, fragment)
    ]
    if (
        len(neighbors) != 1
        or neighbors[0].is_bold
        or not 0.75 < neighbors[0].size / number.size < 1.05
    ):
        return False
    return 0 < neighbors[0].box.left - number.box.right < 3 * number.size


def _merge_adjacent_fragments(fragments: list[Line]) -> list[Line]:
    """Merge adjacent fragments that were drawn separately, and join each marker to its text."""
    merged: list[Line] = []
    last_index_by_y: dict[int, int] = {}  # baseline y -> index of the rightmost merged fragment
    for fragment in sorted(fragments, key=lambda fragment: fragment.box.left):
        baseline_y, y_tolerance = round(fragment.baseline), min(round(0.7 * fragment.size), 40)
        candidate_indices = [
            last_index_by_y[y]
            for y in range(baseline_y - y_tolerance, baseline_y + y_tolerance + 1)
            if y in last_index_by_y
        ]
        index = next(
            (index for index in candidate_indices if _should_merge(merged[index], fragment)),
            len(merged),
        )
        if index == len(merged):
            merged.append(fragment)
        else:
            # Some PDF producers simulate bold or a shadow by drawing the text twice.
            new_words = tuple(
                word for word in fragment.words if not _contains_duplicate_word(merged[index], word)
            )
            merged[index] = join_fragments([merged[index], Line(new_words)])
        last_index_by_y[baseline_y] = index
    return sorted(merged, key=lambda fragment: (fragment.baseline, fragment.box.left))


def _should_merge(previous: Line, fragment: Line) -> bool:
    size = max(previous.size, fragment.size)
    gap = (fragment.box.left - previous.box.right) / size
    if not are_on_same_baseline(previous, fragment):
        superscript, line = (
            (previous, fragment) if previous.size < fragment.size else (fragment, previous)
        )
        is_near = 0 < line.baseline - superscript.baseline < 0.7 * size and -0.2 < gap < 0.5
        return is_near and len(superscript.words) == 1 and superscript.size < line.size
    is_lone_marker = len(previous.words) == 1 and is_list_marker(previous.words[0]) and gap < 4
    return gap < MIN_GUTTER_EMS or (is_lone_marker and bool(re.search(r"[^\W\d]", fragment.text)))


def _contains_duplicate_word(line: Line, word: Word) -> bool:
    return any(
        other.text == word.text and abs(other.box.left - word.box.left) < 2 for other in line.words
    )


def is_bullet(word: Word) -> bool:
    if len(word.text) != 1:
        return False
    return (
        word.text in _BULLETS
        or (unicodedata.category(word.text) == "So" and word.text not in "©®™°№")
        or not word.text.isprintable()  # private-use codes of symbol fonts
        or _is_symbol_font(word.style.font)
        or (word.text in "§Øü" and "symbol" in word.style.font.lower())
    )


def is_list_marker(word: Word) -> bool:
    return is_bullet(word) or is_number_marker(word.text)
