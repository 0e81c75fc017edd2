"""The REST API of the mock Confluence site. Cloud and Data Center reject each other's routes."""

import json
import re
from dataclasses import replace
from urllib.parse import urlencode

from werkzeug import Request, Response
from werkzeug.utils import redirect

from tests.connectors.confluence.mock_site import SPACE_ID_BY_KEY, USER, HttpStatusError

PAGE_SIZE = 2  # ignores the requested limit, to exercise pagination
# Each route maps a request pattern to the name of a `RequestHandler` method.
SHARED_ROUTES = {
    r"GET /rest/api/user/current": "get_account",
    r"GET /rest/api/content/search": "search_pages",
    r"GET /rest/api/content/(\d+)/restriction/byOperation": "get_restrictions",
}
CLOUD_ROUTES = SHARED_ROUTES | {
    r"GET /api/v2/spaces": "list_spaces",
    r"GET /api/v2/spaces/(\d+)": "get_space",
    r"GET /api/v2/spaces/(\d+)/permissions": "get_permissions",
    r"GET /api/v2/(?:spaces/(\d+)/)?pages": "list_pages",
    r"GET /api/v2/pages/(\d+)": "get_page",
    r"GET /api/v2/(page|folder)s/(\d+)/ancestors": "list_ancestors",
    r"GET /api/v2/pages/(\d+)/(footer|inline)-comments": "list_comments",
    r"GET /api/v2/pages/(\d+)/labels": "list_labels",
    r"GET /api/v2/pages/(\d+)/attachments": "list_attachments",
    r"GET /rest/api/content/(\d+)/child/attachment/att(\d+)/download": "download_attachment",
    r"POST /api/v2/pages": "create_page",
    r"PUT /api/v2/pages/(\d+)": "update_page",
    r"DELETE /api/v2/pages/(\d+)": "delete_page",
    r"DELETE /rest/api/content/(\d+)/version/(\d+)": "delete_version",
}
DATA_CENTER_ROUTES = SHARED_ROUTES | {
    r"GET /rest/api/space": "list_spaces",
    r"GET /rest/api/space/([~\w]+)": "get_space",
    r"GET /rest/api/space/([~\w]+)/permissions": "get_permissions",
    r"GET /rest/api/content": "list_pages",
    r"GET /rest/api/content/(\d+)": "get_page",
    r"GET /pages/viewpage.action": "view_page",
    r"GET /rest/api/content/(\d+)/child/comment": "list_comments",
    r"GET /rest/api/content/(\d+)/label": "list_labels",
    r"GET /rest/api/content/(\d+)/child/attachment": "list_attachments",
    r"GET /download/attachments/(\d+)/(\d+)": "download_attachment",
    r"POST /rest/api/content": "create_page",
    r"PUT /rest/api/content/(\d+)": "update_page",
    r"DELETE /rest/api/content/(\d+)": "delete_page",
    r"DELETE /rest/experimental/content/(\d+)/version/(\d+)": "delete_version",
}
SPACE_KEY_BY_ID = {space_id: key for key, space_id in SPACE_ID_BY_KEY.items()}


def build_json_response(data, status=200):
    return Response(json.dumps(data), status, mimetype="application/json")


def require(condition, status=400):
    if not condition:
        raise HttpStatusError(status)


