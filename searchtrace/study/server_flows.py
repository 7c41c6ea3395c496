"""The job of `advise`: every flow's costs under each candidate, or those of a sample that stands for them all."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.draws import Draw, make_draws
from searchtrace.predict.forecasts import can_be_predicted
from searchtrace.predict.prediction import Request
from searchtrace.predict.senders import Candidate
from searchtrace.reading.sources.discover import discover
from searchtrace.run.batch import Batch
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.settings import Settings
from searchtrace.run.store import KeptResults
from searchtrace.study.flow_costs import FlowCosts, flow_costs, measured
from searchtrace.study.host_rule import host_rules, possible_rules

# Past so many connections, each visit gets fewer runs than whatif's, on draws of its own, so the total has plenty.
MANY_CONNECTIONS, FEW_RUNS = 200, 5


class _Captures(Batch):
    def _sends_files(self, count: int) -> bool:
        """A server's one capture is read here, so that the progress can count its flows."""
        return count > 1 or bool(self._archives) or self.settings.scheduler is not None


def costs_of_flows(
    paths: Sequence[str],
    candidates: Sequence[Candidate],
    settings: Settings,
    sample: int | None,
    seed: int,
    runs: int | None = None,
) -> tuple[list[FlowCosts], Batch]:
    rules = [each.rule for each in candidates if each.rule]
    kept = KeptResults([list(candidates), seed], rules, settings.cache)
    file_count = sum(1 for _ in discover(paths))
    # Reading is the lesser part here.
    settings = replace(settings, cache=False, flow=replace(settings.selection, small=True, by_visit=True))
    per_unit = None
    if sample:
        sizes = _sizes(paths, settings)
        per_unit = _chance_per_unit(sizes[:, :2], math.ceil(sample * len(sizes) / max(1, sizes[:, 2].sum())))

    def predicted(visit: ChosenFlow, key: bytes, host_rule: str | None) -> list[FlowCosts]:
        draws = int(runs or Request.runs), seed
        if runs is None and visit.whence.connection_count * file_count > MANY_CONNECTIONS:
            draws = FEW_RUNS, int.from_bytes(key[6:10])
        about = visit.trace, visit.whence.options, host_rule, draws
        return kept.recall(about, lambda: _costs(visit, candidates, make_draws(*draws), host_rule))

    def work(visit: ChosenFlow, host_rule: str | None = None) -> tuple[bytes, list[FlowCosts]]:
        """A visit comes as its largest flow, whose companions are its others."""
        key, traces = _key(visit.trace, seed), _flows(visit)
        chance = 1.0 if per_unit is None else min(1.0, float(per_unit @ _size(visit)[:2]))
        if int.from_bytes(key[:6]) / 2**48 >= chance:
            found, weight = [measured(visit.name, trace) for trace in traces], 0.0
        else:
            found, weight = predicted(visit, key, host_rule), 1 / chance
        for costs, trace in zip(found, traces, strict=True):
            costs.client, costs.weight = trace.endpoints.dst or visit.name, weight
            costs.visit, costs.possible_rules = f"{visit.name} {key[:8].hex()}", possible_rules(trace)
            costs.source, costs.accepted = trace.endpoints.src, trace.sender_accepted
            costs.host = f"{trace.endpoints.src} {trace.origin.protocol}"
        return key, found

    batch = _Captures(paths, [job := Job(work, rules, simulates=True)], settings)
    done = [(labels, key, visit) for labels, (key, visit) in batch.each(job)]
    of_hosts = host_rules([costs for _, _, visit in done for costs in visit])
    # On a stock host nearly every visit was simulated with the host's rule. Only the others need a second pass.
    wrong = {
        key: of_hosts[costs.host]
        for _, key, visit in done
        for costs in visit
        if costs.rule not in ("", of_hosts[costs.host])
    }

    def work_again(visit: ChosenFlow) -> list[FlowCosts] | None:
        host_rule = wrong.get(_key(visit.trace, seed))
        return work(visit, host_rule)[1] if host_rule else None

    if wrong:
        again = Job(work_again, rules, simulates=True)
        redone = {visit[0].visit: visit for _, visit in _Captures(paths, [again], settings).each(again) if visit}
        done = [(labels, key, redone.get(visit[0].visit, visit)) for labels, key, visit in done]
    kept.finish()
    return _to_clients([replace(costs, labels=labels) for labels, _, visit in done for costs in visit]), batch


def _to_clients(flows: Sequence[FlowCosts]) -> list[FlowCosts]:
    """Drop the flows that run to a server, such as a spare connection that carried only a browser's greeting.

    A host is the server of a flow's sender if it sent more, on connections that it accepted, than that sender did. So a
    test bed's sender keeps its flows, although it opened them itself.
    """
    served_bytes, sent_bytes = Counter[str | None](), Counter[str | None]()
    for flow in flows:
        if flow.left_out != "not-sender-side":
            sent_bytes[flow.source] += flow.size_bytes
            if flow.accepted:
                served_bytes[flow.source] += flow.size_bytes
    return [flow for flow in flows if served_bytes[flow.client] <= sent_bytes[flow.source]]


def _flows(visit: ChosenFlow) -> list[Trace]:
    return [visit.trace, *visit.trace.companions]


def _costs(
    visit: ChosenFlow, candidates: Sequence[Candidate], draws: Sequence[Draw], host_rule: str | None
) -> list[FlowCosts]:
    force = visit.whence.options.force
    try:
        path = visit.path if can_be_predicted(visit.trace, force) else PathEstimate()
        return flow_costs(visit.name, visit.trace, path, candidates, draws, host_rule, force)
    except Exception as error:  # One visit must not cost the others.
        detail = str(error) if isinstance(error, RuleError) else repr(error)
        return [replace(measured(visit.name, trace), left_out="error", detail=detail) for trace in _flows(visit)]


def _key(trace: Trace, seed: int) -> bytes:
    """It names the flow by what it holds, so that its draws do not depend on the files' names or order."""
    digest = hashlib.sha256(repr((seed, trace.endpoints, trace.clock_origin_us, len(trace.companions))).encode())
    for rows in (trace.transfer.progress, trace.transfer.deliveries):
        digest.update(rows.tobytes())
    return digest.digest()


def _size(visit: ChosenFlow) -> tuple[int, int, int]:
    """In bytes, response time and flows. A visit on a long path can be small in the first, and large in the second."""
    flows = _flows(visit)
    busy_us = max((flow.busy_us for flow in flows if can_be_predicted(flow, visit.whence.options.force)), default=0)
    return sum(measured("", flow).size_bytes for flow in flows), busy_us, len(flows)


def _sizes(paths: Sequence[str], settings: Settings) -> Array:
    job = Job(_size)
    return np.array([size for _, size in _Captures(paths, [job], settings).each(job)], float).reshape(-1, 3)


def _chance_per_unit(sizes: Array, sample: int) -> Array | None:
    """A visit's chance goes by its share of all bytes plus its share of all time, and is at most 1. None takes all."""
    if len(sizes) <= sample:
        return None
    shares = 1 / np.maximum(sizes.sum(axis=0), 1)
    falling = np.sort(sizes @ shares)[::-1]
    # With the k largest certain, the others share the rest of the sample.
    levels = falling[::-1].cumsum()[::-1][:sample] / np.arange(sample, 0, -1)
    certain_from = levels[(levels >= falling[:sample]).argmax()]
    return shares / certain_from if certain_from else None
