"""Signs of slow start other than a flight that fills Linux's window: a stated window, and slower exponential growth.

A sender that doubles every second round, as macOS can, shows its exit only to about two rounds.
"""

import numpy as np

from searchtrace.model.arrays import Array, first_true, previous
from searchtrace.model.observations import AckColumns, Gap
from searchtrace.sender.flight import Flight

SURE_ACKS = 3  # Avoidance adds at most a segment for every two, so it cannot keep pace for this many ACKs in a row.
# Growth over two rounds. HyStart++'s conservative phase gives 1.56, a doubling every second round 2, and Linux 4.
LEAST_GROWTH, LINUX_GROWTH = 1.8, 3
LEAST_SLOW_ROUNDS = 4  # A Linux sender passes through that range for up to three rounds as it leaves slow start.
CUBIC_C = 0.4  # Segments for each second cubed (RFC 9438)
SLOW_START_RATIO = 1.6  # Linux paces at 2 windows an RTT in slow start and 1.2 after it. This lies between.


def paces_as_in_slow_start(rows: Array, mss_bytes: int) -> Array:
    """Say for each ACK whether a stated pacing rate is that of slow start at the modelled window."""
    segments_an_rtt = rows["pacing_rate"] / 1e6 * rows["srtt_us"] / mss_bytes
    fast: Array = abs(segments_an_rtt / np.maximum(rows["cwnd_segments"], 1) - 2) <= 2 - SLOW_START_RATIO
    return fast


def logged_flight(acks: AckColumns, gaps: tuple[Gap, ...], min_rtt_us: int) -> Array:
    """A log's row after a hole or a long silence may stand for many ACKs, so its flight counts only what they left."""
    merged = np.isin(acks.time_us, [gap.time_us for gap in gaps]) & (acks.time_us > previous(acks.time_us, 0))
    merged |= np.diff(acks.time_us, prepend=acks.time_us[0]) > min_rtt_us
    in_flight: Array = np.maximum(0, acks.in_flight - merged * np.maximum(acks.segments - 1, 0))
    return in_flight


def stated_slow_start(flight: Flight, stated_windows: Array) -> Array:
    """Find the ACKs on which a stated window grew by all that was delivered, as it had on those just before."""
    earning = np.flatnonzero(((flight.acked_bytes > previous(flight.acked_bytes, 0)) & (flight.delivered > 0))[:-1])
    kept_pace = np.cumsum(np.append(0, np.diff(stated_windows)[earning] >= flight.delivered[earning]))
    sure: Array = earning[SURE_ACKS - 1 :][kept_pace[SURE_ACKS:] - kept_pace[:-SURE_ACKS] == SURE_ACKS]
    return sure


def slowly_exponential_until(flight: Flight, rounds: list[int], min_rtt_us: int) -> int:
    """Return the ACK until which the flight grew exponentially, but more slowly than Linux's, or else 0."""
    starts = rounds[:-2]  # The last round is cut short.
    if len(starts) < LEAST_SLOW_ROUNDS + 2:
        return 0
    peaks = np.maximum.reduceat(flight.in_flight[: rounds[-2]], starts)
    growth = peaks[2:] / np.maximum(peaks[:-2], 1)
    stalls = first_true(growth < LEAST_GROWTH)
    slow = np.flatnonzero(growth[:stalls] < LINUX_GROWTH)
    if len(slow) < LEAST_SLOW_ROUNDS:
        return 0
    # Where a round takes over a second, CUBIC's avoidance grows as fast.
    first, last = slow[0], slow[-1] + 2
    elapsed_s = (flight.time_us[rounds[last + 1]] - flight.time_us[starts[first]] + min_rtt_us) / 1e6
    if peaks[last] <= peaks[first + 1] + CUBIC_C * elapsed_s**3:
        return 0
    return len(flight.time_us) if stalls is None else int(starts[stalls + 1])
