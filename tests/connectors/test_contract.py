"""The entry hierarchy that connectors receive."""

from tests.faq_tree import build_posted_faq_tree


def test_entry_has_no_parent_from_another_version():
    assert [entry.faq.parent for entry in build_posted_faq_tree("aaa")] == [None, None, 1]
    assert [entry.faq.parent for entry in build_posted_faq_tree("aab")] == [None, None, None]
