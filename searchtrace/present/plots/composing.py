"""Several figures side by side: one legend for them all, or none."""

import re
from typing import Any, Literal, TypeAlias

from matplotlib.axes import Axes
from matplotlib.legend import Legend

from searchtrace.model.errors import UsageError
from searchtrace.present.plots import canvas
from searchtrace.present.plots.canvas import BELOW, ENTRIES, is_ours, refit_legends

LegendChoice: TypeAlias = bool | Literal["shared"]
SHARED = "searchtrace-shared"
IN_PLACE_OF_LEGEND = "searchtrace-in-place-of-legend"  # Marks a label that only a panel without a legend needs.
# Where predictions are drawn on a caller's axes, the legend says so, or else a second line of the axis's label does.
PREDICTED_ENTRY, PREDICTED_LINE = "predicted; filled: replayed", "\nreplayed and predicted"
COUNT = re.compile(r"\s\((?:[\d,/]+|(?:[\d,/]+,\s|up\sto\s)([\d,]+)\spredicted)\)$")  # At the end of a label


def check_legend(choice: object) -> None:
    if choice not in (True, False, "shared"):
        raise UsageError(f"The legend is {choice!r}. Give True, False or 'shared'.")


def place_legend(ax: Axes, choice: LegendChoice) -> None:
    """Keeps, removes or shares the legend that a figure has just drawn."""
    own = ax.get_legend()
    for text in list(ax.texts):
        if choice and text.get_gid() == IN_PLACE_OF_LEGEND:
            text.remove()
    if choice and own and any(text.get_text() == PREDICTED_ENTRY for text in own.get_texts()):
        ax.set_xlabel(ax.get_xlabel().removesuffix(PREDICTED_LINE))
        canvas.legend(ax, vars(own)[ENTRIES])  # It moves up to the shorter label.
        own = ax.get_legend()
    if own is None and not choice and is_ours(ax) and ax.figure.legends:
        ax.figure.legends[-1].remove()
    elif own and choice in (False, "shared"):
        own.remove()
        if choice:
            _share(ax, own)
    refit_legends(ax)


def _with_most_predicted(name: str, *labels: str) -> str:
    """Where the panels' counts differ, the reader is still told that some values are predicted."""
    counts = [int(found[1].replace(",", "")) for found in map(COUNT.search, labels) if found and found[1]]
    return f"{name} (up to {max(counts):,} predicted)" if counts else name


def _share(ax: Axes, own: Legend) -> None:
    figure, merged = ax.figure, dict[str, tuple[Any, str]]()
    earlier = [legend for legend in figure.legends if legend.get_gid() == SHARED]
    for legend in (*earlier, own):
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
            name = COUNT.sub("", label := text.get_text())
            first, known = merged.setdefault(name, (handle, label))
            if known != label:  # A count stays only if it holds for every panel.
                merged[name] = first, _with_most_predicted(name, known, label)
    for legend in earlier:
        legend.remove()
    handles, labels = [handle for handle, _ in merged.values()], [label for _, label in merged.values()]
    for rows in range(1, len(labels) + 1):
        made = figure.legend(handles, labels, ncols=-(-len(labels) // rows), **BELOW)
        made.set_gid(SHARED)
        if rows == len(labels) or made.get_window_extent().width <= figure.bbox.width:
            return
        made.remove()
