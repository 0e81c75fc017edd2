"""Damaged, interrupted and changed models."""

import hashlib
import itertools
import json
import shutil
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from werkzeug import Request, Response
from werkzeug.serving import make_server

from pipeline.models import download
from pipeline.models.catalog import (
    CHECKSUM_FILE,
    PINNED_REVISIONS,
    RERANKER,
    ModelSetup,
    PinnedRevision,
)
from pipeline.models.download import ModelUnavailableError, download_model
from pipeline.progress import ignore_progress
from plugin.cli.setup import ensure_models
from plugin.maintenance.diagnostics import check_models
from plugin.settings import Settings
from tests.serving import invoke_cli

PINNED_COMMIT, NEWER_COMMIT = "1" * 40, "2" * 40
WEIGHTS = bytes(range(256)) * 16
WEIGHTS_SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


@dataclass
class MockHub:
    """Serves a model.safetensors for each commit. The last commit is the main branch."""

    weights_by_commit: dict
    requested_ranges: list = field(default_factory=list)

    @Request.application
    def __call__(self, request):
        main_commit = list(self.weights_by_commit)[-1]
        if "/tree/" not in request.path and request.path.startswith("/api/"):
            return Response(json.dumps({"id": "model", "sha": main_commit}))
        commit = next(part for part in request.path.split("/") if len(part) == 40)
        if (weights := self.weights_by_commit.get(commit)) is None:
            return Response(status=404, headers={"X-Error-Code": "RevisionNotFound"})
        digest, size = hashlib.sha256(weights).hexdigest(), len(weights)
        if "/tree/" in request.path:
            entry = {"type": "file", "path": "model.safetensors", "size": size, "oid": "1"}
            lfs = {"oid": digest, "size": size, "pointerSize": 1}
            return Response(json.dumps([entry | {"lfs": lfs}]))
        if request.method == "GET":
            self.requested_ranges.append(request.headers.get("Range"))
        response = Response(weights, headers={"X-Repo-Commit": commit, "ETag": f'"{digest}"'})
        return response.make_conditional(request, accept_ranges=True, complete_length=size)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = MockHub({PINNED_COMMIT: WEIGHTS})
    server = make_server("127.0.0.1", 0, hub, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.port}"
    for name, value in {
        "ENDPOINT": url,
        "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "DOWNLOAD_CHUNK_SIZE": 1024,
    }.items():
        monkeypatch.setattr(constants, name, value)
    pinned = PinnedRevision(PINNED_COMMIT, WEIGHTS_SHA256)
    monkeypatch.setitem(PINNED_REVISIONS, RERANKER.repository, pinned)
    yield hub
    server.shutdown()


def download_weights(progress=ignore_progress):
    return download_model(RERANKER, progress) / "model.safetensors"


def test_an_upstream_change_never_replaces_the_pinned_weights(hub):
    hub.weights_by_commit[NEWER_COMMIT] = b"other weights"
    assert download_weights().read_bytes() == WEIGHTS

    del hub.weights_by_commit[PINNED_COMMIT]
    with pytest.raises(ModelUnavailableError, match="main branch has other weights"):
        download_weights()
    hub.weights_by_commit[NEWER_COMMIT] = WEIGHTS
    assert download_weights().read_bytes() == WEIGHTS


@pytest.mark.parametrize("is_damaged", [False, True])
def test_an_interrupted_download_resumes_and_leaves_no_partial_file(hub, tmp_path, is_damaged):
    def interrupt_after_first_chunk(*arguments):
        if next(call_counter) == 1:
            raise KeyboardInterrupt

    call_counter = itertools.count()
    with pytest.raises(KeyboardInterrupt):
        download_weights(interrupt_after_first_chunk)
    (partial_path,) = tmp_path.rglob("*.incomplete")
    partial_path.with_name(f"{WEIGHTS_SHA256}.0a1b2c3d.incomplete").touch()
    if is_damaged:
        partial_path.write_bytes(bytes(1024))

    assert download_weights().read_bytes() == WEIGHTS
    assert hub.requested_ranges == [None, "bytes=1024-", *[None] * is_damaged]
    assert not any(tmp_path.rglob("*.incomplete"))


def test_a_damaged_download_is_fetched_again_or_rejected_offline(hub, monkeypatch):
    download_weights().write_bytes(WEIGHTS[::-1])
    assert download_weights().read_bytes() == WEIGHTS

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    download_weights().write_bytes(WEIGHTS[:100])
    with pytest.raises(ModelUnavailableError, match=r"model\.safetensors is damaged"):
        download_weights()


@pytest.mark.slow
def test_a_damaged_converted_model_is_prepared_again(tmp_path, monkeypatch):
    intact_directory = ensure_models(RERANKER).get_model_directory(RERANKER)
    setup = ModelSetup(tmp_path / "models")
    directory = setup.get_model_directory(RERANKER)

    def copy_without_checksums(target):
        shutil.copytree(intact_directory, target, ignore=shutil.ignore_patterns(CHECKSUM_FILE))

    def run_conversion(command, **options):
        copy_without_checksums(Path(command[-2]))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setenv("FAQGEN_MODELS", str(setup.directory))
    monkeypatch.setattr(ModelSetup, "list_models", lambda self: [RERANKER])
    monkeypatch.setattr(download, "download_model", lambda model, progress: tmp_path)
    monkeypatch.setattr(download, "subprocess", SimpleNamespace(run=run_conversion))

    copy_without_checksums(directory)  # as the first release wrote it
    assert "is damaged" not in invoke_cli("models", "pull")
    for path in list(directory.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        assert setup.list_missing_models() == [RERANKER]
        path.write_bytes(content)

    weights_path = directory / "model.bin"
    weights = weights_path.read_bytes()
    for damaged_weights in (weights[:-1], weights[: 10**6] + b"damage" + weights[10**6 + 6 :]):
        weights_path.write_bytes(damaged_weights)
        assert "reranker (damaged)" in check_models(Settings()).detail
        assert "reranker model is damaged" in invoke_cli("models", "pull")
        assert weights_path.read_bytes() == weights
    assert {path.name for path in setup.directory.iterdir()} <= {directory.name, "reranker.lock"}
