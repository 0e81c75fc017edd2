"""Measure the CPU time and peak memory of `faqgen mine` by export size, in one process per size."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.selection import SITES, load_site_threads

ENTRY_COUNT = 25
SINGLE_THREAD_ENVIRONMENT = {
    "OMP_THREAD_LIMIT": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def generate_threads(
    sites: Sequence[Sequence[dict[str, Any]]], size: int
) -> Iterator[dict[str, Any]]:
    """Yield `size` threads. Each title ends with words of another title, which makes it unique."""
    rng, seen_titles = random.Random(0), set[str]()
    while len(seen_titles) < size:
        thread, other_thread = rng.sample(rng.choice(sites), 2)
        title = f"{thread['title'].rstrip('?')} {' '.join(other_thread['title'].split()[-4:])}"
        if title in seen_titles:
            continue
        seen_titles.add(title)
        yield {
            "id": len(seen_titles),
            "url": f"https://forum.example.com/q/{len(seen_titles)}",
            "title": title,
            "body": f"{thread['body']}\n\n{other_thread['title']}",
            **{name: thread[name] for name in ("tags", "created", "score", "views")},
            "answers": [
                {name: answer[name] for name in ("body", "score", "accepted")}
                for answer in thread["answers"]
            ],
        }


def measure_mining(export_path: Path) -> tuple[float, float, int]:
    """Return the single-threaded CPU seconds, the peak memory in MB and the entry count."""
    command = [
        "-m",
        "plugin.cli",
        "mine",
        str(export_path),
        "--count",
        str(ENTRY_COUNT),
        "--format",
        "json",
    ]
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, *command], stdout=output, env=os.environ | SINGLE_THREAD_ENVIRONMENT
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"faqgen mine failed on {export_path.name}.")
        output.seek(0)
        entry_count = len(json.load(output)["faqs"])
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, entry_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("sizes", nargs="*", type=int, default=[1_000, 10_000, 100_000])
    arguments = parser.parse_args()
    sites = [load_site_threads(arguments.data_directory, site) for site in SITES]
    print("| Threads | Export | CPU time | Ratio to previous row | Peak memory | Entries |")
    previous_seconds = None
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as directory:
            export_path = Path(directory) / f"{size}.jsonl"
            with export_path.open("w") as file:
                file.writelines(
                    json.dumps(thread) + "\n" for thread in generate_threads(sites, size)
                )
            seconds, peak_mb, entry_count = measure_mining(export_path)
            growth = f"{seconds / previous_seconds:.1f} times" if previous_seconds else ""
            print(
                f"| {size:,} | {export_path.stat().st_size / 2**20:.0f} MB | {seconds:.0f} s "
                f"| {growth} "
                f"| {peak_mb:,.0f} MB | {entry_count} |",
                flush=True,
            )
        previous_seconds = seconds


if __name__ == "__main__":
    main()
