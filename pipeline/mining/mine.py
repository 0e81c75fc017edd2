"""The entry point of mining: turns a forum's threads into ranked FAQ entries and a report."""

import heapq
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np

from pipeline.faq import EntryCount, Faq, FaqSet
from pipeline.inference.answer_verifier import MIN_ANSWER_LOG_ODDS, get_answer_verifier
from pipeline.inference.classifiers import predict_domain
from pipeline.inference.question_generator import get_question_generator, has_unsourced_entity
from pipeline.lang.en.discourse import TIME_SENSITIVE_PATTERN
from pipeline.lang.en.numbers import NUMBER_MENTION_PATTERN
from pipeline.lang.en.questions import classify_kind_by_opening, lowercase_common_nouns
from pipeline.lang.en.tokens import compile_phrase_pattern
from pipeline.mining.answer_extraction import (
    extract_reply_excerpt,
    format_answer_text,
    score_readability,
)
from pipeline.mining.clustering import ThreadCluster, cluster_threads
from pipeline.mining.preprocessing import PreprocessedForum, QaPair, preprocess_forum
from pipeline.mining.question_extraction import is_self_contained_question
from pipeline.mining.report import build_maintainer_report
from pipeline.mining.thread_selection import (
    apply_percentile_filter,
    compute_thread_features,
    score_threads,
)
from pipeline.mining.types import MaintainerReport, MiningResult, Thread
from pipeline.models.encoders import Embedder
from pipeline.models.loader import EmbedFunction, Models
from pipeline.models.prompts import PassagePrompt, VerificationPrompt
from pipeline.passage import Passage
from pipeline.progress import ProgressCallback, ignore_progress

# Maps a thread id to whether the team included the thread in the FAQ.
type Decisions = Mapping[str, bool]

DEFAULT_COUNT_RANGE = (10, 50)
MIN_CLUSTER_PRIORITY = 0.5
MAX_CANDIDATE_THREADS = 3  # per cluster
MIN_READABILITY = 0.5
MIN_ENTRY_SCORE = 0.35
MIN_REPLY_LOG_ODDS = MIN_ANSWER_LOG_ODDS  # the threshold on the verdict for a reply
GENERATED_QUESTION_WEIGHT = 0.8  # relative to a question written by the asker
MIN_GENERATED_QUESTION_COSINE = 0.4  # between a generated question and the post
DUPLICATE_QUESTION_COSINE = 0.75
DUPLICATE_ANSWER_COSINE = 0.65
LOGISTICS_TAG = compile_phrase_pattern(
    r"logistics?|announcements?|events?|social|random|off-?topic"
)


@dataclass(frozen=True)
class MinedEntry:
    cluster: ThreadCluster
    pair: QaPair  # the pair that `answer` comes from
    question: str
    answer: Passage
    quality: float

    @property
    def score(self) -> float:
        return self.cluster.priority * self.quality


def mine_threads(
    threads: Iterable[Thread],
    title: str,
    models: Models,
    count: EntryCount = None,
    *,
    decisions: Decisions = MappingProxyType({}),
    progress: ProgressCallback = ignore_progress,
) -> MiningResult:
    """Build the FAQ and the maintainer report for `threads`.

    A thread that `decisions` includes bypasses selection. A thread that it excludes is omitted
    together with its paraphrases.
    """
    forum = preprocess_forum(threads, title, progress)
    if not forum.pairs:
        empty_report = MaintainerReport(forum.thread_count, 0, 0, (), (), (), (), (), (), (), 0)
        return MiningResult(
            FaqSet(forum.document, (), tuple(iter_shortfall_warnings(forum, 0, count))),
            {},
            empty_report,
        )
    features = compute_thread_features(forum.pairs, models, progress)
    thread_ids = [pair.thread.id for pair in forum.pairs]
    decisions_by_row = {
        row: decisions[thread_id]
        for row, thread_id in enumerate(thread_ids)
        if thread_id in decisions
    }
    scores = score_threads(features, models.linear["selection"], decisions_by_row)
    clusters = cluster_threads(
        forum.pairs, features, scores.probabilities, decisions_by_row, models
    )

    passed = apply_percentile_filter(forum.pairs, features.signals)
    passing_pairs = {pair for pair, passes in zip(forum.pairs, passed, strict=True) if passes}
    eligible_clusters = [
        cluster for cluster in clusters if is_eligible_cluster(cluster, passing_pairs, decisions)
    ]
    target_count = (
        len(eligible_clusters) if count == "all" else count or compute_default_count(len(clusters))
    )
    ranked_entries = iter_best_entries(eligible_clusters, decisions, models)
    entries = take_unique_entries(
        ranked_entries, min(target_count, len(eligible_clusters)), models.embed, progress
    )
    faqs = build_mined_faqs(entries, models)

    faq_by_cluster = {entry.cluster: faq for entry, faq in zip(entries, faqs, strict=True)}
    return MiningResult(
        FaqSet(
            forum.document, tuple(faqs), tuple(iter_shortfall_warnings(forum, len(faqs), count))
        ),
        {rank: list_thread_ids(entry) for rank, entry in enumerate(entries, 1)},
        build_maintainer_report(forum, clusters, faq_by_cluster, features, scores),
    )


