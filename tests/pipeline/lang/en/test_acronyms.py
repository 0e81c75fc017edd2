import pytest

from pipeline.lang.en.acronyms import (
    Acronym,
    adapt_acronyms,
    expand_acronyms,
    iter_acronym_definitions,
)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Time off in lieu (TOIL) is leave.", [("TOIL", "time off in lieu")]),
        ("Enable multi-factor authentication (MFA).", [("MFA", "multi-factor authentication")]),
        ("Ask the Bureau of Labor Statistics (BLS).", [("BLS", "bureau of labor statistics")]),
        ("We sign service level agreements (SLAs).", [("SLA", "service level agreements")]),
        ("Research and development (R&D) leads.", [("R&D", "research and development")]),
        ("Raise a PO (purchase order) first.", [("PO", "purchase order")]),
        ("PTO stands for paid time off.", [("PTO", "paid time off")]),
        ("Term: DRI; Meaning: Directly responsible person", []),
        ("Term: CoC; Meaning: Code of conduct", [("CoC", "code of conduct")]),
        ("Our main office (UK) is closed.", []),
    ],
)
def test_acronym_is_defined_by_adjacent_words_with_its_initials(sentence, expected):
    assert list(iter_acronym_definitions(sentence)) == expected


def test_acronym_that_spells_a_common_word_needs_its_capitals():
    acronyms = [Acronym("IT", "information technology"), Acronym("R&D", "research and development")]
    assert expand_acronyms("Is it free?", acronyms) == "Is it free?"
    assert expand_acronyms("Where is IT?", acronyms) == "Where is IT? information technology"
    assert adapt_acronyms("who runs r&d", acronyms, "Sam runs research and development.") == (
        "who runs research and development"
    )
