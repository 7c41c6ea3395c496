"""HyStart, as Linux's CUBIC has had it. The versions differ in where a round turns, and in units.

A round's mark is the highest sequence number sent when it began, and the next begins with the first ACK beyond it.
`round_start` begins it with the ACK that equals the mark: Bruhn et al. say only that a "-1" was added, so that is a
reading. 4.19 takes the phase of its whole milliseconds from the capture's clock. The trigger is `min-rtt-fell` where
the delay test would not have fired against the minimum before that ACK.

From stable 5.4.163, and in late 4.9, the rounds are those of 6.1 with the older units. No class here has both.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Final, Literal

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, ExitRule, clamp, ms, tunable

CUSHION_BYTE_US: Final = 4 * 65536 * 10**6  # Four offloaded bursts. Over the pacing rate, it is their time.
NEVER_US: Final = 2**60  # In place of infinity, so that all stays in whole numbers


@dataclass
class HyStart(ExitRule):
    """HyStart in Linux from 6.14, and in stable kernels from 6.1.129 and 5.15.179, and 6.12.122."""

    name = "hystart"
    armed_by = ("timeout",)
    round_line: ClassVar[Literal["early", "gated", "late"]] = "early"
    _notes_each_ack = True

    train: bool = tunable(True, "Test the ACK train")
    delay: bool = tunable(True, "Test the rise in delay")
    low_window: int = tunable(16, "No test below this window, in segments")
    min_samples: int = tunable(8, "Samples in a round before the delay test", 1)
    ack_delta_us: int = tunable(2000, "A longer gap ends the train")
    delay_min_us: int = tunable(4000, "Least delay margin")
    delay_max_us: int = tunable(16000, "Greatest delay margin")
    rtt_update: bool = tunable(True, "Every sample can lower the round's RTT (Bruhn's first patch)")

    def start(self) -> None:
        self.least_us = NEVER_US
        self.round, self.mark_bytes, self.count, self.round_rtt_us = 0, 0, 0, NEVER_US
        self.round_start_us = self.train_end_us = -NEVER_US
        self.tested = False
        self._notes_each_ack = self.keeps_notes  # The calls alone would take a third of the time.

    def new_round(self, ack: Ack) -> None:
        self.round, self.mark_bytes, self.count, self.round_rtt_us = self.round + 1, ack.sent_bytes, 0, NEVER_US
        self.round_start_us = self.train_end_us = self.clock_us(ack)

    def forget(self, ack: Ack) -> None:
        """A timeout clears the minimum and starts a round, whose train the silence ends. An undo changes nothing."""
        self.new_round(ack)
        self.least_us, self.train_end_us = NEVER_US, -NEVER_US

    def past_mark(self, ack: Ack) -> bool:
        return ack.acked_bytes > self.mark_bytes

    def on_ack(self, ack: Ack) -> Exit | None:
        if ack.after_timeout:
            self.forget(ack)
        found = self.sample_step(ack)
        if self.round_line == "late" and ack.cwnd_growth and self.past_mark(ack):
            self.new_round(ack)
        return found

    def sample_step(self, ack: Ack) -> Exit | None:
        sample_us, least_before_us = self.sample_us(ack), self.least_us
        if sample_us < least_before_us:
            self.least_us = sample_us
        if self.round_line == "early" and self.past_mark(ack):
            self.new_round(ack)
        if ack.cwnd_segments < self.low_window:
            if self._notes_each_ack:
                self.note(round=self.round, not_tested=f"window below {self.low_window}")
            return None
        if self.round_line == "gated" and self.past_mark(ack):
            self.new_round(ack)
        self.tested = True
        by_train = self.test_train(ack) if self.train else None
        by_delay = self.test_delay(sample_us, least_before_us) if self.delay else None
        if by_train and by_delay:
            return replace(by_train, reason=f"{by_train.reason}, and {by_delay.reason}")
        return by_train or by_delay

    def test_train(self, ack: Ack) -> Exit | None:
        now_us = self.clock_us(ack)
        if now_us - self.train_end_us > self.ack_delta_us:
            return None
        self.train_end_us = now_us
        length_us, limit_us = now_us - self.round_start_us, self.train_limit_us(ack)
        if self._notes_each_ack:
            self.note(round=self.round, train_us=length_us, train_limit_us=limit_us)
        if length_us > limit_us:
            return Exit(f"ACK train {ms(length_us)} ms > {ms(limit_us)} ms", trigger="train")
        return None

    def test_delay(self, sample_us: int, least_before_us: int) -> Exit | None:
        sampling = self.count < self.min_samples
        if sample_us < self.round_rtt_us and (sampling or self.rtt_update):
            self.round_rtt_us = sample_us
        self.count += sampling
        margin_us = self.margin_us(self.least_us)
        limit_us = self.least_us + margin_us
        if self._notes_each_ack:
            self.note(round=self.round, sampling=sampling, round_rtt_us=self.round_rtt_us, rtt_limit_us=limit_us)
        if sampling or self.round_rtt_us <= limit_us:
            return None
        compared = f"{ms(self.round_rtt_us)} > {ms(self.least_us)} + {ms(margin_us)} ms"
        if self.round_rtt_us > least_before_us + self.margin_us(least_before_us):
            return Exit(f"RTT rose: {compared}", trigger="rtt-rose")
        return Exit(f"minimum RTT fell: {compared}", trigger="min-rtt-fell")

    def sample_us(self, ack: Ack) -> int:
        return ack.rtt_us

    def clock_us(self, ack: Ack) -> int:
        return ack.time_us

    def margin_us(self, least_us: int) -> int:
        return clamp(least_us // 8, self.delay_min_us, self.delay_max_us)

    def train_limit_us(self, ack: Ack) -> int:
        cushion_us = CUSHION_BYTE_US // ack.pacing_rate if ack.pacing_rate else 0
        limit_us = self.least_us + (cushion_us if cushion_us < 1000 else 1000)
        return limit_us if ack.paced else limit_us // 2

    def why_not(self) -> str:
        if not self.tested:
            return f"the window stayed below {self.low_window}"
        misses = []
        if self.train:
            misses.append("no ACK train was long enough")
        if self.delay:
            misses.append("no round's RTT rose enough")
        return ", and ".join(misses) or "both tests are off"


@dataclass
class HyStart61(HyStart):
    """HyStart in mainline 5.16 to 6.13, and in stable 6.1 to 6.1.128, 5.15.6 to 5.15.178, and 5.10 from 5.10.83.

    No round starts below the low window.
    """

    name = "hystart-6.1"
    round_line = "gated"


@dataclass
class HyStart510(HyStart):
    """HyStart in mainline 5.7 to 5.15, and in stable kernels only up to 5.10.82 and 5.15.5.

    A round turns after its first ACK was sampled.
    """

    name = "hystart-5.10"
    round_line = "late"
    round_start: bool = tunable(False, "Turn the round one ACK sooner (Bruhn's second patch)")

    def past_mark(self, ack: Ack) -> bool:
        return ack.acked_bytes >= self.mark_bytes if self.round_start else ack.acked_bytes > self.mark_bytes


@dataclass
class HyStart419(HyStart510):
    """HyStart in Linux 4.19, as Bruhn et al. studied it: RTTs in 1/8 ms, the train in whole ms."""

    name = "hystart-4.19"
    rtt_update: bool = tunable(False, "Every sample can lower the round's RTT (Bruhn's first patch)")

    def sample_us(self, ack: Ack) -> int:
        return max(1, ack.rtt_us // 125) * 125

    def clock_us(self, ack: Ack) -> int:
        return ack.clock_us // 1000 * 1000

    def margin_us(self, least_us: int) -> int:
        return clamp(least_us // 125 // 8 * 125, self.delay_min_us, self.delay_max_us)

    def train_limit_us(self, ack: Ack) -> int:
        return self.least_us // 125 // 16 * 1000
