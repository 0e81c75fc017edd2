"""Evaluate the domain classifier on held-out text.

The baseline predicts the domain whose name has the embedding nearest to the text's embedding.

python -m benchmarks.domains DATA
"""

import argparse
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.classifier import load_jsonl
from pipeline.generation.candidates import build_candidates, select_spans
from pipeline.generation.types import NO_CONSTRAINTS, Candidate
from pipeline.inference.classifiers import DOMAINS, predict_domain
from pipeline.models.linear import LinearModel
from pipeline.models.loader import Models
from pipeline.progress import StepReport, ignore_progress
from pipeline.readers.read import read_document
from pipeline.segmentation.structure import DocumentStructure
from pipeline.training.context import TrainingContext
from plugin.settings import Settings

BENCHMARK_DIRECTORY = Path(__file__).parent


def load_labelled_passages(data_directory: Path) -> dict[str, list[tuple[str, str]]]:
    """Return the (text, domain) pairs of each set. Labels are keyed by a hash of the text."""
    label_lines = (BENCHMARK_DIRECTORY / "labels" / "domains.tsv").read_text().splitlines()
    labels = dict(line.split("\t") for line in label_lines)
    texts_by_set = {
        "Wikipedia leads": [
            row["text"] for row in load_jsonl(data_directory / "topics" / "topic_text.jsonl")
        ],
        "Wikipedia paragraphs": [
            row["context"]
            for path in sorted(data_directory.glob("squad/*.jsonl"))
            for row in load_jsonl(path)
        ],
    }
    return {
        name: [
            (text, labels[key])
            for text in dict.fromkeys(texts)
            if (key := hashlib.sha256(text.encode()).hexdigest()[:12]) in labels
        ]
        for name, texts in texts_by_set.items()
    }


def iter_synthetic_documents(models: Models) -> Iterator[tuple[list[Candidate], str]]:
    """Yield the candidate passages and the true domain of each synthetic document."""
    for domain in DOMAINS:
        path = BENCHMARK_DIRECTORY / "documents" / (re.sub(r"\W+", "_", domain.lower()) + ".md")
        structure, report = (
            DocumentStructure(read_document(path.read_bytes(), path.name)),
            StepReport(),
        )
        spans = select_spans(structure, models, NO_CONSTRAINTS, ignore_progress, report)
        yield build_candidates(structure, spans, models, None, "mixed", report), domain


def evaluate_predictions(data_directory: Path, models: Models) -> dict[str, list[bool]]:
    """Return, for each set, whether each of its predictions is correct."""
    results = {}
    for name, passages in load_labelled_passages(data_directory).items():
        vectors = models.embed([text for text, _ in passages])
        results[name] = [
            predict_domain(vector, models) == domain
            for vector, (_, domain) in zip(vectors, passages, strict=True)
        ]
    results["All real passages"] = [hit for hits in results.values() for hit in hits]
    synthetic_documents = list(iter_synthetic_documents(models))
    return results | {
        "Passages of the synthetic documents": [
            candidate.domain == domain
            for candidates, domain in synthetic_documents
            for candidate in candidates
        ],
        "Synthetic documents": [
            candidates[0].document_domain == domain for candidates, domain in synthetic_documents
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    data_directory = parser.parse_args().data_directory
    models = TrainingContext(Settings().model_setup).models
    nearest_name_model = LinearModel(models.embed(DOMAINS), np.zeros(len(DOMAINS), np.float32))
    baseline = evaluate_predictions(
        data_directory, replace(models, linear={**models.linear, "domain": nearest_name_model})
    )
    print("| Text | Count | faqgen | Nearest name |\n|---|---|---|---|")
    for name, hits in evaluate_predictions(data_directory, models).items():
        print(f"| {name} | {len(hits)} | {np.mean(hits):.0%} | {np.mean(baseline[name]):.0%} |")


if __name__ == "__main__":
    main()
