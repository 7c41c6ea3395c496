"""A strip for the whole of a flow's record, and the starts of its responses on the panels below it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from searchtrace.model.arrays import Array, steps
from searchtrace.model.trace import Trace
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, is_ours, thinned
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.style import GREY, INK, PALE
from searchtrace.present.text import counted, number

MOST_MARKED = 20  # More lines than this would hide the curves.
COLUMNS = 1000  # Responses that begin within so small a part of the strip share a bar.
WHOLE_SHARE = 0.95  # A figure that shows so much of a record leaves out only its closing ACKs.
STRIP_ABOVE_INCHES, STRIP_INCHES, STRIP_ROOM_INCHES = 0.38, 0.11, 0.45  # It clears its ticks and the panel's key.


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
    starts_us = found["start_us"][span.holds(found["start_us"])]
    if not 0 < len(starts_us) <= MOST_MARKED:
        return []
    lines = [ax.axvline(at / 1e6, color=GREY, lw=0.6, ls=":", zorder=1) for ax in axes for at in starts_us]
    return [(lines[0], "response begins")]


def show_the_rest(axes: list[Axes], trace: Trace, span: Span) -> None:
    """Where the span is only a part of the record, a strip above shows which part. So it does for many responses.

    Above a caller's axes there may be no room, so for a single download the time axis's label says it.
    """
    top, has_responses = axes[0], len(trace.transfer.pieces) > 1
    shown_us = min(span.until_us, trace.recorded_us) - span.from_us
    if not has_responses and shown_us >= WHOLE_SHARE * trace.recorded_us:
        return
    if not has_responses and not is_ours(top):
        axes[-1].set_xlabel(f"{axes[-1].get_xlabel()}, of {number(trace.recorded_us / 1e6, 's')} recorded")
        return
    if is_ours(top):
        top.figure.figure.set_figheight(top.figure.figure.get_figheight() + STRIP_ROOM_INCHES)
    panel: Any = top.transAxes  # It is affine, which its declared type does not say.
    inches_above = top.figure.dpi_scale_trans + ScaledTranslation(0, 1, panel)
    where = blended_transform_factory(top.transAxes, inches_above)
    _strip(top.inset_axes((0, STRIP_ABOVE_INCHES, 1, STRIP_INCHES), transform=where), trace, span)


def _strip(ax: Axes, trace: Trace, span: Span) -> None:
    found, until_us = trace.transfer.pieces, max(trace.recorded_us, span.until_us)
    if len(found) > 1:
        words = f"{counted(len(found), 'response')}, busy {number(trace.busy_us / 1e6, 's')}"
    else:
        found = np.array([(0, trace.recorded_us)], [("start_us", "i8"), ("end_us", "i8")])
        words = f"{number(trace.recorded_us / 1e6, 's')} recorded"
    _, firsts = np.unique(found["start_us"] * COLUMNS // until_us, return_index=True)
    from_s, to_s = found["start_us"][firsts] / 1e6, np.maximum.reduceat(found["end_us"], firsts) / 1e6
    ax.axvspan(span.from_us / 1e6, span.until_us / 1e6, facecolor=PALE, edgecolor=INK, lw=0.8, clip_on=False)
    ax.broken_barh(list(zip(from_s, to_s - from_s, strict=True)), (0.38, 0.24), color=INK, lw=0.3, zorder=2)
    ax.set(xlim=(0, 1.01 * until_us / 1e6), ylim=(0, 1), yticks=[])
    ax.xaxis.set_major_formatter("{x:g} s")
    ax.tick_params(labelsize=SMALL_POINTS - 1, length=2, pad=1)
    ax.spines[["left", "right", "top"]].set_visible(False)
    ax.set_title(f"{words}; the box is drawn below", loc="left", fontsize=SMALL_POINTS, pad=2)
