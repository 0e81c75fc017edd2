"""Extracts a thread's question, in its author's words, from the title or the opening post."""

import re

from pipeline.lang.en.greetings import (
    ADDRESSEE_REGEX,
    ELONGATED_HELLO_REGEX,
    is_informative,
    is_small_talk,
    strip_preamble,
)
from pipeline.lang.en.questions import (
    COMMA_SPLICE_PATTERN,
    WELL_FORMED_QUESTION_PATTERN,
    has_help_request,
)
from pipeline.lang.en.tokens import (
    compile_phrase_pattern,
    compute_containment,
    extract_keywords,
    extract_stems,
)
from pipeline.mining.posts import extract_prose_sentences
from pipeline.mining.types import Thread

MAX_QUESTION_WORDS = 24
MAX_OPENING_LENGTH = 1_500  # characters read from the opening post
MAX_SUMMARY_WORDS = 40
MIN_KEYWORDS_AFTER_CONTEXT = 3

QUESTION_PREFIX = compile_phrase_pattern(
    r"(?:\[[^\]]*\] ?|(?:so|and|but|also|now|basically|anyway|please|sorry|ok(?:ay)?)\b,? "
    rf"|{ELONGATED_HELLO_REGEX}\b(?: (?:{ADDRESSEE_REGEX}))?\W* |in this context, "
    r"|(?:(?:a|my|the|one) )?(?:\w+ )?(?:q|question)(?: is)?(?: ?[:,]| [-–—]) )+"
)
HOW_TO_PREFIX = compile_phrase_pattern(
    r"(?:(?:does )?any(?:one|body) know |(?:can|could) (?:some|any)(?:one|body) (?:tell|show) me )?"
    r"(how|where|when) (?:to|I can|do you|does one|can one) "
)
QUESTION_SUFFIX = compile_phrase_pattern(
    r"(?:\[[^\]]*\]|,? (?:please|pls|thanks|again|btw)|[ ?!.])+$"
)
# Wording that cannot be understood without the rest of the post.
CONTEXT_DEPENDENT_PHRASE = compile_phrase_pattern(
    r"\b(?:this|these|those|here|above|below|following|any(?:one|body)|some(?:one|body)|such(?! as)"
    r"|he|she|you guys|help)\b|\bthat\?|^(?:\w+ ){1,3}(?:they|that|them)\b|\[\w+\]|https?:"
    r"|^(?:\w+ ){1,4}it\b(?! (?:take|mean|cost|matter|\w+ (?:to|for|that|if)\b))"
    r"|^(?:can|could|would|do|did|have) you\b|\b(?:wrong|missing)\?|\bany (?:ideas?|thoughts)"
)
ANNOUNCEMENT_OPENER = compile_phrase_pattern(
    r"\W*(?:(?:pro |quick )?tip|fyi|psa|til|note|heads[ -]up|reminder|how[ -]to|for future)\b"
)


def is_announcement(thread: Thread) -> bool:
    text = thread.opening.text
    return thread.is_note or (
        not thread.title and bool(ANNOUNCEMENT_OPENER.match(text)) and "?" not in text
    )


def is_question_thread(thread: Thread) -> bool:
    """Return whether `thread` has a title, a reply from another user or question wording."""
    if thread.title or any(not post.by_asker for post in thread.replies):
        return True
    text = thread.opening.text[:MAX_OPENING_LENGTH]
    first_words = clean_question(text[:200])
    return has_help_request(text) or bool(WELL_FORMED_QUESTION_PATTERN.match(first_words))


def extract_self_contained_question(thread: Thread) -> str:
    """Return the author's question if it is self-contained, and otherwise ""."""
    if is_self_contained_question(title := clean_question(thread.title)):
        return title
    title_stems = extract_stems(thread.title)
    sentences = extract_prose_sentences(thread.opening.text[:MAX_OPENING_LENGTH])
    candidates = map(
        clean_question, (sentence for sentence in sentences if "?" in sentence or not title_stems)
    )
    # In a chat, a short question after background text depends on that text for its subject.
    has_leading_context = not title_stems and any(
        map(is_informative, map(strip_preamble, sentences[:1]))
    )
    min_keywords = MIN_KEYWORDS_AFTER_CONTEXT if has_leading_context and len(sentences) > 1 else 0
    self_contained_questions = [
        sentence
        for sentence in candidates
        if is_self_contained_question(sentence) and len(extract_keywords(sentence)) >= min_keywords
    ]
    best_question = max(
        self_contained_questions,
        key=lambda sentence: compute_containment(title_stems, extract_stems(sentence)),
        default="",
    )
    return (
        best_question
        if not title_stems or compute_containment(title_stems, extract_stems(best_question)) > 0.5
        else ""
    )


def summarize_question(thread: Thread) -> str:
    """Return the title or the start of the opening post, short enough to embed cheaply."""
    sentences = map(
        strip_preamble, extract_prose_sentences(thread.opening.text[:MAX_OPENING_LENGTH])
    )
    text = thread.title or " ".join(
        sentence for sentence in sentences if not is_small_talk(sentence)
    )
    words = text.split()
    return " ".join(words[:MAX_SUMMARY_WORDS]) + " …" * (len(words) > MAX_SUMMARY_WORDS)


def clean_question(sentence: str) -> str:
    """Format `sentence` as a direct question, without greetings, tags and thanks."""
    sentence = strip_preamble(" ".join(sentence.split()))
    if prefix := QUESTION_PREFIX.match(sentence):
        sentence = sentence[prefix.end() :]
    if how_to := HOW_TO_PREFIX.match(sentence):
        remainder = re.sub(r"\b(?:your|one['’]s)\b", "my", sentence[how_to.end() :])
        if not re.search(r"\byou", remainder):
            sentence = f"{how_to[1]} do I {remainder}"
    sentence = re.sub(r"(?<!\S)i(?=[ '’])", "I", QUESTION_SUFFIX.sub("", sentence[:300]))
    sentence = re.sub(r"(?i)^(what|where|how|who)s\b", r"\1's", sentence)
    return f"{sentence[:1].upper()}{sentence[1:]}?"


def is_self_contained_question(question: str) -> bool:
    """Return whether `question` is one complete question that is clear without its post."""
    return (
        len(question.split()) <= MAX_QUESTION_WORDS
        and bool(WELL_FORMED_QUESTION_PATTERN.fullmatch(question))
        and not re.search(r"[a-z]{2}\. ", question.replace("vs. ", ""))
        and not COMMA_SPLICE_PATTERN.match(question)
        and not CONTEXT_DEPENDENT_PHRASE.search(question)
        and len(extract_keywords(question)) >= (1 if re.match(r"What (?:is|are) ", question) else 2)
    )
