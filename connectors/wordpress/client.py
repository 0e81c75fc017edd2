"""The client for the WordPress REST API.

Routes are passed in `?rest_route=`, which works with every permalink setting.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from json import loads
from typing import Any

from pydantic import TypeAdapter, ValidationError

from connectors.contract import PlatformError
from connectors.http import SiteClient, SiteResponse
from connectors.wordpress.schemas import Category, PostType, WordPressPost

type QueryParams = Mapping[str, str | int]

PAGE_SIZE = 100  # the maximum that WordPress allows
# Omits `content.rendered`, so that WordPress does not execute shortcodes.
POST_FIELDS = (
    "id,type,status,password,link,modified_gmt,categories,title.raw,content.raw,faqgen_content"
)


@dataclass(frozen=True)
class WordPressClient:
    site: SiteClient

    @cached_property
    def anonymous_client(self) -> WordPressClient:
        """A client for the same site that sends no credentials."""
        return WordPressClient(replace(self.site, authorization=""))

    def call_route(
        self,
        route: str,
        params: QueryParams | None = None,
        *,
        body: object = None,
        allowed_codes: Container[str] = (),
        allowed_statuses: Container[int] = (),
    ) -> SiteResponse:
        """Send a GET request to `route`, or a POST request if `body` is given.

        Raise `PlatformError` for an error response, unless its WordPress error code is in
        `allowed_codes` or its status is in `allowed_statuses`.
        """
        method = "GET" if body is None else "POST"
        params = {"rest_route": route, **(params or {})}
        response = self.site.request(method, "/", params=params, json=body, allow=range(400, 500))
        code = get_error_code(response)
        if response.status < 400 or response.status in allowed_statuses or code in allowed_codes:
            return response
        if response.status == 401:
            raise PlatformError(
                "WordPress did not accept FAQGEN_WORDPRESS_USER and FAQGEN_WORDPRESS_TOKEN. "
                "The token is an application password, which works only over HTTPS.",
                permanent=True,
            )
        if code in ("rest_forbidden_context", "rest_cannot_edit"):
            raise PlatformError(
                "FAQGEN_WORDPRESS_USER may not edit this post. Give it the Editor role. "
                "The privacy policy page takes an administrator.",
                permanent=True,
            )
        if response.status == 404:
            raise PlatformError("WordPress's REST API was not found. Check FAQGEN_WORDPRESS_URL.")
        raise self.site.build_status_error(response)

    def parse_response[T](self, model: type[T], response: SiteResponse) -> T:
        try:
            return TypeAdapter(model).validate_python(self.site.parse_json(response))
        except ValidationError:
            raise PlatformError(
                "The answer is not that of WordPress's REST API. Check FAQGEN_WORDPRESS_URL, "
                "and any plugin that changes the API."
            ) from None

    def iterate_responses(self, route: str, params: QueryParams) -> Iterator[SiteResponse]:
        """Yield one response per result page of `route`."""
        paging_params: QueryParams = {"per_page": PAGE_SIZE, "orderby": "id", "order": "asc"}
        end_of_list_codes = ("rest_post_invalid_page_number",)  # posts deleted during the listing
        for page in count(1):
            response = self.call_route(
                route, {**params, **paging_params, "page": page}, allowed_codes=end_of_list_codes
            )
            if get_error_code(response):
                return
            yield response
            # WordPress removes uneditable posts after paginating, so an empty page is not the end.
            total_pages = response.headers.get("X-WP-TotalPages", "")
            if total_pages.isdecimal():
                is_last_page = page >= int(total_pages)
            else:
                is_last_page = not self.parse_response(list[Any], response)
            if is_last_page:
                return


def get_error_code(response: SiteResponse) -> str:
    """Return the WordPress error code, such as "rest_post_invalid_id", or "" if there is none."""
    try:
        return str(loads(response.body)["code"]) if response.status >= 400 else ""
    except ValueError, LookupError, TypeError:
        return ""


def fetch_post_types(client: WordPressClient) -> dict[str, PostType]:
    """Return the post types that are publicly viewable and have editor content, by name."""
    all_types = client.parse_response(
        dict[str, PostType], client.call_route("/wp/v2/types", {"context": "edit"})
    )
    return {
        name: post_type
        for name, post_type in all_types.items()
        if post_type.viewable and "editor" in post_type.supports
    }


def resolve_post_types(client: WordPressClient, names: Iterable[str]) -> list[PostType]:
    types = fetch_post_types(client)
    if unknown_names := [name for name in names if name not in types]:
        raise PlatformError(
            f"WordPress's REST API has no post type {unknown_names[0]}. It has {', '.join(types)}. "
            "Check FAQGEN_WORDPRESS_TYPES.",
            permanent=True,
        )
    return [types[name] for name in names]


def has_route(client: WordPressClient, route: str) -> bool:
    return not get_error_code(client.call_route(route, allowed_codes=("rest_no_route",)))


def resolve_category_ids(client: WordPressClient, slugs: tuple[str, ...]) -> set[int]:
    responses = (
        client.iterate_responses("/wp/v2/categories", {"slug": ",".join(slugs)}) if slugs else ()
    )
    id_by_slug = {
        category.slug: category.id
        for response in responses
        for category in client.parse_response(list[Category], response)
    }
    if unknown_slugs := [slug for slug in slugs if slug not in id_by_slug]:
        raise PlatformError(
            f"WordPress has no category with the slug {unknown_slugs[0]}. "
            "Check FAQGEN_WORDPRESS_CATEGORIES.",
            permanent=True,
        )
    return set(id_by_slug.values())


def find_post(
    client: WordPressClient, post_id: str, expected_types: tuple[str, ...]
) -> WordPressPost | None:
    """Return the post with `post_id`, of any type, or None if no post type has that id.

    If one of `expected_types` is unavailable, raise `PlatformError` instead of returning None: a
    custom type disappears while its plugin is deactivated, although its posts still exist.
    """
    for post_type in fetch_post_types(client).values():
        if post := fetch_post(client, f"{post_type.route}/{int(post_id)}"):
            return post
    resolve_post_types(client, expected_types)
    return None


def fetch_post(client: WordPressClient, route: str) -> WordPressPost | None:
    params = {"context": "edit", "_fields": f"{POST_FIELDS},_links"}
    response = client.call_route(route, params, allowed_codes=("rest_post_invalid_id",))
    if get_error_code(response):
        return None
    return client.parse_response(WordPressPost, response).model_copy(update={"route": route})


def list_posts(
    client: WordPressClient, post_type: PostType, filters: QueryParams
) -> Iterator[WordPressPost]:
    params = {"context": "edit", "_fields": POST_FIELDS, **filters}
    for response in client.iterate_responses(post_type.route, params):
        yield from client.parse_response(list[WordPressPost], response)
