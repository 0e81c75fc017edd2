"""Retrieval from documents that are written directly to the search index, with fake models."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from sqlalchemy import select, true, update

from pipeline.models.t5 import Verdict
from pipeline.readers.read import read_document
from plugin.entries.drafts import build_entry, build_verbatim_faq
from plugin.qa.in_memory_service import add_indexed_document, create_in_memory_service
from plugin.qa.retrieval import retrieve_answer
from plugin.search_index.full_text import search_by_keywords
from plugin.search_index.indexer import deserialize_passage, enqueue_outdated_indexes, prepare_index
from plugin.search_index.vector_index import VectorIndex
from plugin.settings import Settings
from plugin.store.documents import StoredDocument
from plugin.store.entries import EntryStatus
from plugin.store.jobs import Job
from plugin.store.passages import DocumentIndex, IndexedPassage
from tests.pipeline.fake_models import accept_whole_text, build_fake_models, verify_by_keywords
from tests.service import on_both_databases

HANDBOOK = """# Staff handbook

## Annual leave

You can carry over up to five days of annual leave. Contractors cannot carry over any.

## Sick leave

You get ten days of paid sick leave a year.

## Parking

Parking permits cost $40 a month.

## Equipment

| Item | Replaced after |
|---|---|
| Laptop | 4 years |
| Phone | 3 years |
| Office chair | 10 years |
"""
OFFICE_GUIDE = """# Office guide

## Parking

A parking permit costs $55 a month.

## Visitors

Visitors must sign in at reception and wear a badge.

## Absence

You get ten days of paid sick leave a year.
"""
PERMIT_QUESTION = "What does a parking permit cost?"


class Library:
    """Indexes texts, each a year newer than the last, and records the verifier's prompts."""

    def __init__(self, service):
        self.service, self.texts, self.prompts = service, {}, []

    def add_documents(self, *texts):
        for text in texts:
            document = read_document(text.encode(), "page.md")
            created_at = datetime(2021 + len(self.texts), 6, 1, tzinfo=UTC)
            prepared = prepare_index(document, build_fake_models())
            add_indexed_document(self.service, "page.md", document.title, created_at, prepared)
            self.texts[document.title] = document.text

    def ask_question(self, question, verify=verify_by_keywords, document_filter=None, **overrides):
        """Return the answer to `question`, after checking its citations."""

        def verify_answers(prompts):
            self.prompts += prompts
            return list(map(verify, prompts))

        self.prompts = []
        models = replace(build_fake_models(), verify_answers=verify_answers, **overrides)
        document_filter = true() if document_filter is None else document_filter
        with self.service.read() as db:
            answer = retrieve_answer(db, VectorIndex(), models, question, document_filter)
        for part in (*answer.parts, *answer.see_also):
            text = self.texts[part.source.title]
            assert part.citations
            assert all(text[item.start : item.end] == item.quote for item in part.citations)
        return answer


@pytest.fixture
def library():
    return Library(create_in_memory_service(Settings()))


def score_all(logit):
    return lambda inputs: [logit] * len(inputs)


def test_answer_has_the_verified_sentence_with_its_conditions_or_the_table_row(library):
    library.add_documents(HANDBOOK)
    answer = library.ask_question("Hi! Can contractors carry over leave?")
    assert answer.text == (
        "Staff handbook: You can carry over up to five days of annual leave. "
        "Contractors cannot carry over any."
    )
    assert answer.parts[0].citations[0].quote == "Contractors cannot carry over any."
    assert library.ask_question("When is my phone replaced?").text.splitlines() == [
        "Staff handbook – Equipment:",
        "Item: Phone; Replaced after: 3 years",
    ]


def test_verifier_is_called_until_it_is_confident_and_never_for_a_hopeless_passage(library):
    library.add_documents(HANDBOOK)

    def ask_with_verdicts(*log_odds, relevance=0.0):
        verdicts = (Verdict(value, 0, 1) for value in log_odds)
        answer = library.ask_question(
            "leave", lambda _: next(verdicts), score_relevance=score_all(relevance)
        )
        assert len(library.prompts) == len(log_odds)
        return answer

    assert library.ask_question("?!").parts == ()
    assert ask_with_verdicts(9).is_answered
    answer = ask_with_verdicts(-9, 9)
    assert answer.parts[0].citations[0].quote == library.prompts[1].sentences[0]
    declined = ask_with_verdicts(-9, -9, -9)
    assert not declined.is_answered and len(declined.see_also) == 3
    hopeless = ask_with_verdicts(relevance=-20.0)
    assert not hopeless.is_answered and not hopeless.see_also


@pytest.mark.parametrize(("marker", "keeps_first_item"), [("-", False), ("1.", True)])
def test_late_evidence_comes_first_unless_that_would_cut_a_procedure(
    library, marker, keeps_first_item
):
    items = [f"Inspect valve {number} of the boiler for any sign of rust." for number in range(20)]
    items[15] = "Drain the radiator."
    library.add_documents("# Boiler\n\nDo this:\n\n" + "\n".join(f"{marker} {x}" for x in items))
    text = library.ask_question("How do I drain the radiator?").text
    assert "Do this:" in text and "Drain the radiator." in text and items[16] in text
    assert (items[0] in text) == keeps_first_item


def test_each_clause_of_a_compound_question_is_answered(library):
    library.add_documents(HANDBOOK, OFFICE_GUIDE)
    answer = library.ask_question("What leave can I carry over, and must visitors wear a badge?")
    assert [part.source.title for part in answer.parts] == ["Staff handbook", "Office guide"]
    assert not answer.has_conflict


