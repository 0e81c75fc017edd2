"""Typography and form controls that change the meaning of a PDF's extracted text."""

from pathlib import Path

import pytest
from PIL import Image
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    FloatObject,
    NameObject,
    NumberObject,
    TextStringObject,
)
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.platypus import Table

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
    typeset_pdf,
)

FIXTURE_DIRECTORY = Path(__file__).parents[3] / "fixtures" / "misread"
PAGE_HEIGHT = 792


def read_sentences(data):
    """Return the sentences of the PDF `data`, and assert that each has a bounding box."""
    document = read_document(data, "file.pdf", marked=True)
    sentences = [sentence for block in document.blocks for sentence in block.sentences]
    assert {mark.start for mark in document.marks} == {sentence.start for sentence in sentences}
    return [sentence.text for sentence in sentences]


def create_builder():
    return PdfBuilder().add_paragraph(LEAVE_TEXT)


def draw_segments(builder, *segments, y=200):
    """Draw (text, size, rise) `segments` side by side."""
    x = 72
    for text, size, rise in segments:
        builder.draw_string(text, x, y - rise, size)
        x += stringWidth(text, "Helvetica", size)
    return builder


def measure_x(prefix):
    return 72 + stringWidth(prefix, "Helvetica", 11)


def draw_rule(builder, left, right, y):
    builder.canvas.line(left, PAGE_HEIGHT - y, right, PAGE_HEIGHT - y)
    return builder


def read_table_rows(rows, style, **options):
    table = Table(rows, style=style, **options)
    return read_sentences(typeset_pdf([make_flowable_paragraph(LEAVE_TEXT), table]))[1:]


EXPECTED_TEXTS_BY_FIXTURE = {
    "03-struck-line": ["a full plot is £60.\n\nWater is turned off"],
    "05-raised-cents": ["costs $19.99 per car.", "costs $44.50 and covers"],
    "05-stacked-fraction": ["hole 1 1/4 inches wide.", "a gap of 3/8 inch under"],
    "06-checkbox-form": [
        "• The holder may sell cold food.\n• Not ticked: The holder may sell alcohol.\n"
        "• Not ticked: The holder may run a generator."
    ],
    "07-filled-form": [
        "Room: Garden Room\n\nLargest number of guests: 35\n\nDeposit: $150\n\n"
        "Cancel free of charge until: 12 May 2027"
    ],
    "10-two-row-header": [
        "packed.\n\nDestination: Mainland; Standard, 1 kg: £3; Standard, 5 kg: £7; "
        "Tracked, 1 kg: £5; Tracked, 5 kg: £10"
    ],
    "11-horizontal-rules-figures": [
        "pontoon.\n\nBoat length: Up to 6 metres; Per night: £14; Per week: £70; Per season: £620"
    ],
    "11-horizontal-rules-wrapped": [
        "torn or wet wrapper; What you should do: take a photograph",
        "safe place to unload; What you should do: ring the site office",
        "the delivery note; What you should do: sign for the rest",
    ],
    "13-line-end-hyphen": ["must re-sign before", "will re-cover it"],
    "14-watermark": ["You must be reachable by telephone"],
    "21-line-numbers": ["steward.\n\nGuests\n\nA member", "may not bring more than two guests"],
    "21-line-numbers-every-fifth": ["a fee of four pounds", "may keep", "is not used again"],
}


@pytest.mark.parametrize("name", EXPECTED_TEXTS_BY_FIXTURE)
def test_fixture_is_read_as_displayed(name):
    data = (FIXTURE_DIRECTORY / f"{name}.pdf").read_bytes()
    document = read_document(data, f"{name}.pdf")
    for expected in EXPECTED_TEXTS_BY_FIXTURE[name]:
        assert expected in document.text
    assert document.warnings == ()
    assert read_sentences(data)


@pytest.mark.parametrize(
    ("before", "struck", "after", "expected"),
    [
        ("The rent is ", "$45", "$60 a year.", "The rent is $60 a year."),
        ("Dogs are allowed", " on Sundays", ".", "Dogs are allowed."),
        ("", "Bonfires are allowed. ", "Water is free.", "Water is free."),
    ],
)
def test_only_the_struck_characters_are_omitted(before, struck, after, expected):
    builder = create_builder().draw_string(before + struck + after, 72, 200)
    draw_rule(builder, measure_x(before), measure_x(before + struck), 196.7)
    assert read_sentences(builder.build())[1:] == [expected]


