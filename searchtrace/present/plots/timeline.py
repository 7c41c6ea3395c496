"""One flow against time, with each rule's exit, the chokepoint and the first loss marked."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.present.plots import canvas, flow_series
from searchtrace.present.plots.canvas import Entries, panels, rug, say, thinned
from searchtrace.present.plots.exit_marks import (
    ShownExit,
    draw_exit,
    exits_panel,
    lines_across,
    marks_on_top,
    shown_exits,
    unmarked,
    when,
)
from searchtrace.present.plots.path import draw_rates
from searchtrace.present.plots.responses import curve, mark_responses, show_the_rest
from searchtrace.present.plots.rounds import mark_rounds
from searchtrace.present.plots.span import Span, TimeRange, around_us, reaching_predictions_us, slow_start_until_us
from searchtrace.present.plots.style import GREY, INK
from searchtrace.present.plots.view import drawn, follow, key_above, legend_of_drawn, show_span, within
from searchtrace.present.text import number
from searchtrace.rules.base import RuleRun
from searchtrace.rules.parameters import title
from searchtrace.rules.search3 import Search41
from searchtrace.rules.search_bins import BinnedRule

WHOSE_CURVES = "The curves are the recorded sender's. A predicted exit is simulated, and its bar is its range."
SAND, BROWN, SLATE = "#D2BC94", "#A67C2E", "#C3CCDA"  # No rule has these.


def _mark_events(axes: list[Axes], analysis: Analysis, exits: list[ShownExit], span: Span) -> Entries:
    """What happened to the recorded sender. An event outside the span is still named."""
    trace, entries = analysis.trace, Entries()

    def across(time_us: int, name: str, **look: Any) -> None:
        lines = [ax.axvline(time_us / 1e6, **look) for ax in axes]
        entries.append((lines[0], f"{name}: {when(time_us, span)}"))

    lines_across(axes, exits, span)
    full_us, full = analysis.time_us(analysis.path.chokepoint_index), "chokepoint"
    # A sender that left early fills the path late, and a predicted exit before that would seem early.
    if full_us is None and trace.end.reason == "sender-exit" and not any(shown.is_predicted for shown in exits):
        full_us, full = analysis.path.full_from_us(trace.end.time_us), "path full"
    if full_us is not None:
        across(full_us, full, color="#A8A8A8", linewidth=2.2, zorder=1)
    if trace.end.reason == "sender-exit":
        left_us = trace.sender.exit_us or trace.end.time_us
        across(left_us, "sender's exit", color=SLATE, linewidth=2.2, zorder=1)
    if trace.loss:
        across(trace.loss.time_us, "first loss", color="black", linewidth=1.1)
    if trace.end.reason == "ecn":
        across(trace.end.time_us, "first ECN mark", color="black", linewidth=1.1, linestyle=":")
    axes[-1].set_xlabel("Time (s)")
    return entries


def _note(exits: list[ShownExit], span: Span) -> str:
    return WHOSE_CURVES if any(shown.is_predicted and shown.is_in(span) for shown in exits) else ""


def _tests(analysis: Analysis, done: RuleRun) -> Array:
    """A row for each of SEARCH's tests: its time, the two windows and the signal."""
    tests = [
        (analysis.time_us(i), n["current_bytes"], n["expected_bytes"], n["signal"])
        for i, n in done.notes
        if "signal" in n
    ]
    return np.array(tests, float).reshape(-1, 4)


def _search_panels(
    axes: list[Axes], trace: Trace, tests: Array, rule: BinnedRule, why_not: str, wanted: TimeRange
) -> None:
    windows, signals = axes
    windows.set_ylabel("Delivered (MB)")
    signals.set_ylabel("Signal (%)")
    time_us, current, expected, signal = tests.T
    earlier = "sent an RTT before" if isinstance(rule, Search41) else "twice the earlier"
    dots: dict[str, Any] = {"marker": ".", "markersize": 2.5} if len(tests) < 30 else {}
    windows.plot(*curve(trace, time_us, current / 1e6), color=INK, linewidth=1.1, label="this window", **dots)
    windows.plot(
        *curve(trace, time_us, expected / 1e6), color=GREY, linewidth=1.1, linestyle="--", label=earlier, **dots
    )
    windows.set_ylim(0, 1.2 * max(current.max(), expected.max()) / 1e6 or 1)
    signals.plot(
        *curve(trace, time_us, 100 * signal), color=INK, linewidth=1.1, label=title(rule).replace("$", r"\$"), **dots
    )
    signals.axhline(100 * rule.thresh, color=GREY, linewidth=0.9, linestyle="--", label="threshold")
    if wanted.is_given:
        follow(windows)
        follow(signals, also=[100 * rule.thresh])
    signals.set_ylim(bottom=max(signals.get_ylim()[0], -100))
    if "look-back" in why_not:
        words, panel = "RTT too long\nfor more tests", signals.transAxes
        signals.text(0.99, 0.05, words, transform=panel, ha="right", fontsize=canvas.TINY_POINTS, bbox=canvas.CLEAR)
    key_above(windows)
    key_above(signals)


