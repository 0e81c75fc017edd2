import pytest

from pipeline.lang.en.codes import Code, extract_codes


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is HB-3310-K cheaper than gk1041?", ["HB-3310-K", "gk1041"]),
        ("What do error 404, #77 and 0x80070005 mean?", ["404", "77", "0x80070005"]),
        ("Is 104321 in stock?", ["104321"]),
        ("5901", ["5901"]),
        ("Can I take 15 days in 2027, from 10am on the 21st or 2027-01-09?", []),
        ("Is £12345, 50000 or 12,345 over the 30-day limit of 100MB for under-18s?", []),
        ("Does k8s need IPv6 or 2FA?", []),
    ],
)
def test_codes_are_distinguished_from_quantities_and_words(question, expected):
    assert [code.text for code in extract_codes(question)] == expected


@pytest.mark.parametrize(
    ("code", "text", "is_match"),
    [
        ("hb3310k", "Order HB-3310-K.", True),
        ("E410", "an E410-related fault", True),
        ("HB-3310", "Order HB-3310-K.", False),
        ("GK104", "GK1041", False),
        ("59", "It costs $3.59 or $59.50.", False),
    ],
)
def test_code_does_not_match_inside_a_longer_one(code, text, is_match):
    assert bool(Code(code).pattern.search(text)) == is_match
