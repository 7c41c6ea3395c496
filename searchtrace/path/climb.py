"""What a flow could get from a varying link, where that is more than it got when a queue first stood.

One flow cannot show whether a climb answered its demand or would have come anyway, nor whether the link could have held
its best rate: real GEO links fell back from it within seconds.
"""

import numpy as np

from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.line import WAVE_RTTS
from searchtrace.path.model import PathModel
from searchtrace.path.points import of_transfer
from searchtrace.path.series import delivered_mbps
from searchtrace.path.unloaded import Unloaded

SEVERALFOLD = 4  # Flows on links that wander proved up to 2.2 times their first rate; on those that climb, over 7.


def climbed(model: PathModel, first_mbps: float, trace: Trace) -> PathModel | None:
    """The path with the rate that it went on to hold, if it climbed severalfold from this one.

    The proven rate decides, because neither bunched ACKs nor a moment's rise under a long queue can raise it.
    """
    proven_mbps = model.proven_mbps or 0
    if proven_mbps < SEVERALFOLD * first_mbps:
        return None
    points, rtt = of_transfer(trace), Unloaded(1e3 * (model.rtt_ms or 0), 0.0)
    windows_us = (points.time_us - rtt.mean_us)[:, None] + [0, WAVE_RTTS * rtt.mean_us]
    held_mbps = max(proven_mbps, float(delivered_mbps(points, windows_us, rtt).max()))
    reason = f"the rate climbed to {held_mbps:.3g} Mb/s; {stood_earlier(first_mbps)}; {model.reason}"
    return changed(model, mbps=held_mbps, climbed_from_mbps=first_mbps, reason=reason)


def stood_earlier(first_mbps: float) -> str:
    return f"a queue stood earlier, at {first_mbps:.3g} Mb/s"


def mean_delivered_mbps(trace: Trace) -> float:
    """Over the whole transfer."""
    progress = trace.transfer.progress
    return float(8 * np.ptp(progress["acked_bytes"]) / max(np.ptp(progress["time_us"]), trace.min_rtt_us))
