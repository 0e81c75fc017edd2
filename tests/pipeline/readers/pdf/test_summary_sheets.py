"""Layouts of benefit summaries and invoices: large values, and vertically centered cells."""

from pipeline.readers.read import read_document
from tests.pipeline.readers.builders import format_outline
from tests.pipeline.readers.pdf.builders import BOLD_FONT, LEAVE_TEXT, TRAVEL_TEXT, PdfBuilder


def draw_rules(builder, ys):
    for y in ys:
        builder.canvas.line(72, builder.height - y, 540, builder.height - y)


def draw_key_value_rows(builder, rows, top, value_size=15):
    draw_rules(builder, range(top, top + 27 * len(rows) + 1, 27))
    for index, (key, value) in enumerate(rows):
        builder.draw_string(key, 80, top + 27 * index + 17, 9, BOLD_FONT)
        builder.draw_string(value, 370, top + 27 * index + 19, value_size)
    return builder


def read_outline(builder):
    return format_outline(read_document(builder.build(), "summary.pdf"))


def test_values_in_large_type_are_cells_and_not_headings():
    rows = [("Eye test", "$10"), ("Frames", "$70"), ("Lenses", "$30")]
    builder = draw_key_value_rows(PdfBuilder().add_paragraph(LEAVE_TEXT, size=9), rows, 200)
    assert read_outline(builder)[1:] == ["| Eye test: $10", "| Frames: $70", "| Lenses: $30"]


def test_a_row_with_a_bold_key_and_a_word_value_is_not_a_header_above_amounts():
    rows = [("Coating", "Included"), ("Frames", "$70"), ("Lenses", "$30")]
    builder = draw_key_value_rows(PdfBuilder().add_paragraph(LEAVE_TEXT, size=9), rows, 200, 9)
    assert read_outline(builder)[1:] == ["| Coating: Included", "| Frames: $70", "| Lenses: $30"]


def test_a_last_row_whose_cells_share_no_baseline_stays_in_the_table():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT, size=9)
    draw_key_value_rows(builder, [("Eye test", "$10"), ("Lenses", "$30")], 200, 9)
    draw_rules(builder, [290])
    builder.draw_string("$150, and a discount on any", 370, 269, 9)
    builder.draw_string("Frames", 80, 275, 9, BOLD_FONT).draw_string("higher amount", 370, 281, 9)
    assert read_outline(builder)[-1] == "| Frames: $150, and a discount on any higher amount"


def test_a_label_beside_the_top_of_a_large_value_is_not_lost():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT, size=9)
    for index, label in enumerate(["At home", "Abroad", "At sea"]):
        y = 200 + 40 * index
        builder.draw_string(label, 80, y, 9).draw_string("Each year", 80, y + 10, 9)
        builder.draw_string(f"${index + 1},500", 370, y + 9, 18)
    assert "At home" in " ".join(read_outline(builder))


def test_one_vertical_rule_across_ruled_rows_makes_a_table():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT, size=9)
    draw_rules(builder, range(200, 297, 32))
    builder.canvas.line(300, builder.height - 200, 300, builder.height - 296)
    for index, cause in enumerate(["an accident", "an illness", "an operation"]):
        y = 213 + 32 * index
        builder.draw_string("The number of days that you must be absent after", 76, y, 9)
        builder.draw_string(f"{cause} before payments begin", 76, y + 12, 9)
        builder.draw_string(f"{30 + index} days", 304, y + 6, 9)
    assert read_outline(builder)[-1].endswith("after an operation before payments begin: 32 days")


def test_large_text_beside_two_lines_does_not_interleave_them():
    builder = PdfBuilder().draw_string("University of the North", 72, 60, 16, BOLD_FONT)
    builder.draw_string("INVOICE", 420, 68, 30).draw_string("Office of Finance", 72, 75, 12)
    document = read_document(builder.add_paragraph(LEAVE_TEXT).build(), "invoice.pdf")
    assert "University of the North" in f"{document.title} {document.text}"


def test_a_first_page_of_tables_is_not_a_cover():
    builder = PdfBuilder().add_heading("Vision plan", 20)
    for top, heading in ((200, "Copayments"), (400, "Allowances")):
        builder.draw_string(heading, 80, top - 12, 14, BOLD_FONT)
        draw_key_value_rows(builder, [("Test", "$10"), ("Frames", "$70"), ("Lenses", "$30")], top)
    builder.start_page().add_paragraph(LEAVE_TEXT).start_page().add_paragraph(TRAVEL_TEXT)
    assert {"# Copayments", "# Allowances"} <= set(read_outline(builder))


def test_a_complete_email_address_is_not_joined_to_a_host_name_on_the_next_line():
    builder = PdfBuilder().add_lines(
        "For a copy of the rules, write to info@example.coop", "example.coop"
    )
    assert "info@example.coop example.coop" in " ".join(read_outline(builder))
