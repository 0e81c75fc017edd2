import pytest
from pydantic import ValidationError
from werkzeug import Response

from connectors.confluence.settings import ConfluenceSettings
from connectors.contract import PlatformError, TakesCollections
from connectors.pages import Gone, Page, Site
from pipeline.readers.read import read_document
from plugin.settings import describe_setup_error
from tests.connectors.confluence.mock_api import create_media_app
from tests.connectors.confluence.mock_site import build_signed_request
from tests.connectors.mock_server import serve_wsgi_app

cloud_only = pytest.mark.parametrize("wiki", ["cloud"], indirect=True)
data_center_only = pytest.mark.parametrize("wiki", ["data_center"], indirect=True)


def test_office_attachments_are_listed_but_mail_and_pages_are_not(wiki, connector):
    names = ["a.pptx", "b.xlsx", "c.odt", "d.csv"]
    files = {name: [b"content"] for name in (*names, "e.eml", "f.html")}
    page = connector.fetch(wiki.add_page("Leave", "<p>Ask first.</p>", files=files).id)
    assert [attachment.file_name for attachment in page.attachments] == names


def test_page_is_fetched_with_its_pdf_and_docx_attachments(wiki, connector):
    files = {name: [b"old", name.encode()] for name in ("a.png", "b.pdf", "c.txt", "d.DOCX")}
    mock_page = wiki.add_page("Leave", "<p>%PDF-1.4 is the caf&eacute;'s format.</p>", files=files)
    page = connector.fetch(mock_page.id)
    assert isinstance(connector, Site) and isinstance(connector, TakesCollections)
    assert (page.title, page.public) == ("Leave", False)
    assert page.url == f"{wiki.url}/pages/viewpage.action?pageId={mock_page.id}"
    text = read_document(page.content.data, page.content.file_name).text
    assert text == "%PDF-1.4 is the café's format."
    # The mock media host rejects requests with credentials, so this also checks that none are sent.
    assert [connector.download(attachment) for attachment in page.attachments] == [
        b"b.pdf",
        b"d.DOCX",
    ]


@cloud_only
def test_redirect_to_an_untrusted_host_is_not_followed(wiki, create_connector):
    connector = create_connector(media_url=wiki.url)
    (file,) = connector.fetch(wiki.add_page("Leave", files={"a.pdf": [b"a"]}).id).attachments
    with pytest.raises(PlatformError, match="not called"):
        connector.download(file)
    assert "GET media" not in wiki.requests


@cloud_only
def test_download_follows_redirects_between_media_hosts(wiki, create_connector):
    assert "https://media-cdn.atlassian.com" in ConfluenceSettings.model_fields["media_url"].default
    with serve_wsgi_app(create_media_app(lambda: wiki)) as wiki.cdn_url:
        connector = create_connector(media_url=f"{wiki.media_url}, {wiki.cdn_url}")
        (file,) = connector.fetch(wiki.add_page("Leave", files={"a.pdf": [b"a"]}).id).attachments
        assert connector.download(file) == b"a"
    assert wiki.requests.count("GET media") == 2


def test_rate_limit_with_status_403_is_a_transient_error(wiki, connector):
    page, wiki.allows_anonymous = wiki.add_page("Leave"), True
    for trigger, call in (
        ("GET", connector.fetch),
        ("GET" if wiki.is_cloud else "anonymous", connector.find_target),
    ):
        wiki.faults = [(trigger, Response("Rate limit exceeded", 403))]
        with pytest.raises(PlatformError, match="busy") as error:
            call(page.id)
        assert not error.value.permanent


@data_center_only
def test_signed_event_that_concerns_no_page_is_ignored(connector):
    request = build_signed_request(
        '{"timestamp": 1, "event": "label_added", "labeled": {"key": "HR"}}'
    )
    assert connector.read_event(request["headers"], request["data"].encode()) is None


PAGE_FIELDS_BY_SKIP_REASON = {
    "was deleted": {"status": "trashed"},
    "was archived": {"status": "archived"},
    "hidden": {"status": "draft"},
    "was restricted": {"readers": ("staff",)},
    "hidden from our account": {"readers": ("board",)},
    "personal space": {"space": "~admin"},
    "space that was archived": {"space": "OLD"},
}


def test_deleted_restricted_or_out_of_scope_page_is_gone(wiki, connector):
    for reason, fields in PAGE_FIELDS_BY_SKIP_REASON.items():
        assert reason in connector.fetch(wiki.add_page(reason, **fields).id).reason
    assert isinstance(connector.fetch("404"), Gone)


def test_restriction_is_inherited_from_a_distant_ancestor(wiki, connector):
    root = page = wiki.add_page("Top")
    for depth in range(5):
        kind = "folder" if wiki.is_cloud and depth == 2 else "page"
        page = wiki.add_page(f"Level {depth}", parent=page.id, type=kind)
    assert isinstance(connector.fetch(page.id), Page)
    wiki.restrict_page(root, "staff")
    assert connector.fetch(page.id) == Gone("is below a restricted page")
    assert not list(connector.list_pages())


