"""The measured curves of a flow within a span, for a figure of that flow alone or of several."""

import numpy as np

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import CLEARLY_MORE
from searchtrace.path.line import WAVE_RTTS
from searchtrace.present.plots.canvas import thinned
from searchtrace.present.plots.responses import curve
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.view import within

MEAN_GOODPUT = f"mean of {WAVE_RTTS} RTTs"
Points = tuple[Array, Array]  # Seconds and values


def acks_in(trace: Trace, span: Span) -> Array:
    return trace.acks[within(trace.acks["time_us"], span)]


def flight_mb(trace: Trace, span: Span) -> Points:
    """Each point is the end of a step, which reaches back to the ACK before. Nothing is in flight during a pause."""
    acks, found = acks_in(trace, span), trace.transfer.pieces
    starts_us = found["start_us"][1:][found["start_us"][1:] > found["end_us"][:-1]]
    starts_us = starts_us[(starts_us > acks["time_us"][0]) & (starts_us < acks["time_us"][-1])]
    at = acks["time_us"].searchsorted(starts_us)
    unacknowledged_mb = (acks["sent_bytes"] - acks["acked_bytes"]) / 1e6
    return thinned(np.insert(acks["time_us"], at, starts_us) / 1e6, np.insert(unacknowledged_mb, at, 0))


def rtt_samples_ms(trace: Trace, span: Span) -> Points:
    acks = acks_in(trace, span)
    return thinned(acks["time_us"] / 1e6, acks["rtt_us"] / 1e3)


def smoothed_rtt_ms(trace: Trace, span: Span) -> Points:
    acks = acks_in(trace, span)
    return curve(trace, acks["time_us"], acks["srtt_us"] / 1e3)


def goodput_mbps(analysis: Analysis, span: Span) -> Points:
    """Over the RTT sample of each ACK."""
    acks = acks_in(analysis.trace, span)
    time_us = acks["time_us"]
    return curve(analysis.trace, time_us, analysis.delivery.arrived_mbps(time_us - acks["rtt_us"], time_us))


def is_bunched(analysis: Analysis, goodput: Points) -> bool:
    """Say whether bunched ACKs put the goodput well over the rate of a steady link."""
    path = analysis.path
    return path.model.kind == "steady" and bool(np.nanmax(goodput[1]) > CLEARLY_MORE * (path.capacity_mbps or 0))


def mean_goodput_mbps(analysis: Analysis, span: Span) -> Points:
    trace = analysis.trace
    time_us, half_us = (
        acks_in(trace, span)["time_us"],
        WAVE_RTTS * (analysis.path.unloaded_rtt_us or trace.min_rtt_us) / 2,
    )
    until_us = np.minimum(time_us + half_us, trace.acks["time_us"][-1])
    return curve(trace, time_us, analysis.delivery.arrived_mbps(time_us - half_us, until_us))
