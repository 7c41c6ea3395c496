"""--grid: the settings of rules, senders and paths that a sweep or a what-if tries."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, DecimalException
from itertools import islice, product
from typing import Any

from searchtrace.model import limits
from searchtrace.model.columns import GRID_PREFIX, Column, Row
from searchtrace.model.errors import UsageError
from searchtrace.model.number_lists import list_items
from searchtrace.path.model import SimulatedPath
from searchtrace.path.typed import with_keys
from searchtrace.predict.senders import Sender, with_settings
from searchtrace.rules.base import ExitRule
from searchtrace.rules.parameters import as_text, build, distinct, key_values, values_of

FORMS = "Write NAME=START:STOP:STEP or NAME=A,B,C."
SENDER, PATH = "sender.", "path."  # How the names of their axes begin. Any other axis is a rule's parameter.
Grid = Mapping[str, Sequence[Any]]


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
        values = list_items(given, f"{name}={given}", may_hold_zero=True)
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


def axes_of(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values of each axis. Those that were typed stay text."""
    if not isinstance(grid, Mapping) or not grid:
        raise UsageError("A sweep needs a grid, such as --grid thresh=0.2:0.4:0.05 or {'thresh': [0.2, 0.3]}.")
    axes = {_axis_name(name): _values(name, given) for name, given in grid.items()}
    if len(axes) < len(grid):
        raise UsageError(f"The grid has one key twice, among {', '.join(grid)}. Give all of its values at once.")
    return axes


def _axis_name(typed: object) -> str:
    """A rule's parameter keeps its case, as in -a."""
    name = "".join(str(typed).split())
    return name.lower() if name.lower().startswith((SENDER, PATH)) else name


def column_of(name: str, values: Sequence[Any]) -> Column:
    kinds = {type(value) for value in values if value is not None}
    kind = next((kind for kind in (bool, int) if kinds == {kind}), float if kinds <= {int, float} else str)
    return Column(GRID_PREFIX + name, kind)


def cells_of(point: Mapping[str, Any], columns: Sequence[Column]) -> Row:
    texts = {column.name for column in columns if column.kind is str}
    cells = {GRID_PREFIX + name: value for name, value in point.items()}
    return {name: as_text(value) if name in texts else value for name, value in cells.items()}


def _points(axes: Grid, prefix: str, times: int) -> list[dict[str, Any]]:
    """Of the axes that begin so, the last changing fastest. With none there is one point, which sets nothing."""
    own = {name.removeprefix(prefix): values for name, values in axes.items() if name.startswith(prefix)}
    if (count := times * math.prod(map(len, own.values()))) > limits.GRID_POINTS:
        raise _too_large(f"at least {count:,}")
    return [dict(zip(own, point, strict=True)) for point in product(*own.values())]


def _texts(point: Mapping[str, Any]) -> dict[str, str]:
    return {key: as_text(value).lower() for key, value in point.items()}


def expand(rules: Sequence[ExitRule], grid: Mapping[str, Any]) -> list[ExitRule]:
    """Each rule at each point."""
    points = _points(axes_of(grid), "", len(rules))
    return distinct(build(type(rule), point, kept=values_of(rule)) for rule in rules for point in points)


def senders_on(senders: Sequence[Sender], axes: Grid) -> list[Sender]:
    """Each sender at each point of the `sender.` axes."""
    points = _points(axes, SENDER, len(senders))
    return list(dict.fromkeys(with_settings(sender, _texts(point)) for sender in senders for point in points))


def paths_on(paths: Sequence[SimulatedPath], axes: Grid) -> list[SimulatedPath]:
    """Each path at each point of the `path.` axes."""
    points = _points(axes, PATH, len(paths))
    return [with_keys(path, _texts(point)) if point else path for path in paths for point in points]
