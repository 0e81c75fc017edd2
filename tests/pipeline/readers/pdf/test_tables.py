import pytest
from reportlab.platypus import Spacer, Table

from pipeline.readers.pdf.reader import read_pdf
from tests.pipeline.readers.pdf.accessors import list_prose_texts, list_tables
from tests.pipeline.readers.pdf.builders import (
    BOLD_FONT,
    LEAVE_TEXT,
    PARKING_TEXT,
    TRAVEL_TEXT,
    PdfBuilder,
    make_flowable_paragraph,
    typeset_pdf,
)

ALL_CELLS = (0, 0), (-1, -1)
TABLE_STYLES = {
    "ruled": [("GRID", *ALL_CELLS, 0.5, "black")],
    "lined": [("LINEBELOW", *ALL_CELLS, 0.5, "black")],
    "shaded": [("ROWBACKGROUNDS", *ALL_CELLS, ["lightgrey", None])],
    "aligned": [],
}
SAMPLE_ROWS = [
    ["Topic", "Days", "Rule"],
    ["Annual leave", "25", LEAVE_TEXT],
    ["Travel", "", TRAVEL_TEXT],
    ["Parking", "30", PARKING_TEXT],
]


def make_flowable_table(rows, widths, style_name, *extra_commands, **options):
    cells = [[make_flowable_paragraph(cell.replace("\n", "<br/>")) for cell in row] for row in rows]
    return Table(
        cells,
        widths,
        style=[("VALIGN", *ALL_CELLS, "TOP"), *TABLE_STYLES[style_name], *extra_commands],
        **options,
    )


def read_between_paragraphs(*flowables):
    return read_pdf(
        typeset_pdf(
            [
                make_flowable_paragraph(PARKING_TEXT),
                *flowables,
                Spacer(0, 16),
                make_flowable_paragraph(LEAVE_TEXT),
            ]
        )
    )


@pytest.mark.parametrize("style_name", TABLE_STYLES)
def test_each_cell_stays_in_its_row_and_column(style_name):
    content = read_between_paragraphs(make_flowable_table(SAMPLE_ROWS, [110, 60, 300], style_name))
    assert list_tables(content) == [SAMPLE_ROWS]
    assert list_prose_texts(content) == [PARKING_TEXT, LEAVE_TEXT]


@pytest.mark.parametrize("style_name", TABLE_STYLES)
def test_faq_table_is_read_as_question_and_answer_rows(style_name):
    rows = [
        ["How many days of annual leave may I carry over into the next year?", LEAVE_TEXT],
        ["How long before a trip do I have to book it, and through whom?", TRAVEL_TEXT],
        ["What does a permit cost for those who park at the office every day?", PARKING_TEXT],
    ]
    assert list_tables(
        read_between_paragraphs(make_flowable_table(rows, [235, 235], style_name))
    ) == [rows]


def test_tab_aligned_table_is_detected_with_its_bold_header():
    rows = [["Service", "Leave days"], ["Under 2 years", "20"], ["2 years or more", "25"]]
    builder = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_heading("Days")
        .add_row(rows[0], [72, 220], BOLD_FONT)
    )
    content = read_pdf(builder.add_row(rows[1], [72, 220]).add_row(rows[2], [72, 220]).build())
    assert list_tables(content) == [rows]
    assert content.parts[-1].header_row_count == 1


@pytest.mark.parametrize("style_name", TABLE_STYLES)
def test_bullets_in_a_cell_stay_in_it(style_name):
    rows = [["Role", "Duties"], ["Warden", "• Checks each floor\n• Counts the staff outside"]]
    rows += [["Porter", "• Opens the gates\n• Meets the fire brigade"]]
    assert list_tables(
        read_between_paragraphs(make_flowable_table(rows, [120, 300], style_name))
    ) == [rows]


def test_cell_that_spans_is_repeated():
    rows = [["Site", "Day", "Opens"], ["Harbour", "Monday", "8 am"], ["", "Friday", "9 am"]]
    content = read_between_paragraphs(
        make_flowable_table(rows, [100] * 3, "ruled", ("SPAN", (0, 1), (0, 2)))
    )
    assert list_tables(content)[0][2] == ["Harbour", "Friday", "9 am"]


def test_numeric_rows_without_horizontal_rules_are_split():
    rows = [["Grade", "Low", "High"], ["Clerk", "20", "24"], ["Porter", "18", "21"]]
    rules = ("BOX", *ALL_CELLS, 0.5, "black"), ("LINEAFTER", *ALL_CELLS, 0.5, "black")
    header_rule = "LINEBELOW", (0, 0), (-1, 0), 0.5, "black"
    content = read_between_paragraphs(
        make_flowable_table(rows, [100] * 3, "aligned", *rules, header_rule)
    )
    assert list_tables(content) == [rows]


@pytest.mark.parametrize("style_name", TABLE_STYLES)
@pytest.mark.parametrize("repeated_row_count", [0, 1])
def test_multi_page_table_is_merged(style_name, repeated_row_count):
    rows = [["Room", "Seats", "Floor"]]
    rows += [
        [f"Room {number}", str(number % 7 + 4), ["East", "West"][number % 2]]
        for number in range(100, 190)
    ]
    content = read_pdf(
        typeset_pdf(
            [make_flowable_table(rows, [120] * 3, style_name, repeatRows=repeated_row_count)]
        )
    )
    assert list_tables(content) == [rows]
    assert content.parts[0].rows[1].page == 1
    assert content.parts[0].rows[-1].page == 3


def test_row_split_by_a_page_break_is_merged():
    rows = [
        ["Topic", "Rule"],
        ["Leave", f"{LEAVE_TEXT} {TRAVEL_TEXT} {PARKING_TEXT}"],
        ["Keys", "Ask for one."],
    ]
    story = [Spacer(0, 590), make_flowable_table(rows, [100, 250], "ruled", splitInRow=1)]
    content = read_pdf(typeset_pdf(story))
    assert list_tables(content) == [rows]
    assert content.pages == 2


def test_bordered_prose_is_not_a_table():
    content = read_between_paragraphs(
        make_flowable_table([[TRAVEL_TEXT], ["Ask if in doubt."]], [400], "ruled")
    )
    assert list_tables(content) == []
    assert list_prose_texts(content)[1:3] == [TRAVEL_TEXT, "Ask if in doubt."]


def test_vertical_column_names_are_read():
    builder = PdfBuilder()
    builder.canvas.grid([72, 200, 240, 280], [700, 620, 600, 580])
    for y, cells in [(186, ["Clerk", "20", "5"]), (206, ["Porter", "18", "7"])]:
        for x, cell in zip([76, 210, 250], cells, strict=True):
            builder.draw_string(cell, x, y)
    builder.draw_string("Grade", 76, 166).canvas.rotate(90)
    builder.canvas.drawString(625, -224, "Leave days")
    builder.canvas.drawString(625, -264, "Sick days")
    assert list_tables(read_pdf(builder.build()))[0][0] == ["Grade", "Leave days", "Sick days"]
