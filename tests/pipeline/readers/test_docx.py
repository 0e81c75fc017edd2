import io

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from pipeline.readers.read import read_document
from tests.pipeline.readers.builders import format_outline


def read_docx_file(docx_file, name="policy.docx"):
    buffer = io.BytesIO()
    docx_file.save(buffer)
    return read_document(buffer.getvalue(), name)


def build_docx_from_xml(body):
    docx_file = docx.Document()
    for element in list(parse_xml(f"<w:body {nsdecls('w')}>{body}</w:body>")):
        docx_file.element.body.sectPr.addprevious(element)
    return docx_file


def build_run_xml(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def add_table(docx_file, *rows):
    table = docx_file.add_table(len(rows), len(rows[0]))
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table


def test_table_values_are_labelled_with_their_column_names():
    docx_file = docx.Document()
    add_table(
        docx_file, ("Service", "Leave days"), ("Under 2 years", "20"), ("2 years or more", "25")
    )
    assert (
        format_outline(read_docx_file(docx_file))[1] == "| Service: 2 years or more; Leave days: 25"
    )


def test_merged_cells_are_repeated_in_every_row():
    docx_file = docx.Document()
    table = add_table(docx_file, ("Site", "Day", "Opens"), ("Leeds", "Mon", "9"), ("", "Tue", "10"))
    table.cell(1, 0).merge(table.cell(2, 0))
    assert format_outline(read_docx_file(docx_file))[1] == "| Site: Leeds; Day: Tue; Opens: 10"


def test_styles_determine_the_title_and_sections():
    docx_file = docx.Document()
    for level, text in enumerate(["Handbook", "Leave", "Sick days"]):
        docx_file.add_heading(text, level)
    docx_file.add_paragraph("Call by nine.")
    document = read_docx_file(docx_file, "download")
    assert document.title == "Handbook"
    assert document.blocks[-1].section == ("Leave", "Sick days")


def test_uppercase_and_bold_lines_are_headings_in_an_unstyled_file():
    docx_file = docx.Document()
    docx_file.add_paragraph("Read all of this.")
    docx_file.add_paragraph("LEAVE")
    docx_file.add_paragraph().add_run("Sick days").bold = True
    docx_file.add_paragraph("Call by nine.")
    assert read_docx_file(docx_file).blocks[-1].section == ("LEAVE", "Sick days")


def test_lists_are_numbered_and_nested_as_word_shows_them():
    docx_file = docx.Document()
    docx_file.add_paragraph("Sign", "List Number")
    docx_file.add_paragraph("in ink", "List Bullet 2")
    docx_file.add_paragraph("Post", "List Number")
    docx_file.add_paragraph("Then:")
    docx_file.add_paragraph("•\tWait")
    assert format_outline(read_docx_file(docx_file)) == [
        "1. Sign",
        "  • in ink",
        "2. Post",
        "Then:",
        "• Wait",
    ]


def test_deletions_hidden_text_comments_headers_and_footers_are_skipped():
    docx_file = build_docx_from_xml(
        f"<w:p>{build_run_xml('You get ')}"
        f"<w:del>{build_run_xml('20')}</w:del><w:ins>{build_run_xml('25')}</w:ins>"
        f"{build_run_xml(' secret', '<w:vanish/>')}{build_run_xml(' days.')}</w:p>"
    )
    docx_file.add_comment(docx_file.paragraphs[0].runs[0], "Is this right?")
    docx_file.sections[0].header.paragraphs[0].text = "Internal"
    docx_file.sections[0].footer.paragraphs[0].text = "Page 1"
    assert read_docx_file(docx_file).text == "You get 25 days."


def test_content_controls_and_text_boxes_are_read_once():
    box_paragraph = f"<w:p>{build_run_xml('Mind the step.')}</w:p>"
    box = f"<w:pict><w:txbxContent>{box_paragraph}</w:txbxContent></w:pict>"
    control_paragraph = f"<w:p>{build_run_xml('Doors open at nine.')}</w:p>"
    docx_file = build_docx_from_xml(
        f"<w:sdt><w:sdtContent>{control_paragraph}</w:sdtContent></w:sdt>"
        '<w:p><w:r><mc:AlternateContent xmlns:mc="http://schemas.openxmlformats.org/'
        f'markup-compatibility/2006"><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>'
        "</mc:AlternateContent></w:r></w:p>"
    )
    assert format_outline(read_docx_file(docx_file)) == ["Doors open at nine.", "Mind the step."]


def test_toc_field_is_boilerplate():
    build_field = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    docx_file = build_docx_from_xml(
        f"<w:p>{build_field('begin')}<w:r><w:instrText> TOC </w:instrText></w:r>"
        f"{build_field('separate')}{build_run_xml('Leave')}</w:p>"
        f"<w:p>{build_run_xml('Pay')}</w:p>"
        f"<w:p>{build_field('end')}{build_run_xml('Ask first.')}</w:p>"
    )
    assert format_outline(read_docx_file(docx_file)) == ["~Leave", "~Pay", "Ask first."]
