import io
import subprocess
import sys

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, NullObject

from pipeline.readers.errors import MAX_FILE_BYTES, ReadErrorCause, UnreadableDocument
from pipeline.readers.pdf.reader import read_pdf
from pipeline.readers.read import read_document
from tests.pipeline.readers.pdf.accessors import list_prose_texts
from tests.pipeline.readers.pdf.builders import (
    LEAVE_TEXT,
    PdfBuilder,
    encrypt_pdf,
    open_pdf_writer,
    serialize_pdf,
)

SAMPLE_PDF = PdfBuilder().add_paragraph(LEAVE_TEXT).build()


def capture_read_error(data):
    with pytest.raises(UnreadableDocument) as raised:
        read_pdf(data)
    assert "\n" not in raised.value.reason
    return raised.value


def test_pdf_with_only_an_owner_password_is_read():
    assert list_prose_texts(read_pdf(encrypt_pdf(SAMPLE_PDF, ""))) == [LEAVE_TEXT]


def test_pdf_with_a_user_password_is_rejected():
    error = capture_read_error(encrypt_pdf(SAMPLE_PDF, "secret"))
    assert error.cause is ReadErrorCause.PASSWORD
    assert error.reason.startswith("needs a password")


@pytest.mark.parametrize("data", [b"", b"%PDF-1.7\nnothing more", SAMPLE_PDF[:200]])
def test_damaged_file_is_rejected(data):
    assert capture_read_error(data).cause is ReadErrorCause.DAMAGED


def test_invalid_xref_offset_is_recovered_without_log_output():
    malformed_pdf = SAMPLE_PDF[: SAMPLE_PDF.rindex(b"startxref")] + b"startxref\n7\n%%EOF\n"
    script = (
        "import sys; from pipeline.readers.pdf.reader import read_pdf;"
        "print(read_pdf(sys.stdin.buffer.read()).parts[0].text, end='')"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], input=malformed_pdf, capture_output=True
    )
    assert process.stdout.decode() == LEAVE_TEXT
    assert process.stderr == b""


def test_page_limit_is_enforced():
    writer = pypdf.PdfWriter()
    for _ in range(1001):
        writer.add_blank_page(100, 100)
    error = capture_read_error(serialize_pdf(writer))
    assert error.cause == ReadErrorCause.TOO_LARGE
    assert "1,001 pages" in error.reason


def test_word_limit_is_enforced_before_layout_analysis():
    page = pypdf.PdfReader(
        io.BytesIO(PdfBuilder().add_lines(*["we do " * 50] * 30, size=2).build())
    ).pages[0]
    writer = pypdf.PdfWriter()
    for _ in range(170):
        writer.add_page(page)
    progress_calls = []
    with pytest.raises(UnreadableDocument, match="500,000"):
        read_pdf(serialize_pdf(writer), lambda *arguments: progress_calls.append(arguments))
    assert progress_calls == []


def test_decompressed_size_limit_is_enforced():
    writer = open_pdf_writer(SAMPLE_PDF)
    stream = DecodedStreamObject()
    stream.set_data(b" " * (MAX_FILE_BYTES + 1))
    writer.pages[0].replace_contents(stream.flate_encode())
    data = serialize_pdf(writer)
    assert len(data) < 100_000
    assert "unpacks" in capture_read_error(data).reason


def test_page_too_large_for_ocr_is_rejected():
    builder = PdfBuilder(size=(14_000, 14_000))
    for index in range(20):
        builder.canvas.circle(500 + 600 * index, 7_000, 200, fill=1)
    error = capture_read_error(builder.build())
    assert error.cause == ReadErrorCause.TOO_LARGE
    assert "too large to read by OCR" in error.reason


def test_huge_page_with_text_needs_no_rendering():
    assert list_prose_texts(
        read_pdf(PdfBuilder(size=(14_000, 14_000)).add_paragraph(LEAVE_TEXT).build())
    ) == [LEAVE_TEXT]


def test_progress_counts_every_page():
    progress_calls = []
    content = read_pdf(
        PdfBuilder().add_paragraph(LEAVE_TEXT).start_page().start_page().build(),
        lambda *arguments: progress_calls.append(arguments),
    )
    assert progress_calls == [(1, 2), (2, 2)]
    assert content.pages == 2


def test_pdf_becomes_a_document_with_sections_and_pages():
    builder = (
        PdfBuilder()
        .add_heading("Staff handbook", 24)
        .add_paragraph(LEAVE_TEXT)
        .start_page()
        .add_heading("Parking")
    )
    builder.add_paragraph("Permits are free. Ask at the front desk for one.")
    document = read_document(builder.build(), "file.pdf")
    last_block = document.blocks[-1]
    assert document.title == "Staff handbook"
    assert last_block.section == ("Parking",)
    assert [(sentence.text, sentence.page) for sentence in last_block.sentences] == [
        ("Permits are free.", 2),
        ("Ask at the front desk for one.", 2),
    ]


def test_unloadable_page_is_skipped_with_a_warning():
    writer = open_pdf_writer(
        PdfBuilder().add_paragraph(LEAVE_TEXT).start_page().start_page().build()
    )
    writer.root_object["/Pages"]["/Kids"][1] = NullObject()
    content = read_pdf(serialize_pdf(writer))
    assert list_prose_texts(content) == [LEAVE_TEXT]
    assert content.warnings == ("The file is damaged, and page 2 could not be read.",)
