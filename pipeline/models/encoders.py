"""Encoder models: embedder, reranker, entailment model, span reader and hub classifier."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Encoding, Tokenizer
lazy import torch
lazy import transformers

from pipeline.models.catalog import HEAD_FILE
from pipeline.models.devices import get_cpu_options, import_ctranslate2

Vectors = NDArray[np.float32]

BATCH_SIZE = 8
EVIDENCE_LOGIT_MARGIN = 2.0
MAX_SPAN_TOKENS = 40
MAX_CLASSIFIER_TOKENS = 256


@dataclass(frozen=True)
class EncoderOutput:
    index: int  # position in the input sequence
    encoding: Encoding
    states: Vectors  # one row per token
    pooled: Vectors | None


class Encoder:
    def __init__(self, directory: Path, *, max_tokens: int) -> None:
        self.network = import_ctranslate2().Encoder(str(directory), **get_cpu_options())
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self.tokenizer.enable_truncation(max_tokens)

    def encode(self, inputs: Sequence[str] | Sequence[tuple[str, str]]) -> Iterator[EncoderOutput]:
        """Yield an output for each input, shortest first, which minimises padding in a batch."""
        encodings = self.tokenizer.encode_batch(list(inputs))
        order = sorted(range(len(encodings)), key=lambda index: len(encodings[index]))
        for batch in batched(order, BATCH_SIZE, strict=False):
            output = self.network.forward_batch(
                [encodings[index].ids for index in batch],
                token_type_ids=[encodings[index].type_ids for index in batch],
            )
            states = np.array(output.last_hidden_state)
            pooled = None if output.pooler_output is None else np.array(output.pooler_output)
            for row, index in enumerate(batch):
                yield EncoderOutput(
                    index,
                    encodings[index],
                    states[row, : len(encodings[index])],
                    None if pooled is None else pooled[row],
                )


class Embedder:
    DIMENSIONS = 384

    def __init__(self, directory: Path) -> None:
        self.encoder = Encoder(directory, max_tokens=128)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors, so that a dot product is a cosine similarity."""
        vectors = np.zeros((len(texts), self.DIMENSIONS), dtype=np.float32)
        for encoded in self.encoder.encode(texts):
            mean = encoded.states.mean(axis=0)
            vectors[encoded.index] = mean / np.linalg.norm(mean)
        return vectors


class Reranker:
    def __init__(self, directory: Path) -> None:
        self.encoder = Encoder(directory, max_tokens=384)
        self.head = load_file(directory / HEAD_FILE)

    def score_relevance(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return, for each `(question, text)` pair, the logit that the text answers."""
        logits = [0.0] * len(pairs)
        for encoded in self.encoder.encode(pairs):
            assert encoded.pooled is not None
            logit = self.head["weight"] @ encoded.pooled + self.head["bias"]
            logits[encoded.index] = logit.item()
        return logits

    def find_evidence(self, question: str, topic: str, sentences: Sequence[str]) -> tuple[int, int]:
        """Return the start and stop index of the `sentences` most relevant to `question`."""
        if len(sentences) < 2:
            return 0, len(sentences)
        heading = topic.rpartition(" > ")[2]
        scores = np.array(self.score_relevance([(question, f"{heading}: {s}") for s in sentences]))
        indexes = np.flatnonzero(scores >= scores.max() - EVIDENCE_LOGIT_MARGIN)
        return int(indexes[0]), int(indexes[-1]) + 1


class EntailmentModel:
    ENTAILMENT_INDEX = 1  # the labels are contradiction, entailment, neutral

    def __init__(self, directory: Path) -> None:
        self.encoder = Encoder(directory, max_tokens=512)
        self.head = load_file(directory / HEAD_FILE)

    def score_entailment(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return, for each `(premise, hypothesis)` pair, the probability of entailment."""
        head, probabilities = self.head, [0.0] * len(pairs)
        for encoded in self.encoder.encode(pairs):
            hidden = np.tanh(head["dense.weight"] @ encoded.states[0] + head["dense.bias"])
            odds = np.exp(head["out_proj.weight"] @ hidden + head["out_proj.bias"])
            if not encoded.encoding.overflowing:  # a truncated pair keeps probability 0
                probabilities[encoded.index] = float(odds[self.ENTAILMENT_INDEX] / odds.sum())
        return probabilities


@dataclass(frozen=True, eq=False)
class AnswerSpan:
    start: int  # character offset in the text
    end: int
    margin: float  # the span's logit minus the "no answer" logit


class SpanReader:
    """Extractive question answering with a SQuAD 2 model."""

    def __init__(self, directory: Path) -> None:
        self.encoder = Encoder(directory, max_tokens=384)
        self.head = load_file(directory / HEAD_FILE)

    def find_spans(self, pairs: Sequence[tuple[str, str]]) -> list[AnswerSpan]:
        """Return the best answer span for each `(question, text)` pair."""
        spans = {
            encoded.index: self.find_best_span(encoded) for encoded in self.encoder.encode(pairs)
        }
        return [spans[index] for index in range(len(pairs))]

    def find_best_span(self, encoded: EncoderOutput) -> AnswerSpan:
        start_logits, end_logits = (encoded.states @ self.head["weight"].T + self.head["bias"]).T
        text_mask = np.array(encoded.encoding.sequence_ids) == 1
        span_mask = np.tril(np.triu(np.outer(text_mask, text_mask)), MAX_SPAN_TOKENS)
        scores = np.where(span_mask, start_logits[:, None] + end_logits[None, :], -np.inf)
        first_token, last_token = np.unravel_index(scores.argmax(), scores.shape)
        offsets = encoded.encoding.offsets
        # A SQuAD 2 model predicts "no answer" as the span of the first token.
        margin = float(scores[first_token, last_token] - start_logits[0] - end_logits[0])
        return AnswerSpan(offsets[first_token][0], offsets[last_token][1], margin)


class HubClassifier:
    """A text classifier from huggingface.co. `transformers` runs it, so any architecture works."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @cached_property
    def tokenizer_and_network(self) -> tuple[Any, Any]:
        return load_hub_classifier(self.directory)

    def predict_labels(self, texts: Sequence[str]) -> list[str]:
        """Return the most probable label for each text."""
        tokenizer, network = self.tokenizer_and_network
        max_length = min(MAX_CLASSIFIER_TOKENS, tokenizer.model_max_length)
        encoded = (
            tokenizer(text, truncation=True, max_length=max_length, return_tensors="pt")
            for text in texts
        )
        with torch.inference_mode():
            label_indexes = [int(network(**inputs).logits.argmax()) for inputs in encoded]
        return [str(network.config.id2label[index]) for index in label_indexes]


def load_hub_classifier(directory: Path) -> tuple[Any, Any]:
    """Return the tokenizer and network, without loading pickles or the repository's code."""
    if not any(directory.glob("*.safetensors")):
        raise ValueError("it has no model.safetensors, and pickled weights are not loaded.")
    transformers.logging.disable_progress_bar()
    network, loading_info = transformers.AutoModelForSequenceClassification.from_pretrained(
        directory, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    # `transformers` would initialise missing weights randomly.
    if loading_info["missing_keys"] or network.config.num_labels < 2:
        raise ValueError("it is not a trained text classifier with two labels or more.")
    return transformers.AutoTokenizer.from_pretrained(directory, trust_remote_code=False), network


def read_classifier_labels(directory: Path) -> tuple[str, ...]:
    config = json.loads((directory / "config.json").read_bytes())
    # `transformers` omits `id2label` from the file when it has the default value.
    return tuple(config.get("id2label", {0: "LABEL_0", 1: "LABEL_1"}).values())
