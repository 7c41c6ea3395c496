"""What each rule would have cost on a flow's path, and how far to trust that. docs/what-if.md gives the method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from searchtrace.evaluate.recorded_sender import judge_sender
from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, contradiction
from searchtrace.path.model import PathModel
from searchtrace.predict.doubts import Doubt
from searchtrace.predict.draws import Draw, make_draws
from searchtrace.predict.runs import Download
from searchtrace.predict.scenario import Scenario, scenario_for, scenario_of
from searchtrace.predict.self_check import TAIL, SelfCheck, has_failed, self_check, stand_ins, why_far_off
from searchtrace.rules.base import ExitRule
from searchtrace.rules.names import rule_name

MODEL_ERROR = 0.02  # In time, on a path that is known exactly
RESENDS_ERROR = 0.15
UNCHECKED_ERROR = 0.1  # Added where no self-check can be made, or other flows may react
WIDEST_RANGE = 3  # Longest over shortest, on a path that was never full. Past that the range says nothing.


@dataclass(frozen=True)
class Request:
    """What the user asks for, beyond the rules. Whoever makes one has checked it against the limits."""

    sizes_bytes: tuple[int, ...] = ()  # Rising. With none, the recorded transfer's.
    runs: int = 9
    seed: int = 0
    sender: Literal["cubic", "reno"] = "cubic"
    paced: bool = False
    capacity_mbps: float | None = None
    queue_bytes: float | None = None


class Range(NamedTuple):
    median: float
    low: float
    high: float


class Margin(NamedTuple):
    """What the ends of a range are multiplied by, for the model's own error."""

    low: float
    high: float

    @classmethod
    def of(cls, error: float) -> "Margin":
        return cls(1 / (1 + error), 1 + error)


@dataclass(frozen=True)
class RulePrediction:
    rule: ExitRule
    status: Literal["predicted", "declined", "error"]
    reason: str = ""
    times_s: Sequence[Range] = ()  # One for each size
    resends: Range | None = None
    exit_s: float | None = None  # Medians, where at least half of the runs exit
    exit_window: int | None = None
    peak_rtt_ms: float | None = None
    download: Download | None = None  # With `typical`, it repeats the run of the median time.
    typical: Draw | None = None
    reason_code: str | None = None  # If it was declined

    @classmethod
    def declined(cls, rule: ExitRule, doubt: Doubt) -> "RulePrediction":
        return cls(rule, "declined", doubt.reason, reason_code=doubt.code)


@dataclass(frozen=True)
class Prediction:
    path: PathModel  # As it was simulated
    sizes_bytes: tuple[int, ...]  # Empty if none was given and the input does not show one
    rules: Sequence[RulePrediction]
    self_check: SelfCheck | None = None
    notices: Sequence[Notice] = field(default_factory=list)
    same_exit: SelfCheck | None = None  # A sender that a rule explains, made to leave where it really did


def predict_on(path: PathModel, rules: Sequence[ExitRule], request: Request) -> Prediction:
    """On a path by itself. The request must name a size."""
    path = _changed(path, request)
    doubt = _why_no_path(path)
    found = _each_rule(
        scenario_for(path), rules, request, request.sizes_bytes, [Margin.of(MODEL_ERROR)] * len(rules), doubt
    )
    return Prediction(path, request.sizes_bytes, found, notices=_path_notices(path))


def predict(trace: Trace, estimate: PathEstimate, rules: Sequence[ExitRule], request: Request) -> Prediction:
    """For a flow that is fit to replay. A rule that raises gets the status `error`."""
    fitted, download = estimate.model, trace.download
    recorded = (download.size_bytes, download.duration_us / 1e6) if download else None
    path = _changed(replace(fitted, rtt_ms=fitted.rtt_ms or trace.min_rtt_us / 1e3), request)
    sizes_bytes = request.sizes_bytes or ((recorded[0],) if recorded else ())
    sender = judge_sender(trace, estimate)
    request = replace(request, paced=request.paced or trace.sender.paced)
    doubt, check, same_exit = _why_no_path(path) or _why_no_size(sizes_bytes), None, None
    if not doubt and recorded and recorded[0] <= limits.SIMULATED_BYTES:
        scenario = scenario_of(trace, fitted if fitted.mbps else path)
        (size_bytes, recorded_s), draws = recorded, make_draws(request.runs, request.seed)
        check, *more = (
            self_check(name, Download(scenario, rule, [size_bytes], request.sender, request.paced), draws, recorded_s)
            for name, rule in stand_ins(sender)
        )
        same_exit = more[0] if more else None
        doubt = why_far_off(trace, scenario.path, min([check, *more], key=lambda each: abs(each.error)))

    notices = [*trace.warnings(forced=True), *_path_notices(path)]
    if request.capacity_mbps and (contradicted := contradiction(estimate, request.capacity_mbps)):
        notices.append(contradicted)
    if check and has_failed(check.error):
        luck = f", and by {same_exit.error:+.0%} with the exit where it really fell" if same_exit else ""
        notices.append(Notice("self-check-off", f"It is off by {check.error:+.0%}{luck}."))
    others_react = trace.has("shared-path") or trace.has("mptcp") or any(each.hidden_queue for each in _possible(path))
    # Where a rule fires is partly luck, which is no error of the model for the other rules.
    recorded_rules = {_family(rule) for rule in sender.rules}
    margins = [
        _margin(check if _family(rule) in recorded_rules else same_exit or check, others_react) for rule in rules
    ]
    found = _each_rule(scenario_of(trace, path), rules, request, sizes_bytes, margins, doubt)
    return Prediction(path, sizes_bytes, found, check, notices, same_exit)


