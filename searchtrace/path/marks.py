"""The queue behind a flow's first ECN mark."""

import numpy as np

from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.network.stages import CODEL_INTERVAL_US, CODEL_TARGET_US
from searchtrace.path.line import Line
from searchtrace.path.model import PathFacts

CODEL_WITHIN = 0.2  # Of its interval


def with_marks(model: PathFacts, line: Line, trace: Trace) -> PathFacts:
    """CoDel marks once a queue has stood for its interval. Any other queue is taken to mark from that level on."""
    if trace.first_ecn_us is None:
        return model
    points = line.points
    at = min(int(np.maximum.accumulate(points.time_us).searchsorted(trace.first_ecn_us)), len(points) - 1)
    left_us = (points.sent_us + line.wait_us)[: at + 1]
    calm = line.wait_us[: at + 1] <= max(CODEL_TARGET_US, line.noise_us)
    if abs((left_us[at] - left_us[calm].max(initial=left_us[0])) / CODEL_INTERVAL_US - 1) < CODEL_WITHIN:
        return changed(model, ecn=True, mark_bytes=None, ties=(), reason=f"{model.reason}; it marks as CoDel does")
    if (mark_bytes := float(line.queue_bytes[at])) < trace.mss_bytes:
        return changed(model, reason=f"{model.reason}; no queue shows at the first ECN mark")
    reason = f"{model.reason}; it first marked with {mark_bytes / 1e3:,.0f} kB waiting"
    return changed(model, ecn=True, mark_bytes=mark_bytes, ties=(), reason=reason)
