"""One flow against time, with each rule's exit, the chokepoint and the first loss marked."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import CLEARLY_MORE
from searchtrace.path.line import WAVE_RTTS
from searchtrace.present.plots import canvas
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, legend, panels, rug, say, thinned
from searchtrace.present.plots.exit_marks import (
    ShownExit,
    draw_exit,
    exits_panel,
    lines_across,
    marks_on_top,
    shown_exits,
    when,
)
from searchtrace.present.plots.path import draw_rates
from searchtrace.present.plots.responses import curve, mark_responses
from searchtrace.present.plots.span import Span, TimeRange, around_us, reaching_predictions_us, slow_start_until_us
from searchtrace.present.plots.style import GREY, INK
from searchtrace.present.text import number
from searchtrace.rules.base import RuleRun
from searchtrace.rules.parameters import title
from searchtrace.rules.search3 import Search41
from searchtrace.rules.search_bins import BinnedRule

SHADED = {"loss": "after the loss", "ecn": "after ECN mark"}
SHADE = "#F0F0F0"
WHOSE_CURVES = "The curves are the recorded sender's. A predicted exit is simulated, and its bar is its range."
SAND, BROWN, SLATE = "#D2BC94", "#A67C2E", "#C3CCDA"  # No rule has these.


def _within(time_us: Array, span: Span) -> slice:
    """With one more on each side, so that a curve runs to the panel's edges."""
    first, stop = time_us.searchsorted(span.from_us), time_us.searchsorted(span.until_us, "right")
    return slice(max(int(first) - 1, 0), int(stop) + 1)


def _mark_events(axes: list[Axes], analysis: Analysis, exits: list[ShownExit], span: Span) -> Entries:
    """What happened to the recorded sender. An event outside the span is still named."""
    trace, entries = analysis.trace, Entries()

    def across(time_us: int, name: str, **look: Any) -> None:
        lines = [ax.axvline(time_us / 1e6, **look) for ax in axes]
        entries.append((lines[0], f"{name}: {when(time_us, span)}"))

    lines_across(axes, exits, span)
    full_us, full = analysis.time_us(analysis.path.chokepoint_index), "chokepoint"
    # A sender that left early fills the path late, and a predicted exit before that would seem early.
    if full_us is None and trace.end.reason == "sender-exit" and not _note(exits):
        full_us, full = analysis.path.full_from_us(trace.end.time_us), "path full"
    if full_us is not None:
        across(full_us, full, color="#A8A8A8", linewidth=2.2, zorder=1)
    if trace.end.reason == "sender-exit":
        left_us = trace.sender.exit_us or trace.end.time_us
        across(left_us, "sender's exit", color=SLATE, linewidth=2.2, zorder=1)
    if trace.loss:
        across(trace.loss.time_us, "first loss", color="black", linewidth=1.1)
    if trace.end.reason in SHADED and trace.end.time_us < span.until_us:
        shades = [ax.axvspan(trace.end.time_us / 1e6, span.until_us / 1e6, color=SHADE, lw=0, zorder=0) for ax in axes]
        entries.append((shades[0], SHADED[trace.end.reason]))
    axes[-1].set_xlabel("Time (s)")
    for ax in axes:
        ax.set_xlim(span.from_us / 1e6, span.until_us / 1e6)
    return entries


def _note(exits: list[ShownExit]) -> str:
    return WHOSE_CURVES if any(shown.is_predicted for shown in exits) else ""


def _key(ax: Axes, entries: Entries | None = None) -> None:
    """Names the curves of one panel, just above it."""
    style: dict[str, Any] = canvas.LEGEND_STYLE | {"handlelength": 1.6, "handletextpad": 0.4, "borderaxespad": 0.1}
    style |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
    ax.legend(*zip(*entries or (), strict=True), fontsize=SMALL_POINTS, **style)


def _tests(analysis: Analysis, done: RuleRun) -> Array:
    """A row for each of SEARCH's tests: its time, the two windows and the signal."""
    tests = [
        (analysis.time_us(i), n["current_bytes"], n["expected_bytes"], n["signal"])
        for i, n in done.notes
        if "signal" in n
    ]
    return np.array(tests, float).reshape(-1, 4)


