"""Trains the reranker to order the passages that a search finds for a question."""

import random
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from torch.nn.functional import binary_cross_entropy_with_logits, normalize
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from pipeline.models.catalog import ADAPTER_FILE
from pipeline.training.examples import QueryExample, SiteExamples
from pipeline.training.optimization import (
    DEVICE,
    disable_gradients,
    pad_rows,
    run_training,
    save_adapter,
    use_mixed_precision,
)

LORA_OPTIONS = {"r": 32, "lora_alpha": 32, "target_modules": ["query", "key", "value", "dense"]}
LEARNING_RATE = 5e-4
QUERIES_PER_BATCH = 16
INFERENCE_BATCH_SIZE = 512
MAX_TOKENS = 256
VECTOR_MATCH_COUNT = 10


class Shortlist(NamedTuple):
    """The passages of `site` that a search finds for `query`, and those that answer it."""

    site: SiteExamples
    query: QueryExample
    passage_indexes: list[int]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(self.query.question, self.site.passages[i].text) for i in self.passage_indexes]

    @property
    def labels(self) -> list[bool]:
        return [index in self.query.answering_passages for index in self.passage_indexes]

    @property
    def verifier_sources(self) -> list[list[int]]:
        return [self.site.passages[i].source + self.query.source for i in self.passage_indexes]


type TargetList = tuple[Shortlist, list[float]]  # the probability that each passage answers


@disable_gradients
def build_shortlists(sites: Sequence[SiteExamples], embedder_directory: Path) -> list[Shortlist]:
    tokenizer = AutoTokenizer.from_pretrained(embedder_directory)
    network = AutoModel.from_pretrained(embedder_directory).to(DEVICE).eval()

    def embed(texts: Sequence[str]) -> Any:
        vectors = []
        for batch in batched(texts, INFERENCE_BATCH_SIZE, strict=False):
            ids = pad_rows(tokenizer(list(batch), truncation=True, max_length=MAX_TOKENS).input_ids)
            states = network(ids, attention_mask=ids != 0).last_hidden_state
            vectors.append(normalize((states * (ids != 0)[:, :, None]).sum(dim=1)))
        return torch.cat(vectors)

    shortlists = []
    for site in filter(lambda site: site.queries, sites):
        question_vectors = embed([query.question for query in site.queries])
        similarities = question_vectors @ embed([passage.text for passage in site.passages]).T
        nearest = similarities.argsort(descending=True)[:, :VECTOR_MATCH_COUNT].tolist()
        for query, vector_matches in zip(site.queries, nearest, strict=True):
            indexes = {*query.answering_passages, *vector_matches, *query.keyword_matches}
            shortlists.append(Shortlist(site, query, sorted(indexes - query.ignored_passages)))
    return shortlists


class RerankerTrainer:
    def __init__(self, base_directory: Path, adapter_directory: Path | None = None) -> None:
        torch.manual_seed(0)
        self.tokenizer = AutoTokenizer.from_pretrained(base_directory).backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        network = AutoModelForSequenceClassification.from_pretrained(base_directory)
        self.network = get_peft_model(network, LoraConfig(**LORA_OPTIONS)).to(DEVICE).eval()
        if adapter_directory:
            set_peft_model_state_dict(self.network, load_file(adapter_directory / ADAPTER_FILE))

    def train(self, target_lists: Sequence[TargetList]) -> None:
        """Train for one epoch."""
        shuffled = random.Random(0).sample(target_lists, len(target_lists))
        batches = list(batched(shuffled, QUERIES_PER_BATCH, strict=False))
        self.network.train()
        run_training(self.network, batches, self.compute_loss, LEARNING_RATE)
        self.network.eval()

    def compute_loss(self, batch: Sequence[TargetList]) -> Any:
        """Return a listwise loss for the order, plus a pointwise loss for the scale."""
        logits = self.compute_logits([pair for shortlist, _ in batch for pair in shortlist.pairs])
        targets = logits.new_tensor([target for _, targets in batch for target in targets])
        lengths = [len(targets) for _, targets in batch]
        pad_lists = torch.nn.utils.rnn.pad_sequence
        logit_lists = pad_lists(logits.split(lengths), batch_first=True, padding_value=-1e4)
        target_lists = pad_lists(targets.split(lengths), batch_first=True)
        shares = target_lists / target_lists.sum(dim=1, keepdim=True).clamp(min=1)
        listwise_loss = -(shares * logit_lists.log_softmax(dim=1)).sum(dim=1).mean()
        return listwise_loss + 3 * binary_cross_entropy_with_logits(logits, targets)

    @disable_gradients
    def sort_shortlists(self, shortlists: Sequence[Shortlist]) -> list[Shortlist]:
        """Return `shortlists` with the passages of each in descending order of relevance."""
        pairs = [pair for shortlist in shortlists for pair in shortlist.pairs]
        scores = (
            score
            for batch in batched(pairs, INFERENCE_BATCH_SIZE, strict=False)
            for score in self.compute_logits(batch).tolist()
        )
        return [
            shortlist._replace(
                passage_indexes=sorted(shortlist.passage_indexes, key=lambda _: -next(scores))
            )
            for shortlist in shortlists
        ]

    def compute_logits(self, pairs: Sequence[tuple[str, str]]) -> Any:
        encodings = self.tokenizer.encode_batch_fast(list(pairs))
        token_ids = pad_rows(encoding.ids for encoding in encodings)
        type_ids = pad_rows(encoding.type_ids for encoding in encodings)
        with use_mixed_precision():
            output = self.network(
                input_ids=token_ids, attention_mask=token_ids != 0, token_type_ids=type_ids
            )
        return output.logits[:, 0].float()

    def save(self, directory: Path) -> None:
        save_adapter(self.network, directory)
