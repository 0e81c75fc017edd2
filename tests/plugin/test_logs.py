"""The log of a real worker process."""

import json
import sys

from plugin.documents.ingestion import SourceFile, upload_document
from plugin.store.jobs import QueueName
from tests.service import enqueue_raw_job
from tests.serving import API_TOKEN, launch_faqgen

# A real worker with an extra task that leaks user text through a logger, a warning and exceptions.
LEAKING_WORKER_SCRIPT = """
import logging, threading, warnings
from plugin.cli import main
from plugin.workers.process import WorkerProcess
from plugin.workers.registry import TASKS

def leak_text(context, answer_service):
    text = context.job.payload["text"]
    library_logger = logging.getLogger("library")
    library_logger.propagate = False
    library_logger.addHandler(logging.StreamHandler())
    library_logger.error(f"Cannot parse {text}")
    warnings.warn(text)
    thread = threading.Thread(target=int, args=(text,))
    thread.start()
    thread.join()
    raise ValueError(text) from KeyError(text)

TASKS["leak"] = leak_text
WorkerProcess.load_worker_models = lambda self: threading.Event().wait()
main(["worker", "--kind", "light"])
"""


def test_log_identifies_each_job_and_contains_no_user_text(service):
    corrupt_file = SourceFile("canary.pdf", b"%PDF-1.7 canary", "A canary")
    payload = {"text": "Every canary earns more."}
    with service.write() as db:
        corrupt_document = upload_document(db, corrupt_file, "canary")
        leaking_job = enqueue_raw_job(db, "leak", QueueName.QUICK, "canary", payload)
    with launch_faqgen("-c", LEAKING_WORKER_SCRIPT, program=sys.executable) as worker:
        worker.wait_for_output('"outcome": "failed"')
        worker.wait_for_output('"outcome": "retrying"')
        worker.process.terminate()
        assert worker.process.wait(30) == 0
        output = worker.output
    assert "canary" not in output.lower() and API_TOKEN not in output

    records = [json.loads(line) for line in output.splitlines()]
    (failure,) = (record for record in records if record.get("document") == corrupt_document.id)
    assert (failure["kind"], failure["outcome"]) == ("read", "failed") and failure["seconds"] > 0
    messages = [record["message"] for record in records if record.get("job") == leaking_job.id]
    assert "withheld" in messages[0]
    assert "UserWarning" in messages[1]
    assert "ValueError" in messages[2]
