"""A model of the path, from a flow's whole transfer. docs/accuracy.md gives the method and where it fails."""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.losses import Queue, explain_losses
from searchtrace.path.model import LossKind, PathModel, Policer, unknown_path
from searchtrace.path.noise import delay_noise
from searchtrace.path.points import LEAST_POINTS, before_loss, of_transfer
from searchtrace.path.policer import find_bucket
from searchtrace.path.proven import proven_mbps
from searchtrace.path.queue import QueueModel
from searchtrace.path.series import delivered_mbps, one_rate, varying_rate
from searchtrace.path.standing import standing_spans, within
from searchtrace.path.unloaded import CALM_RTTS, Unloaded, at_rate, from_opening

WAVE_RTTS = 3.5  # The usual period of a link's delay, by the Linux paper. Anything slower is taken for rate.
STEADY_WITHIN = 0.05  # Root mean square of the rate's departures from one figure
CARRIED_MORE = 1.1  # A flow that got this much more than a fitted rate refutes it.
HINT = 1.02  # A link without any limit leaves at least this much more spread.
LEAST_SEEN_SHARE = 0.05  # Of the ACKs. Less can be a receiver's hiccup.
LEAST_SEEN_RTTS = 2


def fit_path(trace: Trace, with_noise: bool = True) -> PathModel:
    """Only a simulation needs the noise."""
    if trace.has("coarse-clock"):  # It can put any number of bytes into no time, which proves nothing.
        return _unknown("the capture's clock is too coarse", None, trace)
    carried_mbps = proven_mbps(trace, trace.min_rtt_us) or None
    if len(points := of_transfer(trace)) < LEAST_POINTS:
        return _unknown("the flow has too few ACKs", carried_mbps, trace)
    rate_mbps = points.best_rate_mbps()
    rtt = from_opening(points, rate_mbps)
    spans_us = standing_spans(points.sent_us, points.rtt_us, rtt)
    if _one_rate_explains(points, spans_us, rate_mbps, rtt) and (carried_mbps or 0) <= CARRIED_MORE * rate_mbps:
        rtt = at_rate(trace, points, rate_mbps)
        model, queue = _steady(points, rate_mbps, rtt)
    else:
        model, queue = _as_seen(points, spans_us, rtt, carried_mbps or 0), _measured_queue(points, rtt)
        model = (
            _from_slow_start(trace, points, spans_us, rtt, model, carried_mbps or 0) if model.mbps is None else model
        )
    model = changed(model, mbps_at_least=carried_mbps, rtt_spread_ms=rtt.spread_us / 1e3)
    if model.mbps is None and _hints_at(points, rate_mbps) and (carried_mbps or 0) <= CARRIED_MORE * rate_mbps:
        model = changed(model, mbps_hint=rate_mbps)
    model = _with_losses(model, trace, points, queue, rtt)
    if not with_noise:
        return model
    return changed(model, noise=delay_noise(points, model, rtt, rate_mbps, WAVE_RTTS * rtt.mean_us))


def _unknown(reason: str, carried_mbps: float | None, trace: Trace) -> PathModel:
    loss_kind: LossKind = "unknown" if trace.loss else "none"
    return changed(unknown_path(reason), loss_kind=loss_kind, mbps_at_least=carried_mbps)


def _fits(points: QueueModel, rate_mbps: float) -> bool:
    """No other rate does nearly as well, and what is left could be the RTT of an empty path."""
    rest = points.rest(rate_mbps)
    return points.is_sharp(rate_mbps) and rest.mean_us >= max(0.9 * points.least_rtt_us, 2 * rest.spread_us)


def _hints_at(points: QueueModel, rate_mbps: float) -> bool:
    """This rate explains the RTTs somewhat better than a link with no queue at all."""
    return bool(HINT * points.rest(rate_mbps).spread_us < points.rtt_us.std())


def _one_rate_explains(points: QueueModel, spans_us: Array, rate_mbps: float, rtt: Unloaded) -> bool:
    if not _fits(points, rate_mbps):
        return False
    if not len(spans_us):
        return True
    rest_us = points.rtt_us - points.wait_us(rate_mbps)
    # Under a standing queue, what the fit leaves rises or falls by the share by which the rate is off.
    passed_us = points.time_us - rtt.mean_us
    inside = within(spans_us, passed_us)
    span = spans_us[:, 0].searchsorted(passed_us[inside], "right") - 1
    step = (passed_us[inside] - spans_us[span, 0]) // (WAVE_RTTS * rtt.mean_us)
    whole = spans_us[span, 0] + (step + 1) * WAVE_RTTS * rtt.mean_us <= spans_us[span, 1]
    keys, cell = np.unique((span * 2**31 + step)[whole], return_inverse=True)
    if not (neighbours := np.diff(keys) == 1).any():
        return True
    means_us = np.bincount(cell, rest_us[inside][whole]) / np.bincount(cell)
    departures = np.diff(means_us)[neighbours] / (WAVE_RTTS * rtt.mean_us)
    return bool(np.sqrt((departures**2).mean()) <= max(STEADY_WITHIN, rtt.spread_us / rtt.mean_us / WAVE_RTTS))


