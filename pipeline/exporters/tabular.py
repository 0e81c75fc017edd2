"""Exports FAQs as JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain, islice

from pipeline.document import Document
from pipeline.faq import FORUM_FIELDS, NamedFaqSet, serialize_faq

CSV_COLUMNS = (
    *("file", "rank", "question", "answer", "answer_phrase", "score", "domain", "kind", "origin"),
    *("page", "section", "source", "parent", "confidence"),
)


def export_json(results: Iterable[NamedFaqSet]) -> Iterator[str]:
    for name, result in results:
        record: dict[str, object] = {
            "document": serialize_document(name, result.document),
            "faqs": [serialize_faq(faq) for faq in result.faqs],
            "warnings": result.warnings,
        }
        if result.sources:
            word_count = sum(document.words for document in result.sources.values())
            record["document"] = serialize_document(name, result.document) | {"words": word_count}
            record["documents"] = [serialize_document(*item) for item in result.sources.items()]
        yield json.dumps(record, ensure_ascii=False) + "\n"


def serialize_document(name: str, document: Document) -> dict[str, object]:
    metadata = {"title": document.title, "pages": document.pages, "words": document.words}
    return {"file": name, **metadata} | ({"url": document.url} if document.url else {})


def export_csv(results: Iterable[NamedFaqSet]) -> Iterator[str]:
    results = iter(results)
    first_results = list(islice(results, 1))
    is_forum = any(faq.origin == "forum" for _, result in first_results for faq in result.faqs)
    columns = (*CSV_COLUMNS, *(FORUM_FIELDS if is_forum else ()), "answer_html", "links")
    if not is_forum and any(faq.topic for _, result in first_results for faq in result.faqs):
        columns += ("topic",)
    yield format_csv_row(columns)
    for name, result in chain(first_results, results):
        for faq in result.faqs:
            answer = faq.rich_answer
            cells = asdict(faq) | {
                "answer_html": answer.html,
                "links": "\n".join(f"{link.text}: {link.url}" for link in answer.links),
                "file": faq.source.name if faq.source else name,
                "page": faq.pages,
                "url": faq.url,
                "section": faq.citations[0].section,
                "source": "\n".join(citation.quote for citation in faq.citations),
            }
            yield format_csv_row(
                "" if cells[column] is None else str(cells[column]) for column in columns
            )


def format_csv_row(cells: Iterable[str]) -> str:
    buffer = io.StringIO()
    # Spreadsheets evaluate a cell that starts with one of these characters as a formula.
    csv.writer(buffer).writerow(
        f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in cells
    )
    return buffer.getvalue()
