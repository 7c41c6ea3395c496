"""BBR's startup exit: the pipe is full when the delivery rate stops growing from round to round.

Version 1 tests the best rate of the last ten rounds, and version 3 the one sample that starts each round. BBR's
startup sends faster than slow start, so on any other sender these exits are estimates.

On a BBR sender the replay goes on past a loss. It ends at the sender's own exit, at a real timeout, or where BBR
breaks off to measure an RTT that has not fallen for 10 s. An exit after the first loss is `late`, and has no goodput,
since holes distort the cumulative ACK. BBR's window is not modelled, so `cwnd_before_exit_segments` is empty.
"""

from collections import deque
from dataclasses import dataclass

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, ExitRule, tunable

RATE_SHIFT = 24  # The kernel's rates are segments a microsecond, times 2^24.
FILTER_ROUNDS = 10


@dataclass
class Bbr(ExitRule):
    """BBR version 1's full-pipe test, as in Linux 6.1. An estimate unless the recorded sender was BBR."""

    name = "bbr"
    for_bbr = True

    growth: float = tunable(1.25, "The rate must grow by this factor to count as growing", 1, 100)
    rounds: int = tunable(3, "Rounds in a row without that growth", 1)

    def start(self) -> None:
        self.best = self.misses = self.round = 0
        self.peaks = deque([0], FILTER_ROUNDS + 1)  # The highest rate of each recent round

    def on_ack(self, ack: Ack) -> Exit | None:
        if ack.after_timeout:
            self.best = self.misses = 0
        if not ack.sample_interval_us:
            return None
        while self.round < ack.round:  # Under heavy loss, a whole round can pass with no RTT sample.
            self.start_round()
            self.sample_step(ack)
            if not ack.sample_app_limited and (found := self.plateau_test(ack, max(self.peaks))):
                return found
        self.sample_step(ack)
        return None

    def start_round(self) -> None:
        self.round += 1
        self.peaks.append(0)

    def sample_step(self, ack: Ack) -> None:
        rate = _rate(ack)
        if rate > self.peaks[-1] and (not ack.sample_app_limited or rate >= max(self.peaks)):
            self.peaks[-1] = rate

    def plateau_test(self, ack: Ack, rate: int) -> Exit | None:
        needed = int(self.growth * self.best)
        if rate >= needed:
            self.best, self.misses = rate, 0
        else:
            self.misses += 1
        self.note(round=self.round, rate_mbps=_mbps(rate, ack), needed_mbps=_mbps(needed, ack), misses=self.misses)
        if self.misses < self.rounds:
            return None
        reason = f"for {self.misses} rounds the rate stayed below {self.growth:g} x {_mbps(self.best, ack):.4g} Mb/s"
        return Exit(reason, self.pipe_segments(ack), "plateau")

    def pipe_segments(self, ack: Ack) -> int:
        """Return BBR's estimate of the pipe, to which it then drains the flight."""
        return -(-max(self.peaks) * ack.min_rtt_us >> RATE_SHIFT)

    def why_not(self) -> str:
        return f"the rate had stopped growing for {self.misses} of {self.rounds} rounds"


@dataclass
class Bbr3(Bbr):
    """BBR version 3's startup exit (draft-ietf-ccwg-bbr): a plateau, or heavy loss. Always an estimate."""

    name = "bbr-3"
    exact = False

    loss_share: float = tunable(0.02, "A round in recovery must lose more than this share", 0, 1)
    loss_ranges: int = tunable(6, "And at least this many separate ranges", 1)

    def start(self) -> None:
        super().start()
        self.opener: Ack | None = None  # The ACK that started this round
        self.recovering = False  # For all of this round
        self.most_delivered = 0  # In one sample of this round

    def on_ack(self, ack: Ack) -> Exit | None:
        if ack.after_timeout:
            self.best = self.misses = 0
        self.recovering &= ack.in_recovery
        if not ack.sample_interval_us:
            return None
        # Unlike `ack.round`, its rounds do not start afresh at a recovery.
        round_starts = not self.opener or ack.delivered_segments - ack.sample_segments >= self.opener.delivered_segments
        if round_starts:
            self.start_round()
        self.sample_step(ack)
        self.most_delivered = max(self.most_delivered, ack.sample_segments)
        if not round_starts:
            return None
        found = None if ack.sample_app_limited else self.plateau_test(ack, _rate(ack))
        if not found and self.opener and self.recovering:
            found = self.loss_test(ack, self.opener)
        self.opener, self.recovering, self.most_delivered = ack, ack.in_recovery, ack.sample_segments
        return found

    def loss_test(self, ack: Ack, opener: Ack) -> Exit | None:
        lost, ranges = ack.lost_segments - opener.lost_segments, ack.lost_ranges - opener.lost_ranges
        share = lost / max(1, lost + ack.delivered_segments - opener.delivered_segments)
        self.note(lost_share=share, lost_ranges=ranges)
        if share <= self.loss_share or ranges < self.loss_ranges:
            return None
        reason = f"a round in recovery lost {share:.1%} of its segments, in {ranges} ranges"
        return Exit(reason, max(self.pipe_segments(ack), self.most_delivered), "loss")


def _rate(ack: Ack) -> int:
    return (ack.sample_segments << RATE_SHIFT) // ack.sample_interval_us


def _mbps(rate: int, ack: Ack) -> float:
    return 8 * ack.mss_bytes * rate / (1 << RATE_SHIFT)
