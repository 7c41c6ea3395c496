"""A token bucket: it drops whatever exceeds its rate once the bucket is empty, and builds no queue."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, median, run_starts
from searchtrace.path.queue import QueueModel
from searchtrace.path.unloaded import Unloaded

LEAST_LOST = 15  # As in Flach et al.'s study of policing
LEAST_ROUNDS = 4  # With a drop. One overflow's drops last for two.
EMPTY = 0.7  # At a drop, at least this share of the most that was ever taken from the bucket is gone.
LEAST_MARGINS = 2  # The bucket holds clearly more than a queue too short to see.


class Bucket(NamedTuple):
    token_mbps: float
    size_bytes: float


def find_bucket(points: QueueModel, drops: Array, rtt: Unloaded) -> Bucket | None:
    """At each drop the bucket is empty, so what got through between two drops came at the tokens' rate."""
    if len(drops) < LEAST_ROUNDS or drops["segments"].sum() < LEAST_LOST:
        return None
    marks_us = drops["sent_us"][run_starts(drops["sent_us"] // rtt.mean_us)]
    if len(marks_us) < LEAST_ROUNDS:
        return None
    sent_us = np.maximum.accumulate(points.sent_us)
    at = np.maximum(sent_us.searchsorted(marks_us, "right") - 1, 0)
    at = at[run_starts(at)]
    lag = max(1, min(len(at) // 2, 2 * LEAST_ROUNDS))
    if len(at) < LEAST_ROUNDS or median(points.rtt_us[at]) > rtt.mean_us + rtt.margin_us:
        return None
    bits, times_us = points.bits[at], sent_us[at]
    token_mbps = median((bits[lag:] - bits[:-lag]) / (times_us[lag:] - times_us[:-lag]))
    if token_mbps <= 0:
        return None
    # What a link of that rate would have queued is what was taken from the bucket.
    taken_us = points.wait_us(token_mbps)
    usual_us, least_us = median(taken_us[at]), float(np.sort(taken_us[at])[len(at) // 10])
    if least_us < EMPTY * taken_us.max() or usual_us < LEAST_MARGINS * rtt.margin_us:
        return None
    return Bucket(token_mbps, usual_us * token_mbps / 8)
