"""Streams the records of an export, validates their fields and groups them by thread.

The field parsers accept the formats that both programs and spreadsheets write.
"""

import io
import json
import pickle
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from urllib.parse import urlsplit

from dateutil import parser, tz
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from connectors.forum_exports.archive import ExportFile
from connectors.forum_exports.export import (
    MAX_POSTS_PER_THREAD,
    MAX_RECORD_SIZE,
    SKIP_OVER_LIMIT,
    ImportLog,
    build_malformed_error,
    build_record_size_error,
)
from connectors.forum_exports.markup import clean_title
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument

type Fields = dict[str, Any]

READ_CHUNK_SIZE = 2**18
VALUE_SEPARATOR = re.compile(r"[\s,\ufeff]*")
THREAD_LIST_KEYS = ("threads", "questions", "faqs")
ENVELOPE_KEYS = ("topics", "posts", "items", "records", "rows", "data", "result", "results")
RECORD_KEYS = {"id", "ts", "title", "question", "body", "subject", "history"}

BLANK_VALUES = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"}
TRUE_VALUES = {"1", "1.0", "true", "t", "yes", "y", "x", "✓", "✔"}
FALSE_VALUES = {"0", "0.0", "false", "f", "no", "n"}
# An integer with optional thousands separators and an optional zero fraction.
INTEGER = re.compile(r"([-+]?)(\d{1,3}(?:([,.'’\s])\d{3})(?:\3\d{3}){0,3}|\d{1,15})(?:[.,]0+)?")
SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
DATE_FORMAT_HINT = "Write dates as 2026-03-31"


@dataclass(frozen=True)
class ExportRecord:
    fields: Fields
    location: str  # for error messages, such as "on line 7"


def is_json_file(file: ExportFile) -> bool:
    head = file.read_head()
    text = head.decode(json.detect_encoding(head), errors="ignore")
    return re.match(r'\s*(?:\{\s*["\'}]|\[\s*[\[\]{]|[\[{]\s*$)', text) is not None


def read_json_records(files: Iterable[ExportFile]) -> Iterator[ExportRecord]:
    """Yield the objects in `files`. Each file is one object, an array or JSON Lines."""
    for file in files:
        encoding = json.detect_encoding(file.read_head())
        with file.open() as stream:
            text = io.TextIOWrapper(stream, encoding)
            try:
                for value, location in JsonScanner(text, file).iter_values():
                    yield from iter_value_records(value, location)
            except UnicodeError:
                subject = "is" if file.is_standalone else f"has {file.path}, which is"
                raise build_malformed_error(
                    f"{subject} not in UTF-8, as JSON must be. Save it so."
                ) from None
            finally:
                if not stream.closed:
                    text.detach()  # otherwise the wrapper would close the caller's stream


def unwrap_envelope(value: object) -> list[Any]:
    """Return the items in an envelope such as {"threads": [...]}, or else `value` as a list."""
    if isinstance(value, dict):
        keys = (
            THREAD_LIST_KEYS
            if RECORD_KEYS & set(map(str.lower, value))
            else THREAD_LIST_KEYS + ENVELOPE_KEYS
        )
        value = next((value[key] for key in keys if isinstance(value.get(key), list | dict)), value)
    return value if isinstance(value, list) else [value]


def iter_value_records(value: object, location: str) -> Iterator[ExportRecord]:
    items = unwrap_envelope(value)
    for number, item in enumerate(items, 1):
        item_location = location if len(items) == 1 else f"in item {number} of the list {location}"
        if not isinstance(item, dict):
            raise build_malformed_error(
                f"has something other than a JSON object {item_location}. Correct it."
            )
        yield ExportRecord(item, item_location)


