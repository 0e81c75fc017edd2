"""Question clustering."""

from itertools import chain, product

import numpy as np
import pytest

from pipeline.inference.clustering import (
    MAX_EXACT_SEARCH_SIZE,
    cluster_questions,
    find_nearest_neighbours,
)
from pipeline.inference.paraphrase import embed_questions


@pytest.fixture
def cluster_texts(models):
    """Return a function that clusters questions and returns the texts in each cluster."""

    def build_clusters(questions):
        clusters = cluster_questions(questions, embed_questions(questions, models))
        assert sorted(chain.from_iterable(clusters)) == list(range(len(questions)))
        return [[questions[index] for index in cluster] for cluster in clusters]

    return build_clusters


def test_paraphrases_are_clustered_and_other_subjects_and_numbers_are_separated(cluster_texts):
    autosave = ["turn on autosave", "How do I enable autosave?", "how do i enable autosave"]
    others = ["Who signs off sick leave?", "What does error 41 mean?", "What does error 42 mean?"]
    clusters = cluster_texts([*autosave, *others])
    assert list(map(set, clusters)) == [set(autosave), *({question} for question in others)]
    assert clusters[0][0] == "How do I enable autosave?"
    assert cluster_texts([]) == []
    assert cluster_texts(["Why?"]) == [["Why?"]]


def test_many_paraphrases_of_one_question_form_one_cluster(cluster_texts):
    openings = ("How do I", "How can I", "Is there a way to", "I want to", "Steps to", "Can I")
    verbs = ("delete", "remove", "erase")
    objects = ("my note", "a note", "notes", "the notes")
    questions = [" ".join(phrases) for phrases in product(openings, verbs, objects)]
    assert len(cluster_texts(questions)) == 1


def test_approximate_search_finds_most_nearest_neighbours():
    pair_count = MAX_EXACT_SEARCH_SIZE
    vector_count = 2 * pair_count
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.normal(size=(pair_count, 64)), (2, 1))
    vectors += rng.normal(0, 0.3, (vector_count, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    neighbours, _ = find_nearest_neighbours(vectors.astype(np.float32), 1)

    expected = (np.arange(vector_count) + pair_count) % vector_count
    assert np.mean(neighbours[:, 0] == expected) > 0.95
