"""A batch's works on some flows of one file. It is pickled when a capture's flows are spread over workers."""

from dataclasses import dataclass
from typing import NamedTuple

from searchtrace.model.columns import Row
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.reading.inputs.gathered import Pending, each_finished, packet_count
from searchtrace.run.packed_rows import Packed
from searchtrace.run.work import Work

Flow = tuple[Pending, PathEstimate | None]  # Only one from the cache has its estimate.


class FlowResult(NamedTuple):
    tables: list[Packed[list[Row]]]
    for_cache: tuple[Trace, PathEstimate] | None


@dataclass
class FlowWork:
    name: str
    works: tuple[Work, ...]
    keeps: bool  # Whether the cache wants the flows

    def __call__(self, flows: list[Flow]) -> list[FlowResult]:
        traces = each_finished([flow for flow, _ in flows])
        fitted = [_fitted(trace, estimate) for trace, (_, estimate) in zip(traces, flows, strict=True)]
        return [
            FlowResult([Packed(work.rows(self.name, *flow)) for work in self.works], flow if self.keeps else None)
            for flow in fitted
        ]


def _fitted(trace: Trace, estimate: PathEstimate | None) -> tuple[Trace, PathEstimate]:
    if estimate is None:
        trace = trace.before_loss()
        estimate = estimate_path(trace)
    return trace, estimate


def packets_of(flow: Flow) -> int:
    return packet_count(flow[0])
