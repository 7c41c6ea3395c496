"""A flow as its sender saw it. Knows nothing of files or of any rule. Times count from time zero."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from searchtrace.model.arrays import Array, first_true, previous
from searchtrace.model.deliveries import DELIVERY_ROW, DROP_ROW, HOLD_ROW, PIECE_ROW, SEND_ROW, WRITE_ROW
from searchtrace.model.notices import ABOUT_THE_SENDER, Notice
from searchtrace.model.progress import PROGRESS_ROW
from searchtrace.model.responses import PAUSE_ROW, RESPONSE_ROW

HELD_BUSY_SHARE = 0.25  # Less than this is the last round of each response, in which the data runs out.
Ending = Literal["loss", "ecn", "sender-exit", "end"]
GrowthKind = Literal["segments", "acks"]
PathKind = Literal["unknown", "steady", "varying", "policed"]
PATH_KINDS: tuple[PathKind, ...] = get_args(PathKind)  # Stored logs rely on this order.


class Origin(NamedTuple):
    """What kind of input a flow came from, and so what it can and cannot show."""

    kind: Literal["capture", "log", "exported-log", "simulation", "qlog"]
    has_addresses: bool = False  # And the time of day
    has_sends: bool = False  # Each packet sent, and so where the bulk of the data starts
    has_receive_window: bool = False
    has_app_limited: bool = False  # The kernel's flag
    has_whole_transfer: bool = True
    states_exit: bool = False  # It says whether the sender left slow start, so that is not inferred.
    protocol: Literal["tcp", "quic"] = "tcp"
    shows_loss: bool = True  # A user's table may have no column for it.


CAPTURE = Origin("capture", has_addresses=True, has_sends=True, has_receive_window=True)
QLOG = Origin("qlog", has_sends=True, states_exit=True, protocol="quic")


class Endpoints(NamedTuple):
    """`src` sends the data. An ACK log has none of these. A qlog may have none, or only a name in `src`."""

    src: str | None = None
    sport: int | None = None
    dst: str | None = None
    dport: int | None = None

    def __str__(self) -> str:
        if self.dst is None:
            return _address(self.src, self.sport) if self.src else "ACK log"
        return f"{_address(self.src or '?', self.sport)} -> {_address(self.dst, self.dport)}"


def _address(host: str, port: int | None) -> str:
    return host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Loss(NamedTuple):
    """The first loss: when the sender acted on it, and which data it was, if that is known.

    Data that had arrived counts only where a QUIC sender ended its slow start for it.
    """

    time_us: int
    frame: int
    sent_us: int | None = None
    start_bytes: int | None = None
    rebuilt: bool = True  # False if it came after the part of the flow that has ACKs in the Trace
    sent_frame: int | None = None  # The frame in which the lost data first left, if a capture holds it


class SlowStartEnd(NamedTuple):
    """Until when the ACKs are those of a sender in slow start."""

    reason: Ending = "end"
    time_us: int = 0
    acks: int = 0  # How many came until then
    window_segments: int | None = None  # Where BBR's own test ended its startup


NO_RULE, BBR = "none", "bbr"
# The rules that are tried on a sender. Exported logs rely on this order: add at the end.
SENDER_RULES = (
    *("search", "hystart", "hystart++", "best", "search-2.0-module", "search-3.0", "search-3.1", "search-4.1"),
    *("search-freebsd", "hystart-6.1", "hystart-5.10", "hystart-4.19", "best-slides"),
)


class SenderExit(NamedTuple):
    """What the recorded sender's window shows of its own rule."""

    rules: tuple[str, ...] = ()  # Each that explains it, or BBR, or NO_RULE for plain slow start to the end
    exit_us: int | None = None  # HyStart++'s is its final exit, which comes after the replay's end.
    window_segments: int | None = None
    paced: bool = False  # The rule fits only as a paced sender runs it.
    exact_until_us: int | None = None  # Set where ACKs are missing just after the exit
    # How the exit was judged on the capture behind an exported log, where it lies past the log's end
    stated_verdict: str | None = None
    stated_pipes: float | None = None
    # Its settings, where the flow shows them
    initial_window: int | None = None
    restarts_after_idle: bool | None = None
    too_short: bool = False  # Its slow start would have looked the same with HyStart as without.
    growth: GrowthKind | None = None  # Slow start adds a segment for each one acknowledged, or for each ACK.


