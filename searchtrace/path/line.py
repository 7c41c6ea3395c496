"""The bottleneck's rate, as the RTTs show it: steady, steady after a burst, varying, or not at all.

One rate holds if taking its queue out of the RTTs leaves clearly less spread than other rates do. The peak delivery
rate will not do, because bunched ACKs inflate it; nor will the minimum RTT, which on LTE is half of the unloaded one.
Otherwise the rate is what was delivered while a queue stood.

A penalised likelihood of the RTTs chooses no better than these tests (both are right on 90 of 95 flows that filled a
known link), and it has to fit a moving rate to every flow.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, median, previous
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.model.vectors import floats
from searchtrace.path.model import PathFacts, unknown_path
from searchtrace.path.queue import LEAST_POINTS, PROBE, QueueModel, before_loss
from searchtrace.path.sends import Sends
from searchtrace.path.series import delivered_mbps, one_rate, varying_rate
from searchtrace.path.unloaded import (
    CALM_RTTS,
    NOISE_SPREADS,
    Unloaded,
    at_rate,
    from_opening,
    standing_spans,
    within,
)

WAVE_RTTS = 3.5  # The usual period of a link's delay, by the Linux paper. Anything slower is taken for rate.
STEADY_WITHIN = 0.05  # Root mean square of the rate's departures from one figure
CARRIED_MORE = 1.1  # A flow that got this much more than a fitted rate refutes it.
HINT = 1.02  # A link without any limit leaves at least this much more spread.
LEAST_SEEN_SHARE = 0.05  # Of the ACKs. Less can be a receiver's hiccup.
LEAST_SEEN_RTTS = 2
LEAST_IDLE_SAMPLES = 4  # With fewer, one stall of the link would move their median.
FAR_ABOVE_IDLE = 1.5  # A few samples may all fall in the troughs of a link's wave of delay, but not so far down.
SPREAD_PER_DEVIATION = 1.48  # The standard deviation of normal noise, over its median absolute deviation


class Line(NamedTuple):
    """A path that drops nothing yet, and what each of the points found at its bottleneck."""

    model: PathFacts
    points: QueueModel
    rtt: Unloaded
    best_mbps: float  # The one rate that explains most, however little that is
    wait_us: Array
    queue_bytes: Array
    noise_us: float  # A shorter wait may be no queue at all.

    def waited_us(self, sent_us: Array) -> Array:
        """As measured, whoever's the queue was: the longer wait of the segments just before and after these times."""
        after = np.maximum.accumulate(self.points.sent_us).searchsorted(sent_us, "right")
        rtts_us = np.maximum(*(self.points.rtt_us.take(at, mode="clip") for at in (after - 1, after)))
        return np.asarray(rtts_us - self.rtt.mean_us)


def fit_line(trace: Trace, points: QueueModel, carried_mbps: float | None) -> Line:
    rate_mbps = points.best_rate_mbps()
    rtt = _or_between_flights(from_opening(points, rate_mbps), trace)
    spans_us = standing_spans(points.sent_us, points.rtt_us, rtt)
    could_carry = (carried_mbps or 0) <= CARRIED_MORE * rate_mbps
    if could_carry and _one_rate_explains(points, spans_us, rate_mbps, rtt):
        rtt = at_rate(trace, points, rate_mbps)
        model, wait_us, noise_us = _steady(points, rate_mbps, rtt), points.wait_us(rate_mbps), 0.0
        queue_bytes = wait_us * rate_mbps / 8
    else:
        model, noise_us = _as_seen(points, spans_us, rtt, carried_mbps or 0), rtt.margin_us
        wait_us, queue_bytes = _measured_queue(points, rtt)
        if model.kind == "varying":
            model = _shaped(points, spans_us, rtt, model) or model
        elif model.mbps is None:
            model = _from_slow_start(trace, points, spans_us, rtt, model, carried_mbps or 0)
    hint_mbps = rate_mbps if model.mbps is None and could_carry and _hints_at(points, rate_mbps) else None
    model = changed(
        model,
        proven_mbps=carried_mbps,
        mbps_hint=hint_mbps,
        rtt_spread_ms=rtt.spread_us / 1e3,
        peak_queue_bytes=float(queue_bytes.max()) or None,
    )
    return Line(model, points, rtt, rate_mbps, wait_us, queue_bytes, noise_us)


def _or_between_flights(rtt: Unloaded, trace: Trace) -> Unloaded:
    """Take the RTT of the segments that were sent with nothing in flight instead, if that is far less.

    They met no queue of the flow's own. A link that was slow as the flow began makes the first flights' RTT too long.
    """
    rows = trace.transfer.deliveries
    idle_us = rows["rtt_us"][rows["time_us"] - rows["rtt_us"] >= previous(rows["time_us"], 0)]
    if len(idle_us) < LEAST_IDLE_SAMPLES:
        return rtt
    idle = Unloaded(mean_us := median(idle_us), SPREAD_PER_DEVIATION * median(abs(idle_us - mean_us)))
    return idle if FAR_ABOVE_IDLE * mean_us < rtt.mean_us else rtt


