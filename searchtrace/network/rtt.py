"""The smoothed RTT and the retransmission timeout, as Linux keeps them."""

from typing import Final

from mypy_extensions import i64

LEAST_VARIANCE_US: Final = 200_000
LONGEST_RTO_US: Final = 120_000_000


class RttEstimator:
    def __init__(self, handshake_us: i64) -> None:
        self.eightfold_us, self.min_us = 8 * handshake_us, handshake_us
        self._deviation_us = 2 * handshake_us
        self._variance_us = self._top_us = max(self._deviation_us, LEAST_VARIANCE_US)
        self._flight_ends: i64 = 0

    @property
    def smoothed_us(self) -> i64:
        return self.eightfold_us >> 3

    @property
    def timeout_us(self) -> i64:
        return min((self.eightfold_us >> 3) + self._variance_us, LONGEST_RTO_US)

    def add(self, sample_us: i64, acked: i64, sent: i64) -> None:
        error_us = sample_us - (self.eightfold_us >> 3)
        change_us = abs(error_us) - (self._deviation_us >> 2)
        self._deviation_us += change_us >> 3 if error_us < 0 and change_us > 0 else change_us
        self._top_us = max(self._top_us, self._deviation_us)
        self._variance_us = max(self._variance_us, self._top_us)
        if acked > self._flight_ends:
            self._variance_us -= (self._variance_us - self._top_us) >> 2
            self._flight_ends, self._top_us = sent, LEAST_VARIANCE_US
        self.eightfold_us += error_us
