"""The job of `advise`: every flow's costs under each candidate, or those of a sample that stands for them all."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError, SearchtraceError
from searchtrace.model.trace import Trace
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.flow_costs import FlowCosts, flow_costs, measured
from searchtrace.predict.what_if_rows import can_be_predicted
from searchtrace.run.batch import Batch
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.journal import Journal
from searchtrace.run.settings import Settings

RUNS = 5  # For each flow. Each flow has draws of its own, so a group has far more.
ROUND_BYTES = 15_000  # Added to a flow's size when it is drawn: the smallest still takes a round.


class _Captures(Batch):
    def _sends_files(self, count: int) -> bool:
        """A server's one capture is read here, so that the progress can count its flows."""
        return count > 1 or bool(self._archives) or self.settings.scheduler is not None


class AdviceRun:
    def __init__(
        self, paths: Sequence[str], candidates: Sequence[Candidate], settings: Settings, sample: int | None, seed: int
    ) -> None:
        rules = [each.rule for each in candidates if each.rule]
        # A user's own rule may have been edited since the run that was killed.
        keeps = settings.cache and all(type(rule).__module__.startswith("searchtrace.") for rule in rules)
        # A trace from the cache lacks what limited its responses, and reading is the lesser part here.
        settings = replace(settings, cache=False, flow=replace(settings.selection, small=True))
        sure_bytes = _sure_bytes(_sizes_bytes(paths, settings), sample) if sample else 0.0
        journal = Journal(repr((candidates, seed, settings.paced))) if keeps else None

        def work(flow: ChosenFlow) -> FlowCosts:
            key, costs = _key(flow.trace, seed), measured(flow.name, flow.trace)
            chance = min(1.0, (costs.size_bytes + ROUND_BYTES) / sure_bytes) if sure_bytes else 1.0
            if int.from_bytes(key[:6]) / 2**48 >= chance:
                return replace(costs, weight=0.0)
            if (found := journal.get(key) if journal else None) is None:
                found = _costs(flow, costs, candidates, int.from_bytes(key[6:10]))
                if journal:
                    journal.put(key, found)
            return replace(found, client=costs.client, weight=1 / chance)

        self._job = Job(work, rules, simulates=True)
        self.batch = _Captures(paths, [self._job], settings)
        if journal:
            journal.remove()

    def flows(self) -> Iterator[FlowCosts]:
        for _, labels, found in self.batch.files(self._job):
            for costs in () if isinstance(found, SearchtraceError) else found:
                costs.labels = labels
                yield costs


def _costs(flow: ChosenFlow, known: FlowCosts, candidates: Sequence[Candidate], seed: int) -> FlowCosts:
    if not can_be_predicted(trace := flow.trace):
        return replace(known, left_out=trace.warnings()[0].code)
    try:
        return flow_costs(flow.name, trace, flow.path, candidates, RUNS, seed)
    except Exception as error:  # One flow must not cost the others.
        return replace(known, left_out="error", detail=str(error) if isinstance(error, RuleError) else repr(error))


def _key(trace: Trace, seed: int) -> bytes:
    """It names the flow by what it holds, so that its draws do not depend on the files' names or order."""
    digest = hashlib.sha256(repr((seed, trace.endpoints, trace.clock_origin_us, len(trace.companions))).encode())
    for rows in (trace.transfer.progress, trace.transfer.deliveries):
        digest.update(rows.tobytes())
    return digest.digest()


def _sizes_bytes(paths: Sequence[str], settings: Settings) -> Array:
    job = Job(lambda flow: measured("", flow.trace).size_bytes)
    files = _Captures(paths, [job], settings).files(job)
    return np.array([size for *_, found in files if not isinstance(found, SearchtraceError) for size in found], float)


def _sure_bytes(sizes_bytes: Array, sample: int) -> float:
    """The size from which a flow is always drawn. A smaller one is drawn in proportion, and then counts for more."""
    if len(sizes_bytes) <= sample:
        return 0.0
    falling = np.sort(sizes_bytes + ROUND_BYTES)[::-1]
    # With the k largest certain, the others share the rest of the sample.
    levels = falling[::-1].cumsum()[::-1][:sample] / np.arange(sample, 0, -1)
    return float(levels[(levels >= falling[:sample]).argmax()])