def line_of_one_rate(points: QueueModel, known: PathFacts) -> Line | None:
    """If one explains these points. What the flow proved is taken from `known`."""
    if not _fits(points, rate_mbps := points.best_rate_mbps()):
        return None
    rest, wait_us = points.rest(rate_mbps), points.wait_us(rate_mbps)
    rtt, queue_bytes = Unloaded(max(points.least_rtt_us, rest.mean_us), rest.spread_us), wait_us * rate_mbps / 8
    model = changed(_steady(points, rate_mbps, rtt), proven_mbps=known.proven_mbps)
    model = changed(model, rtt_spread_ms=rtt.spread_us / 1e3, peak_queue_bytes=float(queue_bytes.max()) or None)
    return Line(model, points, rtt, rate_mbps, wait_us, queue_bytes, 0.0)


def _shaped(points: QueueModel, spans_us: Array, rtt: Unloaded, seen: PathFacts) -> PathFacts | None:
    """A token bucket that delays: a steady rate, but after a pause so many bytes pass without waiting."""
    waited_us, standing = points.rtt_us - rtt.mean_us, within(spans_us, points.time_us - rtt.mean_us)
    standing &= waited_us > rtt.margin_us

    def misfit_and_burst_us(mbps: float) -> tuple[float, float]:
        lack_us = points.wait_us(mbps)
        burst_us = median((lack_us - waited_us)[standing])
        return float((waited_us - np.maximum(lack_us - burst_us, 0)).std()), burst_us

    mbps = seen.mbps or 0.0
    for step in (CARRIED_MORE, 1.02, 1.004):
        mbps = min((mbps * step ** np.linspace(-1, 1, 9)).tolist(), key=misfit_and_burst_us)
    misfit_us, burst_us = misfit_and_burst_us(mbps)
    if burst_us < rtt.margin_us or misfit_us > PROBE * rtt.margin_us / NOISE_SPREADS:
        return None
    burst_bytes = burst_us * mbps / 8
    reason = f"a shaper with a {burst_bytes / 1e3:,.0f} kB burst explains the RTTs to within {misfit_us / 1e3:.2g} ms"
    rates = one_rate(points, spans_us, mbps, rtt)
    return changed(seen, mbps=mbps, kind="steady", rates=rates, burst_bytes=burst_bytes, reason=reason)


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


def _steady(points: QueueModel, rate_mbps: float, rtt: Unloaded) -> PathFacts:
    wait_us = points.wait_us(rate_mbps)
    without_noise = standing_spans(points.sent_us, rtt.mean_us + wait_us, Unloaded(rtt.mean_us, 0.0))
    rates = one_rate(points, without_noise, rate_mbps, rtt)
    reason = f"one rate explains the RTTs to within {points.rest(rate_mbps).spread_us / 1e3:.2g} ms"
    if not np.count_nonzero(rates.seen):
        reason += ", from the queue that bursts build; none stood for a whole RTT"
    return PathFacts(rate_mbps, rtt.mean_us / 1e3, rates=rates, reason=reason)


def _as_seen(points: QueueModel, spans_us: Array, rtt: Unloaded, carried_mbps: float) -> PathFacts:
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
        return PathFacts(mean_mbps, rtt_ms, rates=rates, reason=f"the flow got the same rate {stood}")
    reason = f"the flow mostly got {low:.3g} to {high:.3g} Mb/s {stood}"
    return PathFacts(mean_mbps, rtt_ms, kind="varying", rates=rates, reason=reason)


def _from_slow_start(
    trace: Trace, points: QueueModel, spans_us: Array, rtt: Unloaded, unknown: PathFacts, carried_mbps: float
) -> PathFacts:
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


def _measured_queue(points: QueueModel, rtt: Unloaded) -> tuple[Array, Array]:
    """The wait, and what was sent before each segment, and had not passed the bottleneck when that was sent."""
    passed = np.interp(points.sent_us + rtt.mean_us, np.maximum.accumulate(points.time_us), points.bits, left=0)
    wait_us = np.maximum(points.rtt_us - rtt.mean_us, 0)
    return wait_us, np.maximum(points.bits - passed, 0) / 8 * (wait_us > rtt.margin_us)


def line_for_all(own: Line, others: Sends) -> Line | None:
    """Fit the link to the sends of all the client's flows. Return None unless that explains the RTTs clearly better."""
    points = own.points
    before_bytes = np.append(0, others.total_bytes)[others.time_us.searchsorted(points.sent_us)]
    joint = QueueModel(floats(points.sent_us), floats(points.rtt_us), floats(points.bits + 8 * before_bytes))
    line = line_of_one_rate(joint, own.model)
    if line is None or PROBE * line.rtt.spread_us > points.rest(own.best_mbps).spread_us:
        return None
    reason = f"with the client's other flows, {line.model.reason}"
    return line._replace(model=changed(line.model, shared=True, carries_companions=True, reason=reason))
