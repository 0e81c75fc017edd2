"""Pages to import a list of questions and to view the result for each question."""

from flask import flash, redirect, render_template, request, url_for
from werkzeug import Response

from pipeline.readers.question_list import MAX_QUESTIONS
from plugin.access.policy import get_reviewable_document
from plugin.documents.ingestion import SourceFile
from plugin.errors import RequestError
from plugin.qa.question_lists import (
    OUTCOME_LABELS,
    PASTED_LIST_NAME,
    count_outcomes,
    export_question_results,
    get_question_list,
    get_question_list_error,
    import_question_list,
    list_question_lists,
    list_question_results,
    parse_question_list_file,
    retry_question_list,
)
from plugin.store.documents import StoredDocument
from plugin.store.questions import Outcome
from plugin.web.context import get_current_actor, get_current_service
from plugin.web.pages.routing import (
    DOCUMENT_RULE,
    Pagination,
    blueprint,
    parse_enum,
    read_upload,
    send_attachment,
)
from plugin.web.pages.template_filters import get_worker_wait_status

LISTS_RULE = "/admin/lists"
LIST_RULE = f"{LISTS_RULE}/<id:list_id>"
ROWS_PER_PAGE = 100


@blueprint.get(LISTS_RULE)
@blueprint.get(f"{DOCUMENT_RULE}/lists")
def show_question_lists(document_id: str | None = None) -> str:
    pagination = Pagination.from_request(ROWS_PER_PAGE)
    with get_current_service().read() as db:
        question_lists = list_question_lists(db, pagination.page_size + 1, pagination.offset)
        return render_template(
            "question_lists/upload.html",
            document=get_reviewable_document(db, document_id) if document_id else None,
            question_lists=question_lists[: pagination.page_size],
            has_more=len(question_lists) > pagination.page_size,
            pagination=pagination,
            max_row_count=MAX_QUESTIONS,
        )


@blueprint.post(LISTS_RULE)
@blueprint.post(f"{DOCUMENT_RULE}/lists")
def upload_question_list(document_id: str | None = None) -> Response | tuple[str, int]:
    try:
        file = read_submitted_list()
        pairs = parse_question_list_file(file)
        with get_current_service().write() as db:
            document = get_reviewable_document(db, document_id) if document_id else None
            return redirect_to_question_list(
                import_question_list(db, file.name, pairs, document, get_current_actor()).id
            )
    except RequestError as error:
        flash(str(error), "error")
        # No redirect, so that the pasted text is kept.
        return show_question_lists(document_id), error.status


def read_submitted_list() -> SourceFile:
    upload, text = request.files.get("file"), request.form.get("text", "")
    if bool(upload) == bool(text.strip()):
        raise RequestError("Either paste the questions or choose a file.")
    return read_upload(upload) if upload else SourceFile(PASTED_LIST_NAME, text.encode())


@blueprint.get(LIST_RULE)
def show_question_list(list_id: str) -> str:
    pagination = Pagination.from_request(ROWS_PER_PAGE)
    outcome_filter = parse_enum(Outcome, request.args.get("show"))
    with get_current_service().read() as db:
        question_list = get_question_list(db, list_id)
        all_results = list_question_results(db, question_list)
        number_mismatches = [result for result in all_results if result.numbers_not_in_answer]
        filtered_results = number_mismatches if request.args.get("numbers") else all_results
        filtered_results = [
            result for result in filtered_results if outcome_filter in (None, result.outcome)
        ]
        return render_template(
            "question_lists/results.html",
            question_list=question_list,
            document=question_list.document_id
            and db.get(StoredDocument, question_list.document_id),
            results=filtered_results[pagination.offset :][: pagination.page_size],
            total_count=len(filtered_results),
            counts=count_outcomes(all_results),
            number_mismatch_count=len(number_mismatches),
            outcome_labels=OUTCOME_LABELS,
            error_message=get_question_list_error(db, question_list),
            worker_status=get_worker_wait_status(db, "light"),
            pagination=pagination,
        )


@blueprint.get(f"{LIST_RULE}/export")
def download_question_list(list_id: str) -> Response:
    with get_current_service().read() as db:
        file = export_question_results(db, get_question_list(db, list_id))
    return send_attachment(file.data, file.file_name, file.media_type)


@blueprint.post(f"{LIST_RULE}/retry")
def submit_question_list_retry(list_id: str) -> Response:
    with get_current_service().write() as db:
        retry_question_list(db, get_question_list(db, list_id))
    return redirect_to_question_list(list_id)


@blueprint.post(f"{LIST_RULE}/delete")
def delete_question_list(list_id: str) -> Response:
    with get_current_service().write() as db:
        db.delete(get_question_list(db, list_id))
    flash("The list is deleted. Its entries stay.", "notice")
    return redirect(url_for("pages.show_question_lists"), 303)


def redirect_to_question_list(list_id: str) -> Response:
    return redirect(url_for("pages.show_question_list", list_id=list_id), 303)
