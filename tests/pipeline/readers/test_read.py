import io
import zipfile
from pathlib import Path

import docx
import pytest
from reportlab.pdfgen.canvas import Canvas

from pipeline.readers.errors import MAX_FILE_BYTES, MAX_WORDS, ReadErrorCause, UnreadableDocument
from pipeline.readers.read import EXTENSIONS, FORMATS, read_document

OLE_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500)


def build_zip(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def capture_read_error(data, name):
    with pytest.raises(UnreadableDocument) as raised:
        read_document(data, name)
    assert "\n" not in raised.value.reason
    return raised.value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["a.txt", "A.MD", "a.htm"])
def test_supported_encodings_decode_to_the_same_text(encoding, name):
    text = "The café’s tea costs €5."
    assert read_document(f"{text}\r\n".encode(encoding), name).text == text


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_empty_file_has_no_blocks(extension):
    assert read_document(b"", f"a{extension}").blocks == ()


@pytest.mark.parametrize("name", ["download", "policy.txt", "policy.docx"])
def test_pdf_is_detected_by_its_signature(name):
    buffer = io.BytesIO()
    canvas = Canvas(buffer)
    canvas.drawString(72, 600, "Parking permits cost $40 a month and renew on 1 March.")
    canvas.save()
    assert "permits cost $40" in read_document(buffer.getvalue(), name).text


UNREADABLE_FILES = {
    "locked.docx": (OLE_FILE + "EncryptedPackage".encode("utf-16-le"), ReadErrorCause.PASSWORD),
    "old.doc": (OLE_FILE, ReadErrorCause.UNSUPPORTED),
    "photo.png": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), ReadErrorCause.UNSUPPORTED),
    "binary.txt": (bytes(range(256)) * 4, ReadErrorCause.UNSUPPORTED),
    "sheet.xlsx": (build_zip({"xl/workbook.xml": "<a/>"}), ReadErrorCause.UNSUPPORTED),
    "empty.pptx": (
        build_zip({"[Content_Types].xml": "presentationml.presentation.main"}),
        ReadErrorCause.DAMAGED,
    ),
    "locked.odt": (
        build_zip({"META-INF/manifest.xml": "<manifest:encryption-data/>"}),
        ReadErrorCause.PASSWORD,
    ),
    "rich.doc": (b"{\\rtf1 Ask first.}", ReadErrorCause.UNSUPPORTED),
    "sign-in.csv": (b"<html>Please sign in.</html>", ReadErrorCause.DAMAGED),
    "page.xml": (b"<page>Ask first.</page>", ReadErrorCause.UNSUPPORTED),
    "cut.docx": (build_zip({"word/document.xml": "<a/>"})[:40], ReadErrorCause.DAMAGED),
    "sign-in.pdf": (b"<html>Please sign in.</html>", ReadErrorCause.DAMAGED),
    "deep.html": (b"<div>" * 3000 + b"Ask first.", ReadErrorCause.TOO_LARGE),
    "deep.md": (b"> " * 200 + b"Ask first.", ReadErrorCause.TOO_LARGE),
    "spans.html": (
        b"<table><tr><th>A<th colspan=1000 rowspan=0>B" + b"<tr><td>1" * 2000,
        ReadErrorCause.TOO_LARGE,
    ),
    "header.md": (
        b"|" + b"name " * 1000 + b"|b|\n|-|-|\n" + b"|1|2|\n" * 600,
        ReadErrorCause.TOO_LARGE,
    ),
}


@pytest.mark.parametrize("name", UNREADABLE_FILES)
def test_unreadable_file_is_rejected_with_its_cause(name):
    data, cause = UNREADABLE_FILES[name]
    assert capture_read_error(data, name).cause is cause


def test_size_errors_state_the_limit():
    assert "50 MB" in capture_read_error(bytes(MAX_FILE_BYTES + 1), "a.txt").reason
    assert (
        "unpacks to over 50 MB"
        in capture_read_error(build_zip({"a": bytes(MAX_FILE_BYTES + 1)}), "a.docx").reason
    )
    for name in ("a.txt", "a.md", "a.html"):
        assert "500,000 words" in capture_read_error(b"word " * (MAX_WORDS + 1), name).reason


@pytest.mark.parametrize(
    "text",
    [
        "Der Urlaub muss bis Ende März genommen werden, sonst verfällt er.",
        "Los empleados tienen veinte días de vacaciones al año.",
        "يحق لكل موظف إجازة سنوية مدتها عشرون يوما.",
        "员工每年可以休二十天年假。",
    ],
)
def test_non_english_text_is_rejected(text):
    assert capture_read_error(text.encode(), "a.txt").cause is ReadErrorCause.NOT_ENGLISH


@pytest.mark.parametrize(
    "text",
    [
        "Hello, team. Thanks!",
        "12 14 16\n18 20 22",
        "Contacts: José García, François Müller, Zoë de la Cruz, 王伟",
        "Reset router: unplug cable, wait ten seconds, reconnect, check status lights.",
        "Menu: pasta, pizza, risotto, panini, espresso, latte, tiramisu",
    ],
)
def test_terse_english_numbers_and_foreign_names_are_read(text):
    assert read_document(text.encode(), "a.txt").blocks


def test_docx_external_entities_are_not_resolved(tmp_path):
    private_file = tmp_path / "private.txt"
    private_file.write_text("Private words.")
    docx_file, buffer = docx.Document(), io.BytesIO()
    docx_file.add_paragraph("Ask first. GAP")
    docx_file.save(buffer)
    with zipfile.ZipFile(buffer) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entity = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{private_file.as_uri()}">]><w:document'.encode()
    body = entries["word/document.xml"].replace(b"<w:document", entity).replace(b"GAP", b"&e;")
    data = build_zip(entries | {"word/document.xml": body})
    assert read_document(data, "a.docx").text == "Ask first."


@pytest.mark.parametrize(
    ("name", "stream_name", "expected"),
    [
        ("a.doc", "", "save it as DOCX"),
        ("a.xls", "", "save it as XLSX"),
        ("a.ppt", "", "save it as PPTX"),
        ("renamed.xlsx", "Workbook", "Open it in Excel"),
    ],
)
def test_legacy_office_file_is_rejected_with_how_to_save_it(name, stream_name, expected):
    assert expected in capture_read_error(OLE_FILE + stream_name.encode("utf-16-le"), name).reason


def test_unpacked_size_is_checked_before_a_package_is_parsed():
    data = build_zip(
        {"mimetype": "application/vnd.oasis.opendocument.text", "a": bytes(MAX_FILE_BYTES)}
    )
    assert "unpacks to over" in capture_read_error(data, "a.odt").reason


def test_docs_list_every_format():
    root = Path(__file__).parents[3]
    readme, guide = ((root / name).read_text() for name in ("README.md", "docs/reading.md"))
    assert [item.name for item in FORMATS if item.name not in " ".join(readme.split())] == []
    assert [extension for extension in EXTENSIONS if f"`{extension}`" not in guide] == []
    attachment_names = [item.name for item in FORMATS if item.is_attachment]
    for name in ("confluence.md", "wordpress.md"):
        text = " ".join((root / "docs" / name).read_text().split())
        assert f"{', '.join(attachment_names[:-1])} and {attachment_names[-1]}" in text
