"""Several flows on one scale. Each has a colour and a marker of its own, and is dashed if it is a simulated run."""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from searchtrace.evaluate.analysis import Analysis
from searchtrace.present.plots import flow_series
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, is_ours, literal, panels, say
from searchtrace.present.plots.exit_marks import draw_exit, exits_key, set_panel_inches, shown_exits
from searchtrace.present.plots.flow_series import Points
from searchtrace.present.plots.responses import show_the_rest
from searchtrace.present.plots.span import Span, TimeRange, reaching_predictions_us, slow_start_until_us
from searchtrace.present.plots.style import GREY, INK, MEASURED_COLOURS, Look, measured_look
from searchtrace.present.plots.view import follow, is_drawn, key_above, legend_of_drawn, show_span

MOST_FLOWS = len(MEASURED_COLOURS)
SHAPES = {"flow": (4, 4.9), "flight": (1, 2.2), "transfer": (4, 4.9)}  # Panels and inches, as for one flow
MARKER_SPACING = 0.2  # Along a curve, as a share of the time axis
RESEND_POINTS = 1000  # About one for each dot across a column
NAME_INCHES, RULE_INCHES = 0.17, 0.075  # In the panel of exits
LOSS: dict[str, Any] = {"linewidth": 0.7, "zorder": 1}
OWN_EXIT: dict[str, Any] = {"linewidth": 1, "linestyle": ":", "zorder": 1}
LINK: dict[str, Any] = {"linewidth": 0.6, "linestyle": (0, (6, 2)), "zorder": 1}
CHOKEPOINT: dict[str, Any] = {"color": "#A8A8A8", "linewidth": 2.2, "solid_capstyle": "butt", "zorder": 1}


class _Flow(NamedTuple):
    analysis: Analysis
    name: str
    look: Look
    first_marker: float  # It differs, so that the markers of curves that coincide do not.

    def plot(self, ax: Axes, points: Points, **style: Any) -> Line2D:
        style |= self.look.line() | self.look.points(3.5, hollow=True) | {"linewidth": 0.9, "markeredgewidth": 0.7}
        return ax.plot(*points, markevery=_marked(points[0], ax, self.first_marker), **style)[0]


def _marked(time_s: Any, ax: Axes, first: float) -> list[int]:
    """Choose points that are evenly spaced in time."""
    left_s, right_s = ax.get_xlim()
    known = np.flatnonzero(np.isfinite(time_s))
    at = time_s[known].searchsorted(left_s + (right_s - left_s) * np.arange(first, 1, MARKER_SPACING))
    return list(known[np.unique(at[at < len(known)])])


