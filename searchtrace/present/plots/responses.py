"""A flow's responses: a strip for the whole connection, and their starts on the panels below it."""

import numpy as np
from matplotlib.axes import Axes

from searchtrace.model.arrays import Array, steps
from searchtrace.model.trace import Trace
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, thinned
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.style import GREY, INK, PALE
from searchtrace.present.text import counted, number

MOST_MARKED = 20  # More lines than this would hide the curves.
COLUMNS = 1000  # Responses that begin within so small a part of the strip share a bar.


def curve(trace: Trace, time_us: Array, values: Array) -> tuple[Array, Array]:
    """Points to plot against seconds, broken off between responses, where nothing was measured."""
    time_s, values = thinned(time_us / 1e6, values)
    found = trace.transfer.pieces
    pauses_s = found["start_us"][1:][found["start_us"][1:] - found["end_us"][:-1] > trace.min_rtt_us] / 1e6
    if not 0 < np.count_nonzero(pauses_s < time_s[-1]) <= MOST_MARKED:
        return time_s, values
    at = steps(pauses_s.searchsorted(time_s)).nonzero()[0] + 1
    return np.insert(time_s, at, np.nan), np.insert(values.astype(float), at, np.nan)


def mark_responses(axes: list[Axes], trace: Trace, span: Span) -> Entries:
    """A single download needs no marks."""
    found = trace.transfer.pieces
    if len(found) < 2:
        return []
    _strip(axes[0].inset_axes((0, 1.5, 1, 0.14)), trace, span)
    starts_us = found["start_us"][span.holds(found["start_us"])]
    if not 0 < len(starts_us) <= MOST_MARKED:
        return []
    lines = [ax.axvline(at / 1e6, color=GREY, lw=0.6, ls=":", zorder=1) for ax in axes for at in starts_us]
    return [(lines[0], "response begins")]


def _strip(ax: Axes, trace: Trace, span: Span) -> None:
    found = trace.transfer.pieces
    until_us = max(int(found["end_us"][-1]), span.until_us)
    _, firsts = np.unique(found["start_us"] * COLUMNS // until_us, return_index=True)
    from_s, to_s = found["start_us"][firsts] / 1e6, np.maximum.reduceat(found["end_us"], firsts) / 1e6
    ax.axvspan(span.from_us / 1e6, span.until_us / 1e6, facecolor=PALE, edgecolor=GREY, lw=0.5)
    ax.broken_barh(list(zip(from_s, to_s - from_s, strict=True)), (0.25, 0.5), color=INK, lw=0.3, zorder=2)
    ax.set(xlim=(0, 1.01 * until_us / 1e6), ylim=(0, 1), yticks=[])
    ax.xaxis.set_major_formatter("{x:g} s")
    ax.tick_params(labelsize=SMALL_POINTS - 1, length=2, pad=1)
    ax.spines[["left", "right", "top"]].set_visible(False)
    words = f"{counted(len(found), 'response')}, busy {number(trace.busy_us / 1e6, 's')}; the box is drawn below"
    ax.set_title(words, loc="left", fontsize=SMALL_POINTS, pad=2)
