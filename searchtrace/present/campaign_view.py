"""Summaries as cells of text, for the terminal and for the report."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from searchtrace.model.columns import COUNTS, JUDGED_SHARES, STATUSES
from searchtrace.present.text import Columns, Line, TextTable, percent, table_of, with_range

MEASURES = {"exit_s": "exit (s)", "goodput_mbps": "goodput (Mb/s)", "headroom_rtts": "headroom (RTTs)"}


def summary_tables(summary: pd.DataFrame, by: Sequence[str]) -> list[TextTable]:
    lines, keys = summary.to_dict("records"), [*by, "rule"]
    statuses = [s for s in STATUSES if s not in ("no-exit", "error") or summary[COUNTS[s]].any()]
    counts = [
        [
            *(str(line[key]) for key in keys),
            *(f"{line[name]:,}" for name in ("runs", *(COUNTS[s] for s in statuses), "n_judged")),
            *(percent(line[share]) for share in JUDGED_SHARES.values()),
        ]
        for line in lines
    ]
    exit_s, goodput, headroom = ((heading, partial(_quartiles, name)) for name, heading in MEASURES.items())
    measures: Columns = [*zip(keys, keys, strict=True), ("exited", partial(_having, "exit_s")), exit_s, goodput]
    measures += [("then lost", partial(_having, "headroom_rtts")), headroom]
    of_counts = "Flows by status, and each verdict's share of the flows that could be judged"
    of_measures = "Median (quartiles) of only those flows that have the figure, and how many do"
    return [
        TextTable(of_counts, [*keys, "runs", *statuses, "judged", *JUDGED_SHARES], counts, len(keys)),
        table_of(of_measures, lines, measures, len(keys)),
    ]


def _quartiles(name: str, line: Line) -> str:
    return with_range(line, f"{name}_median", f"{name}_q1", f"{name}_q3")


def _having(name: str, line: Line) -> str:
    """Of the flows that were replayed, as in the figures' legends."""
    return f"{line[f'{name}_n']:,} of {line['runs'] - line['n_unfit'] - line['n_error']:,}"
