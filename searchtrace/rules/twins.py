"""A driver for any rule. A built-in one runs as its compiled twin, which has the same source and parameters."""

from copy import copy
from dataclasses import fields
from functools import cache
from typing import Any

from searchtrace import native
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import BUILT_IN
from searchtrace.rules.driver import RuleDriver


class _Original:
    """A class as it was imported, to tell whether a user has changed it since."""

    def __init__(self, kind: Any) -> None:
        self._parameters = {field.name for field in fields(kind)}
        for ancestor in kind.__mro__[:-1]:  # Python itself adds to a class when it is first used in these ways.
            copy(ancestor.__new__(ancestor))
            getattr(ancestor, "__annotations__", None)
        self._members = [vars(ancestor) for ancestor in kind.__mro__[:-1]]
        self._as_imported = [dict(members) for members in self._members]

    def describes(self, rule: ExitRule) -> bool:
        return vars(rule).keys() == self._parameters and self._members == self._as_imported


_ORIGINALS = {kind: _Original(kind) for kind in BUILT_IN.values()}


def driver_for(rule: ExitRule, with_notes: bool = False, simulated: bool = False) -> RuleDriver:
    kind: type = type(rule)
    original = _ORIGINALS.get(kind)
    if original and original.describes(rule) and not native.why_plain("rules"):
        twin = _twin(kind)()
        try:
            for name, value in vars(rule).items():
                setattr(twin, name, value)
        except TypeError:  # A parameter was later set to something of another type.
            return RuleDriver(rule, with_notes, simulated)
        driver: RuleDriver = _twin(RuleDriver)(twin, with_notes, simulated, is_copy=True)
        return driver
    return RuleDriver(rule, with_notes, simulated)


@cache
def _twin(kind: type) -> Any:
    return getattr(native.twin("rules", kind.__module__), kind.__name__)
