"""Goodput: the rate at which data was acknowledged.

Behind a lost or late segment the cumulative ACK stalls, and it leaps when the hole is filled. The data of that leap
crossed the path earlier, when it was SACKed, so it never counts at the time of the leap.
"""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace

NEARBY_RTTS = 0.02  # An exit can move this far for no better reason than the order of a bunch of ACKs.
FRAGILE_RATIO = 1.5  # Slow start itself changes the goodput by under 2% in that time.


class Delivery:
    def __init__(self, trace: Trace) -> None:
        self.acks = trace.acks
        self._time_us = np.append(0.0, trace.acks["time_us"])
        self._acked_bytes = np.append(0.0, trace.acks["acked_bytes"])
        self._segments = np.append(0.0, trace.acks["delivered_segments"])
        self._trace = trace
        self._ranges_mbps: dict[int, tuple[float, float]] = {}

    def goodput_mbps(self, index: int | Array) -> Array:
        """Over the RTT sample of each ACK named, up to that ACK. Interpolates between ACKs."""
        time_us, rtt_us, acked_bytes = (self.acks[name][index] for name in ("time_us", "rtt_us", "acked_bytes"))
        new_bytes = acked_bytes - np.interp(time_us - rtt_us, self._time_us, self._acked_bytes)
        segments = self._segments[index + 1] - np.interp(time_us - rtt_us, self._time_us, self._segments)
        if self._trace.origin.protocol == "tcp":  # QUIC's count has no holes, and its packets have no one size.
            new_bytes = np.minimum(new_bytes, segments * self._trace.mss_bytes)
        rate_mbps: Array = 8 * new_bytes / rtt_us
        return rate_mbps

    def arrived_mbps(self, from_us: Array, until_us: Array) -> Array:
        """Between any times, with SACKed data counted as it arrives. For curves, which go on through a recovery."""
        rows = self._trace.transfer.deliveries
        time_us = np.maximum.accumulate(np.append(0.0, rows["time_us"]))
        before, after = np.interp([from_us, until_us], time_us, np.append(0.0, rows["delivered_bytes"]))
        rate_mbps: Array = 8 * (after - before) / (until_us - from_us)
        return rate_mbps

    def range_mbps(self, index: int) -> tuple[float, float]:
        """The least and the most, had the exit come on an ACK just before or after this one."""
        if index not in self._ranges_mbps:  # A row and its warnings each ask.
            self._ranges_mbps[index] = self._range_mbps(index)
        return self._ranges_mbps[index]

    def _range_mbps(self, index: int) -> tuple[float, float]:
        near_us = NEARBY_RTTS * self.acks["rtt_us"][index] * np.array([-1, 1])
        edges_us = self._time_us[index + 1] + near_us
        if loss := self._trace.loss:  # No exit comes after it.
            edges_us[1] = min(edges_us[1], loss.time_us + 1)
        rates_mbps = self.goodput_mbps(np.arange(*self._time_us[1:].searchsorted(edges_us)))
        here_mbps = float(self.goodput_mbps(index))
        return float(rates_mbps.min(initial=here_mbps)), float(rates_mbps.max(initial=here_mbps))

    def is_fragile(self, index: int) -> bool:
        low_mbps, high_mbps = self.range_mbps(index)
        return high_mbps > FRAGILE_RATIO * low_mbps
