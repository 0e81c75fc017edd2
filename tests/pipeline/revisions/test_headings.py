"""Unchanged sentences whose meaning changes with their heading or the document title."""

import pytest

from pipeline.revisions.alignment import (
    ChangeType,
    find_changed_sentence_ends,
)
from tests.pipeline.revisions.handbook import HANDBOOK, RULE, find_stale_passages, index_version


def build_handbook(heading):
    return f"# Handbook\n\n## {heading}\n\n{RULE}\n\n## Parking\n\nPermits cost $40 a month.\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Full-time staff", "Contractors"),
        ("2026 rates", "2025 rates"),
        ("5 Years of Service", "10 Years of Service"),
        ("Allowed", "Not allowed"),
        ("Boots", "Gloves"),
        ("Your duties", "Our duties"),
        ("Staff and interns", "Staff"),
        ("Leave", "Archive\n\n### Leave"),
    ],
)
def test_a_heading_with_other_words_makes_its_sentences_stale(before, after):
    ((text, change),) = find_stale_passages(build_handbook(before), build_handbook(after)).items()
    assert (text, change.change_type, change.passage.text) == (
        RULE,
        ChangeType.HEADING_CHANGED,
        RULE,
    )
    assert find_changed_sentence_ends(
        index_version(build_handbook(before)), index_version(build_handbook(after))
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("3. Leave", "Section 4: LEAVE"),
        ("Laptops", "Your laptop"),
    ],
)
def test_a_heading_that_differs_only_in_form_keeps_its_sentences(before, after):
    assert not find_stale_passages(build_handbook(before), build_handbook(after))


def test_a_moved_sentence_is_compared_under_its_new_heading():
    handbook_without_rule = HANDBOOK.replace(RULE, "")
    assert (
        find_stale_passages(HANDBOOK, f"{handbook_without_rule}\n## Interns\n\n{RULE}")[
            RULE
        ].change_type
        is ChangeType.HEADING_CHANGED
    )


def test_a_new_year_in_the_title_is_ignored_but_a_withdrawal_makes_every_passage_stale():
    dated = HANDBOOK.replace("Handbook", "Handbook 2026")
    assert not find_stale_passages(dated, dated.replace("2026", "2027"))
    assert len(find_stale_passages(dated, dated.replace("2026", "2026 (superseded)"))) == 5
