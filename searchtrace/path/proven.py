"""A rate that the path surely carried, at some time in the whole transfer."""

from math import pow
from typing import Final

from mypy_extensions import i64

from searchtrace.model.trace import Trace
from searchtrace.model.vectors import ints

LAGS: Final = 40  # Distances between two ACKs that are tried, in equal ratios from the least to the most


def proven_mbps(trace: Trace, min_rtt_us: i64) -> float:
    """Bytes that were not yet sent at one ACK and are acknowledged at a later one crossed the path in between.

    Unlike goodput, this is not inflated by bunched ACKs or by a repaired hole.
    """
    progress = trace.transfer.progress
    time_us, acked, sent = ints(progress["time_us"]), ints(progress["acked_bytes"]), ints(progress["sent_bytes"])
    if len(time_us) < 2:
        return 0.0
    most_mbps, least_span_us = 0.0, float(min_rtt_us)
    lag: i64 = 0
    for step in range(LAGS):
        before, lag = lag, i64(pow(float(len(time_us) - 1), step / (LAGS - 1)))
        if lag == before:
            continue
        for later in range(lag, len(time_us)):
            bits = float(8 * (acked[later] - sent[later - lag]))
            if bits > most_mbps * least_span_us:
                most_mbps = max(most_mbps, bits / max(float(time_us[later] - time_us[later - lag]), least_span_us))
    return most_mbps
