"""Rapid Start, from section 3 of draft-kazuho-ccwg-rapid-start-02.

The draft counts in QUIC's recovery, which lasts one flight. TCP's lasts longer, so only that flight is counted here.
The draft does not say where CUBIC then aims: here, at the last window over beta.
"""

from dataclasses import dataclass

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, ExitRule, Handshake, Recovery, tunable

GROWTH = 3  # In a round with no queue
LEAST_WINDOW = 2  # RFC 5681


@dataclass
class RapidStart(ExitRule):
    """Rapid Start: a paced, doubled first flight, threefold growth until a queue shows, and its own recovery."""

    name = "rapid-start"

    first_flight: float = tunable(2.0, "The first flight, in initial windows", 1, 100)
    margin_us: int = tunable(4000, "An RTT further above the minimum than this shows a queue")
    ratio: float = tunable(1.1, "So does one above this many times the minimum", 1, 100)
    k: float = tunable(2 / 3, "The share of the usual cut that is spread over the recovery's ACKs", 0, 1)

    def start(self) -> None:
        self.no_queue_us = 0

    def on_handshake(self, handshake: Handshake) -> None:
        window = round(self.first_flight * handshake.cwnd_segments)
        self.set_window(window)
        self.set_pacing_rate(window * handshake.mss_bytes * 1e6 / handshake.rtt_us)

    def on_ack(self, ack: Ack) -> Exit | None:
        self.set_pacing_rate(None)  # The ACKs of a paced flight are spread already.
        threshold_us = min(ack.min_rtt_us + self.margin_us, ack.min_rtt_us * self.ratio)
        if ack.rtt_us <= threshold_us:
            self.no_queue_us = ack.time_us
        # The least sample of the last RTT is within the threshold just when some sample of it was.
        floor_holds = ack.time_us - self.no_queue_us <= ack.min_rtt_us
        if floor_holds:
            self.set_window(ack.cwnd_segments + (GROWTH - 1) * ack.cwnd_growth)
        if self.keeps_notes:
            self.note(sample_us=ack.rtt_us, threshold_us=threshold_us, growth=GROWTH if floor_holds else 2)
        return None

    def window_in_recovery(self, recovery: Recovery) -> int:
        before, beta = recovery.cwnd_before_segments, recovery.beta
        ack_factor = self.k * (1 - beta)
        silence_factor = loss_factor = beta + ack_factor
        cut = ack_factor * recovery.delivered_segments + loss_factor * recovery.lost_segments
        return round(max(before * silence_factor - cut, before * beta / GROWTH, LEAST_WINDOW))

    def why_not(self) -> str:
        return "it leaves slow start only at a loss or an ECN mark"
