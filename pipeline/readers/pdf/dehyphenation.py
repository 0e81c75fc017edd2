"""Joins wrapped lines, repairing the words, URLs and email addresses that were split."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

lazy from pipeline.lang.en.vocabulary import load_vocabulary

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_URL_OR_EMAIL = re.compile(r"https?:|www\.|\w@|\w\.(?:com|org|gov|net|edu)/")
_SUFFIXES = ("s", "es", "d", "ed", "ing", "ly", "er", "al", "ion", "ment")
# Word parts that are always hyphenated in a compound.
_COMPOUND_PREFIXES = frozenset(
    {"self", "non", "well", "half", "cross", "full", "third", "high", "low", "long", "short"}
    | {"one", "two", "three", "four", "five", "twenty", "thirty", "forty", "fifty", "e"}
)
_COMPOUND_SUFFIXES = frozenset(
    {"based", "related", "specific", "free", "owned", "only", "term", "party", "level", "friendly"}
)
# Spellings that are a different word without the hyphen after the prefix: "re-sign" and "resign".
_HYPHEN_HOMOGRAPH = re.compile(
    r"(?:re-(?:sign|cover|creat|form|sent|sort|serv|count|press|treat|mark|lay|leas|solv|fus|dress"
    r"|collect|pos|prov|strain|search)|un-ioni[sz]|co-op)(?:e|es|s|ed|ing|ion)?"
)
_PREFIXES = frozenset({"re", "co", "pre", "de", "ex", "un", "sub", "anti", "mid", "multi", "semi"})


@dataclass(frozen=True)
class SpellingStatistics:
    """Counts of the words and hyphenated compounds that occur unsplit in the document."""

    word_counts: Counter[str]
    compound_counts: Counter[tuple[str, str]]
    uses_hyphenation: bool  # whether the document breaks words at line ends
    has_split_word: bool  # whether a word that occurs whole is also split at a line end


def compute_spelling_statistics(lines: Iterable[str]) -> SpellingStatistics:
    word_counts: Counter[str] = Counter()
    compound_counts: Counter[tuple[str, str]] = Counter()
    line_end_splits = []
    head = ""
    for line in lines:
        line_words = _WORD.findall(line.lower())
        if head and line_words and line[0].islower():
            line_end_splits.append((head, line_words.pop(0).partition("-")[0]))
        head = (
            line_words.pop().rpartition("-")[2]
            if line_words and re.search(r"\w-$", line[-2:])
            else ""
        )
        word_counts.update(line_words)
    for word in [word for word in word_counts if "-" in word]:
        parts = word.split("-")
        compound_counts.update(pairwise(parts))
        word_counts.update(parts)
    known_word_count = sum(head + tail in word_counts for head, tail in line_end_splits)
    # A short document gives too little evidence, so assume that it uses hyphenation.
    return SpellingStatistics(
        word_counts,
        compound_counts,
        known_word_count > 0.15 * len(line_end_splits) or word_counts.total() < 1_500,
        any(
            head + tail in word_counts and not _HYPHEN_HOMOGRAPH.fullmatch(f"{head}-{tail}")
            for head, tail in line_end_splits
        ),
    )


def prepare_line_join(text: str, next_line: str, spelling: SpellingStatistics) -> str:
    """Return `text` with its ending adjusted so that `next_line` can be appended directly.

    Adds a space, removes a line-break hyphen, or leaves `text` unchanged.
    """
    last_word, first_word = text.rpartition(" ")[2], next_line.partition(" ")[0]
    if _continues_url_or_email(last_word, first_word):
        return text
    if len(last_word) > 1 and last_word[-1] in "-‐":
        if (
            first_word in ("and", "or", "to")
            and last_word[:-1].lower() + first_word not in spelling.word_counts
        ):
            return text + " "  # "short- and long-term"
        return text[:-1] if _is_soft_hyphen(last_word[:-1], first_word, spelling) else text
    needs_no_space = (
        len(last_word) > 1 and last_word[-1] in "—–/" and not _URL_OR_EMAIL.search(last_word)
    )
    return text if needs_no_space else text + " "


def _continues_url_or_email(last_word: str, first_word: str) -> bool:
    if not _URL_OR_EMAIL.search(last_word):
        return first_word.startswith("@") and "." in first_word
    if last_word.endswith(("://", "@", "-", "_", "=", "&", "#", "%", "www.", "http:", "https:")):
        return True
    stripped_word = first_word.rstrip(".,;:)")
    has_url_syntax = bool(
        re.search(r"\w[/_=?#%]|[a-z)]\.[a-z]{2}|^[./]\w|\w-\w+-\w", stripped_word)
    )
    if re.search(r"(?://|@|www\.)[\w-]+\.$", last_word):  # an incomplete host name
        return True
    if re.search(r"://|@|^www\.", first_word) or last_word[-1] in ",;)":
        return False
    if re.search(r"(?:\.(?:com|org|gov|net|edu|pdf|html)|@[\w.-]+\.[a-z]{2,})$", last_word):
        # The URL or email address may be complete.
        return bool(re.match(r"[./?#]\w", first_word))
    if last_word.endswith("."):
        return has_url_syntax or stripped_word in (
            "com",
            "org",
            "gov",
            "net",
            "edu",
            "html",
            "htm",
            "pdf",
        )
    # After a slash, a hyphenated or sentence-final lowercase word continues the URL path.
    return has_url_syntax or (
        last_word.endswith("/")
        and stripped_word.islower()
        and ("-" in stripped_word or first_word[-1] == ".")
    )


def _is_soft_hyphen(before: str, after: str, spelling: SpellingStatistics) -> bool:
    """Return True if the hyphen between `before` and `after` was inserted by line breaking."""
    head_match, tail_match = re.search(r"[^\W\d_]+$", before), re.match(r"[^\W\d_]+", after)
    if (
        not head_match
        or not tail_match
        or (tail_match[0][0].isupper() and not head_match[0].isupper())
    ):
        return False
    head, tail = head_match[0].lower(), tail_match[0].lower()
    joined_count, hyphenated_count = (
        spelling.word_counts[head + tail],
        spelling.compound_counts[head, tail],
    )
    # Without evidence, keep the printed hyphen: removing it could produce a different word.
    if _HYPHEN_HOMOGRAPH.fullmatch(f"{head}-{tail}") and not (
        spelling.has_split_word and joined_count > hyphenated_count
    ):
        return False
    if joined_count or hyphenated_count:
        return joined_count > hyphenated_count
    if head_match[0].isupper() != tail_match[0].isupper() and len(head) > 1:  # "EU-wide"
        return False
    if (
        head in _COMPOUND_PREFIXES and tail not in (*_SUFFIXES, "est", "ty")
    ) or tail in _COMPOUND_SUFFIXES:
        return False
    stems = {(head + tail).removesuffix(suffix) for suffix in _SUFFIXES} - {head}
    if any(
        stem + suffix in spelling.word_counts for stem in stems for suffix in ("", "e", *_SUFFIXES)
    ):
        return True
    if "-" in before or after[tail_match.end() :].startswith("-"):  # "state-of-the-art"
        return not (spelling.word_counts[head] or spelling.word_counts[tail] or len(head) < 3)
    if spelling.word_counts[head] and spelling.word_counts[tail] and min(len(head), len(tail)) > 2:
        return False
    if not spelling.has_split_word and _is_compound(head, tail):
        return False
    return spelling.uses_hyphenation or tail in ("ing", "tion", "ment", "ly", "ed")


def _is_compound(head: str, tail: str) -> bool:
    """Return True if `head` and `tail` are words or a prefix and a word, but not one word."""
    vocabulary = load_vocabulary()
    return (
        (head in _PREFIXES or (len(head) > 2 and head in vocabulary))
        and (len(tail) > 3 or tail in ("up", "in", "off", "out"))
        and tail in vocabulary
        and head + tail not in vocabulary
    )