def _search_panels(windows: Axes, signals: Axes, trace: Trace, tests: Array, rule: BinnedRule, why_not: str) -> None:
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
    signals.set_ylim(bottom=max(signals.get_ylim()[0], -100))
    if "look-back" in why_not:
        words, panel = "RTT too long\nfor more tests", signals.transAxes
        signals.text(0.99, 0.05, words, transform=panel, ha="right", fontsize=canvas.TINY_POINTS, bbox=canvas.CLEAR)
    _key(windows)
    _key(signals)


def _rtt_panel(ax: Axes, analysis: Analysis, span: Span) -> None:
    acks = analysis.trace.acks[_within(analysis.trace.acks["time_us"], span)]
    time_s = acks["time_us"] / 1e6
    ax.plot(*thinned(time_s, acks["rtt_us"] / 1e3), ".", color="#B0B0B0", markersize=4, mew=0, label="samples")
    ax.plot(*curve(analysis.trace, acks["time_us"], acks["srtt_us"] / 1e3), color=INK, linewidth=0.8, label="smoothed")
    ax.set(ylim=(0, 1.1 * acks["rtt_us"].max() / 1e3), ylabel="RTT (ms)")
    _key(ax)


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


def _goodput_panel(ax: Axes, analysis: Analysis, exits: list[ShownExit], span: Span) -> Entries:
    """Where bunched ACKs put the goodput well over the link's rate, a mean is drawn over it."""
    trace, delivery = analysis.trace, analysis.delivery
    acks = trace.acks[_within(trace.acks["time_us"], span)]
    time_us = acks["time_us"]
    goodput_mbps = delivery.arrived_mbps(time_us - acks["rtt_us"], time_us)
    (line,) = ax.plot(*curve(trace, time_us, goodput_mbps), color=INK, linewidth=0.9, label="recorded sender")
    entries, rate_mbps = _rate_curve(ax, analysis, span)
    if analysis.path.model.kind == "steady" and goodput_mbps.max() > CLEARLY_MORE * rate_mbps:
        half_us = WAVE_RTTS * (analysis.path.unloaded_rtt_us or trace.min_rtt_us) / 2
        mean_mbps = delivery.arrived_mbps(time_us - half_us, np.minimum(time_us + half_us, trace.acks["time_us"][-1]))
        line.set(color="#C8C8C8", linewidth=0.6, label="at each ACK", zorder=1.2)
        ax.plot(*curve(trace, time_us, mean_mbps), color=INK, linewidth=0.9, label=f"mean of {WAVE_RTTS} RTTs")
    top_mbps = goodput_mbps.max(initial=rate_mbps)
    for shown in exits:
        if shown.goodput_mbps is not None and shown.is_in(span):
            draw_exit(ax, shown, shown.goodput_mbps)
            top_mbps = max(top_mbps, shown.goodput_mbps)
    ax.set(ylim=(0, 1.15 * top_mbps or 1), ylabel="Goodput (Mb/s)")
    _key(ax)
    return entries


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
    exits = shown_exits(analysis, span)
    is_predicted = any(shown.is_predicted and shown.name == title(search) for shown in exits)
    if span.holds(tests[:, 0]).any() and not is_predicted:
        goes_on = tests[-1, 0] > span.until_us
        in_span = tests[_within(tests[:, 0], span)]
        _search_panels(first, second, analysis.trace, in_span, search, "" if goes_on else signal.why_not)
        entries, curves = marks_on_top(first, exits, span), axes
    else:
        _key(first, exits_panel(first, exits, span))
        _key(second, _flight_panel(second, analysis, span))
        entries, curves = Entries(), axes[1:]
    _rtt_panel(rtts, analysis, span)
    rates = _goodput_panel(goodputs, analysis, exits, span)
    entries += _mark_events(curves, analysis, exits, span) + mark_responses(axes, analysis.trace, span)
    first.set_xlim(goodputs.get_xlim())  # A caller's axes may share none.
    legend(goodputs, entries + rates, _note(exits))
    return axes


