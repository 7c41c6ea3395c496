"""What one run is given, and what it gives back."""

from collections.abc import Callable
from typing import Final, TypeAlias

NEVER: Final = 1 << 60
UNLIMITED: Final = 1 << 40
KEEP: Final = -1

# Takes the fields of an Ack. Gives whether the rule exits, the window that it sets or KEEP, and when to ask it next.
Rule: TypeAlias = Callable[[tuple[int, ...]], tuple[bool, int, int]]


class Setup:
    def __init__(self) -> None:
        self.seed = 1
        self.mss_bytes = 1448
        self.milestones: list[int] = []  # Sizes to time, rising. The last is the whole transfer.
        self.record = False  # Keep every ACK and resend
        self.longest_us = NEVER

        # The link. Each rate holds from its time until the next one's, and the last for good.
        self.rate_times_us: list[float] = [0.0]
        self.rates_mbps: list[float] = [1.0]
        self.rtt_us = 1.0
        self.queue_segments = UNLIMITED
        self.overflow_share = 1.0  # Of the arrivals that find that many waiting
        self.hard_queue_segments = UNLIMITED  # From here on, all are dropped.
        self.codel = False
        self.random_loss = 0.0
        self.token_mbps = 0.0  # 0 with no policer
        self.bucket_bytes = 0.0
        # What the path adds to its mean RTT, by when a segment leaves the link. It repeats.
        self.noise_times_us: list[float] = []
        self.noise_us: list[float] = []
        self.noise_offset_us = 0.0
        self.wake_us = 0  # Added to an ACK after half an RTT without one

        # The receiver
        self.receive_window = UNLIMITED
        self.tunes_window = True  # As Linux does. Otherwise it offers all of the window from the start.
        self.ack_every = 2

        # The sender
        self.controller = "cubic"  # Or reno, or bbr
        self.initial_window = 10
        self.paced = False
        self.send_buffer = UNLIMITED
        self.rule: Rule | None = None


class Outcome:
    def __init__(self) -> None:
        self.milestones_us: list[int] = []  # Fewer than asked for if the transfer could not finish
        self.resent = 0
        self.dropped = 0
        self.peak_rtt_us = 0
        self.exit_us = -1
        self.exit_window = -1
        self.first_loss_us = -1  # The first resend of a segment given up for lost
        self.first_lost = -1
        self.first_lost_sent_us = -1
        # If recording
        self.acks: list[tuple[int, ...]] = []
        self.resent_us: list[int] = []
        self.dropped_us: list[int] = []
        self.acks_in_slow_start = -1
