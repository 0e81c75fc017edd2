"""Compares a reviewer's edited answer with the sentences that it cites.

The comparison is word by word and needs no model. It finds what the reviewer cut, and applies a
new version's changes to the edited text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from pipeline.faq import Citation
from pipeline.lang.en.tokens import (
    MIN_REWORDING_OVERLAP,
    compute_containment,
    compute_dice_coefficient,
    extract_keywords,
    strip_inflection,
    tokenize_words,
)
from pipeline.revisions.version_index import QUOTES, fold_text, group_consecutive

# A run of non-space characters, without the punctuation at either end.
WORD_PATTERN = re.compile(rf"[^\s.,;:!?()\[\]•{QUOTES}](?:\S*[^\s.,;:!?()\[\]{QUOTES}])?")
LIST_MARKER_REGEX = r"(?:•|\(?\w{1,4}[.)])"
MIN_EXCERPT_WORDS = 3


@dataclass(frozen=True)
class Word:
    key: str  # the folded text
    start: int
    end: int


@dataclass(frozen=True)
class TextEdit:
    """The replacement of `answer[start:end]` with `text`."""

    start: int
    end: int
    text: str


@dataclass(eq=False)
class AlignedSentence:
    """A cited sentence, and the positions of its words in the edited answer."""

    citation: Citation
    words: list[Word]
    matches: dict[int, Word] = field(default_factory=dict)  # answer words, by index in `words`
    is_verbatim: bool = False
    is_cut: bool = False  # whether the answer omits any part of the sentence


def split_words(text: str) -> list[Word]:
    return [Word(fold_text(match[0]), *match.span()) for match in WORD_PATTERN.finditer(text)]


def diff_word_lists(
    old: Sequence[Word], new: Sequence[Word]
) -> Iterator[tuple[str, range, Sequence[Word]]]:
    """Yield each diff operation's tag, its indices in `old` and its words in `new`."""
    old_keys, new_keys = [word.key for word in old], [word.key for word in new]
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(
        None, old_keys, new_keys
    ).get_opcodes():
        yield tag, range(old_start, old_end), new[new_start:new_end]


def extract_terms(text: str) -> set[str]:
    return set(map(strip_inflection, extract_keywords(text)))


def align_sentences(answer: str, citations: Sequence[Citation]) -> list[AlignedSentence]:
    """Align `citations` with `answer`, using each word of `answer` at most once.

    Verbatim sentences are matched first, so that their words cannot make a similar sentence that
    was cut appear to be kept.
    """
    sentences = [AlignedSentence(citation, split_words(citation.quote)) for citation in citations]
    unused_words = split_words(answer)
    for sentence in sorted(sentences, key=lambda sentence: -len(sentence.words)):
        stream = "".join(f"\n{word.key}" for word in unused_words) + "\n"
        offset = stream.find("".join(f"\n{word.key}" for word in sentence.words) + "\n")
        if offset >= 0 and sentence.words:
            start = stream.count("\n", 0, offset)
            end = start + len(sentence.words)
            sentence.matches.update(enumerate(unused_words[start:end]))
            sentence.is_verbatim = True
            unused_words[start:end] = [Word("", 0, 0)]  # No later match can span this gap.

    unused_terms = extract_terms(" ".join(answer[word.start : word.end] for word in unused_words))
    edited_sentences = [sentence for sentence in sentences if not sentence.is_verbatim]
    positions = [
        (sentence, index) for sentence in edited_sentences for index in range(len(sentence.words))
    ]
    source_words = [sentence.words[index] for sentence, index in positions]
    for tag, indices, answer_words in diff_word_lists(source_words, unused_words):
        is_deletion = not any(word.key for word in answer_words)
        for number, (sentence, index) in enumerate(positions[indices.start : indices.stop]):
            if tag == "equal":
                sentence.matches[index] = answer_words[number]
            sentence.is_cut |= is_deletion
    for sentence in edited_sentences:
        terms = extract_terms(sentence.citation.quote)
        sentence.is_cut |= not (sentence.matches and terms <= unused_terms)
    return sentences


def list_cut_citations(answer: str, citations: Sequence[Citation]) -> tuple[Citation, ...]:
    """Return those of `citations` that the edited `answer` omits, wholly or in part."""
    sentences = align_sentences(answer, citations)
    return tuple(sentence.citation for sentence in sentences if sentence.is_cut)


