"""What each change would gain, what it would cost, and how its times are spread. All of it is predicted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from searchtrace.present.plots import canvas
from searchtrace.present.plots.chart import Chart, NothingToDrawError, span
from searchtrace.present.plots.style import BUILT_IN, GREY, INK, OTHERS, Look

BASELINE = Look(INK, "o", "-")
MOST_SERIES = 16  # A legend of more is taller than its figure.
RING: dict[str, Any] = {"marker": "o", "markerfacecolor": "none", "markeredgecolor": INK, "linestyle": ""}


def _looks(names: Sequence[str]) -> list[Look]:
    """The first is the baseline's. A built-in rule has its own, however its name is spelled."""
    others = iter(OTHERS * len(names))
    return [BASELINE, *(BUILT_IN.get(name.lower()) or next(others) for name in names[1:])]


def gain_against_cost(points: pd.DataFrame, target: Any, about: str = "", of: str = "total time") -> Chart:
    """`points` has a name, change, low, high, recommended, and resent_share or resends. The baseline is first."""
    cost = "resent_share" if "resent_share" in points else "resends"
    points = points.dropna(subset=["change", cost])
    if points.empty:
        raise NothingToDrawError("No flow was predicted, so there is no gain to draw.")
    (ax,), entries = canvas.panels(target, inches=2.5), canvas.Entries()
    note, points = _cut_note(len(points)), points.head(MOST_SERIES)
    ax.axhline(0, color=GREY, linewidth=0.6)
    looks = _looks(list(points["name"]))
    # Candidates with the same result would hide one another, so they share a point.
    for _, same in points.reset_index(drop=True).groupby([cost, "change"], sort=False):
        point, look = same.iloc[0], looks[same.index[0]]
        ends = same[["low", "high"]].astype(float)
        ax.plot([point[cost]] * 2, [ends["low"].min(), ends["high"].max()], color=look.colour, linewidth=0.8, alpha=0.6)
        style: dict[str, Any] = look.points(4.5) | {"linestyle": "", "zorder": 4 if look is BASELINE else 3}
        entries.append((ax.plot(point[cost], point["change"], **style)[0], " = ".join(same["name"])))
    if len(chosen := points[points["recommended"]]):
        ax.plot(chosen[cost], chosen["change"], markersize=11, zorder=5, **RING)
        entries.append((Line2D([], [], markersize=8, **RING), "recommended"))
    most = points[cost].max() or (0.01 if cost == "resent_share" else 1)
    ax.set_xlim(-0.06 * most, 1.08 * most)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=cost == "resends"))
    ax.margins(y=0.1)
    if np.ptp(ax.get_ylim()) < 0.02:
        ax.set_ylim(-0.02, 0.02)
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: f"{x:z,.0f}" if cost == "resends" else f"{round(100 * x, 6):zg}%")
    )
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{round(100 * y, 6):zg}%"))
    ax.set_xlabel("Segments resent in all" if cost == "resends" else "Share of data resent")
    ax.set_ylabel(f"Change in {of}")
    canvas.name_kind(ax, "Predicted", about)
    canvas.legend(ax, entries, f"Lower is faster. Bars: 95% intervals.{note}")
    return Chart(ax, points)


def times(curves: pd.DataFrame, target: Any) -> Chart:
    """`curves` has a name, time_s and share. The baseline is first."""
    if curves.empty:
        raise NothingToDrawError("No flow was predicted, so there are no times to draw.")
    (ax,), entries = canvas.panels(target, inches=2.5), canvas.Entries()
    every = list(dict.fromkeys(curves["name"]))
    curves = curves[curves["name"].isin(names := every[:MOST_SERIES])]
    span(ax, curves["time_s"])
    for at, (name, look) in enumerate(zip(names, _looks(names), strict=True)):
        own = curves[curves["name"] == name]
        time_s, share = own["time_s"].to_numpy(), own["share"].to_numpy()
        line = look.line()
        line.update({"linewidth": 1.8, "zorder": 3} if not at else {"linewidth": 0.8})
        ax.plot([time_s[0], *time_s], [0, *share], drawstyle="steps-post", **line)
        # Candidates often share a curve, so each has its marker at a height of its own.
        height = (at + 0.5) / len(names)
        ax.plot(time_s[share.searchsorted(height)], height, zorder=4, **look.points(4))
        entries.append((Line2D([], [], **line, **look.points(4)), name))
    ax.set(xlabel="Time of a flow (s)", ylabel="Share of flows", ylim=(0, 1.04))
    canvas.name_kind(ax, "Predicted", "")
    canvas.legend(ax, entries, f"Every curve is simulated.{_cut_note(len(every))}")
    return Chart(ax, curves)


def _cut_note(count: int) -> str:
    return f" The first {MOST_SERIES} of {count}." if count > MOST_SERIES else ""
