"""Each rule's predicted time, by size or in responses, with the recorded run, and resends beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from searchtrace.model.columns import Row
from searchtrace.predict.forecasts import BUSY, CURVE, RESENDS, TIMES, is_of_responses
from searchtrace.predict.self_check import has_failed
from searchtrace.present.plots import canvas
from searchtrace.present.plots.chart import rows_axis
from searchtrace.present.plots.style import Look, measured_look, rule_looks
from searchtrace.present.text import counted, size
from searchtrace.stats.summary import SAME_FLOW

PAGE_INCHES = 7.0
RECORDED = measured_look(0)
RECORDED_MARKS = 12
SAME_SIZE = 0.02  # Resends of transfers that differ by more do not compare.
MEDIAN_AND_QUARTILES = [0.5, 0.25, 0.75]  # In the order of a median and its range


def what_if(groups: Sequence[tuple[str, Sequence[Row]]], target: Any) -> list[Axes]:
    """Two panels for each group of predicted rows. One flow has its own ranges, and several their quartiles."""
    looks = rule_looks(dict.fromkeys(row["rule"] for _, rows in groups for row in rows))
    axes, pooled, has_recorded = _panels(target, len(groups), len(looks)), False, False
    for (name, rows), time_ax, resends_ax in zip(groups, axes[::2], axes[1::2], strict=True):
        by_rule = {rule: own for rule in looks if (own := [row for row in rows if row["rule"] == rule])}
        flows = max(by_rule.values(), key=len)
        checked = all(map(_is_checked, flows))
        if "curve" not in flows[0]:  # A row for each response
            _each_response(time_ax, by_rule, looks, BUSY, flows if checked else [])
            _each_response(resends_ax, by_rule, looks, RESENDS, [])
            flows, has_recorded = [row for row in flows if row["response"] == 1], has_recorded or checked
        elif any(map(is_of_responses, flows)):  # A curve by size would mostly show the pauses.
            _ranges(time_ax, by_rule, looks, BUSY, [row["recorded_busy_s"] for row in flows] if checked else [])
            time_ax.set_xlabel("Time in responses (s)")
            has_recorded |= checked
        else:
            _times(time_ax, by_rule, looks)
            has_recorded |= checked and _recorded_times(time_ax, flows)
            time_ax.set_ylim(0, None)
        if "curve" in flows[0]:
            _resends(resends_ax, by_rule, looks, flows)
        if len(flows) > 1:
            pooled, name = True, f"{name} ({counted(len(flows), 'flow')})"
        canvas.heading(time_ax, name)
        if not canvas.is_ours(time_ax):  # With no title or note, the axes say what they show.
            time_ax.set_ylabel(time_ax.get_ylabel() and "Predicted time (s)")
            time_ax.set_xlabel(time_ax.get_xlabel().replace("Time in", "Predicted time in"))
            resends_ax.set_xlabel(resends_ax.get_xlabel().replace("Segments resent", "Predicted resends"))
            if groups[1:]:
                place: dict[str, Any] = {"transform": time_ax.transAxes, "va": "top", "fontsize": canvas.SMALL_POINTS}
                time_ax.text(0.02, 0.98, canvas.literal(name, 46), **place)
    if len({frozenset(tuple(map(row.get, SAME_FLOW)) for row in rows) for _, rows in groups}) == 1 and groups[1:]:
        _same_scale(axes[::2])  # Senders on the same flows are there to be compared.
        _same_scale(axes[1::2])
    entries: canvas.Entries = [(Line2D([], [], **look.line(), **look.points(4)), rule) for rule, look in looks.items()]
    if has_recorded:
        entries.append((Line2D([], [], linestyle="", **RECORDED.points(4, hollow=True)), "measured"))
    spread = "quartiles over flows" if pooled else "nine flows in ten"
    canvas.legend(axes[0], entries, f"Rules are predicted. Bands: {spread}.")
    return axes


def _panels(target: Any, groups: int, rules: int) -> list[Axes]:
    axes = canvas.panels(target, 2 * groups, widths=(2, 1))
    if isinstance(figure := axes[0].figure, canvas.PaperFigure) and (target is None or isinstance(target, Figure)):
        figure.set_size_inches(PAGE_INCHES, groups * max(2.5, 0.8 + 0.16 * rules))
    return axes


def _same_scale(axes: Sequence[Axes]) -> None:
    widest, tallest = max((ax.get_xlim() for ax in axes), key=max), max((ax.get_ylim() for ax in axes), key=max)
    for ax in axes:
        ax.set(xlim=widest, ylim=ax.get_ylim() if ax.yaxis_inverted() else tallest)


def pooled_curve(rows: Sequence[Row], columns: Sequence[str]) -> pd.DataFrame:
    """Give a median and its range for each size that every flow reached, so that all points are alike."""
    points = pd.DataFrame(np.concatenate([row["curve"] for row in rows]), columns=CURVE).dropna(subset=columns[0])
    if len(rows) == 1:
        return points.set_index("size_mb")[list(columns)]
    sizes = points.groupby("size_mb")[columns[0]]
    return pd.DataFrame({share: sizes.quantile(share) for share in MEDIAN_AND_QUARTILES})[sizes.size() == len(rows)]


def _times(ax: Axes, by_rule: dict[str, list[Row]], looks: dict[str, Look]) -> None:
    for at, (rule, rows) in enumerate(by_rule.items()):
        curve, look = pooled_curve(rows, TIMES), looks[rule]
        median_s, low_s, high_s = curve.to_numpy().T
        ax.fill_between(curve.index, low_s, high_s, color=look.colour, alpha=0.16, linewidth=0)
        ax.plot(curve.index, median_s, **look.line())
        if len(curve):  # Rules often share a curve, so each has its marker at a size of its own.
            size_mb = curve.index[-1] * (0.3 + 0.7 * (at + 0.5) / len(by_rule))
            ax.plot(size_mb, np.interp(size_mb, curve.index, median_s), **look.points(4))
    ax.set(xlabel="Size acknowledged (MB)", ylabel="Download time (s)", xlim=(0, None))
    ax.grid(axis="y", color="#EEEEEE", linewidth=0.6)
    ax.set_axisbelow(True)


def _recorded_times(ax: Axes, flows: Sequence[Row]) -> bool:
    curve = pooled_curve(flows, ["recorded_s"])
    if len(curve):  # Only points that were measured, about evenly spaced
        wanted_mb = np.linspace(0, curve.index[-1], RECORDED_MARKS + 1)[1:]
        marks = curve.iloc[np.unique(curve.index.searchsorted(wanted_mb).clip(max=len(curve) - 1))]
        ax.plot(marks.index, marks.iloc[:, 0], linestyle="", zorder=4, **RECORDED.points(3.5, hollow=True))
    return bool(len(curve))


def _spread(rows: Sequence[Row], columns: Sequence[str]) -> Any:
    """A median and its range: one flow's own, or the quartiles of several."""
    if len(rows) == 1:
        return [rows[0][name] for name in columns]
    return np.quantile([row[columns[0]] for row in rows], MEDIAN_AND_QUARTILES)


