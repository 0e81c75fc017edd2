"""Build handbook.pdf from handbook.md: `python examples/build_handbook.py`."""

from pathlib import Path
from xml.sax.saxutils import escape

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, PageBreak, Paragraph, SimpleDocTemplate, Table
from reportlab.platypus.tableofcontents import TableOfContents

SOURCE_PATH = Path(__file__).with_name("handbook.md")
COMPANY = "Example Lantern Works"
MARGIN = 78  # The one-inch page margin plus the 6 points by which ReportLab pads its frame.
NAVY, GREY, TINT = HexColor("#1d3f5e"), HexColor("#666666"), HexColor("#e6edf4")

BODY_STYLE = ParagraphStyle("body", fontSize=10.5, leading=15, spaceAfter=7)
LIST_ITEM_STYLE = ParagraphStyle("item", BODY_STYLE, leftIndent=24, bulletIndent=8)
BOLD_STYLE = ParagraphStyle(
    "bold", BODY_STYLE, fontName="Helvetica-Bold", textColor=NAVY, keepWithNext=True
)
HEADING_STYLES = {
    "h1": ParagraphStyle("h1", BOLD_STYLE, fontSize=30, leading=36, spaceAfter=14),
    "h2": ParagraphStyle("h2", BOLD_STYLE, fontSize=17, leading=21, spaceBefore=20),
    "h3": ParagraphStyle("h3", BOLD_STYLE, fontSize=12.5, leading=16, spaceBefore=12, spaceAfter=4),
}
OUTLINE_LEVELS = {"h2": 0, "h3": 1}
CONTENTS_STYLES = [
    ParagraphStyle("section", BOLD_STYLE, leading=13),
    ParagraphStyle("subsection", BODY_STYLE, leading=12, leftIndent=16),
]


class HandbookTemplate(SimpleDocTemplate):  # type: ignore[misc]  # ReportLab has no annotations.
    def afterFlowable(self, flowable: Flowable) -> None:
        """Add each heading to the PDF outline and the table of contents."""
        if isinstance(flowable, Paragraph) and flowable.style.name in OUTLINE_LEVELS:
            level, text = OUTLINE_LEVELS[flowable.style.name], flowable.getPlainText()
            self.canv.bookmarkPage(text)
            self.canv.addOutlineEntry(text, text, level)
            self.notify("TOCEntry", (level, escape(text), self.page, text))


def draw_header_and_footer(canvas: Canvas, handbook: HandbookTemplate) -> None:
    width, height = A4
    canvas.setFont("Helvetica", 8.5)
    canvas.setFillColor(GREY)
    canvas.drawString(MARGIN, height - 44, f"{COMPANY} | {handbook.title}")
    canvas.drawCentredString(width / 2, 40, f"Page {handbook.page}")


def extract_text(node: SyntaxTreeNode) -> str:
    return " ".join(child.content for child in node.walk() if child.type == "text")


def build_table(node: SyntaxTreeNode) -> Table:
    rows = [
        [extract_text(cell) for cell in row.children] for row in node.walk() if row.type == "tr"
    ]
    style = [
        ("FONT", (0, 0), (-1, -1), BODY_STYLE.fontName, BODY_STYLE.fontSize),
        ("FONT", (0, 0), (-1, 0), BOLD_STYLE.fontName, BODY_STYLE.fontSize),
        ("BACKGROUND", (0, 0), (-1, 0), TINT),
        ("GRID", (0, 0), (-1, -1), 0.5, GREY),
    ]
    return Table(rows, colWidths=150, style=style, hAlign="LEFT", spaceAfter=12)


def build_flowables(node: SyntaxTreeNode) -> list[Flowable]:
    if node.type == "table":
        return [build_table(node)]
    if node.type in ("bullet_list", "ordered_list"):
        return [
            Paragraph(
                escape(extract_text(item)),
                LIST_ITEM_STYLE,
                bulletText=f"{item.info}." if item.info else "•",
            )
            for item in node.children
        ]
    return [Paragraph(escape(extract_text(node)), HEADING_STYLES.get(node.tag, BODY_STYLE))]


def main() -> None:
    blocks = SyntaxTreeNode(
        MarkdownIt().enable("table").parse(SOURCE_PATH.read_text("utf-8"))
    ).children
    first_section_index = [block.tag for block in blocks].index("h2")
    flowables = [
        *(
            flowable
            for block in blocks[:first_section_index]
            for flowable in build_flowables(block)
        ),
        Paragraph("Contents", ParagraphStyle("contents", HEADING_STYLES["h2"], keepWithNext=False)),
        TableOfContents(levelStyles=CONTENTS_STYLES, dotsMinLevel=0),
        PageBreak(),
        *(
            flowable
            for block in blocks[first_section_index:]
            for flowable in build_flowables(block)
        ),
    ]
    output_path = str(SOURCE_PATH.with_suffix(".pdf"))
    title = extract_text(blocks[0])
    handbook = HandbookTemplate(
        output_path, pagesize=A4, title=title, author=COMPANY, lang="en", invariant=True
    )
    handbook.multiBuild(
        flowables, onFirstPage=draw_header_and_footer, onLaterPages=draw_header_and_footer
    )


if __name__ == "__main__":
    main()
