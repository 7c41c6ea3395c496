"""A flow's RTT samples and their spectrum. No rule has a part in these."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.path.spectrum import Spectrum
from searchtrace.present.plots.canvas import Entries, heading, is_ours, legend, log_if_wide, panels, say, thinned
from searchtrace.present.plots.style import INK, measured_look
from searchtrace.present.text import counted, number

FIRST_SAMPLES = 32
FIRST_PACKETS = 150  # Four flights from a window of 10


def spectrum(found: Spectrum, target: Any = None) -> Axes:
    (ax,) = panels(target)
    ax.set(xlabel="Frequency (Hz)", ylabel="RTT amplitude (ms)")
    if not len(found.frequencies_hz):
        say(ax, f"Too short to tell: {found.reason}")
        return ax
    ax.plot(*thinned(found.frequencies_hz, found.amplitudes_ms, 4000), color=INK, linewidth=0.9)
    log_if_wide(ax, found.frequencies_hz, 10)
    ax.set_ylim(bottom=0)
    if found.frequency_hz and found.amplitude_ms:
        ax.plot(found.frequency_hz, found.amplitude_ms, "o", color=INK, markersize=4)
        heading(ax, f"{number(found.frequency_hz, 'Hz')}, a period of {number(found.period_rtts)} minimum RTTs")
    else:
        heading(ax, f"{'No oscillation' if found.status == 'none' else 'Too short to tell'}: {found.reason}")
    return ax


def first_rtts(analysis: Analysis, target: Any = None) -> Axes:
    """Bruhn's figure 3a."""
    (ax,), acks = panels(target), analysis.trace.acks[:FIRST_SAMPLES]
    since_ms = (acks["time_us"] - acks["time_us"][0]) / 1e3
    ax.plot(since_ms, acks["rtt_us"] / 1e3, "o", color=INK, ms=3, mfc="none", mew=0.7)
    ax.set(xlabel="Time since the first ACK (ms)", ylabel="RTT (ms)")
    heading(ax, f"The first {counted(len(acks), 'RTT sample')}")
    return ax


def _packet_rtts_ms(trace: Trace) -> Array:
    """For each of the first packets, the sample of the first ACK that covered it."""
    covered = np.maximum.accumulate(-(-trace.acks["acked_bytes"] // trace.mss_bytes))
    packets = np.arange(1, min(FIRST_PACKETS, covered[-1]) + 1)
    return np.asarray(trace.acks["rtt_us"][covered.searchsorted(packets)] / 1e3)


def rtts_by_packet(groups: Mapping[str, Sequence[Trace]], target: Any = None) -> Axes:
    """Bruhn's figure 3b: each group's mean and quartiles, over as many packets as all of its flows have."""
    (ax,) = panels(target)
    entries: Entries = []
    for at, (name, traces) in enumerate(groups.items()):
        each, look = list(map(_packet_rtts_ms, traces)), measured_look(at)
        packets = np.arange(1, min(map(len, each)) + 1)
        rtts_ms = np.array([own[: len(packets)] for own in each])
        if len(packets):
            ax.fill_between(packets, *np.quantile(rtts_ms, [0.25, 0.75], axis=0), color=look.colour, alpha=0.18, lw=0)
        style: dict[str, Any] = (
            look.line() | look.points(3.5, hollow=True) | {"linewidth": 0.9, "markevery": (4 * at % 25, 25)}
        )
        (line,) = ax.plot(packets, rtts_ms.mean(axis=0), **style)
        entries.append((line, f"{name} ({len(traces):,})"))
    ax.set(xlabel="Packet number", ylabel="Mean RTT (ms)", xlim=(0, None))
    if not any(trace.predicted for traces in groups.values() for trace in traces):
        heading(ax, "Measured")
        ax.set_ylabel("Mean RTT (ms)" if is_ours(ax) else "Measured mean RTT (ms)")
    legend(ax, entries, "Bands: quartiles over flows.")
    return ax


def mean_rtts(analyses: Sequence[Analysis], target: Any = None) -> Axes:
    return rtts_by_packet({"all flows": [analysis.trace for analysis in analyses]}, target)
