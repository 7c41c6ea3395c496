"""Which segments the ranges of SACK blocks and resends cover. A flow with neither needs none of this."""

import numpy as np

from searchtrace.model.arrays import Array, Arrays, pieces, previous
from searchtrace.reading.tcp.sequence import SendsAndAcks

SHORT_RANGE = 32  # Segments. Up to here, listing them is quicker than a turn of a Python loop.


def first_sacks(traffic: SendsAndAcks, segments: Arrays) -> Array:
    """For each segment, the ACK that first SACKed it; past the last if none did."""
    _, acks, blocks = traffic.arrays()
    real = ~blocks.duplicate & (blocks.right <= acks.sent[blocks.ack])
    low, high = segments.start.searchsorted(blocks.left[real]), segments.end.searchsorted(blocks.right[real], "right")
    return _first_covering(low, high, blocks.ack[real], len(segments.end), len(acks.acked))


def resent_ranges(sends: Arrays, segments: Arrays) -> tuple[Array, Array]:
    """For each resend, its first segment and the one after its last."""
    low = segments.end.searchsorted(sends.start[sends.resent], "right")
    return low, segments.start.searchsorted(np.minimum(sends.end, sends.highest_before)[sends.resent])


def acks_after_resends(traffic: SendsAndAcks, segments: Arrays) -> Array:
    """For each segment, the first ACK after it was resent; past the last if it never was."""
    sends, acks, _ = traffic.arrays()
    heard = acks.position.searchsorted(sends.position[sends.resent])
    return _first_covering(*resent_ranges(sends, segments), heard, len(segments.end), len(acks.acked))


def _first_covering(low: Array, high: Array, when: Array, count: int, never: int) -> Array:
    """For each of `count` segments, the earliest `when` among the ranges [low, high) that hold it."""
    first = np.full(count, never, np.int32)
    if not len(low):
        return first
    # A SACK block is repeated as it grows; only what each report adds matters.
    order = np.lexsort((when, low))
    low, high, when = low[order], high[order], when[order]
    base = low * (count + 1)
    low = np.maximum(low, previous(np.maximum.accumulate(base + high), 0) - base)
    adds = np.flatnonzero(high - low > SHORT_RANGE)
    adds = adds[when[adds].argsort()[::-1]]
    for a, b, ack in zip(low[adds].tolist(), high[adds].tolist(), when[adds].tolist(), strict=True):
        first[a:b] = ack
    short = np.flatnonzero((low < high) & (high - low <= SHORT_RANGE))
    within, offset = pieces((high - low)[short])
    np.minimum.at(first, low[short][within] + offset, when[short][within].astype(np.int32))
    return first


def recut_ends(traffic: SendsAndAcks, ends: Array) -> Array:
    """Data that was too large for the path counts in the pieces in which it was sent again."""
    sends = Arrays(traffic.sends)
    for i in np.flatnonzero(sends.refit):
        low, high, mss_bytes = sends.start[i], sends.end[i], sends.fitted_mss_bytes[i]
        ends = np.union1d(ends[(ends <= low) | (ends >= high)], [*range(low + mss_bytes, high, mss_bytes), high])
    return ends


def awaiting_refit(traffic: SendsAndAcks, segments: Arrays, resent_before: Array) -> Array:
    """For each ACK, the segments that were too large. They have left the network, until they are sent again."""
    sends, never = Arrays(traffic.sends), len(traffic.acks.acked)
    too_large = (resent_before < never) & (segments.end <= sends.end[sends.refit].max())
    again = resent_before[too_large]
    since = np.clip(Arrays(traffic.acks).sent.searchsorted(segments.end[too_large]), again.min(), again)
    gone: Array = np.cumsum(np.bincount(since, minlength=never) - np.bincount(again, minlength=never))
    return gone
