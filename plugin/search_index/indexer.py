"""Writes the passages and sentence embeddings of a document version to the search index."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import batched, groupby

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from pipeline.document import Block, Document, Sentence
from pipeline.lang.en.acronyms import iter_acronym_definitions, normalize_phrase
from pipeline.models.encoders import Embedder, Vectors
from pipeline.models.loader import LightModels
from pipeline.passage import Passage
from pipeline.qa.retrieval import SearchPassage, build_search_passages
from plugin.jobs.context import JobContext, JobInterruptedError
from plugin.jobs.kinds import IndexJob, ReevaluateQueriesJob
from plugin.jobs.queue import enqueue_job
from plugin.store.documents import (
    DocumentVersion,
    StoredDocument,
    deserialize_ranges,
    get_version_title,
    load_parsed_document,
)
from plugin.store.jobs import Job, JobStatus
from plugin.store.passages import (
    INDEX_FORMAT_VERSION,
    INDEX_MATCHES_VERSION,
    DocumentIndex,
    IndexedAcronym,
    IndexedPassage,
    IndexedSentence,
)
from plugin.store.queries import get_current_version
from plugin.store.questions import NOTE_SOURCE

STORED_VECTOR_DTYPE = np.dtype("<f2")
EMBEDDING_BATCH_SIZE = 32
REBUILD_BATCH_SIZE = 20  # documents


@dataclass(frozen=True, eq=False)
class PreparedIndex:
    """The index data of one document, computed before the write transaction begins."""

    document: Document
    search_passages: Sequence[SearchPassage]
    vectors: Vectors  # one for each sentence of `search_passages`, in order
    paragraph_starts: Sequence[int]  # character offsets


def prepare_index(document: Document, models: LightModels) -> PreparedIndex:
    search_passages = build_search_passages(document)
    vectors = models.embed(
        [text for search_passage in search_passages for text in search_passage.embedding_texts]
    )
    return PreparedIndex(
        document, search_passages, vectors, [block.start for block in document.blocks]
    )


def save_index(db: Session, version: DocumentVersion, prepared: PreparedIndex) -> None:
    """Replace the index of the document of `version` with `prepared`."""
    delete_index(db, version.document_id)
    foreign_keys = {"document_id": version.document_id, "version_id": version.id}
    db.add(DocumentIndex(**foreign_keys, title=prepared.document.title))
    db.flush()
    if not prepared.search_passages:
        return
    passages = [
        {
            **foreign_keys,
            "topic": search_passage.topic,
            "text": search_passage.passage.text,
            "section": search_passage.passage.section,
            "passage_index": passage_index,
        }
        for passage_index, search_passage in enumerate(prepared.search_passages)
    ]
    db.execute(insert(IndexedPassage), passages)
    passage_ids = db.scalars(
        select(IndexedPassage.id).filter_by(**foreign_keys).order_by(IndexedPassage.passage_index)
    )
    vectors = iter(prepared.vectors.astype(STORED_VECTOR_DTYPE))
    sentences = [
        {"passage_id": passage_id, "vector": next(vectors).tobytes(), **asdict(sentence)}
        | {"paragraph": bisect_right(prepared.paragraph_starts, sentence.start)}
        | {"kind": block.kind, "level": block.level, "marker": block.marker}
        for passage_id, search_passage in zip(
            passage_ids.all(), prepared.search_passages, strict=True
        )
        for block in search_passage.passage.blocks
        for sentence in block.sentences
    ]
    db.execute(insert(IndexedSentence), sentences)
    save_acronyms(db, version.document_id, prepared.document)


def save_acronyms(db: Session, document_id: str, document: Document) -> None:
    """Store each acronym that `document` defines, under the key of each of its forms."""
    acronyms = {
        acronym
        for block in document.blocks
        for sentence in block.sentences
        for acronym in iter_acronym_definitions(sentence.text)
    }
    rows = [
        {"document_id": document_id, "key": normalize_phrase(form), **acronym._asdict()}
        for acronym in sorted(acronyms)
        for form in acronym
    ]
    if rows:
        db.execute(insert(IndexedAcronym), rows)


def delete_index(db: Session, document_id: str) -> None:
    db.execute(delete(IndexedAcronym).filter_by(document_id=document_id))
    db.execute(delete(IndexedPassage).filter_by(document_id=document_id))
    db.execute(delete(DocumentIndex).filter_by(document_id=document_id))


def is_indexed(db: Session, version_id: str, title: str) -> bool:
    statement = select(DocumentIndex.key).filter_by(
        version_id=version_id, title=title, format_version=INDEX_FORMAT_VERSION
    )
    return bool(db.scalar(statement))


def enqueue_indexing(db: Session, document_id: str, *, is_background: bool = False) -> None:
    enqueue_job(db, IndexJob(document_id), is_background=is_background)


def enqueue_outdated_indexes(db: Session) -> None:
    """Enqueue the rebuilding of some indexes in an older format, which answer until then.

    A document with an unfinished or failed index job is skipped.
    """
    unfinished_jobs = select(Job.id).where(Job.kind == IndexJob.kind, Job.status != JobStatus.DONE)
    statement = (
        select(StoredDocument.id)
        .join(DocumentIndex, INDEX_MATCHES_VERSION)
        .where(DocumentIndex.format_version < INDEX_FORMAT_VERSION, ~StoredDocument.withdrawn)
        .where(~unfinished_jobs.where(Job.document_id == StoredDocument.id).exists())
    )
    for document_id in db.scalars(statement.limit(REBUILD_BATCH_SIZE)).all():
        enqueue_indexing(db, document_id, is_background=True)


def deserialize_passage(row: IndexedPassage) -> SearchPassage:
    blocks = []
    for _, paragraph in groupby(row.sentences, key=lambda sentence_row: sentence_row.paragraph):
        rows = list(paragraph)
        sentences = tuple(
            Sentence(
                sentence_row.text,
                sentence_row.start,
                sentence_row.end,
                sentence_row.page,
                deserialize_ranges(sentence_row.ranges or ()),
            )
            for sentence_row in rows
        )
        first_row = rows[0]
        blocks.append(
            Block(first_row.kind, sentences, tuple(row.section), first_row.level, first_row.marker)
        )
    return SearchPassage(row.topic, Passage(tuple(blocks)))


def decode_sentence_vectors(blobs: Iterable[bytes]) -> Vectors:
    values = np.frombuffer(b"".join(blobs), STORED_VECTOR_DTYPE)
    return values.reshape(-1, Embedder.DIMENSIONS).astype(np.float32)


def index_document(
    context: JobContext, spec: IndexJob, models: LightModels, yield_to_queries: Callable[[], None]
) -> None:
    """Index the current version, embedding only the sentences that the last index lacks.

    Raise `JobInterruptedError`, which requeues the job, if the version or title changes meanwhile.
    """
    with context.service.read() as db:
        document = db.get_one(StoredDocument, spec.document_id)
        version = get_current_version(document)
        parsed_document = replace(load_parsed_document(version), title=get_indexed_title(document))
        if is_indexed(db, version.id, parsed_document.title):
            return
        embedding_cache = load_previous_embeddings(db, version.document_id)

    def embed_with_cache(texts: Sequence[str]) -> Vectors:
        new_texts = sorted(set(texts) - embedding_cache.keys(), key=lambda text: (len(text), text))
        for index, batch in enumerate(batched(new_texts, EMBEDDING_BATCH_SIZE, strict=False)):
            context.report_progress("Indexing", index * EMBEDDING_BATCH_SIZE, len(new_texts))
            yield_to_queries()
            embedding_cache.update(zip(batch, models.embed(list(batch)), strict=True))
        vectors = np.array([embedding_cache[text] for text in texts], np.float32)
        return vectors.reshape(-1, Embedder.DIMENSIONS)

    prepared = prepare_index(parsed_document, replace(models, embed=embed_with_cache))
    with context.begin_final_transaction() as db:
        document = db.get_one(StoredDocument, version.document_id)
        current = get_current_version(document)
        if (current.id, get_indexed_title(document)) != (version.id, parsed_document.title):
            raise JobInterruptedError
        save_index(db, current, prepared)
        if document.source == NOTE_SOURCE:  # pending queries are waiting for this note
            enqueue_job(db, ReevaluateQueriesJob(), is_background=True)


def get_indexed_title(document: StoredDocument) -> str:
    return document.custom_title or get_version_title(get_current_version(document))


def load_previous_embeddings(db: Session, document_id: str) -> dict[str, Vectors]:
    """Return the embeddings in the document's existing index, keyed by the embedded text."""
    embeddings: dict[str, Vectors] = {}
    for row in db.scalars(select(IndexedPassage).filter_by(document_id=document_id)):
        vectors = decode_sentence_vectors(sentence.vector for sentence in row.sentences)
        embeddings.update(zip(deserialize_passage(row).embedding_texts, vectors, strict=True))
    return embeddings
