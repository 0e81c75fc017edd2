"""Conversion of exceptions to responses: JSON for machine clients, an HTML page for browsers."""

import logging
import sqlite3

from flask import Flask, Response, g, jsonify, make_response, render_template, request
from flask_login import AnonymousUserMixin
from sqlalchemy import exc
from werkzeug.exceptions import HTTPException, InternalServerError, RequestEntityTooLarge
from werkzeug.http import HTTP_STATUS_CODES

from pipeline.readers.errors import MAX_FILE_BYTES
from plugin.errors import RequestError, TooLargeError
from plugin.store.engine import DISK_FULL_MESSAGE, get_error_summary, is_disk_full_error
from plugin.web.context import get_current_service, is_api_request
from plugin.web.security import get_route_option

DATABASE_OUTAGE_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.TimeoutError,
    sqlite3.OperationalError,  # SQLAlchemy does not wrap the errors of a raw connection
)
JSON_ENDPOINTS = ("monitoring.check_health", "export_metrics")
logger = logging.getLogger(__name__)


def register_error_handlers(app: Flask) -> None:
    app.register_error_handler(RequestError, handle_request_error)
    app.register_error_handler(HTTPException, handle_http_error)
    app.register_error_handler(RequestEntityTooLarge, handle_request_too_large)
    app.register_error_handler(InternalServerError, handle_internal_error)
    for error_type in DATABASE_OUTAGE_ERRORS:
        app.register_error_handler(error_type, handle_database_outage)


def handle_request_error(error: RequestError) -> Response:
    return build_error_response(error.status, error.code, str(error))


def handle_http_error(error: HTTPException) -> Response:
    code = error.name.lower().replace(" ", "_")
    response = build_error_response(error.code or 500, code, error.description or error.name)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response


def handle_request_too_large(_: RequestEntityTooLarge) -> Response:
    max_bytes = request.max_content_length or 0
    if max_bytes < MAX_FILE_BYTES:
        return handle_request_error(
            TooLargeError(f"The request is over {max_bytes // 1024:,} KB. Send less.")
        )
    message = (
        f"The request is too large. A document may have {MAX_FILE_BYTES // 2**20} MB, "
        f"and one request {max_bytes // 2**20} MB and {request.max_form_parts:,} parts. "
        "Send fewer or smaller files."
    )
    return handle_request_error(TooLargeError(message))


def handle_internal_error(error: InternalServerError) -> Response:
    if is_disk_full_error(error.original_exception):
        return build_unavailable_response(DISK_FULL_MESSAGE)
    message = "Something went wrong in the service. Try again; the server's log has the cause."
    return build_error_response(500, "internal_error", message)


def handle_database_outage(error: Exception) -> Response:
    logger.error("The database failed: %s", get_error_summary(error))
    # Without a cached user, Flask-Login queries the database again to render the navigation bar.
    g.setdefault("_login_user", AnonymousUserMixin())
    if is_disk_full_error(error, get_current_service().engine):
        return build_unavailable_response(DISK_FULL_MESSAGE)
    return build_unavailable_response(
        "The database is not answering. Try again shortly; if it lasts, tell the operator."
    )


def build_unavailable_response(message: str) -> Response:
    response = build_error_response(503, "unavailable", message)
    response.headers["Retry-After"] = "10"
    return response


def build_error_response(status: int, code: str, message: str) -> Response:
    if is_api_request() or get_route_option("webhook") or request.endpoint in JSON_ENDPOINTS:
        return make_response(jsonify(error={"code": code, "message": message}), status)
    title = HTTP_STATUS_CODES.get(status, "Error").capitalize()
    try:
        page = render_template("error.html", title=title, message=message)
    except DATABASE_OUTAGE_ERRORS as error:
        return handle_database_outage(error)
    return make_response(page, status)
