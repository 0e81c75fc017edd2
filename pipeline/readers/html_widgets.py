"""Converts the icons, checkboxes, tabs and media of a web page to text or placeholders."""

import re
from collections import defaultdict
from itertools import islice
from typing import Any

from lxml.html import HtmlElement

from pipeline.readers.html_elements import (
    MAX_TITLE_LENGTH,
    contains_main_element,
    get_class_and_id,
    get_element_text,
    remove_elements,
)
from pipeline.readers.inline import CHECKED_CONTROL
from pipeline.readers.normalization import normalize_text

# Attributes that `remove_non_content` sets for the reader: the type of content that cannot be read,
# and the label of a tab.
UNREAD_ATTRIBUTE, LABEL_ATTRIBUTE = "data-faqgen-unread", "data-faqgen-label"

_ICON_CLASS = re.compile(r"icon|emoji|(?:^| )(?:fa[srlb]?|bi|mdi|material-symbols)(?:[- ]|$)")
_SCREEN_READER_CLASS = re.compile(r"sr-only|visually-?hidden|screen-reader")
_TICK_NAMES = {"check", "checkmark", "tick", "done", "yes"}
_CROSS_NAMES = {"times", "xmark", "x", "cross", "close", "cancel", "no", "ban", "remove"}
_MAX_ICON_PIXELS, _MAX_ICON_ELEMENTS, _MAX_ICON_WORDS = 64, 30, 6
_DECORATIVE_NAME = re.compile(r"logo|(?<![a-z])icon|avatar|badge|emoji|emoticon|spacer|shields\.io")
_CONTENT_TYPE_BY_TAG = {
    **dict.fromkeys(("object", "embed", "iframe"), "embedded object"),
    **{"img": "picture", "svg": "diagram", "canvas": "chart", "video": "video"},
    "audio": "audio recording",
}
_ACCORDION_HEADER_XPATH = (
    "ancestor-or-self::*[self::h2 or self::h3 or self::h4 or self::h5 or self::dt]"
    " | .//h2 | .//h3 | .//h4 | .//h5 | self::*[@aria-expanded and contains(., '?')]"
)
_TOGGLE = re.compile(r"accordion|collaps|toggle|(?<![a-z])tab(?!le)|nav|menu")


def convert_icons(page: HtmlElement) -> None:
    """Replace a cell's lone icon with its label, and a cross before other text with "✗"."""
    for container in list(page.iter("td", "th", "li")):
        elements = list(islice(container.iter(), _MAX_ICON_ELEMENTS + 1))
        if not 1 < len(elements) <= _MAX_ICON_ELEMENTS:
            continue
        icons = [element for element in elements[1:] if _is_icon(element)]
        if (
            not icons
            or container.xpath(".//td | .//li")
            or icons[0].xpath("ancestor::a | ancestor::button")
        ):
            continue
        labels = [
            element
            for element in elements[1:]
            if _SCREEN_READER_CLASS.search(element.get("class", ""))
        ]
        icon_elements = {element for icon in (*icons, *labels) for element in icon.iter()}
        texts = [
            text
            for text in container.xpath(".//text()[normalize-space()]")
            if normalize_text(text) and _get_text_owner(text) not in icon_elements
        ]
        symbol = _get_icon_symbol(icons[0])
        if container.tag != "li" and not texts:
            label = _get_icon_label([*labels, *elements[1:], container]) or symbol
            if label or not get_element_text(container):
                container[:], container.text = [], label
            if not label and container.tag == "td":
                container.set(UNREAD_ATTRIBUTE, "icon")
        elif symbol == "✗" and not any(
            normalize_text(element.text or "") for element in elements[: elements.index(icons[0])]
        ):
            container.text = "✗ "


def _get_text_owner(text: Any) -> HtmlElement:
    """Return the element that contains `text`, a text node returned by XPath."""
    return text.getparent().getparent() if text.is_tail else text.getparent()


