"""The link that a client's connections share, fitted to the ACKs of them all as if they were one flow's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model.arrays import Array, median
from searchtrace.model.changed import changed
from searchtrace.model.deliveries import thin_sends
from searchtrace.model.progress import PROGRESS_ROW
from searchtrace.model.trace import SlowStartEnd, Trace, Transfer
from searchtrace.path.estimate import PathEstimate
from searchtrace.path.fit import fit_path
from searchtrace.path.model import PathFacts
from searchtrace.path.sends import sends_of, together

# Connections over one link meet the same RTT at the same time, to within its noise, which is well under this factor.
# Hosts behind one address, such as a proxy's, may be on different paths.
ALIKE_RTTS = 1.5
LOCAL_NOISE_US = 5000  # Between hosts that are close together, the RTT is mostly this.
LEAST_SHARE = 0.1  # Of a flow's bytes. Companions with less in all change its share by less than a fit's own error.


def client_link(trace: Trace, others: Sequence[Trace]) -> PathFacts:
    """Fit the link to all these flows, which must have ACKs. Its times are on the first one's clock."""
    whole = _as_one_flow(trace, others)
    link = fit_path(whole)
    return changed(link, rtt_ms=link.rtt_ms or whole.min_rtt_us / 1e3, carries_companions=True)


def with_companions(estimate: PathEstimate, trace: Trace) -> PathEstimate:
    """Return the estimate with the client's whole link, where it has only the flow's share of one."""
    others = [each for each in trace.companions if each.end.acks]
    if estimate.model.carries_companions or estimate.stated or not all(shares_link(trace, each) for each in others):
        return estimate
    if sum(each.transfer.payload_bytes for each in others) <= LEAST_SHARE * trace.transfer.payload_bytes:
        return estimate
    return changed(estimate, model=client_link(trace, others))


def shares_link(trace: Trace, other: Trace) -> bool:
    """Tell whether two flows had like RTTs, at their least or else at the same times."""
    if _are_alike((other.min_rtt_us + LOCAL_NOISE_US) / (trace.min_rtt_us + LOCAL_NOISE_US)):
        return True
    ours, theirs = trace.transfer.deliveries, other.transfer.deliveries
    if not len(ours) or not len(theirs):
        return False
    at_us = theirs["time_us"] + other.clock_origin_us - trace.clock_origin_us
    return _are_alike(median(theirs["rtt_us"] / np.interp(at_us, ours["time_us"], ours["rtt_us"])))


def _are_alike(ratio: float) -> bool:
    return 1 / ALIKE_RTTS <= ratio <= ALIKE_RTTS


def _as_one_flow(trace: Trace, others: Sequence[Trace]) -> Trace:
    """Return a flow with the deliveries, sends and losses of them all. It has no slow start of its own."""
    flows = [trace, *others]
    later_us = [flow.clock_origin_us - trace.clock_origin_us for flow in flows]
    deliveries = [flow.transfer.deliveries.copy() for flow in flows]
    for rows in deliveries:
        rows["delivered_bytes"] = np.diff(rows["delivered_bytes"], prepend=0)
    delivered = _in_order(deliveries, "time_us", later_us)
    delivered["delivered_bytes"] = delivered["delivered_bytes"].cumsum()
    sends = together([sends_of(flow, trace.clock_origin_us) for flow in flows])
    transfer = Transfer(
        _progress([flow.transfer.progress for flow in flows], later_us),
        deliveries=delivered,
        drops=_in_order([flow.transfer.drops for flow in flows], "sent_us", later_us),
        sends=thin_sends(sends.time_us, sends.passed_bytes + sends.lost_bytes),
        early_rtt_us=min(flow.min_rtt_us for flow in flows),
    )
    timed = list(zip(flows, later_us, strict=True))
    return replace(
        trace,
        transfer=transfer,
        acks=trace.acks[:1],
        end=SlowStartEnd(acks=1),
        bulk_start_us=min(flow.bulk_start_us + us for flow, us in timed),
        loss=next((flow.loss for flow in flows if flow.loss), None),
        first_ecn_us=min((flow.first_ecn_us + us for flow, us in timed if flow.first_ecn_us is not None), default=None),
        companions=(),
    )


def _in_order(tables: Sequence[Array], time: str, later_us: Sequence[int]) -> Array:
    """Join the flows' tables on one clock, in order of the column `time`."""
    rows = np.concatenate(tables)
    rows[time] += np.repeat(later_us, [len(table) for table in tables])
    return np.asarray(rows[rows[time].argsort(kind="stable")])


def _progress(tables: Sequence[Array], later_us: Sequence[int]) -> Array:
    """Between a flow's rows, count the least that it had acknowledged and the most that it had sent.

    A rate that the sum proves was then surely reached.
    """
    time_us = _in_order(tables, "time_us", later_us)["time_us"]
    total = np.zeros(len(time_us), PROGRESS_ROW)
    total["time_us"] = time_us
    for rows, shift_us in zip(tables, later_us, strict=True):
        if len(rows):
            own_us = rows["time_us"] + shift_us
            total["acked_bytes"] += np.append(0, rows["acked_bytes"])[own_us.searchsorted(time_us, "right")]
            total["sent_bytes"] += rows["sent_bytes"].take(own_us.searchsorted(time_us), mode="clip")
    return total