def _rtt_panel(ax: Axes, trace: Trace, span: Span, wanted: TimeRange) -> None:
    time_s, rtt_ms = flow_series.rtt_samples_ms(trace, span)
    ax.plot(
        time_s, rtt_ms, ".", color="#555555" if wanted.is_given else "#B0B0B0", markersize=4, mew=0, label="samples"
    )
    ax.plot(*flow_series.smoothed_rtt_ms(trace, span), color=INK, linewidth=0.8, label="smoothed")
    ax.set(ylim=(0, 1.2 * rtt_ms.max()), ylabel="RTT (ms)")
    if wanted.is_given:
        follow(ax)
    key_above(ax)


def _rate_curve(ax: Axes, analysis: Analysis, span: Span) -> tuple[Entries, float]:
    """The path's fitted rate, and how high the panel must be for it."""
    path, rates = analysis.path, analysis.path.model.rates
    if path.model.kind == "varying" and rates:
        later_us = path.unloaded_rtt_us or 0  # Goodput is timed by the ACKs, which come that much after the link.
        first, last = rates.row_at(np.array(span) - later_us)
        mbps = rates.mbps[first : last + 1]
        top_mbps = float(min(mbps.max(), 1.5 * np.quantile(mbps, 0.9)))  # One row can be a bunch of ACKs.
        return draw_rates(ax, path.model, later_us, (BROWN, BROWN), zorder=1.5), top_mbps
    if not path.capacity_mbps:
        return [], 0
    name = "given rate" if path.given else "policed rate" if path.model.kind == "policed" else "link rate"
    line = ax.axhline(path.capacity_mbps, color=BROWN, linewidth=1.1, zorder=1.5)
    return [(line, f"{name}: {number(path.capacity_mbps, 'Mb/s')}")], path.capacity_mbps


def _goodput_panel(ax: Axes, analysis: Analysis, exits: list[ShownExit], span: Span, wanted: TimeRange) -> Entries:
    """Where bunched ACKs put the goodput well over the link's rate, a mean is drawn over it."""
    goodput = flow_series.goodput_mbps(analysis, span)
    (line,) = ax.plot(*goodput, color=INK, linewidth=0.9, label="recorded sender")
    entries, rate_mbps = _rate_curve(ax, analysis, span)
    if flow_series.is_bunched(analysis, goodput):
        line.set(color="#C8C8C8", linewidth=0.6, label="at each ACK", zorder=1.2)
        mean = flow_series.mean_goodput_mbps(analysis, span)
        ax.plot(*mean, color=INK, linewidth=0.9, label=flow_series.MEAN_GOODPUT)
    top_mbps = np.nanmax(goodput[1], initial=rate_mbps)
    for shown in exits:
        if shown.goodput_mbps is not None and shown.is_in(span):
            draw_exit(ax, shown, shown.goodput_mbps)
            top_mbps = max(top_mbps, shown.goodput_mbps)
    ax.set(ylim=(0, 1.15 * top_mbps or 1), ylabel="Goodput (Mb/s)")
    if wanted.is_given:
        follow(ax, ax.lines)  # The link's rate may be far above, and would flatten the curve.
    key_above(ax)
    return drawn(entries) if analysis.path.model.kind == "varying" else entries


def _usual_until_us(analysis: Analysis, search: BinnedRule, tests: Array) -> int:
    """The figure is about SEARCH up to its exit or its last test, unless only other rules were asked for."""
    exits_us = [analysis.time_us(o.replay.exit_index) for o in analysis.outcomes if isinstance(o.rule, BinnedRule)]
    if not len(tests) or search not in analysis.rules:
        return slow_start_until_us(analysis)
    return around_us(analysis, max((at or int(tests[-1, 0]) for at in exits_us), default=int(tests[-1, 0])))


def flow(analysis: Analysis, search: BinnedRule, signal: RuleRun, target: Any, wanted: TimeRange) -> list[Axes]:
    """The FreeBSD poster's four panels. `signal` is a run of that SEARCH, with its notes.

    Where the record does not hold SEARCH's decision, the exits and the flight take the place of its two panels.
    """
    tests = _tests(analysis, signal)
    span = wanted.span(analysis, reaching_predictions_us(analysis, _usual_until_us(analysis, search, tests)))
    axes = first, second, rtts, goodputs = panels(target, 4, 4.9)
    show_span(axes, span)
    trace, exits = analysis.trace, shown_exits(analysis, span)
    is_predicted = any(shown.is_predicted and shown.name == title(search) for shown in exits)
    if span.holds(tests[:, 0]).any() and not is_predicted:
        goes_on = tests[-1, 0] > span.until_us
        in_span = tests[within(tests[:, 0], span)]
        _search_panels([first, second], trace, in_span, search, "" if goes_on else signal.why_not, wanted)
        entries, left_out, curves = marks_on_top(first, exits, span), unmarked(exits, span), axes
    else:
        key_above(first, exits_panel(first, exits, span))
        key_above(second, _flight_panel(second, trace, span, wanted))
        entries, left_out, curves = Entries(), [], axes[1:]
    _rtt_panel(rtts, trace, span, wanted)
    rates = _goodput_panel(goodputs, analysis, exits, span, wanted)
    entries += _mark_events(curves, analysis, exits, span) + mark_responses(axes, trace, span)
    entries += mark_rounds(curves, rtts, trace, span)
    show_the_rest(axes, trace, span)
    legend_of_drawn(goodputs, entries + rates, left_out, _note(exits, span))
    return axes