def is_eligible_cluster(
    cluster: ThreadCluster, passing_pairs: set[QaPair], decisions: Decisions
) -> bool:
    cluster_decisions = [
        decisions[pair.thread.id] for pair in cluster.pairs if pair.thread.id in decisions
    ]
    if cluster_decisions:
        return any(cluster_decisions)
    # A repeated question bypasses the percentile filter, which ignores repetition.
    has_engagement = len(cluster.pairs) > 1 or cluster.pairs[0] in passing_pairs
    return (
        has_engagement
        and cluster.priority >= MIN_CLUSTER_PRIORITY
        and is_long_lived(cluster.pairs[0])
    )


def is_long_lived(pair: QaPair) -> bool:
    """Return whether `pair` is neither tagged as logistics nor tied to a date."""
    tags = pair.thread.tags
    is_logistics = bool(tags) and not pair.is_note and all(map(LOGISTICS_TAG.fullmatch, tags))
    return not is_logistics and not TIME_SENSITIVE_PATTERN.search(pair.question)


def compute_default_count(question_count: int) -> int:
    return min(max(math.isqrt(question_count), DEFAULT_COUNT_RANGE[0]), DEFAULT_COUNT_RANGE[1])


def iter_best_entries(
    clusters: Sequence[ThreadCluster], decisions: Mapping[str, bool], models: Models
) -> Iterator[MinedEntry]:
    """Yield entries in descending order of score.

    Building an entry runs the models, so it is deferred until the cluster's maximum possible score
    is the highest in the queue. The verifier, which costs most, runs only on an entry whose turn
    has come. If it rejects the reply, the cluster's next thread is tried.
    """

    def compute_max_score(cluster: ThreadCluster) -> float:
        return cluster.priority * (
            1
            if any(pair.is_self_contained for pair in cluster.pairs)
            else GENERATED_QUESTION_WEIGHT
        )

    queue: list[tuple[float, int, ThreadCluster | MinedEntry]]
    queue = sorted(
        (-compute_max_score(cluster), index, cluster) for index, cluster in enumerate(clusters)
    )
    candidates = [iter_cluster_entries(cluster, decisions, models) for cluster in clusters]
    while queue:
        _, index, item = heapq.heappop(queue)
        if isinstance(item, MinedEntry) and (
            decisions.get(item.pair.thread.id) or is_answered_by_reply(item, models)
        ):
            yield item
        elif entry := next(candidates[index], None):
            heapq.heappush(queue, (-entry.score, index, entry))


def is_answered_by_reply(entry: MinedEntry, models: Models) -> bool:
    """Return whether the reply answers the question, which may come from another thread."""
    sentences = tuple(sentence.text for sentence in entry.answer.sentences)
    prompt = VerificationPrompt(entry.question, entry.pair.question, sentences)
    return get_answer_verifier(models).verify([prompt])[0].log_odds >= MIN_REPLY_LOG_ODDS


def iter_cluster_entries(
    cluster: ThreadCluster, decisions: Mapping[str, bool], models: Models
) -> Iterator[MinedEntry]:
    """Yield an unverified entry for each thread of `cluster` that has a publishable answer.

    Threads that the team included are tried first, then threads with a self-contained question.
    """
    self_contained_question = next(
        (pair.question for pair in cluster.pairs if pair.is_self_contained), ""
    )
    candidates = [(pair, pair.answer) for pair in cluster.pairs if pair.answer]
    candidates.sort(
        key=lambda candidate: (
            not decisions.get(candidate[0].thread.id),
            not candidate[0].is_self_contained,
        )
    )
    for pair, reply in candidates[:MAX_CANDIDATE_THREADS]:
        is_included = decisions.get(pair.thread.id, False)
        question = pair.question if pair.is_self_contained else self_contained_question
        answer = extract_reply_excerpt(question or pair.question, reply, models)
        if score_readability(question, answer, reply) < MIN_READABILITY and not is_included:
            continue
        if not (question := question or generate_thread_question(pair, answer, models)):
            continue
        relevance = models.score_relevance([(question, answer.text[:1000])])[0]
        relevance_weight = 0.5 + 0.5 / (1 + math.exp(-(relevance + 4) / 3))
        quality = (
            score_readability(question, answer, reply)
            * relevance_weight
            * (1 if self_contained_question else GENERATED_QUESTION_WEIGHT)
        )
        entry = MinedEntry(cluster, pair, question, answer, quality)
        if is_included or entry.score >= MIN_ENTRY_SCORE:
            yield entry


