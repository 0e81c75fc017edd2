"""Evaluate question clustering: its accuracy on StackFAQ, and its speed.

python -m benchmarks.sameness DATA stackfaq scale

Each baseline uses the threshold that is best on the test set itself. faqgen's thresholds are fixed.
"""

import argparse
import json
import resource
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import pair_confusion_matrix, pairwise_distances

from pipeline.inference.clustering import cluster_questions
from pipeline.inference.paraphrase import embed_questions, find_duplicate_question
from pipeline.lang.en.tokens import extract_stems
from pipeline.mining.clustering import center_vectors
from pipeline.models.loader import LightModels, load_light_models
from pipeline.training.components.classifiers import load_kind_rows
from pipeline.training.linear import Array
from plugin.settings import Settings

type ParaphraseSets = Sequence[Sequence[str]]  # each set is a question, then its paraphrases


def compute_pairwise_scores(true_labels: Array, labels: Array) -> tuple[float, float, float]:
    """Return the pairwise F1, precision and recall of the clustering `labels`."""
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(
        true_labels, labels
    )
    return (
        2 * true_positives / (2 * true_positives + false_positives + false_negatives),
        true_positives / (true_positives + false_positives),
        true_positives / (true_positives + false_negatives),
    )


def compute_best_linkage_scores(true_labels: Array, distances: Array) -> tuple[float, float, float]:
    clusterings = (
        AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=threshold
        )
        for threshold in np.arange(0.2, 0.95, 0.025)
    )
    return max(
        compute_pairwise_scores(true_labels, clustering.fit_predict(distances))
        for clustering in clusterings
    )


def group_online(questions: Sequence[str], vectors: Array) -> Array:
    """Label `questions` as query analytics does: by the first question of the nearest group."""
    labels: list[int] = []
    first_indexes: list[int] = []
    for index, question in enumerate(questions):
        first_questions = [questions[first_index] for first_index in first_indexes]
        label = find_duplicate_question(
            question, vectors[index], first_questions, vectors[first_indexes]
        )
        labels.append(len(first_indexes) if label is None else label)
        if label is None:
            first_indexes.append(index)
    return np.array(labels)


def measure_clustering(paraphrase_sets: ParaphraseSets, models: LightModels) -> None:
    labelled_questions = [
        (question, set_index)
        for set_index, paraphrases in enumerate(paraphrase_sets)
        for question in paraphrases[1:]
    ]
    order = np.random.default_rng(0).permutation(len(labelled_questions))
    questions = [labelled_questions[index][0] for index in order]
    true_labels = np.array([labelled_questions[index][1] for index in order])
    vectors = embed_questions(questions, models)
    centered_labels = np.zeros(len(questions))
    for label, cluster in enumerate(cluster_questions(questions, center_vectors(vectors))):
        centered_labels[cluster] = label
    term_presence = CountVectorizer(analyzer=extract_stems).fit_transform(questions).toarray() > 0
    print("\n| Clustering | Pairwise F1 | Precision | Recall |\n|---|---|---|---|")
    for name, scores in (
        ("Asked questions", compute_pairwise_scores(true_labels, group_online(questions, vectors))),
        ("Mining", compute_pairwise_scores(true_labels, centered_labels)),
        (
            "Word overlap",
            compute_best_linkage_scores(
                true_labels, pairwise_distances(term_presence, metric="jaccard")
            ),
        ),
        (
            "Cosine alone",
            compute_best_linkage_scores(true_labels, pairwise_distances(vectors, metric="cosine")),
        ),
    ):
        print(f"| {name} | {' | '.join(f'{score:.3f}' for score in scores)} |")


def measure_scale(data_directory: Path, models: LightModels) -> None:
    """Time clustering as the question count grows. Each question has 20 variants, at any count."""
    passages = (data_directory / "written_questions" / "passages.jsonl").read_bytes().splitlines()
    unique_questions = {json.loads(line)["question"] for line in passages} - {None, ""}
    unique_questions |= {row.question for row in load_kind_rows()}
    base_questions = np.random.default_rng(0).permutation(sorted(unique_questions)).tolist()
    suffixes = ("", "exactly", "usually", "these days", "for interns")
    variants = list(product(("", "and", "also", "in general"), suffixes))
    print("\n| Questions | Clusters | Embedding | Clustering | Peak memory |")
    print("|---" * 5 + "|")
    for count in (500, 5_000):
        questions = [
            f"{prefix} {base} {suffix}"
            for base in base_questions[:count]
            for prefix, suffix in variants
        ]
        timestamps = [time.process_time()]
        vectors = np.vstack(
            [
                embed_questions(questions[index : index + 1000], models)
                for index in range(0, len(questions), 1000)
            ]
        )
        timestamps.append(time.process_time())
        clusters = cluster_questions(questions, vectors)
        timestamps.append(time.process_time())
        embedding_seconds, clustering_seconds = np.diff(timestamps)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"| {len(questions):,} | {len(clusters):,} | {embedding_seconds:.1f} s "
            f"| {clustering_seconds:.1f} s "
            f"| {peak_mb:.0f} MB |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("tables", nargs="+", choices=["stackfaq", "scale"])
    arguments, setup = parser.parse_args(), Settings().model_setup
    models = load_light_models(setup)
    if "scale" in arguments.tables:
        measure_scale(arguments.data_directory, models)
    if "stackfaq" in arguments.tables:
        lines = (
            (arguments.data_directory / "forum" / "stackfaq_paraphrases.jsonl")
            .read_bytes()
            .splitlines()
        )
        paraphrase_sets = [[row["question"], *row["paraphrases"]] for row in map(json.loads, lines)]
        measure_clustering(paraphrase_sets, models)


if __name__ == "__main__":
    main()
