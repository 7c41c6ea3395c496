"""A path: its rate over time, delay, queue and loss. Fitted to a flow, or made by hand."""

import math
import os
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import UnfitError, UsageError
from searchtrace.model.trace import PathKind
from searchtrace.path.mahimahi import read_trace, trace_text

if TYPE_CHECKING:
    import pandas as pd

LossKind = Literal["overflow", "early", "policer", "random", "none", "unknown"]
# Wide enough for any link, and narrow enough to catch a value in the wrong unit
RANGES = {
    "mbps": (0.001, 1e7, "the payload rate in Mb/s"),
    "rtt_ms": (0.001, 1e6, "the RTT in milliseconds"),
    "queue_bytes": (1, 1e12, "the queue's size in bytes"),
    "random_loss": (0, 0.5, "the share of segments lost at random"),
    "rivals": (1, limits.RIVALS, "the number of rival flows"),
    "rival_lead_s": (0, limits.RIVAL_LEAD_S, "the seconds by which the rivals began sooner"),
}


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


class Tie(NamedTuple):
    share: float  # Of the likelihood of them all
    path: "PathModel"


@dataclass(frozen=True, eq=False)
class PathModel:
    """A path with one bottleneck. Rates and sizes count payload. None means that the flow did not show it.

    Make one from `mbps`, `rtt_ms`, `queue_bytes` and, if you like, `random_loss`; or with `from_mahimahi`.
    `Flow.path` gives one that was fitted, and fills in the rest.
    """

    mbps: float | None
    rtt_ms: float | None
    queue_bytes: float | None = None
    _: KW_ONLY
    random_loss: float = 0.0
    kind: PathKind = "steady"
    loss_kind: LossKind = "none"
    mbps_at_least: float | None = None
    rtt_spread_ms: float = 0.0
    queue_at_least_bytes: float | None = None
    rival: Literal["cubic", "reno", "bbr"] | None = None  # Long flows on the same bottleneck, with the same RTT
    rivals: int = 1
    rival_lead_s: float = 5.0  # How long before ours they began
    ecn: bool = False  # The hosts use ECN, and the queue marks as CoDel would drop.
    shared: bool | None = None  # Other traffic was seen to share the bottleneck.
    reason: str = field(default="given", repr=False)
    # Not part of the public interface
    fitted: bool = field(default=False, repr=False)  # So its numbers need no check
    why_unknown: str = field(default="", repr=False)  # Where the fit found no rate
    rates: RateSeries | None = field(default=None, repr=False)
    policer: Policer | None = field(default=None, repr=False)
    noise: DelayNoise | None = field(default=None, repr=False)
    mbps_hint: float | None = field(default=None, repr=False)  # What bursts suggest, where they prove nothing
    climbed_from_mbps: float = field(default=0.0, repr=False)  # Where a queue first stood, if it then rose to `mbps`
    overflow_share: float = field(default=1.0, repr=False)  # Of what arrives at a queue of over queue_bytes
    burst_bytes: float = field(default=0.0, repr=False)  # That a shaper lets through at once, after a pause
    hidden_queue: bool = field(default=False, repr=False)  # Losses came with load, though no queue showed.
    mbps_floor: float = field(default=0.0, repr=False)  # What bursts prove, where nothing shows the rate
    carries_companions: bool = field(default=False, repr=False)  # It is all of the link, and not one flow's share.
    mark_bytes: float | None = field(default=None, repr=False)  # With ECN, it marks above this level instead.
    spelled: str = field(default="", repr=False)  # As it was typed
    ties: tuple[Tie, ...] = field(default=(), repr=False)  # Paths that explain the losses about equally well

    def __post_init__(self) -> None:
        if self.fitted:
            return
        may_lack = RANGES if self.kind == "unknown" else ["queue_bytes", *["mbps"] * bool(self.mbps_at_least)]
        for name, (least, most, what) in RANGES.items():
            value = getattr(self, name)
            is_number = isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
            if not (is_number and least <= value <= most) and not (value is None and name in may_lack):
                raise UsageError(f"{name} is {value!r}. Give {what}, from {least:g} to {most:g}.")
        if self.rival not in (None, "cubic", "reno", "bbr"):
            raise UsageError(f"rival is {self.rival!r}. Give cubic, reno or bbr.")
        if self.rivals % 1:
            raise UsageError(f"rivals is {self.rivals!r}. Give a whole number.")
        object.__setattr__(self, "rivals", int(self.rivals))

    @property
    def policer_bytes(self) -> float | None:
        """The size of the policer's bucket, if the path has one."""
        return self.policer.bucket_bytes if self.policer else None

    @property
    def series(self) -> "pd.DataFrame":
        """The rate over time: `time_s`, `rate_mbps` and `seen`. A row holds until the next."""
        import pandas as pd

        return pd.DataFrame(self.series_columns())

    def series_columns(self) -> dict[str, Array]:
        rates = self.rate_series()
        return {"time_s": np.round(rates.time_us) / 1e6, "rate_mbps": rates.mbps, "seen": rates.seen}

    def rate_series(self) -> RateSeries:
        """One row if the model has a single rate, and none if it has no rate."""
        count = int(self.mbps is not None)
        return self.rates or RateSeries(np.zeros(count), np.full(count, self.mbps, float), np.zeros(count, bool), 1e6)

    @classmethod
    def from_mahimahi(
        cls, file: str | os.PathLike[str], *, rtt_ms: float, queue_bytes: float | None = None
    ) -> "PathModel":
        """From a Mahimahi trace: a line for each chance to deliver one packet, with its time in milliseconds."""
        edges_us, each_mbps = read_trace(file)
        rates = RateSeries(edges_us[:-1], each_mbps, np.ones(len(each_mbps), bool), float(edges_us[-1]))
        mbps = float(np.average(rates.mbps, weights=rates.durations_us))
        return cls(mbps, rtt_ms, queue_bytes, kind="varying" if np.ptp(rates.mbps) else "steady", rates=rates)

    def to_mahimahi(self, file: str | os.PathLike[str]) -> None:
        """Write the rate over time as a Mahimahi trace. It holds neither the delay nor the queue."""
        from searchtrace.system.atomic import check_writable, replacing

        check_writable(os.fspath(file))
        with replacing(os.fspath(file)) as out:
            out.writelines(piece.encode() for piece in mahimahi_text(self))


def mahimahi_text(path: PathModel) -> Iterator[str]:
    rates = path.rate_series()
    if not len(rates.mbps):
        raise UnfitError(f"The path's rate is unknown, so there is no trace to write: {path.reason}.")
    return trace_text(np.append(rates.time_us, rates.end_us), rates.mbps)


def unknown_path(why: str, rtt_ms: float | None = None) -> PathModel:
    return PathModel(None, rtt_ms, kind="unknown", reason=why, why_unknown=why, fitted=True)
