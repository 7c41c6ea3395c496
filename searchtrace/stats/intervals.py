"""Every 95% interval. SciPy is slow to load, so it is imported where it is needed."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from searchtrace.model.arrays import Array

CONFIDENCE = 0.95
LEAST_PAIRS = 6  # With five, even the least and greatest values miss the true median once in 16 times.
LEAST_FOR_RANGE = 12  # So many units all fall on one side of the middle only once in 4,096 times.
TAIL = 0.95  # The quantile that stands for the slowest times
LEAST_FOR_TAIL = 60  # With fewer values, even the greatest is below that quantile once in 20 times.
RESAMPLES = 2000  # Fifty then lie beyond each end of the interval.
RESAMPLED_AT_ONCE = 2_000_000  # Values; it bounds the memory.


class Change(NamedTuple):
    """A change and the ends of its interval. Each array has a value for each candidate."""

    value: Array
    low: Array
    high: Array

    def of(self, candidate: int) -> tuple[float, float, float]:
        return float(self.value[candidate]), float(self.low[candidate]), float(self.high[candidate])


def change_of(
    differences: Array, sizes: Array, choices: int = 1, of_draws: Array | float = 0.0, of_model: Array | float = 0.0
) -> Change:
    """Each candidate's summed differences from a baseline, as a share of the summed sizes, with a 95% interval.

    The best of many candidates flatters itself. So the 5% is shared between the chances that any one of them looks
    too good, and the chance that the chosen one looks too poor.

    Args:
        differences: A row for each independent unit, such as a client, and a column for each candidate.
        sizes: For each unit, what its difference is a share of, such as its time under the baseline.
        choices: The number of candidates among which the caller will choose.
        of_draws: The standard error that remains for these very units. It counts where they agree better than that.
        of_model: An error that all units may share, so that no number of them narrows it.
    """
    value, tail = differences.sum(axis=0) / sizes.sum(), (1 - CONFIDENCE) / (max(choices, 1) + 1)
    below = above = np.zeros(len(value))
    if len(sizes) > 1:
        below = above = t_quantile(len(sizes), tail) * _standard_error(differences - np.outer(sizes, value), sizes)
    if len(sizes) >= LEAST_FOR_RANGE and sizes.all():
        # However unevenly the units gain, their total cannot gain less than each of them does.
        each = differences / sizes[:, None]
        below, above = np.minimum(below, value - each.min(axis=0)), np.minimum(above, each.max(axis=0) - value)
    least = NormalDist().inv_cdf(1 - tail) * of_draws
    below, above = (np.hypot(np.maximum(side, least), of_model) for side in (below, above))
    return Change(value, value - below, value + above)


def _standard_error(residuals: Array, sizes: Array) -> Array:
    """The larger of two estimates, because traffic has heavy tails and each of them fails in its own way.

    The jackknife rests on the few largest units, which may agree by luck. The other estimate takes every unit to be
    as uncertain as the rest, for its size. It uses absolute deviations, so that one tiny, wild unit does not rule it.
    """
    count, shares, has_size = len(sizes), sizes / sizes.sum(), sizes > 0
    without_each = residuals / (sizes.sum() - sizes)[:, None]
    jackknife = np.sqrt((without_each**2).sum(axis=0) * (count - 1) / count)
    deviation = math.sqrt(math.pi / 2) * np.abs(residuals[has_size] / sizes[has_size, None]).mean(axis=0)
    return np.asarray(np.maximum(jackknife, deviation * math.sqrt((shares**2).sum() * count / (count - 1))))


def change_in_share(differences: Array, choices: int = 1) -> Change:
    """The change in a share of successes, from differences of 1, 0 or -1 on each flow.

    A few flows often all agree, which proves little. So the interval has one more win and one more loss in it, as
    Bonett and Price's does.
    """
    one = np.ones(differences.shape[1])
    _, low, high = change_of(np.vstack([differences, one, -one]), np.ones(len(differences) + 2), choices)
    value = differences.mean(axis=0)
    return Change(value, low.clip(-1, value), high.clip(value, 1))


def t_quantile(count: int, tail: float = (1 - CONFIDENCE) / 2) -> float:
    """How many standard errors a mean of so many values may be off to one side, but for the chance `tail`."""
    from scipy import special

    return float(special.stdtrit(count - 1, 1 - tail))


def bootstrap(values: Array, statistic: Callable[..., Any], seed: int) -> tuple[float, float]:
    """The interval of a median or another quantile, which is no sum and so is beyond `change_of`."""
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


def share_interval(hits: int, count: int, method: str = "exact") -> tuple[float, float]:
    """The interval of one share: Clopper and Pearson's, or with the method "wilson", Wilson's."""
    from scipy import stats

    low, high = stats.binomtest(hits, count).proportion_ci(CONFIDENCE, method) if count else (0, 1)
    return float(low), float(high)
