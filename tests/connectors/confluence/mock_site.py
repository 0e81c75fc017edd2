"""The state of a mock Confluence site, and the user actions that change it."""

import hashlib
import hmac
import itertools
import json
import re
from dataclasses import dataclass, field
from html import unescape

from lxml import etree

USER, TOKEN, SECRET = "faq@example.org", "token-of-the-wiki", "secret-of-the-wiki"
SPACE_ID_BY_KEY = {"HR": "11", "IT": "12", "OLD": "13", "~admin": "14"}
COUNTER = itertools.count(1_790_000_000_000)


class HttpStatusError(Exception):
    """Aborts a mock request. The only argument is the HTTP status."""


@dataclass
class MockPage:
    id: str
    title: str
    history: list  # the body of each version
    space: str = "HR"
    parent: str | None = None
    type: str = "page"
    status: str = "current"
    labels: tuple = ()
    readers: tuple = ()  # the groups that reading is restricted to; the bot is in "staff"
    files: dict = field(default_factory=dict)  # file name -> the content of each version
    is_created_by_bot: bool = False
    comments: tuple = ()
    draft: str | None = None  # the body with an author's unpublished edits
    has_public_link: bool = False  # Cloud only; it is not reported by any API

    @property
    def body(self):
        return self.history[-1]


def normalize_storage_format(body):
    """Reject malformed XML, and rewrite entities and macro ids as Confluence does on saving."""
    try:
        xml = re.sub(r"&(?:nbsp|eacute);", " ", body)
        etree.fromstring(f'<page xmlns:ac="ac" xmlns:ri="ri">{xml}</page>')
    except etree.XMLSyntaxError:
        raise HttpStatusError(400) from None
    body = body.replace("&#x27;", "'").replace("\xa0", "&nbsp;").replace("é", "&eacute;")
    macro_pattern = r'(<ac:structured-macro ac:name="\w+")>'
    return re.sub(macro_pattern, lambda match: f'{match[1]} ac:macro-id="{next(COUNTER)}">', body)


def strip_tags(body):
    return unescape(re.sub(r"<[^>]*>", "", body))


class MockConfluence:
    def __init__(self, is_cloud):
        self.is_cloud = is_cloud
        self.pages, self.events, self.requests = {}, [], []
        # (HTTP method or "anonymous", response) pairs. Each overrides one matching request.
        self.faults = []
        self.should_lose_response = False  # apply the next write, but answer it with 504
        self.before_write = None  # a function to call before the next update
        self.token, self.allows_anonymous = TOKEN, False
        self.can_delete = self.can_purge = self.can_delete_versions = self.can_restore = True
        self.is_api_closed_to_visitors = False
        self.has_version_conflicts = False  # answer 409 to the first deletion after each update
        self.is_update_settling = False
        self.omitted_expansions = ()  # the fields that search results lack
        self.unindexed_ids = set()  # the pages that the search omits
        self.cdn_url = None  # if set, the media host redirects downloads to it
        self.viewer_groups = {}  # space key -> groups; the default is ("staff",)
        self.is_admin = False
        self.write_count = 0

    def add_page(self, title, body="<p>Ask first.</p>", **fields):
        page = MockPage(
            str(next(COUNTER) % 10**9), title, [normalize_storage_format(body)], **fields
        )
        self.check_title(page, title)
        self.pages[page.id] = page
        self.events.append(("page_created", page.id))
        return page

    def save_page(self, page, body=None, title=None):
        self.check_title(page, title or page.title)
        page.history.append(page.body if body is None else normalize_storage_format(body))
        page.title = title or page.title
        self.events.append(("page_updated", page.id))

    def check_title(self, page, title):
        other_pages = (
            other
            for other in self.pages.values()
            if other is not page and other.status != "trashed"
        )
        if len(title) > 255 or any(
            (other.space, other.title) == (page.space, title) for other in other_pages
        ):
            raise HttpStatusError(400)

    def trash_page(self, page):
        """Trash `page` and move its children to its parent."""
        page.status = "trashed"
        for child in self.pages.values():
            child.parent = page.parent if child.parent == page.id else child.parent
        self.events.append(("page_removed", page.id))

    def restore_page(self, page):
        page.status = "current"
        self.events.append(("page_restored", page.id))

    def restrict_page(self, page, *groups):
        page.readers = groups
        self.events.append(("content_permissions_updated", page.id))

    def move_page(self, page, parent=None, space="HR"):
        """Move `page` with its descendants, which get no event and no new version."""
        page.parent = parent
        for candidate in self.pages.values():
            candidate.space = (
                space if page in (candidate, *self.list_ancestors(candidate)) else candidate.space
            )
        self.events.append(("page_moved", page.id))

    def list_ancestors(self, page):
        parent = self.pages.get(page.parent)
        return [*self.list_ancestors(parent), parent] if parent else []

    def is_visible_to_bot(self, page):
        return all(
            not node.readers or "staff" in node.readers
            for node in [*self.list_ancestors(page), page]
        )

    def render_page(self, page):
        """Return the body that a reader sees, with each include macro expanded."""
        bodies = {
            other.title: other.body
            for other in self.pages.values()
            if (other.space, other.status) == (page.space, "current")
        }
        pattern = r'<ac:structured-macro ac:name="include".*?title="(.*?)".*?</ac:structured-macro>'
        return re.sub(pattern, lambda match: bodies.get(match[1], "Page not found."), page.body)

    def list_bot_pages(self):
        return [
            page
            for page in self.pages.values()
            if page.is_created_by_bot and page.status == "current"
        ]

    def get_all_bot_text(self):
        """Return the titles and all versions of the bot's pages, including trashed pages."""
        bot_pages = (page for page in self.pages.values() if page.is_created_by_bot)
        return " ".join(text for page in bot_pages for text in (page.title, *page.history))

    def build_webhook_request(self, name, page_id, secret=SECRET):
        """Return the webhook request for the event `name`, as arguments for a test client."""
        if self.is_cloud:
            body = json.dumps({"page": {"id": page_id}})
            return {"data": body, "headers": {"X-Faqgen-Secret": secret}}
        subject = {"content" if name.startswith("content") else "page": {"id": int(page_id)}}
        body = json.dumps({"timestamp": next(COUNTER), "event": name, "userKey": "8a01"} | subject)
        return build_signed_request(body, secret)


def build_signed_request(body, secret=SECRET):
    signature = hmac.new(secret.encode(), body.encode(), hashlib.sha256).hexdigest()
    return {"data": body, "headers": {"X-Hub-Signature": f"sha256={signature}"}}
