"""One flow against time, with each rule's exit, the chokepoint and the first loss marked."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.present.plots import canvas
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, legend, literal, panels, rug, say, thinned
from searchtrace.present.plots.path import draw_rates
from searchtrace.present.plots.responses import curve, mark_responses
from searchtrace.present.plots.span import Span, TimeRange, around_us, slow_start_until_us
from searchtrace.present.plots.style import GREY, INK, PALE, rule_looks
from searchtrace.present.text import number
from searchtrace.rules.outcomes import RuleRun
from searchtrace.rules.parameters import title
from searchtrace.rules.search3 import Search41
from searchtrace.rules.search_bins import BinnedRule
from searchtrace.sender.replay import seen_by

NO_EXIT = {"loss": "loss first", "ecn": "ECN first", "sender-exit": "censored", "end": "no exit"}
SHADED = {"sender-exit": "sender left slow start", "ecn": "after ECN mark"}
SAND, BROWN = "#D2BC94", "#A67C2E"  # No rule has these.


def _within(time_us: Array, span: Span) -> slice:
    """With one more on each side, so that a curve runs to the panel's edges."""
    first, stop = time_us.searchsorted(span.from_us), time_us.searchsorted(span.until_us, "right")
    return slice(max(int(first) - 1, 0), int(stop) + 1)


def mark_events(axes: list[Axes], analysis: Analysis, span: Span) -> Entries:
    """An event outside the span is still named, with an arrow towards it."""
    trace, entries = analysis.trace, Entries()

    def rule_across(time_us: float, **look: Any) -> Line2D:
        lines = [ax.axvline(time_us / 1e6, **look) for ax in axes]
        return lines[0]

    def when(time_us: int) -> str:
        return number(time_us / 1e6, "s") + " ←" * (time_us < span.from_us) + " →" * (time_us > span.until_us)

    looks = rule_looks(title(outcome.rule) for outcome in analysis.outcomes)
    placed: list[int] = []
    for outcome in analysis.outcomes:
        name, time_us = title(outcome.rule), analysis.time_us(outcome.replay.exit_index)
        look = looks[name]
        if time_us is None:
            why = NO_EXIT[seen_by(trace, outcome.rule).end.reason]
            entries.append((Line2D([], [], linestyle="", **look.points(hollow=True)), f"{name}: {why}"))
            continue
        if span.holds(time_us):
            rule_across(time_us, **look.line() | {"linewidth": 0.9})
            # Markers of exits that come close together are stacked.
            level = sum(abs(time_us - other) < (span.until_us - span.from_us) / 40 for other in placed)
            placed.append(time_us)
            top = axes[0].get_xaxis_transform()
            axes[0].plot(time_us / 1e6, 0.92 - 0.13 * level, transform=top, zorder=4, **look.points())
        about = "" if outcome.judgement.exact else "about "
        entries.append((Line2D([], [], **look.line(), **look.points()), f"{name}: {about}{when(time_us)}"))
    full_us, full = analysis.time_us(analysis.path.chokepoint_index), "chokepoint"
    if full_us is None and trace.end.reason == "sender-exit":
        full_us, full = analysis.path.full_from_us(trace.end.time_us), "path full"
    if full_us is not None:
        entries.append((rule_across(full_us, color="#A8A8A8", linewidth=2.2, zorder=1), f"{full}: {when(full_us)}"))
    if trace.loss:
        line = rule_across(trace.loss.time_us, color="black", linewidth=1.1)
        entries.append((line, f"first loss: {when(trace.loss.time_us)}"))
    if trace.end.reason != "end" and trace.end.time_us < span.until_us:
        shades = [ax.axvspan(trace.end.time_us / 1e6, span.until_us / 1e6, color=PALE, lw=0, zorder=0) for ax in axes]
        goes_on = any(seen_by(trace, outcome.rule).end.acks > trace.end.acks for outcome in analysis.outcomes)
        only = "BBR's rules only" if trace.sender_is_bbr else "sender's own rule only"
        words = only if goes_on else SHADED.get(trace.end.reason, "replay does not hold")
        entries.append((shades[0], words))
    axes[-1].set_xlabel("Time (s)")
    for ax in axes:
        ax.set_xlim(span.from_us / 1e6, span.until_us / 1e6)
    return entries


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


