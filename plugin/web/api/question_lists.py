"""API routes to import a list of questions and answer them as draft entries."""

from datetime import datetime
from typing import Annotated

from pydantic import Field
from sqlalchemy.orm import Session

from pipeline.faq import Citation, serialize_rich_answer
from plugin.access.policy import get_reviewable_document
from plugin.documents.ingestion import SourceFile
from plugin.publishing.exports import FaqExport
from plugin.qa.question_lists import (
    PASTED_LIST_NAME,
    QuestionResult,
    count_outcomes,
    export_question_results,
    get_question_list,
    get_question_list_error,
    import_question_list,
    list_question_lists,
    list_question_results,
    parse_question_list_file,
)
from plugin.store.entries import Entry, EntryStatus
from plugin.store.questions import Outcome, QuestionList
from plugin.web.api.routing import route
from plugin.web.api.schemas import (
    FileField,
    FormattedAnswer,
    Id,
    PageQuery,
    RequestModel,
    ResponseModel,
    TitledResource,
)


class QuestionListScope(RequestModel):
    document_id: Id | None = None
    """Answer only from this document."""


class QuestionListUploadForm(QuestionListScope):
    file: FileField


class QuestionListTextRequest(QuestionListScope):
    text: Annotated[str, Field(min_length=1)]
    """One question per line, or a CSV or TSV table."""


class QuestionListSummaryResponse(ResponseModel):
    id: str
    name: str
    document_id: str | None
    created_by: str
    created_at: datetime


class QuestionListPageResponse(ResponseModel):
    lists: list[QuestionListSummaryResponse]
    next_offset: int | None


class QuestionListEntryResponse(FormattedAnswer):
    id: str
    status: EntryStatus
    question: str
    answer: str
    citations: list[Citation]


class QuestionResultResponse(ResponseModel):
    line: int
    question: str
    imported_answer: str
    outcome: Outcome
    """`existing`: an entry already covered the question. `removed`: its entry no longer exists."""
    faq: QuestionListEntryResponse | None
    document: TitledResource | None
    numbers_not_in_answer: list[str]
    """The numbers that occur in the imported answer but not in the entry's answer."""
    sources_disagree: bool


class QuestionListDetailResponse(QuestionListSummaryResponse):
    error: str | None
    """The error that stopped the processing. Upload the list again to resume."""
    counts: dict[Outcome, int]
    questions: list[QuestionResultResponse]


@route("POST", "/question-lists", status=202, operation_id="upload_list", tag="lists")
def upload_question_list(
    db: Session, form: QuestionListUploadForm, actor: str
) -> QuestionListSummaryResponse:
    """Upload questions to answer as drafts: one per line, or a CSV or TSV table with answers.

    Poll the list until no outcome is `waiting`. Uploading the same questions and answers again
    returns the existing list.
    """
    return ingest_question_list_file(db, form.file, form, actor)


@route("POST", "/question-lists/text", status=202, operation_id="paste_list", tag="lists")
def upload_question_list_text(
    db: Session, body: QuestionListTextRequest, actor: str
) -> QuestionListSummaryResponse:
    """Upload a question list as text."""
    return ingest_question_list_file(
        db, SourceFile(PASTED_LIST_NAME, body.text.encode()), body, actor
    )


def ingest_question_list_file(
    db: Session, file: SourceFile, scope: QuestionListScope, actor: str
) -> QuestionListSummaryResponse:
    pairs = parse_question_list_file(file)
    document = get_reviewable_document(db, scope.document_id) if scope.document_id else None
    return QuestionListSummaryResponse.model_validate(
        import_question_list(db, file.name, pairs, document, actor)
    )


@route("GET", "/question-lists", operation_id="get_lists", tag="lists")
def read_question_lists(db: Session, query: PageQuery) -> QuestionListPageResponse:
    """List the question lists, newest first."""
    rows = list_question_lists(db, query.limit + 1, query.offset)
    summaries = [QuestionListSummaryResponse.model_validate(row) for row in rows[: query.limit]]
    return QuestionListPageResponse(lists=summaries, next_offset=query.get_next_offset(len(rows)))


@route("GET", "/question-lists/<id:list_id>", operation_id="get_list", tag="lists")
def read_question_list(db: Session, list_id: str) -> QuestionListDetailResponse:
    """Read a question list with the result for each question."""
    return serialize_question_list(db, get_question_list(db, list_id))


@route(
    "GET",
    "/question-lists/<id:list_id>/export",
    media_types=("text/csv",),
    operation_id="export_list",
    tag="lists",
)
def download_question_list(db: Session, list_id: str) -> FaqExport:
    """Download the results of a question list as CSV."""
    return export_question_results(db, get_question_list(db, list_id))


@route(
    "DELETE", "/question-lists/<id:list_id>", status=204, operation_id="delete_list", tag="lists"
)
def delete_question_list(db: Session, list_id: str) -> None:
    """Delete a question list with its imported answers. Its entries are kept."""
    db.delete(get_question_list(db, list_id))


def serialize_question_list(db: Session, question_list: QuestionList) -> QuestionListDetailResponse:
    question_results = list_question_results(db, question_list)
    return QuestionListDetailResponse(
        **QuestionListSummaryResponse.model_validate(question_list).model_dump(),
        error=get_question_list_error(db, question_list),
        counts=count_outcomes(question_results),
        questions=[serialize_question_result(result) for result in question_results],
    )


def serialize_list_entry(entry: Entry) -> QuestionListEntryResponse:
    return QuestionListEntryResponse(
        id=entry.id,
        status=entry.status,
        question=entry.question,
        citations=list(entry.citations),
        **serialize_rich_answer(entry.rich_answer),
    )


def serialize_question_result(result: QuestionResult) -> QuestionResultResponse:
    return QuestionResultResponse(
        line=result.row.line_number,
        question=result.row.question,
        imported_answer=result.row.imported_answer,
        outcome=result.outcome,
        faq=serialize_list_entry(result.entry) if result.entry else None,
        document=TitledResource.model_validate(result.document) if result.document else None,
        numbers_not_in_answer=result.numbers_not_in_answer,
        sources_disagree=result.row.has_conflict,
    )
