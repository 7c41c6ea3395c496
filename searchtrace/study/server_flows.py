"""The job of `advise`: every flow's costs under each candidate, or those of a sample that stands for them all."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.model.trace import Trace
from searchtrace.predict.forecasts import can_be_predicted
from searchtrace.predict.prediction import Request
from searchtrace.predict.scenario import scenario_of
from searchtrace.predict.senders import Candidate
from searchtrace.predict.work import why_too_much, work_of
from searchtrace.reading.sources.discover import discover
from searchtrace.run.batch import Batch
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.settings import Settings
from searchtrace.run.store import KeptResults
from searchtrace.study.flow_costs import FlowCosts, flow_costs, measured
from searchtrace.study.host_rule import host_rules, possible_rules

# Past so many connections, each flow gets fewer runs than whatif's, on draws of its own, so the total still has plenty.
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
    settings = replace(settings, cache=False, flow=replace(settings.selection, small=True))
    per_unit = _chance_per_unit(_sizes(paths, settings), sample) if sample else None

    def predicted(flow: ChosenFlow, key: bytes, host_rule: str | None) -> FlowCosts:
        draws = int(runs or Request.runs), seed
        if runs is None and flow.whence.connection_count * file_count > MANY_CONNECTIONS:
            draws = FEW_RUNS, int.from_bytes(key[6:10])
        about = flow.trace, flow.whence.options, host_rule, draws
        return kept.recall(about, lambda: _costs(flow, candidates, *draws, host_rule))

    def work(flow: ChosenFlow, host_rule: str | None = None) -> tuple[bytes, FlowCosts]:
        trace = flow.trace
        key, costs = _key(trace, seed), measured(flow.name, trace)
        chance = 1.0 if per_unit is None else min(1.0, float(per_unit @ _size(flow)))
        if int.from_bytes(key[:6]) / 2**48 >= chance:
            costs = replace(costs, weight=0.0)
        else:
            costs = replace(predicted(flow, key, host_rule), client=costs.client, weight=1 / chance)
        host = f"{trace.endpoints.src} {trace.origin.protocol}"
        return key, replace(costs, host=host, possible_rules=possible_rules(trace))

    batch = _Captures(paths, [job := Job(work, rules, simulates=True)], settings)
    done = [(key, replace(costs, labels=labels)) for labels, (key, costs) in batch.each(job)]
    of_hosts = host_rules([costs for _, costs in done])
    # On a stock host nearly every flow was simulated with the host's rule. Only the others need a second pass.
    wrong = {key: of_hosts[costs.host] for key, costs in done if costs.rule not in ("", of_hosts[costs.host])}

    def work_again(flow: ChosenFlow) -> tuple[bytes, FlowCosts] | None:
        host_rule = wrong.get(_key(flow.trace, seed))
        return work(flow, host_rule) if host_rule else None

    if wrong:
        again = Job(work_again, rules, simulates=True)
        redone = dict(found for _, found in _Captures(paths, [again], settings).each(again) if found)
        done = [(key, replace(redone.get(key, costs), client=costs.client, labels=costs.labels)) for key, costs in done]
    kept.finish()
    return [costs for _, costs in done], batch


def _costs(flow: ChosenFlow, candidates: Sequence[Candidate], runs: int, seed: int, host_rule: str | None) -> FlowCosts:
    known = measured(flow.name, flow.trace)
    if not can_be_predicted(trace := flow.trace, flow.whence.options.force):
        return replace(known, left_out=trace.warnings()[0].code)
    try:
        if trace.download and known.size_bytes <= limits.SIMULATED_BYTES:
            work = work_of(scenario_of(trace, flow.path.model), known.size_bytes)
            if why := why_too_much(work, runs, len(candidates)):
                return replace(known, left_out="too-much", detail=why)
        return flow_costs(flow.name, trace, flow.path, candidates, runs, seed, host_rule)
    except Exception as error:  # One flow must not cost the others.
        return replace(known, left_out="error", detail=str(error) if isinstance(error, RuleError) else repr(error))


def _key(trace: Trace, seed: int) -> bytes:
    """It names the flow by what it holds, so that its draws do not depend on the files' names or order."""
    digest = hashlib.sha256(repr((seed, trace.endpoints, trace.clock_origin_us, len(trace.companions))).encode())
    for rows in (trace.transfer.progress, trace.transfer.deliveries):
        digest.update(rows.tobytes())
    return digest.digest()


def _size(flow: ChosenFlow) -> tuple[int, int]:
    """In bytes and in response time. A flow on a long path can be small in the one, and large in the other."""
    trace = flow.trace
    return measured("", trace).size_bytes, trace.busy_us if can_be_predicted(trace, flow.whence.options.force) else 0


def _sizes(paths: Sequence[str], settings: Settings) -> Array:
    job = Job(_size)
    return np.array([size for _, size in _Captures(paths, [job], settings).each(job)], float)


def _chance_per_unit(sizes: Array, sample: int) -> Array | None:
    """A flow's chance goes by its share of all bytes plus its share of all time, and is at most 1. None takes all."""
    if len(sizes) <= sample:
        return None
    shares = 1 / np.maximum(sizes.sum(axis=0), 1)
    falling = np.sort(sizes @ shares)[::-1]
    # With the k largest certain, the others share the rest of the sample.
    levels = falling[::-1].cumsum()[::-1][:sample] / np.arange(sample, 0, -1)
    certain_from = levels[(levels >= falling[:sample]).argmax()]
    return shares / certain_from if certain_from else None
