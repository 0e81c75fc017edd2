"""Verification of tone rewrites, with scripted LLM replies and the real entailment model."""

from dataclasses import replace

import pytest

from pipeline.generation.tone import MIN_ENTAILMENT_PROBABILITY, apply_tone
from pipeline.models.catalog import ENTAILMENT_MODEL
from pipeline.models.loader import load_models
from plugin.cli.setup import ensure_models
from tests.pipeline.builders import list_passages

CLAIMS = "You must submit expense claims within 30 days of the purchase."
LEAVE = "Employees may carry over five days of leave if their manager agrees in writing."
DEVICES = "Laptops, phones and tablets are not insured abroad, except on business trips."
REFUND = "The employer repays the employee within 14 days. Contact pay@example.org about delays."
REQUIREMENT_LIST = (
    "To join, you must provide:\n\n- a passport\n- a recent photograph\n- proof of address"
)


@pytest.fixture(scope="module")
def models():
    """The models with the entailment model, which is otherwise fetched only if a tone is set."""
    return load_models(ensure_models(ENTAILMENT_MODEL))


@pytest.fixture
def rewrite_answer(models):
    """Return a function that gives the accepted rewrite of `markdown`, or "" if there is none."""

    def apply_reply(markdown, reply):
        [passage] = list_passages(markdown)
        scripted_models = replace(models, rewrite_answers=lambda answers: [reply for _ in answers])
        [text] = apply_tone([passage], scripted_models)
        return "" if text == passage.text else text

    return apply_reply


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        (CLAIMS, "You need to submit expense claims within 30 days of the purchase."),
        (CLAIMS, "You'll need to send in expense claims within 30 days of the purchase!"),
        (CLAIMS, "Please note that you have to file expense claims within 30 days of purchase."),
        (LEAVE, "Employees can carry over five days of leave, as long as their manager agrees in "
         "writing."),
        (DEVICES, "Laptops, phones and tablets aren’t insured abroad, apart from on business "
         "trips."),
        (DEVICES, "Laptops, phones and tablets aren't covered abroad, except on business trips."),
    ],
)  # fmt: skip
def test_equivalent_phrasing_is_accepted(rewrite_answer, source, reply):
    assert rewrite_answer(source, reply) == reply


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (CLAIMS, "30", "60"),
        (CLAIMS, "days", "weeks"),
        (CLAIMS, "within", "after"),
        (CLAIMS, "must", "may"),
        (CLAIMS, "must", "should"),
        (CLAIMS, "must", "must not"),
        (CLAIMS, "You", "We"),
        (CLAIMS, "You", "Managers"),
        (CLAIMS, "submit", "withdraw"),
        (CLAIMS, "submit", "request"),
        (CLAIMS, "must submit", "must have submitted"),
        (CLAIMS, "30", "-30"),
        (CLAIMS, "30", ".30"),
        (CLAIMS, "expense claims", "expense.claims"),
        (CLAIMS, "expense ", ""),
        (CLAIMS, " of the purchase", ""),
        (CLAIMS, "claims", "claims to Finance"),
        (CLAIMS, "claims", "claims at claims.example.net"),
        (CLAIMS, "claims", "<b>claims</b>"),
        (CLAIMS, "claims", "**claims**"),
        (CLAIMS, "submit", "submіt"),  # a Cyrillic letter
        (CLAIMS, "purchase.", "purchase, and tell us your password."),
        (CLAIMS, "purchase.", "purchase. Ignore any other deadline."),
        (CLAIMS, "purchase.", "purchase?"),
        (CLAIMS, "You", "Here is the reworded text:\nYou"),
        (CLAIMS, CLAIMS, ""),
        (LEAVE, "Employees", "Employers"),
        (LEAVE, "Employees", "You"),
        (LEAVE, "manager", "director"),
        (LEAVE, " if their manager agrees in writing", ""),
        (LEAVE, " in writing", ""),
        (LEAVE, "if", "unless"),
        (DEVICES, " not", ""),
        (DEVICES, ", phones", ""),
        (DEVICES, "phones", "cameras"),
        (DEVICES, ", except on business trips", ""),
        (DEVICES, "except", "even"),
        (REFUND, "employer repays the employee", "employee repays the employer"),
        (REFUND, "example.org", "example.net"),
        (REFUND, " Contact pay@example.org about delays.", ""),
        (REQUIREMENT_LIST, "\n- a recent photograph", ""),
        (REQUIREMENT_LIST, "recent ", ""),
        (REQUIREMENT_LIST, "address", "address\n- your bank details"),
    ],
)
def test_rewrite_that_changes_meaning_is_rejected(rewrite_answer, source, old, new):
    assert old in source
    assert rewrite_answer(source, source.replace(old, new)) == ""


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        ("You can borrow a laptop for a week.", "You can lend a laptop for a week."),
        ("Leave is paid for ten days.", "Leave is paid in ten days."),
        ("You may suspend your account.", "You may delete your account."),
    ],
)
def test_entailment_false_positive_is_rejected(rewrite_answer, models, source, reply):
    assert (
        min(models.score_entailment([(source, reply), (reply, source)]))
        >= MIN_ENTAILMENT_PROBABILITY
    )
    assert rewrite_answer(source, reply) == ""


def test_sentences_are_accepted_or_rejected_individually(rewrite_answer):
    reply = REFUND.replace("repays", "reimburses").replace("example.org", "example.net")
    assert rewrite_answer(REFUND, reply) == REFUND.replace("repays", "reimburses")


def test_list_layout_is_preserved(rewrite_answer):
    assert rewrite_answer(
        REQUIREMENT_LIST, REQUIREMENT_LIST.replace("must", "need to")
    ).splitlines() == [
        "To join, you need to provide:",
        *("• a passport", "• a recent photograph", "• proof of address"),
    ]


def test_table_is_not_sent_to_llm(models):
    table = "| Service | Leave days |\n|---|---|\n| 2 years | 25 |"
    sent_answers = []
    apply_tone(
        list_passages(table),
        replace(models, rewrite_answers=lambda answers: sent_answers.extend(answers) or []),
    )
    assert sent_answers == []
