import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from pipeline.models.catalog import WEIGHTS_DIRECTORY
from pipeline.models.encoders import Embedder
from pipeline.models.linear import load_linear_models
from pipeline.training import context
from pipeline.training.components import classifiers, load_component
from pipeline.training.train import split_rows

ITEMS = ["badge", "desk", "laptop", "locker", "parking space", "phone", "screen", "uniform"]
TEAMS = ["design", "finance", "legal", "sales", "support"]
PASSAGE_ROW = {"document": "a", "sentences": ["Permits cost $40."]}


def build_kind_rows(kind):
    return [
        {"document": item, "question": f"Why does {team} {verb} a {item}?", "kind": kind}
        for item in ITEMS
        for team in TEAMS
        for verb in ("get", "need", "share")
    ]


def parse_scores(result):
    return [float(score) for score in re.findall(r"(?m)^  (?:in use|new) +(\S+)$", result.stdout)]


def test_better_model_is_used_until_reset(run_faqgen, write_jsonl):
    def classify_kinds():
        questions = "Why does legal need a van?\nCan I work abroad?\nHow do I claim expenses?\n"
        lines = run_faqgen("classify", input=questions).stdout.splitlines()
        return [json.loads(line)["kind"] for line in lines]

    result = run_faqgen("train", "kind", write_jsonl(build_kind_rows("specific")))
    assert parse_scores(result) == [0, 1]
    # Training includes the shipped rows, so the last two predictions do not change.
    assert classify_kinds() == ["specific", "yes_no", "general"]
    assert run_faqgen("train", "kind", "--reset").exit_code == 0
    assert classify_kinds() == ["general", "yes_no", "general"]


def test_service_uses_trained_kind_classifier(run_faqgen, write_jsonl, request):
    run_faqgen("train", "kind", write_jsonl(build_kind_rows("specific")))
    service = request.getfixturevalue("service")  # created after training
    assert service.classify_kind("Why does legal need a van?") == "specific"


def test_model_without_improvement_is_saved_only_with_the_into_option(
    run_faqgen, write_jsonl, setup, tmp_path
):
    file_name = write_jsonl(build_kind_rows("general"))
    assert "no better" in run_faqgen("train", "kind", file_name).stdout
    assert run_faqgen("train", "kind", file_name, "--into", "out").exit_code == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["kind.safetensors"]
    assert list(setup.trained_directory.iterdir()) == []


def test_too_few_held_out_rows_installs_nothing(run_faqgen, write_jsonl, setup):
    result = run_faqgen("train", "kind", write_jsonl(build_kind_rows("specific")[::10] * 20))
    assert result.exit_code == 1
    assert "Too few rows" in result.stderr
    assert not setup.trained_directory.exists()


def test_training_and_held_out_documents_are_disjoint():
    component = load_component("kind")
    for rows in (None, component.load_shipped_rows()[:500]):
        split = split_rows(component, rows, should_refit_on_all=False)
        training_documents = {row.document for row in (*split.shipped_rows, *split.custom_rows)}
        assert split.held_out_rows
        assert not training_documents & {row.document for row in split.held_out_rows}


