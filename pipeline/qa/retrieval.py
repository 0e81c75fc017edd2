"""The storage-independent parts of retrieval: passages to index, search terms and the shortlist."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.document import Block, BlockKind, Document
from pipeline.faq import Citation
from pipeline.lang.en.codes import Code
from pipeline.lang.en.tokens import list_keywords
from pipeline.models.encoders import Vectors
from pipeline.models.prompts import PassagePrompt
from pipeline.passage import Passage
from pipeline.qa.types import AnswerSource, CitedAnswerPart
from pipeline.segmentation.spans import SearchSpan, split_for_search
from pipeline.segmentation.structure import DocumentStructure

RETRIEVAL_DEPTH = 50  # passages returned by each of keyword search and vector search
NEAREST_SENTENCE_COUNT = 4 * RETRIEVAL_DEPTH  # sentences considered by vector search
SHORTLIST_SIZE = 16  # passages passed to the reranker
MAX_SEARCH_TERMS = 32
TOPIC_WEIGHT = 0.5  # relative to the text, because all passages of a section share a topic
RANK_FUSION_OFFSET = 10  # the constant k of reciprocal rank fusion


@dataclass(frozen=True)
class SearchPassage:
    """A passage as the index stores it."""

    topic: str  # `PassagePrompt.topic`
    passage: Passage

    @property
    def prompt(self) -> PassagePrompt:
        return PassagePrompt.from_passage(self.passage, "")._replace(topic=self.topic)

    @property
    def embedding_texts(self) -> list[str]:
        """Each sentence prefixed with its topic, which gives context to "It costs $40"."""
        return [f"{self.topic}: {sentence.text}" for sentence in self.passage.sentences]


@dataclass(frozen=True)
class ApprovedEntry:
    question: str
    part: CitedAnswerPart
    cited_ends: frozenset[int]  # the end offsets of its sentences, including any that an edit cut


@dataclass(frozen=True, eq=False)
class SearchHit:
    source: AnswerSource
    search_passage: SearchPassage
    load_structure: Callable[[], DocumentStructure]  # of the passage's document or forum post
    entries: Sequence[ApprovedEntry] = ()  # those that cite the passage, best first
    # Whether a reviewer cut or rejected any of the given sentences. No answer may quote those.
    is_withheld: Callable[[Sequence[Citation]], bool] = lambda _: False

    def replace_blocks(self, blocks: Sequence[Block]) -> SearchHit:
        passage = Passage(tuple(blocks))
        return replace(self, search_passage=replace(self.search_passage, passage=passage))


def build_search_passages(document: Document) -> list[SearchPassage]:
    """Return the passages of the sections of `document`, and one for each footnote, in order."""
    structure = DocumentStructure(document)
    footnotes = (
        SearchSpan(Passage((structure.get_block(end),)), "") for end in structure.footnote_ends
    )
    spans = sorted((*split_for_search(structure), *footnotes), key=lambda span: span.passage.start)
    return [
        SearchPassage(
            PassagePrompt.from_passage(passage, document.title, lead_in=lead_in).topic, passage
        )
        for passage, lead_in in spans
    ]


def extract_search_terms(question: str) -> list[str]:
    """Return the keywords of `question`. They are alphanumeric, so none is a query operator."""
    return list(dict.fromkeys(list_keywords(question)))[:MAX_SEARCH_TERMS]


def build_fts5_or_query(terms: Sequence[str]) -> str:
    """Return an SQLite FTS5 query for any of `terms`. Empty `terms` match nothing."""
    return '"' + '" OR "'.join(terms) + '"'


def rank_passages_by_similarity(similarities: Vectors, passage_ids: NDArray[np.int64]) -> list[int]:
    """Return passage ids ordered by their best sentence. Both arrays have one item per sentence."""
    top_indices = np.argsort(-similarities, kind="stable")[:NEAREST_SENTENCE_COUNT]
    return list(dict.fromkeys(passage_ids[top_indices].tolist()))[:RETRIEVAL_DEPTH]


def fuse_rankings(*rankings: Sequence[int]) -> list[int]:
    """Merge `rankings` of passage ids by reciprocal rank fusion, and return the shortlist.

    The first passage of each ranking is always in the shortlist.
    """
    scores = defaultdict[int, float](float)
    for ranking in rankings:
        for rank, passage_id in enumerate(ranking):
            scores[passage_id] += 1 / (RANK_FUSION_OFFSET + rank) + (rank == 0)
    return sorted(scores, key=lambda passage_id: -scores[passage_id])[:SHORTLIST_SIZE]


def filter_hits_by_codes(hits: Sequence[SearchHit], codes: Sequence[Code]) -> list[SearchHit]:
    """Keep the hits of the documents that have all of `codes`, without the text on other codes."""
    document_ids = {hit.source.document_id for hit in hits}
    for code in codes:
        document_ids &= {
            hit.source.document_id
            for hit in hits
            if code.pattern.search(hit.search_passage.prompt.text)
        }
    return [
        hit.replace_blocks(blocks)
        for hit in hits
        if hit.source.document_id in document_ids
        and (blocks := select_blocks_by_codes(hit.search_passage, codes))
    ]


def select_blocks_by_codes(search_passage: SearchPassage, codes: Sequence[Code]) -> list[Block]:
    """Return the blocks of `search_passage` that are not about a code other than `codes`."""
    topic, blocks = search_passage.topic, search_passage.passage.blocks
    codes = [code for code in codes if not code.pattern.search(topic)]

    def has_asked_code(block: Block) -> bool:
        return any(code.pattern.search(Passage((block,)).text) for code in codes)

    def has_similar_code(text: str) -> bool:
        return any(code.shape_pattern.search(text) for code in codes)

    kinds_with_code = {block.kind for block in blocks if has_asked_code(block)}
    if not kinds_with_code and has_similar_code(topic):
        return []
    return [
        block
        for block in blocks
        if has_asked_code(block)
        or not (
            has_similar_code(Passage((block,)).text)
            or (block.kind is BlockKind.TABLE_ROW and block.kind in kinds_with_code)
        )
    ]
