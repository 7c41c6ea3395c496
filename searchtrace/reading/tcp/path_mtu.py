"""A path whose MTU is below what the handshake agreed. Linux then resends in smaller segments and keeps its window."""

import numpy as np
from librt.vecs import vec

from searchtrace.model.arrays import first_true, previous
from searchtrace.reading.capture.headers import PSH
from searchtrace.reading.capture.packets import FlowPackets
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.segment_size import usual_segment_bytes
from searchtrace.reading.tcp.traffic import SendsAndAcks

JUDGED_PACKETS = 200  # After the resend
LEAST_TIMEOUT_US = 200_000  # Beyond the RTT. A resend that waited for the timer cost the sender its window.


def fit_to_path(traffic: SendsAndAcks, packets: FlowPackets, shake: Handshake) -> int:
    """The MSS that the path allows. If that is below the handshake's, this marks the resends that it caused."""
    if not traffic.sends.resends:
        return shake.mss_bytes
    sends, acks, blocks = traffic.arrays()
    first = int(sends.resent.argmax())
    size, sent_bytes = sends.end - sends.start, sends.highest_before[first]
    # With offload a resent burst keeps its length, so new data shows the segments' size better.
    later = np.flatnonzero(sends.start >= sent_bytes)[:JUDGED_PACKETS]
    later = later if len(later) > 1 else np.arange(first, len(size))[:JUDGED_PACKETS]
    later = later[sends.ends_short[later]] if sends.ends_short[later].mean() > 0.9 else later[:0]
    if not len(later):
        return shake.mss_bytes
    pushed = packets["flags"][sends.position[later]] & PSH != 0
    mss_bytes = usual_segment_bytes(size[later], pushed, shake.mss_bytes)
    original = first_true(sends.end[:first] > sends.start[first])
    if not mss_bytes or mss_bytes >= shake.mss_bytes or original is None or size[original] <= mss_bytes:
        return shake.mss_bytes
    heard = int(acks.position.searchsorted(sends.position[first]))
    large_ones_arrived = ((blocks.ack < heard) & (blocks.right - blocks.left >= shake.mss_bytes)).any()
    waited_us = sends.time_us[first] - sends.time_us[original]
    if large_ones_arrived or waited_us >= (shake.downstream_us or 0) + LEAST_TIMEOUT_US:
        return shake.mss_bytes

    again = sends.resent & (sends.end <= sent_bytes)
    first_copy = sends.start >= previous(np.maximum.accumulate(sends.end * again), 0)
    answer = acks.acked.searchsorted(sends.start[first], "right")
    unanswered = sends.position < (acks.position[answer] if answer < len(acks.acked) else 0)  # The MTU can fall twice.
    refit = again & (first_copy | (unanswered & (sends.time_us < sends.time_us[first] + LEAST_TIMEOUT_US)))
    ends_short = sends.ends_short & (size % mss_bytes != 0)
    traffic.sends.refit, traffic.sends.ends_short = vec[bool](refit.tolist()), vec[bool](ends_short.tolist())
    return mss_bytes
