"""Limits that no packet names, and that stop a flight as an exit would: a fixed rate, and a fixed amount of data.

A window in congestion avoidance keeps neither. It grows, and slow start has sent faster than the ACKs came.

A limit that itself keeps rising looks like an exit. A window held still, as Vegas can, passes for a limit.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.sender.flight import Flight

RATE_MARGIN = 1.02  # A pacer never makes up for a late timer, so its mean is a little below its setting.
# A pacer releases a millisecond of data at once, or two segments, and may have as much again in credit.
BURST_SEGMENTS, BURST_US = 4, 2000
BURST_RTTS = 1 / 8  # On a short path, more than this would cover slow start's own bursts.
RATE_ROUNDS = 3  # In fewer, a paced sender with a small window keeps as close to one rate.
# From here on Reno, the slowest to grow, has added three segments even with delayed ACKs. So the flight gets two
# rounds to catch up with its limit, and may pass it by a segment. Before, it gets one round and may not.
AMPLE_ROUNDS = 8


class Shortfall(NamedTuple):
    """A shortfall is the run of ACKs on which the flight was below the window of plain slow start."""

    flight: Flight
    edges: list[int]  # Where each round begins, and then where the last ends. That one is cut short.

    @property
    def whole_rounds(self) -> int:
        return len(self.edges) - 2

    def fixed_rate_mbps(self, first: int, mss_bytes: int, min_rtt_us: int) -> float | None:
        """Return its sending rate, if the sender was never more than a burst ahead of that since the ACK `first`."""
        time_us, sent_bytes, stop = self.flight.time_us, self.flight.sent_bytes, self.edges[-1]
        if self.whole_rounds < 1 or first >= stop:
            return None
        start = self.edges[1]
        rate = (sent_bytes[stop - 1] - sent_bytes[start]) / max(time_us[stop - 1] - time_us[start], 1)
        ahead = sent_bytes[first:stop] - RATE_MARGIN * rate * time_us[first:stop]
        burst_bytes = max(BURST_SEGMENTS * mss_bytes, rate * min(BURST_US, BURST_RTTS * min_rtt_us))
        return float(8 * rate) if (ahead - np.minimum.accumulate(ahead)).max() <= burst_bytes else None

    def fixed_flight_segments(self) -> int | None:
        """Return the flight at its start, if that was reached again and again, and never passed."""
        if self.whole_rounds < 2 or self.edges[-1] - self.edges[1] < 2:
            return None
        slack = int(self.whole_rounds >= AMPLE_ROUNDS)
        early, later = np.split(self.flight.in_flight[: self.edges[-1]], [self.edges[0], self.edges[1 + slack]])[1:]
        # A window that was cut grows back through that level, so it is not there in both halves.
        flat = all(abs(half.max() - early.max()) <= slack for half in np.array_split(later, 2))
        return int(early.max()) if flat else None
