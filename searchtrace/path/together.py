"""The link that a flow shares with the same client's other flows, fitted to the sends of them all."""

import numpy as np

from searchtrace.model.changed import changed
from searchtrace.model.vectors import floats
from searchtrace.path.line import Line, line_of_one_rate
from searchtrace.path.queue import PROBE, QueueModel
from searchtrace.path.sends import Sends


def line_for_all(own: Line, others: Sends) -> Line | None:
    """If their sends explain the flow's RTTs clearly better than its own alone do."""
    points = own.points
    before_bytes = np.append(0, others.total_bytes)[others.time_us.searchsorted(points.sent_us)]
    joint = QueueModel(floats(points.sent_us), floats(points.rtt_us), floats(points.bits + 8 * before_bytes))
    line = line_of_one_rate(joint, own.model)
    if line is None or PROBE * line.rtt.spread_us > points.rest(own.best_mbps).spread_us:
        return None
    reason = f"with the client's other flows, {line.model.reason}"
    return line._replace(model=changed(line.model, shared=True, carries_companions=True, reason=reason))