def test_space_with_unreadable_permissions_is_omitted(wiki, connector):
    assert connector.space_readers("hr") == ({"HR": {"group:staff"}} if wiki.is_cloud else {})


def test_expired_token_wrong_url_or_outage_raises_instead_of_returning_gone(
    wiki, connector, create_connector
):
    page = wiki.add_page("Leave")
    for response in (Response("<h1>Not found</h1>", 404), Response(status=502), Response("{}")):
        wiki.faults = [("GET", response)]
        with pytest.raises(PlatformError) as error:
            connector.fetch(page.id)
        assert not error.value.permanent
    with pytest.raises(PlatformError, match="FAQGEN_CONFLUENCE_URL"):
        create_connector(url=f"{wiki.url}/elsewhere").fetch(page.id)
    wiki.token = "another"
    for call in (
        connector.check,
        lambda: connector.fetch(page.id),
        lambda: list(connector.list_pages()),
    ):
        with pytest.raises(PlatformError, match="FAQGEN_CONFLUENCE_TOKEN"):
            call()


def test_listing_paginates_and_omits_skipped_pages(wiki, connector):
    pages = [
        wiki.add_page(f"Page {index}", space="HR" if index < 5 else "IT") for index in range(7)
    ]
    pages.append(wiki.add_page("FAQ: written by a person"))
    for reason in PAGE_FIELDS_BY_SKIP_REASON:
        wiki.add_page(reason, **PAGE_FIELDS_BY_SKIP_REASON[reason])
    listed_pages = list(connector.list_pages())
    assert sorted(listed_page.id for listed_page in listed_pages) == [page.id for page in pages]
    assert listed_pages[0].stamp == connector.fetch(listed_pages[0].id).stamp
    assert [listed_page.title for listed_page in connector.list_pages("it")] == ["Page 5", "Page 6"]
    with pytest.raises(PlatformError, match="key SALES"):
        list(connector.list_pages("SALES"))


def test_space_and_label_filters_apply_to_fetching_and_listing(wiki, create_connector):
    connector = create_connector(spaces="hr", labels="FAQ, policy")
    selected_page = wiki.add_page("Chosen", labels=("a", "b", "policy"))
    assert isinstance(connector.fetch(selected_page.id), Page)
    assert "labels" in connector.fetch(wiki.add_page("Plain", labels=("a",)).id).reason
    assert (
        "spaces" in connector.fetch(wiki.add_page("Other", labels=("faq",), space="IT").id).reason
    )
    assert [listed_page.id for listed_page in connector.list_pages()] == [selected_page.id]


@cloud_only
def test_page_with_a_public_link_counts_as_public(wiki, connector):
    page = wiki.add_page("Policy")
    page.has_public_link = True
    assert connector.find_target(page.id).public


@data_center_only
def test_public_page_is_detected_when_the_api_is_closed_to_visitors(wiki, connector):
    page = wiki.add_page("Policy")
    wiki.is_api_closed_to_visitors = True
    assert not connector.find_target(page.id).public
    wiki.allows_anonymous = True
    assert connector.find_target(page.id).public


def test_draft_ancestor_restricts_its_descendants_without_failing_the_listing(wiki, connector):
    page = wiki.add_page("Policy")
    child = wiki.add_page("Below", parent=wiki.add_page("Unfinished", status="draft").id)
    assert [listed.id for listed in connector.list_pages()] == [page.id]
    assert connector.fetch(child.id) == Gone("is below a restricted page")


@pytest.mark.parametrize("omitted", ["restrictions", "ancestors", "pages"])
def test_listing_omits_a_restricted_page_that_the_search_does_not_report(wiki, connector, omitted):
    page = wiki.add_page("Policy")
    parent = wiki.add_page("Vault", readers=("staff",))
    child = wiki.add_page("Below", parent=parent.id)
    if omitted == "pages":
        wiki.unindexed_ids = {page.id, parent.id, child.id}
    else:
        wiki.omitted_expansions = (omitted,)
    assert [listed.id for listed in connector.list_pages()] == [page.id]


def test_check_reports_the_account_and_any_unknown_space(connector, create_connector):
    assert connector.check().startswith("FAQ account on ")
    with pytest.raises(PlatformError, match="key SALES"):
        create_connector(spaces="HR,SALES").check()


@cloud_only
def test_incomplete_settings_error_names_the_missing_setting(create_connector):
    for overrides, missing_setting in (
        ({"url": ""}, "FAQGEN_CONFLUENCE_URL"),
        ({"token": ""}, "FAQGEN_CONFLUENCE_TOKEN"),
        ({"url": "https://example.atlassian.net", "user": ""}, "FAQGEN_CONFLUENCE_USER"),
    ):
        with pytest.raises(ValidationError) as error:
            create_connector(**overrides)
        assert missing_setting in describe_setup_error(error.value)
    assert create_connector(url="", token="", user="", webhook_secret="") is None
