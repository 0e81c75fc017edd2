"""Opens the ZIP package of a DOCX file, and parses its XML parts."""

import io
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from lxml import etree
from lxml.etree import _Element as Element

from pipeline.readers.annotated_text import MAX_URL_LENGTH
from pipeline.readers.docx_styles import W
from pipeline.readers.errors import (
    ReadErrorCause,
    UnreadableDocument,
    build_nesting_error,
    check_byte_count,
)

# Word's "Strict Open XML Document" is the same format with a different namespace.
_STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
# zipfile propagates decompressor errors, and raises ValueError for an invalid name or offset.
_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError),
    *(KeyError, NotImplementedError, ValueError),
)
URL_ATTRIBUTE = "url"  # set on each `w:hyperlink` from the relationships of its part


@dataclass(frozen=True)
class DocxPackage:
    """The root elements of the XML parts. A missing part is an empty element."""

    document: Element
    styles: Element
    numbering: Element
    notes: tuple[Element, ...]
    title: str
    related_files: dict[str, bytes]  # SmartArt data and imported files, by relationship ID
    byte_count: int  # the unpacked size


def open_docx_package(data: bytes) -> DocxPackage:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never decompresses more than an entry's declared size.
            check_byte_count(sum(entry.file_size for entry in archive.infolist()), "unpacks to")
            if any(entry.flag_bits & 1 for entry in archive.infolist()):
                raise UnreadableDocument(
                    ReadErrorCause.PASSWORD, "needs a password. Save a copy without one."
                )
            return _read_package(archive)
    except etree.XMLSyntaxError as error:
        raise (
            build_nesting_error() if "depth" in str(error) else _build_damaged_docx_error()
        ) from error
    except _ARCHIVE_ERRORS as error:
        raise _build_damaged_docx_error() from error


def _build_damaged_docx_error() -> UnreadableDocument:
    return UnreadableDocument(
        ReadErrorCause.DAMAGED, "is damaged. Open it in Word and save it again."
    )


def _read_package(archive: zipfile.ZipFile) -> DocxPackage:
    root_paths = _read_relationships(archive, "")
    document_path = root_paths.get("officeDocument", "")
    document = _parse_xml_part(archive, document_path) if document_path else None
    if document is None or document.tag != f"{W}document":
        raise UnreadableDocument(
            ReadErrorCause.UNSUPPORTED,
            "is an archive or another file that is not a Word document. Save it as PDF or DOCX.",
        )
    paths = root_paths | _read_relationships(archive, document_path)

    def load_part(relationship_type: str) -> Element:
        is_present = paths.get(relationship_type) in archive.namelist()
        return (
            _parse_xml_part(archive, paths[relationship_type])
            if is_present
            else etree.Element("missing")
        )

    title = load_part("core-properties").findtext("{*}title") or ""
    notes = (load_part("footnotes"), load_part("endnotes"))
    unread_paths = set(archive.namelist())
    related_files = {}
    for relationship_id, relationship_type, path in _iter_relationships(archive, document_path):
        if relationship_type.lower() in ("afchunk", "diagramdata") and path in unread_paths:
            unread_paths.remove(path)
            related_files[relationship_id] = archive.read(path)
    byte_count = sum(entry.file_size for entry in archive.infolist())
    return DocxPackage(
        document,
        load_part("styles"),
        load_part("numbering"),
        notes,
        title,
        related_files,
        byte_count,
    )


def _read_relationships(archive: zipfile.ZipFile, source: str) -> dict[str, str]:
    """Return the archive paths of the parts that `source` references, by relationship type."""
    return {
        relationship_type: path
        for _, relationship_type, path in _iter_relationships(archive, source)
    }


def _iter_relationships(archive: zipfile.ZipFile, source: str) -> Iterator[tuple[str, str, str]]:
    """Yield the ID, type and archive path of each relationship of the part `source`."""
    directory = posixpath.dirname(source)
    for relationship in _list_relationship_elements(archive, source):
        path = posixpath.normpath(posixpath.join(directory, relationship.get("Target", "")))
        relationship_type = posixpath.basename(relationship.get("Type", ""))
        yield relationship.get("Id", ""), relationship_type, path.lstrip("/")


def _list_relationship_elements(archive: zipfile.ZipFile, source: str) -> list[Element]:
    directory, name = posixpath.split(source)
    path = posixpath.join(directory, "_rels", f"{name}.rels")
    return list(parse_xml(archive.read(path))) if path in archive.namelist() else []


def _parse_xml_part(archive: zipfile.ZipFile, path: str) -> Element:
    """Parse the part at `path`, and set `URL_ATTRIBUTE` on its hyperlinks."""
    root = parse_xml(archive.read(path))
    url_by_id = {
        relationship.get("Id"): relationship.get("Target", "")
        for relationship in _list_relationship_elements(archive, path)
        if relationship.get("TargetMode") == "External"
    }
    for link in root.iter(f"{W}hyperlink"):
        relationship_id = str(link.xpath("string(@*[local-name() = 'id'])"))
        link.set(URL_ATTRIBUTE, url_by_id.get(relationship_id, "")[: MAX_URL_LENGTH + 1])
    return root


def parse_xml(data: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(data.replace(_STRICT_NAMESPACE, W[1:-1].encode()), parser)
