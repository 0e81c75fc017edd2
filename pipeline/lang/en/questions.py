"""Detection, classification and formatting of questions."""

import re
import unicodedata
from collections.abc import Set

from pipeline.lang.en.greetings import (
    HELLO_REGEX,
    strip_greetings,
    strip_leading_greeting,
    strip_trailing_thanks,
)
from pipeline.lang.en.tokens import compile_phrase_pattern, tokenize_words

MAX_ENTRY_QUESTION_WORDS = 30

# Punctuation inside or before a word, and symbols, can carry meaning: "1.5", ".env", "C++", "£5".
STYLE_PUNCTUATION_PATTERN = re.compile(
    r"""(?<![?!,;:.])[?!,;:.]++(?=[\s)"”’']|$)|["“”()]"""
    r"|(?<=[^\W\d])-(?=[^\W\d])|(?<!\S)[-–—](?= \D)"
)

WH_WORDS = frozenset({"how", "what", "when", "where", "which", "who", "why"})
AUXILIARY_REGEX = (
    "am|are|can|could|did|do|does|has|have|is|may|must|shall|should|was|were|will|would"
)
QUESTION_WORDS = WH_WORDS | {"whom", "whose", *AUXILIARY_REGEX.split("|")}
# Subsets of QUESTION_WORDS, for each kind of text that is tested.
ENTRY_QUESTION_WORDS = QUESTION_WORDS - {"whom", "whose", "shall"}
HEADING_QUESTION_WORDS = ENTRY_QUESTION_WORDS - {"was", "were"}
# A chat message such as "Have a look" or "Was updated today" is not a question.
CHAT_QUESTION_WORDS = QUESTION_WORDS - {"shall", "was", "were", "has", "have"}
# A table cell such as "May 2026" or "Must have" is not a question.
CELL_QUESTION_WORDS = WH_WORDS | {"can", "do", "does", "is", "are"}

LEADING_PREPOSITION_PATTERN = re.compile(
    r"^(?:at|by|for|from|in|on|to|under|until|with) ", re.IGNORECASE
)
# An author may follow the question with a sentence of background.
QUESTION_HEADING_PATTERN = re.compile(
    r".*\?[)”\"]?|(?:Can|Do|Does|How|Is|What|When|Where|Why) .*\? .*[.)]"
)
HOW_OR_WHERE_REGEX = r"how (?:do|can|to)|where (?:do|can|is)"
HELP_REQUEST_OPENER_PATTERN = re.compile(
    rf"(?:{HOW_OR_WHERE_REGEX}|(?:does )?any(?:one|body))\b", re.IGNORECASE
)
HELP_REQUEST_PATTERN = compile_phrase_pattern(
    rf"\?|\b(?:any(?:one|body) know|{HOW_OR_WHERE_REGEX}|is there|wondering"
    r"|need help|can't|cannot|unable|(?:not|isn't|stopped) working|won't|doesn't|fail(?:s|ed|ing)"
    r"|keeps? \w+ing)"
)
VERB_REGEX = rf"(?:{AUXILIARY_REGEX}|won|cannot)(?:n?'t)?"  # an auxiliary, optionally negated
# A direct question with interrogative word order, after an optional subordinate clause.
WELL_FORMED_QUESTION_PATTERN = compile_phrase_pattern(
    rf"(?:(?:if|when|as|after|before|in|for|once|with) [^,?]+, )?(?:(?:to|at|in|on|for|by) )?"
    rf"(?:{VERB_REGEX} |(?:why|when|where|how)(?:'s| (?:exactly |else )?{VERB_REGEX}) "
    rf"|how (?:many|much) |how (?-i:[a-z]+(?<!s)|[a-z]+ous) {VERB_REGEX} |(?:what|who)'s "
    rf"|(?:what|which|who)(?: \S+){{0,5}} (?:{VERB_REGEX}|(?-i:[a-z]+(?:s|ed))) )[^?!]+\?"
)
# Two questions joined by a comma.
COMMA_SPLICE_PATTERN = compile_phrase_pattern(
    rf"(?:wh\w+|how|{VERB_REGEX})\b[^,]+, (?:{VERB_REGEX}|how|what|why) (?:I|it|there|do)\b"
)

# A message that consists only of words that can occur in a request for an FAQ.
FAQ_REQUEST_PATTERN = re.compile(
    rf"(({HELLO_REGEX}|thanks|thank|please|pls|can|could|would|will|you|i|we|d|like|need|want|get|"
    r"have|make|create|generate|write|build|do|post|give|turn|summari[sz]e|me|us|an?|the|some|"
    r"faqs?|of|for|from|on|out|into|to|this|that|it|these|one|above|files?|pdfs?|docs?|"
    r"documents?) )*"
)
FAQ_KEYWORD_PATTERN = re.compile(r"\b(faqs?|summari[sz]e)\b")
FILE_REFERENCE_PATTERN = re.compile(r"\b(please|pls|this|above)\b")

