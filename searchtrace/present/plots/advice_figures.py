"""The two figures of advice: what each change gains for its cost, and which kinds of visit get that gain."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from searchtrace.model.columns import VISIT_KINDS
from searchtrace.present.advice_rows import Lines, groups_of
from searchtrace.present.candidate_words import is_baseline, row_name
from searchtrace.present.plots import canvas, gains
from searchtrace.present.plots.chart import Chart, NothingToDrawError, rows_axis
from searchtrace.present.plots.style import INK
from searchtrace.present.tables import to_rows
from searchtrace.present.text import percent

COLUMNS = {"busy_change": "change", "busy_change_low": "low", "busy_change_high": "high"}
LEAST_SCALE = 0.1  # The colours span at least this change, so that a point or two does not look large.
PALER = 2  # The scale reaches this far past the largest change, so that dark text can be read on every cell.
NAME_CHARACTERS, KIND_CHARACTERS = 24, 10  # Labels are wrapped at these widths.
ROW_INCHES, KIND_INCHES = 0.27, 0.55


def _first_group(table: pd.DataFrame) -> Lines:
    return groups_of(to_rows(table) if isinstance(table, pd.DataFrame) else [])[0]


def gain_against_cost(table: pd.DataFrame, target: Any) -> Chart:
    group = _first_group(table)
    # The recorded sender comes first and the recommended next, in case not all fit.
    rows = sorted(group.rows, key=lambda row: (not is_baseline(row), not row["recommended"]))
    shown = pd.DataFrame([row | {"name": row_name(row)} for row in rows]).rename(columns=COLUMNS)
    types = {"name": str} | dict.fromkeys([*COLUMNS.values(), "resent_share"], float) | {"recommended": bool}
    about = f": {group.name}" if group.name else ""
    return gains.gain_against_cost(shown[list(types)].astype(types), target, about, "waiting time")


def gain_by_kind(table: pd.DataFrame, target: Any) -> Chart:
    """Draw the change in waiting as a grid, with a row for each candidate and a column for each kind of visit."""
    group = _first_group(table)
    rows, shares = group.by_kind[: gains.MOST_SERIES], group.kind_shares
    if not rows:
        raise NothingToDrawError("These rows hold no change for any kind of visit.")
    changes = pd.DataFrame(rows)[["busy_change", *(f"{kind}_busy_change" for kind in shares)]].astype(float)
    (ax,) = canvas.panels(target, inches=1 + ROW_INCHES * len(rows))
    if canvas.is_ours(ax):
        ax.figure.figure.set_figwidth(max(canvas.COLUMN_INCHES, _width_inches(group)))
    scale = PALER * max(LEAST_SCALE, float(changes.abs().max().max()))
    ax.imshow(changes, cmap="RdBu_r", vmin=-scale, vmax=scale, aspect="auto", interpolation="none")
    for (down, across), change in np.ndenumerate(changes.to_numpy()):
        weight = "bold" if rows[down]["recommended"] else "normal"
        text = "-" if np.isnan(change) else f"{change:+z.0%}"
        ax.text(across, down, text, ha="center", va="center", fontsize=canvas.SMALL_POINTS, color=INK, weight=weight)
    ax.axvline(0.5, color="white", linewidth=3)
    names = [f"{row_name(row)} (recommended)" if row["recommended"] else row_name(row) for row in rows]
    rows_axis(ax, [canvas.literal(name, NAME_CHARACTERS) for name in names])
    kinds = [
        f"{textwrap.fill(VISIT_KINDS[k], KIND_CHARACTERS, break_long_words=False)}\n({percent(share)})"
        for k, share in shares.items()
    ]
    ax.set_xticks(range(len(kinds) + 1), ["all visits", *kinds])
    ax.tick_params(length=0, labelsize=canvas.TINY_POINTS)
    ax.spines[:].set_visible(False)
    ax.set_xlabel("Kind of visit (share of waiting)")
    canvas.heading(ax, "Predicted change in waiting time")
    return Chart(ax, pd.concat([pd.Series(names, name="name"), changes], axis=1))


def _width_inches(group: Lines) -> float:
    """Allow the room of two columns for the names of the changes, and one for all visits."""
    return KIND_INCHES * (len(group.kind_shares) + 3.5)


def both(table: pd.DataFrame) -> Figure:
    """Draw the two side by side, or the first alone if no kind of visit changes."""
    figure, group = canvas.blank_figure(), _first_group(table)
    if not group.by_kind:
        gain_against_cost(table, figure)
        return figure
    inches = 3 + 0.1 * min(len(group.rows), gains.MOST_SERIES)  # With room for the legend
    figure.set_size_inches(canvas.COLUMN_INCHES + max(canvas.COLUMN_INCHES, _width_inches(group)), inches)
    figure.composed = True
    parts = figure.subfigures(1, 2, width_ratios=(canvas.COLUMN_INCHES, figure.get_figwidth() - canvas.COLUMN_INCHES))
    left, right = (part.subplots() for part in np.ravel(np.array(parts, object)))
    for ax in (left, right):
        canvas.as_for_paper(ax)
    gain_against_cost(table, left)
    gain_by_kind(table, right)
    words = "Predicted change in the clients' waiting time. Below 0 is faster, and bars are 95% intervals."
    figure.suptitle(words, fontsize=canvas.FONT_POINTS, style="italic")
    canvas.refit_legends(left)
    return figure
