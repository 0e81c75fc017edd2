import pytest

from pipeline.readers.pdf.reader import read_pdf
from tests.pipeline.readers.pdf.accessors import (
    list_boilerplate_texts,
    list_headings,
    list_prose_texts,
)
from tests.pipeline.readers.pdf.builders import (
    BOLD_FONT,
    LEAVE_TEXT,
    PARKING_TEXT,
    TRAVEL_TEXT,
    PdfBuilder,
    make_flowable_paragraph,
    typeset_pdf,
)


def create_page_with_sections(*sections):
    builder = PdfBuilder().add_paragraph(PARKING_TEXT)
    for text, size in sections:
        builder.add_heading(text, size).add_paragraph(LEAVE_TEXT)
    return builder


def test_font_size_and_weight_determine_heading_levels():
    builder = create_page_with_sections(
        ("Time off", 18), ("Leave", 14), ("Carrying over", 11), ("Trips", 18)
    )
    expected = [(1, "Time off"), (2, "Leave"), (3, "Carrying over"), (1, "Trips")]
    assert list_headings(read_pdf(builder.build())) == expected


def test_numbering_determines_levels_of_identically_styled_headings():
    names = ["1 Time off", "1.1 Leave", "1.1.1 Carrying over", "1.2 Illness", "2 Trips"]
    content = read_pdf(create_page_with_sections(*[(name, 12) for name in names]).build())
    assert list_headings(content) == list(zip([1, 2, 3, 2, 1], names, strict=True))


def test_outline_identifies_headings_styled_as_body_text():
    builder = PdfBuilder().add_paragraph(PARKING_TEXT)
    for level, name in enumerate(["Time off", "Leave"]):
        builder.canvas.bookmarkPage(name)
        builder.canvas.addOutlineEntry(name, name, level)
        builder.add_paragraph(name).add_paragraph(LEAVE_TEXT)
    assert list_headings(read_pdf(builder.build())) == [(1, "Time off"), (2, "Leave")]


def test_uppercase_line_is_a_heading():
    builder = (
        PdfBuilder()
        .add_paragraph(PARKING_TEXT)
        .add_paragraph("ANNUAL LEAVE")
        .add_paragraph(LEAVE_TEXT)
    )
    assert list_headings(read_pdf(builder.build())) == [(1, "ANNUAL LEAVE")]


def test_wrapped_heading_is_merged_with_its_chapter_label():
    builder = PdfBuilder().add_paragraph(PARKING_TEXT).add_heading("Chapter 2", 14)
    builder.add_lines("Travel Abroad and", "Travel at Home", size=20, font=BOLD_FONT).add_paragraph(
        TRAVEL_TEXT
    )
    assert list_headings(read_pdf(builder.build())) == [
        (1, "Chapter 2 Travel Abroad and Travel at Home")
    ]


def test_heading_repeated_as_continued_is_dropped():
    builder = (
        create_page_with_sections(("Leave", 15))
        .start_page()
        .add_heading("Leave (continued)")
        .add_paragraph(TRAVEL_TEXT)
    )
    assert list_prose_texts(read_pdf(builder.build())) == [
        PARKING_TEXT,
        "Leave",
        LEAVE_TEXT,
        TRAVEL_TEXT,
    ]


def test_toc_heading_is_not_the_parent_of_later_headings():
    builder = create_page_with_sections(("Contents", 20), ("Leave", 15))
    assert list_headings(read_pdf(builder.build())) == [(1, "Contents"), (1, "Leave")]


def test_bold_sentences_and_inline_questions_are_not_headings():
    texts = [
        LEAVE_TEXT,
        "<b>Never lend your badge to anyone.</b>",
        f"<b>Who books trips?</b> {TRAVEL_TEXT}",
    ]
    content = read_pdf(typeset_pdf([make_flowable_paragraph(text) for text in texts]))
    assert list_headings(content) == []
    assert list_prose_texts(content)[2] == f"Who books trips? {TRAVEL_TEXT}"


def test_cover_page_provides_the_title_and_its_other_text_is_boilerplate():
    builder = (
        PdfBuilder(title="Old name")
        .move_to(300)
        .add_lines("Harbour Works", "Handbook", size=30, font=BOLD_FONT)
    )
    builder.add_lines("Version 2.1", size=16).add_lines("March 2031", size=16).start_page()
    content = read_pdf(
        builder.add_heading("Leave")
        .add_paragraph(LEAVE_TEXT)
        .start_page()
        .add_paragraph(TRAVEL_TEXT)
        .build()
    )
    assert content.title == "Harbour Works Handbook"
    assert list_headings(content) == [(1, "Leave")]
    assert list_boilerplate_texts(content) == ["Version 2.1", "March 2031"]


@pytest.mark.parametrize(
    ("metadata_title", "title"),
    [("Leave rules", "Leave rules"), ("Microsoft Word - leave", ""), ("leave_v2.docx", "")],
)
def test_metadata_title_is_the_fallback_unless_it_is_a_file_name(metadata_title, title):
    assert (
        read_pdf(PdfBuilder(title=metadata_title).add_paragraph(LEAVE_TEXT).build()).title == title
    )


def test_first_of_identically_styled_headings_is_not_the_title():
    content = read_pdf(
        PdfBuilder()
        .add_heading("Leave")
        .add_paragraph(LEAVE_TEXT)
        .add_heading("Trips")
        .add_paragraph(TRAVEL_TEXT)
        .build()
    )
    assert content.title == ""
    assert list_headings(content) == [(1, "Leave"), (1, "Trips")]


def test_margin_headings_precede_the_adjacent_text():
    builder = PdfBuilder()
    for name, text in [("Leave", LEAVE_TEXT), ("Trips", TRAVEL_TEXT), ("Cars", PARKING_TEXT)]:
        builder.draw_string(name, 72, builder.y, 13, BOLD_FONT).add_paragraph(
            text, x=200, width=340
        )
    content = read_pdf(builder.build())
    assert list_prose_texts(content) == [
        "Leave",
        LEAVE_TEXT,
        "Trips",
        TRAVEL_TEXT,
        "Cars",
        PARKING_TEXT,
    ]
    assert len(list_headings(content)) == 3
