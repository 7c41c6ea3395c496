"""Marks the exits in a figure of one flow: filled if replayed, and half filled and with a range if predicted."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.present.plots.canvas import SMALL_POINTS, Entries, is_ours, literal
from searchtrace.present.plots.span import Span
from searchtrace.present.plots.style import GREY, Look, rule_looks
from searchtrace.present.text import number
from searchtrace.rules.parameters import title
from searchtrace.sender.replay import seen_by

NO_EXIT = {"loss": "loss first", "ecn": "ECN first", "sender-exit": "replay ends first", "end": "data ends first"}
NO_PREDICTED_EXIT = {"loss-first": "loss first", "no-exit": "no exit"}
RANGE_BAR: dict[str, Any] = {"linewidth": 3.5, "alpha": 0.35, "solid_capstyle": "butt"}
ROW_INCHES = 0.28  # Of each rule in the panel of exits
PANEL_INCHES = 0.85  # About the height of each panel of curves below it


class ShownExit(NamedTuple):
    """As in the table, a prediction takes the place of what the replay could only estimate."""

    name: str
    look: Look
    is_predicted: bool
    words: str  # Its time, or why it has none
    time_s: float | None = None
    goodput_mbps: float | None = None
    range_s: tuple[float, float] | None = None

    def is_in(self, span: Span) -> bool:
        return self.time_s is not None and bool(span.holds(round(1e6 * self.time_s)))

    def has_range_in(self, span: Span) -> bool:
        if self.range_s is None:
            return False
        return 1e6 * self.range_s[0] <= span.until_us and 1e6 * self.range_s[1] >= span.from_us

    @property
    def label(self) -> str:
        return f"{self.name}: {self.words}, predicted" if self.is_predicted else f"{self.name}: {self.words}"

    @property
    def marker(self) -> dict[str, Any]:
        return self.look.predicted_points() if self.is_predicted else self.look.points()


def when(time_us: int, span: Span) -> str:
    """A time outside the span has an arrow towards it."""
    text = number(time_us / 1e6, "s")
    if span.holds(time_us):
        return text
    return f"{text} ←" if time_us < span.from_us else f"{text} →"


def shown_exits(analysis: Analysis, span: Span) -> list[ShownExit]:
    looks = rule_looks(title(outcome.rule) for outcome in analysis.outcomes)
    return [_shown(analysis, outcome, looks[title(outcome.rule)], span) for outcome in analysis.outcomes]


def _shown(analysis: Analysis, outcome: Outcome, look: Look, span: Span) -> ShownExit:
    name, index = title(outcome.rule), outcome.replay.exit_index
    if (guess := outcome.predicted) and guess.status:
        if guess.exit_s is None:
            return ShownExit(name, look, True, NO_PREDICTED_EXIT[guess.status])
        words = when(round(1e6 * guess.exit_s), span)
        range_s = (guess.exit_low_s or 0.0, guess.exit_high_s or guess.exit_s)
        return ShownExit(name, look, True, words, guess.exit_s, guess.goodput_mbps, range_s)
    if index is None:
        return ShownExit(name, look, False, NO_EXIT[seen_by(analysis.trace, outcome.rule).end.reason])
    time_us = int(analysis.trace.acks["time_us"][index])
    words = when(time_us, span) if outcome.judgement.exact else f"about {when(time_us, span)}"
    return ShownExit(name, look, False, words, time_us / 1e6, float(analysis.delivery.goodput_mbps(index)))


def draw_exit(ax: Axes, shown: ShownExit, height: float, **where: Any) -> None:
    if shown.range_s:
        ax.plot(shown.range_s, [height, height], color=shown.look.colour, zorder=3, **RANGE_BAR, **where)
    if shown.time_s is not None:
        ax.plot(shown.time_s, height, linestyle="", zorder=4, **shown.marker, **where)


def lines_across(axes: list[Axes], exits: list[ShownExit], span: Span) -> None:
    """Only a replayed exit has a line through the curves, which say nothing about a predicted one."""
    for shown in exits:
        if shown.time_s is not None and shown.is_in(span) and not shown.is_predicted:
            for ax in axes:
                ax.axvline(shown.time_s, zorder=1.4, **shown.look.line() | {"linewidth": 0.9})


def marks_on_top(ax: Axes, exits: list[ShownExit], span: Span) -> Entries:
    """Marks that would touch are stacked. The legend names each rule that has one."""
    room_s = (span.until_us - span.from_us) / 1e6 / 40
    placed: list[tuple[float, float, int]] = []  # From, until and level
    entries = Entries()
    for shown in exits:
        if shown.time_s is None or not shown.is_in(span):
            continue
        line = {"linestyle": ""} if shown.is_predicted else shown.look.line()
        entries.append((Line2D([], [], **line, **shown.marker), shown.label))
        from_s, until_s = shown.range_s or (shown.time_s, shown.time_s)
        taken = {level for low_s, high_s, level in placed if low_s - room_s < until_s and from_s < high_s + room_s}
        level = min(set(range(len(taken) + 1)) - taken)
        placed.append((from_s, until_s, level))
        draw_exit(ax, shown, 0.88 - 0.13 * level, transform=ax.get_xaxis_transform())
    return entries


def unmarked(exits: list[ShownExit], span: Span) -> list[str]:
    return [shown.label for shown in exits if not shown.is_in(span)]


def exits_panel(ax: Axes, exits: list[ShownExit], span: Span) -> Entries:
    """A row for each rule, with its name above its mark. Returns the key to the marks."""
    for row, shown in enumerate(exits):
        draw_exit(ax, shown, row)
        across = 0.0  # Of the panel's width
        if shown.time_s is not None and shown.is_in(span):
            across = (1e6 * shown.time_s - span.from_us) / (span.until_us - span.from_us)
        side = "left" if across < 1 / 3 else "center" if across < 2 / 3 else "right"
        ax.annotate(
            literal(shown.label),
            (across, row),
            ({"left": 2, "center": 0, "right": 8}[side], 5.5 if shown.is_in(span) else 0),
            xycoords=ax.get_yaxis_transform(),
            textcoords="offset points",
            ha=side,
            fontsize=SMALL_POINTS,
            in_layout=False,
        )
    ax.set(ylim=(len(exits) - 0.6, -0.85), yticks=[], ylabel="Exit")
    set_panel_inches(ax, ROW_INCHES * max(len(exits), 2))
    return exits_key(exits, span)


def set_panel_inches(ax: Axes, inches: float) -> None:
    """Give the first panel of a figure of ours this height, and leave the others theirs."""
    if is_ours(ax) and (grid := ax.get_gridspec()):
        grid.set_height_ratios([inches, *[PANEL_INCHES] * (grid.nrows - 1)])
        figure = ax.figure.figure
        figure.set_figheight(figure.get_figheight() + inches - PANEL_INCHES)


def exits_key(exits: list[ShownExit], span: Span) -> Entries:
    """Name the kinds of mark that are in view."""
    plain, entries = Look(GREY, "o", "-"), Entries()
    if any(shown.is_in(span) and not shown.is_predicted for shown in exits):
        entries.append((Line2D([], [], linestyle="", **plain.points()), "replayed"))
    if any(shown.is_in(span) and shown.is_predicted for shown in exits):
        entries.append((Line2D([], [], linestyle="", **plain.predicted_points()), "predicted"))
    if any(shown.has_range_in(span) for shown in exits):
        entries.append((Line2D([], [], color=GREY, **RANGE_BAR), "predicted range"))
    return entries
