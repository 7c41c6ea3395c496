"""The RTT without the flow's own queue, and the times at which a queue stood on top of it."""

from math import inf
from typing import Final

from librt.vecs import append, vec

from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.model.vectors import float_array, floats, mean_and_spread
from searchtrace.path.queue import LEAST_POINTS, QueueModel, before_loss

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
    """Take the RTT of the first flights, less the queue that each built behind itself, or of a calmer stretch later."""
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
    """Use the RTTs before the first loss if there are enough: under a long queue, any error in the rate adds up."""
    early = before_loss(trace)
    rest = (early if len(early) >= LEAST_POINTS else points).rest(rate_mbps)
    return Unloaded(max(points.least_rtt_us, rest.mean_us), rest.spread_us)


def standing_spans(sends_us: Array, rtts_us: Array, rtt: Unloaded) -> Array:
    """Return when a queue stood, as rows of start and end in time at the bottleneck.

    Only then is the rate of delivery the link's own. The link was busy from when a segment that had to wait was sent,
    until that segment left. A burst's queue, which is gone within an RTT, is left out.
    """
    sent_us, rtt_us = floats(sends_us), floats(rtts_us)
    mean_us, spread_us, long_us = rtt.mean_us, rtt.spread_us, rtt.mean_us + rtt.margin_us
    waited = [i for i in range(len(rtt_us)) if rtt_us[i] > long_us]
    starts_us = vec[float]([sent_us[i] + spread_us for i in waited])
    for i in range(len(waited) - 1, 0, -1):
        starts_us[i - 1] = min(starts_us[i - 1], starts_us[i])
    edges_us, start_us, end_us = vec[float](), inf, -inf
    for i in range(len(waited)):
        start_us = min(start_us, starts_us[i])
        end_us = max(end_us, sent_us[waited[i]] + rtt_us[waited[i]] - mean_us)
        if i + 1 == len(waited) or starts_us[i + 1] > end_us:
            if end_us - start_us >= long_us:
                edges_us = append(append(edges_us, start_us), end_us)
            start_us = inf
    return float_array(edges_us).reshape(-1, 2)


def within(spans_us: Array, time_us: Array) -> Array:
    inside: Array = spans_us.ravel().searchsorted(time_us, "right") % 2 == 1
    return inside
