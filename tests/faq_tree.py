"""A fixed FAQ for the staff policy, with a known parent-child hierarchy and known confidences."""

import pytest

from connectors.contract import PostedEntry, assign_entry_parents
from pipeline.faq import Citation, Faq, FaqSet
from pipeline.readers.read import read_document
from tests.service import POLICY

PARENT_QUESTION = "How do expenses work?"
UNRELATED_QUESTION = "What does parking cost?"
CHILD_QUESTION = "When are claims paid?"
DEADLINE_SENTENCE = "You must submit expense claims within 30 days of the purchase."
PAYMENT_SENTENCE = "Claims are paid with your salary."
PARKING_SENTENCE = "Parking permits cost $40 a month and renew on 1 March."


def build_faq_tree(document=None, confidences=(0.9, 0.8, 0.7)):
    """Return three entries in rank order: a parent, an unrelated entry, and the parent's child."""
    document = document or read_document(POLICY.encode(), "policy.md")
    rows = [
        (PARENT_QUESTION, "general", DEADLINE_SENTENCE, PAYMENT_SENTENCE),
        (UNRELATED_QUESTION, "specific", PARKING_SENTENCE),
        (CHILD_QUESTION, "specific", PAYMENT_SENTENCE),
    ]

    def build_citation(quote):
        start = document.text.index(quote)
        return Citation(quote, start, start + len(quote), None, "")

    def build_faq(rank, question, kind, *quotes):
        citations, confidence = tuple(map(build_citation, quotes)), confidences[rank - 1]
        answer = " ".join(quotes)
        return Faq(
            rank, question, answer, "", 1, "", kind, None, "generated", citations, confidence
        )

    return FaqSet(document, tuple(build_faq(rank, *row) for rank, row in enumerate(rows, 1)), ())


def build_posted_faq_tree(version_ids="aaa"):
    """Return the entries of `build_faq_tree` as `PostedEntry` values.

    `version_ids` has one character for each entry: the id of the version that the entry cites.
    """
    pairs = zip(build_faq_tree().faqs, version_ids, strict=True)
    return assign_entry_parents(
        [
            PostedEntry(f"e{faq.rank}", faq, True, "Policy", "", version_id)
            for faq, version_id in pairs
        ]
    )


@pytest.fixture
def stub_faq_generation(monkeypatch):
    """A function that makes later generation return `build_faq_tree` with the given confidences."""

    def install_stub(*confidences):
        def generate_faqs(document, models, **options):
            return build_faq_tree(document, confidences)

        monkeypatch.setattr("plugin.entries.generation.generate_faqs", generate_faqs)

    return install_stub
