"""The job of `advise`: every flow's costs under each candidate, or those of a sample that stands for them all."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.model.trace import Trace
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.flow_costs import FlowCosts, flow_costs, measured
from searchtrace.predict.scenario import scenario_of
from searchtrace.predict.senders import Sender
from searchtrace.predict.what_if_rows import can_be_predicted
from searchtrace.predict.work import why_too_much, work_of
from searchtrace.rules.names import is_built_in
from searchtrace.run.batch import Batch
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.journal import Journal
from searchtrace.run.settings import Settings

RUNS = 5  # For each flow. Each flow has draws of its own, so a group has far more.


class _Captures(Batch):
    def _sends_files(self, count: int) -> bool:
        """A server's one capture is read here, so that the progress can count its flows."""
        return count > 1 or bool(self._archives) or self.settings.scheduler is not None


def costs_of_flows(
    paths: Sequence[str], candidates: Sequence[Candidate], settings: Settings, sample: int | None, seed: int
) -> tuple[list[FlowCosts], Batch]:
    rules = [each.rule for each in candidates if each.rule]
    # A user's own rule may have been edited since the run that was killed.
    keeps = settings.cache and all(map(is_built_in, rules))
    # A trace from the cache lacks what limited its responses, and reading is the lesser part here.
    settings = replace(settings, cache=False, flow=replace(settings.selection, small=True))
    per_unit = _chance_per_unit(_sizes(paths, settings), sample) if sample else None
    journal = Journal(repr((paths, candidates, seed, settings.paced)), (FlowCosts, Sender)) if keeps else None

    def work(flow: ChosenFlow) -> FlowCosts:
        key, costs = _key(flow.trace, seed), measured(flow.name, flow.trace)
        chance = 1.0 if per_unit is None else min(1.0, float(per_unit @ _size(flow.trace)))
        if int.from_bytes(key[:6]) / 2**48 >= chance:
            return replace(costs, weight=0.0)
        if (found := journal.get(key) if journal else None) is None:
            found = _costs(flow, costs, candidates, int.from_bytes(key[6:10]))
            if journal:
                journal.put(key, found)
        return replace(found, client=costs.client, weight=1 / chance)

    batch = _Captures(paths, [job := Job(work, rules, simulates=True)], settings)
    if journal:
        journal.remove()
    return [replace(costs, labels=labels) for labels, costs in batch.each(job)], batch


def _costs(flow: ChosenFlow, known: FlowCosts, candidates: Sequence[Candidate], seed: int) -> FlowCosts:
    if not can_be_predicted(trace := flow.trace):
        return replace(known, left_out=trace.warnings()[0].code)
    try:
        if trace.download and known.size_bytes <= limits.SIMULATED_BYTES:
            work = work_of(scenario_of(trace, flow.path.model), known.size_bytes)
            if why := why_too_much(work, RUNS, len(candidates)):
                return replace(known, left_out="too-much", detail=why)
        return flow_costs(flow.name, trace, flow.path, candidates, RUNS, seed)
    except Exception as error:  # One flow must not cost the others.
        return replace(known, left_out="error", detail=str(error) if isinstance(error, RuleError) else repr(error))


def _key(trace: Trace, seed: int) -> bytes:
    """It names the flow by what it holds, so that its draws do not depend on the files' names or order."""
    digest = hashlib.sha256(repr((seed, trace.endpoints, trace.clock_origin_us, len(trace.companions))).encode())
    for rows in (trace.transfer.progress, trace.transfer.deliveries):
        digest.update(rows.tobytes())
    return digest.digest()


def _size(trace: Trace) -> tuple[int, int]:
    """In bytes and in response time. A flow on a long path can be small in the one, and large in the other."""
    return measured("", trace).size_bytes, trace.busy_us if can_be_predicted(trace) else 0


def _sizes(paths: Sequence[str], settings: Settings) -> Array:
    job = Job(lambda flow: _size(flow.trace))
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
