"""Fills what a replay leaves open, from simulated sequels of the flow. docs/results.md gives the method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median, median_low

import numpy as np

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.evaluate.predicted_exit import PredictedExit
from searchtrace.evaluate.verdict import standing_queue_ms
from searchtrace.model import limits
from searchtrace.model.errors import RuleError
from searchtrace.predict.ranges import TAIL, Margin, range_of
from searchtrace.predict.sequels import RUNS, Sequel, Sequels, Start
from searchtrace.rules.catalog import NoExit

# Rules decide once in a round, so a small error in the model can move an exit by part of one.
EXIT_ERROR_RTTS = 0.5
EXIT_ERROR = 0.05  # And so much of the time that was simulated, as a what-if's times are off by about 4%

MISFIT = "a simulated Linux sender does not repeat the recorded slow start"
HELD_BACK = "the recorded sender was held back by its application or its buffer, and a simulated one would not be"


def with_predictions(analysis: Analysis) -> Analysis:
    """A rule that raises in the simulation keeps its replay, and the error becomes the prediction's reason."""
    if not analysis.fit or analysis.trace.predicted:
        return analysis
    predictor = _Predictor(analysis)
    results = [
        replace(result, predicted=predictor.of(result)) if isinstance(result, Outcome) else result
        for result in analysis.results
    ]
    return replace(analysis, results=results)


def _why_none(analysis: Analysis) -> str:
    path, trace = analysis.path, analysis.trace
    if trace.transfer.stated_path:
        return "an exported log does not hold the path's queue and noise. Give the capture itself"
    if path.model.mbps is None:
        return f"the path's rate is unknown, because {path.why_unknown}. If you know it, give --capacity"
    if trace.valid["acked_bytes"][-1] > limits.SIMULATED_BYTES:
        return f"its slow start is past the limit of {limits.SIMULATED_BYTES / 1e6:,.0f} MB for a simulation"
    return ""


