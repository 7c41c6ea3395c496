"""The sender's state that is not on the wire: smoothed RTT, congestion window and pacing rate."""

from typing import Final

import numpy as np
from mypy_extensions import i64

from searchtrace.model.arrays import Array, previous
from searchtrace.model.vectors import filled, int_array, ints
from searchtrace.sender.flight import UNCAPPED, Flight

PROBE_SEGMENTS: Final = 2  # How far loss probes can take the flight past the window
SLOW_START_PACING: Final = 2  # Times the window for each smoothed RTT (tcp_pacing_ss_ratio)


def smooth_rtt(samples_us: Array, handshake_us: int | None) -> Array:
    """Eight times the smoothed RTT after each ACK. A negative sample is none."""
    samples, smoothed = ints(samples_us), filled(len(samples_us))
    eightfold: i64 = 8 * i64(handshake_us or 0)
    for i in range(len(samples)):
        if samples[i] >= 0:
            eightfold = eightfold + samples[i] - eightfold // 8 if eightfold else 8 * samples[i]
        smoothed[i] = eightfold
    return int_array(smoothed)


def slow_start_window(
    flight: Flight, initial: i64, most_per_ack: i64 = UNCAPPED, known: Array | None = None
) -> tuple[Array, Array]:
    """The window before each ACK and its growth on it, had the sender never left slow start. It begins as `known`."""
    acked, sent, delivered = ints(flight.acked_bytes), ints(flight.sent_bytes), ints(flight.delivered)
    outstanding, in_flight, idle_timeouts = ints(flight.outstanding), ints(flight.in_flight), ints(flight.idle_timeouts)
    stated, windows, growths = filled(0) if known is None else ints(known), filled(len(acked)), filled(len(acked))
    window = initial
    peak: i64 = 0
    peak_until: i64 = 0
    for i in range(len(acked)):
        acked_before, sent_before = acked[i - 1] if i else 0, sent[i - 1] if i else 0
        if idle_timeouts[i]:
            window = max(window >> idle_timeouts[i], min(window, initial))
        if sent[i] > sent_before and (acked_before >= peak_until or outstanding[i] > peak):
            peak, peak_until = outstanding[i], sent[i]
        if i < len(stated):
            window = stated[i]
        elif in_flight[i] > window + PROBE_SEGMENTS:  # The real window is larger.
            window = in_flight[i]
        windows[i] = window
        if acked[i] > acked_before and window < 2 * peak:
            growths[i] = min(delivered[i], most_per_ack)
            window += growths[i]
    return int_array(windows), int_array(growths)


def pacing_rate(flight: Flight, windows: Array, eightfold_srtt: Array, mss_bytes: int) -> Array:
    """Bytes a second, as the previous ACK left it: twice the window for each smoothed RTT."""
    eightfold = previous(eightfold_srtt, eightfold_srtt[:1])
    segments = np.maximum(windows, previous(flight.outstanding - flight.delivered, 0))
    rate: Array = segments * mss_bytes * (SLOW_START_PACING * 8 * 10**6) // np.maximum(eightfold, 1)
    return rate
