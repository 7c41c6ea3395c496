"""A path whose MTU is below what the handshake agreed. Linux then resends in smaller segments and keeps its window."""

import numpy as np
from librt.vecs import vec

from searchtrace.model.arrays import Array, Arrays, first_true, previous
from searchtrace.model.vectors import ints
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import PSH
from searchtrace.reading.tcp.handshake import Handshake, usual_segment_bytes
from searchtrace.reading.tcp.sequence import SendsAndAcks

JUDGED_PACKETS = 200  # After the resend
LEAST_TIMEOUT_US = 200_000  # Beyond the RTT. A resend that waited for the timer cost the sender its window.


def fit_to_path(traffic: SendsAndAcks, packets: FlowPackets, shake: Handshake) -> int:
    """The MSS that the path allows. If that is below the handshake's, this marks the resends that each fall caused."""
    if not traffic.sends.resends:
        return shake.mss_bytes
    sends, mss_bytes = Arrays(traffic.sends), shake.mss_bytes
    refit, ends_short = np.zeros(len(sends.end), bool), sends.ends_short
    fitted = np.full(len(sends.end), mss_bytes, np.int64)
    while (first := first_true(sends.resent & ~refit)) is not None and _is_unprompted(traffic, first, shake, mss_bytes):
        caused = refit | _sent_again_with(traffic, first)
        smaller = _size_after(sends, packets, ends_short[: first_true(sends.resent & ~caused)], first, mss_bytes)
        copy = _last_copy(sends, first)
        if not smaller or smaller >= mss_bytes or sends.end[copy] - sends.start[copy] <= smaller:
            break
        refit, mss_bytes, fitted[first:] = caused, smaller, smaller
        ends_short = ends_short & ((sends.end - sends.start) % smaller != 0)
    if refit.any():
        traffic.sends.refit, traffic.sends.ends_short = vec[bool](refit.tolist()), vec[bool](ends_short.tolist())
        traffic.sends.fitted_mss_bytes = ints(fitted)
    return mss_bytes


def _last_copy(sends: Arrays, resend: int) -> int:
    """The send that last carried its first byte; itself, if the capture shows none."""
    start = sends.start[resend]
    copies = np.flatnonzero((sends.start[:resend] <= start) & (start < sends.end[:resend]))
    return int(copies[-1]) if len(copies) else resend


def _is_unprompted(traffic: SendsAndAcks, resend: int, shake: Handshake, mss_bytes: int) -> bool:
    """Neither a full segment that arrived after the hole nor the timer can have caused it."""
    sends, acks, blocks = traffic.arrays()
    heard = int(acks.position.searchsorted(sends.position[resend]))
    beyond = (blocks.ack < heard) & (blocks.right > sends.start[resend])
    if (beyond & (blocks.right - blocks.left >= mss_bytes)).any():
        return False
    advanced_us = acks.time_us[acks.acked.searchsorted(acks.acked[heard - 1])] if heard else 0
    waited_us = sends.time_us[resend] - max(sends.time_us[_last_copy(sends, resend)], advanced_us)
    return bool(waited_us < (shake.downstream_us or 0) + LEAST_TIMEOUT_US)


def _sent_again_with(traffic: SendsAndAcks, first: int) -> Array:
    """The next copy of all that was outstanding at this resend. The last piece may be filled up with new data."""
    sends, acks, _ = traffic.arrays()
    again = sends.resent & (sends.start < sends.highest_before[first])
    again[:first] = False
    next_copy = sends.start >= previous(np.maximum.accumulate(sends.end * again), 0)
    answer = acks.acked.searchsorted(sends.start[first], "right")
    unanswered = sends.position < (acks.position[answer] if answer < len(acks.acked) else 0)  # The next hop's MTU
    caused: Array = again & (next_copy | (unanswered & (sends.time_us < sends.time_us[first] + LEAST_TIMEOUT_US)))
    return caused


def _size_after(sends: Arrays, packets: FlowPackets, ends_short: Array, first: int, mss_bytes: int) -> int | None:
    """What the sends from `first` to the end of `ends_short` are cut to, if nearly all of them end short."""
    size, stop = sends.end - sends.start, len(ends_short)
    # With offload a resent burst keeps its length, so new data shows the segments' size better.
    later = np.flatnonzero(sends.start[:stop] >= sends.highest_before[first])[:JUDGED_PACKETS]
    later = later if len(later) > 1 else np.arange(first, stop)[:JUDGED_PACKETS]
    if (short := ends_short[later]).mean() <= 0.9:
        return None
    pushed = packets["flags"][sends.position[later[short]]] & PSH != 0
    return usual_segment_bytes(size[later[short]], pushed, mss_bytes)
