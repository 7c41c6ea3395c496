"""The data in flight at each ACK: its rounds, and where it filled the window."""

from typing import Final, NamedTuple

import numpy as np
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.observations import AckColumns
from searchtrace.model.vectors import Flags, count_below, count_until, filled, flag_array, ints, unset

UNCAPPED: Final = 1 << 30


class Flight(NamedTuple):
    """What the window model and the growth check need of each ACK, from a capture or from a log."""

    time_us: Array
    acked_bytes: Array
    sent_bytes: Array
    delivered: Array
    outstanding: Array
    in_flight: Array
    idle_timeouts: Array  # RTOs that the sender sat idle for before this ACK's data


def flight_of(acks: AckColumns, in_flight: Array, idle_timeouts: Array) -> Flight:
    columns = acks.time_us, acks.acked_bytes, acks.sent_bytes, acks.segments, acks.outstanding, in_flight, idle_timeouts
    return Flight(*[np.ascontiguousarray(each) for each in columns])  # NumPy copies a strided column for every search.


def rounds(flight: Flight, start: int, stop: int, most: int = UNCAPPED) -> list[int]:
    """The ACKs that begin each round from `start`, and then where the last ends: at `stop`, or after `most`."""
    edges, acked, sent = [start], ints(flight.acked_bytes[start:stop]), ints(flight.sent_bytes[start:stop])
    while edges[-1] < stop and len(edges) <= most:
        ends_at = start + int(count_below(acked, sent[edges[-1] - start]))
        edges.append(min(max(ends_at, edges[-1]) + 1, stop))
    return edges


def fills(flight: Flight, windows: Array, lag_us: i64 = 0) -> Array:
    """For each ACK, whether the flight nearly filled its window, or reached it at most `lag_us` later."""
    time_us, in_flight, window = ints(flight.time_us), ints(flight.in_flight), ints(windows)
    full, highest = unset(len(window)), filled(len(window))
    for i in range(len(window)):
        full[i] = float(in_flight[i]) >= float(window[i]) - max(float(min(3, window[i] // 4)), 0.03 * float(window[i]))
        highest[i] = max(highest[i - 1], window[i]) if i else window[i]
    for i in range(len(window)):
        reached = count_until(highest, in_flight[i]) - 1
        if reached >= 0 and 0 < time_us[i] - time_us[reached] <= lag_us:
            full[reached] = True
    return flag_array(full).copy()


def unfilled_stretches(flight: Flight, filled_at: Array, first: i64, stop: i64) -> list[tuple[int, int]]:
    """From one full window to the next, where that takes a round or more; and then from the last to `stop`."""
    acked, sent, full = ints(flight.acked_bytes), ints(flight.sent_bytes), ints(filled_at)
    stretches, start = list[tuple[int, int]](), first
    for i in range(first, stop):
        if full[i]:
            if i > start and acked[i - 1] >= sent[start]:
                stretches.append((start, i))
            start = i
    return [*stretches, (start, stop)]


def outgrown(flight: Flight, windows: Array, start: i64, stop: i64) -> Flags:
    """For each of these ACKs, whether 3/4 of a later window covers every flight until then."""
    in_flight, window = ints(flight.in_flight[start:stop]), ints(windows[start:stop])
    covered, most = unset(len(window)), -1.0
    for i in range(len(window) - 1, -1, -1):
        most = max(most, 0.75 * float(window[i]))
        most = most if most >= float(in_flight[i]) else -1.0
        covered[i] = most >= 0
    return covered
