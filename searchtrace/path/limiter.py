"""A rate and a size that the losses alone show: a token bucket's, or those of a queue that the RTTs hide."""

from copy import copy
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.path.evidence import NEAR_TIE, Explanation, by_hard_limit
from searchtrace.path.queue import PROBE
from searchtrace.path.sends import Sends

GRID = PROBE ** np.arange(0.0, 26)  # Times the mean rate: up to a hundred
# Each is times the best rate so far.
FINER_GRIDS = [step ** np.array([-2, -1, 1, 2]) for step in (1.07, 1.02, 1.006, 1.002, 1.0006)]


class Limiter(NamedTuple):
    mbps: float
    size_bytes: float
    low_mbps: float  # Rates this far apart explain the losses nearly as well.
    high_mbps: float

    @property
    def is_sharp(self) -> bool:
        return self.high_mbps < PROBE * self.mbps and self.mbps < PROBE * self.low_mbps


def find_limiter(sends: Sends) -> Limiter:
    """The rate at which the backlog best tells the lost segments from the others."""
    tried: dict[float, Explanation] = {}
    every_loss = copy(sends)  # Each lost segment bounds the rate, the first of its run or not.
    every_loss.onsets = sends.lost

    def score(mbps: float) -> float:
        if mbps not in tried:
            tried[mbps] = by_hard_limit(every_loss, sends.backlog_bytes(mbps))
        return tried[mbps].score

    mean_mbps = 8 * float(sends.passed_bytes.sum()) / max(float(np.ptp(sends.time_us)), 1.0)
    for guesses in (mean_mbps * GRID, _between_drops(sends)):
        mbps = max(guesses.tolist(), key=score, default=mean_mbps)
        for grid in FINER_GRIDS:
            mbps = max([mbps, *(mbps * grid).tolist()], key=score)
    mbps = max(tried, key=score)
    for factor in (1 / PROBE, PROBE):
        score(factor * mbps)
    found = tried[mbps]
    # Drops come in like groups, so chance alone moves a large score by about its root.
    slack = NEAR_TIE + np.sqrt(abs(found.score)) if np.isfinite(found.score) else 0
    alike = [rate for rate, other in tried.items() if other.score >= found.score - slack]
    return Limiter(mbps, found.level, min(alike), max(alike))


def _between_drops(sends: Sends) -> Array:
    """At each drop the limit was reached. So unless it paused, what passed between two came at the very rate."""
    time_us, bits = sends.time_us[sends.onsets], 8 * sends.total_bytes[sends.onsets]
    lags = {len(time_us) // parts for parts in (2, 6, 18)} - {0}
    slopes = [np.sort((bits[lag:] - bits[:-lag]) / (time_us[lag:] - time_us[:-lag])) for lag in lags]
    guesses = np.array([each[len(each) * quarters // 4] for each in slopes for quarters in (2, 3)])
    return guesses[guesses > 0]
