"""Which setting of a simulated sweep did best, from the rows of its trials alone."""

from typing import Any

import numpy as np
import pandas as pd

from searchtrace.model.columns import GRID_PREFIX
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.stats.summary import SAME_FLOW
from searchtrace.study.cases import FIGURES
from searchtrace.study.goals import Goal, on_front
from searchtrace.study.grid import PATH
from searchtrace.study.trials import Trials

SIMULATED_AIMS = ("download", "resends")
TUNING, HELD_OUT = "tuning", "held-out"  # The roles of rows
COLUMNS = (
    *("n_predicted", "predicted_s_mean", "predicted_resends_mean", "time_change", "time_change_low"),
    *(
        "time_change_high",
        "resent_share",
        "resent_rise_high",
        "gain",
        "gain_low",
        "gain_high",
        "objection",
        "trade_off",
    ),
    "cost",
)


def rank_simulated(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each setting, best first. Those that clearly meet the goal lead, and the default wins a tie."""
    goal = Goal(float(rows["max_resent_rise"].iloc[0]), fewest_resends=rows["aim"].iloc[0] == "resends")
    rows = _numbered(rows)
    grid = [name for name in rows.columns if name.startswith(GRID_PREFIX) and not name.startswith(GRID_PREFIX + PATH)]
    table = rows.drop_duplicates("setting").set_index("setting")[["rule", "sender", *grid, "algorithm", "params"]]
    common = _on_common_cases(rows)
    judged = pd.DataFrame(_judged(common, goal), common["setting"].unique()) if len(common) else pd.DataFrame()
    table = table.join(judged.reindex(columns=list(COLUMNS))).assign(default=table.index == 0)
    table["n_predicted"] = table["n_predicted"].fillna(0).astype(int)
    table["objection"] = table["objection"].astype(object).where(table["objection"].notna(), "has no prediction")
    table["trade_off"] = table["trade_off"].isin([True])
    cost = table["cost"].fillna(np.inf)
    ties = cost.between(0 if goal.fewest_resends else -goal.least_gain, 0)
    order = np.lexsort((cost, ~table["default"], cost.mask(ties, 0), table["objection"] != ""))
    table = table.iloc[order].reset_index(drop=True)
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    return table


def worse_cases(rows: pd.DataFrame) -> list[tuple[str, float, float]]:
    """Where the one other setting is worse than the default: each file, its change in time, and its rise in resends."""
    common = _on_common_cases(_numbered(rows)).set_index("case")
    default, other = common[common["setting"] == 0], common[common["setting"] == 1]
    change, rise = other["mean_busy_s"] / default["mean_busy_s"] - 1, other["resent_share"] - default["resent_share"]
    is_worse = (change > MODEL_ERROR) | (rise > default["max_resent_rise"])
    worse = zip(default["file"][is_worse], change[is_worse], rise[is_worse], strict=True)
    return sorted(worse, key=lambda each: -each[1])


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """Number the cases and the settings, from the default's 0. Cases without its prediction are left out."""
    rows = rows.sort_values("is_default", ascending=False, kind="stable")
    rows = rows.assign(case=rows.groupby(list(SAME_FLOW), dropna=False).ngroup())
    has_default = rows["is_default"].isin([True]) & rows["status"].isin(["predicted"])
    rows = rows[has_default.groupby(rows["case"]).transform("any")]
    rows = rows.assign(setting=rows.groupby(["rule", "sender"], sort=False).ngroup())
    return rows.drop_duplicates(["case", "setting"])


def _on_common_cases(rows: pd.DataFrame) -> pd.DataFrame:
    """A setting that fails on a case is dropped itself. A case that is declined under any other setting is dropped."""
    rows = rows[~rows["status"].isin(["error"]).groupby(rows["setting"]).transform("any")]
    predicted = rows["status"].isin(["predicted"]).groupby(rows["case"]).transform("sum")
    return rows[predicted == rows["setting"].nunique()].sort_values(["case", "setting"])


def _judged(common: pd.DataFrame, goal: Goal) -> dict[str, Any]:
    cases = common.drop_duplicates("case")

    def by_case(names: list[str]) -> Any:
        return common[names].to_numpy(float, na_value=np.nan, copy=True).reshape(len(cases), -1, len(names))

    figures, alike = by_case(FIGURES), np.ones(len(cases))
    figures[:, :, :2] /= figures[
        :, :1, :1
    ].copy()  # A tenth saved then counts the same on a short flow as on a long one.
    # Typed paths are no sample of other paths, so they are one unit, whose interval is over the runs.
    trials = Trials(figures, alike, np.where(cases["path"].notna(), -1, cases["case"]), alike)
    judged = goal.judge(trials, trials.choices)
    aim = judged.rise if goal.fewest_resends else judged.time
    return {
        "n_predicted": len(cases),
        "predicted_s_mean": np.exp(np.log(by_case(["predicted_s"])).mean(axis=(0, 2))),
        "predicted_resends_mean": by_case(["predicted_resends"]).mean(axis=(0, 2)),
        "time_change": judged.time.value,
        "time_change_low": judged.time.low,
        "time_change_high": judged.time.high,
        "resent_share": trials.resent_share,
        "resent_rise_high": judged.rise.high,
        "gain": -aim.value,
        "gain_low": -aim.high,
        "gain_high": -aim.low,
        "objection": judged.objections,
        "trade_off": on_front(judged.time.value, judged.rise.value),
        "cost": judged.cost,
    }
