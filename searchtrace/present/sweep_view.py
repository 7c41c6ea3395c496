"""A sweep's ranking as cells of text, for the terminal and for the report."""

from collections import Counter
from typing import Any

import pandas as pd

from searchtrace.evaluate.verdict import MOST_PIPES
from searchtrace.predict.ranges import RESENDS_ERROR
from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.present.campaign_view import IN_TIME_MEANS
from searchtrace.present.text import (
    Columns,
    Line,
    TextTable,
    counted,
    counts_text,
    listed,
    number,
    percent,
    table_of,
    whole,
    with_range,
)
from searchtrace.stats.aims import AIMS, conflicts
from searchtrace.stats.holdout import Holdout
from searchtrace.stats.intervals import LEAST_PAIRS
from searchtrace.stats.predicted_costs import RESENDS

SHOWN_RANKS = 10
SHOWN_CAUSES = 3
ORDERS = {
    "chokepoint": "exits in time, then by fewer late, by windows that fit the pipe, and by the shorter queue",
    "window": "windows that fit the pipe, then by fewer late, then by exits in time",
    "download": "predicted download time, then by predicted resends",
    "resends": "predicted resends, then by predicted download time",
}
WISHES = {
    "chokepoint": "the most exits in time",
    "late": "the fewest late flows",
    "window": "the most windows that fit",
    "download": "the shortest download",
    "resends": "the fewest resends",
}
REPLAYED: Columns = [
    ("in time", lambda line: _share(line, "in_time", "n_judged")),
    ("at-chokepoint", lambda line: _share(line, "at_chokepoint", "n_judged")),
    ("early", lambda line: _share(line, "early", "n_judged")),
    ("late", lambda line: _share(line, "late", "n_judged")),
    ("judged", lambda line: whole(line["n_judged"])),
    ("window: under", lambda line: _share(line, "under", "n_windows")),
    ("fits", lambda line: _share(line, "fits", "n_windows")),
    ("over", lambda line: _share(line, "over", "n_windows")),
    ("median pipes", lambda line: f"{line['exit_bdp_ratio_median']:,.2f}" if line["n_windows"] else "-"),
    ("queue (ms)", lambda line: whole(line["exit_queue_ms_median"])),
]
PREDICTED: Columns = [
    ("predicted download (s)", lambda line: number(line["predicted_s_mean"]) if line["n_predicted"] else "failed"),
    ("against default", lambda line: "-" if pd.isna(line["change"]) or line["default"] else f"{line['change']:+z.1%}"),
    ("predicted resends", lambda line: counts_text(*(line[f"{name}_mean"] for name in RESENDS))),
]
SHARE_RANGE = " ({share_low:.0%}-{share_high:.0%})"
HELD_OUT_REPLAYED: Columns = [
    ("in time", lambda line: percent(line["in_time_share"])),
    ("at-chokepoint", lambda line: percent(line["at_chokepoint_share"]) + SHARE_RANGE.format_map(line)),
    ("late", lambda line: percent(line["late_share"])),
    ("fits", lambda line: percent(line["fits_share"])),
    ("exited", lambda line: whole(line["n_exited"])),
    ("goodput (Mb/s)", lambda line: with_range(line, "goodput_mbps_median", "goodput_low_mbps", "goodput_high_mbps")),
]
HELD_OUT_PREDICTED: Columns = [
    ("predicted download (s)", lambda line: number(line["predicted_s_mean"])),
    ("predicted resends", lambda line: whole(line["predicted_resends_mean"])),
]


def _share(line: Line, name: str, count: str) -> str:
    return percent(line[f"{name}_share"]) if line[count] else "-"


def ranking_table(ranking: pd.DataFrame, of_what: str = "flows", rank_by: str = "chokepoint") -> TextTable:
    shown = ranking[(ranking["rank"] <= SHOWN_RANKS) | ranking["default"] | ranking["trade_off"]]
    if predicted := AIMS[rank_by].predicted:
        shown = shown.assign(change=shown["predicted_s_mean"] / shown["predicted_s_mean"][shown["default"]].iloc[0] - 1)
    flows = counted(ranking["n_predicted" if predicted else "runs"].max(), of_what.removesuffix("s"))
    caption = f"{counted(len(ranking), 'setting')} on {flows}, ranked by {ORDERS[rank_by]}"
    names: Columns = [("rank", "rank"), ("setting", lambda line: line["rule"] + " (default)" * line["default"])]
    return table_of(caption, shown.to_dict("records"), names + (PREDICTED if predicted else REPLAYED), 2)


def holdout_table(holdout: Holdout) -> TextTable:
    lines, names = holdout.table.to_dict("records"), [("", "role"), ("setting", "rule")]
    if "n_predicted" in holdout.table:
        caption = f"Predicted on {counted(lines[0]['n_predicted'], 'held-out flow')}"
        return table_of(caption, lines, [*names, *HELD_OUT_PREDICTED], 2)
    caption = f"On {counted(holdout.table['runs'].max(), 'held-out flow')}, with 95% intervals"
    return table_of(caption, lines, [*names, *HELD_OUT_REPLAYED], 2)


