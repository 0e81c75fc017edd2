"""Resolves a document's relative links against its URL.

Readers record each link as the file has it, so one parsed file can serve several URLs.
"""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qsl, quote, urlencode, urljoin, urlsplit

from pipeline.document import Block, Document, RangeKind, Sentence
from pipeline.faq import is_http_url

MAX_DOCUMENT_URL_LENGTH = 2_000
UNKNOWN_TARGET = "about:blank"  # of a link that a template or a platform fills in
CONFLUENCE_SCHEME = "confluence:"  # a page or attachment that storage format names without a URL

_CONFLUENCE_PAGE_URL = re.compile(
    r"(?P<site>.+?)/(?:(?:spaces|display)/(?P<space>[^/?#]+)(?:/pages/(?P<page_id>\d+))?"
    r"|pages/viewpage\.action)"
)


def validate_document_url(url: str) -> str:
    """Return the stripped `url`. Raise ValueError unless it is empty or safe to show as a link."""
    if not (url := url.strip()):
        return ""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_valid = is_http_url(url) and parts.hostname and "@" not in parts.netloc
        if is_valid and url.isprintable() and len(url) <= MAX_DOCUMENT_URL_LENGTH:
            return url
    raise ValueError(
        "The original URL is invalid. Write it like https://example.org/handbook.pdf, with no "
        f"user name or password, in at most {MAX_DOCUMENT_URL_LENGTH:,} characters."
    )


def resolve_url(reference: str, base_url: str) -> str:
    """Return `reference` resolved against `base_url`, or unchanged if that is not possible."""
    if not is_http_url(base_url):
        return reference
    try:
        if reference.startswith(CONFLUENCE_SCHEME):
            return _resolve_confluence_reference(reference, base_url) or reference
        return reference if urlsplit(reference).scheme else urljoin(base_url, reference)
    except ValueError:  # such as an unclosed IPv6 address
        return reference


def build_confluence_reference(space: str, title: str, file_name: str) -> str:
    return CONFLUENCE_SCHEME + urlencode({"space": space, "title": title, "file": file_name})


def _resolve_confluence_reference(reference: str, page_url: str) -> str:
    """Return the URL of `reference` on the site of `page_url`, or "" if it is unknown."""
    if not (page := _CONFLUENCE_PAGE_URL.match(page_url)):
        return ""
    target = dict(parse_qsl(reference.removeprefix(CONFLUENCE_SCHEME)))
    parameters = dict(parse_qsl(urlsplit(page_url).query))
    page_id = page["page_id"] or parameters.get("pageId")
    if "file" in target and "title" not in target:
        path = f"download/attachments/{page_id}/{quote(target['file'], '')}"
        return f"{page['site']}/{path}" if page_id else page_url
    if not (space := target.get("space") or page["space"] or parameters.get("spaceKey")):
        return ""
    if "title" not in target:
        return f"{page['site']}/display/{quote(space, '~')}"
    query = urlencode({"spaceKey": space, "title": target["title"]})
    return f"{page['site']}/pages/viewpage.action?{query}"


def resolve_links(document: Document, base_url: str) -> Document:
    """Return `document` with `base_url` as its URL, and its relative links resolved."""
    if not is_http_url(base_url):
        return document
    blocks = tuple(_resolve_block_links(block, base_url) for block in document.blocks)
    return replace(document, blocks=blocks, url=base_url)


def _resolve_block_links(block: Block, base_url: str) -> Block:
    def resolve_sentence(sentence: Sentence) -> Sentence:
        ranges = tuple(
            item._replace(value=resolve_url(item.value, base_url))
            if item.kind is RangeKind.LINK
            else item
            for item in sentence.ranges
        )
        return replace(sentence, ranges=ranges)

    if not any(sentence.ranges for sentence in block.sentences):
        return block
    return replace(block, sentences=tuple(map(resolve_sentence, block.sentences)))
