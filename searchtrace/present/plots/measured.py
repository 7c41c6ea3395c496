"""Figures of many flows: what the recorded senders really did. No rule is replayed in these."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from searchtrace.model.columns import RESULT
from searchtrace.model.errors import UsageError, suggest
from searchtrace.present.plots.canvas import Entries, legend, literal, log_if_wide, name_kind, panels
from searchtrace.present.plots.chart import (
    Chart,
    NothingToDrawError,
    cdf_points,
    draw_cdfs,
    rows_axis,
    rows_inches,
    span,
)
from searchtrace.present.plots.style import INK, measured_look
from searchtrace.stats.answers import floats
from searchtrace.stats.intervals import t_quantile
from searchtrace.stats.summary import in_groups, one_row_a_flow, require

AXES = {
    "transfer_mbps": "File throughput (Mb/s)",
    "transfer_s": "Download time (s)",
    "resent_packets": "Retransmissions (packets)",
    "resent_after_loss": "Packets resent in 7 s after the first loss",
    "sender_exit_cwnd_segments": "Sender's own exit window (segments)",
    "sender_exit_s": "Sender's own exit (s)",
}
OF_THE_FLOW = (  # The same in every rule's row
    *(column.name for column in RESULT if column.meaning.startswith("Measured") and column.kind is not str),
    *("first_loss_s", "first_loss_sent_s", "first_ecn_s", "goodput_at_loss_mbps", "bulk_start_s", "mss_bytes"),
    *("initial_rtt_ms", "min_rtt_ms", "unloaded_rtt_ms", "capacity_mbps", "chokepoint_s"),
)


def _series(table: pd.DataFrame, by: Sequence[str], *needed: str) -> dict[str, pd.DataFrame]:
    require(table, [*by, *needed])
    if table.dropna(subset=list(needed)).empty:
        raise NothingToDrawError(f"No flow has {' and '.join(needed)}, so there is nothing to draw.")
    return {", ".join(key) or "all flows": rows for key, rows in in_groups(table, by)}


def mean_downloads(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the mean time for each size, with a 95% interval."""
    means = rows.groupby("size_mb")["download_s"].agg(runs="count", mean_s="mean", error="sem").reset_index()
    # A mean of only the runs that got further would flatter the larger sizes.
    count = int(means["runs"].max())
    means = means[means["runs"] == count]
    half_s = means.pop("error") * t_quantile(count)
    return means.assign(low_s=means["mean_s"] - half_s, high_s=means["mean_s"] + half_s)


def download_times(downloads: pd.DataFrame, by: Sequence[str], target: Any, about: str = "") -> Chart:
    series = _series(downloads, by, "size_mb", "download_s")
    (ax,), parts, entries = panels(target), [], Entries()
    for at, (name, rows) in enumerate(series.items()):
        means = mean_downloads(rows)
        look, x = measured_look(at), floats(means["size_mb"])
        ax.fill_between(x, floats(means["low_s"]), floats(means["high_s"]), color=look.colour, alpha=0.15, lw=0)
        spacing = 0.18 if len(x) > 8 else None
        (line,) = ax.plot(x, floats(means["mean_s"]), markevery=spacing, **look.line(), **look.points(4, True))
        entries.append((line, f"{name} ({means['runs'].max():,})"))
        parts.append(means.assign(series=name)[["series", *means.columns]])
    data = pd.concat(parts, ignore_index=True)
    if not log_if_wide(ax, floats(data["size_mb"])):
        ax.set_xlim(left=0)
    if not log_if_wide(ax, floats(data["mean_s"]), y=True):
        ax.set_ylim(bottom=0)
    ax.set(xlabel="Download size (MB)", ylabel="Mean download time (s)")
    name_kind(ax, "Measured", about)
    legend(ax, entries, "95% intervals; sizes that every flow reached.")
    return Chart(ax, data)


def _cdf(column: str, note: str, runs: pd.DataFrame, by: Sequence[str], target: Any, about: str = "") -> Chart:
    series = _series(one_row_a_flow(runs), by, column)
    (ax,) = panels(target)
    curves = [
        (cdf_points(name, column, rows[column]), measured_look(at), True)
        for at, (name, rows) in enumerate(series.items())
    ]
    labels = [f"{name} ({len(rows):,})" for name, rows in series.items()]
    handles = draw_cdfs(ax, curves, column)
    ax.set_xlabel(AXES[column])
    name_kind(ax, "Measured", about)
    legend(ax, list(zip(handles, labels, strict=True)), note)
    return Chart(ax, pd.concat([points for points, _, _ in curves], ignore_index=True))


retransmissions = partial(_cdf, "resent_after_loss", "A flow with no loss counts as 0.")
throughputs = partial(_cdf, "transfer_mbps", "")


def throughput_by_window(runs: pd.DataFrame, by: Sequence[str], target: Any, about: str = "") -> Chart:
    columns = ["sender_exit_cwnd_segments", "transfer_mbps"]
    series = _series(one_row_a_flow(runs), by, *columns)
    (ax,), parts, entries = panels(target), [], Entries()
    for at, (name, rows) in enumerate(series.items()):
        parts.append(rows.dropna(subset=columns).assign(series=name)[["series", "file", *columns]])
        x, y = (floats(parts[-1][column]) for column in columns)
        (dots,) = ax.plot(x, y, linestyle="", mew=0.8, rasterized=len(x) > 150, **measured_look(at).points(4.5, True))
        entries.append((dots, f"{name} ({len(x):,}/{len(rows):,})"))
    data = pd.concat(parts, ignore_index=True)
    span(ax, data[columns[0]])
    span(ax, data[columns[1]], y=True, room=1.1)
    ax.set(xlabel=AXES[columns[0]], ylabel=AXES[columns[1]])
    name_kind(ax, "Measured", about)
    legend(ax, entries, "Only senders that left slow start by themselves.")
    return Chart(ax, data)


def means(runs: pd.DataFrame, by: Sequence[str], target: Any, about: str = "", column: str = "resent_packets") -> Chart:
    if column not in OF_THE_FLOW:
        raise UsageError(f"'{column}' is not a number that was measured. {suggest(str(column), OF_THE_FLOW)}")
    values = {
        name: rows[column].dropna().astype(float) for name, rows in _series(one_row_a_flow(runs), by, column).items()
    }
    data = pd.DataFrame(
        {"series": name, "runs": len(v), "mean": v.mean(), "standard_error": v.sem()} for name, v in values.items()
    )
    labels = [literal(f"{name} ({len(v):,})", 22) for name, v in values.items()]
    (ax,) = panels(target, 1, rows_inches(labels))
    errors, look = np.nan_to_num(floats(data["standard_error"])), measured_look(0).points(hollow=True)
    ax.errorbar(floats(data["mean"]), range(len(data)), xerr=errors, ls="", color=INK, capsize=2.5, lw=1, **look)
    rows_axis(ax, labels)
    unit = next((declared.unit for declared in RESULT if declared.name == column), "")
    ax.set_xlabel(AXES.get(column) or literal(f"{column} ({unit})" if unit else column))
    name_kind(ax, "Measured", about)
    legend(ax, [], "Mean, with standard error.")
    return Chart(ax, data)