def _is_icon(element: HtmlElement) -> bool:
    if element.tag in ("img", "svg"):
        return (_get_pixel_size(element) or 0) <= _MAX_ICON_PIXELS
    classes = element.get("class", "").lower()
    if element.get("role") == "img" or classes.startswith("material-"):
        return True
    has_icon_markup = (
        _ICON_CLASS.search(classes)
        or element.get("aria-label")
        or (element.tag in ("i", "span") and (element.get("title") or _get_icon_symbol(element)))
    )
    return bool(has_icon_markup) and not len(element) and not get_element_text(element)


def _get_icon_label(elements: list[HtmlElement]) -> str:
    """Return the first accessible name in `elements`, or "" if it is too long for an icon."""
    for element in elements:
        is_label = element.tag == "title" or _SCREEN_READER_CLASS.search(element.get("class", ""))
        label = normalize_text(
            element.get("aria-label")
            or element.get("alt")
            or (element.text_content() if is_label else element.get("title", ""))
        )
        if label:
            return label if len(label.split()) <= _MAX_ICON_WORDS else ""
    return ""


def _get_icon_symbol(icon: HtmlElement) -> str:
    """Return "✓" or "✗" if the class, file name, sprite or ligature of `icon` names one."""
    source = icon.get("src", "")
    names = " ".join(
        [
            icon.get("class", ""),
            icon.get("data-icon", ""),
            "" if source.startswith("data:") else source.rpartition("/")[2],
            *(use.get("href") or use.get("xlink:href", "") for use in icon.findall("use")),
            icon.text or "",
        ]
    )
    # In utility classes such as "no-print" and in brand names, these words are not a cross.
    words = set(
        re.findall(r"[a-z0-9]+", re.sub(r"\bno-|-x-\d|x-twitter|twitter-x", " ", names.lower()))
    )
    is_tick, is_cross = bool(words & _TICK_NAMES), bool(words & _CROSS_NAMES)
    return "" if is_tick == is_cross else "✓" if is_tick else "✗"


def convert_checkboxes(page: HtmlElement) -> None:
    """Replace the checkboxes and radio buttons of forms and task lists with their characters."""
    for element in list(page.iter("input", "div", "span", "li")):
        classes = element.get("class", "").split()
        if element.tag == "input":
            is_box = element.get("type", "").lower() in ("checkbox", "radio")
            if not is_box or _is_panel_toggle(element):
                continue
            is_ticked = element.get("checked") is not None
        elif "checkbox" in classes and not {"checkbox-on", "checkbox-off"}.isdisjoint(classes):
            is_ticked = "checkbox-on" in classes  # Notion
        elif element.get("role") in ("checkbox", "radio") and element.get("aria-checked"):
            is_ticked = element.get("aria-checked") == "true"
        elif element.get("data-inline-task-id"):
            is_ticked = "checked" in classes  # Confluence
        else:
            continue
        if element.tag != "li" and not len(element) and not element.text:
            element.tag = "span"
            element.attrib.pop("aria-hidden", None)
        prepend_checkbox(element, is_ticked)


def prepend_checkbox(element: HtmlElement, is_ticked: bool) -> None:
    """Insert a checkbox before the text of `element`, or of the paragraph that follows it."""
    while len(element) and not (element.text or "").strip():
        element = element[0]
    following = element.getnext()
    has_text = (element.text or "").strip() or (element.tail or "").strip()
    if not has_text and following is not None and following.tag in ("p", "div"):
        prepend_checkbox(following, is_ticked)
    else:
        element.text = f"{CHECKED_CONTROL if is_ticked else '☐'} {element.text or ''}"


def _is_panel_toggle(control: HtmlElement) -> bool:
    """Return True if `control` opens an accordion, tab or menu through CSS."""
    label = control.getnext()
    names = f"{get_class_and_id(control)} {get_class_and_id(control.getparent())}"
    return bool(_TOGGLE.search(names)) or (
        label is not None and label.tag == "label" and get_element_text(label).endswith("?")
    )