def trim_citations(answer: str, citations: Sequence[Citation]) -> tuple[Citation, ...]:
    """Reduce `citations` to the text that the edited `answer` still contains.

    A partly cut sentence becomes exact excerpts. If `answer` shares no keyword with its source,
    the result is one citation with an empty quote, which still gives the location.
    """
    sentences = align_sentences(answer, citations)
    visible: list[Citation] = []
    short_excerpts: list[Citation] = []
    for sentence in sentences:
        if not sentence.is_cut:
            visible.append(sentence.citation)
            continue
        for excerpt in iter_kept_excerpts(sentence):
            is_long = len(excerpt.quote.split()) >= MIN_EXCERPT_WORDS
            (visible if is_long or has_digit(excerpt.quote) else short_excerpts).append(excerpt)
    if not visible:
        empty_excerpt = slice_citation(citations[0], 0, 0)
        visible = [max(short_excerpts, key=lambda item: len(item.quote), default=empty_excerpt)]
    # A heading can be a cited sentence too, and the section path would then repeat it.
    cut_quotes = {sentence.citation.quote for sentence in sentences if sentence.is_cut}
    return tuple(
        replace(
            citation,
            section=" > ".join(
                heading for heading in citation.section.split(" > ") if heading not in cut_quotes
            ),
        )
        for citation in visible
    )


def iter_kept_excerpts(sentence: AlignedSentence) -> Iterator[Citation]:
    """Yield each run of words that the answer keeps from `sentence`, if it has a keyword."""
    words, quote = sentence.words, sentence.citation.quote
    for run in group_consecutive(sorted(sentence.matches)):
        start, end = words[run[0]].start, words[run[-1]].end
        if run[-1] == len(words) - 1:
            end = len(quote)
        if extract_keywords(quote[start:end]):
            yield slice_citation(sentence.citation, start, end)


def slice_citation(citation: Citation, start: int, end: int) -> Citation:
    quote = citation.quote[start:end]
    return replace(citation, quote=quote, start=citation.start + start, end=citation.start + end)


def has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)


def apply_source_change(
    answer: str,
    old_citations: Sequence[Citation],
    new_citations: Sequence[Citation],
    new_passage_text: str,
) -> str:
    """Return the edited `answer` with the change from `old_citations` to `new_citations` applied.

    Where both the reviewer and the source changed the same words, the reviewer's words are kept.
    Cut text stays cut, even if the new version rewords or moves it.
    """
    sentences = align_sentences(answer, old_citations)
    predecessors = pair_sentences(sentences, new_citations)
    answer_terms = extract_terms(answer)
    cut_terms_by_sentence = [
        extract_terms(sentence.citation.quote) - answer_terms
        for sentence in sentences
        if sentence.is_cut
    ]
    cut_terms = set[str]().union(*cut_terms_by_sentence)
    removed = [sentence for sentence in sentences if sentence not in predecessors.values()]
    # An added sentence may be a complete rewrite of a cut sentence that has no successor.
    allows_additions = not any(sentence.is_cut for sentence in removed)

    edits = [
        build_sentence_deletion(answer, sentence) for sentence in removed if sentence.is_verbatim
    ]
    insertion_offset = 0
    for citation in new_citations:
        if sentence := predecessors.get(citation):
            edits += iter_sentence_edits(answer, sentence, citation.quote, cut_terms)
            if sentence.is_verbatim:
                insertion_offset = get_answer_span(answer, sentence)[1]
            elif sentence.matches:
                insertion_offset = len(answer)
        elif allows_additions and not any(
            repeats_cut_terms(citation.quote, terms) for terms in cut_terms_by_sentence
        ):
            edits.append(build_sentence_insertion(citation, new_passage_text, insertion_offset))
    return apply_text_edits(answer, edits).strip() or answer


def pair_sentences(
    sentences: Sequence[AlignedSentence], new_citations: Sequence[Citation]
) -> dict[Citation, AlignedSentence]:
    """Map each new citation to the old sentence that it equals or rewords, best matches first."""
    new_words = {citation: set(tokenize_words(citation.quote)) for citation in new_citations}
    candidates = [
        (overlap, citation, sentence)
        for sentence in sentences
        for old_words in [set(tokenize_words(sentence.citation.quote))]
        for citation, words in new_words.items()
        if (overlap := compute_dice_coefficient(old_words, words)) >= MIN_REWORDING_OVERLAP
    ]
    predecessors: dict[Citation, AlignedSentence] = {}
    for _, citation, sentence in sorted(candidates, key=lambda candidate: -candidate[0]):
        if citation not in predecessors and sentence not in predecessors.values():
            predecessors[citation] = sentence
    return predecessors


def repeats_cut_terms(text: str, cut_terms: set[str]) -> bool:
    """Return whether `text` has a number in `cut_terms`, or more than half of `cut_terms`."""
    terms = extract_terms(text)
    return any(map(has_digit, terms & cut_terms)) or compute_containment(cut_terms, terms) > 0.5


