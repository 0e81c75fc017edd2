"""The table of file formats, and the entry point for reading a file.

Each format's parser is imported on first use.
"""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

from pipeline.document import Document
from pipeline.readers.assembly import assemble_document
from pipeline.readers.errors import (
    ReadErrorCause,
    UnreadableDocument,
    build_nesting_error,
    build_password_error,
    check_byte_count,
)
from pipeline.readers.language_detection import require_english
from pipeline.readers.normalization import decode_text, is_plain_text
from pipeline.readers.parts import Content
lazy from pipeline.readers.confluence import read_confluence_storage
lazy from pipeline.readers.docx import read_docx
lazy from pipeline.readers.html import read_html
lazy from pipeline.readers.markdown import read_markdown, read_mdx
lazy from pipeline.readers.mime import read_email, read_mhtml
lazy from pipeline.readers.odt import read_odt
lazy from pipeline.readers.pdf.reader import read_pdf
lazy from pipeline.readers.slides import read_pptx
lazy from pipeline.readers.spreadsheet import read_csv, read_xlsx
lazy from pipeline.readers.text import read_plain_text

type PageProgressCallback = Callable[[int, int], None]


@dataclass(frozen=True)
class FileFormat:
    name: str  # as shown in messages and docs
    extensions: tuple[str, ...]
    # A lambda, because naming the reader in `FORMATS` would import it.
    read: Callable[[bytes, PageProgressCallback], Content]
    # For a ZIP package, a pattern that matches its declared media type.
    package_type: bytes = b""
    # Whether to read files of this format that a synchronised page attaches or links to. False for
    # web page, email and text formats, which usually contain other pages, correspondence or logs.
    is_attachment: bool = False


PDF = FileFormat(
    "PDF", (".pdf",), lambda data, progress: read_pdf(data, progress), is_attachment=True
)
DOCX = FileFormat(
    "DOCX",
    (".docx",),
    lambda data, _: read_docx(data),
    rb"wordprocessingml\.document\.main",
    is_attachment=True,
)
CSV = FileFormat("CSV", (".csv", ".tsv"), lambda data, _: read_csv(data), is_attachment=True)
HTML = FileFormat(
    "HTML", (".html", ".htm", ".xhtml"), lambda data, _: read_html(_decode_text_file(data))
)
MHTML = FileFormat("MHTML", (".mhtml", ".mht", ".doc"), lambda data, _: read_mhtml(data))
EML = FileFormat("EML", (".eml",), lambda data, _: read_email(data))
CONFLUENCE_XML = FileFormat(
    "Confluence XML", (".xml",), lambda data, _: read_confluence_storage(_decode_text_file(data))
)
PLAIN_TEXT = FileFormat(
    "plain text", (".txt", ".text"), lambda data, _: read_plain_text(_decode_text_file(data))
)
FORMATS = (
    PDF,
    DOCX,
    FileFormat(
        "PPTX",
        (".pptx",),
        lambda data, _: read_pptx(data),
        rb"(?:presentationml\.presentation|powerpoint\.presentation\.macroEnabled)\.main",
        is_attachment=True,
    ),
    FileFormat(
        "XLSX",
        (".xlsx",),
        lambda data, _: read_xlsx(data),
        rb"(?:spreadsheetml\.(?:sheet|template)|excel\.sheet\.macroEnabled)\.main",
        is_attachment=True,
    ),
    FileFormat(
        "ODT",
        (".odt",),
        lambda data, _: read_odt(data),
        rb"\Aapplication/vnd\.oasis\.opendocument\.text",
        is_attachment=True,
    ),
    CSV,
    HTML,
    MHTML,
    EML,
    FileFormat(
        "Markdown", (".md", ".markdown"), lambda data, _: read_markdown(_decode_text_file(data))
    ),
    FileFormat("MDX", (".mdx",), lambda data, _: read_mdx(_decode_text_file(data))),
    CONFLUENCE_XML,
    PLAIN_TEXT,
)
_FORMAT_BY_EXTENSION = {
    extension: file_format for file_format in FORMATS for extension in file_format.extensions
}
EXTENSIONS = tuple(_FORMAT_BY_EXTENSION)
ATTACHMENT_EXTENSIONS = tuple(
    extension for extension in EXTENSIONS if _FORMAT_BY_EXTENSION[extension].is_attachment
)
# Completes a sentence such as "Save it as ...".
FORMAT_NAMES = f"{', '.join(item.name for item in FORMATS[:-1])} or {FORMATS[-1].name}"

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# (stream name, extension, application, replacement format). Workbooks come last, because other
# files embed them most often.
_LEGACY_FORMATS = (
    ("__substg1.0_", ".msg", "Outlook", "EML"),
    ("PowerPoint Document", ".ppt", "PowerPoint", "PPTX"),
    ("WordDocument", ".doc", "Word", "DOCX"),
    ("Workbook", ".xls", "Excel", "XLSX"),
)
# The libraries let these propagate for a malformed archive or part. lxml's errors are SyntaxErrors.
_PACKAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, NotImplementedError),
    *(SyntaxError, LookupError, ValueError, TypeError, AttributeError, OverflowError),
)
_HTML_DOCUMENT_START = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(?:!doctype html|html)", re.I | re.S
)
_MIME_HEADER_BLOCK = re.compile(r"\s*(?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)++")
_MIME_CONTENT_TYPE = re.compile(r"^content-type:\s*((?:multipart|text)/\w+)", re.I | re.M)
_MAIL_RECIPIENT = re.compile(r"^(?:to|cc|received):", re.I | re.M)
_SNIFF_BYTE_COUNT = 64 * 1024


def ignore_page_progress(done: int, total: int) -> None:
    """Discard a progress update. This is the default `progress` callback."""


