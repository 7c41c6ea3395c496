"""What the flows of one visit would cost under each candidate. Each flow gets its part of the visit's times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.causes import CAUSES as TIME_CAUSES
from searchtrace.evaluate.causes import SERVER, split_time
from searchtrace.model.arrays import Array, run_starts
from searchtrace.model.trace import Trace
from searchtrace.path.client_link import shares_link
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.predict.draws import Draw
from searchtrace.predict.forecasts import can_be_predicted
from searchtrace.predict.ranges import CAUSES
from searchtrace.predict.scenario import recorded_sender
from searchtrace.predict.self_check import pieces_time_us
from searchtrace.predict.senders import Candidate, Sender
from searchtrace.predict.writes import from_first_response
from searchtrace.study.trials import figures_of
from searchtrace.study.visit_trials import VisitTrials, visit_trials
from searchtrace.study.visits import kind_of_visit, time_of

LEFT_OUT = CAUSES | {
    "no-response": "it has no response",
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
    source: str | None = None  # That address alone
    accepted: bool | None = None  # Whether its sender accepted the connection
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
    runs_s: Array | None = None  # Its part of the waiting time, with a column for each draw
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
    draws: Sequence[Draw],
    host_rule: str | None = None,
    force: bool = False,
) -> list[FlowCosts]:
    """Return the costs of a visit's flows, which are this one and its companions. `estimate` is this one's path."""
    traces = [trace, *trace.companions]
    every = [replace(measured(name, each), left_out=_why_not_timed(each, force)) for each in traces]
    timed = [
        _Timed(costs, whole, estimate if each is trace else _estimate_among(each, traces))
        for costs, each in zip(every, traces, strict=True)
        if not costs.left_out and len((whole := from_first_response(each)).transfer.pieces)
    ]
    if not timed:
        return [replace(costs, left_out=costs.left_out or "no-response") for costs in every]
    for costs in every:
        if costs.left_out == "no-response":  # A spare connection of a visit leaves nothing to predict.
            costs.left_out = ""

    def tried(flows: Sequence[_Timed], own: PathEstimate) -> tuple[Sequence[_Timed], VisitTrials]:
        in_order = sorted(flows, key=lambda flow: flow.trace.clock_origin_us + flow.trace.bulk_start_us)
        return in_order, visit_trials([f.trace for f in in_order], flows[0].trace, own, candidates, draws, host_rule)

    parts = []
    for flows in _by_link(timed):
        if len(flows) > 1 or not trace.companions:
            together = tried(flows, flows[0].estimate)
            if len(flows) == 1 or not together[1].left_out:
                parts.append(together)
                continue
        # No one link explains them, so each runs by itself on the share that it got.
        parts += [tried([flow], estimate_path(replace(flow.trace, companions=()))) for flow in flows]
    _share_out([flow.trace for flow in timed], parts)
    return every


class _Timed(NamedTuple):
    """This is a flow whose responses can be timed."""

    costs: FlowCosts
    trace: Trace
    estimate: PathEstimate


def _why_not_timed(trace: Trace, force: bool) -> str:
    if not can_be_predicted(trace, force):
        return trace.warnings()[0].code
    if not trace.download:
        return "size-unknown"
    return "" if len(trace.transfer.responses) else "no-response"


def _estimate_among(trace: Trace, visit: Sequence[Trace]) -> PathEstimate:
    others = tuple(each for each in visit if each is not trace)
    return estimate_path(replace(trace, companions=others), with_noise=False)


def _by_link(flows: Sequence[_Timed]) -> Iterator[list[_Timed]]:
    """Yield the flows of each link, with the largest first."""
    rest = sorted(flows, key=lambda flow: -flow.costs.size_bytes)
    while rest:
        largest, *others = rest
        shares = [shares_link(largest.trace, other.trace) for other in others]
        yield [largest, *compress(others, shares)]
        rest = [other for other, has_share in zip(others, shares, strict=True) if not has_share]


def _share_out(visit: Sequence[Trace], parts: Sequence[tuple[Sequence[_Timed], VisitTrials]]) -> None:
    """Give each flow its part of the visit's times, by how long it was busy.

    Parts that were simulated apart are scaled down by as much as they really overlapped, so that this counts once.
    """
    time = time_of(visit)
    kind, parts_us = kind_of_visit(visit, time), [pieces_time_us([flow.trace for flow in flows]) for flows, _ in parts]
    once = pieces_time_us(visit) / sum(parts_us)
    for (flows, trials), part_us in zip(parts, parts_us, strict=True):
        busy_us = np.array([flow.trace.busy_us for flow in flows])
        segments = np.array([flow.trace.transfer.pieces["segments"].sum() for flow in flows])
        first = 0
        for (costs, trace, estimate), share, own in zip(flows, busy_us / busy_us.sum(), segments, strict=True):
            costs.visit_kind, costs.visit_share = kind, float(share)
            costs.waiting_s, costs.server_s, costs.handshake_s = (share * part_us / sum(parts_us) * s for s in time)
            costs.left_out, costs.detail = trials.left_out, trials.detail
            costs.rule, costs.has_unexplained_exit = trials.rule, trials.has_unexplained_exit
            costs.sender, costs.is_quic = recorded_sender(trace), trace.origin.protocol == "quic"
            costs.responses = int(run_starts(trace.transfer.pieces["response"]).sum())
            costs.segments, costs.recorded_resends = int(own), trace.transfer.resent_segments
            costs.time_by_limit_s = _time_by_limit_s(trace, estimate, costs)
            if trials.runs:
                _take_runs(costs, trials, slice(first, first + costs.responses), once, own / segments.sum())
            first += costs.responses


def _take_runs(costs: FlowCosts, trials: VisitTrials, responses: slice, once: float, data_share: float) -> None:
    """A spread goes by the root of the flow's share, so that the flows' squares add up to the visit's."""
    each, share = trials.runs, costs.visit_share
    costs.self_check_error = trials.self_check_error
    costs.busy_s = np.array([runs.busy_s[:, responses].mean(axis=0) for runs in each], np.float32)
    costs.runs_s = once * share * np.array([runs.waiting_s for runs in each])
    scales = [once * share, once * math.sqrt(share), data_share, math.sqrt(data_share)]
    costs.figures = figures_of(each, trials.draw_weights) * scales
    costs.queue_ms = np.maximum(np.array([runs.peak_rtt_ms.mean() for runs in each]) - trials.rtt_ms, 0)


def _time_by_limit_s(trace: Trace, estimate: PathEstimate, costs: FlowCosts) -> dict[str, float]:
    """Split the flow's part of its client's time by cause, so that parallel connections count once."""
    split = split_time(trace, estimate)
    parts_s = split.parts_us.sum(axis=0) * costs.waiting_s / max(1, split.busy_us.sum())
    parts_s[SERVER] = costs.server_s
    found: dict[str, float] = {}
    for cause, part_s in zip(TIME_CAUSES, parts_s.tolist(), strict=True):
        found[cause.limit] = found.get(cause.limit, 0.0) + part_s
    return found
