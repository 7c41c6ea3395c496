"""What one rule compared on one flow, drawn from its notes."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.model.arrays import Array, run_starts
from searchtrace.model.errors import UsageError
from searchtrace.present.plots.canvas import Entries, heading, legend, literal, panels, say
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.style import GREY, INK, measured_look, rule_looks
from searchtrace.present.plots.view import drawn, follow, is_drawn, show_span, thinned_in
from searchtrace.rules.parameters import title
from searchtrace.sender.replay import seen_by

MOST_PANELS = 6
BAND_HEIGHT = 0.03  # Of the panel. A phase is a band along the bottom, where it covers no sample.
UNITS = {
    "us": "ms",
    "ms": "ms",
    "s": "s",
    "bytes": "bytes",
    "mbps": "Mb/s",
    "segments": "segments",
    "rtts": "RTTs",
}


class _Notes:
    def __init__(self, analysis: Analysis, outcome: Outcome) -> None:
        self.done, self.title = outcome.replay, title(outcome.rule)
        self.look = rule_looks([self.title, *(title(o.rule) for o in analysis.outcomes)])[self.title]
        valid = seen_by(analysis.trace, outcome.rule).valid
        self.acks = valid[: None if self.done.exit_index is None else self.done.exit_index + 1]
        self.outcome = f"{self.title}: {self.done.exit.reason if self.done.exit else self.done.why_not}".rstrip(": ")

    def series(self, name: str) -> tuple[Array, Array]:
        """The ACKs on which this number was noted, and its values."""
        pairs = [
            (at, float(noted[name])) for at, noted in self.done.notes if isinstance(noted.get(name), Real | np.bool_)
        ]
        index, values = np.array(pairs).reshape(-1, 2).T
        return index.astype(int), values

    def spans(self, name: str) -> list[tuple[int, int]]:
        """First and last ACK of each stretch in which this flag was true."""
        index, flags = self.series(name)
        changes = np.flatnonzero(run_starts(flags))
        edges = [*index[changes], len(self.acks)]
        return [(edges[at], edges[at + 1] - 1) for at, change in enumerate(changes) if flags[change]]


def _rounds_panel(ax: Axes, notes: _Notes, x: Array, phase: str, phase_label: str, span: Span | None = None) -> Entries:
    shown_x, rtt_ms = thinned_in(span, x, notes.acks["rtt_us"] / 1e3)
    (samples,) = ax.plot(shown_x, rtt_ms, ".", color=GREY, markersize=4 if span or len(x) < 300 else 1.5, mew=0)
    entries: Entries = [(samples, "RTT sample")]
    for name, label, look in (
        ("round_rtt_us", "round's least RTT", {"color": INK, "linewidth": 0.9}),
        ("rtt_limit_us", "threshold", notes.look.line()),
    ):
        index, values = notes.series(name)
        if len(index):
            index, values = np.append(index, len(x) - 1), np.append(values, values[-1])
            entries.append(
                (ax.plot(*thinned_in(span, x[index], values / 1e3), drawstyle="steps-post", **look)[0], label)
            )
    pad = 0.5 if x.dtype.kind == "i" else 0
    band: dict[str, Any] = {"ymax": BAND_HEIGHT, "color": notes.look.colour, "alpha": 0.5, "lw": 0}
    bands = [ax.axvspan(x[first] - pad, x[last] + pad, **band) for first, last in notes.spans(phase)[:300]]
    index, rounds = notes.series("round")
    lines = [ax.axvline(x[at] - pad, color=GREY, linewidth=0.5, linestyle=":") for at in index[run_starts(rounds)][:60]]
    if notes.done.exit:
        (mark,) = ax.plot(x[-1], notes.acks["rtt_us"][-1] / 1e3, linestyle="", **notes.look.points(6))
        entries.append((mark, "exit (an estimate)" if notes.done.slows_sender else "exit"))
    ax.set_ylabel("RTT (ms)")
    heading(ax, notes.outcome)
    if span:
        show_span([ax], span)
        follow(ax)
    for marks, label in ((bands, phase_label), (lines, "round begins")):
        if first_drawn := next(filter(is_drawn, marks), None):
            entries.append((first_drawn, label))
    return drawn(entries)


def hystart(analysis: Analysis, outcome: Outcome, target: Any = None) -> Axes:
    """Bruhn's figure 8."""
    (ax,), notes = panels(target), _Notes(analysis, outcome)
    ax.set_xlabel("ACK number")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    legend(ax, _rounds_panel(ax, notes, np.arange(1, len(notes.acks) + 1), "sampling", "sampling phase"))
    return ax


