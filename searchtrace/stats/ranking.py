"""Which setting of a sweep did best."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from searchtrace.evaluate.verdict import LEAST_PIPES, MOST_PIPES, window_fit
from searchtrace.model.columns import GRID_PREFIX
from searchtrace.stats.aims import AIMS, conflicts, costs
from searchtrace.stats.answers import column, is_in_time, is_too_late
from searchtrace.stats.predicted_costs import SETTING, mean_costs
from searchtrace.stats.summary import rule_titles

FITS = ("under", "fits", "over")


def replayed(runs: pd.DataFrame) -> pd.DataFrame:
    """Without unfit flows and unreadable files. A run on which the rule raised counts against it."""
    return runs[runs["valid_until_reason"].notna()]


def fit_of_windows(rows: pd.DataFrame) -> "pd.Series[Any]":
    """The column window_fit, which the result files of 0.1.0 lack."""
    return rows["exit_bdp_ratio"].astype(float).map(window_fit, na_action="ignore")


def rank(
    runs: pd.DataFrame,
    defaults: Sequence[tuple[str, str]] = (),
    rank_by: str = "chokepoint",
    predictions: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Best first. A default wins a tie. An aim that is predicted needs `predictions`, on common flows."""
    aim, table = AIMS[rank_by], _by_setting(replayed(runs))
    table["default"] = [pair in defaults for pair in zip(table["algorithm"], table["params"], strict=True)]
    if predictions is not None:
        table = table.merge(mean_costs(predictions), "left", on=SETTING)
        table["n_predicted"] = table["n_predicted"].fillna(0).astype(int)
    keys = costs(table)[list(aim.order)].assign(other=~table["default"].astype(bool), exactly=table[aim.column])
    table = table.loc[keys.sort_values(list(keys.columns), kind="stable").index].reset_index(drop=True)
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    table["trade_off"] = table["rank"].isin([at for ranks in conflicts(table, aim).values() for at in ranks])
    return table[[*table.columns.drop(SETTING), *SETTING]]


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
