"""The reader's temporary files are private, and do not outlive it."""

import errno
import os
import sys
import tempfile
import time
from pathlib import Path

import pytest

from pipeline.readers.isolated import MAX_MEMORY_BYTES, delete_abandoned_directories, run_isolated
from tests.servers import run_process, wait_until

PARENT_SCRIPT = f"""
from pipeline.readers.isolated import MAX_MEMORY_BYTES, run_isolated
run_isolated("{__name__}:write_page_image", {{}}, 60, MAX_MEMORY_BYTES, lambda *_: None)
"""


def write_page_image(progress):
    """Write a file as pytesseract does, and block like a long OCR run."""
    Path(tempfile.gettempdir(), "tess_input.PPM").write_bytes(b"page")
    progress(0, 1)
    time.sleep(60)


def write_to_full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture(autouse=True)
def use_empty_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_killed_reader_leaves_no_page_image(tmp_path):
    def check_permissions_and_interrupt(done, total):
        (image_path,) = tmp_path.rglob("*.PPM")
        assert image_path.stat().st_mode & 0o077 == image_path.parent.stat().st_mode & 0o077 == 0
        os.utime(image_path.parent, (0, 0))
        delete_abandoned_directories()
        assert image_path.exists()
        raise InterruptedError

    with pytest.raises(InterruptedError):
        run_isolated(
            f"{__name__}:write_page_image",
            {},
            60,
            MAX_MEMORY_BYTES,
            check_permissions_and_interrupt,
        )
    assert not any(tmp_path.iterdir())


def test_a_killed_worker_leaves_no_page_image(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with run_process([sys.executable, "-c", PARENT_SCRIPT], env=environment) as parent:
        wait_until(lambda: any(tmp_path.rglob("*.PPM")))
        parent.kill()
    wait_until(lambda: not any(tmp_path.iterdir()))


def test_abandoned_directories_are_deleted_and_a_full_disk_is_not_a_damaged_file(tmp_path):
    (directory := tmp_path / "faqgen-reader-abandoned").mkdir()
    (directory / "tess_input.PPM").touch()
    os.utime(directory, (0, 0))
    with pytest.raises(OSError, match="No space left"):
        run_isolated(f"{__name__}:write_to_full_disk", {}, 60, MAX_MEMORY_BYTES)
    assert not any(tmp_path.iterdir())
