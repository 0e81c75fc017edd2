"""Measure the time and peak memory of generating ten FAQs, with faqgen and with the baseline.

python -m benchmarks.speed DATA_DIRECTORY
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from pipeline.generate import generate_faqs
from pipeline.models.devices import count_cpu_cores
from pipeline.models.loader import load_models
from pipeline.readers.isolated import read_isolated
from plugin.cli.setup import ensure_models

SHORT_DOCUMENT = "documents/incident_communications_procedures.pdf"
LONG_DOCUMENTS = (
    "documents/plain_language_guidelines_long.pdf",
    "documents/ethical_conduct_standards_long.pdf",
)
ENTRY_COUNT = 10


def measure_process(*command: str) -> tuple[float, float, str]:
    """Run `command`, and return its wall-clock seconds, peak resident memory in GB and stdout."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * bytes_per_unit / 1e9, output


def measure_warm(paths: list[Path]) -> list[tuple[int, int, float]]:
    """Return (word count, entry count, seconds) for each file, with the models already loaded."""
    models = load_models(ensure_models())

    def measure_document(path: Path) -> tuple[int, int, float]:
        start = time.perf_counter()
        document = read_isolated(path.read_bytes(), path.name)
        entry_count = len(generate_faqs(document, models, count=ENTRY_COUNT).faqs)
        return document.words, entry_count, time.perf_counter() - start

    return list(map(measure_document, paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    paths = [
        parser.parse_args().data_directory / name for name in (SHORT_DOCUMENT, *LONG_DOCUMENTS)
    ]
    ensure_models()
    executable = str(Path(sys.executable).with_name("faqgen"))

    # Run these before loading any model, because a child inherits its parent's peak memory.
    process_results = [
        measure_process(executable, "generate", str(path), f"--count={ENTRY_COUNT}")
        for path in paths
    ]
    baseline_process_seconds, baseline_peak_gb, output = measure_process(
        sys.executable, "-m", "benchmarks.baseline", str(paths[0])
    )
    baseline_seconds = json.loads(output)["seconds"]
    warm_results = measure_warm(paths)

    print(f"{count_cpu_cores()} cores")
    print("| Pipeline | File | Words | Entries | Models loaded | Whole process | Peak memory |")
    print("|---|---|---|---|---|---|---|")
    print(
        f"| plain | {paths[0].name} | {warm_results[0][0]:,} | {ENTRY_COUNT} "
        f"| {baseline_seconds:.1f} s "
        f"| {baseline_process_seconds:.1f} s | {baseline_peak_gb:.1f} GB |"
    )
    for path, (word_count, entry_count, seconds), (process_seconds, peak_gb, _) in zip(
        paths, warm_results, process_results, strict=True
    ):
        print(
            f"| faqgen | {path.name} | {word_count:,} | {entry_count} | {seconds:.1f} s "
            f"| {process_seconds:.1f} s | {peak_gb:.1f} GB |"
        )
    short_word_count, _, short_seconds = warm_results[0]
    print(f"\n{baseline_seconds / short_seconds:.1f} times as fast as the plain pipeline")
    for word_count, _, seconds in warm_results[1:]:
        word_ratio, time_ratio = word_count / short_word_count, seconds / short_seconds
        print(f"{word_ratio:.1f} times the words in {time_ratio:.2f} times the time")


if __name__ == "__main__":
    main()
