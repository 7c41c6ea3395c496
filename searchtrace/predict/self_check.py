"""The recorded sender, simulated on its own fitted path: the one prediction whose answer is known."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from searchtrace.evaluate.recorded_sender import RecordedSender
from searchtrace.evaluate.waiting import covered_us, joined
from searchtrace.model import limits
from searchtrace.model.trace import Trace
from searchtrace.path.model import PathFacts
from searchtrace.predict.ranges import RESENDS_ERROR, Doubt, EachRun, Margin, Range, each_run, range_of
from searchtrace.predict.runs import Download, Stage
from searchtrace.predict.senders import LINUX, Sender
from searchtrace.rules.base import ExitRule
from searchtrace.rules.bbr_startup import Bbr
from searchtrace.rules.catalog import NoExit
from searchtrace.rules.hystart import HyStart

NEAR_ENOUGH = 0.1  # A self-check further off has failed: it gets a warning, and nothing is set against the record.
FAR_OFF = 0.5  # And one this far off declines: the model is not of this flow.
# Of the data. A module's second of silence at its exit leaves out far less, and one that skips avoidance far more.
MUCH_UNLOGGED = 0.25
FEW_RESENDS = 3  # A probe or one reordered burst resends so many segments, and the model has neither.


class SelfCheck(NamedTuple):
    sender: str  # What was simulated, in words
    predicted_s: float  # All are times in which data was unacknowledged.
    recorded_s: float
    low_s: float  # The range of the runs
    high_s: float
    resends: Range  # Of the runs, in segments
    recorded_resends: int | None
    is_among_runs: bool = False  # One run was as fast as the record, and one as slow.

    @property
    def missed_resends(self) -> float:
        """The recorded resends less the runs' median, if they lie outside the runs' range; and else 0."""
        if self.recorded_resends is None:
            return 0.0
        low, high = self.resends.low / (1 + RESENDS_ERROR), self.resends.high * (1 + RESENDS_ERROR)
        is_near = low - FEW_RESENDS <= self.recorded_resends <= high + FEW_RESENDS
        return 0.0 if is_near else self.recorded_resends - self.resends.median

    @property
    def error(self) -> float:
        return self.predicted_s / self.recorded_s - 1


def has_failed(error: Any) -> Any:
    """For one self-check's error, or a column of them. One that could not be made has not failed."""
    return error is not None and abs(error) > NEAR_ENOUGH


class StandIn(NamedTuple):
    """What is simulated for the recorded sender."""

    name: str
    rule: ExitRule
    ssthresh: int | None = None


def stand_ins(sender: RecordedSender, settings: Sender = LINUX) -> list[StandIn]:
    """The recorded sender's rule, if it is known, and then its exit, if it had one, whatever caused that."""
    if sender.kind == "bbr":
        return [StandIn("bbr", Bbr())]
    if sender.too_short and (settings.control == "reno" or settings.growth == "acks"):
        return [StandIn("none", NoExit())]  # It is not Linux's default sender, so nothing suggests HyStart.
    if sender.too_short:  # Linux's default would have sent the same, unless a loss shows that it did not.
        return [StandIn("hystart", HyStart()), *([StandIn("none", NoExit())] if sender.kind == "none" else [])]
    found = [StandIn(sender.names[0], rule) for rule in sender.rules[:1]]
    if sender.window_segments and all(each.name != "hystart++" for each in found):  # Its growth is part of it.
        found.append(
            StandIn(f"an exit at {sender.window_segments:,} segments", NoExit(), max(2, sender.window_segments))
        )
    return found or [StandIn("none", NoExit())]


def self_check(name: str, download: Download, stage: Stage, trace: Trace) -> SelfCheck:
    """A free run of the model. Nothing in the path or the sender was chosen to match the recorded time."""
    runs = download.runs(stage)
    stage.checked.append((download, runs))
    return check_of(name, each_run(runs, download.scenario) if runs[-1].finished else None, trace)


