"""What a flow could get from a varying link, where that is more than it got when a queue first stood.

A climb is taken to answer the sender's demand, as it does under a satellite or cellular scheduler. Where the sender
outran the link, the flow shows how fast the link can climb. Elsewhere it shows the sender's growth, which is a bound.
One flow cannot show whether the link could have held its best rate: real GEO links fell back from it within seconds.
"""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.line import WAVE_RTTS
from searchtrace.path.model import Climb, PathFacts, RateSeries
from searchtrace.path.queue import QueueModel, of_transfer
from searchtrace.path.series import delivered_mbps
from searchtrace.path.unloaded import Unloaded

SEVERALFOLD = 4  # Flows on links that wander proved up to 2.2 times their first rate; on those that climb, over 7.
NEAR_THE_TOP = 1.25  # A rate within this factor of the highest ends the climb, as its steps vary by about as much.


def climbed(model: PathFacts, first_mbps: float, trace: Trace) -> PathFacts | None:
    """The path with the rate that it went on to hold, if it climbed severalfold from this one.

    The proven rate decides, because neither bunched ACKs nor a moment's rise under a long queue can raise it.
    """
    proven_mbps = model.proven_mbps or 0
    if proven_mbps < SEVERALFOLD * first_mbps:
        return None
    points, rtt = of_transfer(trace), Unloaded(1e3 * (model.rtt_ms or 0), 0.0)
    windows_us = (points.time_us - rtt.mean_us)[:, None] + [0, WAVE_RTTS * rtt.mean_us]
    wave_mbps = delivered_mbps(points, windows_us, rtt).ravel()
    held_mbps = max(proven_mbps, float(wave_mbps.max()))
    most_doubling_s = _fastest_doubling_s(windows_us[:, 0], np.maximum(wave_mbps, first_mbps), rtt.mean_us)
    climb = Climb(_outran(model.rate_series(), held_mbps, points, trace), most_doubling_s)
    reason = f"the rate climbed to {held_mbps:.3g} Mb/s; {stood_earlier(first_mbps)}; {model.reason}"
    return changed(model, mbps=held_mbps, climbed_from_mbps=first_mbps, climb=climb, reason=reason)


def _fastest_doubling_s(time_us: Array, mbps: Array, rtt_us: float) -> float:
    """Over two doublings, since one alone can be a wave of delay. A recovery from a dip is no climb."""
    time_us, best_mbps = np.maximum.accumulate(time_us), np.maximum.accumulate(mbps)
    levels_mbps = best_mbps[SEVERALFOLD * best_mbps <= best_mbps[-1]]
    left, reached = best_mbps.searchsorted(levels_mbps, "right") - 1, best_mbps.searchsorted(SEVERALFOLD * levels_mbps)
    fastest_us = (time_us[reached] - time_us[left]).min(initial=np.ptp(time_us)) / np.log2(SEVERALFOLD)
    return float(max(fastest_us, rtt_us)) / 1e6


def _outran(rates: RateSeries, top_mbps: float, points: QueueModel, trace: Trace) -> Array:
    """A sender outruns the link if a queue stands while its window doubles, or if a whole RTT of queue stays."""
    top = int((NEAR_THE_TOP * rates.mbps * rates.seen >= min(top_mbps, (rates.mbps * rates.seen).max())).argmax())
    time_us, rtt_us = rates.time_us[:top], trace.min_rtt_us
    moments_us = time_us[:, None] + WAVE_RTTS * rtt_us * np.linspace(-0.5, 0.5, 8)
    mean_rtt_us = np.interp(moments_us, np.maximum.accumulate(points.time_us) - rtt_us, points.rtt_us).mean(axis=1)
    outran: Array = rates.seen[:top] & ((time_us + rtt_us < trace.end.time_us) | (mean_rtt_us > 2 * rtt_us))
    return outran


def stood_earlier(first_mbps: float) -> str:
    return f"a queue stood earlier, at {first_mbps:.3g} Mb/s"


def mean_delivered_mbps(trace: Trace) -> float:
    """Over the whole transfer."""
    progress = trace.transfer.progress
    return float(8 * np.ptp(progress["acked_bytes"]) / max(np.ptp(progress["time_us"]), trace.min_rtt_us))
