"""A sweep's ranking and its test in words, for the terminal and for the report."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import pandas as pd

from searchtrace.deploy.hosts import deploy_lines
from searchtrace.evaluate.verdict import MOST_PIPES
from searchtrace.model.columns import Row
from searchtrace.present.campaign_view import IN_TIME_MEANS
from searchtrace.present.terminal import tables_as_text
from searchtrace.present.text import (
    Columns,
    Line,
    TextTable,
    change_text,
    counted,
    listed,
    number,
    percent,
    table_of,
    whole,
)
from searchtrace.stats.summary import SAME_FLOW
from searchtrace.study.holdout import Holdout
from searchtrace.study.replayed_ranking import AIMS, GAINS, conflicts
from searchtrace.study.simulated_ranking import SIMULATED_AIMS
from searchtrace.study.sweeping import Swept

SHOWN_RANKS = 10
SHOWN_CAUSES = 3
ORDERS = {
    "chokepoint": "exits in time, then by fewer late, by windows that fit the pipe, and by the shorter queue",
    "window": "windows that fit the pipe, then by fewer late, then by exits in time",
    "download": "predicted time, within the limit on resends",
    "resends": "predicted resends, in no more time",
}
WISHES = {
    "chokepoint": "the most exits in time",
    "late": "the fewest late flows",
    "window": "the most windows that fit",
}
GAIN_WORDS = {  # What each aim's gain is in, its unit, and the format of its numbers
    "chokepoint": ("exits in time", " points", "+z.0f"),
    "window": ("windows that fit", " points", "+z.0f"),
    "download": ("predicted time", "%", "+z.0f"),
    "resends": ("predicted resends", "% of the data", "+z.1f"),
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
    ("download (s)", lambda line: number(line["predicted_s_mean"])),
    ("time against default (95% interval)", lambda line: "" if line["default"] else change_text(line, "time_change")),
    ("resent", lambda line: f"{line['resent_share']:.1%}" if line["n_predicted"] else "-"),
    ("", lambda line: "" if line["default"] else line["objection"]),
]


def _share(line: Line, name: str, count: str) -> str:
    return percent(line[f"{name}_share"]) if line[count] else "-"


def is_clear(ranking: pd.DataFrame, holdout: Holdout | None) -> bool:
    """Whether the first setting is clearly better than the default. Where it was tested, the test decides."""
    return bool((holdout.table if holdout else ranking)["objection"].iloc[0] == "")


def sweep_text(done: Swept) -> str:
    remarks = sweep_remarks(done.ranking, done.holdout, done.aim)
    if done.aim in SIMULATED_AIMS:
        remarks += left_out_remarks(done.rows())
    if done.wanted_holdout and not done.holdout:
        remarks.append("Nothing was held out, because that takes two files or paths that can be used.")
    if done.untried:
        remarks.append(f"The grid is too large to list, so a search passed over {counted(done.untried, 'setting')}.")
    if done.dropped:
        more = ", and more" if done.dropped[SHOWN_RANKS:] else ""
        remarks.append(f"Not tried, since they need a rebuild: {', '.join(done.dropped[:SHOWN_RANKS])}{more}.")
    if is_clear(done.ranking, done.holdout):
        remarks += deploy_lines(done.winner)
    return tables_as_text(sweep_tables(done.ranking, done.holdout, done.aim), remarks)


def sweep_tables(ranking: pd.DataFrame, holdout: Holdout | None, aim: str) -> list[TextTable]:
    if not holdout:
        return [ranking_table(ranking, aim)]
    caption = f"Tested on {_cases(holdout.table, aim)} that had no part in the ranking"
    return [ranking_table(ranking, aim), _table(caption, holdout.table, ("", "role"), aim)]


def ranking_table(ranking: pd.DataFrame, aim: str = "chokepoint") -> TextTable:
    trade_offs = ranking["trade_off"] & (ranking["trade_off"].cumsum() <= SHOWN_RANKS)
    shown = ranking[(ranking["rank"] <= SHOWN_RANKS) | ranking["default"] | trade_offs]
    caption = f"{counted(len(ranking), 'setting')} on {_cases(ranking, aim)}, ranked by {ORDERS[aim]}"
    return _table(caption, shown, ("rank", "rank"), aim)


def _cases(ranking: pd.DataFrame, aim: str) -> str:
    if aim in SIMULATED_AIMS:
        return counted(ranking["n_predicted"].max(), "path")
    return counted(ranking["runs"].max(), "flow")


def _table(caption: str, lines: pd.DataFrame, first: tuple[str, str], aim: str) -> TextTable:
    names: Columns = [first, ("setting", _setting)]
    if aim in SIMULATED_AIMS:
        return table_of(caption, lines.to_dict("records"), names + PREDICTED, 2, 1)
    return table_of(caption, lines.to_dict("records"), names + REPLAYED, 2)


def _setting(line: Line) -> str:
    name = f"{line['rule']} {line.get('sender', 'cubic')}".removesuffix(" cubic")
    return f"{name} (default)" if line["default"] and "role" not in line else name


def sweep_remarks(ranking: pd.DataFrame, holdout: Holdout | None, aim: str = "chokepoint") -> list[str]:
    first, remarks = ranking.iloc[0], []
    if aim in AIMS and not first[AIMS[aim].column]:
        what = "exit in time" if aim == "chokepoint" else "leave with a window that fits the pipe"
        remarks.append(f"No setting is known to be good: on these flows, none can be shown to {what}.")
    elif first["default"]:
        remarks.append("No setting beats the default.")
    else:
        remarks += _finding(ranking, holdout, aim)
    if aim in SIMULATED_AIMS:
        if failed := int((ranking["n_predicted"] == 0).sum()):
            remarks.append(f"{counted(failed, 'setting')} failed in a simulation, and came last. 'whatif' says why.")
        return [*remarks, "These are predictions by simulation, as means in which every path counts alike."]
    remarks += _faults(first)
    for (one, other), ranks in conflicts(ranking, AIMS[aim]).items():
        remarks.append(
            f"No setting has both {WISHES[one]} and {WISHES[other]}. From the one aim to the other, "
            f"those that no other beats on both are ranks {', '.join(map(str, ranks))}."
        )
    if ranking["n_censored"].any():
        remarks.append(
            "Some senders left slow start by themselves. Their flows hide later exits, which favours settings "
            "that exit soon. A ranking by download or resends simulates each setting, and sees past that."
        )
    return [*remarks, IN_TIME_MEANS]


def _finding(ranking: pd.DataFrame, holdout: Holdout | None, aim: str) -> list[str]:
    """The first setting's one gain, which is from its test if it had one, and whether to take it."""
    line, (what, unit, form) = (holdout.table if holdout else ranking).iloc[0], GAIN_WORDS[aim]
    if pd.isna(line["gain"]):
        return ["The first setting and the default have no result in common, so no gain can be shown."]
    gain, low, high = (format(100 * line[name], form) for name in GAINS)
    basis = "In the test" if holdout else "Allowing for the choice among the settings"
    remarks = [f"{basis}, the first setting's gain in {what} is {gain}{unit} (95% interval {low} to {high})."]
    if line["objection"]:
        remarks.append(f"Keep the default, because the verdict on that setting is: {line['objection']}.")
    else:
        remarks.append("That is a clear gain.")
    worse = holdout.worse if holdout else ()
    for file, change, rise in worse[:SHOWN_RANKS]:
        remarks.append(f"It is worse on {file}: time {change:+z.1%}, and resends {rise:+z.1%} of the data.")
    if worse[SHOWN_RANKS:]:
        remarks.append(f"It is worse on {len(worse) - SHOWN_RANKS:,} more.")
    return remarks


