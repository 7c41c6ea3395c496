"""The recorded sends with the fate of each, to be fed through candidate links."""

from collections.abc import Sequence

import numpy as np

from searchtrace.model.arrays import Array, previous, run_starts
from searchtrace.model.trace import Trace

HOLE_STEPS = 32  # Sends that stand for a log's stretch with no rows: over one an RTT, in a second of a 40 ms path


class Sends:
    """A row for each moment at which something was sent."""

    def __init__(self, time_us: Array, passed_bytes: Array, lost_bytes: Array, mss_bytes: int) -> None:
        self.time_us, self.passed_bytes, self.lost_bytes, self.mss_bytes = time_us, passed_bytes, lost_bytes, mss_bytes
        self.passed, self.lost = passed_bytes / mss_bytes, lost_bytes > 0  # In segments; and whether any was
        # Where a run of lost segments begins. Whatever the cause, the rest of a run says little more about it.
        self.onsets = self.lost & ((passed_bytes > 0) | ~previous(self.lost, False))
        self.total_bytes = passed_bytes.cumsum()
        self.has_holes = False  # Some stand for a log's stretches with no rows, and no RTT sample goes with them.

    def backlog_bytes(self, rate_mbps: float) -> Array:
        """What a link of this rate would hold with each send in it, or what a token bucket would then lack.

        It is Lindley's recursion over what really passed, so one wrong guess at a drop does not spoil the next.
        """
        ahead_bytes = self.total_bytes - self.time_us * (rate_mbps / 8)
        held_bytes = ahead_bytes - np.minimum.accumulate(ahead_bytes - self.passed_bytes)
        return np.asarray(held_bytes + self.mss_bytes * self.lost)


def sends_of(trace: Trace, zero_us: int) -> Sends:
    """Times count from `zero_us` on the capture's clock."""
    drops, sent, mss_bytes = trace.transfer.drops, trace.transfer.sends, trace.mss_bytes
    later_us, lost_bytes = float(trace.clock_origin_us - zero_us), drops["segments"] * float(mss_bytes)
    if len(sent):
        size_bytes = np.diff(sent["sent_bytes"], prepend=0)
        row = np.minimum(sent["sent_us"].searchsorted(drops["sent_us"]), len(sent) - 1)
        lost_bytes = np.minimum(np.bincount(row, lost_bytes, len(sent)), size_bytes)
        return Sends(sent["sent_us"] + later_us, size_bytes - lost_bytes, lost_bytes, mss_bytes)
    # Each ACK's bytes are then taken to have left with the segment that it timed.
    acks = trace.transfer.deliveries
    sent_us = np.maximum.accumulate(acks["time_us"] - acks["rtt_us"]) + later_us
    delivered_bytes = np.maximum.accumulate(acks["delivered_bytes"])
    if has_holes := trace.transfer.unlogged_bytes > 0:
        sent_us, delivered_bytes = _spread_over_holes(sent_us, delivered_bytes, acks["rtt_us"])
    passed_bytes = np.diff(delivered_bytes, prepend=0.0)
    passed = Sends(sent_us, passed_bytes, 0 * passed_bytes, mss_bytes)
    found = together([passed, Sends(drops["sent_us"] + later_us, 0 * lost_bytes, lost_bytes, mss_bytes)])
    found.has_holes = has_holes
    return found


def _spread_over_holes(sent_us: Array, total_bytes: Array, rtt_us: Array) -> tuple[Array, Array]:
    """It is often a loss that ends a hole. Taken as one burst, the hole's data would seem to have caused it."""
    holes = np.flatnonzero(np.diff(sent_us) > rtt_us[1:])
    rows = np.arange(len(sent_us))
    places = np.union1d(rows, holes[:, None] + np.arange(HOLE_STEPS) / HOLE_STEPS)
    return np.interp(places, rows, sent_us), np.interp(places, rows, total_bytes)


def together(parts: Sequence[Sends]) -> Sends:
    """They must be on one clock."""
    columns = [(part.time_us, part.passed_bytes, part.lost_bytes) for part in parts]
    time_us, passed_bytes, lost_bytes = np.concatenate(columns, axis=1)
    order = time_us.argsort(kind="stable")
    firsts = np.flatnonzero(run_starts(time_us[order]))
    passed_bytes, lost_bytes = (np.add.reduceat(column[order], firsts) for column in (passed_bytes, lost_bytes))
    return Sends(time_us[order][firsts], passed_bytes, lost_bytes, parts[0].mss_bytes)
