"""What each rule would have cost on a flow's path, and how far to trust that. docs/what-if.md gives the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from searchtrace.evaluate.recorded_sender import RecordedSender, judge_sender
from searchtrace.model import limits
from searchtrace.model.changed import changed
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, contradiction
from searchtrace.path.keys import overridden
from searchtrace.path.model import SimulatedPath, to_simulate
from searchtrace.predict.buffers import buffer_notices
from searchtrace.predict.draws import make_draws
from searchtrace.predict.ranges import Doubt, Margin, RulePrediction, possible, predict_one
from searchtrace.predict.runs import Download, Stage
from searchtrace.predict.scenario import Scenario, as_one_download, scenario_for, scenario_of
from searchtrace.predict.self_check import SelfCheck, has_failed, self_check, stand_ins, why_declined
from searchtrace.predict.senders import Sender
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.catalog import family_of

MODEL_ERROR = 0.02  # In time, on a path that is known exactly
UNCHECKED_ERROR = 0.1  # Added where no self-check can be made, or other flows may react


@dataclass(frozen=True)
class Request:
    """What the user asks for, beyond the rules. Whoever makes one has checked it against the limits."""

    sizes_bytes: tuple[int, ...] = ()  # Rising: milestones of one download. With none, the recorded responses.
    runs: int = 9
    seed: int = 0
    senders: tuple[Sender, ...] = (Sender(),)
    paced: bool = False  # The recorded sender paced, whatever its packets show.
    capacity_mbps: float | None = None
    queue_bytes: float | None = None
    by_response: bool = False  # A row for each
    force: bool = False  # Predict for a flow that was judged unfit too.


@dataclass(frozen=True)
class Prediction:
    path: SimulatedPath  # As it was simulated
    sizes_bytes: tuple[int, ...]  # Empty if none was given and the input does not show one
    rules: Sequence[RulePrediction]  # Each sender's in turn
    self_check: SelfCheck | None = None
    notices: Sequence[Notice] = field(default_factory=list)
    same_exit: SelfCheck | None = None  # A sender that a rule explains, made to leave where it really did
    recorded: Sender = field(default_factory=Sender)  # The settings that the flow showed
    preset_ssthresh: int | None = None  # The window at which the recorded sender left, if no rule explains that


def predict_on(
    path: SimulatedPath, rules: Sequence[ExitRule], request: Request, timed: Sequence[int] = ()
) -> Prediction:
    """On a path by itself. The request must name a size. `timed` are more milestones, which change nothing."""
    path, sizes_bytes = overridden(path, request.capacity_mbps, request.queue_bytes), _with(request.sizes_bytes, timed)
    scenario = _as_told(scenario_for(path), request)
    margin = Margin.of(MODEL_ERROR + (2 * UNCHECKED_ERROR if path.rival else UNCHECKED_ERROR))
    margins = [margin._replace(most_mbps=_most_mbps(path))] * len(rules)
    found = _each_rule(_stage(scenario, request), rules, request, sizes_bytes, margins, _why_no_path(path))
    notices = [*_path_notices(path), *buffer_notices(found, request.sizes_bytes)]
    return Prediction(path, sizes_bytes, found, notices=notices, recorded=scenario.recorded)


def predict(
    trace: Trace, estimate: PathEstimate, rules: Sequence[ExitRule], request: Request, timed: Sequence[int] = ()
) -> Prediction:
    """For a flow with ACKs to go by. A rule that raises gets the status `error`."""
    fitted = changed(to_simulate(estimate.model), rtt_ms=estimate.model.rtt_ms or trace.min_rtt_us / 1e3)
    download = trace.download
    path, sender = overridden(fitted, request.capacity_mbps, request.queue_bytes), judge_sender(trace, estimate)
    sizes_bytes = _with(request.sizes_bytes or ((download.size_bytes,) if download else ()), timed)
    scenario = _as_told(scenario_of(trace, path), request)
    own = stand_ins(sender, scenario.recorded)[0]
    stage = _stage(as_one_download(scenario) if request.sizes_bytes else scenario, request)
    doubt, checks = _why_no_path(path) or _why_no_size(sizes_bytes), []
    if not doubt and download and download.size_bytes <= limits.SIMULATED_BYTES:
        as_fitted = replace(scenario, path=fitted) if fitted.mbps and path is not fitted else scenario
        recorded = stage if as_fitted is stage.scenario else _stage(as_fitted, request)
        checks = _self_checks(trace, recorded, sender, request, download.size_bytes)
        doubt = why_declined(trace, as_fitted.path, checks)
    check, same_exit = [*checks, None, None][:2]

    notices = [*trace.warnings(forced=True), *_path_notices(path)]
    if request.capacity_mbps and (contradicted := contradiction(estimate, request.capacity_mbps)):
        notices.append(contradicted)
    if check and has_failed(check.error):
        luck = f", and by {same_exit.error:+.0%} with the exit where it really fell" if same_exit else ""
        notices.append(Notice("self-check-off", f"It is off by {check.error:+.0%}{luck}."))
    others_react = trace.has("shared-path") or trace.has("mptcp")
    others_react |= any(each.hidden_queue or each.rival for each in possible(path))
    # Where a rule fires is partly luck, which is no error of the model for the other rules.
    recorded_rules = {family_of(rule_name(rule)) for rule in (own.rule, *sender.rules)}
    margins = [
        _margin(check if family_of(rule_name(rule)) in recorded_rules else same_exit or check, others_react)
        for rule in rules
    ]
    if request.capacity_mbps:
        margins = [margin._replace(most_mbps=request.capacity_mbps) for margin in margins]
    found = _each_rule(stage, rules, request, sizes_bytes, margins, doubt)
    notices += buffer_notices(found, request.sizes_bytes)
    return Prediction(path, sizes_bytes, found, check, notices, same_exit, scenario.recorded, own.ssthresh)


def _most_mbps(path: SimulatedPath) -> float:
    """The highest rate of a path that the user gave. A rate that wanders has none."""
    if path.fitted or path.rate_spread or not path.mbps:
        return math.inf
    return float(path.rate_series().mbps.max())


def _with(sizes_bytes: Sequence[int], timed: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted({*sizes_bytes, *(size for size in timed if size < max(sizes_bytes, default=0))}))


def _as_told(scenario: Scenario, request: Request) -> Scenario:
    return replace(scenario, recorded=replace(scenario.recorded, paced=True)) if request.paced else scenario


def _stage(scenario: Scenario, request: Request) -> Stage:
    return Stage(scenario, make_draws(request.runs, request.seed))


def _self_checks(
    trace: Trace, stage: Stage, sender: RecordedSender, request: Request, size_bytes: int
) -> list[SelfCheck]:
    """Not every flow shows what follows slow start. If Reno is asked for, the recorded sender may have been it."""
    recorded = stage.scenario.recorded
    renos = [Sender("reno") for each in request.senders if each.control == "reno"]
    controls = dict.fromkeys([Sender(recorded.control), *renos])
    found = [
        [
            self_check(name, Download(stage.scenario, rule, [size_bytes], replace(control, ssthresh=at)), stage, trace)
            for name, rule, at in stand_ins(sender, recorded)
        ]
        for control in controls
    ]
    return min(found, key=lambda checks: abs(checks[-1].error))


def _margin(check: SelfCheck | None, others_react: bool) -> Margin:
    """A self-check widens a range on the side where the recorded time lay. It never moves the median."""
    error = MODEL_ERROR
    if not check:
        error += UNCHECKED_ERROR
    if others_react:
        error += UNCHECKED_ERROR
    real_over_model = check.recorded_s / check.predicted_s if check else 1
    missed_resends = check.missed_resends if check else 0
    return Margin(min(1, real_over_model) / (1 + error), max(1, real_over_model) * (1 + error), missed_resends)


def _path_notices(path: SimulatedPath) -> list[Notice]:
    notices = []
    if path.mbps is None:
        notices.append(Notice("path-never-full"))
    if path.queue_bytes is None:
        notices.append(Notice("queue-unknown"))
    return notices


def _why_no_path(path: SimulatedPath) -> Doubt | None:
    if path.rtt_ms and (path.mbps or path.mbps_at_least or path.mbps_floor):
        return None
    return Doubt.of("path-unknown", f", because {path.why_unknown or path.reason}. Give its rate with --capacity")


def _why_no_size(sizes_bytes: Sequence[int]) -> Doubt | None:
    if not sizes_bytes:
        return Doubt.of("size-unknown", ". Give a size with --size-mb")
    if sizes_bytes[-1] > limits.SIMULATED_BYTES:
        return Doubt.of("too-large", f" of {limits.SIMULATED_BYTES / 1e6:,.0f} MB. Give --size-mb")
    return None


def _each_rule(
    stage: Stage,
    rules: Sequence[ExitRule],
    request: Request,
    sizes_bytes: Sequence[int],
    margins: Sequence[Margin],
    doubt: Doubt | None,
) -> list[RulePrediction]:
    return [
        RulePrediction.declined(rule, sender, doubt)
        if doubt
        else predict_one(Download(stage.scenario, rule, sizes_bytes, sender), stage, margin)
        for sender, (rule, margin) in product(request.senders, zip(rules, margins, strict=True))
    ]
