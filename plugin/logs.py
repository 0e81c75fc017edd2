"""Logging for server and worker processes.

Logs must never contain user text, so library messages and exception messages are redacted.
"""

import errno
import json
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from types import MappingProxyType, TracebackType

logger = logging.getLogger(__name__)

PROJECT_PACKAGES = ("plugin", "connectors", "pipeline")
PROJECT_DIRECTORIES = tuple(f"{Path(__file__).parents[1] / name}/" for name in PROJECT_PACKAGES)
# These modules log only connection and thread events. Other waitress modules log request paths and
# headers.
TRUSTED_LIBRARY_FILES = ("waitress/server.py", "waitress/task.py")

CONTEXT_FIELDS: ContextVar[Mapping[str, object]] = ContextVar(
    "fields", default=MappingProxyType({})
)


@contextmanager
def bind_log_fields(**fields: object) -> Iterator[None]:
    """Add `fields` to every log record that the current thread emits inside the block."""
    token = CONTEXT_FIELDS.set({**CONTEXT_FIELDS.get(), **fields})
    try:
        yield
    finally:
        CONTEXT_FIELDS.reset(token)


def get_redacted_message(record: logging.LogRecord) -> str:
    """Return the record's message if it comes from trusted code, otherwise only its location."""
    path = record.pathname
    if path.startswith(PROJECT_DIRECTORIES) or path.endswith(TRUSTED_LIBRARY_FILES):
        return record.getMessage()
    source_file = "/".join(Path(path).parts[-2:])
    return f"A message from {source_file}:{record.lineno} is withheld, as it may quote a user."


def format_redacted_traceback(error: BaseException) -> str:
    """Format the exception chain with types and stack frames, omitting messages.

    An exception message can contain document text.
    """
    chain = [error]
    while (cause := chain[0].__cause__ or chain[0].__context__) and cause not in chain:
        chain.insert(0, cause)
    return "\n".join(
        f"Traceback:\n{''.join(traceback.format_tb(exception.__traceback__))}"
        + describe_exception(exception)
        for exception in chain
    )


def log_internal_error(error: BaseException) -> None:
    logger.error("The job raised an unexpected exception.\n%s", format_redacted_traceback(error))


def describe_exception(error: BaseException) -> str:
    """Return the exception type, with the errno text or the missing module name if there is one."""
    name = type(error).__name__
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return f"{name}: {os.strerror(error.errno)}"
    return f"{name}: {error.name}" if isinstance(error, ImportError) and error.name else name


def build_log_entry(record: logging.LogRecord) -> dict[str, object]:
    error = record.exc_info[1] if record.exc_info else None
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "pid": record.process,
        "message": get_redacted_message(record),
        **CONTEXT_FIELDS.get(),
        **({"error": format_redacted_traceback(error)} if error else {}),
    }


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(build_log_entry(record))


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry, timestamp = build_log_entry(record), self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        fields = "".join(f" {name}={value}" for name, value in CONTEXT_FIELDS.get().items())
        trace = f"\n{entry['error']}" if "error" in entry else ""
        return f"{timestamp} {record.levelname} {entry['message']}{fields}{trace}"


class RootOnlyLogger(logging.Logger):
    """Bypasses the handlers that transformers, torch and huggingface_hub add to their loggers."""

    def callHandlers(self, record: logging.LogRecord) -> None:
        logging.root.callHandlers(record)


def configure_logging(log_format: str) -> None:
    """Log to standard error.

    `log_format` is "json", "text", or "auto", which selects text on a terminal and JSON elsewhere.
    """
    use_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if use_text else JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.raiseExceptions = False  # otherwise a logging error prints the record's arguments
    logging.setLoggerClass(RootOnlyLogger)
    for existing_logger in logging.root.manager.loggerDict.values():
        if isinstance(existing_logger, logging.Logger):
            existing_logger.handlers, existing_logger.propagate = [], True
    for package in ("plugin", "connectors"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # warns on every queued request
    sys.excepthook = log_uncaught_exception
    threading.excepthook = lambda args: log_uncaught_exception(args.exc_type, args.exc_value, None)
    sys.unraisablehook = lambda args: log_uncaught_exception(args.exc_type, args.exc_value, None)
    warnings.showwarning = lambda message, category, filename, lineno, *_: logger.warning(
        "%s at %s:%d", category.__name__, filename, lineno
    )


def log_uncaught_exception(
    exception_type: type[BaseException], error: BaseException | None, _: TracebackType | None
) -> None:
    logger.error("Uncaught %s.", exception_type.__name__, exc_info=error)
