"""Recognizes the text of a PDF page: renders it, deskews it, removes graphics, runs Tesseract."""

import math
import os
import re
from dataclasses import dataclass
from statistics import median
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytesseract
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.pdf.geometry import Box, PageGraphics, PdfPage, TextStyle, Word, build_word

_TARGET_DPI = 300
_MIN_DPI = 100
_MAX_PIXELS = 25_000_000
_MAX_SIDE_PIXELS = 32_000  # Tesseract's coordinates are 16-bit
_MAX_EMBEDDED_IMAGE_PIXELS = 200_000_000  # A3 at 1,000 dpi
_MIN_WORD_CONFIDENCE = 70  # Tesseract confidence, from 0 to 100
_MIN_LINE_CONFIDENCE = 55
_MIN_HIGH_CONFIDENCE_WORDS = 5

type InkMask = NDArray[np.bool_]
type GrayscalePixels = NDArray[np.uint8]

_INK_THRESHOLD = 160  # gray level, from 0 to 255
_FAINT_INK_THRESHOLD = 190
_MIN_RULE_LENGTH = 40  # points; longer than any stroke of a letter in a heading


@dataclass(frozen=True)
class PageImage:
    image: Image.Image
    scale: float  # pixels per point
    page_number: int


@dataclass(frozen=True)
class _OcrWord:
    text: str
    bounds: tuple[int, ...]  # left, top, right and bottom, in pixels
    confidence: float


@dataclass(frozen=True)
class _OcrLine:
    words: list[_OcrWord]
    baseline: float
    height: float

    @property
    def confidence(self) -> float:
        character_count = sum(len(word.text) for word in self.words)
        return sum(word.confidence * len(word.text) for word in self.words) / character_count