MENTION_OR_EMOJI_PATTERN = re.compile(r"(?<!\S)<?[@!#][\w.|^-]+>?[,:]?|(?<!\S):[a-z_+-]+:")
LEADING_SUBORDINATE_CLAUSE_PATTERN = re.compile(
    r"^(?:after|as|before|for|if|in|once|when|with) [^,]+, "
)
YES_NO_KIND_PATTERN = re.compile(rf"(?:{AUXILIARY_REGEX})(?:n?['’]t)?\b")
SPECIFIC_KIND_PATTERN = re.compile(
    r"(?:\w+ )?(?:how (?:far|large|long|many|much|often|old|quickly|soon)|when|where|which|who"
    r"|what (?:\w+ ){0,3}(?:date|deadline|limit|maximum|minimum|percentage|size|time|year))\b"
)

CAPITALIZED_WORD_PATTERN = re.compile(r"\b[a-z]+ (?P<word>[A-Z][a-z]+)\b(?! [A-Z\d])")


def starts_with_question_word(
    text: str, question_words: Set[str] = QUESTION_WORDS, *, allow_preposition: bool = False
) -> bool:
    """Return whether the first word of `text` is in `question_words`, ignoring case.

    With `allow_preposition`, one preposition may come first, as in "By when must I apply?".
    """
    if allow_preposition:
        text = LEADING_PREPOSITION_PATTERN.sub("", text)
    first_word = re.match(r"\w+", text)
    return first_word is not None and first_word[0].lower() in question_words


def is_question_heading(heading: str) -> bool:
    return bool(QUESTION_HEADING_PATTERN.fullmatch(heading))


def is_direct_question(message: str) -> bool:
    """Return whether a `message` addressed to the bot has a question mark or a question word."""
    words = " ".join(tokenize_words(message))
    return "?" in message or starts_with_question_word(words, CHAT_QUESTION_WORDS)


def is_channel_question(message: str) -> bool:
    """Return whether a `message` in a channel asks a question.

    This is stricter than `is_direct_question`, because most messages in a channel are statements.
    A question mark inside a URL does not count.
    """
    return bool(re.search(r"\?(?![\w=])", message) or HELP_REQUEST_OPENER_PATTERN.match(message))


def has_help_request(text: str) -> bool:
    """Return whether `text` asks a question or reports a problem anywhere."""
    return bool(HELP_REQUEST_PATTERN.search(text))


def normalize_question(question: str) -> str:
    """Return `question` without greetings, case, extra spaces and sentence punctuation.

    Two questions have the same wording if their results are equal.
    """
    text = strip_greetings(unicodedata.normalize("NFKC", question)).casefold()
    return " ".join(re.sub("['‘’]", "", STYLE_PUNCTUATION_PATTERN.sub(" ", text)).split()) or text


def format_entry_question(raw_question: str) -> str | None:
    """Format a user's `raw_question` as the question of an FAQ entry.

    Return None for keywords, a statement or a long text, which need rewriting by a model.
    """
    text = strip_leading_greeting(" ".join(MENTION_OR_EMOJI_PATTERN.sub("", raw_question).split()))
    if not 2 < len(text.split()) <= MAX_ENTRY_QUESTION_WORDS:
        return None
    text = strip_trailing_thanks(text)
    clauses = re.split(r"[,.:] ", text)
    if not any(starts_with_question_word(clause, ENTRY_QUESTION_WORDS) for clause in clauses):
        return None
    text = re.sub(r"(?<!\S)i(?=['’ ]|$)", "I", text.lower() if text.isupper() else text)
    return f"{text[0].upper()}{text[1:]}?"


def classify_kind_by_opening(question: str) -> str:
    """Return "yes_no", "specific" or "general", based on the first words of `question`."""
    question = extract_main_clause(question)
    if YES_NO_KIND_PATTERN.match(question):
        return "yes_no"
    return "specific" if SPECIFIC_KIND_PATTERN.match(question) else "general"


def extract_main_clause(question: str) -> str:
    """Return `question` in lowercase, without a leading clause such as "If I resign,"."""
    return LEADING_SUBORDINATE_CLAUSE_PATTERN.sub("", question.strip().lower())


def lowercase_common_nouns(question: str, passage: str) -> str:
    """Lowercase the words in `question` that `passage` uses as common nouns.

    The question generator copies capitals from headings, as in "What does an Octopus eat?".
    """

    def restore_case(match: re.Match[str]) -> str:
        word = match["word"]
        is_name = re.search(rf"[a-z,] {word}\b", passage)
        is_common = re.search(rf"(?<!\S){word.lower()}(?:e?s)?\b(?![.@-]\w)", passage)
        return match[0].lower() if is_common and not is_name else match[0]

    return CAPITALIZED_WORD_PATTERN.sub(restore_case, question)


def is_faq_request(message: str) -> bool:
    """Return whether `message` is empty or only asks for an FAQ, as "Make an FAQ of this"."""
    spaced_text = "".join(f"{word} " for word in tokenize_words(message))
    has_request_cue = FAQ_KEYWORD_PATTERN.search(spaced_text) or (
        FILE_REFERENCE_PATTERN.search(spaced_text) and not is_direct_question(message)
    )
    return not spaced_text or bool(has_request_cue and FAQ_REQUEST_PATTERN.fullmatch(spaced_text))
