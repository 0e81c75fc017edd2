import hashlib
import json
import os
import subprocess
import sys
import threading

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from pipeline.models.catalog import EMBEDDER
from pipeline.models.download import ModelUnavailableError, convert_in_subprocess

COMMIT_HASH = "0" * 40
CONFIG_JSON = '{"model_type": "bert"}'
BLOB_ID = hashlib.sha1(f"blob {len(CONFIG_JSON)}\0{CONFIG_JSON}".encode()).hexdigest()
DOWNLOAD_SCRIPT = """
from pipeline.models.catalog import ModelSpec
from pipeline.models.download import download_model
from pipeline.progress import ignore_progress

directory = download_model(ModelSpec("embedder", "example/model", 1), ignore_progress)
print((directory / "config.json").read_text(), end="")
"""


@pytest.fixture
def mock_hub_url():
    """The URL of a local Hugging Face Hub whose every repository has only a config.json."""

    @Request.application
    def handle_request(request):
        if "/tree/" in request.path:
            entry = {
                "type": "file",
                "path": "config.json",
                "size": len(CONFIG_JSON),
                "oid": BLOB_ID,
            }
            return Response(json.dumps([entry]))
        if request.path.startswith("/api/"):
            siblings = [{"rfilename": "config.json"}]
            return Response(json.dumps({"id": "model", "sha": COMMIT_HASH, "siblings": siblings}))
        return Response(CONFIG_JSON, headers={"X-Repo-Commit": COMMIT_HASH, "ETag": f'"{BLOB_ID}"'})

    server = make_server("127.0.0.1", 0, handle_request, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://localhost:{server.port}"
    server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_succeeds_with_timeout_too_large_for_poll(mock_hub_url, tmp_path, variable):
    # huggingface_hub reads its environment on import, so this needs a new process.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": mock_hub_url, "HF_HOME": str(tmp_path), "no_proxy": "*"}
    result = subprocess.run(
        [sys.executable, "-c", DOWNLOAD_SCRIPT],
        env=environment | {variable: "1500000000"},
        capture_output=True,
        text=True,
    )
    assert result.stdout == CONFIG_JSON, result.stderr


@pytest.mark.slow
def test_failed_conversion_leaves_no_files(tmp_path):
    (source := tmp_path / "empty").mkdir()
    with pytest.raises(ModelUnavailableError, match="Cannot prepare sentence-transformers"):
        convert_in_subprocess(EMBEDDER, source, tmp_path / EMBEDDER.name)
    assert list(tmp_path.iterdir()) == [source]