def _by_response(rows: Sequence[Row], columns: Sequence[str]) -> tuple[list[int], Any]:
    groups: dict[int, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["response"], []).append(row)
    return list(groups), np.transpose([_spread(group, columns) for group in groups.values()])


def _each_response(
    ax: Axes, by_rule: dict[str, list[Row]], looks: dict[str, Look], columns: Sequence[str], recorded: Sequence[Row]
) -> None:
    for at, (rule, rows) in enumerate(by_rule.items()):
        numbers, (median, low, high) = _by_response(rows, columns)
        places = np.add(numbers, 0.6 * ((at + 0.5) / len(by_rule) - 0.5))  # Side by side, since rules often agree
        ax.vlines(places, low, high, color=looks[rule].colour, alpha=0.3, linewidth=3)
        ax.plot(places, median, linestyle="", clip_on=False, **looks[rule].points(4))
    if recorded:
        numbers, (median, *_) = _by_response(recorded, ["recorded_busy_s"])
        ax.plot(numbers, median, linestyle="", zorder=4, **RECORDED.points(5, hollow=True))
    ax.set(xlabel="Response", ylabel="Time (s)" if columns is BUSY else "Segments resent")
    ax.set_ylim(0, None if columns is BUSY else max(1, ax.get_ylim()[1]))
    for axis in (ax.xaxis, ax.yaxis) if columns is RESENDS else (ax.xaxis,):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _ranges(
    ax: Axes, by_rule: dict[str, list[Row]], looks: dict[str, Look], columns: Sequence[str], recorded: Sequence[float]
) -> None:
    bars = [(rule, _spread(rows, columns), looks[rule]) for rule, rows in by_rule.items()]
    if recorded:
        bars.append(("measured", np.quantile(recorded, MEDIAN_AND_QUARTILES), RECORDED))
    for at, (_, (median, low, high), look) in enumerate(bars):
        ax.plot([low, high], [at, at], color=look.colour, alpha=0.3, linewidth=5, solid_capstyle="butt")
        ax.plot(median, at, clip_on=False, zorder=4, **look.points(hollow=look is RECORDED))
    rows_axis(ax, [canvas.literal(name, 22) for name, *_ in bars])
    most = max(values[2] for _, values, _ in bars) or 1
    ax.set_xlim(-0.04 * most, 1.05 * most)


def _resends(ax: Axes, by_rule: dict[str, list[Row]], looks: dict[str, Look], flows: Sequence[Row]) -> None:
    compares = all(_compares(row) and _is_checked(row) for row in flows)
    _ranges(ax, by_rule, looks, RESENDS, [row["resent_segments"] for row in flows if compares])
    sizes = {size(round(row["size_mb"] * 1e6)) for row in flows}
    ax.set_xlabel(f"Segments resent in {sizes.pop() if len(sizes) == 1 else 'each transfer'}")
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")


def _is_checked(row: Row) -> bool:
    """Beside a failed self-check, the distance to what was measured would pass for a rule's doing."""
    return not has_failed(row.get("self_check_error"))


def _compares(row: Row) -> bool:
    """An older file has no count of segments, and its count of packets cannot stand beside a prediction."""
    return row.get("resent_segments") is not None and abs(row["recorded_mb"] / row["size_mb"] - 1) <= SAME_SIZE
