"""The two figures of advice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from searchtrace.model.columns import Row
from searchtrace.present.advice_rows import groups_of
from searchtrace.present.candidate_words import is_baseline, row_name
from searchtrace.present.plots import canvas, gains
from searchtrace.present.plots.chart import Chart
from searchtrace.present.tables import to_rows
from searchtrace.study.advice import Group, response_times_s

SHARES = np.arange(1, 201) / 200
COLUMNS = {"busy_change": "change", "busy_change_low": "low", "busy_change_high": "high"}


def _in_order(rows: Sequence[Row]) -> list[int]:
    """The recorded sender first and the recommended next, in case not all fit."""
    return sorted(range(len(rows)), key=lambda at: (not is_baseline(rows[at]), not rows[at]["recommended"]))


def gain_against_cost(table: pd.DataFrame, target: Any) -> Chart:
    group = groups_of(to_rows(table) if isinstance(table, pd.DataFrame) else [])[0]
    rows, about = group.rows, f": {group.name}" if group.name else ""
    shown = pd.DataFrame([rows[at] | {"name": row_name(rows[at])} for at in _in_order(rows)]).rename(columns=COLUMNS)
    types = {"name": str} | dict.fromkeys([*COLUMNS.values(), "resent_share"], float) | {"recommended": bool}
    return gains.gain_against_cost(shown[list(types)].astype(types), target, about)


def response_times(host: Group, target: Any) -> Chart:
    rows, times_s = host.rows, response_times_s(host.flows, SHARES)
    curves = [
        pd.DataFrame({"name": row_name(rows[at]), "time_s": times_s[:, at], "share": SHARES}).assign(
            recommended=rows[at]["recommended"]
        )
        for at in _in_order(rows)
    ]
    return gains.times(pd.concat(curves, ignore_index=True), target)


def both(table: pd.DataFrame, host: Group) -> Figure:
    """Side by side, two columns wide."""
    figure = canvas.blank_figure()
    inches = 3 + 0.1 * min(len(host.rows), gains.MOST_SERIES)  # With room for the legends
    left, right = canvas.panels(figure, 2, inches, (1, 1))
    figure.set_figwidth(2 * canvas.COLUMN_INCHES)
    figure.composed = True
    gain_against_cost(table, left)
    response_times(host, right)
    words = "All is predicted by simulation, the recorded sender too. Lower is faster; bars are 95% intervals."
    figure.suptitle(words, fontsize=canvas.FONT_POINTS, style="italic")
    canvas.refit_legends(left)
    return figure
