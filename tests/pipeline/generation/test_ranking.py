from pipeline.generation.ranking import compute_keyword_score

TEXT = "Beacon is a ticketing tool that keeps closed tickets for 90 days."


def test_keyword_score_loses_one_point_per_200_characters():
    assert compute_keyword_score("What is Beacon? A ticketing tool.", TEXT) == 3
    assert compute_keyword_score("What is Beacon? A ticketing tool." + " la" * 140, TEXT) == 1
    assert compute_keyword_score("la " * 140, TEXT) == 0
