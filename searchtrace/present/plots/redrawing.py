"""Axes remember the flows that were drawn on them, so that one more flow makes an overlay in place of a muddle."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, ScalarFormatter

from searchtrace.evaluate.analysis import Analysis
from searchtrace.present.plots.canvas import is_ours

REMEMBERED = "searchtrace_flows"  # Kept on a figure's first panel


class _Drawing(NamedTuple):
    kind: str
    analyses: Sequence[Analysis]
    artists: list[Artist]  # Ours, and not the caller's


def _given_axes(target: Any) -> list[Axes]:
    return [ax for ax in np.ravel(np.array(target, object)) if isinstance(ax, Axes)]


def _artists(axes: Sequence[Axes]) -> list[Artist]:
    found: list[Artist] = []
    for ax in axes:
        found += [*ax.lines, *ax.patches, *ax.collections, *ax.texts, *ax.child_axes, *filter(None, [ax.get_legend()])]
    return found + list(axes[0].figure.legends) if axes and is_ours(axes[0]) else found


def _drawing_on(axes: Sequence[Axes], kind: str) -> _Drawing | None:
    """Axes that were cleared since then have none."""
    drawing: _Drawing | None = vars(axes[0]).get(REMEMBERED) if axes else None
    if drawing and drawing.kind == kind and set(drawing.artists) & set(axes[0].lines):
        return drawing
    return None


def flows_on(target: Any, kind: str) -> Sequence[Analysis]:
    drawing = _drawing_on(_given_axes(target), kind)
    return drawing.analyses if drawing else []


def redraw(target: Any, kind: str, analyses: Sequence[Analysis], draw: Callable[[], Any]) -> Any:
    """Draw in place of an earlier figure of this kind. Whatever the caller added to the axes stays."""
    axes = _given_axes(target)
    if earlier := _drawing_on(axes, kind):
        for artist in set(earlier.artists) & set(_artists(axes)):
            artist.remove()
        for ax in axes:  # A panel that had nothing to show has lost its ticks.
            ax.yaxis.set(major_locator=AutoLocator(), major_formatter=ScalarFormatter())
        if is_ours(axes[0]) and axes[0].figure.get_suptitle():
            axes[0].figure.suptitle("")
    theirs = set(_artists(axes))
    axes = _given_axes(drawn := draw())
    vars(axes[0])[REMEMBERED] = _Drawing(kind, analyses, [artist for artist in _artists(axes) if artist not in theirs])
    return drawn
