"""Fills what a replay leaves open, from simulated sequels of the flow. docs/results.md gives the method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median

import numpy as np

from searchtrace import native
from searchtrace.evaluate.analysis import Analysis, Outcome, PredictedExit
from searchtrace.evaluate.verdict import standing_queue_ms
from searchtrace.model import limits
from searchtrace.model.errors import RuleError
from searchtrace.predict.ranges import TAIL, possible
from searchtrace.predict.sequels import Sequel, Sequels, Start, TooLongError
from searchtrace.rules.catalog import NoExit

# The runs show the path's luck, but not the model's own error. So each end of their range moves out by these.
ROUND_ERROR = 0.25  # Of the RTT at the exit. A rule tests at a few moments in a round, and may fire at the next.
TIME_ERROR = 0.05  # Of the time that was simulated. A what-if's times are off by about as much.
# Where the path's rate is unknown, each run draws one. If the goodputs at the exit then differ by this factor, the rate
# decides the answer. A rate that bursts hint at gives 1.7, and one that nothing shows gives 6.
MOST_GOODPUT_SPREAD = 2

MISFIT = "a simulated Linux sender does not repeat the recorded slow start"
NO_RATE = PredictedExit(reason="the answer depends on the path's rate, which the flow does not show")
HELD_BACK = "the recorded sender was held back by its application or its buffer, and a simulated one would not be"


def with_predictions(analysis: Analysis) -> Analysis:
    """A rule that raises in the simulation keeps its replay, and the error becomes the prediction's reason."""
    if not analysis.fit or analysis.trace.predicted:
        return analysis
    native.tell_if_plain()
    predictor = Predictor(analysis)
    results = [
        replace(result, predicted=predictor.of(result)) if isinstance(result, Outcome) else result
        for result in analysis.results
    ]
    return replace(analysis, results=results)


