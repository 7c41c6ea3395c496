"""Figures of many runs. Each takes the rows of `batch`, draws on `ax` or on a new figure, and returns the axes.

The figures of one flow are `Result.plot`. In a legend, (6/12) means that 6 of the 12 runs have the value.
Where a replay cannot tell a value, the rows' prediction is drawn with a half-filled marker, and the legend counts it.
On a caller's axes there is no title or footnote. `legend` is True, False, or "shared" for one below all the panels.

A shared legend needs layout="constrained". A star or "est." in a legend means that some values are estimates.

The papers' figures, whose sources are in docs/rules.md, follow their captions and text.

The Linux paper: 2 is Result.plot("transfer"); 3 is "flow" and "flight", without the kernel's states, which a capture
lacks; 4a, 9a and 10a are `measured_downloads`; 4b is `measured_retransmissions`; 7 is `measured_means` of
transfer_mbps, with signal strength as a label; 8 is `measured_throughputs`; 9b and 10b are `mean_exits`; 9c and 10c
are `measured_means` of resent_packets.

The poster: 2 is Result.plot(), and 3 is `poster`. The slides: "transfer", "best" and `measured_downloads`.

Bruhn et al.: 3a is "first-rtts"; 3b is `measured_rtts`; 4 and 9b are `exit_windows` with cumulative=False; 5, 6 and
9a are `measured_throughputs`; 7 is `measured_throughput_by_window`; 8 is "hystart" with rule="hystart-4.19".
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from searchtrace.api.result import Result as _Result
from searchtrace.api.rows_to_show import poster_rows as _poster_rows
from searchtrace.model.errors import UsageError as _UsageError
from searchtrace.present.plots import advice_figures as _advice
from searchtrace.present.plots import composing as _composing
from searchtrace.present.plots import measured as _measured
from searchtrace.present.plots import replayed as _replayed
from searchtrace.present.plots import rtts as _rtts
from searchtrace.present.plots.canvas import save
from searchtrace.present.plots.chart import Chart as _Chart
from searchtrace.present.plots.composing import LegendChoice as _Legend
from searchtrace.rules.catalog import Rules as _Rules
from searchtrace.run.settings import Settings as _Settings
from searchtrace.stats import grouping as _grouping
from searchtrace.stats import summary as _summary

__all__ = [
    "exit_times",
    "exit_windows",
    "gain_against_cost",
    "goodputs",
    "headroom",
    "mean_exits",
    "measured_downloads",
    "measured_means",
    "measured_retransmissions",
    "measured_rtts",
    "measured_throughput_by_window",
    "measured_throughputs",
    "poster",
    "save",
    "triggers",
    "verdicts",
]


def _draw(figure: Callable[..., _Chart], legend: _Legend, *arguments: Any, **options: Any) -> Axes:
    _composing.check_legend(legend)
    _composing.place_legend(ax := figure(*arguments, **options).ax, legend)
    return ax


def poster(
    source: Any,
    rules: _Rules = None,
    *,
    ax: Any = None,
    legend: _Legend = "shared",
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: float | None = None,
    jobs: int | None = None,
    cache: bool = True,
) -> list[Axes]:
    """`exit_times`, `goodputs` and `headroom` side by side, as in the FreeBSD poster. Returns the three axes.

    Where a replay cannot tell, it draws the prediction with a half-filled marker. Rows must hold theirs already.

    Args:
        source: What `batch` takes; or its rows, as a DataFrame or as files.
        rules: By default search, hystart and hystart++; or all that the rows hold.
        ax: Three axes of your own.
        flow, paced, capacity_mbps, jobs, cache: As in `batch`.
    """
    _composing.check_legend(legend)
    settings = _Settings(flow=flow, paced=paced, capacity_mbps=capacity_mbps, jobs=jobs, cache=cache)
    return _replayed.poster(_poster_rows(source, rules, settings), ax, legend)


def exit_times(runs: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """CDF of each rule's exit time, over all runs."""
    return _draw(_replayed.exit_times, legend, runs, ax)


