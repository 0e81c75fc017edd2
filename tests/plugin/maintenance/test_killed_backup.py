"""A killed backup leaves no partial file behind."""

import os
import signal
import subprocess
import sys

import pytest

from plugin.maintenance import backup
from tests.serving import invoke_cli

KILLED_BACKUP_SCRIPT = """
import os, signal
from plugin.cli import main
os.fsync = lambda descriptor: signal.raise_signal(signal.SIGKILL)
main(["backup", "backups/monday.gz"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has O_TMPFILE")
def test_a_killed_backup_leaves_no_file(service, tmp_path):
    (directory := tmp_path / "backups").mkdir()
    result = subprocess.run([sys.executable, "-c", KILLED_BACKUP_SCRIPT])
    assert result.returncode == -signal.SIGKILL
    assert not any(directory.iterdir())


def test_a_backup_deletes_abandoned_partial_files(service, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "DESCRIPTOR_DIRECTORY", tmp_path / "missing")
    (directory := tmp_path / "backups").mkdir()
    for name in ("faqgen-abandoned.partial", "other.partial"):
        (directory / name).touch()
        os.utime(directory / name, (0, 0))
    (directory / "faqgen-running.partial").touch()
    invoke_cli("backup", "backups/monday.gz")
    names = {path.name for path in directory.iterdir()}
    assert names == {"monday.gz", "other.partial", "faqgen-running.partial"}
    assert (directory / "monday.gz").stat().st_mode & 0o777 == 0o600
