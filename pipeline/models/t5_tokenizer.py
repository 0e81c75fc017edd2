"""Converts text to T5's tokens and back, so that names and symbols survive the round trip."""

import re
import unicodedata
from collections.abc import Sequence

from anyascii import anyascii
from tokenizers import Tokenizer

from pipeline.lang.en.tokens import STOP_WORDS, spell_out_symbols

# T5's vocabulary lacks these. NFKC would expand "™" and the like into the preceding word.
CHARACTER_REPLACEMENTS = str.maketrans(
    {"“": '"', "”": '"', "‘": "'", "’": "'", "‑": "-", "‐": "-"} | dict.fromkeys("™®©℠<", "")
)
# Without a space at this position, NFKC would turn "1½" into "11/2".
MIXED_FRACTION_PATTERN = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
SINGLE_GREEK_LETTER_PATTERN = re.compile(r"(?<![^\W\d])[Α-Ωα-ω](?![^\W\d])")
CURRENCY_SIGN_REGEX = r"[¢-¥\u20a0-\u20c0]"
# The parts of a source text that the model may copy: "¥5/µg", and also "µg" alone.
COPYABLE_TERM_PATTERNS = (
    re.compile(rf"(?:~/\.?|{CURRENCY_SIGN_REGEX})?\w(?:\S*\w)?{CURRENCY_SIGN_REGEX}?"),
    re.compile(r"\w+"),
    re.compile(r"[^\W\d]+"),
)


def normalize_symbols(text: str) -> str:
    """Apply the replacements that `T5Tokenizer.decode_output` does not reverse."""
    return spell_out_symbols(unicodedata.normalize("NFC", text)).translate(CHARACTER_REPLACEMENTS)


def truncate_tokens(tokens: list[str], max_tokens: int) -> list[str]:
    """Return at most `max_tokens` of `tokens`, ending at a word boundary where there is one."""
    if len(tokens) <= max_tokens:
        return tokens
    word_starts = (index for index in range(max_tokens, 0, -1) if tokens[index][0] == "▁")
    return tokens[: next(word_starts, max_tokens)]


class T5Tokenizer:
    """Converts between text and T5's tokens, which cover few characters outside ASCII."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.unknown_token_id = tokenizer.token_to_id("<unk>")

    def get_token_ids(self, tokens: Sequence[str]) -> list[int]:
        token_ids = map(self.tokenizer.token_to_id, tokens)
        return [token_id for token_id in token_ids if token_id is not None]

    def tokenize(self, text: str, max_tokens: int | None = None) -> list[str]:
        """Tokenize `text`, truncating to `max_tokens` at a word boundary."""
        text = " ".join(self.transliterate_text(normalize_symbols(text)).split())
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        pairs = zip(encoding.tokens, encoding.ids, strict=True)
        tokens = [token for token, token_id in pairs if token_id != self.unknown_token_id]
        return tokens if max_tokens is None else truncate_tokens(tokens, max_tokens)

    def transliterate_text(self, text: str) -> str:
        """Return `text` with an ASCII equivalent for each character that the vocabulary lacks."""
        text = unicodedata.normalize("NFKC", MIXED_FRACTION_PATTERN.sub(" ", text))
        text = SINGLE_GREEK_LETTER_PATTERN.sub(
            lambda match: unicodedata.name(match[0], "").rpartition(" ")[2].lower(), text
        )
        # "<" opens the special tokens, which document text must not be able to produce.
        if not text.isascii():
            text = "".join(map(self.transliterate_character, text))
        return text.replace("<", "")

    def transliterate_character(self, character: str) -> str:
        is_known = character.isascii() or self.tokenizer.token_to_id(character) is not None
        # Keep a pictograph, which `tokenize` drops as unknown; its ASCII name would add words.
        if is_known or unicodedata.category(character) == "So":
            return character
        return "u" if character == "μ" else anyascii(character)  # "mg" would be another unit

    def decode_output(self, tokens: Sequence[str], source: str) -> str:
        """Detokenize the model's output, with each transliterated term as `source` spells it."""
        text = self.detokenize(tokens)
        originals = self.map_transliterated_terms(source)
        if not originals:
            return text
        alternatives = "|".join(map(re.escape, sorted(originals, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{alternatives})(?!\w)", lambda match: originals[match[0]], text)

    def map_transliterated_terms(self, source: str) -> dict[str, str]:
        """Map the model's spelling of each term in `source` to the original, where they differ.

        A spelling is omitted if it is a stop word, or stands for several terms of `source`.
        """
        source = normalize_symbols(source)
        terms = {term for pattern in COPYABLE_TERM_PATTERNS for term in pattern.findall(source)}
        terms_by_spelling: dict[str, set[str]] = {}
        for term in terms | {term.lower() for term in terms}:
            spelling = term if term.isascii() and term.isalnum() else self.respell_term(term)
            terms_by_spelling.setdefault(spelling, set()).add(term)
        return {
            spelling: term
            for spelling, (term, *other_terms) in terms_by_spelling.items()
            if spelling not in ("", term)
            and not other_terms
            and spelling.lower() not in STOP_WORDS
            # Do not restore ligatures or full-width letters, which are only typographic variants.
            and not (spelling.isalpha() and spelling == unicodedata.normalize("NFKC", term))
        }

    def respell_term(self, term: str) -> str:
        """Return `term` after a round trip through the tokenizer, as the model would output it."""
        return self.detokenize(self.tokenize(term))

    def detokenize(self, tokens: Sequence[str]) -> str:
        return str(self.tokenizer.decoder.decode(list(tokens))).strip()
