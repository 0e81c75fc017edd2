"""A document's Slack posts and answers follow its audience and the edits to its entries."""

from tests.connectors.slack.mock_workspace import COLLEAGUE, PRIVATE, PUBLIC
from tests.service import POLICY


def test_closing_a_document_removes_its_listed_posts_and_answers(
    slack, requester, colleague, find_document, api_client, run_jobs
):
    def list_labels_by_kind():
        outputs = api_client.get(f"{path}/places").json["places"]
        return {output["kind"]: output["label"] for output in outputs}

    colleague.mention_bot(file := slack.add_file(POLICY, owner=COLLEAGUE))
    path = f"/api/v1/documents/{find_document(file).id}"
    api_client.patch(path, json={"audience": "organisation"})
    requester.run_command("How much does a parking permit cost?", PRIVATE)
    requester.click_control(requester.last_private_message, "share_answer")
    labels = list_labels_by_kind()
    assert labels.keys() == {"post", "answers"} and labels["answers"] == "private conversations"

    api_client.patch(path, json={"audience": "owner"})
    run_jobs()
    assert not list_labels_by_kind()
    channels = {message["channel"] for message in slack.messages if message.get("bot_id")}
    for channel in (channel for channel in channels if not channel.startswith("D")):
        assert "$40 a month" not in str(slack.list_bot_messages(channel))


def test_text_cut_from_an_answer_is_removed_from_posts_previews_and_answers(
    slack, requester, find_document, api_client, run_jobs, stub_faq_generation
):
    def list_outputs():
        return [*slack.list_bot_messages(PUBLIC), *requester.direct_messages]

    def count_outputs_with(text):
        return sum(text in str(message) for message in list_outputs())

    kept_text, cut_text = "Parking permits cost $40 a month", "1 March"
    question = "How much does a parking permit cost?"
    stub_faq_generation(0.9, 0.9, 0.9)
    requester.mention_bot(file := slack.add_file(POLICY))
    requester.request_faq_by_link(file)
    requester.mention_bot(text=question)
    assert count_outputs_with(cut_text) == 3  # the posted FAQ, the preview and the answer

    entry_url = f"/api/v1/faqs/{find_document(file).find_entry(kept_text).id}"
    change = {"question": question, "answer": f"{kept_text}.", "status": "approved"}
    assert api_client.patch(entry_url, json=change).status_code == 200
    run_jobs()
    requester.mention_bot(text=question)
    assert (count_outputs_with(kept_text), count_outputs_with(cut_text)) == (3, 0)
