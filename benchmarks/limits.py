"""Check that input over each documented limit is rejected within a memory and CPU time budget.

python -m benchmarks.limits [PATTERN]
"""

import argparse
import multiprocessing
import re
import resource
import signal
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.bad_input.oversized import PRIVATE_TEXT, LimitCase, build_cases
from benchmarks.bad_input.web_client import open_signed_client
from pipeline.readers.errors import UnreadableDocument

MAX_CPU_SECONDS = 20
MAX_MEMORY_BYTES = 2 * 2**30  # half of the service's limit for a reader process


def run_case(case: LimitCase, connection: Connection) -> None:
    """Run `case` under the resource limits, and send (message, CPU seconds, peak MB)."""
    content = case.generate_input()
    data = content.encode() if isinstance(content, str) else content
    del content
    start = time.process_time()
    resource.setrlimit(resource.RLIMIT_CPU, (round(start) + MAX_CPU_SECONDS,) * 2)
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        message = case.submit_input(data)
    except UnreadableDocument as error:
        message = error.reason
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    connection.send((message, f"{time.process_time() - start:.2f}", f"{megabytes:.0f}"))


def check_case(case: LimitCase) -> bool:
    """Run `case` in a child process, print its table row, and return whether it passed."""
    fork_context = multiprocessing.get_context("fork")
    receiver, sender = fork_context.Pipe(duplex=False)
    child = fork_context.Process(target=run_case, args=(case, sender))
    child.start()
    sender.close()
    try:
        message, seconds, megabytes = receiver.recv()
    except EOFError:
        message, seconds, megabytes = "", "", ""
    child.join()
    has_passed = (
        bool(re.search(case.expected_pattern, message))
        and "\n" not in message
        and PRIVATE_TEXT not in message
    )
    if exit_code := child.exitcode:
        message = signal.strsignal(-exit_code) if exit_code < 0 else "Unhandled exception"
    print(
        f"| {case.name} | {seconds} | {megabytes} | {'' if has_passed else 'MISS: '}{message} |",
        flush=True,
    )
    return has_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regex that selects cases by name")
    pattern = parser.parse_args().pattern
    print("| Input | CPU seconds | Peak MB | Message |\n|---|---|---|---|", flush=True)
    with open_signed_client() as client:
        results = [
            check_case(case)
            for case in build_cases(client, Path.cwd())
            if re.search(pattern, case.name)
        ]
    print(f"{sum(results)} of {len(results)} cases passed.")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
