"""Runs a faqgen command against a local endpoint that replays a language model's recorded replies.

    python -m benchmarks.recorded_llm RECORDINGS generate FILE... --format json

Each request is saved as `RECORDINGS/HASH.prompt.txt`, and answered with `HASH.reply.txt`. Have a
model write the missing replies, and run the command again until none is missing: a reply can lead
to further requests. Until then the output is incomplete, and the exit status is 3.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from werkzeug import Request, Response
from werkzeug.serving import make_server

from pipeline.models.cache import compute_input_hash
from plugin.cli import main as faqgen

MISSING_REPLY_STATUS = 3


@contextmanager
def replay_recordings(directory: Path, missing_paths: set[Path]) -> Iterator[str]:
    """Serve the replies in `directory` and yield the URL. Add absent ones to `missing_paths`."""
    directory.mkdir(parents=True, exist_ok=True)

    def get_reply(body: dict[str, Any]) -> str:
        key = compute_input_hash(body["messages"])[:12]
        turns = (f"=== {item['role']} ===\n{item['content']}\n" for item in body["messages"])
        (directory / f"{key}.prompt.txt").write_text("\n".join(turns), encoding="utf-8")
        if (reply_path := directory / f"{key}.reply.txt").exists():
            return reply_path.read_text(encoding="utf-8")
        missing_paths.add(reply_path)
        return "NONE"

    @Request.application
    def handle_request(request: Request) -> Response:
        choice = {"message": {"content": get_reply(request.get_json())}, "finish_reason": "stop"}
        return Response(json.dumps({"choices": [choice]}), mimetype="application/json")

    server = make_server("127.0.0.1", 0, handle_request, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/v1"
    finally:
        server.shutdown()


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("recordings", type=click.Path(file_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, required=True, type=click.UNPROCESSED)
def main(recordings: Path, arguments: tuple[str, ...]) -> None:
    missing_paths: set[Path] = set()
    with replay_recordings(recordings, missing_paths) as url:
        os.environ.update(FAQGEN_LLM_URL=url, FAQGEN_LLM_MODEL="recorded", FAQGEN_LLM_KEY="")
        faqgen(arguments, standalone_mode=False)
    for path in sorted(missing_paths):
        click.echo(f"Missing: {path}", err=True)
    if missing_paths:
        sys.exit(MISSING_REPLY_STATUS)


if __name__ == "__main__":
    main()