class _Predictor:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._trace = analysis, analysis.trace
        self._misfit = HELD_BACK if self._trace.has("sender-limited") else MISFIT
        self._plain_losses: dict[int, Sequel | None] = {}  # By the draw's seed

    def of(self, outcome: Outcome) -> PredictedExit | None:
        lacks_headroom = outcome.replay.exit and self._trace.end.reason in ("sender-exit", "end")
        if not outcome.is_open and (outcome.rule.for_bbr or not lacks_headroom):
            return None
        if why := _why_none(self._analysis):
            return PredictedExit(reason=why)
        try:
            return self._exit(outcome) if outcome.is_open else self._headroom_of_replayed(outcome)
        except RuleError as error:
            return PredictedExit(reason=str(error).removesuffix("."))

    @cached_property
    def _sequels(self) -> Sequels:
        return Sequels(self._trace, self._analysis.path.model, self._analysis.options.paced)

    @cached_property
    def _count(self) -> int:
        """The recorded ACKs of plain slow start. The very last of a flow may have waited for the receiver's timer."""
        return self._trace.end.acks - (self._trace.end.reason == "end")

    @cached_property
    def _plain_start(self) -> Start:
        return self._sequels.start_of(NoExit(), self._count)

    @cached_property
    def _plain_losses_that_fit(self) -> list[Sequel]:
        return self._sequels.until_exit(self._plain_start)

    def _start(self, outcome: Outcome) -> Start:
        """The recorded ACKs hold for a rule until it first changes what is sent."""
        run, count = outcome.replay, self._count
        if outcome.rule.for_bbr or run.partial:
            count = 0
        elif run.action_index is not None and (run.slows_sender or (run.exit_index or 0) >= self._trace.end.acks):
            count = min(count, run.action_index + 1) if run.action_index else 0
        return self._sequels.start_of(outcome.rule, count)

    def _loss_after(self, start: Start, run: Sequel) -> Sequel | None:
        """The sender of this run, had it not left slow start. That is one sender for all rules that only watch."""
        if run.has_steered or not start.takeover or start.time_us != self._plain_start.time_us:
            return self._sequels.until_loss(start, run.world)
        if (seed := run.world.draw.seed) not in self._plain_losses:
            self._plain_losses[seed] = self._sequels.until_loss(self._plain_start, run.world)
        return self._plain_losses[seed]

    def _headroom_of_replayed(self, outcome: Outcome) -> PredictedExit:
        index = outcome.replay.exit_index or 0
        if index >= self._trace.end.acks:  # The recorded sender ran this rule, and was slowed by it before the exit.
            found = self._exit(outcome)
            return PredictedExit(headroom_rtts=found.headroom_rtts, headroom_at_least_s=found.headroom_at_least_s)
        if len(runs := self._plain_losses_that_fit) < RUNS:
            return PredictedExit(reason=self._misfit)
        losses = runs if self._sequels.knows_loss else [self._loss_after(self._plain_start, run) for run in runs]
        exits_us = [int(self._trace.acks["time_us"][index])] * len(runs)
        return self._headroom(exits_us, losses, self._plain_start)._replace(avoids_loss=None)

    def _exit(self, outcome: Outcome) -> PredictedExit:
        start = self._start(outcome)
        if len(runs := self._sequels.until_exit(start)) < RUNS:
            return PredictedExit(reason=self._misfit)
        exited = [run for run in runs if run.end_reason == "exit"]
        if 2 * len(exited) < len(runs):
            return self._no_exit(runs)._replace(exit_share=len(exited) / len(runs))
        acks = [run.exit_ack for run in exited if run.exit_ack]
        exits_us = [ack.time_us for ack in acks]
        at = exits_us.index(median_low(exits_us))
        exit_us, low_us, high_us = range_of(np.array(exits_us, float), Margin())
        path, window = self._analysis.path, exited[at].exit_window
        rtt_us = path.unloaded_rtt_us or 0
        low_us -= EXIT_ERROR_RTTS * rtt_us + EXIT_ERROR * (low_us - start.time_us)
        high_us += EXIT_ERROR_RTTS * rtt_us + EXIT_ERROR * (high_us - start.time_us)
        pipe_bytes, verdict = path.pipe_bytes_at(exit_us), "unknown"
        if pipe_bytes:
            verdict = "at-chokepoint" if acks[at].in_flight_segments * acks[at].mss_bytes >= pipe_bytes else "early"
        return self._headroom(exits_us, [self._loss_after(start, run) for run in exited], start)._replace(
            status="exited",
            reason=exited[at].reason,
            exit_s=exit_us / 1e6,
            exit_low_s=max(low_us, start.time_us) / 1e6,
            exit_high_s=high_us / 1e6,
            goodput_mbps=median(8 * ack.sample_segments * ack.mss_bytes / ack.rtt_us for ack in acks),
            verdict=verdict,
            exit_queue_ms=standing_queue_ms(path, exit_us, window * self._trace.mss_bytes),
            window_segments=window,
            exit_share=len(exited) / len(runs),
        )

    def _no_exit(self, runs: Sequence[Sequel]) -> PredictedExit:
        lost = [run for run in runs if run.end_reason in ("loss", "ecn")]
        endless = [run for run in runs if run.end_reason == "end"]
        if len(endless) > len(lost):
            reason = f"a buffer keeps the flight from growing, so nothing is lost; {endless[0].reason}"
            return PredictedExit("no-exit", reason.removesuffix("; "), verdict="unknown")
        middle = sorted(lost, key=lambda run: run.end_us)[len(lost) // 2]
        signal = "a loss" if middle.end_reason == "loss" else "an ECN mark"
        reason = f"{signal} comes first, near {middle.end_us / 1e6:.3g} s"
        if not self._sequels.knows_loss:
            reason = f"a loss comes first even if the queue holds {int(middle.world.link.queue_bytes) / 1e3:,.0f} kB"
        return PredictedExit("loss-first", f"{reason}; {middle.reason}".removesuffix("; "), verdict="late")

    def _headroom(self, exits_us: Sequence[int], losses: Sequence[Sequel | None], start: Start) -> PredictedExit:
        """From each run's exit to its loss. A run that lost before it got as far as the record counts from there."""
        ends_us = np.array([loss.end_us if loss else start.time_us for loss in losses])
        sent_us = np.array([(loss.lost_sent_us or loss.end_us) if loss else 0 for loss in losses])
        room_s, in_time = np.maximum(ends_us - exits_us, 0) / 1e6, sent_us > exits_us
        if self._sequels.knows_loss and 2 * sum(bool(loss and loss.end_reason == "loss") for loss in losses) > len(
            losses
        ):
            headroom_rtts = 1e6 * float(np.median(room_s)) / self._trace.min_rtt_us
            return PredictedExit(headroom_rtts=headroom_rtts, avoids_loss=bool(2 * in_time.sum() > len(losses)))
        return PredictedExit(
            headroom_at_least_s=float(np.quantile(room_s, TAIL)), avoids_loss=True if in_time.all() else None
        )
