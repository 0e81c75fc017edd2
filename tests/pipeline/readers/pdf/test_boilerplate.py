import pytest

from pipeline.readers.pdf.reader import read_pdf
from tests.pipeline.readers.pdf.accessors import list_headings, list_prose_texts
from tests.pipeline.readers.pdf.builders import LEAVE_TEXT, PARKING_TEXT, TRAVEL_TEXT, PdfBuilder

BODIES = [LEAVE_TEXT, TRAVEL_TEXT, PARKING_TEXT]


@pytest.mark.parametrize("page_count", [2, 3])
@pytest.mark.parametrize("footer", ["{}", "- {} -", "Page {} of 3", "Staff handbook | {}"])
def test_running_headers_and_footers_are_dropped(footer, page_count):
    builder = PdfBuilder()
    for number, body in enumerate(BODIES[:page_count], 1):
        builder.draw_string("Harbour Works", 72, 45).draw_string("Internal", 480, 45).add_paragraph(
            body
        )
        builder.draw_string(footer.format(number), 280, 760).start_page()
    assert [part.text for part in read_pdf(builder.build()).parts] == BODIES[:page_count]


def test_header_that_names_the_chapter_beside_the_page_number_is_dropped():
    builder = PdfBuilder()
    for number, (name, body) in enumerate(zip(["Leave", "Trips", "Cars"], BODIES, strict=True), 41):
        builder.draw_string(name, 72, 45, size=9).draw_string(
            str(number), 530, 45, size=9
        ).add_paragraph(body).start_page()
    assert [part.text for part in read_pdf(builder.build()).parts] == BODIES


def test_page_number_is_removed_from_a_single_page_file():
    assert list_prose_texts(
        read_pdf(
            PdfBuilder().add_paragraph(LEAVE_TEXT).draw_string("Page 1 of 1", 280, 760).build()
        )
    ) == [LEAVE_TEXT]


def test_numbered_headings_at_the_top_of_each_page_are_kept():
    builder = PdfBuilder()
    for number, body in enumerate(BODIES, 1):
        builder.move_to(60).add_heading(f"Lesson {number}").add_paragraph(body).start_page()
    assert list_headings(read_pdf(builder.build())) == [
        (1, f"Lesson {number}") for number in (1, 2, 3)
    ]


def test_sentences_that_differ_only_in_a_number_are_kept():
    texts = [
        f"Room {number} seats twelve people and is booked through reception."
        for number in (1, 2, 3)
    ]
    builder = PdfBuilder()
    for text in texts:
        builder.move_to(60).add_paragraph(text).start_page()
    assert list_prose_texts(read_pdf(builder.build())) == texts


def test_large_running_header_becomes_the_title():
    builder = PdfBuilder()
    for body in BODIES:
        builder.draw_string("Staff handbook", 72, 45, size=16).add_paragraph(body).start_page()
    content = read_pdf(builder.build())
    assert content.title == "Staff handbook"
    assert list_prose_texts(content) == BODIES
