"""Converts a post's HTML or Markdown to lines of plain text.

Code keeps its backticks, so that redaction can distinguish it from prose.
"""

import html
import re
import textwrap
from collections.abc import Callable, Iterator

from lxml.html import HtmlElement

from connectors.forum_exports.export import MAX_POST_LENGTH, SKIP_OVERSIZED, ImportLog
from pipeline.document import BlockKind
from pipeline.readers.errors import UnreadableDocument
from pipeline.readers.html import extract_html_parts, parse_html
from pipeline.readers.normalization import normalize_characters, normalize_text
from pipeline.readers.parts import Part, Table

CODE_FENCE = "```"
FENCED_CODE = re.compile(r"```(?:[a-z+#]{1,12}\n(?!```))?(.*?)```", re.DOTALL)
HTML_TAG = re.compile(r"</(?:p|div|li|a|b|i|em|strong|span|code|pre|h\d)>|<br ?/?>|^\s*<p>", re.I)
CODE_SPAN = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
INLINE_STYLE_TAG = re.compile(r"<(b|i|em|strong|p|code)>(.*?)</\1>")
BULLET = re.compile(r"^[-*◦▪] ")
MARKDOWN_LINK = re.compile(r"!?\[([^\[\]\n]{1,200})\]\((https?://[^\s()]{1,2000})\)")
MARKDOWN_BOLD = re.compile(r"(?<![\w*])\*\*(\w[^*\n]{0,300})\*\*(?![\w*])")
# Scripts, deleted text, and Discourse's quotations, link previews, image sizes and polls.
NON_CONTENT_XPATH = (
    "//script | //style | //svg | //del | //s | //strike | //aside"
    " | //div[@class='meta' or @class='poll']"
)


def convert_html(source: str, import_log: ImportLog) -> str:
    """Convert HTML `source` to plain text.

    If `source` is too long or nested too deeply, record the skip in `import_log` and return "".
    """
    if len(source) <= MAX_POST_LENGTH:
        try:
            page = parse_html(f"<body>{source}")
            preprocess_html(page)
            return "\n".join(
                line for part in extract_html_parts(page) for line in format_part_lines(part)
            )
        except RecursionError, UnreadableDocument:
            pass
    import_log.skip_counts[SKIP_OVERSIZED] += 1
    return ""


def preprocess_html(page: HtmlElement) -> None:
    """Remove non-content elements, anonymize profile links and put backticks around inline code."""
    for element in page.xpath(NON_CONTENT_XPATH):
        element.tail = f" {element.get('data-onebox-src', '')}{element.tail or ''}"
        element.drop_tree()
    for element in list(page.iter("code", "a")):
        text, target = element.text_content(), element.get("href", "")
        if element.tag == "a" and re.search(r"/users/\d|^/u/", target) and "://" not in text:
            element.clear(keep_tail=True)
            element.text = "@someone"
        elif element.tag == "code" and text.strip() and not element.xpath("ancestor::pre"):
            element.clear(keep_tail=True)
            element.text = text if "`" in text else f"`{text}`"


def format_part_lines(part: Part | Table) -> Iterator[str]:
    if isinstance(part, Table):
        yield from (
            " | ".join(map(normalize_text, row.cells)) for row in part.rows if any(row.cells)
        )
    elif part.kind is BlockKind.CODE:
        yield from format_code_block(part.text)
    elif text := normalize_text(part.text):
        yield f"{part.marker} {text}".lstrip()


def format_code_block(code: str) -> list[str]:
    lines = [
        line.rstrip()
        for line in normalize_characters(code).splitlines()
        if line.strip() != CODE_FENCE
    ]
    code = textwrap.dedent("\n".join(lines)).strip("\n")
    return [CODE_FENCE, code, CODE_FENCE] if code else []


def convert_plain_text(
    source: str, import_log: ImportLog, strip_markup: Callable[[str], str]
) -> str:
    """Convert `source`, applying `strip_markup` to each line outside a code block."""
    if len(source) > MAX_POST_LENGTH:
        import_log.skip_counts[SKIP_OVERSIZED] += 1
        return ""
    lines: list[str] = []
    for index, segment in enumerate(FENCED_CODE.split(source.replace("\r\n", "\n"))):
        if index % 2:
            lines += format_code_block(segment)
        else:
            segment = segment.replace(CODE_FENCE, "")
            lines += (
                BULLET.sub("• ", normalize_text(strip_markup(line)))
                for line in segment.splitlines()
            )
    return "\n".join(filter(None, lines))


def convert_markup(source: str, import_log: ImportLog) -> str:
    """Convert `source` as HTML if it has HTML tags, and otherwise as Markdown."""
    if HTML_TAG.search(CODE_SPAN.sub("", source[:MAX_POST_LENGTH])):
        return convert_html(source, import_log)
    return convert_plain_text(source, import_log, strip_markdown)


def strip_markdown(line: str) -> str:
    line = MARKDOWN_BOLD.sub(r"\1", MARKDOWN_LINK.sub(r"\1 (\2)", line))
    # html.unescape alone would also decode "&copy" in the URL parameter "&copy=1".
    return re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), line)


def clean_title(source: str) -> str:
    return normalize_text(strip_markdown(INLINE_STYLE_TAG.sub(r"\2", source[:1000])))
