"""Runs a parser in a child process, so that a hang or crash does not affect the caller.

The parent pickles one request to the child's stdin. The child pickles progress updates and then one
result to its stdout. The child is a fresh interpreter started with `subprocess`, because
multiprocessing's "spawn" method would import the caller's `__main__`.
"""

import contextlib
import errno
import fcntl
import os
import pickle
import pkgutil
import queue
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

from pipeline.document import Document
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument, check_byte_count
from pipeline.readers.normalization import normalize_text

READ_TIMEOUT_SECONDS = 300.0
MAX_MEMORY_BYTES = 4 * 2**30
_TEMPORARY_DIRECTORY_PREFIX = "faqgen-reader-"
_LOCK_GRACE_SECONDS = 10  # a newer temporary directory may not have been locked yet
_CHILD_BOOTSTRAP_CODE = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "import pipeline.readers.isolated as child; child.main()"
)

# (completed pages, total pages), the result, the error, or None after the child has exited.
type ChildMessage = tuple[int, int] | Document | bytes | UnreadableDocument | OSError | None


def read_isolated(
    data: bytes,
    name: str,
    progress: Callable[[int, int], None] = lambda done, total: None,
    timeout: float = READ_TIMEOUT_SECONDS,
    max_memory: int = MAX_MEMORY_BYTES,
    marked: bool = False,
) -> Document:
    """Run `read_document` in a child process that is limited to `max_memory` bytes.

    Raise `UnreadableDocument` if the child crashes or reports no progress for `timeout` seconds.
    """
    check_byte_count(len(data))
    arguments = {"data": data, "name": name, "marked": marked}
    document = run_isolated(
        "pipeline.readers.read:read_document", arguments, timeout, max_memory, progress
    )
    assert isinstance(document, Document)
    return document


def run_isolated(
    task_path: str,
    arguments: Mapping[str, object],
    timeout: float,
    max_memory: int,
    progress: Callable[[int, int], None] | None = None,
) -> Document | bytes:
    """Call the function at `task_path` with `arguments` in a child process and return its result.

    `task_path` has the form "module:function", so that the caller does not import the parser.
    """
    request = (task_path, arguments, progress is not None, max_memory)
    # pytesseract writes page images to TMPDIR, and cannot delete them if the child is killed.
    with _create_temporary_directory() as temporary_directory:
        return _run_child(request, temporary_directory, timeout, progress)


@contextlib.contextmanager
def _create_temporary_directory() -> Iterator[str]:
    """Yield a directory with mode 0700, which is locked during the block and deleted after it."""
    delete_abandoned_directories()
    with (
        tempfile.TemporaryDirectory(
            prefix=_TEMPORARY_DIRECTORY_PREFIX, ignore_cleanup_errors=True
        ) as directory,
        _lock_directory(Path(directory)),
    ):
        yield directory


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[bool]:
    """Try to lock `directory` during the block, and yield whether that succeeded."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        is_locked = False
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)


def delete_abandoned_directories() -> None:
    """Delete the temporary directories of children that were killed together with their parent."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_TEMPORARY_DIRECTORY_PREFIX}*"):
        with contextlib.suppress(OSError):
            if directory.lstat().st_mtime < time.time() - _LOCK_GRACE_SECONDS:
                with _lock_directory(directory) as is_locked:
                    if is_locked:
                        shutil.rmtree(directory)


def _run_child(
    request: object,
    temporary_directory: str,
    timeout: float,
    progress: Callable[[int, int], None] | None,
) -> Document | bytes:
    messages: queue.SimpleQueue[ChildMessage] = queue.SimpleQueue()
    child = subprocess.Popen(
        [sys.executable, "-c", _CHILD_BOOTSTRAP_CODE, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": temporary_directory},
        umask=0o077,
        # A process group lets `killpg` stop Tesseract too. A new session would get its own Linux
        # autogroup, with a CPU share equal to that of the whole service.
        process_group=0,
    )
    assert child.stdin and child.stdout
    io_thread = threading.Thread(
        target=_exchange_messages, args=(child.stdin, child.stdout, request, messages)
    )
    try:
        io_thread.start()
        while isinstance(message := messages.get(timeout=timeout), tuple):
            assert progress
            progress(*message)
    except queue.Empty:
        raise UnreadableDocument(
            ReadErrorCause.DAMAGED,
            f"was given up after {timeout:g} seconds without progress. "
            "Save a fresh copy, or split it into smaller files.",
        ) from None
    finally:
        # macOS raises EPERM if the group contains only a zombie process.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        io_thread.join()
    if isinstance(message, Document | bytes):
        return message
    raise message or _build_crash_error(child.returncode)


def _exchange_messages(
    stdin: IO[bytes], stdout: IO[bytes], request: object, messages: queue.SimpleQueue[ChildMessage]
) -> None:
    """Send `request` to the child and queue its messages, followed by None when it exits.

    `stdin` stays open throughout, because the child treats EOF as the parent's exit.
    """
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), stdin, stdout:
        pickle.dump(request, stdin)
        stdin.flush()
        while True:
            messages.put(pickle.load(stdout))
    messages.put(None)


def _build_crash_error(return_code: int) -> UnreadableDocument:
    exit_description = (
        signal.strsignal(-return_code) if return_code < 0 else f"exit status {return_code}"
    )
    return UnreadableDocument(
        ReadErrorCause.DAMAGED,
        f"crashed the reader ({exit_description}). It may be damaged or need more memory "
        "than there is. Save a fresh copy, or split it into smaller files.",
    )


def main() -> None:
    """Run one request in the child process."""
    # Redirect stdout to stderr, so that library output cannot corrupt the pickle stream.
    result_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # OpenBLAS reserves memory for one thread per core, which counts against `max_memory`.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Without this, `tempfile` falls back on a shared directory if a write to TMPDIR fails.
    tempfile.tempdir = os.environ["TMPDIR"]
    task_path, arguments, reports_progress, max_memory = pickle.load(sys.stdin.buffer)
    task = partial(pkgutil.resolve_name(task_path), **arguments)
    threading.Thread(target=_kill_group_on_parent_exit, daemon=True).start()
    with contextlib.suppress(ValueError, OSError):  # fails on macOS, or under a lower hard limit
        resource.setrlimit(resource.RLIMIT_DATA, (max_memory, max_memory))

    def send_message(message: object) -> None:
        result_pipe.write(pickle.dumps(message))
        result_pipe.flush()

    if reports_progress:
        task = partial(task, progress=lambda done, total: send_message((done, total)))
    send_message(_run_task(task))


def _kill_group_on_parent_exit() -> None:
    """Block until stdin reaches EOF, then delete TMPDIR and kill this process group."""
    os.read(0, 1)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _run_task(task: Callable[[], object]) -> object:
    """Return the result of `task`, or the exception that the parent must raise."""
    try:
        return task()
    except UnreadableDocument as read_error:
        return read_error
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return OSError(error.errno, error.strerror)  # the document is not at fault
        # This is glibc's error message when a shared library is loaded at the memory limit.
        if isinstance(error, MemoryError) or "failed to map segment" in str(error):
            return UnreadableDocument(
                ReadErrorCause.TOO_LARGE,
                "needs too much memory to read. Split it into smaller files.",
            )
        detail = normalize_text(f"{type(error).__name__}: {error}")[:200]
        return UnreadableDocument(
            ReadErrorCause.DAMAGED,
            f"could not be read ({detail}). Save a fresh copy and try again.",
        )
