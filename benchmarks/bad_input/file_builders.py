"""Build ZIP, DOCX and PDF files directly, because a library would correct invalid content."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence

WORD_NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
FONTS = "".join(
    f"/F{number}<</Type/Font/Subtype/Type1/BaseFont/{name}/Encoding/WinAnsiEncoding>>"
    for number, name in enumerate(("Helvetica", "Helvetica-Bold", "Courier", "Times-Italic"))
)


def build_zip(files: Mapping[str, str | bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            # A bare `ZipInfo` has a fixed timestamp, which makes the output reproducible.
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def build_relationships(**targets: str) -> str:
    elements = (
        f'<Relationship Type="x/{kind}" Target="{path}"/>' for kind, path in targets.items()
    )
    return f"<Relationships>{''.join(elements)}</Relationships>"


def build_docx(body: str, styles: str = "", numbering: str = "", prologue: str = "") -> bytes:
    document = f"{prologue}<w:document {WORD_NAMESPACE}><w:body>{body}</w:body></w:document>"
    return build_zip(
        {
            "_rels/.rels": build_relationships(officeDocument="word/document.xml"),
            "word/_rels/document.xml.rels": build_relationships(
                styles="styles.xml", numbering="numbering.xml"
            ),
            "word/document.xml": document,
            "word/styles.xml": f"<w:styles {WORD_NAMESPACE}>{styles}</w:styles>",
            "word/numbering.xml": f"<w:numbering {WORD_NAMESPACE}>{numbering}</w:numbering>",
        }
    )


def build_word_paragraph(text: str) -> str:
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def build_pdf(pages: Sequence[str], media_box: str = "0 0 612 792", rotation: int = 0) -> bytes:
    """Return a PDF file. Each item of `pages` is the content stream of one page."""
    page_references = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{page_references}]>>".encode(),
    ]
    streams = {page: zlib.compress(page.encode("cp1252", "replace"), 1) for page in set(pages)}
    for page in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[{media_box}]/Rotate {rotation}"
            f"/Resources<</Font<<{FONTS}>>>>"
            f"/Contents {len(objects) + 2} 0 R>>".encode(),
            b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream"
            % (len(streams[page]), streams[page]),
        ]
    output, xref_table = bytearray(b"%PDF-1.7\n"), b"0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        xref_table += b"%010d 00000 n \n" % len(output)
        output += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    count = len(objects) + 1
    trailer = b"xref\n0 %d\n%btrailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(output) + trailer % (count, xref_table, count, len(output))


def build_pdf_text(text: str, x: float, y: float, size: float = 11, font: int = 0) -> str:
    literal = text.replace("\\", "").replace("(", r"\(").replace(")", r"\)")
    return f"BT /F{font} {size:f} Tf {x:f} {y:f} Td ({literal}) Tj ET\n"
