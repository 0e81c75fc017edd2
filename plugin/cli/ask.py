"""The `faqgen ask` command."""

import os
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from pipeline.readers.links import resolve_links
from plugin.cli.console import print_to_stderr, show_progress
from plugin.cli.generate import INPUT_PATH, try_read_document, url_option
from plugin.cli.input_files import collect_files
from plugin.cli.setup import ensure_models
lazy from pipeline.exporters.answer import build_reply, format_reply_json, format_reply_text
lazy from pipeline.models.loader import LIGHT_MODEL_SPECS, load_light_models
lazy from plugin.access.policy import Viewer
lazy from plugin.errors import RequestError
lazy from plugin.qa.answer_cache import build_query, get_cited_file_names, validate_question
lazy from plugin.qa.in_memory_service import add_indexed_document, create_in_memory_service
lazy from plugin.qa.service import AnswerService
lazy from plugin.search_index.indexer import prepare_index
lazy from plugin.service import open_service
lazy from plugin.settings import Settings

CLI_USER_NAME = "faqgen (command line)"


@click.command("ask")
@click.argument("question", required=False)
@click.option(
    "--in",
    "paths",
    metavar="PATH",
    multiple=True,
    type=INPUT_PATH,
    help="A file or directory to answer from. Repeatable.  [default: the service's documents]",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
)
@click.option(
    "--conversation",
    "is_conversation",
    is_flag=True,
    help="Read each line of stdin as a follow-up to the one before. An empty line starts afresh.",
)
@url_option
def answer_questions(
    question: str | None, paths: tuple[Path, ...], format_name: str, is_conversation: bool, url: str
) -> None:
    """Answer QUESTION from documents. Without it, read one question per line from stdin."""
    if question is not None:
        if is_conversation:
            raise click.UsageError("--conversation reads standard input, so give no QUESTION.")
        try:
            validate_question(question)
        except RequestError as error:
            raise click.UsageError(str(error)) from None
    if url and (len(paths) != 1 or os.path.isdir(paths[0])):  # noqa: PTH112
        raise click.UsageError("--url belongs to one file, so give --in once, with a file.")
    answer_service, succeeded = (
        create_file_answerer(paths, url) if paths else (create_database_answerer(), True)
    )
    viewer = Viewer(CLI_USER_NAME, is_reviewer=True)
    numbered_questions = iter_stdin_questions() if question is None else [(1, question)]
    previous_query_id = None
    for line_number, question_text in numbered_questions:
        if not question_text:
            previous_query_id = None
            continue
        try:
            query = build_query(
                question_text, viewer, private=True, previous_query_id=previous_query_id
            )
            answer = answer_service.answer_query(query)
        except RequestError as error:
            print_to_stderr(f"Line {line_number}: {error}")
            succeeded = False
            continue
        previous_query_id = query.id if is_conversation else None
        with answer_service.service.read() as db:
            file_names = get_cited_file_names(db, answer)
        reply = build_reply(question_text, answer, file_names, query.restated_question)
        if format_name == "json":
            print(format_reply_json(reply), end="", flush=True)
        elif question is None:
            heading = "" if sys.stdin.isatty() else f"Q: {validate_question(question_text)}\n"
            print(heading + format_reply_text(reply), flush=True)
        else:
            print(format_reply_text(reply), end="", flush=True)
    if not succeeded:
        sys.exit(1)


def iter_stdin_questions() -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line of standard input."""
    if sys.stdin.isatty():
        print_to_stderr("Type one question per line. Ctrl-D ends.")
    for line_number, line in enumerate(sys.stdin.buffer, 1):
        yield line_number, line.decode("utf-8-sig", errors="replace").strip()


def create_database_answerer() -> AnswerService:
    service = open_service(Settings())
    answer_service = AnswerService(service, load_light_models(ensure_models(*LIGHT_MODEL_SPECS)))
    answer_service.refresh_approved_index()
    return answer_service


def create_file_answerer(paths: Sequence[Path], url: str) -> tuple[AnswerService, bool]:
    """Index the files under `paths` in memory. Return the service and whether all were readable.

    Exit with status 1 if no file is readable.
    """
    files, succeeded = collect_files(paths)
    answer_service = None
    for index, file in enumerate(files):
        if (document := try_read_document(file)) is None:
            succeeded = False
            continue
        for warning in document.warnings:
            print_to_stderr(f"{file}: warning: {warning}")
        answer_service = answer_service or AnswerService(
            create_in_memory_service(Settings()),
            load_light_models(ensure_models(*LIGHT_MODEL_SPECS)),
            records_analytics=False,
        )
        # Dates are displayed in UTC. Labelling the local time as UTC preserves the local date.
        date = datetime.fromtimestamp(file.stat().st_mtime).replace(tzinfo=UTC)
        with show_progress() as progress:
            progress("Indexing", index, len(files))
            prepared = prepare_index(resolve_links(document, url), answer_service.models)
        add_indexed_document(answer_service.service, file.name, document.title, date, prepared, url)
    if answer_service is None:
        sys.exit(1)
    return answer_service, succeeded
