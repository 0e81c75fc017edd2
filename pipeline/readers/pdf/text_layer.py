"""Extracts the words and form values of a PDF page, with their positions and styles."""

import ctypes
import math
import re
import struct
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from pipeline.readers.pdf import pdfium_calls
from pipeline.readers.pdf.geometry import (
    TICKED_BOX,
    UNTICKED_BOX,
    Box,
    FormField,
    PageGraphics,
    TextStyle,
    Word,
    build_word,
    merge_boxes,
)
from pipeline.readers.pdf.graphics import read_page_graphics

# PDFium replaces a hyphen and the line break after it with U+0002 or U+FFFE.
_TOKEN = re.compile(r"[^\s\x02\ufffe]+[\x02\ufffe]?|[\x02\ufffe]")
_BOLD_FONT = re.compile(r"bold|black|heavy|demi|-medi(ital)?$|[-,]bd|^cmbx|^sfbx", re.IGNORECASE)
_ITALIC_FONT = re.compile(r"ital|obli|-\w*it$|^cmti", re.IGNORECASE)
_ITALIC_FLAG = 1 << 6
# Digits that may be raised inside a token: cents or a numerator ("$19⁹⁹/day"), or a footnote
# reference before closing punctuation.
_RAISABLE_DIGITS = re.compile(r"\d\d|\d[\W_]$")
_HIDDEN_ANNOTATION_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
# Height of a strikethrough above the baseline, in ems. An underline is below this range.
_MIN_STRIKE_RISE = 0.17
_MAX_STRIKE_RISE = 0.5
# Unpacking FS_RECTF and FS_MATRIX at once is faster than reading their ctypes fields.
_RECT_LAYOUT, _MATRIX_LAYOUT = struct.Struct("4f"), struct.Struct("6f")


@dataclass(frozen=True)
class PageTransform:
    """Maps PDF coordinates to those of the page rotated so that its text is upright."""

    matrix: pypdfium2.PdfMatrix
    width: float
    height: float
    angle: int  # text direction in PDF coordinates, in degrees anticlockwise

    def convert_bounds(self, bounds: tuple[float, float, float, float]) -> Box:
        return Box(*self.matrix.on_rect(*bounds))


@dataclass(frozen=True)
class TextLayer:
    words: tuple[Word, ...]
    vertical_words: tuple[Word, ...]
    transform: PageTransform
    unmapped_word_count: int  # words in a font without a Unicode mapping
    graphics: PageGraphics
    fields: tuple[FormField, ...]


class _TextState(NamedTuple):
    style: TextStyle
    angle: int
    line_offset: int  # position perpendicular to the writing direction
    is_unmapped: bool


class _CharacterRun(NamedTuple):
    text: str
    first_bounds: tuple[float, float, float, float]
    last_bounds: tuple[float, float, float, float]
    origin: tuple[float, float]
    state: _TextState
    is_attached: bool
    indices: range  # character indices in the text page


def read_text_layer(page: pypdfium2.PdfPage, form: raw.FPDF_FORMHANDLE) -> TextLayer:
    """Return the words of `page`, omitting diagonal text (watermarks) and upside-down text."""
    textpage = page.get_textpage()
    reader = _TextPageReader(textpage)
    runs = list(reader.iter_runs())
    length_by_angle: Counter[int] = Counter()
    for run in runs:
        if run.state.angle % 90 == 0:
            length_by_angle[run.state.angle] += len(run.text)
    transform = _build_page_transform(
        page, length_by_angle.most_common(1)[0][0] if length_by_angle else page.get_rotation()
    )
    a, b, c, d, e, f = transform.matrix.get()
    writing_axis = 1 if transform.angle % 180 else 0  # one of `a` and `c` is 0
    words = []
    word_runs = []
    unmapped_word_count = 0
    for run in runs:
        text, first_bounds, last_bounds, (x, y), state, is_attached, _ = run
        coordinates = first_bounds[writing_axis::2] + last_bounds[writing_axis::2]
        left, right = e + (a + c) * min(coordinates), e + (a + c) * max(coordinates)
        if left > right:
            left, right = right, left
        baseline = b * x + d * y + f
        is_on_page = right > 0 and left < transform.width and 0 < baseline < transform.height
        if is_on_page and state.angle == transform.angle and state.style.size > 0:
            words.append(build_word(text, left, right, baseline, state.style, is_attached))
            word_runs.append(run)
            unmapped_word_count += state.is_unmapped
    graphics = read_page_graphics(page, transform.matrix)
    fields, strikeouts = _read_annotations(page, form, transform)
    if strikes_by_index := _find_strikes(words, [*graphics.bars, *strikeouts]):
        words = [
            segment
            for index, (word, run) in enumerate(zip(words, word_runs, strict=True))
            for segment in _split_struck_word(
                word, run, strikes_by_index.get(index, []), reader, transform
            )
        ]
    textpage.close()
    vertical_runs = [run for run in runs if (run.state.angle - transform.angle) % 180 == 90]
    return TextLayer(
        tuple(words),
        tuple(_build_vertical_word(run, transform) for run in vertical_runs),
        transform,
        unmapped_word_count,
        graphics,
        tuple(fields),
    )


