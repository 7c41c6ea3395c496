"""One flow under any number of rules: each replayed and judged. `rows.py` writes the outcome down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple

from searchtrace.evaluate.jitter import ExitRange, exit_ranges
from searchtrace.evaluate.recorded_sender import RecordedSender, judge_sender
from searchtrace.evaluate.verdict import Judgement, judge, stray_loss
from searchtrace.model.errors import RuleError, UsageError
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, contradiction, estimate_path, with_capacity
from searchtrace.path.goodput import Delivery
from searchtrace.rules.base import ExitRule, RuleRun
from searchtrace.rules.parameters import title
from searchtrace.sender.replay import AckStream, drove, is_senders_own, replay, replay_trace, seen_by


@dataclass(frozen=True)
class Options:
    """These are what the user says about a replay, beyond the rules."""

    paced: bool = False
    capacity_mbps: float | None = None
    jitter_us: int = 0
    force: bool = False

    def __post_init__(self) -> None:
        capacity: object = self.capacity_mbps
        jitter: object = self.jitter_us
        if capacity is not None and not (isinstance(capacity, Real) and 0.001 <= float(capacity) <= 1e7):
            raise UsageError(f"The capacity is {capacity!r}. Give the payload rate in Mb/s, from 0.001 to 10000000.")
        if not (isinstance(jitter, Real) and 0 <= float(jitter) <= 1e6 and float(jitter).is_integer()):
            raise UsageError(f"The jitter is {jitter!r}. Give whole microseconds from 0 to 1000000, such as 20.")


class PredictedExit(NamedTuple):
    """This is what a simulation adds to a replay. `predict/exits.py` makes it.

    Each field up to `exit_queue_ms` is the column of that name after `predicted_`, and None is unknown.

    An exit that the replay gave has only its headroom here. Where nothing can be predicted, there is only the reason.
    """

    status: str | None = None
    reason: str | None = None
    exit_s: float | None = None
    exit_low_s: float | None = None
    exit_high_s: float | None = None
    goodput_mbps: float | None = None
    verdict: str | None = None
    headroom_rtts: float | None = None
    headroom_at_least_s: float | None = None
    avoids_loss: bool | None = None
    exit_queue_ms: float | None = None
    # These are for the text alone.
    window_segments: int | None = None
    exit_share: float | None = None  # Of the runs
    peak_flight_bytes: int | None = None  # Until the exit, where the queue's size is unknown


@dataclass(frozen=True)
class Outcome:
    rule: ExitRule
    replay: RuleRun
    judgement: Judgement
    range: ExitRange | None = None
    predicted: PredictedExit | None = None

    @property
    def is_open(self) -> bool:
        """Say whether the replay cannot tell the exit: it ended first, or the rule would have changed the sends."""
        return self.judgement.status in ("censored", "no-exit") or self.replay.slows_sender

    @property
    def fragile(self) -> bool:
        return self.range is not None and self.range.fragile


@dataclass(frozen=True)
class Analysis:
    name: str
    trace: Trace
    options: Options
    path: PathEstimate
    notices: list[Notice]  # About the flow, whatever the rule
    rules: Sequence[ExitRule]
    results: Sequence[Outcome | RuleError] = ()  # One for each rule, if the flow is fit

    @property
    def fit(self) -> bool:
        return self.trace.is_fit(self.options.force)

    @property
    def outcomes(self) -> list[Outcome]:
        return [result for result in self.results if isinstance(result, Outcome)]

    @property
    def min_rtt_us(self) -> int:
        return self.trace.min_rtt_us

    @cached_property
    def sender(self) -> RecordedSender:
        return judge_sender(self.trace, self.path)

    @cached_property
    def delivery(self) -> Delivery:
        return Delivery(self.trace)

    def own_codes(self, outcome: Outcome) -> list[str]:
        """List the warnings that hold for this rule alone."""
        acted_us = self.time_us(outcome.replay.action_index)
        in_opening = acted_us is not None and acted_us <= self.trace.bulk_start_us
        index, loss = outcome.replay.exit_index, self.trace.loss
        has_goodput = index is not None and not (loss and self.trace.acks["time_us"][index] > loss.time_us)
        codes = []
        if in_opening:
            codes.append("exit-before-bulk")
        if outcome.fragile:
            codes.append("fragile-exit")
        if index is not None and has_goodput and self.delivery.is_fragile(index):
            codes.append("fragile-goodput")
        return codes

    def all_notices(self) -> list[Notice]:
        names: dict[str, list[str]] = {}
        for outcome in self.outcomes:
            for code in self.own_codes(outcome):
                names.setdefault(code, []).append(title(outcome.rule))
        return self.notices + [Notice(code, f"That holds for {', '.join(rules)}.") for code, rules in names.items()]

    def time_us(self, index: int | None) -> int | None:
        return None if index is None else int(self.trace.acks["time_us"][index])


def analyze_flow(
    name: str,
    trace: Trace,
    options: Options,
    rules: Sequence[ExitRule] = (),
    estimate: PathEstimate | None = None,
    keep_errors: bool = False,
) -> Analysis:
    """Replay and judge each rule. One that raises stops it all, unless `keep_errors` makes the error its result."""
    if not trace.is_fit(options.force):
        return Analysis(name, trace, options, PathEstimate(), trace.warnings(), list(rules))
    # Known of a simulation, and QUIC stacks pace. A capture leaves it to the user.
    if trace.sender.paced and (trace.predicted or trace.origin.protocol == "quic"):
        options = replace(options, paced=True)
    path = estimate or estimate_path(trace, with_noise=False)
    doubt = contradiction(path, float(options.capacity_mbps)) if options.capacity_mbps else None
    if options.capacity_mbps:
        path = with_capacity(path, trace, float(options.capacity_mbps))
    results: list[Outcome | RuleError] = []
    for rule, run in zip(rules, replay_trace(trace, rules, options.paced), strict=True):
        if isinstance(run, RuleError) and not keep_errors:
            raise run
        results.append(run if isinstance(run, RuleError) else _outcome(trace, path, rule, run))
    notices = [*trace.warnings(forced=True), *filter(None, [stray_loss(trace, path), doubt])]
    analysis = Analysis(name, trace, options, path, notices, list(rules), results)
    return _with_ranges(analysis) if options.jitter_us else analysis


def _outcome(trace: Trace, path: PathEstimate, rule: ExitRule, run: RuleRun) -> Outcome:
    if run.exit and is_senders_own(trace, rule):  # Its slower growth really happened, so nothing is estimated.
        run = replace(run, exit=replace(run.exit, cwnd_segments=trace.sender.window_segments), slows_sender=False)
    judgement, until_us = judge(trace, path, rule, run), trace.sender.exact_until_us
    if until_us and run.exit_index is not None and trace.acks["time_us"][run.exit_index] > until_us:
        judgement = judgement._replace(exact=False)
    if until_us and run.exit_index is None and trace.origin.protocol == "quic":  # It had long stopped doubling.
        judgement = judgement._replace(exact=False)
    return Outcome(rule, run, judgement)


def _with_ranges(analysis: Analysis) -> Analysis:
    exits = [(outcome.rule, outcome.replay.exit_index) for outcome in analysis.outcomes]
    ranges = iter(exit_ranges(analysis.trace, exits, int(analysis.options.jitter_us), analysis.options.paced))
    results = [replace(r, range=next(ranges)) if isinstance(r, Outcome) else r for r in analysis.results]
    return replace(analysis, results=results)


def with_notes(analysis: Analysis, rule: ExitRule) -> Outcome:
    """Replay any rule on this flow and keep what it compared on each ACK, for `explain` and figures."""
    stream = AckStream.of(seen_by(analysis.trace, rule), analysis.options.paced, drove(analysis.trace, rule))
    run = replay(rule, stream, with_notes=True)
    return _outcome(analysis.trace, analysis.path, rule, run)
