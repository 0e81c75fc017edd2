"""The entry point of this package: detects the format of an export and reads it."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePath
from typing import IO
from urllib.parse import urlsplit

from connectors.forum_exports.archive import ExportFile, list_export_files
from connectors.forum_exports.discourse import is_discourse_site_record, read_discourse_threads
from connectors.forum_exports.export import ForumExport, ImportLog, build_malformed_error
from connectors.forum_exports.generic import read_generic_threads, read_table_records
from connectors.forum_exports.markup import clean_title
from connectors.forum_exports.piazza import read_piazza_threads
from connectors.forum_exports.records import (
    ExportRecord,
    is_json_file,
    read_json_records,
    sanitize_web_url,
)
from connectors.forum_exports.slack import DAY_FILE_NAME, SlackWorkspaceExport
from connectors.forum_exports.stack_exchange import is_xml_file, read_stack_exchange_threads
from pipeline.mining.types import Thread
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
NO_LINKS_WARNING = "The export has no links to its posts. Give the forum's address with --site-url."
NO_ANSWERS_WARNING = "No thread has an answer. In a table or JSON Lines, name its field “answer”."


def read_forum_export(
    source: Path | IO[bytes], name: str, site_url: str = "", max_threads: int | None = None
) -> ForumExport:
    """Open the export at `source`, which is a file, a directory or a binary stream.

    A stream must be seekable and stay open until the threads are exhausted. This call, or iterating
    the threads, raises UnreadableDocument if the export is invalid.
    """
    base_url = sanitize_web_url(site_url).rstrip("/")
    if site_url and not base_url:
        raise build_unsupported_error(
            "cannot be linked to that site address. Start it with https://."
        )
    import_log = ImportLog(max_threads)
    threads = read_threads(list_export_files(source, name), base_url, import_log)
    title = clean_title(re.sub(r"[-_]+", " ", PurePath(name).stem))
    if title.lower() in ("", "posts"):
        title = urlsplit(base_url).hostname or "Forum"
    warnings: list[str] = []
    checked_threads = check_threads(threads, import_log, warnings)
    return ForumExport(
        title[:1].upper() + title[1:], checked_threads, warnings, import_log.excluded_thread_ids
    )


def read_threads(files: list[ExportFile], site_url: str, import_log: ImportLog) -> Iterator[Thread]:
    if channels_file := find_file(files, "channels.json"):
        return SlackWorkspaceExport(channels_file, files).read_threads(site_url, import_log)
    standalone_file = files[0] if files and files[0].is_standalone else None
    if posts_file := (
        standalone_file
        if standalone_file and is_xml_file(standalone_file)
        else find_file(files, "posts.xml")
    ):
        return read_stack_exchange_threads(
            posts_file, find_file(files, "users.xml"), site_url, import_log
        )
    if standalone_file:
        json_files, table_files = (
            ([standalone_file], [])
            if is_json_file(standalone_file) or filter_by_suffix(files, *JSON_SUFFIXES)
            else ([], [standalone_file])
        )
    else:
        json_files = filter_by_suffix(files, *JSON_SUFFIXES)
        table_files = filter_by_suffix(files, ".csv", ".tsv")
    if json_files:
        import_log.skip_counts["CSV file(s) beside the JSON"] += len(table_files)
        return read_json_threads(json_files, site_url, import_log)
    if table_files:
        _, records = peek_first_record(read_table_records(table_files, import_log))
        return read_generic_threads(records, site_url, import_log)
    if find_file(files, "workbook.xml"):
        raise build_unsupported_error("is a spreadsheet. Save it as CSV.")
    raise build_unsupported_error(
        "holds no channels.json, Posts.xml, JSON or CSV file, so it is no export."
    )


def read_json_threads(
    files: list[ExportFile], site_url: str, import_log: ImportLog
) -> Iterator[Thread]:
    first_record, records = peek_first_record(read_json_records(files))
    if "post_stream" in first_record.fields or is_discourse_site_record(first_record):
        return read_discourse_threads(records, site_url, import_log)
    if (
        "history" in first_record.fields
        and {"nr", "children", "change_log"} & first_record.fields.keys()
    ):
        return read_piazza_threads(records, site_url, import_log)
    if "ts" in first_record.fields and (
        first_record.fields.get("type") == "message" or DAY_FILE_NAME.match(files[0].path.name)
    ):
        raise build_unsupported_error(
            "is part of a Slack export. Give the whole export, whose channels.json says which "
            "channels are public."
        )
    return read_generic_threads(records, site_url, import_log)


def find_file(files: list[ExportFile], name: str) -> ExportFile | None:
    matches = [file for file in files if file.path.name.lower() == name and not file.is_standalone]
    if len(matches) > 1:
        raise build_unsupported_error(
            f"holds more than one {matches[0].path.name}. Give one export at a time."
        )
    return matches[0] if matches else None


def filter_by_suffix(files: list[ExportFile], *suffixes: str) -> list[ExportFile]:
    return [file for file in files if file.path.suffix.lower() in suffixes]


def peek_first_record(
    records: Iterator[ExportRecord],
) -> tuple[ExportRecord, Iterator[ExportRecord]]:
    if first := next(records, None):
        return first, chain([first], records)
    raise build_no_posts_error()


def check_threads(
    threads: Iterator[Thread], import_log: ImportLog, warnings: list[str]
) -> Iterator[Thread]:
    """Yield the non-empty `threads`, and enforce the thread limit of `import_log`.

    After the last thread, append the warnings about the export to `warnings`.
    """
    thread_count = linked_count = answered_count = 0
    for thread in threads:
        if thread.title or thread.opening.text:
            import_log.check_thread_count(thread_count := thread_count + 1)
            linked_count += bool(thread.opening.url)
            answered_count += bool(thread.replies)
            yield thread
    warnings += import_log.format_warnings()
    if not (thread_count or warnings):
        raise build_no_posts_error()
    if thread_count and not linked_count:
        warnings.append(NO_LINKS_WARNING)
    if thread_count and not answered_count:
        warnings.append(NO_ANSWERS_WARNING)


def build_no_posts_error() -> UnreadableDocument:
    return build_malformed_error("holds no posts. Export the forum again.")


def build_unsupported_error(reason: str) -> UnreadableDocument:
    return UnreadableDocument(ReadErrorCause.UNSUPPORTED, reason)
