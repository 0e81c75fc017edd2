"""Publishes an FAQ section into a WordPress post without overwriting concurrent edits."""

from collections.abc import Callable
from hashlib import sha256

from connectors.contract import PlatformError, Posting, Receipt
from connectors.wordpress.client import WordPressClient, fetch_post, find_post, get_error_code
from connectors.wordpress.render import (
    extract_edited_text,
    find_marked_elements,
    render_section,
    replace_section,
)
from connectors.wordpress.schemas import PostRevision, WordPressPost
from connectors.wordpress.settings import WordPressSettings
from connectors.wordpress.webhooks import compute_signature

INSTALL_PLUGIN_HINT = "Install the plugin that `faqgen wordpress plugin` prints, with its secret."
UPDATE_PLUGIN_HINT = "Replace faqgen.php on the site with what `faqgen wordpress plugin` prints."
# A concurrent save that the write overwrites is recoverable only if WordPress keeps two revisions:
# one for that save and one for the write.
MIN_REVISION_COUNT = 2


def publish_faq(
    client: WordPressClient,
    settings: WordPressSettings,
    posting: Posting,
    save_receipt: Callable[[Receipt], None],
) -> None:
    """Insert, replace or remove the section in the target post so that it matches `posting`."""
    if not (posting.entries or posting.receipt):
        return
    if not posting.receipt:
        # Save before writing, so that the section can still be removed after a crash.
        save_receipt({"begun": True})
    post = find_post(client, posting.place["post"], settings.types)
    is_collection = posting.place.get("collection")
    if is_collection and posting.entries and (post is None or post.status == "trash"):
        message = "The WordPress page is deleted or in the bin. Restore it, or choose another."
        raise PlatformError(message, permanent=True)
    if post is None:
        save_receipt({})  # an outdated editor tab cannot restore a permanently deleted post
        return
    should_display = is_collection or not post.hidden_reason
    section = render_section(posting, post.raw_content) if should_display else ""
    write_section(client, post, posting, section, settings.webhook_secret.get_secret_value())


def write_section(
    client: WordPressClient, post: WordPressPost, posting: Posting, section: str, secret: str
) -> None:
    """Save any manual edit for review, then write `section` unless `post` already contains it."""
    old_elements = [
        element for element in find_marked_elements(post.raw_content) if element.belongs_to(posting)
    ]
    if (text := extract_edited_text(post.raw_content, old_elements)) and posting.rescue:
        posting.rescue(text)
    old_class_names = {element.class_name for element in old_elements}
    new_class_names = {element.class_name for element in find_marked_elements(section)}
    if old_class_names != new_class_names:
        content = replace_section(post.raw_content, old_elements, section)
        save_post_content(client, post, content, secret)


def save_post_content(
    client: WordPressClient, post: WordPressPost, content: str, secret: str
) -> None:
    """Replace the content of `post`. Raise a transient error if it changed since it was fetched.

    The faqgen plugin's route compares and writes atomically. The core API is the fallback.
    """
    expected_digest = sha256(post.raw_content.encode()).hexdigest()
    signature = compute_signature(secret, f"write.{post.id}.{expected_digest}.{content}".encode())
    body = {"expected": expected_digest, "content": content, "signature": signature}
    codes = ("rest_no_route", "faqgen_conflict", "faqgen_unsigned")
    response = client.call_route(f"/faqgen/v1/posts/{post.id}", body=body, allowed_codes=codes)
    match get_error_code(response):
        case "rest_no_route":
            save_without_plugin(client, post, content)
        case "faqgen_conflict" if post.stored_content is None and is_unchanged(client, post):
            raise PlatformError(
                "Nothing was written: the installed faqgen plugin is too old to tell whether this "
                f"post has changed. {UPDATE_PLUGIN_HINT}",
                permanent=True,
            )
        case "faqgen_conflict":
            raise build_conflict_error()
        case "faqgen_unsigned":
            raise PlatformError(
                "WordPress refused the write. FAQGEN_WORDPRESS_WEBHOOK_SECRET must be the same "
                "as FAQGEN_WEBHOOK_SECRET in wp-config.php.",
                permanent=True,
            )


def save_without_plugin(client: WordPressClient, post: WordPressPost, content: str) -> None:
    """Save `content` through the core API, which has no version check.

    The post is compared just before the write. If the revisions then show that a concurrent save
    was overwritten, that save is restored.
    """
    known_revision_ids = {revision.id for revision in list_revisions(client, post)}
    if risk := describe_write_risk(client, post, len(known_revision_ids)):
        raise PlatformError(f"Nothing was written: {risk}. {INSTALL_PLUGIN_HINT}", permanent=True)
    if not is_unchanged(client, post):
        raise build_conflict_error()
    stored_content = write_post_content(client, post, content)
    new_contents = [
        new_revision.raw_content
        for new_revision in list_revisions(client, post)
        if new_revision.id not in known_revision_ids
    ]
    if overwritten_contents := [
        revision_content
        for revision_content in new_contents
        if revision_content not in (content, stored_content, post.raw_content)
    ]:
        if new_contents[0] in (content, stored_content):
            write_post_content(client, post, overwritten_contents[0])
        raise build_conflict_error()
    if stored_content != content:
        raise PlatformError(
            "WordPress altered the post as it saved the FAQ. Compare the post's last two "
            f"revisions. {INSTALL_PLUGIN_HINT}",
            permanent=True,
        )


def describe_write_risk(client: WordPressClient, post: WordPressPost, revision_count: int) -> str:
    """Return how a write through the core API could lose an author's text, or "" if it cannot."""
    if "wp:action-unfiltered-html" not in post.links:
        return (
            "FAQGEN_WORDPRESS_USER may not save unfiltered HTML, so WordPress would strip parts "
            "of the post"
        )
    if revision_count < MIN_REVISION_COUNT:
        return (
            f"the post has fewer than {MIN_REVISION_COUNT} revisions, so an author's save at the "
            "same moment could be lost"
        )
    # The write advances the modification time, and the editor deletes any older autosave.
    if any(
        autosave.raw_content != post.raw_content
        and (autosave.modified_gmt or "") >= (post.modified_gmt or "")
        for autosave in fetch_saved_contents(client, f"{post.route}/autosaves")
    ):
        return "an author has unsaved changes to the post, which WordPress would discard"
    return ""


def is_unchanged(client: WordPressClient, post: WordPressPost) -> bool:
    current_post = fetch_post(client, post.route)
    return current_post is not None and current_post.raw_content == post.raw_content


def write_post_content(client: WordPressClient, post: WordPressPost, content: str) -> str:
    """Write `content` unconditionally, and return the content that WordPress stored."""
    response = client.call_route(
        post.route, {"_fields": "id,slug,content.raw"}, body={"content": content}
    )
    return client.parse_response(PostRevision, response).raw_content


def list_revisions(client: WordPressClient, post: WordPressPost) -> list[PostRevision]:
    """Return the latest revisions, newest first, excluding autosaves. Some types have none."""
    revisions = fetch_saved_contents(client, f"{post.route}/revisions")
    return [revision for revision in revisions if "autosave" not in revision.slug]


def fetch_saved_contents(client: WordPressClient, route: str) -> list[PostRevision]:
    """Return the revisions or autosaves at `route`, or none if the post type lacks the route."""
    params = {"context": "edit", "_fields": "id,slug,modified_gmt,content", "orderby": "id"}
    response = client.call_route(route, params, allowed_codes=("rest_no_route",))
    return [] if get_error_code(response) else client.parse_response(list[PostRevision], response)


def build_conflict_error() -> PlatformError:
    return PlatformError("An author saved the post while the FAQ was being written.")
