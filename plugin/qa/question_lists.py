"""Imported question lists: creating them and reporting the result of each question."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from sqlalchemy import Select, insert, select, update
from sqlalchemy.orm import Session

from pipeline.exporters.tabular import format_csv_row
from pipeline.lang.en.numbers import find_unsupported_numbers
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.question_list import QuestionListRow, read_question_list
from pipeline.revisions.version_index import fold_text
from plugin.access.policy import IS_IN_REVIEW
from plugin.documents.ingestion import SourceFile
from plugin.entries.review import MAX_ANSWER_LENGTH, MAX_QUESTION_LENGTH
from plugin.errors import ConflictError, NotFoundError, RequestError, TooLargeError
from plugin.jobs.kinds import AnswerListJob
from plugin.jobs.queue import enqueue_job
from plugin.publishing.exports import FaqExport
from plugin.store.documents import StoredDocument
from plugin.store.entries import Entry
from plugin.store.jobs import Job, JobStatus
from plugin.store.queries import get_current_version
from plugin.store.questions import ListedQuestion, Outcome, QuestionList

PASTED_LIST_NAME = "Pasted list"
OUTCOME_LABELS = {
    Outcome.WAITING: "Waiting",
    Outcome.DRAFTED: "Drafted",
    Outcome.EXISTING: "Already an entry",
    Outcome.UNANSWERED: "Not answered",
    Outcome.REMOVED: "Its entry is gone",
}
CSV_COLUMNS = (
    *("line", "question", "result", "answer", "imported_answer", "numbers_not_in_answer"),
    *("sources_disagree", "status", "document", "place", "source"),
)


def parse_question_list_file(file: SourceFile) -> list[QuestionListRow]:
    """Parse and validate `file`. Call this outside a transaction, as a large file is slow."""
    try:
        pairs = read_question_list(file.data)
    except UnreadableDocument as error:
        error_class = TooLargeError if error.cause is ReadErrorCause.TOO_LARGE else RequestError
        raise error_class(f"{file.name} {error.reason}") from error
    for pair in pairs:
        if len(pair.question) > MAX_QUESTION_LENGTH or len(pair.answer) > MAX_ANSWER_LENGTH:
            raise RequestError(
                f"Line {pair.line_number} of {file.name} is too long. A question may have "
                f"{MAX_QUESTION_LENGTH:,} characters, and an answer {MAX_ANSWER_LENGTH:,}."
            )
    return pairs


def import_question_list(
    db: Session,
    name: str,
    pairs: list[QuestionListRow],
    document: StoredDocument | None,
    actor: str,
) -> QuestionList:
    """Store `pairs` as a list, restricted to `document` if given, and enqueue its job.

    Importing the same pairs again returns the existing list and retries it.
    """
    if document:
        get_current_version(document)  # raises if the document has not been parsed
        if not document.is_publishable:
            raise ConflictError(
                "The document's source is withdrawn or unreadable, so it answers nothing."
            )
    digest = sha256(json.dumps([(pair.question, pair.answer) for pair in pairs]).encode())
    identity = {"digest": digest.hexdigest(), "document_id": document.id if document else None}
    if question_list := db.scalar(select(QuestionList).filter_by(**identity)):
        retry_question_list(db, question_list)
        return question_list
    question_list = QuestionList(name=name, created_by=actor, **identity)
    db.add(question_list)
    db.flush()
    rows = [
        {"line_number": pair.line_number, "question": pair.question, "imported_answer": pair.answer}
        for pair in pairs
    ]
    db.execute(insert(ListedQuestion).values(list_id=question_list.id), rows)
    enqueue_question_list(db, question_list.id)
    return question_list


def retry_question_list(db: Session, question_list: QuestionList) -> None:
    """Enqueue the questions of `question_list` that have no entry."""
    statement = update(ListedQuestion).filter_by(list_id=question_list.id, entry_id=None)
    db.execute(statement.values(outcome=Outcome.WAITING))
    enqueue_question_list(db, question_list.id)


def enqueue_question_list(db: Session, list_id: str, delay_seconds: float = 0) -> None:
    enqueue_job(db, AnswerListJob(list_id), is_background=True, delay_seconds=delay_seconds)


@dataclass(frozen=True)
class QuestionResult:
    """A listed question with the current state of its entry."""

    row: ListedQuestion
    entry: Entry | None
    document: StoredDocument | None

    @property
    def outcome(self) -> Outcome:
        had_entry = self.row.outcome in (Outcome.DRAFTED, Outcome.EXISTING)
        return Outcome.REMOVED if had_entry and self.entry is None else self.row.outcome

    @property
    def has_different_answer(self) -> bool:
        imported_answer = self.row.imported_answer
        return bool(
            self.entry
            and imported_answer
            and fold_text(imported_answer) != fold_text(self.entry.answer)
        )

    @property
    def numbers_not_in_answer(self) -> list[str]:
        return (
            find_unsupported_numbers(self.row.imported_answer, self.entry.answer)
            if self.entry
            else []
        )


def select_visible_lists() -> Select[QuestionList]:
    """Select all lists except those restricted to a document that is not in review."""
    return select(QuestionList).outerjoin(StoredDocument).where(IS_IN_REVIEW.is_not(False))


def get_question_list(db: Session, list_id: str) -> QuestionList:
    if question_list := db.scalar(select_visible_lists().where(QuestionList.id == list_id)):
        return question_list
    raise NotFoundError("There is no such list. It may have been deleted.")


def list_question_lists(db: Session, limit: int, offset: int = 0) -> Sequence[QuestionList]:
    statement = select_visible_lists().order_by(QuestionList.created_at.desc(), QuestionList.id)
    return db.scalars(statement.limit(limit).offset(offset)).all()


def list_question_results(db: Session, question_list: QuestionList) -> list[QuestionResult]:
    rows = db.execute(
        select(ListedQuestion, Entry, StoredDocument)
        .outerjoin(Entry, Entry.id == ListedQuestion.entry_id)
        .outerjoin(StoredDocument, (StoredDocument.id == Entry.document_id) & IS_IN_REVIEW)
        .where(ListedQuestion.list_id == question_list.id)
        .order_by(ListedQuestion.id)
    )
    return [
        QuestionResult(row, entry if document else None, document) for row, entry, document in rows
    ]


def count_outcomes(results: Sequence[QuestionResult]) -> dict[Outcome, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in Outcome}


def get_question_list_error(db: Session, question_list: QuestionList) -> str | None:
    """Return the error of the list's latest job, or None if that job did not fail."""
    statement = select(Job).filter_by(lock_key=AnswerListJob(question_list.id).lock_key)
    latest_job = db.scalar(statement.order_by(Job.created_at.desc()).limit(1))
    return latest_job.error if latest_job and latest_job.status is JobStatus.FAILED else None


def export_question_results(db: Session, question_list: QuestionList) -> FaqExport:
    results = list_question_results(db, question_list)
    lines = map(format_csv_row, (CSV_COLUMNS, *map(build_csv_row, results)))
    # Excel reads a CSV file as UTF-8 only after a byte order mark.
    data = "".join(lines).encode("utf-8-sig")
    return FaqExport(f"Question list {question_list.created_at:%Y-%m-%d}.csv", "text/csv", data)


def build_csv_row(result: QuestionResult) -> list[str]:
    row, entry = result.row, result.entry
    cells = {
        "line": str(row.line_number),
        "question": row.question,
        "result": OUTCOME_LABELS[result.outcome],
        "imported_answer": row.imported_answer,
        "numbers_not_in_answer": "; ".join(result.numbers_not_in_answer),
    }
    if entry and result.document:
        cells |= {
            "answer": entry.answer,
            "sources_disagree": "yes" if row.has_conflict else "",
            "status": entry.status,
            "document": result.document.title,
            "place": entry.to_faq().location,
            "source": "\n".join(citation.quote for citation in entry.visible_citations),
        }
    return [cells.get(name, "") for name in CSV_COLUMNS]
