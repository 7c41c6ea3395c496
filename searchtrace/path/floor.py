"""The least rate that is likely for a link that a flow never filled, from how fast its first bursts got through."""

import numpy as np

from searchtrace.model.trace import Trace

FIRST_ACKS = 200  # The first flights, whose bursts meet an empty link
APART_ACKS = 6  # Few enough to lie within the first flight
LEAST_SPAN_US = 1000  # Hosts and radios bunch what is closer.
BUNCHING = 2  # ACKs that were bunched on their way make a link seem up to so much faster.


def floor_mbps(trace: Trace) -> float:
    """What was sent between two segments crossed the link between the first one's send and the second's arrival."""
    rows = trace.transfer.deliveries[:FIRST_ACKS]
    sent_us, bits = rows["time_us"] - rows["rtt_us"], 8.0 * rows["delivered_bytes"]
    if (apart := min(APART_ACKS, len(rows) - 1)) < 1:
        return float((bits / rows["rtt_us"]).max(initial=0))
    spans_us = (rows["time_us"] - rows["rtt_us"].min())[apart:] - sent_us[:-apart]
    return float(((bits[apart:] - bits[:-apart]) / np.maximum(spans_us, LEAST_SPAN_US)).max()) / BUNCHING
