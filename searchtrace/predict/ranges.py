"""Turns the runs of one rule and sender into a prediction with ranges, or declines to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from searchtrace.evaluate.waiting import covered_us
from searchtrace.model import limits
from searchtrace.model.arrays import Array, run_starts
from searchtrace.model.errors import RuleError
from searchtrace.path.model import PathFacts
from searchtrace.predict.draws import Draw
from searchtrace.predict.runs import Download, Run, Stage
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.senders import Sender
from searchtrace.rules.base import ExitRule

TAIL = 0.1  # Of the runs, left out on each side of a range
RESENDS_ERROR = 0.15
WIDEST_RANGE = 3  # Longest over shortest, on a path that was never full. Past that the range says nothing.
UNFINISHED = (
    f"The transfer cannot finish: the sender gave up, or it took over {limits.SIMULATED_S:,} s. "
    "Check the path's rate and loss and the rule's window, or give a smaller size."
)
CAUSES = {
    "path-unknown": "the path is unknown",
    "path-never-full": "the flow never filled the path",
    "size-unknown": "the input stops before the transfer does",
    "too-large": "the transfer is past the limit",
    "too-much": "size, runs and rules are past the limit",
    "sender-limited": "the application set the pace",
    "rows-missing": "the log leaves out much of the transfer",
    "chance-losses": "the time depends on where a few random losses fall",
    "misfit": "the model does not fit this flow",
}


class Doubt(NamedTuple):
    """This says why a prediction is declined. Programs go by the code, and people by the words."""

    code: str  # One of CAUSES
    reason: str  # With this flow's own figures, and the remedy

    @classmethod
    def of(cls, code: str, detail: str) -> "Doubt":
        """Make the doubt of that code. The text `detail` continues the cause's words."""
        return cls(code, CAUSES[code] + detail)


class Range(NamedTuple):
    median: float
    low: float
    high: float


class Margin(NamedTuple):
    """What the ends of a range are multiplied by, for the model's own error."""

    low: float = 1.0
    high: float = 1.0
    missed_resends: float = 0.0  # By the self-check. The range of resends moves out by as many, on that side.
    most_mbps: float = math.inf  # A rate that the user gave. No range reaches below the time that it allows.

    @classmethod
    def of(cls, error: float) -> "Margin":
        return cls(1 / (1 + error), 1 + error)


class EachRun(NamedTuple):
    """A row for each draw. Every rule and sender of a flow has the same draws, so these pair up."""

    busy_s: Array  # A column for each response
    resends: Array  # Likewise
    peak_rtt_ms: Array
    parallel_s: Array | float = 0.0  # What `busy_s` counts more than once, because connections ran together

    @property
    def waiting_s(self) -> Array:
        """Return the time in which any data was unacknowledged."""
        return np.asarray(self.busy_s.sum(axis=1) - self.parallel_s)


@dataclass(frozen=True)
class RulePrediction:
    rule: ExitRule
    sender: Sender
    status: Literal["predicted", "declined", "error"]
    reason: str = ""
    reason_code: str | None = None  # If it was declined
    times_s: Sequence[Range] = ()  # One for each size
    busy_s: Range | None = None
    resends: Range | None = None
    exit_s: float | None = None  # Medians, where at least half of the runs exit
    exit_window: int | None = None
    peak_rtt_ms: float | None = None
    rival_share: float | None = None
    runs: EachRun | None = None
    margin: Margin = Margin()  # noqa: RUF009 (a tuple)
    download: Download | None = None  # With `typical`, it repeats the run of the median time.
    typical: Draw | None = None

    @classmethod
    def declined(cls, rule: ExitRule, sender: Sender, doubt: Doubt) -> "RulePrediction":
        return cls(rule, sender, "declined", doubt.reason, doubt.code)


def ranges_of(values: Array, margin: Margin) -> list[Range]:
    """For each column. This is np.quantile, which would take as long as a small flow's runs."""
    rising, places = np.sort(values, axis=0), np.array([0.5, TAIL, 1 - TAIL]) * (len(values) - 1)
    below = places.astype(int)
    found = rising[below] + (places - below)[:, None] * (rising.take(below + 1, 0, mode="clip") - rising[below])
    return list(map(Range, *(found * [[1], [margin.low], [margin.high]]).tolist()))


def range_of(values: Array, margin: Margin) -> Range:
    return ranges_of(values[:, None], margin)[0]


def resends_of(values: Array, margin: Margin) -> Range:
    median, low, high = range_of(values, Margin.of(RESENDS_ERROR))
    low, high = max(0, low + min(0, margin.missed_resends)), high + max(0, margin.missed_resends)
    return Range(round(median), round(low), round(high))