def test_different_answers_are_shown_with_dates_and_agreeing_answers_once(library):
    library.add_documents(HANDBOOK, OFFICE_GUIDE)
    assert library.ask_question(PERMIT_QUESTION).text.split("\n\n") == [
        "The documents give different answers.",
        "Office guide (2022-06-01): A parking permit costs $55 a month.",
        "Staff handbook (2021-06-01): Parking permits cost $40 a month.",
    ]
    agreeing = library.ask_question(PERMIT_QUESTION, compare_answers=score_all(-9.0))
    assert len(agreeing.parts) == 1 and not agreeing.has_conflict
    assert library.ask_question("How many days of sick leave do I get?").text == (
        "Office guide – Absence: You get ten days of paid sick leave a year."
    )


def test_approved_entry_replaces_its_sentences_only_if_its_own_text_answers(library):
    library.add_documents("# Sickness\n\nCall your manager by 09:30. Bring a certificate on day 8.")
    with library.service.write() as db:
        row, document = db.scalar(select(IndexedPassage)), db.scalar(select(StoredDocument))
        faq = build_verbatim_faq(db, "What if I am ill?", deserialize_passage(row).passage, "")
        entry = build_entry(document, row.version_id, faq, 1)
        entry.status = EntryStatus.APPROVED
        db.add(entry)
    assert library.ask_question("When do I call my manager?").parts[0].source.is_reviewed

    def reject_entry(prompt):
        verdict = verify_by_keywords(prompt)
        return verdict._replace(log_odds=-9) if prompt.topic == faq.question else verdict

    [part] = library.ask_question("When do I call my manager?", reject_entry).parts
    assert "09:30" in part.text and not part.source.is_reviewed

    with library.service.write() as db:
        db.merge(entry).answer = "Bring a certificate on day 8."
    assert not library.ask_question("When do I call my manager?").is_answered
    assert library.ask_question("When do I bring a certificate?").parts[0].source.is_reviewed


@on_both_databases
def test_acronym_works_both_ways_if_the_viewer_may_see_its_definition(service):
    library = Library(service)
    library.add_documents(
        "# Glossary\n\nWe offer time off in lieu (TOIL). Each purchase order (PO) has a number.",
        "# Rules\n\n## Hours\n\nTime off in lieu expires in May.\n\n## Buying\n\nSam signs a PO.",
        "# Scrum\n\n## Roles\n\nAsk a product owner (PO).\n\n## Plans\n\nThe PO sets priorities.",
    )
    assert "May" in library.ask_question("when does toil expire").text
    assert "Sam" in library.ask_question("Who signs purchase orders?").text
    assert not library.ask_question("Which purchase order sets priorities?").is_answered
    hidden_glossary = StoredDocument.title != "Glossary"
    assert not library.ask_question("when does toil expire", document_filter=hidden_glossary).parts


@on_both_databases
def test_code_selects_its_row_among_3000_and_an_absent_code_is_declined(service):
    library = Library(service)
    rows = (f"| PX-{1000 + index}-K | {104001 + index} | ${index}.50 |" for index in range(3000))
    library.add_documents("# Spares\n\n| Part | Stock | Price |\n|---|---|---|\n" + "\n".join(rows))

    def ask_for_rows(question):
        answer = library.ask_question(question, accept_whole_text, score_relevance=score_all(0))
        return answer.text.splitlines()[1:]

    for question in ("What is the price of part PX-1320-K?", "px1320k", "104321"):
        assert ask_for_rows(question) == ["Part: PX-1320-K; Stock: 104321; Price: $320.50"]
    for question in ("What is the price of part PX-9320-K?", "PX-132", "204321"):
        assert ask_for_rows(question) == [] and not library.prompts


@on_both_databases
def test_keyword_search_stems_terms_and_ranks_rare_terms_first(service):
    library = Library(service)
    library.add_documents(HANDBOOK, OFFICE_GUIDE, "# Pensions\n\nThe employer pays 5%.")
    with service.read() as db:
        document_ids = select(StoredDocument.id)
        top_id, *other_ids = search_by_keywords(db, ["leave", "badges"], document_ids)
        assert "badge" in db.get(IndexedPassage, top_id).text and len(other_ids) == 3
        handbook_ids = document_ids.filter_by(title="Staff handbook")
        assert len(search_by_keywords(db, ["leave", "badges"], handbook_ids)) == 2
        assert not search_by_keywords(db, ["employee"], document_ids)
    assert library.ask_question('Must "visitors" OR (* sign in & wear a badge?').is_answered


def test_index_of_an_older_format_answers_until_it_is_rebuilt_once(
    service, answer_service, run_jobs
):
    library = Library(service)
    library.add_documents(HANDBOOK)
    with service.write() as db:
        db.execute(update(DocumentIndex).values(format_version=1))
        old_key = db.scalar(select(DocumentIndex.key))
    for _ in range(2):
        with service.write() as db:
            enqueue_outdated_indexes(db)
        assert "$40" in library.ask_question(PERMIT_QUESTION).text
    run_jobs()
    with service.write() as db:
        enqueue_outdated_indexes(db)
        assert db.scalar(select(DocumentIndex.key)) != old_key
        assert len(db.scalars(select(Job).filter_by(kind="index")).all()) == 1