def _find_strikes(words: Sequence[Word], bars: Sequence[Box]) -> dict[int, list[Box]]:
    """Return the `bars` that strike out each word, by the word's index.

    A strikethrough starts and ends with the text that it crosses. A table border or a grid line
    that runs behind text extends beyond it.
    """
    if not bars:
        return {}
    bars = sorted(bars, key=lambda bar: bar.center_y)
    ys = [bar.center_y for bar in bars]

    @cache
    def find_bars(baseline: float, size: float) -> list[Box]:
        start = bisect(ys, baseline - _MAX_STRIKE_RISE * size)
        end = bisect(ys, baseline - _MIN_STRIKE_RISE * size)
        return [bar for bar in bars[start:end] if bar.height < 0.2 * size]

    indices_by_bar: defaultdict[Box, list[int]] = defaultdict(list)
    for index, word in enumerate(words):
        for bar in find_bars(word.baseline, word.style.size):
            if bar.measure_x_overlap(word.box) > 0:
                indices_by_bar[bar].append(index)
    strikes_by_index: defaultdict[int, list[Box]] = defaultdict(list)
    for bar, indices in indices_by_bar.items():
        text_box = merge_boxes(words[index].box for index in indices)
        overhang = max(text_box.left - bar.left, bar.right - text_box.right)
        if overhang < 1.5 * words[indices[0]].style.size:
            for index in indices:
                strikes_by_index[index].append(bar)
    return strikes_by_index


def _split_struck_word(
    word: Word,
    run: _CharacterRun,
    strikes: list[Box],
    reader: _TextPageReader,
    transform: PageTransform,
) -> Iterator[Word]:
    """Yield `word` split into the segments that `strikes` cross and those that they do not."""
    if not strikes:
        yield word
        return

    def is_struck(index: int) -> bool:
        x = transform.convert_bounds(reader.get_bounds(index)).center_x
        return any(strike.left <= x <= strike.right for strike in strikes)

    for is_segment_struck, group in groupby(run.indices, is_struck):
        indices = list(group)
        is_attached = run.is_attached or indices[0] > run.indices[0]
        segment = reader.build_run(indices[0], indices[-1], run.state, is_attached)
        box = _compute_run_bounds(segment, transform)
        yield word._replace(
            text=segment.text,
            box=word.box._replace(left=box.left, right=box.right),
            is_attached=is_attached,
            is_struck=is_segment_struck,
        )


def _read_annotations(
    page: pypdfium2.PdfPage, form: raw.FPDF_FORMHANDLE, transform: PageTransform
) -> tuple[list[FormField], list[Box]]:
    """Return the visible form fields, and the lines of StrikeOut annotations."""
    fields: list[FormField] = []
    strikeouts: list[Box] = []
    is_form_loaded = False
    rect = raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        is_visible = not raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN_ANNOTATION_FLAGS
        if is_visible and subtype == raw.FPDF_ANNOT_STRIKEOUT:
            strikeouts += _iter_strikeout_lines(annotation, transform)
        elif is_visible and subtype in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT):
            if not is_form_loaded:  # registers the widgets that /AcroForm does not list
                raw.FORM_OnAfterLoadPage(page, form)
                is_form_loaded = True
            raw.FPDFAnnot_GetRect(annotation, rect)
            box = transform.convert_bounds((rect.left, rect.bottom, rect.right, rect.top))
            is_on_page = Box(0, 0, transform.width, transform.height).contains_center(box)
            value = " ".join(_read_field_value(form, annotation).split())
            is_field = value or subtype == raw.FPDF_ANNOT_WIDGET
            if is_field and is_on_page and min(box.width, box.height) > 1:
                fields.append(FormField(box, value))
        raw.FPDFPage_CloseAnnot(annotation)
    if is_form_loaded:
        raw.FORM_OnBeforeClosePage(page, form)
    return fields, strikeouts


