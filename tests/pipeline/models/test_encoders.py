import numpy as np
lazy from sentence_transformers import SentenceTransformer

from pipeline.models.catalog import EMBEDDER
from pipeline.models.download import download_model
from pipeline.progress import ignore_progress

TEXT = "Parking permits cost $40 a month and renew on 1 March."


def test_int8_embedder_matches_float_model(models):
    texts = [TEXT, "Hello.", "Staff may work from home on three days of each week. " * 5]
    expected = SentenceTransformer(str(download_model(EMBEDDER, ignore_progress))).encode(texts)
    assert np.all((models.embed(texts) * expected).sum(axis=1) > 0.98)


def test_span_margin_is_negative_only_without_answer(models):
    answered, unanswered = models.find_spans(
        [("How much is a parking permit?", TEXT), ("Who cleans the kitchen?", TEXT)]
    )
    assert TEXT[answered.start : answered.end].startswith("$40")
    assert answered.margin > 0 > unanswered.margin


def test_reranker_scores_answering_text_higher(models):
    question = "How much is a parking permit?"
    irrelevant_score, relevant_score = models.score_relevance(
        [(question, "Lunch is at noon."), (question, TEXT)]
    )
    assert relevant_score > 0 > irrelevant_score
