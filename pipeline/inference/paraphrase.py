"""Finds the questions that may reword a question, by embedding similarity.

An embedding puts "enable X" as close to "disable X" as to its own rewordings. Similarity is
therefore enough for counting questions, but only `AnswerVerifier` may decide what a reader gets.
"""

import re
from collections.abc import Sequence

import numpy as np

from pipeline.lang.en.questions import normalize_question
from pipeline.models.encoders import Vectors
from pipeline.models.loader import LightModels

MIN_CANDIDATE_COSINE = 0.4  # the questions have a related subject
MIN_REWORDING_COSINE = 0.65  # the questions are similar enough to justify a verification
MIN_DUPLICATE_COSINE = 0.75  # the questions are counted as one


def embed_questions(questions: Sequence[str], models: LightModels) -> Vectors:
    return models.embed([normalize_question(question) for question in questions])


def rank_similar_questions(vector: Vectors, vectors: Vectors, min_cosine: float) -> list[int]:
    """Return the rows of `vectors` that reach `min_cosine` with `vector`, most similar first."""
    cosines = vectors @ vector
    rows = np.flatnonzero(cosines >= min_cosine)
    return [int(row) for row in rows[np.argsort(-cosines[rows], kind="stable")]]


def extract_numbers(question: str) -> frozenset[str]:
    """Return the runs of digits in `question`, which an embedding hardly distinguishes."""
    return frozenset(re.findall(r"\d+", question))


def find_duplicate_question(
    question: str, vector: Vectors, candidates: Sequence[str], vectors: Vectors
) -> int | None:
    """Return the index of the candidate that `question` is counted with, or None."""
    numbers = extract_numbers(question)
    indexes = rank_similar_questions(vector, vectors, MIN_DUPLICATE_COSINE)
    return next((index for index in indexes if extract_numbers(candidates[index]) == numbers), None)
