import pytest

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from tests.pipeline.readers.builders import format_outline, read_sample


def build_macro(name, body="", **parameters):
    parameters_xml = "".join(
        f'<ac:parameter ac:name="{key}">{value}</ac:parameter>' for key, value in parameters.items()
    )
    return f'<ac:structured-macro ac:name="{name}">{parameters_xml}{body}</ac:structured-macro>'


def build_rich_text_body(body):
    return f"<ac:rich-text-body>{body}</ac:rich-text-body>"


def read_storage_outline(source):
    return format_outline(read_sample(source, "page.xml"))


@pytest.mark.parametrize("name", ["page.xml", "page.html"])
def test_link_labels_and_code_are_extracted_without_markup(name):
    code = "<ac:plain-text-body><![CDATA[if a < b &nbsp; <p>]]]]><![CDATA[x]]></ac:plain-text-body>"
    link = '<ac:link><ri:page ri:space-key="HR" ri:content-title="Leave &amp; pay" /></ac:link>'
    source = f"<p>Read {link} first.</p>{build_macro('code', code, collapse='true', language='sh')}"
    assert format_outline(read_sample(source, name)) == [
        "Read Leave & pay first.",
        "` if a < b &nbsp; <p>]]x",
    ]


EXPECTED_TEXT_BY_MARKUP = {
    "<ac:link><ri:page ri:content-title='A'/><ac:plain-text-link-body><![CDATA[the <form>]]>"
    "</ac:plain-text-link-body></ac:link>": "the <form>",
    "<ac:link><ri:page ri:content-title='A'/><ac:link-body>the <b>form</b></ac:link-body>"
    "</ac:link>": "the form",
    "<ac:link><ri:attachment ri:filename='form.pdf'><ri:page ri:content-title='A'/>"
    "</ri:attachment></ac:link>": "form.pdf",
    "<ac:link><ri:user ri:account-id='5b10'/></ac:link>": "@user",
    "<time datetime='2027-03-01' />": "1 March 2027",
    "<time datetime='soon' />": "soon",
    build_macro("status", colour="Green", title="APPROVED"): "APPROVED",
    build_macro("jira", server="Jira", key="OPS-12"): "OPS-12",
    "caf&eacute;&nbsp;&#8211; R&D &lt;b&gt; &unknown;": "café – R&D <b> &unknown;",
    "<ac:inline-comment-marker ac:ref='1'>this</ac:inline-comment-marker>": "this",
    "<span style='text-decoration: line-through;'>30</span>45": "45",
    "this<ac:emoticon ac:name='smile'/><ac:placeholder>Type here</ac:placeholder>": "this",
}


@pytest.mark.parametrize("markup", EXPECTED_TEXT_BY_MARKUP)
def test_inline_markup_is_converted_to_its_visible_text(markup):
    assert read_storage_outline(f"<p>We use {markup} here.</p>") == [
        f"We use {EXPECTED_TEXT_BY_MARKUP[markup]} here."
    ]


def test_expand_macro_title_is_the_section_of_its_body_only():
    note = build_macro("note", build_rich_text_body("<p>Keep the receipt.</p>"), title="Take care")
    expand = build_macro(
        "expand", build_rich_text_body(f"<p>Use the form.</p>{note}"), title="How do I claim?"
    )
    document = read_sample(f"<h1>Pay</h1><h2>Claims</h2>{expand}<p>Ask finance.</p>", "page.xml")
    sections = {
        document.text[block.start : block.end]: block.section[-1:] for block in document.blocks
    }
    assert sections["Use the form."] == sections["Keep the receipt."] == ("How do I claim?",)
    assert sections["Ask finance."] == ("Claims",)


def test_layouts_tasks_and_tables_keep_their_structure():
    task = "<ac:task><ac:task-id>7</ac:task-id><ac:task-status>incomplete</ac:task-status>"
    task += "<ac:task-body>Sign the form.</ac:task-body></ac:task>"
    table = "<table><tbody><tr><th><p>Plan</p></th><th><p>Backups</p></th></tr>"
    table += "<tr><td><p>Gold</p></td><td><p><ac:emoticon ac:name='tick'/></p></td></tr>"
    cells = (f"<ac:task-list>{task}</ac:task-list>", f"{table}</tbody></table>")
    cells_xml = "".join(f"<ac:layout-cell>{cell}</ac:layout-cell>" for cell in cells)
    source = f"<ac:layout><ac:layout-section>{cells_xml}</ac:layout-section></ac:layout>"
    assert read_storage_outline(source) == [
        "• Not ticked: Sign the form.",
        "| Plan: Gold; Backups: tick",
    ]


def test_adf_panel_is_read_once_and_hidden_macros_are_skipped():
    panel = "<ac:adf-extension><ac:adf-node type='panel'><ac:adf-attribute key='panel-type'>note"
    panel += "</ac:adf-attribute><ac:adf-content><p>Ask first.</p></ac:adf-content></ac:adf-node>"
    panel += "<ac:adf-fallback><div><p>Ask first.</p></div></ac:adf-fallback></ac:adf-extension>"
    hidden = build_macro("excerpt", build_rich_text_body("<p>Not shown.</p>"), hidden="true")
    include = build_macro("include", page="<ac:link><ri:page ri:content-title='Other'/></ac:link>")
    document = read_sample(build_macro("toc", maxLevel="2") + panel + hidden + include, "page.xml")
    assert document.text == "Ask first."
    assert "includes from other pages" in document.warnings[0]


def test_declared_entities_are_neither_fetched_nor_expanded(tmp_path):
    (file := tmp_path / "other.txt").write_text("outside")
    entities = f'<!ENTITY a "inside"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "{file.as_uri()}">'
    page = '<ac:confluence xmlns="urn:c" xmlns:ac="urn:a"><p>Keep &b; and &c;.</p></ac:confluence>'
    source = f'<?xml version="1.0"?>\n<!DOCTYPE ac:confluence SYSTEM "c.dtd" [{entities}]>\n{page}'
    assert read_storage_outline(source) == ["Keep &b; and &c;."]


UNREADABLE_PAGES = {
    "cut": ("<p>One.</p>\n<p>Two is cut", ReadErrorCause.DAMAGED, "line 2"),
    "feed": ("<rss><item>News</item></rss>", ReadErrorCause.UNSUPPORTED, "storage format"),
    "deep": ("<div>" * 3000 + "</div>" * 3000, ReadErrorCause.TOO_LARGE, "nested"),
    "long": (f"<p>{'word ' * 500_001}</p>", ReadErrorCause.TOO_LARGE, "500,000 words"),
}


@pytest.mark.parametrize("name", UNREADABLE_PAGES)
def test_unreadable_page_is_rejected_with_its_cause(name):
    source, cause, message = UNREADABLE_PAGES[name]
    with pytest.raises(UnreadableDocument, match=message) as raised:
        read_sample(source, "page.xml")
    assert raised.value.cause is cause
