"""A sweep's ranking as a curve, as a heat map of its first two parameters, or as time against resends."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from searchtrace.model.columns import GRID_PREFIX
from searchtrace.model.errors import UsageError, suggest
from searchtrace.present.plots import canvas
from searchtrace.present.plots.canvas import Entries, heading, is_ours, legend, literal, panels
from searchtrace.present.plots.chart import Chart, NothingToDrawError
from searchtrace.present.plots.style import INK, rule_looks
from searchtrace.present.text import counted
from searchtrace.rules.parameters import as_text
from searchtrace.stats.answers import floats

VALUES = {
    "at_chokepoint_share": ("Exits at the chokepoint (%)", 100),
    "in_time_share": ("Exits in time (%)", 100),
    "early_share": ("Early exits (%)", 100),
    "late_share": ("Late flows (%)", 100),
    "goodput_mbps_median": ("Median goodput at exit (Mb/s)", 1),
    "exit_queue_ms_median": ("Median queue at exit (ms)", 1),
    "fits_share": ("Windows that fit the pipe (%)", 100),
    "predicted_s_mean": ("Predicted download (s)", 1),
    "predicted_resends_mean": ("Predicted resends", 1),
}


def _text(value: Any) -> str:
    return literal(f"{value:g}" if isinstance(value, float) else as_text(value), 12)


def _places(ranking: pd.DataFrame, column: str) -> tuple[list[Any], "pd.Series[Any]"]:
    """The grid's levels, and each row's place among them. A default off the grid lies between two."""
    values = ranking[column].astype(object).where(ranking[column].notna(), "none")
    levels = sorted(set(values), key=lambda value: (isinstance(value, str), value))
    on_grid = sorted(set(values[~ranking["default"]]), key=levels.index)
    inside = len(on_grid) > 1 and (levels[0], levels[-1]) == (on_grid[0], on_grid[-1])
    if inside and _are_numbers(levels):
        return on_grid, pd.Series(np.interp(floats(values), on_grid, range(len(on_grid))), values.index)
    return levels, values.map({level: at for at, level in enumerate(levels)})


def _are_numbers(levels: list[Any]) -> bool:
    return all(isinstance(level, int | float) and not isinstance(level, bool) for level in levels)


def _mark(ax: Axes, ranking: pd.DataFrame, x: "pd.Series[Any]", y: "pd.Series[Any]") -> Entries:
    marks = (("ranked first", ranking["rank"] == 1, "*", 9), ("default", ranking["default"], "o", 5))
    return [
        (ax.plot(floats(x[at]), floats(y[at]), marker, ms=size, mfc="white", mec=INK, mew=0.8, clip_on=False)[0], name)
        for name, at, marker, size in marks
        if at.any()
    ]


def sweep(ranking: pd.DataFrame, target: Any, value: str = "at_chokepoint_share") -> Chart:
    if value not in VALUES:
        raise UsageError(f"A sweep cannot be drawn by '{value}'. {suggest(value, VALUES)}")
    grid = [name for name in ranking.columns if name.startswith(GRID_PREFIX)]
    if not grid or ranking.empty:
        raise NothingToDrawError("These rows are not from a sweep, or none could be replayed.")
    if value not in ranking:
        raise UsageError(
            f"This sweep has no '{value}'. Only a ranking by download or resends predicts, and only the others replay."
        )
    axes = [name for name in grid if ranking[name][~ranking["default"]].nunique(dropna=False) > 1] or grid[:2]
    (ax,), (label, scale), heights = panels(target), VALUES[value], ranking[value].astype(float)
    levels, x = _places(ranking, axes[0])
    ax.set_xlabel(literal(axes[0].removeprefix(GRID_PREFIX)))
    if value.startswith("predicted"):
        heading(ax, f"Predicted by simulation, on {counted(ranking['n_predicted'].max(), 'flow')}")
    else:
        heading(ax, f"Replayed on {counted(ranking['runs'].max(), 'flow')}")
        if not is_ours(ax):  # A caller's axes get no heading.
            label += ", replayed"
    if len(axes) == 1:
        if _are_numbers(levels):
            x = ranking[axes[0]].astype(float)
            ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool((x % 1 == 0).all())))
        else:
            canvas.spaced_ticks(ax.xaxis, list(map(_text, levels)), 6)
        looks, entries = rule_looks(ranking["algorithm"]), []
        for name, look in looks.items():
            order = x[ranking["algorithm"] == name].sort_values().index
            (line,) = ax.plot(floats(x[order]), scale * floats(heights[order]), **look.line(), **look.points(3))
            entries.append((line, name))
        ax.set(ylim=(0, 104 if scale == 100 else 1.08 * heights.fillna(0).max() or 1), ylabel=label)
        legend(ax, [*entries, *_mark(ax, ranking, x, scale * heights)])
        return Chart(ax, ranking)
    rows, y = _places(ranking, axes[1])
    cells = np.full((len(rows), len(levels)), np.nan)
    for row, column, height in reversed(list(zip(y, x, heights, strict=True))):  # The best-ranked is written last.
        if row % 1 == column % 1 == 0:
            cells[int(row), int(column)] = scale * height
    mesh = ax.pcolormesh(np.arange(len(levels) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, cells, cmap="cividis")
    mesh.set_rasterized(True)
    canvas.colour_bar(ax, mesh, label, pad=0.02)
    canvas.spaced_ticks(ax.xaxis, list(map(_text, levels)), 6)
    canvas.spaced_ticks(ax.yaxis, list(map(_text, rows)), 10)
    ax.set_ylabel(literal(axes[1].removeprefix(GRID_PREFIX)))
    hidden = len(axes) > 2 or ranking["algorithm"].nunique() > 1
    legend(ax, _mark(ax, ranking, x, y), "Each cell shows its best-ranked setting." if hidden else "")
    return Chart(ax, ranking)


def front(ranking: pd.DataFrame, target: Any = None) -> Chart:
    """A simulated sweep's settings, by time against resends."""
    (ax,), rows = panels(target), ranking.dropna(subset="time_change").sort_values("resent_share")
    looks: dict[str, tuple[Any, dict[str, Any]]] = {
        "tried": (rows.index, {"marker": ".", "markersize": 3, "color": "0.7", "linestyle": ""}),
        "front": (rows["trade_off"], {"marker": ".", "color": "C0", "linewidth": 1, "drawstyle": "steps-post"}),
        "default": (rows["default"], {"marker": "o", "color": INK, "fillstyle": "none", "linestyle": ""}),
        "ranked first": (
            rows["rank"].eq(1) & ~rows["default"],
            {"marker": "*", "markersize": 8, "color": "C1", "linestyle": ""},
        ),
    }
    drawn = [
        (ax.plot(100 * rows.loc[which, "resent_share"], 100 * rows.loc[which, "time_change"], **look)[0], name)
        for name, (which, look) in looks.items()
        if len(rows.loc[which])
    ]
    if not rows["resent_share"].any():  # Or the axis would reach below 0.
        ax.set_xlim(-0.05, 1)
    ax.set(xlabel="Resent (% of the data)", ylabel="Time against the default (%)")
    legend(ax, drawn)
    canvas.mark_predicted(ax)
    return Chart(ax, ranking)