def _steady(points: QueueModel, rate_mbps: float, rtt: Unloaded) -> tuple[PathModel, Queue]:
    wait_us = points.wait_us(rate_mbps)
    without_noise = standing_spans(points.sent_us, rtt.mean_us + wait_us, Unloaded(rtt.mean_us, 0.0))
    rates = one_rate(points, without_noise, rate_mbps, rtt)
    reason = f"one rate explains the RTTs to within {points.rest(rate_mbps).spread_us / 1e3:.2g} ms"
    if not np.count_nonzero(rates.seen):
        reason += ", from the queue that bursts build; none stood for a whole RTT"
    model = PathModel(rate_mbps, rtt.mean_us / 1e3, fitted=True, rates=rates, reason=reason)
    return model, Queue(wait_us * rate_mbps / 8, wait_us, 0, 0)


def _as_seen(points: QueueModel, spans_us: Array, rtt: Unloaded, carried_mbps: float) -> PathModel:
    """From what was delivered while a queue stood."""
    rtt_ms, seen_us = rtt.mean_us / 1e3, np.diff(spans_us).sum()
    passed_us = points.time_us - rtt.mean_us
    if seen_us < LEAST_SEEN_RTTS * rtt.mean_us or within(spans_us, passed_us).mean() < LEAST_SEEN_SHARE:
        return unknown_path("no queue stood for long enough, and no one rate explains the RTTs", rtt_ms)
    mean_mbps = float(np.average(delivered_mbps(points, spans_us, rtt), weights=np.diff(spans_us)))
    if 2 * mean_mbps < np.ptp(points.bits) / np.ptp(passed_us):
        return unknown_path("a queue stood only while delivery stalled", rtt_ms)
    rates = varying_rate(points, spans_us, rtt)
    low, high = np.sort(rates.mbps[rates.seen])[(np.array([0.1, 0.9]) * np.count_nonzero(rates.seen)).astype(int)]
    stood = f"while a queue stood, for {seen_us / 1e6:.3g} of {rates.durations_us.sum() / 1e6:.3g} s"
    if (
        seen_us >= CALM_RTTS * rtt.mean_us
        and max(high, carried_mbps) <= CARRIED_MORE * mean_mbps <= CARRIED_MORE**2 * low
    ):
        rates = one_rate(points, spans_us, mean_mbps, rtt)
        return PathModel(mean_mbps, rtt_ms, fitted=True, rates=rates, reason=f"the flow got the same rate {stood}")
    reason = f"the flow mostly got {low:.3g} to {high:.3g} Mb/s {stood}"
    return PathModel(mean_mbps, rtt_ms, fitted=True, kind="varying", rates=rates, reason=reason)


def _from_slow_start(
    trace: Trace, points: QueueModel, spans_us: Array, rtt: Unloaded, unknown: PathModel, carried_mbps: float
) -> PathModel:
    """Later noise can drown what the bursts of slow start showed."""
    early = before_loss(trace)
    if len(early) < LEAST_POINTS or not _fits(early, rate_mbps := early.best_rate_mbps()):
        return unknown
    if carried_mbps > CARRIED_MORE * rate_mbps:
        return unknown
    reason = (
        f"one rate explains the RTTs before the first loss to within {early.rest(rate_mbps).spread_us / 1e3:.2g} ms"
    )
    return changed(
        unknown, mbps=rate_mbps, kind="steady", rates=one_rate(points, spans_us, rate_mbps, rtt), reason=reason
    )


def _measured_queue(points: QueueModel, rtt: Unloaded) -> Queue:
    """What was sent before each segment, and had not passed the bottleneck when that was sent."""
    passed = np.interp(points.sent_us + rtt.mean_us, np.maximum.accumulate(points.time_us), points.bits, left=0)
    wait_us = np.maximum(points.rtt_us - rtt.mean_us, 0)
    size_bytes = np.maximum(points.bits - passed, 0) / 8 * (wait_us > rtt.margin_us)
    top = size_bytes.argmax()
    return Queue(size_bytes, wait_us, float(size_bytes[top] * rtt.margin_us / max(wait_us[top], 1)), rtt.margin_us)


def _with_losses(model: PathModel, trace: Trace, points: QueueModel, queue: Queue, rtt: Unloaded) -> PathModel:
    model = changed(model, queue_at_least_bytes=float(queue.size_bytes.max()) or None)
    drops = trace.transfer.drops
    if bucket := find_bucket(points, drops, rtt):
        spans_us = np.array([[drops["sent_us"][0], drops["sent_us"][-1]]], float)
        link_mbps = max(model.mbps or 0, model.mbps_at_least or 0, bucket.token_mbps)
        rates = one_rate(points, spans_us, bucket.token_mbps, rtt)
        rates.mbps[rates.time_us < spans_us[0, 0]] = link_mbps  # Until the bucket is first empty
        return changed(
            model,
            mbps=bucket.token_mbps,
            kind="policed",
            loss_kind="policer",
            rates=rates,
            policer=Policer(bucket.size_bytes, link_mbps),
            reason=f"{drops['segments'].sum():,} segments were lost with no queue, whenever the flow was "
            f"{bucket.size_bytes / 1e3:,.0f} kB ahead of this rate",
        )
    if trace.loss and not len(drops):
        return changed(model, loss_kind="unknown", reason=f"{model.reason}; no ACKs around the loss are known")
    losses = explain_losses(points, queue, drops, trace.mss_bytes)
    return changed(
        model,
        queue_bytes=losses.queue_bytes,
        overflow_share=losses.overflow_share,
        random_loss=losses.random_share,
        loss_kind=losses.kind,
        reason=f"{model.reason}; {losses.reason}",
    )
