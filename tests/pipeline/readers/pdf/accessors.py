"""Accessors for the `Content` that is read from a PDF file."""

from pipeline.document import BlockKind
from pipeline.readers.parts import Part, Table


def list_prose_texts(content):
    """Return the text of every part that is not boilerplate or a table."""
    return [
        part.text for part in content.parts if isinstance(part, Part) and not part.is_boilerplate
    ]


def list_boilerplate_texts(content):
    return [part.text for part in content.parts if isinstance(part, Part) and part.is_boilerplate]


def filter_parts(content, kind):
    return [part for part in content.parts if isinstance(part, Part) and part.kind is kind]


def list_headings(content):
    return [(part.level, part.text) for part in filter_parts(content, BlockKind.HEADING)]


def list_items(content):
    return [
        (part.level, part.marker, part.text) for part in filter_parts(content, BlockKind.LIST_ITEM)
    ]


def list_tables(content):
    tables = (part for part in content.parts if isinstance(part, Table))
    return [[list(row.cells) for row in table.rows] for table in tables]
