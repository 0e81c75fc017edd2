"""`RichText`: an answer as plain text and as Markdown, from which every output is rendered.

The Markdown is parsed without raw HTML, images or entities, and only http, https and mailto URLs
become links. Renderers receive nodes, never markup.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token
lazy from markdown_it.tree import SyntaxTreeNode

from pipeline.markdown_writer import (
    BULLET,
    CodeBlock,
    EscapeFunction,
    Grid,
    ListItem,
    Node,
    Paragraph,
    Span,
    encode_url,
    is_allowed_url,
    merge_spans,
    write_markdown,
)

MAX_NESTING = 100  # a list level counts twice
LINK_ATTRIBUTES = ' rel="nofollow noopener noreferrer"'

_PARSER_RULES = ("list", "fence", "table", "newline", "escape", "backticks", "emphasis", "link")
_POSSIBLE_MARKUP = re.compile(r"[`*_\[<|~]|^\s*(?:[-+]|\d+[.)])(?:\s|$)", re.MULTILINE)
_ITEM_LABEL = re.compile(r"(?:\(\w{1,5}\)|(?:[a-z]|[ivx]{2,5})[.)]|[A-Z]\)) ")


@dataclass(frozen=True)
class Link:
    """A link in an answer. The field names are JSON keys."""

    text: str
    url: str


@dataclass(frozen=True)
class RichText:
    text: str
    # The same words with their formatting. It is reset to "" if it has none, and `text` is then
    # displayed literally.
    markdown: str = ""

    def __post_init__(self) -> None:
        if self.markdown and not (
            _POSSIBLE_MARKUP.search(self.markdown) and any(map(_is_formatted, self.nodes))
        ):
            object.__setattr__(self, "markdown", "")
            vars(self).pop("nodes", None)

    @classmethod
    def from_markdown(cls, markdown: str) -> RichText:
        return cls(format_plain_text(parse_markdown(markdown)), markdown)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        if self.markdown:
            return parse_markdown(self.markdown)
        return tuple(Paragraph((Span(text),)) for text in re.split(r"\n{2,}", self.text) if text)

    @property
    def source(self) -> str:
        """The Markdown to show in an editor. Plain text is escaped."""
        return self.markdown or write_markdown(self.nodes)

    @property
    def html(self) -> str:
        return render_html(self.nodes)

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(iter_text_spans(self.nodes))

    @property
    def links(self) -> list[Link]:
        return [
            Link("".join(span.text for span in group), url)
            for url, group in groupby(self.spans, lambda span: span.url)
            if url
        ]

    @property
    def text_with_urls(self) -> str:
        """The plain text, with each link's URL in parentheses after its words."""
        return format_spans_with_urls(self.spans) if self.links else self.text


def _is_formatted(node: Node) -> bool:
    return not isinstance(node, Paragraph) or any(span != Span(span.text) for span in node.spans)


@cache
def _create_parser() -> MarkdownIt:
    parser = MarkdownIt("zero", {"html": False, "maxNesting": MAX_NESTING})
    parser.enable([*_PARSER_RULES, "autolink"])
    # By default, the label of an autolink is percent-decoded, which can produce control characters.
    vars(parser).update(
        validateLink=is_allowed_url, normalizeLink=encode_url, normalizeLinkText=str
    )
    return parser


def parse_markdown(markdown: str) -> tuple[Node, ...]:
    tokens = _create_parser().parse(markdown)
    spans_by_id = {id(token): _convert_inline(token.children or ()) for token in tokens}
    for token in tokens:
        token.children = None  # emphasis can nest deeper than `SyntaxTreeNode` can recurse

    def convert_paragraph(element: SyntaxTreeNode) -> Paragraph:
        return Paragraph(spans_by_id[id(element.children[0].token)])

    def convert_children(parent: SyntaxTreeNode) -> Iterator[Node]:
        for element in parent.children:
            if element.type == "paragraph":
                yield convert_paragraph(element)
            elif element.type == "fence":
                yield CodeBlock(element.content.removesuffix("\n"))
            elif element.type == "list_item":
                marker = element.info + element.markup if element.info else BULLET
                yield ListItem(marker, tuple(convert_children(element)))
            elif element.type == "table":
                rows = (row for section in element.children for row in section.children)
                yield Grid(tuple(tuple(map(convert_paragraph, row.children)) for row in rows))
            else:
                yield from convert_children(element)

    return tuple(convert_children(SyntaxTreeNode(tokens)))


def _convert_inline(tokens: Iterable[Token]) -> tuple[Span, ...]:
    spans, url = [], ""
    depth_by_tag = {"strong": 0, "em": 0}
    for token in tokens:
        if token.tag in depth_by_tag:
            depth_by_tag[token.tag] += token.nesting
        elif token.tag == "a":
            url = str(token.attrs.get("href", ""))
        else:
            text = "\n" if token.tag == "br" else token.content
            is_bold, is_italic = map(bool, depth_by_tag.values())
            spans.append(Span(text, url, token.tag == "code", is_bold, is_italic))
    return merge_spans(spans)


def iter_text_spans(nodes: Sequence[Node], indent: str = "") -> Iterator[Span]:
    """Yield the spans of the plain form of `nodes`, in which a table row names its columns."""
    for index, node in enumerate(nodes):
        if index:
            is_paragraph_break = all(
                isinstance(item, Paragraph) for item in (nodes[index - 1], node)
            )
            yield Span("\n\n" if is_paragraph_break and not indent else "\n")
        match node:
            case Paragraph(spans):
                yield from spans
            case CodeBlock(text):
                yield Span(text, is_code=True)
            case ListItem(marker, children):
                yield Span(indent if _has_label(node) else f"{indent}{marker} ")
                yield from iter_text_spans(children, indent + "  ")
            case Grid(rows):
                yield from _iter_grid_spans(rows)