def test_bounding_box_excludes_a_struck_sentence():
    struck = "Water is free. "
    builder = create_builder().draw_string(struck + "Water is free.", 72, 200)
    draw_rule(builder, 72, measure_x(struck), 196.7)
    mark = read_document(builder.build(), "file.pdf", marked=True).marks[-1]
    assert mark.left == pytest.approx(measure_x(struck) / 612, abs=0.002)


@pytest.mark.parametrize(("right", "y"), [(measure_x("Water is free."), 201.5), (540, 196.7)])
def test_underline_and_page_wide_rule_strike_nothing(right, y):
    builder = draw_rule(create_builder().draw_string("Water is free.", 72, 200), 72, right, y)
    assert read_sentences(builder.build())[1:] == ["Water is free."]


def test_strikeout_annotation_omits_its_text():
    writer = open_pdf_writer(create_builder().draw_string("It costs $45 $60.", 72, 200).build())
    left, right = measure_x("It costs "), measure_x("It costs $45")
    quad = [left, 602, right, 602, left, 589, right, 589]
    annotation = {
        "/Subtype": NameObject("/StrikeOut"),
        "/Rect": ArrayObject(map(FloatObject, [left, 589, right, 602])),
        "/QuadPoints": ArrayObject(map(FloatObject, quad)),
        "/F": NumberObject(4),
    }
    writer.add_annotation(
        0, DictionaryObject({NameObject(key): value for key, value in annotation.items()})
    )
    assert read_sentences(serialize_pdf(writer))[1:] == ["It costs $60."]


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        ([("It costs $19", 11, 0), ("99", 7, 4), ("/day.", 11, 0)], "It costs $19.99/day."),
        ([("It costs $19", 11, 0), ("00", 7, 4), (".", 11, 0)], "It costs $19.00."),
        (
            [("It costs ", 11, 0), ("$", 7, 4), ("19", 11, 0), ("50", 7, 4), (" a day.", 11, 0)],
            "It costs $19.50 a day.",
        ),
        (
            [("Cut 2", 11, 0), ("3", 7, 4), ("/", 11, 0), ("4", 7, 0), (" inches off.", 11, 0)],
            "Cut 2 3/4 inches off.",
        ),
    ],
)
def test_raised_digits_stay_in_their_number(segments, expected):
    assert read_sentences(draw_segments(create_builder(), *segments).build())[1:] == [expected]


def test_footnote_reference_after_a_price_is_not_cents():
    builder = draw_segments(create_builder(), ("It costs $19", 11, 0), ("12", 7, 4), (".", 11, 0))
    builder.draw_string("12 Prices are reviewed in March.", 72, 710, size=8)
    assert read_sentences(builder.build())[1] == "It costs $19."


def test_drawn_checkboxes_keep_their_state():
    builder = create_builder()
    for y, text in ((200, "Heating is included."), (220, "Pets are allowed. So are guests.")):
        builder.draw_string(text, 92, y).canvas.rect(72, PAGE_HEIGHT - y - 1, 10, 10)
    builder.canvas.lines([(73, 592, 81, 600), (73, 600, 81, 592)])
    assert read_sentences(builder.build())[1:] == [
        "Heating is included.",
        "Not ticked: Pets are allowed.",
        "Not ticked: So are guests.",
    ]


def test_radio_buttons_on_one_line_keep_their_boxes():
    builder = create_builder()
    for x, label in ((72, "Monthly"), (140, "Yearly")):
        builder.draw_string(label, x + 16, 200)
        builder.canvas.acroForm.radio(
            name="billing", value=label, selected=label == "Yearly", x=x, y=590, size=12
        )
    assert read_sentences(builder.build())[1:] == ["☐ Monthly ☒ Yearly"]


