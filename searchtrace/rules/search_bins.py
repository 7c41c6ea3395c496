"""What every version of SEARCH shares: the parameters, the bin clock and the threshold test.

Names in comments are the papers': D is a bin's width, E the end of the open bin, k the newest closed
bin, h the look-back in bins, j = k - h, and C and P the bytes of the current and the earlier window.

The older bins kept for looking one RTT back are 1.5 times `bins` in the paper's version, so that the longest RTT it
can handle stays the same when `bins` changes.
"""

import math
from dataclasses import dataclass

from searchtrace.rules.base import Exit, ExitRule, tunable

MILLION = 1_000_000


@dataclass
class BinnedRule(ExitRule):
    thresh: float = tunable(0.35, "Exit when the signal reaches this", 0, 1)
    window_factor: float = tunable(3.5, "Length of a window, in initial RTTs", 0.001, 1000)
    bins: int = tunable(10, "Bins in a window", 1, 1000)
    extra_bins: int | None = tunable(None, "Further bins for the look-back; 1.5 times bins if unset", 0, 10_000)

    def start(self) -> None:
        self.extra = math.ceil(1.5 * self.bins) if self.extra_bins is None else self.extra_bins
        self.factor_thousandths = round(1000 * self.window_factor)
        self.bin_us = self.bin_end_us = 0  # D is 0 until the first usable sample.
        self.k = -1
        self.peak_signal = -math.inf
        self.obstacle = "no window was filled"

    def start_clock(self, time_us: int, rtt_us: int) -> None:
        self.bin_us = self.factor_thousandths * rtt_us // (1000 * self.bins)
        self.bin_end_us = time_us + self.bin_us

    def bins_ended(self, time_us: int) -> int:
        return (time_us - self.bin_end_us) // self.bin_us + 1

    def advance(self, ended: int) -> None:
        self.bin_end_us += ended * self.bin_us
        self.k += ended

    def initial_rtt_us(self) -> int:
        """Recover the initial RTT from D, as the modules do."""
        return 1000 * self.bins * self.bin_us // self.factor_thousandths

    def can_look_back(self, h: int, least_j: int, most_h: int) -> bool:
        if h > most_h:
            self.skip_test("the RTT was longer than the look-back")
        elif self.k - h < least_j:
            self.skip_test("the flow was still too short to compare two of its windows")
        return h <= most_h and self.k - h >= least_j

    def skip_test(self, why: str) -> None:
        self.obstacle = why
        self.note(bin=self.k, not_tested=why)

    def compare(self, current: int, expected: int, scale: float = 1) -> Exit | None:
        """Exit if delivery falls short of what was expected. `scale` turns both into bytes."""
        if expected <= 0:
            self.skip_test("the earlier window was empty")
            return None
        signal = (expected - current) / expected
        self.peak_signal, self.obstacle = max(self.peak_signal, signal), ""
        self.note(
            bin=self.k,
            current_bytes=round(current * scale),
            expected_bytes=round(expected * scale),
            signal=signal,
            thresh=self.thresh,
        )
        if MILLION * (expected - current) >= round(MILLION * self.thresh) * expected:
            return Exit(f"signal {signal:.3f} >= {self.thresh:g}", trigger="signal")
        return None

    def why_not(self) -> str:
        if math.isinf(self.peak_signal):
            return f"never tested: {self.obstacle}"
        peak = f"signal peaked at {math.floor(1000 * self.peak_signal) / 1000:.3f} < {self.thresh:g}"
        return f"{peak}; then {self.obstacle}" if self.obstacle else peak