class Predictor:
    """It predicts for any rule on one flow. `before_work` is called before each costly step, and may raise."""

    def __init__(self, analysis: Analysis, before_work: Callable[[], None] = lambda: None) -> None:
        self._before_work = before_work
        self._trace, self._path, self._paced = analysis.trace, analysis.path, analysis.options.paced
        self._misfit = PredictedExit(reason=HELD_BACK if self._trace.has("sender-limited") else MISFIT)

    def of(self, outcome: Outcome) -> PredictedExit | None:
        """None where the replay has the whole answer."""
        trace, model = self._trace, self._path.model
        lacks_headroom = outcome.replay.exit and trace.end.reason in ("sender-exit", "end")
        is_open = outcome.is_open or self._misses_flag(outcome)
        if not is_open and (outcome.rule.for_bbr or not lacks_headroom):
            return None
        if not trace.origin.shows_loss:
            return PredictedExit(reason="the table does not show losses. Give it the column lost")
        if trace.transfer.stated_path:
            return PredictedExit(reason="an exported log does not hold the path's queue and noise. Give the capture")
        if trace.has("siftr-estimates"):
            return PredictedExit(reason="a siftr log does not show which data the path dropped. Give a capture")
        if not (model.mbps or model.mbps_at_least or model.mbps_floor):
            return NO_RATE
        try:
            return self._exit(outcome) if is_open else self._headroom_of_replayed(outcome)
        except TooLongError:
            return PredictedExit(reason=f"slow start would go past the limit of {limits.PREDICTED_SEGMENTS:,} segments")
        except RuleError as error:
            return PredictedExit(reason=str(error).removesuffix("."))

    @cached_property
    def _sequels(self) -> Sequels:
        return Sequels(self._trace, self._path.model, self._paced, self._before_work)

    @cached_property
    def _plain_acks(self) -> int:
        """The recorded ACKs of plain slow start. The very last of a flow may have waited for the receiver's timer."""
        end = self._trace.end
        return end.acks - 1 if end.reason == "end" else end.acks

    @cached_property
    def _plain_runs(self) -> list[Sequel]:
        """The sender that never exits. It is the same for all the rules that only watch until their exit."""
        return self._sequels.runs(self._sequels.start_of(NoExit(), self._plain_acks), stops_at_exit=False)

    def _misses_flag(self, outcome: Outcome) -> bool:
        """Whether the rule reads the application-limited flag, which each pause raises and a capture does not show."""
        trace = self._trace
        pauses = (trace.transfer.pieces["start_us"][1:] < trace.end.time_us).any()
        return bool(outcome.rule.reads_app_limited and not trace.origin.has_app_limited and pauses)

    def _acks_for(self, outcome: Outcome) -> int:
        """The recorded ACKs hold for a rule until it first changes what is sent."""
        run = outcome.replay
        sends_otherwise = outcome.rule.for_bbr or run.partial or (run.slows_sender and not run.action_index)
        if sends_otherwise or self._misses_flag(outcome):
            return 0
        if run.slows_sender and run.action_index:
            return min(self._plain_acks, run.action_index + 1)
        return self._plain_acks

    def _headroom_of_replayed(self, outcome: Outcome) -> PredictedExit:
        index = outcome.replay.exit_index or 0
        if index >= self._trace.end.acks:  # The recorded sender ran this rule, and was slowed by it before the exit.
            found = self._exit(outcome)
        elif self._plain_runs:
            found = self._headroom([(int(self._trace.acks["time_us"][index]), run) for run in self._plain_runs])
        elif self._sequels.knows_loss or self._misfit.reason == HELD_BACK:
            return self._misfit
        else:
            return PredictedExit(reason=f"{MISFIT} in a queue as small as was seen")
        return PredictedExit(headroom_rtts=found.headroom_rtts, headroom_at_least_s=found.headroom_at_least_s)

    def _exit(self, outcome: Outcome) -> PredictedExit:
        count = self._acks_for(outcome)
        start = self._sequels.start_of(outcome.rule, count)
        # Where the queue is known, one run shows both the exit and the loss that would follow it.
        if not (runs := self._sequels.runs(start, stops_at_exit=not self._sequels.knows_loss)):
            return self._misfit
        exited = sorted((run for run in runs if run.first == "exit"), key=lambda run: run.exit_us)
        if self._path.model.mbps is None and _depends_on_rate(runs):
            return NO_RATE
        if 2 * len(exited) < len(runs):
            return self._no_exit(runs)._replace(exit_share=len(exited) / len(runs))
        middle = exited[len(exited) // 2]
        low_us, high_us = self._range_us(exited, start)
        only_watches = count == self._plain_acks and not outcome.rule.for_bbr
        losses = [(run.exit_us, self._loss_after(start, run, only_watches)) for run in exited]
        return self._headroom(losses)._replace(
            status="exited",
            reason=middle.reason,
            exit_s=middle.exit_us / 1e6,
            exit_low_s=low_us / 1e6,
            exit_high_s=high_us / 1e6,
            goodput_mbps=median(run.goodput_mbps for run in exited),
            verdict=self._verdict(exited),
            exit_queue_ms=standing_queue_ms(self._path, middle.exit_us, middle.exit_window * self._trace.mss_bytes),
            window_segments=middle.exit_window,
            exit_share=len(exited) / len(runs),
            peak_flight_bytes=None if self._sequels.knows_loss else middle.peak_flight_bytes,
        )

    def _range_us(self, exited: Sequence[Sequel], start: Start) -> tuple[float, float]:
        """A round's length is no surer than the RTT is steady, so a noisy path adds its spread to the error."""
        model = self._path.model
        error = TIME_ERROR + model.rtt_spread_ms / (model.rtt_ms or self._trace.min_rtt_us / 1e3)
        exits_us = np.array([run.exit_us for run in exited])
        slack_us = ROUND_ERROR * np.array([run.exit_rtt_us for run in exited]) + error * (exits_us - start.time_us)
        low_us, high_us = np.quantile(exits_us - slack_us, TAIL), np.quantile(exits_us + slack_us, 1 - TAIL)
        return max(float(low_us), start.time_us), float(high_us)

    def _verdict(self, exited: Sequence[Sequel]) -> str:
        """As in a replay, the path is full when a pipe of data is in flight."""
        if self._path.model.shared:
            return "unknown"
        full = [run.flight_bytes >= (self._path.pipe_bytes_at(run.exit_us) or run.world.pipe_bytes) for run in exited]
        if self._path.model.mbps is None and any(full) and not all(full):
            return "unknown"
        return "at-chokepoint" if 2 * sum(full) > len(full) else "early"

    def _no_exit(self, runs: Sequence[Sequel]) -> PredictedExit:
        lost = sorted((run for run in runs if run.first in ("loss", "ecn")), key=lambda run: run.end_us)
        endless = [run for run in runs if run.first == "end"]
        if len(endless) > len(lost):
            reason = f"the flight stops growing first, as at a full send buffer or receive window; {endless[0].reason}"
            return PredictedExit("no-exit", reason.removesuffix("; "), verdict="unknown")
        middle, model = lost[len(lost) // 2], self._path.model
        if middle.end_reason == "ecn":
            reason = f"an ECN mark comes first, near {middle.end_us / 1e6:.3g} s"
        elif self._sequels.knows_loss or any(each.random_loss or each.hidden_queue for each in possible(model)):
            reason = f"a loss comes first, near {middle.end_us / 1e6:.3g} s"
        else:
            reason = f"a loss comes first even if the queue holds {int(middle.world.link.queue_bytes) / 1e3:,.0f} kB"
        return PredictedExit("loss-first", f"{reason}; {middle.reason}".removesuffix("; "), verdict="late")

    def _loss_after(self, start: Start, run: Sequel, only_watches: bool) -> Sequel | None:
        """The sender of this run, had it gone on in slow start at the exit."""
        if self._sequels.knows_loss:
            return run
        if only_watches and not run.has_steered:
            return next((plain for plain in self._plain_runs if plain.world is run.world), None)
        return self._sequels.run(start, run.world, stops_at_exit=False)

    def _headroom(self, pairs: Sequence[tuple[int, Sequel | None]]) -> PredictedExit:
        """Each pair is an exit's time, and the run that ignored that exit if there is one that fits the record."""
        if not (found := [(exit_us, run) for exit_us, run in pairs if run]):
            return PredictedExit(headroom_at_least_s=0.0)
        room_s = [max(0, run.end_us - exit_us) / 1e6 for exit_us, run in found]
        in_time = [exit_us < run.lost_sent_us for exit_us, run in found if run.lost_sent_us is not None]
        if self._sequels.knows_loss and 2 * len(in_time) > len(found):
            headroom_rtts = 1e6 * median(room_s) / self._trace.min_rtt_us
            return PredictedExit(headroom_rtts=headroom_rtts, avoids_loss=2 * sum(in_time) > len(in_time))
        # A loss in the least queue is no real one. But an exit that avoids it avoids the real one too.
        avoids_loss = True if in_time and all(in_time) else None
        return PredictedExit(headroom_at_least_s=float(np.quantile(room_s, TAIL)), avoids_loss=avoids_loss)


def _depends_on_rate(runs: Sequence[Sequel]) -> bool:
    """Whether runs on different rates end in different ways, or with goodputs that are far apart."""
    if len({run.first for run in runs}) > 1:
        return True
    low_mbps, high_mbps = np.quantile([run.goodput_mbps for run in runs], [TAIL, 1 - TAIL])
    return bool(high_mbps > MOST_GOODPUT_SPREAD * low_mbps)
