"""The `faqgen classify` command."""

import io
import json
import sys
from collections.abc import Iterator
from typing import cast

import click

from pipeline.models.catalog import EMBEDDER
from plugin.cli.setup import ensure_models
lazy from pipeline.inference.classifiers import predict_faq_probabilities
lazy from pipeline.models.encoders import Embedder
lazy from pipeline.models.kind_classifier import load_kind_classifier
lazy from pipeline.models.linear import load_linear_models

READ_BUFFER_BYTES = 8192


@click.command("classify")
def classify_questions() -> None:
    """Print each question's kind and the probability that it belongs in an FAQ.

    Reads one question per line from standard input, and prints one JSON object for each.
    """
    setup = ensure_models(EMBEDDER)
    classify_kind = load_kind_classifier(setup)
    embed = Embedder(setup.get_model_directory(EMBEDDER)).embed
    classifier = load_linear_models(setup)["classifier"]
    for questions in iter_question_batches(cast(io.BufferedIOBase, sys.stdin.buffer)):
        probabilities = predict_faq_probabilities(questions, embed, classifier)
        for question, probability in zip(questions, probabilities, strict=True):
            row = {"question": question, "faq_probability": round(probability, 3)}
            print(json.dumps(row | {"kind": classify_kind(question)}, ensure_ascii=False))
        sys.stdout.flush()


def iter_question_batches(stream: io.BufferedIOBase) -> Iterator[list[str]]:
    """Yield the complete lines from each read of `stream`.

    A file is processed in batches, and a line from a pipe is processed as soon as it arrives.
    """
    remainder = b""
    while data := stream.read1(READ_BUFFER_BYTES):
        complete_lines, _, remainder = (remainder + data).rpartition(b"\n")
        yield parse_questions(complete_lines)
    yield parse_questions(remainder)


def parse_questions(data: bytes) -> list[str]:
    lines = data.decode("utf-8-sig", errors="replace").split("\n")
    return [line.strip() for line in lines if line.strip()]
