from lxml import html

from pipeline.document import Document
from pipeline.exporters.mining_report import render_report_page
from pipeline.faq import Citation, Faq, FaqSet
from pipeline.mining.types import (
    MaintainerReport,
    MiningResult,
    QuestionSummary,
    SignalWeight,
    TopicSummary,
)

MARKUP = '"></title></svg><img src=x onerror=alert(1)>'
JAVASCRIPT_URL = "javascript:alert(1)"


def render_report_to_dom(report, *faqs):
    faq_set = FaqSet(Document(MARKUP, "", (), None), faqs, ())
    return html.fromstring(render_report_page(MiningResult(faq_set, {1: ("7",)}, report)))


def test_forum_text_is_escaped_and_every_link_has_a_target():
    questions = (QuestionSummary(MARKUP, "7", JAVASCRIPT_URL, MARKUP, 2, 9, None, 1),)
    topics = (
        TopicSummary(MARKUP, 9, 1, (4, 5), (1,)),
        *(TopicSummary(name, 1, 0, (0, 1), ()) for name in "abcdefg"),
    )
    signals, periods = (SignalWeight("views", 0.7), SignalWeight("code", -0.3)), ("2024", "2025")
    report = MaintainerReport(
        16, 16, 15, questions, questions, questions, periods, topics, signals, (), 0
    )
    citations = (Citation(MARKUP, 0, len(MARKUP), None, "", url=JAVASCRIPT_URL),)
    page = render_report_to_dom(
        report, Faq(1, MARKUP, MARKUP, "", 1, "", "", None, "forum", citations, None, MARKUP)
    )

    assert not page.xpath("//img | //script") and MARKUP in page.findtext(".//h1")
    targets = {page.get_element_by_id(link.removeprefix("#")) for link in page.xpath("//@href")}
    assert len(targets) == len(topics) + 1
    assert sum(map(int, page.xpath("//svg[@role='img']/rect/@height"))) == 16
    assert sum(map(int, page.xpath("//td/text()"))) == 16


def test_report_renders_for_forum_without_questions():
    page = render_report_to_dom(MaintainerReport(3, 0, 0, (), (), (), (), (), (), (), 0))
    assert "Of 3 threads, 0 asked a question" in page.text_content()
