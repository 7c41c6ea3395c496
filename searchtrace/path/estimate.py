"""A path's model as one flow met it: the pipe at each moment, and when slow start filled it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from searchtrace.model.arrays import Array, first_true, run_starts
from searchtrace.model.changed import changed
from searchtrace.model.notices import Notice
from searchtrace.model.trace import PATH_KINDS, StatedPath, Trace
from searchtrace.path.climb import climbed, mean_delivered_mbps
from searchtrace.path.fit import fit_path, with_bounds
from searchtrace.path.model import PathFacts, RateSeries, unknown_path

CLEARLY_MORE = 1.25
SETTLING_RTTS = 2  # In the first, the queue is still forming and the link may idle, so one alone reads low.
UNFITTED = changed(unknown_path("the flow cannot be replayed"), loss_kind="unknown")


@dataclass(frozen=True)
class PathEstimate:
    model: PathFacts = UNFITTED
    chokepoint_index: int | None = None  # Into the Trace's ACKs
    capacity_mbps: float | None = None  # On a varying path, the rate when it was first full, or that it climbed to
    given: bool = False
    stated: bool = False  # It was read from an exported log, and not fitted.

    @property
    def source(self) -> Literal["estimated", "varying", "policed", "given"] | None:
        if self.given or self.model.kind == "unknown" or self.model.mbps is None:
            return "given" if self.given else None
        return "estimated" if self.model.kind == "steady" else self.model.kind

    @property
    def why_unknown(self) -> str:
        return self.model.why_unknown if self.model.mbps is None else ""

    @property
    def proven_mbps(self) -> float:
        return self.model.proven_mbps or 0.0

    @property
    def mean_rate_mbps(self) -> float | None:
        """The link's mean rate where it was seen. One rate is its own mean."""
        rates = self.model.rates
        if self.model.kind != "varying" or not rates:
            return self.model.mbps
        if self.stated:  # An exported log stops too soon to show it.
            return None
        if self.model.climbed_from_mbps:
            return float(np.average(rates.mbps[rates.seen], weights=rates.durations_us[rates.seen]))
        return self.model.mbps

    @property
    def unloaded_rtt_us(self) -> float | None:
        return self.model.rtt_ms and 1e3 * self.model.rtt_ms

    def rate_mbps_at(self, time_us: Array | float) -> Array:
        """What the flow could get: on a link that climbs, the rate that it went on to hold. NaN if unknown."""
        if self.model.climbed_from_mbps:
            return np.full(np.shape(time_us), self.model.mbps)
        return self.link_mbps_at(time_us)

    def link_mbps_at(self, time_us: Array | float) -> Array:
        rates = self.model.rates
        if self.model.kind == "varying" and rates:
            return np.asarray(rates.mbps[rates.row_at(time_us)])
        return np.full(np.shape(time_us), self.model.mbps or np.nan)

    def queue_stood_at(self, time_us: Array | float) -> Array:
        rates = self.model.rates
        return np.asarray(rates.seen[rates.row_at(time_us)]) if rates else np.zeros(np.shape(time_us), bool)

    def pipe_bytes_at(self, time_us: float) -> float | None:
        """The bandwidth-delay product. Where others fill part of it, the flow's own part is unknown."""
        if self.model.mbps is None or self.model.shared or not self.unloaded_rtt_us:
            return None
        return float(self.rate_mbps_at(time_us)) * self.unloaded_rtt_us / 8

    def full_from_us(self, time_us: int) -> int | None:
        """When a queue first stood from then on, past slow start too. On a link that climbs, at about its full rate."""
        if not (rates := self.model.rates):
            return None
        now = int(rates.row_at(time_us))
        later = first_true((rates.seen & (CLEARLY_MORE * rates.mbps >= self.rate_mbps_at(rates.time_us)))[now:])
        return None if later is None else max(time_us, int(rates.time_us[now + later]))


def estimate_path(trace: Trace, with_noise: bool = True) -> PathEstimate:
    if not trace.end.acks:
        return PathEstimate()
    if stated := trace.transfer.stated_path:
        return _with_chokepoint(PathEstimate(with_bounds(_as_stated(stated)), stated=True), trace)
    path = _with_chokepoint(PathEstimate(fit_path(trace, with_noise)), trace)
    if path.source != "varying":
        return path
    path = _with_varying_capacity(path, trace)
    return changed(path, model=with_bounds(path.model, path.capacity_mbps))