def get_answer_span(answer: str, sentence: AlignedSentence) -> tuple[int, int]:
    """Return the offsets of a verbatim `sentence` in `answer`, including its outer punctuation."""
    quote, words = sentence.citation.quote, sentence.words
    start, end = sentence.matches[0].start, sentence.matches[len(words) - 1].end
    prefix, suffix = quote[: words[0].start], quote[words[-1].end :]
    return (
        start - len(prefix) * answer.endswith(prefix, 0, start),
        end + len(suffix) * answer.startswith(suffix, end),
    )


def build_sentence_deletion(answer: str, sentence: AlignedSentence) -> TextEdit:
    """Delete a verbatim `sentence`, and its list marker if it is the whole list item."""
    start, end = get_answer_span(answer, sentence)
    if answer[end : end + 1] == " ":
        return TextEdit(start, end + 1, "")
    separator = re.search(rf"(?:(?:^|\n) *{LIST_MARKER_REGEX} |\s?)\Z", answer[:start])
    return TextEdit(separator.start() if separator else start, end, "")


def build_sentence_insertion(citation: Citation, passage_text: str, offset: int) -> TextEdit:
    """Return an edit that inserts the sentence `citation` at `offset`.

    The edit copies the line break and list marker that the sentence has in `passage_text`.
    """
    quote = re.escape(citation.quote)
    line_start = re.search(rf"(?:^|\n) *(?:{LIST_MARKER_REGEX} )?(?={quote})", passage_text)
    prefix = line_start[0] if line_start else " "
    if offset:
        return TextEdit(offset, offset, f"{prefix or ' '}{citation.quote}")
    separator = "\n" if f"{citation.quote}\n" in passage_text else " "
    return TextEdit(0, 0, f"{prefix.lstrip()}{citation.quote}{separator}")


def iter_sentence_edits(
    answer: str, sentence: AlignedSentence, new_quote: str, cut_terms: set[str]
) -> Iterator[TextEdit]:
    """Yield the edits that apply the source's change, from `sentence` to `new_quote`, to `answer`.

    Only the words that the reviewer kept are edited, and no term in `cut_terms` is inserted.
    """
    if new_quote == sentence.citation.quote:
        return
    if sentence.is_verbatim and cut_terms.isdisjoint(extract_terms(new_quote)):
        yield TextEdit(*get_answer_span(answer, sentence), new_quote)
        return
    all_new_words = split_words(new_quote)
    for tag, indices, new_words in diff_word_lists(sentence.words, all_new_words):
        if tag == "equal":
            continue
        text = new_quote[new_words[0].start : new_words[-1].end] if new_words else ""
        edit = build_word_edit(sentence, indices, text)
        if edit and cut_terms.isdisjoint(extract_terms(text)):
            yield edit
            continue
        old_number_indices = [index for index in indices if has_digit(sentence.words[index].key)]
        new_numbers = [word for word in new_words if has_digit(word.key)]
        if len(old_number_indices) == len(new_numbers):
            for index, number in zip(old_number_indices, new_numbers, strict=True):
                text = new_quote[number.start : number.end]
                if (match := sentence.matches.get(index)) and not extract_terms(text) & cut_terms:
                    yield TextEdit(match.start, match.end, text)


def build_word_edit(sentence: AlignedSentence, indices: range, text: str) -> TextEdit | None:
    """Return an edit that replaces the words of `sentence` at `indices` with `text`.

    Return None if the reviewer changed those words.
    """
    matches, word_count = sentence.matches, len(sentence.words)
    if not indices:  # An insertion needs both of its neighbours.
        neighbours = [
            index for index in (indices.start - 1, indices.start) if 0 <= index < word_count
        ]
        if not (neighbours and all(index in matches for index in neighbours)):
            return None
        if indices.start == 0:
            return TextEdit(matches[0].start, matches[0].start, f"{text} ")
        return TextEdit(matches[indices.start - 1].end, matches[indices.start - 1].end, f" {text}")
    if not all(index in matches for index in indices):
        return None
    start, end = matches[indices[0]].start, matches[indices[-1]].end
    if end - start > sentence.words[indices[-1]].end - sentence.words[indices[0]].start:
        return None  # The reviewer inserted text between the words at `indices`.
    return TextEdit(start, end, text)


def apply_text_edits(text: str, edits: Sequence[TextEdit]) -> str:
    """Apply `edits` in the order of their offsets. Insertions at one offset keep their order."""
    result, offset = "", 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        result += text[offset : edit.start] + edit.text
        offset = max(offset, edit.end)
        if not edit.text and not text[offset : offset + 1].isalnum():
            result = result.removesuffix(" ")
    return result + text[offset:]
