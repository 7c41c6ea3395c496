"""Lower bounds on a link's rate, which hold even if the flow never filled it."""

from math import pow
from typing import Final

import numpy as np
from mypy_extensions import i64

from searchtrace.model.trace import Trace
from searchtrace.model.vectors import ints

LAGS: Final = 40  # Distances between two ACKs that are tried, in equal ratios from the least to the most

FIRST_ACKS: Final = 200  # The first flights, whose bursts meet an empty link
APART_ACKS: Final = 6  # Few enough to lie within the first flight
LEAST_SPAN_US: Final = 1000  # Hosts and radios bunch what is closer.
BUNCHING: Final = 2  # ACKs that were bunched on their way make a link seem up to so much faster.


def proven_mbps(trace: Trace, min_rtt_us: i64) -> float:
    """Return a rate that the path surely carried, at some time in the whole transfer.

    Bytes that were not yet sent at one ACK and are acknowledged at a later one crossed the path in between.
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


def floor_mbps(trace: Trace) -> float:
    """Return the least likely rate of a link that the flow never filled, from how fast its first bursts got through.

    What was sent between two segments crossed the link between the first one's send and the second's arrival.
    """
    rows = trace.transfer.deliveries[:FIRST_ACKS]
    sent_us, bits = rows["time_us"] - rows["rtt_us"], 8.0 * rows["delivered_bytes"]
    if (apart := min(APART_ACKS, len(rows) - 1)) < 1:
        return float((bits / rows["rtt_us"]).max(initial=0))
    spans_us = (rows["time_us"] - rows["rtt_us"].min())[apart:] - sent_us[:-apart]
    return float(((bits[apart:] - bits[:-apart]) / np.maximum(spans_us, LEAST_SPAN_US)).max()) / BUNCHING
