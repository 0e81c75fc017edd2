"""Output formats. Each exporter takes `(file name, FaqSet)` pairs and yields chunks of text.

Text, Markdown and HTML nest child entries under their parents. JSON and CSV keep rank order.
"""

from collections.abc import Callable, Iterable, Iterator

from pipeline.exporters.html import export_html
from pipeline.exporters.markdown import export_markdown
from pipeline.exporters.tabular import export_csv, export_json
from pipeline.exporters.text import export_text
from pipeline.faq import NamedFaqSet

EXPORTERS: dict[str, Callable[[Iterable[NamedFaqSet]], Iterator[str]]] = {
    "text": export_text,
    "json": export_json,
    "markdown": export_markdown,
    "html": export_html,
    "csv": export_csv,
}
