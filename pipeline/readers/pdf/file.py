"""Opens a PDF, enforces its size limits and reads its metadata."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pypdf
import pypdfium2
from pypdf.errors import LimitReachedError
from pypdf.generic import StreamObject

from pipeline.readers.errors import MAX_FILE_BYTES, MAX_PAGES, ReadErrorCause, UnreadableDocument

# pypdf logs a warning for each defect that it repairs. Keep these off stderr.
logging.getLogger("pypdf").addHandler(logging.NullHandler())
logging.getLogger("pypdf").propagate = False

# Content streams are several times larger once decompressed.
MAX_DECOMPRESSED_BYTES = 5 * MAX_FILE_BYTES

# An object that ends without a "stream" keyword. One with a comment, or with a string that has
# escapes or nested parentheses, does not match and is left to pypdf.
_OBJECT_WITHOUT_STREAM = re.compile(
    rb"(?:[^(%se]++|\([^()\\]*+\)|s(?!tream)|(?<!\s)e|e(?!ndobj))*+endobj"
)


@dataclass(frozen=True)
class Bookmark:
    title: str
    level: int  # 1-based
    page: int


@dataclass(frozen=True)
class PdfMetadata:
    title: str = ""
    outline: tuple[Bookmark, ...] = ()


def build_damaged_pdf_error() -> UnreadableDocument:
    return UnreadableDocument(
        ReadErrorCause.DAMAGED,
        "is a damaged PDF. Download or export it again, and send the new copy.",
    )


def open_pdf(data: bytes) -> pypdfium2.PdfDocument:
    """Open `data` with PDFium. Raise `UnreadableDocument` if it is locked, damaged or too long."""
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableDocument(
                ReadErrorCause.PASSWORD, "needs a password. Save a copy without one, and send that."
            ) from error
        raise build_damaged_pdf_error() from error
    if (page_count := len(pdf)) > MAX_PAGES:
        pdf.close()
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"has {page_count:,} pages, over the limit of {MAX_PAGES:,}. "
            "Split it into smaller files.",
        )
    return pdf


@contextmanager
def open_form_environment(pdf: pypdfium2.PdfDocument) -> Iterator[pypdfium2.raw.FPDF_FORMHANDLE]:
    """Yield the handle through which PDFium resolves form fields. It runs no JavaScript.

    `PdfDocument.init_forms` would skip a merged file that has widgets but no /AcroForm.
    """
    callbacks = pypdfium2.raw.FPDF_FORMFILLINFO(version=2)
    form = pypdfium2.raw.FPDFDOC_InitFormFillEnvironment(pdf, callbacks)
    try:
        yield form
    finally:
        pypdfium2.raw.FPDFDOC_ExitFormFillEnvironment(form)


def read_pdf_metadata(data: bytes) -> PdfMetadata:
    """Return the title and outline, or empty values if pypdf cannot parse them.

    Raise `UnreadableDocument` if the streams exceed the decompressed size limits, because PDFium
    would load them into memory.
    """
    title = ""
    outline: tuple[Bookmark, ...] = ()
    # pypdf raises arbitrary exception types on malformed files that viewers can display.
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        if reader.is_encrypted:
            reader.decrypt("")
    except Exception:
        return PdfMetadata()
    _check_decompressed_size(reader, data)
    with suppress(Exception):
        title = str(reader.metadata.title or "") if reader.metadata else ""
    with suppress(Exception):
        outline = tuple(_iter_bookmarks(reader, reader.outline, level=1))
    return PdfMetadata(title, outline)


def _iter_bookmarks(reader: pypdf.PdfReader, entries: list[Any], level: int) -> Iterator[Bookmark]:
    for entry in entries:
        if isinstance(entry, list):
            yield from _iter_bookmarks(reader, entry, level + 1)
        elif (index := reader.get_destination_page_number(entry)) is not None:
            yield Bookmark(str(entry.title), level, index + 1)


def _iter_stream_candidates(reader: pypdf.PdfReader, data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the number and generation of each object in `data` that may be a stream.

    Parsing the other objects, such as the tags of a tagged PDF, is slow in pypdf.
    """
    # Object streams cannot contain streams, so the cross-reference table lists every stream.
    entries = sorted(
        (offset, number, generation)
        for generation, offset_by_number in reader.xref.items()
        for number, offset in offset_by_number.items()
    )
    for (start, number, generation), (end, _, _) in pairwise([*entries, (len(data), 0, 0)]):
        source = data[start:end]
        has_header = source.startswith(b"%d %d obj" % (number, generation))
        if not (has_header and _OBJECT_WITHOUT_STREAM.match(source)):
            yield number, generation


def _check_decompressed_size(reader: pypdf.PdfReader, data: bytes) -> None:
    total_size = 0
    for number, generation in _iter_stream_candidates(reader, data):
        size = _measure_decompressed_size(reader, number, generation)
        total_size += size
        if size > MAX_FILE_BYTES or total_size > MAX_DECOMPRESSED_BYTES:
            raise UnreadableDocument(
                ReadErrorCause.TOO_LARGE,
                f"unpacks to over {MAX_FILE_BYTES // 2**20} MB in one stream, or "
                f"{MAX_DECOMPRESSED_BYTES // 2**20} MB in all. "
                "Split it, or export it again with simpler graphics.",
            )


def _measure_decompressed_size(reader: pypdf.PdfReader, number: int, generation: int) -> int:
    """Return the decompressed size of a stream object.

    Images and attachments count as 0, because text extraction does not decompress them.
    """
    try:
        stream = reader.get_object(pypdf.generic.IndirectObject(number, generation, reader))
        if not isinstance(stream, StreamObject):
            return 0
        if stream.get("/Subtype") == "/Image" or stream.get("/Type") == "/EmbeddedFile":
            return 0
        return len(pypdf.filters.decode_stream_data(stream))
    except LimitReachedError:
        return MAX_FILE_BYTES + 1
    except Exception:
        return 0
