"""CUBIC's congestion avoidance, as in Linux 6.1. It differs from Reno only in growth and in the cut."""

import math
from typing import Final

from mypy_extensions import i64

from searchtrace.network.interface import SenderSettings
from searchtrace.network.reno import Reno
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard

C: Final = 410.0 / 1024.0
FLOOR_COST: Final = 20  # Until the first cut, the window grows by at least 5% an RTT.
LEAST_COST: Final = 2  # And never by more than 50%


class Cubic(Reno):
    def __init__(self, settings: SenderSettings, board: Scoreboard, rtt: RttEstimator) -> None:
        super().__init__(settings, board, rtt)
        self.w_max: i64 = 0
        self.k_s, self.beta = 0.0, settings.beta or 0.7
        self._kept: i64 = round(1024 * self.beta)  # Linux counts in 1024ths.
        # Eighths of a window that are acknowledged for each segment that Reno would add, at this cut
        self._reno_eighths: i64 = 8 * (1024 + self._kept) // 3 // (1024 - self._kept)
        self._epoch_us: i64 = -1
        self._origin: i64 = 0
        self._w_reno: i64 = 0
        self._count: i64 = 0

    def counted_in_avoidance(self, sample: Sample) -> i64:
        """The curve is one of time, so a CUBIC that counts ACKs makes up for those that are delayed."""
        return sample.segments

    def segments_for_one_more(self, segments: i64, now_us: i64) -> i64:
        window = self.window
        if self._epoch_us < 0:
            self._epoch_us, self._count, self._w_reno, self._origin = now_us, 0, window, max(window, self.w_max)
            self.k_s = math.pow(float(self._origin - window) / C, 1.0 / 3.0)
        self._count += segments
        offset_s = float(now_us - self._epoch_us + self.rtt.min_us) / 1e6 - self.k_s
        target = self._origin + i64(C * offset_s * offset_s * offset_s)
        cost = window // (target - window) if target > window else 100 * window
        if self.w_max == 0:
            cost = min(cost, FLOOR_COST)
        reno_cost = max(1, self._reno_eighths * window // 8)
        while self._count > reno_cost:  # What Reno would have by now
            self._count, self._w_reno = self._count - reno_cost, self._w_reno + 1
        if self._w_reno > window:
            cost = min(cost, window // (self._w_reno - window))
        return max(cost, LEAST_COST)

    def on_first_send(self, now_us: i64, idle_us: i64) -> None:
        """The curve does not advance while nothing is sent."""
        if self._epoch_us >= 0:
            self._epoch_us = min(now_us, self._epoch_us + idle_us)

    def window_after_cut(self) -> i64:
        window, self._epoch_us = self.window, -1
        self.w_max = (1024 + self._kept) * window // 2048 if window < self.w_max else window  # Fast convergence
        return max(2, self._kept * window // 1024)

    def recover_to(self, window: i64, ssthresh: i64) -> None:
        """The curve aims at the window of which ssthresh is the usual cut, not at the overshoot."""
        super().recover_to(window, ssthresh)
        self.w_max = 1024 * ssthresh // self._kept

    def on_timeout(self, cut: bool) -> None:
        super().on_timeout(cut)
        self.w_max, self._epoch_us = 0, -1
