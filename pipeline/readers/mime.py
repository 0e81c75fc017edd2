"""Reads MIME files: email messages (EML) and web page archives (MHTML)."""

import email.policy
import re
from collections.abc import Iterator
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage, MIMEPart
from email.parser import BytesParser
from typing import Any

import lxml.html

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.html import parse_html, read_html
from pipeline.readers.normalization import decode_text
from pipeline.readers.parts import Content, Part, Table, quote_excerpt
from pipeline.readers.text import read_plain_text

MAX_MIME_PARTS = 2_000
MAX_HEADER_LENGTH = 4_000  # `email.policy.default` parses some headers in quadratic time
MAX_LISTED_ATTACHMENTS = 10

_BODY_TYPES = ("text/html", "text/plain")  # in order of preference
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
# Mail programs declare these charsets for text that is really UTF-8 or Windows-1252.
_UNRELIABLE_CHARSETS = ("us-ascii", "iso-8859-1", "unicode")
# Trailing blanks, which would hide the end of the headers or a quoted-printable soft line break.
_TRANSPORT_PADDING = re.compile(rb"(?<=[=\n])[ \t]++(?=\r?\n)")
_SUBJECT_PREFIX = re.compile(r"(?:(?:re|fwd?) ?: ?)*", re.IGNORECASE)
_QUOTED_LINES = re.compile(r"(?:^.*:\n\n?)?(?:^>.*\n?)+", re.MULTILINE)  # with their attribution
_QUOTED_MESSAGE = re.compile(r"^(?:-+ ?Original Message ?-+$|From: .*\n(?:Sent|Date): )", re.M)
_QUOTED_ELEMENTS = (
    "//blockquote[@type='cite'] | //*[contains(@class, 'gmail_quote')"
    " or contains(@class, 'yahoo_quoted') or contains(@class, 'moz-cite-prefix')]"
)
# Outlook does not wrap the quoted message, so it is everything from its header block onwards.
_OUTLOOK_QUOTE_START = (
    "(//*[@id='divRplyFwdMsg']"
    " | //div[contains(@style, 'border-top')][starts-with(normalize-space(), 'From:')])[1]"
)


class _BoundedHeaderPolicy(email.policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        return super().header_fetch_parse(name, value[:MAX_HEADER_LENGTH])


def read_mhtml(data: bytes) -> Content:
    """Read the root page of the MHTML archive `data`."""
    archive = _parse_message(data)
    page = archive.get_body(("html",))
    if page is None:
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED, "is a web archive without a page. Save or export it again."
        )
    css_by_url = {
        _get_location(entity): _decode_body(entity)
        for entity in archive.walk()
        if entity.get_content_type() == "text/css"
    }
    return read_html(_decode_body(page), _get_location(page), css_by_url)


def _get_location(entity: MIMEPart) -> str:
    return "".join(str(entity.get("Content-Location", "")).split())


def read_email(data: bytes) -> Content:
    """Read the body of a message once, with its subject as the title.

    A reply is read without the messages that it quotes, because it may correct them.
    """
    message = _parse_message(data)
    if message.get_content_type() in _ENCRYPTED_TYPES:
        raise UnreadableDocument(
            ReadErrorCause.PASSWORD, "is an encrypted or sealed email. Open it and print it to PDF."
        )
    subject = " ".join(str(message.get("Subject", "")).split())
    is_reply = subject.lower().startswith(("re:", "re :"))
    parts: list[Part | Table] = []
    attachment_names: list[str] = []
    has_quotation = False
    for entity in _iter_displayed_entities(message):
        if not _is_body(entity):
            attachment_names.append(entity.get_filename() or entity.get_content_type())
            continue
        is_html = entity.get_content_subtype() == "html"
        source = _decode_body(entity)
        remove_quotations = _remove_html_quotations if is_html else _remove_text_quotations
        own_source = remove_quotations(source) if is_reply else source
        has_quotation |= own_source != source
        parts += (read_html if is_html else read_plain_text)(own_source).parts
    warnings = ["The earlier messages that this reply quotes were not read."] * has_quotation
    if attachment_names:
        names = ", ".join(map(quote_excerpt, attachment_names[:MAX_LISTED_ATTACHMENTS]))
        warnings.append(f"Attachments were not read: {names}. Add each one as a document.")
    return Content(tuple(parts), _SUBJECT_PREFIX.sub("", subject, 1), warnings=tuple(warnings))


def _parse_message(data: bytes) -> EmailMessage:
    if len(re.findall(rb"(?im)^content-type:", data)) > MAX_MIME_PARTS:
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"has more than {MAX_MIME_PARTS:,} MIME parts. Save it as HTML or PDF.",
        )
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", errors="replace").encode()
    data = _TRANSPORT_PADDING.sub(b"", data if b"\n" in data else data.replace(b"\r", b"\n"))
    parser = BytesParser(EmailMessage, policy=_BoundedHeaderPolicy())
    message = parser.parsebytes(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    assert isinstance(message, EmailMessage)
    if message.get_content_maintype() == "multipart" and (
        not message.is_multipart()
        or any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects)
    ):
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED, "is cut short or damaged. Save or export it again."
        )
    return message


def _iter_displayed_entities(entity: EmailMessage) -> Iterator[EmailMessage]:
    """Yield the bodies and attachments of `entity`, with one of each set of alternatives."""
    if entity.get_content_maintype() != "multipart":
        yield entity
        return
    subtype = entity.get_content_subtype()
    children = [child for child in entity.iter_parts() if isinstance(child, EmailMessage)]
    if subtype == "alternative":
        candidates = [
            child
            for child in children
            if child.is_multipart() or child.get_content_type() in _BODY_TYPES
        ]
        children = candidates[-1:]  # RFC 2046 orders the alternatives by increasing fidelity
    elif subtype in ("related", "signed"):
        children = children[:1]  # the others are inline pictures, or the signature
    for child in children:
        yield from _iter_displayed_entities(child)


def _is_body(entity: EmailMessage) -> bool:
    return entity.get_content_type() in _BODY_TYPES and not entity.is_attachment()


def _decode_body(entity: MIMEPart) -> str:
    payload = entity.get_payload(decode=True)
    if not payload or not isinstance(payload, bytes):
        return ""
    charset = entity.get_content_charset("us-ascii")
    try:
        text = decode_text(payload) if charset in _UNRELIABLE_CHARSETS else payload.decode(charset)
    except LookupError, ValueError:
        text = decode_text(payload)
    text = text.replace("\r\n", "\n")
    if str(entity.get_param("format", "")).lower() == "flowed":
        # RFC 3676: a line that ends with a space continues on the next line.
        separator = "" if str(entity.get_param("delsp", "")).lower() == "yes" else " "
        text = re.sub(r"(?<!^--) \n(?:>+ ?)?(?=.)", separator, text, flags=re.MULTILINE)
    return text


def _remove_text_quotations(text: str) -> str:
    return _QUOTED_LINES.sub("\n", _QUOTED_MESSAGE.split(text, maxsplit=1)[0])


def _remove_html_quotations(source: str) -> str:
    page = parse_html(source)
    quotations = page.xpath(
        f"{_QUOTED_ELEMENTS} | {_OUTLOOK_QUOTE_START} | {_OUTLOOK_QUOTE_START}/following::*"
    )
    for element in quotations:
        if element.getparent() is not None:
            element.drop_tree()
    return str(lxml.html.tostring(page, encoding="unicode")) if quotations else source
