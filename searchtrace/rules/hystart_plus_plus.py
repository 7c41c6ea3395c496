"""HyStart++ (RFC 9406). CSS is its conservative slow start. Section numbers are the RFC's.

Where the RFC is silent: a new round begins before the sample of the ACK that passed the mark is used, and a pause
keeps the rounds. The RFC advises it for the first slow start only, so it is not armed again, though FreeBSD's is.
What a timeout does follows the Linux module, SUSSdeveloper/HyStartPP 1ba43b6.
"""

import math
from dataclasses import dataclass

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, ExitRule, clamp, ms, tunable


@dataclass
class HyStartPlusPlus(ExitRule):
    """HyStart++ as RFC 9406 gives it. Its first conservative phase is exact; its exit is an estimate."""

    name = "hystart++"

    # The constants of section 4.3, at their recommended values
    min_rtt_thresh_us: int = tunable(4000, "Least RTT rise that starts a conservative phase")
    max_rtt_thresh_us: int = tunable(16000, "Greatest rise that is required")
    min_rtt_divisor: int = tunable(8, "The rise required is the last round's RTT over this", 1)
    n_rtt_sample: int = tunable(8, "Samples in a round before a test", 1)
    css_growth_divisor: int = tunable(4, "How much slower the window grows in a conservative phase", 1)
    css_rounds: int = tunable(5, "Conservative rounds before the exit", 1)
    burst_segments: int = tunable(8, "L: most growth for one ACK, unless the sender paces", 1)

    def start(self) -> None:
        self.round, self.mark_bytes, self.count = 0, 0, 0
        self.last_rtt_us: int | float = math.inf
        self.round_rtt_us: int | float = math.inf
        self.baseline_us: int | float = math.inf
        self.css_since: int | None = None  # The round of entry, while in CSS
        self.settled = self.timed_out = False
        self.resumes = self.acked_bytes = self.window_bytes = self._credit = 0

    def on_ack(self, ack: Ack) -> Exit | None:
        self.timed_out |= ack.after_timeout
        if self.timed_out:  # The Linux module is off for good after any reduction, even one that is undone.
            return None
        if ack.acked_bytes > self.mark_bytes:  # Section 4.2: a round ends when windowEnd is acknowledged.
            self.round, self.mark_bytes, self.count = self.round + 1, ack.sent_bytes, 0
            self.last_rtt_us, self.round_rtt_us = self.round_rtt_us, math.inf
            if self.css_since is not None and self.round - self.css_since >= self.css_rounds:
                window = min(self.window_bytes // ack.mss_bytes, ack.cwnd_segments)
                window = ack.cwnd_segments if self.simulated else window
                return Exit(f"{self.css_rounds} conservative rounds{self.resumed()}", window, "rounds")
        self.grow(ack)
        if (self.css_since is not None or ack.cwnd_growth > self.burst_segments) and self.simulated:
            self._steer(ack)
        self.count += 1
        if ack.rtt_us < self.round_rtt_us:
            self.round_rtt_us, self.settled = ack.rtt_us, False
        if self.count >= self.n_rtt_sample and not self.settled:
            self.test()
        return None

    def test(self) -> None:
        """Section 4.2 tests on every ACK, to enter or leave CSS. Only a new least sample or a resume can matter."""
        self.settled = True
        if self.css_since is not None:
            limit_us = self.baseline_us
            if self.round_rtt_us < self.baseline_us:  # The rise was jitter.
                self.css_since, self.resumes, self.settled = None, self.resumes + 1, False
        elif math.isfinite(self.last_rtt_us):
            rise_us = int(self.last_rtt_us) // self.min_rtt_divisor
            rise_us = clamp(rise_us, self.min_rtt_thresh_us, self.max_rtt_thresh_us)
            limit_us = self.last_rtt_us + rise_us
            if self.round_rtt_us >= limit_us:
                self.css_since, self.baseline_us = self.round, self.round_rtt_us
                compared = f"{ms(self.round_rtt_us)} >= {ms(self.last_rtt_us)} + {ms(rise_us)} ms"
                self.act(f"conservative phase: RTT {compared}", slows_sender=True)
        else:
            return
        in_css = self.css_since is not None
        self.note(round=self.round, conservative=in_css, round_rtt_us=self.round_rtt_us, rtt_limit_us=limit_us)

    def grow(self, ack: Ack) -> None:
        """Section 4.2: min(N, L * SMSS), divided in CSS. Section 4.3 makes L infinite for a paced sender."""
        newly_bytes, self.acked_bytes = ack.acked_bytes - self.acked_bytes, ack.acked_bytes
        if newly_bytes > self.burst_segments * ack.mss_bytes and not ack.paced:
            newly_bytes = self.burst_segments * ack.mss_bytes
        if self.css_since is not None:
            newly_bytes //= self.css_growth_divisor
        self.window_bytes = (self.window_bytes or ack.cwnd_segments * ack.mss_bytes) + newly_bytes

    def _steer(self, ack: Ack) -> None:
        """Give a sender that obeys the same growth. It counts whole segments, and only while it uses its window."""
        growth = ack.cwnd_growth if ack.paced else min(ack.cwnd_growth, self.burst_segments)
        if self.css_since is not None:
            growth, self._credit = divmod(self._credit + growth, self.css_growth_divisor)
        if growth != ack.cwnd_growth:
            self.set_window(ack.cwnd_segments + growth)

    def resumed(self) -> str:
        if not self.resumes:
            return ""
        return ", after 1 resume" if self.resumes == 1 else f", after {self.resumes} resumes"

    def why_not(self) -> str:
        if self.timed_out:
            return "a needless timeout switched it off"
        if self.css_since is not None:
            return f"in conservative round {self.round - self.css_since + 1} of {self.css_rounds}{self.resumed()}"
        return f"back in slow start{self.resumed()}" if self.resumes else "no round's RTT rose enough"
