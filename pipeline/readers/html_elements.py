"""Measures and removes the elements of a parsed web page."""

import re
from itertools import islice

from lxml.html import HtmlElement

from pipeline.readers.normalization import normalize_text

_NON_WORD_CHARACTERS = re.compile(r"\W+")
MAX_TITLE_LENGTH = 1_000


def get_class_and_id(element: HtmlElement) -> str:
    return f"{element.get('class', '')} {element.get('id', '')}".strip().lower()


def get_element_text(element: HtmlElement) -> str:
    return normalize_text(element.text_content())


def is_textless_cell(cell: HtmlElement) -> bool:
    """Return True if `cell` has no text and fewer than 20 descendants."""
    return next(islice(cell.iter(), 20, None), None) is None and not get_element_text(cell)


def compute_link_density(element: HtmlElement) -> float:
    """Return the fraction of the word characters in `element` that are inside links."""
    return sum(map(count_word_characters, element.iterfind(".//a[@href]"))) / max(
        1, count_word_characters(element)
    )


def count_word_characters(element: HtmlElement) -> int:
    return len(_NON_WORD_CHARACTERS.sub("", element.text_content()))


def remove_elements(elements: list[HtmlElement]) -> None:
    """Remove `elements` and keep their tail text.

    Calling lxml's `drop_tree` on each element would copy the surrounding text every time.
    """
    removed = set(elements)
    for parent in {element.getparent() for element in elements} - {None}:
        text_owner, segments_by_owner = parent, {parent: [parent.text]}
        for child in list(parent):
            text_owner = text_owner if child in removed else child
            segments_by_owner.setdefault(text_owner, []).append(child.tail)
            if child in removed:
                parent.remove(child)
        for owner, segments in segments_by_owner.items():
            if len(segments) > 1:
                setattr(
                    owner, "text" if owner is parent else "tail", "".join(filter(None, segments))
                )


def contains_main_element(element: HtmlElement) -> bool:
    """Return True if `element` wraps the main content, as an unclosed <nav> does."""
    return element.tag != "template" and bool(element.xpath(".//main | .//*[@role='main']"))
