import io
from pathlib import Path

import pptx
import pytest
from lxml import etree
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.enum.shapes import MSO_CONNECTOR
from pptx.oxml.ns import qn
from pptx.util import Inches

from pipeline.document import BlockKind
from pipeline.readers.read import read_document

FIXTURE_PATH = Path(__file__).parents[2] / "fixtures" / "misread" / "16-slides.pptx"
CONTENT_LAYOUT, COMPARISON_LAYOUT, BLANK_LAYOUT = 1, 4, 6


@pytest.fixture
def presentation():
    return pptx.Presentation()


def add_slide(presentation, layout_index):
    return presentation.slides.add_slide(presentation.slide_layouts[layout_index])


def add_text_box(slide, text, left, top, width=4):
    shape = slide.shapes.add_textbox(*map(Inches, (left, top, width, 0.5)))
    shape.text_frame.text = text
    return shape


def read_presentation(presentation):
    buffer = io.BytesIO()
    presentation.save(buffer)
    return read_document(buffer.getvalue(), "deck.pptx")


def test_slides_have_headings_bullets_notes_and_tables_but_no_hidden_slide():
    document = read_document(FIXTURE_PATH.read_bytes(), FIXTURE_PATH.name)
    (note,) = [block for block in document.blocks if "£10" in block.sentences[0].text]
    assert note.section and note.kind is BlockKind.PARAGRAPH
    assert any(block.kind is BlockKind.LIST_ITEM for block in document.blocks)
    assert "Fire safety; Length: 45 minutes; Due by: Day 2" in document.text
    assert "park" not in document.text.lower()
    assert (document.pages, document.warnings) == (None, ())


def test_columns_are_read_one_after_the_other(presentation):
    slide = add_slide(presentation, COMPARISON_LAYOUT)
    texts = ["Travel", "Allowed", "Trains", "Not allowed", "Taxis"]
    for placeholder, text in zip(slide.placeholders, texts, strict=True):
        placeholder.text = text
    assert read_presentation(presentation).text.replace("• ", "").split("\n\n") == texts


def test_text_boxes_are_read_by_position_with_each_label_before_its_value(presentation):
    slide = add_slide(presentation, BLANK_LAYOUT)
    add_text_box(slide, "The desk opens at ten.", 3, 3)
    add_text_box(slide, "The desk opens at nine.", 3, 2)
    add_text_box(slide, "Saturday", 1, 3, width=1.5)
    add_text_box(slide, "Friday", 1, 2, width=1.5)
    add_text_box(slide, "Opening hours", 1, 0.5, width=8)
    document = read_presentation(presentation)
    assert document.title == "Opening hours"
    assert document.text.split("\n\n")[1:4] == ["Friday", "The desk opens at nine.", "Saturday"]


def test_hidden_off_slide_and_struck_out_text_is_left_out(presentation):
    slide = add_slide(presentation, BLANK_LAYOUT)
    add_text_box(slide, "This is off the slide.", 12, 1)
    add_text_box(slide, "This is hidden.", 1, 1).element.find("*/{*}cNvPr").set("hidden", "1")
    paragraph = add_text_box(slide, "A pass costs ", 1, 2).text_frame.paragraphs[0]
    for text, strike in (("£8", "sngStrike"), ("£9.", "noStrike")):
        run = paragraph.add_run()
        run.text = text
        run.font._element.set("strike", strike)
    assert read_presentation(presentation).text == "A pass costs £9."


def test_automatic_numbers_are_kept(presentation):
    frame = add_slide(presentation, CONTENT_LAYOUT).placeholders[1].text_frame
    frame.text = "Sign the form.\nHand it in."
    for paragraph in frame.paragraphs:
        properties = paragraph._p.get_or_add_pPr()
        tag = etree.QName(etree.QName(properties).namespace, "buAutoNum")
        etree.SubElement(properties, tag, type="arabicPeriod", startAt="3")
    assert read_presentation(presentation).text == "3. Sign the form.\n4. Hand it in."


def test_large_pictures_and_charts_give_a_warning_with_their_slide(presentation):
    image = io.BytesIO()
    Image.new("RGB", (4, 4)).save(image, "PNG")
    add_slide(presentation, BLANK_LAYOUT).shapes.add_picture(image, 0, 0, Inches(0.5))
    shapes = add_slide(presentation, BLANK_LAYOUT).shapes
    shapes.add_picture(image, 0, 0, Inches(4))
    data = CategoryChartData()
    data.categories = ["May"]
    data.add_series("Sales", [1])
    shapes.add_chart(XL_CHART_TYPE.PIE, Inches(5), 0, Inches(4), Inches(4), data)
    (warning,) = read_presentation(presentation).warnings
    assert "picture on slide 2" in warning and "chart on slide 2" in warning
    assert "slide 1" not in warning


def test_a_flowchart_gives_a_warning_and_its_labels_are_boilerplate(presentation):
    slide = add_slide(presentation, CONTENT_LAYOUT)
    slide.shapes.title.text = "Refunds"
    slide.placeholders[1].text = "Follow the chart."
    for index, label in enumerate(["Is it unopened?", "Refund it.", "Refuse it."]):
        add_text_box(slide, label, 1, 4 + index)
        arrow = slide.shapes.add_connector(MSO_CONNECTOR.STRAIGHT, 0, 0, Inches(1), Inches(1))
        etree.SubElement(arrow.line._get_or_add_ln(), qn("a:tailEnd"), type="triangle")
    document = read_presentation(presentation)
    body_blocks = [block for block in document.blocks if not block.is_boilerplate]
    assert [block.sentences[0].text for block in body_blocks] == ["Refunds", "Follow the chart."]
    assert document.warnings == ("Not read under “Refunds”: a diagram on slide 1.",)