@pytest.mark.parametrize("has_acroform", [True, False])
def test_visible_field_values_are_read_in_position(has_acroform):
    builder = create_builder().draw_string("The deposit is ________ for each key.", 72, 200)
    form = builder.canvas.acroForm
    form.textfield(value="$25", x=measure_x("The deposit is "), y=588, width=48, height=16)
    for y, label in ((230, "Room"), (260, "PIN:"), (290, "Margin:")):
        builder.draw_string(label, 72, y)
    size = {"x": 250, "width": 200, "height": 16}
    form.choice(value="r2", options=[("Hall", "r1"), ("Garden Room", "r2")], y=558, **size)
    form.textfield(value="4711", fieldFlags="password", y=528, **size)
    form.textfield(value="40%", annotationFlags="hidden", y=498, **size)
    writer = open_pdf_writer(builder.build())
    if not has_acroform:
        del writer.root_object["/AcroForm"]
    assert read_sentences(serialize_pdf(writer))[1:] == [
        "The deposit is $25 for each key.",
        "Room: Garden Room",
        "PIN:",
        "Margin:",
    ]


@pytest.mark.parametrize(
    ("intent", "expected"), [("/FreeTextTypeWriter", "Room: Loft"), ("/FreeTextCallout", "Room:")]
)
def test_typewriter_annotation_is_a_value_but_a_comment_is_not(intent, expected):
    writer = open_pdf_writer(create_builder().draw_string("Room:", 72, 200).build())
    annotation = {
        "/Subtype": NameObject("/FreeText"),
        "/IT": NameObject(intent),
        "/Rect": ArrayObject(map(FloatObject, [150, 588, 200, 604])),
        "/Contents": TextStringObject("Loft"),
    }
    writer.add_annotation(
        0, DictionaryObject({NameObject(key): value for key, value in annotation.items()})
    )
    assert read_sentences(serialize_pdf(writer))[1:] == [expected]


GROUPED_ROWS = [
    ["", "Weekday", "", "Weekend", ""],
    ["Class", "Adult", "Child", "Adult", "Child"],
    ["Beginner", "$60", "$40", "$72", "$48"],
    ["Advanced", "$80", "$50", "$96", "$60"],
]
HORIZONTAL_RULES = [("LINEABOVE", (0, 0), (-1, 0), 1, "black")] + [
    ("LINEBELOW", (0, row), (-1, row), 1, "black") for row in (1, -1)
]


@pytest.mark.parametrize("alignment", ["LEFT", "CENTER"])
@pytest.mark.parametrize("rules", [[("GRID", (0, 0), (-1, -1), 1, "black")], HORIZONTAL_RULES, []])
def test_each_value_has_both_of_its_headers(rules, alignment):
    spans = [("SPAN", (1, 0), (2, 0)), ("SPAN", (3, 0), (4, 0))]
    style = [*rules, *spans, ("ALIGN", (1, 0), (-1, -1), alignment)]
    assert read_table_rows(GROUPED_ROWS, style)[0] == (
        "Class: Beginner; Weekday, Adult: $60; Weekday, Child: $40; "
        "Weekend, Adult: $72; Weekend, Child: $48"
    )


@pytest.mark.parametrize("padding", [3, 6])
@pytest.mark.parametrize("last_ruled_row", [0, -1])
def test_narrow_columns_between_horizontal_rules_are_separated(padding, last_ruled_row):
    rows = [["Van size", "Per day", "Per week"], ["Small van", "$40 net", "$200 net"]]
    rows.append(["Large van", "$65 net", "$320 net"])
    style = [
        ("LINEABOVE", (0, 0), (-1, 0), 1, "black"),
        ("LINEBELOW", (0, 0), (-1, last_ruled_row), 1, "black"),
        ("LINEBELOW", (0, -1), (-1, -1), 1, "black"),
        ("LEFTPADDING", (0, 0), (-1, -1), padding),
        ("RIGHTPADDING", (0, 0), (-1, -1), padding),
    ]
    assert read_table_rows(rows, style) == [
        "Van size: Small van; Per day: $40 net; Per week: $200 net",
        "Van size: Large van; Per day: $65 net; Per week: $320 net",
    ]


@pytest.mark.parametrize("last_ruled_row", [0, -1])
@pytest.mark.parametrize("padding", [0, 4])
def test_wrapped_cells_between_horizontal_rules_stay_in_their_rows(last_ruled_row, padding):
    rows = [
        ("Event", "Next step"),
        ("A visitor arrives without a badge or a named host", "ask them to wait in the lobby"),
        (
            "The alarm sounds outside the weekly test",
            "leave by the nearest stairs and gather in the yard",
        ),
        (
            "A parcel is left at the door with no label on it",
            "call the porter and do not move it from there",
        ),
    ]
    style = [
        ("LINEABOVE", (0, 0), (-1, 0), 1, "black"),
        ("LINEBELOW", (0, 0), (-1, last_ruled_row), 1, "black"),
        ("LINEBELOW", (0, -1), (-1, -1), 1, "black"),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("TOPPADDING", (0, 0), (-1, -1), padding),
        ("BOTTOMPADDING", (0, 0), (-1, -1), padding),
    ]
    cells = [list(map(make_flowable_paragraph, row)) for row in rows]
    cells[0] = [make_flowable_paragraph(name, fontName=BOLD_FONT) for name in rows[0]]
    assert read_table_rows(cells, style, colWidths=[170, 170]) == [
        f"Event: {event}; Next step: {step}" for event, step in rows[1:]
    ]


