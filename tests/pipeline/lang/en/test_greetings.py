import pytest

from pipeline.lang.en.greetings import strip_greetings


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Hi there! Quick question: when is payday? Thanks", "when is payday?"),
        ("Could you tell me about parental leave?", "parental leave?"),
        ("I need a parking permit", "I need a parking permit"),
        ("Is hi-vis clothing provided?", "Is hi-vis clothing provided?"),
        ("Hello", "Hello"),
        ("Are we closed on Thanksgiving? Thanks!", "Are we closed on Thanksgiving?"),
        ("Who sends thank you cards?", "Who sends thank you cards?"),
        ("Hello Fresh discount", "Hello Fresh discount"),
        ("I need help desk hours", "I need help desk hours"),
    ],
)
def test_greetings_and_request_prefixes_are_removed(question, expected):
    assert strip_greetings(question) == expected
