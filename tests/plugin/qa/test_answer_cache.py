"""Access control and invalidation for approved, cached and retrieved answers."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from plugin.access.audience import set_audience
from plugin.access.policy import Viewer
from plugin.documents.deletion import delete_document
from plugin.documents.ingestion import SourceFile, add_version, upload_document
from plugin.documents.status import set_withdrawn
from plugin.entries.review import EntryEdit, edit_entry
from plugin.qa.answer_cache import build_query, load_answer
from plugin.store.base import Base
from plugin.store.documents import Audience, StoredDocument
from plugin.store.entries import EntryStatus
from plugin.store.jobs import QueueName
from plugin.store.queries import list_entries
from plugin.store.questions import Query
from tests.service import POLICY, on_both_databases

PERMITS_QUESTION = "How much do parking permits cost?"
LEAVE_QUESTION = "How many days of annual leave can I carry over?"
ALARM_GUIDE = """# Door alarm

## Enabling the alarm

To enable the door alarm, press the green button for three seconds.

## Disabling the alarm

To disable the door alarm, turn the key to the left.
"""

REVIEWER = Viewer("reviewer", is_reviewer=True)
OWNER = Viewer("slack:OWNER", is_member=True)
MEMBER = Viewer("slack:MEMBER", is_member=True)
GUEST = Viewer("slack:GUEST")
VIEWERS = {
    "reviewer": REVIEWER,
    "owner": OWNER,
    "member": MEMBER,
    "guest": GUEST,
    "guest in the channel": replace(GUEST, channel="C1"),
    "member in another channel": replace(MEMBER, channel="C"),
    "owner posting in the channel": replace(OWNER, channel="C1", is_channel_visible=True),
    "owner posting to members": replace(
        OWNER, channel="C2", is_channel_visible=True, has_only_members=True
    ),
    "owner posting to guests": replace(OWNER, channel="C2", is_channel_visible=True),
}
CHANNEL_VIEWERS = {"guest in the channel", "owner posting in the channel"}
MEMBER_VIEWERS = {"owner", "member", "member in another channel", "owner posting to members"}


@pytest.fixture
def ask_question(answer_service):
    return lambda question, viewer=REVIEWER: answer_service.answer_query(
        build_query(question, viewer, private=True)
    )


@pytest.fixture
def update_document(service):
    """Return a function that sets `fields` on a document and then calls `action` on it."""

    def apply_update(document_id, action=None, *arguments, **fields):
        with service.write() as db:
            document = db.get_one(StoredDocument, document_id)
            for name, value in fields.items():
                setattr(document, name, value)
            if action:
                action(db, document, *arguments)

    return apply_update


@pytest.fixture
def edit_matching_entry(update_document):
    """Return a function that edits the one entry whose answer contains `answer_fragment`."""

    def apply_edit(db, document, answer_fragment, fields):
        (entry,) = (
            candidate
            for candidate in list_entries(db, document.id)
            if answer_fragment in candidate.answer
        )
        edit_entry(db, document, entry, EntryEdit(**fields), "reviewer")

    return lambda document_id, answer_fragment, **fields: update_document(
        document_id, apply_edit, answer_fragment, fields
    )


@pytest.fixture
def upload_and_index(service, run_jobs):
    """Return a function that uploads, parses and indexes a document without drafting entries."""

    def upload_text(text, file_name):
        with service.write() as db:
            document = upload_document(db, SourceFile(file_name, text.encode()), "reviewer")
        run_jobs(queue_names=[QueueName.READ])
        return document.id

    return upload_text


def get_cited_document_ids(answer):
    return {part.source.document_id for part in (*answer.parts, *answer.see_also)}


@on_both_databases
def test_approved_cached_and_retrieved_answers_respect_audience(
    add_document, ask_question, update_document, edit_matching_entry
):
    policy_id = add_document(count="all")
    edit_matching_entry(policy_id, "$40", question=PERMITS_QUESTION, status=EntryStatus.APPROVED)
    update_document(policy_id, owner=OWNER.name, channels=["C1"])

    def assert_answered_viewers(expected, **fields):
        update_document(policy_id, **fields)
        # The three questions get an approved entry, a retrieved answer and a cached answer. Viewers
        # with access ask first, so that the answer is in the cache when the others ask.
        for question in (PERMITS_QUESTION, LEAVE_QUESTION, LEAVE_QUESTION):
            names = sorted(VIEWERS, key=lambda name: name not in expected)
            answers = {name: ask_question(question, VIEWERS[name]) for name in names}
            answered_names = {name for name in names if get_cited_document_ids(answers[name])}
            assert answered_names == expected, question
        assert all(answers[name].is_cached for name in expected)

    assert_answered_viewers(
        MEMBER_VIEWERS | CHANNEL_VIEWERS | {"reviewer"}, audience=Audience.ORGANISATION
    )
    assert_answered_viewers(set(), withdrawn=True)
    assert_answered_viewers(set(), withdrawn=False, unverified=True)
    assert_answered_viewers(
        CHANNEL_VIEWERS | {"owner"}, unverified=False, in_review=False, audience=Audience.CHANNELS
    )
    assert_answered_viewers({"owner"}, audience=Audience.OWNER)


@on_both_databases
def test_cached_answer_is_shared_only_by_viewers_with_identical_access(
    upload_and_index, ask_question, update_document
):
    policy_id = upload_and_index(POLICY, "policy.md")
    update_document(policy_id, set_audience, Audience.ORGANISATION, "reviewer")
    assert not ask_question(PERMITS_QUESTION, MEMBER).is_cached
    assert ask_question(PERMITS_QUESTION, OWNER).is_cached

    private_id = upload_and_index(
        "# Parking permits\n\nParking permits cost $15 a month for directors.", "deal.md"
    )
    update_document(private_id, owner=OWNER.name, in_review=False)
    owner_answer = ask_question(PERMITS_QUESTION, OWNER)
    member_answer = ask_question(PERMITS_QUESTION, MEMBER)
    assert private_id in get_cited_document_ids(owner_answer) and not owner_answer.is_cached
    assert get_cited_document_ids(member_answer) == {policy_id} and member_answer.is_cached
    scoped_answer = ask_question(PERMITS_QUESTION, replace(OWNER, document_id=policy_id))
    assert get_cited_document_ids(scoped_answer) == {policy_id}


@on_both_databases
def test_cache_is_invalidated_when_documents_or_entries_change(
    service,
    add_document,
    upload_and_index,
    ask_question,
    update_document,
    edit_matching_entry,
    run_jobs,
):
    def ask_expecting_cache_miss():
        first = ask_question(PERMITS_QUESTION)
        second = ask_question(PERMITS_QUESTION.lower().rstrip("?"))
        assert not first.is_cached and second == replace(first, is_cached=True)
        return first.text

    assert not any(
        ask_question(PERMITS_QUESTION).is_answered or ask_question(PERMITS_QUESTION).is_cached
        for _ in range(2)
    )
    policy_id = add_document(count="all")
    assert "$40" in ask_expecting_cache_miss()
    upload_and_index(ALARM_GUIDE, "alarm.md")
    assert "$40" in ask_expecting_cache_miss()

    edit_matching_entry(
        policy_id,
        "$40",
        question=PERMITS_QUESTION,
        answer="It is $40.",
        status=EntryStatus.APPROVED,
    )
    approved = ask_question(PERMITS_QUESTION)
    assert (approved.text, approved.is_cached) == ("It is $40.", True)
    assert approved.parts[0].source.is_reviewed and "$40" in approved.parts[0].citations[0].quote
    edit_matching_entry(policy_id, "$40", answer="They are $40.")
    assert ask_question(PERMITS_QUESTION).text == "They are $40."
    edit_matching_entry(policy_id, "$40", status=EntryStatus.REJECTED)
    assert not ask_question(PERMITS_QUESTION).is_answered
    uncut_answer = "Parking permits cost $40 a month and renew on 1 March. They are blue."
    edit_matching_entry(policy_id, "$40", answer=uncut_answer, status=EntryStatus.APPROVED)

    update_document(
        policy_id,
        add_version,
        SourceFile("policy.md", POLICY.replace("$40", "$55").encode()),
        "admin",
    )
    run_jobs(queue_names=[QueueName.READ])
    assert "$55" in (text := ask_expecting_cache_miss()) and "$40" not in text  # the entry is stale
    update_document(policy_id, set_withdrawn, True, "reviewer")
    assert not ask_question(PERMITS_QUESTION).is_answered
    update_document(policy_id, set_withdrawn, False, "reviewer")
    assert "$55" in ask_expecting_cache_miss()

    update_document(policy_id, delete_document)
    assert not get_cited_document_ids(ask_question(PERMITS_QUESTION))
    with service.read() as db:
        assert not any(load_answer(db, query) for query in db.query(Query).filter_by(answered=True))
        rows = [row for table in Base.metadata.tables.values() for row in db.execute(select(table))]
    assert "renew on" not in repr(rows) and "They are" not in repr(rows)


def test_reindexing_hides_old_version_and_embeds_only_new_sentences(
    service,
    upload_and_index,
    ask_question,
    update_document,
    run_jobs,
    load_document,
    answer_service,
    monkeypatch,
):
    policy_id = upload_and_index(POLICY, "policy.md")
    assert "$40" in ask_question(PERMITS_QUESTION).text
    update_document(
        policy_id,
        add_version,
        SourceFile("policy.md", POLICY.replace("$40", "$55").encode()),
        "admin",
    )
    embedded, embed = [], answer_service.models.embed

    def record_embedding(texts):
        if not embedded:
            embedded.extend(texts)
            embedded.append(
                (
                    get_cited_document_ids(ask_question(PERMITS_QUESTION)),
                    load_document(policy_id).status,
                )
            )
        return embed(texts)

    monkeypatch.setitem(
        vars(answer_service), "models", replace(answer_service.models, embed=record_embedding)
    )
    run_jobs(queue_names=[QueueName.READ])
    sentence, state_during_indexing = embedded
    assert "$55" in sentence and state_during_indexing == (set(), "running")
    assert "$55" in ask_question(PERMITS_QUESTION).text


def test_opposite_question_does_not_hit_cache(upload_and_index, ask_question):
    upload_and_index(ALARM_GUIDE, "alarm.md")
    assert "green button" in ask_question("How do I enable the door alarm?").parts[0].text
    answer = ask_question("How do I disable the door alarm?")
    assert "turn the key" in answer.parts[0].text and not answer.is_cached
    assert ask_question("How can I disable the door alarm?").is_cached


def test_conflicting_approved_entries_cite_both_documents(
    add_document, ask_question, edit_matching_entry
):
    document_ids = {
        price: add_document(POLICY.replace("$40", price), count="all") for price in ("$40", "$55")
    }
    for price, document_id in document_ids.items():
        edit_matching_entry(
            document_id, price, question=PERMITS_QUESTION, status=EntryStatus.APPROVED
        )
    assert get_cited_document_ids(ask_question(PERMITS_QUESTION)) == set(document_ids.values())
