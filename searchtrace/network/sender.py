"""One ACK, in the kernel's order; and the one timer, which is for reordering, a tail-loss probe or a timeout."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.application import Application
from searchtrace.network.bbr_control import Bbr
from searchtrace.network.controller import LOSS, OPEN, RECOVERY, Controller
from searchtrace.network.cubic import Cubic
from searchtrace.network.delay import WayBack
from searchtrace.network.interface import NEVER, EarlyStop, Flow, Outcome, SenderSettings
from searchtrace.network.link import Route
from searchtrace.network.packets import Acknowledgement, Segment
from searchtrace.network.reno import Reno
from searchtrace.network.rtt import LEAST_VARIANCE_US, LONGEST_RTO_US, RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard
from searchtrace.network.stages import Chance
from searchtrace.network.steering import KEEP, Steering
from searchtrace.network.transmitter import Transmitter

REORDERING: Final = 0
PROBE: Final = 1
TIMEOUT: Final = 2
PROBE_SLACK_US: Final = 2000
MOST_BACKOFFS: Final = 15  # Linux then gives the connection up (tcp_retries2).
MOST_COPIES: Final = 30  # Of each segment on average. No sender that makes progress needs so many.


def _controller(settings: SenderSettings, board: Scoreboard, rtt: RttEstimator, chance: Chance) -> Controller:
    if settings.controller == "bbr":
        return Bbr(settings, board, rtt, chance)
    return Reno(settings, board, rtt) if settings.controller == "reno" else Cubic(settings, board, rtt)


class Sender:
    def __init__(
        self,
        flow: Flow,
        application: Application,
        handshake_us: i64,
        peer_window: i64,
        before_first: Segment,
        route: Route,
        way_back: WayBack,
        chance: Chance,
        outcome: Outcome,
    ) -> None:
        self._way_back: Final = way_back
        self._outcome: Final = outcome
        self._application: Final = application
        self._board: Final = Scoreboard(before_first)
        self._rtt: Final = RttEstimator(handshake_us)
        self._sample: Final = Sample()
        self._controller: Final = _controller(flow.sender, self._board, self._rtt, chance)
        self._steering: Final = Steering(flow, self._controller, outcome)
        self._transmitter: Final = Transmitter(flow, self._application, self._controller, route, outcome)
        self._transmitter.right_edge = peer_window
        self._early_stop: Final = flow.early_stop
        self._most_sent = MOST_COPIES * (self._application.total + flow.sender.initial_window)
        self._state: i64 = OPEN
        self._repaired_at: i64 = 0  # A reduction ends when this much is acknowledged.
        self._timer: i64 = TIMEOUT
        self._timer_us: i64 = NEVER
        self._reordering_us: i64 = NEVER
        self._progress_us: i64 = 0  # The timeout counts from here.
        self._backoffs: i64 = 0
        self._probe_at: i64 = 0  # The probe that is unanswered, if any
        self._probe_resent_us: i64 = -1
        self._timed_out: list[Segment] = []  # Until the next ACK shows whether that was needless
        self._timed_out_us: i64 = 0
        self._acked_at_timeout: i64 = 0

    @property
    def closed(self) -> bool:
        """It has finished, stopped early, or given up."""
        if self._outcome.stopped_us >= 0:
            return True
        return self._outcome.finished or self._backoffs > MOST_BACKOFFS or self._board.transmitted > self._most_sent

    @property
    def delivered(self) -> i64:
        return self._board.delivered

    def due_us(self) -> i64:
        timers_us = min(self._transmitter.timer_us, self._timer_us)
        return min(min(self._way_back.due_us, self._application.due_us), timers_us)

    def step(self, now_us: i64) -> None:
        if now_us == self._way_back.due_us:
            self._on_ack(self._way_back.take())
        elif now_us == self._application.due_us:
            self._application.write(now_us)
            is_idle = self._board.sent == self._board.acked > 0
            if is_idle and self._controller.restart(now_us - self._transmitter.last_send_us):
                self._steering.on_restart()
        elif now_us != self._transmitter.timer_us:
            self._on_timer(now_us)
        self._send(now_us)
        if self._early_stop is not None and self._has_shown_enough(self._early_stop):
            self._outcome.stopped_us = now_us

    def _has_shown_enough(self, stop: EarlyStop) -> bool:
        outcome = self._outcome
        has_lost = outcome.first_loss_us >= 0 and not self._timed_out  # A timeout may yet prove needless.
        has_exited = stop.stops_at_exit and outcome.exit_us >= 0
        return has_lost or has_exited or outcome.first_mark_us >= 0 or self._board.acked >= stop.most_segments

    def _on_ack(self, ack: Acknowledgement) -> None:
        board, sample, controller, transmitter = self._board, self._sample, self._controller, self._transmitter
        board.on_ack(ack, self._rtt.min_us, sample)
        now_us = sample.now_us
        wanted: i64 = KEEP
        transmitter.right_edge = max(transmitter.right_edge, ack.acked + ack.window)
        if self._timed_out and sample.segments > 0:
            self._undo_if_needless()
        if sample.rtt_us > 0:
            self._rtt.add(sample.srtt_input_us, board.acked, board.sent)
            self._rtt.min_us, self._backoffs = min(self._rtt.min_us, sample.rtt_us), 0
            self._outcome.peak_rtt_us = max(self._outcome.peak_rtt_us, sample.rtt_us)
            wanted = self._steering.on_sample(sample, self._state, transmitter.window_limited)
        if sample.advanced or self._sacks_older_than_lowest():
            self._progress_us = now_us
        if self._probe_at > 0 and board.acked >= self._probe_at:
            if self._state == OPEN and 0 <= self._probe_resent_us <= ack.last_sent_us:
                controller.on_probe_repair()
                self._steering.release()
            self._probe_at = 0
        if self._state != OPEN and board.acked >= self._repaired_at:
            if self._steering.recovering:
                self._steering.end_recovery(now_us, sample.segments)
            else:
                controller.on_repaired(self._state, False)
            self._state = OPEN
        self._find_losses(now_us)
        if ack.echoes_mark and self._state == OPEN and ack.acked > self._repaired_at and controller.answers_marks():
            self._outcome.first_mark_us = now_us if self._outcome.first_mark_us < 0 else self._outcome.first_mark_us
            self._reduce()  # As for a loss, with nothing to resend
        controller.on_ack(sample, self._state, transmitter.window_limited)
        if self._steering.recovering:
            self._steering.in_recovery(now_us, sample.segments, sample.lost)
        elif wanted != KEEP and self._state == OPEN:
            controller.window = wanted
        if board.acked >= self._application.timed_at:
            self._application.on_acked(board.acked, now_us)

    def _sacks_older_than_lowest(self) -> bool:
        """Then the lowest segment's resend is still on its way, behind that one."""
        lowest, sample = self._board.lowest, self._sample
        return lowest is not None and sample.rtt_us > 0 and sample.now_us - sample.srtt_input_us < lowest.sent_us

    def _find_losses(self, now_us: i64) -> None:
        board, window_us = self._board, min(self._rtt.min_us >> 2, self._rtt.smoothed_us)
        wait_us = board.mark_losses(now_us, window_us, self._state != OPEN, self._sample)
        self._reordering_us = now_us + wait_us if wait_us > 0 else NEVER
        if (self._state == OPEN and board.has_lost) or (self._state == LOSS and self._sample.lost_again):
            self._reduce()

    def _reduce(self) -> None:
        self._state, self._repaired_at, self._probe_at = RECOVERY, self._board.sent, 0
        self._board.round_mark = self._board.delivered
        self._steering.on_recovery()
        self._controller.on_recovery(self._sample)

    def _send(self, now_us: i64) -> None:
        if self._board.sent == self._board.acked:
            self._progress_us = now_us
        self._transmitter.send(now_us, self._state != OPEN)
        if self._state != OPEN and (lowest := self._board.lowest) is not None:  # Its resend restarts the timeout.
            self._progress_us = max(self._progress_us, lowest.sent_us)
        self._set_timer(now_us)

    def _set_timer(self, now_us: i64) -> None:
        board, outstanding = self._board, self._board.sent - self._board.acked
        timeout_us = min(self._rtt.timeout_us << self._backoffs, LONGEST_RTO_US)
        self._timer, self._timer_us = TIMEOUT, max(now_us, self._progress_us + timeout_us) if outstanding else NEVER
        if self._reordering_us != NEVER:
            self._timer, self._timer_us = REORDERING, self._reordering_us
        elif outstanding and self._state == OPEN and self._probe_at == 0 and board.delivered == board.acked:
            wait_us = 2 * self._rtt.smoothed_us + i64(LEAST_VARIANCE_US if outstanding == 1 else PROBE_SLACK_US)
            since_us = max(self._progress_us, self._transmitter.last_new_us)
            self._timer, self._timer_us = PROBE, max(now_us, min(self._timer_us, since_us + wait_us))

    def _on_timer(self, now_us: i64) -> None:
        sample = self._sample
        if self._timer == REORDERING:
            sample.now_us, sample.segments, sample.lost, sample.advanced = now_us, 1, 0, False
            sample.rtt_us, sample.rate_interval_us, sample.starts_round = -1, 0, False
            self._find_losses(now_us)
            if self._state == RECOVERY:
                self._controller.on_ack(sample, RECOVERY, False)
            if self._steering.recovering:
                self._steering.in_recovery(now_us, 0, sample.lost)
        elif self._timer == PROBE:
            self._probe_resent_us = now_us if self._transmitter.probe(now_us) else -1
            self._probe_at, self._progress_us = self._board.sent, now_us
        else:
            self._time_out(now_us)

    def _time_out(self, now_us: i64) -> None:
        board = self._board
        given_up = board.time_out(now_us)
        if self._state == OPEN:
            self._timed_out, self._timed_out_us = given_up, now_us
        self._controller.on_timeout(
            self._state == OPEN or (self._state == LOSS and board.acked > self._acked_at_timeout)
        )
        self._steering.on_timeout()
        self._state, self._repaired_at, self._acked_at_timeout = LOSS, board.sent, board.acked
        self._probe_at, self._progress_us, self._backoffs = 0, now_us, self._backoffs + 1

    def _undo_if_needless(self) -> None:
        """It was, if the first ACK after it is for a copy sent before it."""
        if self._sample.first_sent_us < self._timed_out_us:
            self._board.take_back(self._timed_out)
            self._controller.on_repaired(LOSS, True)
            self._state, self._steering.after_timeout = OPEN, True
            if self._outcome.first_loss_us >= self._timed_out_us:
                self._outcome.first_loss_us = -1
        self._timed_out = []
