"""Baseline from the FAQ classifier paper: context-free features, and Naive Bayes or an SVM.

Counts of function words approximate the features that the paper gets from a syntactic parser. The
paper's named entity count is omitted, because the questions are lowercased.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectKBest, chi2, mutual_info_classif
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from pipeline.inference.classifiers import strip_case_and_punctuation
from pipeline.training.components.classifiers import FaqClassifierRow

WH_WORDS = ("what", "who", "when", "where", "which", "why", "how")
AUXILIARY = (
    "am|are|can|could|did|do|does|has|have|is|may|must|shall|should|was|were|will|would"
    "|aren|didn|doesn|don|isn|wasn|wouldn"
)
DETERMINER = "a|an|the|this|that|these|those|any|some|my|your|his|her|our|their"
PREPOSITION = "about|after|at|before|by|during|for|from|in|into|of|on|to|under|with|without"
PRONOUNS = ("i|me|my", "you|your|u", "we|us|our", "he|she|him|her|his", "it", "they|them|their")
CLOSED_CLASS = "|".join((*WH_WORDS, AUXILIARY, DETERMINER, PREPOSITION, *PRONOUNS))
CHAT_VOCABULARY_SIZE = 30
LEARNERS = {
    "Naive Bayes": BernoulliNB(fit_prior=False),
    "SVM": LinearSVC(class_weight="balanced"),
}


def train_classifier(
    learner: Any, rows: Sequence[FaqClassifierRow]
) -> Callable[[Sequence[str]], Any]:
    """Fit `learner` on `rows`, and return its prediction function.

    Cross-validation chooses the feature count and the selector (chi-squared or information gain).
    """
    chat_vocabulary = build_chat_vocabulary(rows)

    def build_feature_matrix(questions: Sequence[str]) -> Any:
        return np.array(
            [
                [
                    *extract_syntax_features(question).values(),
                    bool(chat_vocabulary & set(strip_case_and_punctuation(question).split())),
                ]
                for question in questions
            ]
        )

    information_gain = partial(mutual_info_classif, discrete_features=True)
    search = GridSearchCV(
        Pipeline([("select", SelectKBest()), ("learn", learner)]),
        {"select__score_func": [chi2, information_gain], "select__k": [5, 10, "all"]},
        scoring="balanced_accuracy",
        cv=StratifiedGroupKFold(4),
    )
    features = build_feature_matrix([row.question for row in rows])
    labels = [row.faq for row in rows]
    search.fit(features, labels, groups=[row.document for row in rows])
    return lambda questions: search.predict(build_feature_matrix(questions))


def build_chat_vocabulary(rows: Sequence[FaqClassifierRow]) -> set[str]:
    """Return the paper's non-FAQ bag of words: the words with the highest chat-to-FAQ ratio."""
    counts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    for row in rows:
        counts[row.faq].update(set(strip_case_and_punctuation(row.question).split()))
    chat_ratios = {word: count / (counts[True][word] + 5) for word, count in counts[False].items()}
    return set(
        sorted(chat_ratios, key=lambda word: (-chat_ratios[word], word))[:CHAT_VOCABULARY_SIZE]
    )


def extract_syntax_features(question: str) -> dict[str, int]:
    text = strip_case_and_punctuation(question)

    def count_matches(pattern: str) -> int:
        return len(re.findall(rf"\b(?:{pattern})\b", text))

    return {
        "tokens": min(len(text.split()), 20) // 5,
        "noun_phrases": min(count_matches("|".join((DETERMINER, *PRONOUNS))), 4),
        "prepositional_phrases": min(count_matches(PREPOSITION), 4),
        **{word: min(count_matches(word), 1) for word in WH_WORDS},
        "determiner": min(count_matches(DETERMINER), 1),
        "how_much": min(count_matches("how (?:far|long|many|much|often|old|soon)"), 1),
        "yes_no": count_matches(f"^(?:{AUXILIARY})"),
        **{pronoun.partition("|")[0]: min(count_matches(pronoun), 1) for pronoun in PRONOUNS},
        "ends_in_noun": 1 - count_matches(f"(?:{CLOSED_CLASS})$"),
    }