def render_page_image(page: pypdfium2.PdfPage, page_number: int) -> PageImage:
    """Render `page` in grayscale for OCR. Raise `UnreadableDocument` if it is too large."""
    width, height = page.get_size()
    scale = min(
        _TARGET_DPI / 72,
        math.sqrt(_MAX_PIXELS / (width * height)),
        _MAX_SIDE_PIXELS / max(width, height),
    )
    images = page.get_objects(filter=[pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    pixel_counts = [math.prod(image.get_px_size()) for image in images]
    # Some scanners write one point per pixel, so a huge page can hold a normal-sized image.
    has_enough_resolution = scale >= _MIN_DPI / 72 or (scale >= 0.5 and pixel_counts)
    if not has_enough_resolution or sum(pixel_counts) > _MAX_EMBEDDED_IMAGE_PIXELS:
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"has a page ({page_number}) that is too large to read by OCR. "
            "Export it at an ordinary paper size and 300 dpi.",
        )
    bitmap = page.render(scale=scale, grayscale=True)
    return PageImage(bitmap.to_pil().convert("L"), scale, page_number)


def recognize_page(page_image: PageImage) -> PdfPage | None:
    """Run OCR on `page_image`, trying each likely rotation until the text is legible.

    Return None for a blank page, and a page without words if nothing is legible.
    """
    if is_blank_image(page_image.image):
        return None
    attempts = []
    for rotation in estimate_rotations(page_image.image):
        image = page_image.image.rotate(
            rotation, Image.Resampling.BILINEAR, expand=True, fillcolor=255
        )
        image, graphics = extract_image_graphics(image, page_image.scale)
        lines = _run_tesseract(image, page_image.scale)
        character_count = sum(len(word.text) for line in lines for word in line.words)
        legible_lines = [line for line in lines if _is_legible(line)]
        confident_count = sum(
            len(word.text)
            for line in legible_lines
            for word in line.words
            if word.confidence >= _MIN_WORD_CONFIDENCE
        )
        # Upside-down text yields short tokens, some with high confidence, so require long words.
        is_upright = (
            sum(_is_high_confidence(word) for line in lines for word in line.words)
            >= _MIN_HIGH_CONFIDENCE_WORDS
        )
        is_upright = is_upright and not any(_is_vertical(line) for line in lines[: len(lines) // 2])
        has_text = legible_lines and (is_upright or confident_count > 0.3 * character_count)
        words = (
            _convert_ocr_words(legible_lines, binarize_image(image), page_image.scale)
            if has_text
            else ()
        )
        width, height = (side / page_image.scale for side in image.size)
        page = PdfPage(
            page_image.page_number, width, height, words, graphics, rotation, used_ocr=True
        )
        if is_upright or confident_count >= 0.6 * character_count:
            return page
        attempts.append((confident_count, page))
    return max(attempts, key=lambda attempt: attempt[0])[1]


def _is_high_confidence(word: _OcrWord) -> bool:
    return word.confidence >= 93 and len(word.text) >= 6 and word.text.isalpha()


def _is_legible(line: _OcrLine) -> bool:
    text = "".join(word.text for word in line.words)
    min_confidence = _MIN_LINE_CONFIDENCE if len(text) > 12 else 80
    return line.confidence >= min_confidence and not _is_vertical(line)


def _is_vertical(line: _OcrLine) -> bool:
    return math.isnan(line.baseline)


def _run_tesseract(image: Image.Image, scale: float) -> list[_OcrLine]:
    # Pages are processed in parallel, and Tesseract's OpenMP threads would contend for the cores.
    os.environ["OMP_THREAD_LIMIT"] = "1"
    image.format = "PPM"  # avoids PNG compression in pytesseract
    try:
        hocr = pytesseract.image_to_pdf_or_hocr(
            image, extension="hocr", lang="eng", config=f"--dpi {round(scale * 72)}"
        )
    except (pytesseract.TesseractNotFoundError, pytesseract.TesseractError) as error:
        is_missing = isinstance(error, pytesseract.TesseractNotFoundError)
        state = "is not installed" if is_missing else "failed or lacks its English data"
        raise UnreadableDocument(
            ReadErrorCause.NO_OCR,
            f"has pages that need OCR, and Tesseract {state}. "
            "Run `sudo apt install tesseract-ocr` or `brew install tesseract`.",
        ) from error
    lines = []
    for line in ElementTree.fromstring(hocr).iterfind(".//*[@class='ocr_par']/*"):
        words = []
        for word in line:
            if text := "".join(word.itertext()).strip():
                properties = _parse_hocr_properties(word)
                words.append(
                    _OcrWord(text, tuple(map(int, properties["bbox"])), properties["x_wconf"][0])
                )
        if words:
            properties = _parse_hocr_properties(line)
            left, _, right, bottom = properties["bbox"]
            slope, offset = properties.get("baseline", (0, math.nan))
            baseline = bottom + offset + slope * (right - left) / 2
            lines.append(_OcrLine(words, baseline, properties["x_size"][0]))
    return lines


def _parse_hocr_properties(element: ElementTree.Element) -> dict[str, list[float]]:
    fields = (field.split() for field in element.attrib["title"].split(";"))
    return {name: [float(value) for value in values] for name, *values in fields}


def _convert_ocr_words(lines: list[_OcrLine], ink: InkMask, scale: float) -> tuple[Word, ...]:
    def measure_stroke(word: _OcrWord) -> float:
        left, top, right, bottom = word.bounds
        return estimate_stroke_width(ink[top:bottom, left:right])

    median_stroke = median(measure_stroke(word) for line in lines for word in line.words)
    words = []
    for line in lines:
        is_bold = median(map(measure_stroke, line.words)) > 1.25 * median_stroke
        style = TextStyle(round(line.height / scale / 0.92, 1), is_bold)
        for index, word in enumerate(line.words):
            left, right = word.bounds[0] / scale, word.bounds[2] / scale
            if (
                text := "•"
                if index == 0 and _starts_with_misread_bullet(line)
                else _correct_ocr_errors(word)
            ):
                words.append(build_word(text, left, right, line.baseline / scale, style))
    return tuple(words)


def _starts_with_misread_bullet(line: _OcrLine) -> bool:
    """Return True if the first word is Tesseract's typical misreading of a bullet."""
    return len(line.words) > 1 and line.words[0].text in ("e", "¢", "«", "°", "®", "©", "=")


def _correct_ocr_errors(word: _OcrWord) -> str:
    """Return the text of `word` with "I", "l", "|" and "{" confusions fixed, or "" for noise."""
    if word.text == "|" and word.confidence >= _MIN_WORD_CONFIDENCE:
        return "I"
    if word.confidence < 50 and not re.search(r"[^\W_]", word.text):
        return ""
    text = re.sub(r"(?<=[a-z])[!|](?=[a-z])", "l", word.text)
    text = re.sub(r"^\{(?=[^\W_][^}]*$)", "(", text)
    return re.sub(r"(?<=[A-Z])l(?=[A-Z]+s?\b)", "I", text)


def binarize_image(image: Image.Image) -> InkMask:
    return np.asarray(image) < _INK_THRESHOLD


def is_blank_image(image: Image.Image) -> bool:
    pixels = np.asarray(image.reduce(2))
    return int(np.count_nonzero(np.abs(pixels - np.median(pixels)) > 40)) < 30


def estimate_rotations(image: Image.Image) -> list[float]:
    """Return the rotations in degrees that could make the text upright, most likely first."""
    ink = binarize_image(image.reduce(3))
    # Use edge pixels only, so that solid areas do not dominate the score.
    ys, xs = np.nonzero((ink[1:, 1:] != ink[:-1, 1:]) | (ink[1:, 1:] != ink[1:, :-1]))
    if not len(ys):
        return [0, 180, 90, 270]
    (horizontal_score, skew), (vertical_score, vertical_skew) = (
        _estimate_skew(xs, ys),
        _estimate_skew(ys, xs.max() - xs),
    )
    rotations = [skew, skew + 180, vertical_skew + 90, vertical_skew + 270]
    if horizontal_score > 5 * vertical_score:
        return rotations[:2]
    return rotations if 1.5 * horizontal_score >= vertical_score else rotations[2:] + rotations[:2]


def _estimate_skew(xs: NDArray[np.intp], ys: NDArray[np.intp]) -> tuple[float, float]:
    """Return the best projection-profile score for the points, and its skew angle in degrees."""

    def score_projection(degrees: float) -> float:
        rows = np.round(ys - xs * np.tan(np.radians(degrees))).astype(int)
        profile = np.bincount(rows - rows.min()).astype(float)
        return float(np.sum((profile[3:] - profile[:-3]) ** 2))

    skew = max(sorted((step / 5 for step in range(-25, 26)), key=abs), key=score_projection)
    return score_projection(skew), skew


def extract_image_graphics(image: Image.Image, scale: float) -> tuple[Image.Image, PageGraphics]:
    """Return `image` reduced to dark text on white, and the graphics that were removed.

    Tesseract misreads bullets and rules as letters, and skips light text on a dark background.
    """
    pixels = np.array(image)
    fills = _invert_dark_fills(pixels, scale)
    rules, rule_mask = _detect_rules(pixels < _FAINT_INK_THRESHOLD, scale)
    pixels[rule_mask] = 255
    dots = _erase_bullets(pixels, scale)
    return Image.fromarray(pixels), PageGraphics(rules=rules, fills=fills, dots=dots)


def _convert_slices_to_box(ys: slice, xs: slice, scale: float) -> Box:
    return Box(xs.start / scale, ys.start / scale, xs.stop / scale, ys.stop / scale)


def _pad_slice(span: slice, pixels: float) -> slice:
    return slice(max(span.start - round(pixels), 0), span.stop + round(pixels))


def _invert_dark_fills(pixels: GrayscalePixels, scale: float) -> tuple[Box, ...]:
    step = max(round(scale), 1)
    dark = pixels[::step, ::step] < _INK_THRESHOLD
    # Fill the letter holes, then apply a morphological opening to keep only large dark areas.
    solid = ndimage.binary_fill_holes(dark) & (ndimage.uniform_filter(dark * 1.0, (9, 25)) > 0.5)
    solid = ndimage.maximum_filter(ndimage.minimum_filter(solid, (11, 35)), (11, 35))
    fills = []
    for ys, xs in ndimage.find_objects(ndimage.label(solid)[0]):
        if dark[ys, xs].mean() < 0.7:
            continue
        ys, xs = (_pad_slice(slice(span.start * step, span.stop * step), step) for span in (ys, xs))
        area = pixels[ys, xs]
        background = float(np.median(area))
        inverted = np.clip(255 - (area - background - 25) * 255 / (230 - background), 0, 255)
        # Inversion also darkens the paper around the fill. Reset the regions that touch the border.
        labels = ndimage.label(inverted < 250)[0]
        border_labels = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        inverted[np.isin(labels, border_labels)] = 255
        pixels[ys, xs] = inverted
        fills.append(_convert_slices_to_box(ys, xs, scale))
    return tuple(fills)


def _erase_bullets(pixels: GrayscalePixels, scale: float) -> tuple[Box, ...]:
    """Erase bullets from `pixels` in place and return their boxes.

    A bullet is a solid blob that, unlike a period, is surrounded by whitespace.
    """
    ink = pixels < _INK_THRESHOLD
    dots = []
    for ys, xs in ndimage.find_objects(ndimage.label(ink)[0]):
        box = _convert_slices_to_box(ys, xs, scale)
        if not 2.2 < box.height < 8 or not 0.75 < box.width / box.height < 1.33:
            continue
        blob = ink[ys, xs]
        inset = max(blob.shape) // 4
        surroundings = _pad_slice(ys, 2 * scale), _pad_slice(xs, 3.5 * scale)
        is_solid = blob.mean() > 0.68 and blob[inset:-inset, inset:-inset].all()
        if is_solid and ink[surroundings].sum() < 1.1 * blob.sum():
            pixels[surroundings] = 255
            dots.append(box)
    return tuple(dots)


def _detect_rules(ink: InkMask, scale: float) -> tuple[tuple[Box, ...], InkMask]:
    """Return the boxes of the rules in points, and a mask of the pixels that they cover."""
    rules = []
    rule_mask = np.zeros_like(ink)
    min_length = int(_MIN_RULE_LENGTH * scale) | 1
    for axis in (0, 1):
        # Dilate first, because a scanned rule can deviate by a pixel.
        dilated = ndimage.maximum_filter1d(ink, 3, axis=1 - axis)
        long_runs = ndimage.minimum_filter1d(dilated, min_length, axis=axis, mode="constant")
        long_runs = ndimage.maximum_filter1d(long_runs, min_length, axis=axis)
        for ys, xs in ndimage.find_objects(ndimage.label(long_runs)[0]):
            box = _convert_slices_to_box(ys, xs, scale)
            # Require a thin line: touching letters also form a bar, but as thick as the text
            # height.
            if long_runs[ys, xs].sum() / scale**2 < 3 * max(box.width, box.height) and (
                min(box.width, box.height) < 6
            ):
                rules.append(box)
                rule_mask[ys, xs] |= long_runs[ys, xs]
    return tuple(rules), rule_mask


def estimate_stroke_width(ink: InkMask) -> float:
    """Return the mean stroke width in pixels: ink area divided by half of its perimeter."""
    perimeter = np.count_nonzero(ink[1:] != ink[:-1]) + np.count_nonzero(ink[:, 1:] != ink[:, :-1])
    return float(2 * np.count_nonzero(ink) / max(int(perimeter), 1))
