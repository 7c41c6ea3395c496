"""The sender's state that is not on the wire: smoothed RTT, congestion window and pacing rate."""

from typing import Final

import numpy as np
from mypy_extensions import i64

from searchtrace.model.arrays import Array, previous
from searchtrace.model.vectors import Ints, filled, int_array, ints
from searchtrace.sender.flight import UNCAPPED, Flight

PROBE_SEGMENTS: Final = 2  # How far loss probes can take the flight past the window
RENO: Final = 0  # As a cost of growth: a window of ACKs for each segment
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


def _most_used(flight: Flight) -> Ints:
    """At each ACK, Linux's note of the most outstanding. It holds until that data is acknowledged."""
    acked, sent, outstanding = ints(flight.acked_bytes), ints(flight.sent_bytes), ints(flight.outstanding)
    used = filled(len(acked))
    peak: i64 = 0
    peak_until: i64 = 0
    for i in range(len(acked)):
        acked_before, sent_before = acked[i - 1] if i else 0, sent[i - 1] if i else 0
        if sent[i] > sent_before and (acked_before >= peak_until or outstanding[i] > peak):
            peak, peak_until = outstanding[i], sent[i]
        used[i] = peak if acked[i] > acked_before else 0  # Only an ACK that advances can grow the window.
    return used


def _restarted(window: i64, timeouts: i64, initial: i64) -> i64:
    return max(window >> timeouts, min(window, initial))


def _remembered(ssthresh: i64, window: i64) -> i64:
    """ssthresh after a restart: at least 3/4 of the window that is given up."""
    return max(ssthresh, (window >> 1) + (window >> 2))


def slow_start_window(
    flight: Flight, initial: i64, most_per_ack: i64 = UNCAPPED, known: Array | None = None
) -> tuple[Array, Array]:
    """The window before each ACK and its growth on it, had the sender never left slow start. It begins as `known`."""
    used, delivered = _most_used(flight), ints(flight.delivered)
    in_flight, idle_timeouts = ints(flight.in_flight), ints(flight.idle_timeouts)
    stated, windows, growths = filled(0) if known is None else ints(known), filled(len(used)), filled(len(used))
    window = initial
    for i in range(len(used)):
        if idle_timeouts[i]:
            window = _restarted(window, idle_timeouts[i], initial)
        if i < len(stated):
            window = stated[i]
        elif in_flight[i] > window + PROBE_SEGMENTS:  # The real window is larger.
            window = in_flight[i]
        windows[i] = window
        if window < 2 * used[i]:
            growths[i] = min(delivered[i], most_per_ack)
            window += growths[i]
    return int_array(windows), int_array(growths)


def window_after_exit(flight: Flight, start: i64, window: i64, initial: i64, cost: i64) -> Array:
    """The window from the ACK `start` on, had the sender left there. Avoidance adds a segment for `cost` delivered."""
    used, delivered, idle_timeouts = _most_used(flight), ints(flight.delivered), ints(flight.idle_timeouts)
    windows, ssthresh = filled(len(used) - start), window
    credit: i64 = 0
    for i in range(start, len(used)):
        if idle_timeouts[i] and i > start:
            ssthresh, window = _remembered(ssthresh, window), _restarted(window, idle_timeouts[i], initial)
        windows[i - start] = window
        if window < ssthresh:
            if window < 2 * used[i]:
                window = min(window + delivered[i], ssthresh)
        elif used[i] and window <= used[i] + used[i] // 8 + PROBE_SEGMENTS:  # It was full within the last round.
            price = cost if cost else max(window, 1)
            window, credit = window + (credit + delivered[i]) // price, (credit + delivered[i]) % price
    return int_array(windows)


def window_kept(
    flight: Flight, start: i64, window: i64, initial: i64, shown: Array, ceilings: Array, recovering: Array
) -> Array:
    """The recorded sender's window from the ACK `start` on, where its first slow start is over. 0 is unknown."""
    used, delivered, idle_timeouts = _most_used(flight), ints(flight.delivered), ints(flight.idle_timeouts)
    in_flight, exactly, most, in_recovery = ints(flight.in_flight), ints(shown), ints(ceilings), ints(recovering)
    windows, ssthresh = filled(len(used) - start), window
    for i in range(start, len(used)):
        if in_recovery[i]:
            continue
        if i > start and in_recovery[i - 1]:  # CUBIC's cut. The flight shows a deeper one: Reno's, or a timeout's.
            ssthresh = max(2, 7 * window // 10)
            window = min(ssthresh, in_flight[i]) if most[i] < UNCAPPED else ssthresh
        if idle_timeouts[i]:
            ssthresh, window = _remembered(ssthresh, window), _restarted(window, idle_timeouts[i], initial)
        if exactly[i]:
            window = exactly[i]
        if window > most[i]:  # Something has ended this slow start, or cut the window.
            window = ssthresh = in_flight[i]
        window = windows[i - start] = max(window, in_flight[i])
        if window < ssthresh and window < 2 * used[i]:
            window = min(window + delivered[i], ssthresh)
    return int_array(windows)


def pacing_rate(flight: Flight, windows: Array, eightfold_srtt: Array, mss_bytes: int) -> Array:
    """Bytes a second, as the previous ACK left it: twice the window for each smoothed RTT."""
    eightfold = previous(eightfold_srtt, eightfold_srtt[:1])
    segments = np.maximum(windows, previous(flight.outstanding - flight.delivered, 0))
    rate: Array = segments * mss_bytes * (SLOW_START_PACING * 8 * 10**6) // np.maximum(eightfold, 1)
    return rate
