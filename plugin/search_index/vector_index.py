"""Vector search over sentence embeddings.

pgvector selects the candidate sentences where the database has it. For the documents that are not
in pgvector, a worker selects them from int8-quantized embeddings in its memory. All candidates are
ranked by their exact embeddings from the database.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, select, true
from sqlalchemy.orm import Session

from pipeline.models.encoders import Vectors
from pipeline.qa.retrieval import NEAREST_SENTENCE_COUNT, rank_passages_by_similarity
from plugin.search_index.indexer import decode_sentence_vectors
from plugin.search_index.pgvector_index import find_nearest_rows
from plugin.store.passages import DocumentIndex, IndexedPassage, IndexedSentence
from plugin.store.pgvector import PENDING_DOCUMENTS, SENTENCE_VECTORS, has_pgvector_tables

QUANTIZATION_SCALE = 127
# Nine standard deviations of a cosine's rounding error, 1 / (QUANTIZATION_SCALE * sqrt(12)).
QUANTIZATION_MARGIN = 0.02
PRODUCT_BATCH_SIZE = 512  # rows; bounds the float32 copy that NumPy makes for a product
LOAD_BATCH_SIZE = 200  # documents
MAX_CANDIDATE_SENTENCES = 5_000  # reached only when many sentences are near-duplicates

type QuantizedVectors = NDArray[np.int8]
type Shard = tuple[NDArray[np.int64], QuantizedVectors]  # one document's sentence ids and vectors


def quantize_vectors(vectors: Vectors) -> QuantizedVectors:
    return np.rint(vectors * QUANTIZATION_SCALE).astype(np.int8)


def compute_approximate_cosines(rows: QuantizedVectors, vector: Vectors) -> Vectors:
    blocks = (
        rows[start : start + PRODUCT_BATCH_SIZE]
        for start in range(0, len(rows) or 1, PRODUCT_BATCH_SIZE)
    )
    return np.concatenate([block @ vector for block in blocks]) / QUANTIZATION_SCALE


@dataclass
class VectorIndex:
    """Searches sentences. It has an in-memory shard for each document that is not in pgvector."""

    shards: dict[str, Shard] = field(default_factory=dict)  # by `DocumentIndex.key`
    lock: threading.Lock = field(default_factory=threading.Lock)

    def search_passages(self, db: Session, vector: Vectors, document_ids: Select[str]) -> list[int]:
        """Return the ids of the passages most similar to `vector` among `document_ids`.

        `document_ids` must come from `select_indexed_document_ids`.
        """
        uses_pgvector = has_pgvector_tables(db.connection())
        # Memory is searched first, so that a document that is copied meanwhile is not missed.
        shards = self.get_shards(db, document_ids, uses_pgvector)
        sentence_ids = find_candidate_sentence_ids(shards, vector)
        if uses_pgvector:
            nearest = find_nearest_rows(
                db, SENTENCE_VECTORS, vector, document_ids, NEAREST_SENTENCE_COUNT
            )
            sentence_ids += [sentence_id for sentence_id, _ in nearest]
        statement = select(IndexedSentence.passage_id, IndexedSentence.vector)
        statement = statement.where(IndexedSentence.id.in_(sentence_ids))
        if not (rows := db.execute(statement.order_by(IndexedSentence.id)).all()):
            return []
        passage_ids, blobs = zip(*rows, strict=True)
        return rank_passages_by_similarity(
            decode_sentence_vectors(blobs) @ vector, np.array(passage_ids)
        )

    def get_shards(
        self, db: Session, document_ids: Select[str], uses_pgvector: bool
    ) -> list[Shard]:
        """Return the shards of `document_ids`, loading the missing ones and evicting the unused."""
        needs_shard = (
            DocumentIndex.document_id.in_(select(PENDING_DOCUMENTS.c.document_id))
            if uses_pgvector
            else true()
        )
        keys = db.scalars(
            document_ids.with_only_columns(DocumentIndex.key).where(needs_shard)
        ).all()
        with self.lock:
            missing_keys = [key for key in keys if key not in self.shards]
            if self.shards and (missing_keys or uses_pgvector):
                used_keys = db.scalars(select(DocumentIndex.key).where(needs_shard))
                self.shards = {key: self.shards[key] for key in used_keys if key in self.shards}
            self.load_shards(db, missing_keys)
            return [self.shards[key] for key in keys if key in self.shards]

    def load_shards(self, db: Session, keys: Sequence[str]) -> None:
        for batch in batched(keys, LOAD_BATCH_SIZE, strict=False):
            columns_by_key: dict[str, tuple[list[int], list[bytes]]] = {
                key: ([], []) for key in batch
            }
            statement = (
                select(DocumentIndex.key, IndexedSentence.id, IndexedSentence.vector)
                .join(IndexedPassage, IndexedPassage.document_id == DocumentIndex.document_id)
                .join(IndexedSentence, IndexedSentence.passage_id == IndexedPassage.id)
                .where(DocumentIndex.key.in_(batch))
            )
            for key, sentence_id, vector in db.execute(statement):
                columns_by_key[key][0].append(sentence_id)
                columns_by_key[key][1].append(vector)
            for key, (sentence_ids, vectors) in columns_by_key.items():
                self.shards[key] = (
                    np.array(sentence_ids, np.int64),
                    quantize_vectors(decode_sentence_vectors(vectors)),
                )


def find_candidate_sentence_ids(shards: Sequence[Shard], vector: Vectors) -> list[int]:
    """Return the ids of the sentences that could be among the nearest, given rounding error."""
    if not any(len(ids) for ids, _ in shards):
        return []
    cosines = np.concatenate([compute_approximate_cosines(rows, vector) for _, rows in shards])
    cutoff_index = -min(NEAREST_SENTENCE_COUNT, len(cosines))
    candidate_indexes = np.flatnonzero(
        cosines >= np.partition(cosines, cutoff_index)[cutoff_index] - QUANTIZATION_MARGIN
    )
    top_indexes = candidate_indexes[
        np.argsort(-cosines[candidate_indexes])[:MAX_CANDIDATE_SENTENCES]
    ]
    return list(np.concatenate([ids for ids, _ in shards])[top_indexes].tolist())