def hystart_plus_plus(analysis: Analysis, outcome: Outcome, target: Any = None, span: Span | None = None) -> Axes:
    (ax,), notes = panels(target), _Notes(analysis, outcome)
    ax.set_xlabel("Time (s)")
    legend(ax, _rounds_panel(ax, notes, notes.acks["time_us"] / 1e6, "conservative", "conservative phase", span))
    return ax


def best(analysis: Analysis, outcome: Outcome, target: Any = None) -> Axes:
    (ax,), notes = panels(target), _Notes(analysis, outcome)
    by_round: dict[int, list[int]] = {}
    for _, noted in notes.done.notes:
        if "estimate_mbps" in noted:
            by_round.setdefault(noted["round"], []).append(noted["estimate_mbps"])
    ax.set(xlabel="Round", ylabel="Rate estimate (Mb/s)")
    heading(ax, f"{notes.title}: {notes.done.action or notes.done.why_not}")
    if not by_round:
        say(ax, "no estimates")
        return ax
    for at, estimates in by_round.items():  # Side by side in order of arrival, so that equal ones show
        (dots,) = ax.plot(
            at + np.linspace(-0.3, 0.3, len(estimates) + 2)[1:-1], estimates, ".", color=GREY, ms=3, mew=0
        )
    medians = [sorted(estimates)[(len(estimates) - 1) // 2] for estimates in by_round.values()]
    (middle,) = ax.plot(list(by_round), medians, linestyle="", **notes.look.points(5))
    entries: Entries = [(dots, "one ACK"), (middle, "median")]
    if capacity := analysis.path.capacity_mbps:
        entries.append((ax.axhline(capacity, color=INK, linewidth=0.8, linestyle="--"), "capacity"))
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set_ylim(-0.3, 2 * max(1, capacity or 0, *map(max, by_round.values())))
    ax.set_xticks(list(by_round)[:: len(by_round) // 12 + 1])
    legend(ax, entries)
    return ax


def notes_of(analysis: Analysis, outcome: Outcome, target: Any = None, span: Span | None = None) -> Axes | list[Axes]:
    """A panel for each unit among the noted numbers; one panel for all, if the caller gives one."""
    notes = _Notes(analysis, outcome)
    series = {name: notes.series(name) for name in dict.fromkeys(n for _, noted in notes.done.notes for n in noted)}
    groups: dict[str, list[str]] = {}
    for name in (name for name, (index, _) in series.items() if len(index)):
        unit = UNITS.get(name.rpartition("_")[2])
        groups.setdefault(
            "Noted value" if isinstance(target, Axes) else f"Value ({unit})" if unit else name, []
        ).append(name)
    if not groups:
        raise UsageError(f"{notes.title} noted no numbers on this flow. Call self.note(name=value) in on_ack.")
    shown = list(groups.items())[:MOST_PANELS]
    axes = panels(target, len(shown), 0.9 + 1.05 * len(shown))
    entries, time_s = Entries(), notes.acks["time_us"] / 1e6
    for ax, (label, names) in zip(axes, shown, strict=True):
        for name in names:
            index, values = series[name]
            look = measured_look(len(entries)).line()
            look.update(marker="." if len(index) < 30 else "", linewidth=1)
            scale = 1e-3 if name.endswith("_us") and label == "Value (ms)" else 1
            entries.append((ax.plot(*thinned_in(span, time_s[index], scale * values), **look)[0], name))
        ax.set_ylabel(literal(label, 18))
        if span:
            show_span([ax], span)
            follow(ax)
            if not any(map(is_drawn, ax.lines)):
                say(ax, "nothing noted in this range")
    if notes.done.exit:
        lines = [ax.axvline(time_s[-1], **notes.look.line()) for ax in axes]
        entries.append((lines[0], "exit"))
    axes[-1].set_xlabel("Time (s)")
    heading(axes[0], notes.outcome)
    hidden = len(groups) - len(shown)
    legend(axes[-1], drawn(entries), f"{hidden} more are in explain()" if hidden else "")
    return axes if len(axes) > 1 else axes[0]
