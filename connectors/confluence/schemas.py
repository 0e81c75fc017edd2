"""Models of Confluence's API responses.

Where a field has several paths, the first is Cloud's and the second is Data Center's.
"""

from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field


def define_aliased_field(*paths: tuple[str | int, ...], **options: Any) -> Any:
    """Return a pydantic field that is read from the first of the JSON `paths` that exists."""
    choices = AliasChoices(
        *(AliasPath(str(first_key), *other_keys) for first_key, *other_keys in paths)
    )
    return Field(validation_alias=choices, **options)


class ConfluenceModel(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class ResultPage(ConfluenceModel):
    """One page of a paginated response."""

    results: list[dict[str, Any]]
    next_link: str | None = define_aliased_field(("_links", "next"), default=None)


class ConfluenceAccount(ConfluenceModel):
    type: str = "known"
    name: str = define_aliased_field(("displayName",), ("username",), ("accountId",))


class ConfluenceSpace(ConfluenceModel):
    id: str = ""
    key: str
    type: str = "global"
    status: str = "current"


class ContentNode(ConfluenceModel):
    """An item in the content tree, such as a page or a folder."""

    id: str
    type: str = "page"


class ContentSummary(ContentNode):
    title: str
    version: int = define_aliased_field(("version", "number"))


class ConfluencePage(ContentSummary):
    status: str = "current"
    body: str = define_aliased_field(("body", "storage", "value"))
    # The space id on Cloud, and the space key on Data Center.
    space_reference: str = define_aliased_field(("spaceId",), ("space", "key"), default="")
    parent_id: str | None = define_aliased_field(
        ("parentId",), ("ancestors", -1, "id"), default=None
    )
    ancestors: tuple[ContentNode, ...] = ()  # Data Center only
    base_url: str = define_aliased_field(("_links", "base"), default="")

    @property
    def is_current(self) -> bool:
        return self.status == "current"


class ConfluenceDraft(ConfluenceModel):
    """The unpublished edits of a page. If there are none, Cloud returns `status` "current"."""

    status: str
    title: str = ""
    body: str = define_aliased_field(("body", "storage", "value"))


class ConfluenceAttachment(ContentSummary):
    status: str = "current"
    download_path: str = define_aliased_field(("_links", "download"), default="")


class Label(ConfluenceModel):
    name: str


class ReadRestrictions(ConfluenceModel):
    """The users and groups that reading is limited to.

    Both fields are required, so that an incomplete response is not read as "unrestricted".
    """

    users: list[Any] = define_aliased_field(("read", "restrictions", "user", "results"))
    groups: list[Any] = define_aliased_field(("read", "restrictions", "group", "results"))

    @property
    def is_restricted(self) -> bool:
        return bool(self.users or self.groups)


class ContentSearchResult(ContentSummary):
    ancestors: tuple[ContentNode, ...] | None = None
    restrictions: ReadRestrictions | None = None


class SpacePermission(ConfluenceModel):
    principal_type: str = define_aliased_field(
        ("principal", "type"), ("subject", "type"), default=""
    )
    principal_id: str = define_aliased_field(("principal", "id"), ("subject", "name"), default="")
    operation: str = define_aliased_field(
        ("operation", "key"), ("operation", "operationKey"), default=""
    )
    target_type: str = define_aliased_field(("operation", "targetType"), default="")