def check_of(name: str, runs: EachRun | None, trace: Trace, others: Sequence[Trace] = ()) -> SelfCheck:
    """None stands for runs that did not finish. `others` are the flows that were timed with it, as one visit."""
    busy_s = runs.waiting_s if runs else np.array([limits.SIMULATED_S])
    median_s, low_s, high_s = range_of(busy_s, Margin())
    resends = range_of(runs.resends.sum(axis=1) if runs else np.zeros(1), Margin())
    recorded_resends, recorded_s = trace.transfer.resent_segments if runs else None, trace.busy_us / 1e6
    if others:
        recorded_s = pieces_time_us([trace, *others]) / 1e6
        if recorded_resends is not None:
            recorded_resends += sum(other.transfer.resent_segments or 0 for other in others)
    is_among_runs = bool(busy_s.min() <= recorded_s <= busy_s.max())
    return SelfCheck(name, median_s, recorded_s, low_s, high_s, resends, recorded_resends, is_among_runs)


def pieces_time_us(flows: Sequence[Trace]) -> float:
    """Return the time in which any of these flows had a piece unacknowledged."""
    spans = (
        np.column_stack([flow.transfer.pieces["start_us"], flow.transfer.pieces["end_us"]]) + flow.clock_origin_us
        for flow in flows
    )
    return max(1.0, covered_us(joined(spans)))


def why_declined(trace: Trace, path: PathFacts, checks: Iterable[SelfCheck]) -> Doubt | None:
    """Where a rule fires is partly luck, so a flow is declined only if every check is far off. The nearest says why."""
    doubts = {}
    for check in checks:
        if not (doubt := why_far_off(trace, path, check)):
            return None
        doubts[doubt] = abs(check.error)
    return min(doubts, key=doubts.__getitem__)


def why_far_off(trace: Trace, path: PathFacts, check: SelfCheck) -> Doubt | None:
    took = f"and it took {check.recorded_s:.3g} s"
    off = f"simulating the recorded sender gives {check.predicted_s:.3g} s, {took}"
    span = f"simulating the recorded sender gives {check.low_s:.3g} to {check.high_s:.3g} s, {took}"
    if check.error < -NEAR_ENOUGH and not check.is_among_runs and _waited_for_application(trace, check):
        return Doubt.of("sender-limited", f": {off}")
    is_loose = check.high_s > (1 + FAR_OFF) * check.low_s  # A median that comes near is then luck, and proves nothing.
    unlogged = trace.transfer.unlogged_bytes / max(trace.download.size_bytes if trace.download else 0, 1)
    if unlogged > MUCH_UNLOGGED and (is_loose or has_failed(check.error)):
        unseen = f"the path's rate and delay are unknown for {unlogged:.0%} of the data"
        return Doubt.of("rows-missing", f", so {unseen}: {span}. Log every ACK, after slow start too, or use a capture")
    if abs(np.log1p(check.error)) <= np.log1p(FAR_OFF) or check.is_among_runs:
        return None
    if path.shared and check.low_s / (1 + FAR_OFF) <= check.recorded_s <= (1 + FAR_OFF) * check.high_s:
        return None  # Where the rivals were in their cycle is luck, so the runs' range counts, and not their median.
    if path.random_loss and is_loose:
        return Doubt.of("chance-losses", f": {span}. Record a longer transfer, or give more --runs")
    return Doubt.of("misfit", f": {off}. Check --sender and --paced, and that the sender never paused")


def _waited_for_application(trace: Trace, check: SelfCheck) -> bool:
    """A capture shows when the sender had nothing to send. That must account for most of the time that is missing.

    A piece whose writes show is simulated with them, so its waits for the application are not missing.
    """
    if not trace.has("sender-limited") or trace.origin.kind != "capture":
        return trace.has("sender-limited")
    pieces, writes_bytes = trace.transfer.pieces, trace.transfer.writes["start_bytes"]
    first, stop = writes_bytes.searchsorted([pieces["start_bytes"] + 1, pieces["start_bytes"] + pieces["size_bytes"]])
    waited_s = (pieces["application_us"][first == stop].sum() + pieces["send_buffer_us"].sum()) / 1e6
    return bool(2 * waited_s > check.recorded_s - check.predicted_s)