@pytest.mark.parametrize(
    ("component_name", "row", "expected_error"),
    [
        ("demand", PASSAGE_ROW | {"demand": 7}, "line 2: demand: input should be less than"),
        ("demand", PASSAGE_ROW | {"sentences": [" "]}, "line 2: sentences.0: it is empty"),
        ("demand", PASSAGE_ROW, "No row has a `demand`"),
        ("demand", [1], "line 2: not a JSON object"),
        ("kind", {"question": "Why?", "kind": "general"}, "line 2: document: field required"),
        ("domain", {"document": "a", "text": "b", "domain": "Golf"}, "domain: choose from: Arts"),
        ("classifier", {"document": "a", "question": "b", "faq": "yes"}, "line 2: faq: "),
        (
            "writer",
            PASSAGE_ROW | {"questions": [{"question": "Why?", "publishible": False}]},
            "rows.jsonl, line 2: questions.0.publishible: ",
        ),
        (
            "writer",
            PASSAGE_ROW | {"questions": [{"question": "Why?", "needs": [1, 2]}]},
            "rows.jsonl, line 2: questions.0.needs: give a range within 1 to 1",
        ),
    ],
)
def test_invalid_row_error_names_file_line_and_field(
    run_faqgen, tmp_path, component_name, row, expected_error
):
    (tmp_path / "rows.jsonl").write_text("\n" + json.dumps(row))
    result = run_faqgen("train", component_name, "rows.jsonl")
    assert result.exit_code == 1
    assert expected_error in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("kind absent.jsonl", "absent.jsonl: cannot be opened"),
        ("kind --into rows.jsonl/out", "Cannot write to rows.jsonl/out"),
        ("kind --reset rows.jsonl", "--reset takes no rows"),
        ("demand --from-reviews", "The demand part does not support --from-reviews"),
        ("critic", "No rows ship for the critic part"),
        ("writer --domain Music", "--domain requires"),
        ("writer --domain Golf --into out", "Unknown domain “Golf”"),
    ],
)
def test_invalid_arguments_print_cause(run_faqgen, write_jsonl, arguments, expected_error):
    write_jsonl([])
    result = run_faqgen("train", *arguments.split())
    assert result.exit_code
    assert expected_error in result.stderr


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_incompatible_weights_are_ignored_with_warning(run_faqgen, setup, is_corrupt):
    shipped = load_file(WEIGHTS_DIRECTORY / "classifier.safetensors")
    setup.trained_directory.mkdir()
    path = setup.trained_directory / "classifier.safetensors"
    save_file({name: -tensor for name, tensor in shipped.items()}, path, {"stands_in_for": "older"})
    if is_corrupt:
        path.write_bytes(b"truncated")
    assert np.array_equal(load_linear_models(setup)["classifier"].weight, shipped["weight"])
    result = run_faqgen("classify", input="How do I reset my password?")
    assert f"{path} is not used" in result.stderr
    assert json.loads(result.stdout)["faq_probability"] > 0.5


def build_demand_rows():
    return [
        {
            "document": f"{item} {team}",
            "topic": "Guide > Rules",
            "sentences": [text],
            "demand": demand,
        }
        for item in ITEMS
        for team in TEAMS
        for text, demand in [
            (f"The {item} rules of {team} were drafted by a committee.", 3),
            (f"A {item} costs {team} $5 a month.", 2),
            (f"Order a {item} for {team} in the portal.", 0),
        ]
    ]


def test_demand_model_learns_a_preference(run_faqgen, write_jsonl):
    old_score, new_score = parse_scores(
        run_faqgen("train", "demand", write_jsonl(build_demand_rows()))
    )
    assert old_score < new_score


def test_interrupted_training_reuses_cached_embeddings(
    run_faqgen, write_jsonl, monkeypatch, tmp_path
):
    embed, embedded_texts, interrupt_thresholds = Embedder.embed, [], [2]

    def embed_or_interrupt(self, texts):
        if interrupt_thresholds and len(embedded_texts) >= interrupt_thresholds[0]:
            interrupt_thresholds.clear()
            raise KeyboardInterrupt
        embedded_texts.extend(texts)
        return embed(self, texts)

    monkeypatch.setattr(Embedder, "embed", embed_or_interrupt)
    monkeypatch.setattr(context, "BATCH_SIZE", 4)
    file_name = write_jsonl(build_demand_rows()[:12])
    assert run_faqgen("train", "demand", file_name, "--into", "out").exit_code == 1
    assert list((tmp_path / "out").iterdir()) == []
    assert run_faqgen("train", "demand", file_name, "--into", "out").exit_code == 0
    assert len(embedded_texts) == len(set(embedded_texts)) > 4


def test_domain_classifier_trains_on_custom_rows(run_faqgen, write_jsonl, monkeypatch, tmp_path):
    shipped_lines = (classifiers.DATA_DIRECTORY / "domains.jsonl").read_text().splitlines()
    line_by_domain = {json.loads(line)["domain"]: line for line in reversed(shipped_lines)}
    (tmp_path / "domains.jsonl").write_text("\n".join(line_by_domain.values()))
    monkeypatch.setattr(classifiers, "DATA_DIRECTORY", tmp_path)
    rows = [
        {
            "document": f"{item} {team} {number}",
            "text": f"Return your {item} to {team}.\n\nSign first.",
        }
        for item in ITEMS
        for team in TEAMS
        for number in range(3)
    ]
    old_score, new_score = parse_scores(
        run_faqgen("train", "domain", write_jsonl(row | {"domain": "Music"} for row in rows))
    )
    assert old_score < 0.5 < new_score