def _possible(path: PathModel) -> list[PathModel]:
    return [tie.path for tie in path.ties] or [path]


def _family(rule: ExitRule) -> str:
    return rule_name(rule).partition("-")[0]


def _margin(check: SelfCheck | None, others_react: bool) -> Margin:
    """A self-check widens a range on the side where the recorded time lay. It never moves the median."""
    error = MODEL_ERROR + UNCHECKED_ERROR * (not check) + UNCHECKED_ERROR * others_react
    real_over_model = check.recorded_s / check.predicted_s if check else 1
    return Margin(min(1, real_over_model) / (1 + error), max(1, real_over_model) * (1 + error))


def _changed(path: PathModel, request: Request) -> PathModel:
    if path.ties:
        path = replace(path, ties=tuple(tie._replace(path=_changed(tie.path, request)) for tie in path.ties))
    if request.capacity_mbps:
        path = replace(path, mbps=float(request.capacity_mbps), kind="steady", rates=None, policer=None)
        path = replace(path, burst_bytes=0.0, hidden_queue=False, climbed_from_mbps=0.0)
    if size := request.queue_bytes:
        kind = "none" if path.loss_kind == "early" else path.loss_kind
        path = replace(path, queue_bytes=size, queue_at_least_bytes=size, overflow_share=1.0, loss_kind=kind)
    return path


def _path_notices(path: PathModel) -> list[Notice]:
    return [Notice("path-never-full")] * (path.mbps is None) + [Notice("queue-unknown")] * (path.queue_bytes is None)


def _why_no_path(path: PathModel) -> Doubt | None:
    if path.rtt_ms and (path.mbps or path.mbps_at_least):
        return None
    return Doubt.of("path-unknown", f", because {path.why_unknown or path.reason}. Give its rate with --capacity")


def _why_no_size(sizes_bytes: Sequence[int]) -> Doubt | None:
    if not sizes_bytes:
        return Doubt.of("size-unknown", ". Give a size with --size-mb")
    if sizes_bytes[-1] > limits.SIMULATED_BYTES:
        return Doubt.of("too-large", f" of {limits.SIMULATED_BYTES / 1e6:,.0f} MB. Give --size-mb")
    return None


def _each_rule(
    scenario: Scenario,
    rules: Sequence[ExitRule],
    request: Request,
    sizes_bytes: Sequence[int],
    margins: Sequence[Margin],
    doubt: Doubt | None,
) -> list[RulePrediction]:
    if doubt:
        return [RulePrediction.declined(rule, doubt) for rule in rules]
    draws = make_draws(request.runs, request.seed)
    return [
        _one_rule(Download(scenario, rule, sizes_bytes, request.sender, request.paced), draws, margin)
        for rule, margin in zip(rules, margins, strict=True)
    ]


def _one_rule(download: Download, draws: Sequence[Draw], margin: Margin) -> RulePrediction:
    rule, scenario, outcomes = download.rule, download.scenario, []
    for draw in draws:
        try:
            outcomes.append(download.run(draw))
        except RuleError as failure:
            return RulePrediction(rule, "error", str(failure))
        if not outcomes[-1].finished:
            reason = (
                f"The transfer cannot finish: the sender gave up, or it took over {limits.SIMULATED_S:,} s. "
                "Check the path's rate and loss and the rule's window, or give a smaller size."
            )
            return RulePrediction(rule, "error", reason)
    times_s = (np.array([outcome.milestones_us for outcome in outcomes]) + scenario.opening_us) / 1e6
    never_full = all(each.mbps is None and not (each.hidden_queue or each.policer) for each in _possible(scenario.path))
    if never_full and times_s[:, -1].max() > WIDEST_RANGE * times_s[:, -1].min():
        span = f"{times_s[:, -1].min():.3g} to {times_s[:, -1].max():.3g} s"
        return RulePrediction.declined(rule, Doubt.of("path-never-full", f", which leaves {span}. Give --capacity"))
    resends = _range(np.array([outcome.resent for outcome in outcomes]), Margin.of(RESENDS_ERROR))
    exits = [outcome for outcome in outcomes if outcome.exit_us >= 0]
    usual = 2 * len(exits) >= len(outcomes)
    return RulePrediction(
        rule,
        "predicted",
        times_s=[_range(column, margin) for column in times_s.T],
        resends=Range(*map(round, resends)),
        exit_s=(float(np.median([o.exit_us for o in exits])) + scenario.start_us) / 1e6 if usual else None,
        exit_window=round(np.median([o.exit_window for o in exits])) if usual else None,
        peak_rtt_ms=float(np.median([outcome.peak_rtt_us for outcome in outcomes])) / 1e3,
        download=download,
        typical=draws[int(times_s[:, -1].argsort(kind="stable")[len(draws) // 2])],
    )


def _range(values: Array, margin: Margin) -> Range:
    low, median, high = np.quantile(values, [TAIL, 0.5, 1 - TAIL]).tolist()
    return Range(median, low * margin.low, high * margin.high)
