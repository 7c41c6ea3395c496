"""What a panel has in view: its points, a y-axis that fits them, and a legend that names nothing else."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, StepPatch

from searchtrace.model.arrays import Array
from searchtrace.present.plots import canvas
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, thinned
from searchtrace.present.plots.span import Span

ROOM_BELOW, ROOM_ABOVE = 0.08, 0.2  # Of the values' range. Rounds are numbered in the room above.
FLAT_SHARE = 0.1  # A curve that does not move gets an axis as long as this share of its value.
EDGE = 1e-9  # Of a panel. A mark on its very edge can be rounded to lie outside.
ZOOMED_TICKS = 5  # Times within a short range have many digits.


def within(time_us: Array, span: Span) -> slice:
    """With one more on each side, so that a curve runs to the panel's edges."""
    first, stop = time_us.searchsorted(span.from_us), time_us.searchsorted(span.until_us, "right")
    return slice(max(int(first) - 1, 0), int(stop) + 1)


def thinned_in(span: Span | None, time_s: Array, values: Array) -> tuple[Array, Array]:
    """Cut before thinning, so that a short range keeps all its points."""
    shown = within(1e6 * time_s, span) if span else slice(None)
    return thinned(time_s[shown], values[shown])


def show_span(axes: Sequence[Axes], span: Span) -> None:
    """Set each panel's time axis, because a caller's axes may share none."""
    for ax in axes:
        ax.set_xlim(span.from_us / 1e6, span.until_us / 1e6)


def follow(ax: Axes, curves: Iterable[Any] | None = None, also: Sequence[float] = ()) -> None:
    """Fit the y-axis to what the panel's curves, or those given, do within its x-axis, and to the values `also`."""
    if curves is None:
        curves = [*ax.lines, *(patch for patch in ax.patches if isinstance(patch, StepPatch))]
    values = np.concatenate([also, *(_values_in_view(ax, curve) for curve in curves)])
    if len(values := values[np.isfinite(values)]):
        low, high = values.min(), values.max()
        length = high - low or FLAT_SHARE * abs(high) or 1
        bottom = low - ROOM_BELOW * length
        ax.set_ylim(bottom if low < 0 else max(bottom, 0), high + ROOM_ABOVE * length)
    ax.locator_params(axis="x", nbins=ZOOMED_TICKS)
    if ax.get_xscale() == ax.get_yscale() == "linear":
        ax.ticklabel_format(useOffset=False)


def _is_joined(artist: Line2D | Patch) -> bool:
    return not isinstance(artist, Line2D) or artist.get_linestyle() != "None"


def _values_in_view(ax: Axes, curve: Line2D | Patch) -> Array:
    """Give its points in view, and its height where it crosses an edge. A line across the panel has none."""
    if curve.get_transform() != ax.transData and not isinstance(curve, StepPatch):
        return np.zeros(0)
    x, y = np.asarray(curve.get_path().vertices).T
    left, right = ax.get_xlim()
    found = [y[(x >= left) & (x <= right)]]
    for edge in (left, right) if _is_joined(curve) else ():
        at = np.flatnonzero((x[:-1] < edge) & (x[1:] > edge))
        found.append(y[at] + (y[at + 1] - y[at]) * (edge - x[at]) / (x[at + 1] - x[at]))
    return np.concatenate(found)


def is_drawn(artist: Artist) -> bool:
    """Say whether any of it lies within its panel. A legend's stand-in has no panel, and counts as drawn."""
    if not isinstance(artist, Line2D | Patch) or not isinstance(artist.axes, Axes):
        return True
    artist.axes.get_ylim()  # This makes matplotlib settle limits that it chooses itself.
    points = (artist.get_transform() - artist.axes.transAxes).transform(artist.get_path().vertices)
    before = np.concatenate([points[:1], points[:-1]]) if _is_joined(artist) else points
    overlaps = (np.maximum(points, before) >= -EDGE) & (np.minimum(points, before) <= 1 + EDGE)
    return bool(overlaps.all(axis=1).any())


def drawn(entries: Entries) -> Entries:
    return [(artist, label) for artist, label in entries if is_drawn(artist)]


def key_above(ax: Axes, entries: Entries | None = None) -> None:
    """Name the curves of one panel, just above it. Without entries, those are the curves that have a label."""
    if entries is None:
        entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    style: dict[str, Any] = canvas.LEGEND_STYLE | {"handlelength": 1.6, "handletextpad": 0.4, "borderaxespad": 0.1}
    style |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
    if entries := drawn(entries):
        ax.legend(*zip(*entries, strict=True), fontsize=SMALL_POINTS, **style)


def legend_of_drawn(ax: Axes, entries: Entries, left_out: Sequence[str] = (), note: str = "") -> None:
    """What is out of view or `left_out` gets no entry. A line of text names it, on a caller's axes too."""
    left_out = [*left_out, *(label for artist, label in entries if not is_drawn(artist))]
    missing = f"Not drawn: {'; '.join(left_out)}" if left_out else ""
    before = ax.get_legend()
    canvas.legend(ax, drawn(entries), f"{note}\n{missing}".strip())
    if missing and (own := ax.get_legend()) and own is not before:
        own.set_title(canvas.paragraphs(missing))
        own.get_title().set_fontsize(canvas.TINY_POINTS)
