"""Traverses the elements of a DOCX body that remain once tracked changes are accepted."""

from collections.abc import Iterator

from lxml.etree import _Element as Element

from pipeline.readers.docx_styles import W, get_property

# Word stores a text box twice: as a drawing, and as a "Fallback" for older versions.
SKIPPED_TAGS = ("del", "moveFrom", "Fallback", "rt")
HIDING_PROPERTIES = ("vanish", "strike", "dstrike")


def iter_children(element: Element, *tag_names: str) -> Iterator[Element]:
    """Yield the nearest descendants named in `tag_names`.

    Descends through wrappers such as content controls, hyperlinks and insertions.
    """
    for child in element:
        name = get_local_name(child)
        if name in tag_names:
            yield child
        elif name not in SKIPPED_TAGS and get_property(child, "sdtPr/showingPlcHdr") is None:
            yield from iter_children(child, *tag_names)


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def iter_accepted_blocks(container: Element) -> Iterator[Element]:
    """Yield the blocks of `container`, merging each paragraph with a deleted mark into the next."""
    pending: list[Element] = []

    def merge_pending() -> Iterator[Element]:
        if pending:
            # The last mark survives, and it holds the properties of the merged paragraph.
            *earlier_paragraphs, paragraph = pending
            paragraph[:0] = [
                child
                for earlier in earlier_paragraphs
                for child in earlier
                if child.tag != f"{W}pPr"
            ]
            pending.clear()
            yield paragraph

    for element in list(iter_children(container, "p", "tbl", "altChunk")):
        if get_local_name(element) != "p":
            yield from merge_pending()
            yield element
            continue
        pending.append(element)
        if all(get_property(element, f"pPr/rPr/{tag}") is None for tag in ("del", "moveFrom")):
            yield from merge_pending()
    yield from merge_pending()
