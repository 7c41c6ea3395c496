"""What the sender asks of its congestion control."""

from typing import Final

from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard
from searchtrace.network.setup import UNLIMITED, Setup

OPEN: Final = 0
RECOVERY: Final = 1
LOSS: Final = 2  # After a timeout
OFFLOAD_BYTES: Final = 65_200


class Controller:
    def __init__(self, setup: Setup, board: Scoreboard, rtt: RttEstimator) -> None:
        self.board, self.rtt, self.mss_bytes = board, rtt, setup.mss_bytes
        self.window, self.ssthresh = setup.initial_window, UNLIMITED
        self.pacing_rate = 0  # Bytes a second

    def starting(self) -> bool:
        """Whether the exit rule still has a say."""
        raise NotImplementedError

    def growth(self, sample: Sample, window_limited: bool) -> int:
        """What slow start would add on this ACK."""
        raise NotImplementedError

    def leave_slow_start(self, window: int) -> None:
        raise NotImplementedError

    def on_ack(self, sample: Sample, state: int, window_limited: bool) -> None:
        raise NotImplementedError

    def on_recovery(self, sample: Sample) -> None:
        raise NotImplementedError

    def on_timeout(self, cut: bool) -> None:
        raise NotImplementedError

    def on_repaired(self, state: int, undone: bool) -> None:
        raise NotImplementedError

    def on_probe_repair(self) -> None:
        """A tail-loss probe mended a loss by itself."""

    def burst_segments(self) -> int:
        """About a millisecond of data, and more on a very short path."""
        nearby_bytes = OFFLOAD_BYTES >> min(self.rtt.min_us >> 9, 20)
        return max(2, min(OFFLOAD_BYTES, (self.pacing_rate >> 10) + nearby_bytes) // self.mss_bytes)
