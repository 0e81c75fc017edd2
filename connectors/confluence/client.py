"""REST API clients for Confluence Cloud and Confluence Data Center."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import ValidationError

from connectors.confluence.schemas import (
    ConfluenceAccount,
    ConfluenceAttachment,
    ConfluenceDraft,
    ConfluenceModel,
    ConfluencePage,
    ConfluenceSpace,
    ContentNode,
    ContentSearchResult,
    ContentSummary,
    Label,
    ReadRestrictions,
    ResultPage,
    SpacePermission,
)
from connectors.contract import PlatformError
from connectors.http import SiteClient, SiteResponse
from pipeline.faq import is_http_url

REJECTION_STATUSES = (400, 403, 404, 405)
# The ancestors' restrictions are not expanded, because that can fail the entire search on Cloud.
SEARCH_EXPANSIONS = (
    "version,ancestors,restrictions.read.restrictions.user,restrictions.read.restrictions.group"
)


@dataclass(frozen=True)
class ConfluenceClient(ABC):
    """The requests that both deployments share. Subclasses supply the ones that differ."""

    site: SiteClient

    PAGES_PATH: ClassVar[str]
    SPACES_PATH: ClassVar[str]
    PAGE_BODY_PARAMS: ClassVar[dict[str, str]]  # query parameters that include the page body
    DRAFT_PARAMS: ClassVar[dict[str, str]]
    OLD_VERSION_PARAMS: ClassVar[dict[str, str]]
    PURGE_PARAMS: ClassVar[dict[str, str]]
    USER_CONTENT_PATHS: ClassVar[tuple[str, ...]]  # a page's comments and attachments
    VERSION_PATH_TEMPLATES: ClassVar[tuple[str, ...]]

    @abstractmethod
    def get_space(self, reference: str) -> ConfluenceSpace: ...

    @abstractmethod
    def get_space_reference(self, space: ConfluenceSpace) -> str:
        """Return the value that identifies `space` in page resources: its id or its key."""

    @abstractmethod
    def list_space_permissions(self, space: ConfluenceSpace) -> list[SpacePermission] | None:
        """Return the permissions of `space`, or None if the account cannot read them."""

    @abstractmethod
    def list_space_pages(self, space: ConfluenceSpace) -> Iterator[ContentSummary]: ...

    @abstractmethod
    def find_pages_by_title(self, space_reference: str, title: str) -> Iterator[ContentNode]: ...

    @abstractmethod
    def list_ancestors(self, page: ConfluencePage) -> list[ContentNode]: ...

    @abstractmethod
    def list_labels(self, page_id: str) -> set[str]: ...

    @abstractmethod
    def list_attachments(self, page_id: str) -> Iterator[ConfluenceAttachment]: ...

    @abstractmethod
    def build_download_path(self, page_id: str, file: ConfluenceAttachment) -> str: ...

    @abstractmethod
    def is_possibly_public(self, page: ConfluencePage) -> bool:
        """Return False only if `page` is known to be closed to anonymous users."""

    @abstractmethod
    def build_page_fields(
        self, space_reference: str, parent_id: str | None, body: str
    ) -> dict[str, Any]:
        """Return the deployment-specific fields of a create or update request."""

    def parse_model[T: ConfluenceModel](self, model: type[T], data: object) -> T:
        try:
            return model.model_validate(data)
        except ValidationError:
            raise PlatformError(
                "Confluence's answer lacks fields that it should have. Check "
                "FAQGEN_CONFLUENCE_URL, and that FAQGEN_CONFLUENCE_USER is set only for Cloud."
            ) from None

    def parse_response[T: ConfluenceModel](self, model: type[T], response: SiteResponse) -> T:
        return self.parse_model(model, self.site.parse_json(response))

    def get_resource[T: ConfluenceModel](
        self, model: type[T], path: str, params: dict[str, str] | None = None
    ) -> T:
        return self.parse_response(model, self.site.request("GET", path, params=params))

    def find_resource[T: ConfluenceModel](
        self,
        model: type[T],
        path: str,
        params: dict[str, str] | None = None,
        *,
        hidden_statuses: Container[int] = (404,),
    ) -> T | None:
        """Return the resource, or None if the response status is in `hidden_statuses`."""
        response = self.site.request("GET", path, params=params, allow=hidden_statuses)
        is_hidden = self.is_rejected(response)
        data = self.site.parse_json(response)  # raises for a proxy's 404, which is not JSON
        if not is_hidden:
            return self.parse_model(model, data)
        # Verify the token: an expired one can be treated as anonymous, and get 404 for every page.
        self.get_account()
        return None

    def iterate_results[T: ConfluenceModel](
        self, model: type[T], path: str, params: dict[str, str] | None = None
    ) -> Iterator[T]:
        """Yield all results of a paginated request.

        Only a missing `next` link ends the list, because a result page can be shorter than the
        limit. The link's query string is used; its host is ignored.
        """
        params, visited_links = {"limit": "100"} | (params or {}), set()
        while True:
            result_page = self.get_resource(ResultPage, path, params)
            yield from (self.parse_model(model, result) for result in result_page.results)
            if not result_page.next_link:
                return
            if result_page.next_link in visited_links:
                raise PlatformError("Confluence repeated a pagination link. Check the site.")
            visited_links.add(result_page.next_link)
            params = params | dict(parse_qsl(urlsplit(result_page.next_link).query))

    def get_account(self) -> ConfluenceAccount:
        """Return the authenticated account. Raise `PlatformError` if the user is anonymous."""
        account = self.get_resource(ConfluenceAccount, "/rest/api/user/current")
        if account.type == "anonymous":
            message = "Confluence treats the requests as anonymous. Check FAQGEN_CONFLUENCE_TOKEN."
            raise PlatformError(message, permanent=True)
        return account

    def find_page(self, page_id: str) -> ConfluencePage | None:
        """Return the page with its body, or None. A trashed page is returned if it is readable."""
        path = f"{self.PAGES_PATH}/{page_id}"
        if current_page := self.find_resource(ConfluencePage, path, self.PAGE_BODY_PARAMS):
            return current_page
        return self.find_optional_resource(
            ConfluencePage, path, self.PAGE_BODY_PARAMS | {"status": "trashed"}
        )

    def find_optional_resource[T: ConfluenceModel](
        self, model: type[T], path: str, params: dict[str, str]
    ) -> T | None:
        """Return the resource, or None if the request is permanently rejected."""
        response = self.site.request("GET", path, params=params, allow=REJECTION_STATUSES)
        return None if self.is_rejected(response) else self.parse_response(model, response)

    def find_draft(self, page_id: str) -> ConfluenceDraft | None:
        """Return the page's shared draft, or None. A draft can still exist after publication."""
        draft = self.find_optional_resource(
            ConfluenceDraft,
            f"{self.PAGES_PATH}/{page_id}",
            self.PAGE_BODY_PARAMS | self.DRAFT_PARAMS,
        )
        return draft if draft and draft.status == "draft" else None

    def has_user_content(self, page_id: str) -> bool:
        """Return whether the page has comments or attachments, or True if they are unreadable."""
        result_pages = (
            self.find_optional_resource(
                ResultPage, f"{self.PAGES_PATH}/{page_id}/{path}", {"limit": "1"}
            )
            for path in self.USER_CONTENT_PATHS
        )
        return any(page is None or page.results or page.next_link for page in result_pages)

    def build_page_url(self, page: ConfluencePage) -> str:
        """Return a URL based on the page id, which stays valid when the title changes.

        `page.base_url` is preferred because the configured URL may be Cloud's API gateway.
        """
        base_url = page.base_url if is_http_url(page.base_url) else self.site.url
        return f"{base_url}/pages/viewpage.action?pageId={page.id}"

    def list_spaces(self) -> Iterator[ConfluenceSpace]:
        return self.iterate_results(ConfluenceSpace, self.SPACES_PATH)

    def search_pages(
        self, space: ConfluenceSpace, labels: tuple[str, ...]
    ) -> Iterator[ContentSearchResult]:
        query = f"type = page and space = {quote_cql_string(space.key)}"
        query += f" and label in ({', '.join(map(quote_cql_string, labels))})" if labels else ""
        return self.iterate_results(
            ContentSearchResult,
            "/rest/api/content/search",
            {"cql": query, "expand": SEARCH_EXPANSIONS},
        )

    def is_restricted(self, node_id: str) -> bool:
        """Return whether the node itself has read restrictions or is hidden from the account."""
        restrictions = self.find_resource(
            ReadRestrictions,
            f"/rest/api/content/{node_id}/restriction/byOperation",
            hidden_statuses=(403, 404),  # an ancestor that is another user's draft answers 403
        )
        return restrictions is None or restrictions.is_restricted

    def create_page(self, parent: ConfluencePage, title: str, body: str) -> str | None:
        """Return the new page's id, or None on status 400, which a duplicate `title` causes."""
        data = self.build_page_fields(parent.space_reference, parent.id, body) | {"title": title}
        response = self.site.request("POST", self.PAGES_PATH, json=data, allow=(400,))
        return None if response.status == 400 else self.parse_response(ContentNode, response).id

    def update_page(
        self, page: ConfluencePage, title: str, body: str, parent_id: str | None = None
    ) -> bool:
        """Save a new version of `page`. Return False on a 400.

        If the page changed after `page` was fetched, the 409 is raised as a transient error.
        """
        return self.put_page(page, title, body, parent_id, allow=(400,)).status != 400

    def restore_page(self, page: ConfluencePage) -> None:
        """Restore `page` from the trash if the account has permission. Only its status changes."""
        self.is_rejected(self.put_page(page, page.title, page.body, None, allow=REJECTION_STATUSES))

    def put_page(
        self,
        page: ConfluencePage,
        title: str,
        body: str,
        parent_id: str | None,
        *,
        allow: Container[int],
    ) -> SiteResponse:
        version = {"number": page.version + 1, "minorEdit": True, "message": "faqgen"}
        data = self.build_page_fields(page.space_reference, parent_id, body)
        data |= {"id": page.id, "status": "current", "title": title, "version": version}
        return self.site.request("PUT", f"{self.PAGES_PATH}/{page.id}", json=data, allow=allow)

    def trash_page(self, page_id: str) -> bool:
        return self.delete_resource(f"{self.PAGES_PATH}/{page_id}")

    def purge_page(self, page_id: str) -> bool:
        return self.delete_resource(f"{self.PAGES_PATH}/{page_id}", self.PURGE_PARAMS)

    def delete_old_versions(self, page_id: str) -> bool:
        """Delete every version but the current one. Return False if a deletion is rejected.

        The newest old version is deleted first, because a deletion can renumber later versions.
        """
        page = self.find_page(page_id)
        return page is not None and all(
            self.delete_version(page_id, number) for number in range(page.version - 1, 0, -1)
        )

    def delete_version(self, page_id: str, number: int) -> bool:
        """Delete version `number`. Return True if it was deleted or no longer existed."""
        if any(
            self.delete_resource(path.format(page_id, number))
            for path in self.VERSION_PATH_TEMPLATES
        ):
            return True
        params = self.OLD_VERSION_PARAMS | {"version": str(number)}
        response = self.site.request(
            "GET", f"{self.PAGES_PATH}/{page_id}", params=params, allow=REJECTION_STATUSES
        )
        return self.is_rejected(response) and response.status == 404

    def delete_resource(self, path: str, params: dict[str, str] | None = None) -> bool:
        """Delete `path`. Return False if the account lacks permission, which is a 404 on Cloud."""
        return not self.is_rejected(
            self.site.request("DELETE", path, params=params, allow=REJECTION_STATUSES)
        )

    def is_rejected(self, response: SiteResponse) -> bool:
        """Return whether the request was permanently rejected. Raise on a transient failure."""
        if response.is_transient:
            raise self.site.build_status_error(response)
        return response.status in REJECTION_STATUSES


