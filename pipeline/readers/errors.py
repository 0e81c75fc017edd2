"""The error raised for an unreadable file, and the size limits that every reader enforces."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

MAX_FILE_BYTES = 50 * 1024 * 1024
MAX_PAGES = 1_000
MAX_WORDS = 500_000


class ReadErrorCause(StrEnum):
    PASSWORD = "password"
    DAMAGED = "damaged"
    UNSUPPORTED = "unsupported"
    NOT_ENGLISH = "not_english"
    TOO_LARGE = "too_large"
    NO_OCR = "no_ocr"


class UnreadableDocument(Exception):
    """A file cannot be read.

    `reason` is a one-line message that follows the file name, such as "needs a password."
    """

    def __init__(self, cause: ReadErrorCause, reason: str) -> None:
        # `reason` may quote file content, and is written to terminals and databases.
        reason = "".join(character if character.isprintable() else "\ufffd" for character in reason)
        super().__init__(cause, reason)
        self.cause = cause
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


def check_word_count(word_count: int) -> None:
    if word_count > MAX_WORDS:
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"has more than {MAX_WORDS:,} words. Split it into smaller files.",
        )


def check_text_size(text: str) -> None:
    """Raise `UnreadableDocument` if `text` has more than `MAX_WORDS` words."""
    check_word_count(len(text.split(maxsplit=MAX_WORDS)))


def check_cell_count(cell_count: int) -> None:
    """Raise `UnreadableDocument` if `cell_count` exceeds twice `MAX_WORDS`.

    Empty cells cost parsing time but do not count towards the word limit.
    """
    if cell_count > 2 * MAX_WORDS:
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"has tables that spread over more than {2 * MAX_WORDS:,} cells. "
            "Split it into smaller files.",
        )


def check_byte_count(byte_count: int, verb: str = "is") -> None:
    """Raise `UnreadableDocument` if `byte_count` exceeds `MAX_FILE_BYTES`.

    `verb` is the start of the error message: "is" or "unpacks to".
    """
    if byte_count > MAX_FILE_BYTES:
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"{verb} over {MAX_FILE_BYTES // 2**20} MB. "
            "Split it, or save a copy with smaller pictures.",
        )


@dataclass
class SizeCounter:
    """Running totals of one file, with which a reader stops as soon as it exceeds a limit."""

    cell_count: int = 0
    word_count: int = 0
    character_count: int = 0

    def add_cells(self, texts: Sequence[str]) -> None:
        """Count the cells or paragraphs `texts`. Raise `UnreadableDocument` over a limit."""
        self.add_cell_count(len(texts))
        self.word_count += sum(len(text.split()) for text in texts)
        self.character_count += sum(map(len, texts))
        check_word_count(self.word_count)
        check_byte_count(self.character_count, "unpacks to")

    def add_cell_count(self, cell_count: int) -> None:
        self.cell_count += cell_count
        check_cell_count(self.cell_count)


def build_password_error() -> UnreadableDocument:
    return UnreadableDocument(ReadErrorCause.PASSWORD, "needs a password. Save a copy without one.")


def build_nesting_error() -> UnreadableDocument:
    return UnreadableDocument(
        ReadErrorCause.TOO_LARGE,
        "is nested too deeply to be read whole. Close its open tags, or flatten its lists and "
        "quotations.",
    )
