"""How well a cause explains which segments were lost.

Every cause has one form. It puts a *load* on each send, such as the bytes in a queue or the tokens missing from a
bucket, and drops what comes above some level. The level and the chances of a drop are fitted by maximum likelihood.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.path.queue import PROBE
from searchtrace.path.sends import Sends

# Scores are natural logarithms of likelihood.
NUMBER_COST = 4.0  # For each fitted number: Schwarz's criterion, half the logarithm of some thousands of segments
NEAR_TIE = 2.0  # Odds under 7 to 1
NEARLY = 0.7  # A load is only estimated, so a drop from this share of the level up may still be the cause's.
LEVELS = 1000  # That are tried, evenly up to the highest load

GRID = PROBE ** np.arange(0.0, 26)  # Times the mean rate: up to a hundred
# Each is times the best rate so far.
FINER_GRIDS = [step ** np.array([-2, -1, 1, 2]) for step in (1.07, 1.02, 1.006, 1.002, 1.0006)]


class Explanation(NamedTuple):
    score: float
    strays: Array  # The sends that the cause could not have dropped. Any loss among them is random.
    level: float = np.inf


def _likelihood(onsets: Array, passed: Array) -> Array:
    """Score so many losses among so many segments, at the chance that suits them best."""

    def term(count: Array) -> Array:
        return np.asarray(count * np.log(np.maximum(count, 1e-9)))

    return np.asarray(term(onsets) + term(passed) - term(onsets + passed))


def by_chance(sends: Sends) -> Explanation:
    score = float(_likelihood(sends.onsets.sum(), sends.passed.sum())) - NUMBER_COST
    return Explanation(score, np.ones(len(sends.time_us), bool))


def by_load(sends: Sends, load: Array, least_level: float = 0.0, nearly: float = NEARLY) -> Explanation:
    """Score the best level from `least_level` up. Losses well below it are random, which is one more number."""
    step = max(float(load.max()), 1e-9) / LEVELS
    cell = (np.maximum(load, 0) / step).astype(int)
    onsets, passed = (np.append(0, np.bincount(cell, w, LEVELS + 1).cumsum()) for w in (sends.onsets, sends.passed))
    above = np.arange(min(max(1, int(least_level / step)), LEVELS), LEVELS + 1)
    near = (nearly * above).astype(int)
    # Rows: well below the level, near it, and above it
    lost, kept = (np.array([each[near], each[above] - each[near], each[-1] - each[above]]) for each in (onsets, passed))
    chance = lost / np.maximum(lost + kept, 1e-9)
    score = _likelihood(lost, kept).sum(axis=0) - NUMBER_COST * (2 + (lost[0] > 0))
    score[chance[2] <= chance[:2].max(axis=0)] = -np.inf
    best = int(score.argmax())
    return Explanation(float(score[best]), cell < near[best], step * int(above[best]))


def by_condition(sends: Sends, holds: Array) -> Explanation:
    """Score a cause that has no level to fit: it drops only where the condition holds."""
    lost, kept = (np.bincount(holds, column, 2) for column in (sends.onsets, sends.passed))
    chance = lost / np.maximum(lost + kept, 1e-9)
    score = float(_likelihood(lost, kept).sum()) - NUMBER_COST * (1 + (lost[0] > 0))
    return Explanation(score if chance[1] > chance[0] else -np.inf, ~holds)


def by_hard_limit(sends: Sends, load: Array) -> Explanation:
    """Score a cause that lets nothing far above its level pass."""
    return by_load(sends, load, NEARLY * float(load[sends.passed_bytes > 0].max(initial=0)))


def random_loss(sends: Sends, strays: Array, rtt_us: float) -> float:
    """Return the chance that a segment begins a loss event. A sender answers an RTT's losses once, so they are one."""
    counted, events, until_us = strays.copy(), 0, -np.inf
    for row in np.flatnonzero(sends.onsets & strays).tolist():
        if sends.time_us[row] > until_us:
            events, until_us = events + 1, sends.time_us[row] + rtt_us
            counted[row + 1 : sends.time_us.searchsorted(until_us, "right")] = False
    return min(0.5, events / max(events + float(sends.passed[counted].sum()), 1))


class Limiter(NamedTuple):
    mbps: float
    size_bytes: float
    low_mbps: float  # Rates this far apart explain the losses nearly as well.
    high_mbps: float

    @property
    def is_sharp(self) -> bool:
        return self.high_mbps < PROBE * self.mbps and self.mbps < PROBE * self.low_mbps


def find_limiter(sends: Sends) -> Limiter:
    """Find a rate and a size from the losses alone: a token bucket's, or those of a queue that the RTTs hide.

    It is the rate at which the backlog best tells the lost segments from the others.
    """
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
