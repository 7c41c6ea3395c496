"""The FreeBSD poster's figure 3: exit time, goodput at exit and headroom, side by side."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from searchtrace.present.plots import replayed
from searchtrace.present.plots.canvas import PaperFigure, panels, say
from searchtrace.present.plots.chart import Chart, NothingToDrawError
from searchtrace.present.plots.composing import LegendChoice, place_legend

INCHES = (7.1, 2.2)  # Both columns of a page
PANELS: list[Callable[..., Chart]] = [replayed.exit_times, replayed.goodputs, replayed.headroom]


def poster(runs: pd.DataFrame, target: Any, legend: LegendChoice) -> list[Axes]:
    replayed.by_rule(runs, "exit_s")  # Refuses before a figure is opened.
    axes = panels(target, 3, widths=(1, 1, 1))
    if isinstance(figure := axes[0].figure, PaperFigure):
        figure.composed = True
        figure.set_size_inches(*INCHES)
    for ax, draw in zip(axes, PANELS, strict=True):
        try:
            draw(runs, ax)
        except NothingToDrawError:
            say(ax, "No flow has this value.")
        place_legend(ax, legend)
    return axes
