import io

import pytest
from PIL import Image

from pipeline.document import Sheet
from pipeline.readers.errors import UnreadableDocument
from pipeline.readers.picture import PICTURE_MEDIA_TYPE, page_picture
from tests.pipeline.readers.pdf.builders import LEAVE_TEXT, PdfBuilder, encrypt_pdf

LETTER_SHEET = Sheet(612, 792, 0)
PDF = PdfBuilder().add_paragraph(LEAVE_TEXT).build()


def render_image(*arguments):
    return Image.open(io.BytesIO(page_picture(*arguments)))


def test_pdf_with_only_an_owner_password_is_rendered():
    image = render_image(encrypt_pdf(PDF, ""), 1, LETTER_SHEET)
    assert image.get_format_mimetype() == PICTURE_MEDIA_TYPE
    assert image.size == (1200, 1553)
    assert image.convert("L").getextrema()[0] < 50


@pytest.mark.parametrize(
    ("page_size", "expected_size"), [((3, 14400), (1, 4000)), ((14400, 3), (1200, 1))]
)
def test_image_size_is_bounded_for_extreme_aspect_ratios(page_size, expected_size):
    assert (
        render_image(PdfBuilder(page_size).start_page().build(), 1, Sheet(*page_size, 0)).size
        == expected_size
    )


@pytest.mark.parametrize(
    ("data", "number"),
    [(PDF, 0), (PDF, 2), (b"%PDF-1.7\nno more", 1)],
    ids=["zero", "past", "damaged"],
)
def test_missing_page_raises_unreadable_document(data, number):
    with pytest.raises(UnreadableDocument, match=f"no page {number}"):
        page_picture(data, number, LETTER_SHEET)


def test_rendering_timeout_raises_unreadable_document():
    with pytest.raises(UnreadableDocument, match="given up"):
        page_picture(PDF, 1, LETTER_SHEET, timeout=0.001)