def _flight_panel(ax: Axes, analysis: Analysis, span: Span) -> Entries:
    trace = analysis.trace
    shown = _within(trace.acks["time_us"], span)
    simulated = trace.origin.kind == "simulation"  # Its window is known throughout.
    acks, valid = trace.acks[shown], (trace.acks if simulated else trace.valid)[shown]
    window_mb = valid["cwnd_segments"].astype(float) * trace.mss_bytes / 1e6
    flight_mb = (acks["sent_bytes"] - acks["acked_bytes"]) / 1e6
    # A step reaches back to the ACK before, but nothing is in flight during a pause.
    found = trace.transfer.pieces
    starts_us = found["start_us"][1:][found["start_us"][1:] > found["end_us"][:-1]]
    starts_us = starts_us[(starts_us > acks["time_us"][0]) & (starts_us < acks["time_us"][-1])]
    at = acks["time_us"].searchsorted(starts_us)
    time_s, flight_mb = np.insert(acks["time_us"], at, starts_us) / 1e6, np.insert(flight_mb, at, 0)
    (window,) = ax.plot(*thinned(valid["time_us"] / 1e6, window_mb), color=SAND, linewidth=2.2, drawstyle="steps-pre")
    (flight,) = ax.plot(*thinned(time_s, flight_mb), color=INK, linewidth=0.8, drawstyle="steps-pre")
    ax.set(ylim=(0, None), ylabel="In flight (MB)")
    entries: Entries = [(flight, "unacknowledged"), (window, "window" if simulated else "slow-start window")]
    return entries if len(valid) else entries[:1]


def flight(analysis: Analysis, target: Any, wanted: TimeRange) -> Axes:
    """Bytes in flight, with the window and the retransmissions."""
    trace = analysis.trace
    span = wanted.span(analysis, reaching_predictions_us(analysis, slow_start_until_us(analysis)))
    (ax,), width_us = panels(target), span.until_us - span.from_us
    entries = _flight_panel(ax, analysis, span)
    if len(resent_us := trace.transfer.resent_us[span.holds(trace.transfer.resent_us)]):
        entries.append((rug(ax, resent_us, width_us, 0.03, "black"), "retransmission"))
    exits = shown_exits(analysis, span)
    legend(ax, entries + marks_on_top(ax, exits, span) + _mark_events([ax], analysis, exits, span), _note(exits))
    return ax


def transfer(analysis: Analysis, target: Any, wanted: TimeRange) -> list[Axes]:
    """The Linux paper's figure 2: what the recorded sender did, past slow start too."""
    trace, acks = analysis.trace, analysis.trace.acks
    span = wanted.span(analysis, reaching_predictions_us(analysis, int(acks["time_us"][-1])))
    axes = flights, rtts, rates, resends = panels(target, 4, 4.9)
    entries = _flight_panel(flights, analysis, span)
    _rtt_panel(rtts, analysis, span)
    width_us = min(span.until_us, int(acks["time_us"][-1])) - span.from_us
    step_us = max(2 * analysis.trace.min_rtt_us, width_us // 200)
    edges_us = span.from_us + np.arange(0, max(width_us, step_us) + 1, step_us)
    sent_mbps = 8 * np.diff(np.interp(edges_us, acks["time_us"], acks["transmitted_bytes"], left=0)) / step_us
    goodput_mbps = analysis.delivery.arrived_mbps(edges_us[:-1], edges_us[1:])
    rates.stairs(sent_mbps, edges_us / 1e6, baseline=None, color="#A0A0A0", linewidth=2, label="throughput")
    rates.stairs(goodput_mbps, edges_us / 1e6, baseline=None, color=INK, linewidth=0.8, label="goodput")
    rates.set(ylim=(0, 1.05 * max(sent_mbps.max(), goodput_mbps.max()) or 1), ylabel="Rate (Mb/s)")
    _key(rates)
    slots, counts = np.unique(
        trace.transfer.resent_us[span.holds(trace.transfer.resent_us)] // 10_000, return_counts=True
    )
    if len(slots):
        slots, counts = thinned(slots, counts)
        resends.vlines(slots / 100, 0, counts, color=INK, linewidth=0.6)
    else:
        say(resends, "none")
    resends.set(ylim=(0, None), ylabel="Resent in 10 ms")
    exits = shown_exits(analysis, span)
    entries += marks_on_top(flights, exits, span) + _mark_events(axes, analysis, exits, span)
    legend(resends, entries, _note(exits))
    return axes
