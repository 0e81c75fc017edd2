"""Converts raw input to normalized text: encoding, invisible characters, ligatures, whitespace."""

import re
import textwrap
import unicodedata
from dataclasses import replace
from itertools import pairwise

lazy import chardet

from pipeline.document import BlockKind
from pipeline.readers.annotated_text import slice_text, transfer_ranges
from pipeline.readers.parts import Part

_LIGATURE = re.compile("[\ufb00-\ufb06]")
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|"  # ANSI color codes
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f"  # control characters other than whitespace
    "\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff"  # zero-width
    "\ud800-\uf8ff\U000f0000-\U0010ffff"  # surrogates and private use
    "\ufdd0-\ufdef\ufff9-\uffff]"  # noncharacters and replacement characters
)
_LONG_SYMBOL_RUN = re.compile(r"[^\x00-\u02ff\w\s]{31,}")
_WHITESPACE = re.compile(r"\s+")

_BINARY_CHARACTER = re.compile("[\x00-\x08\x0e-\x1a\ufffd]")
# The encodings used for English text. Without this restriction, chardet misdetects a short file
# that contains a single "é".
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode_text(data: bytes) -> str:
    detection = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))
    return data.decode(detection["encoding"] or "utf-8", errors="replace")


def is_plain_text(text: str) -> bool:
    """Return False if `text` looks like decoded binary data, RTF or PDF."""
    sample = text[:4096]
    binary_character_count = len(_BINARY_CHARACTER.findall(sample))
    return binary_character_count <= max(8, len(sample) / 20) and not sample.startswith(
        ("{\\rtf", "%PDF-")
    )


def normalize_text(text: str) -> str:
    """Normalize the characters of `text` and collapse its whitespace to single spaces."""
    return " ".join(normalize_characters(text).split())


def normalize_characters(text: str) -> str:
    """Remove invisible characters, expand ligatures and apply NFC. Whitespace is preserved."""
    if text.isascii() and text.isprintable():
        return str(text)
    # NFKC on the whole text would also turn ™ into TM and m² into m2.
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize(
        "NFC", _LONG_SYMBOL_RUN.sub(_strip_combining_marks, _INVISIBLE.sub("", text))
    )


def _strip_combining_marks(match: re.Match[str]) -> str:
    """Remove combining marks from a long run of symbols, which NFC would sort in quadratic time."""
    return "".join(character for character in match[0] if unicodedata.category(character) != "Mn")


def normalize_part(part: Part) -> Part:
    """Return `part` with normalized text and adjusted `page_break_offsets`."""
    normalize = (
        normalize_characters
        if part.kind is BlockKind.CODE
        else lambda text: _WHITESPACE.sub(" ", normalize_characters(text))
    )
    text, segment_ends = "", []
    for start, end in pairwise((0, *part.page_break_offsets, len(part.text))):
        segment = normalize(part.text[start:end])
        text += segment.lstrip(" ") if text.endswith(" ") else segment
        segment_ends.append(len(text))
    # Word's bullets are private-use characters of the Symbol font.
    marker = normalize_text(part.marker) or ("•" if part.marker else "")
    if part.kind is BlockKind.CODE:
        text = textwrap.dedent("\n".join(line.rstrip() for line in text.splitlines()))
    return slice_part(
        replace(part, text=text, marker=marker, page_break_offsets=tuple(segment_ends[:-1]))
    )


def slice_part(part: Part, start: int = 0, end: int | None = None) -> Part:
    """Return `part` reduced to the stripped `text[start:end]`, with its page fields adjusted."""
    segment = part.text[start:end]
    start += len(segment) - len(segment.lstrip())
    text = slice_text(
        transfer_ranges(part.annotated_text, part.text), start, start + len(segment.strip())
    )
    page_breaks = tuple(
        offset - start for offset in part.page_break_offsets if start < offset < start + len(text)
    )
    skipped_page_count = sum(offset <= start for offset in part.page_break_offsets)
    page = None if part.page is None else part.page + skipped_page_count
    return replace(part, text=text, annotated_text="", page=page, page_break_offsets=page_breaks)


def build_comparison_key(text: str) -> str:
    """Return the case-folded alphanumeric words of `text`, joined by single spaces."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
