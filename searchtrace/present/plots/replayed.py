"""Figures of many flows: what each rule would have done."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from searchtrace.present.plots import canvas, chart
from searchtrace.present.plots.canvas import Entries, PaperFigure, is_ours, literal, panels, say
from searchtrace.present.plots.chart import Chart, NothingToDrawError, cdf_points, span
from searchtrace.present.plots.composing import (
    IN_PLACE_OF_LEGEND,
    PREDICTED_ENTRY,
    PREDICTED_LINE,
    LegendChoice,
    place_legend,
)
from searchtrace.present.plots.style import DASHES, GREY, INK, PALE, SKY, VERDICTS, Look, rule_looks
from searchtrace.stats.answers import ANSWERED, floats, is_predicted, is_too_late, with_answers
from searchtrace.stats.summary import has_result, one_row_a_flow, require, rule_titles

TRIGGERS = {
    "train": ("#004488", ""),
    "rtt-rose": (SKY, "////"),
    "min-rtt-fell": ("#DDAA33", "xxxx"),
    "no exit": (PALE, ""),
}
BELOW_ONE = "Curves end below 1 if flows had no exit."
# A marker that starts at its point and points to the right
ARROW = Path([(0, 0), (1, 0), (0.75, 0.17), (1, 0), (0.75, -0.17)], [1, 2, 1, 2, 2])
ARROW_LOOK: dict[str, Any] = {"marker": ARROW, "markersize": 19, "fillstyle": "none", "mew": 0.7, "linestyle": ""}
TOO_LATE_LOOK: dict[str, Any] = {"facecolor": "#6699CC", "hatch": "....", "edgecolor": "white", "linewidth": 0}
MANY_POINTS = 150
POSTER_INCHES = (7.1, 2.2)  # Both columns of a page


def by_rule(runs: pd.DataFrame, *needed: str) -> dict[str, pd.DataFrame]:
    """The rows of the flows that were replayed. Raises if none has the columns needed.

    Predictions take the place of replayed values, unless the figure needs a column that they do not give.
    """
    require(runs, ["algorithm", "params", "status", *needed])
    if set(needed) <= set(ANSWERED):
        runs = with_answers(runs)
    rows = runs.assign(rule=rule_titles(runs))[has_result(runs)]
    if rows.empty:
        raise NothingToDrawError(
            "No flow could be replayed, so there is nothing to draw. See the reason and error columns."
        )
    if rows.dropna(subset=list(needed)).empty:
        raise NothingToDrawError(
            f"No flow has {' and '.join(needed)}, so there is nothing to draw. See the status column."
        )
    return {str(rule): of_rule for rule, of_rule in rows.groupby("rule", sort=False)}


def _label(rule: str, rows: pd.DataFrame, count: int, predicted: int = 0) -> str:
    if "exact" in rows and (rows["exact"].eq(False) & rows["status"].eq("exited")).any():
        rule += "*"
    return f"{rule} ({count:,}/{len(rows):,}{_how_many_predicted(predicted)})"


def _how_many_predicted(count: int) -> str:
    return f", {count:,} predicted" if count else ""


def _count_predicted(points: pd.DataFrame) -> int:
    return int(points["predicted"].sum()) if "predicted" in points else 0


def _finish(ax: Axes, about: str, entries: Entries, note: str = "", predicted: bool = False) -> None:
    """What the title and the note say on a figure of ours, the labels say on a caller's axes."""
    label = ax.get_xlabel()
    canvas.name_kind(ax, "Replayed and predicted" if predicted else "Replayed", about)
    if predicted and not is_ours(ax):
        ax.set_xlabel(label + PREDICTED_LINE)
    starred = any("* (" in label for _, label in entries)
    if not is_ours(ax):
        entries = [(handle, label.replace("* (", ", est. (")) for handle, label in entries]
    canvas.legend(ax, entries, f"{note} *Holds estimates.".strip() if starred else note.strip())


def _predicted_entry() -> tuple[Artist, str]:
    return Line2D([], [], linestyle="", **Look(GREY, "o", "").predicted_points(5)), PREDICTED_ENTRY


