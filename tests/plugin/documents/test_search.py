"""Listing, searching and filtering documents."""

from sqlalchemy import event, select

from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.documents.replacement import upload_version
from plugin.documents.search import (
    DocumentFilters,
    browse_documents,
    list_documents,
    list_documents_needing_attention,
    set_favourite,
)
from plugin.entries.review import EntryEdit, edit_entry
from plugin.entries.search import search_entries
from plugin.outbox.deliveries import get_or_create_delivery
from plugin.store.base import generate_id
from plugin.store.deliveries import DeliveryStatus
from plugin.store.documents import Favourite, Status, StoredDocument
from plugin.store.entries import EntryStatus
from plugin.store.queries import list_entries
from tests.service import POLICY, on_both_databases

pytestmark = on_both_databases


def edit_entry_by_answer(service, document_id, words, **fields):
    with service.write() as db:
        (entry,) = (entry for entry in list_entries(db, document_id) if words in entry.answer)
        edit_entry(
            db, db.get_one(StoredDocument, document_id), entry, EntryEdit(**fields), "reviewer"
        )


def upload_text_version(service, document_id, text):
    with service.write() as db:
        file = SourceFile("policy.md", text.encode())
        upload_version(db, db.get_one(StoredDocument, document_id), file, "reviewer")


def test_search_matches_word_prefixes_case_insensitively_without_operators(
    service, add_document, run_jobs
):
    policy_id = add_document(POLICY + "\nObsolete.\n", "Règles_2.md", count="all")
    upload_text_version(service, policy_id, POLICY + "\nÉTÉ 5% a/b\\c.\n")
    run_jobs()
    edit_entry_by_answer(service, policy_id, "permits", question="Où garer?")
    with service.write() as db:
        upload_document(db, SourceFile("Other.md", b"Words."), "reviewer")

    with service.read() as db:

        def search_document_ids(search):
            return [
                summary.document.id
                for summary in list_documents(db, DocumentFilters(search), 9, 0)[0]
            ]

        for search in ("STAFF", "RÈGLES_2", "été", "OÙ", "5%", "perm", "a/b\\c", "où staff été"):
            assert search_document_ids(search) == [policy_id], search
        for search in (
            "staff other",
            "obsolete",
            "st_ff",
            "%",
            "'a' | \"OR\"",
            "\x00",
            "a " * 99 + "zz",
        ):
            assert search_document_ids(search) == [], search
        assert [entry.question for entry, _ in search_entries(db, "OÙ $40", 9)] == ["Où garer?"]
        assert search_entries(db, "où salary", 9) == search_entries(db, "%", 9) == []


def test_listing_uses_three_queries_and_loads_no_file_or_text(service, add_document):
    for name in "abc":
        add_document(name=f"{name}.md")
    statements = []
    event.listen(
        service.engine, "after_cursor_execute", lambda *arguments: statements.append(arguments[2])
    )
    with service.read() as db:
        page, total_count = list_documents(db, DocumentFilters(), 2, 0)
        assert (len(page), total_count) == (2, 3)
        assert all(
            summary.document.version.word_count and summary.entry_counts["draft"]
            for summary in page
        )
    queries = [statement for statement in statements if statement.startswith("SELECT")]
    assert len(queries) == 3
    assert not any(f".{name} " in query for query in queries for name in ("file", "text"))


def test_attention_list_is_ordered_by_urgency(service, add_document, run_jobs):
    stale_id, failed_id, undelivered_id, new_id, reviewed_id = (
        add_document(name=f"{index}.md", count="all") for index in range(5)
    )
    for document_id in (stale_id, reviewed_id):
        edit_entry_by_answer(service, document_id, "30 days", status=EntryStatus.APPROVED)
    upload_text_version(service, stale_id, POLICY.replace("30 days", "14 days"))
    run_jobs()
    with service.write() as db:
        document = db.get_one(StoredDocument, failed_id)
        document.status, document.error = Status.FAILED, "The disk is full."
        delivery = get_or_create_delivery(
            db, db.get_one(StoredDocument, undelivered_id), "board", "1", {}
        )
        delivery.status, delivery.error = DeliveryStatus.FAILED, "The board is locked."
        attention_items = list_documents_needing_attention(db, 9)

    assert [item.document.id for item in attention_items] == [
        stale_id,
        failed_id,
        undelivered_id,
        new_id,
    ]
    assert [item.need for item in attention_items] == ["stale", "failed", "undelivered", "new"]
    reasons = ["The source of 1 entry has changed.", "The disk is full.", "The board is locked."]
    assert [item.reason for item in attention_items[:3]] == reasons


def test_favourites_are_per_actor_and_deleted_with_the_document(service):
    with service.write() as db:
        document = upload_document(db, SourceFile("a.md", b"Words."), "reviewer")
        for actor, is_favourite in (
            ("admin", True),
            ("admin", True),
            ("reviewer", True),
            ("reviewer", False),
        ):
            set_favourite(db, document, actor, is_favourite)
        for actor, expected in (("admin", True), ("reviewer", False)):
            assert list_documents(db, DocumentFilters(favourited_by=actor), 9, 0)[1] == expected
            assert (
                list_documents(db, DocumentFilters(), 9, 0, actor=actor)[0][0].is_favourite
                is expected
            )
        delete_document(db, document)
        assert db.scalars(select(Favourite)).all() == []


def test_search_for_common_words_skips_the_full_count(service, monkeypatch):
    monkeypatch.setattr("plugin.store.full_text.COMMON_WORD_MIN_MATCHES", 2)
    monkeypatch.setattr("plugin.documents.search.RECENT_DOCUMENT_COUNT", 4)
    for name in ("leave old rare", "leave old", "leave old b", "other", *["leave new"] * 3):
        with service.write() as db:
            upload_document(db, SourceFile(f"{name}.md", generate_id().encode()), "reviewer")

    with service.read() as db:
        for search, offset, expected_suffixes, total_count, is_count_partial in (
            ("leave", 0, ["new", "new"], 3, True),
            ("lea ne", 0, ["new", "new"], 3, True),
            ("leave", 2, ["new", "old b"], 6, False),
            ("leave old", 0, ["old b", "old"], 3, False),
            ("leave rare", 0, ["old rare"], 1, False),
            ("new rare", 0, [], 0, False),
            ("eave rare", 0, [], 0, False),
        ):
            page = browse_documents(db, DocumentFilters(search), 2, offset, "reviewer")
            titles = [summary.document.title.lower() for summary in page.summaries]
            assert titles == [f"leave {suffix}" for suffix in expected_suffixes], search
            assert (page.total_count, page.is_count_partial) == (total_count, is_count_partial), (
                search
            )
