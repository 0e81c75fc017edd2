import random

import pytest
from PIL import Image
from reportlab.platypus import Table

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.pdf.reader import read_pdf
from tests.pipeline.readers.pdf.accessors import (
    list_headings,
    list_items,
    list_prose_texts,
    list_tables,
)
from tests.pipeline.readers.pdf.builders import (
    LEAVE_TEXT,
    PARKING_TEXT,
    TRAVEL_TEXT,
    PdfBuilder,
    concatenate_pdfs,
    corrupt_unicode_map,
    create_image_page,
    render_first_page,
    simulate_scan,
    typeset_pdf,
)

SMALL_PAGE_SIZE = (612, 260)
SAMPLE_PDF = (
    PdfBuilder(SMALL_PAGE_SIZE).add_paragraph(TRAVEL_TEXT).add_paragraph(PARKING_TEXT).build()
)


@pytest.fixture
def missing_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def test_only_the_scanned_page_of_a_mixed_file_is_read_by_ocr():
    first_page, last_page = (
        PdfBuilder().add_paragraph(LEAVE_TEXT).build(),
        PdfBuilder().add_paragraph("Ask if in doubt.").build(),
    )
    content = read_pdf(concatenate_pdfs(first_page, simulate_scan(SAMPLE_PDF), last_page))
    assert list_prose_texts(content) == [LEAVE_TEXT, TRAVEL_TEXT, PARKING_TEXT, "Ask if in doubt."]
    assert [part.page for part in content.parts] == [1, 2, 2, 3]
    assert content.warnings == ("OCR was used for page 2, so some words may be misread.",)


@pytest.mark.slow
@pytest.mark.parametrize("rotation", [2, 90, 180, 270])
def test_rotated_scan_is_deskewed(rotation):
    assert list_prose_texts(read_pdf(simulate_scan(SAMPLE_PDF, rotation))) == [
        TRAVEL_TEXT,
        PARKING_TEXT,
    ]


def test_headings_and_bullets_are_detected_in_a_scan():
    builder = PdfBuilder((612, 300)).add_paragraph(PARKING_TEXT).add_heading("Travel", 17)
    content = read_pdf(
        simulate_scan(builder.add_item("•", TRAVEL_TEXT).add_item("•", "Keep a copy.").build())
    )
    assert list_headings(content) == [(1, "Travel")]
    assert list_items(content) == [(1, "•", TRAVEL_TEXT), (1, "•", "Keep a copy.")]


def test_scanned_table_keeps_its_cells_and_its_white_on_dark_header():
    rows = [["Service", "Leave days"], ["Under two years", "Twenty"], ["Longer", "Thirty"]]
    style = [
        ("GRID", (0, 0), (-1, -1), 0.7, "black"),
        ("BACKGROUND", (0, 0), (-1, 0), "navy"),
        ("TEXTCOLOR", (0, 0), (-1, 0), "white"),
        ("VALIGN", (0, 0), (-1, -1), "MIDDLE"),
    ]
    data = typeset_pdf([Table(rows, [160, 160], 26, style=style)], size=SMALL_PAGE_SIZE)
    assert list_tables(read_pdf(simulate_scan(data))) == [rows]


@pytest.mark.parametrize("shift", [3, -29, 0xE000])
def test_garbled_text_layer_is_read_by_ocr(shift):
    data = (
        PdfBuilder(SMALL_PAGE_SIZE)
        .add_paragraph(TRAVEL_TEXT, font="Vera")
        .add_paragraph(PARKING_TEXT, font="Vera")
        .build()
    )
    content = read_pdf(corrupt_unicode_map(data, shift))
    assert list_prose_texts(content) == [TRAVEL_TEXT, PARKING_TEXT]
    assert len(content.warnings) == 1


def test_text_drawn_as_shapes_is_read_by_ocr():
    image = render_first_page(
        PdfBuilder((300, 130)).add_paragraph("Permits renew in March.", size=16).build()
    )
    builder = PdfBuilder((300, 130))
    builder.canvas.scale(72 / 200, 72 / 200)
    for y in range(image.height):
        for x in range(image.width):
            if image.getpixel((x, y)) < 128:
                builder.canvas.circle(x, image.height - y, 0.7, stroke=0, fill=1)
    assert list_prose_texts(read_pdf(builder.build())) == ["Permits renew in March."]


def test_text_overlay_does_not_prevent_ocr():
    builder = create_image_page(render_first_page(SAMPLE_PDF)).draw_string(
        "Received 4 May", 72, 250, size=8
    )
    assert list_prose_texts(read_pdf(builder.build()))[:2] == [TRAVEL_TEXT, PARKING_TEXT]


@pytest.mark.slow
def test_illegible_scan_yields_a_warning_and_no_text():
    noise = Image.frombytes("L", (150, 100), random.Random(1).randbytes(15_000)).resize((600, 400))
    content = read_pdf(create_image_page(noise).build())
    assert content.parts == ()
    assert content.warnings == ("OCR found no legible text on page 1.",)


def test_hidden_ocr_layer_needs_no_second_ocr(missing_tesseract):
    builder = create_image_page(render_first_page(SAMPLE_PDF))
    hidden = builder.canvas.beginText(72, 160)
    hidden.setTextRenderMode(3)
    hidden.textLine("Travel must be booked.")
    builder.canvas.drawText(hidden)
    content = read_pdf(builder.build())
    assert list_prose_texts(content) == ["Travel must be booked."]
    assert content.warnings == ("OCR was used for page 1, so some words may be misread.",)


def test_blank_pages_need_no_ocr(missing_tesseract):
    blank_scan = create_image_page(Image.new("L", (800, 600), 250)).build()
    content = read_pdf(concatenate_pdfs(PdfBuilder().start_page().build(), blank_scan))
    assert content.parts == ()
    assert content.warnings == ()


def test_another_language_needs_no_ocr(missing_tesseract):
    german = (
        "Beschäftigte dürfen höchstens fünf Urlaubstage ins nächste Kalenderjahr übertragen, "
        "sofern ihre Führungskraft bis Ende November schriftlich zustimmt."
    )
    assert list_prose_texts(read_pdf(PdfBuilder().add_paragraph(german).build())) == [german]


def test_missing_tesseract_error_includes_the_install_command(missing_tesseract):
    with pytest.raises(UnreadableDocument, match="apt install tesseract-ocr") as raised:
        read_pdf(simulate_scan(SAMPLE_PDF))
    assert raised.value.cause is ReadErrorCause.NO_OCR


def test_index_of_identifiers_needs_no_ocr(missing_tesseract):
    names = [f"{verb}_{noun}_v2" for verb in ("get", "set", "list") for noun in ("leave", "permit")]
    content = read_pdf(
        PdfBuilder().add_lines(*(f"{name} {'. ' * 40}12" for name in names * 2)).build()
    )
    assert len(content.parts) == 12
    assert content.warnings == ()
