"""Every format records its links and inline code, on the words that the file attaches them to."""

from email.message import EmailMessage

import pptx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from reportlab.platypus import Table

from pipeline.passage import Passage
from pipeline.readers.links import resolve_links
from pipeline.readers.read import read_document
from tests.pipeline.readers.builders import read_sample
from tests.pipeline.readers.pdf.builders import make_flowable_paragraph, typeset_pdf
from tests.pipeline.readers.test_docx import build_docx_from_xml, build_run_xml, read_docx_file
from tests.pipeline.readers.test_misreads import read_fixture
from tests.pipeline.readers.test_odt import read_body
from tests.pipeline.readers.test_slides import BLANK_LAYOUT, add_slide, read_presentation
from tests.pipeline.readers.test_spreadsheet import create_sheet, read_sheet

URL = "https://example.org/f"
PARAGRAPH = f'<p>Fill in <a href="{URL}">this form</a> to apply.</p>'
EXPECTED = f"Fill in [this form]({URL}) to apply."


def format_markdown(document):
    return Passage(document.blocks).markdown


def list_links(document):
    return [(link.text, link.url) for link in Passage(document.blocks).rich_text.links]


def test_link_is_recorded_without_changing_the_text():
    document = read_fixture("18-link.md")
    assert "Fill in this form to apply." in document.text and "http" not in document.text
    assert EXPECTED in format_markdown(document)


@pytest.mark.parametrize(
    ("name", "source"), [("a.html", PARAGRAPH), ("a.xml", PARAGRAPH), ("a.mdx", EXPECTED)]
)
def test_markup_formats_record_links(name, source):
    assert format_markdown(read_sample(source, name)) == EXPECTED


def test_email_records_links():
    message = EmailMessage()
    message["To"] = "staff@example.org"
    message.set_content(PARAGRAPH, subtype="html")
    assert format_markdown(read_document(bytes(message), "a.eml")) == EXPECTED


def test_web_archive_resolves_links_against_its_location():
    message = EmailMessage()
    message.set_content(PARAGRAPH.replace(URL, "../f"), subtype="html")
    message["Content-Location"] = "https://example.org/help/page"
    assert format_markdown(read_document(bytes(message), "a.mhtml")) == EXPECTED


def build_field_xml(*instructions):
    def build_mark(field_type):
        return f'<w:r><w:fldChar w:fldCharType="{field_type}"/></w:r>'

    code = "".join(f"<w:r><w:instrText>{text}</w:instrText></w:r>" for text in instructions)
    return f"{build_mark('begin')}{code}{build_mark('separate')}{{}}{build_mark('end')}"


@pytest.mark.parametrize(
    "template",
    [
        '<w:hyperlink xmlns:r="urn:r" r:id="link">{}</w:hyperlink>',
        f"<w:fldSimple w:instr='HYPERLINK \"{URL}\"'>{{}}</w:fldSimple>",
        build_field_xml(' HYPERLINK "https://example', '.org/f" \\o "Tip"'),
    ],
    ids=["element", "simple field", "complex field"],
)
def test_docx_records_links(template):
    link = template.format(build_run_xml("this ") + build_run_xml("form", "<w:b/>"))
    docx_file = build_docx_from_xml(
        f"<w:p>{build_run_xml('Fill in ')}{link}{build_run_xml(' to apply.')}</w:p>"
    )
    docx_file.part.rels.add_relationship(RELATIONSHIP_TYPE.HYPERLINK, URL, "link", is_external=True)
    assert format_markdown(read_docx_file(docx_file)) == EXPECTED


def test_odt_records_links():
    body = f'<text:p>Fill in <text:a xlink:href="{URL}">this form</text:a> to apply.</text:p>'
    assert format_markdown(read_body(body)) == EXPECTED


def test_slides_and_their_notes_record_links():
    presentation = pptx.Presentation()
    slide = add_slide(presentation, BLANK_LAYOUT)
    frames = slide.shapes.add_textbox(0, 0, 100, 100).text_frame, slide.notes_slide.notes_text_frame
    for number, frame in enumerate(frames):
        for text in ("Fill in ", "this form", " to apply."):
            run = frame.paragraphs[0].add_run()
            run.text = text
            run.hyperlink.address = f"{URL}{number}" if text == "this form" else None
    assert list_links(read_presentation(presentation)) == [
        ("this form", f"{URL}0"),
        ("this form", f"{URL}1"),
    ]


