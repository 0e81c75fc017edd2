import io
import zipfile

import odfdo

from pipeline.readers.read import read_document

STYLES = """
<style:style style:name="Bold" style:family="paragraph">
  <style:text-properties fo:font-weight="bold"/></style:style>
<style:style style:name="Struck" style:family="text">
  <style:text-properties style:text-line-through-style="solid"/></style:style>
<style:style style:name="Raised" style:family="text">
  <style:text-properties style:text-position="super 58%"/></style:style>
<text:list-style style:name="Steps">
  <text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="."/>
  <text:list-level-style-number text:level="2" style:num-format="a" style:num-suffix=")"/>
</text:list-style>
"""


def read_body(body):
    template, buffer = io.BytesIO(), io.BytesIO()
    odfdo.Document("text").save(template)
    with zipfile.ZipFile(template) as source, zipfile.ZipFile(buffer, "w") as archive:
        content = source.read("content.xml").decode()
        root_tag = content[: content.index(">", content.index("<office:document-content")) + 1]
        for name in set(source.namelist()) - {"content.xml"}:
            archive.writestr(name, source.read(name))
        archive.writestr(
            "content.xml",
            f"{root_tag}<office:automatic-styles>{STYLES}</office:automatic-styles><office:body>"
            f"<office:text>{body}</office:text></office:body></office:document-content>",
        )
    return read_document(buffer.getvalue(), "policy.odt")


def build_cell(text, attributes="", style=""):
    paragraph = f'<text:p text:style-name="{style}">{text}</text:p>'
    return f"<table:table-cell {attributes}>{paragraph}</table:table-cell>"


def build_item(text, sublist=""):
    return f"<text:list-item><text:p>{text}</text:p>{sublist}</text:list-item>"


def test_title_headings_and_footnotes_are_read():
    document = read_body(
        '<text:p text:style-name="Title">Allotment rules</text:p>'
        '<text:h text:outline-level="1">Rent</text:h>'
        "<text:p>Rent is<text:s/>due in May.<text:note><text:note-citation>1</text:note-citation>"
        "<text:note-body><text:p>It is paid by card.</text:p></text:note-body></text:note></text:p>"
    )
    assert document.text == "Allotment rules\n\nRent\n\nRent is due in May.\n\nIt is paid by card."
    assert (document.title, document.blocks[2].section) == ("Allotment rules", ("Rent",))


def test_deleted_hidden_and_struck_out_text_and_comments_are_left_out():
    document = read_body(
        "<text:tracked-changes><text:changed-region><text:deletion><text:p>Dogs are welcome."
        "</text:p></text:deletion></text:changed-region></text:tracked-changes>"
        '<text:section text:display="none"><text:p>This is hidden.</text:p></text:section>'
        '<text:p>A plot of 10 m<text:span text:style-name="Raised">2</text:span> costs '
        '<text:span text:style-name="Struck">£45 </text:span>'
        "<office:annotation><text:p>Too low?</text:p></office:annotation>£60.</text:p>"
    )
    assert document.text == "A plot of 10 m² costs £60."


def test_list_numbers_nest_and_continue():
    sublist = f"<text:list>{build_item('Use ink.')}</text:list>"
    document = read_body(
        f'<text:list text:style-name="Steps">{build_item("Sign the form.", sublist)}</text:list>'
        '<text:list text:style-name="Steps" text:continue-numbering="true">'
        f"{build_item('Hand it in.')}</text:list>"
    )
    assert document.text == "1. Sign the form.\n  a) Use ink.\n2. Hand it in."


def test_table_rows_name_their_columns_and_repeat_merged_cells():
    rows = [
        build_cell("Site", style="Bold") + build_cell("Warden", style="Bold"),
        build_cell("North", 'table:number-rows-spanned="2"') + build_cell("Ann"),
        "<table:covered-table-cell/>" + build_cell("Bo"),
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    document = read_body(f"<table:table>{body}</table:table>")
    assert document.text == "Site: North; Warden: Ann\n\nSite: North; Warden: Bo"


def test_large_pictures_and_objects_give_a_warning():
    frames = [("1cm", "image"), ("12cm", "image"), ("1cm", "object")]
    body = "".join(
        f'<draw:frame svg:width="{size}" svg:height="{size}"><draw:{tag}/></draw:frame>'
        for size, tag in frames
    )
    document = read_body(f"<text:h>Site plan</text:h><text:p>{body}</text:p>")
    assert document.warnings == ("Not read under “Site plan”: a picture, an embedded object.",)
