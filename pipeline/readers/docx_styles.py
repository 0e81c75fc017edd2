"""Resolves DOCX style inheritance and list numbering."""

import re
from collections.abc import Iterator
from itertools import chain

from lxml.etree import _Element as Element

from pipeline.readers.numbering import format_list_number, parse_unsigned_int

# The WordprocessingML namespace (the "w:" prefix) in Clark notation.
W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NUMBER_STYLE_BY_FORMAT = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
}


def get_property(element: Element | None, path: str) -> str | None:
    """Return the `w:val` attribute at `path`, such as "pPr/pStyle", or None if there is no element.

    A toggle element without `w:val` is on, and returns "1".
    """
    target = None if element is None else element.find(W + path.replace("/", f"/{W}"))
    return None if target is None else str(target.get(f"{W}val", "1"))


def get_int_property(element: Element | None, path: str, default: int) -> int:
    return parse_unsigned_int(get_property(element, path), default)


def is_toggle_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


class StyleSheet:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in root.iter(f"{W}style")}
        self._property_cache: dict[tuple[str | None, str], str | None] = {}

    def list_style_names(self, style_id: str | None) -> list[str]:
        """Return the lowercase names of `style_id` and its base styles.

        Word stores built-in style names in English in every locale.
        """
        return [
            (get_property(definition, "name") or "").lower()
            for definition in self._iter_inheritance_chain(style_id)
        ]

    def resolve_property(self, element: Element, path: str, *style_ids: str | None) -> str | None:
        """Return the property at `path` from `element`, or else from the first style with it."""
        resolved = get_property(element, path)
        for style_id in style_ids:
            if resolved is None:
                resolved = self._get_inherited_property(style_id, path)
        return resolved

    def resolve_font(self, run: Element, *style_ids: str | None) -> str:
        """Return the name of the Latin font of `run`, or "" if it is the default or theme font."""
        styles = (
            style for style_id in style_ids for style in self._iter_inheritance_chain(style_id)
        )
        for element in chain([run], styles):
            fonts = element.find(f"{W}rPr/{W}rFonts")
            if fonts is not None and fonts.get(f"{W}asciiTheme"):
                return ""
            if fonts is not None and (font := fonts.get(f"{W}ascii") or fonts.get(f"{W}hAnsi")):
                return str(font)
        return ""

    def has_header_format(self, table: Element) -> bool:
        """Return True if the style of `table` formats its first row as a header."""
        look = table.find(f"{W}tblPr/{W}tblLook")
        if look is None:
            return False
        # Word 2007 writes only the bit mask in `w:val`, in which 0x0020 is the first row.
        has_first_row_bit = re.fullmatch(r"..[2367abefABEF].", look.get(f"{W}val", ""))
        return is_toggle_on(look.get(f"{W}firstRow", "1" if has_first_row_bit else "0")) and any(
            style.find(f"{W}tblStylePr[@{W}type='firstRow']") is not None
            for style in self._iter_inheritance_chain(get_property(table, "tblPr/tblStyle"))
        )

    def _get_inherited_property(self, style_id: str | None, path: str) -> str | None:
        if (style_id, path) not in self._property_cache:
            settings = (
                get_property(definition, path)
                for definition in self._iter_inheritance_chain(style_id)
            )
            self._property_cache[style_id, path] = next(filter(None, settings), None)
        return self._property_cache[style_id, path]

    def _iter_inheritance_chain(self, style_id: str | None) -> Iterator[Element]:
        visited = set()
        while style_id in self._styles and style_id not in visited:
            visited.add(style_id)
            yield self._styles[style_id]
            style_id = get_property(self._styles[style_id], "basedOn")


class ListNumbering:
    """Computes list numbers by counting items in document order. DOCX does not store them."""

    def __init__(self, root: Element) -> None:
        self._abstract_lists = {
            element.get(f"{W}abstractNumId"): element for element in root.iter(f"{W}abstractNum")
        }
        self._lists = {element.get(f"{W}numId"): element for element in root.iter(f"{W}num")}
        # Lists with the same abstract definition share counters, unless one has a `startOverride`.
        self._counters: dict[str | None, dict[int, int]] = {}
        self._started: set[tuple[str, int]] = set()

    def generate_marker(self, list_id: str, depth: int) -> str:
        """Advance the counter at `depth` and return the item's marker, or "" if it has none."""
        level = self._find_level(list_id, depth)
        if level is None or get_property(level, "numFmt") == "none":
            return ""
        counters = self._counters.setdefault(
            get_property(self._lists[list_id], "abstractNumId"), {}
        )
        for deeper_depth in [counter_depth for counter_depth in counters if counter_depth > depth]:
            del counters[deeper_depth]
        if get_property(level, "numFmt") == "bullet":
            return "☐" if get_property(level, "lvlText") == "☐" else "•"
        counters[depth] = counters.get(depth, get_int_property(level, "start", 1) - 1) + 1
        if (list_id, depth) not in self._started:
            self._started.add((list_id, depth))
            counters[depth] = get_int_property(
                self._find_override(list_id, depth), "startOverride", counters[depth]
            )

        def format_counter(match: re.Match[str]) -> str:
            referenced_level = self._find_level(list_id, referenced_depth := int(match[1]) - 1)
            count = counters.setdefault(
                referenced_depth, get_int_property(referenced_level, "start", 1)
            )
            return format_list_number(
                count,
                _NUMBER_STYLE_BY_FORMAT.get(get_property(referenced_level, "numFmt") or "", "1"),
            )

        return re.sub(r"%(\d)", format_counter, get_property(level, "lvlText") or "")

    def get_indent(self, list_id: str, depth: int) -> int | None:
        return get_left_indent(self._find_level(list_id, depth))

    def _find_override(self, list_id: str, depth: int) -> Element | None:
        return self._lists[list_id].find(f"{W}lvlOverride[@{W}ilvl='{depth}']")

    def _find_level(self, list_id: str, depth: int) -> Element | None:
        if list_id not in self._lists:
            return None
        override = self._find_override(list_id, depth)
        if override is not None and (level := override.find(f"{W}lvl")) is not None:
            return level
        abstract_list = self._abstract_lists.get(
            get_property(self._lists[list_id], "abstractNumId")
        )
        if style_link := get_property(abstract_list, "numStyleLink"):
            abstract_list = next(
                (
                    candidate
                    for candidate in self._abstract_lists.values()
                    if get_property(candidate, "styleLink") == style_link
                ),
                None,
            )
        return None if abstract_list is None else abstract_list.find(f"{W}lvl[@{W}ilvl='{depth}']")


def get_left_indent(element: Element | None) -> int | None:
    """Return the left indent in twips (twentieths of a point), or None if it is not set."""
    indent = None if element is None else element.find(f"{W}pPr/{W}ind")
    text = "" if indent is None else indent.get(f"{W}left") or indent.get(f"{W}start") or ""
    return parse_unsigned_int(text, None)