def goodputs(runs: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """CDF of each rule's goodput at exit, and of goodput at a loss that ended slow start."""
    return _draw(_replayed.goodputs, legend, runs, ax)


def headroom(runs: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """Goodput at exit against headroom. An arrow marks a lower bound, where no loss was seen."""
    return _draw(_replayed.headroom, legend, runs, ax)


def verdicts(runs: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """The share of each verdict, by rule, among the runs that can be judged."""
    return _draw(_replayed.verdicts, legend, runs, ax)


def exit_windows(
    runs: pd.DataFrame, *, cumulative: bool = True, ax: Axes | None = None, legend: _Legend = True
) -> Axes:
    """CDF of the window with which each rule exits; or, if not `cumulative`, the probability of each window."""
    return _draw(_replayed.exit_windows if cumulative else _replayed.exit_window_shares, legend, runs, ax)


def triggers(runs: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """Why HyStart fired, for each version and patch among the rules."""
    return _draw(_replayed.triggers, legend, runs, ax)


def mean_exits(runs: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """Each rule's mean exit time, with standard error."""
    return _draw(_replayed.mean_exits, legend, runs, ax)


def gain_against_cost(advice: pd.DataFrame, *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """Each candidate's predicted change in time against its resends. Takes the rows of `advise`, or one group's."""
    return _draw(_advice.gain_against_cost, legend, advice, ax)


def _grouped(table: pd.DataFrame, by: Any) -> tuple[pd.DataFrame, list[str]]:
    _summary.require(table, [])
    names = _grouping.check_grouping(by, [str(name) for name in table.columns])
    return _grouping.with_bands(table, names), names


def measured_downloads(
    downloads: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None, legend: _Legend = True
) -> Axes:
    """Mean time to download each size, with 95% intervals. Takes the table of `download_times`."""
    return _draw(_measured.download_times, legend, *_grouped(downloads, by), ax)


def measured_retransmissions(
    runs: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None, legend: _Legend = True
) -> Axes:
    """CDF of the packets resent in the 7 s after the first loss."""
    return _draw(_measured.retransmissions, legend, *_grouped(runs, by), ax)


def measured_throughputs(
    runs: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None, legend: _Legend = True
) -> Axes:
    """CDF of file throughput: size over duration, the handshake included."""
    return _draw(_measured.throughputs, legend, *_grouped(runs, by), ax)


def measured_throughput_by_window(
    runs: pd.DataFrame, *, by: str | Sequence[str] = (), ax: Axes | None = None, legend: _Legend = True
) -> Axes:
    """File throughput against the window at which the recorded sender left slow start."""
    return _draw(_measured.throughput_by_window, legend, *_grouped(runs, by), ax)


def measured_means(
    runs: pd.DataFrame, column: str, *, by: str | Sequence[str] = (), ax: Axes | None = None, legend: _Legend = True
) -> Axes:
    """The mean of a measured column, such as resent_packets, for each label, with standard error."""
    return _draw(_measured.means, legend, *_grouped(runs, by), ax, column=column)


def measured_rtts(results: _Result | Mapping[str, _Result], *, ax: Axes | None = None, legend: _Legend = True) -> Axes:
    """Mean RTT by packet number, with quartiles. Takes what `analyze` returns, or a dict with one for each group."""
    _composing.check_legend(legend)
    named = results if isinstance(results, Mapping) else {"all flows": results}
    if not named or not all(isinstance(result, _Result) for result in named.values()):
        raise _UsageError("Rows hold no RTT samples. Give analyze(files), or a dict with one for each group.")
    groups = {name: [analysis.trace for analysis in result._fit] for name, result in named.items()}
    if any(trace.predicted for traces in groups.values() for trace in traces):
        raise _UsageError("A simulated flow was not measured. Draw it with plot('mean-rtts').")
    _composing.place_legend(drawn := _rtts.rtts_by_packet(groups, ax), legend)
    return drawn
