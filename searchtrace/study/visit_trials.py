"""Simulates the connections of a visit together on one link, under each candidate and on the same draws."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.recorded_sender import judge_sender
from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.path.client_link import client_link
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.draws import Draw
from searchtrace.predict.ranges import EachRun, each_run
from searchtrace.predict.runs import Download, Stage
from searchtrace.predict.scenario import recorded_sender, scenario_of
from searchtrace.predict.self_check import SelfCheck, check_of, stand_ins, why_declined
from searchtrace.predict.senders import LINUX, Candidate, Sender, over
from searchtrace.predict.work import why_too_much, work_of
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NAMED, NoExit
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.parameters import title
from searchtrace.sender.fitting_rules import is_hystart

# As a logarithm: how far a run on the right path may be from the record. It is twice a self-check's limit, because one
# run has luck of its own. Less would favour the draws in which only the recorded sender was lucky.
LIKELY_ERROR = 0.2


class VisitTrials(NamedTuple):
    left_out: str = ""  # A code that says why there are no runs
    detail: str = ""
    rule: str = ""  # What was simulated as the recorded rule
    has_unexplained_exit: bool = False
    runs: Sequence[EachRun] = ()  # For each candidate, with the responses of one flow after another
    self_check_error: float | None = None
    draw_weights: Array | None = None  # How well each draw explains the recorded time
    rtt_ms: float = 0.0  # Of the link, unloaded


def visit_trials(
    flows: Sequence[Trace],
    largest: Trace,
    estimate: PathEstimate,
    candidates: Sequence[Candidate],
    draws: Sequence[Draw],
    host_rule: str | None,
) -> VisitTrials:
    """Try the candidates on these flows, which are in order of their first piece.

    The largest flow shows most of the sender, and `estimate` is its own path. Until the `host_rule` is known, the visit
    is simulated with the one that its host most likely has.
    """
    first, *others = flows
    path = client_link(first, others) if others else estimate.model
    if not (path.mbps or path.mbps_at_least or path.mbps_floor):
        return VisitTrials("path-unknown")
    sizes_bytes = [flow.download.size_bytes if flow.download else 0 for flow in flows]
    if sum(sizes_bytes) > limits.SIMULATED_BYTES:
        return VisitTrials("too-large")
    path = changed(path, rtt_ms=path.rtt_ms or first.min_rtt_us / 1e3)
    scenario = scenario_of(replace(first, companions=tuple(others)), path)
    if why := why_too_much(work_of(scenario, sizes_bytes[0]), len(draws), len(candidates)):
        return VisitTrials("too-much", why)
    stage, recorded = Stage(scenario, draws), judge_sender(largest, estimate)
    shown = scenario.recorded if largest is first else recorded_sender(largest)
    own, *same_exit = stand_ins(recorded, shown)
    is_other = (recorded.names or recorded.too_short) and own.name in NAMED and not is_hystart(own.name)
    found = VisitTrials(
        rule=host_rule or (own.name if is_other else HyStart.name), has_unexplained_exit=own.ssthresh is not None
    )
    hosts = NAMED[found.rule]()
    if found.has_unexplained_exit:  # Most likely something else came before the host's rule. BBR has no such exit.
        own, same_exit = own._replace(rule=HyStart() if hosts.for_bbr else hosts), [own]
    else:
        own = own._replace(name=found.rule, rule=hosts)
    may_be_saved = own.ssthresh is not None and _is_out_of_hystarts_reach(largest, estimate, own.ssthresh)

    done: dict[tuple[str, Sender], EachRun | None] = {}

    # A send buffer of twice a flow's size cannot limit it, and one write has no pause to restart after.
    ample_mb = math.ceil(2 * max(sizes_bytes) / 1e6)
    may_pause = len(scenario.writes) > 1 or any(len(other.writes) > 1 for _, other in scenario.companions)

    def simulated(rule: ExitRule, sender: Sender, ssthresh: int | None) -> EachRun | None:
        if (key := (title(rule), _as_it_acts(sender, shown, ssthresh, may_pause, ample_mb))) not in done:
            runs = Download(scenario, rule, sizes_bytes[:1], key[1], is_visit=True).runs(stage)
            done[key] = each_run(runs, scenario) if runs[-1].finished else None
        return done[key]

    def under(candidate: Candidate) -> EachRun | None:
        """An exit that no rule explains stays, since nothing shows that another rule would remove it."""
        rule, sender = candidate
        if sender.control == "reno" or (rule is None and shown.control == "reno"):
            # HyStart is a part of CUBIC, and Linux's Reno has no exit rule.
            rule = NoExit()
        elif rule is None or (rule.for_bbr and found.has_unexplained_exit):
            rule = own.rule
        is_removed = sender.saved_ssthresh is False and may_be_saved
        return simulated(rule, sender, None if is_removed else own.ssthresh)

    check = check_of(own.name, under(Candidate()), first, others)

    def checks() -> Iterator[SelfCheck]:
        yield check
        for other, rule, ssthresh in same_exit:
            yield check_of(other, simulated(rule, Sender(), ssthresh), first, others)

    if doubt := why_declined(largest, path, checks()):
        return found._replace(left_out=doubt.code)
    each = [runs for candidate in candidates if (runs := under(candidate))]
    if len(each) < len(candidates):
        return found._replace(left_out="unfinished")
    weights = _likelihoods(each[0].waiting_s, check.recorded_s)
    return found._replace(runs=each, self_check_error=check.error, draw_weights=weights, rtt_ms=path.rtt_ms or 0.0)


def _likelihoods(simulated_s: Array, recorded_s: float) -> Array:
    """Weigh each draw by how near it brings the recorded sender to its recorded time.

    A draw that makes that sender far too slow is no likely path, and would credit a candidate with the difference. The
    model's error is taken to have a heavy tail (Student's, with three degrees of freedom), so no draw is ruled out.
    """
    errors = np.log(simulated_s / recorded_s) / LIKELY_ERROR
    return np.asarray((1 + errors**2 / 3) ** -2)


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
