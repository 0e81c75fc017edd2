"""Verifies that a search hit answers a question, and extracts the answer from it."""

from dataclasses import dataclass

from pipeline.inference.answer_verifier import get_answer_verifier, is_answer
from pipeline.models.loader import LightModels
from pipeline.models.prompts import VerificationPrompt
from pipeline.passage import Passage
from pipeline.qa.retrieval import SearchHit
from pipeline.qa.types import CitedAnswerPart
from pipeline.readers.sentences import find_sentence_spans
from pipeline.segmentation.answers import CitedAnswer, NoticeScorer, build_answer
from pipeline.segmentation.completion import Completion
from pipeline.segmentation.structure import DocumentStructure

MAX_VERIFIED_ENTRIES = 2  # for one hit
MAX_LEADING_WORDS = 90  # before the evidence, which then stands within the first 120 words


@dataclass(frozen=True)
class VerifiedAnswer:
    part: CitedAnswerPart
    evidence: str  # the text that answers, without its context
    log_odds: float


def extract_answer(question: str, hit: SearchHit, models: LightModels) -> VerifiedAnswer | None:
    """Return the sentences of `hit` that answer `question`, or the approved entry on them.

    Return None if none answers, or if the answer needs a withheld sentence, whose omission could
    change the meaning.
    """
    verifier = get_answer_verifier(models)
    topic, sentences, _ = hit.search_passage.prompt
    [verdict] = verifier.verify([VerificationPrompt(question, topic, sentences)])
    if not is_answer(verdict):
        return None
    evidence = hit.search_passage.passage.slice_sentences(verdict.start, verdict.stop)
    evidence_ends = {sentence.end for sentence in evidence.sentences}
    entries = [entry for entry in hit.entries if entry.cited_ends & evidence_ends]
    for entry in entries[:MAX_VERIFIED_ENTRIES]:
        prompt = build_entry_prompt(question, entry.question, entry.part.text)
        if is_answer(verifier.verify([prompt])[0]):
            return VerifiedAnswer(entry.part, entry.part.text, verdict.log_odds)
    answer = build_focused_answer(hit.load_structure(), evidence, models.score_notices)
    if hit.is_withheld(answer.citations):
        return None
    citations = sorted(answer.citations, key=lambda citation: citation.end not in evidence_ends)
    part = CitedAnswerPart(hit.source, answer.text, tuple(citations), answer.markdown)
    return VerifiedAnswer(part, evidence.text, verdict.log_odds)


def build_entry_prompt(question: str, entry_question: str, answer: str) -> VerificationPrompt:
    """Return the prompt that asks whether an entry's `answer` also answers `question`."""
    lines = filter(None, map(str.strip, answer.splitlines()))
    sentences = (line[start:end] for line in lines for start, end in find_sentence_spans(line))
    return VerificationPrompt(question, entry_question, tuple(sentences))


def build_focused_answer(
    structure: DocumentStructure, evidence: Passage, score_notices: NoticeScorer
) -> CitedAnswer:
    """Return the complete answer for `evidence`, without earlier text that would bury it.

    The text after `evidence`, which may hold an exception, and numbered steps are always kept.
    """

    def build(span: Passage, completion: Completion) -> CitedAnswer:
        return build_answer(
            structure, span, score_notices=score_notices, include_title=True, completion=completion
        )

    def has_early_evidence(answer: CitedAnswer) -> bool:
        offset = max(answer.text.find(evidence.sentences[0].text), 0)
        return len(answer.text[:offset].split()) <= MAX_LEADING_WORDS

    answer = build(evidence, Completion.FULL)
    if has_early_evidence(answer):
        return answer
    tail = Passage(tuple(block for block in answer.body.blocks if block.end > evidence.start))
    shorter_answers = (build(tail, mode) for mode in (Completion.LISTS, Completion.STEPS))
    return next(filter(has_early_evidence, shorter_answers), answer) if tail.blocks else answer
