"""Which replies become entries, and what the report counts, with fake models."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from pipeline.mining.mine import mine_threads
from pipeline.mining.types import NAME_PLACEHOLDER, Post, Thread
from pipeline.models.linear import LinearModel
from pipeline.models.t5 import Verdict
from tests.pipeline.fake_models import build_fake_models

QUESTION = "How do I get a parking permit?"
ANSWER = "Apply for a parking permit in the facilities portal."
NON_ANSWER = "Getting a parking permit is a mystery to the whole team."


def build_thread(thread_id, text, *replies):
    opening = Post(text, created=datetime(2026, 1, 5, tzinfo=UTC))
    return Thread(thread_id, "", opening, tuple(Post(reply, endorsed=True) for reply in replies))


def mine_with_fakes(threads, logit=9):
    """Mine `threads`, with `logit` as the output of the FAQ classifier and of thread selection."""
    models = build_fake_models()
    linear = {
        name: LinearModel(models.linear[name].weight * 0, np.array([logit], np.float32))
        for name in ("classifier", "selection")
    }
    models = replace(
        models,
        linear=models.linear | linear,
        verify_answers=lambda prompts: [
            Verdict(-5 if NON_ANSWER in prompt.sentences else 5, 0, 1) for prompt in prompts
        ],
    )
    return mine_threads(threads, "Help", models)


@pytest.mark.parametrize(
    "reply",
    [
        NON_ANSWER,
        "The parking permit desk is open at 4pm today.",
        f"{NAME_PLACEHOLDER} approves every parking permit.",
    ],
)
def test_unusable_reply_is_skipped_for_another_thread_of_the_question(reply):
    threads = [build_thread("1", QUESTION, reply), build_thread("2", QUESTION, ANSWER)]
    assert mine_with_fakes(threads[:1]).faq_set.faqs == ()
    assert [faq.answer for faq in mine_with_fakes(threads).faq_set.faqs] == [ANSWER]


def test_report_counts_the_threads_that_the_classifier_rejects():
    threads = [
        build_thread("1", "Is the lift working?", "The repair is booked for 4pm."),
        build_thread("2", "Pizza has arrived", "On my way!"),
        build_thread("3", "Good morning!"),
    ]
    report = mine_with_fakes(threads, logit=-9).report
    assert (report.threads, report.questions, report.answered) == (3, 1, 1)
    assert [(topic.name, topic.by_period) for topic in report.topics] == [("Other", (3,))]
