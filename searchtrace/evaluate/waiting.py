"""How long a client waited, over all its connections together. Time on parallel connections counts once.

Spans are arrays with a row for each span of time, which holds its start and its end in microseconds. Those of a Trace
are on the recording's clock, so the spans of one recording's flows can be joined.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.model.responses import APPLICATION
from searchtrace.model.trace import Trace

NO_SPANS = np.zeros((0, 2), np.int64)


class Waiting(NamedTuple):
    waiting_us: float  # Some connection had a response's data unacknowledged.
    server_us: float  # None had, and the server had yet to send what was asked for.


def covered_us(spans: Array) -> float:
    """Return the length of the union of the spans, which may come in any order."""
    if not len(spans):
        return 0.0
    starts_us, ends_us = np.sort(spans, axis=0).T
    return float((ends_us - np.maximum(starts_us, previous(ends_us, starts_us[0]))).sum())


def busy_spans(trace: Trace) -> Array:
    """Return the spans in which a response had data unacknowledged. They are what its pauses leave of it."""
    responses, pauses = trace.transfer.responses, trace.transfer.pauses
    starts_us = np.concatenate([responses["requested_us"], pauses["end_us"]])
    ends_us = np.concatenate([pauses["start_us"], responses["end_us"]])
    spans: Array = np.sort(np.column_stack([starts_us, ends_us]), axis=0) + trace.clock_origin_us
    return spans


def pause_spans(trace: Trace, waited_for: int = APPLICATION) -> Array:
    """Return the spans in which a response had nothing unacknowledged. By default, they are the server's pauses."""
    pauses = trace.transfer.pauses
    pauses = pauses[pauses["waited_for"] == waited_for]
    spans: Array = np.column_stack([pauses["start_us"], pauses["end_us"]]) + trace.clock_origin_us
    return spans


def joined(spans: Iterable[Array]) -> Array:
    return np.concatenate([NO_SPANS, *spans])


def waiting_of(busy: Iterable[Array], paused: Iterable[Array]) -> Waiting:
    """Join the `busy_spans` and the `pause_spans` of one client's connections."""
    all_busy = joined(busy)
    waiting_us = covered_us(all_busy)
    return Waiting(waiting_us, covered_us(joined([all_busy, *paused])) - waiting_us)
