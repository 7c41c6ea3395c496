"""Which rule is fastest at each point of a grid, and which others cannot be told from it."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from searchtrace.predict.ranges import Margin, RulePrediction, range_of
from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.rules.parameters import as_typed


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
    timed = [(entry, runs.busy_s.sum(axis=1)) for entry in entries if (runs := entry.prediction.runs)]
    if not timed:
        return []
    _, fastest_s = min(timed, key=lambda pair: pair[0].time_s)
    ratios = [(entry, range_of(each_s / fastest_s, Margin())) for entry, each_s in timed]
    return [entry for entry, ratio in ratios if ratio.median <= 1 + MODEL_ERROR or ratio.low < 1 / (1 + MODEL_ERROR)]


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
    return WinnerMap(where, axes, names, cells, [entry for entry in entries if not entry.prediction.runs])
