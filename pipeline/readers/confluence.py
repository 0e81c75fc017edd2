"""Reads Confluence storage format by converting its macros and elements to HTML.

The format is XHTML with no root element, undeclared namespace prefixes and HTML entities.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from html import escape, unescape
from html.entities import html5
from xml.parsers import expat

import lxml.html
from lxml import etree
from lxml.html import HtmlElement, defs

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument, build_nesting_error
from pipeline.readers.headings import infer_headings
from pipeline.readers.html import extract_html_parts
from pipeline.readers.html_context import CALLOUT_ATTRIBUTE
from pipeline.readers.html_elements import get_element_text, is_textless_cell, remove_elements
from pipeline.readers.html_main_content import remove_non_content
from pipeline.readers.html_widgets import UNREAD_ATTRIBUTE, prepend_checkbox
from pipeline.readers.links import UNKNOWN_TARGET, build_confluence_reference
from pipeline.readers.parts import Content

_MACRO_TAGS = ("ac-structured-macro", "ac-macro")
_HTML_TAG_BY_STORAGE_TAG = {
    **dict.fromkeys(("ac-layout", "ac-layout-section", "ac-layout-cell"), "div"),
    **dict.fromkeys(("ac-rich-text-body", "ac-adf-content"), "div"),
    "ac-plain-text-body": "pre",
    "ac-task-list": "ul",
    "ac-task": "li",
    "ac-caption": "figcaption",
}
_HIDDEN_TAGS = (
    *("ac-parameter", "ac-default-parameter", "ac-adf-attribute", "ac-placeholder"),
    *("ac-task-id", "ac-task-uuid", "ac-task-status"),
)
_CALLOUT_MACROS = ("info", "note", "panel", "tip", "warning")
_VISIBLE_PARAMETER_BY_MACRO = {"status": "title", "jira": "key"}
_LINK_TARGET_XPATH = "*/@ri-content-title | */@ri-filename | ri-space/@ri-space-key | */@ri-value"
_CONTENT_TYPE_BY_MACRO = {
    **dict.fromkeys(("gliffy", "drawio", "inc-drawio", "lucidchart", "roadmap"), "diagram"),
    **dict.fromkeys(("view-file", "viewpdf", "viewdoc", "viewxls", "viewppt"), "embedded file"),
    **dict.fromkeys(("widget", "multimedia", "iframe", "html"), "embedded object"),
    "gallery": "picture",
}

MAX_NESTING = 200
CDATA_OR_COMMENT_PATTERN = r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_PROLOGUE = re.compile(
    r"(?:[\s\ufeff]|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*)?>)*+", re.DOTALL | re.I
)
_ENTITY_REFERENCE = re.compile(
    rf"{CDATA_OR_COMMENT_PATTERN}|&(#\d{{1,8}};|#[xX][\da-fA-F]{{1,8}};|\w+;)?", re.DOTALL
)
_INCLUDED_PAGES_WARNING = "Text that this page includes from other pages was not read."


def read_confluence_storage(source: str) -> Content:
    page = _parse_storage_xml(source)
    if not _is_storage_format(page):
        raise UnreadableDocument(
            ReadErrorCause.UNSUPPORTED,
            "is XML, but not a page in Confluence's storage format. "
            "Save it as PDF, DOCX, HTML, Markdown or plain text.",
        )
    warnings = (_INCLUDED_PAGES_WARNING,) if _includes_other_pages(page) else ()
    _convert_to_html(page)
    remove_non_content(page)
    parts = extract_html_parts(page)
    if not page.xpath(".//h1 | .//h2 | .//h3 | .//h4 | .//h5 | .//h6"):
        parts = infer_headings(parts)
    return Content(tuple(parts), warnings=warnings)


def _is_storage_format(page: HtmlElement) -> bool:
    has_only_html_tags = all(element.tag in defs.tags for element in page)
    return has_only_html_tags or any(
        element.tag.startswith(("ac-", "ri-")) for element in page.iter()
    )


def _parse_storage_xml(source: str) -> HtmlElement:
    """Parse `source`, renaming prefixed names such as `ac:link` to `ac-link`.

    The source is wrapped in a root element, so it cannot declare entities.
    """
    tree, depth = etree.TreeBuilder(parser=lxml.html.HTMLParser()), 0

    def handle_start_tag(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_NESTING:
            raise build_nesting_error()
        tree.start(
            _normalize_xml_name(tag),
            {_normalize_xml_name(name): value for name, value in attributes.items()},
        )

    def handle_end_tag(tag: str) -> None:
        nonlocal depth
        depth -= 1
        tree.end(_normalize_xml_name(tag))

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_start_tag
    parser.EndElementHandler = handle_end_tag
    parser.CharacterDataHandler, parser.buffer_text = tree.data, True
    try:
        parser.Parse(f"<body>{_sanitize_xml(source)}</body>", True)
    except expat.ExpatError as error:
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED,
            f"is cut short or is not well-formed XML ({expat.ErrorString(error.code)}, line "
            f"{error.lineno}). Save the page's storage format again.",
        ) from None
    return tree.close()


def _normalize_xml_name(name: str) -> str:
    return name.replace(":", "-").lower()


def _sanitize_xml(source: str) -> str:
    # Keep the prologue's line breaks, so that parse errors report the correct line number.
    source = _PROLOGUE.sub(lambda match: "\n" * match[0].count("\n"), source, count=1)
    return INVALID_XML_CHARACTER.sub(" ", _ENTITY_REFERENCE.sub(_resolve_entity, source))


def _resolve_entity(match: re.Match[str]) -> str:
    """Convert an HTML entity to XML-safe text. An unknown entity is kept as literal text."""
    if match[0].startswith("<"):
        return match[0]
    name = match[1] or ""
    return escape(unescape(match[0]) if name.startswith("#") else html5.get(name, match[0]))


def _includes_other_pages(page: HtmlElement) -> bool:
    names = {macro.get("ac-name") for macro in page.iter(*_MACRO_TAGS)}
    return bool(names & {"include", "excerpt-include", "multiexcerpt-include"})


def _convert_to_html(page: HtmlElement) -> None:
    """Replace the Confluence elements in `page` with their visible HTML, in place."""
    for element in reversed(list(page.iterdescendants())):
        if convert := _CONVERTER_BY_TAG.get(element.tag):
            convert(element)
        element.tag = _HTML_TAG_BY_STORAGE_TAG.get(element.tag, element.tag)
    remove_elements(list(page.iter(*_HIDDEN_TAGS)))


def _replace_element(element: HtmlElement, tag: str, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = tag, text


def _get_macro_parameter(macro: HtmlElement, name: str) -> str:
    path = "string(ac-parameter[@ac-name = $name] | ac-adf-attribute[@key = $name])"
    return str(macro.xpath(path, name=name)).strip()


def _convert_macro(macro: HtmlElement) -> None:
    name = macro.get("ac-name", "")
    if name in _VISIBLE_PARAMETER_BY_MACRO:
        _replace_element(
            macro, "span", _get_macro_parameter(macro, _VISIBLE_PARAMETER_BY_MACRO[name])
        )
    elif name in _CONTENT_TYPE_BY_MACRO:
        file_name = macro.xpath("string(.//@ri-filename)") or _get_macro_parameter(macro, "name")
        _replace_element(macro, "span", "")
        macro.attrib.update({UNREAD_ATTRIBUTE: _CONTENT_TYPE_BY_MACRO[name], "alt": file_name})
    elif name == "style" or _get_macro_parameter(macro, "hidden") == "true":
        _replace_element(macro, "span", "")
    elif macro.xpath("div | pre"):
        _convert_panel(macro)
    else:
        _replace_element(macro, "span", "")


def _convert_panel(panel: HtmlElement) -> None:
    """Convert an expand or panel macro. Its title becomes a heading for its own body only."""
    title = _get_macro_parameter(panel, "title")
    if panel.get("ac-name") == "expand":
        title = title or panel.findtext("ac-default-parameter", "")
    panel.tag = "div"
    if panel.get("ac-name", panel.get("type")) in _CALLOUT_MACROS:
        panel.set(CALLOUT_ATTRIBUTE, "")
    if not title or title.lower().startswith("click here to expand"):
        return
    # Do not make a nested panel's or a code block's title a heading: it would separate an answer
    # from its question.
    is_nested = panel.xpath("ancestor::*[@ac-name = 'expand'] | ancestor::td | ancestor::li")
    is_heading = "?" in title or not (is_nested or panel.find("pre") is not None)
    panel.tag = "details" if is_heading else "div"
    panel.insert(0, title_element := panel.makeelement("summary" if is_heading else "p"))
    title_element.text = title


def _convert_adf_node(node: HtmlElement) -> None:
    if node.find("div") is not None:
        _convert_panel(node)


def _convert_adf_extension(extension: HtmlElement) -> None:
    """Remove the fallback element if it duplicates the content of the ADF node."""
    if extension.xpath("*[not(self::ac-adf-fallback)]/descendant-or-self::div"):
        for fallback in extension.findall("ac-adf-fallback"):
            fallback.drop_tree()


def _convert_link(link: HtmlElement) -> None:
    label = link.xpath("string(ac-link-body | ac-plain-text-link-body)")
    # A user mention contains only an account ID.
    default_label = "@user" if link.find("ri-user") is not None else link.get("ac-anchor", "")
    target = _get_link_target(link)
    _replace_element(
        link,
        "a",
        label if label.strip() else link.xpath(f"string({_LINK_TARGET_XPATH})") or default_label,
    )
    link.set("href", target)


def _get_link_target(link: HtmlElement) -> str:
    space, title, file_name, url = (
        str(link.xpath(f"string({path})"))
        for path in (
            "(.//ri-page | ri-space)/@ri-space-key",
            ".//ri-page/@ri-content-title",
            "ri-attachment/@ri-filename",
            "ri-url/@ri-value",
        )
    )
    if link.find(".//ri-blog-post") is None and (space or title or file_name):
        return build_confluence_reference(space, title, file_name)
    return url or UNKNOWN_TARGET


def _convert_image(image: HtmlElement) -> None:
    """Insert an <img> into `image`, whose caption stays."""
    attributes = {
        "src": image.xpath("string(*/@ri-filename | */@ri-value)"),
        "alt": image.get("ac-alt", ""),
        "width": image.get("ac-width", ""),
        "height": image.get("ac-height", ""),
    }
    image.insert(
        0, image.makeelement("img", {name: value for name, value in attributes.items() if value})
    )


def _convert_task(task: HtmlElement) -> None:
    body = task.find("ac-task-body")
    if body is not None and task.findtext("ac-task-status", "").strip() == "incomplete":
        prepend_checkbox(body, is_ticked=False)


def _convert_time(time: HtmlElement) -> None:
    if not get_element_text(time):
        time.text = time.get("datetime", "")
        with suppress(ValueError):
            day = date.fromisoformat(time.text)
            time.text = f"{day.day} {day:%B} {day.year}"


def _convert_emoticon(emoticon: HtmlElement) -> None:
    """Replace an emoticon with its name if it is the only content of a table cell; else drop it."""
    cell = next(emoticon.iterancestors("td", "th"), None)
    name = emoticon.get("ac-emoji-shortname") or emoticon.get("ac-name", "")
    is_only_cell_content = cell is not None and is_textless_cell(cell)
    _replace_element(
        emoticon, "span", name.strip(":").replace("_", " ") if is_only_cell_content else ""
    )


_CONVERTER_BY_TAG: dict[str, Callable[[HtmlElement], None]] = {
    **dict.fromkeys(_MACRO_TAGS, _convert_macro),
    "ac-adf-node": _convert_adf_node,
    "ac-adf-extension": _convert_adf_extension,
    "ac-link": _convert_link,
    "ac-emoticon": _convert_emoticon,
    "ac-image": _convert_image,
    "ac-task": _convert_task,
    "time": _convert_time,
}
