import pytest
from pydantic import ValidationError
from werkzeug import Response

from connectors.contract import PlatformError
from connectors.pages import Gone, Page
from connectors.wordpress import client
from pipeline.readers.read import read_document
from plugin.settings import describe_setup_error
from tests.connectors.mock_server import serve_wsgi_app

GUIDES_ROUTE = "/fixture/v1/guides"
DYNAMIC_CONTENT = """<!-- wp:heading --><h2>Rules -- "R&amp;D"</h2><!-- /wp:heading -->
<!-- wp:paragraph --><p>It's a 3x4 <b>café</b> room [sic]... Enjoy :D</p><!-- /wp:paragraph -->
<!-- wp:paragraph --><p>You are visitor [visitor] today.</p><!-- /wp:paragraph -->
<!-- wp:shortcode -->[box]Boxes are free.[/box]<!-- /wp:shortcode -->
<!-- wp:shortcode -->[members]The door code is 1234.[/members]<!-- /wp:shortcode -->
<!-- wp:list --><ul><li>Bring a badge.<ul><li>Wear it.</li></ul></li></ul><!-- /wp:list -->
<!-- wp:table --><figure class="wp-block-table"><table><tr><th>Room</th><th>Seats</th></tr>
<tr><td>Blue</td><td>12</td></tr></table></figure><!-- /wp:table -->
<!-- wp:latest-posts /-->"""
CLASSIC_CONTENT = (
    "Lunch is at <em>noon</em>.\nTea is at four.\n\nHello [visitor].\n\nDinner is at six."
)


def read_page_text(page):
    return read_document(page.content.data, page.content.file_name).text


def test_source_is_authored_text_that_anonymous_users_can_see(site, create_connector):
    post = site.publish_post(DYNAMIC_CONTENT, title="Rooms &amp; rules")
    page = create_connector().fetch(post.id)
    assert (page.title, page.url, page.public) == ("Rooms & rules", post.fetch_json()["link"], True)
    text = read_page_text(page)
    for expected in (
        "R&D",
        "café room [sic]",
        "Boxes are free.",
        "a badge",
        "Wear it",
        "Blue",
        "12",
    ):
        assert expected in text
    assert "visitor" not in text and "1234" not in text


@pytest.mark.parametrize("content", [DYNAMIC_CONTENT, CLASSIC_CONTENT], ids=["blocks", "classic"])
def test_neither_generated_text_nor_our_section_changes_the_source(
    site, create_connector, create_outbox_row, content
):
    post = site.publish_post(content)
    original_content = create_connector().fetch(post.id).content
    site.publish_post("Another.", title="News")
    create_outbox_row(post).publish_answers("Lunch is at noon.", "Boxes are free.")
    assert create_connector().fetch(post.id).content == original_content


def test_classic_post_is_read_in_paragraphs(site, create_connector):
    text = read_page_text(create_connector().fetch(site.publish_post(CLASSIC_CONTENT).id))
    assert "Lunch is at noon." in text and text.endswith("four.\n\nDinner is at six.")


def test_site_that_requires_sign_in_is_not_public(site, create_connector):
    site.configure(intranet=True)
    page = create_connector().fetch(site.publish_post(CLASSIC_CONTENT).id)
    assert not page.public and "noon" in read_page_text(page)


def test_requiring_sign_in_changes_the_listed_etag(site, create_connector):
    post, connector = site.publish_post(CLASSIC_CONTENT), create_connector()
    (public_listing,) = connector.list_pages()
    site.configure(intranet=True)
    (closed_listing,) = connector.list_pages()
    assert public_listing.stamp != closed_listing.stamp == connector.fetch(post.id).stamp


def test_hidden_and_deleted_posts_are_gone_and_unlisted(site, create_connector):
    changes = [{"status": name} for name in ("draft", "pending", "private")]
    changes += [{"password": "x"}, {"status": "future", "date": "2099-01-01T00:00:00"}, {}, {}]
    posts = [site.publish_post(CLASSIC_CONTENT, **change) for change in changes]
    posts[-2].delete()
    posts[-1].delete(force=True)
    assert {type(create_connector().fetch(post.id)) for post in posts} == {Gone}
    assert list(create_connector().list_pages()) == []


def test_outage_raises_instead_of_returning_gone(site, create_connector):
    guide = site.publish_post(CLASSIC_CONTENT, GUIDES_ROUTE)
    with pytest.raises(PlatformError, match="FAQGEN_WORDPRESS_TOKEN") as error:
        create_connector(token="expired").fetch(guide.id)
    assert error.value.permanent
    with (
        serve_wsgi_app(Response("Not found", 404)) as url,
        pytest.raises(PlatformError, match="_URL"),
    ):
        create_connector(url=url).fetch(guide.id)
    with serve_wsgi_app(Response("[1]")) as url, pytest.raises(PlatformError, match="_URL"):
        create_connector(url=url).fetch(guide.id)
    site.configure(guides=False)
    with pytest.raises(PlatformError, match="FAQGEN_WORDPRESS_TYPES"):
        create_connector(types="guide").fetch(guide.id)
    site.configure(busy=True)
    with pytest.raises(PlatformError) as outage_error:
        create_connector().fetch(guide.id)
    assert (outage_error.value.permanent, outage_error.value.retry_after) == (False, 7)


