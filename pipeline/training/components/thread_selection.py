"""Trains the model that predicts whether a forum thread belongs in the FAQ."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from pipeline.mining.preprocessing import preprocess_forum
from pipeline.mining.thread_selection import THREAD_FEATURE_NAMES, compute_thread_features
from pipeline.mining.types import Post, Thread
from pipeline.models.linear import LinearModel
from pipeline.models.loader import LightModels
from pipeline.training.context import TrainingContext
from pipeline.training.datasets import DATA_DIRECTORY, StrictModel, TrainingRow, read_rows
from pipeline.training.linear import (
    Array,
    LinearTrainer,
    balance_class_weights,
    compute_balanced_accuracy,
    fit_logistic,
)
from pipeline.training.train import TrainableComponent


class ThreadAnswer(StrictModel):
    text: str
    votes: int | None = None
    endorsed: bool = False


class ThreadRow(TrainingRow):
    """A forum thread. `document` names its forum or channel.

    Percentile-rank features are computed among the rows with the same `document`.
    """

    title: str = ""
    body: str
    answers: tuple[str | ThreadAnswer, ...] = ()
    votes: int | None = None
    views: int | None = None
    collaborators: int | None = None
    follow_ups: int | None = None
    include: bool | None  # None for an unlabelled thread, which only affects the ranks

    def build_thread(self, thread_id: str) -> Thread:
        answers = (
            ThreadAnswer(text=answer) if isinstance(answer, str) else answer
            for answer in self.answers
        )
        return Thread(
            thread_id,
            self.title,
            Post(self.body, votes=self.votes),
            tuple(
                Post(answer.text, votes=answer.votes, endorsed=answer.endorsed)
                for answer in answers
            ),
            views=self.views,
            collaborators=self.collaborators,
            follow_ups=self.follow_ups,
        )


def load_thread_rows() -> list[ThreadRow]:
    return list(read_rows(DATA_DIRECTORY / "threads.jsonl", ThreadRow))


def iter_thread_examples(
    rows: Sequence[ThreadRow], models: LightModels
) -> Iterator[tuple[Array, bool]]:
    """Yield `(features, label)` for each labelled thread that contains a question."""
    for forum, grouped in groupby(
        sorted(rows, key=lambda row: row.document), lambda row: row.document
    ):
        row_by_id = {str(index): row for index, row in enumerate(grouped)}
        threads = (row.build_thread(thread_id) for thread_id, row in row_by_id.items())
        if qa_pairs := preprocess_forum(threads, forum).pairs:
            labels = (row_by_id[pair.thread.id].include for pair in qa_pairs)
            examples = zip(compute_thread_features(qa_pairs, models).matrix, labels, strict=True)
            yield from ((features, label) for features, label in examples if label is not None)


def build_thread_dataset(
    rows: Sequence[ThreadRow], context: TrainingContext
) -> tuple[ArrayLike, ArrayLike]:
    examples = list(iter_thread_examples(rows, context.models))
    features = np.reshape([row for row, _ in examples], (-1, len(THREAD_FEATURE_NAMES)))
    return features, [label for _, label in examples]


def fit_thread_selector(features: Array, labels: Array, weights: Array) -> LinearModel:
    # The constant caps the scale: a feature that is rare in one forum may be common in another.
    scale = 1 / (features.std(axis=0) + 0.1)
    return fit_logistic(
        features, labels, balance_class_weights(weights, labels), c=0.05, scale=scale
    )


THREAD_SELECTION_COMPONENT = TrainableComponent(
    name="selection",
    row_type=ThreadRow,
    load_shipped_rows=load_thread_rows,
    train=LinearTrainer(
        "selection", build_thread_dataset, fit_thread_selector, compute_balanced_accuracy
    ),
    metric_name="balanced accuracy",
)
