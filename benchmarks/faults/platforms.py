"""Drivers that change documents on each platform, and read back the FAQs published there."""

import io
import json
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from standardwebhooks import Webhook
from werkzeug import Request, Response
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from benchmarks.faults.documents import (
    DELETED,
    TITLE,
    HttpRequest,
    RequestFactory,
    SyntheticDocument,
    format_deadline,
    render_html,
    render_markdown,
)
from benchmarks.faults.fault_injection import FaultInjector
from benchmarks.faults.fixtures import (
    callback_receiver,
    confluence_api,
    confluence_site,
    mock_server,
    serving,
    slack_block_kit,
    slack_user,
    slack_workspace,
    wordpress,
)
from connectors.wordpress.webhooks import compute_signature


class SlackDriver:
    """Mentions the bot with a file, in a mock Slack workspace."""

    def __init__(self, stack: ExitStack, fault_injector: FaultInjector) -> None:
        self.slack, self.lock = slack_workspace.MockWorkspace(), fault_injector.lock
        api = fault_injector.wrap_application(fault_injector.serialize_requests(self.slack))
        self.slack.url = stack.enter_context(mock_server.serve_wsgi_app(api))
        self.settings: dict[str, str] = self.slack.environment
        self.user = slack_user.SlackUser(self.slack, slack_workspace.REQUESTER, dict)
        self.mentions: dict[str, Any] = {}

    def apply_change(self, document: SyntheticDocument, day_count: int) -> RequestFactory:
        with self.lock:
            file = self.slack.add_file(render_markdown(document, day_count), f"{document.name}.md")
            payload = self.user.mention_bot(file)
        self.mentions[document.name] = payload["event"]
        return lambda: HttpRequest("/slack/events", *slack_user.sign_payload(payload))

    def get_source_id(self, document: SyntheticDocument) -> str:
        return str(self.mentions[document.name]["files"][0]["id"])

    def list_published_faqs(self, document: SyntheticDocument) -> list[str]:
        thread_ts = self.mentions[document.name]["ts"]
        messages = self.slack.list_bot_messages(slack_workspace.PUBLIC)
        return [
            slack_block_kit.render_as_text(message)
            for message in messages
            if message.get("thread_ts") == thread_ts
        ]


class GenericWebhookDriver:
    """Acts as a CMS that sends generic webhooks and receives callbacks."""

    def __init__(self, stack: ExitStack, fault_injector: FaultInjector) -> None:
        self.receiver = callback_receiver.CallbackReceiver()
        url = stack.enter_context(
            mock_server.serve_wsgi_app(fault_injector.wrap_application(self.receiver))
        )
        self.settings = {
            "FAQGEN_GENERIC_URL": f"{url}/faqs?site=1",
            "FAQGEN_GENERIC_WEBHOOK_SECRET": callback_receiver.SECRET,
            "FAQGEN_GENERIC_AUTO_PUBLISH": "true",
        }

    def apply_change(self, document: SyntheticDocument, day_count: int) -> RequestFactory:
        event_type = "page.deleted" if day_count == DELETED else "page.published"
        page = {"id": document.name, "title": TITLE, "content": render_html(document, day_count)}
        body = json.dumps(
            {"type": event_type, "timestamp": datetime.now(UTC).isoformat(), "data": page}
        )
        event_id = f"msg_{uuid.uuid4().hex}"

        def build_signed_request() -> HttpRequest:
            now = datetime.now(UTC)
            headers = {"webhook-id": event_id, "webhook-timestamp": str(int(now.timestamp()))}
            headers["webhook-signature"] = Webhook(callback_receiver.SECRET).sign(
                event_id, now, body
            )
            return HttpRequest("/webhooks/generic", body.encode(), headers)

        return build_signed_request

    def get_source_id(self, document: SyntheticDocument) -> str:
        return document.name

    def list_published_faqs(self, document: SyntheticDocument) -> list[str]:
        """Return each copy of the latest FAQ. The receiver deduplicates only by message id."""
        messages = (message["data"] for message in self.receiver.messages.values())
        faqs = [message["faqs"] for message in messages if message["id"] == document.name]
        latest = (faq for faq in faqs if faq and faq == faqs[-1])
        return [
            " ".join(f"{entry['question']} {entry['answer']}" for entry in faq) for faq in latest
        ]


class UploadDriver:
    """Uploads files through the API, which publishes nothing."""

    def __init__(self) -> None:
        self.settings = {"FAQGEN_API_TOKEN": serving.API_TOKEN}

    def apply_change(self, document: SyntheticDocument, day_count: int) -> RequestFactory:
        file = FileStorage(
            io.BytesIO(render_markdown(document, day_count).encode()), f"{document.name}.md"
        )
        boundary, body = encode_multipart({"file": file})
        headers = {"Authorization": f"Bearer {serving.API_TOKEN}"}
        headers["Content-Type"] = f"multipart/form-data; boundary={boundary}"
        return lambda: HttpRequest("/api/v1/documents", body, headers)

    def get_source_id(self, document: SyntheticDocument) -> None:
        return None

    def list_published_faqs(self, document: SyntheticDocument) -> None:
        return None


