"""Finds the acronyms that a text defines, and exchanges an acronym with its long form."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from pipeline.lang.en.tokens import STOP_WORDS, tokenize_words

MAX_LONG_FORM_WORDS = 10
MAX_LONG_FORM_LENGTH = 120

_SHORT_FORM = re.compile(r"\b([A-Z][A-Za-z&]{0,6}[A-Z])s?\b")
# Between two initials are the rest of a word, and any words that contribute no letter.
_INITIAL_GAP_REGEX = r"[\w’']*,?[ /-](?:(?:of|and|in|the|for|to|on|an?|&)[ -]){0,2}"
_OPENING_BRACKET = re.compile(r" \((?:or |the )?[\"“]?$")
# What joins an acronym to its long form in a sentence, a glossary or a table row.
_DEFINITION_SEPARATOR = re.compile(
    r"[\"”]?(?: \(|: | [-–—=] |; [^;:]{1,30}: |,? (?:stands for|means|is short for|or) )"
    r"(?:(?:the|an?) )?[\"“]?"
)


class Acronym(NamedTuple):
    short_form: str  # "TOIL"
    long_form: str  # "time off in lieu"


def iter_acronym_definitions(sentence: str) -> Iterator[Acronym]:
    """Yield each acronym in `sentence` that stands next to words with its initials."""
    for match in _SHORT_FORM.finditer(sentence):
        before = sentence[max(0, match.start() - MAX_LONG_FORM_LENGTH) : match.start()]
        after = sentence[match.end() : match.end() + MAX_LONG_FORM_LENGTH]
        bracket, separator = _OPENING_BRACKET.search(before), _DEFINITION_SEPARATOR.match(after)
        if not (bracket or separator):
            continue
        regex = rf"\b{_INITIAL_GAP_REGEX.join(match[1].replace('&', ''))}\w+"
        long_form = bracket and re.search(f"{regex}$", before[: bracket.start()], re.IGNORECASE)
        if separator and not long_form:
            long_form = re.match(regex, after[separator.end() :], re.IGNORECASE)
        if long_form:
            yield Acronym(match[1], long_form[0].lower())


def normalize_phrase(phrase: str) -> str:
    """Return the key of a short or long form, which ignores case, punctuation and a plural "s"."""
    return " ".join(tokenize_words(phrase)).removesuffix("s")


def list_phrase_keys(question: str) -> set[str]:
    """Return the key of each phrase in `question` that could be a short or a long form."""
    words = tokenize_words(question)
    return {
        normalize_phrase(" ".join(words[start : start + length]))
        for start in range(len(words))
        for length in range(1, MAX_LONG_FORM_WORDS + 1)
    }


def select_acronyms(
    definitions: Mapping[str, Set[Acronym]], document_id: str = ""
) -> list[Acronym]:
    """Return the `definitions`, keyed by document id, that hold in the given document.

    A document's own definition of a short form overrides those of other documents.
    """
    own = definitions.get(document_id, frozenset())
    own_short_forms = {acronym.short_form for acronym in own}
    return sorted(
        acronym
        for acronym in set[Acronym]().union(*definitions.values())
        if acronym in own or acronym.short_form not in own_short_forms
    )


def compile_form_pattern(form: str) -> re.Pattern[str]:
    """Return a pattern for the short or long `form`. "IT" does not match the word "it"."""
    if form.lower() in STOP_WORDS:
        return re.compile(rf"\b{form}\b")
    words = tokenize_words(form) if form.isupper() else normalize_phrase(form).split()
    return re.compile(rf"\b{r'\W{1,3}'.join(words)}s?\b", re.IGNORECASE)


def iter_form_pairs(acronyms: Iterable[Acronym]) -> Iterator[tuple[str, str]]:
    for acronym in acronyms:
        yield acronym.short_form, acronym.long_form
        yield acronym.long_form, acronym.short_form


def expand_acronyms(question: str, acronyms: Iterable[Acronym]) -> str:
    """Return `question` followed by the other form of each of `acronyms` that it uses."""
    other_forms = dict.fromkeys(
        other_form
        for form, other_form in iter_form_pairs(acronyms)
        if compile_form_pattern(form).search(question)
    )
    return " ".join((question, *other_forms))


def adapt_acronyms(question: str, acronyms: Iterable[Acronym], text: str) -> str:
    """Return `question` with each of `acronyms` in the form that `text` uses."""
    for form, other_form in iter_form_pairs(acronyms):
        pattern = compile_form_pattern(form)
        if compile_form_pattern(other_form).search(text) and not pattern.search(text):
            question = pattern.sub(other_form, question)
    return question