def sweep_remarks(ranking: pd.DataFrame, holdout: Holdout | None, rank_by: str = "chokepoint") -> list[str]:
    aim, first = AIMS[rank_by], ranking.iloc[0]
    remarks = []
    if not aim.predicted and not first[aim.column]:
        what = "exit in time" if rank_by == "chokepoint" else "leave with a window that fits the pipe"
        remarks.append(f"No setting is known to be good: on these flows, none can be shown to {what}.")
    elif first["default"]:
        remarks.append("No setting beats the default.")
    elif not holdout:
        remarks.append("These figures come from the flows that chose the ranking, so they flatter it. Use a holdout.")
    if holdout and not first["default"]:
        remarks.append(_held_out_finding(holdout, rank_by))
    remarks += _faults(first, aim.predicted)
    for (one, other), ranks in conflicts(ranking, aim).items():
        remarks.append(
            f"No setting has both {WISHES[one]} and {WISHES[other]}. From the one aim to the other, "
            f"those that no other beats on both are ranks {', '.join(map(str, ranks))}."
        )
    if aim.predicted:
        remarks.append(
            f"These are predictions by simulation, as means over the same flows. Times within one step of "
            f"{MODEL_ERROR:.0%} count as equal, and resends within one of {RESENDS_ERROR:.0%}: the model's own error."
        )
        if failed := int((ranking["n_predicted"] == 0).sum()):
            remarks.append(f"{counted(failed, 'setting')} failed in a simulation, and came last. 'whatif' says why.")
    elif ranking["n_censored"].any():
        remarks.append(
            "Some senders left slow start by themselves. Their flows hide later exits, which favours settings "
            "that exit soon. A ranking by download or resends simulates each setting, and sees past that."
        )
    return remarks if aim.predicted else [*remarks, IN_TIME_MEANS]


def _held_out_finding(holdout: Holdout, rank_by: str) -> str:
    lead, scale, unit = {
        "chokepoint": ("Best less default, in exits in time", 100, " points"),
        "window": ("Best less default, in windows that fit", 100, " points"),
        "download": ("Predicted time that the best saves over the default", 100, "%"),
        "resends": ("Predicted resends that the best saves over the default", 1, " a flow"),
    }[rank_by]
    gain, low, high = (scale * value for value in holdout.aim_gain)
    if pd.isna(gain):
        return "No held-out flow has a prediction for both the best and the default, so the ranking is untested."
    if pd.isna(low):
        return f"{lead}: {gain:+z,.0f}{unit}. An interval takes {LEAST_PAIRS} held-out flows with predictions."
    # Every flow can share the model's error, so no number of flows proves a gain that is within it.
    default = holdout.table.iloc[1]
    margin = {"download": 100 * MODEL_ERROR, "resends": RESENDS_ERROR * default.get("predicted_resends_mean", 0)}
    least, real = margin.get(rank_by, 0), "a predicted gain" if rank_by in margin else "a real gain"
    finding = real if low > least else "worse" if high < -least else "no clear gain"
    return f"{lead}: {gain:+z,.0f}{unit} ({low:+z,.0f} to {high:+z,.0f}): {finding}."


def _faults(first: "pd.Series[Any]", predicted: bool) -> list[str]:
    """Coming first is not the same as doing well."""
    early, late, under, over = (
        round(first[f"{name}_share"] * first["runs"]) for name in ("early", "late", "under", "over")
    )
    faults = [f"exits early on {early:,}"] * bool(early) + [f"is late on {late:,}"] * bool(late)
    if too_late := round(first["too_late_share"] * first["runs"]):
        faults.append(f"exits too late to avoid the loss on {too_late:,}")
    if under:
        least = first["exit_bdp_ratio_least"]
        faults.append(f"leaves with too small a window on {under:,} (down to {least:.2g} of the pipe)")
    if over:
        faults.append(f"leaves with over {MOST_PIPES} pipes on {over:,}")
    flows = counted(first["runs"], "replayed flow" if predicted else "flow")
    return [f"Of {flows}, the first setting {listed(faults)}."] if faults else []


def left_out_remarks(causes: Counter[str]) -> list[str]:
    shown = causes.most_common(SHOWN_CAUSES)
    remarks = [
        f"{counted(count, 'flow')} left out{', for example' * (count > 1)}: {cause.rstrip('.')}."
        for cause, count in shown
    ]
    rest = causes.total() - sum(count for _, count in shown)
    return remarks + [f"{counted(rest, 'more flow')} left out for other reasons."] * bool(rest)


def slower_remarks(slower: dict[str, float]) -> list[str]:
    worst = sorted(slower, key=lambda file: -slower[file])[:SHOWN_CAUSES]
    named = ", ".join(f"{file} ({slower[file]:+.0%})" for file in worst)
    files = counted(len(slower), "held-out file")
    return [f"It is predicted slower than the default on {files}: {named}."] if slower else []
