"""Keyword search when more passages match than PostgreSQL reads."""

from sqlalchemy import true

from plugin.search_index import full_text
from plugin.store.documents import StoredDocument
from plugin.store.passages import IndexedPassage, select_indexed_document_ids
from tests.service import on_both_databases


@on_both_databases
def test_best_visible_passage_is_first_among_many_matches(service, index_sentences, monkeypatch):
    monkeypatch.setattr(full_text, "CANDIDATE_COUNT", 5)
    monkeypatch.setattr(full_text, "MAX_COUNTED_MATCHES", 5)
    monkeypatch.setattr(full_text, "MAX_LISTED_DOCUMENTS", 2)
    common_sentences = ["Parking is outside.", "Permits expire.", "Lunch costs little."]
    index_sentences(service, "Common", common_sentences * 20)
    index_sentences(service, "Best", ["Parking permits cost forty dollars."])
    index_sentences(service, "Last", ["Parking is scarce."])

    def search_texts(terms, document_filter):
        with service.read() as db:
            document_ids = select_indexed_document_ids(document_filter)
            passage_ids = full_text.search_by_keywords(db, terms, document_ids)
            return [db.get_one(IndexedPassage, passage_id).text for passage_id in passage_ids]

    terms = ["parking", "permit", "cost", "zebra", "the"]
    assert search_texts(terms, true())[0] == "Parking permits cost forty dollars."
    assert search_texts(terms, StoredDocument.title == "Last") == ["Parking is scarce."]
    assert search_texts(["zebra", "the"], true()) == []
