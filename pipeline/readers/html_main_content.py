"""Removes the non-content elements of a web page: menus, banners, hidden text and decorations."""

import re

from lxml.html import HtmlElement

from pipeline.readers.errors import check_cell_count, check_text_size
from pipeline.readers.html_context import mark_footnotes
from pipeline.readers.html_elements import (
    MAX_TITLE_LENGTH,
    compute_link_density,
    contains_main_element,
    count_word_characters,
    get_class_and_id,
    get_element_text,
    remove_elements,
)
from pipeline.readers.html_styles import clear_struck_elements, find_hidden_elements
from pipeline.readers.html_widgets import (
    LABEL_ATTRIBUTE,
    UNREAD_ATTRIBUTE,
    convert_checkboxes,
    convert_icons,
    label_tab_panels,
    mark_unread_content,
)
from pipeline.readers.normalization import build_comparison_key, normalize_text

_NON_CONTENT_TAGS = {
    *("script", "style", "noscript", "template", "svg", "iframe", "object", "canvas", "audio"),
    *("video", "select", "textarea", "title", "xml", "annotation", "del", "s", "strike", "rp"),
    *("nav", "dialog", "search"),
}
_NAVIGATION_ROLES = {"navigation", "search", "dialog", "alertdialog", "menu", "menubar", "tooltip"}
_DECORATION_CLASS = re.compile(
    r"(?:^| )(?:mw-editsection|mw-cite-backlink|mw-jump-link|hatnote|navbox|catlinks|ambox"
    r"|mw-redirectedfrom"
    r"|printfooter|noprint|sistersitebox|headerlink|header-anchor|hash-link|anchorjs-link"
    r"|permalink|footnote-ref|footnote-backref|footnote-reference|skip-link|skipnav|sr-only"
    r"|visually-?hidden|screen-reader-text|linenos|msocomanchor|msocomtxt|material-icons)(?: |$)"
)
_MENU = re.compile(
    r"nav|menu|side-?bar|breadcrumb|banner|header|masthead|toolbar|share|social|pagina|pager"
    r"|related|skip|lang|(?<![a-z])(?:toc|edit|tags)(?![a-z])"
)
_FOOTER = re.compile(r"(?:^| )(?:(?:site|page|global|main)[-_]?)?footer(?: |$)")
_COOKIE = re.compile(r"cookie|consent|gdpr|onetrust")
_OVERLAY = re.compile(r"banner|bar\b|notice|popup|modal|overlay|(?:cookie|consent).(?:consent|law)")
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all", re.I)
_PANEL = re.compile(r"answer|accordion|collaps|faq|panel|tab-?(?:pane|content)|expand|toggle")
_FOOTNOTE_REFERENCE = re.compile(r"\[(?:\d+|[a-z]|note \d+|[a-z ]+ needed|edit)\]")
_TITLE_SEPARATOR = re.compile(r" (?:[|·•»–—]|--?|::) ")


def extract_page_title(metadata_title: str, page: HtmlElement) -> str:
    """Return `metadata_title` without the site name, using the page's <h1> to tell them apart."""
    metadata_title = normalize_text(metadata_title)[:MAX_TITLE_LENGTH]
    title_key = f" {build_comparison_key(metadata_title)} "
    headings = [text for heading in page.iter("h1") if (text := get_element_text(heading))]
    matching_headings = [
        text for text in headings if f" {build_comparison_key(text)} " in title_key
    ]
    title_segments = _TITLE_SEPARATOR.split(metadata_title)
    if matching_headings and len(title_segments) > 1:
        return max(matching_headings, key=len)
    if len(headings) == 1 and (len(title_segments) > 1 or not metadata_title):
        return headings[0] if metadata_title else ""
    if build_comparison_key(metadata_title) in ("untitled", "untitled document", "document"):
        return ""
    separators = list(_TITLE_SEPARATOR.finditer(metadata_title))
    return metadata_title[: separators[-1].start()] if separators else metadata_title


