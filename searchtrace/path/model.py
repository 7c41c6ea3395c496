"""What is known of a path, which is a fit's result, and the path that a prediction simulates.

Neither type checks its values. What a user gives is checked in `keys.py`.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.trace import PathKind

LossKind = Literal["overflow", "early", "policer", "random", "none", "unknown"]
Rival = Literal["cubic", "reno", "bbr"]
LEAST_BUCKET_KB = 1.5  # A policer's bucket must hold one packet.


class RateSeries(NamedTuple):
    """Each row holds from its time until the next row's, and the last until `end_us`."""

    time_us: Array
    mbps: Array
    seen: Array  # A queue stood, so the rate is the link's own. Elsewhere it is an estimate.
    end_us: float

    def row_at(self, time_us: Array | float) -> Array:
        row: Array = np.maximum(self.time_us.searchsorted(time_us, "right") - 1, 0)
        return row

    @property
    def durations_us(self) -> Array:
        return np.diff(self.time_us, append=self.end_us)


class DelayNoise(NamedTuple):
    """What the path adds to its mean RTT, by when a segment leaves the link. It starts at 0, and repeats."""

    time_us: Array
    extra_us: Array
    wake_us: int = 0  # Added to an ACK that follows a silence


class Policer(NamedTuple):
    bucket_bytes: float
    link_mbps: float  # While the bucket has tokens
    low_mbps: float = 0.0  # The tokens' rate lies between these.
    high_mbps: float = 0.0


class Climb(NamedTuple):
    """What a flow showed of how fast a link's grant can grow."""

    outran: Array  # For each row of the rates until the top: the sender asked for more than the link gave.
    most_doubling_s: float  # The rate doubled this fast, so the link's own limit is no longer.


class Tie(NamedTuple):
    share: float  # Of the likelihood of them all
    path: "PathFacts"


@dataclass(frozen=True, eq=False)
class PathFacts:
    """What is known of a path with one bottleneck. Rates and sizes count payload, and None means unknown.

    Where the rate varies, `mbps` is its mean, or the rate that the link climbed to.
    """

    mbps: float | None
    rtt_ms: float | None
    queue_bytes: float | None = None
    _: KW_ONLY
    kind: PathKind = "steady"
    reason: str = "given"
    why_unknown: str = ""  # Where the fit found no rate
    ties: tuple[Tie, ...] = ()  # Paths that explain the losses about equally well

    # The rate
    rates: RateSeries | None = None
    proven_mbps: float | None = None  # The highest rate that the flow surely got
    mbps_at_least: float | None = None
    mbps_hint: float | None = None  # What bursts suggest, where they prove nothing
    mbps_floor: float = 0.0  # What bursts prove, where nothing shows the rate
    climbed_from_mbps: float = 0.0  # Where a queue first stood, if the rate then rose to `mbps`
    climb: Climb | None = None
    policer: Policer | None = None
    burst_bytes: float = 0.0  # What a shaper lets through at once, after a pause

    # The delay
    rtt_spread_ms: float = 0.0
    noise: DelayNoise | None = None

    # The queue and its losses
    peak_queue_bytes: float | None = None  # The most that was seen queued
    queue_at_least_bytes: float | None = None
    hidden_queue: bool = False  # Losses came with load, though no queue showed.
    loss_kind: LossKind = "none"
    random_loss: float = 0.0
    overflow_share: float = 1.0  # The queue drops this share of what arrives when it holds over `queue_bytes`.
    ecn: bool = False  # The hosts use ECN, and the queue marks as CoDel would drop.
    mark_bytes: float | None = None  # With ECN, it marks above this level instead.

    # Other traffic
    shared: bool | None = None  # Other traffic was seen to share the bottleneck.
    carries_companions: bool = False  # The rate is that of the whole link, and not one flow's share.
    rival: Rival | None = None  # Long flows on the same bottleneck, with the same RTT
    rivals: int = 1
    rival_lead_s: float = 5.0  # How long before ours they began

    @property
    def has_codel(self) -> bool:
        return self.loss_kind == "early" and self.overflow_share == 1  # Any other AQM was fitted as a share.

    @property
    def policer_bytes(self) -> float | None:
        """The size of the policer's bucket, if the path has one."""
        return self.policer.bucket_bytes if self.policer else None

    def series_columns(self) -> dict[str, Array]:
        rates = self.rate_series()
        return {"time_s": np.round(rates.time_us) / 1e6, "rate_mbps": rates.mbps, "seen": rates.seen}

    def rate_series(self) -> RateSeries:
        """One row if the model has a single rate, and none if it has no rate."""
        count = int(self.mbps is not None)
        return self.rates or RateSeries(np.zeros(count), np.full(count, self.mbps, float), np.zeros(count, bool), 1e6)


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedPath(PathFacts):
    """A path to simulate: its facts, fitted or given, and the settings that only a user can add.

    The settings also hold for each of its ties.
    """

    fitted: bool = False
    spelled: str = ""  # As it was typed
    trace_file: str = ""  # The Mahimahi file that it was read from
    queue_pipes: float | None = None  # If it is given, the queue follows the rate and the RTT.
    wander: str = "geo"  # The named path whose kind of noise `rtt_spread_ms` gives
    rate_spread: float = 0.0
    start_mbps: float | None = None  # A link that grants more as it is pushed begins here, and climbs to `mbps`.
    doubling_s: float | None = None  # The least time in which its grant doubles
    policer_mbps: float | None = None
    policer_kb: float | None = None
    receive_buffer_mb: float | None = None
    first_receive_window_kb: float | None = None

    @property
    def policer_bytes(self) -> float | None:
        if self.policer_mbps:
            return 1e3 * (self.policer_kb or max(LEAST_BUCKET_KB, self.policer_mbps * (self.rtt_ms or 0) / 8))
        return super().policer_bytes


def to_simulate(path: PathFacts) -> SimulatedPath:
    """Make a fit's result into a path to simulate. A path that is one already stays as it is."""
    return path if isinstance(path, SimulatedPath) else SimulatedPath(**vars(path), fitted=True)


def unknown_path(why: str, rtt_ms: float | None = None) -> PathFacts:
    return PathFacts(None, rtt_ms, kind="unknown", reason=why, why_unknown=why)
