"""Classification of HTTP status codes, shared by the LLM client and the connectors."""

from http import HTTPStatus

RETRYABLE_CLIENT_ERRORS = frozenset(
    {
        HTTPStatus.REQUEST_TIMEOUT,
        HTTPStatus.CONFLICT,
        HTTPStatus.LOCKED,
        HTTPStatus.TOO_EARLY,
        HTTPStatus.TOO_MANY_REQUESTS,
    }
)


def is_retryable_status(status_code: int) -> bool:
    """Return whether a request that failed with `status_code` may succeed if it is repeated."""
    return status_code in RETRYABLE_CLIENT_ERRORS or status_code >= HTTPStatus.INTERNAL_SERVER_ERROR