def read_document(
    data: bytes,
    name: str,
    progress: PageProgressCallback = ignore_page_progress,
    marked: bool = False,
) -> Document:
    """Parse `data`, the content of the file `name`. Raise `UnreadableDocument` on failure.

    `progress` is called with the completed and total page counts. If `marked` is true, the result
    for a PDF includes the bounding boxes of its sentences.
    """
    check_byte_count(len(data))
    try:
        document = assemble_document(
            _read_content(data, PurePath(name).suffix.lower(), progress), name, marked
        )
    except RecursionError:
        raise build_nesting_error() from None
    require_english(document)
    return document


def _read_content(data: bytes, extension: str, progress: PageProgressCallback) -> Content:
    """Select a format by file signature, then by `extension`, and run its reader."""
    if not data:
        return Content(())
    # PDF viewers accept up to 1,024 arbitrary bytes before the header.
    if data[:1024].lstrip().startswith(b"%PDF-") or (
        extension in PDF.extensions and b"%PDF-" in data[:1024]
    ):
        return PDF.read(data, progress)
    if data.startswith(_ZIP_SIGNATURE):
        return _read_package(data, progress)
    if data.startswith(_OLE_SIGNATURE):
        raise _build_ole_file_error(data, extension)
    return _detect_text_format(data, extension).read(data, progress)


def _read_package(data: bytes, progress: PageProgressCallback) -> Content:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            file_format = _detect_package_format(archive)
        return file_format.read(data, progress)
    except _PACKAGE_ERRORS as error:
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED,
            "is damaged. Open it in the program that made it and save it again.",
        ) from error


def _detect_package_format(archive: zipfile.ZipFile) -> FileFormat:
    """Return the format of `archive`, after checking its unpacked size and encryption."""
    # zipfile never decompresses more than an entry's declared size.
    check_byte_count(sum(entry.file_size for entry in archive.infolist()), "unpacks to")
    names = set(archive.namelist())

    def read_entry(name: str) -> bytes:
        return archive.read(name) if name in names else b""

    if any(entry.flag_bits & 1 for entry in archive.infolist()) or (
        b":encryption-data" in read_entry("META-INF/manifest.xml")
    ):
        raise build_password_error()
    media_types = read_entry("mimetype") + read_entry("[Content_Types].xml")
    for file_format in FORMATS:
        if file_format.package_type and re.search(file_format.package_type, media_types):
            return file_format
    if "_rels/.rels" in names:
        return DOCX  # its reader identifies a document by its relationships
    raise _build_unsupported_error("is an archive or another kind of file that is not supported")


def _build_ole_file_error(data: bytes, extension: str) -> UnreadableDocument:
    # Office stores an encrypted package in an OLE container, in a stream with this name.
    if "EncryptedPackage".encode("utf-16-le") in data:
        return build_password_error()
    matches = [item for item in _LEGACY_FORMATS if item[1] == extension] or [
        item for item in _LEGACY_FORMATS if item[0].encode("utf-16-le") in data
    ]
    if not matches:
        return _build_unsupported_error("is in an old Office format")
    _, legacy_extension, application, replacement = matches[0]
    return UnreadableDocument(
        ReadErrorCause.UNSUPPORTED,
        f"is in an old Office format ({legacy_extension}). Open it in {application}, choose "
        f"File > Save As, and save it as {replacement} or PDF.",
    )


def _detect_text_format(data: bytes, extension: str) -> FileFormat:
    """Return the format of a file that has no binary signature."""
    file_format = _FORMAT_BY_EXTENSION.get(extension)
    if file_format and (file_format is PDF or file_format.package_type):
        raise _build_mismatch_error(file_format)
    # The ".2" of "Policy v1.2" is not a file extension.
    if not file_format and re.fullmatch(r"\.\d?[a-z]\w*", extension):
        raise _build_unsupported_error(f"is a {extension} file, which is not supported")
    start = _decode_text_file(data[:_SNIFF_BYTE_COUNT])
    if file_format in (None, MHTML, EML) and (mime_format := _detect_mime_format(start)):
        return EML if file_format is EML else mime_format
    if _HTML_DOCUMENT_START.match(start[:4096]):
        if file_format is CSV:  # such as a sign-in page in place of a download
            raise _build_mismatch_error(CSV)
        return HTML
    if file_format is MHTML:
        raise _build_unsupported_error("is neither a web archive nor a Word document")
    if file_format is HTML and "</ac:" in _decode_text_file(data):
        return CONFLUENCE_XML
    return file_format or PLAIN_TEXT


def _detect_mime_format(start: str) -> FileFormat | None:
    """Return `MHTML` or `EML` if `start` is a block of MIME headers; otherwise None."""
    headers = _MIME_HEADER_BLOCK.match(re.sub(r"\r\n?", "\n", start))
    if not headers or not (content_type := _MIME_CONTENT_TYPE.search(headers[0])):
        return None
    return EML if _MAIL_RECIPIENT.search(headers[0]) or content_type[1] == "text/plain" else MHTML


def _decode_text_file(data: bytes) -> str:
    """Decode `data` as text. Raise `UnreadableDocument` if it is binary."""
    text = decode_text(data)
    if not is_plain_text(text):
        raise _build_unsupported_error("is not a supported kind of file")
    return text


def _build_mismatch_error(file_format: FileFormat) -> UnreadableDocument:
    return UnreadableDocument(
        ReadErrorCause.DAMAGED,
        f"is damaged, or is not really a {file_format.name} file. Download or save it again.",
    )


def _build_unsupported_error(cause: str) -> UnreadableDocument:
    return UnreadableDocument(ReadErrorCause.UNSUPPORTED, f"{cause}. Save it as {FORMAT_NAMES}.")
