import io
import os
import signal
import subprocess
import sys

import pytest
from reportlab.pdfgen.canvas import Canvas

from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.isolated import read_isolated
from pipeline.readers.read import read_document

SOURCE = b"# Leave\n\nYou can carry over five days."
LONG_SOURCE = b"You can carry over five days.\n\n" * 50_000


@pytest.fixture
def child_processes(monkeypatch):
    processes = []

    class RecordingPopen(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", RecordingPopen)
    return processes


def build_pdf(page_count):
    buffer = io.BytesIO()
    canvas = Canvas(buffer)
    for page_index in range(page_count):
        canvas.drawString(
            72, 600 - 20 * page_index, f"You can carry over {page_index} days of your leave."
        )
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def test_result_equals_in_process_reading():
    assert read_isolated(SOURCE, "a.md") == read_document(SOURCE, "a.md")


def test_progress_is_relayed():
    progress_calls = []
    read_isolated(build_pdf(2), "a.pdf", lambda *arguments: progress_calls.append(arguments))
    assert progress_calls[-1] == (2, 2)


def test_read_error_is_raised_without_library_output(capfd):
    with pytest.raises(UnreadableDocument) as raised:
        read_isolated(b"%PDF-1.7\nnothing more", "a.pdf")
    assert raised.value.cause is ReadErrorCause.DAMAGED
    assert tuple(capfd.readouterr()) == ("", "")


def test_child_process_is_killed_on_timeout(child_processes):
    with pytest.raises(UnreadableDocument, match="without progress"):
        read_isolated(LONG_SOURCE, "a.md", timeout=0.01)
    assert child_processes[0].returncode == -signal.SIGKILL


def test_keyboard_interrupt_kills_the_child_process(child_processes):
    def raise_interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read_isolated(build_pdf(2), "a.pdf", raise_interrupt)
    assert child_processes[0].returncode is not None


def test_child_crash_raises_unreadable_document(child_processes):
    def kill_child(done, total):
        os.kill(child_processes[0].pid, signal.SIGKILL)

    with pytest.raises(UnreadableDocument, match="crashed the reader"):
        read_isolated(build_pdf(200), "a.pdf", kill_child)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_exceeding_the_memory_limit_raises_unreadable_document():
    with pytest.raises(UnreadableDocument, match="memory"):
        read_isolated(LONG_SOURCE, "a.md", max_memory=2**20)
