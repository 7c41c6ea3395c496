"""A what-if over a grid: its rules, senders and paths, and where on the grid each of them lies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from searchtrace.model import limits
from searchtrace.model.columns import Column, Row
from searchtrace.model.errors import UsageError, suggest
from searchtrace.path import typed
from searchtrace.path.model import SimulatedPath
from searchtrace.predict import senders
from searchtrace.predict.senders import LINUX, Sender, over, resolve_senders
from searchtrace.predict.what_if import Request
from searchtrace.predict.what_if_request import check_amount
from searchtrace.predict.what_if_rows import Forecast
from searchtrace.rules.base import ExitRule
from searchtrace.rules.parameters import as_text, as_typed, declared, title
from searchtrace.run.grid import PATH, SENDER, axes_of, cells_of, column_of, expand, paths_on, senders_on
from searchtrace.stats.winners import Entry, WinnerMap, winner_map

Point = dict[str, Any]  # By the axes' names


class WhatIfGrid:
    """An axis of a rule's parameter varies the rules that have it. The others are simulated once."""

    def __init__(
        self, grid: Mapping[str, Any], rules: Sequence[ExitRule], request: Request, paths: Sequence[SimulatedPath]
    ) -> None:
        self.axes = axes_of(grid)
        self._check_names(rules, request, paths)
        self._check_size(rules, request, len(paths) or 1)
        self._rules = {
            title(point): (title(rule), {name: getattr(point, name) for name in own}, point)
            for rule in rules
            for own in [self._own(rule)]
            for point in (expand([rule], own) if own else [rule])
        }
        self.rules = [rule for _, _, rule in self._rules.values()]
        self.request = replace(request, senders=resolve_senders(senders_on(request.senders, self.axes)))
        check_amount(self.rules, self.request)
        self._paths = {path.spelled: (base, point, path) for base, point, path in self._on_path_axes(paths)}
        self.paths = [path for _, _, path in self._paths.values()]
        points = [point for _, point, _ in (*self._rules.values(), *self._paths.values())]
        points += map(self._of_sender, self.request.senders)
        self.values = {name: list(dict.fromkeys(at[name] for at in points if name in at)) for name in self.axes}
        self.columns: tuple[Column, ...] = tuple(column_of(name, values) for name, values in self.values.items())

    def _own(self, rule: ExitRule) -> dict[str, list[Any]]:
        return {name: values for name, values in self.axes.items() if name in declared(rule)}

    def _names(self, prefix: str) -> list[str]:
        return [name for name in self.axes if name.startswith(prefix)]

    def _check_names(self, rules: Sequence[ExitRule], request: Request, paths: Sequence[SimulatedPath]) -> None:
        known = [*(PATH + key for key in typed.KEYS), *(SENDER + key for key in senders.KEYS)]
        known += dict.fromkeys(name for rule in rules for name in declared(rule))
        for name in (name for name in self.axes if name not in known):
            meant = next((f"Write {key}." for key in known if key.rpartition(".")[2] == name.lower()), "")
            raise UsageError(f"No rule, sender or path here has the key '{name}'. {meant or suggest(name, known)}")
        if (of_paths := self._names(PATH)) and not paths:
            raise UsageError(f"{of_paths[0]} varies a typed path. Give one in place of the capture, as in --path geo.")
        if (request.capacity_mbps and "path.mbps" in of_paths) or (
            request.queue_bytes and any(name.startswith("path.queue_") for name in of_paths)
        ):
            raise UsageError("--capacity or --queue-kb would replace what the grid varies. Leave it out.")

    def _check_size(self, rules: Sequence[ExitRule], request: Request, path_count: int) -> None:
        """Before anything is built."""
        paths, sending = (math.prod(len(self.axes[name]) for name in self._names(of)) for of in (PATH, SENDER))
        settings = sum(math.prod(map(len, self._own(rule).values())) for rule in rules)
        counts = paths * path_count, sending * len(request.senders), settings
        asked = "{:,} x {:,} x {:,}".format(*counts)
        if (points := math.prod(counts)) > limits.GRID_POINTS:
            raise UsageError(
                f"The grid has {points:,} points ({asked} paths, senders and rules), past the limit of "
                f"{limits.GRID_POINTS:,}. Take larger steps, or fewer rules."
            )
        if (total_bytes := points * request.runs * max(request.sizes_bytes, default=0)) > limits.GRID_BYTES:
            raise UsageError(
                f"The grid would simulate {total_bytes / 1e9:,.0f} GB ({asked} paths, senders and rules, by size and "
                f"runs), past the limit of {limits.GRID_BYTES / 1e9:,.0f} GB. Take larger steps, or a smaller size."
            )

    def _on_path_axes(self, paths: Sequence[SimulatedPath]) -> Iterator[tuple[str, Point, SimulatedPath]]:
        names = self._names(PATH)
        values = [[typed.value_of(as_text(value)) for value in self.axes[name]] for name in names]
        points = [dict(zip(names, at, strict=True)) for at in product(*values)]
        for base in paths:
            for point, path in zip(points, paths_on([base], self.axes), strict=True):
                yield base.spelled, point, path

    def _of_sender(self, sender: Sender) -> Point:
        """A row's `sender` leaves out a setting that is Linux's."""
        return {name: getattr(over(sender, LINUX), name.removeprefix(SENDER)) for name in self._names(SENDER)}

    def placed(self, row: Row) -> Row:
        """With a column for each axis."""
        point = self._rules[row["rule"]][1] | self._of_sender(resolve_senders(row["sender"])[0])
        point |= self._paths[row["path"]][1] if self._names(PATH) else {}
        return row | cells_of(point, self.columns)

    def map_keys(self) -> list[str]:
        """Across, then up: the first two that vary, and a path's before others. Empty where a table says more."""
        varying = [name for name, values in self.values.items() if values[1:]]
        keys = sorted(varying, key=lambda name: (not name.startswith(PATH), not name.startswith(SENDER)))[:2]
        return keys if keys[1:] or any(name.startswith(PATH) for name in keys) else []

    def maps(self, forecasts: Sequence[Forecast], keys: Sequence[str]) -> list[WinnerMap]:
        """Rules and senders that differ in other keys compete. Flows, and paths that do, have a map each."""
        entries: dict[str, list[Entry]] = {}
        rest = [name.removeprefix(SENDER) for name in keys if name.startswith(SENDER)]
        unset: dict[Sender, Sender] = {one: replace(one, **dict.fromkeys(rest)) for one in self.request.senders}  # type: ignore[arg-type]
        for found in forecasts:
            if found.trace:
                where, of_path = found.name + f" {found.trace.endpoints}" * (len(forecasts) > 1), Point()
            else:
                base, of_path, _ = self._paths[found.name]
                where = _named(base, of_path, keys)
            has_pauses = bool(found.as_recorded and found.trace and len(found.trace.transfer.responses) > 1)
            for one in found.prediction.rules if found.prediction else ():
                base, of_rule, _ = self._rules[title(one.rule)]
                name = _named(base, of_rule, keys) + f" with {unset[one.sender]}" * (len(set(unset.values())) > 1)
                time_s = one.busy_s if has_pauses else one.times_s[-1] if one.times_s else None
                point = of_path | of_rule | self._of_sender(one.sender)
                entries.setdefault(where, []).append(Entry(name, point, one, time_s.median if time_s else math.nan))
        axes = {name: self.values[name] for name in keys}
        return [winner_map(where, axes, own) for where, own in entries.items()]


def _named(base: str, point: Point, keys: Sequence[str]) -> str:
    """With its values on the axes that the map does not show, and with none of its own for any axis."""
    name, _, given = base.rpartition(":") if "=" in base else (base, "", "")
    varied = {key.removeprefix(PATH) for key in point}
    kept = [pair for pair in given.split(",") if pair and pair.partition("=")[0] not in varied]
    kept += [f"{key.removeprefix(PATH)}={as_typed(point[key])}" for key in point if key not in keys]
    return name + ":" * bool(kept) + ",".join(kept)
