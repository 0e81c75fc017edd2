import pytest

from pipeline.document import BlockKind
from pipeline.readers.pdf.reader import read_pdf
from tests.pipeline.readers.pdf.accessors import (
    filter_parts,
    list_boilerplate_texts,
    list_prose_texts,
)
from tests.pipeline.readers.pdf.builders import (
    LEAVE_TEXT,
    PARKING_TEXT,
    TRAVEL_TEXT,
    PdfBuilder,
    make_flowable_paragraph,
    typeset_pdf,
)

FIRST_LINE = "Anyone who works late may take a taxi home and send the receipt for the fare to the"


def read_first_paragraph(*lines, other_text=PARKING_TEXT):
    return list_prose_texts(
        read_pdf(PdfBuilder().add_lines(*lines).add_paragraph(other_text).build())
    )[0]


@pytest.mark.parametrize(
    ("line_end", "line_start", "other_text", "expected"),
    [
        ("reim-", "bursement", PARKING_TEXT, "reimbursement"),
        ("co-", "owner", "Each co-owner signs.", "co-owner"),
        ("co-", "operative", "The cooperative signs.", "cooperative"),
        ("front-", "desk", PARKING_TEXT, "front-desk"),
        ("self-", "service", PARKING_TEXT, "self-service"),
        ("24-", "hour", PARKING_TEXT, "24-hour"),
        ("non-", "EU", PARKING_TEXT, "non-EU"),
        ("short-", "and long-term", PARKING_TEXT, "short- and long-term"),
        (
            "https://example.org/late-",
            "taxi/form",
            PARKING_TEXT,
            "https://example.org/late-taxi/form",
        ),
        ("https://www.example.", "org/taxi", PARKING_TEXT, "https://www.example.org/taxi"),
        ("fares@", "example.org", PARKING_TEXT, "fares@example.org"),
        ("https://example.org/taxi/", "booking", PARKING_TEXT, "https://example.org/taxi/ booking"),
    ],
)
def test_words_and_urls_split_at_a_line_end_are_rejoined(
    line_end, line_start, other_text, expected
):
    text = read_first_paragraph(
        f"{FIRST_LINE[:60]} {line_end}", f"{line_start} office.", other_text=other_text
    )
    assert text == f"{FIRST_LINE[:60]} {expected} office."


def test_paragraph_is_merged_across_a_footnote_and_a_page_number():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT).move_to(660).add_lines(FIRST_LINE)
    builder.draw_string("1 Agreed with the unions last spring.", 72, 710, size=8).draw_string(
        "1", 300, 760
    ).start_page()
    builder.add_lines("finance office within a week.").add_paragraph(TRAVEL_TEXT).draw_string(
        "2", 300, 760
    )
    content = read_pdf(builder.build())
    merged_part = content.parts[1]
    assert list_prose_texts(content) == [
        LEAVE_TEXT,
        f"{FIRST_LINE} finance office within a week.",
        TRAVEL_TEXT,
    ]
    assert merged_part.page == 1
    assert merged_part.page_break_offsets == (merged_part.text.index("finance"),)
    assert list_boilerplate_texts(content) == ["1 Agreed with the unions last spring."]


def test_paragraph_is_merged_across_a_caption_and_a_callout():
    builder = PdfBuilder().add_paragraph(LEAVE_TEXT).move_to(660).add_lines(FIRST_LINE).start_page()
    builder.add_lines("Figure 2: Taxi ranks near the office").add_lines(
        "Never share a ride.", size=14
    )
    content = read_pdf(builder.add_lines("finance office within a week.").build())
    assert list_prose_texts(content)[1:] == [
        f"{FIRST_LINE} finance office within a week.",
        "Never share a ride.",
    ]
    assert list_boilerplate_texts(content) == ["Figure 2: Taxi ranks near the office"]


def test_page_that_ends_with_a_paragraph_is_not_joined_to_the_next():
    assert list_prose_texts(
        read_pdf(
            PdfBuilder()
            .move_to(680)
            .add_paragraph(LEAVE_TEXT)
            .start_page()
            .add_paragraph(TRAVEL_TEXT)
            .build()
        )
    ) == [LEAVE_TEXT, TRAVEL_TEXT]


@pytest.mark.parametrize("style", [{"firstLineIndent": 18, "spaceAfter": 0}, {"leading": 22}])
def test_indented_and_double_spaced_paragraphs_are_separated(style):
    texts = [f"{LEAVE_TEXT} {TRAVEL_TEXT}", f"{PARKING_TEXT} {LEAVE_TEXT}", TRAVEL_TEXT]
    assert (
        list_prose_texts(
            read_pdf(typeset_pdf([make_flowable_paragraph(text, **style) for text in texts]))
        )
        == texts
    )


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("Leave is paid.{12} Ask first.", "Leave is paid. Ask first."),
        ("It is in the Act{3}, since 2019{4}.", "It is in the Act, since 2019."),
        ("Fares are refunded{*} in full.", "Fares are refunded in full."),
        ("Pay comes on the 21{st} and the 2{nd}.", "Pay comes on the 21st and the 2nd."),
        ("A room of 20 m{2} holds 10{6} files.", "A room of 20 m² holds 10^6 files."),
        ("A <b>bold</b>, half<i>way</i> word stays.", "A bold, halfway word stays."),
    ],
)
def test_footnote_references_are_removed_and_other_superscripts_are_kept(markup, text):
    markup = markup.replace("{", "<super>").replace("}", "</super>")
    assert (
        list_prose_texts(
            read_pdf(
                typeset_pdf([make_flowable_paragraph(markup), make_flowable_paragraph(LEAVE_TEXT)])
            )
        )[0]
        == text
    )


def test_toc_lines_figure_labels_and_formulas_are_boilerplate():
    builder = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_lines("Travel " + "." * 80 + " 4")
        .add_lines("d = r × t", x=260)
    )
    content = read_pdf(
        builder.add_lines("North gate", x=200, size=5).add_paragraph(TRAVEL_TEXT).build()
    )
    assert list_prose_texts(content) == [LEAVE_TEXT, TRAVEL_TEXT]
    assert len(list_boilerplate_texts(content)) == 3


def test_code_keeps_its_lines():
    builder = (
        PdfBuilder()
        .add_paragraph(LEAVE_TEXT)
        .add_lines("leave book --days 5", "leave show", font="Courier")
    )
    (code,) = filter_parts(read_pdf(builder.add_paragraph(TRAVEL_TEXT).build()), BlockKind.CODE)
    assert code.text == "leave book --days 5\nleave show"
