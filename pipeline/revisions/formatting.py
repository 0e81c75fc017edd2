"""Keeps the links and formatting of an answer when its words or its source change."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from pipeline.document import RangeKind
from pipeline.markdown_writer import (
    BULLET,
    NUMBER_MARKER,
    Node,
    Paragraph,
    Span,
    iter_spans,
    nest_nodes,
    write_markdown,
)
from pipeline.readers.annotated_text import (
    add_link,
    add_range,
    annotate_text,
    get_ranges,
    join_texts,
    split_lines,
    transfer_ranges,
)
from pipeline.rich_text import Link, RichText, replace_urls

_ITEM_START = re.compile(rf"(?P<indent> *)(?P<marker>{BULLET}|{NUMBER_MARKER.pattern}) (?=\S)")


def rewrite_text(original: RichText, text: str, linked_text: RichText | None = None) -> RichText:
    """Return `text`, a plain rewording of `original`, with the formatting of the shared words.

    Lists, links and code are kept, and table rows become lines. The links of `linked_text` are
    added in the same way.
    """
    if text == original.text:
        return original
    sources = [source for source in (original, linked_text) if source and source.markdown]
    if not sources:
        return RichText(text)
    ranges = [
        item
        for source in sources
        for item in get_ranges(transfer_ranges(_annotate_spans(source.spans), text))
    ]
    annotated = annotate_text(text, sorted(ranges, key=lambda item: item.start))
    return RichText(text, write_markdown(nest_nodes(_iter_line_entries(annotated))))


def _annotate_spans(spans: Sequence[Span]) -> str:
    segments = []
    for url, group in groupby(spans, lambda span: span.url):
        texts = (
            add_range(span.text, RangeKind.CODE) if span.is_code else span.text for span in group
        )
        segments.append(add_link(join_texts("", texts), url))
    return join_texts("", segments)


def _iter_line_entries(text: str) -> Iterator[tuple[int, str, Node]]:
    """Yield the entry for `nest_nodes` of each non-empty line of `text`."""
    for line in filter(str.strip, split_lines(text)):
        item = _ITEM_START.match(line)
        spans = iter_spans(line, get_ranges(line), item.end() if item else 0, len(line))
        level, marker = (len(item["indent"]) + 1, item["marker"]) if item else (0, "")
        yield level, marker, Paragraph(tuple(spans))


def update_links(answer: RichText, old_source: RichText, new_source: RichText) -> RichText:
    """Return `answer` with each link that it took from `old_source` as `new_source` has it.

    A link that `new_source` lacks is removed. A link that a reviewer added is left alone.
    """
    url_by_url = _map_changed_urls(old_source.links, new_source.links)
    if not any(link.url in url_by_url for link in answer.links):
        return answer
    nodes = [replace_urls(node, url_by_url) for node in answer.nodes]
    return RichText(answer.text, write_markdown(nodes))


def _map_changed_urls(old_links: Sequence[Link], new_links: Sequence[Link]) -> dict[str, str]:
    """Map each changed URL to the URL that the same link text has now, or to "" if in doubt."""
    new_urls = {link.url for link in new_links}
    url_by_url: dict[str, str] = {}
    for text in dict.fromkeys(link.text for link in old_links):
        old, new = (
            [link.url for link in links if link.text == text] for links in (old_links, new_links)
        )
        if len(old) == len(new):
            url_by_url |= {
                before: after for before, after in zip(old, new, strict=True) if before != after
            }
        else:
            url_by_url |= {url: "" for url in old if url not in new_urls}
    return url_by_url


def merge_source_change(
    answer: RichText, merged_text: str, old_source: RichText, new_source: RichText
) -> RichText:
    """Return `merged_text`, which is the edited `answer` after a source change, with its links.

    A link that the reviewer removed stays removed.
    """
    known_links = update_links(old_source, old_source, new_source).links
    removals = {link.url: "" for link in known_links}
    new_nodes = [replace_urls(node, removals) for node in new_source.nodes]
    has_new_link = any(link.url not in removals for link in new_source.links)
    return rewrite_text(
        update_links(answer, old_source, new_source),
        merged_text,
        RichText(new_source.text, write_markdown(new_nodes)) if has_new_link else None,
    )
