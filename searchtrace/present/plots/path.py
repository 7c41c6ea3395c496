"""A fitted path, over the deliveries and RTT samples that it was fitted to."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from searchtrace.model.trace import Transfer
from searchtrace.path.estimate import PathEstimate
from searchtrace.path.model import PathFacts
from searchtrace.present.path_view import capacity_text
from searchtrace.present.plots.canvas import Entries, heading, legend, panels, rug
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.style import BLUE, INK, SKY
from searchtrace.present.plots.view import drawn, follow, show_span, thinned_in
from searchtrace.present.text import number

MOST_STEPS = 400
RAW = "#999999"


def draw_rates(
    ax: Axes, path: PathFacts, later_us: float = 0, colours: tuple[str, str] = (BLUE, SKY), zorder: float = 3
) -> Entries:
    """Solid where a queue stood, and dashed where the rate is an estimate."""
    rates, entries = path.rate_series(), Entries()
    edges_s = (np.append(rates.time_us, rates.end_us) + later_us) / 1e6
    for shown, label, look in (
        (rates.seen, "link rate, seen", {"color": colours[0]}),
        (~rates.seen, "link rate, estimated", {"color": colours[1], "linestyle": (0, (2, 1))}),
    ):
        if shown.any():
            mbps = np.where(shown, rates.mbps, np.nan)
            entries.append((ax.stairs(mbps, edges_s, baseline=None, lw=1.1, zorder=zorder, **look), label))
    return entries


def fitted_path(
    estimate: PathEstimate, transfer: Transfer, min_rtt_us: int, target: Any, span: Span | None
) -> list[Axes]:
    path = estimate.model
    axes = rates, rtts = panels(target, 2, 3.2)
    points, rtt_us = transfer.deliveries, 1e3 * path.rtt_ms if path.rtt_ms else min_rtt_us
    passed_us = np.maximum.accumulate(points["time_us"]) - rtt_us
    edges_us = np.linspace(0, max(passed_us[-1], 1), int(np.clip(passed_us[-1] // rtt_us, 1, MOST_STEPS)) + 1)
    mbps = 8 * np.diff(np.interp(edges_us, passed_us, points["delivered_bytes"], left=0)) / np.diff(edges_us)
    entries: Entries = [(rates.stairs(mbps, edges_us / 1e6, fill=True, color="#DDDDDD"), "delivered")]
    entries += draw_rates(rates, path)
    rates.set(ylim=(0, None), ylabel="Rate (Mb/s)")
    heading(rates, f"{path.kind.capitalize() if path.mbps else 'Capacity'}: {capacity_text(estimate)}")

    dot = 2 if len(points) > 2000 else 4
    (samples,) = rtts.plot(
        *thinned_in(span, passed_us / 1e6, points["rtt_us"] / 1e3), ".", color=RAW, markersize=dot, mew=0
    )
    entries.append((samples, "RTT sample"))
    if path.rtt_ms:
        entries.append((rtts.axhline(path.rtt_ms, color=INK, lw=0.8), f"unloaded RTT: {number(path.rtt_ms, 'ms')}"))
    if len(transfer.drops):
        width_us = span.until_us - span.from_us if span else edges_us[-1]
        entries.append((rug(rtts, transfer.drops["sent_us"], width_us, 0.04, INK), f"lost ({path.loss_kind})"))
    rtts.set(xlim=(0, edges_us[-1] / 1e6), ylim=(0, None), xlabel="Time at the bottleneck (s)", ylabel="RTT (ms)")
    if span:
        show_span(axes, span)
        follow(rates)
        follow(rtts)
    legend(rtts, drawn(entries))
    return axes