def remove_non_content(page: HtmlElement) -> None:
    """Remove scripts, navigation, banners and hidden or struck-out text from `page` in place.

    Icons, form controls and tab labels that carry meaning are first converted to text.
    """
    check_cell_count(int(page.xpath("count(//td)")))
    clear_struck_elements(page)
    css_hidden_elements = find_hidden_elements(page)
    mark_footnotes(page)
    convert_icons(page)
    convert_checkboxes(page)
    label_tab_panels(page)
    mark_unread_content(page)
    panel_ids = {name for ids in page.xpath("//@aria-controls") for name in ids.split()}
    remove_elements(
        [element for element in page.iter(*_NON_CONTENT_TAGS) if not contains_main_element(element)]
    )
    # Check the limits first, so that an oversized page is rejected before the slow passes.
    check_text_size(page_text := page.text_content())
    _hide_elements(css_hidden_elements, panel_ids, len(page_text))
    remove_elements(
        [
            element
            for element in page.iterdescendants()
            if _is_decoration(element) or _is_hidden(element, panel_ids)
        ]
    )
    page_length = count_word_characters(page)
    remove_elements(
        [
            element
            for element in page.iterdescendants()
            if _is_site_boilerplate(element, page_length)
        ]
    )
    remove_elements(_find_elements_outside_main(page))


def _hide_elements(elements: list[HtmlElement], panel_ids: set[str], page_length: int) -> None:
    """Set the `hidden` attribute on the `elements` that no preceding control can open.

    A script may still show one, so each that has a sentence leaves a placeholder for a warning.
    """
    for element in elements:
        previous = element.getprevious()
        if element.getparent() is None or (previous is not None and _is_toggle(previous)):
            continue
        if len(element.text_content()) > page_length / 2:
            continue  # the page itself, which a script shows once it has loaded
        element.set("hidden", "")
        if _is_hidden(element, panel_ids) and (
            _has_prose(element) or element.text_content().rstrip().endswith(".")
        ):
            element.addprevious(element.makeelement("img", {UNREAD_ATTRIBUTE: "hidden passage"}))


def _is_toggle(element: HtmlElement) -> bool:
    return (
        element.tag in ("button", "label")
        or element.get("onclick") is not None
        or bool(_PANEL.search(get_class_and_id(element)))
    )


def _is_decoration(element: HtmlElement) -> bool:
    """Return True for a permalink, edit link, footnote reference, icon or action button."""
    if _DECORATION_CLASS.search(element.get("class", "").lower()):
        return True
    if element.tag == "sup":
        is_linked = element.find(".//a") is not None or element.getparent().tag == "a"
        return bool(_FOOTNOTE_REFERENCE.fullmatch(get_element_text(element))) or (
            is_linked and len(get_element_text(element)) < 4
        )
    if element.tag == "a" and "#" in element.get("href", ""):
        text = get_element_text(element).lower()
        return text in ("¶", "#", "§", "🔗", "back to top") or bool(
            _FOOTNOTE_REFERENCE.fullmatch(text)
        )
    if element.tag == "button":
        controls_panel = element.get("aria-expanded") or element.get("aria-controls")
        in_heading = element.getparent().tag in ("h1", "h2", "h3", "h4", "h5", "h6", "dt")
        in_sentence = element.getparent().tag in ("p", "li") and (element.tail or "").strip()
        is_faq_toggle = "?" in element.text_content() or _PANEL.search(get_class_and_id(element))
        return not (controls_panel or in_heading or in_sentence or is_faq_toggle)
    return False


