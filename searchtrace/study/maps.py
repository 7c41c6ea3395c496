"""Which rule is fastest at each point of a grid, and which others cannot be told from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from searchtrace.predict.forecasts import Forecast
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.predict.ranges import Margin, RulePrediction, range_of
from searchtrace.rules.parameters import as_typed, title
from searchtrace.study.grid import PATH, SENDER, Grid, Point


class Entry(NamedTuple):
    name: str
    point: Mapping[str, Any]  # It competes at every value of a key that it lacks.
    prediction: RulePrediction
    time_s: float

    @property
    def resends(self) -> int:
        return round(self.prediction.resends.median) if self.prediction.resends else 0


class WinnerMap(NamedTuple):
    where: str  # The path or flow
    axes: Mapping[str, Sequence[Any]]  # One or two: across, then up
    names: Sequence[str]  # Of all that compete
    cells: Sequence[Sequence[Sequence[Entry]]]  # By row and column: the winner, or those that tie, in the names' order
    failures: Sequence[Entry]
    leads: Sequence[Sequence[float | None]]  # Like `cells`; see `lead`.

    def all_tie(self, cell: Sequence[Entry]) -> bool:
        return len(cell) == len(self.names) > 1

    def ticks(self) -> list[list[str]]:
        """Across, then up."""
        ticks = [[as_typed(value) for value in values] for values in self.axes.values()]
        return [*ticks, [""]][:2]


def winners(entries: Sequence[Entry]) -> list[Entry]:
    """The fastest, and each that it does not beat. All have the same draws, so they are compared draw by draw.

    Another ties if it is within the model's error in the median draw, or ahead by more than that in one draw of ten.
    Draws in which both do the same count for neither.
    """
    timed = [(entry, runs.waiting_s) for entry in entries if (runs := entry.prediction.runs)]
    if not timed:
        return []
    _, fastest_s = min(timed, key=lambda pair: pair[0].time_s)
    ratios = [(entry, range_of(each_s / fastest_s, Margin())) for entry, each_s in timed]
    return [entry for entry, ratio in ratios if ratio.median <= 1 + MODEL_ERROR or ratio.low < 1 / (1 + MODEL_ERROR)]


def lead(entries: Sequence[Entry], won: Sequence[Entry]) -> float | None:
    """Return the share of time that the fastest saves against the best of those that it beats, if it beats any."""
    beaten_s = [entry.time_s for entry in entries if entry.prediction.runs and not any(entry is each for each in won)]
    return 1 - min(entry.time_s for entry in won) / min(beaten_s) if beaten_s else None


def winner_map(where: str, axes: Mapping[str, Sequence[Any]], entries: Sequence[Entry]) -> WinnerMap:
    axes = {key: sorted(of) if {*map(type, of)} <= {int, float} else of for key, of in axes.items()}
    at: dict[tuple[Any, ...], list[Entry]] = {point: [] for point in product(*axes.values())}
    for entry in entries:
        for point in product(*([entry.point[key]] if key in entry.point else of for key, of in axes.items())):
            at[point].append(entry)
    across, *up = axes.values()
    names = list(dict.fromkeys(entry.name for entry in entries))
    cells = [
        [winners(sorted(at[x, *y], key=lambda entry: names.index(entry.name))) for x in across] for y in product(*up)
    ]
    leads = [
        [lead(at[x, *y], won) for x, won in zip(across, row, strict=True)]
        for y, row in zip(product(*up), cells, strict=True)
    ]
    return WinnerMap(where, axes, names, cells, [entry for entry in entries if not entry.prediction.runs], leads)


def map_keys(grid: Grid) -> list[str]:
    """Across, then up: the first two keys that vary, and a path's before others. Empty where a table says more."""
    varying = [name for name in grid.axes if len(set(map(as_typed, grid.values(name)))) > 1]
    keys = sorted(varying, key=lambda name: (not name.startswith(PATH), not name.startswith(SENDER)))[:2]
    return keys if keys[1:] or any(name.startswith(PATH) for name in keys) else []


def maps_of(grid: Grid, forecasts: Sequence[Forecast], keys: Sequence[str]) -> list[WinnerMap]:
    """Rules and senders that differ in other keys compete. Flows, and paths that do, have a map each."""
    entries: dict[str, list[Entry]] = {}
    on_axes: dict[str, Any] = dict.fromkeys(name.removeprefix(SENDER) for name in keys if name.startswith(SENDER))
    apart_from_axes = {sender: replace(sender, **on_axes) for sender in grid.senders}
    for found in forecasts:
        where, of_path = found.name, Point()
        if not found.trace:
            base, of_path = grid.path_points[found.name]
            where = _named(base, of_path, keys)
        elif len(forecasts) > 1:
            where += f" {found.trace.endpoints}"
        has_pauses = bool(found.as_recorded and found.trace and len(found.trace.transfer.pieces) > 1)
        for one in found.prediction.rules if found.prediction else ():
            base, of_rule = grid.rule_points[title(one.rule)]
            name = _named(base, of_rule, keys)
            if len(set(apart_from_axes.values())) > 1:
                name += f" with {apart_from_axes[one.sender]}"
            time_s = one.busy_s if has_pauses else one.times_s[-1] if one.times_s else None
            point = of_path | of_rule | grid.sender_point(one.sender)
            entries.setdefault(where, []).append(Entry(name, point, one, time_s.median if time_s else math.nan))
    axes = {name: list(dict.fromkeys(grid.values(name))) for name in keys}
    return [winner_map(where, axes, own) for where, own in entries.items()]


def _named(base: str, point: Point, keys: Sequence[str]) -> str:
    """With its values on the axes that the map does not show, and with none of its own for any axis."""
    name, _, given = base.rpartition(":") if "=" in base else (base, "", "")
    varied = {key.removeprefix(PATH) for key in point}
    kept = [pair for pair in given.split(",") if pair and pair.partition("=")[0] not in varied]
    kept += [f"{key.removeprefix(PATH)}={as_typed(point[key])}" for key in point if key not in keys]
    return f"{name}:{','.join(kept)}" if kept else name
