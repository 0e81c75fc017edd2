"""Reads the generic export format, in JSON or CSV: one question per record, with its answers."""

import hashlib
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any
from urllib.parse import quote, urljoin

from pydantic import AfterValidator, BeforeValidator

from connectors.forum_exports.archive import ExportFile
from connectors.forum_exports.export import (
    SKIP_HIDDEN,
    SKIP_PRIVATE,
    ImportLog,
    build_malformed_error,
)
from connectors.forum_exports.markup import clean_title, convert_markup
from connectors.forum_exports.records import (
    CountField,
    DateTimeField,
    ExportRecord,
    Fields,
    FlagField,
    RecordSchema,
    TagsField,
    group_by_thread,
    sanitize_web_url,
    validate_record,
)
from connectors.forum_exports.redaction import NameDetector, redact_thread
from pipeline.mining.types import Post, Thread
from pipeline.readers.delimited import CsvRow, detect_delimiter, parse_csv_lines, read_csv_rows
from pipeline.readers.errors import MAX_FILE_BYTES, ReadErrorCause, UnreadableDocument
from pipeline.readers.normalization import build_comparison_key, normalize_text
from pipeline.readers.question_list import MAX_PREAMBLE_ROWS

# Maps each field to its other accepted names, in order of precedence.
FIELD_SYNONYMS = {
    "id": "threadid topicid questionid ticketid",
    "title": "question q subject questiontitle",
    "body": "text content details description message questionbody questiontext",
    "url": "link permalink questionurl",
    "created": "createdat date timestamp creationdate",
    "score": "votes upvotes likes questionscore questionvotes",
    "views": "viewcount",
    "comment_count": "followups",
    "collaborators": "participantcount",
    "tags": "tag category channel folders labels",
    "author": "user username authorname askedby asker",
    "private": "isprivate confidential internal",
    "public": "ispublic",
    "visibility": "",
    "deleted": "isdeleted hidden",
    "closed": "isclosed",
    "note": "isnote",
    "accepted": "isaccepted endorsed answeraccepted",
    "answers": "replies",
    "answer": "a reply response solution answerbody answertext",
    "answer_url": "answerlink",
    "answer_created": "answerdate",
    "answer_score": "answervotes",
    "answer_author": "answeredby",
}
FIELD_BY_SYNONYM = {
    spelling: (field, rank)
    for field, others in FIELD_SYNONYMS.items()
    for rank, spelling in enumerate([field.replace("_", ""), *others.split()])
}
PUBLIC_VISIBILITY_VALUES = ("", "public", "all", "everyone", "visible")

# A title that has several sentences, several lines or markup, or is very long.
BODY_LIKE_TITLE = re.compile(r"[.?!:] \S|\n|</|^.{200}")


def parse_author_name(value: object) -> object:
    return value.get("name") or value.get("username") or "" if isinstance(value, dict) else value


def normalize_id(value: str) -> str:
    """Remove the ".0" that a spreadsheet may append to an integer id."""
    return re.sub(r"^(\d+)\.0$", r"\1", value.strip())


class GenericPost(RecordSchema):
    body: str = ""
    url: str = ""
    created: DateTimeField = None
    score: CountField = None
    author: Annotated[str, BeforeValidator(parse_author_name)] = ""
    accepted: FlagField = False
    private: FlagField = False
    public: FlagField = True
    visibility: str = ""
    deleted: FlagField = False

    def get_skip_reason(self) -> str:
        if (
            self.private
            or not self.public
            or self.visibility.lower() not in PUBLIC_VISIBILITY_VALUES
        ):
            return SKIP_PRIVATE
        return SKIP_HIDDEN if self.deleted else ""


class GenericQuestion(GenericPost):
    id: Annotated[str, AfterValidator(normalize_id)] = ""
    title: str = ""
    tags: TagsField = ()
    views: CountField = None
    comment_count: CountField = None
    collaborators: CountField = None
    closed: FlagField = False
    note: FlagField = False


