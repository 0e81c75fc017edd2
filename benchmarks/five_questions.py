"""Score faqgen and the baseline on FAQ-Gen's five review criteria, with one document per domain.

    python -m benchmarks.five_questions sheets DATA_DIRECTORY WORK_DIRECTORY
    python -m benchmarks.five_questions score WORK_DIRECTORY

The judge scores each list from 0 to 10 on each criterion. Item numbers are positions in `CRITERIA`,
starting at 1.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.blind_evaluation import (
    SYNTHETIC_DOCUMENT_PATHS,
    EvaluationSheet,
    SheetScores,
    read_document_file,
    run_evaluation_cli,
)
from pipeline.generate import generate_faqs
from pipeline.models.loader import load_models
from plugin.cli.setup import ensure_models
lazy from benchmarks.baseline import BaselinePipeline

CRITERIA = (
    "The questions are well formed",
    "The answers are well formed",
    "The questions are relevant to the text",
    "The answers answer their questions",
    "The questions cover the text",
)
ENTRY_COUNT = 8  # the number that the baseline generates for 500 words


def build_sheets(data_directory: Path) -> Iterator[EvaluationSheet]:
    models, baseline = load_models(ensure_models()), BaselinePipeline()
    for path in SYNTHETIC_DOCUMENT_PATHS:
        document = read_document_file(path)
        faqs = generate_faqs(document, models, count=ENTRY_COUNT).faqs
        yield EvaluationSheet(
            "faqgen", path.name, document, [(faq.question, faq.answer) for faq in faqs]
        )
        yield EvaluationSheet(
            "Plain", path.name, document, baseline.generate_faqs(document.text, ENTRY_COUNT)
        )


def print_scores(sheet_scores: list[SheetScores]) -> None:
    systems = list(dict.fromkeys(sheet.system for sheet in sheet_scores))
    print(f"| Out of 10 | {' | '.join(systems)} |\n|---|---|---|")
    for number, criterion in enumerate(CRITERIA, 1):
        means = (
            fmean(sheet.scores[number] for sheet in sheet_scores if sheet.system == system)
            for system in systems
        )
        print(f"| {criterion} | {' | '.join(f'{mean:.1f}' for mean in means)} |")


if __name__ == "__main__":
    run_evaluation_cli(__doc__, build_sheets, print_scores)
