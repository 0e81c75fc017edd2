"""Publishes FAQs to Confluence.

Entries are written only to a child page that faqgen owns, so that erasing the page's history
deletes no author's versions. The child page inherits the restrictions of its parent. The page that
a reviewer selected for a collection displays the child page through an include macro.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from typing import Any

from connectors.confluence.client import ConfluenceClient
from connectors.confluence.render import (
    FAQ_TITLE_PREFIX,
    build_collection_title,
    find_marked_blocks,
    is_collection,
    normalize_authored_markup,
    render_anchor,
    render_child_page,
    render_include_macro,
    replace_section,
)
from connectors.confluence.schemas import ConfluencePage
from connectors.contract import PlatformError, Posting, Receipt, build_permanent_error
from pipeline.readers.assembly import assemble_document
from pipeline.readers.confluence import read_confluence_storage
from pipeline.readers.errors import UnreadableDocument

MAX_FORMER_DIGESTS = 100
MAX_TITLE_LENGTH = 255
TITLES_REJECTED_MESSAGE = (
    "Confluence refused the FAQ page (400) under each title that we tried. Rename any page in "
    "that space whose title starts with '{}', then retry."
)
HISTORY_KEPT_MESSAGE = (
    "Confluence does not let us delete the old versions of the FAQ page {}, which hold text that "
    "was taken down. Delete them in its page history, or make the account of "
    "FAQGEN_CONFLUENCE_TOKEN an admin of that space, then retry."
)


class PublishStateTracker:
    """Records writes in the receipt, to distinguish manual edits from published content.

    The receipt has these keys:

    - `markup`: the digest of the last completed write, or "" if a write is needed or in progress.
    - `texts`: the text digests that need not be saved as manual edits.
    - `former`: the digests of overwritten texts, which restoring a page version can bring back.
    - `page`: the FAQ page's id.
    - `space`, `titles`: the space and titles to search for the FAQ page if its id was never saved.
    - `entries`: the digests of the entries in the FAQ page and in its old versions.
    - `unerased`: the ids of former FAQ pages that were trashed while they still contained entries.

    Edits are detected by plain text, because the Confluence editor rewrites the markup.
    """

    def __init__(self, posting: Posting, save_receipt: Callable[[Receipt], None]) -> None:
        self.receipt = dict(posting.receipt)
        self.save_receipt = save_receipt
        self.save_manual_edit = posting.rescue
        self.is_collection = is_collection(posting)

    def update_receipt(self, **receipt_fields: Any) -> None:
        self.receipt |= receipt_fields
        self.save_receipt(dict(self.receipt))

    def release_page(self, unerased_page_id: str | None = None) -> None:
        """Remove the FAQ page from the receipt.

        A collection's receipt stays non-empty, because restoring a version of the selected page
        can bring back a macro or entries that must be removed again.
        """
        unerased_ids = [*self.receipt.get("unerased", ()), *filter(None, [unerased_page_id])]
        digests = [*self.receipt.get("former", ()), *self.receipt.get("texts", ())]
        self.receipt = {"former": digests[-MAX_FORMER_DIGESTS:]} if self.is_collection else {}
        self.update_receipt(**({"unerased": unerased_ids} if unerased_ids else {}))

    def has_overwritten(self, markup: str) -> bool:
        return compute_text_digest(markup) in self.receipt.get("former", ())

    def preserve_manual_edits(self, current_markup: str, new_markup: str) -> None:
        """Save the text of `current_markup` for review if a user edited it, once per edit."""
        current_digest = compute_text_digest(current_markup)
        if current_digest == compute_text_digest(new_markup):
            return
        known_digests = self.receipt.get("texts", ())
        if self.has_overwritten(current_markup):
            self.update_receipt(markup="")  # a restored version is not an edit: force a rewrite
        elif (
            self.save_manual_edit
            and current_digest not in known_digests
            and (text := extract_plain_text(current_markup))
        ):
            self.save_manual_edit(text)
            self.update_receipt(texts=[*known_digests, current_digest])

    def has_written(self, markup: str) -> bool:
        return self.receipt.get("markup") == compute_digest(markup)

    def begin_write(self, markup: str, **receipt_fields: Any) -> None:
        """Record `markup` before writing it, since a write can succeed with its response lost."""
        text_digests = {*self.receipt.get("texts", ()), compute_text_digest(markup)}
        self.update_receipt(markup="", texts=sorted(text_digests), **receipt_fields)

    def finish_write(self, markup: str, **receipt_fields: Any) -> None:
        """Record that `markup` was written, and move the other text digests to `former`."""
        new_digest = compute_text_digest(markup)
        known_digests = dict.fromkeys(
            [*self.receipt.get("former", ()), *self.receipt.get("texts", ())]
        )
        former_digests = [digest for digest in known_digests if digest != new_digest]
        self.update_receipt(
            markup=compute_digest(markup),
            texts=[new_digest],
            former=former_digests[-MAX_FORMER_DIGESTS:],
            **receipt_fields,
        )


def extract_plain_text(markup: str) -> str:
    try:
        return assemble_document(read_confluence_storage(f"<div>{markup}</div>"), "").text
    except UnreadableDocument as error:
        message = f"The FAQ in Confluence {error} Or delete it there, then retry."
        raise PlatformError(message, permanent=True) from None


@lru_cache(maxsize=2)  # the current markup and the new markup
def compute_text_digest(markup: str) -> str:
    """Return a digest of the text in `markup`, ignoring tags and whitespace."""
    return compute_digest("".join(extract_plain_text(markup).split()))


def compute_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def publish_page_faq(
    client: ConfluenceClient, posting: Posting, tracker: PublishStateTracker
) -> None:
    parent = client.find_page(posting.place["child_of"])
    publish_child_page(client, posting, tracker, parent if parent and parent.is_current else None)
    check_trash(client, tracker)


def publish_collection(
    client: ConfluenceClient, posting: Posting, tracker: PublishStateTracker
) -> None:
    """Publish the collection's FAQ page, then add or remove the macro that includes it.

    The FAQ page is written first, so that an author's draft never delays the removal of an entry.
    """
    page = client.find_page(posting.place["section_of"])
    blocks = find_marked_blocks(page.body, posting.id) if page else []
    inline_markup = "".join(
        page.body[block.start : block.end] for block in blocks if page and not block.is_include
    )
    if inline_markup and not tracker.has_overwritten(inline_markup):
        tracker.preserve_manual_edits(inline_markup, "")
    parent = page if page and page.is_current else None
    publish_child_page(client, posting, tracker, parent)
    if parent is None and (
        posting.entries or (inline_markup and page and page.status != "trashed")
    ):
        raise build_permanent_error(
            "The chosen page is deleted, archived or hidden from our account. "
            "Bring it back and retry, or choose another."
        )
    macro = render_include_macro(posting) if posting.entries else ""
    if parent and (inline_markup or bool(macro) != bool(blocks)):
        update_author_page(client, parent, replace_section(parent.body, blocks, macro))
    check_trash(client, tracker)


def update_author_page(client: ConfluenceClient, page: ConfluencePage, body: str) -> None:
    """Save `body`, unless `page` has unpublished edits, which an update can replace."""
    draft = client.find_draft(page.id)
    if draft and (
        draft.title not in ("", page.title)
        or normalize_authored_markup(draft.body) != normalize_authored_markup(page.body)
    ):
        raise build_permanent_error(
            f"Someone has unpublished changes to {client.build_page_url(page)}, so it was left "
            "alone. Publish or discard them; the page is updated at the next sync."
        )
    if not client.update_page(page, page.title, body):
        raise build_permanent_error(
            "Confluence refused the page (400). Open it, save it once, then retry."
        )


def publish_child_page(
    client: ConfluenceClient,
    posting: Posting,
    tracker: PublishStateTracker,
    parent: ConfluencePage | None,
) -> None:
    """Create, update or withdraw the FAQ page below `parent` so that it matches `posting`.

    If the FAQ page is hidden from the account, its id stays in the receipt, because the parent's
    restriction may be removed later.
    """
    faq_page = find_faq_page(client, posting, tracker, parent)
    parent = parent if posting.entries else None
    body = (
        render_child_page(posting, parent.id, parent.title, client.build_page_url(parent))
        if parent
        else ""
    )
    if faq_page:
        tracker.preserve_manual_edits(faq_page.body, body)
        faq_page = restore_faq_page(client, faq_page)
    if faq_page and not faq_page.is_current:
        tracker.release_page(faq_page.id)  # not purged, because it may have comments
    # An update cannot move a page to another space.
    elif faq_page and parent and faq_page.space_reference == parent.space_reference:
        update_faq_page(client, posting, tracker, parent, faq_page, body)
        if erase_history(client, tracker, faq_page, list_entry_digests(posting)):
            return
        if client.has_user_content(faq_page.id):
            raise build_permanent_error(
                HISTORY_KEPT_MESSAGE.format(client.build_page_url(faq_page))
            )
        delete_faq_page(client, tracker, faq_page, is_erased=False)
    elif faq_page:
        withdraw_faq_page(client, posting, tracker, faq_page)
        if parent:
            tracker.release_page()
    if parent:
        create_faq_page(client, posting, tracker, parent, body)


def list_candidate_titles(posting: Posting, parent: ConfluencePage) -> list[str]:
    """Return the preferred title, and any fallback, which ends with the posting id.

    Titles must be unique in a space, including among pages that the account cannot see.
    """
    if is_collection(posting):
        return [build_collection_title(posting)]
    title, suffix = FAQ_TITLE_PREFIX + parent.title, f" ({posting.id})"
    return [title[:MAX_TITLE_LENGTH].strip(), title[: MAX_TITLE_LENGTH - len(suffix)] + suffix]


def find_faq_page(
    client: ConfluenceClient,
    posting: Posting,
    tracker: PublishStateTracker,
    parent: ConfluencePage | None,
) -> ConfluencePage | None:
    """Find the FAQ page by its stored id, or by title and marker if the id was never saved."""
    receipt = tracker.receipt
    if receipt.get("page") and (page := client.find_page(receipt["page"])):
        return page
    titles = [
        *receipt.get("titles", ()),
        *(list_candidate_titles(posting, parent) if parent else ()),
    ]
    spaces = {receipt.get("space"), parent.space_reference if parent else None}
    for space in filter(None, spaces):
        for title in dict.fromkeys(titles):
            for node in client.find_pages_by_title(space, title):
                page = client.find_page(node.id)
                blocks = find_marked_blocks(page.body, posting.id) if page else []
                is_released = node.id in receipt.get("unerased", ())
                if page and not is_released and any(block.source_page_id for block in blocks):
                    tracker.update_receipt(page=page.id)
                    return page
    return None


def create_faq_page(
    client: ConfluenceClient,
    posting: Posting,
    tracker: PublishStateTracker,
    parent: ConfluencePage,
    body: str,
) -> None:
    titles = list_candidate_titles(posting, parent)
    tracker.begin_write(
        body, space=parent.space_reference, titles=titles, entries=list_entry_digests(posting)
    )
    for title in titles:
        if page_id := client.create_page(parent, title, body):
            tracker.finish_write(body, page=page_id)
            return
    raise PlatformError(TITLES_REJECTED_MESSAGE.format(FAQ_TITLE_PREFIX), permanent=True)


def update_faq_page(
    client: ConfluenceClient,
    posting: Posting,
    tracker: PublishStateTracker,
    parent: ConfluencePage,
    faq_page: ConfluencePage,
    body: str,
) -> None:
    """Overwrite `faq_page` unless it is up to date.

    A manually changed title is kept until `parent` is renamed, except on a collection's page.
    """
    titles = list_candidate_titles(posting, parent)
    keeps_title = faq_page.title in titles or not is_collection(posting)
    if tracker.has_written(body) and faq_page.parent_id == parent.id and keeps_title:
        return
    titles_to_try = (
        [faq_page.title]
        if keeps_title and tracker.receipt.get("titles") == titles
        else [*titles, faq_page.title]
    )
    preserve_draft(client, tracker, faq_page, body)
    entry_digests = {*tracker.receipt.get("entries", ()), *list_entry_digests(posting)}
    tracker.begin_write(body, entries=sorted(entry_digests))
    if not any(client.update_page(faq_page, title, body, parent.id) for title in titles_to_try):
        raise PlatformError(TITLES_REJECTED_MESSAGE.format(FAQ_TITLE_PREFIX), permanent=True)
    tracker.finish_write(body, space=parent.space_reference, titles=titles)


def preserve_draft(
    client: ConfluenceClient, tracker: PublishStateTracker, faq_page: ConfluencePage, body: str
) -> None:
    """Save the unpublished edits of `faq_page` for review, before `body` replaces them."""
    if draft := client.find_draft(faq_page.id):
        tracker.preserve_manual_edits(draft.body, body)


def erase_history(
    client: ConfluenceClient,
    tracker: PublishStateTracker,
    faq_page: ConfluencePage,
    entry_digests: list[str],
) -> bool:
    """Delete the old versions of `faq_page` if the receipt's entries differ from `entry_digests`.

    Return False if Confluence rejects the deletion. The receipt records this step separately from
    the write: a deletion just after a write can fail with 409, and the retry must not write again.
    """
    if tracker.receipt.get("entries") != entry_digests:
        if not client.delete_old_versions(faq_page.id):
            return False
        tracker.update_receipt(entries=entry_digests)
    return True


def restore_faq_page(client: ConfluenceClient, faq_page: ConfluencePage) -> ConfluencePage:
    """Try to make a trashed or archived `faq_page` writable again. Return its new state.

    The API cannot unarchive a page, but it can trash one and restore it from there.
    """
    if faq_page.is_current:
        return faq_page
    if faq_page.status != "trashed":
        trash_faq_page(client, faq_page)
    client.restore_page(faq_page)
    return client.find_page(faq_page.id) or faq_page


def withdraw_faq_page(
    client: ConfluenceClient,
    posting: Posting,
    tracker: PublishStateTracker,
    faq_page: ConfluencePage,
) -> None:
    """Empty `faq_page` and erase its history. Delete it unless it has comments or attachments."""
    parent_id = posting.place["section_of" if is_collection(posting) else "child_of"]
    body = f"<p>{render_anchor(posting.id, f'of-{parent_id}')}This FAQ was withdrawn.</p>"
    title = (
        faq_page.title if is_collection(posting) else f"{FAQ_TITLE_PREFIX}withdrawn ({faq_page.id})"
    )
    if not tracker.has_written(body):
        preserve_draft(client, tracker, faq_page, body)
        tracker.begin_write(body, titles=[])
        if client.update_page(faq_page, title, body):
            tracker.finish_write(body)
    is_erased = tracker.has_written(body) and erase_history(client, tracker, faq_page, [])
    if not client.has_user_content(faq_page.id):
        delete_faq_page(client, tracker, faq_page, is_erased=is_erased)
    elif not is_erased:
        raise build_permanent_error(HISTORY_KEPT_MESSAGE.format(client.build_page_url(faq_page)))


def delete_faq_page(
    client: ConfluenceClient,
    tracker: PublishStateTracker,
    faq_page: ConfluencePage,
    *,
    is_erased: bool,
) -> None:
    """Trash `faq_page` and try to purge it, which only a space admin may do."""
    trash_faq_page(client, faq_page)
    is_purged = client.purge_page(faq_page.id)
    tracker.release_page(None if is_purged or is_erased else faq_page.id)


def trash_faq_page(client: ConfluenceClient, faq_page: ConfluencePage) -> None:
    if not client.trash_page(faq_page.id):
        raise build_permanent_error(
            f"Confluence does not let us delete the FAQ page {client.build_page_url(faq_page)}, "
            "whose history may still be read. Let the account of FAQGEN_CONFLUENCE_TOKEN delete "
            "pages in that space, then retry."
        )


def check_trash(client: ConfluenceClient, tracker: PublishStateTracker) -> None:
    """Raise a permanent error while a former FAQ page with entries in it awaits a purge."""
    if page_ids := tracker.receipt.get("unerased"):
        pages = [page for page_id in page_ids if (page := client.find_page(page_id))]
        tracker.update_receipt(unerased=[page.id for page in pages])
        if pages:
            raise build_permanent_error(
                f"The FAQ is up to date, but its former page “{pages[0].title}” is in the space's "
                "trash with text that we may not erase. Ask a space admin to purge it. This does "
                "not happen if the account of FAQGEN_CONFLUENCE_TOKEN is a space admin."
            )


def list_entry_digests(posting: Posting) -> list[str]:
    """Return a digest of each entry's text, so that an edit counts as a removal of the old text."""
    faqs = (entry.faq for entry in posting.entries)
    texts = (
        (faq.question, faq.rich_answer.text_with_urls, *(item.quote for item in faq.citations))
        for faq in faqs
    )
    return sorted({compute_digest(json.dumps(text)) for text in texts})
