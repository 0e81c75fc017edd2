"""Errors that reject a request. Each message tells the user the cause and the fix."""


class RequestError(Exception):
    """An invalid request. `status` is the HTTP status, and `code` the API's error code."""

    status = 400
    code = "invalid"


class NotFoundError(RequestError):
    status = 404
    code = "not_found"


class ConflictError(RequestError):
    status = 409
    code = "conflict"


class TooLargeError(RequestError):
    status = 413
    code = "too_large"


class UnavailableError(RequestError):
    status = 503
    code = "unavailable"


def validate_length(text: str, field_name: str, max_length: int) -> str:
    """Return `text`, or raise RequestError if it has more than `max_length` characters."""
    if len(text) > max_length:
        raise RequestError(
            f"The {field_name} has {len(text):,} characters. The most is {max_length:,}."
        )
    return text