def with_capacity(path: PathEstimate, trace: Trace, rate_mbps: float) -> PathEstimate:
    """The unloaded RTT stays the flow's own: fitted to a rate that it never saw, it would take in the queue."""
    rtt_ms = path.model.rtt_ms or trace.min_rtt_us / 1e3
    model = changed(path.model, mbps=rate_mbps, rtt_ms=rtt_ms, kind="steady", rates=None, policer=None)
    model = with_bounds(changed(model, climbed_from_mbps=0.0, climb=None, shared=None))
    return _with_chokepoint(PathEstimate(model, given=True), trace)


def contradiction(path: PathEstimate, rate_mbps: float) -> Notice | None:
    """A warning if the flow's own estimate rules this capacity out."""
    model = path.model
    if path.proven_mbps > CLEARLY_MORE * rate_mbps:
        return Notice("capacity-contradicted", f"The flow got {path.proven_mbps:.3g} Mb/s.")
    if model.mbps and not 1 / CLEARLY_MORE <= rate_mbps / model.mbps <= CLEARLY_MORE:
        return Notice("capacity-contradicted", f"It shows a {model.kind} path of {model.mbps:.3g} Mb/s.")
    return None


def _with_chokepoint(path: PathEstimate, trace: Trace) -> PathEstimate:
    if path.model.mbps is None or not path.unloaded_rtt_us:
        return path
    if path.model.shared:
        return changed(path, capacity_mbps=path.model.mbps)
    acks = trace.valid
    time_us, in_flight = acks["time_us"], acks["sent_bytes"] - acks["acked_bytes"]
    if path.model.kind == "varying":  # Without a queue the rate is only an estimate.
        is_full = (in_flight >= path.rate_mbps_at(time_us) * path.unloaded_rtt_us / 8) & path.queue_stood_at(time_us)
    else:
        is_full = in_flight >= path.model.mbps * path.unloaded_rtt_us / 8
    return changed(path, chokepoint_index=first_true(is_full), capacity_mbps=path.model.mbps)


def _with_varying_capacity(path: PathEstimate, trace: Trace) -> PathEstimate:
    index, model = path.chokepoint_index, path.model
    full_us = path.full_from_us(trace.end.time_us) if index is None else trace.acks["time_us"][index]
    first_mbps = seen_mbps = model.mbps or 0.0
    if full_us is not None:
        moments_us = full_us + (path.unloaded_rtt_us or 0) * np.linspace(0, SETTLING_RTTS, 32)
        first_mbps = float(path.rate_mbps_at(moments_us).mean())
    if risen := climbed(model, first_mbps, trace):
        return _with_chokepoint(PathEstimate(risen), trace)
    # A queue stands most readily when the link is slow, so what it shows can be less than the flow's own average.
    mean_mbps = mean_delivered_mbps(trace)
    first_mbps, seen_mbps = (mean_mbps if mean_mbps > CLEARLY_MORE * each else each for each in (first_mbps, seen_mbps))
    return changed(path, model=changed(model, mbps=seen_mbps), capacity_mbps=first_mbps)


def path_to_state(trace: Trace) -> StatedPath:
    """For an exported log, whose ACKs stop too soon to show the path."""
    path, time_us = estimate_path(trace), trace.valid["time_us"]
    return StatedPath(
        PATH_KINDS.index(path.model.kind),
        0 if path.model.shared else path.capacity_mbps or 0,  # The log would take it for the flow's own.
        path.unloaded_rtt_us or 0,
        path.proven_mbps,
        time_us,
        np.nan_to_num(path.link_mbps_at(time_us)),
        path.queue_stood_at(time_us),
        path.model.climbed_from_mbps,
    )


def _as_stated(stated: StatedPath) -> PathFacts:
    rows = np.flatnonzero(run_starts(stated.rates_mbps) | run_starts(stated.queue_stood))
    rates = RateSeries(
        stated.time_us[rows], stated.rates_mbps[rows], stated.queue_stood[rows], stated.time_us[-1] + 1.0
    )
    known = stated.capacity_mbps > 0
    why_unknown = "" if known else "the capture behind this log did not show it"
    return PathFacts(
        stated.capacity_mbps or None,
        stated.unloaded_rtt_us / 1e3 or None,
        kind=PATH_KINDS[stated.kind] if known else "unknown",
        loss_kind="unknown",
        proven_mbps=stated.proven_mbps or None,
        climbed_from_mbps=stated.climbed_from_mbps,
        rates=rates if known else None,
        reason=why_unknown or "as the capture behind this log showed it",
        why_unknown=why_unknown,
    )
