"""Reads `Posts.xml` and `Users.xml` from a Stack Exchange data dump."""

import re
from collections.abc import Iterator
from xml.parsers import expat

from pydantic import ConfigDict
from pydantic.alias_generators import to_pascal

from connectors.forum_exports.archive import ExportFile
from connectors.forum_exports.export import (
    MAX_RECORD_SIZE,
    SKIP_HIDDEN,
    SKIP_ORPHANED,
    ImportLog,
    build_malformed_error,
    build_record_size_error,
)
from connectors.forum_exports.markup import clean_title, convert_html
from connectors.forum_exports.records import (
    CountField,
    DateTimeField,
    ExportRecord,
    RecordSchema,
    group_by_thread,
    validate_record,
)
from connectors.forum_exports.redaction import NameDetector, redact_thread
from pipeline.mining.types import Post, Thread
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument

QUESTION_POST_TYPE, ANSWER_POST_TYPE = "1", "2"  # other types, such as tag wikis, are ignored
READ_CHUNK_SIZE = 2**20


class StackExchangePost(RecordSchema):
    model_config = ConfigDict(alias_generator=to_pascal)

    id: int
    post_type_id: str
    parent_id: int = 0
    accepted_answer_id: int = 0
    title: str = ""
    body: str = ""
    tags: str = ""
    score: CountField = None
    view_count: CountField = None
    comment_count: CountField = None
    creation_date: DateTimeField = None
    closed_date: str = ""
    deletion_date: str = ""
    owner_user_id: str = ""
    owner_display_name: str = ""
    last_editor_user_id: str = ""
    last_editor_display_name: str = ""


def is_xml_file(file: ExportFile) -> bool:
    head = file.read_head().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return re.match(rb"\s*<[?!a-zA-Z]", head) is not None


def read_xml_rows(file: ExportFile, root_tag: str) -> Iterator[ExportRecord]:
    """Stream the attributes of each <row> element under `root_tag`."""
    parser = expat.ParserCreate()
    rows: list[ExportRecord] = []
    open_tags: list[str] = []

    def handle_start_tag(tag: str, attributes: dict[str, str]) -> None:
        open_tags.append(tag.lower())
        if open_tags == [root_tag, "row"]:
            rows.append(ExportRecord(attributes, file.format_location(parser.CurrentLineNumber)))
        elif open_tags != [root_tag]:
            raise build_unsupported_xml_error(
                f"has <{tag[:40]}> {file.format_location(parser.CurrentLineNumber)}"
            )

    def reject_doctype(*_: object) -> None:
        # Entities can be declared only in a DOCTYPE, so rejecting it prevents entity expansion.
        raise build_unsupported_xml_error("has a DOCTYPE")

    parser.StartElementHandler = handle_start_tag
    parser.EndElementHandler = lambda _: open_tags.pop()
    parser.StartDoctypeDeclHandler = reject_doctype
    with file.open() as stream:
        pending_bytes, chunk = 0, b" "
        while chunk:
            chunk = stream.read(READ_CHUNK_SIZE)
            try:
                parser.Parse(chunk, not chunk)
            except expat.ExpatError, LookupError, ValueError:
                location = file.format_location(parser.CurrentLineNumber)
                raise build_malformed_error(
                    f"is damaged or cut short {location}. Download it again."
                ) from None
            pending_bytes = 0 if rows else pending_bytes + len(chunk)
            if pending_bytes > MAX_RECORD_SIZE:
                raise build_record_size_error(file.format_location(parser.CurrentLineNumber))
            yield from rows
            rows.clear()


def build_unsupported_xml_error(problem: str) -> UnreadableDocument:
    reason = f"{problem}, so it is not Stack Exchange's Posts.xml. Give that file from the dump."
    return UnreadableDocument(ReadErrorCause.UNSUPPORTED, reason)


def read_stack_exchange_threads(
    posts_file: ExportFile, users_file: ExportFile | None, site_url: str, import_log: ImportLog
) -> Iterator[Thread]:
    names, aliases = NameDetector(), {}
    for user in read_xml_rows(users_file, "users") if users_file else ():
        aliases[user.fields.get("Id", "")] = user.fields.get("DisplayName", "")
    names.add_aliases(*aliases.values())

    def iter_items() -> Iterator[tuple[str, float, StackExchangePost]]:
        for record in read_xml_rows(posts_file, "posts"):
            row = validate_record(StackExchangePost, record.fields, record.location)
            names.add_aliases(row.owner_display_name, row.last_editor_display_name)
            if row.deletion_date:
                import_log.exclude_thread(str(row.id), SKIP_HIDDEN)
            elif row.post_type_id == QUESTION_POST_TYPE:
                # A negative position sorts the question first, even if a merged answer is older.
                yield str(row.id), row.id % 2**53 - 2**53, row
            elif row.post_type_id == ANSWER_POST_TYPE:
                yield str(row.parent_id), row.id % 2**53, row

    for question, *other_rows in group_by_thread(iter_items(), import_log):
        answers = [row for row in other_rows if row.post_type_id == ANSWER_POST_TYPE]
        if question.post_type_id != QUESTION_POST_TYPE:
            import_log.skip_counts[SKIP_ORPHANED] += 1 + len(answers)
            continue
        rows = (question, *answers)
        authors = [aliases.get(row.owner_user_id, row.owner_display_name) for row in rows]
        yield redact_thread(build_thread(question, answers, site_url, import_log), names, authors)


def build_thread(
    question: StackExchangePost,
    answers: list[StackExchangePost],
    site_url: str,
    import_log: ImportLog,
) -> Thread:
    def build_post(row: StackExchangePost) -> Post:
        return Post(
            convert_html(row.body, import_log),
            site_url and f"{site_url}/{'q' if row is question else 'a'}/{row.id}",
            row.creation_date,
            row.score,
            endorsed=row.id == question.accepted_answer_id,
            by_asker=row is question or "" != row.owner_user_id == question.owner_user_id,
        )

    rows = (question, *answers)
    user_ids = {user_id for row in rows for user_id in (row.owner_user_id, row.last_editor_user_id)}
    return Thread(
        str(question.id),
        clean_title(question.title),
        build_post(question),
        tuple(map(build_post, answers)),
        tags=tuple(re.findall(r"[^<>|]+", question.tags)),
        views=question.view_count,
        collaborators=len(user_ids - {""}) or None,
        follow_ups=(question.comment_count or 0) + len(answers),
        closed=bool(question.closed_date),
    )
