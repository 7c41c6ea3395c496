"""Reads and checks a parameter's value by the type hint of its dataclass field.

A value that does not fit bool, int, float, a Literal or a union of them is refused. A str stays text, and `none`
gives None where the hint allows it. With any other hint, text becomes a number or a truth value if it looks like one.
"""

import math
import sys
import typing
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import Field
from functools import lru_cache
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from searchtrace.model.errors import UsageError

WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}
CHECKED = {bool: "true or false", float: "a number", int: "a whole number"}  # Any other type takes any value.


class Hint(NamedTuple):
    """What a field takes, with its unions flattened."""

    types: frozenset[Any]
    choices: tuple[Any, ...]  # Those of a Literal, and None if it is optional


def hint_of(rule: type, field: Field[Any]) -> Hint:
    hint = _resolved(rule, field)
    if hint is Any and isinstance(field.default, str):
        hint = str
    types, choices = set(), [None] if field.default is None else []
    for member in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
        if get_origin(member) is Literal:
            choices += get_args(member)
        elif member is NoneType:
            choices.append(None)
        else:
            types.add(member if isinstance(member, type) else Any)
    return Hint(frozenset(types), tuple(dict.fromkeys(choices)))


@lru_cache(maxsize=1024)
def _resolved(rule: type, field: Field[Any]) -> Any:
    """Resolve one field's hint by itself, so that a name imported only for type checkers spoils no other hint."""
    owner = next(kind for kind in rule.__mro__[::-1] if field in vars(kind).get("__dataclass_fields__", {}).values())
    names = vars(typing) | getattr(sys.modules.get(owner.__module__), "__dict__", {})
    try:
        return typing.get_type_hints(SimpleNamespace(__annotations__={"it": field.type}), names)["it"]
    except Exception:  # A hint may be any expression.
        return Any


def from_text(hint: Hint, text: str) -> Any:
    """Return the value that the text stands for. Where the field takes text, only `none` can be anything else."""
    word = text.strip()
    if word in hint.choices:
        return word
    if str in hint.types:
        return None if word.lower() == "none" and None in hint.choices else text
    if word.lower() in WORDS:
        return WORDS[word.lower()]
    try:
        number = float(word)
    except ValueError:
        return word
    return int(number) if word.lstrip("+-").isdigit() and math.isfinite(number) else number


def checked(name: str, hint: Hint, given: Any, bounds: tuple[float, float] | None = None) -> Any:
    """Return the value as the type that the hint names, or raise a UsageError that says what `name` takes."""
    import msgspec  # Late, because a rule with its defaults needs no check

    is_numpy_scalar = getattr(given, "ndim", None) == 0 and hasattr(given, "item")
    value = given.item() if is_numpy_scalar else given  # NumPy's integers would overflow.
    if isinstance(value, Hashable) and value in hint.choices:
        return hint.choices[hint.choices.index(value)]
    least, most = bounds or (-math.inf, math.inf)
    for kind in CHECKED:
        if kind in hint.types and not isinstance(value, str):
            with suppress(msgspec.ValidationError):
                converted: Any = msgspec.convert(value, kind, strict=False)  # So 20.0 is whole, and 0 is false.
                if kind is bool or least <= converted <= most:
                    return converted
    if hint.types - CHECKED.keys():
        return value
    span = f" from {least:,} to {most:,}" if bounds else ""
    wanted = [words if kind is bool else words + span for kind, words in CHECKED.items() if kind in hint.types]
    wanted += ["none" if choice is None else repr(choice) for choice in hint.choices]
    raise UsageError(f"{name} is {value!r}. Give {' or '.join(wanted)}.")
