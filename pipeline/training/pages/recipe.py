"""Chooses what the reranker and the verifier are trained on, from each other's outputs."""

import math
import random
from collections.abc import Iterator, Sequence

from pipeline.training.examples import DECISION_WEIGHT, SequenceExample, SiteExamples
from pipeline.training.lora import LoraTrainer
from pipeline.training.pages.reranker_trainer import Shortlist, TargetList

ENTRY_QUERY_RATIO = 0.3  # readers type few questions as well-formed as those of entries
HARD_NEGATIVE_COUNT = 5  # negatives are drawn from this many of the reranker's favourites
TYPED_NEGATIVE_COUNT = 2
DISTILLED_PASSAGE_COUNT = 6


def build_label_targets(shortlists: Sequence[Shortlist], seed: int) -> list[TargetList]:
    """Return the labels of all typed questions, and of a sample of the entries' questions."""
    return [
        (shortlist, list(map(float, shortlist.labels)))
        for shortlist in sample_shortlists(shortlists, random.Random(seed))
    ]


def build_distilled_targets(
    shortlists: Sequence[Shortlist], teacher: LoraTrainer
) -> list[TargetList]:
    """Return targets in which `teacher` judges the best passages of the sorted `shortlists`.

    A label names one page's answer, but another page often answers too.
    """
    comparisons = [
        SequenceExample(source, [shortlist.query.rejection_token_id])
        for shortlist in shortlists
        for source in shortlist.verifier_sources[:DISTILLED_PASSAGE_COUNT]
    ]
    log_odds = iter(teacher.compute_log_odds(comparisons, shortlists[0].site.yes_token_id))
    target_lists = []
    for shortlist in shortlists:
        targets = list(map(float, shortlist.labels))
        for index, label in enumerate(targets[:DISTILLED_PASSAGE_COUNT]):
            probability = 1 / (1 + math.exp(-next(log_odds)))
            targets[index] = (label + probability) / 2
        target_lists.append((shortlist, targets))
    return target_lists


def mix_tasks(
    sites: Sequence[SiteExamples], shortlists: Sequence[Shortlist], seed: int
) -> list[SequenceExample]:
    """Return one epoch of the verifier's tasks. `shortlists` must be sorted by the reranker."""
    generator = random.Random(seed)
    examples = [
        example
        for shortlist in sample_shortlists(shortlists, generator)
        for example in iter_verifications(shortlist, generator)
    ]
    for site in sites:
        examples += site.follow_ups + site.comparisons
        examples += generator.sample(site.verifications, len(site.verifications) // 2)
    return examples


def sample_shortlists(shortlists: Sequence[Shortlist], generator: random.Random) -> list[Shortlist]:
    return [
        shortlist
        for shortlist in shortlists
        if shortlist.passage_indexes
        and (shortlist.query.is_typed or generator.random() < ENTRY_QUERY_RATIO)
    ]


def iter_verifications(shortlist: Shortlist, generator: random.Random) -> Iterator[SequenceExample]:
    """Yield the passages that answer, and some of those that the reranker mistakes for answers."""
    site, query = shortlist.site, shortlist.query
    negatives = []
    for index, source in zip(shortlist.passage_indexes, shortlist.verifier_sources, strict=True):
        if index in query.answering_passages:
            yield SequenceExample(source, [site.yes_token_id], DECISION_WEIGHT)
        else:
            negatives.append(SequenceExample(source, [query.rejection_token_id], DECISION_WEIGHT))
    negatives = negatives[:HARD_NEGATIVE_COUNT]
    count = TYPED_NEGATIVE_COUNT if query.is_typed else 1
    # For a near miss the reranker's favourite is the passage that a reader would be given.
    if not query.answering_passages and negatives:
        yield negatives.pop(0)
        count -= 1
    yield from generator.sample(negatives, min(count, len(negatives)))
