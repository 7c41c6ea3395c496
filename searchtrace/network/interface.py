"""What a simulation is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Final

from mypy_extensions import i64

from searchtrace.model.ack import Ack
from searchtrace.rules.base import ExitRule
from searchtrace.rules.driver import RuleDriver

NEVER: Final[i64] = 1 << 60
UNLIMITED: Final = 1 << 40
QUICK_ACKS: Final = 16  # A Linux receiver acknowledges so many segments one by one, whatever it does later.


@dataclass
class Bottleneck:
    """The path that all flows share. Rates and sizes count payload."""

    rtt_us: float
    # Each rate holds from its time until the next one's, and the last for good unless there are laps.
    rates_mbps: list[float]
    rate_times_us: list[float] = field(default_factory=lambda: [0.0])
    lap_rows: i64 = 0  # So many rates at the end repeat without end. One of them must be above 0.
    lap_us: float = 0.0  # How long they last together
    climb_rows: i64 = 0  # So many rates at the start are earned: their time runs only while the link is pushed.
    burst_bytes: float = 0.0  # That pass at once after a pause, as through a shaper. It has only the first rate.
    queue_bytes: i64 = NEVER
    overflow_share: float = 1.0  # Of the arrivals that find that much waiting
    hard_queue_bytes: i64 = NEVER  # From here on, all are dropped.
    codel: bool = False
    marks: bool = False  # ECN: what CoDel would drop is marked instead,
    mark_bytes: i64 = NEVER  # and so is what finds this much waiting.
    random_loss: float = 0.0
    first_chance_loss: i64 = 0  # If above 0, this packet is the first that is lost so. They count from 1.
    token_mbps: float = 0.0  # 0 with no policer
    bucket_bytes: float = 0.0
    # What the path adds to its mean RTT, by when a segment leaves the link. It repeats.
    noise_times_us: list[float] = field(default_factory=list)
    noise_us: list[float] = field(default_factory=list)
    noise_offset_us: float = 0.0
    wake_us: i64 = 0  # Added to an ACK after half an RTT without one


@dataclass
class SenderSettings:
    controller: str = "cubic"  # Or reno, or bbr
    mss_bytes: i64 = 1448
    initial_window: i64 = 10
    paced: bool = False
    send_buffer: i64 = UNLIMITED
    restart_after_idle: bool = True
    ssthresh: i64 = UNLIMITED  # Preset: the first slow start ends at this window, whatever the rule does.
    counts_acks: bool = False  # The window grows by one segment for each ACK, however many that acknowledges.
    beta: float = 0.0  # The share of the window that a loss leaves; 0 for the controller's own
    prr: bool = True  # Without it a recovery halves the rate, as Linux did before 3.2.


@dataclass
class ReceiverSettings:
    window: i64 = UNLIMITED
    first_window: i64 = UNLIMITED  # It opens from there by two segments for each that arrives.
    tunes_window: bool = True  # As Linux does, with an ACK for each opening. Otherwise it opens freely.
    ack_every: float = 2.0  # Segments for each ACK, on average
    quick_acks: i64 = QUICK_ACKS
    # Each is a count of segments and a window, which it does not exceed until so many have arrived. Both rise.
    holds: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Response:
    """Data that the application writes in one go."""

    segments: i64
    at_us: i64 = 0  # It is written no sooner than this, on its flow's clock.
    after_us: i64 = -1  # And so long after the last response was acknowledged; -1 if it does not wait for that
    outstanding: i64 = 0  # That wait ends when only so many of the earlier segments are unacknowledged.
    gap_us: i64 = -1  # Or else it is written so long after the last response was, as by a server that paces itself.
    # With a flow here, `after_us` counts from the end of that flow's response instead. Both are places in their lists.
    other_flow: i64 = -1
    other_response: i64 = 0


@dataclass
class Takeover:
    """The point at which a simulated slow start takes over from a recorded one.

    Until then the simulated sender runs without its rule, only to fill the link and the window as the recorded one did.
    From then on the rule gets simulated ACKs, whose times and counts go on from the last recorded ACK.
    """

    segments: i64  # So many are acknowledged at that point.
    last_ack: Ack
    driver: RuleDriver | None  # It has stepped the rule through the recorded ACKs.


@dataclass
class EarlyStop:
    """Makes a run stop as soon as it shows how the first slow start ends: at a loss or a mark, at the latest."""

    most_segments: i64  # It also stops when so many are acknowledged.
    stops_at_exit: bool  # If not, the rule's exit is only noted, and plain slow start goes on until the loss.


@dataclass
class Flow:
    """One connection. Its clock, which its rule and its outcome use, reads 0 at `start_us`."""

    responses: list[Response]
    sender: SenderSettings = field(default_factory=SenderSettings)
    receiver: ReceiverSettings = field(default_factory=ReceiverSettings)
    rule: ExitRule | None = None
    start_us: i64 = 0
    milestones: list[int] = field(default_factory=list)  # Amounts whose acknowledgement is timed, rising
    background: bool = False  # A rival: the simulation does not wait for it to finish.
    short_segments: i64 = 0  # So many at the start hold next to nothing, as TLS's tickets and HTTP's headers do.
    record: bool = False  # Keep every send, ACK and drop
    early_stop: EarlyStop | None = None
    takeover: Takeover | None = None  # Its driver stands in for `rule`.


class Outcome:
    """A simulation gives one back for each flow. Its times are on the flow's own clock."""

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
