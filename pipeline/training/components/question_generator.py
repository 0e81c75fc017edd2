"""Trains the question generator's LoRA adapter, starting from the adapter in use."""

import random
from collections.abc import Iterator, Sequence
from functools import partial

from pipeline.models.kind_classifier import KindClassifier
from pipeline.models.linear import CONFIDENCE_MODEL_NAME
from pipeline.models.prompts import PromptFormatter
from pipeline.training.adapter_training import train_adapter
from pipeline.training.context import TrainingContext
from pipeline.training.datasets import LabelledQuestion, PassageRow
from pipeline.training.train import DatasetSplit, TrainableComponent, TrainingRun

LEARNING_RATE = 2e-4  # low, because no shipped rows are replayed
MAX_EVALUATION_ROWS = 200


def train_question_generator(
    split: DatasetSplit[PassageRow], context: TrainingContext
) -> TrainingRun:
    generators = context.setup.get_question_generators()
    model = generators.get(context.domain, generators[""])
    evaluation_rows = random.Random(0).sample(
        split.held_out_rows, min(MAX_EVALUATION_ROWS, len(split.held_out_rows))
    )
    classify_kind = context.models.classify_kind
    return train_adapter(
        model,
        partial(iter_examples, split.custom_rows, classify_kind),
        partial(iter_examples, evaluation_rows, classify_kind),
        LEARNING_RATE,
        context,
    )


def list_target_questions(row: PassageRow) -> list[LabelledQuestion]:
    return [question for question in row.questions if question.publishable is not False]


def iter_examples(
    rows: Sequence[PassageRow], classify_kind: KindClassifier, formatter: PromptFormatter
) -> Iterator[tuple[list[str], list[str]]]:
    for row in rows:
        source = formatter.format_question_source(row.prompt)
        for labelled in list_target_questions(row):
            kind = labelled.kind or classify_kind(labelled.question)
            yield source, formatter.format_question_target(kind, labelled.question)


QUESTION_GENERATOR_COMPONENT = TrainableComponent(
    name="writer",
    row_type=PassageRow,
    load_shipped_rows=list,
    train=train_question_generator,
    metric_name="loss",
    count_examples=lambda row: len(list_target_questions(row)),
    required_fields="`questions` to imitate",
    is_lower_better=True,
    weights_directory_name="writer-lora",
    dependents=(CONFIDENCE_MODEL_NAME,),
)
