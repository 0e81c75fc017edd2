"""Builders for test PDF files."""

import io

import pypdf
import pypdfium2
from pypdf.generic import DecodedStreamObject, NameObject
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, Frame, PageTemplate, Paragraph

pdfmetrics.registerFont(TTFont("Vera", "Vera.ttf"))

BOLD_FONT = "Helvetica-Bold"
LEAVE_TEXT = (
    "Staff may carry over up to five days of annual leave into the next calendar year, provided "
    "that their manager agrees in writing before the end of November."
)
TRAVEL_TEXT = (
    "Travel must be booked through the agency at least two weeks ahead, and the cheapest fare "
    "that meets the needs of the trip is the one that the company will pay for."
)
PARKING_TEXT = (
    "Parking permits cost forty dollars a month and are renewed on the first of March, unless "
    "the holder returns the permit to the front desk before that day."
)


class PdfBuilder:
    """Draws text at explicit positions. `y` is the next baseline, in points from the page top."""

    def __init__(self, size=(612, 792), title=""):
        self.buffer = io.BytesIO()
        self.canvas = Canvas(self.buffer, pagesize=size, invariant=True)
        self.canvas.setTitle(title)
        self.height = size[1]
        self.y = 100

    def draw_string(self, text, x, y, size=11, font="Helvetica"):
        self.canvas.setFont(font, size)
        self.canvas.drawString(x, self.height - y, text)
        return self

    def add_lines(self, *lines, x=72, size=11, font="Helvetica", space_after=10):
        for line in lines:
            self.draw_string(line, x, self.y, size, font)
            self.y += 1.25 * size
        self.y += space_after
        return self

    def add_paragraph(self, text, x=72, width=468, size=11, font="Helvetica", space_after=10):
        wrapped_lines = simpleSplit(text, font, size, width)
        return self.add_lines(*wrapped_lines, x=x, size=size, font=font, space_after=space_after)

    def add_heading(self, text, size=15, **options):
        return self.add_paragraph(text, size=size, font=BOLD_FONT, **options)

    def add_item(self, marker, text, x=72, marker_font="Helvetica"):
        self.draw_string(marker, x, self.y, font=marker_font)
        return self.add_paragraph(text, x=x + 24, width=516 - x, space_after=3)

    def add_row(self, cells, xs, font="Helvetica", space_after=0):
        top = bottom = self.y
        for cell, x, right in zip(cells, xs, [*xs[1:], 560], strict=True):
            self.y = top
            bottom = max(
                bottom,
                self.add_paragraph(cell, x, right - x - 20, font=font, space_after=space_after).y,
            )
        return self.move_to(bottom)

    def move_to(self, y):
        self.y = y
        return self

    def start_page(self):
        self.canvas.showPage()
        return self.move_to(100)

    def build(self):
        self.canvas.save()
        return self.buffer.getvalue()


def make_flowable_paragraph(text, **style):
    return Paragraph(text, ParagraphStyle("body", **{"spaceAfter": 8, "leading": 13, **style}))


def typeset_pdf(story, column_count=1, size=(612, 792)):
    """Return a PDF with the ReportLab flowables in `story` laid out in `column_count` columns."""
    buffer = io.BytesIO()
    width = (size[0] - 120) / column_count
    frames = [Frame(60 + index * width, 60, width, size[1] - 120) for index in range(column_count)]
    template = PageTemplate(frames=frames)
    BaseDocTemplate(buffer, pagesize=size, pageTemplates=[template]).build(story)
    return buffer.getvalue()


def serialize_pdf(writer):
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()


def open_pdf_writer(data):
    return pypdf.PdfWriter(clone_from=io.BytesIO(data))


def concatenate_pdfs(*files):
    writer = pypdf.PdfWriter()
    for data in files:
        writer.append(io.BytesIO(data))
    return serialize_pdf(writer)


def encrypt_pdf(data, user_password):
    writer = open_pdf_writer(data)
    writer.encrypt(user_password, "the owner's", algorithm="AES-256")
    return serialize_pdf(writer)


def render_first_page(data, dpi=200):
    return pypdfium2.PdfDocument(data)[0].render(scale=dpi / 72, grayscale=True).to_pil()


def create_image_page(image, dpi=200):
    size = [side * 72 / dpi for side in image.size]
    builder = PdfBuilder(size)
    builder.canvas.drawImage(ImageReader(image), 0, 0, *size)
    return builder


def simulate_scan(data, rotation=0):
    """Return the first page as an image-only PDF, rotated anticlockwise by `rotation` degrees."""
    return create_image_page(
        render_first_page(data).rotate(rotation, 3, expand=True, fillcolor=255)
    ).build()


def corrupt_unicode_map(data, shift):
    """Offset the ToUnicode map by `shift`, so that text renders correctly but extracts garbled."""
    writer = open_pdf_writer(data)
    pairs = "".join(f"<{code:02X}> <{code + shift:04X}>\n" for code in range(33, 127))
    for font in writer.pages[0]["/Resources"]["/Font"].values():
        if "/ToUnicode" in font.get_object():
            stream = DecodedStreamObject()
            stream.set_data(
                "begincmap 1 begincodespacerange <00> <FF> endcodespacerange\n"
                f"94 beginbfchar\n{pairs}endbfchar endcmap".encode()
            )
            font.get_object()[NameObject("/ToUnicode")] = writer._add_object(stream)
    return serialize_pdf(writer)