def _iter_strikeout_lines(
    annotation: raw.FPDF_ANNOTATION, transform: PageTransform
) -> Iterator[Box]:
    """Yield the horizontal center line of each quadrilateral of `annotation`."""
    quad = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        box = transform.convert_bounds((min(xs), min(ys), max(xs), max(ys)))
        yield box._replace(top=box.center_y, bottom=box.center_y)


def _read_field_value(form: raw.FPDF_FORMHANDLE, widget: raw.FPDF_ANNOTATION) -> str:
    """Return the value that `widget` displays, or "" for a button, signature or password."""

    def read_entry(key: bytes) -> str:
        return _read_utf16_string(partial(raw.FPDFAnnot_GetStringValue, widget, key))

    if raw.FPDFAnnot_GetSubtype(widget) == raw.FPDF_ANNOT_FREETEXT:
        # The typewriter tool fills in a form that has no fields. Other free text is a comment.
        is_typed_value = read_entry(b"IT").lower() == "freetexttypewriter"
        return read_entry(b"Contents") if is_typed_value else ""
    field_type = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if field_type in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        # Viewers draw the appearance state, even if the field's value disagrees with it.
        state = read_entry(b"AS")
        is_ticked = state != "Off" if state else raw.FPDFAnnot_IsChecked(form, widget)
        return TICKED_BOX if is_ticked else UNTICKED_BOX
    if field_type in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        if labels := [
            _read_utf16_string(partial(raw.FPDFAnnot_GetOptionLabel, form, widget, index))
            for index in range(raw.FPDFAnnot_GetOptionCount(form, widget))
            if raw.FPDFAnnot_IsOptionSelected(form, widget, index)
        ]:
            return ", ".join(labels)
    elif (
        field_type != raw.FPDF_FORMFIELD_TEXTFIELD
        or raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return _read_utf16_string(partial(raw.FPDFAnnot_GetFormFieldValue, form, widget))


def _read_utf16_string(getter: Callable[[object, int], int]) -> str:
    """Return the string from a PDFium `getter`, which takes a buffer and its size in bytes."""
    byte_count = getter(None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    getter(buffer, byte_count)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")


def _compute_run_bounds(run: _CharacterRun, transform: PageTransform) -> Box:
    return merge_boxes(map(transform.convert_bounds, (run.first_bounds, run.last_bounds)))


def _build_vertical_word(run: _CharacterRun, transform: PageTransform) -> Word:
    box = _compute_run_bounds(run, transform)
    return Word(run.text, box, box.bottom, run.state.style, run.is_attached)


def _build_page_transform(page: pypdfium2.PdfPage, angle: int) -> PageTransform:
    cos, sin = round(math.cos(math.radians(angle))), round(math.sin(math.radians(angle)))
    rotation = pypdfium2.PdfMatrix(cos, sin, sin, -cos)
    left, top, right, bottom = rotation.on_rect(*page.get_bbox())
    return PageTransform(rotation.translate(-left, -top), right - left, bottom - top, angle)


class _TextPageReader:
    """Reads character runs from a PDFium text page.

    PDFium calls dominate the run time, so only the first and last character of a word are queried.
    """

    def __init__(self, textpage: pypdfium2.PdfTextPage) -> None:
        self.handle = textpage.raw
        count = textpage.count_chars()
        self.text = textpage.get_text_range(errors="surrogatepass") if count > 0 else ""
        if len(self.text) != count:  # PDFium omitted characters, so the indices do not match
            codes = (raw.FPDFText_GetUnicode(self.handle, index) for index in range(count))
            self.text = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
        self.state_cache: dict[bytes, _TextState] = {}
        self.font_cache: dict[bytes, tuple[str, bool, bool]] = {}
        self.rect, self.matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self.channels = [ctypes.c_uint() for _ in range(4)]
        self.x, self.y = ctypes.c_double(), ctypes.c_double()
        # ctypes converts a pointer argument faster than the value that it points to.
        self.rect_pointer = ctypes.pointer(self.rect)
        self.x_pointer, self.y_pointer = ctypes.pointer(self.x), ctypes.pointer(self.y)
        self.matrix_pointer = ctypes.pointer(self.matrix)
        self.channel_pointers = [ctypes.pointer(channel) for channel in self.channels]

    def iter_runs(self) -> Iterator[_CharacterRun]:
        last_state = None
        for token in _TOKEN.finditer(self.text):
            first, last = token.start(), token.end() - 1
            previous_state, last_state = last_state, self.get_text_state(last)
            # The characters of a text object are contiguous, and share one cached state.
            is_one_object = first == last or last_state is previous_state
            state = last_state if is_one_object else self.get_text_state(first)
            if last_state is state or (
                last_state == state and not _RAISABLE_DIGITS.search(token[0])
            ):
                yield self.build_run(first, last, state, is_attached=False)
                continue
            for state, group in groupby(range(first, last + 1), self.get_text_state):
                indices = list(group)
                yield self.build_run(indices[0], indices[-1], state, is_attached=indices[0] > first)

    def build_run(
        self, first: int, last: int, state: _TextState, is_attached: bool
    ) -> _CharacterRun:
        text = self.text[first : last + 1]
        if text[-1] in "\x02\ufffe\xad":
            text = text[:-1] + "-"
        if not text.isascii():
            # Some fonts map the printed hyphen to U+00AD. A real soft hyphen has no width.
            if (offset := text.find("\xad")) >= 0:
                left, _, right, _ = self.get_bounds(first + offset)
                text = text.replace("\xad", "-") if right - left > 0.5 else text
            # PDFium returns a code point above U+FFFF as a surrogate pair.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        pdfium_calls.get_char_origin(self.handle, first, self.x_pointer, self.y_pointer)
        origin = self.x.value, self.y.value
        first_bounds = self.get_bounds(first)
        last_bounds = first_bounds if first == last else self.get_bounds(last)
        indices = range(first, last + 1)
        return _CharacterRun(text, first_bounds, last_bounds, origin, state, is_attached, indices)

    def get_bounds(self, index: int) -> tuple[float, float, float, float]:
        pdfium_calls.get_char_box(self.handle, index, self.rect_pointer)
        left, top, right, bottom = _RECT_LAYOUT.unpack(self.rect)
        return left, bottom, right, top

    def get_text_state(self, index: int) -> _TextState:
        """Return the state of the character at `index`, cached per PDF text object."""
        text_object = pdfium_calls.get_text_object(self.handle, index)
        key = bytes(text_object)
        if (state := self.state_cache.get(key)) is None:
            state = self.state_cache[key] = self.read_text_state(index, text_object)
        return state

    def read_text_state(self, index: int, text_object: raw.FPDF_PAGEOBJECT) -> _TextState:
        pdfium_calls.get_text_matrix(self.handle, index, self.matrix_pointer)
        a, b, c, d, e, f = _MATRIX_LAYOUT.unpack(self.matrix)
        nominal_size = pdfium_calls.get_font_size(self.handle, index)
        angle = math.degrees(math.atan2(b, a)) + (180 if nominal_size < 0 else 0)
        x_scale = math.hypot(a, b) or 1
        size = abs(nominal_size * (a * d - b * c)) / x_scale
        if size < 2:  # a Type 3 font can define its scale in its glyphs
            size = 1.2 * abs(self.get_bounds(index)[3] - self.get_bounds(index)[1])
        name, is_bold, is_italic = self.get_font_properties(pdfium_calls.get_font(text_object))
        mode = pdfium_calls.get_render_mode(text_object)
        is_bold = is_bold or mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE
        red, green, blue, alpha = self.channels
        pdfium_calls.get_text_color(self.handle, index, *self.channel_pointers)
        color = red.value << 16 | green.value << 8 | blue.value
        if 0 < alpha.value < 255:
            channels = color.to_bytes(3)
            color = int.from_bytes(255 - (255 - value) * alpha.value // 255 for value in channels)
        # Invisible text is an OCR layer with arbitrary fonts. An empty font name marks OCR text.
        if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            name = ""
        return _TextState(
            TextStyle(round(size, 1), is_bold, is_italic, name, color),
            angle=round(angle / 15) * 15 % 360,
            line_offset=round((f * a - e * b) / x_scale),
            is_unmapped=pdfium_calls.has_unicode_map_error(self.handle, index) == 1,
        )

    def get_font_properties(self, font: raw.FPDF_FONT) -> tuple[str, bool, bool]:
        """Return the (name, is_bold, is_italic) of `font`."""
        key = bytes(font)
        if key not in self.font_cache:
            buffer = ctypes.create_string_buffer(256)
            raw.FPDFFont_GetBaseFontName(font, buffer, len(buffer))
            name = buffer.value.decode("latin-1").rpartition("+")[2] or "unnamed"
            # PDFium derives the weight from StemV, which is unreliable, so prefer the font name.
            has_generic_name = re.fullmatch(r"unnamed|\w{0,4}\d+\w*", name)
            is_bold = _BOLD_FONT.search(name) or (
                has_generic_name and raw.FPDFFont_GetWeight(font) >= 600
            )
            is_italic = (
                _ITALIC_FONT.search(name) or max(raw.FPDFFont_GetFlags(font), 0) & _ITALIC_FLAG
            )
            self.font_cache[key] = name, bool(is_bold), bool(is_italic)
        return self.font_cache[key]