class JsonScanner:
    """An incremental JSON parser that yields top-level values and top-level array items.

    Streaming JSON libraries cannot report line numbers or limit the size of an unterminated string.
    """

    def __init__(self, text: io.TextIOBase, file: ExportFile) -> None:
        self.text, self.file = text, file
        self.buffer, self.offset, self.line = "", 0, 1

    def iter_values(self) -> Iterator[tuple[object, str]]:
        in_array = False
        while character := self.peek_character():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                self.offset += 1
            else:
                location = self.file.format_location(self.line)
                yield self.decode_value(location), location
        if in_array:
            raise build_malformed_error(
                f"is cut short {self.file.format_location(self.line)}. Export it again."
            )

    def peek_character(self) -> str:
        while True:
            separator = VALUE_SEPARATOR.match(self.buffer, self.offset)
            self.advance_to(separator.end() if separator else self.offset)
            if self.offset < len(self.buffer) or not self.fill_buffer():
                return self.buffer[self.offset : self.offset + 1]

    def decode_value(self, location: str) -> object:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self.buffer, self.offset)
            except RecursionError:
                reason = f"is nested too deeply {location}. Remove that record."
                raise UnreadableDocument(ReadErrorCause.TOO_LARGE, reason) from None
            except json.JSONDecodeError as error:
                is_truncated = "Unterminated" in error.msg or error.pos > len(self.buffer) - 16
                if is_truncated and len(self.buffer) - self.offset >= MAX_RECORD_SIZE:
                    raise build_record_size_error(location) from None
                if not (is_truncated and self.fill_buffer()):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting")
                    reason = f"is not valid JSON in the record {location}: {cause}. Correct it."
                    raise build_malformed_error(reason) from None
            except ValueError:
                raise build_malformed_error(
                    f"has a number that is too long {location}. Correct it."
                ) from None
            else:
                self.advance_to(end)
                return value

    def advance_to(self, offset: int) -> None:
        self.line += self.buffer.count("\n", self.offset, offset)
        self.offset = offset

    def fill_buffer(self) -> bool:
        buffered_length = len(self.buffer) - self.offset
        chunk = self.text.read(
            max(READ_CHUNK_SIZE, min(buffered_length, MAX_RECORD_SIZE - buffered_length))
        )
        self.buffer, self.offset = self.buffer[self.offset :] + chunk, 0
        return bool(chunk)


def is_blank(value: object) -> bool:
    return value is None or str(value).strip().lower() in BLANK_VALUES


def parse_count(value: object) -> int | None:
    if is_blank(value):
        return None
    if match := INTEGER.fullmatch(str(value).strip().replace("−", "-")):
        return int(match[1] + re.sub(r"\D", "", match[2]))
    if re.fullmatch(r"-?\d(?:\.\d{1,15})?[eE]\+?0?\d", str(value).strip()):
        return round(float(str(value)))
    raise ValueError("is not a whole number. Correct it")


def parse_flag(value: object) -> bool:
    word = str(value).strip().lower()
    if is_blank(value) or word in TRUE_VALUES | FALSE_VALUES:
        return word in TRUE_VALUES
    raise ValueError("is neither yes nor no. Correct it")


def parse_datetime(value: object) -> datetime | None:
    if is_blank(value):
        return None
    text = str(value).strip()
    try:
        timestamp = parse_numeric_datetime(text) or parse_text_datetime(text)
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except parser.ParserError, OverflowError:
        raise ValueError(f"is not a date. {DATE_FORMAT_HINT}") from None


def parse_numeric_datetime(text: str) -> datetime | None:
    """Parse a spreadsheet serial date or a Unix time in seconds or milliseconds."""
    match = re.fullmatch(r"(\d{5}|\d{9,10}|\d{12,13})(?:\.\d+)?", text)
    if not match:
        return None
    if len(match[1]) == 5:
        return SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    return datetime.fromtimestamp(float(text) / (1000 if len(match[1]) > 10 else 1), UTC)


