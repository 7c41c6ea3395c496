"""Summaries as cells of text, for the terminal and for the report."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from searchtrace.model.columns import COUNTS, JUDGED_SHARES, STATUSES
from searchtrace.present.text import TextTable, number

MEASURES = {"exit_s": "exit (s)", "goodput_mbps": "goodput (Mb/s)", "headroom_rtts": "headroom (RTTs)"}


def percent(share: Any) -> str:
    if pd.isna(share):
        return "-"
    return f"{share:.0%}" if share in (0, 1) or 0.005 < share < 0.995 else "<1%" if share < 0.5 else ">99%"


def between(low: Any, high: Any) -> str:
    return "" if pd.isna(low) else f" ({number(low)}-{number(high)})"


def summary_tables(summary: pd.DataFrame, by: Sequence[str]) -> list[TextTable]:
    lines, keys = summary.to_dict("records"), [*by, "rule"]
    statuses = [s for s in STATUSES if s not in ("no-exit", "error") or summary[COUNTS[s]].any()]
    counts = TextTable(
        "Flows by status, and each verdict's share of the flows that could be judged",
        [*keys, "runs", *statuses, "judged", *JUDGED_SHARES],
        [
            [
                *(str(line[key]) for key in keys),
                *(f"{line[name]:,}" for name in ("runs", *(COUNTS[s] for s in statuses), "n_judged")),
                *(percent(line[share]) for share in JUDGED_SHARES.values()),
            ]
            for line in lines
        ],
        len(keys),
    )
    measures = TextTable(
        "Median (quartiles) of only those flows that have the figure, and how many do",
        [
            *keys,
            "exited",
            MEASURES["exit_s"],
            MEASURES["goodput_mbps"],
            "then lost",
            MEASURES["headroom_rtts"],
        ],
        [],
        len(keys),
    )
    for line in lines:
        exit_s, goodput, headroom = (
            number(line[f"{name}_median"]) + between(line[f"{name}_q1"], line[f"{name}_q3"]) for name in MEASURES
        )
        replayed = line["runs"] - line["n_unfit"] - line["n_error"]  # As in the figures' legends
        exited, lost = (f"{line[f'{name}_n']:,} of {replayed:,}" for name in ("exit_s", "headroom_rtts"))
        measures.rows.append([*(str(line[key]) for key in keys), exited, exit_s, goodput, lost, headroom])
    return [counts, measures]
