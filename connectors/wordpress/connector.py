"""The `Site` implementation for WordPress, and the lookup of collection targets."""

from collections.abc import Callable, Iterator, Mapping
from html import unescape
from urllib.parse import parse_qsl, urlsplit

from connectors.contract import PlatformError, Posting, Receipt, Target
from connectors.http import SiteClient, build_basic_auth_header
from connectors.pages import Attachment, Event, Gone, Listed, Ours, Page
from connectors.wordpress.client import (
    WordPressClient,
    fetch_post_types,
    find_post,
    has_route,
    list_posts,
    resolve_category_ids,
    resolve_post_types,
)
from connectors.wordpress.fetch import fetch_source_post, is_site_url, list_source_posts
from connectors.wordpress.publish import UPDATE_PLUGIN_HINT, publish_faq
from connectors.wordpress.schemas import WordPressAccount, WordPressPost
from connectors.wordpress.settings import WordPressSettings
from connectors.wordpress.webhooks import parse_wordpress_event


class WordPressConnector:
    name = "wordpress"
    label = "WordPress"
    target_hint = "Page address or id"

    def __init__(self, settings: WordPressSettings) -> None:
        self.settings = settings
        self.auto_publish = settings.auto_publish
        self.secret = settings.webhook_secret.get_secret_value()
        self.has_secret = bool(self.secret)
        authorization = build_basic_auth_header(settings.user, settings.token.get_secret_value())
        setting_names = ("FAQGEN_WORDPRESS_URL", "FAQGEN_WORDPRESS_TOKEN")
        self.client = WordPressClient(
            SiteClient(self.label, settings.url, *setting_names, authorization)
        )

    def check(self) -> str:
        account = self.client.parse_response(
            WordPressAccount, self.client.call_route("/wp/v2/users/me", {"context": "edit"})
        )
        if not account.capabilities.get("edit_others_posts"):
            message = "FAQGEN_WORDPRESS_USER may not edit others' posts. Give it the Editor role."
            raise PlatformError(message, permanent=True)
        resolve_post_types(self.client, self.settings.types)
        resolve_category_ids(self.client, self.settings.categories)
        if not has_route(self.client, "/faqgen/v1"):
            return f"{account.username}, without the faqgen plugin"
        if not has_route(self.client, "/faqgen/v1/version"):
            return f"{account.username}, with an outdated faqgen plugin. {UPDATE_PLUGIN_HINT}"
        return f"{account.username}, with the faqgen plugin"

    def read_event(self, headers: Mapping[str, str], body: bytes) -> Event | None:
        return parse_wordpress_event(headers, body, self.secret, self.settings.types)

    def list_pages(self, scope: str = "") -> Iterator[Listed]:
        return list_source_posts(self.client, self.settings, scope)

    def fetch(self, page_id: str) -> Page | Gone | Ours:
        return fetch_source_post(self.client, self.settings, page_id)

    def download(self, attachment: Attachment) -> bytes:
        return self.client.anonymous_client.site.download(attachment.address)

    def find_target(self, name: str) -> Target:
        return find_target_post(self.client, name)

    def post(self, posting: Posting, save_receipt: Callable[[Receipt], None]) -> None:
        publish_faq(self.client, self.settings, posting, save_receipt)


def find_target_post(client: WordPressClient, name: str) -> Target:
    """Resolve `name`, a post id or URL, to a collection target."""
    post = resolve_post(client, name.strip())
    if post is None or post.status == "trash":
        raise PlatformError(
            "WordPress has no such page. Give its id, or its address as it is in the editor.",
            permanent=True,
        )
    target_fields = {"post": str(post.id), "collection": True}
    label = unescape(post.title) or f"Post {post.id}"
    # Always public: an author can publish a draft or private page, collection included.
    return Target(str(post.id), target_fields, label, post.link, public=True)


def resolve_post(client: WordPressClient, name: str) -> WordPressPost | None:
    """Return the post that `name` identifies by its id, its editor URL or its permalink."""
    if is_post_id(name):
        return find_post(client, name, ())
    if not is_site_url(client.site, name):
        raise PlatformError(
            f"Give a page's id, or an address that starts with {client.site.url}.", permanent=True
        )
    url = urlsplit(name)
    query = dict(parse_qsl(url.query))
    for key in ("p", "page_id", "post"):
        if is_post_id(query.get(key, "")):
            return find_post(client, query[key], ())
    for post_type in fetch_post_types(client).values():
        # With plain permalinks, the URL of a custom post type is ?TYPE=SLUG.
        slug = query.get(post_type.slug) or url.path.rstrip("/").rpartition("/")[2]
        for post in list_posts(client, post_type, {"slug": slug} if slug else {}):
            if post.link.rstrip("/") == name.partition("#")[0].rstrip("/"):
                return post
    return None


def is_post_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20