def _cdf(column: str, axis: str, runs: pd.DataFrame, target: Any, about: str = "", with_loss: bool = False) -> Chart:
    rules = by_rule(runs, column)
    (ax,), looks = panels(target), rule_looks(rules)
    points = {rule: cdf_points(rule, column, rows[column], is_predicted(rows, column)) for rule, rows in rules.items()}
    curves = [(points[rule], looks[rule], False) for rule in rules]
    labels = [_label(rule, rows, len(points[rule]), _count_predicted(points[rule])) for rule, rows in rules.items()]
    some_missing = any(rows[column].isna().any() for rows in rules.values())
    if with_loss and {"goodput_at_loss_mbps", "valid_until_reason"} <= set(runs):
        flows = one_row_a_flow(runs)
        at_loss = flows["goodput_at_loss_mbps"].where(flows["valid_until_reason"].isin(["loss"]))
        if at_loss.notna().any():
            curves.append((cdf_points("first loss", column, at_loss), Look(INK, "o", DASHES[0]), True))
            labels.append(f"measured at loss ({at_loss.count():,}/{len(flows):,})")
    entries = list(zip(chart.draw_cdfs(ax, curves, column), labels, strict=True))
    if len(curves) > len(rules) and not is_ours(ax):  # The legend may be off, and the axis says "Replayed".
        place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "rotation": 90, "va": "center"}
        height = float(np.clip(curves[-1][0]["share_of_runs"].iloc[-1], 0.2, 0.8))  # Beside its end, within the panel
        ax.text(1.015, height, "measured", fontsize=canvas.TINY_POINTS, gid=IN_PLACE_OF_LEGEND, **place)
    if predicted := any(map(_count_predicted, points.values())):
        entries.append(_predicted_entry())
    ax.set_xlabel(axis)
    _finish(ax, about, entries, BELOW_ONE * some_missing, predicted)
    return Chart(ax, pd.concat([points for points, _, _ in curves], ignore_index=True))


exit_times = partial(_cdf, "exit_s", "Exit time (s)")
goodputs = partial(_cdf, "goodput_mbps", "Goodput at exit (Mb/s)", with_loss=True)
exit_windows = partial(_cdf, "exit_cwnd_segments", "Exit window (segments)")


