"""Builders for reader input, and formatters that make a parsed document easy to assert on."""

from textwrap import dedent

from pipeline.document import BlockKind
from pipeline.readers.assembly import assemble_document
from pipeline.readers.parts import Content, Part, Table, TableRow
from pipeline.readers.read import read_document


def read_sample(source, name):
    return read_document(dedent(source).encode(), name)


def assemble_parts(*parts, title=""):
    return assemble_document(Content(parts, title), "sample.pdf")


def make_paragraph(text, **fields):
    return Part(BlockKind.PARAGRAPH, text, **fields)


def make_heading(text, level=1):
    return Part(BlockKind.HEADING, text, level)


def make_item(text, marker="•", level=1):
    return Part(BlockKind.LIST_ITEM, text, level, marker)


def make_table(*rows, header_row_count=None, page=None):
    return Table(tuple(TableRow(tuple(row.split("|")), page) for row in rows), header_row_count)


def format_outline(document):
    """Return one string per block, with a prefix that shows its kind.

    "#" is a heading, "|" a table row and "`" code. A leading "~" marks boilerplate.
    """
    prefixes = {BlockKind.HEADING: "# ", BlockKind.TABLE_ROW: "| ", BlockKind.CODE: "` "}
    return [
        "~" * block.is_boilerplate
        + "  " * (block.level - bool(block.marker))
        + (f"{block.marker} " if block.marker else prefixes.get(block.kind, ""))
        + document.text[block.start : block.end]
        for block in document.blocks
    ]


def list_sentences(document):
    return [sentence.text for block in document.blocks for sentence in block.sentences]
