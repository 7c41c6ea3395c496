"""Figures of many flows: what each rule would have done."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from searchtrace.present.plots import canvas, chart
from searchtrace.present.plots.canvas import Entries, is_ours, literal, panels
from searchtrace.present.plots.chart import Chart, NothingToDrawError, is_predicted, span
from searchtrace.present.plots.style import DASHES, GREY, INK, PALE, SKY, VERDICTS, Look, rule_looks
from searchtrace.stats.curves import cdf_points, floats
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
MANY_POINTS = 150


def by_rule(runs: pd.DataFrame, *needed: str) -> dict[str, pd.DataFrame]:
    """The rows of the flows that were replayed. Raises if none has the columns needed."""
    require(runs, ["algorithm", "params", "status", *needed])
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


def _label(rule: str, rows: pd.DataFrame, count: int) -> str:
    estimated = "exact" in rows and (rows["exact"].eq(False) & rows["status"].eq("exited") & ~is_predicted(rows)).any()
    return f"{rule}{'*' * bool(estimated)} ({count:,}/{len(rows):,})"


def _finish(ax: Axes, about: str, entries: Entries, note: str = "", predicted: bool = False) -> None:
    """What the title and the note say on a figure of ours, the labels say on a caller's axes."""
    label = ax.get_xlabel()
    canvas.name_kind(ax, "Replayed", about)
    if predicted:
        ax.set_xlabel(f"{label}\nreplayed; half-filled: predicted")
    starred = any("* (" in label for _, label in entries)
    if not is_ours(ax):
        entries = [(handle, label.replace("* (", ", est. (")) for handle, label in entries]
    canvas.legend(ax, entries, f"{note} {'*Holds estimates.' * starred}".strip())


def _predicted_entries(rules: dict[str, pd.DataFrame], looks: dict[str, Look]) -> Entries:
    """For each rule, how many of the points that are drawn come from the simulation."""
    return [
        (Line2D([], [], linestyle="", **looks[rule].predicted_points()), f"{rule}, predicted ({count:,})")
        for rule, rows in rules.items()
        if (count := int(is_predicted(rows).sum()))
    ]


def _cdf(column: str, axis: str, runs: pd.DataFrame, target: Any, about: str = "", with_loss: bool = False) -> Chart:
    rules = by_rule(runs, column)
    (ax,), looks = panels(target), rule_looks(rules)
    points = {rule: cdf_points(rule, column, rows[column], is_predicted(rows)) for rule, rows in rules.items()}
    curves = [(points[rule], looks[rule], False) for rule in rules]
    labels = [_label(rule, rows, len(points[rule])) for rule, rows in rules.items()]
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
        ax.text(1.015, height, "measured", fontsize=canvas.TINY_POINTS, **place)
    entries[len(rules) : len(rules)] = predicted = _predicted_entries(points, looks)
    ax.set_xlabel(axis)
    _finish(ax, about, entries, BELOW_ONE * some_missing, bool(predicted))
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


def _with_bounds(runs: pd.DataFrame) -> pd.DataFrame:
    """Where no loss ended slow start, the headroom is at least the time until the replay ended."""
    require(runs, ["headroom_rtts"])
    if not {"headroom_at_least_s", "min_rtt_ms"} <= set(runs):
        return runs.assign(lower_bound=False)
    known, least = floats(runs["headroom_rtts"]), 1e3 * floats(runs["headroom_at_least_s"]) / floats(runs["min_rtt_ms"])
    return runs.assign(headroom_rtts=np.where(np.isnan(known), least, known), lower_bound=np.isnan(known))


