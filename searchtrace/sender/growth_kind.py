"""What the recorded sender counts in slow start: the segments that are acknowledged, or the ACKs.

The two differ only where an ACK covers several segments. Each round's rise in the flight is set against both.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, first_true, previous
from searchtrace.model.observations import Sending
from searchtrace.model.trace import GrowthKind
from searchtrace.sender.flight import Flight, rounds

KEPT_PACE = 0.75  # Of a round's growth. Offload and pacing hold back less, and HyStart++ slows to a quarter.


class Rises(NamedTuple):
    """These say for each round how far the flight rose, and what slow start would have added."""

    flight: Array
    by_segments: Array
    by_acks: Array


def earned(flight: Flight, start: int, stop: int) -> Array:
    """Return what a slow start that counts segments would add on each ACK."""
    acked = flight.acked_bytes[start:stop]
    gains: Array = flight.delivered[start:stop] * (
        acked > previous(acked, flight.acked_bytes[start - 1] if start else 0)
    )
    return gains


def rises(flight: Flight, edges: list[int]) -> Rises:
    """Measure the rounds between `edges`. An ACK's growth shows in the flight that the next one finds."""
    start, stop = edges[0], edges[-1]
    ends, gains = np.array([start + 1, *edges[1:]]) - start - 1, earned(flight, start, stop)
    counted = np.minimum(gains, 1)
    totals = np.array(
        [np.maximum.accumulate(flight.in_flight[start:stop]), gains.cumsum() - gains, counted.cumsum() - counted]
    )[:, ends]
    return Rises(*(totals[:, 1:] - totals[:, :-1]))


def growth_kind(flight: Flight, sending: Sending, first: int, stop: int) -> GrowthKind | None:
    """Say what the sender counts, from the ACKs `first` to `stop`. If they do not tell, return None."""
    edges = rounds(flight, first, stop)[:-1]  # The last round is cut short.
    if len(edges) < 2:
        return None
    rose, by_segments, by_acks = rises(flight, edges)
    held = np.logical_or.reduceat(sending.at_receive_window[: edges[-1]], edges[:-1])
    free = ~(held | previous(held, False))  # In the round after, the flight catches up with a window that went unused.
    slow = free & (rose < KEPT_PACE * by_acks)
    ended = first_true(slow & previous(slow, False))  # Offload or pacing can hold back one round, but not two.
    beyond, gap = ((rose - by_acks) * free)[:ended], ((by_segments - by_acks) * free)[:ended]
    # What one round holds back, the next makes up, so the sums since the start are compared too.
    all_beyond, all_gap, telling = beyond.cumsum(), gap.cumsum(), gap > 1
    if (telling & (all_beyond >= KEPT_PACE * all_gap)).any():
        return "segments"
    as_acks = telling & (abs(beyond) <= (1 - KEPT_PACE) * gap) & (abs(all_beyond) <= (1 - KEPT_PACE) * all_gap)
    # One such round may be that in which slow start ended.
    return "acks" if np.count_nonzero(as_acks) > 1 else None
