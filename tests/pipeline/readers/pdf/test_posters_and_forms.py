"""Layouts of posters and forms: side-by-side captions and checkboxes, and footer notices."""

import pytest

from pipeline.readers.read import read_document
from tests.pipeline.readers.builders import format_outline
from tests.pipeline.readers.pdf.builders import LEAVE_TEXT, PARKING_TEXT, TRAVEL_TEXT, PdfBuilder

COLUMN_XS = (100, 250, 400)


def draw_columns(builder, columns, y=300, size=11):
    for x, lines in zip(COLUMN_XS, columns, strict=False):
        builder.move_to(y).add_lines(*lines, x=x, size=size)
    return builder


def read_pdf_document(builder):
    return read_document(builder.build(), "file.pdf")


@pytest.mark.parametrize("has_pictures", [True, False])
def test_columns_are_captions_only_below_their_own_pictures(has_pictures):
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT)
    draw_columns(builder, [("Night", "Nurses"), ("Drivers",), ("Site", "Managers")])
    for x in COLUMN_XS if has_pictures else ():
        builder.canvas.circle(x + 20, builder.height - 260, 20)
    outline = format_outline(read_pdf_document(builder))[1:]
    if has_pictures:
        assert [line.lstrip("~") for line in outline] == [
            "Night Nurses",
            "Drivers",
            "Site Managers",
        ]
    else:
        assert outline == ["| Night: Nurses; Site: Managers"]


def test_a_wrapped_caption_stays_whole_below_its_large_number():
    builder = draw_columns(PdfBuilder().add_paragraph(LEAVE_TEXT), [["53"], ["900"]], 283, 28)
    draw_columns(builder, [("Regional", "offices"), ("Drivers", "on call")])
    assert format_outline(read_pdf_document(builder))[1:] == [
        "| 53: Regional offices; 900: Drivers on call"
    ]


def test_numbers_with_a_drawn_arrow_between_them_are_boilerplate_with_a_warning():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT)
    builder.draw_string("Days to hire:", 72, 300).draw_string("45", 140, 300)
    path = builder.draw_string("16", 166, 300).canvas.beginPath()
    path.moveTo(156, 493)
    path.lineTo(162, 496)
    path.lineTo(156, 499)
    path.close()
    builder.canvas.drawPath(path, fill=1)
    document = read_pdf_document(builder)
    assert format_outline(document) == [LEAVE_TEXT, "~Days to hire: 45 16"]
    (warning,) = document.warnings
    assert "page 1 has a drawn symbol between numbers (“Days to hire: 45 16”)" in warning


@pytest.mark.parametrize("is_filled", [False, True])
def test_empty_checkboxes_side_by_side_are_boilerplate_but_filled_bullets_are_not(is_filled):
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT)
    builder.draw_string("The item is", 72, 300)
    for x, label in ((150, "insured"), (220, "damaged")):
        builder.draw_string(label, x + 14, 300).canvas.rect(x, 491, 10, 10, fill=is_filled)
    document = read_pdf_document(builder)
    prose, options = format_outline(document)
    assert prose == LEAVE_TEXT
    assert options.startswith("~") is not is_filled
    warnings = [text for text in document.warnings if "page 1 has empty checkboxes" in text]
    assert len(warnings) == (0 if is_filled else 1)


@pytest.mark.parametrize(
    ("footer", "warning_count"),
    [
        (PARKING_TEXT, 1),
        ("This sheet is not an offer or a guarantee of cover.", 1),
        ("Staff handbook", 0),
        ("© 2027 The Example Company Limited. All rights reserved.", 0),
    ],
)
def test_a_removed_footer_gives_a_warning_only_if_it_is_a_notice(footer, warning_count):
    builder = PdfBuilder()
    for text in (LEAVE_TEXT, TRAVEL_TEXT):
        builder.add_paragraph(text).add_paragraph(text).move_to(740)
        builder.add_paragraph(footer, size=9).start_page()
    document = read_pdf_document(builder)
    assert footer[:14] not in document.text
    assert len(document.warnings) == warning_count
    assert all("pages 1-2" in text and footer[:14] in text for text in document.warnings)


def draw_table_rules(builder):
    builder.canvas.grid([90, 240, 500], [builder.height - y for y in (285, 325, 365)])


def test_a_table_with_two_number_columns_in_one_cell_is_boilerplate_with_a_warning():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT)
    for y, cells in ((300, ("Plan", "Single", "Family")), (340, ("Gold", "$10", "$25"))):
        draw_columns(builder, [[cell] for cell in cells], y)
    draw_table_rules(builder)
    document = read_pdf_document(builder)
    assert format_outline(document)[-1].startswith("~| ")
    (warning,) = document.warnings
    assert "page 1 has numbers in unclear columns (“$10 $25”)" in warning


@pytest.mark.parametrize("is_form_layout", [True, False])
def test_a_table_is_boilerplate_only_if_several_rows_label_blank_fields(is_form_layout):
    builder = draw_columns(PdfBuilder().add_paragraph(LEAVE_TEXT), [["Name"], ["Date"]])
    draw_table_rules(draw_columns(builder, [["Street"], ["City"]], 340))
    for y in (300, 340) if is_form_layout else (300,):
        builder.canvas.acroForm.textfield(x=98, y=builder.height - y - 20, width=120, height=16)
    document = read_pdf_document(builder)
    assert format_outline(document)[-1].startswith("~") is is_form_layout
    warnings = [text for text in document.warnings if "page 1 has blank form fields" in text]
    assert len(warnings) == (1 if is_form_layout else 0)


def test_a_printed_hyphen_that_is_encoded_as_a_soft_hyphen_is_kept():
    builder = PdfBuilder().add_lines("Run ssh \xadL on db\xadhost to connect.", font="Vera")
    assert "ssh -L on db-host" in read_pdf_document(builder.add_paragraph(LEAVE_TEXT)).text


def test_a_url_continues_after_a_line_break_before_a_parenthesis():
    builder = PdfBuilder().add_lines("Visit https://example.org/plans/Cover", "(Gold).aspx today.")
    assert "/Cover(Gold).aspx" in read_pdf_document(builder).text
