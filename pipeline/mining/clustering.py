"""Groups threads that ask the same question, and assigns a topic to each group."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
lazy from sklearn.cluster import KMeans

from pipeline.faq import OTHER_TOPIC
from pipeline.inference.clustering import cluster_questions
from pipeline.lang.en.tokens import extract_keywords
from pipeline.mining.preprocessing import QaPair
from pipeline.mining.thread_selection import FloatArray, ThreadFeatures
from pipeline.models.encoders import Vectors
from pipeline.models.loader import EmbedFunction, LightModels

MIN_TOPICS, MAX_TOPICS = 6, 12
MIN_TAGS = 3
MIN_TOPIC_COSINE = 0.3  # between a question and a topic's centroid, unless the thread has its tag
MAX_NAME_CANDIDATES = 20
SAMPLE_SIZE = 5_000  # the maximum number of questions used to fit and name topics
MIN_FAQ_PROBABILITY = 0.5  # below this, the FAQ classifier treats a question as conversation
# From this selection probability, a thread is kept even if the FAQ classifier rejects its question.
OVERRIDING_SELECTION_PROBABILITY = 0.75
SAME_QUESTION_COSINE = 0.8  # at or above this, two questions stay together whatever their answers
MIN_COMBINED_COSINE = 1.3  # the sum of the question cosine and the answer cosine
ANSWER_PREFIX_LENGTH = 300  # characters
SHRINKAGE_QUESTION_COUNT = 20  # with this many questions, half of the mean vector is subtracted


@dataclass(frozen=True, eq=False)
class ThreadCluster:
    """The threads that ask one question, in descending order of selection probability."""

    pairs: Sequence[QaPair]
    topic: str
    probability: float  # the probability that an editor would include the first thread

    @property
    def is_answered(self) -> bool:
        return any(pair.is_answered for pair in self.pairs)

    @property
    def priority(self) -> float:
        """The selection probability after its odds are multiplied by the number of threads."""
        odds = self.probability * len(self.pairs)
        return odds / (odds + 1 - self.probability)


def cluster_threads(
    pairs: Sequence[QaPair],
    features: ThreadFeatures,
    probabilities: FloatArray,
    decisions_by_row: Mapping[int, bool],
    models: LightModels,
) -> list[ThreadCluster]:
    """Discard the pairs that are only conversation, and cluster the rest by question."""
    probabilities = probabilities.copy()
    probabilities[[row for row, is_included in decisions_by_row.items() if is_included]] = 1
    is_note = np.array([pair.is_note for pair in pairs])
    rows = np.flatnonzero(
        is_note
        | (features.faq_probabilities >= MIN_FAQ_PROBABILITY)
        | (probabilities >= OVERRIDING_SELECTION_PROBABILITY)
    )
    if not len(rows):
        return []
    question_pairs = [pairs[row] for row in rows.tolist()]
    vectors, probabilities = center_vectors(features.vectors[rows]), probabilities[rows]
    topics = assign_topics(question_pairs, vectors, models.embed)
    groups = cluster_questions([pair.question for pair in question_pairs], vectors)
    groups = [
        subgroup
        for group in groups
        for subgroup in split_by_answer(group, question_pairs, vectors, models)
    ]
    ranked_groups = (sorted(group, key=lambda index: -probabilities[index]) for group in groups)
    return [
        ThreadCluster(
            [question_pairs[index] for index in group],
            topics[group[0]],
            float(probabilities[group[0]]),
        )
        for group in ranked_groups
    ]


def split_by_answer(
    group: Sequence[int], pairs: Sequence[QaPair], vectors: Vectors, models: LightModels
) -> list[list[int]]:
    """Split off the members of `group` that differ from the first in both question and answer."""
    answers = {
        index: answer.text[:ANSWER_PREFIX_LENGTH]
        for index in group
        if (answer := pairs[index].answer)
    }
    lead_index, *other_indices = answers or group
    cosines = {
        index: float(vectors[index] @ vectors[lead_index])
        for index in other_indices
        if index in answers
    }
    distant_indices = [index for index, cosine in cosines.items() if cosine < SAME_QUESTION_COSINE]
    if not distant_indices:
        return [list(group)]
    lead_vector, *answer_vectors = models.embed(
        [answers[index] for index in (lead_index, *distant_indices)]
    )
    indexed_vectors = zip(distant_indices, answer_vectors, strict=True)
    split_indices = {
        index
        for index, answer in indexed_vectors
        if cosines[index] + answer @ lead_vector < MIN_COMBINED_COSINE
    }
    return [
        [index for index in group if index not in split_indices],
        *([index] for index in sorted(split_indices)),
    ]


def center_vectors(vectors: Vectors) -> Vectors:
    """Subtract the forum's mean vector and normalize. The mean makes all questions look similar."""
    centered = vectors - vectors.mean(axis=0) * (
        len(vectors) / (len(vectors) + SHRINKAGE_QUESTION_COUNT)
    )
    centered /= np.linalg.norm(centered, axis=1, keepdims=True)
    return np.asarray(centered, np.float32)


