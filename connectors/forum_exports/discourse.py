"""Reads Discourse topics from `/t/{id}.json` and their categories from `/site.json`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from connectors.forum_exports.export import SKIP_HIDDEN, SKIP_ORPHANED, SKIP_PRIVATE, ImportLog
from connectors.forum_exports.markup import clean_title, convert_html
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

REGULAR_POST_TYPE, WHISPER_POST_TYPE = 1, 4  # types 2 and 3 are notices such as "closed this topic"
LIKE_ACTION_ID = 2
PARTIAL_TOPICS_NOTICE = (
    "Some topics hold only their first posts. Add the rest from /t/ID/posts.json."
)
SKIP_RESTRICTED = "topic(s) in a category that site.json does not list as open"
SKIP_UNKNOWN_CATEGORY = "topic(s) that a signed-in user fetched"
ADD_CATEGORIES_NOTICE = (
    "To keep those in open categories, add the forum's /site.json to the export. If that lists "
    "only some categories, add /categories/find.json?ids[]=ID for the others."
)


class DiscourseAction(RecordSchema):
    id: int
    count: int = 0


class DiscoursePost(RecordSchema):
    post_number: int
    post_type: int = REGULAR_POST_TYPE
    cooked: str = ""
    created_at: DateTimeField = None
    user_id: int = 0  # negative for the system and its bots
    username: str = ""
    name: str = ""
    staff: bool = False
    accepted_answer: bool = False
    actions_summary: tuple[DiscourseAction, ...] = ()
    hidden: bool = False
    user_deleted: bool = False
    deleted_at: str = ""

    def get_skip_reason(self) -> str:
        if self.post_type == WHISPER_POST_TYPE:
            return SKIP_PRIVATE
        return SKIP_HIDDEN if self.hidden or self.user_deleted or self.deleted_at else ""


class DiscoursePostStream(RecordSchema):
    posts: list[DiscoursePost]
    stream: tuple[int, ...] = ()


class DiscourseCategory(RecordSchema):
    id: int
    read_restricted: bool = True


class DiscourseTopic(RecordSchema):
    id: int
    post_stream: DiscoursePostStream
    title: str = ""
    archetype: str = "regular"
    visible: bool = True
    deleted_at: str = ""
    closed: bool = False
    pinned_at: str = ""
    tags: TagsField = ()
    views: CountField = None
    participant_count: CountField = None
    category_id: int = 0
    categories: tuple[DiscourseCategory, ...] = ()  # set only if categories are loaded lazily
    draft_sequence: int | None = None  # set only if a signed-in user fetched the topic


class DiscourseSite(RecordSchema):
    categories: tuple[DiscourseCategory, ...] = ()
    # If true, `categories` lists only the user's sidebar categories (none for an anonymous user).
    lazy_load_categories: bool = False


@dataclass
class CategoryIndex:
    """The categories that the records of an export describe."""

    open_ids: set[int] = field(default_factory=set)
    restricted_ids: set[int] = field(default_factory=set)
    has_site_record: bool = False
    is_lazy_loaded: bool = False

    def add_categories(self, categories: Iterable[DiscourseCategory]) -> None:
        for category in categories:
            (self.restricted_ids if category.read_restricted else self.open_ids).add(category.id)

    def is_restricted(self, category_id: int) -> bool:
        """Return whether the category with `category_id` is known to be restricted.

        A complete site.json omits only the categories that the user who fetched it cannot read, so
        an unlisted category counts as restricted.
        """
        is_complete = self.has_site_record and not self.is_lazy_loaded
        return category_id in self.restricted_ids or (
            is_complete and category_id not in self.open_ids
        )


def is_discourse_site_record(record: ExportRecord) -> bool:
    if "post_stream" in record.fields:
        return False
    categories = record.fields.get("categories")
    return "lazy_load_categories" in record.fields or (
        isinstance(categories, list)
        and any(isinstance(item, dict) and "read_restricted" in item for item in categories)
    )


def read_discourse_threads(
    records: Iterable[ExportRecord], site_url: str, import_log: ImportLog
) -> Iterator[Thread]:
    names = NameDetector()
    categories = CategoryIndex()

    def iter_items() -> Iterator[tuple[str, float, DiscourseTopic]]:
        for position, record in enumerate(records):
            if is_discourse_site_record(record):
                site = validate_record(DiscourseSite, record.fields, record.location)
                categories.add_categories(site.categories)
                categories.has_site_record = True
                categories.is_lazy_loaded |= site.lazy_load_categories
                continue
            topic = validate_record(DiscourseTopic, record.fields, record.location)
            categories.add_categories(topic.categories)
            for post in topic.post_stream.posts:
                names.add_aliases(post.username)
                (names.add_names if " " in post.name else names.add_aliases)(post.name)
            yield str(topic.id), position, topic

    for pages in group_by_thread(iter_items(), import_log):
        topic = next((page for page in pages if page.title), pages[0])
        posts_by_number = {
            post.post_number: post for page in pages for post in page.post_stream.posts
        }
        posts = [posts_by_number[post_number] for post_number in sorted(posts_by_number)]
        if skip_reason := get_topic_skip_reason(pages, categories):
            import_log.exclude_thread(str(topic.id), skip_reason)
        elif not topic.title or 1 not in posts_by_number:
            # Skip the posts: only the topic's first page states whether the topic is visible.
            import_log.skip_counts[SKIP_ORPHANED] += len(posts)
        elif skip_reason := posts_by_number[1].get_skip_reason():
            import_log.exclude_thread(str(topic.id), skip_reason)
        elif topic.draft_sequence is not None and topic.category_id not in categories.open_ids:
            import_log.skip_counts[SKIP_UNKNOWN_CATEGORY] += 1
            import_log.add_notice(ADD_CATEGORIES_NOTICE)
        else:
            if len(posts) < len(topic.post_stream.stream):
                import_log.add_notice(PARTIAL_TOPICS_NOTICE)
            authors = [name for post in posts for name in (post.username, post.name)]
            yield redact_thread(build_thread(topic, posts, site_url, import_log), names, authors)


def get_topic_skip_reason(pages: list[DiscourseTopic], categories: CategoryIndex) -> str:
    """Return why a topic must be excluded, or "" if nothing marks it as private."""
    if any(page.archetype == "private_message" for page in pages):
        return "private message(s)"
    if any(page.deleted_at or not page.visible for page in pages):
        return "unlisted or deleted topic(s)"
    is_restricted = any(categories.is_restricted(page.category_id) for page in pages if page.title)
    return SKIP_RESTRICTED if is_restricted else ""


def build_thread(
    topic: DiscourseTopic, posts: list[DiscoursePost], site_url: str, import_log: ImportLog
) -> Thread:
    first_post, *later_posts = posts
    import_log.skip_counts.update(filter(None, map(DiscoursePost.get_skip_reason, later_posts)))
    replies = [
        reply
        for reply in later_posts
        if reply.post_type == REGULAR_POST_TYPE
        and reply.user_id >= 0
        and not reply.get_skip_reason()
    ]
    is_solved = any(reply.accepted_answer for reply in replies)

    def build_post(post: DiscoursePost) -> Post:
        by_asker = "" != post.username == first_post.username
        return Post(
            convert_html(post.cooked, import_log),
            # The URL omits the slug, which is derived from the title and may contain names.
            site_url and f"{site_url}/t/{topic.id}/{post.post_number}",
            post.created_at,
            sum(action.count for action in post.actions_summary if action.id == LIKE_ACTION_ID),
            endorsed=post.accepted_answer if is_solved else post.staff and not by_asker,
            by_asker=by_asker,
        )

    return Thread(
        str(topic.id),
        clean_title(topic.title),
        build_post(first_post),
        tuple(map(build_post, replies)),
        is_note=bool(topic.pinned_at) and "?" not in topic.title,
        tags=topic.tags,
        views=topic.views,
        collaborators=topic.participant_count
        or len({post.username for post in (first_post, *replies)}),
        follow_ups=len(replies),
        closed=topic.closed and not is_solved,  # solved topics are often closed automatically
    )
