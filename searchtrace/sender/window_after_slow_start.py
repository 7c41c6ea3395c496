"""The window after the first slow start, on a connection that pauses. Rules never see it.

Linux's restart and ssthresh are modelled. What depends on the congestion control is read from the flight: growth in
avoidance, the depth of a cut, and whether a HyStart that is still armed ends a later slow start.

So it can be a round's growth too low, and after such an exit up to 10% too high for part of a round.
"""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.observations import AckColumns, Sending
from searchtrace.sender.fitting_rules import slack
from searchtrace.sender.flight import UNCAPPED, Flight, flight_of, rounds
from searchtrace.sender.host_settings import Pauses
from searchtrace.sender.window import window_kept


def later_windows(
    acks: AckColumns, sending: Sending, pauses: Pauses, recovering: Array, start: int, window: int
) -> tuple[Array, Array]:
    """Return the window at each ACK from `start`, which finds it at `window`, and the restarts at every ACK.

    In a recovery the window is given as 0.
    """
    timeouts, shown = np.zeros((2, len(acks.time_us)), np.int64)
    timeouts[pauses.after] = pauses.timeouts
    shown[pauses.after] = acks.in_flight[pauses.after] * pauses.window_limited
    flight = flight_of(acks, acks.in_flight, timeouts)
    held = np.zeros(len(timeouts), bool)
    held[: len(sending.ran_dry)] = (sending.ran_dry | sending.at_receive_window)[: len(held)]
    ceilings = most_possible(flight, held, start)
    return window_kept(flight, start, window, sending.initial_window, shown, ceilings, recovering), timeouts


def most_possible(flight: Flight, held: Array, start: int) -> Array:
    """Bound each ACK's window from above. With data waiting, and unless `held`, it is full by the next round."""
    count = len(flight.time_us)
    edges = np.array(rounds(flight, start, count))
    starts = edges[:-1]
    emptied = np.append((flight.acked_bytes >= flight.sent_bytes).nonzero()[0], count - 1)
    last_sent = flight.sent_bytes[emptied[emptied.searchsorted(starts)]]  # Of the round's response
    waiting = (flight.sent_bytes[edges[1:] - 1] < last_sent) & ~np.logical_or.reduceat(held, starts)
    peaks = np.maximum.reduceat(flight.in_flight, starts)
    most = np.maximum(peaks[:-1], peaks[1:])
    by_round = np.append(np.where(waiting[:-1] & waiting[1:], most + slack(most), UNCAPPED), UNCAPPED)
    return np.append(np.zeros(start), by_round.repeat(np.diff(edges))).astype(np.int64)
