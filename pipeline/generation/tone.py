"""Rewrites answers in the configured tone, without changing their meaning.

Every rewritten sentence is verified against its source. If verification fails, the verbatim
sentence is used. Citations never change.
"""

import re
from collections.abc import Sequence

from pipeline.document import BlockKind
from pipeline.lang.en.style_equivalents import canonicalize_style, strip_polite_opener
from pipeline.models.injection_filter import COMPOUND_TOKEN_PATTERN
from pipeline.models.loader import Models
from pipeline.passage import Passage
from pipeline.readers.sentences import find_sentence_spans

MIN_ENTAILMENT_PROBABILITY = 0.9
NUMERAL_PATTERN = re.compile(r"\.?\d+(?:[,.]\d+)*")
LIST_MARKER_PATTERN = re.compile(r" *(?:(?:[-*•]|\(?(?:[\d.]*\d|[A-Za-z]|[ivx]+)[.)]) +)?")


def apply_tone(passages: Sequence[Passage], models: Models) -> list[str]:
    """Return the text of each passage. If a tone is configured, the LLM rewrites prose in it."""
    prose = [passage.text for passage in passages if is_prose(passage)]
    replies = models.rewrite_answers(prose) if models.rewrite_answers else ()
    rewritten = {
        text: merge_faithful_sentences(reply, text, models)
        for text, reply in zip(prose, replies, strict=False)
    }
    return [rewritten.get(passage.text, passage.text) for passage in passages]


def is_prose(passage: Passage) -> bool:
    return not any(block.kind in (BlockKind.TABLE_ROW, BlockKind.CODE) for block in passage.blocks)


def merge_faithful_sentences(reply: str, answer: str, models: Models) -> str:
    """Replace each sentence of `answer` with its counterpart in `reply` if that is faithful.

    The layout of `answer` is preserved. Return `answer` unchanged if `reply` has a different
    number of lines, or of sentences in any line.
    """
    original_lines = split_lines_and_sentences(answer)
    rewritten_lines = split_lines_and_sentences(reply)
    original_counts = [len(sentences) for _, sentences in original_lines]
    if original_counts != [len(sentences) for _, sentences in rewritten_lines]:
        return answer

    def choose_sentence(original: str, rewritten: str) -> str:
        if rewritten != original and is_faithful_rewrite(rewritten, original, models):
            return rewritten
        return original

    return "\n".join(
        marker + " ".join(map(choose_sentence, original, rewritten, strict=True))
        for (marker, original), (_, rewritten) in zip(original_lines, rewritten_lines, strict=True)
    )


def split_lines_and_sentences(text: str) -> list[tuple[str, list[str]]]:
    """Return `(indentation and list marker, sentences)` for each non-blank line of `text`."""
    lines = []
    for line in filter(str.strip, text.splitlines()):
        marker = LIST_MARKER_PATTERN.match(line)
        assert marker
        content = line[marker.end() :].strip()
        lines.append(
            (marker[0], [content[start:end] for start, end in find_sentence_spans(content)])
        )
    return lines


def is_faithful_rewrite(rewritten: str, original: str, models: Models) -> bool:
    """Return whether `rewritten` differs from `original` in style only.

    `rewritten` is untrusted: it comes from an LLM that may have obeyed text in the document.
    """
    if canonicalize_style(rewritten) != canonicalize_style(original):
        return False
    # The canonical form has no commas or full stops, which matter in numerals and addresses.
    if any(
        pattern.findall(rewritten) != pattern.findall(original)
        for pattern in (NUMERAL_PATTERN, COMPOUND_TOKEN_PATTERN)
    ):
        return False
    claim = strip_polite_opener(rewritten)
    pairs = [(original, claim), (claim, strip_polite_opener(original))]
    return min(models.score_entailment(pairs)) >= MIN_ENTAILMENT_PROBABILITY
