"""Rejects documents that are not in English."""

import re
from collections.abc import Callable
from functools import cache

lazy from py3langid.langid import MODEL_FILE, LanguageIdentifier

from pipeline.document import BlockKind, Document
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument

# Words that are common in English and rare in other Latin-script languages.
_ENGLISH_STOP_WORDS = {
    *("the", "and", "that", "with", "you", "your", "this", "from", "are", "have", "not", "must"),
    *("should", "which", "when", "what", "how", "they", "their", "there", "it", "if", "any"),
    *("each", "our"),
}
_WORD = re.compile(r"[^\W\d_]+")
_PHRASE = re.compile(r"\b[^\W\d_]+(?:[ '’][^\W\d_]+){2,}\b")
_URL_OR_EMAIL = re.compile(r"(?<!\S)\S*(?:://|@|www\.)\S*")
_LANGUAGE_NAMES = {
    **{"ar": "Arabic", "de": "German", "es": "Spanish", "fr": "French", "it": "Italian"},
    **{"ja": "Japanese", "ko": "Korean", "nl": "Dutch", "pl": "Polish", "pt": "Portuguese"},
    **{"ru": "Russian", "sv": "Swedish", "tr": "Turkish", "zh": "Chinese"},
}
SAMPLE_SENTENCE_COUNT = 400
MIN_STOP_WORD_RATIO = 0.08
# Detection is unreliable with fewer distinct prose words than this.
MIN_WORDS = 5
MIN_CONFIDENCE = 0.9


def require_english(document: Document) -> None:
    """Raise `UnreadableDocument` if `document` is confidently detected as not English."""
    sample = _URL_OR_EMAIL.sub(" ", _sample_sentences(document))
    words = _WORD.findall(sample)
    letters = "".join(words)
    is_non_latin = len(letters.encode("ascii", "ignore")) < len(letters) / 2
    # Fast path: loading the detector takes a second, so skip it if English stop words are common.
    stop_word_count = sum(word.lower() in _ENGLISH_STOP_WORDS for word in words)
    if not is_non_latin and stop_word_count >= MIN_STOP_WORD_RATIO * len(words):
        return
    # Use only lowercase words in phrases. Names and term lists do not indicate the language.
    phrases = _PHRASE.findall(sample.lower() if letters.isupper() else sample)
    prose_words = [word for phrase in phrases for word in phrase.split() if word.islower()]
    if (len(letters) if is_non_latin else len(set(prose_words))) < MIN_WORDS:
        return
    language, confidence = _load_detector()(" ".join(words if is_non_latin else prose_words))
    if is_non_latin or (language != "en" and confidence >= MIN_CONFIDENCE):
        language_hint = (
            f" (it looks like {_LANGUAGE_NAMES[language]})" if language in _LANGUAGE_NAMES else ""
        )
        raise UnreadableDocument(
            ReadErrorCause.NOT_ENGLISH,
            f"is not in English{language_hint}. Use an English version of it.",
        )


@cache
def _load_detector() -> Callable[[str], tuple[str, float]]:
    detector = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    return lambda text: detector.classify(text)


def _sample_sentences(document: Document) -> str:
    sentences = [
        sentence.text[:500]
        for block in document.blocks
        if block.kind is not BlockKind.CODE and not block.is_boilerplate
        for sentence in block.sentences
    ]
    return "\n".join(sentences[:: len(sentences) // SAMPLE_SENTENCE_COUNT + 1])