def _sender_panels(flights: Axes, totals: Axes, analysis: Analysis, span: Span, why: str) -> None:
    """In place of SEARCH's, where it has nothing to show."""
    _key(flights, _flight_panel(flights, analysis, span))
    acks = analysis.trace.acks[_within(analysis.trace.acks["time_us"], span)]
    totals.plot(*thinned(acks["time_us"] / 1e6, acks["acked_bytes"] / 1e6), color=INK, linewidth=0.9)
    totals.set(ylim=(0, None), ylabel="Acked (MB)")
    _key(totals, [(Line2D([], [], linestyle=""), literal(why, 54))])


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


def _goodput_panel(ax: Axes, analysis: Analysis, span: Span) -> Entries:
    trace, time_us = analysis.trace, analysis.trace.acks["time_us"]
    shown = np.arange(len(time_us))[_within(time_us, span)]
    goodput_mbps = analysis.delivery.arrived_mbps(time_us[shown] - trace.acks["rtt_us"][shown], time_us[shown])
    ax.plot(*curve(trace, time_us[shown], goodput_mbps), color=INK, linewidth=0.9)
    looks = rule_looks(title(outcome.rule) for outcome in analysis.outcomes)
    for outcome in analysis.outcomes:
        if (at := outcome.replay.exit_index) is not None and span.holds(time_us[at]):
            look = looks[title(outcome.rule)].points()
            ax.plot(time_us[at] / 1e6, analysis.delivery.goodput_mbps(at), clip_on=False, zorder=4, **look)
    entries, rate_mbps = _rate_curve(ax, analysis, span)
    ax.set(ylim=(0, 1.15 * goodput_mbps.max(initial=rate_mbps) or 1), ylabel="Goodput (Mb/s)")
    return entries


def _usual_until_us(analysis: Analysis, search: BinnedRule, tests: Array) -> int:
    """The figure is about SEARCH up to its exit or its last test, unless only other rules were asked for."""
    exits_us = [analysis.time_us(o.replay.exit_index) for o in analysis.outcomes if isinstance(o.rule, BinnedRule)]
    if not len(tests) or search not in analysis.rules:
        return slow_start_until_us(analysis)
    return around_us(analysis, max((at or int(tests[-1, 0]) for at in exits_us), default=int(tests[-1, 0])))


def flow(analysis: Analysis, search: BinnedRule, signal: RuleRun, target: Any, wanted: TimeRange) -> list[Axes]:
    """The FreeBSD poster's four panels. `signal` is a run of that SEARCH, with its notes."""
    tests = _tests(analysis, signal)
    span = wanted.span(analysis, _usual_until_us(analysis, search, tests))
    axes = first, second, rtts, goodputs = panels(target, 4, 4.9)
    if span.holds(tests[:, 0]).any():
        goes_on = tests[-1, 0] > span.until_us
        shown = tests[_within(tests[:, 0], span)]
        _search_panels(first, second, analysis.trace, shown, search, "" if goes_on else signal.why_not)
    else:
        why = "made no test in this time range" if len(tests) else signal.why_not
        _sender_panels(first, second, analysis, span, f"{title(search)} {why}")
    _rtt_panel(rtts, analysis, span)
    rates = _goodput_panel(goodputs, analysis, span)
    legend(goodputs, mark_events(axes, analysis, span) + mark_responses(axes, analysis.trace, span) + rates)
    return axes


def _flight_panel(ax: Axes, analysis: Analysis, span: Span) -> Entries:
    trace = analysis.trace
    shown = _within(trace.acks["time_us"], span)
    simulated = trace.origin.kind == "simulation"  # Its window is known throughout.
    acks, valid = trace.acks[shown], (trace.acks if simulated else trace.valid)[shown]
    window_mb = valid["cwnd_segments"].astype(float) * trace.mss_bytes / 1e6
    flight_mb = (acks["sent_bytes"] - acks["acked_bytes"]) / 1e6
    # A step reaches back to the ACK before, but nothing is in flight during a pause.
    found = trace.transfer.responses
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
    trace, span = analysis.trace, wanted.span(analysis, slow_start_until_us(analysis))
    (ax,), width_us = panels(target), span.until_us - span.from_us
    entries = _flight_panel(ax, analysis, span)
    if len(resent_us := trace.transfer.resent_us[span.holds(trace.transfer.resent_us)]):
        entries.append((rug(ax, resent_us, width_us, 0.03, "black"), "retransmission"))
    legend(ax, entries + mark_events([ax], analysis, span))
    return ax


def transfer(analysis: Analysis, target: Any, wanted: TimeRange) -> list[Axes]:
    """The Linux paper's figure 2: what the recorded sender did, past slow start too."""
    trace, acks = analysis.trace, analysis.trace.acks
    span = wanted.span(analysis, int(acks["time_us"][-1]))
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
    legend(resends, entries + mark_events(axes, analysis, span))
    return axes
