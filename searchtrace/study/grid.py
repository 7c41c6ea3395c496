"""--grid: the settings of rules, senders and paths that a sweep or a what-if tries."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal, DecimalException
from itertools import islice, product
from typing import Any

from searchtrace.model import limits
from searchtrace.model.columns import GRID_PREFIX, Column, Row
from searchtrace.model.errors import UsageError, suggest
from searchtrace.model.number_lists import list_items
from searchtrace.path import typed
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.prediction import Request
from searchtrace.predict.senders import KEYS, LINUX, Candidate, Sender, over, resolve_senders, with_settings
from searchtrace.predict.what_if_request import check_amount
from searchtrace.rules.base import ExitRule
from searchtrace.rules.parameters import as_text, build, declared, distinct, key_values, title, values_of

FORMS = "Write NAME=START:STOP:STEP or NAME=A,B,C."
SENDER, PATH = "sender.", "path."  # How the names of their axes begin. Any other axis is a rule's parameter.
Point = dict[str, Any]  # Values by the axes' names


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


class Grid:
    """Rules, senders and typed paths at the points of a grid. A rule's parameter varies only the rules that have it.

    Rules are built only when they are asked for, since a sweep may have far too many to list.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        rules: Sequence[ExitRule],
        senders: Sequence[Sender],
        paths: Sequence[SimulatedPath],
    ) -> None:
        self.axes, self.given_rules = axes_of(given), rules
        self._check_names(bool(paths))
        # By title or spelling: the name of the rule or path that was given, and the point that this one is at.
        self.rule_points: dict[str, tuple[str, Point]] = {}
        self.path_points: dict[str, tuple[str, Point]] = {}
        of_senders, of_paths = (
            self._points(self._names(SENDER), len(senders)),
            self._points(self._names(PATH), len(paths)),
        )
        self.senders = list(dict.fromkeys(with_settings(each, _texts(at)) for each in senders for at in of_senders))
        self.paths = []
        for base, point in product(paths, of_paths):
            path = typed.with_keys(base, _texts(point)) if point else base
            if path.spelled not in self.path_points:
                self.paths.append(path)
            self.path_points[path.spelled] = base.spelled, {key: typed.value_of(as_text(point[key])) for key in point}

    def _check_names(self, has_paths: bool) -> None:
        known = [*(PATH + key for key in typed.KEYS), *(SENDER + key for key in KEYS)]
        known += dict.fromkeys(name for rule in self.given_rules for name in declared(rule))
        for name in (name for name in self.axes if name not in known):
            meant = next((f"Write {key}." for key in known if key.rpartition(".")[2] == name.lower()), "")
            raise UsageError(f"No rule, sender or path here has the key '{name}'. {meant or suggest(name, known)}")
        if (of_paths := self._names(PATH)) and not has_paths:
            raise UsageError(f"{of_paths[0]} varies a typed path. Give one in place of the capture, as in --path geo.")

    def _names(self, prefix: str) -> list[str]:
        return [name for name in self.axes if name.startswith(prefix)]

    def _own(self, rule: ExitRule) -> list[str]:
        return [name for name in self.axes if name in declared(rule)]

    def _points(self, names: Sequence[str], times: int) -> list[Point]:
        """The last axis changes fastest. With no axes there is one point, which sets nothing."""
        if (count := times * math.prod(len(self.axes[name]) for name in names)) > limits.GRID_POINTS:
            raise _too_large(f"at least {count:,}")
        return [dict(zip(names, at, strict=True)) for at in product(*(self.axes[name] for name in names))]

    def rule_at(self, base: ExitRule, point: Point) -> ExitRule:
        """The rule with those of the point's values that it has parameters for."""
        own = self._own(base)
        values = {name: point[name] for name in own if name in point}
        rule = build(type(base), values, kept=values_of(base)) if values else base
        self.rule_points[title(rule)] = title(base), {name: getattr(rule, name) for name in own}
        return rule

    def rules(self) -> list[ExitRule]:
        """Each rule at each of its points."""
        bases = self.given_rules
        return distinct(self.rule_at(base, at) for base in bases for at in self._points(self._own(base), len(bases)))

    def sender_point(self, sender: Sender) -> Point:
        return {name: getattr(over(sender, LINUX), name.removeprefix(SENDER)) for name in self._names(SENDER)}

    @property
    def count(self) -> int:
        """The number of candidates: each rule at each of its points, with each sender."""
        of_rules = sum(math.prod(len(self.axes[name]) for name in self._own(rule)) for rule in self.given_rules)
        return of_rules * len(self.senders)

    @property
    def parameters(self) -> list[str]:
        """The axes that belong to rules."""
        return [name for name in self.axes if not name.startswith((SENDER, PATH))]

    @property
    def shape(self) -> list[int]:
        return [len(self.given_rules), len(self.senders), *(len(self.axes[name]) for name in self.parameters)]

    def candidate_at(self, places: Sequence[int]) -> Candidate:
        """`places` has an index for each length in `shape`."""
        rule, sender, *rest = places
        point = {name: self.axes[name][at] for name, at in zip(self.parameters, rest, strict=True)}
        return Candidate(self.rule_at(self.given_rules[rule], point), self.senders[sender])

    def drop_values(self, accepts: Callable[[ExitRule], bool]) -> list[str]:
        """Takes out each value that gives a rule which is not accepted, and lists those. A bad value raises now."""
        dropped = []
        for name in self.parameters:
            values, self.axes[name] = self.axes[name], []
            for value in values:
                if all(accepts(self.rule_at(rule, {name: value})) for rule in self.given_rules):
                    self.axes[name].append(value)
                else:
                    dropped.append(f"{name}={as_text(value)}")
        return dropped

    def as_what_if(self, request: Request) -> tuple[list[ExitRule], Request]:
        """The rules and the request that simulate every point."""
        if (request.capacity_mbps and "path.mbps" in self.axes) or (request.queue_bytes and self._names("path.queue_")):
            raise UsageError("--capacity or --queue-kb would replace what the grid varies. Leave it out.")
        if (count := self.count * max(len(self.paths), 1)) > limits.GRID_POINTS:
            raise _too_large(f"{count:,}")
        rules, request = self.rules(), replace(request, senders=resolve_senders(self.senders))
        check_amount(rules, request)
        return rules, request

    def values(self, name: str) -> list[Any]:
        """The value on that axis of each rule, path and sender that has been made, with repeats."""
        points = [point for _, point in (*self.rule_points.values(), *self.path_points.values())]
        return [point[name] for point in (*points, *map(self.sender_point, self.senders)) if name in point]

    def columns(self) -> list[Column]:
        return [Column(GRID_PREFIX + name, _kind_of(self.values(name))) for name in self.axes]

    def placed(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows with a column for each axis."""
        texts = {column.name for column in self.columns() if column.kind is str}
        has_senders = bool(self._names(SENDER))
        for row in rows:
            point = self.rule_points[row["rule"]][1] | self.path_points.get(row.get("path", ""), ("", {}))[1]
            if has_senders:
                point |= self.sender_point(resolve_senders(row["sender"])[0])
            cells = {GRID_PREFIX + name: value for name, value in point.items()}
            yield row | {name: as_text(value) if name in texts else value for name, value in cells.items()}


def _texts(point: Point) -> dict[str, str]:
    """A sender's or a path's point, as the keys and values that a user would type."""
    return {name.partition(".")[2]: as_text(value).lower() for name, value in point.items()}


def _kind_of(values: Sequence[Any]) -> type:
    kinds = {type(value) for value in values if value is not None}
    return next((kind for kind in (bool, int) if kinds == {kind}), float if kinds <= {int, float} else str)
