"""Fuzz each parser with seeded random input and long repetitive input. Exit with 1 on a failure.

python -m benchmarks.fuzz [PATTERN] [--seed N] [--rounds N] [--repeats N]
"""

import argparse
import logging
import os
import re
import resource
import sys
import tempfile
from pathlib import Path
from random import Random

from benchmarks.bad_input.runner import check_time_complexity, generate_repetition, run_input
from benchmarks.bad_input.targets import FuzzTarget, iter_parser_targets, iter_request_targets
from benchmarks.bad_input.web_client import open_signed_client

MAX_MEMORY_BYTES = 2 * 2**30


def save_input(data: bytes) -> str:
    descriptor, path = tempfile.mkstemp(prefix="faqgen-fuzz-")
    os.close(descriptor)
    Path(path).write_bytes(data)
    return path


def fuzz_target(target: FuzzTarget, seed: int, rounds: int, repeats: int) -> dict[str, str]:
    """Print a table row for `target`, and return an input that reproduces each distinct failure."""
    rng, results, failures = Random(f"{seed} {target.name}"), [], {}
    for _ in range(rounds):
        results.append(result := run_input(target, data := target.generate_input(rng)))
        if result.failure and result.failure not in failures:
            failures[result.failure] = save_input(data)
    rejected_count = sum(result.is_rejected for result in results)
    rng = Random(f"{seed} {target.name} repeated")
    for _ in range(repeats if target.repeat_rule else 0):
        prefix, fragment, suffix = generate_repetition(target, rng)
        results.append(result := check_time_complexity(target, prefix, fragment, suffix))
        if result.failure:
            failures.setdefault(result.failure, f"{prefix!r} + {fragment!r} * n + {suffix!r}")
    max_seconds = max(result.seconds for result in results)
    row = (
        target.name,
        rounds,
        rejected_count,
        len(results) - rounds,
        f"{max_seconds:.2f}",
        len(failures),
    )
    print(f"| {' | '.join(map(str, row))} |", flush=True)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regex that selects targets by name")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=500, help="random inputs per target")
    parser.add_argument("--repeats", type=int, default=100, help="repeated inputs per target")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    os.environ["PATH"] = ""  # Tesseract would take seconds on each page of random data
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    print(
        "| Target | Random | Rejected | Repeated | Max, s | Failures |\n|---|---|---|---|---|---|"
    )
    failure_count = 0
    with open_signed_client() as client:
        for target in (*iter_parser_targets(), *iter_request_targets(client)):
            if re.search(arguments.pattern, target.name):
                failures = fuzz_target(target, arguments.seed, arguments.rounds, arguments.repeats)
                for failure, example in failures.items():
                    print(f"  {failure}: {example}", flush=True)
                    failure_count += 1
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