def _names(analyses: Sequence[Analysis]) -> list[str]:
    """Name each file without the folders that all share. Flows of one file go by their ends."""
    files = [analysis.name for analysis in analyses]
    folders = zip(*(file.split(os.sep)[:-1] for file in files), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, folders)))
    names = []
    for analysis in analyses:
        name = os.sep.join(analysis.name.split(os.sep)[shared:])
        if analysis.trace.predicted:
            name += ", predicted"
        elif files.count(analysis.name) > 1:
            name += f" {analysis.trace.source}"
        names.append(name)
    return [f"{at}: {name}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]


def _span(kind: str, analyses: Sequence[Analysis], wanted: TimeRange) -> Span:
    """It holds what each flow's own figure is about."""
    ends_us = [int(analysis.trace.acks["time_us"][-1]) for analysis in analyses]
    until_us = max(ends_us if kind == "transfer" else map(slow_start_until_us, analyses))
    if kind == "flow":
        until_us = max(reaching_predictions_us(analysis, until_us) for analysis in analyses)
    return wanted.span(analyses[int(np.argmax(ends_us))], until_us)


def overlay(kind: str, analyses: Sequence[Analysis], target: Any, wanted: TimeRange) -> Axes | list[Axes]:
    """Draw the figure `flow`, `flight` or `transfer` of several flows, each from its own time zero."""
    flows = []
    for at, (analysis, name) in enumerate(zip(analyses, _names(analyses), strict=True)):
        look = measured_look(at)._replace(dash="--" if analysis.trace.predicted else "-")
        flows.append(_Flow(analysis, name, look, MARKER_SPACING * (at + 0.5) / len(analyses)))
    span, (count, inches) = _span(kind, analyses, wanted), SHAPES[kind]
    axes = panels(target, count, inches)
    if is_ours(axes[0]):  # It may have grown for the figure of one flow, which this one replaces.
        axes[0].figure.figure.set_figheight(inches)
    show_span(axes, span)
    curves = axes[1:] if kind == "flow" else axes

    entries = _flights(curves[0], flows, span)
    if kind != "flight":
        _rtts(curves[1], flows, span)
        _goodputs(curves[2], flows, span)
    if kind == "transfer":
        _resends(curves[3], flows)
    for ax in curves:
        follow(ax, also=() if wanted.is_given else [0])
    rates = _link_rates(curves[2], flows) if len(curves) > 1 else []
    marks, left_out = _exits(axes[0], flows, span, in_rows=kind == "flow")
    axes[-1].set_xlabel("Time in each flow (s)")
    show_the_rest(axes, max((analysis.trace for analysis in analyses), key=lambda trace: trace.recorded_us), span)
    legend_of_drawn(axes[-1], entries + marks + _events(curves, flows) + rates, left_out)
    return axes if count > 1 else axes[0]


def _flights(ax: Axes, flows: Sequence[_Flow], span: Span) -> Entries:
    ax.set_ylabel("In flight (MB)")
    return [
        (flow.plot(ax, flow_series.flight_mb(flow.analysis.trace, span), drawstyle="steps-pre"), flow.name)
        for flow in flows
    ]


def _rtts(ax: Axes, flows: Sequence[_Flow], span: Span) -> None:
    ax.set_ylabel("RTT (ms)")
    for flow in flows:
        samples = flow_series.rtt_samples_ms(flow.analysis.trace, span)
        ax.plot(*samples, ".", color=flow.look.colour, alpha=0.25, markersize=3, mew=0, zorder=1.5)
        flow.plot(ax, flow_series.smoothed_rtt_ms(flow.analysis.trace, span))
    dots = Line2D([], [], linestyle="", marker=".", color=GREY, markersize=3, mew=0)
    key_above(ax, [(dots, "samples"), (Line2D([], [], color=GREY, linewidth=0.9), "smoothed")])


def _goodputs(ax: Axes, flows: Sequence[_Flow], span: Span) -> None:
    """If one flow's ACKs are bunched, every flow gets the mean, so that the curves can be compared."""
    ax.set_ylabel("Goodput (Mb/s)")
    each = [flow_series.goodput_mbps(flow.analysis, span) for flow in flows]
    if any(flow_series.is_bunched(flow.analysis, points) for flow, points in zip(flows, each, strict=True)):
        each = [flow_series.mean_goodput_mbps(flow.analysis, span) for flow in flows]
        key_above(ax, [(Line2D([], [], color=GREY, linewidth=0.9), flow_series.MEAN_GOODPUT)])
    for flow, points in zip(flows, each, strict=True):
        flow.plot(ax, points)


def _resends(ax: Axes, flows: Sequence[_Flow]) -> None:
    ax.set_ylabel("Resent so far")
    if not any(len(flow.analysis.trace.transfer.resent_us) for flow in flows):
        say(ax, "none")
        return
    for flow in flows:
        trace, (left_s, right_s) = flow.analysis.trace, ax.get_xlim()
        if (last_s := trace.acks["time_us"][-1] / 1e6) > left_s:
            time_s = np.linspace(left_s, min(right_s, last_s), RESEND_POINTS)
            flow.plot(ax, (time_s, np.sort(trace.transfer.resent_us).searchsorted(1e6 * time_s, "right")))


def _link_rates(ax: Axes, flows: Sequence[_Flow]) -> Entries:
    """A rate that varies would be one curve too many, so only a steady one is drawn."""
    lines = [
        ax.axhline(path.capacity_mbps, color=flow.look.colour, **LINK)
        for flow in flows
        if (path := flow.analysis.path).capacity_mbps and path.model.kind == "steady"
    ]
    return [(Line2D([], [], color=GREY, **LINK), "link rate")] if any(map(is_drawn, lines)) else []


def _events(axes: Sequence[Axes], flows: Sequence[_Flow]) -> Entries:
    """Each line has its flow's colour, and the legend has one grey entry for each kind of line."""
    entries = Entries()
    exits_us = [flow.analysis.sender.exit_us for flow in flows]
    losses_us = [loss.time_us if (loss := flow.analysis.trace.loss) else None for flow in flows]
    for label, times_us, style in (("sender's exit", exits_us, OWN_EXIT), ("first loss", losses_us, LOSS)):
        lines = [
            ax.axvline(time_us / 1e6, color=flow.look.colour, **style)
            for flow, time_us in zip(flows, times_us, strict=True)
            if time_us is not None
            for ax in axes
        ]
        if any(map(is_drawn, lines)):
            entries.append((Line2D([], [], color=GREY, **style), label))
    return entries


def _exits(ax: Axes, flows: Sequence[_Flow], span: Span, in_rows: bool) -> tuple[Entries, list[str]]:
    """Mark the exits in a row for each flow, or else only the replayed ones, on the curves of the flight.

    Return the legend's entries, and words for the exits that have no mark.
    """
    each = [shown_exits(flow.analysis, span) for flow in flows]
    looks, left_out = dict[str, Look](), []
    row_inches = NAME_INCHES + RULE_INCHES * max(map(len, each))
    chokepoints = []
    for row, (flow, exits) in enumerate(zip(flows, each, strict=True)):
        top, missing = row * row_inches + NAME_INCHES, []
        for place, shown in enumerate(exits):
            if shown.time_s is None or not shown.is_in(span) or (shown.is_predicted and not in_rows):
                missing.append(shown.label)
                continue
            looks[shown.name] = shown.look
            if in_rows:
                draw_exit(ax, shown, top + RULE_INCHES * place)
            else:
                time_s, flight_mb = flow_series.flight_mb(flow.analysis.trace, span)
                draw_exit(ax, shown, float(np.interp(shown.time_s, time_s, flight_mb)))
        if missing:
            left_out.append(f"on {flow.name}, {'; '.join(missing)}")
        if not in_rows:
            continue
        where: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "top", "in_layout": False}
        ax.text(0.01, top - NAME_INCHES, literal(flow.name, 48).split("\n")[0], color=INK, size=SMALL_POINTS, **where)
        if (full_us := flow.analysis.time_us(flow.analysis.path.chokepoint_index)) and span.holds(full_us):
            heights = [top - RULE_INCHES / 2, top + RULE_INCHES * (len(exits) - 0.5)]
            chokepoints += ax.plot([full_us / 1e6] * 2, heights, **CHOKEPOINT)
    if in_rows:
        ax.set(ylim=(len(flows) * row_inches, -0.02), yticks=[], ylabel="Exit")
        set_panel_inches(ax, len(flows) * row_inches)
        key_above(ax, exits_key([shown for exits in each for shown in exits if shown.is_in(span)], span))
    entries: Entries = [(Line2D([], [], linestyle="", **look.points()), name) for name, look in looks.items()]
    return entries + [(line, "chokepoint") for line in chokepoints[:1]], left_out
