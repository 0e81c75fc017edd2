"""An in-memory wiki connector."""

from dataclasses import replace

from connectors.contract import PlatformError
from connectors.pages import Attachment, Content, Event, Gone, Listed, Page


class FakeWiki:
    """An in-memory `Site`. Fetching a page or file that is stored as an exception raises it."""

    name, label = "wiki", "Wiki"
    auto_publish, has_secret = False, True

    def __init__(self):
        self.states, self.listed_pages, self.files, self.faqs = {}, {}, {}, {}
        self.fetched_ids, self.downloaded_ids, self.write_count, self.post_count = [], [], 0, 0
        self.outage_message = None

    def save_page(self, page_id, html, title="", **overrides):
        etag = self.listed_pages[page_id].stamp + "+" if page_id in self.listed_pages else "1"
        title, content = title or f"Page {page_id}", Content("page.html", html.encode())
        page = Page(page_id, title, f"https://wiki.example/{page_id}", content, etag, False, {})
        self.states[page_id] = replace(page, place={"page": page_id}, **overrides)
        self.listed_pages[page_id] = Listed(page_id, title, etag)

    def attach_files(self, page_id, files):
        """Replace the page's attachments. As on real sites, the page's etag does not change."""
        self.files |= files
        attachments = tuple(
            Attachment(name, name, f"https://wiki.example/{name}", repr(data), name)
            for name, data in files.items()
        )
        self.states[page_id] = replace(self.states[page_id], attachments=attachments)

    def get_published_text(self, page_id):
        return " ".join(entry.faq.answer for entry in self.faqs.get(page_id, ()))

    def return_or_raise(self, value):
        if self.outage_message:
            raise PlatformError(self.outage_message)
        if isinstance(value, Exception):
            raise value
        return value

    def check(self):
        return "the wiki"

    def read_event(self, headers, body):
        return Event(body.decode())

    def fetch(self, page_id):
        self.fetched_ids.append(page_id)
        return self.return_or_raise(self.states.get(page_id, Gone("was deleted")))

    def download(self, attachment):
        self.downloaded_ids.append(attachment.id)
        return self.return_or_raise(self.files[attachment.address])

    def list_pages(self, scope=""):
        pages = [page for page in self.listed_pages.values() if page.id.startswith(scope)]
        return iter(self.return_or_raise(pages))

    def post(self, posting, save_receipt):
        self.post_count += 1
        if posting.entries != self.faqs.get(posting.place["page"], ()):
            self.faqs[posting.place["page"]] = posting.entries
            self.write_count += 1
            save_receipt({"id": posting.id})