def assign_topics(pairs: Sequence[QaPair], vectors: Vectors, embed: EmbedFunction) -> list[str]:
    """Return a topic for each pair, from the forum's tags if enough exist, or else by k-means."""
    topic_count = min(MAX_TOPICS, max(MIN_TOPICS, math.isqrt(len(pairs))))
    tags = select_main_tags(pairs, topic_count)
    tagged_count = sum(not set(tags).isdisjoint(pair.thread.tags) for pair in pairs)
    if tagged_count > len(pairs) / 3 and (len(tags) >= MIN_TAGS or len(pairs) < 4 * topic_count):
        return assign_topics_by_tag(pairs, vectors, tags)
    return assign_topics_by_cluster(pairs, vectors, min(topic_count, len(pairs) // 4), embed)


def select_main_tags(pairs: Sequence[QaPair], max_count: int) -> list[str]:
    """Greedily select up to `max_count` tags that cover the most threads."""
    tags: list[str] = []
    uncovered = [pair.thread.tags for pair in pairs if pair.thread.tags]
    while uncovered and len(tags) < max_count:
        tag = Counter(tag for thread_tags in uncovered for tag in thread_tags).most_common(1)[0][0]
        tags.append(tag)
        uncovered = [thread_tags for thread_tags in uncovered if tag not in thread_tags]
    return tags


def assign_topics_by_tag(
    pairs: Sequence[QaPair], vectors: Vectors, tags: Sequence[str]
) -> list[str]:
    has_tag = np.array([[tag in pair.thread.tags for tag in tags] for pair in pairs])
    centroids = has_tag.T.astype(np.float32) @ vectors
    similarities = (
        vectors @ (centroids / np.linalg.norm(centroids, axis=1, keepdims=True)).T + 2 * has_tag
    )
    capitalizations = collect_capitalizations(pairs)
    names = [
        format_topic_name(re.split(r"[-_ ]+", tag.lstrip("#")), capitalizations) for tag in tags
    ]
    return [
        names[row.argmax()] if row.max() >= MIN_TOPIC_COSINE else OTHER_TOPIC
        for row in similarities
    ]


def assign_topics_by_cluster(
    pairs: Sequence[QaPair], vectors: Vectors, cluster_count: int, embed: EmbedFunction
) -> list[str]:
    step = math.ceil(len(pairs) / SAMPLE_SIZE)
    cluster_count = min(cluster_count, len(np.unique(vectors[::step], axis=0)))
    if cluster_count < 2:
        return [OTHER_TOPIC] * len(pairs)
    model = KMeans(cluster_count, n_init=3, random_state=0).fit(vectors[::step])
    clusters = model.predict(vectors)
    counts_by_cluster = [Counter[str]() for _ in range(cluster_count)]
    for pair, cluster in zip(pairs[::step], clusters[::step], strict=True):
        counts_by_cluster[cluster].update(
            sorted(filter(str.isalpha, extract_keywords(pair.question)))
        )
    total_counts = sum(counts_by_cluster, Counter[str]())
    capitalizations = collect_capitalizations(pairs)
    # A word that is common to the whole forum does not distinguish a topic.
    forum_wide_words = [
        word for word, count in total_counts.items() if count > len(pairs[::step]) / 3
    ]
    for word_counts, word in product(counts_by_cluster, forum_wide_words):
        del word_counts[word], word_counts[f"{word}s"]
    names = [
        format_topic_name(
            select_topic_words(word_counts, total_counts, centroid, embed), capitalizations
        )
        for word_counts, centroid in zip(counts_by_cluster, model.cluster_centers_, strict=True)
    ]
    centroids = model.cluster_centers_ / np.linalg.norm(model.cluster_centers_, axis=1)[:, None]
    similarities = (vectors @ centroids.T)[np.arange(len(pairs)), clusters]
    assignments = zip(clusters, similarities, strict=True)
    return [
        names[cluster] if similarity >= MIN_TOPIC_COSINE else OTHER_TOPIC
        for cluster, similarity in assignments
    ]


def select_topic_words(
    cluster_counts: Counter[str],
    total_counts: Counter[str],
    centroid: Vectors,
    embed: EmbedFunction,
) -> list[str]:
    """Return the words of a topic name: specific to the cluster, and closest to `centroid`."""
    specificities = Counter(
        {
            word: count * count / total_counts[word]
            for word, count in cluster_counts.items()
            if count > 1
        }
    )
    words = [word for word, _ in specificities.most_common(MAX_NAME_CANDIDATES)]
    if not words:
        return []
    scores = embed(words) @ centroid * np.sqrt([specificities[word] for word in words])
    best_word, *other_words = (
        words[index]
        for index in np.argsort(-scores)
        if scores.max() - scores[index] <= 0.3 * abs(scores.max())
    )
    distinct_words = [word for word in other_words if word[:4] != best_word[:4]]
    return [best_word, "and", distinct_words[0]] if distinct_words else [best_word]


def collect_capitalizations(pairs: Sequence[QaPair]) -> dict[str, str]:
    """Return the words that the forum usually capitalizes, such as {"vpn": "VPN"}."""
    counts = Counter(
        word for pair in pairs[:SAMPLE_SIZE] for word in re.findall(r"(?<= )\w+", pair.question)
    )
    return {word.lower(): word for word, count in counts.items() if count > counts[word.lower()]}


def format_topic_name(words: Sequence[str], capitalizations: dict[str, str]) -> str:
    text = " ".join(capitalizations.get(word, word) for word in words).strip()
    return text[:1].upper() + text[1:] or OTHER_TOPIC
