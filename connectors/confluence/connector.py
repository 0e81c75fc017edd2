"""The `Site` implementation for Confluence, and the lookup of collection targets."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from urllib.parse import unquote_plus

from connectors.confluence.client import CloudClient, ConfluenceClient, DataCenterClient
from connectors.confluence.fetch import (
    build_unknown_space_error,
    fetch_page,
    fetch_space_viewer_groups,
    list_selected_spaces,
    list_source_pages,
)
from connectors.confluence.publish import PublishStateTracker, publish_collection, publish_page_faq
from connectors.confluence.render import find_marked_blocks, is_collection
from connectors.confluence.settings import ConfluenceSettings
from connectors.confluence.webhooks import parse_cloud_event, parse_data_center_event
from connectors.contract import Posting, Receipt, Target, build_permanent_error
from connectors.http import SiteClient, build_basic_auth_header
from connectors.pages import Attachment, Event, Gone, Listed, Ours, Page

_PAGE_ID_URL_PATTERN = re.compile(
    r"(?:^|[?&]pageId=|/pages/(?:edit(?:-v2)?/)?)([0-9]{1,19})(?:$|[/?&#])"
)
_PAGE_TITLE_URL_PATTERN = re.compile(r"/display/([^/?#]+)/([^/?#]+)")  # space key, page title


class ConfluenceConnector:
    name = "confluence"
    label = "Confluence"
    target_hint = "Page address or id"

    def __init__(self, settings: ConfluenceSettings) -> None:
        token = settings.token.get_secret_value().strip()
        authorization = (
            build_basic_auth_header(settings.user, token) if settings.user else f"Bearer {token}"
        )
        site = SiteClient(
            self.label,
            settings.url,
            url_setting="FAQGEN_CONFLUENCE_URL",
            token_setting="FAQGEN_CONFLUENCE_TOKEN",
            authorization=authorization,
            headers=(("X-Atlassian-Token", "no-check"),),  # exempts writes from the XSRF check
        )
        self.client = CloudClient(site) if settings.user else DataCenterClient(site)
        self.settings = settings
        self.auto_publish = settings.auto_publish
        self.has_secret = bool(settings.webhook_secret)

    def check(self) -> str:
        account = self.client.get_account()
        space_keys = sorted(space.key for space in list_selected_spaces(self.client, self.settings))
        for key in self.settings.spaces:
            if key.lower() not in map(str.lower, space_keys):
                raise build_unknown_space_error(key)
        deployment = "Cloud" if self.settings.user else "Data Center"
        return f"{account.name} on {deployment}; spaces read: {len(space_keys)}"

    def read_event(self, headers: Mapping[str, str], body: bytes) -> Event | None:
        parse_event = parse_cloud_event if self.settings.user else parse_data_center_event
        return parse_event(self.settings.webhook_secret.get_secret_value(), headers, body)

    def fetch(self, page_id: str) -> Page | Gone | Ours:
        return fetch_page(self.client, self.settings, page_id)

    def download(self, attachment: Attachment) -> bytes:
        """Download `attachment`, following Cloud's redirect to a media host without credentials."""
        site = self.client.site
        media_hosts = [
            replace(site, url=url) for url in self.settings.media_url if self.settings.user
        ]
        return site.download(
            attachment.address,
            is_trusted=lambda url: any(host.is_same_origin(str(url)) for host in media_hosts),
        )

    def list_pages(self, scope: str = "") -> Iterator[Listed]:
        return list_source_pages(self.client, self.settings, scope)

    def space_readers(self, scope: str = "") -> Mapping[str, frozenset[str]]:
        return fetch_space_viewer_groups(self.client, self.settings, scope)

    def find_target(self, name: str) -> Target:
        return find_target_page(self.client, name)

    def post(self, posting: Posting, save_receipt: Callable[[Receipt], None]) -> None:
        # A receipt is saved before every write, so without one there is nothing to remove.
        if posting.entries or posting.receipt:
            publish = publish_collection if is_collection(posting) else publish_page_faq
            publish(self.client, posting, PublishStateTracker(posting, save_receipt))


def find_target_page(client: ConfluenceClient, name: str) -> Target:
    """Resolve `name`, a page id or URL, to a collection target."""
    name = name.strip()
    page_id = resolve_page_id(client, name)
    page = client.find_page(page_id) if page_id else None
    if page is None or page.type != "page" or not page.is_current:
        raise build_permanent_error(
            "Confluence has no such page that our account can see. "
            "Give the page's id, or its full address rather than a short link."
        )
    url = client.build_page_url(page)
    # The two origins differ if the configured URL is Cloud's API gateway.
    known_sites = (client.site, replace(client.site, url=url))
    if "://" in name and not any(site.is_same_origin(name) for site in known_sites):
        raise build_permanent_error("That address is on another site than FAQGEN_CONFLUENCE_URL.")
    if any(block.source_page_id for block in find_marked_blocks(page.body)):
        raise build_permanent_error(
            "That page is the FAQ of another page. Choose a page that people write."
        )
    return Target(
        page.id, {"section_of": page.id}, page.title, url, client.is_possibly_public(page)
    )


def resolve_page_id(client: ConfluenceClient, name: str) -> str | None:
    """Return the page id that `name` contains, or look it up for a /display/SPACE/TITLE URL."""
    if match := _PAGE_TITLE_URL_PATTERN.search(name):
        space_key, title = map(unquote_plus, match.groups())
        page_ids = (
            node.id
            for space in client.list_spaces()
            if space.key == space_key
            for node in client.find_pages_by_title(client.get_space_reference(space), title)
        )
        return next(page_ids, None)
    return match[1] if (match := _PAGE_ID_URL_PATTERN.search(name)) else None
