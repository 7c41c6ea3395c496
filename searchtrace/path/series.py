"""The rate over time: what was delivered where a queue stood, and an estimate in between."""

from itertools import pairwise

import numpy as np

from searchtrace.model.arrays import Array, steps
from searchtrace.path.model import RateSeries
from searchtrace.path.queue import QueueModel
from searchtrace.path.unloaded import NOISE_SPREADS, Unloaded

MOST_ROWS = 2000
BLOCK_ROWS = 4  # Of about an RTT each: a period of the delay's usual wave, which would otherwise pass for rate
MOST_BLOCK_POINTS = 400
DRIFT = 0.3  # By how much, as a logarithm, a varying link's rate typically moves from one block to the next
CANDIDATES = np.exp(np.linspace(-4, 4, 65))  # Times the mean rate seen: two orders of magnitude, in steps of 13%


def one_rate(points: QueueModel, spans_us: Array, rate_mbps: float, rtt: Unloaded) -> RateSeries:
    edges_us = _edges_us(points, spans_us, rtt)
    (lasting,) = steps(edges_us).nonzero()
    return RateSeries(edges_us[lasting], np.full(len(lasting), rate_mbps), lasting % 2 == 1, float(edges_us[-1]))


def delivered_mbps(points: QueueModel, edges_us: Array, rtt: Unloaded) -> Array:
    """Between successive times at the bottleneck, along the last axis."""
    passed_us = np.maximum.accumulate(points.time_us) - rtt.mean_us
    rates: Array = np.diff(np.interp(edges_us, passed_us, points.bits)) / np.diff(edges_us)
    return rates


def varying_rate(points: QueueModel, spans_us: Array, rtt: Unloaded) -> RateSeries:
    outer_us = _edges_us(points, spans_us, rtt)
    row_us = max(rtt.mean_us, (outer_us[-1] - outer_us[0]) / MOST_ROWS)
    # Stretches alternate between unseen and seen. Each is cut into rows of about an RTT.
    counts = np.where(np.diff(outer_us) > 0, np.maximum(1, np.diff(outer_us) // row_us), 0).astype(int)
    firsts = np.append(0, counts.cumsum())
    edges_us = np.concatenate(
        [
            *(np.linspace(*pair, n, endpoint=False) for pair, n in zip(pairwise(outer_us), counts, strict=True)),
            outer_us[-1:],
        ]
    )
    seen, mbps = np.repeat(np.arange(len(counts)) % 2 == 1, counts), delivered_mbps(points, edges_us, rtt)
    candidates = CANDIDATES * np.average(mbps[seen], weights=np.diff(edges_us)[seen])
    for first, stop in zip(firsts[:-1:2].tolist(), firsts[1::2].tolist(), strict=True):
        if stop > first:
            before, after = slice(max(0, first - 2), first), slice(stop, stop + 2)
            ends_mbps = [mbps[side][seen[side]].mean() if seen[side].any() else 0 for side in (before, after)]
            guess = _unseen_mbps(points, edges_us[first : stop + 1], mbps[first:stop], ends_mbps, candidates, rtt)
            mbps[first:stop] = np.maximum(mbps[first:stop], guess)
    return RateSeries(edges_us[:-1], mbps, seen, float(edges_us[-1]))


def _edges_us(points: QueueModel, spans_us: Array, rtt: Unloaded) -> Array:
    edges_us = [min(0.0, points.first_sent_us), *spans_us.ravel().tolist(), points.last_us - rtt.mean_us]
    return np.maximum.accumulate(np.array(edges_us))


def _unseen_mbps(
    points: QueueModel, edges_us: Array, delivered: Array, ends_mbps: list[float], candidates: Array, rtt: Unloaded
) -> Array:
    """The likeliest rates between those seen before and after, by Viterbi's algorithm.

    With no standing queue, bursts still queue behind themselves. Where that shows a rate, the estimate follows
    it; where it does not, the estimate drifts from one end to the other.
    """
    blocks = np.array_split(np.arange(len(delivered)), max(1, len(delivered) // BLOCK_ROWS))
    levels = np.log(candidates)

    def moving(from_level: Array | float) -> Array:
        cost: Array = (levels - from_level) ** 2 / (2 * DRIFT**2)
        return cost

    step, noise = moving(levels[:, None]), (rtt.margin_us / NOISE_SPREADS) ** 2
    cost, choices = moving(np.log(ends_mbps[0])) if ends_mbps[0] > 0 else 0 * levels, []
    sent_us = np.maximum.accumulate(points.sent_us)
    for at, rows in enumerate(blocks):
        if at:
            choices.append((cost[:, None] + step).argmin(axis=0))
            cost = (cost[:, None] + step).min(axis=0)
        low, high = sent_us.searchsorted(edges_us[[rows[0], rows[-1] + 1]])
        if high - low > BLOCK_ROWS:
            block = points[low : high : (high - low) // MOST_BLOCK_POINTS + 1]
            rests = map(block.rest, candidates.tolist())
            misfit = np.array([(rest.mean_us - rtt.mean_us) ** 2 + rest.spread_us**2 for rest in rests])
            # About two independent samples in each RTT. A fit closer than the noise is luck.
            cost = cost + len(rows) * np.log(misfit + noise)
        cost[:-1][candidates[1:] < delivered[rows].mean()] = np.inf
    picks = [int((cost + (moving(np.log(ends_mbps[1])) if ends_mbps[1] > 0 else 0)).argmin())]
    for choice in reversed(choices):
        picks.append(int(choice[picks[-1]]))
    return np.repeat(candidates[picks[::-1]], [len(rows) for rows in blocks])