def _faults(first: "pd.Series[Any]") -> list[str]:
    """Coming first is not the same as doing well."""
    early, late, under, over = (
        round(first[f"{name}_share"] * first["runs"]) for name in ("early", "late", "under", "over")
    )
    faults = [f"{what} on {count:,}" for what, count in (("exits early", early), ("is late", late)) if count]
    if too_late := round(first["too_late_share"] * first["runs"]):
        faults.append(f"exits too late to avoid the loss on {too_late:,}")
    if under:
        least = first["exit_bdp_ratio_least"]
        faults.append(f"leaves with too small a window on {under:,} (down to {least:.2g} of the pipe)")
    if over:
        faults.append(f"leaves with over {MOST_PIPES} pipes on {over:,}")
    flows = counted(first["runs"], "flow")
    return [f"Of {flows}, the first setting {listed(faults)}."] if faults else []


def left_out_remarks(rows: Iterable[Row]) -> list[str]:
    """Why flows or paths were declined, unfit or unread, with one example of each of the commonest causes."""
    counts, examples, seen = Counter[str](), dict[str, str](), set()
    for row in rows:
        is_left_out = row["status"] in ("declined", "unfit") or (row["status"] == "error" and row["is_default"])
        if is_left_out and (flow := tuple(map(row.get, SAME_FLOW))) not in seen:
            seen.add(flow)
            cause = row.get("reason") or row["error"]
            counts[examples.setdefault(row.get("reason_code") or cause.partition(":")[0], cause)] += 1
    shown = counts.most_common(SHOWN_CAUSES)
    remarks = [f"{counted(count, 'flow')} left out, for example: {cause.rstrip('.')}." for cause, count in shown]
    if rest := counts.total() - sum(count for _, count in shown):
        remarks.append(f"{counted(rest, 'more flow')} left out for other reasons.")
    return remarks