def quote_cql_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


class CloudClient(ConfluenceClient):
    """Uses version 2 of the Cloud API, and version 1 for the operations that version 2 lacks."""

    PAGES_PATH = "/api/v2/pages"
    SPACES_PATH = "/api/v2/spaces"
    PAGE_BODY_PARAMS: ClassVar = {"body-format": "storage"}
    DRAFT_PARAMS: ClassVar = {"get-draft": "true"}
    OLD_VERSION_PARAMS: ClassVar = {}
    PURGE_PARAMS: ClassVar = {"purge": "true"}
    USER_CONTENT_PATHS = ("footer-comments", "inline-comments", "attachments")
    VERSION_PATH_TEMPLATES = ("/rest/api/content/{}/version/{}",)

    def get_space(self, reference: str) -> ConfluenceSpace:
        return self.get_resource(ConfluenceSpace, f"{self.SPACES_PATH}/{reference}")

    def get_space_reference(self, space: ConfluenceSpace) -> str:
        return space.id

    def list_space_permissions(self, space: ConfluenceSpace) -> list[SpacePermission] | None:
        try:
            return list(
                self.iterate_results(
                    SpacePermission, f"{self.SPACES_PATH}/{space.id}/permissions", {"limit": "250"}
                )
            )
        except PlatformError as error:
            if error.permanent:  # the token may lack the required scope
                return None
            raise

    def list_space_pages(self, space: ConfluenceSpace) -> Iterator[ContentSummary]:
        return self.iterate_results(
            ContentSummary, f"{self.SPACES_PATH}/{space.id}/pages", {"status": "current"}
        )

    def find_pages_by_title(self, space_reference: str, title: str) -> Iterator[ContentNode]:
        return self.iterate_results(
            ContentNode, self.PAGES_PATH, {"space-id": space_reference, "title": title}
        )

    def list_ancestors(self, page: ConfluencePage) -> list[ContentNode]:
        """Return the ancestor pages and folders, root first.

        This endpoint has no `next` link, so it is called again for the highest node returned.
        """
        ancestors: list[ContentNode] = []
        highest_node: ContentNode | None = page if page.parent_id else None
        while highest_node:
            nodes = self.iterate_results(
                ContentNode, f"/api/v2/{highest_node.type}s/{highest_node.id}/ancestors"
            )
            try:
                new_nodes = [node for node in nodes if node not in ancestors]
            except PlatformError as error:
                if error.permanent and ancestors and self.is_restricted(highest_node.id):
                    break  # a hidden ancestor already makes all its descendants restricted
                raise
            ancestors, highest_node = new_nodes + ancestors, next(iter(new_nodes), None)
        return ancestors

    def list_labels(self, page_id: str) -> set[str]:
        return {
            label.name
            for label in self.iterate_results(Label, f"{self.PAGES_PATH}/{page_id}/labels")
        }

    def list_attachments(self, page_id: str) -> Iterator[ConfluenceAttachment]:
        return self.iterate_results(
            ConfluenceAttachment, f"{self.PAGES_PATH}/{page_id}/attachments"
        )

    def build_download_path(self, page_id: str, file: ConfluenceAttachment) -> str:
        # The attachment's `downloadLink` answers 401 to API tokens.
        return f"/rest/api/content/{page_id}/child/attachment/{file.id}/download"

    def is_possibly_public(self, page: ConfluencePage) -> bool:
        # Always True: a public link bypasses all access settings, and the API does not report one.
        return True

    def build_page_fields(
        self, space_reference: str, parent_id: str | None, body: str
    ) -> dict[str, Any]:
        content = {"representation": "storage", "value": body}
        fields = {"status": "current", "spaceId": space_reference, "body": content}
        return fields | ({"parentId": parent_id} if parent_id else {})


