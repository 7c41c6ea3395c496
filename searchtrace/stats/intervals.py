"""Every 95% interval. SciPy is slow to load, so it is imported where it is needed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from searchtrace.model.arrays import Array

CONFIDENCE = 0.95
LEAST_PAIRS = 6  # With five, even the least and greatest values miss the true median once in 16 times.
TAIL = 0.95  # The quantile that stands for the slowest times
RESAMPLES = 2000  # Fifty then lie beyond each end of the interval.
RESAMPLED_AT_ONCE = 2_000_000  # Values; it bounds the memory.
# Figures have been published with these rounded values, from which SciPy's differ in the last digits.
Z_95 = 1.959964
# Student's t, by degrees of freedom
T_95 = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262, 10: 2.228, 15: 2.131,
        20: 2.086, 30: 2.042, 60: 2.000, 10**9: 1.960}  # fmt: skip


def bootstrap(values: Array, statistic: Callable[..., Any], seed: int) -> tuple[float, float]:
    from scipy import stats

    low, high = stats.bootstrap(
        (values,),
        statistic,
        n_resamples=RESAMPLES,
        batch=max(1, RESAMPLED_AT_ONCE // len(values)),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return float(low), float(high)


def total_change(own: Array, base: Array, seed: int) -> tuple[float, float]:
    """Of one sum over another, less 1, with pairs resampled whole. An end that has no bound is infinite."""
    share = bootstrap(np.arange(len(own)), lambda at, axis: _share(own[at].sum(axis), base[at].sum(axis)), seed)
    low, high = (end / (1 - end) - 1 if end < 1 else math.inf for end in share)
    return low, high


def _share(own: Array, base: Array) -> Array:
    """It sorts as the ratio does, and stays finite where a resample's baseline is 0."""
    shares: Array = np.divide(own, own + base, out=np.full(np.shape(own), 0.5), where=own + base > 0)
    return shares


def exact_share(hits: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    from scipy import stats

    low, high = stats.binomtest(hits, count).proportion_ci(CONFIDENCE) if count else (0, 1)
    return float(low), float(high)


def t_95(count: int) -> float:
    """How many standard errors lie on each side of a mean of so many values."""
    if count < 2:
        return math.nan
    return float(np.interp(-1 / (count - 1), [-1 / freedom for freedom in T_95], list(T_95.values())))


def wilson(hits: int, count: int) -> tuple[float, float]:
    centre, half = hits + Z_95**2 / 2, Z_95 * math.sqrt(hits * (count - hits) / count + Z_95**2 / 4)
    return max(0.0, (centre - half) / (count + Z_95**2)), min(1.0, (centre + half) / (count + Z_95**2))


def paired_gain(first: Array, second: Array) -> tuple[float, float, float]:
    """The difference of two shares on the same runs, with Bonett and Price's adjusted interval."""
    count = len(first) + 2
    wins, losses = ((np.count_nonzero(a & ~b) + 1) / count for a, b in ((first, second), (second, first)))
    half = Z_95 * math.sqrt((wins + losses - (wins - losses) ** 2) / count)
    return float(first.mean() - second.mean()), max(-1.0, wins - losses - half), min(1.0, wins - losses + half)
