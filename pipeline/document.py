"""The parsed document that every reader produces."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class BlockKind(StrEnum):
    HEADING = "heading"
    PARAGRAPH = "paragraph"
    LIST_ITEM = "item"
    TABLE_ROW = "row"
    CODE = "code"


class BlockRole(StrEnum):
    """How the file sets a block apart from the body text."""

    BODY = "body"
    CALLOUT = "callout"  # in a box, an admonition or a block quotation
    EMPHASIS = "emphasis"  # a paragraph that is bold or italic throughout
    ASTERISK = "asterisk"  # typed after "*", which is either a bullet or a footnote marker


class RangeKind(StrEnum):
    LINK = "link"
    CODE = "code"
    CELL = "cell"
    FOOTNOTE = "footnote"  # the word before a footnote marker, which the text omits


class InlineRange(NamedTuple):
    """A link, inline code or the value of a table cell, at `[start:end]` of a text."""

    kind: RangeKind
    start: int
    end: int
    value: str = ""  # the URL of a link, the column name of a cell, or a `Block.footnote_id`


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence of a document, where `document.text[start:end] == text`.

    `page` is the 1-based page on which the sentence starts.
    """

    text: str
    start: int
    end: int
    page: int | None
    # The offsets index `Document.text`, so they stay valid in an excerpt of the sentence.
    ranges: tuple[InlineRange, ...] = ()


@dataclass(frozen=True, slots=True)
class Block:
    """A heading, paragraph, list item, table row or code block.

    A heading, code block or table row holds exactly one sentence. A table row includes its column
    names: "Service: 2 years or more; Leave days: 25".
    """

    kind: BlockKind
    sentences: tuple[Sentence, ...]
    # The enclosing headings, outermost first, excluding the document title. For a heading block,
    # the last element is the heading itself.
    section: tuple[str, ...]
    # The 1-based nesting depth of a list item, or of the item that this block continues.
    level: int = 0
    # The list marker ("•", "3.", "(a)"). In `Document.text` it precedes the first sentence.
    marker: str = ""
    # True for text that yields no FAQs: tables of contents, revision tables, references, captions.
    is_boilerplate: bool = False
    url: str = ""  # the source post, in a document composed from a forum
    role: BlockRole = BlockRole.BODY
    label: str = ""  # of the enclosing callout, such as "Warning", if `Document.text` omits it
    footnote_id: str = ""  # set on each block of a footnote

    @property
    def start(self) -> int:
        return self.sentences[0].start

    @property
    def end(self) -> int:
        return self.sentences[-1].end


class Mark(NamedTuple):
    """The bounding box of one line of a sentence, in fractions of the page image's size."""

    start: int  # `Sentence.start` of the sentence
    page: int  # 1-based
    left: float
    top: float
    width: float
    height: float


class Sheet(NamedTuple):
    """The geometry of a PDF page: its upright size in points and the rotation applied to it."""

    width: float
    height: float
    turn: float  # degrees anticlockwise, relative to the page as a PDF viewer displays it


@dataclass(frozen=True)
class Document:
    title: str
    text: str  # citation offsets index this string
    blocks: tuple[Block, ...]
    pages: int | None  # None for a format without pages
    warnings: tuple[str, ...] = ()
    # The title found in the file, or "" if `title` was derived from the file name. Models receive
    # this field, so that a name such as "Scan 0042" does not appear in questions.
    detected_title: str = ""
    # `marks` and `sheets` are populated only for a PDF read with `marked=True`.
    marks: tuple[Mark, ...] = ()
    sheets: tuple[Sheet, ...] = ()  # one per page, in page order
    url: str = ""  # where readers find the original; set by `resolve_links`
    status: str = ""  # from the file's metadata, such as "draft"; "" for a published page
    # False for a version stored before readers recorded `status`, roles, labels and footnotes.
    has_context_markup: bool = True

    @property
    def words(self) -> int:
        """The number of whitespace-separated words in `text`."""
        # Count lazily: `text.split()` would allocate a gigabyte for a large forum.
        return sum(1 for _ in re.finditer(r"\S+", self.text))
