import io
from random import Random

import pytest

from benchmarks.bad_input.file_builders import build_docx, build_word_paragraph, build_zip
from benchmarks.bad_input.runner import run_input
from benchmarks.bad_input.targets import iter_parser_targets
from connectors.forum_exports.reader import read_forum_export
from pipeline.readers.errors import UnreadableDocument
from pipeline.readers.question_list import read_question_list
from pipeline.readers.read import read_document

TARGETS = {target.name: target for target in iter_parser_targets()}
SENTENCE = "You must send the form."
RUN_XML = f"<w:r><w:t>• {SENTENCE}</w:t></w:r>"


@pytest.mark.parametrize("name", TARGETS)
def test_random_input_is_cited_exactly_or_rejected(name, monkeypatch):
    monkeypatch.setenv("PATH", "")  # Tesseract would take seconds on a page of random data
    random, target = Random(name), TARGETS[name]

    results = [run_input(target, target.generate_input(random)) for _ in range(25)]

    assert [result.failure for result in results if result.failure] == []
    assert not all(result.is_rejected for result in results)


@pytest.mark.parametrize(
    ("name", "prefix", "repeated_text", "repeat_count", "suffix"),
    [
        ("Text", "", "|-|-|\n", 6_000, ""),
        ("Text", "", "Q:\tWhy?\n", 4_000, ""),
        ("Markdown", "a <", "a", 100_000, "/>"),
        ("Text", "a", "`", 100_000, '"'),
        ("Text", "a", "\u0301\u0316", 100_000, ""),
        ("Markdown", "", "{% comment %}", 20_000, ""),
        ("HTML", "<table><tr><th>a<th>b<tr><td>a<td>", "the <img>", 10_000, ""),
        ("HTML", "", '<dd class="cookie-banner">', 2_000, ""),
        ("Confluence", "<td>", "the <ac:emoticon/>", 10_000, "</td>"),
        ("PDF", "", "Page 2 ", 4_000, ""),
        ("Questions", "How do I", ".", 100_000, "x"),
        ("Sentences", "", "the following ", 20_000, ":x"),
    ],
)
def test_repeated_input_does_not_hang(name, prefix, repeated_text, repeat_count, suffix):
    target = TARGETS[name]

    assert not run_input(
        target, target.wrap_text(f"{prefix}{repeated_text * repeat_count}{suffix}")
    ).failure


def test_very_long_paragraph_keeps_its_sentences():
    (block,) = read_document(f"{SENTENCE} ".encode() * 1000, "a.txt").blocks

    assert [sentence.text for sentence in block.sentences] == [SENTENCE] * 1000


@pytest.mark.parametrize("control", ["\x0c", "\x1b[0m", "&#1;", "&#xFFFE;"])
def test_control_character_after_a_removed_element_is_ignored(control):
    assert read_document(f"<p><del>a</del>{control}{SENTENCE}".encode(), "a.html").text == SENTENCE


def test_invalid_unicode_escape_in_front_matter_is_tolerated():
    assert (
        read_document(f'---\ntitle: "\\U99999999"\n---\n{SENTENCE}'.encode(), "a.md").text
        == SENTENCE
    )


@pytest.mark.parametrize(
    "setting",
    [
        '<w:outlineLvl w:val="{}"/>',
        '<w:ind w:left="{}"/>',
        '<w:numPr><w:ilvl w:val="{}"/></w:numPr>',
    ],
)
def test_oversized_docx_number_is_ignored(setting):
    data = build_docx(f"<w:p><w:pPr>{setting.format('9' * 5000)}</w:pPr>{RUN_XML}</w:p>")

    assert read_document(data, "a.docx").text == f"• {SENTENCE}"


def test_oversized_list_marker_is_tolerated():
    item = f'<w:p><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>{RUN_XML}</w:p>'
    numbering = (
        '<w:num w:numId="1"><w:abstractNumId w:val="1"/></w:num><w:abstractNum w:abstractNumId="1">'
        f'<w:lvl w:ilvl="0"><w:lvlText w:val="{"9" * 5000}."/></w:lvl></w:abstractNum>'
    )

    assert (
        read_document(build_docx(item * 2, numbering=numbering), "a.docx").text.count(SENTENCE) == 2
    )


def test_docx_with_missing_bytes_is_reported_as_damaged():
    data = build_docx(build_word_paragraph(SENTENCE))

    with pytest.raises(UnreadableDocument, match="is damaged"):
        read_document(data[:50] + data[58:], "a.docx")


def test_deeply_nested_lists_and_tables_are_rejected():
    items_xml = "".join(
        f'<w:p><w:pPr><w:ind w:left="{indent}"/></w:pPr>{RUN_XML}</w:p>' for indent in range(101)
    )

    for data, name in ((build_docx(items_xml), "a.docx"), (b"<table><tr><td>a<td>" * 51, "a.html")):
        with pytest.raises(UnreadableDocument, match="nested too deeply"):
            read_document(data, name)


def test_padding_cells_count_towards_the_cell_limit():
    with pytest.raises(UnreadableDocument, match="1,000,000 cells"):
        read_document(b"a\t" * 1001 + b"\n" + b"a\tb\n" * 1000, "a.txt")


def test_question_list_with_too_many_columns_or_lines_is_rejected():
    with pytest.raises(UnreadableDocument, match="1,000 cells on line 1"):
        read_question_list(b"Why?" + b",a" * 1000)
    with pytest.raises(UnreadableDocument, match="1,000 rows"):
        read_question_list(b"\n" * (2**21 + 1))


def test_thread_limit_is_checked_before_the_first_thread_is_yielded():
    export = read_forum_export(io.BytesIO(b"id,question\n1,Why?\n2,How?\n"), "forum", max_threads=1)

    with pytest.raises(UnreadableDocument, match="more than 1 threads"):
        next(export.threads)


def test_export_with_an_undecodable_file_name_is_reported_as_damaged():
    data = build_zip({"é.json": "{}"}).replace("é".encode(), b"\xff\xff", 1)

    with pytest.raises(UnreadableDocument, match="damaged ZIP"):
        read_forum_export(io.BytesIO(data), "forum")


def test_error_message_replaces_control_characters():
    record = b'{"question": "Why?", "score": "\\u001b\\u0000"}'

    with pytest.raises(UnreadableDocument, match="“\ufffd\ufffd” as score"):
        list(read_forum_export(io.BytesIO(record), "forum").threads)
