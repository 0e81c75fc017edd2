import pytest

from tests.connectors.slack.block_kit import list_controls, render_as_text
from tests.connectors.slack.mock_workspace import PUBLIC
from tests.faq_tree import CHILD_QUESTION, PARENT_QUESTION, UNRELATED_QUESTION
from tests.service import POLICY


@pytest.fixture
def environment(slack):
    return slack.environment | {"FAQGEN_LEAST_CONFIDENCE": ""}  # the default


@pytest.fixture
def approve_entry(api_client, run_jobs, find_document):
    def approve_matching_entry(file, phrase):
        entry = find_document(file).find_entry(phrase)
        assert (
            api_client.patch(f"/api/v1/faqs/{entry.id}", json={"status": "approved"}).status_code
            == 200
        )
        run_jobs()

    return approve_matching_entry


def list_checkbox_states(message):
    elements = (element for block in message["blocks"] for element in list_controls(block))
    return ["initial_options" in element for element in elements if element["action_id"] == "tick"]


def test_child_entry_is_nested_until_its_parent_is_unchecked(slack, requester, stub_faq_generation):
    stub_faq_generation(0.9, 0.9, 0.9)
    requester.request_faq_by_link(slack.add_file(POLICY, shared=[PUBLIC]))
    lines = (f"1. {PARENT_QUESTION}", f"↳ 1.1. {CHILD_QUESTION}", f"2. {UNRELATED_QUESTION}")
    assert all(line in render_as_text(*requester.direct_messages) for line in lines)
    requester.uncheck_entry(requester.direct_messages[0], 1)
    assert f"2. {CHILD_QUESTION}" in render_as_text(*requester.direct_messages)
    requester.click_control(requester.direct_messages[0], "share")
    shared = render_as_text(slack.list_bot_messages(PUBLIC)[-1])
    assert f"2. {CHILD_QUESTION}" in shared and PARENT_QUESTION not in shared and "↳" not in shared


def test_low_confidence_entry_is_withheld_until_approved(
    slack, requester, stub_faq_generation, approve_entry
):
    stub_faq_generation(0.5, 0.49, None)
    requester.mention_bot(file := slack.add_file(POLICY))
    posted = render_as_text(slack.list_bot_messages(PUBLIC)[-1])
    assert PARENT_QUESTION in posted
    assert CHILD_QUESTION in posted
    assert UNRELATED_QUESTION not in posted
    assert "1 held back" in posted
    approve_entry(file, "$40")
    posted = render_as_text(slack.list_bot_messages(PUBLIC)[-1])
    assert UNRELATED_QUESTION in posted and "held back" not in posted


def test_preview_offers_unchecked_entries_if_all_have_low_confidence(
    slack, requester, stub_faq_generation
):
    stub_faq_generation(0.1, 0.2, 0.3)
    requester.mention_bot(file := slack.add_file(POLICY))
    assert "3 held back" in render_as_text(slack.list_bot_messages(PUBLIC)[-1])
    requester.request_faq_by_link(file)
    assert list_checkbox_states(*requester.direct_messages) == [False] * 3
    assert render_as_text(*requester.direct_messages).count("Low confidence") == 3
    requester.click_control(requester.direct_messages[0], "share")
    assert "No entry is ticked" in requester.last_private_text
    requester.click_control(
        requester.direct_messages[0], "tick", 3, selected_options=[{"value": "include"}]
    )
    assert list_checkbox_states(requester.direct_messages[0]) == [False, False, True]
    requester.click_control(requester.direct_messages[0], "share")
    shared = render_as_text(slack.list_bot_messages(PUBLIC)[-1])
    assert UNRELATED_QUESTION in shared
    assert "Low confidence" in shared
    assert PARENT_QUESTION not in shared
