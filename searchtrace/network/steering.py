"""Shows the exit rule each ACK, through the driver that a replay uses, and does what it says."""

import math
from typing import Any, Final

from mypy_extensions import i64

from searchtrace.model.ack import Ack
from searchtrace.model.errors import RuleError
from searchtrace.network.controller import OPEN, RECOVERY, Controller
from searchtrace.network.interface import NEVER, Flow, Outcome, Takeover
from searchtrace.network.scoreboard import Sample
from searchtrace.rules.base import Handshake, Recovery, rule_name
from searchtrace.rules.driver import RuleDriver

KEEP: Final[i64] = -1
_new_ack: Final = Ack.__new__  # Calling the class would first put the names into a dict, at twice the cost.


class Shift:
    """What is added to a simulated ACK's times and counts, so that they go on from those of a recording."""

    def __init__(self) -> None:
        self.time_us: i64 = 0
        self.clock_us: i64 = 0
        self.size_bytes: i64 = 0
        self.segments: i64 = 0
        self.rounds: i64 = 0
        self.least_sent_bytes: i64 = 0  # The recorded sender had sent so much, and the count must not fall.


class Steering:
    """A rule watches the first slow start. One that has `armed_by` watches later ones too, until it has exited."""

    def __init__(self, flow: Flow, controller: Controller, outcome: Outcome) -> None:
        self._controller, self._outcome, self._record, self._paced = controller, outcome, flow.record, flow.sender.paced
        self._rule, self._armed_by = flow.rule, () if flow.rule is None else type(flow.rule).armed_by
        self._handshake = Handshake(max(1, controller.rtt.smoothed_us), controller.window, controller.mss_bytes)
        self._driver = outcome.driver = (
            None if flow.rule is None else RuleDriver(flow.rule, False, True, self._handshake)
        )
        self._wake_us: i64 = NEVER if flow.rule is None else 0
        self._takeover = flow.takeover  # Until the run reaches it
        self._shift: Final = Shift()
        self._obeys_exit = flow.early_stop is None or flow.early_stop.stops_at_exit
        self._preset_ssthresh: i64 = flow.sender.ssthresh
        self._samples: i64 = 0
        self._min_rtt_us: i64 = NEVER
        self._watches_later = len(self._armed_by) > 0
        self._afresh = self._idle_restart = self.after_timeout = False
        self.recovering = False  # The rule has the window, in place of PRR.
        self._window_before: i64 = 0
        self._flight: i64 = -1  # As that recovery began; and what has become of it
        self._delivered: i64 = 0
        self._lost: i64 = 0
        if (driver := self._driver) is not None and flow.rule is not None:
            if driver.recovers and controller.beta == 0.0:
                raise RuleError(f"{rule_name(flow.rule)} replaces PRR, which BBR does not use. Choose another sender.")
            if driver.first_window is not None:
                controller.open_with(driver.first_window)
            self._take_pacing_rate(driver)
        outcome.first_window = controller.window

    def _take_pacing_rate(self, driver: RuleDriver) -> None:
        if driver.pacing_rate is not None:
            self._controller.rule_rate, driver.pacing_rate = driver.pacing_rate, None

    def release(self) -> None:
        """The sender's own control takes over."""
        self.recovering, self._controller.rule_rate = False, 0

    def on_recovery(self) -> None:
        """Before the cut."""
        controller = self._controller
        if self._driver is not None and self._driver.recovers and controller.starting():
            self.recovering, self._window_before = True, controller.window
        elif controller.beta > 0.0:  # BBR's startup goes on.
            self.release()

    def in_recovery(self, now_us: i64, delivered: i64, lost: i64) -> None:
        """The path keeps order, so what is settled first is the flight that the recovery began with."""
        controller, driver = self._controller, self._driver
        assert driver is not None
        if self._flight < 0:
            self._flight = controller.board.in_flight + delivered + lost
        self._lost = min(self._lost + lost, self._flight - self._delivered)
        self._delivered = min(self._delivered + delivered, self._flight - self._lost)
        recovery = Recovery(now_us, self._window_before, self._delivered, self._lost, controller.beta)
        window = driver.window_in_recovery(recovery)
        if driver.ssthresh is not None:
            controller.recover_to(controller.window if window is None else window, driver.ssthresh)
        elif window is not None:
            controller.recover_to(window, window)
        self._take_pacing_rate(driver)

    def end_recovery(self, now_us: i64, delivered: i64) -> None:
        """The sender would now raise its window to ssthresh. A rule that set the two apart keeps them so."""
        self.in_recovery(now_us, delivered, 0)
        self.release()
        if self._driver is None or self._driver.ssthresh is None:
            self._controller.on_repaired(RECOVERY, False)

    def on_restart(self) -> None:
        self._idle_restart = True
        self._arm("idle")

    def on_timeout(self) -> None:
        self.release()
        self._arm("timeout")

    def _arm(self, event: str) -> None:
        if event in self._armed_by:
            self._afresh, self._wake_us = True, 0

    def on_sample(self, sample: Sample, state: i64, window_limited: bool) -> i64:
        """The window that the rule wants after this ACK, or KEEP."""
        self._samples, self._min_rtt_us = self._samples + 1, min(self._min_rtt_us, sample.rtt_us)
        if self._takeover is not None and self._controller.board.acked >= self._takeover.segments:
            return self._take_over(self._takeover, sample.now_us)
        asks = sample.now_us >= self._wake_us and (
            self._controller.starting()
            or (self._watches_later and state != RECOVERY and self._controller.starting_again())
        )
        if self._controller.rule_rate > 0 and not (
            self.recovering or self._controller.starting() or self._controller.starting_again()
        ):
            self.release()  # A later slow start has reached ssthresh.
        controller, outcome = self._controller, self._outcome
        reaches_preset = controller.window + sample.segments >= self._preset_ssthresh and controller.starting()
        if reaches_preset and controller.window + controller.growth(sample, window_limited) >= self._preset_ssthresh:
            self._leave(max(controller.window, self._preset_ssthresh), sample.now_us, True)
            asks = False
        if not asks and not self._record:
            return KEEP
        ack = self._ack(sample, state, window_limited)
        self._idle_restart = self.after_timeout = False
        if self._record:
            outcome.acks.append(ack)
            outcome.acks_in_slow_start = len(outcome.acks) if controller.starting() else outcome.acks_in_slow_start
        return self._ask(ack, sample.now_us) if asks else KEEP

    def _take_over(self, takeover: Takeover, now_us: i64) -> i64:
        """This ACK stands for the last recorded one, which the rule has had already."""
        last, shift = takeover.last_ack, self._shift
        self._takeover, self._outcome.taken_over_us, self._min_rtt_us = None, now_us, last.min_rtt_us
        self._idle_restart = self.after_timeout = False
        shift.time_us, shift.clock_us = last.time_us - now_us, last.clock_us - now_us
        shift.size_bytes = last.acked_bytes - takeover.segments * self._controller.mss_bytes
        shift.segments = last.delivered_segments - takeover.segments
        shift.rounds, shift.least_sent_bytes = last.round - self._controller.board.round, last.sent_bytes
        if (driver := takeover.driver) is None:
            return KEEP
        self._driver = self._outcome.driver = driver
        self._wake_us = 0
        return self._take_signals(driver)

    def _take_signals(self, driver: RuleDriver) -> i64:
        """Follows what the rule asked for on its last ACK, and returns the window that it set, or KEEP."""
        window: i64 = driver.window or KEEP
        driver.window = None
        if driver.signals.wake_us is not None:
            self._wake_us, driver.signals.wake_us = _whole_us(driver.signals.wake_us) - self._shift.time_us, None
        self._take_pacing_rate(driver)
        return window

    def _ask(self, ack: Ack, now_us: i64) -> i64:
        controller, outcome, is_first = self._controller, self._outcome, self._controller.starting()
        if self._afresh and not is_first and self._rule is not None:  # Within the first, the Ack tells the rule.
            self._driver = RuleDriver(self._rule, False, True, self._handshake)
            self._driver.pacing_rate = None  # Like its first flight, that is for a new connection.
        driver, self._afresh = self._driver, False
        assert driver is not None
        exits = driver.step(self._samples - 1, ack)  # Frames count the samples from 1.
        window = self._take_signals(driver)
        if not exits:
            return window
        if is_first:
            outcome.exit_ack = ack
        self._leave(controller.window if window == KEEP else window, now_us, is_first)
        return KEEP

    def _leave(self, window: i64, now_us: i64, is_first: bool) -> None:
        self._wake_us = NEVER
        if is_first:
            self._outcome.exit_us, self._outcome.exit_window = now_us, window
        if self._obeys_exit:
            self._controller.leave_slow_start(window)
        self.release()

    def _ack(self, sample: Sample, state: i64, window_limited: bool) -> Ack:
        controller, board, mss_bytes = self._controller, self._controller.board, self._controller.mss_bytes
        shift = self._shift
        return _new_ack(
            Ack,
            frame=self._samples,
            time_us=sample.now_us + shift.time_us,
            clock_us=sample.now_us + shift.clock_us,
            rtt_us=sample.rtt_us,
            srtt_us=controller.rtt.smoothed_us,
            min_rtt_us=self._min_rtt_us,
            acked_bytes=board.acked * mss_bytes + shift.size_bytes,
            sent_bytes=max(board.sent * mss_bytes + shift.size_bytes, shift.least_sent_bytes),
            transmitted_bytes=max(board.transmitted * mss_bytes + shift.size_bytes, shift.least_sent_bytes),
            segments=sample.segments,
            cwnd_segments=controller.window,
            mss_bytes=mss_bytes,
            pacing_rate=controller.pacing_rate,
            paced=self._paced,
            app_limited=board.delivered - sample.segments < board.limited_until,
            cwnd_growth=controller.growth(sample, window_limited),
            idle_restart=self._idle_restart,
            after_timeout=self.after_timeout,
            round=board.round + shift.rounds,
            delivered_segments=board.delivered + shift.segments,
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
