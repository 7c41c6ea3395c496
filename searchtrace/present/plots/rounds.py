"""Marks where each round of a flow begins, and numbers the rounds."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from searchtrace.model.arrays import run_starts
from searchtrace.model.trace import Trace
from searchtrace.present.plots.canvas import TINY_POINTS, Entries
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.style import GREY

MOST_ROUNDS = 60  # Lines that are closer than so many across a column run together into grey.
MOST_NUMBERS = 12  # So many numbers of three digits fit across it.
HAIRLINE = "#D0D0D0"


def mark_rounds(axes: Sequence[Axes], numbered: Axes, trace: Trace, span: Span) -> Entries:
    """Draw a hairline behind the curves at each round's first ACK, unless the lines would run together."""
    starts = trace.acks[run_starts(trace.acks["round"])]
    starts = starts[span.holds(starts["time_us"]) & (starts["round"] > 0)]
    width_us, gaps_us = span.until_us - span.from_us, np.diff(starts["time_us"])
    if not len(starts) or (len(gaps_us) and np.median(gaps_us) < width_us / MOST_ROUNDS):
        return []
    for ax in axes:
        ax.vlines(starts["time_us"] / 1e6, 0, 1, transform=ax.get_xaxis_transform(), color=HAIRLINE, lw=0.4, zorder=0.5)
    room_us, free_from_us = width_us // MOST_NUMBERS, 0
    for time_us, number in starts[["time_us", "round"]].tolist():
        if free_from_us <= time_us <= span.until_us - room_us // 2:
            free_from_us = time_us + room_us
            numbered.annotate(
                str(number),
                (time_us / 1e6, 1),
                (1.5, 0),
                xycoords=numbered.get_xaxis_transform(),
                textcoords="offset points",
                va="top",
                color=GREY,
                fontsize=TINY_POINTS,
                in_layout=False,
            )
    return [(Line2D([], [], color=HAIRLINE, linewidth=0.6), "round begins")]
