"""When a Linux receiver acknowledges, and the window that it offers. Its application reads at once."""

from typing import Final

from searchtrace.network.link import Delay
from searchtrace.network.packets import Packet, Segment
from searchtrace.network.setup import NEVER, Setup

QUICK_ACKS: Final = 16
DELAYED_ACK_US: Final = 40_000
PROMPT_SACKS: Final = 3
MOST_COMPRESSED: Final = 44
COMPRESSION_US: Final = 1000
FIRST_WINDOW_BYTES: Final = 64_240
BUFFER_PER_SEGMENT: Final = 2984.0 / 1448.0  # Memory charged for a segment, over its payload


class Receiver:
    def __init__(self, setup: Setup, before_first: Segment, delay: Delay) -> None:
        self._setup, self._delay, self._in_order = setup, delay, before_first
        self._total = setup.milestones[-1]
        self._held = 0  # Out of order
        self._quick, self._prompt_sacks, self._unacknowledged = QUICK_ACKS, PROMPT_SACKS, 0
        self._newest: Packet | None = None
        self.timer_us = NEVER
        self.sent_acks = 0

        first = min(setup.receive_window, max(2, FIRST_WINDOW_BYTES // setup.mss_bytes))
        self.window = self._limit = first if setup.tunes_window else setup.receive_window
        self._rtt_us, self._tuned_us, self._read_before, self._most_read = int(setup.rtt_us), -1, 0, 10

    def receive(self, packet: Packet) -> None:
        now_us, segment, held_before = packet.left_us, packet.segment, self._held
        self._newest, self._unacknowledged = packet, self._unacknowledged + 1
        if segment.received:
            self._quick = QUICK_ACKS
            self.acknowledge(now_us)
            return
        segment.received, self._held = True, self._held + 1
        while (following := self._in_order.following) is not None and following.received:
            self._in_order, self._held, self._prompt_sacks = following, self._held - 1, PROMPT_SACKS
        if self._setup.tunes_window:
            self._tune(packet)

        closes = self._in_order.number + 1 == self._total  # The last segment carries the FIN.
        if self._quick > 0 or (held_before > 0 and self._held == 0) or closes:
            self.acknowledge(now_us)
        elif self._held == 0:
            if self._unacknowledged >= self._setup.ack_every:
                self.acknowledge(now_us)
            else:
                self.timer_us = min(self.timer_us, now_us + self._delay_us())
        elif self._prompt_sacks > 0 or self._unacknowledged > MOST_COMPRESSED:
            self._prompt_sacks -= 1
            self.acknowledge(now_us)
        else:
            self.timer_us = min(self.timer_us, now_us + min(COMPRESSION_US, self._rtt_us // 20))

    def _delay_us(self) -> int:
        """What merges more than two segments is a network card, or the link. Neither waits for TCP's timer."""
        return DELAYED_ACK_US if self._setup.ack_every <= 2 else min(DELAYED_ACK_US, int(self._setup.rtt_us) // 8)

    def acknowledge(self, now_us: int) -> None:
        if (packet := self._newest) is not None:
            packet.ack_us, packet.acked = self._delay.arrival_us(now_us), self._in_order.number + 1
            packet.window = self.window
            self.sent_acks += 1
        self._newest, self._unacknowledged, self.timer_us = None, 0, NEVER
        self._quick = max(0, self._quick - 1)

    def _tune(self, packet: Packet) -> None:
        """Once an RTT the buffer grows to several times what was read. A window that opens is announced at once."""
        now_us = packet.left_us
        sample_us = now_us - packet.sent_us + int(self._setup.rtt_us)
        self._rtt_us = min(sample_us, self._rtt_us + (sample_us - self._rtt_us) // 8)
        if self._tuned_us < 0:
            self._tuned_us = now_us
        elif now_us - self._tuned_us >= self._rtt_us and self._in_order.number + 1 > self._read_before:
            read = self._in_order.number + 1 - self._read_before
            if read > self._most_read:
                wanted = 2 * read + 16
                wanted += 2 * (wanted * (read - self._most_read) // self._most_read)
                offered = int(BUFFER_PER_SEGMENT * float(wanted) / 2.0)
                self._most_read, self._limit = read, max(self._limit, min(self._setup.receive_window, offered))
            self._tuned_us, self._read_before = now_us, self._in_order.number + 1
        if self.window < self._limit:
            self.window = min(self._limit, self.window + 2)
            if self._setup.ack_every <= 2:
                self._quick = max(self._quick, 1)
