"""Shows the exit rule each ACK, through the driver that a replay uses, and does what it says."""

import math
from typing import Any, Final

from mypy_extensions import i64

from searchtrace.model.ack import Ack
from searchtrace.network.controller import OPEN, Controller
from searchtrace.network.outcome import Outcome
from searchtrace.network.scoreboard import Sample
from searchtrace.network.settings import NEVER, Flow
from searchtrace.rules.driver import RuleDriver

KEEP: Final = -1


class Steering:
    def __init__(self, flow: Flow, controller: Controller, outcome: Outcome) -> None:
        self._controller, self._outcome, self._record, self._paced = controller, outcome, flow.record, flow.sender.paced
        self._driver = outcome.driver = None if flow.rule is None else RuleDriver(flow.rule, simulated=True)
        self._wake_us: i64 = NEVER if flow.rule is None else 0
        self._samples: i64 = 0
        self._min_rtt_us: i64 = NEVER
        self.after_timeout = False

    def on_sample(self, sample: Sample, state: i64, window_limited: bool) -> i64:
        """The window that the rule wants after this ACK, or KEEP."""
        self._samples, self._min_rtt_us = self._samples + 1, min(self._min_rtt_us, sample.rtt_us)
        asks = sample.now_us >= self._wake_us and self._controller.starting()
        if not asks and not self._record:
            return KEEP
        controller, outcome, driver = self._controller, self._outcome, self._driver
        ack, self.after_timeout = self._ack(sample, state, window_limited), False
        if self._record:
            outcome.acks.append(ack)
            outcome.acks_in_slow_start = len(outcome.acks) if controller.starting() else outcome.acks_in_slow_start
        if driver is None or not asks:
            return KEEP
        exits = driver.step(self._samples - 1, ack)  # Frames count the samples from 1.
        window: i64 = driver.window or KEEP
        driver.window, self._wake_us = None, _whole_us(driver.signals.wake_us)
        if not exits:
            return window
        outcome.exit_us, outcome.exit_window = sample.now_us, controller.window if window == KEEP else window
        controller.leave_slow_start(outcome.exit_window)
        self._wake_us = NEVER
        return KEEP

    def _ack(self, sample: Sample, state: i64, window_limited: bool) -> Ack:
        controller, board, mss_bytes = self._controller, self._controller.board, self._controller.mss_bytes
        return Ack(
            frame=self._samples,
            time_us=sample.now_us,
            clock_us=sample.now_us,
            rtt_us=sample.rtt_us,
            srtt_us=controller.rtt.smoothed_us,
            min_rtt_us=self._min_rtt_us,
            acked_bytes=board.acked * mss_bytes,
            sent_bytes=board.sent * mss_bytes,
            transmitted_bytes=board.transmitted * mss_bytes,
            segments=sample.segments,
            cwnd_segments=controller.window,
            mss_bytes=mss_bytes,
            pacing_rate=controller.pacing_rate,
            paced=self._paced,
            app_limited=False,
            cwnd_growth=controller.growth(sample, window_limited),
            idle_restart=False,
            after_timeout=self.after_timeout,
            round=board.round,
            delivered_segments=board.delivered,
            in_flight_segments=sample.prior_in_flight,
            sample_segments=sample.rate_segments,
            sample_interval_us=sample.rate_interval_us,
            sample_app_limited=sample.app_limited,
            in_recovery=state != OPEN,
            lost_segments=board.lost_in_all,
            lost_ranges=board.lost_ranges,
        )


def _whole_us(time_us: Any) -> i64:
    """A rule may give any number."""
    return NEVER if time_us > NEVER else math.ceil(time_us) if time_us > 0 else 0
