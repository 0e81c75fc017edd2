"""The nodes of a formatted answer, and the writer that turns them into Markdown.

Text is escaped, so only a document's own lists, tables, code and links become markup.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from urllib.parse import quote

from pipeline.document import Block, BlockKind, InlineRange, RangeKind, Sentence

BULLET = "•"
MAX_LIST_DEPTH = 20  # deeper items are written at this depth, which the parser accepts
NUMBER_MARKER = re.compile(r"(?:0|[1-9][0-9]{0,8})[.)]")

# Only characters that could be parsed as markup are escaped, so the editor shows few backslashes.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]]|(?<![^\W_])_|_(?![^\W_])|<(?!\s)")
_BLOCK_MARKUP = re.compile(r"^(?:[0-9]{1,9}(?=[.)](?:\s|$))|(?=[-+](?:\s|$)|~~~|[-:|][-:|\s]*$))")
_ALLOWED_URL = re.compile(r"https?://[^\s/\\?#]|mailto:\S", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Span:
    """A run of text with one format."""

    text: str
    url: str = ""
    is_code: bool = False
    is_bold: bool = False
    is_italic: bool = False


@dataclass(frozen=True)
class Paragraph:
    spans: tuple[Span, ...]  # "\n" in a span is a line break


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class ListItem:
    """An item of a list, which consists of consecutive items."""

    marker: str  # `BULLET`, or a number such as "3."
    children: tuple[Node, ...]


@dataclass(frozen=True)
class Grid:
    rows: tuple[tuple[Paragraph, ...], ...]  # the first row is the header


type Node = Paragraph | CodeBlock | ListItem | Grid
type EscapeFunction = Callable[[str], str]


def is_allowed_url(url: str) -> bool:
    """Return whether `url` is an absolute http, https or mailto URL. No other becomes a link."""
    return bool(_ALLOWED_URL.match(url))


def encode_url(url: str) -> str:
    """Percent-encode the characters of `url` that could end a link in any output format."""
    return quote(url, "!#$%&'()*+,/:;=?@[]", errors="replace")


def merge_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Return `spans` without empty ones, and with neighbours of the same format joined."""
    groups = groupby((span for span in spans if span.text), lambda span: replace(span, text=""))
    return tuple(replace(key, text="".join(span.text for span in group)) for key, group in groups)


def escape_inline(text: str) -> str:
    """Escape the characters of `text` that could start inline markup."""
    return _INLINE_MARKUP.sub(r"\\\g<0>", text)


def escape_line_start(line: str) -> str:
    """Escape the start of `line` if it could start a list, code block or table."""
    return _BLOCK_MARKUP.sub(r"\g<0>\\", line)


def format_sentences(sentences: Sequence[Sentence]) -> str:
    """Return `sentences` as one line of Markdown."""
    return write_markdown([_convert_sentences(sentences)])


def format_blocks(blocks: Sequence[Block]) -> str:
    """Return `blocks` as Markdown. A list item that is the only block loses its marker."""
    if len(blocks) == 1 and blocks[0].kind is BlockKind.LIST_ITEM:
        return format_sentences(blocks[0].sentences)
    return write_markdown(nest_nodes(map(_convert_blocks, _group_table_rows(blocks))))


def write_markdown(nodes: Sequence[Node], escape: EscapeFunction = escape_inline) -> str:
    chunks = []
    previous: Node | None = None
    for node in nodes:
        if previous:
            is_same_list = isinstance(previous, ListItem) and isinstance(node, ListItem)
            chunks.append("\n" if is_same_list else "\n\n")
        chunks.append(_write_node(node, escape))
        previous = node
    return "".join(chunks)


def _write_node(node: Node, escape: EscapeFunction) -> str:
    match node:
        case Paragraph(spans):
            lines = _write_spans(spans, escape).split("\n")
            return "\n".join(escape_line_start(line.strip()) for line in lines)
        case CodeBlock(text):
            fence = "`" * max(3, _count_backticks(text) + 1)
            return f"{fence}\n{text}\n{fence}"
        case ListItem(marker, children):
            marker = "-" if marker == BULLET else marker
            content = write_markdown(children, escape)
            return f"{marker} " + re.sub(r"\n(?=.)", "\n" + " " * (len(marker) + 1), content)
        case Grid(rows):
            header, *body = (
                [_write_spans(cell.spans, escape).replace("|", r"\|") for cell in row]
                for row in rows
            )
            table = (header, ["---"] * len(header), *body)
            return "\n".join(f"| {' | '.join(row)} |" for row in table)


def _write_spans(spans: Iterable[Span], escape: EscapeFunction) -> str:
    chunks: list[str] = []
    for url, group in groupby(merge_spans(spans), lambda span: span.url):
        label = "".join(_write_span(span, escape) for span in group)
        if url and chunks and chunks[-1].endswith("!"):  # "![" would start an image
            chunks[-1] = chunks[-1][:-1] + r"\!"
        destination = re.sub(r"[()]|&(?=#?\w+;)", r"\\\g<0>", url)
        chunks.append(f"[{label}]({destination})" if url else label)
    return "".join(chunks)


