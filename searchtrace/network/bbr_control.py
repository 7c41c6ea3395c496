"""BBR version 1, as in Linux 6.1. The exit rule says when the pipe is full."""

import math
from typing import Final

from mypy_extensions import i64

from searchtrace.network.controller import OFFLOAD_BYTES, RECOVERY, Controller
from searchtrace.network.interface import SenderSettings
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard
from searchtrace.network.stages import Chance

LEAST_ROUNDS: Final = 4  # Of an interval
MOST_ROUNDS: Final = 16
LOST_IN_256: Final = 50  # Of what was delivered in it, at least
SAME_RATE: Final = 1.0 / 8.0
SAME_BYTES_A_US: Final = 500e-6
BELIEVED_ROUNDS: Final = 48

STARTUP: Final = 0
DRAIN: Final = 1
PROBE_BW: Final = 2
PROBE_RTT: Final = 3
HIGH_GAIN: Final = 739.0 / 256.0
DRAIN_GAIN: Final = 88.0 / 256.0
PHASES: Final = 8  # One probes at 1.25, the next drains at 0.75, and the rest cruise.
PACING_MARGIN: Final = 0.99
RATE_ROUNDS: Final = 10
BUNCH_ROUNDS: Final = 5
LONGEST_BUNCH_US: Final = 100_000.0
MIN_RTT_LIFE_US: Final = 10_000_000
PROBE_RTT_US: Final = 200_000
LEAST_WINDOW: Final = 4
SINGLES_BELOW_RATE: Final = 150_000  # Bytes a second


class PolicerWatch:
    """It detects a policer as `bbr_lt_bw_sampling` does: from two lossy intervals in a row at one rate."""

    def __init__(self, board: Scoreboard, mss_bytes: i64) -> None:
        self._board, self._same_rate = board, SAME_BYTES_A_US / float(mss_bytes)
        self.believed = self._sampling = False
        self.rate = 0.0  # Segments a microsecond, over the last interval
        self._rounds: i64 = 0
        self._from_us: i64 = 0
        self._delivered: i64 = 0
        self._lost: i64 = 0

    def forget(self) -> None:
        self.believed = self._sampling = False
        self.rate, self._rounds = 0.0, 0

    def on_sample(self, sample: Sample, cruising: bool) -> None:
        if self.believed:
            self._rounds += 1 if cruising and sample.starts_round else 0
            if self._rounds >= BELIEVED_ROUNDS:
                self.forget()
            return
        if not self._sampling:
            if sample.lost == 0:  # Until the first loss the bucket has tokens, and the rate is the link's.
                return
            self._begin(sample.now_us)
        self._rounds += 1 if sample.starts_round else 0
        if sample.app_limited or self._rounds > MOST_ROUNDS:
            self.forget()
        elif self._rounds >= LEAST_ROUNDS and sample.lost > 0:
            delivered, lost = self._board.delivered - self._delivered, self._board.lost_in_all - self._lost
            if delivered > 0 and 256 * lost >= LOST_IN_256 * delivered and sample.now_us > self._from_us:
                self._end(float(delivered) / float(sample.now_us - self._from_us), sample.now_us)

    def _begin(self, now_us: i64) -> None:
        self._sampling, self._rounds, self._from_us = True, 0, now_us
        self._delivered, self._lost = self._board.delivered, self._board.lost_in_all

    def _end(self, rate: float, now_us: i64) -> None:
        self.believed = self.rate > 0.0 and abs(rate - self.rate) <= max(SAME_RATE * self.rate, self._same_rate)
        self.rate = (rate + self.rate) / 2.0 if self.believed else rate
        self._begin(now_us)