def _no_sooner(times_s: Range, size_bytes: int, waits_us: float, margin: Margin) -> Range:
    least_s = (8 * size_bytes / margin.most_mbps + waits_us) / 1e6 if math.isfinite(margin.most_mbps) else 0
    return Range(*(max(time_s, least_s) for time_s in times_s))


def each_run(runs: Sequence[Run], scenario: Scenario) -> EachRun:
    """They must have finished. For a visit, the responses of its other flows follow those of the first."""
    flows = [(0, scenario), *scenario.companions]
    busy_us, resends, spans_us, peaks_us = [], [], [], []
    for (later_us, flow), outcomes in zip(
        flows, zip(*([run.outcome, *run.others] for run in runs), strict=True), strict=False
    ):
        started_us, ended_us = np.array([[each.started_us, each.ended_us] for each in outcomes]).swapaxes(0, 1)
        started_us[:, 1:] = np.maximum(started_us[:, 1:], ended_us[:, :-1])  # An overlap counts for the earlier write.
        firsts = run_starts(np.array([write.response for write in flow.writes] or [0])).nonzero()[0]
        busy_us.append(np.add.reduceat(ended_us - started_us, firsts, axis=1))
        resends.append(np.add.reduceat(np.diff([[0, *each.resent_by_end] for each in outcomes]), firsts, axis=1))
        spans_us.append(np.stack([started_us, ended_us], axis=2) + later_us)
        peaks_us.append([each.peak_rtt_us for each in outcomes])
    found = EachRun(np.hstack(busy_us) / 1e6, np.hstack(resends), np.max(peaks_us, axis=0) / 1e3)
    if len(spans_us) == 1:
        return found
    waiting_s = np.array([covered_us(spans) for spans in np.concatenate(spans_us, axis=1)]) / 1e6
    return found._replace(parallel_s=found.waiting_s - waiting_s)


def possible(path: PathFacts) -> list[PathFacts]:
    return [tie.path for tie in path.ties] or [path]


def predict_one(download: Download, stage: Stage, margin: Margin) -> RulePrediction:
    rule, sender, scenario = download.rule, download.sender, download.scenario
    try:
        runs = download.runs(stage, with_rivals_share=True)
    except RuleError as failure:
        return RulePrediction(rule, sender, "error", str(failure))
    if not runs[-1].finished:
        return RulePrediction(rule, sender, "error", UNFINISHED)
    each, outcomes = each_run(runs, scenario), [run.outcome for run in runs]
    busy_s = each.waiting_s
    never_full = all(path.mbps is None and not (path.hidden_queue or path.policer) for path in possible(scenario.path))
    if never_full and not scenario.writes and busy_s.max() > WIDEST_RANGE * busy_s.min():
        span = f", which leaves {busy_s.min():.3g} to {busy_s.max():.3g} s. Give --capacity"
        return RulePrediction.declined(rule, sender, Doubt.of("path-never-full", span))
    times_s = (np.array([outcome.milestones_us for outcome in outcomes]) + scenario.opening_us) / 1e6
    exits = [outcome for outcome in outcomes if outcome.exit_us >= 0]
    usual, shares = 2 * len(exits) >= len(outcomes), [run.rival_share for run in runs if run.rival_share is not None]
    # The unloaded RTT includes the time of one segment on the link.
    sent_bytes = [max(0, size - scenario.opening_bytes - scenario.mss_bytes) for size in download.sizes_bytes]
    rtt_us = 1e3 * (scenario.path.rtt_ms or 0)
    return RulePrediction(
        rule,
        sender,
        "predicted",
        times_s=[
            _no_sooner(found, size_bytes, scenario.opening_us + rtt_us, margin)
            for found, size_bytes in zip(ranges_of(times_s, margin), sent_bytes, strict=True)
        ],
        busy_s=_no_sooner(range_of(busy_s, margin), sent_bytes[-1], rtt_us, margin),
        resends=resends_of(each.resends.sum(axis=1), margin),
        exit_s=(median([int(o.exit_us) for o in exits]) + scenario.start_us) / 1e6 if usual else None,
        exit_window=round(median([int(o.exit_window) for o in exits])) if usual else None,
        peak_rtt_ms=median(each.peak_rtt_ms.tolist()),
        rival_share=median(shares) if shares else None,
        runs=each,
        margin=margin,
        download=download,
        typical=stage.draws[int(busy_s.argsort(kind="stable")[len(runs) // 2])],
    )
