"""Extracts the words of each page from its text layer, or by OCR if that is missing or garbled."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from statistics import median

import pypdfium2

from pipeline.readers.errors import (
    check_word_count,
)
from pipeline.readers.pdf.file import build_damaged_pdf_error, open_form_environment
from pipeline.readers.pdf.geometry import Box, PdfPage, Word, build_word
from pipeline.readers.pdf.links import read_page_links
from pipeline.readers.pdf.text_layer import read_text_layer

# Lazy because importing SciPy takes about as long as reading a short file.
lazy from pipeline.readers.pdf.ocr import recognize_page, render_page_image

_STOP_WORDS = frozenset(
    {"the", "and", "of", "to", "for", "with", "you", "your"}
    | {"that", "are", "is", "in", "or", "from", "this", "not"}
)
_WORD_SHAPE = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)\d*")
_PUNCTUATION = ".,;:!?()[]\"'“”‘’«»„¿¡"
_MAX_OVERLAY_WORDS = 40
_MIN_OUTLINED_GLYPHS = 8

_WORD_PRECHECK_PAGE_THRESHOLD = 150  # shorter files rarely reach the word limit
_MAX_OCR_THREADS = 8  # each thread holds several page images in memory


def extract_pdf_pages(
    pdf: pypdfium2.PdfDocument, progress: Callable[[int, int], None]
) -> list[PdfPage]:
    """Return the pages in order, omitting any that PDFium cannot load."""
    if len(pdf) > _WORD_PRECHECK_PAGE_THRESHOLD:
        _precheck_word_count(pdf)
    pages: list[PdfPage] = []
    word_count = failed_page_count = 0

    def add_page(page: PdfPage) -> None:
        nonlocal word_count
        word_count += sum(not word.is_attached for word in page.words)
        word_count += sum(len(field.value.split()) for field in page.fields)
        check_word_count(word_count)
        pages.append(_normalize_ocr_font_sizes(page))
        progress(len(pages) + failed_page_count, len(pdf))

    thread_count = min(os.process_cpu_count() or 1, _MAX_OCR_THREADS)
    pending: deque[Future[PdfPage]] = deque()
    with open_form_environment(pdf) as form, ThreadPoolExecutor(thread_count) as pool:
        for index in range(len(pdf)):
            try:
                page = _extract_page(pdf, form, index, pool)
            except pypdfium2.PdfiumError:
                failed_page_count += 1
                continue
            if isinstance(page, PdfPage):
                add_page(page)
            else:
                pending.append(page)
            if len(pending) > thread_count:
                add_page(pending.popleft().result())
        for future in pending:
            add_page(future.result())
    if not pages:
        raise build_damaged_pdf_error()
    return sorted(pages, key=lambda page: page.number)


def _precheck_word_count(pdf: pypdfium2.PdfDocument) -> None:
    """Enforce the word limit on plain text, which extracts about 10 times faster than positions."""
    word_count = 0
    for index in range(len(pdf)):
        with suppress(pypdfium2.PdfiumError), closing(pdf[index]) as page:
            word_count += len(page.get_textpage().get_text_range().split())
        check_word_count(word_count)


def _extract_page(
    pdf: pypdfium2.PdfDocument,
    form: pypdfium2.raw.FPDF_FORMHANDLE,
    index: int,
    pool: ThreadPoolExecutor,
) -> PdfPage | Future[PdfPage]:
    """Return the page from its text layer, or a future if it needs OCR.

    PDFium is not thread-safe, so only Tesseract runs in `pool`.
    """
    pdfium_page = pdf[index]
    try:
        layer = read_text_layer(pdfium_page, form)
        transform = layer.transform
        rotation = (pdfium_page.get_rotation() - transform.angle) % 360
        size = transform.width, transform.height
        page = PdfPage(
            index + 1,
            *size,
            layer.words,
            layer.graphics,
            rotation,
            vertical_words=layer.vertical_words,
            fields=tuple(field for field in layer.fields if field.value),
            blank_fields=tuple(field.box for field in layer.fields if not field.value),
            links=read_page_links(pdfium_page, transform.matrix),
        )
        is_garbled = _is_text_garbled(page.words, layer.unmapped_word_count)
        if not is_garbled and not _is_text_layer_missing(page):
            return page

        page_image = render_page_image(pdfium_page, page.number)
    finally:
        pdfium_page.close()

    def run_ocr() -> PdfPage:
        ocr_page = recognize_page(page_image)
        return _select_page_source(page, ocr_page, is_garbled) if ocr_page else page

    return pool.submit(run_ocr)


def _normalize_ocr_font_sizes(page: PdfPage) -> PdfPage:
    """Snap OCR font sizes that are near the median to it. OCR estimates vary from line to line."""
    estimated_sizes = [word.style.size for word in page.words if not word.style.font]
    if not estimated_sizes:
        return page
    median_size = round(median(estimated_sizes))
    words = []
    for word in page.words:
        if not word.style.font and 0.8 * median_size < word.style.size < 1.22 * median_size:
            style = word.style._replace(size=median_size)
            word = build_word(
                word.text, word.box.left, word.box.right, word.baseline, style, word.is_attached
            )
        words.append(word)
    return replace(page, words=tuple(words))


def _is_text_layer_missing(page: PdfPage) -> bool:
    """Return True if `page` has images or shapes that may be text, but almost no text layer."""
    shape_count = len(page.graphics.curves) + len(page.graphics.dots)
    images = [box for box in page.graphics.images if box.width > 36]
    if not page.words:
        return bool(images) or shape_count >= _MIN_OUTLINED_GLYPHS
    if len(page.words) > _MAX_OVERLAY_WORDS:
        return False
    if any(not word.style.font for word in page.words):  # a hidden OCR layer
        return False
    image_coverage = sum(box.width * box.height for box in images) / (page.width * page.height)
    body_box = Box(0, 0.12 * page.height, page.width, 0.88 * page.height)
    body_word_count = sum(body_box.contains_center(word.box) for word in page.words)
    return (image_coverage > 0.7 and body_word_count <= 10) or (
        body_word_count == 0 and (image_coverage > 0.5 or shape_count > 200)
    )


def _is_text_garbled(words: Sequence[Word], unmapped_word_count: int) -> bool:
    """Return True if `words` are not natural language, as with a wrong ToUnicode map."""
    text = "".join(word.text for word in words if len(word.text) > 1)
    if not text:
        return unmapped_word_count > 0.5 * len(words)
    if not text.isprintable() or "\ufffd" in text:
        invalid_count = sum(
            unicodedata.category(character)[0] == "C" or character == "\ufffd" for character in text
        )
        if invalid_count > 0.15 * len(text):
            return True
    tokens = [word.text.strip(_PUNCTUATION) for word in words]
    if sum(token.lower() in _STOP_WORDS for token in tokens) > 0.06 * len(tokens):
        return False
    if unmapped_word_count > 0.5 * len(words):
        return True
    letters = [character for character in text if character.isalpha()]
    symbols = [character for character in text if character in "!\"#&'*+;<=>?@[\\]^`{|}~%"]
    if len(set(symbols)) > 2 and len(symbols) > max(0.4 * len(text), len(letters)):
        return True
    if len(letters) < 60 or sum(character < "\u0250" for character in letters) < 0.7 * len(letters):
        return False  # too few letters, or a non-Latin script
    unaccented_tokens = [
        _strip_accents(token) for token in tokens if any(character.isalpha() for character in token)
    ]
    parts = [
        part
        for token in unaccented_tokens
        for part in re.split(r"[-'’/._]", token)
        if len(part) > 2
    ]
    well_formed_count = sum(bool(_WORD_SHAPE.fullmatch(part)) for part in parts)
    vowel_count = sum(character in "aeiouy" for character in "".join(parts).lower())
    # In Latin-script languages, about a third or more of the letters are vowels.
    return well_formed_count < 0.5 * len(parts) or vowel_count < 0.26 * sum(map(len, parts))


def _strip_accents(token: str) -> str:
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", token)
        if not unicodedata.combining(character)
    )


def _select_page_source(text_layer_page: PdfPage, ocr_page: PdfPage, is_garbled: bool) -> PdfPage:
    """Return `ocr_page` if it adds enough new words; otherwise the more accurate text layer."""
    text_layer_words = {word.text for word in text_layer_page.words}
    new_word_count = sum(word.text not in text_layer_words for word in ocr_page.words)
    if is_garbled and not ocr_page.words:  # an index or a code list can fail both methods
        alphabetic_count = sum(word.text.isalpha() for word in text_layer_page.words)
        return text_layer_page if alphabetic_count > 10 else ocr_page
    if is_garbled:
        return text_layer_page if new_word_count < 0.5 * len(ocr_page.words) else ocr_page
    has_few_new_words = new_word_count <= max(len(text_layer_page.words), 10)
    return text_layer_page if text_layer_page.words and has_few_new_words else ocr_page