def _iter_grid_spans(rows: Sequence[Sequence[Paragraph]]) -> Iterator[Span]:
    header, *body = rows
    if not body:
        header, body = [Paragraph(())] * len(header), [header]
    row_separator = ""
    for row in body:
        separator, row_separator = row_separator, "\n"
        for name, cell in zip(header, row, strict=True):
            if cell.spans:
                yield from (Span(separator), *name.spans)
                if name.spans:
                    yield Span(" " if name.spans[-1].text.endswith("?") else ": ")
                yield from cell.spans
                separator = "; " if name.spans else " – "


def _has_label(item: ListItem) -> bool:
    """Return whether `item` is a bullet whose text starts with its own marker, such as "(a)"."""
    match item:
        case ListItem(marker, (Paragraph((first_span, *_)), *_)):
            return marker == BULLET and bool(_ITEM_LABEL.match(first_span.text))
    return False


def format_plain_text(nodes: Sequence[Node]) -> str:
    return "".join(span.text for span in iter_text_spans(nodes))


def format_spans_with_urls(spans: Iterable[Span]) -> str:
    """Return the text of `spans`, with each URL after its link unless it is the link's text."""
    chunks = []
    for url, group in groupby(spans, lambda span: span.url):
        text, address = "".join(span.text for span in group), url.removeprefix("mailto:")
        chunks.append(f"{text} ({address})" if url and text != address else text)
    return "".join(chunks)


def escape_html(text: str) -> str:
    """Escape `text`, keeping its line breaks and indentation."""
    escaped = re.sub(r"(?<=\n) +", lambda spaces: "\xa0" * len(spaces[0]), html.escape(text))
    return escaped.replace("\n", "<br />")


def render_html(
    nodes: Sequence[Node],
    escape: EscapeFunction = escape_html,
    link_attributes: str = LINK_ATTRIBUTES,
) -> str:
    """Return `nodes` as HTML that is also well-formed XML. All text passes through `escape`."""

    def render_span(span: Span) -> str:
        markup = escape(span.text)
        for tag, is_set in (
            ("code", span.is_code),
            ("em", span.is_italic),
            ("strong", span.is_bold),
        ):
            markup = f"<{tag}>{markup}</{tag}>" if is_set else markup
        return markup

    def render_inline(paragraph: Paragraph) -> str:
        chunks = []
        for url, group in groupby(paragraph.spans, lambda span: span.url):
            label = "".join(map(render_span, group))
            # WordPress expands a [shortcode] even inside an attribute.
            href = html.escape(url).replace("[", "%5B").replace("]", "%5D")
            chunks.append(f'<a href="{href}"{link_attributes}>{label}</a>' if url else label)
        return "".join(chunks)

    def render_row(cells: Iterable[Paragraph], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{render_inline(cell)}</{tag}>' for cell in cells)}</tr>"

    def render_node(node: Node) -> str:
        match node:
            case Paragraph():
                return f"<p>{render_inline(node)}</p>"
            case CodeBlock(text):
                lines = "<br />".join(map(escape, text.split("\n")))
                return f"<pre><code>{lines}</code></pre>"
            case Grid(rows):
                body = "".join(render_row(row, "td") for row in rows[1:])
                return f"<table><tbody>{render_row(rows[0], 'th')}{body}</tbody></table>"
            case ListItem(_, children):
                if children and isinstance(first := children[0], Paragraph):
                    return f"<li>{render_inline(first)}{render_nodes(children[1:])}</li>"
                return f"<li>{render_nodes(children)}</li>"

    def render_nodes(nodes: Sequence[Node]) -> str:
        chunks = []
        for _, indexed_group in groupby(enumerate(nodes), lambda pair: _get_list_key(*pair)):
            group = [node for _, node in indexed_group]
            start_tag, end_tag = _get_list_tags(group[0])
            chunks += [start_tag, *map(render_node, group), end_tag]
        return "".join(chunks)

    return render_nodes(nodes)


def _get_list_key(index: int, node: Node) -> object:
    """Return a key that neighbouring items of one HTML list share.

    A gap in the numbering starts a new list, so that each step keeps the number that it has.
    """
    if not isinstance(node, ListItem):
        return None
    return _get_list_tags(node) if node.marker == BULLET else int(node.marker[:-1]) - index


def _get_list_tags(first: Node) -> tuple[str, str]:
    if not isinstance(first, ListItem):
        return "", ""
    if first.marker == BULLET:
        return '<ul type="none">' if _has_label(first) else "<ul>", "</ul>"
    number = int(first.marker[:-1])
    return "<ol>" if number == 1 else f'<ol start="{number}">', "</ol>"


def replace_urls(node: Node, url_by_url: dict[str, str]) -> Node:
    """Return `node` with its links redirected by `url_by_url`. A new URL of "" removes a link."""

    def redirect(paragraph: Paragraph) -> Paragraph:
        spans = (replace(span, url=url_by_url.get(span.url, span.url)) for span in paragraph.spans)
        return Paragraph(tuple(spans))

    match node:
        case Paragraph():
            return redirect(node)
        case ListItem(marker, children):
            return ListItem(marker, tuple(replace_urls(child, url_by_url) for child in children))
        case Grid(rows):
            return Grid(tuple(tuple(map(redirect, row)) for row in rows))
        case CodeBlock():
            return node
