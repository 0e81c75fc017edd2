"""Recognizes the footnotes and callouts of a web page."""

import re

from lxml.html import HtmlElement

# Attributes for the reader: the id of the footnote that an element is or refers to, and the label
# of a callout, which may be empty.
FOOTNOTE_ATTRIBUTE, REFERENCE_ATTRIBUTE = "data-faqgen-footnote", "data-faqgen-reference"
CALLOUT_ATTRIBUTE = "data-faqgen-callout"

# The names that site generators, wikis and CSS frameworks give to a callout.
CALLOUT_NAME_REGEX = (
    r"admonition|alert|attention|banner|callout|caution|danger|deprecated|hint|important|info"
    r"|note|notice|tip|warning"
)
_CALLOUT_CLASS = re.compile(
    rf"(?:^|[ _-])(?:{CALLOUT_NAME_REGEX}|information-macro|aui-message)(?:[ _-]|$)", re.IGNORECASE
)
_REFERENCE_TEXT = re.compile(r"\[?(?:\d{1,3}(?::\d+)?|[a-z]|note \d+|[*†‡]{1,3})\]?")
_FOOTNOTE_TAGS = ("li", "p", "div", "aside", "dd", "tr", "table")


def is_callout(element: HtmlElement) -> bool:
    return (
        element.tag in ("blockquote", "aside")
        or element.get(CALLOUT_ATTRIBUTE) is not None
        or element.get("role") in ("alert", "note", "status", "doc-notice")
        or bool(_CALLOUT_CLASS.search(element.get("class", "")))
    )


def mark_footnotes(page: HtmlElement) -> None:
    """Set `FOOTNOTE_ATTRIBUTE` on each footnote, and insert an empty element before its markers.

    A marker is a superscript or bracketed link to a later element. A link back is not one.
    """
    if not any(map(_is_reference, page.iter("a"))):
        return
    links_by_target: dict[str, list[HtmlElement]] = {}
    pairs: list[tuple[HtmlElement, list[HtmlElement]]] = []
    for element in page.iter():
        if links := links_by_target.pop(element.get("id") or element.get("name"), None):
            pairs.append((element, links))
        elif element.tag == "a" and _is_reference(element):
            links_by_target.setdefault(element.get("href").partition("#")[2], []).append(element)
    for number, (target, links) in enumerate(pairs):
        is_block = target.tag in _FOOTNOTE_TAGS
        footnote = target if is_block else next(target.iterancestors(*_FOOTNOTE_TAGS), None)
        if footnote is None or footnote.find(".//cite") is not None:
            continue
        footnote_id = footnote.get(FOOTNOTE_ATTRIBUTE, f"html {number}")
        footnote.set(FOOTNOTE_ATTRIBUTE, footnote_id)
        for link in links:
            marker = link.getparent() if link.getparent().tag == "sup" else link
            marker.addprevious(link.makeelement("span", {REFERENCE_ATTRIBUTE: footnote_id}))


def _is_reference(link: HtmlElement) -> bool:
    if "#" not in link.get("href", "") or len(link) > 3:
        return False
    text = link.text_content().strip()
    return bool(_REFERENCE_TEXT.fullmatch(text)) and (
        text.startswith(("[", "*", "†", "‡"))
        or link.getparent().tag == "sup"
        or link.find(".//sup") is not None
        or link.get("role") == "doc-noteref"
        or "footnote" in link.get("class", "")
    )
