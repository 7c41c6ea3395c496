"""Mahimahi's link traces: each line is a time in milliseconds at which one packet of 1500 bytes may pass."""

import io
import os
from collections.abc import Iterator
from itertools import islice

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, first_true, run_starts
from searchtrace.model.errors import InputError
from searchtrace.reading.sources.given import source_for

PAYLOAD_BITS = 8 * 1448  # Of such a packet, with IPv4 and TCP timestamps
STEP_MS = 10  # A trace that is read keeps its rate for this long, or until its next packet.
LINES_AT_ONCE = 1 << 16


def trace_text(edges_us: Array, mbps: Array) -> Iterator[str]:
    """Each rate holds from one edge to the next."""
    packets = np.append(0, np.cumsum(mbps * np.diff(edges_us))) / PAYLOAD_BITS
    edges_us = edges_us - edges_us[0]
    if packets[-1] > limits.MAHIMAHI_PACKETS:
        raise InputError(f"The trace would be past the limit of {limits.MAHIMAHI_PACKETS:,} lines. Use --series.")
    count = max(1, round(packets[-1]))
    for first in range(1, count + 1, LINES_AT_ONCE):
        due_us = np.interp(np.arange(first, min(first + LINES_AT_ONCE, count + 1)), packets, edges_us)
        yield "".join(f"{time_ms}\n" for time_ms in np.maximum(1, np.ceil(due_us / 1000 - 1e-6)).astype(int).tolist())


def read_trace(file: str | os.PathLike[str]) -> tuple[Array, Array]:
    """Edges and rates, as `trace_text` takes them."""
    source, most_bytes = source_for(file), 10 * limits.MAHIMAHI_PACKETS
    with source.open() as stream:
        data = b"".join(islice(iter(lambda: stream.read(1 << 20), b""), most_bytes >> 20))
        if stream.read(1) or data.count(b"\n") > limits.MAHIMAHI_PACKETS:
            raise InputError(f"{source.name} is past the limit of {limits.MAHIMAHI_PACKETS:,} lines. Shorten it.")
        if stream.cut or stream.damage:
            raise InputError(f"{source.name}: its compressed data is damaged or cut short. Copy it again.")
    remedy = "A Mahimahi trace has one whole number of milliseconds on each line, in rising order."
    try:
        text = io.StringIO(data.decode("utf-8-sig"), None)
        time_ms = np.loadtxt(text, np.int64, ndmin=2) if data.strip() else np.zeros((0, 0), np.int64)
    except ValueError as error:
        raise InputError(f"{source.name} cannot be read: {str(error).rstrip('.')}. {remedy}") from None
    if time_ms.shape[1] != 1 or not time_ms.size or time_ms.max() <= 0:
        raise InputError(f"{source.name} does not hold one column of times. {remedy}")
    time_ms = time_ms[:, 0]
    if (bad := first_true(np.diff(time_ms, prepend=0) < 0)) is not None:
        raise InputError(f"{source.name}: entry {bad + 1:,} goes back to {time_ms[bad]}. {remedy}")
    last = np.flatnonzero(np.roll(run_starts(np.maximum(time_ms - 1, 0) // STEP_MS), -1))  # Of each step
    last = last[time_ms[last] > 0]
    edges_us = 1000.0 * np.append(0, time_ms[last])
    return edges_us, PAYLOAD_BITS * np.diff(last, prepend=-1) / np.diff(edges_us)
