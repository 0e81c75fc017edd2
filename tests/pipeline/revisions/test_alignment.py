import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.readers.read import read_document
from pipeline.revisions.alignment import (
    ChangeType,
    VersionDiff,
    find_changed_sentence_ends,
    track_citations,
)
from pipeline.revisions.version_index import VersionIndex

RULE = 'You can carry over five days of "annual" leave.'
PARKING_SECTION = "## Parking\n\nParking permits cost $40 a month.\n\n"
SICK_LEAVE_SECTION = "## Sick leave\n\nYou can carry over ten days of sick leave.\n\n"


def index_version(markdown):
    return VersionIndex(read_document(f"# Handbook\n\n{markdown}".encode(), "handbook.md"))


def track_passage(before, after, cited_text="five days", occurrence=0):
    """Track the passage that contains `cited_text` from the Markdown `before` to `after`."""
    old = index_version(before)
    passage = [passage for passage in old.passages if cited_text in old.get_text(passage)][
        occurrence
    ]
    return track_citations(
        [old.sentences[index].end for index in passage], VersionDiff(old, index_version(after))
    )


def build_leave_section(text):
    return f"## Leave\n\n{text}\n\n"


@pytest.mark.parametrize(
    "after",
    [
        PARKING_SECTION + build_leave_section(RULE),
        build_leave_section(RULE.upper()),
        build_leave_section("You  can carry over\nfive days of ‘annual’ leave."),
        build_leave_section(RULE.replace('"', "")),
        build_leave_section(RULE.replace("annual", "an-\nnual")),
        build_leave_section(f"4.2 {RULE}"),
        build_leave_section(RULE).replace("## Leave", "## Your leave"),
        build_leave_section(f"{RULE}\n\nThe office closes at six."),
        build_leave_section(RULE) + "## Parking\n\nVisitors cannot leave cars overnight.",
    ],
)
def test_formatting_and_unrelated_changes_keep_the_citation(after):
    change = track_passage(build_leave_section(RULE) + PARKING_SECTION, after)
    assert change.change_type is ChangeType.KEPT
    assert "five days" in change.passage.text.lower()


@pytest.mark.parametrize(
    "rule",
    [
        RULE.replace("five", "three"),
        RULE.replace("can", "cannot"),
        f"After your first year {RULE.lower()}",
        RULE.replace("leave.", "leave with approval."),
    ],
)
def test_a_reworded_sentence_is_proposed_as_the_replacement(rule):
    change = track_passage(
        build_leave_section(RULE) + SICK_LEAVE_SECTION,
        build_leave_section(rule) + SICK_LEAVE_SECTION,
    )
    assert (change.change_type, change.passage.text) == (ChangeType.CHANGED, rule)


@pytest.mark.parametrize(
    "text",
    [
        f"{RULE} Interns are different.",
        f"Interns are different. {RULE}",
    ],
)
def test_a_passage_that_gains_a_sentence_is_proposed_with_it(text):
    change = track_passage(build_leave_section(RULE), build_leave_section(text))
    assert change.change_type is ChangeType.GAINED
    assert RULE in change.passage.text and "nterns are different" in change.passage.text


def test_a_list_that_gains_or_reorders_items_has_changed():
    steps = "To book five days or more, do this:\n\n1. Ask your manager.\n2. Fill in the form.\n"
    assert (
        track_passage(
            build_leave_section(steps), build_leave_section(f"{steps}3. Tell your team.")
        ).change_type
        is ChangeType.GAINED
    )
    swapped = "To book five days or more, do this:\n\n1. Fill in the form.\n2. Ask your manager.\n"
    assert (
        track_passage(build_leave_section(steps), build_leave_section(swapped)).change_type
        is ChangeType.CHANGED
    )


def test_appending_a_digit_to_a_number_is_a_change():
    table = "| Service | Days |\n|---|---|\n| Under a year | 2 |\n"
    assert (
        track_passage(
            build_leave_section(table), build_leave_section(table.replace("2", "25")), "Days"
        ).change_type
        is ChangeType.CHANGED
    )


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("5 mW", "5 MW", ChangeType.CHANGED),
        ("20 Mbps", "20 MBps", ChangeType.CHANGED),
        ("6'", '6"', ChangeType.CHANGED),
        ('6"', "6”", ChangeType.KEPT),
        ("5 kB", "5KB", ChangeType.KEPT),
        ('"level 6"', "‘level 6’", ChangeType.KEPT),
    ],
)
def test_a_unit_that_differs_only_in_case_or_symbol_is_a_change(before, after, expected):
    rule = build_leave_section("The limit for each room is {} at all times.")
    assert track_passage(rule.format(before), rule.format(after), "limit").change_type is expected


def test_a_similar_preexisting_rule_is_not_proposed_as_the_replacement():
    change = track_passage(build_leave_section(RULE) + SICK_LEAVE_SECTION, SICK_LEAVE_SECTION)
    assert (change.change_type, change.passage) == (ChangeType.VANISHED, None)


