"""Splits a compound question into its questions."""

import re

from pipeline.lang.en.tokens import extract_keywords

MAX_CLAUSE_COUNT = 3

QUESTION_WORD_REGEX = r"how|what|when|where|who|why|which"
AUXILIARY_REGEX = r"can|do|does|is|are|must|should|will"
QUESTION_OPENING_REGEX = rf"(?:{QUESTION_WORD_REGEX}|{AUXILIARY_REGEX}) "
# After a bare "and" an auxiliary needs its subject: "and do I pay", but not "and do not pay".
CLAUSE_BOUNDARY = re.compile(
    rf"(?:\? (?:and |also,? )?|[,;] and (?:also )?)(?={QUESTION_OPENING_REGEX})"
    rf"| and (?:also )?(?=(?:{QUESTION_WORD_REGEX}|(?:{AUXILIARY_REGEX}) (?:I|we)) )",
    re.IGNORECASE,
)


def split_compound_question(question: str) -> list[str]:
    """Return the questions that `question` joins, or `[question]` if it is a single one."""
    clauses = CLAUSE_BOUNDARY.split(question)
    if (
        1 < len(clauses) <= MAX_CLAUSE_COUNT
        and re.match(QUESTION_OPENING_REGEX, question, re.IGNORECASE)
        and all(len(extract_keywords(clause)) > 1 for clause in clauses)
    ):
        return [f"{clause.rstrip('?')}?" for clause in clauses]
    return [question]
