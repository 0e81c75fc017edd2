"""Matching and restating with the real models, on clear-cut cases."""

import pytest

from pipeline.inference.paraphrase import embed_questions
from pipeline.qa.follow_ups import restate_follow_up
from pipeline.qa.matching import StoredAnswer, find_matching_answer

PAYDAY = StoredAnswer("When do we get paid?", "Salaries are paid on the 25th of each month.")
PARTY = StoredAnswer("When is the summer party?", "The summer party is on 3 July.")
SICK_NOTE = StoredAnswer(
    "What do I do if I am sick?", "After seven days of sickness you need a doctor's note."
)


@pytest.mark.parametrize(
    ("question", "stored", "is_match"),
    [
        ("What day do we get paid?", PAYDAY, True),
        ("When will I get a pay rise?", PAYDAY, False),
        ("What date is the summer party?", PARTY, True),
        ("When is the Christmas party?", PARTY, False),
        ("What time must I call in sick by?", SICK_NOTE, False),
    ],
)
def test_a_rewording_matches_and_a_near_miss_does_not(models, question, stored, is_match):
    vectors = embed_questions([question, stored.question], models)
    index = find_matching_answer(question, vectors[0], [stored], vectors[1:], models, min_cosine=0)
    assert (index == 0) is is_match


def test_follow_up_takes_its_subject_from_the_previous_question(models):
    previous = "How do I reset my password on Android?"
    restated = restate_follow_up(previous, "what about on an iPhone?", models)
    assert "password" in restated and "iPhone" in restated
    previous = "How much annual leave do full-time staff get?"
    assert restate_follow_up(previous, "How much does a parking permit cost?", models) is None
