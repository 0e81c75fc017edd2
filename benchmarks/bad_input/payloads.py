"""Valid forum exports and request bodies, and generators that mutate them."""

import json
from random import Random
from typing import Any
from urllib.parse import urlencode
from xml.sax.saxutils import quoteattr

from benchmarks.bad_input.file_builders import build_zip
from benchmarks.bad_input.grammar import expand_template
from benchmarks.bad_input.mutation import mutate_bytes, mutate_json

DATETIME = "2026-01-02T03:04:05Z"
QUESTION = "How do I book leave?"
ANSWER_HTML = "<p>Ask Bursar for the form.</p>"
SLACK_TIMESTAMP = "1780000000.000100"
MESSAGE = {
    "type": "message",
    "ts": SLACK_TIMESTAMP,
    "thread_ts": SLACK_TIMESTAMP,
    "user": "U1",
    "text": QUESTION,
}
OPTIONAL_MESSAGE_FIELDS = {
    "files": [{"id": "F1", "name": "a.pdf"}],
    "reactions": [{"name": "+1", "users": ["U1"], "count": 1}],
    "user_profile": {"real_name": "Bursar"},
    "attachments": [{"text": "a"}],
    "blocks": [{"type": "rich_text", "elements": [{"type": "text", "text": "a"}]}],
}
GENERIC_THREAD = {
    "id": 1,
    "question": QUESTION,
    "created": DATETIME,
    "tags": ["a"],
    "score": 1,
    "author": "bursar",
}
ANSWER = {"body": ANSWER_HTML, "score": 2, "accepted": True, "url": "https://example.com/1"}
DISCOURSE_POST = {
    "post_number": 1,
    "username": "bursar",
    "cooked": ANSWER_HTML,
    "created_at": DATETIME,
    "post_type": 1,
}
LIKED_POST_FIELDS = {"post_number": 2, "actions_summary": [{"id": 2, "count": 3}]}
PIAZZA_ANSWER = {
    "type": "i_answer",
    "history": [{"subject": QUESTION, "content": ANSWER_HTML, "created": DATETIME}],
}
PIAZZA_FOLLOW_UP = {
    "type": "followup",
    "subject": QUESTION,
    "uid": "a",
    "children": [{"subject": ANSWER_HTML}],
}
RECORDS: tuple[Any, ...] = (
    GENERIC_THREAD | {"answers": [ANSWER], "url": "https://example.com", "views": 4},
    {"id": 9, "title": QUESTION, "views": 4, "tags": [{"name": "a"}], "slug": "a"}
    | {
        "post_stream": {
            "posts": [DISCOURSE_POST, DISCOURSE_POST | LIKED_POST_FIELDS],
            "stream": [1, 2],
        }
    },
    {
        "id": "p",
        "nr": 1,
        "history": PIAZZA_ANSWER["history"],
        "children": [PIAZZA_ANSWER, PIAZZA_FOLLOW_UP],
    }
    | {"change_log": [{"uid": "a", "v": "all"}], "folders": ["a"], "config": {}}
    | {"tag_good": [{"name": "Bursar"}], "unique_views": 3},
)
SLACK_EXPORT_FILES = {
    "users.json": [{"id": "U1", "team_id": "T1", "name": "a", "profile": {"real_name": "Bursar"}}],
    "channels.json": [{"id": "C1", "name": "help"}],
    "help/2026-05-28.json": [
        MESSAGE,
        MESSAGE | OPTIONAL_MESSAGE_FIELDS | {"ts": "1780000060.000100"},
    ],
}
STACK_EXCHANGE_ROWS = [
    {
        "Id": 1,
        "PostTypeId": 1,
        "Title": QUESTION,
        "Tags": "<a>",
        "Score": 1,
        "CreationDate": DATETIME,
    },
    {
        "Id": 2,
        "PostTypeId": 2,
        "ParentId": 1,
        "Body": ANSWER_HTML,
        "ViewCount": 1,
        "OwnerUserId": 1,
    },
]
PAGE = {"id": 1, "title": "Leave", "url": "https://example.com/a", "public": True}
BODIES_BY_PATH: dict[str, tuple[Any, ...]] = {
    "/webhooks/generic": (
        {"type": "page.updated", "timestamp": DATETIME, "data": PAGE | {"content": ANSWER_HTML}},
        {"data": PAGE | {"file": {"name": "a.txt", "base64": "YQ=="}}},
        {"type": "page.deleted", "data": {"id": "1"}},
    ),
    "/webhooks/confluence": ({"event": "page_updated", "timestamp": 1, "page": {"id": 1}},),
    "/webhooks/wordpress": ({"id": "a", "post": 1, "type": "page"},),
    "/api/v1/documents/text": (
        {"text": ANSWER_HTML, "title": "Leave", "count": 3, "level": "tree"},
    ),
    "/api/v1/question-lists/text": ({"text": QUESTION},),
}
INTERACTION_CONTEXT = {"user": {"id": "U1"}, "team": {"id": "T1"}, "channel": {"id": "C1"}}
MODAL_VALUES = {"upload": {"upload": {"files": [{"id": "F1"}]}}, "count": {"count": {"value": "3"}}}
VIEW = {"id": "V1", "callback_id": "make_faq", "private_metadata": '{"channel": "C1"}'}
DIRECT_MESSAGE_FIELDS = {"channel": "D1", "channel_type": "im", "files": [{"id": "F1"}]}
SLACK_PAYLOADS: tuple[Any, ...] = (
    {"command": "/faq", "text": "last 3", "user_id": "U1", "channel_id": "C1"},
    {"type": "event_callback", "event": MESSAGE | DIRECT_MESSAGE_FIELDS},
    {"type": "event_callback", "event": {"type": "file_deleted", "file_id": "F1"}},
    {
        "type": "message_action",
        "callback_id": "make_faq",
        "message": MESSAGE,
        **INTERACTION_CONTEXT,
    },
    {
        "type": "view_submission",
        "view": VIEW | {"type": "modal", "state": {"values": MODAL_VALUES}},
        **INTERACTION_CONTEXT,
    },
    {
        "type": "block_actions",
        "actions": [{"action_id": "share", "value": "a:b"}],
        **INTERACTION_CONTEXT,
    }
    | {"state": {"values": {"a:b": {"tick": {"selected_options": []}}}}},
)


