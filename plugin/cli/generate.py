"""The `faqgen generate` and `faqgen text` commands."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

import click

from pipeline.document import Document
from pipeline.exporters import EXPORTERS
from pipeline.faq import DetailLevel, FaqSet, NamedFaqSet
from pipeline.progress import StepReport
from pipeline.readers.errors import MAX_FILE_BYTES, UnreadableDocument
from pipeline.readers.links import resolve_links, validate_document_url
from plugin.cli.console import print_to_stderr, show_progress
from plugin.cli.input_files import collect_files
from plugin.cli.setup import ensure_models
lazy from connectors.forum_exports.reader import read_forum_export
lazy from pipeline.generate import generate_combined_faq, generate_faqs
lazy from pipeline.generation.sources import FaqSource
lazy from pipeline.mining.preprocessing import preprocess_forum
lazy from pipeline.models.loader import load_models
lazy from pipeline.readers.assembly import derive_title_from_file_name
lazy from pipeline.readers.isolated import read_isolated

# Click's own readability check would abort the whole command at the first unreadable file.
INPUT_PATH = click.Path(path_type=Path, readable=False)
format_option = click.option(
    "--format", "format_name", type=click.Choice(list(EXPORTERS)), default="text", show_default=True
)
url_option = click.option(
    "--url",
    metavar="URL",
    type=validate_document_url,
    default="",
    help="The original URL of a single file. Citations and relative links lead there.",
)
# File names that `faqgen text` treats as forum exports without --export.
EXPORT_FILE_PATTERN = re.compile(r"\.(?:zip|jsonl?|ndjson)$|^posts\.xml$", re.IGNORECASE)


def parse_count(value: str) -> int | Literal["all"]:
    if value == "all":
        return "all"
    if not value.isdecimal() or int(value) < 1:
        raise ValueError(f"'{value}' is neither a positive integer nor 'all'.")
    return int(value)


@click.command("generate")
@click.argument("files", metavar="FILE|DIRECTORY...", nargs=-1, required=True, type=INPUT_PATH)
@click.option(
    "--count",
    metavar="N|all",
    type=parse_count,
    help="How many entries for each file or directory.  [default: 5 to 40, by its length]",
)
@format_option
@url_option
@click.option(
    "--ranking",
    type=click.Choice(["merit", "paper"]),
    default="merit",
    show_default=True,
    help="By demand, quality and variety, or by the FAQ-Gen paper's cosine-plus-keyword score.",
)
@click.option(
    "--level",
    type=click.Choice(["overview", "detailed"]),
    help="Only general questions, for newcomers, or only specific ones.  [default: both]",
)
@click.option("--tree", is_flag=True, help="General questions, each with specific ones under it.")
@click.option("--explain", is_flag=True, help="Show what each step kept and dropped.")
def print_faqs(
    files: tuple[Path, ...],
    count: int | Literal["all"] | None,
    format_name: str,
    url: str,
    ranking: Literal["merit", "paper"],
    level: DetailLevel | None,
    tree: bool,
    explain: bool,
) -> None:
    """Print ranked FAQs for documents, slides, spreadsheets, web pages or emails.

    A directory gives one FAQ for all of its documents, grouped under topics.
    """
    if level and tree:
        raise click.UsageError("--tree includes both levels, so give either --tree or --level.")
    if url and (len(files) > 1 or files[0].is_dir()):
        raise click.UsageError("--url belongs to one file, so give only one FILE.")
    keep_hierarchy = tree or format_name in ("json", "csv")
    failed_paths = []

    get_models = cache(lambda: load_models(ensure_models()))

    def iter_faq_sets() -> Iterator[NamedFaqSet]:
        for path in files:
            if path.is_dir():
                documents, read_warnings = read_directory(path)
                if not documents:
                    failed_paths.append(path)
                    continue
                name = path.resolve().name
                sources = [FaqSource(*item) for item in documents.items()]
                title = derive_title_from_file_name(f"{name}.directory")
                generate = partial(generate_combined_faq, sources, title=title)
            elif document := try_read_document(path):
                name, read_warnings = path.name, []
                generate = partial(generate_faqs, resolve_links(document, url))
            else:
                failed_paths.append(path)
                continue
            models, report = get_models(), StepReport()
            with show_progress() as progress:
                result = generate(
                    models,
                    count=count,
                    ranking=ranking,
                    level=level or ("tree" if tree else "mixed"),
                    progress=progress,
                    report=report,
                )
            if explain:
                print_to_stderr("\n".join([f"{path}:", *report.format_lines()]))
            output = replace(result, warnings=(*read_warnings, *result.warnings))
            yield name, output if keep_hierarchy else flatten_hierarchy(output)
            for warning in result.warnings:
                print_to_stderr(f"{path}: warning: {warning}")

    for chunk in EXPORTERS[format_name](iter_faq_sets()):
        print(chunk, end="", flush=True)
    if failed_paths:
        sys.exit(1)


def read_directory(directory: Path) -> tuple[dict[str, Document], list[str]]:
    """Parse the documents under `directory`, printing the reason for each failure.

    Return the documents by relative path, and a warning for each file that is left out.
    """
    documents, warnings = {}, []
    for path in collect_files([directory])[0]:
        name = path.relative_to(directory).as_posix()
        if document := try_read_document(path):
            documents[name] = document
        else:
            warnings.append(f"{name}: left out, because it cannot be read.")
    return documents, warnings


def flatten_hierarchy(result: FaqSet) -> FaqSet:
    return replace(result, faqs=tuple(replace(faq, parent=None) for faq in result.faqs))


@click.command("text")
@click.argument("file", type=INPUT_PATH)
@click.option("--export", is_flag=True, help="Read a CSV or TSV file as `mine` does.")
def print_text(file: Path, export: bool) -> None:
    """Print the text of a document or a forum export. Citation offsets refer to this text."""
    is_export = export or file.is_dir() or bool(EXPORT_FILE_PATTERN.search(file.name))
    document = try_read_export(file) if is_export else try_read_document(file)
    if document is None:
        sys.exit(1)
    print(document.text, flush=True)
    for warning in document.warnings:
        print_to_stderr(f"{file}: warning: {warning}")


def try_read_export(path: Path) -> Document | None:
    """Parse the forum export at `path`. On failure, print the reason and return None."""
    try:
        export = read_forum_export(path, path.name)
        return preprocess_forum(export.threads, export.title).document
    except UnreadableDocument as error:
        print_to_stderr(f"{path}: {error.reason}")
    return None


def try_read_document(path: Path) -> Document | None:
    """Parse the document at `path`. On failure, print the reason and return None."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)  # the extra byte triggers the size limit error
        with show_progress() as progress:
            return read_isolated(data, path.name, partial(progress, f"Reading {path.name}"))
    except UnreadableDocument as error:
        print_to_stderr(f"{path}: {error.reason}")
    except OSError as error:
        print_to_stderr(f"{path}: cannot be opened: {error.strerror}.")
    return None
