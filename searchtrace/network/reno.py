"""Slow start, Reno's congestion avoidance, and proportional rate reduction (PRR, RFC 6937)."""

from mypy_extensions import i64

from searchtrace.network.controller import RECOVERY, Controller
from searchtrace.network.interface import UNLIMITED, SenderSettings
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard


class Reno(Controller):
    def __init__(self, settings: SenderSettings, board: Scoreboard, rtt: RttEstimator) -> None:
        super().__init__(settings, board, rtt)
        self._credit: i64 = 0
        self._window_before: i64 = 0  # The cut
        self._ssthresh_before: i64 = 0
        self._got: i64 = 0  # Since the cut
        self._transmitted_before: i64 = 0
        self._first_window, self._restarts = settings.initial_window, settings.restart_after_idle
        self._counts_acks, self._has_prr = settings.counts_acks, settings.prr
        self.beta = settings.beta or 0.5
        self._set_pacing_rate()

    def open_with(self, window: i64) -> None:
        self.window = window
        self._set_pacing_rate()

    def recover_to(self, window: i64, ssthresh: i64) -> None:
        self.window, self.ssthresh = window, max(2, ssthresh)
        self._set_pacing_rate()

    def starting(self) -> bool:
        return self.ssthresh == UNLIMITED

    def starting_again(self) -> bool:
        return self.window < self.ssthresh < UNLIMITED

    def restart(self, idle_us: i64) -> bool:
        """RFC 2861: the window halves for each timeout that has passed, down to the first. ssthresh remembers it."""
        timeouts = (idle_us - 1) // self.rtt.timeout_us
        if not self._restarts or timeouts <= 0:
            return False
        self.ssthresh = max(self.ssthresh, (self.window >> 1) + (self.window >> 2))
        self.window = max(self.window >> min(timeouts, 62), min(self.window, self._first_window))
        return True

    def growth(self, sample: Sample, window_limited: bool) -> i64:
        return self._counted(sample) if sample.advanced and window_limited else i64(0)

    def _counted(self, sample: Sample) -> i64:
        return min(sample.segments, 1) if self._counts_acks else sample.segments

    def leave_slow_start(self, window: i64) -> None:
        self.window = self.ssthresh = max(2, window)

    def on_ack(self, sample: Sample, state: i64, window_limited: bool) -> None:
        if state == RECOVERY:
            self._reduce(sample)
        elif sample.advanced and window_limited:
            counted = self._counted(sample)
            in_slow_start = max(0, min(counted, self.ssthresh - self.window))
            self.window += in_slow_start
            if counted > in_slow_start:
                self._avoid(self.counted_in_avoidance(sample) - in_slow_start, sample.now_us)
        self._set_pacing_rate()

    def counted_in_avoidance(self, sample: Sample) -> i64:
        return self._counted(sample)

    def _avoid(self, segments: i64, now_us: i64) -> None:
        cost = self.segments_for_one_more(segments, now_us)
        if self._credit >= cost:
            self._credit, self.window = 0, self.window + 1
        self._credit += segments
        if self._credit >= cost:
            self.window, self._credit = self.window + self._credit // cost, self._credit % cost

    def segments_for_one_more(self, segments: i64, now_us: i64) -> i64:
        return self.window

    def window_after_cut(self) -> i64:
        return max(2, i64(self.beta * float(self.window)))

    def _cut(self) -> None:
        self._window_before, self._ssthresh_before = self.window, self.ssthresh
        self.ssthresh, self._credit = self.window_after_cut(), 0

    def on_recovery(self, sample: Sample) -> None:
        self._cut()
        self._got, self._transmitted_before = 0, self.board.transmitted

    def _reduce(self, sample: Sample) -> None:
        if sample.segments == 0:
            return
        in_flight, out = self.board.in_flight, self.board.transmitted - self._transmitted_before
        self._got += sample.segments
        if not self._has_prr:  # The window follows the flight down, and never rises within the recovery.
            halving = max(self._window_before - self._got // 2, self.ssthresh)
            self.window = min(halving, min(self.window, in_flight + sample.segments))
            return
        if in_flight > self.ssthresh:
            allowed = (self.ssthresh * self._got + self._window_before - 1) // self._window_before - out
        else:
            bonus = i64(sample.advanced and sample.lost == 0)
            allowed = min(self.ssthresh - in_flight, max(self._got - out, sample.segments) + bonus)
        self.window = in_flight + max(allowed, i64(out == 0))

    def on_timeout(self, cut: bool) -> None:
        if cut:
            self._cut()
        self.window = self.board.in_flight + 1

    def on_repaired(self, state: i64, undone: bool) -> None:
        if undone:
            self.window = max(self.window, self._window_before)
            self.ssthresh = max(self._ssthresh_before, 3 * self._window_before // 4)
        elif state == RECOVERY:
            self.window = self.ssthresh if self._has_prr else min(self.window, self.ssthresh)

    def on_probe_repair(self) -> None:
        self._cut()
        self.window = self.ssthresh

    def _set_pacing_rate(self) -> None:
        percent = 200.0 if self.window < self.ssthresh // 2 else 120.0
        segments = max(self.window, self.board.sent - self.board.acked)
        self.pacing_rate = i64(80_000.0 * percent * float(self.mss_bytes * segments) / float(self.rtt.eightfold_us))
