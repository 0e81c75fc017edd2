import pytest

from pipeline.document import BlockKind
from pipeline.readers.pdf.geometry import TextStyle, build_word
from pipeline.readers.pdf.lines import is_bullet
from pipeline.readers.pdf.reader import read_pdf
from tests.pipeline.readers.pdf.accessors import filter_parts, list_items, list_prose_texts
from tests.pipeline.readers.pdf.builders import LEAVE_TEXT, PARKING_TEXT, TRAVEL_TEXT, PdfBuilder


@pytest.mark.parametrize(
    ("marker", "font"),
    [("•", "Helvetica"), ("•", "Symbol"), ("❖", "ZapfDingbats"), ("o", "Courier"), ("-", "Vera")],
)
def test_bullets_in_any_font_start_list_items(marker, font):
    builder = (
        PdfBuilder()
        .add_paragraph(PARKING_TEXT)
        .add_item(marker, LEAVE_TEXT, 90, font)
        .add_item(marker, "a badge", 90, font)
    )
    assert list_items(read_pdf(builder.build())) == [(1, "•", LEAVE_TEXT), (1, "•", "a badge")]


def test_private_use_character_is_a_bullet():
    assert is_bullet(build_word("\uf0b7", 72, 77, 100, TextStyle(11)))


@pytest.mark.parametrize("is_graphic", [True, False])
def test_separately_drawn_bullets_are_attached_to_their_text(is_graphic):
    builder = (
        PdfBuilder()
        .add_lines("Bring these:")
        .move_to(120)
        .add_lines("A passport", "Two photographs", x=100)
    )
    for y in (120, 133.75):
        if is_graphic:
            builder.canvas.circle(88, 792 - y + 3.5, 2, fill=1)
        else:
            builder.draw_string("•", 85, y)
    assert list_items(read_pdf(builder.build())) == [
        (1, "•", "A passport"),
        (1, "•", "Two photographs"),
    ]


def test_indents_determine_the_levels_of_items_and_continuation_paragraphs():
    builder = (
        PdfBuilder()
        .add_item("1.", "Book the trip.")
        .add_item("•", "By train", 96)
        .add_item("•", "By air", 96)
    )
    builder.move_to(builder.y + 8).add_paragraph(TRAVEL_TEXT, x=96, width=444).add_item(
        "2.", "Claim the fare."
    )
    content = read_pdf(builder.move_to(builder.y + 8).add_paragraph(LEAVE_TEXT).build())
    assert [(level, marker) for level, marker, _ in list_items(content)] == [
        (1, "1."),
        (2, "•"),
        (2, "•"),
        (1, "2."),
    ]
    assert [part.level for part in filter_parts(content, BlockKind.PARAGRAPH)] == [1, 0]


@pytest.mark.parametrize(
    ("markers", "levels"),
    [
        ("(a) (1) (i) (ii) (2) (b)", [1, 2, 3, 3, 2, 1]),
        ("(g) (h) (i) (j)", [1, 1, 1, 1]),
        ("(h) (1) (i) (ii) (i)", [1, 2, 3, 3, 1]),
        ("(a)(1) (2) (b)", [2, 2, 1]),
    ],
)
def test_clause_numbers_determine_the_levels_of_unindented_items(markers, levels):
    builder = PdfBuilder()
    for marker in markers.split():
        builder.add_paragraph(f"{marker} {LEAVE_TEXT}")
    expected = zip(levels, markers.split(), strict=True)
    assert list_items(read_pdf(builder.build())) == [
        (level, marker, LEAVE_TEXT) for level, marker in expected
    ]


@pytest.mark.parametrize(
    "wrapped_line", ["(b) of this rule.", "2. Nothing else counts.", "– or not."]
)
def test_wrapped_line_starting_with_a_marker_is_not_an_item(wrapped_line):
    line = (
        "A trip is paid for by the company if it meets each of the conditions set out in paragraph"
    )
    assert list_prose_texts(read_pdf(PdfBuilder().add_lines(line, wrapped_line).build())) == [
        f"{line} {wrapped_line}"
    ]


def test_consecutive_unpunctuated_numbers_form_a_list():
    builder = (
        PdfBuilder()
        .add_item("1", LEAVE_TEXT)
        .add_item("2", TRAVEL_TEXT)
        .add_item("3", PARKING_TEXT)
    )
    assert list_items(read_pdf(builder.build())) == [
        (1, "1.", LEAVE_TEXT),
        (1, "2.", TRAVEL_TEXT),
        (1, "3.", PARKING_TEXT),
    ]


def test_two_column_list_is_read_column_by_column():
    builder = PdfBuilder().add_item("•", "Passport").add_item("•", "Photographs").move_to(100)
    builder.add_item("•", "Tax form", 300).add_item("•", "Contract", 300)
    texts = [text for _, _, text in list_items(read_pdf(builder.build()))]
    assert texts == ["Passport", "Photographs", "Tax form", "Contract"]
