import io

import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageOps
from pypdf.generic import RectangleObject
from reportlab.platypus import Table

from pipeline.readers.isolated import read_isolated
from pipeline.readers.picture import page_picture
from pipeline.readers.read import read_document
from tests.pipeline.readers.pdf.builders import (
    BOLD_FONT,
    LEAVE_TEXT,
    PARKING_TEXT,
    TRAVEL_TEXT,
    PdfBuilder,
    make_flowable_paragraph,
    open_pdf_writer,
    serialize_pdf,
    simulate_scan,
    typeset_pdf,
)

SAMPLE_PDF = PdfBuilder((612, 260)).add_paragraph(TRAVEL_TEXT).add_paragraph(PARKING_TEXT).build()
RULED_TABLE_STYLE = [("GRID", (0, 0), (-1, -1), 0.7, "black"), ("FONT", (0, 0), (-1, 0), BOLD_FONT)]


def extract_marked_text(data):
    """Return each sentence with the (page, text) that PDFium extracts inside each of its boxes."""
    document, pdf = read_document(data, "a.pdf", marked=True), pypdfium2.PdfDocument(data)

    def extract_text_under(mark):
        page = pdf[mark.page - 1]
        width, height = page.get_size()
        center_y = (1 - mark.top - mark.height / 2) * height
        left, right = mark.left * width, (mark.left + mark.width) * width
        text = page.get_textpage().get_text_bounded(left, center_y - 2.5, right, center_y + 1)
        return mark.page, text.strip()

    return [
        (
            sentence.text,
            [extract_text_under(mark) for mark in document.marks if mark.start == sentence.start],
        )
        for block in document.blocks
        for sentence in block.sentences
    ]


def assert_marks_cover_all_text(data):
    document = read_document(data, "a.pdf", marked=True)
    image = Image.open(io.BytesIO(page_picture(data, 1, document.sheets[0], width=800)))
    ink = ImageOps.invert(image.convert("L")).point(lambda value: 255 * (value > 90))
    assert len(document.marks) == 4
    for _, _, left, top, width, height in document.marks:
        left, width = left * ink.width, width * ink.width
        top, height = top * ink.height, height * ink.height
        box = left - 2, top - 2, left + width + 2, top + height + 2
        ink_left, _, ink_right, _ = ink.crop(box).getbbox()
        assert ink_right - ink_left == pytest.approx(width, abs=4)
        ImageDraw.Draw(ink).rectangle(box, fill=0)
    assert ink.getbbox() is None


def test_sentences_on_one_line_get_separate_boxes():
    builder = PdfBuilder().add_lines(
        "Ask first. Permits are renewed by the depart-", "ment each year."
    )
    (_, first), (text, second) = extract_marked_text(builder.build())
    assert first == [(1, "Ask first.")]
    assert text == "Permits are renewed by the department each year."
    assert [marked_text[:14] for _, marked_text in second] == ["Permits are re", "ment each year"]


def test_each_occurrence_of_a_repeated_sentence_gets_its_own_box():
    data = (
        PdfBuilder()
        .add_paragraph("Keep a copy. Send it in. Keep a copy.")
        .add_paragraph("Keep a copy.")
        .build()
    )
    first, _, second, third = read_document(data, "a.pdf", marked=True).marks
    assert first.top == second.top < third.top
    assert first.left == third.left < second.left


def test_headings_and_items_are_marked_without_their_markers():
    builder = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_heading("Travel")
        .add_item("1.", "Book early.")
        .add_item("2.", "Pay.")
    )
    assert extract_marked_text(builder.build())[1:] == [
        (text, [(1, text)]) for text in ("Travel", "Book early.", "Pay.")
    ]


def test_boxes_include_ligatures_and_symbols():
    builder = PdfBuilder().add_lines("§ 5 covers the ﬁnal ﬂight.", font="Vera")
    [(text, [(_, marked_text)])] = extract_marked_text(builder.build())
    assert text == "§ 5 covers the final flight."
    assert marked_text.startswith("§ 5") and marked_text.endswith("ight.")


def test_footnote_reference_does_not_shift_the_next_box():
    data = typeset_pdf(
        [make_flowable_paragraph("Leave is paid.<super>12</super> Ask your manager.")]
    )
    assert extract_marked_text(data)[1] == ("Ask your manager.", [(1, "Ask your manager.")])


def test_boxes_continue_across_columns_and_pages():
    marked_sentences = extract_marked_text(
        typeset_pdf(
            [make_flowable_paragraph(f"{LEAVE_TEXT} {TRAVEL_TEXT} {PARKING_TEXT} " * 3)],
            2,
            (612, 220),
        )
    )
    assert any(marks[0][0] != marks[-1][0] for _, marks in marked_sentences)
    for text, marks in marked_sentences:
        assert " ".join(words for _, words in marks) == text


def test_table_row_boxes_cover_only_its_cells():
    rows = [["Service", "Leave days"], ["Under two years", "20"], ["Longer", "20"]]
    assert extract_marked_text(typeset_pdf([Table(rows, style=RULED_TABLE_STYLE)])) == [
        ("Service: Under two years; Leave days: 20", [(1, "Under two years"), (1, "20")]),
        ("Service: Longer; Leave days: 20", [(1, "Longer"), (1, "20")]),
    ]


def test_long_cell_gets_boxes_for_each_sentence():
    rows = [["Rules", "Team"], [make_flowable_paragraph(f"{TRAVEL_TEXT} {PARKING_TEXT}"), "Office"]]
    lead_in, *cell_sentences = extract_marked_text(
        typeset_pdf([Table(rows, (300, 100), style=RULED_TABLE_STYLE)])
    )
    assert lead_in == ("Team: Office; Rules:", [(1, "Office")])
    assert [" ".join(words for _, words in marks) for _, marks in cell_sentences] == [
        TRAVEL_TEXT,
        PARKING_TEXT,
    ]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_boxes_match_the_image_of_a_cropped_and_rotated_page(rotation):
    writer = open_pdf_writer(SAMPLE_PDF)
    writer.pages[0].rotate(rotation).cropbox = RectangleObject((50, 30, 590, 200))
    assert_marks_cover_all_text(serialize_pdf(writer))


@pytest.mark.slow
@pytest.mark.parametrize("rotation", [3, 88])
def test_boxes_match_the_image_of_a_skewed_scan(rotation):
    assert_marks_cover_all_text(simulate_scan(SAMPLE_PDF, rotation))


def test_marks_are_opt_in_and_do_not_change_the_text():
    unmarked_document, marked_document = (
        read_isolated(SAMPLE_PDF, "a.pdf"),
        read_isolated(SAMPLE_PDF, "a.pdf", marked=True),
    )
    assert unmarked_document.marks == ()
    assert unmarked_document.sheets == ()
    assert marked_document.marks and marked_document.sheets == ((612, 260, 0),)
    assert marked_document.text == unmarked_document.text
    assert marked_document.blocks == unmarked_document.blocks


def test_other_formats_have_no_marks():
    document = read_document(LEAVE_TEXT.encode(), "a.txt", marked=True)
    assert document.marks == ()
    assert document.sheets == ()


def test_page_that_does_not_load_still_has_a_sheet():
    data = (
        PdfBuilder((500, 700)).add_paragraph(LEAVE_TEXT).build().replace(b"/Count 1", b"/Count 2")
    )
    document = read_document(data, "a.pdf", marked=True)
    assert document.warnings == ("The file is damaged, and page 2 could not be read.",)
    assert document.sheets == ((500, 700, 0), (612, 792, 0))