def _write_span(span: Span, escape: EscapeFunction) -> str:
    if span.is_code:
        fence = "`" * (_count_backticks(span.text) + 1)
        padding = " " if "`" in span.text[0] + span.text[-1] else ""
        markdown = f"{fence}{padding}{span.text}{padding}{fence}"
    else:
        markdown = escape(span.text)
    emphasis = "*" * (2 * span.is_bold + span.is_italic)
    core = markdown.strip()
    return markdown.replace(core, f"{emphasis}{core}{emphasis}", 1) if core else markdown


def _count_backticks(text: str) -> int:
    """Return the length of the longest run of backticks in `text`."""
    return max(map(len, re.findall("`+", text)), default=0)


def nest_nodes(entries: Iterable[tuple[int, str, Node]]) -> list[Node]:
    """Build a tree from (level, marker, node) `entries`, which are in reading order.

    An entry with a marker starts a list item. One without continues the item of its level.
    """
    stack: list[tuple[int, str, list[Node]]] = [(-1, "", [])]

    def close_items(max_level: int) -> None:
        while len(stack) > 1 and (stack[-1][0] > max_level or len(stack) > MAX_LIST_DEPTH):
            _, marker, children = stack.pop()
            stack[-1][2].append(ListItem(marker, tuple(children)))

    for level, marker, node in entries:
        close_items(level - bool(marker))
        if marker:
            stack.append((level, marker, []))
        stack[-1][2].append(node)
    close_items(-1)
    return stack[0][2]


def _convert_blocks(blocks: Sequence[Block]) -> tuple[int, str, Node]:
    """Return the entry for `nest_nodes` of one block, or of the rows of one table."""
    block = blocks[0]
    if block.kind is BlockKind.CODE:
        return block.level, "", CodeBlock("\n".join(item.text for item in block.sentences))
    if _read_cells(block):
        return block.level, "", _convert_rows(blocks)
    paragraph = _convert_sentences(block.sentences)
    if block.kind is not BlockKind.LIST_ITEM:
        return block.level, "", paragraph
    if NUMBER_MARKER.fullmatch(block.marker):
        return block.level, block.marker, paragraph
    # Markdown has no lettered lists, so a marker such as "(a)" starts the text of a bullet.
    label = "" if block.marker in ("", BULLET) else f"{block.marker} "
    return block.level, BULLET, Paragraph((Span(label), *paragraph.spans))


def _convert_sentences(sentences: Sequence[Sentence]) -> Paragraph:
    spans = [
        span
        for sentence in sentences
        for span in (Span(" "), *_iter_sentence_spans(sentence, sentence.start, sentence.end))
    ]
    return Paragraph(tuple(spans[1:]))


def _iter_sentence_spans(sentence: Sentence, start: int, end: int) -> Iterator[Span]:
    return iter_spans(sentence.text, sentence.ranges, start, end, sentence.start)


def iter_spans(
    text: str, ranges: Sequence[InlineRange], start: int, end: int, text_offset: int = 0
) -> Iterator[Span]:
    """Yield the spans between the offsets `start` and `end`. `text` begins at `text_offset`."""
    links = [item for item in ranges if is_allowed_url(item.value)]
    for link_start, link_end, link in _partition(links, RangeKind.LINK, start, end):
        url = encode_url(link.value) if link else ""
        for left, right, code in _partition(ranges, RangeKind.CODE, link_start, link_end):
            yield Span(text[left - text_offset : right - text_offset], url, bool(code))


def _partition(
    ranges: Sequence[InlineRange], kind: RangeKind, start: int, end: int
) -> Iterator[tuple[int, int, InlineRange | None]]:
    """Split `[start:end]` at the `ranges` of `kind`, and yield each piece with its range."""
    for inline_range in ranges:
        left, right = max(start, inline_range.start), min(end, inline_range.end)
        if inline_range.kind is kind and left < right:
            yield start, left, None
            yield left, right, inline_range
            start = right
    yield start, end, None


def _read_cells(block: Block) -> dict[str, InlineRange]:
    """Return the cells of a table row by column name; {} unless they hold all of its words."""
    if block.kind is not BlockKind.TABLE_ROW or len(block.sentences) != 1:
        return {}
    [row] = block.sentences
    cells = {cell.value: cell for cell in row.ranges if cell.kind is RangeKind.CELL}
    fields = " ".join(
        f"{name} {row.text[cell.start - row.start : cell.end - row.start]}"
        for name, cell in cells.items()
    )
    is_complete = re.findall(r"\w+", fields) == re.findall(r"\w+", row.text)
    return cells if is_complete and not row.text.endswith(":") else {}


def _group_table_rows(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Yield consecutive rows with the same first column together, and each other block alone."""
    for first_column, group in groupby(blocks, lambda block: list(_read_cells(block))[:1]):
        if first_column:
            yield list(group)
        else:
            yield from ([block] for block in group)


def _convert_rows(rows: Sequence[Block]) -> Grid:
    cell_rows = [
        {
            name: Paragraph(tuple(_iter_sentence_spans(row.sentences[0], cell.start, cell.end)))
            for name, cell in _read_cells(row).items()
        }
        for row in rows
    ]
    # A row omits its empty cells, so the fullest row gives the order of the columns.
    names = dict.fromkeys(name for row in sorted(cell_rows, key=len, reverse=True) for name in row)
    header = tuple(Paragraph((Span(name),)) for name in names)
    return Grid(
        (header, *(tuple(row.get(name, Paragraph(())) for name in names) for row in cell_rows))
    )
