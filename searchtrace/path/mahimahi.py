"""Mahimahi's link traces: each line is a time in milliseconds at which one packet of 1500 bytes may pass."""

import io
import os
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, first_true, run_starts
from searchtrace.model.errors import InputError, UnfitError
from searchtrace.path.model import PathFacts, RateSeries, SimulatedPath
from searchtrace.reading.sources.given import source_for

PAYLOAD_BITS = 8 * 1448  # Of such a packet, with IPv4 and TCP timestamps
STEP_MS = 10  # A trace that is read keeps its rate for about this long. A longer gap is an outage.
LEAST_MBPS = 0.001  # Of its mean, as for any path
ROUNDING_PACKETS = 1e-6  # So that the last packet before an outage is not put after it
LINES_AT_ONCE = 1 << 16


def mahimahi_path(file: str | os.PathLike[str]) -> SimulatedPath:
    """Read a trace as a path, which has no RTT yet."""
    edges_us, mbps = _read_rates(file)
    rates = RateSeries(edges_us[:-1], mbps, np.ones(len(mbps), bool), float(edges_us[-1]))
    return SimulatedPath(
        float(np.average(mbps, weights=rates.durations_us)),
        None,
        kind="varying" if np.ptp(mbps) else "steady",
        rates=rates,
        trace_file=os.path.abspath(os.path.expanduser(file)) if isinstance(file, str | os.PathLike) else "",
    )


def mahimahi_text(path: PathFacts) -> Iterator[str]:
    rates = path.rate_series()
    if not len(rates.mbps):
        raise UnfitError(f"The path's rate is unknown, so there is no trace to write: {path.reason}.")
    return _trace_text(np.append(rates.time_us, rates.end_us), rates.mbps)


def _trace_text(edges_us: Array, mbps: Array) -> Iterator[str]:
    """Each rate holds from one edge to the next."""
    packets = np.append(0, np.cumsum(mbps * np.diff(edges_us))) / PAYLOAD_BITS
    edges_us = edges_us - edges_us[0]
    if packets[-1] > limits.MAHIMAHI_PACKETS:
        raise InputError(f"The trace would be past the limit of {limits.MAHIMAHI_PACKETS:,} lines. Use --series.")
    count = max(1, round(packets[-1]))
    for first in range(1, count + 1, LINES_AT_ONCE):
        due_us = np.interp(
            np.arange(first, min(first + LINES_AT_ONCE, count + 1)) - ROUNDING_PACKETS, packets, edges_us
        )
        yield "".join(f"{time_ms}\n" for time_ms in np.maximum(1, np.ceil(due_us / 1000 - 1e-6)).astype(int).tolist())


def _read_rates(file: str | os.PathLike[str]) -> tuple[Array, Array]:
    """Return the edges and the rates, as `_trace_text` takes them."""
    time_ms = np.maximum(_times_ms(file), 1)
    (first,) = run_starts((time_ms - 1) // STEP_MS).nonzero()  # Of each step
    ends_ms, packets = time_ms[np.append(first[1:], len(time_ms)) - 1], np.diff(first, append=len(time_ms))
    # An outage lasts until the millisecond of the next packet.
    (outages,) = (time_ms[first] - np.append(0, ends_ms[:-1]) > STEP_MS).nonzero()
    edges_us = 1000.0 * np.append(0, np.insert(ends_ms, outages, time_ms[first[outages]] - 1))
    return edges_us, PAYLOAD_BITS * np.insert(packets, outages, 0) / np.diff(edges_us)


def _times_ms(file: str | os.PathLike[str]) -> Array:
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
        if not re.search(r"^[^\S\n]*[^#\s]", text.getvalue(), re.MULTILINE):
            raise InputError(f"{source.name} holds no times: it is empty, or all comments. {remedy}")
        time_ms = np.loadtxt(text, np.int64, ndmin=2)
    except ValueError as error:
        raise InputError(f"{source.name} cannot be read: {str(error).rstrip('.')}. {remedy}") from None
    if time_ms.shape[1] != 1 or time_ms.max() <= 0:
        raise InputError(f"{source.name} does not hold one column of times. {remedy}")
    time_ms = time_ms[:, 0]
    if (bad := first_true(np.diff(time_ms, prepend=0) < 0)) is not None:
        raise InputError(f"{source.name}: entry {bad + 1:,} goes back to {time_ms[bad]}. {remedy}")
    if time_ms[0] > 1000 * limits.SIMULATED_S:
        raise InputError(
            f"{source.name} starts at {time_ms[0]} ms, which looks like a clock's time, such as the Unix epoch's. "
            "A Mahimahi trace counts milliseconds from its own start: subtract the first time from each."
        )
    if PAYLOAD_BITS * len(time_ms) / 1000 / time_ms[-1] < LEAST_MBPS:
        raise InputError(f"{source.name} offers under {LEAST_MBPS} Mb/s in its {time_ms[-1]:,} ms. {remedy}")
    return time_ms