def test_identical_text_in_another_section_is_not_a_match():
    staff, interns = f"## Staff\n\n{RULE}\n\n", f"## Interns\n\n{RULE}\n\n"
    after = staff + interns.replace("five", "two")
    assert track_passage(staff + interns, after, occurrence=0).change_type is ChangeType.KEPT
    assert track_passage(staff + interns, after, occurrence=1).passage.text == RULE.replace(
        "five", "two"
    )
    assert track_passage(staff + interns, staff, occurrence=1).change_type is ChangeType.VANISHED


def test_changing_a_question_heading_changes_its_answer():
    page = "## Can staff carry leave over?\n\nYes, up to five days.\n"
    change = track_passage(page, page.replace("staff", "interns"))
    assert change.change_type is ChangeType.HEADING_CHANGED
    assert (
        track_passage(page, page.replace("Can staff", "3. CAN staff")).change_type
        is ChangeType.KEPT
    )


def test_a_rewording_in_a_long_paragraph_affects_only_its_passage():
    topics = ("laptop", "monitor", "keyboard", "headset", "camera", "printer", "router", "desk")
    text = " ".join(
        f"Every {topic} that the company lends must be returned to reception within {days} days."
        for days, topic in enumerate(topics, 20)
    )
    after = text.replace("27 days", "3 days")
    assert track_passage(text, after, "laptop").change_type is ChangeType.KEPT
    assert track_passage(text, after, "desk").change_type is ChangeType.CHANGED
    assert (
        track_passage(text, f"{text} Interns have one day.", "laptop").change_type
        is ChangeType.GAINED
    )


RULES = [
    f"Every {topic} that the company lends must be returned to reception within {days} days."
    for days, topic in enumerate(("laptop", "monitor", "keyboard", "camera", "router", "desk"), 20)
]


def test_a_case_change_that_merges_passages_keeps_the_citation():
    text = "\n\n".join(RULES)
    assert track_passage(text, text.lower(), "laptop").change_type is ChangeType.KEPT


def test_a_new_row_is_gained_only_by_an_answer_that_cites_the_whole_table():
    table = "| Service | Days |\n|---|---|\n| 1 year | 20 |\n| 2 years | 25 |\n"
    diff = VersionDiff(index_version(table), index_version(f"{table}| Interns | 5 |\n"))
    ends = [sentence.end for sentence in diff.old.sentences[-2:]]
    assert track_citations(ends, diff).change_type is ChangeType.GAINED
    assert track_citations(ends[:1], diff).change_type is ChangeType.KEPT


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (RULE, f"> On hold until May.\n\n{RULE}"),
        (f"{RULE}\n\n> Not for interns.", RULE),
        (f"{RULE}[^a]\n\n[^a]: Until May.", f"{RULE}[^a]\n\n[^a]: Until June."),
    ],
)
def test_a_changed_notice_or_footnote_changes_the_context(before, after):
    change = track_passage(build_leave_section(before), build_leave_section(after))
    assert change.change_type is ChangeType.CONTEXT_CHANGED


def test_an_exception_that_moves_to_another_rule_is_detected():
    exception = " This does not apply to interns."
    before, after = list(RULES), list(RULES)
    before[5] += exception
    after[0] += exception
    assert (
        track_passage("\n\n".join(before), "\n\n".join(after), "laptop").change_type
        is ChangeType.GAINED
    )


def test_repeated_sentences_keep_their_offsets():
    text = f"{RULE}\n\n" * 5
    old = index_version(text)
    for occurrence, (index,) in enumerate(old.passages):
        assert (
            track_passage(text, text, occurrence=occurrence).passage.start
            == old.sentences[index].start
        )


def test_a_changed_question_heading_marks_its_passage_as_changed():
    page = "## Can staff carry leave over?\n\nYes, up to five days.\n"
    assert find_changed_sentence_ends(
        index_version(page), index_version(page.replace("staff", "interns"))
    )


SECTIONS = [
    f"## {topic.title()}\n\nThe {topic} budget is {amount} pounds a year. Ask your manager.\n\n"
    for amount, topic in enumerate(("book", "travel", "training", "phone", "lunch"), 100)
]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations(range(len(SECTIONS))), st.integers(0, len(SECTIONS) - 1))
def test_only_the_edited_section_changes_when_sections_are_reordered(order, edited_index):
    sections = [
        SECTIONS[index].replace("a year", "a month") if index == edited_index else SECTIONS[index]
        for index in order
    ]
    old, new = index_version("".join(SECTIONS)), index_version("".join(sections))
    for passage_index, passage in enumerate(old.passages):
        change = track_citations(
            [old.sentences[index].end for index in passage], VersionDiff(old, new)
        )
        assert change.change_type is (
            ChangeType.CHANGED if passage_index == edited_index else ChangeType.KEPT
        )
        assert change.passage.section == old.get_block(passage[0]).section
        for citation in change.passage.citations:
            assert new.document.text[citation.start : citation.end] == citation.quote
    assert len(find_changed_sentence_ends(old, new)) == 2
