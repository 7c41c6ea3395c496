"""A bottleneck that other traffic shares: its rate, and the rivals that could be behind what the flow met."""

from itertools import product
from typing import Any

import numpy as np

from searchtrace.model.arrays import Array, median, steps
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.line import Line
from searchtrace.path.model import PathFacts, Tie
from searchtrace.path.queue import QueueModel
from searchtrace.path.unloaded import LEAST_WAIT_RTTS

# Segments that were neighbours in the queue come out at the link's rate, whoever else is in it.
SAME_RATE = 1.04  # Pairs of ACKs this close in rate are one mode,
LEAST_PAIRS = 0.02  # which needs this share of them. A paced flow has few neighbours.
PEAK_WIDTH = 1.45  # Of a mode, with its jitter. With one stranger among three segments, the next is at two thirds.
LEAST_GAP_US = 100  # Closer ACKs were bunched by a radio or a host.
MOST_FASTER = 0.1  # And few pairs may be faster, because nothing outruns the link.
# Of the link. A flow that got more has no rival worth the name, and with less the mode is some earlier hop's.
OWN_SHARES = 0.1, 0.85
LEAST_QUEUE_US = 5000  # Less is a host's or a radio's jitter.
CUBIC_CUT = 0.7  # A loss-based rival keeps the RTT between this share of its top and the top. BBR alone keeps no queue.
LIKELY = 0.85  # The share of runs for the kind that the first RTTs point to
BASE_RTTS = {
    1.0: 0.4,
    0.5: 0.6,
}  # Of the least RTT seen, with their shares. The queue may never have emptied.
COUNTS = {1: 0.75, 2: 0.15, 4: 0.1}  # One flow shows little of how many there are.
UNSEEN_TOP = 2.5  # A queue that never overflowed is taken to allow this many times the longest RTT.
LEAD_S, LEAD_BYTES = 8.0, 40e6  # Long enough for a rival to settle, unless that takes more data than this


def with_rivals(model: PathFacts, line: Line, trace: Trace) -> PathFacts:
    """Shared, if the RTTs show a queue that the flow's own sends would not build at the link's rate."""
    points, has_drops = line.points, bool(len(trace.transfer.drops))
    if model.kind == "steady" and not line.noise_us:
        return changed(model, shared=False)
    by_overflow = not has_drops or model.loss_kind == "overflow" or model.hidden_queue
    is_held = trace.has("sender-limited") or trace.has("receive-window-limited")  # A busy host delays ACKs too.
    if is_held or model.kind == "policed" or model.ecn or not by_overflow or not (mbps := pair_rate_mbps(points)):
        return model
    others_us = points.rtt_us - points.wait_us(mbps)
    low_us, high_us = np.sort(others_us)[[len(points) // 50, -1 - len(points) // 20]]
    is_smooth = median(np.abs(steps(points.rtt_us))) < LEAST_WAIT_RTTS * (high_us - low_us)
    is_queue = is_smooth and high_us - low_us > max(LEAST_WAIT_RTTS * low_us, LEAST_QUEUE_US)
    if not (is_queue and OWN_SHARES[0] < (model.proven_mbps or 0) / mbps < OWN_SHARES[1]):
        return model
    if not _got_a_part(points, mbps, others_us > low_us + LEAST_QUEUE_US):
        return model
    base_us, top_us = points.least_rtt_us, float(np.sort(points.rtt_us)[-1 - len(points) // 100])
    queue_bytes = ((1 if has_drops else UNSEEN_TOP) * top_us - base_us) * mbps / 8
    reason = (
        f"neighbouring segments passed at this rate, and other traffic kept up to {(high_us - base_us) / 1e3:.0f} ms "
        "of queue; what it always kept counts as unloaded RTT"
    )
    link = PathFacts(
        mbps,
        base_us / 1e3,
        queue_bytes if has_drops else None,
        loss_kind="overflow" if has_drops else "none",
        proven_mbps=model.proven_mbps,
        peak_queue_bytes=(top_us - base_us) * mbps / 8,
        rival_lead_s=min(LEAD_S, 8 * LEAD_BYTES / 1e6 / mbps),
        shared=True,
        reason=reason,
    )
    cubic = LIKELY if points.rtt_us[0] >= CUBIC_CUT * top_us else 1 - LIKELY
    kinds: list[tuple[Any, float, float]] = [("cubic", cubic * share, base) for base, share in BASE_RTTS.items()] + [
        ("bbr", 1 - cubic, 1.0)
    ]
    ties = []
    for (kind, of_kind, base), (count, of_count) in product(kinds, COUNTS.items()):
        kept_bytes = (1 - base) * base_us * mbps / 8
        path = changed(
            link, rival=kind, rivals=count, rtt_ms=base * base_us / 1e3, queue_bytes=queue_bytes + kept_bytes
        )
        ties.append(Tie(of_kind * of_count, path))
    return changed(link, ties=tuple(ties))


def _got_a_part(points: QueueModel, mbps: float, waited: Array) -> bool:
    """While its pairs waited and passed at this rate, the flow got less. On a link that varies, it gets it all."""
    time_us = np.maximum.accumulate(points.time_us)
    at_rate = abs(steps(points.bits) - mbps * steps(time_us)) < (SAME_RATE - 1) * steps(points.bits)
    moments_us, rtt_us = time_us[1:][at_rate & waited[1:]], points.least_rtt_us
    before, after = (np.interp(moments_us + side * rtt_us / 2, time_us, points.bits) for side in (-1, 1))
    return len(moments_us) >= LEAST_PAIRS / 2 * len(points) and median(after - before) < OWN_SHARES[1] * mbps * rtt_us


def pair_rate_mbps(points: QueueModel) -> float | None:
    """The fastest rate at which many successive ACKs came, if it is a link's and not a host's."""
    gaps_us, bits = steps(points.time_us), steps(points.bits)
    rates = bits / np.maximum(gaps_us, 1)
    rising = np.sort(rates[bits > 0])
    low, high = rising.searchsorted([rising / SAME_RATE, rising * SAME_RATE])
    if not (is_mode := high - low >= LEAST_PAIRS * len(rising)).any():
        return None
    at = int(np.where(PEAK_WIDTH * rising >= rising[is_mode][-1], high - low, 0).argmax())
    mbps = median(rising[low[at] : high[at]])
    gap_us = median(gaps_us[(rising[low[at]] <= rates) & (rates <= rising[high[at] - 1])])
    return mbps if gap_us >= LEAST_GAP_US and (rising > PEAK_WIDTH * mbps).mean() <= MOST_FASTER else None