@pytest.mark.parametrize(
    ("head", "tail", "expected"),
    [("re-", "form", "re-form"), ("re-", "enter", "re-enter"), ("re-", "turn", "return")],
)
def test_line_end_hyphen_is_kept_unless_the_joined_word_is_unambiguous(head, tail, expected):
    start = "Players who leave the orchestra in the middle of a season may ask the office to"
    builder = create_builder().add_lines(f"{start} {head}", f"{tail} in June.")
    assert read_sentences(builder.build())[1] == f"{start} {expected} in June."


@pytest.mark.parametrize(
    ("gray", "alpha", "y"), [(0.85, 1, 135), (0, 0.2, 135), (0, 1, 135), (0.85, 1, 400)]
)
def test_horizontal_watermark_is_omitted(gray, alpha, y):
    builder = PdfBuilder().add_paragraph(f"{LEAVE_TEXT} {TRAVEL_TEXT}")
    builder.move_to(500).add_paragraph(PARKING_TEXT).canvas.setFillGray(gray, alpha)
    document = read_document(builder.draw_string("DO NOT COPY", 130, y, 54).build(), "file.pdf")
    assert document.text == f"{LEAVE_TEXT} {TRAVEL_TEXT}\n\n{PARKING_TEXT}"
    assert "COPY" not in document.title


@pytest.mark.parametrize("x", [40, 560])
@pytest.mark.parametrize("step", [1, 5])
def test_line_numbers_are_omitted_on_every_page(x, step):
    texts = [LEAVE_TEXT, TRAVEL_TEXT, PARKING_TEXT] * 3
    lines = simpleSplit(" ".join(texts), "Helvetica", 11, 440)
    builder = PdfBuilder()
    for number, line in enumerate(lines, 1):
        if number == 15:
            builder.start_page()
        if number % step == 0:
            builder.draw_string(str(number), x, builder.y, size=9)
        builder.add_lines(line, space_after=0)
    assert read_sentences(builder.build()) == texts


def test_bare_item_numbers_are_not_line_numbers():
    builder = PdfBuilder()
    for number, text in enumerate([LEAVE_TEXT, TRAVEL_TEXT, PARKING_TEXT], 1):
        builder.add_item(str(number), text)
    assert [block.marker for block in read_document(builder.build(), "a.pdf").blocks] == [
        "1.",
        "2.",
        "3.",
    ]


def draw_image(builder, left, top, width, height):
    image = ImageReader(Image.new("L", (40, 20), 128))
    builder.canvas.drawImage(image, left, PAGE_HEIGHT - top - height, width, height)
    return builder


def test_picture_and_diagram_give_a_warning_with_their_pages():
    builder = draw_image(create_builder(), 72, 20, 150, 50)  # a logo
    draw_image(builder.start_page().add_paragraph(TRAVEL_TEXT), 72, 200, 400, 120)
    builder.start_page().add_paragraph(PARKING_TEXT)
    for x in (150, 300):
        draw_rule(builder, x, x + 50, 292)
        arrowhead = builder.canvas.beginPath()
        arrowhead.moveTo(x + 50, 496)
        arrowhead.lineTo(x + 58, 500)
        arrowhead.lineTo(x + 50, 504)
        arrowhead.close()
        builder.canvas.drawPath(arrowhead, fill=1)
    assert read_document(builder.build(), "file.pdf").warnings == (
        "A picture or diagram on pages 2-3 was not read. "
        "If it states facts, add them to the document as text.",
    )


def test_background_image_gives_no_warning():
    builder = draw_image(PdfBuilder(), 60, 80, 500, 300).add_paragraph(LEAVE_TEXT)
    assert read_document(builder.build(), "file.pdf").warnings == ()
