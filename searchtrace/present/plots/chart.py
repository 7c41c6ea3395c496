"""What the figures of many flows have in common."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from searchtrace.model.errors import InputError
from searchtrace.present.plots.canvas import log_if_wide
from searchtrace.present.plots.style import Look
from searchtrace.stats.answers import floats

REPLAYED_MARKERS, PREDICTED_MARKERS = 4, 8  # The most on one curve. More would hide it.
# A good rule's curve lies on the measured one, which is therefore wide, pale and behind it.
BEHIND_LINE = {"color": "#C8C8C8", "linewidth": 3.5, "zorder": 1.7}
BEHIND_MARKER = {"markersize": 7.5, "markeredgewidth": 0.6, "zorder": 1.8}


class Chart(NamedTuple):
    ax: Axes
    data: pd.DataFrame  # What was drawn


class NothingToDrawError(InputError):
    """The flows hold nothing for this figure. A report leaves it out."""


def span(ax: Axes, values: Any, *, y: bool = False, room: float = 1.06, floor: float = 0) -> tuple[float, float]:
    """Sets an axis to hold the values: from 0, or logarithmic where they span decades."""
    values = floats(values)
    if log_if_wide(ax, values, y=y, floor=floor):
        limits = (least / 1.4 if (least := np.nanmin(values)) > floor else 0), np.nanmax(values) * room**6
    else:
        limits = 0, room * np.nanmax(values) or 1
    return ax.set_ylim(limits) if y else ax.set_xlim(limits)


def cdf_points(series: str, column: str, values: Any, predicted: Any = ()) -> pd.DataFrame:
    """Make the points of a CDF over all the runs, so that those without a value keep the curve below 1."""
    order = np.argsort(floats(values), kind="stable")[: np.isfinite(floats(values)).sum()]
    shares = np.arange(1, len(order) + 1) / len(values)
    points = pd.DataFrame({"series": series, column: floats(values)[order], "share_of_runs": shares})
    return points.assign(predicted=predicted[order]) if any(predicted) else points


def draw_cdfs(ax: Axes, curves: list[tuple[pd.DataFrame, Look, bool]], column: str) -> list[Artist]:
    """Each curve has its points, its look and whether its markers are hollow. Predicted points are half filled."""
    _, right = span(ax, np.concatenate([floats(points[column]) for points, _, _ in curves]))
    handles: list[Artist] = []
    for points, look, hollow in curves:
        x, y = floats(points[column]), floats(points["share_of_runs"])
        predicted = points["predicted"].to_numpy(bool) if "predicted" in points else np.zeros(len(x), bool)
        line, marker = look.line(), look.points(4, hollow)
        if hollow and not all(is_hollow for _, _, is_hollow in curves):
            line, marker = line | BEHIND_LINE, marker | BEHIND_MARKER
        if len(x):
            ax.plot([x[0], *x, right], [0, *y, y[-1]], drawstyle="steps-post", **line)
            marked = _spread(np.flatnonzero(~predicted), REPLAYED_MARKERS)
            ax.plot(x[marked], y[marked], linestyle="", **marker)
        if predicted.any():
            marked = _spread(np.flatnonzero(predicted), PREDICTED_MARKERS)
            ax.plot(x[marked], y[marked], linestyle="", **look.predicted_points(5))
            marker = look.predicted_points(5) if predicted.all() else marker
        handles.append(Line2D([], [], **(line | marker)))
    ax.set(ylim=(0, 1.04), ylabel="Share of all flows")
    ax.grid(axis="y", color="#EEEEEE", linewidth=0.6)
    ax.set_axisbelow(True)
    return handles


def _spread(places: Any, most: int) -> Any:
    return places[np.unique(np.linspace(0, len(places) - 1, min(most, len(places))).round().astype(int))]


def rows_axis(ax: Axes, labels: list[str]) -> None:
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def rows_inches(labels: list[str]) -> float:
    return 0.75 + 0.11 * (1 + max(label.count("\n") + 1 for label in labels)) * len(labels)
