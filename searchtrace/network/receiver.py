"""When a Linux receiver acknowledges, and the window that it offers. Its application reads at once."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.delay import WayBack
from searchtrace.network.interface import NEVER, QUICK_ACKS, UNLIMITED, ReceiverSettings
from searchtrace.network.packets import Acknowledgement, Segment
from searchtrace.network.rtt import LEAST_VARIANCE_US

DELAYED_ACK_US: Final = 40_000
PROMPT_SACKS: Final = 3
MOST_COMPRESSED: Final = 44
COMPRESSION_US: Final = 1000
FIRST_WINDOW_BYTES: Final = 64_240
BUFFER_PER_SEGMENT: Final = 2984.0 / 1448.0  # Memory charged for a segment, over its payload


class Receiver:
    def __init__(
        self, settings: ReceiverSettings, mss_bytes: i64, rtt_us: i64, before_first: Segment, way_back: WayBack
    ) -> None:
        self._way_back: Final = way_back
        self._in_order, self._tunes = before_first, settings.tunes_window
        self._ceiling: i64 = settings.window
        self._ack_every: float = settings.ack_every
        self._overdue = 0.0  # By so much of a segment the last ACK came late, so the next one comes sooner.
        self._quick_acks: i64 = settings.quick_acks
        self._holds: Final = settings.holds[::-1]  # The next is last.
        self._path_rtt_us: i64 = rtt_us
        self._held: i64 = 0  # Out of order
        self._quick: i64 = settings.quick_acks
        self._prompt_sacks: i64 = PROMPT_SACKS
        self._unacknowledged: i64 = 0
        self._ack: Acknowledgement | None = None  # For those
        self._last_new = before_first
        self.timer_us: i64 = NEVER
        self._heard_us: i64 = 0

        self.window: i64 = min(settings.window, settings.first_window)
        if settings.tunes_window and settings.first_window == UNLIMITED:
            self.window = min(settings.window, max(2, FIRST_WINDOW_BYTES // mss_bytes))
        self._limit: i64 = self.window
        self._rtt_us: i64 = rtt_us
        self._tuned_us: i64 = -1
        self._read_before: i64 = 0
        self._most_read: i64 = 10

    def receive(self, segment: Segment, sent_us: i64, now_us: i64, marked: bool, is_short: bool = False) -> None:
        """Packets come in order of arrival, but ahead of the network's clock. So the timer may be overdue."""
        if self.timer_us < now_us:
            self.acknowledge(self.timer_us)
        if (ack := self._ack) is None:
            ack = self._ack = Acknowledgement(sent_us)
        if now_us - self._heard_us > self._rtt_us + LEAST_VARIANCE_US:  # Its own RTO: the sender may start again.
            self._quick = self._quick_acks
        if marked:
            ack.echoes_mark, self._quick = True, max(self._quick, 2)
        ack.last_sent_us, self._heard_us, self._unacknowledged = sent_us, now_us, self._unacknowledged + 1
        if segment.received:
            self._quick = QUICK_ACKS
            self.acknowledge(now_us)
            return
        if ack.first_new is None:
            ack.first_new = segment
        else:
            self._last_new.received_next = segment
        self._last_new, held_before = segment, self._held
        segment.received, segment.received_copy_us, self._held = True, sent_us, self._held + 1
        while (following := self._in_order.following) is not None and following.received:
            self._in_order, self._held, self._prompt_sacks = following, self._held - 1, PROMPT_SACKS
        if is_short:  # The window counts bytes. This segment took none of it, and gives its place back.
            self.window = max(1, self.window - 1)
        elif self._tunes:
            self._tune(sent_us, now_us)
        else:
            self.window = min(self._ceiling, self.window + 2)

        # A reader that has emptied the socket of a pushed segment acknowledges it at once.
        if self._quick > 0 or (held_before > 0 and self._held == 0) or self._in_order.ends_response:
            self.acknowledge(now_us)
        elif self._held == 0:
            if (overdue := float(self._unacknowledged) + self._overdue - self._ack_every) >= 0.0:
                self._overdue = overdue % 1.0
                self.acknowledge(now_us)
            else:
                self.timer_us = min(self.timer_us, now_us + self._delay_us())
        elif self._prompt_sacks > 0 or self._unacknowledged > MOST_COMPRESSED:
            self._prompt_sacks -= 1
            self.acknowledge(now_us)
        else:
            self.timer_us = min(self.timer_us, now_us + min(COMPRESSION_US, self._rtt_us // 20))

    def _delay_us(self) -> i64:
        """What merges more than two segments is a network card, or the link. Neither waits for TCP's timer."""
        return DELAYED_ACK_US if self._ack_every <= 2.0 else min(DELAYED_ACK_US, self._path_rtt_us // 8)

    def acknowledge(self, now_us: i64) -> None:
        ack = self._ack
        assert ack is not None
        ack.acked, ack.window = self._in_order.number + 1, self.window
        while self._holds and self._holds[-1][0] <= ack.acked:
            self._holds.pop()
        if self._holds:
            ack.window = min(ack.window, i64(self._holds[-1][1]))
        self._way_back.send(ack, now_us)
        self._ack, self._unacknowledged, self.timer_us, self._quick = None, 0, NEVER, max(0, self._quick - 1)

    def _tune(self, sent_us: i64, now_us: i64) -> None:
        """Once an RTT the buffer grows to several times what was read. A window that opens is announced at once."""
        sample_us = now_us - sent_us + self._path_rtt_us
        self._rtt_us = min(sample_us, self._rtt_us + (sample_us - self._rtt_us) // 8)
        if self._tuned_us < 0:
            self._tuned_us = now_us
        elif now_us - self._tuned_us >= self._rtt_us and self._in_order.number + 1 > self._read_before:
            read = self._in_order.number + 1 - self._read_before
            if read > self._most_read:
                wanted = 2 * read + 16
                wanted += 2 * (wanted * (read - self._most_read) // self._most_read)
                offered = i64(BUFFER_PER_SEGMENT * float(wanted) / 2.0)
                self._most_read, self._limit = read, max(self._limit, min(self._ceiling, offered))
            self._tuned_us, self._read_before = now_us, self._in_order.number + 1
        if self.window < self._limit:
            self.window = min(self._limit, self.window + 2)
            if self._ack_every <= 2.0:
                self._quick = max(self._quick, 1)