def test_types_and_categories_filter_both_listing_and_fetching(site, create_connector):
    staff = site.call_api("POST", "/wp/v2/categories", {"name": "Staff"})["id"]
    posts = [
        site.publish_post(CLASSIC_CONTENT, categories=[staff]),
        site.publish_post(CLASSIC_CONTENT, GUIDES_ROUTE),
    ]
    posts += [
        site.publish_post(CLASSIC_CONTENT),
        site.publish_post(CLASSIC_CONTENT, "/wp/v2/pages"),
    ]
    connector = create_connector(types="post, guide", categories="staff")
    fetched = [connector.fetch(post.id) for post in posts]
    assert list(map(type, fetched)) == [Page, Page, Gone, Gone]
    listed = [(listed_page.id, listed_page.stamp) for listed_page in connector.list_pages()]
    assert listed == [(page.id, page.stamp) for page in fetched[:2]]
    assert [listed_page.id for listed_page in connector.list_pages("guide")] == [posts[1].id]
    with pytest.raises(PlatformError, match="FAQGEN_WORDPRESS_CATEGORIES"):
        create_connector(categories="misspelt").fetch(posts[0].id)


def test_listing_follows_pagination(site, create_connector, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    ids = [site.publish_post(CLASSIC_CONTENT).id for _ in range(5)]
    assert [listed_page.id for listed_page in create_connector().list_pages()] == ids


def test_listing_continues_past_an_uneditable_post(site, create_connector, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 1)
    privacy_page_id, other_id = (
        site.publish_post(CLASSIC_CONTENT, "/wp/v2/pages").id for _ in range(2)
    )
    site.configure(privacy_page=privacy_page_id)
    assert [listed_page.id for listed_page in create_connector().list_pages()] == [other_id]
    with pytest.raises(PlatformError, match="privacy policy"):
        create_connector().fetch(privacy_page_id)


def test_only_pdfs_on_the_site_are_fetched(site, create_connector):
    requests = []
    (site.root / "price list.pdf").write_bytes(b"%PDF-1")
    (site.root.parent / "beside.pdf").write_bytes(b"%PDF-1")
    with serve_wsgi_app(
        lambda *request: requests.append(1) or Response("%PDF-")(*request)
    ) as other_url:
        links = [f"{site.url}/price%20list.pdf#page=2", "/blog/price%20list.pdf", "/blog/no.pdf"]
        links += [f"{other_url}/blog/a.pdf", "/beside.pdf", "/blog/%2e%2e/beside.pdf", "http://["]
        post = site.publish_post("".join(f'<p><a href="{link}">File</a></p>' for link in links))
        (file,) = create_connector().fetch(post.id).attachments
    assert file.file_name == "price list.pdf"
    assert create_connector().download(file) == b"%PDF-1"
    assert requests == []
    (site.root / "price list.pdf").write_bytes(b"%PDF-2")
    (changed_file,) = create_connector().fetch(post.id).attachments
    assert changed_file.id == file.id and changed_file.stamp != file.stamp


@pytest.mark.parametrize("permalinks", ["", "/%postname%/"])
def test_target_is_resolved_from_its_id_or_url(site, create_connector, permalinks):
    site.configure(permalinks=permalinks)
    for route in ("/wp/v2/pages", GUIDES_ROUTE):
        post = site.publish_post("", route)
        editor_url = f"{site.url}/wp-admin/post.php?post={post.id}&action=edit"
        (key,) = {
            create_connector().find_target(reference).key
            for reference in (post.id, post.fetch_json()["link"], editor_url)
        }
        assert key == post.id
    for name in ("999999", f"{site.url}/nothing/", "About us", site.url.replace("blog", "?p=1")):
        with pytest.raises(PlatformError, match="Give"):
            create_connector().find_target(name)


def test_check_reports_the_account_plugin_and_missing_role(site, create_connector):
    assert create_connector().check() == "faqgen, with the faqgen plugin"
    site.plugin_path.unlink()
    assert create_connector().check() == "faqgen, without the faqgen plugin"
    with pytest.raises(PlatformError, match="Editor"):
        create_connector(user="author", token=site.tokens["author"]).check()


@pytest.mark.parametrize("name", ["url", "user", "token"])
def test_incomplete_settings_error_names_the_missing_setting(create_connector, name):
    with pytest.raises(ValidationError) as error:
        create_connector(**{name: ""})
    assert f"FAQGEN_WORDPRESS_{name.upper()}" in describe_setup_error(error.value)