class RequestHandler:
    def __init__(self, wiki, request):
        self.wiki = wiki
        self.is_cloud = wiki.is_cloud
        self.request = request
        self.args = request.args
        self.context_path = "/wiki" if self.is_cloud else "/confluence"
        self.path = request.path.removeprefix(self.context_path)
        auth = request.authorization
        if self.is_cloud:
            self.is_authenticated = bool(auth) and (auth.username, auth.password) == (
                USER,
                wiki.token,
            )
            require(self.is_authenticated or not auth, 401)
        else:  # Data Center treats an invalid token as an anonymous user
            self.is_authenticated = bool(auth) and (auth.type, auth.token) == ("bearer", wiki.token)

    def dispatch(self):
        method, wiki = self.request.method, self.wiki
        require(self.request.path.startswith(self.context_path), 404)
        if wiki.faults and wiki.faults[0][0] in (
            method,
            None if self.is_authenticated else "anonymous",
        ):
            return wiki.faults.pop(0)[1]
        if wiki.is_api_closed_to_visitors and "/api/" in self.path:
            require(self.is_authenticated, 401)
        if method != "GET":
            require(self.is_authenticated, 403)
            require(self.request.headers.get("X-Atlassian-Token") == "no-check", 403)
            require(len(self.request.data) <= 5_000_000, 413)
            wiki.write_count += 1
        for pattern, handler_name in (
            CLOUD_ROUTES if self.is_cloud else DATA_CENTER_ROUTES
        ).items():
            if match := re.fullmatch(pattern, f"{method} {self.path}"):
                result = getattr(self, handler_name)(*match.groups())
                if method != "GET" and wiki.should_lose_response:
                    wiki.should_lose_response = False
                    raise HttpStatusError(504)
                return result if isinstance(result, Response) else build_json_response(result)
        raise HttpStatusError(404)

    def require_page(self, page_id, *statuses):
        page = self.wiki.pages.get(page_id)
        require(
            page
            and self.wiki.is_visible_to_bot(page)
            and (self.is_authenticated or self.wiki.allows_anonymous),
            404,
        )
        require(page.status in (statuses or ("current", "archived")), 404)
        return page

    def paginate(self, results):
        require(int(self.args.get("limit", 25)) <= 250)
        offset_parameter = "cursor" if self.is_cloud else "start"
        start = int(self.args.get(offset_parameter, 0))
        query = urlencode(self.args.to_dict() | {offset_parameter: start + PAGE_SIZE})
        next_link = {"next": f"{self.request.path if self.is_cloud else self.path}?{query}"}
        links = next_link if start + PAGE_SIZE < len(results) else {}
        return {"results": results[start : start + PAGE_SIZE], "_links": links}

    def serialize_page(self, page):
        data = {"id": page.id, "title": page.title, "status": page.status}
        body = {"storage": {"value": page.body, "representation": "storage"}}
        version = {"number": len(page.history)}
        if "/api/v2/" in self.path:
            data |= {
                "spaceId": SPACE_ID_BY_KEY[page.space],
                "parentId": page.parent,
                "version": version,
            }
            return data | {"body": body if self.args.get("body-format") == "storage" else {}}
        ancestors = [
            {"id": ancestor.id, "type": "page"} for ancestor in self.wiki.list_ancestors(page)
        ]
        expansions = {"body.storage": body, "version": version, "ancestors": ancestors}
        expansions["space"] = {"key": page.space}
        for kind in ("user", "group"):
            expansions[f"restrictions.read.restrictions.{kind}"] = serialize_restrictions(page)
        requested_expansions = [name for name in self.args.get("expand", "").split(",") if name]
        return (
            data
            | {"type": page.type}
            | {name.split(".")[0]: expansions[name] for name in requested_expansions}
        )

    def get_account(self):
        account = {"type": "known", "displayName": "FAQ account"}
        return (
            account if self.is_authenticated else {"type": "anonymous", "displayName": "Anonymous"}
        )

    def get_space(self, reference):
        key = SPACE_KEY_BY_ID[reference] if self.is_cloud else reference
        return {
            "id": SPACE_ID_BY_KEY[key] if self.is_cloud else int(SPACE_ID_BY_KEY[key]),
            "key": key,
            "type": "personal" if key.startswith("~") else "global",
            "status": "archived" if key == "OLD" else "current",
        }

    def list_spaces(self):
        references = SPACE_KEY_BY_ID if self.is_cloud else SPACE_ID_BY_KEY
        return self.paginate(
            [self.get_space(reference) for reference in references if self.is_authenticated]
        )

    def get_permissions(self, reference):
        """Return the space's read permissions, plus an export permission that must be ignored."""
        viewers = self.wiki.viewer_groups.get(self.get_space(reference)["key"], ("staff",))
        principal_field, name_field, operation_field = (
            ("principal", "id", "key") if self.is_cloud else ("subject", "name", "operationKey")
        )
        grants = [
            {
                principal_field: {"type": "group", name_field: group},
                "operation": {operation_field: operation, "targetType": "space"},
            }
            for group, operation in [("staff", "export"), *((viewer, "read") for viewer in viewers)]
        ]
        require(self.is_cloud or self.wiki.is_admin, 500)
        return self.paginate(grants) if self.is_cloud else grants

    def list_visible_pages(self, key):
        pages = (
            page
            for page in self.wiki.pages.values()
            if self.is_authenticated and self.wiki.is_visible_to_bot(page)
        )
        return [
            page
            for page in pages
            if (page.space, page.type, page.status) == (key, "page", "current")
        ]

    def list_pages(self, space_id=None):
        key = (
            SPACE_KEY_BY_ID[space_id or self.args["space-id"]]
            if self.is_cloud
            else self.args["spaceKey"]
        )
        pages = [
            candidate
            for candidate in self.list_visible_pages(key)
            if self.args.get("title", candidate.title) == candidate.title
        ]
        return self.paginate([self.serialize_page(page) for page in pages])

    def search_pages(self):
        query = r'type = page and space = "(\w+)"(?: and label in \((.+)\))?'
        require(match := re.fullmatch(query, self.args["cql"]))
        labels = set(json.loads(f"[{match[2] or ''}]"))
        pages = (
            candidate
            for candidate in self.list_visible_pages(match[1])
            if (not labels or labels & {*candidate.labels})
            and candidate.id not in self.wiki.unindexed_ids
        )
        results = [self.serialize_page(page) for page in pages]
        for result in results:
            for name in self.wiki.omitted_expansions:
                del result[name]
        return self.paginate(results)

    def get_page(self, page_id):
        statuses = self.args.getlist("status")
        if number := self.args.get("version", type=int):
            require(self.is_cloud or statuses == ["historical"])
            page = self.require_page(page_id)
            require(number <= len(page.history), 404)
            return self.serialize_page(replace(page, history=page.history[:number]))
        if self.args.get("get-draft") == "true" if self.is_cloud else statuses == ["draft"]:
            page = self.require_page(page_id)
            if page.draft is not None:
                return self.serialize_page(replace(page, status="draft", history=[page.draft]))
        return self.serialize_page(self.require_page(page_id, *statuses))

    def view_page(self):
        if not (self.is_authenticated or self.wiki.allows_anonymous):
            return redirect(f"{self.wiki.url}/login.action")
        return Response(self.wiki.render_page(self.require_page(self.args["pageId"])))

    def list_comments(self, page_id, location=None):
        """Return the comments. Each is stored as its location: "footer" or "inline"."""
        comments = self.require_page(page_id).comments
        return self.paginate([{"id": "1"} for comment in comments if location in (None, comment)])

    def list_ancestors(self, kind, page_id):
        require(self.require_page(page_id).type == kind, 404)
        nearest_ancestors = self.wiki.list_ancestors(self.require_page(page_id))[-PAGE_SIZE:]
        return {"results": [{"id": page.id, "type": page.type} for page in nearest_ancestors]}

    def get_restrictions(self, page_id):
        require(page_id not in self.wiki.pages or self.wiki.pages[page_id].status != "draft", 403)
        return serialize_restrictions(self.require_page(page_id))

    def list_labels(self, page_id):
        return self.paginate([{"name": name} for name in self.require_page(page_id).labels])

    def list_attachments(self, page_id):
        return self.paginate(
            [
                {"id": f"att{index}", "title": name, "version": {"number": len(versions)}}
                | {"_links": {"download": f"/download/attachments/{page_id}/{index}?api=v2"}}
                for index, (name, versions) in enumerate(self.require_page(page_id).files.items())
            ]
        )

    def download_attachment(self, page_id, number):
        if self.is_cloud:
            return redirect(f"{self.wiki.media_url}/{page_id}/{number}?token=signed")
        return build_file_response(self.wiki, self.require_page(page_id).id, number)

    def parse_write_request(self):
        data = self.request.get_json()
        content = data["body"] if self.is_cloud else data["body"]["storage"]
        require(content["representation"] == "storage")
        require(data["status"] == "current" if self.is_cloud else data["type"] == "page")
        space = SPACE_KEY_BY_ID[data["spaceId"]] if self.is_cloud else data["space"]["key"]
        parent = data.get("parentId") if self.is_cloud else data.get("ancestors", [{}])[0].get("id")
        require(not parent or self.require_page(parent, "current").space == space)
        return data, content["value"], space, parent

    def create_page(self):
        data, body, space, parent = self.parse_write_request()
        page = self.wiki.add_page(
            data["title"], body, space=space, parent=parent, is_created_by_bot=True
        )
        return self.serialize_page(page)

    def update_page(self, page_id):
        if hook := self.wiki.before_write:
            self.wiki.before_write = hook()
        page = self.require_page(page_id, "current", "trashed")
        (data, body, space, parent) = self.parse_write_request()
        require(data["id"] == page_id and space == page.space)
        require(data["version"]["number"] == len(page.history) + 1, 409)
        if page.status == "trashed":  # a restore ignores every field but the status
            require(self.wiki.can_restore and data["status"] == "current", 403)
            self.wiki.check_title(page, page.title)
            self.wiki.restore_page(page)
            return self.serialize_page(page)
        self.wiki.save_page(page, body, data["title"])
        page.draft = None  # an update can replace a draft entirely
        self.wiki.is_update_settling = self.wiki.has_version_conflicts
        page.parent = parent or page.parent
        return self.serialize_page(page)

    def delete_page(self, page_id):
        require(self.wiki.can_delete, 404 if self.is_cloud else 403)
        if (
            self.args.get("purge") == "true"
            if self.is_cloud
            else self.args.get("status") == "trashed"
        ):
            require(self.wiki.can_purge, 403)
            del self.wiki.pages[self.require_page(page_id, "trashed").id]
        else:
            self.wiki.trash_page(self.require_page(page_id))
        return Response(status=204)

    def delete_version(self, page_id, number):
        history = self.require_page(page_id).history
        require(self.wiki.can_delete_versions, 403)
        is_settling, self.wiki.is_update_settling = self.wiki.is_update_settling, False
        require(not is_settling, 409)
        require(0 < int(number) < len(history))
        del history[int(number) - 1]
        return Response(status=204)


def serialize_restrictions(page):
    groups = [{"name": name} for name in page.readers]
    return {"read": {"restrictions": {"user": {"results": []}, "group": {"results": groups}}}}


def build_file_response(wiki, page_id, number):
    return Response(list(wiki.pages[page_id].files.values())[int(number)][-1])


def create_rest_app(get_wiki):
    """Return the API's WSGI application. `get_wiki` returns the current test's mock site."""

    @Request.application
    def handle_request(request):
        get_wiki().requests.append(f"{request.method} {request.path}")
        try:
            return RequestHandler(get_wiki(), request).dispatch()
        except HttpStatusError as error:
            return build_json_response({"statusCode": error.args[0]}, error.args[0])

    return handle_request


def create_media_app(get_wiki):
    """Return the WSGI application for Cloud's media host, which rejects credentials."""

    @Request.application
    def handle_request(request):
        get_wiki().requests.append("GET media")
        if "Authorization" in request.headers or request.args.get("token") != "signed":
            return Response(status=400)
        if (cdn_url := get_wiki().cdn_url) and not request.url.startswith(f"{cdn_url}/"):
            return redirect(cdn_url + request.full_path)
        return build_file_response(get_wiki(), *request.path.split("/")[1:])

    return handle_request
