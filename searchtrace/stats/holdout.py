"""How the first setting of a ranking does on runs that had no part in choosing it.

The intervals are Wilson's for a share, Bonett and Price's for a paired difference of shares, and a bootstrap for a
median or a predicted gain. A predicted gain is clear only if its whole interval lies past the model's error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from searchtrace.model.arrays import Array
from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.reading.sources.discover import path_key
from searchtrace.stats.answers import is_in_time
from searchtrace.stats.intervals import LEAST_PAIRS, bootstrap, paired_gain, wilson
from searchtrace.stats.predicted_costs import on_common_flows
from searchtrace.stats.ranking import fit_of_windows, replayed

Interval = tuple[float, float, float]  # A value, and its low and high ends


@dataclass(frozen=True)
class Holdout:
    """The best setting and the default on the held-out runs. Intervals are 95%."""

    table: pd.DataFrame
    gain: float  # In the share at the chokepoint, best less default
    gain_low: float
    gain_high: float
    tuning_files: list[str]
    held_out_files: list[str]
    aim_gain: Interval = (math.nan,) * 3  # In what was ranked by: share gained, share of time saved or resends saved
    slower: dict[str, float] = field(default_factory=dict)  # By file: how much slower the best is predicted to be


def _by_file(rows: pd.DataFrame) -> pd.DataFrame:
    """In a folder's order, so that what a seed draws does not depend on the order in which files were named."""
    places = {file: at for at, file in enumerate(sorted(rows["file"].unique(), key=path_key))}
    return rows.sort_values("file", key=lambda files: files.map(places), kind="stable")


def held_files(files: Sequence[str], share: float, seed: int) -> set[str]:
    """At least one, if another is then left to tune on."""
    count = min(max(1, round(share * len(files))), len(files) - 1)
    return {files[at] for at in np.random.default_rng(seed).permutation(len(files))[:count]}


def split(runs: pd.DataFrame, share: float, seed: int) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The tuning and the held-out rows; None with fewer than two files. A file's flows stay together."""
    runs = _by_file(runs)
    files = replayed(runs)["file"].unique()
    if len(files) < 2:
        return None
    held = runs["file"].isin(held_files(list(files), share, seed))
    return replayed(runs[~held]), replayed(runs[held])


def _resampled(values: Array, statistic: Callable[[Array], Any], seed: int) -> Interval:
    """With a bootstrap's interval."""
    value = float(statistic(values)) if len(values) else math.nan
    if len(values) < LEAST_PAIRS:
        return value, math.nan, math.nan
    return value, *bootstrap(values, statistic, seed)


def _of(setting: "pd.Series[Any]", rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["algorithm"].eq(setting["algorithm"]) & rows["params"].fillna("").eq(setting["params"])]


def hold_out(
    tuning: pd.DataFrame,
    held: pd.DataFrame,
    ranking: pd.DataFrame,
    seed: int,
    rank_by: str = "chokepoint",
    predictions: pd.DataFrame | None = None,
) -> Holdout:
    """`ranking` is of the tuning runs, and has at least one default. `predictions` are of the held-out ones."""
    settings = {"best": ranking.iloc[0], "default": ranking[ranking["default"]].iloc[0]}
    lines, hits, fits, in_time = [], [], [], []
    for role, setting in settings.items():
        rows = _of(setting, held)
        hits.append((rows["verdict"].fillna("") == "at-chokepoint").to_numpy(bool))
        fits.append((fit_of_windows(rows) == "fits").to_numpy(bool))
        in_time.append(is_in_time(rows))
        goodputs = rows["goodput_mbps"].dropna().to_numpy(float)
        low, high = wilson(int(hits[-1].sum()), len(rows))
        line = {"role": role, "rule": setting["rule"], "runs": len(rows), "n_exited": len(goodputs)}
        line |= {"at_chokepoint_share": hits[-1].mean(), "share_low": low, "share_high": high}
        names = ("goodput_mbps_median", "goodput_low_mbps", "goodput_high_mbps")
        line |= zip(names, _resampled(goodputs, np.median, seed), strict=True)
        line |= {"late_share": (rows["verdict"].fillna("") == "late").mean(), "fits_share": fits[-1].mean()}
        lines.append(line | {"in_time_share": in_time[-1].mean()})
    gain, fit_gain, timely_gain = (
        (0.0, 0.0, 0.0) if ranking["default"].iloc[0] else paired_gain(*pair) for pair in (hits, fits, in_time)
    )
    table, aim_gain = pd.DataFrame(lines), fit_gain if rank_by == "window" else timely_gain
    slower = {}
    if predictions is not None:
        pair = predictions.index.isin([at for setting in settings.values() for at in _of(setting, predictions).index])
        common = on_common_flows(_by_file(predictions[pair]))
        best, default = (_of(setting, common) for setting in settings.values())
        if len(best) != len(default):  # One of them failed.
            best = default = common[:0]
        log_s = np.log([rows["predicted_s"].to_numpy(float) for rows in (best, default)])
        resends = np.array([rows["predicted_resends"].to_numpy(float) for rows in (best, default)])
        changes = zip(best["file"], np.expm1(log_s[0] - log_s[1]).tolist(), strict=True)
        slower = {file: change for file, change in changes if change > MODEL_ERROR}
        table["n_predicted"] = len(best)
        table["predicted_s_mean"] = np.exp(log_s.mean(axis=1)) if len(best) else math.nan
        table["predicted_resends_mean"] = resends.mean(axis=1) if len(best) else math.nan
        if rank_by == "download":
            aim_gain = _resampled(log_s[0] - log_s[1], lambda ratios: -np.expm1(ratios.mean()), seed)
        else:
            aim_gain = _resampled(resends[1] - resends[0], np.mean, seed)
    return Holdout(table, *gain, list(tuning["file"].unique()), list(held["file"].unique()), aim_gain, slower)
