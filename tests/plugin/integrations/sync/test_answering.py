"""Synchronised pages as sources of answers."""

from sqlalchemy import select, true

from connectors.pages import Gone
from plugin.access.policy import Viewer
from plugin.qa.answer_cache import build_query
from plugin.store.jobs import QueueName
from plugin.store.passages import IndexedPassage, select_indexed_document_ids
from tests.connectors.story import PAGE
from tests.service import on_both_databases


@on_both_databases
def test_synced_page_answers_until_it_is_withdrawn(
    wiki, run_sync, send_page_event, load_page_document, answer_service
):
    def ask_question():
        viewer = Viewer("employee", is_member=True)
        return answer_service.answer_query(
            build_query("What do parking permits cost?", viewer, private=True)
        )

    reasons = {"1": "was deleted", "2": "was archived", "3": "was restricted"}
    for page_id in reasons:
        wiki.save_page(page_id, PAGE, public=True)
    run_sync()
    assert not any(load_page_document(page_id).entries for page_id in reasons)
    for page_id, reason in reasons.items():
        assert "$40" in ask_question().text and ask_question().is_cached
        wiki.states[page_id] = Gone(reason)
        send_page_event(page_id)
        latest_answer = ask_question()
        sources = {
            part.source.document_id for part in (*latest_answer.parts, *latest_answer.see_also)
        }
        assert load_page_document(page_id).id not in sources and not latest_answer.is_cached
    assert not sources


def test_renamed_page_is_indexed_under_new_title(wiki, send_page_event, service, answer_service):
    def get_indexed_titles():
        with service.read() as db:
            return {topic.partition(" > ")[0] for topic in db.scalars(select(IndexedPassage.topic))}

    def are_all_passages_searchable():
        (vector,) = answer_service.models.embed(["parking"])
        with service.read() as db:
            passage_ids = answer_service.vector_index.search_passages(
                db, vector, select_indexed_document_ids(true())
            )
            return set(passage_ids) == set(db.scalars(select(IndexedPassage.id)))

    for title in ("London office", "Leeds office"):
        wiki.save_page("1", PAGE, title)
        send_page_event("1", queue_names=[QueueName.QUICK, QueueName.READ])
        assert get_indexed_titles() == {title} and are_all_passages_searchable()
