import pytest

from pipeline.lang.en.questions import (
    CELL_QUESTION_WORDS,
    format_entry_question,
    is_channel_question,
    is_direct_question,
    starts_with_question_word,
)


@pytest.mark.parametrize(
    ("raw_question", "expected"),
    [
        ("hi all, how do i reset my VPN token?? thanks!", "How do I reset my VPN token?"),
        ("<@U123> WHERE DO I PARK :wave:", "Where do I park?"),
        ("I lost my card. what do i do", "I lost my card. what do I do?"),
        ("History of C#: who wrote it?", "History of C#: who wrote it?"),
        ("parking permit cost", None),
        ("hello there, thanks", None),
    ],
)
def test_a_question_is_formatted_and_other_text_is_rejected(raw_question, expected):
    assert format_entry_question(raw_question) == expected


def test_only_the_whole_first_word_counts_as_a_question_word():
    assert starts_with_question_word("WHAT's the limit")
    assert not starts_with_question_word("However, it is closed")
    assert not starts_with_question_word("")


def test_the_caller_selects_question_words_and_prepositions():
    assert starts_with_question_word("May 2026")
    assert not starts_with_question_word("May 2026", CELL_QUESTION_WORDS)
    assert starts_with_question_word("By when must I apply", allow_preposition=True)
    assert not starts_with_question_word("By when must I apply")


@pytest.mark.parametrize(
    ("message", "expected_direct", "expected_in_channel"),
    [
        ("Parking is free?", True, True),
        ("how do i park", True, True),
        ("will check tomorrow", True, False),
        ("See https://example.com/?page=2", True, False),
        ("Have a look", False, False),
    ],
)
def test_question_detection_is_stricter_in_a_channel(message, expected_direct, expected_in_channel):
    assert is_direct_question(message) == expected_direct
    assert is_channel_question(message) == expected_in_channel
