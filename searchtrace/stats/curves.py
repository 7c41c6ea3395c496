"""The numbers behind the figures of many runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from searchtrace.model.columns import Row
from searchtrace.predict.forecasts import CURVE
from searchtrace.stats.intervals import t_quantile

MEDIAN_AND_QUARTILES = [0.5, 0.25, 0.75]  # In the order of a median and its range


def floats(values: Any) -> Any:
    return pd.Series(values).to_numpy(float, na_value=np.nan)


def cdf_points(series: str, column: str, values: Any, predicted: Any = ()) -> pd.DataFrame:
    """Over all the runs: those without a value keep the curve below 1."""
    order = np.argsort(floats(values), kind="stable")[: np.isfinite(floats(values)).sum()]
    shares = np.arange(1, len(order) + 1) / len(values)
    points = pd.DataFrame({"series": series, column: floats(values)[order], "share_of_runs": shares})
    return points.assign(predicted=predicted[order]) if any(predicted) else points


def mean_downloads(rows: pd.DataFrame) -> pd.DataFrame:
    """By size, with a 95% interval."""
    means = rows.groupby("size_mb")["download_s"].agg(runs="count", mean_s="mean", error="sem").reset_index()
    # A mean of only the runs that got further would flatter the larger sizes.
    count = int(means["runs"].max())
    means = means[means["runs"] == count]
    half_s = means.pop("error") * t_quantile(count)
    return means.assign(low_s=means["mean_s"] - half_s, high_s=means["mean_s"] + half_s)


def pooled_curve(rows: Sequence[Row], columns: Sequence[str]) -> pd.DataFrame:
    """By size, as a median and its range. Only sizes that every flow reached, so that all points are alike."""
    points = pd.DataFrame(np.concatenate([row["curve"] for row in rows]), columns=CURVE).dropna(subset=columns[0])
    if len(rows) == 1:
        return points.set_index("size_mb")[list(columns)]
    sizes = points.groupby("size_mb")[columns[0]]
    return pd.DataFrame({share: sizes.quantile(share) for share in MEDIAN_AND_QUARTILES})[sizes.size() == len(rows)]