class DataCenterClient(ConfluenceClient):
    PAGES_PATH = "/rest/api/content"
    SPACES_PATH = "/rest/api/space"
    PAGE_BODY_PARAMS: ClassVar = {"expand": "body.storage,version,space,ancestors"}
    DRAFT_PARAMS: ClassVar = {"status": "draft"}
    OLD_VERSION_PARAMS: ClassVar = {"status": "historical"}
    PURGE_PARAMS: ClassVar = {"status": "trashed"}
    USER_CONTENT_PATHS = ("child/comment", "child/attachment")
    # Older releases provide this endpoint only under /rest/experimental.
    VERSION_PATH_TEMPLATES = (
        "/rest/api/content/{}/version/{}",
        "/rest/experimental/content/{}/version/{}",
    )

    def get_space(self, reference: str) -> ConfluenceSpace:
        return self.get_resource(ConfluenceSpace, f"{self.SPACES_PATH}/{quote(reference, safe='')}")

    def get_space_reference(self, space: ConfluenceSpace) -> str:
        return space.key

    def list_space_permissions(self, space: ConfluenceSpace) -> list[SpacePermission] | None:
        """Return the permissions of `space`, or None if the account cannot read them.

        The endpoint requires Data Center 9.1, and answers 500 unless the account is a space admin.
        """
        path = f"{self.SPACES_PATH}/{quote(space.key, safe='')}/permissions"
        response = self.site.request("GET", path, allow=(*REJECTION_STATUSES, 401, 500))
        items = self.site.parse_json(response) if response.status == 200 else None
        if not isinstance(items, list):
            return None
        return [self.parse_model(SpacePermission, item) for item in items]

    def list_space_pages(self, space: ConfluenceSpace) -> Iterator[ContentSummary]:
        params = {"type": "page", "spaceKey": space.key, "expand": "version"}
        return self.iterate_results(ContentSummary, self.PAGES_PATH, params)

    def find_pages_by_title(self, space_reference: str, title: str) -> Iterator[ContentNode]:
        return self.iterate_results(
            ContentNode,
            self.PAGES_PATH,
            {"type": "page", "spaceKey": space_reference, "title": title},
        )

    def list_ancestors(self, page: ConfluencePage) -> list[ContentNode]:
        return list(page.ancestors)

    def list_labels(self, page_id: str) -> set[str]:
        return {
            label.name
            for label in self.iterate_results(Label, f"{self.PAGES_PATH}/{page_id}/label")
        }

    def list_attachments(self, page_id: str) -> Iterator[ConfluenceAttachment]:
        return self.iterate_results(
            ConfluenceAttachment,
            f"{self.PAGES_PATH}/{page_id}/child/attachment",
            {"expand": "version"},
        )

    def build_download_path(self, page_id: str, file: ConfluenceAttachment) -> str:
        return "/" + file.download_path.lstrip("/")

    def is_possibly_public(self, page: ConfluencePage) -> bool:
        """Return whether an anonymous user can read `page` through the API or in a browser.

        Both are requested, because a site can deny anonymous access to the API only.
        """
        anonymous_site = replace(self.site, authorization="")
        for path in (f"{self.PAGES_PATH}/{page.id}", f"/pages/viewpage.action?pageId={page.id}"):
            response = anonymous_site.request("GET", path, allow=range(300, 500))
            if response.is_transient:  # an outage must not make a public page appear private
                raise anonymous_site.build_status_error(response)
            if response.status == 200:
                return True
        return False

    def build_page_fields(
        self, space_reference: str, parent_id: str | None, body: str
    ) -> dict[str, Any]:
        content = {"storage": {"representation": "storage", "value": body}}
        fields = {"type": "page", "space": {"key": space_reference}, "body": content}
        return fields | ({"ancestors": [{"id": parent_id}]} if parent_id else {})
