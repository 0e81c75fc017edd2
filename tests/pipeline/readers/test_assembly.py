import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.document import BlockKind
from pipeline.readers.parts import Part, Table, TableRow
from tests.pipeline.readers.builders import (
    assemble_parts,
    list_sentences,
    make_heading,
    make_item,
    make_paragraph,
    read_sample,
)


def test_ligatures_are_expanded_and_invisible_characters_are_removed():
    text = "The of\ufb01ce\0 re\xadopens\ue000 on\u200b  \x1b[1mMonday\ufffd."
    assert read_sample(text, "a.txt").text == "The office reopens on Monday."


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html"])
def test_wrapped_sentence_is_joined_and_keeps_its_typography(name):
    document = read_sample("Acme™’s “Gold” plan covers on‑site repairs\nfor 24 months.", name)
    assert list_sentences(document) == ["Acme™’s “Gold” plan covers on‑site repairs for 24 months."]


@pytest.mark.parametrize(
    "expected",
    [
        ["Bring ID, e.g. a passport.", "Rooms are 9 m² or ½ that."],
        ["See 28 U.S.C. § 586(a).", "Form No. 5 costs $4.50.", "Pub. L. 12-345 applies."],
        ["Visit www.example.com/a.html?b=1.", "J. R. Smith uses .NET for approx. 5 days."],
        ["The answer is no.", "Ask again (it is free.)", "Then wait."],
        ['One is 5" wide.', "It is blue.", 'Another is 6" wide.'],
        ["You will then, 1) sign the form, 2) post it, and 3) wait."],
        ["Step 1. Open the lid.", "Is it empty?", "Close it!"],
    ],
)
def test_sentence_splitting_handles_abbreviations_and_punctuation(expected):
    assert list_sentences(assemble_parts(make_paragraph(" ".join(expected)))) == expected


def test_one_long_paragraph_keeps_every_sentence():
    expected = [
        f"Room {index} seats twelve people and is booked through reception." for index in range(100)
    ]
    assert list_sentences(read_sample(" ".join(expected), "rooms.txt")) == expected


def test_last_section_of_a_long_policy_is_kept():
    rules = "".join(
        f"## Rule {index}\n\nStaff must follow rule {index}.\n\n" for index in range(300)
    )
    last_block = read_sample(
        f"{rules}## Parking\nParking permits cost $40 a month.", "a.md"
    ).blocks[-1]
    assert last_block.section == ("Parking",)
    assert last_block.sentences[0].text == "Parking permits cost $40 a month."


def test_sentence_page_numbers_survive_normalization():
    first, second = "  O\ufb03ces\u200b\u200b\u200b   open. They close ", "late.   "
    page_breaks = (len(first), len(first + second))
    document = assemble_parts(
        make_paragraph(f"{first}{second}Go home.", page=4, page_break_offsets=page_breaks)
    )
    assert [sentence.page for sentence in document.blocks[0].sentences] == [4, 4, 6]


def test_document_text_includes_list_indents_and_markers():
    parts = (
        make_paragraph("Bring:"),
        make_item("A form", "1."),
        make_item("signed", level=2),
        make_paragraph("Go."),
    )
    assert assemble_parts(*parts).text == "Bring:\n\n1. A form\n  • signed\n\nGo."


def test_single_top_level_heading_becomes_the_title():
    document = assemble_parts(
        make_heading("Handbook"),
        make_heading("Leave", 2),
        make_heading("Sick", 3),
        make_heading("Pay", 2),
    )
    assert document.title == "Handbook"
    assert [block.section for block in document.blocks] == [
        (),
        ("Leave",),
        ("Leave", "Sick"),
        ("Pay",),
    ]


def test_first_heading_with_siblings_remains_a_section():
    parts = (
        make_heading("Leave"),
        make_paragraph("Ask first."),
        make_heading("Pay"),
        make_paragraph("It is monthly."),
    )
    document = assemble_parts(*parts, title="Handbook")
    assert document.title == "Handbook"
    assert document.blocks[1].section == ("Leave",)


def test_title_falls_back_to_the_file_name():
    assert read_sample("Ask your manager.", "hr/leave_policy-2025.txt").title == "Leave policy 2025"


TEXT_FRAGMENTS = [
    "Ask now. ",
    "Q: Why so? ",
    "A: ",
    "e.g. ",
    "\ufb01",
    "\0",
    "\n",
    " ",
    "😀",
    "• ",
    "é",
]
TEXT = st.lists(st.sampled_from(TEXT_FRAGMENTS) | st.text(max_size=4), max_size=8).map("".join)
PARTS = st.builds(
    Part,
    st.sampled_from(BlockKind),
    TEXT,
    st.integers(0, 3),
    st.sampled_from(["", "•", "3."]),
    st.just(1),
    st.lists(st.integers(0, 20), max_size=2).map(sorted).map(tuple),
)
ROWS = st.lists(st.builds(TableRow, st.lists(TEXT, max_size=3).map(tuple)), max_size=4).map(tuple)
TABLES = st.builds(Table, ROWS, st.none() | st.integers(0, 2))


@pytest.mark.slow
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(PARTS | TABLES, max_size=6))
def test_every_offset_is_exact(parts):
    document = assemble_parts(*parts)
    end = 0
    for sentence in (sentence for block in document.blocks for sentence in block.sentences):
        assert document.text[sentence.start : sentence.end] == sentence.text
        assert sentence.text == sentence.text.strip() != ""
        assert sentence.start >= end
        end = sentence.end
    assert "\0" not in document.text
