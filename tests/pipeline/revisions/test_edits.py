"""Trimming citations to an edited answer, and applying a source's change to that answer."""

import pytest

from pipeline.passage import Passage
from pipeline.readers.read import read_document
from pipeline.revisions.edits import apply_source_change, trim_citations

PRICE = "A parking permit costs £50 a month."
NEW_PRICE = "A parking permit costs £75 a month."
CODE = "The barrier code is 4471."
BICYCLES = "Bicycles park for free."


def parse_passage(markdown):
    document = read_document(f"# Parking\n\n{markdown}".encode(), "parking.md")
    return document, Passage(document.blocks[1:])


@pytest.mark.parametrize(
    ("source", "answer", "expected_quotes"),
    [
        (f"{PRICE} {CODE}", PRICE, [PRICE]),
        (f"{PRICE} {CODE} {BICYCLES}", f"{BICYCLES}\n{PRICE} Ask us.", [PRICE, BICYCLES]),
        (f"{PRICE} {CODE}", f"{PRICE} The guard will let you in.", [PRICE]),
        (CODE, "The barrier code is on your badge.", ["The barrier code is"]),
        (
            "Permits cost £50, with code 4471, and renew in March.",
            "Permits cost £50 and renew in March.",
            ["Permits cost £50", "and renew in March."],
        ),
        ("Enter the code (4471).", "Enter the code.", ["Enter the code"]),
        (PRICE, "A parking permit costs just £50 each month.", [PRICE]),
        (f"{PRICE} {CODE}", "It is £50.", ["£50"]),
        (f"{PRICE} {CODE}", "Ask at reception.", [""]),
        (
            "Staff use the gym. Guests use the pool. Guests use the gym.",
            "Staff use the gym. Guests use the pool.",
            ["Staff use the gym.", "Guests use the pool."],
        ),
    ],
)
def test_citations_are_trimmed_to_what_the_answer_says(source, answer, expected_quotes):
    document, passage = parse_passage(source)
    citations = trim_citations(answer, passage.citations)
    assert [citation.quote for citation in citations] == expected_quotes
    assert [document.text[item.start : item.end] for item in citations] == expected_quotes


@pytest.mark.parametrize(
    ("old_source", "answer", "new_source", "expected"),
    [
        (f"{PRICE} {CODE}", PRICE, f"{NEW_PRICE} {CODE}", NEW_PRICE),
        (f"{PRICE} {CODE}", PRICE, f"From May, the barrier code is 5582. {NEW_PRICE}", NEW_PRICE),
        (f"{PRICE} {CODE}", PRICE, f"{NEW_PRICE} Type 5582 at our gate.", NEW_PRICE),
        (f"{PRICE} {CODE}", PRICE, f"{NEW_PRICE[:-1]} and the barrier code is 4471.", PRICE),
        (f"{PRICE} {CODE}", "Only £50! Ask Sam.", f"{NEW_PRICE} {CODE}", "Only £75! Ask Sam."),
        (
            f"{PRICE} {CODE}",
            f"{PRICE} Ask Sam.",
            f"{PRICE} Interns pay half. {CODE}",
            f"{PRICE} Interns pay half. Ask Sam.",
        ),
        (f"{PRICE} {BICYCLES}", f"{PRICE} {BICYCLES} Ask Sam.", PRICE, f"{PRICE} Ask Sam."),
        (
            "Guests may park on level two with code 4471.",
            "Guests may park on level two.",
            "Guests may not park on level two with code 4471.",
            "Guests may not park on level two.",
        ),
        (
            "Guests may not park on level two with code 4471.",
            "Guests may not park on level two.",
            "Guests may park on level two with code 4471.",
            "Guests may park on level two.",
        ),
        (
            f"- {PRICE}\n- {BICYCLES}\n- {CODE}",
            f"• {PRICE}\n• {BICYCLES}",
            f"- {PRICE}\n- Vans are banned.\n- {CODE}",
            f"• {PRICE}\n• Vans are banned.",
        ),
        (PRICE, "It is fifty pounds.", NEW_PRICE, "It is fifty pounds."),
    ],
)
def test_source_change_is_applied_to_the_edited_answer(old_source, answer, new_source, expected):
    (_, old), (_, new) = parse_passage(old_source), parse_passage(new_source)
    assert apply_source_change(answer, old.citations, new.citations, new.text) == expected