class Avoidance(NamedTuple):
    """What the recorded sender did after slow start, where that clearly differs from Linux's CUBIC."""

    is_reno: bool = False
    beta: float | None = None  # The share of the window that a loss left


class Download(NamedTuple):
    size_bytes: int
    duration_us: int  # From the connection's first packet until all was acknowledged


class StatedPath(NamedTuple):
    """The estimate from the capture that a log was written from. 0 is unknown."""

    kind: int  # Into PATH_KINDS
    capacity_mbps: float
    unloaded_rtt_us: float
    proven_mbps: float
    # For each ACK of slow start
    time_us: Array
    rates_mbps: Array
    queue_stood: Array
    climbed_from_mbps: float


@dataclass(frozen=True)
class Transfer:
    """The whole download, past slow start too."""

    progress: Array = field(default_factory=lambda: np.zeros(0, PROGRESS_ROW))
    opened_us: int | None = None  # The connection's first packet
    payload_bytes: int = 0
    resent_packets: int | None = None
    resent_after_loss: int | None = None
    resent_us: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # Within the part that has ACKs
    deliveries: Array = field(default_factory=lambda: np.zeros(0, DELIVERY_ROW))  # Likewise, and thinned
    drops: Array = field(default_factory=lambda: np.zeros(0, DROP_ROW))
    sends: Array = field(default_factory=lambda: np.zeros(0, SEND_ROW))  # With drops, if the input has them
    pieces: Array = field(default_factory=lambda: np.zeros(0, PIECE_ROW))  # After the opening exchanges
    receive_window_bytes: int | None = None  # The most that the receiver would offer
    first_receive_window_bytes: int | None = None  # What it offered as the first response began
    stated_path: StatedPath | None = None
    early_rtt_us: int | None = None  # The least sample before time zero, which QUIC counts (RFC 9002, 5.2)
    unlogged_bytes: int = 0  # Of a log: data whose ACKs are missing from `deliveries`
    resent_segments: int | None = None  # With offload, one resent packet holds several.
    window_holds: Array = field(default_factory=lambda: np.zeros(0, HOLD_ROW))  # Below `receive_window_bytes`
    responses: Array = field(default_factory=lambda: np.zeros(0, RESPONSE_ROW))
    pauses: Array = field(default_factory=lambda: np.zeros(0, PAUSE_ROW))  # Within the responses
    writes: Array = field(default_factory=lambda: np.zeros(0, WRITE_ROW))  # Those that a capture shows
    shows_requests: bool = False  # If it does not, each piece is a response.
    is_at_receiver: bool = False  # It was captured there. A flow with too little data has no warning to say so.

    @property
    def piece_times_us(self) -> Array:
        """Return each piece's time until it was acknowledged. Where two overlap, that time counts for the first."""
        start_us, end_us = self.pieces["start_us"], self.pieces["end_us"]
        return np.asarray(np.maximum(end_us - np.maximum(start_us, previous(end_us, start_us[:1])), 0))