def headroom(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    columns = ["headroom_rtts", "goodput_mbps"]
    rules = by_rule(_with_bounds(runs), *columns)
    (ax,), looks = panels(target), rule_looks(rules)
    kept = ["rule", "file", *columns, "lower_bound", *["predicted"] * bool(is_predicted(runs).any())]
    points = {rule: rows.dropna(subset=columns)[kept] for rule, rows in rules.items()}
    entries: Entries = []
    for rule, rows in points.items():
        many, look, predicted = len(rows) > MANY_POINTS, looks[rule], is_predicted(rows)
        (x, y), bound = (floats(rows[column]) for column in columns), rows["lower_bound"].to_numpy(bool)
        common: dict[str, Any] = {"alpha": 0.4 if many else 0.9, "clip_on": False, "in_layout": False}
        common["rasterized"] = many
        ax.plot(x[~predicted], y[~predicted], linestyle="", mew=0, **common, **look.points(3 if many else 5))
        ax.plot(x[predicted], y[predicted], linestyle="", **common, **look.predicted_points())
        ax.plot(x[bound], y[bound], color=look.colour, zorder=1.9, **common, **ARROW_LOOK)
        entries.append((Line2D([], [], linestyle="", **look.points()), _label(rule, rules[rule], len(rows))))
    entries += _predicted_entries(points, looks)
    data = pd.concat(points.values(), ignore_index=True)
    if has_bounds := data["lower_bound"].any():
        entries.append((Line2D([], [], color=INK, marker=r"$\rightarrow$", ms=9, mew=0, linestyle=""), "lower bound"))
    span(ax, data["headroom_rtts"], room=1.12 if has_bounds else 1.06, floor=1)
    span(ax, data["goodput_mbps"], y=True, room=1.08)
    ax.set(xlabel="Headroom (min. RTTs)", ylabel="Exit goodput (Mb/s)")
    note = "Only flows with an exit."
    _finish(ax, about, entries, note, is_predicted(data).any())
    return Chart(ax, data)


def _shares(
    rules: dict[str, pd.DataFrame], column: str, fills: dict[str, tuple[str, str]], target: Any, about: str, of: str
) -> Chart:
    """Of the flows that have one of the values in `fills`. Where that leaves any out, each rule has its count."""
    counts = {rule: int(rows[column].isin(list(fills)).sum()) for rule, rows in rules.items()}
    is_partial = any(counts[rule] < len(rows) for rule, rows in rules.items())
    labels = [
        literal(rule.replace(":", ": ").replace(",", ", ") + f" ({counts[rule]:,}/{len(rows):,})" * is_partial, 20)
        for rule, rows in rules.items()
    ]
    (ax,) = panels(target, 1, chart.rows_inches(labels))
    data = pd.DataFrame(
        {
            "rule": rule,
            column: name,
            "runs": (count := int(rows[column].isin([name]).sum())),
            "share": count / len(rows),
            "share_of_judged": count / counts[rule] if counts[rule] else np.nan,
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
    for at in np.flatnonzero(left == 0).tolist():
        ax.text(2, at, "no flow can be judged", va="center", fontsize=canvas.SMALL_POINTS, color=GREY)
    chart.rows_axis(ax, labels)
    ax.set(xlim=(0, 100), xlabel=f"Share of {of} (%)")
    _finish(ax, about, entries, "In brackets: flows that can be judged, of all." * is_partial)
    return Chart(ax, data if column == "verdict" else data.drop(columns="share_of_judged"))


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
    data = pd.DataFrame(
        {
            "rule": rule,
            "runs": len(rules[rule]),
            "exited": len(s),
            "mean_exit_s": s.mean(),
            "standard_error_s": s.sem(),
        }
        for rule, s in exits.items()
    )
    labels = [_label(rule, rules[rule], len(s)) for rule, s in exits.items()]
    wrapped = [literal(label.replace(":", ": ").replace(",", ", ").replace("* (", ", est. ("), 22) for label in labels]
    (ax,), looks = panels(target, 1, chart.rows_inches(wrapped)), rule_looks(rules)
    for at, (rule, s) in enumerate(exits.items()):
        if len(s):
            error = floats([s.sem()]) if len(s) > 1 else None
            ax.errorbar(s.mean(), at, xerr=error, color=looks[rule].colour, capsize=2.5, lw=1, **looks[rule].points())
    chart.rows_axis(ax, wrapped)
    if not canvas.log_if_wide(ax, data["mean_exit_s"]):
        ax.set_xlim(left=0)
    ax.set_xlabel("Mean exit time (s)")
    _finish(ax, about, [], "Of the flows that exited, with standard error.")
    return Chart(ax, data)
