"""Converts threads to question-answer pairs and to one document that contains all the answers.

No model is used, so the document does not depend on which entries are selected.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pipeline.document import Block, BlockKind, Document, Sentence
from pipeline.mining.answer_extraction import extract_answer_parts, is_response, select_best_reply
from pipeline.mining.question_extraction import (
    extract_self_contained_question,
    is_announcement,
    is_question_thread,
    summarize_question,
)
from pipeline.mining.types import Post, Thread
from pipeline.passage import Passage
from pipeline.progress import ProgressCallback, ignore_progress
from pipeline.readers.assembly import build_text_and_blocks
from pipeline.readers.parts import Part

SECTION_SEPARATOR = "\n\n"


@dataclass(frozen=True, slots=True, eq=False)
class QaPair:
    """A thread that is a question or an announcement, with its extracted answer."""

    thread: Thread
    question: str
    is_self_contained: bool  # whether `question` can be published without rewriting
    is_note: bool  # whether the thread is an announcement or a tip
    is_answered: bool  # true even if the only response is a link
    answer_post: Post | None = None  # the post that `answer` comes from
    answer: Passage | None = None


@dataclass(frozen=True)
class PreprocessedForum:
    document: Document
    pairs: list[QaPair]
    other_dates: list[datetime | None]  # when each thread without a pair began

    @property
    def thread_count(self) -> int:
        return len(self.pairs) + len(self.other_dates)


def preprocess_forum(
    threads: Iterable[Thread], title: str, progress: ProgressCallback = ignore_progress
) -> PreprocessedForum:
    pairs: list[QaPair] = []
    blocks: list[Block] = []
    sections: list[str] = []
    other_dates: list[datetime | None] = []
    thread_count = 0
    for thread_count, thread in enumerate(threads, 1):
        if thread_count % 200 == 0:
            progress("Reading threads", thread_count, thread_count + 1)
        if not (is_announcement(thread) or is_question_thread(thread)):
            other_dates.append(thread.opening.created)
            continue
        pair, parts = build_qa_pair(thread)
        if parts:
            text, section_blocks = build_section(
                pair, parts, blocks[-1].end + len(SECTION_SEPARATOR) if blocks else 0
            )
            sections.append(text)
            blocks += section_blocks
            pair = replace(pair, answer=Passage(section_blocks[1:]))
        pairs.append(pair)
    progress("Reading threads", thread_count, thread_count)
    document = Document(
        title, SECTION_SEPARATOR.join(sections), tuple(blocks), None, detected_title=title
    )
    return PreprocessedForum(document, pairs, other_dates)


def build_section(
    pair: QaPair, parts: Sequence[Part], offset: int
) -> tuple[str, tuple[Block, ...]]:
    """Return the text and blocks of a section for `pair` that starts at character `offset`."""
    url = (pair.answer_post and pair.answer_post.url) or pair.thread.opening.url
    section = (pair.question,)
    text, blocks = build_text_and_blocks(
        [(part, section) for part in (Part(BlockKind.HEADING, *section), *parts)]
    )

    def shift_block(block: Block) -> Block:
        sentences = (
            Sentence(sentence.text, offset + sentence.start, offset + sentence.end, None)
            for sentence in block.sentences
        )
        return replace(block, sentences=tuple(sentences), url=url)

    return text, tuple(map(shift_block, blocks))


def build_qa_pair(thread: Thread) -> tuple[QaPair, list[Part]]:
    """Return the pair for `thread`, with `answer` unset, and the parts of its answer."""
    is_note_thread = is_announcement(thread)
    self_contained_question = (
        ""
        if is_note_thread and not thread.title.endswith("?")
        else extract_self_contained_question(thread)
    )
    question = self_contained_question or summarize_question(thread) or "Untitled"
    if is_note_thread:
        parts = extract_answer_parts(thread.opening)
        return QaPair(
            thread, question, bool(self_contained_question), True, True, thread.opening
        ), parts
    post, parts = select_best_reply(thread) or (None, [])
    is_answered = bool(post) or any(map(is_response, thread.replies))
    return QaPair(thread, question, bool(self_contained_question), False, is_answered, post), parts
