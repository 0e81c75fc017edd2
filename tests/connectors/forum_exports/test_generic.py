import json
import tracemalloc
from datetime import UTC, datetime
from importlib.resources import files

import pytest

from connectors.forum_exports.reader import read_forum_export
from pipeline.readers.errors import MAX_FILE_BYTES, UnreadableDocument
from tests.connectors.forum_exports.builders import (
    SITE_URL,
    build_json_lines,
    build_zip,
    list_post_texts,
    read_threads,
)


def test_each_json_line_becomes_a_thread():
    answers = [
        {"body": "<p>Use a <b>sieve</b>.</p>", "score": 3, "accepted": True, "url": "javascript:x"},
        {"body": "Secret", "private": True},
        {"body": "x" * 100_001},
    ]
    question = {
        "id": 1,
        "url": f"{SITE_URL}/q/1",
        "title": "Cork?",
        "body": "It broke \ud83d.\n\n- in half",
    }
    signals = {"tags": ["wine"], "score": 2, "views": 9, "comment_count": 1, "closed": True}
    records = [question | signals | {"answers": answers}, {"title": "Secret", "private": "yes"}]

    (thread,), export = read_threads(build_json_lines(*records))

    assert list_post_texts(thread) == ["It broke .\n• in half", "Use a sieve."]
    assert (thread.id, thread.tags, thread.views, thread.closed) == ("1", ("wine",), 9, True)
    assert (thread.replies[0].url, thread.replies[0].endorsed) == (f"{SITE_URL}/q/1", True)
    assert export.title == "Help forum"
    assert export.warnings == [
        "Left out 2 private posts.",
        "Left out 1 post of over 100,000 characters or nested too deeply.",
    ]
    envelope = json.dumps({"title": "Wine", "threads": records})
    assert read_threads(envelope.encode("utf-16"))[0] == [thread]


def test_csv_rows_with_the_same_id_form_one_thread():
    table = (
        "Help desk, 2026\n\nThread ID;Question;Reply;Votes;Date;Private;Mood\n"
        '7;Is the café open?;"Yes; until five.";1.200;25/03/2026;no;calm\n'
        "8;What is my pay?;Secret;0;;yes\n"
        "7.0;;Not on Sundays.\n"
    )

    (thread,), export = read_threads(table.encode("cp1252"), SITE_URL + "/t?id={id}")

    assert (thread.title, thread.opening.votes) == ("Is the café open?", 1200)
    assert list_post_texts(thread)[1:] == ["Yes; until five.", "Not on Sundays."]
    assert thread.opening.created == datetime(2026, 3, 25, tzinfo=UTC)
    assert thread.replies[1].url == f"{SITE_URL}/t?id=7"
    assert export.warnings == ["Left out 1 private post.", "These columns were not read: Mood."]


def test_the_example_csv_is_read_without_warnings():
    threads, export = read_threads((files("examples") / "help-channel.csv").read_bytes())

    assert (len(threads), sum(not thread.replies for thread in threads), export.warnings) == (
        26,
        2,
        [],
    )


def test_a_csv_file_above_the_size_limit_is_streamed(tmp_path):
    path, padding = tmp_path / "large.csv", "x" * 100_000
    with path.open("w") as file:
        file.write("id,question,answer,padding\n")
        file.writelines(
            f"{index % 300},Why {index % 300}?,Because.,{padding}\n" for index in range(600)
        )
    assert path.stat().st_size > MAX_FILE_BYTES

    tracemalloc.start()
    reply_counts = [len(thread.replies) for thread in read_forum_export(path, path.name).threads]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert reply_counts == [2] * 300
    assert peak_bytes < MAX_FILE_BYTES / 5


VALID_RECORD = '{"title": "Why?"}\n'
XML_WITH_ENTITY = '<!DOCTYPE posts [<!ENTITY a "b">]><posts><row Id="1" Body="&a;"/></posts>'
# Maps part of an expected error message to a function that builds the invalid export.
INVALID_EXPORTS = {
    "is empty": lambda: " \n",
    "holds no posts": lambda: "[]",
    "is not an export": lambda: "Dear reader, this is a letter.\nIt has two lines.",
    "is not a text file": lambda: "%PDF-1.7\n",
    "not a ZIP": lambda: b"7z\xbc\xaf\x27\x1c",
    "damaged ZIP": lambda: build_zip({"a.json": VALID_RECORD})[:-30],
    "holds no channels.json": lambda: build_zip({"a.txt": "Hello"}),
    "200 times its size": lambda: build_zip({"a.json": " " * (MAX_FILE_BYTES + 1)}),
    "part of a Slack export": lambda: '[{"type": "message", "ts": "1.2"}]',
    "has a DOCTYPE": lambda: XML_WITH_ENTITY,
    "has <html> on line 1": lambda: "<html><body>Sign in</body></html>",
    "cut short on line 2": lambda: '<posts>\n<row Id="1"',
    "over 20 MB on line 1": lambda: '<posts><row Body="' + "x" * 22 * 2**20,
    "over 20 MB on line 2": lambda: VALID_RECORD + '{"body": "' + "x" * 21 * 2**20 + '"}',
    "nested too deeply on line 2": lambda: VALID_RECORD + '{"a":' * 100_000,
    "not valid JSON in the record on line 3 of b.jsonl": lambda: build_zip(
        {"b.jsonl": VALID_RECORD * 2 + "{"}
    ),
    "no question on line 2": lambda: VALID_RECORD + '{"answer": "So."}',
    "no “body” in an answer on line 1": lambda: '{"title": "Why?", "answers": [{"html": "So."}]}',
    "“many” as score on line 2, which is not a whole": lambda: "question,votes\nWhy?,many",
    "“maybe” as private on line 2": lambda: "question,private\nWhy?,maybe",
    "line 2, which could be more than one date": lambda: "question,date\nWhy?,01/02/2026",
    "3 cells on line 2": lambda: "question,answer\nWhy?,So,there",
    "same id for different questions on line 2 and on line 3": lambda: "id,title\n1,Why?\n1,How?",
}


@pytest.mark.parametrize("expected_message", INVALID_EXPORTS)
def test_an_invalid_export_raises_a_one_line_error_with_the_cause(expected_message):
    with pytest.raises(UnreadableDocument) as error:
        read_threads(INVALID_EXPORTS[expected_message]())

    assert expected_message in error.value.reason
    assert "\n" not in error.value.reason
