"""The job that handles one stored Slack request."""

from sqlalchemy import func, select

from connectors.contract import PlatformError
from connectors.slack.connector import SlackConnector
from connectors.slack.handlers import REQUEST_HANDLERS
from connectors.slack.publish import send_private_text
from connectors.slack.schemas import SlackRequest
from plugin.integrations.slack import require_slack_connector
from plugin.integrations.slack.document_backend import SlackDocumentBackend
from plugin.jobs.context import JobContext, PermanentJobError
from plugin.jobs.kinds import SlackRequestJob
from plugin.jobs.queue import MAX_CRASH_COUNT
from plugin.logs import log_internal_error
from plugin.qa.service import AnswerService
from plugin.store.base import get_utc_now
from plugin.store.jobs import Job, JobStatus

ATTEMPTS_BEFORE_NOTIFYING = 6  # about one minute of retries
MAX_REQUEST_ATTEMPTS = 11  # below the executor's limit, which would leave the payload stored
INTERNAL_ERROR_MESSAGE = "Something went wrong on my side. Try again; if it lasts, tell an admin."


def run_slack_request_job(
    context: JobContext, spec: SlackRequestJob, answer_service: AnswerService | None
) -> None:
    """Handle the request. On permanent failure, clear the payload, which contains user text."""
    try:
        process_request(
            context, SlackDocumentBackend(context.service, answer_service), spec.request
        )
    except PlatformError as error:
        if not error.permanent and context.job.attempts < MAX_REQUEST_ATTEMPTS:
            raise
        with context.begin_leased_transaction() as (_, job):
            job.payload = {}
        raise PermanentJobError(str(error)) from None


def process_request(
    context: JobContext, backend: SlackDocumentBackend, request: SlackRequest
) -> None:
    """Dispatch `request`, and report a permanent or repeated error to its user."""
    slack = require_slack_connector(context.service)
    try:
        dispatch_request(context, slack, backend, request)
    except PlatformError as error:
        if not (
            request.user and (error.permanent or context.job.attempts >= ATTEMPTS_BEFORE_NOTIFYING)
        ):
            raise
        # After a minute of retries, the user needs to be told which request failed.
        action = "answer your question" if request.kind == "question" else "do what you asked"
        send_private_text(
            slack.client,
            request,
            str(error) if error.permanent else f"I could not {action}. {error}",
        )


def dispatch_request(
    context: JobContext, slack: SlackConnector, backend: SlackDocumentBackend, request: SlackRequest
) -> None:
    """Call the handler for `request`, converting any unexpected exception to `PlatformError`."""
    if context.job.crashes >= MAX_CRASH_COUNT - 1:
        raise PlatformError(INTERNAL_ERROR_MESSAGE, permanent=True)
    try:
        check_request_order(context)
        REQUEST_HANDLERS[request.kind](slack.client, backend, request)
    except PlatformError:
        raise
    except Exception as error:
        log_internal_error(error)
        raise PlatformError(INTERNAL_ERROR_MESSAGE) from None


def check_request_order(context: JobContext) -> None:
    """Raise a transient error if an earlier job with the same lock key is still queued.

    Order matters: an entry that was unchecked before "Share" must be excluded, even if Slack's
    rate limit delayed the first request.
    """
    statement = select(func.max(Job.run_after)).where(
        Job.lock_key == context.job.lock_key,
        Job.status == JobStatus.QUEUED,
        Job.created_at < context.job.created_at,
    )
    with context.service.read() as db:
        due_at = db.scalar(statement)
    if due_at:
        delay_seconds = (due_at - get_utc_now()).total_seconds()
        raise PlatformError(
            "An earlier request is still waiting. Try again.", retry_after=delay_seconds
        )
