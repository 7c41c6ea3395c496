"""Shows the exit rule each ACK, and does what it says."""

from searchtrace.network.controller import OPEN, Controller
from searchtrace.network.scoreboard import Sample
from searchtrace.network.setup import KEEP, NEVER, Outcome, Setup


class Steering:
    def __init__(self, setup: Setup, controller: Controller, outcome: Outcome) -> None:
        self._setup, self._controller, self._outcome = setup, controller, outcome
        self._wake_us = NEVER if setup.rule is None else 0
        self._samples, self._min_rtt_us = 0, NEVER
        self.after_timeout = False

    def on_sample(self, sample: Sample, state: int, window_limited: bool) -> int:
        """The window that the rule wants after this ACK, or KEEP."""
        controller, outcome, rule = self._controller, self._outcome, self._setup.rule
        self._samples, self._min_rtt_us = self._samples + 1, min(self._min_rtt_us, sample.rtt_us)
        asks = sample.now_us >= self._wake_us and controller.starting()
        if not asks and not self._setup.record:
            return KEEP
        fields = self._ack_fields(sample, state, window_limited)
        self.after_timeout = False
        if self._setup.record:
            outcome.acks.append(fields)
            outcome.acks_in_slow_start = len(outcome.acks) if controller.starting() else outcome.acks_in_slow_start
        if rule is None or not asks:
            return KEEP
        exits, window, self._wake_us = rule(fields)
        if not exits:
            return window
        outcome.exit_us, outcome.exit_window = sample.now_us, controller.window if window == KEEP else window
        controller.leave_slow_start(outcome.exit_window)
        self._wake_us = NEVER
        return KEEP

    def _ack_fields(self, sample: Sample, state: int, window_limited: bool) -> tuple[int, ...]:
        """In the order of Ack's fields."""
        controller, board, mss_bytes = self._controller, self._controller.board, self._setup.mss_bytes
        return (
            self._samples,
            sample.now_us,
            sample.now_us,
            sample.rtt_us,
            controller.rtt.smoothed_us,
            self._min_rtt_us,
            board.acked * mss_bytes,
            board.sent * mss_bytes,
            board.transmitted * mss_bytes,
            sample.segments,
            controller.window,
            mss_bytes,
            controller.pacing_rate,
            self._setup.paced,
            False,
            controller.growth(sample, window_limited),
            False,
            self.after_timeout,
            board.round,
            board.delivered,
            sample.prior_in_flight,
            sample.rate_segments,
            sample.rate_interval_us,
            sample.app_limited,
            state != OPEN,
            board.lost_in_all,
            board.lost_ranges,
        )
