from pipeline.faq import Citation, Faq
from pipeline.hierarchy import assign_parents, sort_in_tree_order
from tests.pipeline.builders import classify_kind


def build_tree(*entries):
    """Build entries from `(question, section, cited offsets)` tuples and assign their parents."""
    faqs = []
    for rank, (question, section, offsets) in enumerate(entries, 1):
        citations = tuple(Citation("x", offset, offset + 1, None, section) for offset in offsets)
        kind = classify_kind(question)
        faqs.append(Faq(rank, question, "", "", 1, "", kind, None, "generated", citations))
    return assign_parents(faqs)


def test_parent_is_the_entry_with_overlapping_citations():
    faqs = build_tree(
        ("How do I claim expenses?", "Expenses", [1, 2]),
        ("How do I correct my expenses?", "Expenses", [3, 4]),
        ("Who approves expenses?", "Expenses", [2]),
    )
    assert [faq.parent for faq in faqs] == [None, None, 1]
    assert [faq.rank for faq in sort_in_tree_order(faqs)] == [1, 3, 2]


def test_parent_without_overlap_must_share_section_and_subject():
    faqs = build_tree(
        ("How does parking work?", "Parking and cycling", [1]),
        ("How much does parking cost?", "Parking and cycling", [2]),
        ("Where are the showers?", "Parking and cycling", [3]),
        ("Can I claim parking fines?", "Expenses", [4]),
    )
    assert [faq.parent for faq in faqs] == [None, 1, None, None]
