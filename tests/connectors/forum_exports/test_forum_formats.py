"""The Stack Exchange, Discourse and Piazza export formats."""

import json
from datetime import UTC, datetime
from xml.sax.saxutils import quoteattr

import pytest

from tests.connectors.forum_exports.builders import (
    SITE_URL,
    build_json_lines,
    build_zip,
    list_post_texts,
    read_threads,
)


def build_xml_dump(root, *rows):
    attribute_lists = (
        " ".join(f"{name}={quoteattr(str(value))}" for name, value in row.items()) for row in rows
    )
    body = "\n".join(f"<row {attributes} />" for attributes in attribute_lists)
    return f'\ufeff<?xml version="1.0" encoding="utf-8"?>\n<{root}>\n{body}\n</{root}>'


def test_stack_exchange_answers_are_grouped_with_their_questions():
    question_fields = {"PostTypeId": 1, "CreationDate": "2026-01-02T03:04:05.678", "OwnerUserId": 7}
    answer = (
        "<p>As Bursar said, use <code>@cache</code>:</p><ol><li>Add it.</li></ol><pre>f()</pre>"
    )
    posts = build_xml_dump(
        "posts",
        {"Id": 1, "PostTypeId": 2, "ParentId": 2, "Body": "<p>Merged.</p>", "OwnerUserId": 7},
        {"Id": 2, "Title": "Why slow?", "Tags": "<a><b>", "AcceptedAnswerId": 5, **question_fields}
        | {"Body": "<p>In Docker.</p>", "Score": -2, "ViewCount": 90, "CommentCount": 3},
        {
            "Id": 3,
            "Title": "Why fast?",
            "Tags": "|c|d|",
            "ClosedDate": "2026-02-01",
            **question_fields,
        },
        {"Id": 4, "PostTypeId": 5, "Body": "A tag wiki"},
        {"Id": 5, "PostTypeId": 2, "ParentId": 2, "Body": answer, "Score": 4, "OwnerUserId": 8},
        {"Id": 6, "PostTypeId": 2, "ParentId": 2, "Body": "Gone", "DeletionDate": "2026-02-01"},
        {"Id": 7, "PostTypeId": 2, "ParentId": 99, "Body": "Lost"},
    )
    users = build_xml_dump(
        "users", {"Id": 1, "DisplayName": "bursar"}, {"Id": 2, "DisplayName": "docker"}
    )

    (open_thread, closed_thread), export = read_threads(
        build_zip({"Posts.xml": posts, "Users.xml": users}), SITE_URL + "/"
    )

    assert list_post_texts(open_thread) == [
        "In Docker.",
        "Merged.",
        "As [name removed] said, use @cache:\n1. Add it.\n```\nf()\n```",
    ]
    assert (open_thread.tags, closed_thread.tags, open_thread.closed, closed_thread.closed) == (
        ("a", "b"),
        ("c", "d"),
        False,
        True,
    )
    assert (
        open_thread.opening.votes,
        open_thread.views,
        open_thread.collaborators,
        open_thread.follow_ups,
    ) == (-2, 90, 2, 5)
    assert open_thread.opening.created == datetime(2026, 1, 2, 3, 4, 5, 678000, UTC)
    assert [(reply.url, reply.endorsed, reply.by_asker) for reply in open_thread.replies] == [
        (f"{SITE_URL}/a/1", False, True),
        (f"{SITE_URL}/a/5", True, False),
    ]
    assert export.warnings == [
        "Left out 1 hidden or deleted post.",
        "Left out 1 answer to a question that is not in the export.",
    ]
    assert "--site-url" in read_threads(posts)[1].warnings[-1]


ENCODERS = {
    "array": lambda records: json.dumps(records, indent=1),
    "lines": lambda records: build_json_lines(*records),
    "archive": lambda records: build_zip(
        {f"t/{index}.json": record for index, record in enumerate(records)}
    ),
}


def build_discourse_post(number, username, cooked, **fields):
    return {"post_number": number, "username": username, "name": None, "cooked": cooked, **fields}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_discourse_skips_private_and_hidden_posts(encoding):
    html_with_quote = (
        '<aside class="quote"><div class="title">bursar:</div><blockquote>Mine</blockquote></aside>'
        '<p><a class="mention" href="/u/bursar">@bursar</a> open Preferences.</p>'
    )
    likes = [{"id": 2, "count": 3}, {"id": 6}]
    first_page = [
        build_discourse_post(1, "bursar", "<p>Mine is stuck.</p>", actions_summary=[{"id": 2}]),
        build_discourse_post(2, "warden", "A secret", post_type=4),
        build_discourse_post(3, "warden", "A secret", hidden=True),
        build_discourse_post(4, "system", "Closed", post_type=3),
    ]
    second_page = [
        build_discourse_post(
            5, "warden", html_with_quote, accepted_answer=True, actions_summary=likes
        )
    ]
    topic = {"id": 9, "title": "Change theme?", "views": 40, "tags": [{"id": 1, "name": "ui"}]}
    records = [
        topic | {"post_stream": {"posts": first_page, "stream": [1, 2, 3, 4, 5]}},
        {"id": 10, "archetype": "private_message", "post_stream": {"posts": first_page}},
        {"id": 9, "post_stream": {"posts": second_page}},
    ]

    (thread,), export = read_threads(ENCODERS[encoding](records), SITE_URL)

    assert list_post_texts(thread) == ["Mine is stuck.", "Open Preferences."]
    (answer,) = thread.replies
    assert (answer.url, answer.votes, answer.endorsed) == (f"{SITE_URL}/t/9/5", 3, True)
    assert (thread.tags, thread.views) == (("ui",), 40)
    assert export.warnings == [
        "Left out 1 private post.",
        "Left out 1 hidden or deleted post.",
        "Left out 1 private message.",
    ]
    _, partial_export = read_threads(json.dumps(records[0]), SITE_URL)
    assert "only their first posts" in partial_export.warnings[-2]


