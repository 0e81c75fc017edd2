import pytest

from tests.pipeline.builders import classify_kind


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        ("Can I work abroad?", "yes_no"),
        ("If I resign, do I keep my laptop?", "yes_no"),
        ("How long is probation?", "specific"),
        ("When I travel, how do I book a hotel?", "general"),
        ("How do I claim expenses?", "general"),
    ],
)
def test_question_kind_is_classified(question, kind):
    assert classify_kind(question) == kind