@dataclass(frozen=True)
class FlowFacts:
    """What a reader finds and the assembler passes on unchanged."""

    origin: Origin
    endpoints: Endpoints
    clock_origin_us: int
    mss_bytes: int
    loss: Loss | None
    first_ecn_us: int | None
    transfer: Transfer
    # Whether the sender accepted the connection, and so is its server. None if the input does not show who opened it.
    sender_accepted: bool | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Trace(FlowFacts):
    """The ACKs that gave an RTT sample, and the events of the flow. `sender/assemble.py` makes it."""

    acks: Array  # Of ACK_ROW
    end: SlowStartEnd  # A replay may use the ACKs until then.
    bulk_start_us: int
    exact: bool  # False where the rules' inputs are only approximated
    notices: tuple[Notice, ...]
    unfit: Notice | None
    sender: SenderExit = field(default_factory=SenderExit)
    sender_is_bbr: bool = False  # It paces as BBR version 1 does in startup.
    bbr_end: SlowStartEnd | None = None  # Of such a sender's startup. It has a window if the full-pipe test ended it.
    window_from: int | None = None  # From this ACK on, past slow start, the window is modelled again; 0 is unknown.
    companions: tuple["Trace", ...] = ()  # The flows of the same capture that ran to the same client meanwhile
    sender_paces: bool | None = None  # As the spacing of its packets shows. None for BBR, which always does.

    def __post_init__(self) -> None:
        self.acks.flags.writeable = False

    @property
    def valid(self) -> Array:
        return self.acks[: self.end.acks]

    @cached_property
    def min_rtt_us(self) -> int:
        least_us = int(self.valid["rtt_us"].min())
        return min(least_us, self.transfer.early_rtt_us or least_us)

    @cached_property
    def acks_before_timeout(self) -> int:
        """Count the ACKs before the first needless timeout, or all of them if there was none."""
        first = first_true(self.acks["after_timeout"])
        return len(self.acks) if first is None else first

    @property
    def download(self) -> Download | None:
        """Return the download's size and duration, or None unless the input shows the whole transfer."""
        progress = self.transfer.progress
        if not self.origin.has_whole_transfer or not len(progress):
            return None
        time_us, size_bytes, _ = progress[-1].item()
        return Download(size_bytes, max(1, time_us - (self.transfer.opened_us or 0)))

    @property
    def recorded_us(self) -> int:
        """Return when the record ends, which in a very long flow is after the last of `acks`."""
        return int(self.transfer.progress["time_us"].max(initial=self.acks["time_us"][-1]))

    @property
    def busy_us(self) -> int:
        """Return the time in which any piece had data unacknowledged."""
        if len(self.transfer.pieces):
            return max(1, int(self.transfer.piece_times_us.sum()))
        return max(1, int(self.transfer.progress["time_us"].max(initial=0)) - self.bulk_start_us)

    @property
    def predicted(self) -> bool:
        """Tell whether this is a simulated run, or a log that was written from one."""
        return self.has("predicted")

    @property
    def source(self) -> str:
        """Name the flow for a heading, by its ends or by what stands for them."""
        if self.origin.kind == "qlog":
            return f"QUIC, {self.endpoints}" if self.endpoints.src else "QUIC"
        return "predicted by simulation" if self.predicted else str(self.endpoints)

    def is_fit(self, force: bool = False) -> bool:
        return self.end.acks > 0 and (self.unfit is None or force)

    @property
    def why_untimed(self) -> Notice | None:
        """Say why its responses' times need not be the sender's. Too little data for a replay is no such reason."""
        if self.has("siftr-estimates"):  # Its ACKs stop at the first resend, so later waits cannot be explained.
            return Notice("siftr-estimates")
        if self.unfit is None or self.unfit.code != "too-little-data":
            return self.unfit
        return Notice("not-sender-side") if self.transfer.is_at_receiver else None

    def has(self, code: str) -> bool:
        return any(notice.code == code for notice in self.notices)

    def warnings(self, forced: bool = False) -> list[Notice]:
        """List the warnings. If the flow is unfit, that comes first, and what it seems to show of its sender goes."""
        found = [n for n in self.notices if not (n.code == "sender-limited" and self._only_pauses())]
        if self.unfit is None:
            return found
        return [self.unfit, *(n for n in found if forced or n.code not in ABOUT_THE_SENDER)]

    def _only_pauses(self) -> bool:
        """Pauses between responses are ordinary. They are no limit unless something held the responses back too."""
        rows = self.transfer.pieces
        held_us = sum(int(rows[wait].sum()) for wait in ("send_buffer_us", "application_us", "plateau_us"))
        return len(rows) > 1 and held_us < HELD_BUSY_SHARE * self.busy_us

    def before_loss(self) -> "Trace":
        """Drop the ACKs after the first loss, which only figures use, unless they show BBR's startup."""
        if self.loss is None:
            return self
        count = max(self.end.acks, int(self.acks["time_us"].searchsorted(self.loss.time_us, "right")))
        count = max(count, self.bbr_end.acks if self.bbr_end else 0)
        transfer = replace(self.transfer, resent_us=self.transfer.resent_us[:0].copy())
        return replace(self, acks=self.acks[:count].copy(), transfer=transfer)
