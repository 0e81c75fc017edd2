"""Detects the questions already written in a document and converts them to headings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from pipeline.document import BlockKind
from pipeline.lang.en.questions import HEADING_QUESTION_WORDS, starts_with_question_word
from pipeline.lang.en.tokens import ends_sentence
from pipeline.readers.normalization import slice_part
from pipeline.readers.parts import QUESTION_LEVEL, Part, build_section_end
from pipeline.readers.sentences import find_sentence_spans

MAX_QUESTION_WORDS = 60
# A single paragraph that starts with a question is rhetorical. Several indicate an FAQ layout.
MIN_INLINE_QUESTION_COUNT = 3
MIN_INLINE_QUESTION_RATIO = 0.4

_QUESTION_LABEL = re.compile(
    r"(?:Q|Question) ?(?:\d[\d.]*)?(?: ?[:)]|\.| [-–—]) ?|Q\d+ ", re.IGNORECASE
)
_ANSWER_LABEL = re.compile(
    r"(?:A|Ans|Answer) ?(?:\d[\d.]*)?(?: ?[:)] ?|\.(?: |$)| [-–—] )", re.IGNORECASE
)
_INNER_LABEL = re.compile(r"(?<= )(?:[QA]|Question|Answer) ?\d*:|(?<=\? )A\d*\. ")
_QUESTION_NUMBER = re.compile(r"\d[\d.]*[.)] |\d+(?:\.\d+)+ ")
_UNPUNCTUATED_QUESTION = re.compile(
    r"(?:(?:How|What|When|Where|Why|Who) (?:do|can|should|will)|Can|Should|Do) (?:I|we) "
)
_TRAILING_QUESTION_MARK = re.compile(r"\?[\"”’)]?$")


def convert_questions_to_headings(parts: Sequence[Part]) -> list[Part]:
    """Return `parts` with labelled, standalone and inline questions converted to headings."""
    converted = _convert_inline_questions(
        _convert_standalone_questions(_convert_labelled_questions(parts))
    )
    return [
        build_question_heading(part) if _is_interrogative_heading(part) else part
        for part in converted
    ]


def _is_interrogative_heading(part: Part) -> bool:
    is_interrogative = part.text.endswith("?") or _UNPUNCTUATED_QUESTION.match(part.text)
    return part.kind is BlockKind.HEADING and not part.is_boilerplate and bool(is_interrogative)


def build_question_heading(part: Part) -> Part:
    """Convert the question `part` to a heading, removing its "Q:" label or number."""
    label = _QUESTION_LABEL.match(part.text) or _QUESTION_NUMBER.match(part.text)
    part = slice_part(part, label.end() if label else 0)
    text = part.text
    if (
        "?" not in text
        and starts_with_question_word(text, HEADING_QUESTION_WORDS)
        and ". " not in text
    ):
        text = text.rstrip(".:") + "?"
    elif _TRAILING_QUESTION_MARK.search(text) and not text.endswith("?"):
        text = f"{text[:-2]}{text[-1]}?"
    level = part.level if part.kind is BlockKind.HEADING else QUESTION_LEVEL
    return replace(part, kind=BlockKind.HEADING, text=text, level=level, marker="")


def _convert_labelled_questions(parts: Sequence[Part]) -> list[Part]:
    """Convert question-answer pairs that are labelled "Q:" and "A:"."""
    segments = [segment for part in parts for segment in _split_at_labels(part)]
    converted: list[Part] = []
    for part, next_part in pairwise([*segments, build_section_end(0)]):
        follows_question = bool(converted) and _is_question_heading(converted[-1])
        answer_label = (
            _ANSWER_LABEL.match(part.text)
            if follows_question and part.kind is not BlockKind.CODE
            else None
        )
        if answer_label and not _starts_lettered_list(part, next_part):
            converted.append(
                replace(slice_part(part, answer_label.end()), kind=BlockKind.PARAGRAPH, level=0)
            )
        elif _is_labelled_question(part, next_part):
            converted.extend(_separate_inline_answer(part, next_part))
        elif follows_question and part.marker == "A." and next_part.marker != "B.":
            converted.append(replace(part, kind=BlockKind.PARAGRAPH, level=0, marker=""))
        else:
            converted.append(part)
    return [part for part in converted if part.text or part.kind is BlockKind.HEADING]


def _starts_lettered_list(part: Part, next_part: Part) -> bool:
    return part.text[1:2] in (".", ")") and next_part.text[:2].upper() in ("B.", "B)")


def _is_question_heading(part: Part) -> bool:
    is_interrogative = part.level == QUESTION_LEVEL or "?" in part.text
    return part.kind is BlockKind.HEADING and bool(part.text) and is_interrogative


def _is_labelled_question(part: Part, next_part: Part) -> bool:
    if part.is_boilerplate or part.kind in (BlockKind.CODE, BlockKind.TABLE_ROW):
        return False
    if _QUESTION_LABEL.match(part.text):
        return "?" in part.text or bool(_ANSWER_LABEL.match(next_part.text))
    return (
        part.text.endswith("?")
        and bool(_ANSWER_LABEL.match(next_part.text))
        and next_part.text[1] != "."
    )


def _separate_inline_answer(part: Part, next_part: Part) -> list[Part]:
    """Return the question heading, followed by any unlabelled answer from the same line."""
    question_end = part.text.rfind("? ") + 1
    if not question_end or part.text.endswith("?") or _ANSWER_LABEL.match(next_part.text):
        return [build_question_heading(part)]
    return _split_question_and_answer(part, question_end)


def _split_at_labels(part: Part) -> Iterator[Part]:
    has_label = (
        _QUESTION_LABEL.match(part.text) or _ANSWER_LABEL.match(part.text) or "? A: " in part.text
    )
    if part.kind in (BlockKind.CODE, BlockKind.TABLE_ROW) or not has_label:
        yield part
        return
    # Split only after a sentence end: "Plan A: ..." inside an answer is not a label.
    split_offsets = [
        label.start()
        for label in _INNER_LABEL.finditer(part.text)
        if ends_sentence(part.text[max(0, label.start() - 6) : label.start() - 1])
    ]
    for start, end in pairwise([0, *split_offsets, len(part.text)]):
        segment = slice_part(part, start, end)
        yield replace(segment, kind=BlockKind.PARAGRAPH, level=0, marker="") if start else segment


def _convert_standalone_questions(parts: Sequence[Part]) -> list[Part]:
    """Convert questions that fill a paragraph or list item and are followed by an answer."""
    sentinel = build_section_end(0)
    converted: list[Part] = []
    outdent = 0  # list levels to subtract from the answer: the level of the question's list item
    for previous, part, next_part in zip(
        [sentinel, *parts], parts, [*parts[1:], sentinel], strict=False
    ):
        is_step = _is_list_item(part) and previous.level >= part.level and not outdent
        is_step = is_step and previous.kind is not BlockKind.HEADING
        if (
            not is_step
            and _is_question_part(part)
            and _is_followed_by_answer(previous, part, next_part)
        ):
            outdent = part.level
            converted.append(build_question_heading(part))
        elif (
            outdent
            and part.kind is not BlockKind.HEADING
            and part.level >= outdent + _is_list_item(part)
        ):
            converted.append(replace(part, level=part.level - outdent))
        else:
            outdent = 0
            converted.append(part)
    return converted


def _is_list_item(part: Part) -> bool:
    return part.kind is BlockKind.LIST_ITEM


def _is_question_part(part: Part) -> bool:
    if part.is_boilerplate or part.kind not in (BlockKind.PARAGRAPH, BlockKind.LIST_ITEM):
        return False
    if not _TRAILING_QUESTION_MARK.search(part.text[-2:]) or part.text.startswith(("“", '"', "(")):
        return False
    if not 2 <= len(part.text.split()) <= MAX_QUESTION_WORDS:
        return False
    # Accept first-person context ("I lost my card. What do I do?") but no other leading prose.
    sentences = [part.text[start:end] for start, end in find_sentence_spans(part.text)]
    return all(
        sentence.endswith("?") or sentence.startswith(("I ", "I'", "I’", "My "))
        for sentence in sentences[:-1]
    )


def _is_followed_by_answer(previous: Part, part: Part, next_part: Part) -> bool:
    if (
        next_part.kind is BlockKind.HEADING
        or next_part.is_boilerplate
        or _is_question_part(next_part)
    ):
        return False
    if _is_question_heading(previous):
        return False
    if (
        previous.kind is not BlockKind.HEADING
        and previous.text.endswith(":")
        and not previous.is_boilerplate
    ):
        return "question" in previous.text.lower() and not _is_list_item(next_part)
    if _is_question_part(previous) and previous.kind is part.kind:
        return False  # the last item of a checklist
    if _is_list_item(part):
        if _is_list_item(next_part):
            return next_part.level > part.level
        return next_part.level == part.level or part.marker != "•"
    return part.level == 0


def _convert_inline_questions(parts: Sequence[Part]) -> list[Part]:
    """Convert questions that start a paragraph, if the section or document has enough of them."""
    question_end_by_index = {
        index: end for index, part in enumerate(parts) if (end := _find_leading_question_end(part))
    }
    sections: list[list[int]] = [[]]
    for index, part in enumerate(parts):
        if part.kind is BlockKind.HEADING:
            sections.append([])
        elif not part.is_boilerplate and (
            part.kind is BlockKind.PARAGRAPH or index in question_end_by_index
        ):
            sections[-1].append(index)
    selected_indices: set[int] = set()
    for group in [*sections, [index for section in sections for index in section]]:
        question_indices = [index for index in group if index in question_end_by_index]
        min_count = max(MIN_INLINE_QUESTION_COUNT, MIN_INLINE_QUESTION_RATIO * len(group))
        if len(question_indices) >= min_count or len(question_indices) == len(group) > 1:
            selected_indices.update(question_indices)
    return [
        segment
        for index, part in enumerate(parts)
        for segment in (
            _split_question_and_answer(part, question_end_by_index[index])
            if index in selected_indices
            else [part]
        )
    ]


def _find_leading_question_end(part: Part) -> int:
    """Return the end offset of the question that `part` starts with and answers, or 0."""
    if (
        part.is_boilerplate
        or part.kind not in (BlockKind.PARAGRAPH, BlockKind.LIST_ITEM)
        or part.text.endswith("?")
    ):
        return 0
    end = part.text.find("? ") + 1
    if (
        not end
        or part.text[end + 1].islower()
        or part.text.startswith(("If so", "If not"), end + 1)
    ):
        return 0
    return end if _is_question_part(slice_part(part, 0, end)) else 0


def _split_question_and_answer(part: Part, question_end: int) -> list[Part]:
    answer = replace(slice_part(part, question_end), kind=BlockKind.PARAGRAPH, level=0, marker="")
    return [build_question_heading(slice_part(part, 0, question_end)), answer]
