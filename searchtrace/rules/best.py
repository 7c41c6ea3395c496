"""BEST: set ssthresh once, from the median rate at which a round's ACKs arrive.

The slides are silent on pauses and timeouts, so no reset is modelled. Their version makes no estimate from the very
first ACK, which has none before it.
"""

from dataclasses import dataclass

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, ExitRule, ms, tunable

NO_LIMIT = 10**9
FOREVER_US = 2**62


@dataclass
class Best(ExitRule):
    """BEST as its Linux module runs (tcp_bw c9773cd). Its first action is the estimate."""

    name = "best"
    _notes_each_ack = True

    low_window: int = tunable(16, "No estimate below this window, in segments")
    first_round: int = tunable(4, "The first round whose median may decide", 1)
    last_round: int = tunable(7, "The last such round", 1)
    max_estimates: int = tunable(300, "Estimates kept in a round", 1)
    wrap: bool = tunable(True, "Wrap around as the module's 16- and 32-bit integers do")

    def start(self) -> None:
        self.round, self.mark_bytes, self.turned = 0, 0, True
        self.estimates_mbps: list[int] = []
        self.acked_bytes, self.last_ack_us = 0, -1
        self.ssthresh: int | None = None
        self._notes_each_ack = self.keeps_notes

    def on_ack(self, ack: Ack) -> Exit | None:
        if self.ssthresh is None and ack.cwnd_segments >= self.low_window:
            self.sample_step(ack)
        if self.ssthresh is None and self.round > self.last_round:
            self.skip_until(FOREVER_US)
        if ack.cwnd_growth and ack.acked_bytes > self.mark_bytes:
            self.mark_bytes, self.last_ack_us, self.turned = ack.sent_bytes, ack.time_us, True
        if self.ssthresh is not None and ack.cwnd_segments + ack.cwnd_growth >= self.ssthresh:
            window = max(self.ssthresh, ack.cwnd_segments)
            return Exit(f"window {window} reached its estimate, {self.estimate}", window, "estimate")
        return None

    def sample_step(self, ack: Ack) -> None:
        if self.turned:
            if self.first_round <= self.round <= self.last_round and self.estimates_mbps:
                self.decide(ack)
            self.estimates_mbps, self.round, self.turned = [], self.round + 1, False
        gap_us = ack.time_us - self.last_ack_us if self.last_ack_us >= 0 else 0
        if self.ssthresh is None and self.round <= self.last_round and len(self.estimates_mbps) < self.max_estimates:
            rate_mbps = 8 * (ack.acked_bytes - self.acked_bytes) // gap_us if gap_us else 0
            self.estimates_mbps.append(rate_mbps % 2**16 if self.wrap else rate_mbps)
            if self._notes_each_ack:
                self.note(round=self.round, estimate_mbps=self.estimates_mbps[-1])
        self.acked_bytes, self.last_ack_us = ack.acked_bytes, ack.time_us

    def decide(self, ack: Ack) -> None:
        median_mbps = sorted(self.estimates_mbps)[(len(self.estimates_mbps) - 1) // 2]
        self.note(round=self.round, median_mbps=median_mbps)
        if median_mbps == 0:
            return
        pipe_bits, segment_bits = median_mbps * ack.rtt_us, 8 * ack.mss_bytes
        unwrapped = pipe_bits // segment_bits
        self.ssthresh = pipe_bits % 2**32 // segment_bits % 2**16 if self.wrap else unwrapped
        wrapped = f", wrapped from {unwrapped}" if self.ssthresh != unwrapped else ""
        self.estimate = f"{self.ssthresh} segments ({median_mbps} Mb/s x {ms(ack.rtt_us)} ms{wrapped})"
        self.act(f"ssthresh set to {self.estimate}")

    def why_not(self) -> str:
        if self.ssthresh is not None:
            return f"window never reached its estimate, {self.estimate}"
        if self.round <= self.first_round:
            return f"no estimate before round {self.first_round} ends"
        return "each round's median estimate was below 1 Mb/s"


@dataclass
class BestSlides(Best):
    """BEST as its slides describe it: the first round with a median above zero decides."""

    name = "best-slides"

    low_window: int = tunable(0, "No estimate below this window, in segments")
    first_round: int = tunable(1, "The first round whose median may decide", 1)
    last_round: int = tunable(NO_LIMIT, "The last such round", 1)
    max_estimates: int = tunable(NO_LIMIT, "Estimates kept in a round", 1)
    wrap: bool = tunable(False, "Wrap around as the module's 16- and 32-bit integers do")