def test_a_discourse_topic_fetched_while_signed_in_requires_an_open_category():
    def build_topic(number, **fields):
        stream = {
            "posts": [
                build_discourse_post(1, "bursar", "Mine is stuck."),
                build_discourse_post(2, "warden", "Reload."),
            ]
        }
        return {
            "id": number,
            "title": "Why?",
            "category_id": number,
            "post_stream": stream,
            **fields,
        }

    def read_thread_ids(*records):
        threads, export = read_threads(build_json_lines(*records), SITE_URL)
        return [thread.id for thread in threads], export

    topics = [build_topic(number, draft_sequence=0) for number in (1, 2, 3)]
    site = {"categories": [{"id": 1, "read_restricted": False}, {"id": 2, "read_restricted": True}]}
    for records in ([site, *topics], [*topics, site]):
        ids, export = read_thread_ids(*records)
        assert (ids, export.excluded_thread_ids) == (["1"], {"2", "3"})

    untitled_page = {"id": 5, "post_stream": build_topic(5)["post_stream"]}
    ids, export = read_thread_ids(*topics, build_topic(4, draft_sequence=None), untitled_page)
    assert ids == ["4"] and not export.excluded_thread_ids
    assert "3 topics" in export.warnings[0] and "/site.json" in export.warnings[-1]

    # With lazy loading, site.json also omits open categories, and each topic lists its category.
    anonymous_topic = build_topic(4)
    described_topic = build_topic(
        6, draft_sequence=0, categories=[{"id": 6, "read_restricted": False}]
    )
    lazy_site = {"lazy_load_categories": True}
    ids, export = read_thread_ids(site | lazy_site, *topics, anonymous_topic, described_topic)
    assert (sorted(ids), export.excluded_thread_ids) == (["1", "4", "6"], {"2"})
    assert "/categories/find.json" in export.warnings[-1]
    assert read_thread_ids(lazy_site, *topics, anonymous_topic)[0] == ["4"]


@pytest.mark.parametrize("encoding", ENCODERS)
def test_piazza_uses_the_latest_revision_and_skips_private_posts(encoding):
    def build_piazza_post(number, subject, **fields):
        history = [{"subject": subject, "content": "<p>New</p>"}, {"content": "Old", "uid": "a"}]
        return {"id": f"p{number}", "nr": number, "history": history, "data": {}, **fields}

    feedback = {"type": "feedback", "subject": "Ask Bursar.", "uid": "b"}
    children = [
        {"type": "s_answer", "history": [{"content": "Maybe."}], "tag_endorse_arr": ["a"]},
        {"type": "i_answer", "history": [{"content": "<md>**Yes**, any.</md>"}]},
        {"type": "followup", "subject": "And C?", "uid": "a", "children": [feedback]},
    ]
    changes = [{"uid": "a", "v": "private"}, {"uid_a": "a_0", "v": "all"}, {"uid": "a"}]
    records = [
        build_piazza_post(
            1, "Can&#39;t I use Rust?", children=children, change_log=changes, folders=["hw1"]
        )
        | {"unique_views": 31, "tag_good": [{"name": "Bursar Emeritus"}], "tag_good_arr": ["c"]},
        build_piazza_post(2, "Secret", change_log=[{"v": "private"}]),
        build_piazza_post(3, "Secret", config={"feed_groups": "instr_1,a"}),
        build_piazza_post(4, "Secret", status="private"),
        build_piazza_post(5, "Style guide", type="note"),
    ]

    (question, note), export = read_threads(ENCODERS[encoding](records), f"{SITE_URL}/class/abc")

    assert question.title == "Can't I use Rust?"
    assert list_post_texts(question) == [
        "New",
        "Maybe.",
        "Yes, any.",
        "And C?",
        "Ask [name removed].",
    ]
    assert [reply.endorsed for reply in question.replies] == [False, True, False, False]
    assert [reply.by_asker for reply in question.replies] == [False, False, True, False]
    assert (question.opening.votes, question.collaborators, question.follow_ups) == (1, 2, 2)
    assert (question.opening.url, note.is_note) == (f"{SITE_URL}/class/abc/post/1", True)
    assert export.warnings == ["Left out 3 private posts."]
