"""Putting segments on the link: within the windows, in bursts, and paced if the sender paces."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.application import Application
from searchtrace.network.controller import Controller
from searchtrace.network.interface import NEVER, Flow, Outcome
from searchtrace.network.link import Route
from searchtrace.network.packets import Segment

UNPACED_SEGMENTS: Final = 10
DEFER_WITHIN_US: Final = 1000


class Transmitter:
    def __init__(
        self, flow: Flow, application: Application, controller: Controller, route: Route, outcome: Outcome
    ) -> None:
        self._application: Final = application
        self._controller: Final = controller
        self._board: Final = controller.board
        self._route: Final = route
        self._outcome, self._record, self._buffer = outcome, flow.record, flow.sender.send_buffer
        self._short_segments: i64 = flow.short_segments
        self.right_edge: i64 = 0  # Of the receiver's window
        self._written: i64 = 0
        self._paced = flow.sender.paced or flow.sender.controller == "bbr"
        self._due_us: i64 = 0
        self.last_send_us: i64 = 0
        self.timer_us: i64 = NEVER  # When pacing lets the next burst go
        self._was_full = True
        self._peak: i64 = 0
        self._peak_until: i64 = 0
        self.last_new_us: i64 = 0

    @property
    def window_limited(self) -> bool:
        """A window that is not in use does not grow."""
        window = self._controller.window
        return self._was_full or (window < self._controller.ssthresh and window < 2 * self._peak)

    def send(self, now_us: i64, repairing: bool) -> None:
        board, controller, offered = self._board, self._controller, self._application.offered
        sent_before, deferred, self.timer_us = board.sent, False, NEVER
        if self._written < offered and 3 * (self._written - board.acked) <= 2 * self._buffer:
            if self._written == board.sent and board.in_flight < controller.window and not board.has_lost:
                board.limited_until = board.delivered + board.in_flight + 1  # The application kept it waiting.
            self._written = min(offered, board.acked + self._buffer)  # The writer wakes with a third free.
        while (room := controller.window - board.in_flight) > 0:
            ready = min(self._written, self.right_edge) - board.sent
            if not board.has_lost and ready <= 0:
                break
            if self._due_us > now_us and (self._paced or controller.rule_rate > 0):
                self.timer_us = self._due_us
                break
            most = controller.burst_segments()
            if not board.has_lost and not repairing and self._waits_for_more(now_us, room, most):
                deferred = room <= self.right_edge - board.sent
                break
            self._send_burst(now_us, min(min(most, room), max(1, controller.window // 2)), ready)
        sent_any = board.sent > sent_before
        is_full = deferred or board.in_flight >= controller.window
        if sent_any or (is_full and self._written > board.sent):
            self._note_use(is_full)

    def _waits_for_more(self, now_us: i64, room: i64, most: i64) -> bool:
        """Linux holds a small burst back if the next ACK, which will make it larger, is due at once."""
        board, srtt_us = self._board, self._controller.rtt.smoothed_us
        room, offered = min(room, self.right_edge - board.sent), self.right_edge - board.acked
        if room >= most or room >= min(self._controller.window, offered) // 3 or self._written - board.sent <= room:
            return False
        if now_us - self.last_send_us > DEFER_WITHIN_US or board.oldest is None:
            return False
        return now_us - board.oldest.sent_us >= srtt_us - min(srtt_us // 2, DEFER_WITHIN_US)

    def _send_burst(self, now_us: i64, most: i64, ready: i64) -> None:
        board = self._board
        count: i64 = 0
        if board.in_flight == 0:
            self._controller.on_first_send(now_us, now_us - self.last_send_us)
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
                self._send_new(now_us)
        self.last_send_us = now_us
        if (rule_rate := self._controller.rule_rate) > 0:  # From the first segment, and with no credit for a pause
            self._due_us = now_us + count * self._controller.mss_bytes * 1_000_000 // rule_rate
        elif self._paced and board.transmitted > UNPACED_SEGMENTS - 1:
            gap_us = count * self._controller.mss_bytes * 1_000_000 // max(1, self._controller.pacing_rate)
            self._due_us = now_us + gap_us - min(gap_us // 2, now_us - self._due_us)

    def probe(self, now_us: i64) -> bool:
        """One new segment whatever the window is, or else the last one again. Returns whether it was a resend."""
        board = self._board
        if board.sent < min(self._written, self.right_edge):
            self._send_new(now_us)
        elif (segment := board.latest) is not None:
            board.leave_flight(segment)
            self._resend(segment, now_us)
            return True
        return False

    def _send_new(self, now_us: i64) -> None:
        segment = self._board.new_segment()
        segment.ends_response = self._board.sent == self._application.offered
        self._transmit(segment, now_us)

    def _resend(self, segment: Segment, now_us: i64) -> None:
        segment.resent = True
        self._outcome.resent += 1
        if self._record:
            self._outcome.resent_us.append(now_us)
        self._transmit(segment, now_us)

    def _transmit(self, segment: Segment, now_us: i64) -> None:
        self._board.on_send(segment, now_us)
        if self._record:
            self._outcome.sent_us.append(now_us)
        size_bytes: i64 = 0 if segment.number < self._short_segments else self._controller.mss_bytes
        if self._route.send(segment, size_bytes, now_us):
            return
        self._outcome.dropped += 1
        if self._record:
            self._outcome.dropped_us.append(now_us)

    def _note_use(self, full: bool) -> None:
        board = self._board
        outstanding = board.sent - board.acked
        if full or board.acked >= self._peak_until or (not self._was_full and outstanding > self._peak):
            self._was_full, self._peak, self._peak_until = full, outstanding, board.sent
