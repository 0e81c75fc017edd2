"""Reads the SmartArt diagrams of DOCX and PPTX files."""

from collections import defaultdict

from lxml.etree import _Element as Element

from pipeline.document import BlockKind
from pipeline.readers.errors import build_nesting_error
from pipeline.readers.numbering import parse_unsigned_int
from pipeline.readers.parts import Part

MAX_NESTING = 100


def read_smartart(data_model: Element) -> list[Part]:
    """Return the text of the SmartArt `data_model` as a nested list, in the diagram's order."""
    points = {
        point.get("modelId"): point
        for point in data_model.iter("{*}pt")
        if point.get("type", "node") in ("doc", "node", "asst")
    }
    child_ids: dict[str | None, list[str | None]] = defaultdict(list)
    for connection in sorted(
        data_model.iter("{*}cxn"), key=lambda cxn: parse_unsigned_int(cxn.get("srcOrd"), 0)
    ):
        if connection.get("type", "parOf") == "parOf":
            child_ids[connection.get("srcId")].append(connection.get("destId"))
    # The "doc" point is the root. Any point that it does not reach follows at the top level.
    root_ids = sorted(points, key=lambda point_id: points[point_id].get("type") != "doc")
    stack = [(point_id, 1) for point_id in reversed(root_ids)]
    parts = []
    while stack:
        point_id, level = stack.pop()
        if (point := points.pop(point_id, None)) is None:
            continue
        if level > MAX_NESTING:
            raise build_nesting_error()
        text = " ".join(
            "".join(node.text or " " for node in paragraph.iter("{*}t", "{*}br"))
            for paragraph in point.iter("{*}p")
        ).strip()
        if text:
            parts.append(Part(BlockKind.LIST_ITEM, text, level, "•"))
        stack += [(child_id, level + bool(text)) for child_id in reversed(child_ids[point_id])]
    return parts
