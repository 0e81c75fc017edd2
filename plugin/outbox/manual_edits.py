"""Stores manual edits to a published FAQ until a reviewer dismisses them."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from connectors.contract import PostedEntry
from pipeline.readers.sentences import find_sentence_spans
from plugin.audit_log import SYSTEM_ACTOR, record_collection_event, record_document_event
from plugin.store.collections import Collection
from plugin.store.deliveries import Delivery, ManualEdit, PostedText
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry
from plugin.store.queries import list_document_collections, list_entries, list_versions

MAX_MANUAL_EDIT_LENGTH = 1_000_000
IS_AWAITING_REVIEW = ManualEdit.text.is_not(None)

MANUAL_EDIT_MESSAGE = "Someone edited the posted FAQ by hand."

DELETED_TEXT_PLACEHOLDER = "[deleted]"
WORD = re.compile(r"[^\W_]+")
PLACEHOLDER_RUN = re.compile(r"\0(?:[\W_]*\0)?")
MIN_QUOTED_SHARE = 0.5  # the fraction of the shorter sentence's distinct words that must match
MIN_QUOTED_WORD_COUNT = 3


def save_published_entries(db: Session, delivery: Delivery, entries: Sequence[PostedEntry]) -> None:
    """Record the text that the target now shows, for comparison with a later manual edit."""
    db.execute(delete(PostedText).filter_by(delivery_id=delivery.id))
    # A document may have been deleted while its entries were being sent.
    statement = select(Entry.id).where(Entry.id.in_([entry.id for entry in entries]))
    existing_ids = set(db.scalars(statement.with_for_update(read=True, key_share=True)))
    for entry in entries:
        if entry.id in existing_ids:
            text_fields = {"question": entry.faq.question, "answer": entry.faq.answer}
            db.add(PostedText(delivery_id=delivery.id, entry_id=entry.id, **text_fields))
    delivery.published_entry_count = len(entries)
    if len(existing_ids) == len(entries):
        delivery.deleted_sentences = None


def save_manual_edit(db: Session, delivery: Delivery, text: str) -> None:
    """Save the manually edited `text` of a target, unless the same text was saved before.

    If a published entry's document has since been deleted, its sentences are redacted from `text`.
    """
    statement = select(PostedText).filter_by(delivery_id=delivery.id).order_by(PostedText.id)
    published_texts = db.scalars(statement).all()
    has_deleted_entries = len(published_texts) < delivery.published_entry_count
    if delivery.is_orphan or (has_deleted_entries and not delivery.deleted_sentences):
        return
    digest = sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()
    if db.scalar(select(ManualEdit.id).filter_by(delivery_id=delivery.id, digest=digest)):
        return
    if delivery.deleted_sentences:
        text = SentenceRedactor(delivery.deleted_sentences).redact_text(text, published_texts)
    edit = ManualEdit(
        delivery_id=delivery.id, digest=digest, text=text.strip()[:MAX_MANUAL_EDIT_LENGTH]
    )
    edit.document_id, edit.collection_id = delivery.document_id, delivery.collection_id
    edit.platform, edit.label = delivery.platform, delivery.label
    edit.posted_texts = [
        PostedText(
            entry_id=published_text.entry_id,
            question=published_text.question,
            answer=published_text.answer,
        )
        for published_text in published_texts
    ]
    db.add(edit)
    record_manual_edit_event(db, edit, SYSTEM_ACTOR, "found that the posted FAQ was edited by hand")


def list_manual_edits(db: Session, owner: StoredDocument | Collection) -> Sequence[ManualEdit]:
    """Return the manual edits of `owner` that await review, newest first."""
    owner_column = (
        ManualEdit.document_id if isinstance(owner, StoredDocument) else ManualEdit.collection_id
    )
    statement = select(ManualEdit).where(owner_column == owner.id, IS_AWAITING_REVIEW)
    return db.scalars(statement.order_by(ManualEdit.created_at.desc())).all()


def redact_manual_edits(db: Session, document: StoredDocument) -> None:
    """Remove the text of `document` from the manual edits of other FAQs that showed its entries.

    Call this before deleting `document`. It also sets `deleted_sentences` on the deliveries of
    those FAQs, so that an edit that is found later is redacted too.
    """
    entries = list_entries(db, document.id)
    entry_ids = {entry.id for entry in entries}
    posted_texts = db.scalars(
        select(PostedText).join(Entry).where(Entry.document_id == document.id)
    ).all()
    texts = {document.title, document.url}
    texts.update(text for posted in posted_texts for text in (posted.question, posted.answer))
    for entry in entries:
        texts.update((entry.question, entry.answer))
        for citation in entry.citations:
            texts.update((citation.quote, *citation.section.split(" > ")))
    sentences = hash_sentences(texts)
    for delivery in list_displaying_deliveries(db, document, posted_texts):
        delivery.deleted_sentences = [*(delivery.deleted_sentences or ()), *sentences]

    edit_ids = {posted.manual_edit_id for posted in posted_texts}
    statement = select(ManualEdit).where(ManualEdit.id.in_(edit_ids), IS_AWAITING_REVIEW)
    edits = [edit for edit in db.scalars(statement) if edit.document_id != document.id]
    if not edits:
        return
    # An edit may quote a sentence that an entry cited in an earlier version.
    version_texts = (version.text for version in list_versions(db, document.id))
    redactor = SentenceRedactor([*sentences, *hash_sentences(version_texts)])
    for edit in edits:
        retained = [posted for posted in edit.posted_texts if posted.entry_id not in entry_ids]
        edit.text = redactor.redact_text(edit.text or "", retained)


def list_displaying_deliveries(
    db: Session, document: StoredDocument, posted_texts: Iterable[PostedText]
) -> Sequence[Delivery]:
    """Return the deliveries of collections and of a parent page that may show `document`."""
    owner_ids = [collection.id for collection in list_document_collections(db, document)]
    statement = select(Delivery).where(
        Delivery.id.in_({posted.delivery_id for posted in posted_texts})
        | Delivery.collection_id.in_(owner_ids)
        | (Delivery.document_id == (document.parent_id or document.id))
    )
    deliveries = db.scalars(statement.order_by(Delivery.id))
    return [delivery for delivery in deliveries if delivery.document_id != document.id]


def hash_word(word: str) -> int:
    return zlib.crc32(word.lower().encode(errors="replace")) & 0xFFFF


def iter_sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    for line in re.finditer(r".+", text):
        for start, end in find_sentence_spans(line[0]):
            yield line.start() + start, line.start() + end


def hash_sentences(texts: Iterable[str]) -> list[list[int]]:
    """Return the distinct sentences of `texts`, each as the sorted hashes of its words."""
    sentences = {
        frozenset(map(hash_word, WORD.findall(text[start:end])))
        for text in texts
        for start, end in iter_sentence_spans(text)
    }
    return sorted(sorted(sentence) for sentence in sentences if sentence)


class SentenceRedactor:
    """Removes deleted sentences from a text, even if a user has changed some of their words."""

    def __init__(self, deleted_sentences: Iterable[Sequence[int]]) -> None:
        self.sentences_by_word: dict[int, set[frozenset[int]]] = defaultdict(set)
        for sentence in map(frozenset, deleted_sentences):
            for word in sentence:
                self.sentences_by_word[word].add(sentence)

    def redact_text(self, text: str, retained_texts: Iterable[PostedText]) -> str:
        """Replace the deleted words in `text`. Sentences of `retained_texts` are not changed."""
        retained_sentences = {
            frozenset(sentence)
            for posted in retained_texts
            for sentence in hash_sentences((posted.question, posted.answer))
        }
        segments, offset = [], 0
        for start, end in iter_sentence_spans(text):
            words = frozenset(map(hash_word, WORD.findall(text[start:end])))
            if words not in retained_sentences:
                redacted = mask_words(text[start:end], self.find_quoted_words(words))
                segments += [text[offset:start], redacted]
                offset = end
        return "".join([*segments, text[offset:]])

    def find_quoted_words(self, words: frozenset[int]) -> set[int]:
        """Return the hashes in `words` (one sentence) that occur in similar deleted sentences."""
        quoted_words: set[int] = set()
        for sentence in set().union(*(self.sentences_by_word.get(word, ()) for word in words)):
            shared_words = words & sentence
            min_count = max(
                min(MIN_QUOTED_WORD_COUNT, len(sentence)),
                MIN_QUOTED_SHARE * min(len(words), len(sentence)),
            )
            if len(shared_words) >= min_count:
                quoted_words |= shared_words
        return quoted_words


def mask_words(sentence: str, word_hashes: set[int]) -> str:
    """Replace each run of words whose hashes are in `word_hashes` with one placeholder."""
    masked = WORD.sub(lambda word: "\0" if hash_word(word[0]) in word_hashes else word[0], sentence)
    return PLACEHOLDER_RUN.sub(DELETED_TEXT_PLACEHOLDER, masked)


def record_manual_edit_event(db: Session, edit: ManualEdit, actor: str, action: str) -> None:
    if edit.document_id:
        record_document_event(db, db.get_one(StoredDocument, edit.document_id), actor, action)
    else:
        record_collection_event(db, db.get_one(Collection, edit.collection_id), actor, action)
