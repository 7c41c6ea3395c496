"""The rebuilt ACK stream as rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.columns import ACKS, Row
from searchtrace.model.trace import Trace

MODELLED = ("cwnd_segments", "cwnd_growth", "pacing_rate", "idle_restart")  # Most assume slow start, and end with it.
BLOCK_ROWS = 10_000


def known_rows(trace: Trace) -> dict[str, Array]:
    """For each column that may end with slow start, where it holds. A simulation knows its window and pacing."""
    index = np.arange(len(trace.acks))
    valid = index < trace.end.acks
    known = dict.fromkeys(("cwnd_growth",) if trace.origin.kind == "simulation" else MODELLED, valid)
    if trace.window_from is not None:
        known["idle_restart"] = valid | (index >= trace.window_from)
        known["cwnd_segments"] = known["idle_restart"] & (trace.acks["cwnd_segments"] > 0)
    return known


def ack_columns(trace: Trace) -> dict[str, Array]:
    derived = {"time_s": trace.acks["time_us"] / 1e6, "valid": np.arange(len(trace.acks)) < trace.end.acks}
    return {name: derived[name] if name in derived else trace.acks[name] for name, *_ in ACKS}


def as_rows(columns: Mapping[str, Array]) -> Iterator[Row]:
    for start in range(0, len(next(iter(columns.values()))), BLOCK_ROWS):
        block = (column[start : start + BLOCK_ROWS].tolist() for column in columns.values())
        for values in zip(*block, strict=True):
            yield dict(zip(columns, values, strict=True))


def ack_rows(trace: Trace) -> Iterator[Row]:
    columns = ack_columns(trace)
    return as_rows(columns | {name: np.ma.array(columns[name], mask=~at) for name, at in known_rows(trace).items()})
