"""Goodput, from the bytes cumulatively acknowledged."""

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
        self._ranges_mbps: dict[int, tuple[float, float]] = {}

    def goodput_mbps(self, index: int | Array) -> Array:
        """Over the RTT sample of each ACK named, up to that ACK. Interpolates between ACKs."""
        time_us, rtt_us, acked_bytes = (self.acks[name][index] for name in ("time_us", "rtt_us", "acked_bytes"))
        earlier_bytes = np.interp(time_us - rtt_us, self._time_us, self._acked_bytes)
        rate_mbps: Array = 8 * (acked_bytes - earlier_bytes) / rtt_us
        return rate_mbps

    def range_mbps(self, index: int) -> tuple[float, float]:
        """The least and the most, had the exit come on an ACK just before or after this one."""
        if index not in self._ranges_mbps:  # A row and its warnings each ask.
            self._ranges_mbps[index] = self._range_mbps(index)
        return self._ranges_mbps[index]

    def _range_mbps(self, index: int) -> tuple[float, float]:
        near_us = NEARBY_RTTS * self.acks["rtt_us"][index] * np.array([-1, 1])
        rates_mbps = self.goodput_mbps(np.arange(*self._time_us[1:].searchsorted(self._time_us[index + 1] + near_us)))
        here_mbps = float(self.goodput_mbps(index))
        return float(rates_mbps.min(initial=here_mbps)), float(rates_mbps.max(initial=here_mbps))

    def is_fragile(self, index: int) -> bool:
        low_mbps, high_mbps = self.range_mbps(index)
        return high_mbps > FRAGILE_RATIO * low_mbps