def test_equal_cells_of_a_workbook_keep_their_own_links():
    rows = [["Room", "Fee", "Form"], *([room, "£40", "Book"] for room in ("Hall", "Gym", "Yard"))]
    sheet = create_sheet(rows)
    sheet["C2"].hyperlink, sheet["C4"].hyperlink = f"{URL}/hall", f"{URL}/yard"
    assert format_markdown(read_sheet(sheet)).splitlines() == [
        "| Room | Fee | Form |",
        "| --- | --- | --- |",
        f"| Hall | £40 | [Book]({URL}/hall) |",
        "| Gym | £40 | Book |",
        f"| Yard | £40 | [Book]({URL}/yard) |",
    ]


def test_pdf_annotations_link_wrapped_lines_and_table_cells():
    label = "the long and detailed application form for residents " * 2 + "only"
    text = (
        f'You can apply here or <a href="{URL}">here</a>. Use <a href="{URL}2">{label}</a> today.'
    )
    cell = make_flowable_paragraph(f'<a href="{URL}3">Book</a> online')
    rows = [["Room", "Fee", "Form"], ["Hall", "40", cell], ["Gym", "15", "Book by phone"]]
    story = [
        make_flowable_paragraph(text),
        Table(rows, 120, style=[("GRID", (0, 0), (-1, -1), 1, "black")]),
    ]
    document = read_document(typeset_pdf(story), "a.pdf")
    assert list_links(document) == [("here", URL), (label, f"{URL}2"), ("Book", f"{URL}3")]
    assert f"apply here or [here]({URL}). Use" in format_markdown(document)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Q: Is it here? A: It is not here but [here](URL).", "It is not here but [here](URL)."),
        ("- [ ] Sign. Send [it](URL) in.", "Not ticked: Send [it](URL) in."),
        ("Go to [the desk. Ask](URL) there.", "[the desk.](URL) [Ask](URL) there."),
        ("Run [`make all`](URL) or `a_*b`.", "Run [`make all`](URL) or `a_*b`."),
        ("Write to [us](mailto:a@example.org).", "Write to [us](mailto:a@example.org)."),
        ("Use [it](ftp://example.org) or [that](tel:1).", "Use it or that."),
        (
            "Do it:\n\n3. Run:\n\n   ```\n   a\n    b\n   ```\n4. Stop.",
            "\n   a\n    b\n   ```\n4. Stop.",
        ),
    ],
)
def test_formatting_follows_the_words_through_assembly(source, expected):
    markdown = format_markdown(read_sample(source.replace("URL", URL), "a.md"))
    assert markdown.endswith(expected.replace("URL", URL))


def test_relative_links_need_the_document_url():
    source = "See [fees](../fees.md#top), [this]({{ site.url }}/a) and [that](javascript:go)."
    document = read_sample(source, "a.md")
    assert list_links(document) == []
    assert list_links(resolve_links(document, "https://example.org/a/b/page")) == [
        ("fees", "https://example.org/a/fees.md#top")
    ]


@pytest.mark.parametrize(
    ("target", "expected_path"),
    [
        ('<ri:page ri:content-title="A b"/>', "pages/viewpage.action?spaceKey=HR&title=A+b"),
        (
            '<ri:page ri:space-key="IT" ri:content-title="VPN"/>',
            "pages/viewpage.action?spaceKey=IT&title=VPN",
        ),
        ('<ri:attachment ri:filename="a b.pdf"/>', "download/attachments/7/a%20b.pdf"),
    ],
)
def test_confluence_references_resolve_on_the_site_of_the_page(target, expected_path):
    link = f"<ac:link>{target}<ac:link-body>this</ac:link-body></ac:link>"
    document = read_sample(f"<p>You can read {link} today.</p>", "a.xml")
    document = resolve_links(document, "https://example.org/wiki/spaces/HR/pages/7/Leave")
    assert list_links(document) == [("this", f"https://example.org/wiki/{expected_path}")]
