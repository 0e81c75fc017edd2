"""Renders a PDF page as an image in the coordinate system of `Document.marks`."""

import io

lazy import pypdfium2
lazy from PIL import Image

from pipeline.document import Sheet
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.isolated import run_isolated

PICTURE_MEDIA_TYPE = "image/webp"
RENDER_TIMEOUT_SECONDS = 20.0
_MAX_MEMORY_BYTES = 2 * 2**30
_MAX_SIDE_PIXELS = 4_000


def page_picture(
    data: bytes,
    number: int,
    sheet: Sheet,
    width: int = 1200,
    timeout: float = RENDER_TIMEOUT_SECONDS,
) -> bytes:
    """Render the 1-based page `number` upright as WebP. Raise `UnreadableDocument` on failure.

    The image is `width` pixels wide, or narrower if a side would exceed 4,000 pixels.
    """
    arguments = {"data": data, "number": number, "sheet": sheet, "width": width}
    picture = run_isolated(f"{__name__}:_render_page", arguments, timeout, _MAX_MEMORY_BYTES)
    assert isinstance(picture, bytes)
    return picture


def _render_page(data: bytes, number: int, sheet: Sheet, width: int) -> bytes:
    try:
        page = pypdfium2.PdfDocument(data)[number - 1]
    except pypdfium2.PdfiumError as error:
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED, f"has no page {number} that can be shown. Send a fresh copy."
        ) from error
    scale = min(
        width / sheet.width, _MAX_SIDE_PIXELS / max(sheet.width, sheet.height, *page.get_size())
    )
    image = page.render(scale=scale, rev_byteorder=True).to_pil()
    # Apply the same rotation as for OCR, which expands the image to fit a skewed page.
    image = image.rotate(sheet.turn, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    size = max(round(sheet.width * scale), 1), max(round(sheet.height * scale), 1)
    # PDFium rounds each side up. Crop the extra pixel, because resizing would blur the text.
    image = image.crop((0, 0, min(size[0], image.width), min(size[1], image.height)))
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=80, method=0)
    return buffer.getvalue()
