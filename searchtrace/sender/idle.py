"""Idle restarts: the pauses that outlasted the retransmission timeout (RTO), unless the next flight says otherwise."""

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.model.observations import LEAST_RTO_MARGIN_US, AckColumns, Sending
from searchtrace.sender.flight import Flight
from searchtrace.sender.window import PROBE_SEGMENTS, slow_start_window

ALREADY_WAITING_US = 1000  # Data that follows an ACK this closely was not written after an idle time.
MOST_HALVINGS = 30  # No window outlasts more.


def timeouts_us(acks: AckColumns, count: int, handshake_us: int | None) -> Array:
    """Return the RTO before each of the first `count` ACKs, as Linux keeps it. It starts at three RTTs."""
    first_us = handshake_us or int(acks.rtt_us[(acks.rtt_us > 0).argmax()])
    eightfold, deviation, flight_end = 8 * first_us, 2 * first_us, 0
    variance = top = max(deviation, LEAST_RTO_MARGIN_US)
    rto_us = np.empty(count, np.int64)
    out = rto_us.data
    columns = (np.ascontiguousarray(c[:count]).data for c in (acks.srtt_input_us, acks.acked_bytes, acks.sent_bytes))
    for i, (sample, acked, sent) in enumerate(zip(*columns, strict=True)):
        out[i] = eightfold // 8 + variance
        if sample < 0:
            continue
        error = sample - eightfold // 8
        change = abs(error) - deviation // 4
        deviation += change // 8 if error < 0 < change else change
        eightfold += error
        top = max(top, deviation)
        variance = max(variance, top)
        if acked > flight_end:
            variance, top, flight_end = variance - (variance - top) // 4, LEAST_RTO_MARGIN_US, sent
    return rto_us


def timeouts_idle(acks: AckColumns, sending: Sending, handshake_us: int | None) -> Array:
    """Count for each ACK the RTOs that passed before its data was sent with nothing outstanding."""
    timeouts = np.zeros(len(acks.time_us), np.int64)
    idle_us, quiet_us = sending.idle_us[: len(timeouts)], sending.quiet_us[: len(timeouts)]
    (pauses,) = ((idle_us > LEAST_RTO_MARGIN_US) & (quiet_us > ALREADY_WAITING_US)).nonzero()
    if len(pauses):
        rto_us = timeouts_us(acks, int(pauses[-1]) + 1, handshake_us)[pauses]
        timeouts[pauses] = np.minimum(idle_us[pauses] // rto_us, MOST_HALVINGS)
    return timeouts


def without_false_restarts(flight: Flight, sending: Sending, stated_windows: Array | None) -> Flight:
    """With tcp_slow_start_after_idle=0 nothing restarts. A flight too large for a restarted window shows that."""
    (pauses,) = flight.idle_timeouts.nonzero()
    if not len(pauses):
        return flight
    initial, timeouts = sending.initial_window, flight.idle_timeouts.copy()
    windows, growths = slow_start_window(flight, initial)
    before = previous(windows + growths, initial)[pauses]
    if stated_windows is None:
        seen, is_window = flight.in_flight[pauses], ~(sending.ran_dry | sending.at_receive_window)[pauses]
    else:
        seen, is_window = stated_windows[pauses], np.ones(len(pauses), bool)

    def excess(halvings: Array) -> Array:
        over: Array = seen - np.maximum(before >> halvings, np.minimum(before, initial))
        return over

    # The RTO is known only to a clock tick, so the sender may have halved once less.
    once_less = (timeouts[pauses] > 1) & is_window & (abs(excess(timeouts[pauses] - 1)) <= PROBE_SEGMENTS)
    timeouts[pauses] -= once_less & (excess(timeouts[pauses]) > PROBE_SEGMENTS)
    over = excess(timeouts[pauses])
    if (over > PROBE_SEGMENTS).any():  # The setting holds for the other pauses too, unless their flights show a cut.
        was_cut = is_window & (abs(over) <= PROBE_SEGMENTS) & (seen < before - PROBE_SEGMENTS)
        timeouts[pauses[~was_cut]] = 0
    return flight._replace(idle_timeouts=timeouts)