def parse_text_datetime(text: str) -> datetime:
    """Parse a date in text form. Raise ValueError if `text` denotes more than one date."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    month_first: datetime
    # The two results differ if the day and month order is ambiguous or the year is missing.
    month_first, alternative = (
        parser.parse(
            text[:80], default=datetime(year, 1, 1), dayfirst=day_first, tzinfos=resolve_time_zone
        )
        for year, day_first in ((2000, False), (2004, not re.match(r"\d{4}", text)))
    )
    if month_first != alternative:
        raise ValueError(f"could be more than one date. {DATE_FORMAT_HINT}")
    return month_first


def resolve_time_zone(name: str | None, offset: int | None) -> tz.tzoffset:
    if name and offset is None:
        raise ValueError("has a time zone that is not an offset. Write it as +01:00")
    return tz.tzoffset(None, offset or 0)


def sanitize_web_url(value: object) -> str:
    """Return `value` without credentials if it is an HTTP or HTTPS URL, and otherwise ""."""
    url = str(value or "").strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        is_well_formed = url.isprintable() and not re.search(r'[<>"\\]', url) and len(url) < 2000
        if is_well_formed and parts.scheme in ("http", "https") and parts.hostname:
            return url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).replace(" ", "%20")
    return ""


def parse_tags(value: object) -> list[str]:
    tags = value if isinstance(value, list) else re.split(r"[,;|<>\[\]]", str(value))
    names = (tag.get("name") if isinstance(tag, dict) else tag for tag in tags)
    return [clean_title(str(tag)).strip("'\"") for tag in names if not is_blank(tag)]


TagsField = Annotated[tuple[str, ...], BeforeValidator(parse_tags)]
CountField = Annotated[int | None, BeforeValidator(parse_count)]
FlagField = Annotated[bool, BeforeValidator(parse_flag)]
DateTimeField = Annotated[datetime | None, BeforeValidator(parse_datetime)]


class RecordSchema(BaseModel):
    """The base class for schemas of external records. A null is treated as a missing field."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def drop_null_fields(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        return {
            name: strip_lone_surrogates(value)
            for name, value in fields.items()
            if value is not None
        }


def strip_lone_surrogates(value: object) -> object:
    """Remove unpaired surrogates, which JSON allows and pydantic rejects, from a string."""
    is_non_ascii = isinstance(value, str) and not value.isascii()
    return str(value).encode(errors="ignore").decode() if is_non_ascii else value


def validate_record[Schema: RecordSchema](
    schema: type[Schema], fields: Mapping[str, Any], location: str
) -> Schema:
    """Parse `fields` with `schema`, or raise UnreadableDocument naming the field and `location`."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(map(str, first_error["loc"][-3:]))
        if first_error["type"] == "value_error":
            value = " ".join(str(first_error["input"]).split())[:40]
            reason = f"has “{value}” as {field} {location}, which {first_error['ctx']['error']}."
        elif first_error["type"] == "missing":
            reason = f"has no “{field}” {location}. Add it, or remove that record."
        else:
            reason = f"has the wrong kind of value as “{field}” {location}. Correct it."
        raise build_malformed_error(reason) from None


def group_by_thread[ThreadItem](
    items: Iterable[tuple[str, float, ThreadItem]], import_log: ImportLog
) -> Iterator[list[ThreadItem]]:
    """Yield the items of each thread, given (thread key, position, item) tuples in any order.

    All items are first written to a temporary database, so only one thread is in memory at a time.
    Threads, and the items within each, are ordered by position.
    """
    rows = ((ascii(key), position, pickle.dumps(item)) for key, position, item in items)
    # An unnamed database is a private temporary file, removed even if the process is killed.
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE items (key TEXT, position REAL, item BLOB)")
        spool.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)
        spool.execute("CREATE INDEX by_thread ON items (key, position)")
        import_log.check_thread_count(
            *spool.execute("SELECT count(DISTINCT key) FROM items").fetchone()
        )
        threads_query = "SELECT key, count(*) FROM items GROUP BY key ORDER BY min(position)"
        items_query = "SELECT item FROM items WHERE key = ? ORDER BY position, rowid LIMIT ?"
        for key, count in spool.execute(threads_query):
            import_log.skip_counts[SKIP_OVER_LIMIT] += max(0, count - MAX_POSTS_PER_THREAD)
            yield [
                pickle.loads(item)
                for (item,) in spool.execute(items_query, (key, MAX_POSTS_PER_THREAD))
            ]