def exit_window_shares(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    """Bruhn's figures 4 and 9b: the share of all flows that exit with each window."""
    column = "exit_cwnd_segments"
    rules = by_rule(runs, column)
    (ax,), looks, parts = panels(target), rule_looks(rules), []
    entries: Entries = []
    for at, (rule, rows) in enumerate(rules.items()):
        counts = rows[column].value_counts().sort_index()
        x, y = floats(counts.index), floats(counts) / len(rows)
        ax.vlines(x, 0, y, color=looks[rule].colour, linewidth=0.8, alpha=0.6)
        # Rules often share a point, so each is smaller than the one under it.
        (dots,) = ax.plot(x, y, linestyle="", **looks[rule].points(3 + 3.5 * (1 - (at + 1) / len(rules))))
        entries.append((dots, _label(rule, rows, int(counts.sum()))))
        parts.append(pd.DataFrame({"series": rule, column: x, "share_of_runs": y}))
    data = pd.concat(parts, ignore_index=True)
    span(ax, data[column])
    ax.set(ylim=(0, 1.1 * data["share_of_runs"].max()), xlabel="Exit window (segments)", ylabel="Probability")
    _finish(ax, about, entries, "Of all flows, with or without an exit.")
    return Chart(ax, data)


def _headrooms(rows: pd.DataFrame) -> pd.DataFrame:
    """The points of these answers. Where the headroom is unknown, its lower bound stands in for it."""
    known, least = floats(rows["headroom_rtts"]), np.full(len(rows), np.nan)
    if {"headroom_at_least_s", "min_rtt_ms"} <= set(rows):
        least = 1e3 * floats(rows["headroom_at_least_s"]) / floats(rows["min_rtt_ms"])
    least = np.where(least > 0, least, np.nan)  # A bound of 0 says nothing.
    bound = np.isnan(known)
    predicted = np.where(bound, is_predicted(rows, "headroom_at_least_s"), is_predicted(rows, "headroom_rtts"))
    points = rows[["rule", "file"]].assign(
        headroom_rtts=np.where(bound, least, known),
        goodput_mbps=floats(rows["goodput_mbps"]),
        lower_bound=bound,
        predicted=predicted,
    )
    return points.dropna(subset=["headroom_rtts", "goodput_mbps"])


def headroom(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    columns = ["headroom_rtts", "goodput_mbps"]
    require(runs, columns)
    rules = by_rule(runs, "goodput_mbps")
    points = {rule: _headrooms(rows) for rule, rows in rules.items()}
    if all(rows.empty for rows in points.values()):
        raise NothingToDrawError("No flow has a headroom, so there is nothing to draw. See the status column.")
    (ax,), looks = panels(target), rule_looks(rules)
    entries: Entries = []
    for rule, rows in points.items():
        many, look, predicted = len(rows) > MANY_POINTS, looks[rule], rows["predicted"].to_numpy(bool)
        (x, y), bound = (floats(rows[column]) for column in columns), rows["lower_bound"].to_numpy(bool)
        common: dict[str, Any] = {"alpha": 0.4 if many else 0.9, "clip_on": False, "in_layout": False}
        common["rasterized"] = many
        ax.plot(x[~predicted], y[~predicted], linestyle="", mew=0, **common, **look.points(3 if many else 5))
        ax.plot(x[predicted], y[predicted], linestyle="", **common, **look.predicted_points(3.5 if many else 5))
        ax.plot(x[bound], y[bound], color=look.colour, zorder=1.9, **common, **ARROW_LOOK)
        label = _label(rule, rules[rule], len(rows), _count_predicted(rows))
        marker = look.predicted_points(5) if len(rows) and predicted.all() else look.points()
        entries.append((Line2D([], [], linestyle="", **marker), label))
    data = pd.concat(points.values(), ignore_index=True)
    if _count_predicted(data):
        entries.append(_predicted_entry())
    if has_bounds := data["lower_bound"].any():
        entries.append((Line2D([], [], color=INK, marker=r"$\rightarrow$", ms=9, mew=0, linestyle=""), "lower bound"))
    span(ax, data["headroom_rtts"], room=1.12 if has_bounds else 1.06, floor=1)
    span(ax, data["goodput_mbps"], y=True, room=1.08)
    ax.set(xlabel="Headroom (min. RTTs)", ylabel="Exit goodput (Mb/s)")
    note = "Only flows with an exit."
    _finish(ax, about, entries, note, _count_predicted(data) > 0)
    return Chart(ax, data)


def _shares(
    rules: dict[str, pd.DataFrame], column: str, fills: dict[str, tuple[str, str]], target: Any, about: str, of: str
) -> Chart:
    """Of the flows that have one of the values in `fills`. Where that leaves any out, each rule has its count."""
    counts = {rule: int(rows[column].isin(list(fills)).sum()) for rule, rows in rules.items()}
    is_partial = any(counts[rule] < len(rows) for rule, rows in rules.items())
    predicted = {
        rule: int((is_predicted(rows, column) & rows[column].isin(list(fills))).sum()) for rule, rows in rules.items()
    }
    labels = []
    for rule, rows in rules.items():
        label = rule.replace(":", ": ").replace(",", ", ")
        label = literal(f"{label} ({counts[rule]:,}/{len(rows):,})" if is_partial else label, 20)
        labels.append(f"{label}\n{predicted[rule]:,} predicted" if predicted[rule] else label)
    (ax,) = panels(target, 1, chart.rows_inches(labels))
    data = pd.DataFrame(
        {
            "rule": rule,
            column: name,
            "runs": (count := int(rows[column].isin([name]).sum())),
            "share": count / len(rows),
            "share_of_judged": count / counts[rule] if counts[rule] else np.nan,
            "predicted": int((is_predicted(rows, column) & rows[column].isin([name])).sum()),
        }
        for rule, rows in rules.items()
        for name in fills
    )
    left = np.zeros(len(rules))
    entries: Entries = []
    for name, (colour, hatch) in fills.items():
        widths = 100 * np.nan_to_num(floats(data["share_of_judged"][data[column] == name]))
        look: dict[str, Any] = {"facecolor": colour, "hatch": hatch, "edgecolor": "white", "linewidth": 0}
        ax.barh(range(len(rules)), widths, 0.7, left, **look)
        entries.append((Patch(**look), name.replace("at-chokepoint", "at chokepoint")))
        left += widths
        if name == "at-chokepoint":
            too_late = np.array([100 * is_too_late(rows).sum() / max(counts[rule], 1) for rule, rows in rules.items()])
            if too_late.any():
                ax.barh(range(len(rules)), too_late, 0.7, left - too_late, **TOO_LATE_LOOK)
                entries.append((Patch(**TOO_LATE_LOOK), "of those, too late to avoid the loss"))
    for at in np.flatnonzero(left == 0).tolist():
        ax.text(2, at, "no flow can be judged", va="center", fontsize=canvas.SMALL_POINTS, color=GREY)
    chart.rows_axis(ax, labels)
    ax.set(xlim=(0, 100), xlabel=f"Share of {of} (%)")
    _finish(
        ax,
        about,
        entries,
        "In brackets: flows that can be judged, of all." if is_partial else "",
        any(predicted.values()),
    )
    return Chart(ax, data if column == "verdict" else data.drop(columns=["share_of_judged", "predicted"]))


def verdicts(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    return _shares(by_rule(runs, "verdict"), "verdict", VERDICTS, target, about, "judged flows")


def triggers(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    rules = {
        rule: rows.assign(trigger=rows["trigger"].fillna("no exit"))
        for rule, rows in by_rule(runs, "trigger").items()
        if rows["algorithm"].iloc[0].partition("-")[0] == "hystart"
    }
    if not rules:
        raise NothingToDrawError("The flows hold no version of HyStart. Add one, such as 'hystart-4.19'.")
    return _shares(rules, "trigger", TRIGGERS, target, about, "flows")


def mean_exits(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    rules = by_rule(runs, "exit_s")
    exits = {rule: rows["exit_s"].dropna().astype(float) for rule, rows in rules.items()}
    predicted = {rule: int((is_predicted(rows) & rows["exit_s"].notna()).sum()) for rule, rows in rules.items()}
    data = pd.DataFrame(
        {
            "rule": rule,
            "runs": len(rules[rule]),
            "exited": len(s),
            "mean_exit_s": s.mean(),
            "standard_error_s": s.sem(),
            "predicted": predicted[rule],
        }
        for rule, s in exits.items()
    )
    labels = [_label(rule, rules[rule], len(s), predicted[rule]) for rule, s in exits.items()]
    wrapped = [literal(label.replace(":", ": ").replace(",", ", ").replace("* (", ", est. ("), 22) for label in labels]
    (ax,), looks = panels(target, 1, chart.rows_inches(wrapped)), rule_looks(rules)
    for at, (rule, s) in enumerate(exits.items()):
        if len(s):
            error = floats([s.sem()]) if len(s) > 1 else None
            marker = looks[rule].predicted_points() if predicted[rule] else looks[rule].points()
            ax.errorbar(s.mean(), at, xerr=error, color=looks[rule].colour, capsize=2.5, lw=1, **marker)
    chart.rows_axis(ax, wrapped)
    if not canvas.log_if_wide(ax, data["mean_exit_s"]):
        ax.set_xlim(left=0)
    ax.set_xlabel("Mean exit time (s)")
    _finish(ax, about, [], "Of the flows that exited, with standard error.", any(predicted.values()))
    return Chart(ax, data)


def poster(runs: pd.DataFrame, target: Any, legend: LegendChoice) -> list[Axes]:
    """Draw the FreeBSD poster's figure 3: exit time, goodput at exit and headroom, side by side."""
    by_rule(runs, "exit_s")  # It refuses bad rows before a figure is opened.
    axes = panels(target, 3, widths=(1, 1, 1))
    if isinstance(figure := axes[0].figure, PaperFigure):
        figure.composed = True
        figure.set_size_inches(*POSTER_INCHES)
    figures: list[Callable[..., Chart]] = [exit_times, goodputs, headroom]
    for ax, draw in zip(axes, figures, strict=True):
        try:
            draw(runs, ax)
        except NothingToDrawError:
            say(ax, "No flow has this value.")
        place_legend(ax, legend)
    return axes
