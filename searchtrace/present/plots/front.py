"""A tuning's settings, by time against resends."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from searchtrace.present.plots.canvas import legend, mark_predicted, panels
from searchtrace.present.plots.style import INK


def front(ranking: pd.DataFrame, target: Any = None) -> Axes:
    (ax,), rows = panels(target), ranking.dropna(subset="time_change").sort_values("resent_share")
    looks: dict[str, tuple[Any, dict[str, Any]]] = {
        "tried": (rows.index, {"marker": ".", "markersize": 3, "color": "0.7", "linestyle": ""}),
        "front": (rows["trade_off"], {"marker": ".", "color": "C0", "linewidth": 1, "drawstyle": "steps-post"}),
        "default": (rows["default"], {"marker": "o", "color": INK, "fillstyle": "none", "linestyle": ""}),
        "winner": (rows["winner"] & ~rows["default"], {"marker": "*", "markersize": 8, "color": "C1", "linestyle": ""}),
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
    mark_predicted(ax)
    return ax
