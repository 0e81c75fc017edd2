import pytest

from pipeline.lang.en.clauses import split_compound_question


def test_compound_question_is_split_into_its_questions():
    assert split_compound_question("When are salaries paid and do I get a paper payslip?") == [
        "When are salaries paid?",
        "do I get a paper payslip?",
    ]


@pytest.mark.parametrize(
    "question",
    [
        "When and where is the summer party?",
        "What if I lose my badge and do not report the loss?",
        "Can I carry over leave? I joined as a contractor.",
    ],
)
def test_single_question_is_not_split(question):
    assert split_compound_question(question) == [question]
