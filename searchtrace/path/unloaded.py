"""The RTT without the flow's own queue."""

from math import inf
from typing import Final

from librt.vecs import vec

from searchtrace.model.trace import Trace
from searchtrace.model.vectors import mean_and_spread
from searchtrace.path.points import LEAST_POINTS, before_loss
from searchtrace.path.queue import QueueModel

NOISE_SPREADS: Final = 3  # A wait is believed beyond this many standard deviations of the unloaded RTT,
LEAST_WAIT_RTTS: Final = 0.1  # and beyond this share of it, because the first samples may understate that noise.
OPENING_POINTS: Final = 150  # The first four flights, before a queue can stand on most paths
CALM_RTTS: Final = 8  # Two periods of a link's usual wave of delay
LEAST_IS_BELOW: Final = 1.5  # Standard deviations under the mean, at least: 1.4 for a sine and 1.7 for even noise


class Unloaded:
    def __init__(self, mean_us: float, spread_us: float) -> None:
        self.mean_us, self.spread_us = mean_us, spread_us  # The spread is the standard deviation.
        self.margin_us = max(NOISE_SPREADS * spread_us, LEAST_WAIT_RTTS * mean_us)


def from_opening(points: QueueModel, best_mbps: float) -> Unloaded:
    """From the first flights, less the queue that each built behind itself; or from any calmer stretch later."""
    rtt_us = points.rtt
    first_us = mean_and_spread(rtt_us[:LEAST_POINTS])[0]
    doubles_at = next((int(i) for i in range(min(len(rtt_us), OPENING_POINTS)) if rtt_us[i] > 2 * first_us), 0)
    opening = points[: max(LEAST_POINTS, doubles_at or OPENING_POINTS)]
    rest = opening.rest(best_mbps if opening is points else opening.best_rate_mbps())
    mean_us = max(max(1.0, points.least_rtt_us), min(rest.mean_us, first_us))
    # Noise goes both ways. What only ever adds, and slowly, is another flow's queue.
    step_us = mean_and_spread(vec[float]([rtt_us[i] - rtt_us[i - 1] for i in range(1, len(rtt_us))]))[1]
    rtt = Unloaded(mean_us, min(rest.spread_us, max((mean_us - points.least_rtt_us) / LEAST_IS_BELOW, step_us)))
    return _calmest(points, rtt) if len(points) >= 2 * LEAST_POINTS else rtt


def _calmest(points: QueueModel, rtt: Unloaded) -> Unloaded:
    """A queue only adds, so no long stretch can average less than the unloaded RTT."""
    stretches: dict[float, list[float]] = {}
    period, rtts_us = -inf, list[float]()
    for i in range(len(points.rtt)):
        if not period <= (now := (points.sent[i] + points.rtt[i]) / (CALM_RTTS * rtt.mean_us)) < period + 1:
            period = now // 1
            rtts_us = stretches.setdefault(period, [])
        rtts_us.append(points.rtt[i])
    calmest, least_us = rtt, rtt.mean_us - rtt.spread_us
    for rtts_us in stretches.values():
        mean_us, spread_us = mean_and_spread(vec[float](rtts_us))
        if len(rtts_us) >= 2 * LEAST_POINTS and mean_us < least_us:
            calmest, least_us = Unloaded(mean_us, spread_us), mean_us
    return calmest


def at_rate(trace: Trace, points: QueueModel, rate_mbps: float) -> Unloaded:
    """Before the first loss if that can be done: under a long queue, any error in the rate adds up."""
    early = before_loss(trace)
    rest = (early if len(early) >= LEAST_POINTS else points).rest(rate_mbps)
    return Unloaded(max(points.least_rtt_us, rest.mean_us), rest.spread_us)
