"""When a queue stood at the bottleneck. Only then is the rate of delivery the link's own."""

from math import inf

from librt.vecs import append, vec

from searchtrace.model.arrays import Array
from searchtrace.model.vectors import float_array, floats
from searchtrace.path.unloaded import Unloaded


def standing_spans(sends_us: Array, rtts_us: Array, rtt: Unloaded) -> Array:
    """Rows of start and end, in time at the bottleneck. A burst's queue, which is gone within an RTT, is left out.

    The link was busy from when a segment that had to wait was sent, until that segment left.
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
