"""What the sender asks of its congestion control."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.interface import UNLIMITED, SenderSettings
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard

OPEN: Final = 0
RECOVERY: Final = 1
LOSS: Final = 2  # After a timeout
OFFLOAD_BYTES: Final = 65_200


class Controller:
    def __init__(self, settings: SenderSettings, board: Scoreboard, rtt: RttEstimator) -> None:
        self.board: Final = board
        self.rtt: Final = rtt
        self.mss_bytes, self.window = settings.mss_bytes, settings.initial_window
        self.ssthresh: i64 = UNLIMITED
        self.pacing_rate: i64 = 0  # Bytes a second
        self.rule_rate: i64 = 0  # In place of that, while a rule sets one
        self.beta = 0.0  # The share of the window that a loss leaves; 0 if there is no such cut

    def open_with(self, window: i64) -> None:
        """A rule's first flight."""
        self.window = window

    def recover_to(self, window: i64, ssthresh: i64) -> None:
        """Take a rule's window and ssthresh in a recovery. The sender goes on from the last."""
        raise NotImplementedError

    def sending_rate(self) -> i64:
        return self.rule_rate if self.rule_rate > 0 else self.pacing_rate

    def starting(self) -> bool:
        """Whether the connection's first slow start is still running."""
        raise NotImplementedError

    def starting_again(self) -> bool:
        """Whether a later one is, after an idle time or a timeout."""
        return False

    def answers_marks(self) -> bool:
        return True

    def restart(self, idle_us: i64) -> bool:
        """Data was written after so long with nothing outstanding. Returns whether slow start begins again."""
        return False

    def on_first_send(self, now_us: i64, idle_us: i64) -> None:
        """Of a flight with nothing before it in the network."""

    def growth(self, sample: Sample, window_limited: bool) -> i64:
        """What slow start would add on this ACK."""
        raise NotImplementedError

    def leave_slow_start(self, window: i64) -> None:
        raise NotImplementedError

    def on_ack(self, sample: Sample, state: i64, window_limited: bool) -> None:
        raise NotImplementedError

    def on_recovery(self, sample: Sample) -> None:
        raise NotImplementedError

    def on_timeout(self, cut: bool) -> None:
        raise NotImplementedError

    def on_repaired(self, state: i64, undone: bool) -> None:
        raise NotImplementedError

    def on_probe_repair(self) -> None:
        """A tail-loss probe mended a loss by itself."""

    def burst_segments(self) -> i64:
        """About a millisecond of data, and more on a very short path."""
        nearby_bytes = OFFLOAD_BYTES >> min(self.rtt.min_us >> 9, 20)
        return max(2, min(OFFLOAD_BYTES, (self.sending_rate() >> 10) + nearby_bytes) // self.mss_bytes)
