from dataclasses import replace
from datetime import UTC, datetime
from itertools import cycle

import pytest

from pipeline.mining.answer_extraction import extract_reply_excerpt
from pipeline.mining.mine import mine_threads
from pipeline.mining.preprocessing import build_qa_pair, preprocess_forum
from pipeline.mining.thread_selection import (
    apply_percentile_filter,
    build_signal_matrix,
    compute_thread_features,
    list_missing_signals,
    score_threads,
)
from pipeline.mining.types import Post, Thread
from pipeline.training.components.thread_selection import load_thread_rows
from tests.pipeline.fake_models import build_question

PERMIT_ANSWER = "Apply in the facilities portal under Parking. A permit costs $40 a month."


def build_thread(text, *replies, title=""):
    posts = tuple(Post(reply) if isinstance(reply, str) else reply for reply in replies)
    return Thread("1", title, Post(text), posts)


def extract_answer_text(*replies):
    [pair] = preprocess_forum(
        [build_thread("How do I get a parking permit?", *replies)], "Help"
    ).pairs
    return pair.answer and pair.answer.text


@pytest.mark.parametrize(
    ("title", "text", "expected"),
    [
        ("[solved] how to change your password??", "", "How do I change my password?"),
        (
            "Permit trouble",
            "I moved. So, who renews a permit in trouble? Thanks",
            "Who renews a permit in trouble?",
        ),
        ("", "hi all, whats the limit for hotel costs", "What's the limit for hotel costs?"),
        ("How permits are renewed?", "I wonder about it.", None),
        ("Why does this happen?", "The gate beeps.", None),
        ("", "A client has a huge video for us. What are we allowed to use?", None),
    ],
)
def test_the_original_question_is_used_only_if_self_contained(title, text, expected):
    pair, _ = build_qa_pair(build_thread(text, title=title))
    assert (pair.question if pair.is_self_contained else None) == expected


def test_the_best_reply_is_selected_and_small_talk_is_ignored():
    guess = "Maybe reception hands permits out on Fridays."
    small_talk = [
        "Same here, my parking permit never came.",
        "+1",
        "Thanks!",
        "Which car park is it?",
    ]
    assert extract_answer_text(*small_talk) is None
    assert extract_answer_text(*small_talk, PERMIT_ANSWER) == PERMIT_ANSWER
    assert (
        extract_answer_text(Post(guess, votes=9), Post(PERMIT_ANSWER, votes=1, endorsed=True))
        == PERMIT_ANSWER
    )
    assert extract_answer_text(Post(guess, votes=1), Post(PERMIT_ANSWER, votes=2)) == PERMIT_ANSWER
    assert (
        extract_answer_text(PERMIT_ANSWER, Post("Thanks, that worked", by_asker=True), guess)
        == PERMIT_ANSWER
    )
    assert extract_answer_text(guess, Post("That didn't work.", by_asker=True)) is None
    assert (
        extract_answer_text(
            Post("You can read about it here.", votes=9), Post(PERMIT_ANSWER, votes=1)
        )
        == PERMIT_ANSWER
    )


def test_extraction_removes_small_talk_and_keeps_steps_code_and_conditions(models):
    steps = "1. Sign in to the portal.\n2. Run the command:\n```\npermit new --plate X\n```"
    reply = (
        f"Hi there! Good question. The other answer is out of date.\n{steps}\n"
        "Edit: contractors cannot apply. See this page for more.\nHope this helps!"
    )
    assert extract_answer_text(reply) == (
        "1. Sign in to the portal.\n2. Run the command:\npermit new --plate X\n"
        "contractors cannot apply."
    )

    story, note = "I once waited a month for mine.", "Note that visitors are not eligible."
    thread = build_thread("How do I park?", f"{PERMIT_ANSWER}\n{story}\n{note}")
    [pair] = preprocess_forum([thread], "Help").pairs
    assert (
        extract_reply_excerpt(pair.question, pair.answer, models).text == f"{PERMIT_ANSWER}\n{note}"
    )


def test_the_percentile_filter_is_stricter_for_older_years_and_ignores_missing_signals():
    def build_dated_thread(year, views):
        opening_post = Post("How do I park?", created=datetime(year, 6, 1, tzinfo=UTC))
        return Thread(f"{year}-{views}", "", opening_post, views=views)

    threads = [
        build_dated_thread(year, views) for year in (2026, 2025, 2020) for views in range(101)
    ]
    pairs = preprocess_forum(threads, "Help").pairs
    signals = build_signal_matrix(pairs)
    is_filtered_out = ~apply_percentile_filter(pairs, signals)
    assert is_filtered_out.reshape(3, -1).sum(axis=1).tolist() == [5, 10, 15]
    assert len(list_missing_signals(signals)) == 5
    assert "views" not in list_missing_signals(signals)
    assert apply_percentile_filter(pairs[:20], signals[:20]).all()


def test_the_selection_model_is_refitted_only_with_enough_decisions(models):
    rows = [row for row in load_thread_rows() if row.document in ("garden-talk", "dev-platform")]
    pairs = preprocess_forum(
        (row.build_thread(str(index)) for index, row in enumerate(rows)), "Help"
    ).pairs
    features, model = compute_thread_features(pairs, models), models.linear["selection"]
    expected = [rows[int(pair.thread.id)].document == "garden-talk" for pair in pairs]
    decisions = dict(list(enumerate(expected))[::2])

    def compute_holdout_accuracy(scores):
        return ((scores.probabilities >= 0.5) == expected)[1::2].mean()

    base_scores = score_threads(features, model, dict(list(decisions.items())[:10]))
    fitted_scores = score_threads(features, model, decisions)
    assert (base_scores.decision_count, fitted_scores.decision_count) == (0, len(decisions))
    assert (
        compute_holdout_accuracy(base_scores) < 0.7 < 0.85 < compute_holdout_accuracy(fitted_scores)
    )
    assert sum(abs(signal.weight) for signal in fitted_scores.signals) == pytest.approx(1, abs=0.02)


def test_a_generated_question_must_match_the_post_and_an_excluded_thread_is_omitted(models):
    vague_thread = build_thread(
        "so i drive in now and have no parking permit, nobody told me a thing", PERMIT_ANSWER
    )

    def mine_questions(*generated_questions, **options):
        replies = cycle(map(build_question, generated_questions))
        stub_models = replace(models, generate_questions=lambda _: [next(replies)])
        result = mine_threads([vague_thread], "Help", stub_models, **options)
        return [faq.question for faq in result.faq_set.faqs]

    valid_question = "How do I get a parking permit?"
    invalid_questions = ("When is lunch served?", "How do I get a Paris parking permit?")
    assert mine_questions(invalid_questions[0], valid_question, decisions={"1": True}) == [
        valid_question
    ]
    assert mine_questions(*invalid_questions, decisions={"1": True}) == []
    assert mine_questions(valid_question, decisions={"1": False}) == []


def test_a_chat_without_a_question_gives_a_warning(models):
    for threads in (
        [],
        [build_thread("Good morning!")],
        [build_thread("How was your weekend?", "Lovely")],
    ):
        result = mine_threads(threads, "Chat", models).faq_set
        assert result.faqs == ()
        assert result.warnings[0].startswith("Nothing found")
