"""What requests, health checks, the status page and `doctor` report when a disk is full."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import event, text

from plugin.maintenance.diagnostics import check_database
from plugin.store.engine import probe_postgres_disk
from tests.serving import build_isolated_environment, launch_faqgen

# The arguments are the mount point and a command, which runs in a private mount namespace.
MOUNT_COMMAND = [
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"',
]
FULL_DISK_SCRIPT = """
import contextlib, io, json, sys
sys.path.insert(0, sys.argv[1])
from click.testing import CliRunner
from plugin.cli import main
from plugin.service import open_service
from plugin.settings import Settings
from plugin.store.accounts import Role
from plugin.web.app import create_app
from tests.serving import API_TOKEN
from tests.web import create_signed_in_client, create_test_user

service = open_service(Settings())
app = create_app(service)
admin_client = create_signed_in_client(app, create_test_user(service, "admin", Role.ADMIN).name)
client = app.test_client()
client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {API_TOKEN}"

def collect_outputs():
    upload = {"file": (io.BytesIO(b"Lockers are free. " * 10_000), "lockers.txt")}
    responses = {
        "upload": client.post("/api/v1/documents", data=upload),
        "list": client.get("/api/v1/documents"),
        "healthz": client.get("/healthz"),
        "readyz": client.get("/readyz"),
        "status": admin_client.get("/admin/status"),
    }
    outputs = {name: [response.status_code, response.text] for name, response in responses.items()}
    return outputs | {"doctor": CliRunner().invoke(main, ["doctor"]).output}

filler_path = service.settings.home / "filler"
with contextlib.suppress(OSError):
    filler_path.write_bytes(bytes(2**23))
full_outputs = collect_outputs()
filler_path.unlink()
print("RESULT", json.dumps([full_outputs, collect_outputs()]))
"""


@pytest.mark.slow
def test_every_status_names_a_full_disk_until_space_is_freed(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*MOUNT_COMMAND, tmp_path, "true"]).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    environment = build_isolated_environment(tmp_path) | {"FAQGEN_MODELS": tmp_path / "models"}
    program, *arguments = MOUNT_COMMAND
    arguments += [tmp_path, sys.executable, "-c", FULL_DISK_SCRIPT, Path(__file__).parents[3]]
    with launch_faqgen(*arguments, program=program, **environment) as process:
        full, freed = json.loads(process.wait_for_output(r"RESULT (.*)\n")[1])

    message = f"The disk of {tmp_path} is full"
    assert full["upload"][0] == 503 and "disk is full" in full["upload"][1]
    assert full["list"][0] == full["healthz"][0] == full["status"][0] == 200
    assert json.loads(full["healthz"][1]) == {"status": "degraded", "disk": "full"}
    assert full["readyz"][0] == 503 and json.loads(full["readyz"][1])["disk"] == "full"
    assert message in full["status"][1] and "worker is running" not in full["status"][1]
    assert f"FAIL  Database: {message}" in full["doctor"]

    assert (freed["upload"][0], freed["readyz"][0]) == (202, 200)
    assert json.loads(freed["healthz"][1]) == {"status": "ok"}
    assert message not in freed["status"][1] and "ok    Database" in freed["doctor"]


def test_a_write_that_does_not_fit_names_the_disk(service, api_client):
    service.engine.dispose()
    event.listen(
        service.engine,
        "connect",
        lambda connection, _: connection.execute("PRAGMA max_page_count = 1"),
    )
    upload = {"file": (io.BytesIO(b"Lockers are free. " * 20_000), "lockers.txt")}
    response = api_client.post("/api/v1/documents", data=upload)
    assert response.status_code == 503 and "disk is full" in response.json["error"]["message"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_full_postgres_disk_is_reported(service, client):
    assert client.get("/readyz").status_code == 200
    with service.write() as db:
        db.execute(
            text(
                "CREATE FUNCTION raise_disk_full() RETURNS event_trigger LANGUAGE plpgsql "
                "AS 'BEGIN RAISE disk_full; END'; "
                "CREATE EVENT TRIGGER full_disk ON ddl_command_start "
                "WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION raise_disk_full()"
            )
        )
    try:
        probe_postgres_disk.cache_clear()
        response = client.get("/readyz")
        assert (response.status_code, response.json["disk"]) == (503, "full")
        assert "disk is full" in check_database(service.settings).detail
    finally:
        with service.write() as db:
            db.execute(text("DROP FUNCTION raise_disk_full CASCADE"))
