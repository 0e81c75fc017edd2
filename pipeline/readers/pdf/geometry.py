"""Value types for a PDF page. Coordinates are points from the top left of the upright page."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

TICKED_BOX = "☒"
UNTICKED_BOX = "☐"
CHECKBOX_GLYPHS = frozenset({"☑", TICKED_BOX, UNTICKED_BOX})


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def center_x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def center_y(self) -> float:
        return (self.top + self.bottom) / 2

    def contains_center(self, other: Box) -> bool:
        """Return True if the center of `other` lies inside this box."""
        left, top, right, bottom = other
        return (
            self.top <= (top + bottom) / 2 <= self.bottom
            and self.left <= (left + right) / 2 <= self.right
        )

    def measure_x_overlap(self, other: Box) -> float:
        """Return the width of the horizontal overlap with `other`, negative if there is a gap."""
        return min(self.right, other.right) - max(self.left, other.left)


def merge_boxes(boxes: Iterable[Box]) -> Box:
    """Return the smallest box that contains all `boxes`."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


class TextStyle(NamedTuple):
    size: float
    is_bold: bool = False
    is_italic: bool = False
    font: str = ""  # empty for OCR text
    color: int = 0  # 0xRRGGBB; a translucent color is blended with white


class Word(NamedTuple):
    """A word, or a segment of one with a different style, such as a footnote reference."""

    text: str
    box: Box
    baseline: float
    style: TextStyle
    is_attached: bool = False  # no space separates it from the previous word
    is_struck: bool = False  # struck-out text takes part in layout analysis, but is not output
    is_field_value: bool = False  # the whole value of a form field; `box` spans the field


def build_word(
    text: str,
    left: float,
    right: float,
    baseline: float,
    style: TextStyle,
    is_attached: bool = False,
) -> Word:
    # Derive the height from the font size, because declared font metrics vary too much.
    bounds = left, baseline - 0.75 * style.size, right, baseline + 0.2 * style.size
    # This runs for every word, and `tuple.__new__` is twice as fast as a NamedTuple's constructor.
    box = tuple.__new__(Box, bounds)
    return tuple.__new__(Word, (text, box, baseline, style, is_attached, False, False))


@dataclass(frozen=True)
class PageGraphics:
    rules: tuple[Box, ...] = ()  # horizontal and vertical lines
    fills: tuple[Box, ...] = ()  # filled rectangles
    dots: tuple[Box, ...] = ()  # bullet-sized shapes
    curves: tuple[Box, ...] = ()  # all other shapes
    images: tuple[Box, ...] = ()
    # The remaining fields index shapes by their possible role, and overlap the fields above.
    bars: tuple[Box, ...] = ()  # visible horizontal lines: strikethroughs and fraction bars
    squares: tuple[Box, ...] = ()  # checkbox-sized squares
    empty_squares: tuple[Box, ...] = ()  # the `squares` that are only an outline
    ticks: tuple[Box, ...] = ()  # other checkbox-sized shapes with a diagonal or a curve
    triangles: tuple[Box, ...] = ()  # arrowhead-sized triangles
    pictures: tuple[Box, ...] = ()  # wide images that are not tagged as decorative


class FormField(NamedTuple):
    box: Box
    value: str  # `TICKED_BOX` or `UNTICKED_BOX` for a checkbox or radio button


class PdfLink(NamedTuple):
    box: Box
    url: str


@dataclass(frozen=True)
class PdfPage:
    number: int  # 1-based
    width: float
    height: float
    words: tuple[Word, ...] = ()
    graphics: PageGraphics = PageGraphics()
    rotation: float = 0  # degrees anticlockwise that make the displayed page upright
    used_ocr: bool = False
    vertical_words: tuple[Word, ...] = ()  # perpendicular to `words`
    fields: tuple[FormField, ...] = ()
    blank_fields: tuple[Box, ...] = ()  # form fields that display no value
    links: tuple[PdfLink, ...] = ()
