"""BBR's detection of policers (`bbr_lt_bw_sampling`): two lossy intervals in a row at one rate make that the rate."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.scoreboard import Sample, Scoreboard

LEAST_ROUNDS: Final = 4  # Of an interval
MOST_ROUNDS: Final = 16
LOST_IN_256: Final = 50  # Of what was delivered in it, at least
SAME_RATE: Final = 1.0 / 8.0
SAME_BYTES_A_US: Final = 500e-6
BELIEVED_ROUNDS: Final = 48


class PolicerWatch:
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
