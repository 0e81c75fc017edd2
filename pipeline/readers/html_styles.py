"""Applies the CSS rules of a web page that strike out or hide text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from lxml.html import HtmlElement

from pipeline.readers.html_elements import remove_elements

_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_TEXT_DECORATION = re.compile(r"(?<![\w-])text-decoration(?:-line)?\s*:([^;]*)", re.IGNORECASE)
_DISPLAY = re.compile(r"(?<![\w-])display\s*:\s*([\w-]+)")
_NAME = re.compile(r"[.#](?:[\w-]|\\.)+")  # a class or an id
_COMPOUND_SELECTOR = re.compile(r"(?:[a-zA-Z][\w-]*+|\*)?(?:[.#][\w-]++)*+")
# The classes of CSS frameworks, whose style sheets are usually not in the file.
_STRUCK_CLASSES = {"line-through", "text-decoration-line-through", "strike", "strikethrough"}
_HIDING_NAMES = {".hidden", ".is-hidden", ".hide", ".d-none"}
_BREAKPOINT_NAME = re.compile(r"\.(?:[\w-]+:|d-(?:sm|md|lg|xx?l)-)")  # "md:block", "d-md-block"
_MAX_RULES_PER_KEY, _MAX_SELECTOR_LENGTH = 20, 200

# The compound selectors of a CSS selector and the ">" between them, such as ("p.old", ">", "b").
type Selector = tuple[str, ...]
# The precedence (importance, specificity, order), selector and whether the rule strikes text out.
type DecorationRule = tuple[tuple[int, ...], Selector, bool]


def clear_struck_elements(page: HtmlElement) -> None:
    """Remove the text that CSS strikes out. The elements stay, so that tables keep their shape."""
    rules_by_key = _parse_decoration_rules(page)
    struck_elements: set[HtmlElement] = set()
    for element in page.iterdescendants():
        if element.getparent() in struck_elements:
            element.tail = None
        elif not _is_struck(element, rules_by_key):
            continue
        struck_elements.add(element)
        element.text = None
    remove_elements([element for element in struck_elements if element.tag in ("img", "input")])


def _parse_decoration_rules(page: HtmlElement) -> dict[str, list[DecorationRule]]:
    """Return the `text-decoration` rules in `page`, keyed by the last name in their selector.

    Rules for print, and selectors with attributes, pseudo-classes or siblings are ignored.
    """
    rules_by_key: dict[str, list[DecorationRule]] = defaultdict(list)
    css = _read_style_sheets(page)
    if "line-through" not in css.lower():
        return rules_by_key
    for order, (prelude, declarations, _) in enumerate(_iter_rules(css)):
        values = _TEXT_DECORATION.findall(declarations)
        for text in prelude.split(",") if values else ():
            if selector := _parse_selector(text):
                specificity = (
                    text.count("#"),
                    text.count("."),
                    sum(s[0].isalpha() for s in selector),
                )
                precedence = ("!important" in values[-1], *specificity, order)
                rules_by_key[_split_compound(selector[-1])[-1]].append(
                    (precedence, selector, "line-through" in values[-1])
                )
    return rules_by_key


def find_hidden_elements(page: HtmlElement) -> list[HtmlElement]:
    """Return the elements that a style sheet always hides by their class or id.

    An element is omitted if any rule displays one of its names, as for a screen size or a state.
    """
    selectors_by_key: dict[str, list[Selector]] = defaultdict(list)
    displayed_names: set[str] = set()
    for prelude, declarations, is_conditional in _iter_rules(_read_style_sheets(page)):
        values = _DISPLAY.findall(declarations)
        for text in prelude.split(",") if values else ():
            if values[-1] != "none":
                subject = re.split(r"[\s>+~]", text.strip())[-1]
                displayed_names.update(name.replace("\\", "") for name in _NAME.findall(subject))
            elif not is_conditional and (selector := _parse_selector(text)):
                for name in _NAME.findall(selector[-1])[-1:]:
                    selectors_by_key[name].append(selector)

    def is_hidden(element: HtmlElement) -> bool:
        names = _list_selector_names(element)
        if not _HIDING_NAMES.isdisjoint(names):
            return not any(map(_BREAKPOINT_NAME.match, names))
        return displayed_names.isdisjoint(names) and any(
            _matches_selector(element, selector)
            for name in names
            for selector in selectors_by_key.get(name, [])[-_MAX_RULES_PER_KEY:]
        )

    return list(filter(is_hidden, page.xpath(".//*[@class or @id]")))


def _read_style_sheets(page: HtmlElement) -> str:
    """Return the CSS that applies to `page` on screen. A `media` attribute becomes an at-rule."""
    sheets = []
    for style in page.xpath("//style[not(ancestor::noscript or ancestor::template)]"):
        media, css = style.get("media", "all"), style.text or ""
        sheets.append(css if media in ("", "all", "screen") else f"@media {media}{{{css}}}")
    return "".join(sheets)


def _iter_rules(css: str) -> Iterator[tuple[str, str, bool]]:
    """Yield (selector list, lowercase declarations, whether nested) for each rule not for print."""
    preludes: list[str] = []
    print_depth = 0
    for match in re.finditer(r"([^{}]*+)([{}]|\Z)", _CSS_COMMENT.sub("", css)):
        if match[2] == "{":
            preludes.append(match[1].rpartition(";")[2].strip())
            print_depth += preludes[-1] == "@media print"
            continue
        prelude = preludes.pop() if preludes else ""
        print_depth -= prelude == "@media print"
        if not print_depth:
            yield prelude, match[1].lower(), bool(preludes)


def _parse_selector(text: str) -> Selector:
    """Return the selector `text`, or () if it is too long or has unsupported syntax."""
    selector = tuple(text.replace(">", " > ").split())
    is_supported = (
        bool(selector)
        and len(text) <= _MAX_SELECTOR_LENGTH
        and ">" not in (selector[0], selector[-1])
        and all(step == ">" or _COMPOUND_SELECTOR.fullmatch(step) for step in selector)
    )
    return selector if is_supported else ()


def _split_compound(compound: str) -> list[str]:
    return [
        name if name[0] in ".#" else name.lower() for name in re.findall(r"[.#]?[^.#]+", compound)
    ]


def _list_selector_names(element: HtmlElement) -> set[str]:
    classes = (f".{name}" for name in element.get("class", "").split())
    return {"*", element.tag, f"#{element.get('id', '')}", *classes}


def _is_struck(element: HtmlElement, rules_by_key: dict[str, list[DecorationRule]]) -> bool:
    classes = element.get("class", "").split()
    if "to-do-children-checked" in classes:
        return False  # Notion draws a line through the text of a ticked box
    if values := _TEXT_DECORATION.findall(element.get("style", "").lower()):
        return "line-through" in values[-1]
    matching_rules = [
        rule
        for key in (_list_selector_names(element) if rules_by_key else ())
        for rule in rules_by_key.get(key, [])[-_MAX_RULES_PER_KEY:]
        if _matches_selector(element, rule[1])
    ]
    return max(matching_rules)[2] if matching_rules else not _STRUCK_CLASSES.isdisjoint(classes)


def _matches_selector(element: HtmlElement, selector: Selector) -> bool:
    """Match `selector` from right to left, taking the nearest matching ancestor at each step."""
    candidates, is_adjacent = chain([element], element.iterancestors()), True
    for step in reversed(selector):
        if step == ">":
            is_adjacent = True
            continue
        names = set(_split_compound(step))
        scope = islice(candidates, 1 if is_adjacent else None)
        if not any(names <= _list_selector_names(candidate) for candidate in scope):
            return False
        is_adjacent = False
    return True
