"""Figures of many runs: what each rule would have done."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from searchtrace.campaign.summary import has_result, one_row_a_flow, require, rule_titles
from searchtrace.present.plots.canvas import heading, legend, literal, log_if_wide, panels
from searchtrace.present.plots.chart import (
    Chart,
    NothingToDrawError,
    cdf_points,
    draw_cdfs,
    floats,
    rows_axis,
    rows_inches,
)
from searchtrace.present.plots.style import DASHES, INK, PALE, SKY, VERDICTS, Look, rule_looks

TRIGGERS = {
    "train": ("#004488", ""),
    "rtt-rose": (SKY, "////"),
    "min-rtt-fell": ("#DDAA33", "xxxx"),
    "no exit": (PALE, ""),
}
BELOW_ONE = "A curve ends below 1 where runs had no exit."


def _by_rule(runs: pd.DataFrame, *needed: str) -> dict[str, pd.DataFrame]:
    """The rows of the runs that were replayed. Raises if none has the columns needed."""
    require(runs, ["algorithm", "params", "status", *needed])
    rows = runs.assign(rule=rule_titles(runs))[has_result(runs)]
    if rows.empty:
        raise NothingToDrawError(
            "No run could be replayed, so there is nothing to draw. See the reason and error columns."
        )
    if rows.dropna(subset=list(needed)).empty:
        raise NothingToDrawError(
            f"No run has {' and '.join(needed)}, so there is nothing to draw. See the status column."
        )
    return {str(rule): of_rule for rule, of_rule in rows.groupby("rule", sort=False)}


def _label(rule: str, rows: pd.DataFrame, count: int) -> str:
    estimated = "exact" in rows and (rows["exact"].eq(False) & rows["status"].eq("exited")).any()
    return f"{rule}{'*' * bool(estimated)} ({count:,}/{len(rows):,})"


def _note(first: str, labels: list[str]) -> str:
    return f"{first} {'*Holds estimates.' * any('* (' in label for label in labels)}".strip()


def _cdf(runs: pd.DataFrame, target: Any, column: str, axis: str, about: str, with_loss: bool = False) -> Chart:
    rules = _by_rule(runs, column)
    (ax,), looks = panels(target), rule_looks(rules)
    curves = [(cdf_points(rule, column, rows[column]), looks[rule], False) for rule, rows in rules.items()]
    labels = [_label(rule, rows, len(curve[0])) for (rule, rows), curve in zip(rules.items(), curves, strict=True)]
    some_missing = any(rows[column].isna().any() for rows in rules.values())
    if with_loss and {"goodput_at_loss_mbps", "valid_until_reason"} <= set(runs):
        flows = one_row_a_flow(runs)
        at_loss = flows["goodput_at_loss_mbps"].where(flows["valid_until_reason"].isin(["loss"]))
        if at_loss.notna().any():
            curves.append((cdf_points("first loss", column, at_loss), Look(INK, "x", DASHES[0]), True))
            labels.append(f"at first loss ({at_loss.count():,}/{len(flows):,})")
    handles = draw_cdfs(ax, curves, column, log_ratio=1e9 if with_loss else 30)
    ax.set_xlabel(axis)
    heading(ax, f"Replayed{about}")
    legend(ax, list(zip(handles, labels, strict=True)), _note(BELOW_ONE * some_missing, labels))
    return Chart(ax, pd.concat([points for points, _, _ in curves], ignore_index=True))


def exit_times(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    return _cdf(runs, target, "exit_s", "Exit time (s)", about)


def goodputs(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    return _cdf(runs, target, "goodput_mbps", "Goodput at exit (Mb/s)", about, with_loss=True)


def exit_windows(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    return _cdf(runs, target, "exit_cwnd_segments", "Exit window (segments)", about)


def headroom(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    columns = ["headroom_rtts", "goodput_mbps"]
    rules = _by_rule(runs, *columns)
    (ax,), looks = panels(target), rule_looks(rules)
    points = {rule: rows.dropna(subset=columns)[["rule", "file", *columns]] for rule, rows in rules.items()}
    entries: list[tuple[Artist, str]] = []
    for rule, rows in points.items():
        many = len(rows) > 150
        x, y = (floats(rows[column]) for column in columns)
        ax.plot(
            x,
            y,
            linestyle="",
            alpha=0.4 if many else 0.85,
            mew=0,
            clip_on=False,
            in_layout=False,
            rasterized=many,
            **looks[rule].points(3 if many else 5),
        )
        entries.append((Line2D([], [], linestyle="", **looks[rule].points()), _label(rule, rules[rule], len(rows))))
    data = pd.concat(points.values(), ignore_index=True)
    ax.set(xlabel="Headroom (minimum RTTs)", ylabel="Goodput at exit (Mb/s)")
    ax.set(xlim=(0, 1.06 * data["headroom_rtts"].max() or 1), ylim=(0, 1.08 * data["goodput_mbps"].max() or 1))
    heading(ax, f"Replayed{about}")
    legend(ax, entries, _note("Only runs with an exit and then a loss.", [label for _, label in entries]))
    return Chart(ax, data)


def _shares(
    rules: dict[str, pd.DataFrame], column: str, fills: dict[str, tuple[str, str]], target: Any, about: str
) -> Chart:
    labels = [literal(rule.replace(":", ": ").replace(",", ", "), 20) for rule in rules]
    (ax,) = panels(target, 1, rows_inches(labels))
    data = pd.DataFrame(
        {
            "rule": rule,
            column: name,
            "runs": (count := int(rows[column].isin([name]).sum())),
            "share": count / len(rows),
        }
        for rule, rows in rules.items()
        for name in fills
    )
    left = np.zeros(len(rules))
    entries: list[tuple[Artist, str]] = []
    for name, (colour, hatch) in fills.items():
        widths = 100 * floats(data["share"][data[column] == name])
        look: dict[str, Any] = {"facecolor": colour, "hatch": hatch, "edgecolor": "white", "linewidth": 0}
        ax.barh(range(len(rules)), widths, 0.7, left, **look)
        entries.append((Patch(**look), name.replace("at-chokepoint", "at chokepoint")))
        left += widths
    rows_axis(ax, labels)
    ax.set(xlim=(0, 100), xlabel="Share of runs (%)")
    heading(ax, f"Replayed{about}")
    legend(ax, entries)
    return Chart(ax, data)


def verdicts(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    return _shares(_by_rule(runs, "verdict"), "verdict", VERDICTS, target, about)


def triggers(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    rules = {
        rule: rows.assign(trigger=rows["trigger"].fillna("no exit"))
        for rule, rows in _by_rule(runs, "trigger").items()
        if rows["algorithm"].iloc[0].partition("-")[0] == "hystart"
    }
    if not rules:
        raise NothingToDrawError("The runs hold no version of HyStart. Add one, such as 'hystart-4.19'.")
    return _shares(rules, "trigger", TRIGGERS, target, about)


def mean_exits(runs: pd.DataFrame, target: Any, about: str = "") -> Chart:
    rules = _by_rule(runs, "exit_s")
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
    wrapped = [literal(label.replace(":", ": ").replace(",", ", "), 22) for label in labels]
    (ax,), looks = panels(target, 1, rows_inches(wrapped)), rule_looks(rules)
    for at, (rule, s) in enumerate(exits.items()):
        if len(s):
            error = floats([s.sem()]) if len(s) > 1 else None
            ax.errorbar(s.mean(), at, xerr=error, color=looks[rule].colour, capsize=2.5, lw=1, **looks[rule].points())
    rows_axis(ax, wrapped)
    if not log_if_wide(ax, data["mean_exit_s"], 100):
        ax.set_xlim(left=0)
    ax.set_xlabel("Mean exit time (s)")
    heading(ax, f"Replayed{about}")
    legend(ax, [], _note("Of the runs that exited, with standard error.", labels))
    return Chart(ax, data)
