"""Finds the approved entries whose questions are nearest to an embedding.

The embeddings are searched in pgvector where the database has it, and otherwise in memory. Either
copy may be out of date, so callers check each entry's status and visibility in the database.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

import numpy as np
from sqlalchemy import ColumnElement, delete, insert, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from pipeline.inference.paraphrase import MIN_CANDIDATE_COSINE, embed_questions
from pipeline.models.encoders import Embedder, Vectors
from pipeline.models.loader import LightModels
from plugin.qa.answer_cache import DOCUMENT_CHECKSUM
from plugin.search_index.pgvector_index import find_nearest_rows
from plugin.search_index.vector_index import (
    QUANTIZATION_MARGIN,
    QuantizedVectors,
    compute_approximate_cosines,
    quantize_vectors,
)
from plugin.service import Service
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry, EntryStatus
from plugin.store.pgvector import PENDING_ENTRIES, QUESTION_VECTORS, has_pgvector_tables
from plugin.store.questions import QuestionVector, decode_embeddings

DOCUMENT_BATCH_SIZE = 100
EMBEDDING_BATCH_SIZE = 64
PARTIAL_REFRESH_LOCK_TIMEOUT_SECONDS = 0.2
MAX_CANDIDATE_ENTRIES = 100

IS_APPROVED = Entry.status == EntryStatus.APPROVED
PENDING_ENTRY_IDS = select(PENDING_ENTRIES.c.entry_id)
EMBEDDING_MATCHES_QUESTION = (QuestionVector.entry_id == Entry.id) & (
    QuestionVector.question == Entry.question
)


class ApprovedQuestionIndex:
    """Delegates to pgvector or to a `QuestionMatrix`, as decided on each call."""

    def __init__(self) -> None:
        self.matrix = QuestionMatrix()
        self.refresh_lock = threading.Lock()

    def find_nearest_entry_ids(
        self, db: Session, vector: Vectors, document_filter: ColumnElement[bool]
    ) -> list[str]:
        """Return the ids of the entries that could match `vector`, most similar first.

        Only pgvector applies `document_filter`, so that hidden entries cannot fill the result.
        """
        if not has_pgvector_tables(db.connection()):
            return self.matrix.find_nearest_entry_ids(vector)
        document_ids = select(StoredDocument.id).where(document_filter)
        rows = find_nearest_rows(db, QUESTION_VECTORS, vector, document_ids, MAX_CANDIDATE_ENTRIES)
        return [entry_id for entry_id, cosine in rows if cosine > MIN_CANDIDATE_COSINE]

    def is_current(self, db: Session) -> bool:
        """Return whether the index has every change to an approved entry."""
        if has_pgvector_tables(db.connection()):
            return db.scalar(PENDING_ENTRY_IDS.limit(1)) is None
        return self.matrix.is_current(db)

    def refresh(self, service: Service, models: LightModels, *, is_partial: bool = False) -> None:
        """Apply the changes to approved entries since the last refresh.

        With `is_partial`, as used during a query, wait only briefly for the lock and process one
        batch. The worker's periodic full refresh handles the remainder.
        """
        timeout_seconds = PARTIAL_REFRESH_LOCK_TIMEOUT_SECONDS if is_partial else -1
        if not self.refresh_lock.acquire(timeout=timeout_seconds):
            return
        try:
            with service.read() as db:
                uses_pgvector = has_pgvector_tables(db.connection())
            if uses_pgvector:
                self.matrix = QuestionMatrix()
                while copy_pending_questions(service, models) and not is_partial:
                    pass
            else:
                self.matrix.refresh(service, models, is_partial=is_partial)
        finally:
            self.refresh_lock.release()


def copy_pending_questions(service: Service, models: LightModels) -> bool:
    """Apply one batch of pending entries to pgvector. Return False if none could be applied."""
    with service.read() as db:
        pending_ids = db.scalars(PENDING_ENTRY_IDS.limit(EMBEDDING_BATCH_SIZE)).all()
    if not pending_ids:
        return False
    embed_missing_questions(service, models, Entry.id.in_(pending_ids), is_partial=False)
    with service.write() as db:
        # The lock excludes edits, whose trigger would find the entry still listed as pending.
        locked_ids = db.scalars(
            select(Entry.id)
            .where(Entry.id.in_(pending_ids))
            .with_for_update(key_share=True, skip_locked=True)
        ).all()
        rows = db.execute(
            select(Entry.id, Entry.document_id, QuestionVector.embedding)
            .outerjoin(QuestionVector, EMBEDDING_MATCHES_QUESTION)
            .where(Entry.id.in_(locked_ids), IS_APPROVED)
        ).all()
        # An entry that was edited after `embed_missing_questions` stays pending.
        applied_ids = set(locked_ids) - {row.id for row in rows if row.embedding is None}
        db.execute(delete(QUESTION_VECTORS).where(QUESTION_VECTORS.c.id.in_(applied_ids)))
        db.execute(delete(PENDING_ENTRIES).where(PENDING_ENTRIES.c.entry_id.in_(applied_ids)))
        if records := [
            {**row._asdict(), "embedding": decode_embeddings([row.embedding])[0]}
            for row in rows
            if row.id in applied_ids
        ]:
            db.execute(insert(QUESTION_VECTORS), records)
    return bool(applied_ids)


class QuestionMatrix:
    """A matrix of quantized question embeddings, with one row for each approved entry.

    Unused rows are all zeros and are listed in `free_rows`.
    """

    def __init__(self) -> None:
        self.vectors: QuantizedVectors = np.zeros((0, Embedder.DIMENSIONS), np.int8)
        self.entry_ids: list[str] = []
        self.free_rows: list[int] = []
        self.rows_by_document: dict[str, list[int]] = {}
        self.change_tokens: dict[str, int] = {}
        self.checksum = (0, 0)

    def find_nearest_entry_ids(self, vector: Vectors) -> list[str]:
        """Return the ids of the entries that could match `vector`, most similar first."""
        cosines = compute_approximate_cosines(self.vectors[: len(self.entry_ids)], vector)
        rows = np.flatnonzero(cosines > MIN_CANDIDATE_COSINE - QUANTIZATION_MARGIN)
        top_rows = rows[np.argsort(-cosines[rows])[:MAX_CANDIDATE_ENTRIES]]
        return [self.entry_ids[row] for row in top_rows]

    def is_current(self, db: Session) -> bool:
        """Return whether no document has changed since the last complete refresh."""
        return tuple(db.execute(DOCUMENT_CHECKSUM).one()) == self.checksum

    def refresh(self, service: Service, models: LightModels, *, is_partial: bool) -> None:
        """Reload the entries of the documents that changed, or with `is_partial` one batch."""
        changed_tokens = self.find_changed_tokens(service)
        document_ids = list(changed_tokens)[: DOCUMENT_BATCH_SIZE if is_partial else None]
        for batch in batched(document_ids, DOCUMENT_BATCH_SIZE, strict=False):
            is_complete = embed_missing_questions(
                service, models, Entry.document_id.in_(batch), is_partial=is_partial
            )
            self.load_documents(service, batch)
            if is_complete:
                self.change_tokens |= {
                    document_id: changed_tokens[document_id] for document_id in batch
                }
        if changed_tokens:
            self.checksum = len(self.change_tokens), sum(self.change_tokens.values())

    def find_changed_tokens(self, service: Service) -> dict[str, int]:
        """Return the change tokens of new and changed documents, and evict deleted documents."""
        with service.read() as db:
            if self.is_current(db):
                return {}
            tokens = dict(db.execute(select(StoredDocument.id, StoredDocument.change_token)).all())
        known_ids = self.change_tokens.keys() | self.rows_by_document.keys()
        for deleted_id in known_ids - tokens.keys():
            self.remove_document(deleted_id)
        self.checksum = len(self.change_tokens), sum(self.change_tokens.values())
        return {
            document_id: token
            for document_id, token in tokens.items()
            if self.change_tokens.get(document_id) != token
        }

    def remove_document(self, document_id: str) -> None:
        rows = self.rows_by_document.pop(document_id, [])
        self.vectors[rows] = 0
        self.free_rows += rows
        self.change_tokens.pop(document_id, None)

    def load_documents(self, service: Service, document_ids: Sequence[str]) -> None:
        statement = select(Entry.document_id, Entry.id, QuestionVector.embedding)
        statement = statement.join(QuestionVector, EMBEDDING_MATCHES_QUESTION)
        with service.read() as db:
            records = db.execute(
                statement.where(IS_APPROVED, Entry.document_id.in_(document_ids))
            ).all()
        for document_id in document_ids:
            self.remove_document(document_id)
        for document_id, entry_id, embedding in records:
            row = self.free_rows.pop() if self.free_rows else self.allocate_row()
            self.entry_ids[row] = entry_id
            self.vectors[row] = quantize_vectors(decode_embeddings([embedding])[0])
            self.rows_by_document.setdefault(document_id, []).append(row)

    def allocate_row(self) -> int:
        """Return the index of a new row, growing the matrix if it is full."""
        row = len(self.entry_ids)
        if row == len(self.vectors):
            self.vectors = np.pad(self.vectors, ((0, row // 4 + 64), (0, 0)))
        self.entry_ids.append("")
        return row


def embed_missing_questions(
    service: Service, models: LightModels, entry_filter: ColumnElement[bool], *, is_partial: bool
) -> bool:
    """Store embeddings for the approved entries in `entry_filter` that have none.

    With `is_partial`, embed at most one batch. Return whether no embedding is missing any more.
    """
    statement = select(Entry.id, Entry.question).outerjoin(
        QuestionVector, EMBEDDING_MATCHES_QUESTION
    )
    statement = statement.where(IS_APPROVED, entry_filter)
    with service.read() as db:
        missing_rows = db.execute(statement.where(QuestionVector.entry_id.is_(None))).all()
    saved_count = 0
    pending_rows = missing_rows[: EMBEDDING_BATCH_SIZE if is_partial else None]
    for batch in batched(pending_rows, EMBEDDING_BATCH_SIZE, strict=False):
        entry_ids, questions = zip(*batch, strict=True)
        rows = [
            {"entry_id": entry_id, "question": question, "embedding": vector.tobytes()}
            for entry_id, question, vector in zip(
                entry_ids, questions, embed_questions(questions, models), strict=True
            )
        ]
        # An entry may have been deleted, or another worker may have inserted its embedding.
        with suppress(IntegrityError):
            with service.write() as db:
                db.execute(delete(QuestionVector).where(QuestionVector.entry_id.in_(entry_ids)))
                db.execute(insert(QuestionVector), rows)
            saved_count += len(rows)
    return saved_count == len(missing_rows)