def _is_hidden(element: HtmlElement, panel_ids: set[str]) -> bool:
    """Return True if `element` is hidden and is not a collapsed panel that a user can open."""
    is_marked_hidden = (
        element.get("hidden") not in (None, "until-found")
        or element.get("aria-hidden") == "true"
        or _HIDDEN_STYLE.search(element.get("style", ""))
        or element.get("class", "").strip() in ("hidden", "hide", "d-none")
    )
    if (
        not is_marked_hidden
        or element.tag in ("body", "main", "dd")
        or contains_main_element(element)
    ):
        return False
    if element.get("aria-hidden") and element.find(".//h1") is not None:
        return False  # the main content, saved while a modal dialog was open
    if element.tag in ("span", "i", "a") and len(get_element_text(element).split()) < 3:
        return True  # an icon
    # Keep collapsed answers and inactive tabs, which become visible on click.
    previous = element.getprevious()
    return not (
        element.get("id") in panel_ids
        or element.get(LABEL_ATTRIBUTE)
        or element.get("role") in ("tabpanel", "region")
        or _PANEL.search(get_class_and_id(element))
        or (previous is not None and get_element_text(previous).rstrip(" +▼▾").endswith("?"))
    )


def _is_site_boilerplate(element: HtmlElement, page_length: int) -> bool:
    """Return True for a site header, footer, menu or cookie banner."""
    class_and_id, role = get_class_and_id(element), element.get("role")
    is_footer = element.tag == "footer" or role == "contentinfo" or _FOOTER.search(class_and_id)
    is_header = element.tag == "header" or role == "banner"
    is_menu = element.tag == "aside" or _MENU.search(class_and_id)
    is_cookie = _COOKIE.search(class_and_id)
    if not (is_footer or is_header or is_menu or is_cookie or role in _NAVIGATION_ROLES):
        return False
    if element.tag in ("body", "main", "article", "a", "span") or contains_main_element(element):
        return False
    if role in _NAVIGATION_ROLES:
        return True
    if is_cookie and _is_cookie_banner(element):
        return True
    if re.fullmatch(r"h\d", element.tag) or element.xpath(".//article | .//h1[not(.//a)]"):
        return False
    text = get_element_text(element)
    in_content = element.xpath("ancestor::*[self::main or self::article or self::section]")
    if is_footer and not in_content:
        return len(text) < max(page_length / 2, 200)
    controls_panel = element.xpath(".//@data-toggle | .//@data-bs-toggle | .//@aria-controls")
    if (controls_panel or text.endswith("?")) and len(element.findall(".//a")) < 2:
        return False  # an accordion's header
    if is_header and not in_content and element.find(".//a") is not None:
        return not _has_prose(element)
    return compute_link_density(element) > 0.5 and not _has_prose(element)


def _is_cookie_banner(element: HtmlElement) -> bool:
    text = get_element_text(element).lower()
    if "cookie" not in text or len(text.split()) > 150 or element.find(".//h1") is not None:
        return False
    requests_consent = element.xpath(".//a[contains(., 'Accept')]") or get_class_and_id(
        element
    ) in ("cookie", "consent")
    return bool(requests_consent or _OVERLAY.search(get_class_and_id(element)))


def _has_prose(element: HtmlElement) -> bool:
    return any(
        len((text := get_element_text(paragraph)).split()) >= (4 if text.endswith(".") else 8)
        and compute_link_density(paragraph) < 0.5
        for paragraph in element.iter("p", "li", "td", "dd")
    )


def _find_elements_outside_main(page: HtmlElement) -> list[HtmlElement]:
    """Return the elements outside <main> that contain no <h1>, table or sentence."""
    main_elements = page.xpath("//main | //*[@role='main']")
    if len(main_elements) != 1 or not get_element_text(main_elements[0]):
        return []
    return [
        element
        for element in main_elements[0].xpath(
            "ancestor-or-self::*/preceding-sibling::* | ancestor-or-self::*/following-sibling::*"
        )
        if not element.xpath("descendant-or-self::*[self::h1 or self::table]")
        and not _has_prose(element)
        and not re.search(r"\w[.?](?: |$)", get_element_text(element))
    ]