def generate_export(rng: Random) -> bytes:
    export_format = rng.choice(("json", "json", "slack", "xml", "csv"))
    if export_format == "json":
        record = rng.choice(RECORDS)
        data = json.dumps([record, mutate_json(record, rng)][rng.randrange(2) :]).encode()
    elif export_format == "slack":
        name = rng.choice([*SLACK_EXPORT_FILES, "help/2026-05-28.json"])
        files = SLACK_EXPORT_FILES | {name: mutate_json(SLACK_EXPORT_FILES[name], rng)}
        data = build_zip({name: json.dumps(content) for name, content in files.items()})
    elif export_format == "xml":
        rows = [
            row
            for row in (mutate_json(row, rng) for row in STACK_EXCHANGE_ROWS)
            if isinstance(row, dict)
        ]
        row_attributes = (
            " ".join(f"{key}={quoteattr(str(value))}" for key, value in row.items()) for row in rows
        )
        body = "".join(f"<row {attributes}/>" for attributes in row_attributes)
        data = f'<?xml version="1.0" encoding="utf-8"?><posts>{body}</posts>'.encode(
            errors="replace"
        )
    else:
        row = '«number»,"«text»","«md»",«number»,«value»\n'
        data = expand_template(f"id,question,answer,score,created\n{row}", rng).encode()
    return mutate_bytes(data, rng) if rng.random() < 0.25 else data


def generate_request_body(path: str, rng: Random) -> bytes:
    data = json.dumps(mutate_json(rng.choice(BODIES_BY_PATH[path]), rng)).encode()
    return mutate_bytes(data, rng) if rng.random() < 0.1 else data


def generate_slack_body(rng: Random) -> bytes:
    valid_payload = rng.choice(SLACK_PAYLOADS)
    key = "event_id" if "event" in valid_payload else "trigger_id"
    payload = mutate_json(valid_payload | {key: str(rng.random())}, rng)
    if "event" in valid_payload:
        return json.dumps(payload).encode()
    is_form = "command" in valid_payload and isinstance(payload, dict)
    return urlencode(
        payload if is_form else {"payload": json.dumps(payload)}, errors="replace"
    ).encode()
