"""Which setting of a replayed sweep did best, and which settings are left where two aims pull apart.

An exit is in time if it is at the chokepoint and not too late to avoid the loss; one that is too late counts as late.
The aim `chokepoint` is the most exits in time. Its ties go to fewer late flows and then to more windows that fit; ties
by window go to fewer late flows and then to more exits in time. What remains goes to the windows that miss by the
least, and then to the shorter queue.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from searchtrace.evaluate.verdict import LEAST_PIPES, MOST_PIPES, window_fit
from searchtrace.model.columns import GRID_PREFIX
from searchtrace.stats.answers import column, is_in_time, is_too_late
from searchtrace.stats.intervals import change_in_share
from searchtrace.stats.summary import SAME_FLOW, rule_titles
from searchtrace.study.goals import on_front

# Queues tie within a quarter of each other, and below 5 ms, which is CoDel's target for a harmless standing queue.
# A finer step would let the timing of a single ACK put a setting before the default.
QUEUE_STEP, HARMLESS_QUEUE_MS = 0.25, 5
SETTING = ["algorithm", "params"]
GAINS = ["gain", "gain_low", "gain_high"]
FITS = ("under", "fits", "over")


class Aim(NamedTuple):
    column: str  # The share of the ranking that it wants most of
    order: tuple[str, ...]  # The columns of `_costs` that it sorts by
    rivals: tuple[str, ...]  # The costs that are worth setting against its first


AIMS = {
    "chokepoint": Aim("in_time_share", ("chokepoint", "late", "window", "misfit", "queue"), ("late", "window")),
    "window": Aim("fits_share", ("window", "late", "chokepoint", "misfit", "queue"), ("late", "chokepoint")),
}


def replayed(runs: pd.DataFrame) -> pd.DataFrame:
    """Without unfit flows and unreadable files. A run on which the rule raised counts against it."""
    return runs[runs["valid_until_reason"].notna()]


def fit_of_windows(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Say of each window whether it is under the pipe, fits it, or is over it."""
    return rows["exit_bdp_ratio"].astype(float).map(window_fit, na_action="ignore")


def rank(runs: pd.DataFrame, defaults: Sequence[tuple[str, str]] = (), rank_by: str = "chokepoint") -> pd.DataFrame:
    """A row for each setting, best first, with its gain over the best of the defaults. A default wins a tie."""
    aim, rows = AIMS[rank_by], replayed(runs)
    table = _by_setting(rows)
    table["default"] = [pair in defaults for pair in zip(table["algorithm"], table["params"], strict=True)]
    keys = _costs(table)[list(aim.order)].assign(other=~table["default"].astype(bool))
    table = table.loc[keys.sort_values(list(keys.columns), kind="stable").index].reset_index(drop=True)
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    table["trade_off"] = table["rank"].isin([at for ranks in conflicts(table, aim).values() for at in ranks])
    table[GAINS] = np.nan
    if table["default"].any():
        hits = is_in_time(rows) if rank_by == "chokepoint" else fit_of_windows(rows).isin(["fits"]).to_numpy()
        gains = gains_in(hits, rows, table["rule"][table["default"]].iloc[0])
        table[GAINS] = gains.reindex(table["rule"]).to_numpy()
    table["objection"] = np.where(table["gain_low"] > 0, "", "no clear gain")
    return table[[*table.columns.drop(SETTING), *SETTING]]


def gains_in(hits: Any, rows: pd.DataFrame, default: str) -> pd.DataFrame:
    """By rule, its share of the hits less the default's on the same flows, with an interval for the choice."""
    flows = rows.assign(rule=rule_titles(rows), hit=np.asarray(hits, float))
    same = [name for name in SAME_FLOW if name in flows]
    flows["repeat"] = flows.groupby([*same, "rule"], dropna=False).cumcount()
    flows["flow"] = flows.groupby([*same, "repeat"], dropna=False).ngroup()
    by_rule = flows.pivot(index="flow", columns="rule", values="hit").dropna()
    if by_rule.empty:
        return pd.DataFrame(columns=GAINS, dtype=float)
    differences = by_rule.to_numpy() - by_rule[[default]].to_numpy()
    choices = len({each.tobytes() for each in differences.T}) - 1  # Settings that hit on the same flows are one.
    gains = pd.DataFrame(np.transpose(change_in_share(differences, choices)), by_rule.columns, GAINS)
    gains.loc[default] = 0.0
    return gains


