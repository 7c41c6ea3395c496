"""What one flow's responses would cost under each candidate, all on the same draws."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from searchtrace.evaluate.recorded_sender import judge_sender
from searchtrace.evaluate.response_rows import response_rows
from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.draws import make_draws
from searchtrace.predict.ranges import CAUSES, EachRun, each_run
from searchtrace.predict.runs import Download, Stage
from searchtrace.predict.scenario import scenario_of
from searchtrace.predict.self_check import SelfCheck, check_of, stand_ins, why_declined
from searchtrace.predict.senders import LINUX, Candidate, Sender, over
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NAMED, NoExit
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.parameters import title
from searchtrace.sender.fitting_rules import is_hystart
from searchtrace.study.trials import figures_of

LEFT_OUT = CAUSES | {
    "no-response": "it has no response after its opening",
    "unfinished": "a simulated transfer could not finish",
    "error": "it failed",
}


@dataclass
class FlowCosts:
    """One flow of a server. All is measured, but for the self-check and the arrays, which have a row a candidate."""

    client: str  # Its address; for a log, the file
    size_bytes: int
    rtt_ms: float | None = None
    left_out: str = ""  # A code: one of LEFT_OUT, or why the flow is unfit
    detail: str = ""
    weight: float = 1.0  # The flows that it stands for in a sample; 0 if it was not drawn
    labels: dict[str, str] = field(default_factory=dict)
    is_quic: bool = False
    host: str = ""  # What sent it: an address and a protocol
    possible_rules: list[str] = field(default_factory=list)  # Empty if it shows nothing of its rule
    rule: str = ""  # What was simulated as its recorded rule
    has_unexplained_exit: bool = False  # It left slow start where no known rule would.
    sender: Sender = field(default_factory=Sender)
    responses: int = 0
    segments: int = 0
    recorded_resends: int | None = None
    time_by_limit_s: dict[str, float] = field(default_factory=dict)
    self_check_error: float | None = None
    visit: str = ""  # It names the flow's visit, and is empty for a flow that is a visit by itself.
    visit_kind: str | None = None  # One of VISIT_KINDS
    visit_share: float = 1.0  # A visit's times are shared out among its flows, and this is the flow's part.
    waiting_s: float = 0.0  # Its part of the time in which the client had data unacknowledged
    server_s: float = 0.0  # Of the time in which the client waited only for the server
    handshake_s: float = 0.0  # Of the time in which it waited only for a handshake
    busy_s: Array | None = None  # A column for each response, with its mean over the draws
    runs_s: Array | None = None  # The time in all responses, with a column for each draw
    figures: Array | None = None  # As `figures_of` gives them
    queue_ms: Array | None = None


def measured(name: str, trace: Trace) -> FlowCosts:
    download = trace.download
    size_bytes = download.size_bytes if download else trace.transfer.payload_bytes
    return FlowCosts(trace.endpoints.dst or name, size_bytes, trace.min_rtt_us / 1e3 if trace.end.acks else None)


def flow_costs(
    name: str,
    trace: Trace,
    estimate: PathEstimate,
    candidates: Sequence[Candidate],
    runs: int,
    seed: int,
    host_rule: str | None = None,
) -> FlowCosts:
    """Until the `host_rule` is known, the flow is simulated with the one that its host most likely has."""
    costs, path = measured(name, trace), estimate.model
    if not trace.download or not len(responses := trace.transfer.pieces):
        return replace(costs, left_out="no-response" if trace.download else "size-unknown")
    if not (path.mbps or path.mbps_at_least or path.mbps_floor):
        return replace(costs, left_out="path-unknown")
    if costs.size_bytes > limits.SIMULATED_BYTES:
        return replace(costs, left_out="too-large")
    scenario = scenario_of(trace, changed(path, rtt_ms=path.rtt_ms or costs.rtt_ms))
    stage, recorded = Stage(scenario, make_draws(runs, seed)), judge_sender(trace, estimate)
    own, *same_exit = stand_ins(recorded, scenario.recorded)
    costs.has_unexplained_exit = own.ssthresh is not None
    is_other = (recorded.names or recorded.too_short) and own.name in NAMED and not is_hystart(own.name)
    costs.rule = host_rule or (own.name if is_other else HyStart.name)
    costs.sender, costs.responses = scenario.recorded, len(responses)
    hosts = NAMED[costs.rule]()
    if costs.has_unexplained_exit:  # Most likely something else came before the host's rule. BBR has no such exit.
        own, same_exit = own._replace(rule=HyStart() if hosts.for_bbr else hosts), [own]
    else:
        own = own._replace(name=costs.rule, rule=hosts)
    may_be_saved = own.ssthresh is not None and _is_out_of_hystarts_reach(trace, estimate, own.ssthresh)
    costs.segments, costs.recorded_resends = int(responses["segments"].sum()), trace.transfer.resent_segments
    costs.time_by_limit_s, costs.is_quic = _time_by_limit_s(trace, estimate), trace.origin.protocol == "quic"

    done: dict[tuple[str, Sender], EachRun | None] = {}

    # A send buffer of twice the flow's size cannot limit it, and one response has no pause to restart after.
    ample_mb = math.inf if scenario.companions else math.ceil(2 * costs.size_bytes / 1e6)
    may_pause = len(scenario.responses) > 1 or bool(scenario.companions)

    def simulated(rule: ExitRule, sender: Sender, ssthresh: int | None) -> EachRun | None:
        if (key := (title(rule), _as_it_acts(sender, scenario.recorded, ssthresh, may_pause, ample_mb))) not in done:
            found = Download(scenario, rule, [costs.size_bytes], key[1]).runs(stage)
            done[key] = each_run(found) if found[-1].outcome.finished else None
        return done[key]

    def under(candidate: Candidate) -> EachRun | None:
        """An exit that no rule explains stays, since nothing shows that another rule would remove it."""
        rule, sender = candidate
        if sender.control == "reno" or (rule is None and scenario.recorded.control == "reno"):
            # HyStart is a part of CUBIC, and Linux's Reno has no exit rule.
            rule = NoExit()
        elif rule is None or (rule.for_bbr and costs.has_unexplained_exit):
            rule = own.rule
        is_removed = sender.saved_ssthresh is False and may_be_saved
        return simulated(rule, sender, None if is_removed else own.ssthresh)

    check = check_of(own.name, under(Candidate()), trace)

    def checks() -> Iterator[SelfCheck]:
        yield check
        for other, rule, ssthresh in same_exit:
            yield check_of(other, simulated(rule, Sender(), ssthresh), trace)

    if doubt := why_declined(trace, path, checks()):
        return replace(costs, left_out=doubt.code)
    each = [found for candidate in candidates if (found := under(candidate))]
    if len(each) < len(candidates):
        return replace(costs, left_out="unfinished")
    costs.self_check_error, costs.busy_s = check.error, np.array([one.busy_s.mean(axis=0) for one in each], np.float32)
    costs.runs_s = np.array([one.busy_s.sum(axis=1) for one in each])
    costs.figures = figures_of(each)
    costs.queue_ms = np.maximum(np.array([one.peak_rtt_ms.mean() for one in each]) - (scenario.path.rtt_ms or 0), 0)
    return costs


def _is_out_of_hystarts_reach(trace: Trace, estimate: PathEstimate, window: int) -> bool:
    """Whether an exit came before any version of HyStart could fire, so that a saved ssthresh is its likely cause.

    HyStart tests nothing below its low window. Above it, it needs a rise in the RTT or half a pipe in flight.
    """
    if window < HyStart.low_window:
        return True
    last_us = int(trace.valid["rtt_us"][-HyStart.min_samples :].min())
    pipe_bytes = (estimate.model.mbps or estimate.proven_mbps) * trace.min_rtt_us / 8
    has_flight_grown = not trace.has("sender-limited") and not trace.has("receive-window-limited")
    return (
        has_flight_grown
        and last_us <= trace.min_rtt_us + HyStart.delay_min_us
        and 2 * window * trace.mss_bytes < pipe_bytes
    )


@lru_cache(maxsize=4096)
def _as_it_acts(sender: Sender, shown: Sender, ssthresh: int | None, may_pause: bool, ample_mb: float) -> Sender:
    """The whole sender, with the recorded value of each setting that cannot matter to a flow, which saves its runs."""
    recorded = over(shown, LINUX)
    sender = replace(over(sender, recorded), initial_window=sender.initial_window or shown.initial_window)
    sender = replace(sender, ssthresh=ssthresh, saved_ssthresh=None)  # The second acts only through the first.
    if shown.control == "reno":  # Like its other traits, the host's avoidance stays.
        sender = replace(sender, control="reno")
    if not may_pause and sender.restart_after_idle is False:
        sender = replace(sender, restart_after_idle=recorded.restart_after_idle)
    if ample_mb < min(sender.send_buffer_mb or 0, recorded.send_buffer_mb or 0):
        sender = replace(sender, send_buffer_mb=recorded.send_buffer_mb)
    return sender


def _time_by_limit_s(trace: Trace, estimate: PathEstimate) -> dict[str, float]:
    found = Counter[str]()
    for row in response_rows("", trace, estimate):
        found[row["limited_by"]] += row["busy_s"]
    return dict(found) or {"path": trace.busy_us / 1e6}  # It fitted in one flight.