def _flight_panel(ax: Axes, trace: Trace, span: Span, wanted: TimeRange) -> Entries:
    simulated = trace.origin.kind == "simulation"  # Its window is known throughout.
    valid = (trace.acks if simulated else trace.valid)[within(trace.acks["time_us"], span)]
    window_mb = valid["cwnd_segments"].astype(float) * trace.mss_bytes / 1e6
    (window,) = ax.plot(*thinned(valid["time_us"] / 1e6, window_mb), color=SAND, linewidth=2.2, drawstyle="steps-pre")
    (flight,) = ax.plot(*flow_series.flight_mb(trace, span), color=INK, linewidth=0.8, drawstyle="steps-pre")
    ax.set_ylabel("In flight (MB)")
    follow(ax, also=() if wanted.is_given else [0])
    return drawn([(flight, "unacknowledged"), (window, "window" if simulated else "slow-start window")])


def flight(analysis: Analysis, target: Any, wanted: TimeRange) -> Axes:
    """Bytes in flight, with the window and the retransmissions."""
    trace = analysis.trace
    span = wanted.span(analysis, reaching_predictions_us(analysis, slow_start_until_us(analysis)))
    (ax,), width_us = panels(target), span.until_us - span.from_us
    show_span([ax], span)
    entries = _flight_panel(ax, trace, span, wanted)
    if len(resent_us := trace.transfer.resent_us[span.holds(trace.transfer.resent_us)]):
        entries.append((rug(ax, resent_us, width_us, 0.03, "black"), "retransmission"))
    exits = shown_exits(analysis, span)
    entries += marks_on_top(ax, exits, span) + _mark_events([ax], analysis, exits, span)
    entries += mark_rounds([ax], ax, trace, span)
    show_the_rest([ax], trace, span)
    legend_of_drawn(ax, entries, unmarked(exits, span), _note(exits, span))
    return ax


def transfer(analysis: Analysis, target: Any, wanted: TimeRange) -> list[Axes]:
    """The Linux paper's figure 2: what the recorded sender did, past slow start too."""
    trace, acks = analysis.trace, analysis.trace.acks
    span = wanted.span(analysis, reaching_predictions_us(analysis, int(acks["time_us"][-1])))
    axes = flights, rtts, rates, resends = panels(target, 4, 4.9)
    show_span(axes, span)
    entries = _flight_panel(flights, trace, span, wanted)
    _rtt_panel(rtts, trace, span, wanted)
    width_us = min(span.until_us, int(acks["time_us"][-1])) - span.from_us
    step_us = max(2 * trace.min_rtt_us, width_us // 200)
    edges_us = span.from_us + np.arange(0, max(width_us, step_us) + 1, step_us)
    sent_bytes = np.interp(edges_us, acks["time_us"], acks["transmitted_bytes"], left=0)
    sent_mbps = 8 * np.diff(sent_bytes) / np.diff(edges_us)
    goodput_mbps = analysis.delivery.arrived_mbps(edges_us[:-1], edges_us[1:])
    rates.stairs(sent_mbps, edges_us / 1e6, baseline=None, color="#A0A0A0", linewidth=2, label="throughput")
    rates.stairs(goodput_mbps, edges_us / 1e6, baseline=None, color=INK, linewidth=0.8, label="goodput")
    rates.set_ylabel("Rate (Mb/s)")
    follow(rates, also=() if wanted.is_given else [0])
    key_above(rates)
    slots, counts = np.unique(
        trace.transfer.resent_us[span.holds(trace.transfer.resent_us)] // 10_000, return_counts=True
    )
    if len(slots):
        slots, counts = thinned(slots, counts)
        resends.vlines(np.maximum(slots / 100, span.from_us / 1e6), 0, counts, color=INK, linewidth=0.6)
        resends.plot(
            slots / 100, counts, ".", color=INK, markersize=4, mew=0
        )  # The line of the first loss hides a stem.
    else:
        say(resends, "none")
    resends.set(ylim=(0, None), ylabel="Resent in 10 ms")
    exits = shown_exits(analysis, span)
    entries += marks_on_top(flights, exits, span) + _mark_events(axes, analysis, exits, span)
    entries += mark_rounds(axes[:3], rtts, trace, span)
    show_the_rest(axes, trace, span)
    legend_of_drawn(resends, entries, unmarked(exits, span), _note(exits, span))
    return axes
