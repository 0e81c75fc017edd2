"""Hardware detection, and what `doctor` says about it."""

import os
from types import SimpleNamespace

import pytest

from pipeline.models import devices
from pipeline.models.catalog import ModelSetup
from plugin.maintenance import diagnostics
from plugin.settings import Settings


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_thread_count_honours_cgroup_quotas(tmp_path, monkeypatch, membership, files, expected):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(devices, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(devices, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_THREAD_LIMIT", raising=False)
    assert devices.get_cpu_options()["intra_threads"] == expected


def test_doctor_says_why_a_gpu_is_not_used(monkeypatch):
    monkeypatch.setattr(ModelSetup, "list_missing_models", lambda self: [])
    models = SimpleNamespace(get_device=lambda: "cpu")
    monkeypatch.setattr(diagnostics, "load_models", lambda setup: models)
    monkeypatch.setattr(diagnostics, "has_gpu", lambda: True)
    monkeypatch.setattr(devices, "CUBLAS_LIBRARY", "libmissing.so.12")
    assert "pip install nvidia-cublas-cu12" in diagnostics.check_models(Settings()).detail


def test_doctor_requires_only_the_english_tesseract_data(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("pytesseract.get_languages", lambda: ["eng"])
    monkeypatch.setattr("pytesseract.get_tesseract_version", lambda: "5.5.0")
    assert diagnostics.check_tesseract().ok
