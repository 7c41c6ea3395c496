"""A parameter's type hint decides what its text means and which values it takes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import searchtrace as st
from searchtrace.rules.catalog import resolve
from searchtrace.study.grid import Grid, parse_axes

RULE = """
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Optional, Union
import searchtrace as st
if TYPE_CHECKING:
    from decimal import Decimal
Count = int

@dataclass
class Mine(st.Search):
    unresolved: "Decimal" = 0
    x: {hint} = {default}
"""


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["objects", "strings"])
def mine(request):
    def built(settings, hint="int", default="1"):
        Path("mine.py").write_text(request.param + RULE.format(hint=hint, default=default))
        return resolve(f"mine.py:Mine:{settings}")[0]

    return built


@pytest.mark.parametrize(
    ("hint", "default", "text", "value"),
    [
        ("int", "1", "1e3", 1000),
        ("int", "None", "none", None),
        ("float", "1.0", "3", 3.0),
        ("bool", "True", "Off", False),
        ("str", "'a'", "none", "none"),
        ("Optional[int]", "1", "None", None),
        ("Union[None, float]", "1", "2", 2.0),
        ("Optional[str]", "None", "off", "off"),
        ("Optional[str]", "None", "007", "007"),
        ("str | None", "'a'", "none", None),
        ("Literal['on', 'off']", "'on'", "off", "off"),
        ("Optional[Literal['none', 'all']]", "None", "none", "none"),
        ("Literal[1, 2]", "1", "2", 2),
        ("int | Literal['auto']", "1", "auto", "auto"),
        ("Annotated[float, 'ms']", "1.0", "2", 2.0),
        ("Count", "1", "2.0", 2),
        ("Any", "'a'", "off", "off"),
        ("Any", "0", "off", False),
        ("'Decimal'", "0", "2.5", 2.5),
        ("'not a type'", "0", "abc", "abc"),
    ],
)
def test_text_becomes_what_the_hint_says(mine, hint, default, text, value):
    found = mine(f"x={text}", hint, default).x
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("hint", "text", "remedy"),
    [
        ("Optional[int]", "abc", "a whole number or none"),
        ("int | None", "1.5", "a whole number or none"),
        ("Count", "inf", "a whole number"),
        ("int", "true", "a whole number"),
        ("int", "none", "a whole number"),
        ("float", "nan", "a number"),
        ("Optional[bool]", "2", "true or false or none"),
        ("Literal['on', 'off']", "of", "'on' or 'off'"),
    ],
)
def test_a_value_outside_the_hint_is_refused(mine, hint, text, remedy):
    with pytest.raises(st.UsageError, match=rf"Mine: x is .*\. Give {re.escape(remedy)}\.$"):
        mine(f"x={text}", hint)


def test_a_subclass_keeps_the_types_and_ranges_that_it_inherits(mine):
    assert repr(mine("bins=20.0").bins) == "20"
    with pytest.raises(st.UsageError, match=r"Mine: bins is 0\. Give a whole number from 1 to 1,000"):
        mine("bins=0")


def test_a_subclass_may_declare_a_parameter_anew():
    @dataclass
    class Wider(st.Search):
        thresh: float = 2.0

    assert [rule.thresh for rule in Grid({"thresh": "3,4"}, [Wider()], [], []).rules()] == [3, 4]


def test_values_from_python_are_checked_alike():
    assert repr((st.Search(bins=np.int8(5)).bins, st.Search(thresh=1).thresh, st.HyStart(train=0).train)) == (
        "(5, 1.0, False)"
    )
    for wrong in ({"bins": 2.5}, {"bins": None}, {"bins": "5"}, {"thresh": True}, {"extra_bins": np.arange(2)}):
        with pytest.raises(st.UsageError, match="Give a"):
            st.Search(**wrong)


@pytest.mark.parametrize("parse", [parse_axes, lambda pairs: resolve(f"search:{','.join(pairs)}")])
@pytest.mark.parametrize(
    ("pairs", "message"), [(["bins"], "not key=value"), (["=5"], "not key=value"), (["bins=5", " bins =6"], "twice")]
)
def test_rules_and_grids_refuse_the_same_pairs(parse, pairs, message):
    with pytest.raises(st.UsageError, match=message):
        parse(pairs)
