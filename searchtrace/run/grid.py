"""--grid: the settings that a sweep tries."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, DecimalException
from itertools import islice, product
from typing import Any

from searchtrace.model import limits
from searchtrace.model.errors import UsageError
from searchtrace.rules.base import ExitRule
from searchtrace.rules.parameters import build, distinct, key_values, values_of

FORMS = "Write NAME=START:STOP:STEP or NAME=A,B,C."


def _too_large(count: str) -> UsageError:
    return UsageError(f"The grid has {count} points, past the limit of {limits.GRID_POINTS:,}. Take larger steps.")


def parse_axes(specs: Sequence[str]) -> dict[str, str]:
    return key_values(specs, f"{FORMS} Give all of a parameter's values at once.")


def _values(name: str, given: Any) -> list[Any]:
    if not isinstance(given, str):
        values = list(islice(given, limits.GRID_POINTS + 1)) if isinstance(given, Iterable) else [given]
    elif ":" in given:
        values = _range(name, given)
    else:
        values = [value.strip() for value in given.split(",") if value.strip()]
    if not values:
        raise UsageError(f"The grid has no values for {name}. {FORMS}")
    return values


def _range(name: str, text: str) -> list[Any]:
    """In decimal arithmetic, so that 0.2 + 15 * 0.01 is 0.35 and STOP is reached."""
    try:
        start, stop, step = (Decimal(part) for part in text.split(":"))
        steps = (stop - start) / step
        if not (steps.is_finite() and step.is_finite() and steps >= 0):
            raise ValueError
    except (ValueError, DecimalException):
        raise UsageError(f"{name}={text} is not a range whose STEP leads from START to STOP. {FORMS}") from None
    if steps >= limits.GRID_POINTS:
        raise _too_large(f"{steps + 1:,.0f}" if steps < 10**15 else "too many")
    return [str(start + at * step) for at in range(int(steps) + 1)]


def expand(rules: Sequence[ExitRule], grid: Mapping[str, Any]) -> list[ExitRule]:
    """Each rule at each point, the last axis changing fastest."""
    if not isinstance(grid, Mapping) or not grid:
        raise UsageError("A sweep needs a grid, such as --grid thresh=0.2:0.4:0.05 or {'thresh': [0.2, 0.3]}.")
    axes = {name: _values(name, given) for name, given in grid.items()}
    if (count := len(rules) * math.prod(map(len, axes.values()))) > limits.GRID_POINTS:
        raise _too_large(f"at least {count:,}")
    settings = (
        build(type(rule), dict(zip(axes, point, strict=True)), kept=values_of(rule))
        for rule in rules
        for point in product(*axes.values())
    )
    return distinct(settings)