def generate_thread_question(pair: QaPair, answer: Passage, models: Models) -> str:
    """Generate a question for `answer`, when the thread has no self-contained question.

    Return "" if no generated question is similar enough to the post.
    """
    heading = pair.thread.title if pair.is_note else pair.question
    prompt = PassagePrompt(heading, tuple(sentence.text for sentence in answer.sentences))
    source = f"{pair.thread.title} {pair.thread.opening.text} {answer.text}"
    generator = get_question_generator(models)
    yes_no_question = ""
    for kind in ("general", "specific") if pair.is_note else ("", "general"):
        (generated,) = generator.generate_questions([(prompt, kind)])
        question = lowercase_common_nouns(generated.question, source)
        if not is_self_contained_question(question) or has_unsourced_entity(question, source):
            continue
        post_vector, vector = models.embed([pair.question, question])
        if vector @ post_vector < MIN_GENERATED_QUESTION_COSINE:
            continue
        # A yes/no question is the fallback, because the reply does not state a yes or a no for it.
        if classify_kind_by_opening(question) != "yes_no":
            return question
        yes_no_question = question
    return yes_no_question


def take_unique_entries(
    entries: Iterable[MinedEntry],
    target_count: int,
    embed: EmbedFunction,
    progress: ProgressCallback,
) -> list[MinedEntry]:
    """Return the first `target_count` distinct entries, sorted by score.

    The threads of a duplicate are merged into the earlier entry. This catches questions that are
    worded too differently to be clustered but have the same answer.
    """
    unique_entries: list[MinedEntry] = []
    vectors = np.zeros((1, 2, Embedder.DIMENSIONS), np.float32)
    for entry in entries:
        entry_vectors = embed([entry.question, entry.answer.text[:400]])
        cosines = np.einsum("nkd,kd->nk", vectors[: len(unique_entries)], entry_vectors)
        similar_indices = np.flatnonzero(cosines[:, 0] >= DUPLICATE_QUESTION_COSINE)
        duplicate_index = next(
            (
                index
                for index in similar_indices
                if has_same_answer(unique_entries[index], entry, cosines[index, 1])
            ),
            None,
        )
        if duplicate_index is not None:
            cluster = unique_entries[duplicate_index].cluster
            merged_cluster = replace(cluster, pairs=[*cluster.pairs, *entry.cluster.pairs])
            unique_entries[duplicate_index] = replace(
                unique_entries[duplicate_index], cluster=merged_cluster
            )
            continue
        if len(unique_entries) == len(vectors):
            vectors = np.concatenate([vectors, vectors])
        vectors[len(unique_entries)] = entry_vectors
        unique_entries.append(entry)
        progress("Choosing answers", len(unique_entries), target_count)
        if len(unique_entries) == target_count:
            break
    return sorted(unique_entries, key=lambda entry: -entry.score)


def has_same_answer(first: MinedEntry, second: MinedEntry, answer_cosine: float) -> bool:
    """Return whether two entries with similar questions give the same answer.

    Return False if each question has a name, or each answer a number, that the other lacks.
    """
    names = [set(re.findall(r"(?<= )\w*[A-Z\d]\w+", entry.question)) for entry in (first, second)]
    numbers = [
        set(NUMBER_MENTION_PATTERN.findall(entry.answer.text.lower())) for entry in (first, second)
    ]
    if any(
        first_values - second_values and second_values - first_values
        for first_values, second_values in (names, numbers)
    ):
        return False
    return answer_cosine >= DUPLICATE_ANSWER_COSINE or len(numbers[0] & numbers[1]) > 1


def build_mined_faqs(entries: Sequence[MinedEntry], models: Models) -> list[Faq]:
    if not entries:
        return []
    texts = [entry.answer.text for entry in entries]
    spans = models.find_spans(
        [(entry.question, text) for entry, text in zip(entries, texts, strict=True)]
    )
    vectors = models.embed([f"{entry.question} {entry.answer.text[:300]}" for entry in entries])
    faqs = []
    for rank, (entry, span) in enumerate(zip(entries, spans, strict=True), 1):
        answer = format_answer_text(entry.answer)
        faq = Faq(
            rank=rank,
            question=entry.question,
            answer=answer,
            answer_phrase=" ".join(answer[span.start : span.end].split()),
            score=round(entry.score, 3),
            domain=predict_domain(vectors.mean(axis=0), models),
            kind=models.classify_kind(entry.question),
            parent=None,
            origin="forum",
            citations=entry.answer.citations,
            topic=entry.cluster.topic,
            frequency=len(entry.cluster.pairs),
            answer_markdown=entry.answer.markdown if answer == entry.answer.text else "",
        )
        faqs.append(faq)
    return faqs


def list_thread_ids(entry: MinedEntry) -> tuple[str, ...]:
    return tuple(dict.fromkeys(pair.thread.id for pair in (entry.pair, *entry.cluster.pairs)))


def iter_shortfall_warnings(
    forum: PreprocessedForum, entry_count: int, count: EntryCount
) -> Iterator[str]:
    if not forum.thread_count:
        yield "Nothing found: there are no public threads to read."
    elif not entry_count:
        yield "Nothing found: no thread has a lasting question with an answer fit to publish."
    elif isinstance(count, int) and entry_count < count:
        noun = "entry" if entry_count == 1 else "entries"
        yield f"Found only {entry_count} good {noun} of {count} asked for."