def read_generic_threads(
    records: Iterable[ExportRecord], site_url: str, import_log: ImportLog
) -> Iterator[Thread]:
    names = NameDetector()

    def iter_items() -> Iterator[tuple[str, float, ParsedRecord]]:
        for position, record in enumerate(map(parse_generic_record, records)):
            question, answers, _ = record
            names.add_names(question.author, *(answer.author for answer in answers))
            yield compute_thread_id(question), position, record

    for thread_records in group_by_thread(iter_items(), import_log):
        question = find_question(thread_records)
        if skip_reason := question.get_skip_reason():
            import_log.exclude_thread(compute_thread_id(question), skip_reason)
        else:
            answers = list_public_answers(thread_records, import_log)
            yield redact_thread(build_thread(question, answers, site_url, import_log), names)


# A record's question, its answers and its location in the export.
type ParsedRecord = tuple[GenericQuestion, list[GenericPost], str]


@lru_cache(maxsize=1024)
def resolve_field_name(name: str) -> tuple[str, int] | None:
    """Return the field that `name` denotes and the precedence of that synonym, or None."""
    return FIELD_BY_SYNONYM.get(build_comparison_key(name.replace("#", "id")).replace(" ", ""))


def normalize_fields(fields: Fields) -> Fields:
    """Rename the keys of `fields` to canonical names, dropping unknown and empty fields."""
    ranked = sorted((resolved, name) for name in fields if (resolved := resolve_field_name(name)))
    normalized: Fields = {}
    for (field, _), name in ranked:
        if fields[name] not in (None, ""):
            # If a record has both "title" and "question", "question" is the body.
            normalized.setdefault(
                "body" if field == "title" and field in normalized else field, fields[name]
            )
    return normalized


def parse_generic_record(record: ExportRecord) -> ParsedRecord:
    fields = normalize_fields(record.fields)
    question = validate_record(GenericQuestion, fields, record.location)
    if not (question.id or question.title.strip() or question.body.strip()):
        raise build_missing_question_error(record.location)
    answers_field = fields.get("answers")
    is_count = isinstance(answers_field, int | str) and str(answers_field).isdigit()
    answers = [
        *coerce_to_list(None if is_count else answers_field),
        *coerce_to_list(fields.get("answer")),
    ]
    answer_columns = {
        name.removeprefix("answer_"): value
        for name, value in fields.items()
        if name.startswith("answer_")
    }
    answer_columns["accepted"] = question.accepted
    location = f"in an answer {record.location}"
    answer_posts = [
        validate_record(
            GenericPost, answer_columns | extract_answer_fields(answer, location), location
        )
        for answer in answers
    ]
    return question, answer_posts, record.location


def coerce_to_list(value: object) -> list[Any]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if item not in (None, "")
    ]


def extract_answer_fields(answer: object, location: str) -> Fields:
    if not isinstance(answer, dict):
        return {"body": answer}
    if not any((resolve_field_name(name) or ("",))[0] in ("body", "answer") for name in answer):
        raise build_malformed_error(f"has no “body” {location}. Name the answer's text so.")
    fields = normalize_fields(answer)
    return {"body": fields.get("answer")} | fields


def build_missing_question_error(location: str) -> Exception:
    return build_malformed_error(
        f"has no question {location}. Give it a “title”, “question” or “body”."
    )


def compute_thread_id(question: GenericQuestion) -> str:
    """Return the id of `question`, or a hash of its content if it has none."""
    content = f"{question.title}\n{question.body}\n{question.created}"
    return question.id or hashlib.sha256(content.encode()).hexdigest()[:16]


def find_question(records: list[ParsedRecord]) -> GenericQuestion:
    """Return the first question in a thread's `records`.

    Raise `UnreadableDocument` if `records` contain no question, or two different questions.
    """
    questions = [
        (question, location) for question, _, location in records if question.title or question.body
    ]
    if not questions:
        raise build_missing_question_error(records[0][2])
    first, first_location = questions[0]
    first_key = build_comparison_key(first.title or first.body)
    for other, location in questions[1:]:
        if build_comparison_key(other.title or other.body) != first_key:
            raise build_malformed_error(
                f"has the same id for different questions {first_location} and {location}. "
                "Give each question its own, and put replies under “answer”."
            )
    return first


def list_public_answers(records: list[ParsedRecord], import_log: ImportLog) -> list[GenericPost]:
    public_answers = []
    for question, answers, _ in records:
        for answer in answers:
            if skip_reason := question.get_skip_reason() or answer.get_skip_reason():
                import_log.skip_counts[skip_reason] += 1
            else:
                public_answers.append(answer)
    return public_answers


