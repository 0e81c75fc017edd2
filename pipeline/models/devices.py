"""CPU and GPU configuration for CTranslate2."""

import ctypes
import importlib
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CUBLAS_LIBRARY = "libcublas.so.12"  # CTranslate2 needs this version, and torch installs version 13


def configure_malloc() -> None:
    """Stop glibc from returning freed tensors to the kernel; the page faults cost about 20%."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
        mallopt(M_TOP_PAD, 64 << 20)


def count_cpu_cores() -> int:
    """Return the usable core count, which the affinity mask and cgroup CPU quotas limit."""
    quota_cores = [math.ceil(quota) for quota in iter_cpu_quotas()]
    return min([os.process_cpu_count() or 1, *quota_cores])


def iter_cpu_quotas() -> Iterator[float]:
    """Yield the CPU quota, in cores, of this process's cgroup and of each ancestor that has one."""
    try:
        memberships = CGROUP_MEMBERSHIP_PATH.read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group_name = membership.split(":", 2)
        if not controllers:  # cgroup v2
            root, file_names = CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, file_names = CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for directory in (group, *group.parents):
            with suppress(OSError, ValueError):  # an unlimited quota is "max" in v2, and -1 in v1
                text = " ".join((root / directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def import_ctranslate2() -> Any:
    """Import CTranslate2 without letting its converters import torch, which takes seconds."""
    # On Intel CPUs a packed copy of the weights is faster, but raises the peak memory above 4 GB.
    os.environ.setdefault("CT2_PACKED_GEMM", "0")
    blocked_modules = {"torch": None} if "torch" not in sys.modules else {}
    sys.modules.update(blocked_modules)  # type: ignore[arg-type]
    try:
        return importlib.import_module("ctranslate2")
    finally:
        for name in blocked_modules:
            del sys.modules[name]


def has_gpu() -> bool:
    return bool(import_ctranslate2().get_cuda_device_count())


def load_cublas() -> bool:
    """Load cuBLAS from the system or the nvidia-cublas-cu12 package, and return whether it loaded.

    CTranslate2 does not search Python packages, but finds a library that is already loaded.
    """
    package_paths = [
        Path(entry, "nvidia/cublas/lib", CUBLAS_LIBRARY) for entry in sys.path if entry
    ]
    for library in (CUBLAS_LIBRARY, *map(str, package_paths)):
        with suppress(OSError):
            ctypes.CDLL(library)
            return True
    return False


def describe_gpu_failure() -> str:
    """Return the cause and the fix for a GPU that is present but cannot run a model."""
    if not load_cublas():
        return (
            f"The GPU is not used, because {CUBLAS_LIBRARY} is missing. "
            f"Run `{sys.executable} -m pip install nvidia-cublas-cu12`."
        )
    return "The GPU is not used, because the model did not run on it. Check its memory and driver."


def get_cpu_options() -> dict[str, Any]:
    # CTranslate2 silently returns wrong results if OpenMP grants fewer threads than requested.
    # Operators often set OMP_THREAD_LIMIT for Tesseract.
    limit = os.environ.get("OMP_THREAD_LIMIT", "").strip()
    thread_count = count_cpu_cores()
    if limit.isdecimal() and int(limit):
        thread_count = min(thread_count, int(limit))
    return {"device": "cpu", "compute_type": "int8", "intra_threads": thread_count}


def get_gpu_options() -> dict[str, Any]:
    # T5 overflows in float16, so the layers that are not int8 stay in float32 on a GPU too.
    return {"device": "cuda", "compute_type": "int8_float32"}
