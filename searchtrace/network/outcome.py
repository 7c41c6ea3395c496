"""What a simulation gives back for each flow. Times are on the flow's own clock."""

from mypy_extensions import i64

from searchtrace.model.ack import Ack
from searchtrace.rules.driver import RuleDriver


class Outcome:
    def __init__(self) -> None:
        self.finished = False  # If not, the next three lists are cut short.
        self.started_us: list[int] = []  # For each response
        self.ended_us: list[int] = []
        self.milestones_us: list[int] = []
        self.resent: i64 = 0
        self.resent_by_end: list[int] = []  # For each response, in all until it was acknowledged
        self.dropped: i64 = 0
        self.peak_rtt_us: i64 = 0
        self.driver: RuleDriver | None = None  # Its `finish()` says what the rule did.
        self.delivered: i64 = 0  # From time 0 on the network's clock until the simulation ended
        self.first_mark_us: i64 = -1  # When the sender first answered an ECN mark
        self.first_window: i64 = 0  # The rule's, if it set one
        self.exit_us: i64 = -1
        self.exit_window: i64 = -1
        self.exit_ack: Ack | None = None  # As the rule saw it
        self.taken_over_us: i64 = -1  # When the run reached the point of its Takeover
        self.stopped_us: i64 = -1  # When its EarlyStop ended it
        self.first_loss_us: i64 = -1  # The first resend of a segment given up for lost
        self.first_lost: i64 = -1
        self.first_lost_sent_us: i64 = -1
        # If recording
        self.acks: list[Ack] = []
        self.sent_us: list[int] = []
        self.resent_us: list[int] = []
        self.dropped_us: list[int] = []
        self.acks_in_slow_start: i64 = -1
