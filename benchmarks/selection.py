"""Evaluate forum thread selection, trained on one site and tested on the other."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

from pipeline.mining.thread_selection import (
    ENGAGEMENT_SIGNALS,
    THREAD_FEATURE_NAMES,
    center_forum_logits,
)
from pipeline.training.components.thread_selection import (
    ThreadAnswer,
    ThreadRow,
    build_thread_dataset,
    fit_thread_selector,
    load_thread_rows,
)
from pipeline.training.context import TrainingContext
from pipeline.training.linear import Array, compute_balanced_accuracy
from plugin.settings import Settings

SITES = ("beer", "cardano")
LABEL_DIRECTORY = Path(__file__).parent / "labels"
FEATURE_NAMES_BY_VARIANT = {
    "Votes alone": [name for name in ENGAGEMENT_SIGNALS if name.startswith("votes")],
    "The paper's signals alone": list(ENGAGEMENT_SIGNALS),
    "The text alone": [name for name in THREAD_FEATURE_NAMES if name not in ENGAGEMENT_SIGNALS],
    "Signals and text": list(THREAD_FEATURE_NAMES),
}

type Examples = tuple[Array, Array]  # (features, labels)


def load_site_threads(data_directory: Path, site: str) -> list[dict[str, Any]]:
    return list(
        map(json.loads, (data_directory / "forum" / f"{site}.jsonl").read_bytes().splitlines())
    )


def load_labelled_rows(data_directory: Path, site: str) -> list[ThreadRow]:
    """Load the threads of `site`. The data has no authors, so each post counts as one author."""
    labels = dict(
        line.split() for line in (LABEL_DIRECTORY / f"{site}.tsv").read_text().splitlines()
    )
    return [
        ThreadRow(
            document=site,
            title=thread["title"],
            body=thread["body"],
            answers=tuple(
                ThreadAnswer(
                    text=answer["body"], votes=answer["score"], endorsed=answer["accepted"]
                )
                for answer in thread["answers"]
            ),
            votes=thread["score"],
            views=thread["views"],
            collaborators=1 + len(thread["answers"]),
            follow_ups=sum(post["comment_count"] for post in (thread, *thread["answers"])),
            include={"0": False, "1": True}.get(labels.get(str(thread["id"]), "")),
        )
        for thread in load_site_threads(data_directory, site)
    ]


def evaluate_features(
    training_set: Examples, test_set: Examples, feature_names: Sequence[str]
) -> float:
    """Fit a selector on `feature_names`, and return its balanced accuracy on `test_set`."""
    columns = [THREAD_FEATURE_NAMES.index(name) for name in feature_names]
    model = fit_thread_selector(
        training_set[0][:, columns], training_set[1], np.ones(len(training_set[1]))
    )
    return compute_balanced_accuracy(
        center_forum_logits(model(test_set[0][:, columns])), test_set[1]
    )


def cross_validate(examples: Examples, feature_names: Sequence[str]) -> float:
    features, labels = examples
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=0).split(*examples)
    pairs = (
        ((features[train], labels[train]), (features[test], labels[test])) for train, test in folds
    )
    return float(
        np.mean(
            [
                evaluate_features(training_set, test_set, feature_names)
                for training_set, test_set in pairs
            ]
        )
    )


def concatenate_examples(first: Examples, second: Examples) -> Examples:
    return np.vstack([first[0], second[0]]), np.concatenate([first[1], second[1]])


def print_row(name: str, scores: Sequence[float]) -> None:
    print(f"| {name} |", " | ".join(f"{score:.1%}" for score in scores), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("table", choices=["across", "within", "rows"])
    arguments = parser.parse_args()
    rows = {site: load_labelled_rows(arguments.data_directory, site) for site in SITES}
    if arguments.table == "rows":  # for `faqgen train selection`
        print("\n".join(row.model_dump_json() for site in SITES for row in rows[site]))
        return
    context = TrainingContext(Settings().model_setup)
    datasets: dict[str, Examples] = {}
    for name, thread_rows in (rows | {"synthetic": load_thread_rows()}).items():
        features, labels = build_thread_dataset(thread_rows, context)
        datasets[name] = np.asarray(features), np.asarray(labels)
    cross_site_splits = {
        f"{source} to {target}": (datasets[source], datasets[target])
        for source, target in (SITES, SITES[::-1])
    }
    print(
        "| Balanced accuracy |",
        " | ".join(cross_site_splits if arguments.table == "across" else datasets),
        "|",
    )
    for variant, feature_names in FEATURE_NAMES_BY_VARIANT.items():
        if arguments.table == "across":
            scores = [
                evaluate_features(*pair, feature_names) for pair in cross_site_splits.values()
            ]
        else:
            scores = [cross_validate(examples, feature_names) for examples in datasets.values()]
        print_row(variant, scores)
    if arguments.table == "across":
        pairs = (
            (concatenate_examples(training_set, datasets["synthetic"]), test_set)
            for training_set, test_set in cross_site_splits.values()
        )
        print_row(
            "With the synthetic threads too",
            [evaluate_features(*pair, THREAD_FEATURE_NAMES) for pair in pairs],
        )


if __name__ == "__main__":
    main()
