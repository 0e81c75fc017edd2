"""Clusters paraphrased questions by average linkage over approximate nearest neighbours."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.inference.paraphrase import extract_numbers
from pipeline.lang.en.questions import normalize_question
from pipeline.models.encoders import Vectors

type Indices = NDArray[np.intp]

MAX_EXACT_SEARCH_SIZE = 2_000  # up to this many vectors, every pair is compared
PROBED_CELL_COUNT = 4  # k-means cells searched per vector
SEARCH_BATCH_SIZE = 512

NEIGHBOUR_COUNT = 5
# Several rounds are needed, because a large cluster's members may be each other's only neighbours.
MAX_MERGE_ROUNDS = 3
MIN_LINKAGE = 0.6  # the mean cosine between the members of two clusters


@dataclass(eq=False)
class QuestionCluster:
    members: list[int]
    centroid: Vectors
    numbers: frozenset[str]  # questions with different numbers are never merged
    merged_into: QuestionCluster | None = None

    def find_root(self) -> QuestionCluster:
        cluster = self
        while cluster.merged_into:
            cluster = cluster.merged_into
        return cluster


def cluster_questions(questions: Sequence[str], vectors: Vectors) -> list[list[int]]:
    """Partition the indices of `questions` into clusters, each sorted most central first.

    A cluster can contain a near miss, so one member's answer need not answer another member.
    """
    texts = [normalize_question(question) for question in questions]
    indices_by_text = dict[str, list[int]]()
    for index, text in enumerate(texts):
        indices_by_text.setdefault(text, []).append(index)
    clusters = [
        QuestionCluster([indices[0]], vectors[indices[0]], extract_numbers(text))
        for text, indices in indices_by_text.items()
    ]
    for _ in range(MAX_MERGE_ROUNDS):
        previous_count = len(clusters)
        clusters = merge_neighbouring_clusters(clusters)
        if len(clusters) == previous_count:
            break
    expanded_clusters = (
        [
            question_index
            for member in cluster.members
            for question_index in indices_by_text[texts[member]]
        ]
        for cluster in clusters
    )
    return [
        sort_by_centrality(members, vectors) for members in sorted(map(sorted, expanded_clusters))
    ]


def merge_neighbouring_clusters(clusters: list[QuestionCluster]) -> list[QuestionCluster]:
    """Run one round of merging, closest pairs first, and return the remaining clusters.

    A pair is queued again if its linkage has fallen because one of its clusters has grown.
    """
    if len(clusters) < 2:
        return clusters
    neighbours, similarities = find_nearest_neighbours(
        np.array([cluster.centroid for cluster in clusters]), NEIGHBOUR_COUNT
    )
    linkage_by_pair = {
        (min(first, second), max(first, second)): float(similarities[first, rank])
        for first, rank in np.argwhere(similarities >= MIN_LINKAGE).tolist()
        for second in [int(neighbours[first, rank])]
    }
    queue = sorted(
        (-linkage, first, second) for (first, second), linkage in linkage_by_pair.items()
    )
    while queue:
        queued_priority, first_index, second_index = heapq.heappop(queue)
        first, second = clusters[first_index].find_root(), clusters[second_index].find_root()
        if first is second or first.numbers != second.numbers:
            continue
        linkage = float(first.centroid @ second.centroid)
        if linkage < MIN_LINKAGE:
            continue
        if linkage < -queued_priority - 0.01:
            heapq.heappush(queue, (-linkage, first_index, second_index))
        else:
            merge_clusters(first, second)
    return [cluster for cluster in clusters if not cluster.merged_into]


def merge_clusters(first: QuestionCluster, second: QuestionCluster) -> None:
    smaller, larger = sorted((first, second), key=lambda cluster: len(cluster.members))
    smaller_fraction = len(smaller.members) / (len(smaller.members) + len(larger.members))
    larger.centroid = larger.centroid + smaller_fraction * (smaller.centroid - larger.centroid)
    larger.members += smaller.members
    smaller.merged_into = larger


def sort_by_centrality(members: list[int], vectors: Vectors) -> list[int]:
    centrality = vectors[members] @ vectors[members].mean(axis=0)
    # Rounding makes ties resolve to the earlier question on every CPU.
    return [members[index] for index in np.argsort(-centrality.round(4), kind="stable")]


def find_nearest_neighbours(vectors: Vectors, neighbour_count: int) -> tuple[Indices, Vectors]:
    """Return the indices and dot products of each vector's approximate nearest neighbours.

    An unfilled slot has the dot product -1.
    """
    neighbours = np.zeros((len(vectors), neighbour_count), np.intp)
    products = np.full((len(vectors), neighbour_count), -1, np.float32)
    for query_indices, cell_indices in iter_search_blocks(vectors):
        block_products = vectors[query_indices] @ vectors[cell_indices].T
        block_products[query_indices[:, None] == cell_indices] = -1
        merged_products = np.hstack([products[query_indices], block_products])
        merged_indices = np.hstack(
            [neighbours[query_indices], np.broadcast_to(cell_indices, block_products.shape)]
        )
        partitioned = np.argpartition(-merged_products, neighbour_count - 1, axis=1)
        top_columns = partitioned[:, :neighbour_count]
        products[query_indices] = np.take_along_axis(merged_products, top_columns, axis=1)
        neighbours[query_indices] = np.take_along_axis(merged_indices, top_columns, axis=1)
    return neighbours, products


def iter_search_blocks(vectors: Vectors) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches of query indices, each with the indices in a cell that those queries probe."""
    cells = assign_cells(vectors)
    for cell in np.unique(cells[:, 0]):
        cell_indices = np.flatnonzero(cells[:, 0] == cell)
        query_indices = np.flatnonzero((cells == cell).any(axis=1))
        for query_start in range(0, len(query_indices), SEARCH_BATCH_SIZE):
            for cell_start in range(0, len(cell_indices), MAX_EXACT_SEARCH_SIZE):
                yield (
                    query_indices[query_start : query_start + SEARCH_BATCH_SIZE],
                    cell_indices[cell_start : cell_start + MAX_EXACT_SEARCH_SIZE],
                )


def assign_cells(vectors: Vectors) -> Indices:
    """Return each vector's nearest cells, closest first, using k-means on a sample."""
    if len(vectors) <= MAX_EXACT_SEARCH_SIZE:
        return np.zeros((len(vectors), 1), np.intp)
    cell_count = math.isqrt(len(vectors))
    sample = np.random.default_rng(0).permutation(len(vectors))[: 30 * cell_count]
    # k-means is implemented here because scikit-learn takes a second to import.
    points, centroids = vectors[sample], vectors[sample[:cell_count]]
    for _ in range(5):
        sums = centroids.copy()
        np.add.at(sums, (points @ centroids.T).argmax(axis=1), points)
        centroids = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    batches = (
        vectors[start : start + SEARCH_BATCH_SIZE]
        for start in range(0, len(vectors), SEARCH_BATCH_SIZE)
    )
    return np.vstack(
        [
            np.argsort(-batch @ centroids.T, axis=1)[:, :PROBED_CELL_COUNT].copy()
            for batch in batches
        ]
    )
