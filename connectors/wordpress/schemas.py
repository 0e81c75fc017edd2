"""Models of the WordPress REST API's responses."""

from hashlib import sha256
from typing import Any

from pydantic import AliasPath, BaseModel, Field

HIDDEN_REASON_BY_STATUS = {
    "trash": "was trashed",
    "private": "was made private",
    "future": "is only scheduled",
}


class PostType(BaseModel):
    slug: str
    rest_base: str
    rest_namespace: str = "wp/v2"
    viewable: bool
    taxonomies: list[str]
    supports: dict[str, Any] | list[Any]  # PHP serializes an empty map as []

    @property
    def route(self) -> str:
        return f"/{self.rest_namespace}/{self.rest_base}"


class WordPressPost(BaseModel):
    """A post of any type, in the API's `edit` context."""

    id: int
    type: str
    status: str
    password: str = Field(repr=False)
    link: str
    modified_gmt: str | None
    categories: list[int] | None = None  # None if the post type has no categories
    title: str = Field(default="", validation_alias=AliasPath("title", "raw"))
    api_content: str = Field(validation_alias=AliasPath("content", "raw"))
    # None if the faqgen plugin is not installed or is version 0.1.
    stored_content: str | None = Field(default=None, validation_alias="faqgen_content")
    links: dict[str, Any] = Field(default={}, validation_alias="_links")
    route: str = ""

    @property
    def raw_content(self) -> str:
        """The stored content from the faqgen plugin, or else `api_content`.

        The stored content is preferred because WordPress 6.8 rewrites `api_content`.
        """
        return self.api_content if self.stored_content is None else self.stored_content

    @property
    def hidden_reason(self) -> str:
        """Why visitors cannot read the post, or "" if it is published without a password."""
        if self.status != "publish":
            return HIDDEN_REASON_BY_STATUS.get(self.status, "is not published")
        return "was given a password" if self.password else ""

    @property
    def etag(self) -> str:
        """A digest of the post. `modified_gmt` is unsuitable, since its resolution is 1 second."""
        return sha256(f"{self.link}\0{self.title}\0{self.raw_content}".encode()).hexdigest()


class PostReference(BaseModel):
    id: int


class Category(BaseModel):
    id: int
    slug: str


class PostRevision(BaseModel):
    """The saved content of a post or of one of its revisions."""

    id: int
    slug: str
    modified_gmt: str | None = None
    raw_content: str = Field(validation_alias=AliasPath("content", "raw"))


class WordPressAccount(BaseModel):
    username: str
    capabilities: dict[str, object]


class RenderedPost(BaseModel):
    modified_gmt: str | None
    html: str = Field(validation_alias=AliasPath("content", "rendered"))
