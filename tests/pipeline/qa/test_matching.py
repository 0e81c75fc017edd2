"""Matching a question to a stored answer, and restating a follow-up, with fake models."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.lang.en.questions import normalize_question
from pipeline.models.t5 import Verdict
from pipeline.qa.follow_ups import restate_follow_up
from pipeline.qa.matching import StoredAnswer, find_matching_answer
from tests.pipeline.fake_models import build_fake_models


def match_question(question, candidates, accepted_answers=(), cosine=0.9):
    """Return the index of the match, and the number of verifications."""
    prompts = []

    def verify_answers(batch):
        prompts.extend(batch)
        return [Verdict(5 if item.sentences[0] in accepted_answers else 0, 0, 1) for item in batch]

    models = replace(build_fake_models(), verify_answers=verify_answers)
    answers = [StoredAnswer(*candidate) for candidate in candidates]
    vectors = np.full((len(answers), 1), cosine)
    return find_matching_answer(question, np.ones(1), answers, vectors, models), len(prompts)


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("What's the part-time rate?", "Hi,  whats the PART TIME rate?? Thanks!", True),
        ("What is “flexitime” (roughly)?", "what is flexitime, roughly", True),
        ("Is C++ supported?", "Is C# supported?", False),
        ("Can I claim £50?", "Can I claim $50?", False),
        ("Is 1.5 enough?", "Is 1,5 enough?", False),
        ("Is it safe at -5 degrees?", "Is it safe at 5 degrees?", False),
        ("Where is .env?", "Where is env?", False),
        ("???", "!!!", False),
    ],
)
def test_wording_ignores_style_and_keeps_symbols(first, second, is_same):
    assert (normalize_question(first) == normalize_question(second)) is is_same


def test_same_wording_needs_no_verification_and_only_two_candidates_are_verified():
    candidates = [(f"When is the {name} party?", name) for name in ("May", "June", "July")]
    assert match_question("when is the july party", candidates) == (2, 0)
    assert match_question("Date of the party?", candidates, {"June"}) == (1, 2)
    assert match_question("Date of the party?", candidates, {"July"}) == (None, 2)
    assert match_question("Date of the party?", candidates, {"May"}, cosine=0.5) == (None, 0)
    assert match_question("Date of the party?", []) == (None, 0)


@pytest.mark.parametrize(
    "question",
    ["What does PX1005 cost?", "What does part PX1004 cost, and where is the part stored?"],
)
def test_another_code_or_a_compound_question_never_matches(question):
    assert match_question(question, [("What does PX1004 cost?", "$4")], {"$4"}) == (None, 0)


@pytest.mark.parametrize(
    ("output", "is_used"),
    [
        ("What is the notice period after 5 years?", True),
        ("What is the notice period after years?", False),
        ("What is the notice period after 5 or 6 years?", False),
        ("And after 5 years", False),
        (" ", False),
    ],
)
def test_restatement_is_used_only_if_it_is_new_and_keeps_the_numbers(output, is_used):
    models = replace(build_fake_models(), restate_questions=lambda _: [output])
    restated = restate_follow_up("What is the notice period?", "and after 5 years?", models)
    assert restated == (output if is_used else None)
