import pytest

from pipeline.lang.en.numbers import has_conflicting_quantities


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A permit costs $40 a month.", "Permits are 55 dollars a month."),
        ("Carry over five days.", "You may carry over 10 working days."),
        ("Claim within 30 days.", "Claim within two weeks."),
        ("We match 4% of pay.", "We match 5 percent of pay."),
        ("Permits renew on 1 March.", "Permits renew on April 1."),
        ("The desk opens at 8 am.", "The desk opens at 9:30am."),
    ],
)
def test_different_values_of_one_unit_conflict(first, second):
    assert has_conflicting_quantities(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("You get twenty-five days.", "You get 25 working days."),
        ("Claim within 14 days.", "Claim within two weeks."),
        ("The cap is $1,000.", "The cap is $1000.00."),
        ("Permits renew on 1 March.", "Permits renew on March 1st."),
        ("A permit costs $40.", "A permit costs $40, and a new card $5."),
        ("A permit costs $40.", "A permit lasts 12 months."),
        ("Use form HR-20.", "Use form HR-21."),
    ],
)
def test_equal_values_and_unrelated_numbers_do_not_conflict(first, second):
    assert not has_conflicting_quantities(first, second)
