"""Reads Piazza posts in the format that the `content.get` API call returns."""

import re
from collections.abc import Iterable, Iterator

from connectors.forum_exports.export import SKIP_HIDDEN, SKIP_PRIVATE, ImportLog
from connectors.forum_exports.markup import clean_title, convert_markup
from connectors.forum_exports.records import (
    CountField,
    DateTimeField,
    ExportRecord,
    RecordSchema,
    TagsField,
    group_by_thread,
    validate_record,
)
from connectors.forum_exports.redaction import NameDetector, redact_thread
from pipeline.mining.types import Post, Thread

STAFF_ROLES = ("instructor", "professor", "ta")


class PiazzaRevision(RecordSchema):
    subject: str = ""
    content: str = ""
    uid: str = ""


class PiazzaChange(RecordSchema):
    v: str = ""  # visibility
    uid: str = ""
    uid_a: str = ""  # replaces `uid` for an anonymous author


class PiazzaEndorser(RecordSchema):
    name: str = ""
    role: str = ""
    admin: bool = False


class PiazzaPostConfig(RecordSchema):
    feed_groups: str = ""  # the users or groups to which the post is restricted
    ionly: bool = False  # visible to instructors only


class PiazzaPost(RecordSchema):
    """A top-level post, or an answer, follow-up or feedback nested under one."""

    id: str = ""
    nr: int = 0
    type: str = ""
    status: str = ""
    subject: str = ""  # the text of a follow-up or feedback
    uid: str = ""
    created: DateTimeField = None
    history: tuple[PiazzaRevision, ...] = ()  # newest first
    change_log: tuple[PiazzaChange, ...] = ()
    children: tuple[PiazzaPost, ...] = ()
    config: PiazzaPostConfig = PiazzaPostConfig()
    folders: TagsField = ()
    unique_views: CountField = None
    tag_good: tuple[PiazzaEndorser, ...] = ()
    tag_good_arr: tuple[str, ...] = ()
    tag_endorse: tuple[PiazzaEndorser, ...] = ()
    tag_endorse_arr: tuple[str, ...] = ()

    def get_skip_reason(self) -> str:
        audience = next((change.v for change in reversed(self.change_log) if change.v), "all")
        is_limited = self.config.feed_groups or self.config.ionly
        if self.status == "private" or audience != "all" or is_limited:
            return SKIP_PRIVATE
        return SKIP_HIDDEN if self.status == "deleted" else ""

    def get_author_id(self) -> str:
        return self.history[-1].uid if self.history else self.uid


def read_piazza_threads(
    records: Iterable[ExportRecord], site_url: str, import_log: ImportLog
) -> Iterator[Thread]:
    names = NameDetector()

    def iter_items() -> Iterator[tuple[str, float, PiazzaPost]]:
        for position, record in enumerate(records):
            root = validate_record(PiazzaPost, record.fields, record.location)
            for post in (root, *iter_descendants(root, ImportLog())):
                names.add_names(
                    *(endorser.name for endorser in (*post.tag_good, *post.tag_endorse))
                )
            yield root.id or str(root.nr or record.location), position, root

    for *_, root in group_by_thread(iter_items(), import_log):
        if skip_reason := root.get_skip_reason():
            import_log.exclude_thread(root.id or str(root.nr), skip_reason)
        elif root.type == "poll":
            import_log.skip_counts["poll(s)"] += 1
        elif root.history:
            yield redact_thread(build_thread(root, site_url, import_log), names)


def iter_descendants(parent: PiazzaPost, import_log: ImportLog) -> Iterator[PiazzaPost]:
    for child in parent.children:
        if skip_reason := child.get_skip_reason():
            import_log.skip_counts[skip_reason] += 1
        elif child.type != "dupe":  # a merged duplicate, whose original visibility is unknown
            yield child
            yield from iter_descendants(child, import_log)


def build_thread(root: PiazzaPost, site_url: str, import_log: ImportLog) -> Thread:
    def build_post(post: PiazzaPost) -> Post:
        text = post.history[0].content if post.history else post.subject
        endorsers = (*post.tag_good, *post.tag_endorse)
        return Post(
            convert_markup(re.sub("</?md>", "", text), import_log),
            f"{site_url}/post/{root.nr}" if site_url and root.nr else "",
            post.created,
            max(len(endorsers), len(post.tag_good_arr) + len(post.tag_endorse_arr)),
            endorsed=post.type == "i_answer"
            or any(endorser.admin or endorser.role in STAFF_ROLES for endorser in endorsers),
            by_asker=post is root or "" != post.get_author_id() == root.get_author_id(),
        )

    replies = list(iter_descendants(root, import_log))
    return Thread(
        root.id or str(root.nr),
        clean_title(root.history[0].subject),
        build_post(root),
        tuple(map(build_post, replies)),
        is_note=root.type == "note",
        tags=root.folders,
        views=root.unique_views,
        collaborators=len({change.uid or change.uid_a for change in root.change_log} - {""})
        or None,
        follow_ups=sum(post.type in ("followup", "feedback") for post in replies),
    )
