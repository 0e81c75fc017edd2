"""Run `faqgen` commands, and inspect their output and their HTTP API."""

import json
import os
import re
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest
from click.testing import CliRunner
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from plugin.cli import main
from tests.servers import run_process, wait_until

FAQGEN_EXECUTABLE = Path(sys.executable).with_name("faqgen")
API_TOKEN = "token-of-the-tests"
MARKER_VARIABLE = "TEST_PROCESS_MARKER"


@dataclass(frozen=True)
class FaqgenProcess:
    process: subprocess.Popen
    log_path: Path
    marker: str  # the value of MARKER_VARIABLE, which all descendant processes inherit
    token = API_TOKEN

    @property
    def output(self):
        return self.log_path.read_text()

    def wait_for_output(self, pattern):
        """Return the first match of `pattern` in the output. Fail if the process exits first."""

        def search_output():
            has_exited = self.process.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not has_exited, self.output
            return match

        return wait_until(search_output)

    @property
    def base_url(self):
        return self.wait_for_output(r"listening on (http\S+)\n")[1]

    @property
    def bootstrap_link(self):
        """The one-time link that creates the first admin."""
        return self.wait_for_output(r"first admin.*\s(http\S+)\n")[1]

    def find_processes(self, *arguments):
        """Return this process and its live descendants, including orphans.

        Only processes whose command line contains all `arguments` are returned.
        """
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get(MARKER_VARIABLE) == self.marker
            and set(arguments) <= set(process.info["cmdline"] or ())
        ]

    def send_request(self, path, data=None, headers=None):
        headers = {"Authorization": f"Bearer {API_TOKEN}"} | (headers or {})
        request = Request(self.base_url + path, data, headers)
        return build_opener(ProxyHandler({})).open(request, timeout=60)

    def upload_document(self, name, stream):
        boundary, body = encode_multipart({"file": FileStorage(stream, name)})
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        with self.send_request("/api/v1/documents", body, headers) as response:
            return json.load(response)["id"]

    def get_document(self, document_id):
        with self.send_request(f"/api/v1/documents/{document_id}") as response:
            return json.load(response)

    def wait_for_document(self, document_id):
        wait_until(lambda: self.get_document(document_id)["status"] in ("done", "failed"))
        return self.get_document(document_id)


@contextmanager
def launch_faqgen(*arguments, program=FAQGEN_EXECUTABLE, **settings):
    """Run `program` with `settings` added to the environment. Terminate it when the block ends."""
    marker = uuid.uuid4().hex
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    environment[MARKER_VARIABLE] = marker
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory) / "log"
        options = {"cwd": directory, "env": environment, "stderr": subprocess.STDOUT}
        with (
            log_path.open("w") as file,
            run_process([program, *arguments], stdout=file, **options) as child,
        ):
            try:
                yield FaqgenProcess(child, log_path, marker)
            finally:
                print(log_path.read_text())  # pytest shows it if the test fails


def run_faqgen_process(*arguments, cwd, **settings):
    """Run `faqgen` to completion, with `settings` added to the environment."""
    return subprocess.run(
        [FAQGEN_EXECUTABLE, *arguments],
        cwd=cwd,
        env=os.environ | settings,
        capture_output=True,
        encoding="utf-8",
    )


def invoke_cli(*arguments, database_url=None, exit_code=0):
    """Run a command in this process, assert its exit code, and return its output."""
    environment = {"FAQGEN_DATABASE_URL": database_url} if database_url else {}
    result = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def build_isolated_environment(data_directory):
    """Return variables that override any inherited faqgen settings, except FAQGEN_MODELS."""
    names = (name for name in os.environ if name.startswith(("FAQGEN_", "SLACK_")))
    unset = {name: "" for name in names if name != "FAQGEN_MODELS"}
    return unset | {
        "FAQGEN_HOME": data_directory,
        "FAQGEN_API_TOKEN": API_TOKEN,
        "FAQGEN_LEAST_CONFIDENCE": "0",
    }


@pytest.fixture(scope="module")
def faqgen_server(tmp_path_factory):
    """A running `faqgen serve` with default settings, shared by the tests of a module."""
    environment = build_isolated_environment(tmp_path_factory.mktemp("home"))
    with launch_faqgen("serve", "--port", "0", **environment) as server:
        server.send_request("/healthz").close()
        yield server
