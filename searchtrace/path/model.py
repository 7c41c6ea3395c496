"""A path: its rate over time, delay, queue and loss. Fitted to a flow, or made by hand."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, InitVar, dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import UnfitError, UsageError
from searchtrace.model.trace import PathKind
from searchtrace.path.mahimahi import read_trace, trace_text
from searchtrace.path.wander import WANDERS

if TYPE_CHECKING:
    import pandas as pd

LossKind = Literal["overflow", "early", "policer", "random", "none", "unknown"]
# Wide enough for any link, and narrow enough to catch a value in the wrong unit
RANGES = {
    "mbps": (0.001, 1e7, "the payload rate in Mb/s"),
    "rtt_ms": (0.001, 1e6, "the RTT in milliseconds"),
    "queue_bytes": (1, 1e12, "the queue's size in bytes"),
    "queue_kb": (0.001, 1e9, "the queue's size in kB"),
    "queue_pipes": (0.001, 1e4, "the queue's size in multiples of the rate times the RTT"),
    "rtt_spread_ms": (0, 1e6, "the standard deviation of the delay in milliseconds"),
    "rate_spread": (0, 1, "the standard deviation of the rate as a share of it"),
    "start_mbps": (0.001, 1e7, "the rate in Mb/s that the link grants at first"),
    "doubling_s": (0.0001, 1e4, "the least time in seconds in which the link's rate doubles"),
    "policer_mbps": (0.001, 1e7, "the rate of the policer's tokens in Mb/s"),
    "policer_kb": (1.5, 1e9, "the size of the policer's bucket in kB"),
    "receive_buffer_mb": (0.01, 1e5, "the client's receive buffer in MB"),
    "random_loss": (0, 0.5, "the share of segments lost at random"),
    "rivals": (1, limits.RIVALS, "the number of rival flows"),
    "rival_lead_s": (0, limits.RIVAL_LEAD_S, "the seconds by which the rivals began sooner"),
}
OPTIONAL = {"queue_bytes", "queue_kb", "queue_pipes", "policer_mbps", "policer_kb", "receive_buffer_mb"}
OPTIONAL |= {"start_mbps", "doubling_s"}
CHOICES = {
    "rival": ((None, "cubic", "reno", "bbr"), "cubic, reno or bbr"),
    "aqm": ((None, "codel"), "codel, or leave it out for a drop-tail queue"),
    "ecn": ((False, True), "true or false"),
}
QUEUE_SIZES = ("queue_bytes", "queue_kb", "queue_pipes")
MOST_SPREAD_RTTS = 1 / 3  # With more, the delay would at times be under zero.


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
    path: "PathModel"


class _View:
    """An argument that is not stored but read off the path, as `dataclasses.replace` then does too."""

    def __init__(self, read: Callable[["PathModel"], Any]) -> None:
        self._read = read

    def __get__(self, path: "PathModel | None", _: type) -> Any:
        return path and self._read(path)


@dataclass(frozen=True, eq=False)
class PathModel:
    """A path with one bottleneck. Rates and sizes count payload. None means that the flow did not show it.

    Make one from `mbps`, `rtt_ms`, a queue and any other key of `--path`; or with `from_mahimahi`.
    `Flow.path` gives one that was fitted, and fills in the rest. `dataclasses.replace` changes either kind.
    Where the rate varies, `mbps` is its mean, or the rate that the link climbed to.
    """

    mbps: float | None
    rtt_ms: float | None
    queue_bytes: float | None = None
    _: KW_ONLY
    queue_kb: InitVar[Any] = _View(lambda path: path.queue_bytes and path.queue_bytes / 1e3)
    queue_pipes: float | None = None  # If it is given, the queue follows the rate and the RTT.
    aqm: InitVar[Any] = _View(lambda path: "codel" if path.has_codel else None)
    rate_spread: float = 0.0
    start_mbps: float | None = None  # A link that grants more as it is pushed begins here, and climbs to `mbps`.
    doubling_s: float | None = None  # The least time in which its grant doubles
    policer_mbps: float | None = None
    policer_kb: float | None = None
    receive_buffer_mb: float | None = None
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
    proven_mbps: float | None = field(default=None, repr=False)  # The highest rate that the flow surely got
    peak_queue_bytes: float | None = field(default=None, repr=False)  # The most that was seen queued
    # Not part of the public interface
    fitted: bool = field(default=False, repr=False)  # So its numbers need no check
    why_unknown: str = field(default="", repr=False)  # Where the fit found no rate
    rates: RateSeries | None = field(default=None, repr=False)
    policer: Policer | None = field(default=None, repr=False)
    noise: DelayNoise | None = field(default=None, repr=False)
    mbps_hint: float | None = field(default=None, repr=False)  # What bursts suggest, where they prove nothing
    climbed_from_mbps: float = field(default=0.0, repr=False)  # Where a queue first stood, if it then rose to `mbps`
    climb: Climb | None = field(default=None, repr=False)  # Of such a fitted link
    overflow_share: float = field(default=1.0, repr=False)  # Of what arrives at a queue of over queue_bytes
    burst_bytes: float = field(default=0.0, repr=False)  # That a shaper lets through at once, after a pause
    hidden_queue: bool = field(default=False, repr=False)  # Losses came with load, though no queue showed.
    mbps_floor: float = field(default=0.0, repr=False)  # What bursts prove, where nothing shows the rate
    carries_companions: bool = field(default=False, repr=False)  # It is all of the link, and not one flow's share.
    mark_bytes: float | None = field(default=None, repr=False)  # With ECN, it marks above this level instead.
    wander: str = field(default="geo", repr=False)  # The named path whose kind of noise `rtt_spread_ms` gives
    spelled: str = field(default="", repr=False)  # As it was typed
    trace_file: str = field(default="", compare=False, repr=False)  # The Mahimahi file that it was read from
    ties: tuple[Tie, ...] = field(default=(), repr=False)  # Paths that explain the losses about equally well
    original: InitVar[Any] = _View(lambda path: path)  # So that `replace` tells what it changed

    def __post_init__(self, queue_kb: float | None, aqm: str | None, original: "PathModel | None") -> None:
        if self.fitted and not original:
            return
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        values |= {"queue_kb": queue_kb, "aqm": aqm}
        given = {
            name: value
            for name, value in values.items()
            if (not original and name in ("mbps", "rtt_ms")) or value != getattr(original or PathModel, name)
        }
        self._check(given)
        self._follow(given, original)
        self._refuse_idle(given)

    def _check(self, given: dict[str, Any]) -> None:
        may_lack = RANGES if self.kind == "unknown" else [*OPTIONAL, *["mbps"] * bool(self.mbps_at_least)]
        for name, value in given.items():
            if name in CHOICES and value not in CHOICES[name][0]:
                raise UsageError(f"{name} is {value!r}. Give {CHOICES[name][1]}.")
            if name in RANGES and not (value is None and name in may_lack):
                least, most, what = RANGES[name]
                is_number = isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
                if not (is_number and least <= value <= most):
                    raise UsageError(f"{name} is {value!r}. Give {what}, from {least:g} to {most:g}.")
        if self.rivals % 1:
            raise UsageError(f"rivals is {self.rivals!r}. Give a whole number.")
        if len(sizes := [name for name in QUEUE_SIZES if given.get(name)]) > 1:
            raise UsageError(f"{' and '.join(sizes)} both give the queue's size. Keep one.")
        if self.queue_pipes and not (self.mbps and self.rtt_ms):
            raise UsageError("queue_pipes needs the rate and the RTT. Give mbps and rtt_ms, or use queue_kb.")
        if given.keys() & {"rtt_ms", "rtt_spread_ms"} and self.rtt_spread_ms > MOST_SPREAD_RTTS * (self.rtt_ms or 0):
            raise UsageError(f"rtt_spread_ms is {self.rtt_spread_ms:.3g}. Give at most a third of rtt_ms.")

    def _follow(self, given: dict[str, Any], original: "PathModel | None") -> None:
        """Bring what a simulation reads into line with what was given."""
        put = vars(self).update
        put(rivals=int(self.rivals), ecn=bool(self.ecn))
        if original and given and self.spelled == original.spelled:
            put(spelled="")
        if original and "mbps" in given and self.mbps:
            ratio, rates, policer = self.mbps / (original.mbps or self.mbps), self.rates, self.policer
            put(rates=rates._replace(mbps=ratio * rates.mbps) if rates and original.mbps else None, hidden_queue=False)
            put(policer=policer and policer._replace(link_mbps=max(policer.link_mbps, self.mbps)))
            put(climbed_from_mbps=ratio * self.climbed_from_mbps, kind=self.kind.replace("unknown", "steady"))
            if self.fitted and (self.mbps_at_least or 0) > self.mbps:
                put(mbps_at_least=None)
        if "queue_kb" in given:
            put(queue_bytes=given["queue_kb"] and 1e3 * given["queue_kb"])
        if given.keys() & {"queue_bytes", "queue_kb"} and not given.get("queue_pipes"):
            put(queue_pipes=None)
        if self.queue_pipes and self.mbps and self.rtt_ms and given.keys() & {"queue_pipes", "mbps", "rtt_ms"}:
            put(queue_bytes=self.queue_pipes * self.mbps * self.rtt_ms * 1e3 / 8)
        if "aqm" in given:
            put(loss_kind="early" if given["aqm"] else "none", overflow_share=1.0, mark_bytes=None)
        if original and self.fitted and self.queue_bytes != original.queue_bytes:
            kind = "none" if self.overflow_share < 1 else self.loss_kind
            put(queue_at_least_bytes=self.queue_bytes, overflow_share=1.0, loss_kind=kind)
        if "rtt_spread_ms" in given or ("rtt_ms" in given and not self.fitted):
            spread_ms, wander = self.rtt_spread_ms, WANDERS[self.wander]
            put(noise=DelayNoise(*wander.noise(self.rtt_ms or 0, spread_ms)) if spread_ms else None)
        if self.ties and given:
            shared = {name: value for name, value in given.items() if name not in ("kind", "loss_kind", "shared")}
            put(ties=tuple(tie._replace(path=replace(tie.path, **shared)) for tie in self.ties))

    def _refuse_idle(self, given: dict[str, Any]) -> None:
        has_rival = any(path.rival for path in (self, *(tie.path for tie in self.ties)))
        varies, is_policed = self.kind == "varying" and self.rates, self.policer or self.policer_mbps
        kinds = {"varying": self.rates or self.rate_spread, "policed": is_policed, "unknown": not self.mbps}
        losses = {"overflow": self.queue_bytes, "policer": is_policed, "random": self.random_loss}
        needs = {
            "rivals": (has_rival, "Name their kind too, as in rival=cubic"),
            "rival_lead_s": (has_rival, "Name the rival too, as in rival=cubic"),
            "shared": (has_rival, "Give a rival, as in rival=cubic"),
            "start_mbps": (self.doubling_s or self.climb, "Give doubling_s too"),
            "doubling_s": (self.start_mbps or self.climb, "Give start_mbps too"),
            "policer_kb": (self.policer_mbps, "Give policer_mbps too"),
            "rate_spread": (not varies, "This path's rate already follows a series"),
            "kind": (kinds.get(self.kind, True), "It describes a fit; give mbps, rate_spread or policer_mbps"),
            "loss_kind": (losses.get(self.loss_kind, True), "Give a queue, random_loss or policer_mbps"),
            "mbps_at_least": (not self.mbps, "It stands in for a rate that is unknown; give mbps alone"),
            "queue_at_least_bytes": (not self.queue_bytes, "It stands in for a queue that is unknown; give one"),
        }
        for name, (has_effect, remedy) in needs.items():
            if given.get(name) is not None and given[name] is not False and not has_effect:
                raise UsageError(f"{name}={given[name]} would have no effect. {remedy}.")

    @property
    def has_codel(self) -> bool:
        return self.loss_kind == "early" and self.overflow_share == 1  # Any other AQM was fitted as a share.

    @property
    def policer_bytes(self) -> float | None:
        """The size of the policer's bucket, if the path has one."""
        if self.policer_mbps:
            return 1e3 * (self.policer_kb or max(RANGES["policer_kb"][0], self.policer_mbps * (self.rtt_ms or 0) / 8))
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
        kind: PathKind = "varying" if np.ptp(rates.mbps) else "steady"
        trace_file = os.path.abspath(os.path.expanduser(file)) if isinstance(file, str | os.PathLike) else ""
        return cls(mbps, rtt_ms, queue_bytes, kind=kind, rates=rates, trace_file=trace_file)

    def to_mahimahi(self, file: str | os.PathLike[str]) -> None:
        """Write the rate over time as a Mahimahi trace. It holds neither the delay nor the queue."""
        from searchtrace.reading.inputs.overwriting import protecting
        from searchtrace.system.atomic import check_writable, replacing

        check_writable(output := os.fspath(file))
        with protecting([self.trace_file], [output]), replacing(output) as out:
            out.writelines(piece.encode() for piece in mahimahi_text(self))


def mahimahi_text(path: PathModel) -> Iterator[str]:
    rates = path.rate_series()
    if not len(rates.mbps):
        raise UnfitError(f"The path's rate is unknown, so there is no trace to write: {path.reason}.")
    return trace_text(np.append(rates.time_us, rates.end_us), rates.mbps)


def unknown_path(why: str, rtt_ms: float | None = None) -> PathModel:
    return PathModel(None, rtt_ms, kind="unknown", reason=why, why_unknown=why, fitted=True)
