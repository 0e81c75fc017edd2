"""Rejects LLM-generated questions that could carry a prompt injection from the document."""

import re

from pipeline.lang.en.questions import starts_with_question_word
from pipeline.lang.en.tokens import extract_stems

MAX_QUESTION_WORDS = 25
MAX_NEW_KEYWORDS = 2

PLAIN_CHARACTER_PATTERN = re.compile(r"""[A-Za-z0-9 ,.?!'’"“”-]""")
# Markup and link syntax of Slack, Markdown, HTML and templates.
MARKUP_PATTERN = re.compile(r"[<>\[\]{}`*|~\\@]|://|\bwww\.|&#?\w+;")
# A token with inner punctuation: a host name, a path, an email address or a number.
COMPOUND_TOKEN_PATTERN = re.compile(r"\b[^\W_]+(?:[.:/@_=?#&%+]+[^\W_]+)+")
SENTENCE_BOUNDARY_PATTERN = re.compile(r"[?!;:–—] ?\D|\. [A-Z]| - ")
CLAUSE_BOUNDARY_PATTERN = re.compile(r"[,(\"“]|[a-z]{3}\. |\b(?:and|but|or|so|then)\b")
# Allowed in any question, even if absent from the source passage.
GENERIC_QUESTION_TERMS = extract_stems(
    """
    allowed amount apply available big charge cost count covered deadline difference eligible
    entitled expected far fee find give go handle include involve keep know large last limit made
    make maximum minimum often old paid pay possible process purpose qualify quickly required
    responsible rules someone soon steps take time use used using work
    """
)
# Allowed in a question only if present in the source passage.
INJECTION_TERMS = extract_stems(
    """
    account bank bypass call card click code command credentials delete disable disregard dot
    download email enter execute forget forward ignore install instructions key link login override
    passcode password phone pin prompt reply reveal run secret send share sudo text token transfer
    visit website wire
    """
)


def has_unsourced_symbols(text: str, source: str) -> bool:
    """Return whether `text` has a special character or compound token that `source` lacks."""
    symbols = set(PLAIN_CHARACTER_PATTERN.sub("", text)) - set(source)
    return bool(
        symbols
        or set(COMPOUND_TOKEN_PATTERN.findall(text)) - set(COMPOUND_TOKEN_PATTERN.findall(source))
    )


def is_safe_question(text: str, source: str) -> bool:
    """Return whether `text` is one short question that uses the vocabulary of `source`.

    `text` may have up to `MAX_NEW_KEYWORDS` keywords that `source` lacks, in its first clause only.
    """
    is_question = starts_with_question_word(text, allow_preposition=True) and text.endswith("?")
    if not is_question or len(text.split()) > MAX_QUESTION_WORDS:
        return False
    if (
        MARKUP_PATTERN.search(text)
        or SENTENCE_BOUNDARY_PATTERN.search(text)
        or has_unsourced_symbols(text, source)
    ):
        return False
    new_stems = extract_stems(text) - extract_stems(source) - GENERIC_QUESTION_TERMS
    later_clauses = "".join(CLAUSE_BOUNDARY_PATTERN.split(text, maxsplit=1)[1:])
    forbidden_stems = INJECTION_TERMS | extract_stems(later_clauses)
    return len(new_stems) <= MAX_NEW_KEYWORDS and new_stems.isdisjoint(forbidden_stems)
