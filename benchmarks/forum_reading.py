"""Measure the CPU time and peak memory of parsing a forum export.

    python -m benchmarks.forum_reading jsonl|xml|slack THREADS

The export repeats the threads of the example help channel.
"""

import json
import resource
import sys
import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import quoteattr

from connectors.forum_exports.reader import read_forum_export

THREADS_PER_DAY = 100


def iter_threads(thread_count: int) -> Iterator[tuple[int, list[str]]]:
    """Return an iterator of (thread number, post texts)."""
    example = Path(str(files("examples") / "help-channel.csv"))
    texts = [
        [thread.title or thread.opening.text, *(reply.text for reply in thread.replies)]
        for thread in read_forum_export(example, example.name).threads
    ]
    return enumerate(islice(cycle(texts), thread_count), 1)


def write_jsonl(directory: Path, thread_count: int) -> None:
    with (directory / "threads.jsonl").open("w") as file:
        for number, (body, *answers) in iter_threads(thread_count):
            print(json.dumps({"id": number, "body": body, "answers": answers}), file=file)


def write_stack_exchange_dump(directory: Path, thread_count: int) -> None:
    """Write a Posts.xml in which all answers follow the last question."""
    with (directory / "Posts.xml").open("w") as file:
        file.write("<posts>")
        for number, (body, *_) in iter_threads(thread_count):
            file.write(f'<row Id="{number}" PostTypeId="1" Body={quoteattr(f"<p>{body}</p>")}/>\n')
        answers = (
            (number, text) for number, texts in iter_threads(thread_count) for text in texts[1:]
        )
        for post_id, (parent_id, text) in enumerate(answers, thread_count + 1):
            body = quoteattr(f"<p>{text}</p>")
            file.write(f'<row Id="{post_id}" PostTypeId="2" ParentId="{parent_id}" Body={body}/>\n')
        file.write("</posts>")


def write_slack_export(directory: Path, thread_count: int) -> None:
    users = [{"name": f"member_{number}"} for number in range(5_000)]
    (directory / "users.json").write_text(json.dumps(users))
    (directory / "channels.json").write_text('[{"id": "C1", "name": "help"}]')
    (directory / "help").mkdir()
    threads = iter_threads(thread_count)
    while daily_threads := list(islice(threads, THREADS_PER_DAY)):
        start = 10**9 + 86_400 // THREADS_PER_DAY * daily_threads[0][0]
        messages = [
            {
                "ts": f"{timestamp}.{index}",
                "thread_ts": f"{timestamp}.0",
                "user": f"U{index}",
                "text": text,
            }
            for timestamp, (_, texts) in enumerate(daily_threads, start)
            for index, text in enumerate(texts)
        ]
        name = time.strftime("%Y-%m-%d.json", time.gmtime(start))
        (directory / "help" / name).write_text(json.dumps(messages))


def main(export_format: str, thread_count: int) -> None:
    with TemporaryDirectory() as directory:
        {"jsonl": write_jsonl, "xml": write_stack_exchange_dump, "slack": write_slack_export}[
            export_format
        ](Path(directory), thread_count)
        start = time.process_time()
        parsed_count = sum(1 for _ in read_forum_export(Path(directory), export_format).threads)
        seconds = time.process_time() - start
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{export_format}: {parsed_count:,} threads, {seconds:.1f} s CPU, {peak_mb:.0f} MB peak")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
