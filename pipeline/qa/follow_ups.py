"""Restates a follow-up question so that it can be answered without the question before it."""

from pipeline.inference.paraphrase import extract_numbers
from pipeline.lang.en.questions import normalize_question
from pipeline.models.loader import LightModels
from pipeline.models.prompts import FollowUpPrompt
from pipeline.readers.normalization import normalize_text

MAX_FOLLOW_UP_WORDS = 30  # the model would shorten a longer question, and it has its own context


def restate_follow_up(previous_question: str, question: str, models: LightModels) -> str | None:
    """Return `question` as a standalone question, or None if it is to be answered as typed.

    A restatement is discarded if it loses a number of `question`, or invents one.
    """
    typed_wordings = {normalize_question(previous_question), normalize_question(question)}
    if len(typed_wordings) == 1 or len(question.split()) > MAX_FOLLOW_UP_WORDS:
        return None
    [output] = models.restate_questions([FollowUpPrompt(previous_question, question)])
    restated = normalize_text(output)
    if not restated or normalize_question(restated) in typed_wordings:
        return None
    numbers = extract_numbers(question)
    known_numbers = numbers | extract_numbers(previous_question)
    return restated if numbers <= extract_numbers(restated) <= known_numbers else None