def build_thread(
    question: GenericQuestion, answers: list[GenericPost], site_url: str, import_log: ImportLog
) -> Thread:
    url = resolve_url(question.url, site_url)
    if not url and site_url and question.id:
        quoted_id = quote(question.id, safe="")
        url = (
            site_url.replace("{id}", quoted_id) if "{id}" in site_url else f"{site_url}/{quoted_id}"
        )

    def build_reply(answer: GenericPost) -> Post:
        by_asker = bool(answer.author) and answer.author == question.author
        text = convert_markup(answer.body, import_log)
        answer_url = resolve_url(answer.url, site_url) or url
        return Post(text, answer_url, answer.created, answer.score, answer.accepted, by_asker)

    body, title = convert_markup(question.body, import_log), clean_title(question.title)
    if not body and BODY_LIKE_TITLE.search(question.title):
        body, title = convert_markup(question.title, import_log), ""
    authors = {post.author for post in (question, *answers)} - {""}
    return Thread(
        compute_thread_id(question),
        title,
        Post(body, url, question.created, question.score, by_asker=True),
        tuple(map(build_reply, answers)),
        is_note=question.note,
        tags=question.tags,
        views=question.views,
        collaborators=question.collaborators or len(authors) or None,
        follow_ups=(question.comment_count or 0) + len(answers),
        closed=question.closed,
    )


def resolve_url(url: str, site_url: str) -> str:
    is_relative = site_url and re.match(r"/\w", url)
    return sanitize_web_url(urljoin(site_url, url) if is_relative else url)


def read_table_records(
    files: Iterable[ExportFile], import_log: ImportLog
) -> Iterator[ExportRecord]:
    """Yield the rows of CSV or TSV `files` as records keyed by the header row."""
    for file in files:
        rows = read_table_rows(file)
        header = find_header_row(rows, file)
        if unknown_columns := [
            normalize_text(cell)[:40]
            for cell in header.cells
            if cell and not resolve_field_name(cell)
        ]:
            import_log.add_notice(
                f"These columns were not read: {', '.join(unknown_columns[:20])}."
            )
        for row in rows:
            location = file.format_location(row.line_number)
            if len(row.cells) > len(header.cells):
                raise build_malformed_error(
                    f"has {len(row.cells)} cells {location}, but {len(header.cells)} "
                    "columns. Put text that holds the delimiter in quotation marks."
                )
            if row.cells != header.cells:  # concatenated files repeat the header row
                yield ExportRecord(dict(zip(header.cells, row.cells, strict=False)), location)


def read_table_rows(file: ExportFile) -> Iterator[CsvRow]:
    """Yield the rows of `file`. A file above MAX_FILE_BYTES is streamed and must be UTF-8."""
    with file.open() as stream:
        if file.size <= MAX_FILE_BYTES:
            yield from read_csv_rows(stream.read())
            return
        delimiter = detect_delimiter(stream.read(2**18).decode(errors="ignore"))
        stream.seek(0)
        text = io.TextIOWrapper(stream, "utf-8-sig")
        try:
            yield from parse_csv_lines(iter(lambda: text.readline(MAX_FILE_BYTES), ""), delimiter)
        except UnicodeError:
            raise build_malformed_error(
                "is large and not in UTF-8. Save it as “CSV UTF-8”."
            ) from None
        finally:
            if not stream.closed:
                text.detach()


def find_header_row(rows: Iterator[CsvRow], file: ExportFile) -> CsvRow:
    for row in islice(rows, MAX_PREAMBLE_ROWS):
        fields = [resolved for cell in row.cells if (resolved := resolve_field_name(cell))]
        if len(fields) > 1 and any(field in ("title", "body") for field, _ in fields):
            if len(set(fields)) < len(fields):
                location = file.format_location(row.line_number)
                raise build_malformed_error(f"has two columns of one name {location}. Rename one.")
            return row
    subject = "is" if file.is_standalone else f"has {file.path}, which is"
    raise UnreadableDocument(
        ReadErrorCause.UNSUPPORTED,
        f"{subject} not an export of Slack, Stack Exchange, Discourse or Piazza, nor a table whose "
        "first row names the columns “question” and “answer”.",
    )
