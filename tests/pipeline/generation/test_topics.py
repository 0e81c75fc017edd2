import pytest

from pipeline.faq import Citation, Faq, SourceReference
from pipeline.generation.topics import assign_topics


def build_faq(title, section=""):
    citations = (Citation("Yes.", 0, 4, None, section),)
    source = SourceReference(f"{title}.md", title)
    return Faq(
        1, "Is it?", "Yes.", "", 1, "", "yes_no", None, "generated", citations, source=source
    )


@pytest.mark.parametrize(
    ("locations", "expected_topics"),
    [
        ([("Leave", "Sick")] * 2 + [("Leave", "Annual")] * 2 + [("Pay",)], ["Leave", "Pay"]),
        ([("Leave", "1. Sick > Notes")] * 5 + [("Leave", "Annual")] * 4, ["Sick", "Annual"]),
        (
            [("Leave", "Sick")] * 5 + [("Leave", "Annual")] * 4 + [("Pay",)],
            ["Leave: Sick", "Leave: Annual", "Pay"],
        ),
        ([("Leave", "Sick")] * 8 + [("Leave", "Annual")], ["Leave"]),
        ([("Leave",), ("Leave",), ("Pay",), ("Keys",), ("Desks",), ("Mugs",)], ["Leave", "Other"]),
    ],
)
def test_topic_is_the_document_unless_it_has_many_entries_or_one(locations, expected_topics):
    faqs = assign_topics([build_faq(*location) for location in locations])
    assert list(dict.fromkeys(faq.topic for faq in faqs)) == expected_topics