class ConfluenceDriver:
    """Edits pages in a mock Confluence site."""

    def __init__(self, stack: ExitStack, fault_injector: FaultInjector, *, is_cloud: bool) -> None:
        self.wiki = confluence_site.MockConfluence(is_cloud)
        self.lock = fault_injector.lock
        self.pages: dict[str, Any] = {}
        api = fault_injector.serialize_requests(confluence_api.create_rest_app(lambda: self.wiki))
        url = stack.enter_context(mock_server.serve_wsgi_app(fault_injector.wrap_application(api)))
        self.settings = {
            "FAQGEN_CONFLUENCE_URL": url if is_cloud else f"{url}/confluence",
            "FAQGEN_CONFLUENCE_USER": confluence_site.USER if is_cloud else "",
            "FAQGEN_CONFLUENCE_TOKEN": confluence_site.TOKEN,
            "FAQGEN_CONFLUENCE_WEBHOOK_SECRET": confluence_site.SECRET,
            "FAQGEN_CONFLUENCE_AUTO_PUBLISH": "true",
        }

    def apply_change(self, document: SyntheticDocument, day_count: int) -> RequestFactory:
        with self.lock:
            if document.name not in self.pages:
                self.pages[document.name] = self.add_page(document, day_count)
            elif day_count == DELETED:
                self.wiki.trash_page(self.pages[document.name])
            else:
                self.wiki.save_page(self.pages[document.name], render_html(document, day_count))
            return self.create_request_factory(*self.wiki.events.pop())

    def add_page(self, document: SyntheticDocument, day_count: int) -> Any:
        """Add the page in a new space, because titles must be unique within a space."""
        space_id = str(1000 + len(self.pages))
        confluence_site.SPACE_ID_BY_KEY[document.name] = space_id
        confluence_api.SPACE_KEY_BY_ID[space_id] = document.name
        return self.wiki.add_page(TITLE, render_html(document, day_count), space=document.name)

    def drain_write_events(self) -> list[RequestFactory]:
        """Return and clear the webhook events that faqgen's own writes have caused."""
        with self.lock:
            events, self.wiki.events = self.wiki.events, []
            return [self.create_request_factory(*event) for event in events]

    def create_request_factory(self, name: str, page_id: str) -> RequestFactory:
        request = self.wiki.build_webhook_request(name, page_id)
        return lambda: HttpRequest(
            "/webhooks/confluence", request["data"].encode(), request["headers"]
        )

    def get_source_id(self, document: SyntheticDocument) -> str:
        return str(self.pages[document.name].id)

    def list_published_faqs(self, document: SyntheticDocument) -> list[str]:
        bot_pages = (page for page in self.wiki.list_bot_pages() if page.space == document.name)
        return [confluence_site.strip_tags(page.body) for page in bot_pages]


class WordPressDriver:
    """Edits posts in a real WordPress, and sends the events itself.

    The plugin's webhooks are disabled, because the plugin sends each event once and in order,
    whereas the benchmark needs duplicate and late deliveries.
    """

    def __init__(self, stack: ExitStack, fault_injector: FaultInjector) -> None:
        self.site, self.posts = stack.enter_context(wordpress.run_wordpress()), dict[str, Any]()
        self.site.reset()
        url = stack.enter_context(
            mock_server.serve_wsgi_app(
                fault_injector.wrap_application(Request.application(self.proxy_request))
            )
        )
        self.settings = {
            "FAQGEN_WORDPRESS_URL": url,
            "FAQGEN_WORDPRESS_USER": "faqgen",
            "FAQGEN_WORDPRESS_TOKEN": self.site.tokens["faqgen"],
            "FAQGEN_WORDPRESS_WEBHOOK_SECRET": wordpress.SECRET,
            "FAQGEN_WORDPRESS_AUTO_PUBLISH": "true",
        }

    def proxy_request(self, request: Request) -> Response:
        headers = {
            name: value
            for name, value in request.headers
            if name in ("Authorization", "Content-Type")
        }
        response = self.site.http_client.request(
            request.method, self.site.url + request.full_path, content=request.data, headers=headers
        )
        response_headers = {
            name: value
            for name, value in response.headers.items()
            if name.startswith(("x-wp-", "content-type"))
        }
        return Response(response.content, response.status_code, response_headers)

    def apply_change(self, document: SyntheticDocument, day_count: int) -> RequestFactory:
        if document.name not in self.posts:
            self.posts[document.name] = self.site.publish_post(
                render_html(document, day_count), title=TITLE, slug=document.name
            )
        elif day_count == DELETED:
            self.posts[document.name].delete()
        else:  # like the WordPress editor, save the FAQ section too
            post = self.posts[document.name]
            previous_day_count = document.day_counts[document.day_counts.index(day_count) - 1]
            post.save(
                content=post.get_raw_content().replace(
                    format_deadline(previous_day_count), format_deadline(day_count), 1
                )
            )
        event = {"id": uuid.uuid4().hex, "post": int(self.get_source_id(document)), "type": "post"}

        def build_signed_request() -> HttpRequest:
            body, now = json.dumps(event), str(int(time.time()))
            signature = compute_signature(wordpress.SECRET, f"{now}.{body}".encode())
            headers = {"X-Faqgen-Timestamp": now, "X-Faqgen-Signature": signature}
            return HttpRequest("/webhooks/wordpress", body.encode(), headers)

        return build_signed_request

    def get_source_id(self, document: SyntheticDocument) -> str:
        return str(self.posts[document.name].id)

    def list_published_faqs(self, document: SyntheticDocument) -> list[str]:
        """Return the FAQ sections of the post's public page."""
        sections = (
            self.posts[document.name]
            .fetch_public_page()
            .xpath("//div[contains(@class, 'faqgen-faq-')]")
        )
        return [section.text_content() for section in sections]
