"""A conversation of three questions, and fake models that restate its follow-ups."""

from dataclasses import replace

from tests.pipeline.fake_models import build_fake_models

LEAVE_POLICY = """# Leave

## Managers

Managers get 30 days of annual leave.

## Interns

Interns get 12 days of annual leave.

## Sickness

Interns get 3 days of sick leave.
"""
CONVERSATION = ("What annual leave do managers get?", "and interns?", "what about sick leave?")
RESTATEMENTS = ("What annual leave do interns get?", "What sick leave do interns get?")


def build_conversation_models():
    """Return models that restate a follow-up only after the standalone question before it."""
    outputs = {
        (CONVERSATION[0], CONVERSATION[1]): RESTATEMENTS[0],
        (RESTATEMENTS[0], CONVERSATION[2]): RESTATEMENTS[1],
        (RESTATEMENTS[1], CONVERSATION[1]): RESTATEMENTS[0],
    }
    return replace(
        build_fake_models(),
        restate_questions=lambda prompts: [outputs.get(item, item.question) for item in prompts],
    )
