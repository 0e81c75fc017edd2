import pytest
from reportlab.lib.enums import TA_JUSTIFY, TA_LEFT

from pipeline.readers.pdf.extraction import extract_pdf_pages
from pipeline.readers.pdf.file import open_pdf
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
    make_flowable_paragraph,
    open_pdf_writer,
    serialize_pdf,
    typeset_pdf,
)


@pytest.mark.parametrize("alignment", [TA_LEFT, TA_JUSTIFY])
@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_paragraph_order_is_independent_of_columns_and_alignment(column_count, alignment):
    rules = [LEAVE_TEXT, TRAVEL_TEXT, PARKING_TEXT]
    texts = [
        f"{rules[index % 3][:-1]}, as rule {index * index + 7} of the handbook says."
        for index in range(40)
    ]
    story = [make_flowable_paragraph(text, alignment=alignment) for text in texts]
    assert list_prose_texts(read_pdf(typeset_pdf(story, column_count))) == texts


def test_full_width_heading_separates_upper_and_lower_columns():
    closing = "Questions about any of these rules go to the personnel office on the second floor."
    heading = "Rules for those who come to the office by car or by bicycle"
    builder = (
        PdfBuilder()
        .add_paragraph(TRAVEL_TEXT, 320, 220)
        .move_to(100)
        .add_paragraph(LEAVE_TEXT, 72, 220)
    )
    builder.move_to(220).add_heading(heading).move_to(250).add_paragraph(
        PARKING_TEXT, 72, 220
    ).move_to(250).add_paragraph(closing, 320, 220)
    content = read_pdf(builder.build())
    assert list_prose_texts(content) == [LEAVE_TEXT, TRAVEL_TEXT, heading, PARKING_TEXT, closing]
    assert list_tables(content) == []


def test_columns_that_the_file_draws_row_by_row_are_read_column_by_column():
    left = ["Visitors sign the book at the front", "desk and wear a badge for as long"]
    left += ["as they stay inside the building."]
    right = ["Deliveries go to the door at the", "back, which is open from seven in"]
    right += ["the morning until about noon."]
    builder = PdfBuilder()
    for index, (left_line, right_line) in enumerate(zip(left, right, strict=True)):
        builder.draw_string(left_line, 72, 100 + 14 * index).draw_string(
            right_line, 260, 100 + 14 * index
        )
    assert list_prose_texts(read_pdf(builder.build())) == [" ".join(left), " ".join(right)]


def test_sidebar_is_not_interleaved_with_body_text():
    tip = "Tip: ask early, since the summer weeks are taken by the spring."
    builder = (
        PdfBuilder()
        .add_paragraph(f"{LEAVE_TEXT} {TRAVEL_TEXT}", width=300)
        .move_to(114)
        .add_paragraph(tip, 410, 130, size=10)
    )
    builder.canvas.rect(400, 792 - 160, 150, 60)
    assert list_prose_texts(read_pdf(builder.build())) == [f"{LEAVE_TEXT} {TRAVEL_TEXT}", tip]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_page_reads_as_the_upright_one(degrees):
    upright = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_heading("Travel")
        .add_paragraph(TRAVEL_TEXT)
        .build()
    )
    rotated_page, rotated_content = open_pdf_writer(upright), open_pdf_writer(upright)
    rotated_page.pages[0].rotate(degrees)
    rotated_content.pages[0].rotate(degrees).transfer_rotation_to_content()
    for data in (serialize_pdf(rotated_page), serialize_pdf(rotated_content)):
        assert read_pdf(data).parts == read_pdf(upright).parts


def test_off_page_text_margin_labels_and_watermarks_are_dropped():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT).draw_string("job 4471 plate 2", 72, 820)
    builder.canvas.rotate(45)
    builder.draw_string("DRAFT", 400, 600, size=60)
    builder.canvas.rotate(45)
    builder.canvas.setFont("Helvetica", 6)
    builder.canvas.drawString(600, -20, "proof for the night shift")
    assert [part.text for part in read_pdf(builder.build()).parts] == [LEAVE_TEXT]


def test_text_that_is_drawn_twice_is_read_once():
    builder = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_paragraph(TRAVEL_TEXT)
        .move_to(100.3)
        .add_paragraph(LEAVE_TEXT, x=72.3)
    )
    assert list_prose_texts(read_pdf(builder.build())) == [LEAVE_TEXT, TRAVEL_TEXT]


def test_repeated_slide_title_is_emitted_once():
    slides = [("Badges", "Wear it at all times"), ("Badges", "Report a loss"), ("Keys", "Sign")]
    builder = PdfBuilder(size=(720, 540))
    for title, bullet_text in slides:
        builder.draw_string(title, 50, 60, size=32).draw_string(
            bullet_text, 80, 160, size=22
        ).draw_string("•", 50, 160, size=22)
        builder.start_page()
    content = read_pdf(builder.build())
    assert list_headings(content) == [(1, "Badges"), (1, "Keys")]
    assert list_items(content) == [(1, "•", bullet_text) for _, bullet_text in slides]


def test_page_extraction_returns_words_with_boxes():
    (page,) = extract_pdf_pages(
        open_pdf(PdfBuilder().draw_string("Front desk", 72, 100).build()), lambda *_: None
    )
    assert [word.text for word in page.words] == ["Front", "desk"]
    assert page.words[0].box == pytest.approx((72, 92, 98, 102), abs=1)


def test_skipped_vertical_text_produces_a_warning():
    builder = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_paragraph(TRAVEL_TEXT)
        .add_paragraph(PARKING_TEXT)
    )
    builder.canvas.rotate(90)
    content = read_pdf(
        builder.move_to(900).add_paragraph(f"{LEAVE_TEXT} {TRAVEL_TEXT}", width=300).build()
    )
    assert list_prose_texts(content) == [LEAVE_TEXT, TRAVEL_TEXT, PARKING_TEXT]
    assert "sideways on page 1" in content.warnings[0]
