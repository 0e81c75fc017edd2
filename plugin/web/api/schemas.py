"""Base models, field types and response models that several API resources share.

Field names are published JSON keys. A docstring under a field is its description in OpenAPI.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
)
from werkzeug.datastructures import FileStorage

from pipeline.faq import Citation, DetailLevel, EntryCount
from pipeline.rich_text import Link
from plugin.documents.ingestion import SourceFile
from plugin.entries.search import MAX_SEARCH_LENGTH
from plugin.entries.stale_cause import StaleCause
from plugin.publishing.exports import FILE_TYPES
from plugin.store.deliveries import DeliveryStatus
from plugin.store.documents import Audience, Status
from plugin.store.entries import EntryStatus

MAX_INTEGER = 2**31 - 1  # the upper bound of PostgreSQL's INTEGER
MAX_ITEM_COUNT = 10_000
EXPORT_MEDIA_TYPES = tuple(media_type for _, media_type in FILE_TYPES.values())

# These are plain assignments because pydantic publishes a `type` alias as a named schema.
Id = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
PositiveInteger = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
Offset = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
SearchText = Annotated[str, Field(max_length=MAX_SEARCH_LENGTH)]
ExportFormat = Literal["text", "json", "markdown", "html", "csv"]


def validate_entry_count(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    """Validate an entry count, reporting one error instead of one per member of the union."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(
            f"Input should be a number from 1 to {MAX_ITEM_COUNT:,}, or 'all'"
        ) from None


def read_uploaded_file(value: object) -> SourceFile:
    if not isinstance(value, FileStorage):
        raise ValueError("Send one file, as curl does with -F file=@handbook.pdf")
    return SourceFile(value.filename or "", value.read())


EntryCountField = Annotated[
    Annotated[int, Field(ge=1, le=MAX_ITEM_COUNT)] | Literal["all"],
    WrapValidator(validate_entry_count),
]
FileField = Annotated[
    SourceFile,
    PlainValidator(read_uploaded_file),
    WithJsonSchema({"type": "string", "format": "binary"}),
]


class RequestModel(BaseModel):
    """Base of request models. An optional field is None if omitted; a JSON null is rejected."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @field_validator("*")
    @classmethod
    def reject_null_and_nul(cls, value: object) -> object:
        if value is None:
            raise ValueError("Input should not be null. Leave the field out instead")
        if isinstance(value, str) and "\x00" in value:
            raise ValueError("Input should not contain a NUL character")
        return value


class LimitQuery(RequestModel):
    limit: Annotated[int, Field(ge=1, le=200)] = 50


class PageQuery(LimitQuery):
    offset: Offset = 0

    def get_next_offset(self, row_count: int) -> int | None:
        """Return the next page's offset or None, given the `row_count` of a `limit + 1` query."""
        return self.offset + self.limit if row_count > self.limit else None


class ResponseModel(BaseModel):
    model_config = ConfigDict(extra="forbid", from_attributes=True, use_attribute_docstrings=True)


class ErrorDetail(ResponseModel):
    code: str
    message: str


class ErrorResponse(ResponseModel):
    error: ErrorDetail


class AcceptedResponse(ResponseModel):
    id: str
    """The document ID. Poll the document until its status is neither `queued` nor `running`."""


class FormattedAnswer(ResponseModel):
    answer_html: str
    """`answer` with its lists, tables, code and links. It is safe to insert into a page."""
    answer_markdown: str
    """The same as Markdown, for editing."""
    links: list[Link]
    """The links in the answer, for a client that shows plain text."""


class ProposedAnswer(FormattedAnswer):
    answer: str
    """The new sentences, or an edited answer with the source's change applied."""
    version: int
    citations: list[Citation]


# Generated clients reject an unknown value, so the finer `ChangeType` is mapped onto these.
class StaleReason(StrEnum):
    KEPT = "kept"
    GAINED = "gained"
    OVERRIDDEN = "overridden"
    REFRAMED = "reframed"
    CHANGED = "changed"
    VANISHED = "vanished"


class StaleDetail(ResponseModel):
    reason: StaleReason
    """`changed` or `vanished`: the cited sentences were edited or removed. `gained`: their passage
    has a new sentence. `reframed`: their heading, the title, or a notice or footnote that governs
    them changed. `overridden`: a change elsewhere may affect them; see `cause` and `message`."""
    proposal: ProposedAnswer | None
    cause: StaleCause | None
    """The text, in this document or another, that affects the entry."""
    message: str
    """Why the entry has not been checked against the new version, if it has not."""


class EntryResponse(FormattedAnswer):
    id: str
    document_id: str
    status: EntryStatus
    revision: int
    edited: bool
    rank: int
    question: str
    answer: str
    answer_phrase: str
    score: float
    confidence: float | None
    """The estimated probability that an editor publishes the draft unchanged. Null if the entry was
    edited, or if the document's author wrote the question."""
    domain: str
    kind: str
    parent: int | None
    """The rank of the parent entry, among the document's draft and approved entries."""
    origin: str
    topic: str
    """The topic of an entry mined from a forum. Empty for other entries."""
    frequency: int
    """The number of forum threads that ask this question."""
    version: int
    """The document version that the citations refer to. Their offsets count Unicode code points."""
    citations: list[Citation]
    """The cited text that readers may see. It omits whatever an edit cut from the answer."""
    stale: StaleDetail | None
    asked: int
    """The number of users who asked a question that the cited sentences answered."""
    helpful: int
    """The number of readers who voted the entry helpful."""
    not_helpful: int


class DocumentSummaryResponse(ResponseModel):
    id: str
    title: str
    status: Status
    error: str | None
    warnings: list[str]
    source: str
    url: str
    domain: str
    audience: Audience
    public_url: str | None
    favourite: bool
    undelivered: bool
    count: EntryCount
    """The requested number of entries."""
    level: DetailLevel
    counts: dict[EntryStatus, int]
    version: int | None
    """The number of the current version, which is the newest one that could be parsed."""
    file: str | None
    pages: int | None
    words: int | None
    seconds: float | None
    """The time taken to parse the current version and generate its entries."""
    created_at: datetime
    updated_at: datetime


class JobProgressResponse(ResponseModel):
    activity: str
    done: int
    total: int


class TitledResource(ResponseModel):
    id: str
    title: str


class DocumentDetailResponse(DocumentSummaryResponse):
    progress: JobProgressResponse | None
    resembles: TitledResource | None
    """An earlier upload of which this document may be a new version."""
    faqs: list[EntryResponse]


class DeliveryResponse(ResponseModel):
    id: str
    platform: str
    status: DeliveryStatus
    error: str | None
    updated_at: datetime
