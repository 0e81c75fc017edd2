from email.message import EmailMessage
from pathlib import Path

import pytest

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.read import read_document

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "misread"
EXPORT = (FIXTURE_DIRECTORY / "23-confluence-export.doc").read_bytes()
SENTENCE = "The café’s permit costs £4 a day."


def create_message(body, subject="Permits", **options):
    message = EmailMessage()
    message["To"], message["Subject"] = "staff@example.org", subject
    message.set_content(body, **options)
    return message


@pytest.mark.parametrize("name", ["export.doc", "export.mht", "export"])
def test_confluence_export_is_read_as_its_html(name):
    document = read_document(EXPORT, name)
    assert document.title == "Post room"
    assert document.text.split("\n\n")[2:] == [
        "Parcels handed in before 15:30 leave on the same day, and a next-day courier costs £9.50 "
        "for each item.",
        "Service: Standard; Weight limit: 2 kg",
        "Service: Courier; Weight limit: 20 kg",
    ]


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b"  \n"])
def test_line_ends_do_not_change_the_export(line_end):
    data = line_end.join(EXPORT.splitlines())
    assert read_document(data, "a.doc") == read_document(EXPORT, "a.doc")


def test_truncated_export_is_rejected():
    with pytest.raises(UnreadableDocument) as raised:
        read_document(EXPORT[:-200], "export.doc")
    assert raised.value.cause is ReadErrorCause.DAMAGED


def test_email_has_its_subject_as_title_and_its_body_once():
    document = read_document((FIXTURE_DIRECTORY / "24-email.eml").read_bytes(), "a.eml")
    assert document.title == "Car park resurfacing"
    assert document.text == (
        "The car park closes from 9 to 13 November for resurfacing. Staff can park at the leisure "
        "centre for £2 a day, which is paid back through expenses."
    )


@pytest.mark.parametrize("encoding", ["8bit", "base64", "quoted-printable"])
@pytest.mark.parametrize("charset", ["utf-8", "windows-1252"])
def test_email_is_decoded(charset, encoding):
    message = create_message(SENTENCE, "Fwd: Café permits", charset=charset, cte=encoding)
    document = read_document(message.as_bytes(), "a.eml")
    assert (document.title, document.text) == ("Café permits", SENTENCE)


def test_attachment_gives_a_warning_and_is_not_read():
    message = create_message(SENTENCE)
    message.add_attachment("The director earns a lot.", filename="pay.txt")
    document = read_document(message.as_bytes(), "a.eml")
    assert document.text == SENTENCE
    assert "“pay.txt”" in document.warnings[0]


@pytest.mark.parametrize(
    ("subtype", "quotation"),
    [
        ("plain", "\n\nOn Monday, Ann wrote:\n> It is free.\n"),
        ("plain", "\n\n-----Original Message-----\nIt is free.\n"),
        ("html", '<blockquote type="cite">It is free.</blockquote>'),
        ("html", '<div id="divRplyFwdMsg">From: Ann</div><p>It is free.</p>'),
    ],
)
def test_reply_is_read_without_the_message_that_it_quotes(subtype, quotation):
    message = create_message(SENTENCE + quotation, "RE: Permits", subtype=subtype)
    document = read_document(message.as_bytes(), "a.eml")
    assert document.text == SENTENCE
    assert "earlier messages" in document.warnings[0]


def test_a_web_archive_applies_its_saved_style_sheets():
    archive = EmailMessage()
    archive.set_content(
        '<link rel="stylesheet" href="https://example.org/site.css">'
        f"<p>{SENTENCE}</p><p class=old>It is free.</p><p class=thanks>Thank you</p>",
        subtype="html",
    )
    archive.add_related(
        ".old { text-decoration: line-through } .thanks { display: none }",
        subtype="css",
        headers=["Content-Location: https://example.org/site.css"],
    )
    assert read_document(archive.as_bytes(), "page.mhtml").text == SENTENCE
