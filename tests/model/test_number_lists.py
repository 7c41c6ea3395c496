"""Lists of numbers are read as people type them, and a comma that could mean two things is refused."""

import pytest

from searchtrace.model.errors import UsageError
from searchtrace.model.number_lists import list_items, listed_numbers


@pytest.mark.parametrize("text", ["0.5,20", " 0.5, 20,", "0.5;20", "0.5 20", "0.5MB, 20 mb", ".5,2e1"])
def test_separators_and_units(text):
    assert listed_numbers(text, "It", unit="MB") == [0.5, 20]


def test_what_is_no_number_stays_text():
    assert listed_numbers("1,2 GB", "It", unit="MB") == [1, "2 GB"]
    assert list_items("a b, true", "It") == ["a b", "true"]


@pytest.mark.parametrize("text", ["1,000", "0,05", "0,2,0,3", "1,5;2,5", "1,5 2,5", "1,5, 2,5"])
def test_a_comma_that_may_be_within_a_number_is_refused(text):
    with pytest.raises(UsageError, match="It is ambiguous"):
        list_items(text, "It", may_hold_zero=True)


def test_a_zero_before_a_comma_is_an_item_only_where_it_can_be_one():
    assert list_items("0,5", "It", may_hold_zero=True) == ["0", "5"]
    with pytest.raises(UsageError, match="ambiguous"):
        list_items("0,5", "It")
