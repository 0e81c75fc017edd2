"""Measure the fraction of a tree's specific entries that belong under their parent.

    python -m benchmarks.hierarchy sheets DATA_DIRECTORY WORK_DIRECTORY
    python -m benchmarks.hierarchy score WORK_DIRECTORY

The judge scores a pair 1 if a reader who opened the general question would expect the specific
one under it, as a detail of the same subject, and otherwise 0. The baseline assigns each of the
same entries to the nearest general entry that ranks above it.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.blind_evaluation import (
    HELD_OUT_DOCUMENTS,
    EvaluationSheet,
    SheetScores,
    read_document_file,
    run_evaluation_cli,
)
from pipeline.faq import Faq
from pipeline.generate import generate_faqs
from pipeline.models.loader import load_models
from plugin.cli.setup import ensure_models

ENTRY_COUNT = 12


def format_pair(parent: Faq, child: Faq) -> tuple[str, str]:
    return parent.question, f"{parent.answer}\n\n### Child: {child.question}\n\n{child.answer}"


def build_sheets(data_directory: Path) -> Iterator[EvaluationSheet]:
    models = load_models(ensure_models())
    for name in HELD_OUT_DOCUMENTS:
        document = read_document_file(data_directory / "documents" / name)
        faqs = generate_faqs(document, models, count=ENTRY_COUNT, level="tree").faqs
        general_faqs = [faq for faq in faqs if faq.kind == "general"]
        faqgen_pairs = [(faqs[faq.parent - 1], faq) for faq in faqs if faq.parent]
        print(
            f"{name}: {len(faqgen_pairs)} of {len(faqs) - len(general_faqs)} specific entries "
            "have a parent"
        )
        baseline_pairs = [
            (
                min(
                    general_faqs,
                    key=lambda parent: (parent.rank > faq.rank, abs(parent.rank - faq.rank)),
                ),
                faq,
            )
            for _, faq in faqgen_pairs
        ]
        for system, pairs in (("faqgen", faqgen_pairs), ("By rank", baseline_pairs)):
            if pairs:
                yield EvaluationSheet(
                    system, name, document, [format_pair(*pair) for pair in pairs]
                )


def print_scores(sheet_scores: list[SheetScores]) -> None:
    print("| Parent chosen by | Pairs | Belong |\n|---|---|---|")
    for system in dict.fromkeys(sheet.system for sheet in sheet_scores):
        system_sheets = (sheet for sheet in sheet_scores if sheet.system == system)
        scores = [
            sheet.scores[number + 1]
            for sheet in system_sheets
            for number in range(sheet.item_count)
        ]
        print(f"| {system} | {len(scores)} | {fmean(scores):.0%} |")


if __name__ == "__main__":
    run_evaluation_cli(__doc__, build_sheets, print_scores)