class Bbr(Controller):
    def __init__(self, settings: SenderSettings, board: Scoreboard, rtt: RttEstimator, chance: Chance) -> None:
        super().__init__(settings, board, rtt)
        self._chance, self._full, self._first_window = chance, False, settings.initial_window
        self._mode: i64 = STARTUP
        self._peaks = [0.0] * (RATE_ROUNDS + 1)  # Segments a microsecond, for each recent round
        self._rate = self._best_rate = self._round_peak = 0.0  # The rate is the best, unless a policer is believed.
        self._policer, self._after_idle = PolicerWatch(board, settings.mss_bytes), False
        self._min_rtt_us = rtt.min_us
        self._min_rtt_seen_us: i64 = 0
        self._phase: i64 = 0
        self._phase_us: i64 = 0
        self._probe_until_us: i64 = 0
        self._probe_round_done = False
        self._saved_window: i64 = 0
        self._conserving = self._entering = False
        self._bunch_us: i64 = 0
        self._bunch_segments: i64 = 0
        self._bunch_rounds: i64 = 0
        self._extra: i64 = 0
        self._extra_before: i64 = 0
        self._pace(float(self.window) / float(rtt.smoothed_us), HIGH_GAIN)

    def answers_marks(self) -> bool:
        return False

    def starting(self) -> bool:
        return not self._full

    def growth(self, sample: Sample, window_limited: bool) -> i64:
        return sample.segments if self.window < self._target(HIGH_GAIN) else 0

    def leave_slow_start(self, window: i64) -> None:
        """BBR drains to its own estimate of the pipe, whatever window the rule names."""
        self._full = True

    def on_ack(self, sample: Sample, state: i64, window_limited: bool) -> None:
        self._update_rate(sample)
        self._update_bunching(sample)
        if self._mode == PROBE_BW and self._phase_is_over(sample):
            self._phase, self._phase_us = (self._phase + 1) % PHASES, sample.now_us
        if self._mode == STARTUP and self._full:
            self._mode = DRAIN
        if self._mode == DRAIN and self.board.in_flight <= self._target(1.0):
            self._cruise(sample.now_us)
        self._update_min_rtt(sample)
        self._pace(self._rate, self._pacing_gain())
        self._set_window(sample, state)

    def _update_rate(self, sample: Sample) -> None:
        if sample.starts_round:
            self._peaks[(self.board.round - 1) % len(self._peaks)] = self._round_peak
            self._peaks[self.board.round % len(self._peaks)] = self._round_peak = 0.0
            self._conserving = self._conserving and self._entering
        if sample.rate_interval_us == 0:
            return
        rate = float(sample.rate_segments) / float(sample.rate_interval_us)
        if not sample.app_limited or rate >= self._best_rate:
            self._round_peak = max(self._round_peak, rate)
            self._best_rate = max(max(self._peaks) if sample.starts_round else self._best_rate, self._round_peak)
        was_believed = self._policer.believed
        self._policer.on_sample(sample, self._mode == PROBE_BW)
        if was_believed and not self._policer.believed:
            self._cruise(sample.now_us)
        self._rate = self._policer.rate if self._policer.believed else self._best_rate

    def _update_bunching(self, sample: Sample) -> None:
        """How far ACKs have run ahead of the rate: the window must cover the silence that follows a bunch."""
        if sample.rate_interval_us == 0:
            return
        if sample.starts_round:
            self._bunch_rounds += 1
            if self._bunch_rounds == BUNCH_ROUNDS:
                self._bunch_rounds, self._extra_before, self._extra = 0, self._extra, 0
        expected = i64(self._rate * float(sample.now_us - self._bunch_us))
        if self._bunch_segments <= expected:
            self._bunch_us, self._bunch_segments, expected = sample.now_us, 0, 0
        self._bunch_segments += sample.segments
        self._extra = max(self._extra, min(self._bunch_segments - expected, self.window))

    def _pacing_gain(self) -> float:
        if self._mode == PROBE_BW and not self._policer.believed:
            return 1.25 if self._phase == 0 else 0.75 if self._phase == 1 else 1.0
        return HIGH_GAIN if self._mode == STARTUP else DRAIN_GAIN if self._mode == DRAIN else 1.0

    def _phase_is_over(self, sample: Sample) -> bool:
        lasted = sample.now_us - self._phase_us > self._min_rtt_us
        if self._policer.believed:
            return lasted
        if self._phase == 0:
            return lasted and (sample.lost > 0 or sample.prior_in_flight >= self._target(1.25))
        return lasted or (self._phase == 1 and sample.prior_in_flight <= self._target(1.0))

    def _cruise(self, now_us: i64) -> None:
        """From any phase but the one that drains."""
        self._mode, self._phase_us = PROBE_BW, now_us
        self._phase = (2 + i64(self._chance.draw() * float(PHASES - 1))) % PHASES

    def _update_min_rtt(self, sample: Sample) -> None:
        now_us, board = sample.now_us, self.board
        expired = now_us > self._min_rtt_seen_us + MIN_RTT_LIFE_US
        if sample.rtt_us > 0 and (sample.rtt_us < self._min_rtt_us or expired):
            self._min_rtt_us, self._min_rtt_seen_us = sample.rtt_us, now_us
        after_idle, self._after_idle = self._after_idle, self._after_idle and sample.segments == 0
        if expired and self._mode != PROBE_RTT and not after_idle:
            self._mode, self._probe_until_us = PROBE_RTT, 0
            self._saved_window = max(self.window, self._saved_window)
        if self._mode != PROBE_RTT:
            return
        board.limited_until = board.delivered + board.in_flight + 1
        if self._probe_until_us == 0:
            if board.in_flight <= LEAST_WINDOW:
                self._probe_until_us, self._probe_round_done = now_us + PROBE_RTT_US, False
                board.round_mark = board.delivered
            return
        self._probe_round_done = self._probe_round_done or sample.starts_round
        if self._probe_round_done:
            self._end_probe_if_due(now_us)

    def _end_probe_if_due(self, now_us: i64) -> None:
        if 0 < self._probe_until_us < now_us:
            self._min_rtt_seen_us, self._mode = now_us, STARTUP
            self._restore_window()
            if self._full:
                self._cruise(now_us)

    def on_first_send(self, now_us: i64, idle_us: i64) -> None:
        if self.board.delivered >= self.board.limited_until:
            return
        self._after_idle, self._bunch_us, self._bunch_segments = True, now_us, 0
        if self._mode == PROBE_BW:
            self._pace(self._rate, 1.0)
        elif self._mode == PROBE_RTT:
            self._end_probe_if_due(now_us)

    def _pace(self, rate: float, gain: float) -> None:
        wanted = i64(rate * float(self.mss_bytes) * gain * PACING_MARGIN * 1e6)
        self.pacing_rate = max(1, wanted if self._full else max(wanted, self.pacing_rate))

    def _target(self, gain: float) -> i64:
        """The pipe times a gain, with room for the bursts in both hosts."""
        target = i64(math.ceil(self._rate * float(self._min_rtt_us) * gain)) + 3 * self.burst_segments()
        return target + target % 2 + (2 if self._mode == PROBE_BW and self._phase == 0 else 0)

    def _set_window(self, sample: Sample, state: i64) -> None:
        board, window = self.board, max(1, self.window - sample.lost)
        if self._entering:
            window, self._entering = board.in_flight + sample.segments, False
        if self._conserving and state == RECOVERY:
            window = max(window, board.in_flight + sample.segments)
        elif self._full:
            extra = min(max(self._extra, self._extra_before), i64(self._rate * LONGEST_BUNCH_US))
            target = self._target(2.0 if self._mode == PROBE_BW else HIGH_GAIN) + extra
            window = max(LEAST_WINDOW, min(window + sample.segments, target))
        elif window < self._target(HIGH_GAIN) or board.delivered < self._first_window:
            window = max(LEAST_WINDOW, window + sample.segments)
        self.window = min(window, LEAST_WINDOW) if self._mode == PROBE_RTT else window

    def on_recovery(self, sample: Sample) -> None:
        self._saved_window = max(self.window, self._saved_window)
        self._conserving = self._entering = True

    def on_timeout(self, cut: bool) -> None:
        self._saved_window = max(self.window, self._saved_window)
        self.window = self.board.in_flight + 1

    def on_repaired(self, state: i64, undone: bool) -> None:
        self._conserving = False
        if undone:
            self._policer.forget()
        self._restore_window()

    def _restore_window(self) -> None:
        if self._mode != PROBE_RTT:
            self.window, self._saved_window = max(self.window, self._saved_window), 0

    def burst_segments(self) -> i64:
        least = 1 if self.pacing_rate < SINGLES_BELOW_RATE else 2
        return max(least, min(OFFLOAD_BYTES, self.pacing_rate >> 10) // self.mss_bytes)
