"""A model of the path, from a flow's whole transfer.

`line.py` finds the rate and `losses.py` what drops. docs/accuracy.md says where the fit fails.
"""

from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.line import WAVE_RTTS, Line, fit_line, line_for_all
from searchtrace.path.losses import with_losses, with_marks
from searchtrace.path.model import PathFacts, unknown_path
from searchtrace.path.noise import delay_noise
from searchtrace.path.queue import LEAST_POINTS, of_transfer
from searchtrace.path.rate_bounds import floor_mbps, proven_mbps
from searchtrace.path.sends import Sends, sends_of, together
from searchtrace.path.shared_link import with_rivals


def fit_path(trace: Trace, with_noise: bool = True) -> PathFacts:
    """The RTTs choose the line, and the losses what drops. Only a simulation needs the noise."""
    return with_bounds(_fit(trace, with_noise))


def with_bounds(model: PathFacts, capacity_mbps: float | None = None) -> PathFacts:
    """The path with its lower bounds, which are the most that the flow showed, unless that is over the fitted value.

    A flow outruns the capacity while a bucket has tokens or a varying link is at its best. A queue that drops only a
    share of what arrives grows past the size at which its drops begin.
    """
    return changed(
        model,
        mbps_at_least=_unless_over(_unless_over(model.proven_mbps, model.mbps), capacity_mbps),
        queue_at_least_bytes=_unless_over(model.peak_queue_bytes, model.queue_bytes),
        ties=tuple(tie._replace(path=with_bounds(tie.path)) for tie in model.ties),
    )


def _unless_over(seen: float | None, fitted: float | None) -> float | None:
    return None if seen and fitted and seen > fitted else seen


def _fit(trace: Trace, with_noise: bool) -> PathFacts:
    if trace.has("coarse-clock"):  # It can put any number of bytes into no time, which proves nothing.
        return _unknown("the capture's clock is too coarse", None, trace)
    carried_mbps = proven_mbps(trace, trace.min_rtt_us) or None
    if len(points := of_transfer(trace)) < LEAST_POINTS:
        return changed(_unknown("the flow has too few ACKs", carried_mbps, trace), mbps_floor=floor_mbps(trace))
    line = fit_line(trace, points, carried_mbps)
    if line.model.mbps is None:
        line = line._replace(model=changed(line.model, mbps_floor=floor_mbps(trace)))
    others = [sends_of(each, trace.clock_origin_us) for each in trace.companions if each.end.acks]
    if others and (joint := line_for_all(line, together(others))):
        line = joint
    model = with_marks(_with_drops(line, trace, others), line, trace)
    if not model.shared:
        model = with_rivals(model, line, trace)
    if not with_noise or (model.shared and not model.carries_companions):  # The rivals' queue would pass for noise.
        return model
    noise = delay_noise(line.points, model, line.rtt, line.best_mbps, WAVE_RTTS * line.rtt.mean_us)
    return changed(model, noise=noise)


def _unknown(reason: str, carried_mbps: float | None, trace: Trace) -> PathFacts:
    is_lossless = trace.origin.shows_loss and not trace.loss
    return changed(unknown_path(reason), loss_kind="none" if is_lossless else "unknown", proven_mbps=carried_mbps)


def _with_drops(line: Line, trace: Trace, others: list[Sends]) -> PathFacts:
    model = line.model
    if not len(trace.transfer.drops):
        if not trace.origin.shows_loss:
            return changed(model, loss_kind="unknown", reason=f"{model.reason}; the table does not show losses")
        if not trace.loss:
            return changed(model, reason=f"{model.reason}; nothing was lost")
        reason = f"{model.reason}; no ACKs around the loss are known"
        return changed(model, loss_kind="unknown", hidden_queue=model.mbps is None, reason=reason)
    own = sends_of(trace, trace.clock_origin_us)
    # A policer's bucket is usually the client's, so its other flows drain it too.
    of_client = together([own, *others]) if others else own
    return with_losses(line, of_client if model.carries_companions else own, of_client)