def conflicts(ranking: pd.DataFrame, aim: Aim) -> dict[tuple[str, str], list[int]]:
    """For each pair of costs of which no setting has the least of both: the ranks that no other beats on both."""
    table, first, found = _costs(ranking).set_axis(ranking["rank"]).sort_index(), aim.order[0], {}
    for second in aim.rivals:
        unbeaten = table[on_front(table[first].to_numpy(), table[second].to_numpy())].sort_values(first).index
        if len(unbeaten) > 1:
            found[first, second] = unbeaten.tolist()
    return found


def _costs(ranking: pd.DataFrame) -> pd.DataFrame:
    """For each setting, how it does on each count. Less is better, and what is unknown is worst."""
    queue_ms = ranking["exit_queue_ms_median"].clip(lower=HARMLESS_QUEUE_MS)
    costs = {
        "chokepoint": -ranking["in_time_share"],
        "late": (ranking["late_share"] + ranking["too_late_share"]).round(9),  # Equal counts must tie.
        "window": -ranking["fits_share"],
        "misfit": ranking["misfit_median"],
        "queue": (queue_ms / queue_ms.min()).map(math.log) // math.log1p(QUEUE_STEP),
    }
    return pd.DataFrame(costs).astype(float).fillna(np.inf)


def _by_setting(rows: pd.DataFrame) -> pd.DataFrame:
    """Every share is of all the runs, so that a setting gains nothing from a run on which it never exits."""
    verdict, status, fit = rows["verdict"].fillna(""), rows["status"], fit_of_windows(rows)
    pipes, verdicts = rows["exit_bdp_ratio"].astype(float), ("at-chokepoint", "early", "late")
    grid = [name for name in rows.columns if name.startswith(GRID_PREFIX)]
    return (
        rows.assign(
            params=rows["params"].fillna(""),
            rule=rule_titles(rows),
            exited=(status == "exited").astype(int),
            censored=(status == "censored").astype(int),
            judged=verdict.isin(verdicts).astype(int),
            pipes=pipes,
            in_time=is_in_time(rows).astype(float),
            too_late=is_too_late(rows).astype(float),
            queue_ms=column(rows, "exit_queue_ms").astype(float),
            misfit=np.maximum(LEAST_PIPES / pipes, pipes / MOST_PIPES).clip(1),
            **{name: (verdict == name).astype(float) for name in verdicts},
            **{name: (fit == name).astype(float) for name in FITS},
        )
        .groupby(SETTING, sort=False, as_index=False)
        .agg(
            rule=("rule", "first"),
            **{name: (name, "first") for name in grid},
            runs=("status", "size"),
            n_exited=("exited", "sum"),
            n_censored=("censored", "sum"),
            at_chokepoint_share=("at-chokepoint", "mean"),
            early_share=("early", "mean"),
            late_share=("late", "mean"),
            goodput_mbps_median=("goodput_mbps", "median"),
            n_judged=("judged", "sum"),
            n_windows=("pipes", "count"),
            **{f"{name}_share": (name, "mean") for name in FITS},
            exit_bdp_ratio_median=("pipes", "median"),
            exit_bdp_ratio_least=("pipes", "min"),
            misfit_median=("misfit", "median"),
            in_time_share=("in_time", "mean"),
            too_late_share=("too_late", "mean"),
            exit_queue_ms_median=("queue_ms", "median"),
        )
    )
