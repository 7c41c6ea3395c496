"""Putting segments on the link: within the windows, in bursts, and paced if the sender paces."""

from typing import Final

from searchtrace.network.controller import Controller
from searchtrace.network.link import Link
from searchtrace.network.packets import Packet, Segment
from searchtrace.network.setup import NEVER, Outcome, Setup

UNPACED_SEGMENTS: Final = 10
DEFER_WITHIN_US: Final = 1000


class Transmitter:
    def __init__(self, setup: Setup, controller: Controller, outcome: Outcome, last: Packet, window: int) -> None:
        self._setup, self._controller, self._board, self._outcome = setup, controller, controller.board, outcome
        self._link, self._last = Link(setup), last
        self._total = setup.milestones[-1]
        self.right_edge = window  # Of the receiver's window
        self._written = min(self._total, setup.send_buffer)
        self._paced = setup.paced or setup.controller == "bbr"
        self._due_us = self._last_send_us = 0
        self.timer_us = NEVER  # When pacing lets the next burst go
        self._was_full, self._peak, self._peak_until = True, 0, 0
        self.last_new_us = 0

    @property
    def window_limited(self) -> bool:
        """A window that is not in use does not grow."""
        window = self._controller.window
        return self._was_full or (window < self._controller.ssthresh and window < 2 * self._peak)

    def send(self, now_us: int, repairing: bool) -> None:
        board, controller, setup = self._board, self._controller, self._setup
        sent_before, deferred, self.timer_us = board.sent, False, NEVER
        if self._written < self._total and 3 * (self._written - board.acked) <= 2 * setup.send_buffer:
            self._written = min(self._total, board.acked + setup.send_buffer)  # The writer wakes with a third free.
        while (room := controller.window - board.in_flight) > 0:
            ready = min(self._written, self.right_edge) - board.sent
            if not board.has_lost and ready <= 0:
                break
            if self._paced and self._due_us > now_us:
                self.timer_us = self._due_us
                break
            most = controller.burst_segments()
            if not board.has_lost and not repairing and self._waits_for_more(now_us, room, most):
                deferred = room <= self.right_edge - board.sent
                break
            self._send_burst(now_us, min(min(most, room), max(1, controller.window // 2)), ready)
        self._note_use(deferred or board.in_flight >= controller.window, board.sent > sent_before)

    def _waits_for_more(self, now_us: int, room: int, most: int) -> bool:
        """Linux holds a small burst back if the next ACK, which will make it larger, is due at once."""
        board, srtt_us = self._board, self._controller.rtt.smoothed_us
        room, offered = min(room, self.right_edge - board.sent), self.right_edge - board.acked
        if room >= most or room >= min(self._controller.window, offered) // 3 or self._written - board.sent <= room:
            return False
        if now_us - self._last_send_us > DEFER_WITHIN_US or board.oldest is None:
            return False
        return now_us - board.oldest.sent_us >= srtt_us - min(srtt_us // 2, DEFER_WITHIN_US)

    def _send_burst(self, now_us: int, most: int, ready: int) -> None:
        board, count = self._board, 0
        if board.has_lost:
            while count < most and board.has_lost:
                segment, count = board.next_lost(), count + 1
                if self._outcome.first_loss_us < 0:
                    self._outcome.first_loss_us, self._outcome.first_lost = now_us, segment.number
                    self._outcome.first_lost_sent_us = segment.sent_us
                self._resend(segment, now_us)
        else:
            count, self.last_new_us = min(most, ready), now_us
            for _ in range(count):
                self._transmit(board.new_segment(), now_us)
        self._last_send_us = now_us
        if self._paced and board.transmitted > UNPACED_SEGMENTS - 1:
            gap_us = count * self._setup.mss_bytes * 1_000_000 // max(1, self._controller.pacing_rate)
            self._due_us = now_us + gap_us - min(gap_us // 2, now_us - self._due_us)

    def probe(self, now_us: int) -> bool:
        """One new segment whatever the window is, or else the last one again. Returns whether it was a resend."""
        board = self._board
        if board.sent < min(self._written, self.right_edge):
            self._transmit(board.new_segment(), now_us)
        elif (segment := board.latest) is not None:
            board.leave_flight(segment)
            self._resend(segment, now_us)
            return True
        return False

    def _resend(self, segment: Segment, now_us: int) -> None:
        segment.resent = True
        self._outcome.resent += 1
        if self._setup.record:
            self._outcome.resent_us.append(now_us)
        self._transmit(segment, now_us)

    def _transmit(self, segment: Segment, now_us: int) -> None:
        self._board.on_send(segment, now_us)
        if (packet := self._link.carry(segment, now_us)) is not None:
            self._last.behind = packet
            self._last = packet
            return
        self._outcome.dropped += 1
        if self._setup.record:
            self._outcome.dropped_us.append(now_us)

    def _note_use(self, full: bool, sent_any: bool) -> None:
        board = self._board
        outstanding = board.sent - board.acked
        if (sent_any or full) and (
            full or board.acked >= self._peak_until or (not self._was_full and outstanding > self._peak)
        ):
            self._was_full, self._peak, self._peak_until = full, outstanding, board.sent