def label_tab_panels(page: HtmlElement) -> None:
    """Copy the label of each tab to `LABEL_ATTRIBUTE` of its panel, and remove the tab."""
    panels = page.xpath(
        ".//*[@role='tabpanel' or contains(@class, 'tab-pane') or contains(@class, 'tabbed-block')]"
    )
    if not panels:
        return
    tabs = page.xpath(
        "//*[@role='tab' or @data-toggle='tab' or @data-bs-toggle='tab']"
        " | //*[contains(@class, 'tabbed-labels')]/label"
    )
    tab_by_reference = {
        reference.lstrip("#"): tab
        for tab in tabs
        for name in ("id", "aria-controls", "href", "data-bs-target")
        if (reference := tab.get(name, "")).lstrip("#")
    }
    # Tabs without references, as Docusaurus and MkDocs write them, pair with panels by position.
    tabs_by_list: dict[HtmlElement, list[HtmlElement]] = defaultdict(list)
    panels_by_parent: dict[HtmlElement, list[HtmlElement]] = defaultdict(list)
    for tab in tabs:
        tabs_by_list[tab.getparent()].append(tab)
    for panel in panels:
        panels_by_parent[panel.getparent()].append(panel)
    used_tabs = []
    for parent, siblings in panels_by_parent.items():
        adjacent_tabs = tabs_by_list.get(siblings[0].getprevious()) or tabs_by_list.get(
            parent.getprevious(), []
        )
        for index, panel in enumerate(siblings):
            tab = tab_by_reference.get(
                panel.get("aria-labelledby"), tab_by_reference.get(panel.get("id"))
            )
            if tab is None and len(adjacent_tabs) == len(siblings):
                tab = adjacent_tabs[index]
            # An accordion's header has the role of a tab too, and is already read as a heading.
            if tab is not None and not tab.xpath(_ACCORDION_HEADER_XPATH):
                panel.set(LABEL_ATTRIBUTE, get_element_text(tab)[:MAX_TITLE_LENGTH])
                used_tabs.append(tab)
    remove_elements(used_tabs)


def mark_unread_content(page: HtmlElement) -> None:
    """Replace each picture, diagram or embedded object with an `UNREAD_ATTRIBUTE` placeholder."""
    for element in list(page.iter(*_CONTENT_TYPE_BY_TAG)):
        if element.get(UNREAD_ATTRIBUTE) or _is_decorative(element):
            continue
        element.set(UNREAD_ATTRIBUTE, _CONTENT_TYPE_BY_TAG[element.tag])
        # libxml2 parses the content after an <embed>, which has no end tag, as its children.
        if element.tag not in ("img", "embed") and not contains_main_element(element):
            name = element.get("aria-label") or element.get("title") or element.findtext("title")
            element.set("alt", normalize_text(name or ""))
            element.tag, element.text, element[:] = "img", None, []


def _is_decorative(element: HtmlElement) -> bool:
    source = element.get("src", "")
    file_name = "" if source.startswith("data:") else source
    names = f"{get_class_and_id(element)} {element.get('alt', '')} {file_name}".lower()
    size = _get_pixel_size(element)
    if (
        element.get("role") in ("presentation", "none")
        or _DECORATIVE_NAME.search(names)
        or (size is not None and size <= _MAX_ICON_PIXELS)
        or element.xpath("ancestor::*[self::header or self::footer or self::button or self::svg]")
    ):
        return True
    if element.tag == "svg":
        return size is None and element.find(".//text") is None
    # Editors write alt="" for every picture, so it marks only one of unknown size as decorative.
    return element.tag == "img" and size is None and element.get("alt") == ""


def _get_pixel_size(element: HtmlElement) -> int | None:
    """Return the smaller of the declared width and height in pixels, or None without either."""
    declarations = (
        f";width:{element.get('width')};height:{element.get('height')};{element.get('style', '')};"
    )
    sizes = re.findall(
        r"(?<=;)\s*(?:width|height)\s*:\s*(\d{1,6})[.\d]*(?:px)?\s*(?=;)", declarations
    )
    return min(map(int, sizes), default=None)
