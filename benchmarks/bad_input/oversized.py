"""Test cases whose input just exceeds each documented limit."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from werkzeug.test import TestResponse

from benchmarks.bad_input.file_builders import (
    build_docx,
    build_pdf,
    build_pdf_text,
    build_word_paragraph,
    build_zip,
)
from benchmarks.bad_input.web_client import SignedClient
from connectors.forum_exports.reader import read_forum_export
from pipeline.readers.read import read_document
from plugin.integrations.forums.serialization import serialize_export

MB = 2**20
DEEPLY_NESTED_JSON = "[" * 100_000 + "]" * 100_000
PRIVATE_TEXT = "The text of a private file"
BILLION_LAUGHS_ENTITIES = '<!ENTITY e0 "laugh ">' + "".join(
    f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(9)
)
LIST_ITEM_XML = "<w:r><w:t>• a</w:t></w:r>"
type InputFactory = Callable[[], str | bytes]


@dataclass(frozen=True)
class LimitCase:
    name: str
    generate_input: InputFactory
    submit_input: Callable[[bytes], str]  # returns a message, or raises `UnreadableDocument`
    expected_pattern: str  # a regex that the message must match


def submit_document(name: str, data: bytes) -> str:
    text = read_document(data, name).text
    return f"Read as {text!r}" if len(text) < 100 else "Read completely"


def submit_export(data: bytes) -> str:
    export = read_forum_export(io.BytesIO(data), "forum", "https://forum.example.com")
    list(export.threads)
    return " ".join(export.warnings)


def submit_export_upload(data: bytes) -> str:
    return f"Read as {len(serialize_export(data, 'forum', '', lambda *_: None))} bytes"


def submit_request(send: Callable[[bytes], TestResponse], data: bytes) -> str:
    response = send(data)
    error = (response.get_json(silent=True) or {}).get("error")
    return f"{response.status_code} {error['message'] if error else response.text}"


def build_document_case(
    extension: str, name: str, expected_pattern: str, generate_input: InputFactory
) -> LimitCase:
    return LimitCase(
        f"{extension.upper()}, {name}",
        generate_input,
        partial(submit_document, f"a.{extension}"),
        expected_pattern,
    )


def build_oversized_text() -> str:
    return " " * (50 * MB + 1)


def iter_document_cases() -> Iterator[LimitCase]:
    words = "the rule " * 250_001
    for extension in ("txt", "html"):
        yield build_document_case(extension, "50 MB and a byte", "over 50 MB", build_oversized_text)
    for extension in ("txt", "md", "html", "xml"):
        yield build_document_case(extension, "500,002 words", "500,000 words", lambda: words)
        yield build_document_case(
            extension, "49 MB of words", "500,000 words", lambda: "a b\n" * (49 * MB // 4)
        )
    yield build_document_case(
        "docx", "500,002 words", "500,000 words", lambda: build_docx(build_word_paragraph(words))
    )
    yield build_document_case(
        "docx", "unpacks to 50 MB", "unpacks to", lambda: build_docx(build_oversized_text())
    )
    page = "".join(build_pdf_text("a b " * 50, 20, 20 + 7 * index, 4) for index in range(26))
    yield build_document_case("pdf", "1,001 pages", "1,001 pages", lambda: build_pdf([""] * 1001))
    yield build_document_case(
        "pdf", "520,000 words", "500,000 words", lambda: build_pdf([page] * 200)
    )
    yield build_document_case(
        "pdf", "a stream of 50 MB", "unpacks to", lambda: build_pdf([build_oversized_text()])
    )
    yield build_document_case(
        "pdf", "streams of 252 MB", "unpacks to", lambda: build_pdf([" " * 42 * MB] * 6)
    )
    outlines = "".join(
        f"{index} 9 m {index + 5} 20 {index} 30 {index + 7} 9 c f " for index in range(0, 9000, 9)
    )
    for side in (3700, 10**6):
        build_input = partial(build_pdf, [outlines], f"0 0 {side} {side}")
        yield build_document_case(
            "pdf", f"a page {side:,} points square for OCR", "too large", build_input
        )
    header = "<tr>" + "".join(f"<th>{index} {'name ' * 49}" for index in range(10))
    named_columns_table = f"<table>{header}{('<tr>' + '<td>a<td>b' * 5) * 1000}"
    yield build_document_case(
        "html",
        "510,000 words with column names repeated per row",
        "500,000 words",
        lambda: named_columns_table,
    )
    spanned_table = "<table>" + "<tr><td colspan=999>a<td>b" * 1001
    yield build_document_case("html", "1,001,000 spanned cells", "cells", lambda: spanned_table)
    cell = '<w:tc><w:tcPr><w:gridSpan w:val="500001"/></w:tcPr></w:tc>'
    wide_table = f"<w:tbl><w:tr>{cell * 2}</w:tr></w:tbl>"
    yield build_document_case(
        "docx", "1,000,002 spanned cells", "cells", lambda: build_docx(wide_table)
    )


def iter_nesting_cases() -> Iterator[LimitCase]:
    def build_case(extension: str, name: str, text: str | bytes) -> LimitCase:
        return build_document_case(extension, name, "nested too deeply", lambda: text)

    yield build_case("html", "1,000 open tags", "<div>" * 1000 + "a")
    yield build_case("html", "100,000 open tags", "<div>" * 100_000 + "a")
    yield build_case("html", "51 tables in tables", "<table><tr><td>a<td>" * 51)
    list_items = (
        f'<w:p><w:pPr><w:ind w:left="{index}"/></w:pPr>{LIST_ITEM_XML}</w:p>'
        for index in range(101)
    )
    yield build_case("docx", "a list 101 levels deep", build_docx("".join(list_items)))
    yield build_case("md", "100,000 nested block quotes", ">" * 100_000 + " a")
    yield build_case(
        "md", "a list 200 levels deep", "".join(f"{'  ' * index}- a\n" for index in range(200))
    )
    yield build_case("xml", "201 levels", "<p>" * 201 + "</p>" * 201)
    yield build_case("docx", "300 levels", build_docx("<w:sdt>" * 300 + "</w:sdt>" * 300))


def iter_entity_cases(directory: Path) -> Iterator[LimitCase]:
    (private_path := directory / "private.txt").write_text(PRIVATE_TEXT)
    external_entity = f'<!ENTITY e9 SYSTEM "{private_path.as_uri()}">'
    for name, declarations in (
        ("a billion entities", BILLION_LAUGHS_ENTITIES),
        ("an external entity", external_entity),
    ):
        prologue = f"<!DOCTYPE x [{declarations}]>"
        unexpanded_pattern = r"^Read as '(\]>\\n\\n|[^']*>\\n\\n)?See( &e9;)?'$|damaged"
        for extension in ("html", "xml"):
            yield build_document_case(
                extension, name, unexpanded_pattern, partial(str, f"{prologue}<p>See &e9;</p>")
            )
        body = build_word_paragraph("See &e9;")
        yield build_document_case(
            "docx", name, unexpanded_pattern, partial(build_docx, body, prologue=prologue)
        )
        posts = f'<?xml version="1.0"?>{prologue}<posts><row Id="1"/>&e9;</posts>'
        yield LimitCase(f"Posts.xml, {name}", partial(str, posts), submit_export, "DOCTYPE|entit")


def build_zip_declaring_8_gb() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.json", bytes(45 * MB))
        archive.filelist[0].file_size = 8 * 2**30 + 1
    return buffer.getvalue()


def iter_forum_cases() -> Iterator[LimitCase]:
    def build_case(name: str, expected_pattern: str, generate_input: InputFactory) -> LimitCase:
        return LimitCase(f"Forum, {name}", generate_input, submit_export, expected_pattern)

    def build_record(**fields: object) -> str:
        return json.dumps({"question": "Why is it so?", "answer": "It is.", **fields}) + "\n"

    csv_header = "id,question,answer\n"
    yield build_case(
        "a ZIP that expands", "200 times", lambda: build_zip({"a.json": build_oversized_text()})
    )
    yield build_case("a ZIP that declares 8 GB", "8 GB", build_zip_declaring_8_gb)
    yield build_case(
        "a JSON record of 21 MB", "over 20 MB", lambda: build_record(answer="a" * 21 * MB)
    )
    row = '<?xml version="1.0"?><posts><row Id="1" Body="{}"/></posts>'
    yield build_case("an XML row of 21 MB", "over 20 MB", lambda: row.format("a" * 21 * MB))
    yield build_case("JSON 100,000 deep", "nested", lambda: f'{{"question": {DEEPLY_NESTED_JSON}}}')
    yield build_case(
        "a CSV cell of 131,073", "131,072", lambda: f"{csv_header}1,Why?,{'a' * 131_073}"
    )
    cp1252_csv = f"{csv_header}1,Why?,Café\n".encode("cp1252")
    yield build_case("50 MB of CSV not in UTF-8", "UTF-8", lambda: cp1252_csv + b"\n" * 50 * MB)
    yield build_case(
        "a post of 100,001", "Left out 1 post", lambda: build_record(answer="a" * 100_001)
    )
    replies = "".join(f"1,Why?,Reason {index}.\n" for index in range(2001))
    yield build_case("a thread of 2,002 posts", "first 2,000", lambda: csv_header + replies)
    threads = partial(str, csv_header + "".join(f"{index},Why?\n" for index in range(250_001)))
    yield LimitCase("Forum, 250,001 threads", threads, submit_export_upload, "250,000 threads")


def iter_request_cases(client: SignedClient) -> Iterator[LimitCase]:
    def build_post_case(
        path: str, name: str, expected_pattern: str, generate_input: InputFactory
    ) -> LimitCase:
        return LimitCase(
            f"{path}, {name}",
            generate_input,
            partial(submit_request, partial(client.post, path)),
            expected_pattern,
        )

    def build_upload_case(
        path: str, name: str, expected_pattern: str, generate_input: InputFactory
    ) -> LimitCase:
        return LimitCase(
            f"{path}, {name}",
            generate_input,
            partial(submit_request, partial(client.upload_file, path)),
            expected_pattern,
        )

    def build_json_factory(**fields: object) -> InputFactory:
        return partial(json.dumps, fields)

    documents_path = "/api/v1/documents"
    lists_path = "/api/v1/question-lists"
    generic_path = "/webhooks/generic"
    webhook_paths = ("/webhooks/confluence", "/webhooks/wordpress", "/slack/events")
    yield build_upload_case(
        documents_path, "50 MB and a byte", "^413.*50 MB", lambda: b"a" * (50 * MB + 1)
    )
    yield build_upload_case("/api/v1/forums", "200 MB", "^413.*200 MB", lambda: b"a" * 200 * MB)
    for path in (f"{documents_path}/text", generic_path):
        yield build_post_case(path, "51 MB and a byte", "^413", lambda: b"a" * (51 * MB + 1))
    for path in webhook_paths:
        yield build_post_case(path, "1 MB and a byte", "^413", lambda: b"a" * (MB + 1))
    for path in ("/api/v1/ask", f"{documents_path}/text", generic_path, *webhook_paths):
        yield build_post_case(
            path, "JSON 100,000 deep", "^400", lambda: f'{{"id": {DEEPLY_NESTED_JSON}}}'
        )
    yield build_post_case(
        generic_path, "an id of 501", "^400.*500", build_json_factory(id="a" * 501, content="a")
    )
    yield build_post_case(
        "/api/v1/ask", "a question of 1,001", "^400.*1000", build_json_factory(question="a" * 1001)
    )
    yield build_upload_case(lists_path, "1,001 rows", "^413.*1,000 rows", lambda: "Why?\n" * 1001)
    yield build_upload_case(
        lists_path, "49 MB of rows", "^413.*1,000 rows", lambda: "Why\n" * (49 * MB // 4)
    )
    yield build_upload_case(
        lists_path, "a row of 10 million cells", "^413", lambda: "Why?" + ",a" * 10**7
    )
    yield build_upload_case(lists_path, "49 MB of empty lines", "^413", lambda: "\n" * 49 * MB)
    yield build_upload_case(lists_path, "a question of 501", "^400.*500", lambda: "a" * 500 + "?")
    yield build_upload_case(
        lists_path, "an answer of 20,001", "^400.*20,000", lambda: "Why?\t" + "a" * 20_001
    )
    yield build_upload_case(
        lists_path, "a cell of 131,073", "^400.*131,072", lambda: "Why?\t" + "a" * 131_073
    )


def build_cases(client: SignedClient, directory: Path) -> list[LimitCase]:
    return [
        *iter_document_cases(),
        *iter_nesting_cases(),
        *iter_entity_cases(directory),
        *iter_forum_cases(),
        *iter_request_cases(client),
    ]
