"""Figures of many runs. Each takes the rows of `batch`, draws on `ax` or on a new figure, and returns the axes.

The figures of one flow are `Result.plot`. In a legend, (6/12) means that 6 of the 12 runs have the value.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from searchtrace.campaign import labels as _labelling
from searchtrace.campaign import summary as _summary
from searchtrace.present.plots import measured as _measured
from searchtrace.present.plots import replayed as _replayed
from searchtrace.present.plots.canvas import save

__all__ = [
    "exit_times",
    "exit_windows",
    "goodputs",
    "headroom",
    "mean_exits",
    "measured_downloads",
    "measured_means",
    "measured_retransmissions",
    "measured_throughput_by_window",
    "measured_throughputs",
    "save",
    "triggers",
    "verdicts",
]


def exit_times(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """CDF of each rule's exit time, over all runs."""
    return _replayed.exit_times(runs, ax).ax


def goodputs(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """CDF of each rule's goodput at exit, and of goodput at a loss that ended slow start."""
    return _replayed.goodputs(runs, ax).ax


def headroom(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Goodput at exit against headroom."""
    return _replayed.headroom(runs, ax).ax


def verdicts(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The share of each verdict, by rule."""
    return _replayed.verdicts(runs, ax).ax


def exit_windows(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """CDF of the window with which each rule exits."""
    return _replayed.exit_windows(runs, ax).ax


def triggers(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Why HyStart fired, for each version and patch among the rules."""
    return _replayed.triggers(runs, ax).ax


def mean_exits(runs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each rule's mean exit time, with standard error."""
    return _replayed.mean_exits(runs, ax).ax


def _labels(table: pd.DataFrame, by: Any) -> list[str]:
    _summary.require(table, [])
    return _labelling.check_grouping(by, [str(name) for name in table.columns])


def measured_downloads(downloads: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """Mean time to download each size, with 95% intervals. Takes the table of `download_times`."""
    return _measured.download_times(downloads, _labels(downloads, by), ax).ax


def measured_retransmissions(runs: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """CDF of the packets resent in the 7 s after the first loss."""
    return _measured.retransmissions(runs, _labels(runs, by), ax).ax


def measured_throughputs(runs: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """CDF of file throughput: size over duration, the handshake included."""
    return _measured.throughputs(runs, _labels(runs, by), ax).ax


def measured_throughput_by_window(runs: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """File throughput against the window at which the recorded sender left slow start."""
    return _measured.throughput_by_window(runs, _labels(runs, by), ax).ax


def measured_means(runs: pd.DataFrame, column: str, *, by: str | Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """The mean of a measured column, such as resent_packets, for each label, with standard error."""
    return _measured.means(runs, _labels(runs, by), ax, column=column).ax
