"""Downloads the missing or damaged models from huggingface.co and converts them."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
lazy import httpx2
lazy from huggingface_hub import HfApi, RepoFile, constants, hf_hub_url, snapshot_download
lazy from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
lazy from huggingface_hub.file_download import http_get, repo_folder_name
lazy from huggingface_hub.utils import build_hf_headers, filter_repo_objects  # type: ignore[attr-defined]
lazy from tqdm import tqdm

from pipeline.models.catalog import PINNED_REVISIONS, ModelSetup, ModelSpec, write_checksums
from pipeline.progress import ProgressCallback, ignore_progress

# Configuration, vocabularies and safetensors weights only: no pickles and no code.
ALLOW_PATTERNS = ["*.json", "*.txt", "*.model", "model.safetensors"]
IGNORE_PATTERNS = ["onnx/*", "openvino/*"]


class ModelUnavailableError(Exception):
    """A model cannot be downloaded or converted. The message gives the cause and the remedy."""


def prepare_models(
    setup: ModelSetup,
    progress: ProgressCallback = ignore_progress,
    required_models: Sequence[ModelSpec] = (),
) -> None:
    """Download and convert each missing or damaged model in `required_models` (default: all)."""
    directory = setup.directory
    if not (missing_models := setup.list_missing_models(required_models)):
        return
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for model in missing_models:
            # One lock per model, so the light worker does not wait for the largest download.
            with FileLock(directory / f"{model.role}.lock"):
                # A killed process may have left a partial conversion.
                for leftover_directory in directory.glob(f"unfinished-{model.role}-*"):
                    shutil.rmtree(leftover_directory, ignore_errors=True)
                # The previous lock holder may have prepared this model.
                if not setup.list_missing_models([model]):
                    continue
                source = download_model(model, progress)
                progress(f"Preparing {model.repository}", 0, 1)
                convert_in_subprocess(model, source, setup.get_model_directory(model))
                progress(f"Preparing {model.repository}", 1, 1)
    except OSError as error:
        raise ModelUnavailableError(
            f"Cannot write models to {directory}: {error.strerror}. "
            "Set FAQGEN_MODELS to another directory."
        ) from error


@dataclass(frozen=True)
class HubFile:
    """A file of a repository at one commit, and its paths in the Hugging Face cache."""

    repository: str
    commit: str
    name: str
    size: int
    digest: str  # SHA-256 for a Git LFS file, and otherwise the Git blob id

    @property
    def cache_directory(self) -> Path:
        name = repo_folder_name(repo_id=self.repository, repo_type="model")
        return Path(constants.HF_HUB_CACHE).expanduser() / name

    @property
    def blob_path(self) -> Path:
        return self.cache_directory / "blobs" / self.digest

    @property
    def snapshot_path(self) -> Path:
        return self.cache_directory / "snapshots" / self.commit / self.name

    @property
    def lock_path(self) -> Path:
        """The lock that huggingface_hub holds while it downloads this file."""
        directory = self.cache_directory
        return directory.parent / ".locks" / directory.name / f"{self.digest}.lock"


def download_model(model: ModelSpec, progress: ProgressCallback) -> Path:
    """Download `model` into the Hugging Face cache and return its verified snapshot directory."""
    activity = f"Downloading {model.repository} (about {model.download_mb:,} MB)"
    completed_bytes = 0

    def report_bytes(file_bytes: int) -> None:
        megabytes = (completed_bytes + file_bytes) // 1_000_000
        progress(activity, min(megabytes, model.download_mb - 1), model.download_mb)

    try:
        try:
            revision, files = list_hub_files(model.repository)
        except OfflineModeIsEnabled, httpx2.TransportError:
            directory = find_cached_snapshot(model.repository)
        else:
            for file in files:
                download_file(file, report_bytes)
                completed_bytes += file.size
            directory = link_snapshot(model.repository, revision)
    except Exception as error:  # huggingface_hub propagates its transport's exceptions unwrapped
        raise ModelUnavailableError(
            f"Cannot download {model.repository} from huggingface.co: {get_last_line(str(error))} "
            "Check the network and the disk, then run `faqgen models pull`."
        ) from error
    progress(activity, model.download_mb, model.download_mb)
    return directory


def list_hub_files(repository: str) -> tuple[str, list[HubFile]]:
    """Return the revision of `repository` to download, and its files.

    A mirror may serve only the main branch. In that case "main" is returned instead of the pinned
    commit, provided that its weights have the pinned checksum.
    """
    pinned = PINNED_REVISIONS.get(repository)
    if pinned:
        try:
            return pinned.commit, list_commit_files(repository, pinned.commit)
        except HfHubHTTPError as error:
            if error.response.status_code not in (403, 404):
                raise
    commit = HfApi().model_info(repository, timeout=constants.HF_HUB_ETAG_TIMEOUT).sha
    files = list_commit_files(repository, str(commit))
    if pinned and pinned.weights_sha256 not in {file.digest for file in files}:
        raise ValueError(f"It lacks commit {pinned.commit}, and its main branch has other weights.")
    return "main", files


def list_commit_files(repository: str, commit: str) -> list[HubFile]:
    entries = HfApi().list_repo_tree(repository, revision=commit, recursive=True)
    files = [
        HubFile(
            repository,
            commit,
            entry.path,
            entry.size,
            entry.lfs.sha256 if entry.lfs else entry.blob_id,
        )
        for entry in entries
        if isinstance(entry, RepoFile)
    ]
    for file in files:  # these values become paths
        if not (file.digest + commit).isalnum() or {"", ".."} & set(file.name.split("/")):
            raise ValueError(f"Its file list has an invalid entry, {file.name!r}.")
    return list(
        filter_repo_objects(
            files,
            allow_patterns=ALLOW_PATTERNS,
            ignore_patterns=IGNORE_PATTERNS,
            key=lambda file: file.name,
        )
    )


def download_file(file: HubFile, report_bytes: Callable[[int], None]) -> None:
    """Put `file` into the cache, replacing a damaged copy and resuming an interrupted download.

    huggingface_hub does neither: it trusts cached files, and gives each attempt a new partial file.
    """
    partial_path = file.blob_path.with_name(f"{file.digest}.incomplete")
    partial_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.lock_path):
        for abandoned_path in partial_path.parent.glob(f"{file.digest}.*.incomplete"):
            abandoned_path.unlink()
        if matches_digest(file.snapshot_path, file.digest):
            return
        file.snapshot_path.unlink(missing_ok=True)
        if matches_digest(file.blob_path, file.digest):
            return
        file.blob_path.unlink(missing_ok=True)
        for _ in range(2):  # the first attempt may resume a damaged partial file
            with partial_path.open("ab") as stream:
                if stream.tell() < file.size:
                    http_get(
                        hf_hub_url(file.repository, file.name, revision=file.commit),
                        stream,
                        resume_size=stream.tell(),
                        headers=build_hf_headers(),
                        expected_size=file.size,
                        tqdm_class=build_progress_class(report_bytes),
                    )
            if matches_digest(partial_path, file.digest):
                partial_path.replace(file.blob_path)
                return
            partial_path.unlink()
    raise ValueError(f"{file.name} does not match its checksum.")


def matches_digest(path: Path, digest: str) -> bool:
    """Return whether `path` exists and has `digest`, which is a SHA-256 or a Git blob id."""
    if not path.is_file():
        return False
    blob_hash = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    expected_hash = blob_hash if len(digest) == 2 * blob_hash.digest_size else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: expected_hash).hexdigest() == digest


def link_snapshot(repository: str, revision: str) -> Path:
    """Return the snapshot directory of `revision`, after linking the cached files into it."""
    directory = snapshot_download(
        repository,
        revision=revision,
        allow_patterns=ALLOW_PATTERNS,
        ignore_patterns=IGNORE_PATTERNS,
        tqdm_class=build_progress_class(lambda byte_count: None),
    )
    return Path(str(directory))


def find_cached_snapshot(repository: str) -> Path:
    """Return the cached snapshot of `repository`. Raise `ValueError` if a file is damaged.

    This is the fallback for when the hub is unreachable.
    """
    pinned = PINNED_REVISIONS.get(repository)
    directory = link_snapshot(repository, pinned.commit if pinned else "main")
    for path in directory.rglob("*"):
        if path.is_symlink() and not matches_digest(path, path.readlink().name):
            raise ValueError(f"It is unreachable, and the cached {path.name} is damaged.")
    return directory


def build_progress_class(report_bytes: Callable[[int], None]) -> Any:
    """Return a tqdm class that prints nothing and passes its count to `report_bytes`."""

    class ProgressAdapter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            super().update(n)
            report_bytes(int(self.n))

    return ProgressAdapter


def convert_in_subprocess(model: ModelSpec, source: Path, target: Path) -> None:
    """Convert the model in `source` and move the result to `target`, replacing any damaged one."""
    prefix = f"unfinished-{model.role}-"
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=prefix) as temporary_directory:
        converted = Path(temporary_directory) / model.role
        # -P stops a "pipeline" directory in the working directory from shadowing this package.
        command = [sys.executable, "-P", "-m", "pipeline.models.convert"]
        result = subprocess.run(
            [*command, model.role, str(source), str(converted), str(model.adapter or "")],
            capture_output=True,
            text=True,
        )
        if result.returncode < 0:
            raise ModelUnavailableError(
                f"Preparing {model.repository} was killed, most likely for lack of memory. Run "
                "`faqgen models pull` on a machine with 6 GB free and copy FAQGEN_MODELS here."
            )
        if result.returncode:
            raise ModelUnavailableError(
                f"Cannot prepare {model.repository}: {get_last_line(result.stderr)}"
            )
        write_checksums(converted)
        if os.path.lexists(target):
            target.rename(converted.with_name("damaged"))
        converted.rename(target)


def get_last_line(message: str) -> str:
    return message.strip().rpartition("\n")[2]
