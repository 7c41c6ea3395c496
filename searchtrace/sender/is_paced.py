"""Whether a CUBIC or Reno sender paces, from how fast its packets left in slow start.

Linux's pacing lets packets out at twice the window for each smoothed RTT. A sender that gets well ahead of that
schedule does not pace. One that keeps to it may only be following the ACKs of a slow link, so it is said to pace only
if packets also left on that schedule with no ACK to release them.
"""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.observations import Packets

UNPACED_SEGMENTS = 10  # Linux sends so many at the start of a connection without pacing them.
RATE_DOUBT = 1.5  # The real pacing rate may be this many times the modelled one, or as many times less.
# A paced burst holds two segments, or a millisecond of data. The queue and a late timer can join up to three of them.
BURST_SEGMENTS = 6
BURST_US = 3000
LEAST_WAIT_US = 250  # A host that sends as fast as it can leaves shorter gaps than this.
SURE_WAITS = 3  # An application's writes may match the schedule once or twice by chance.


def paces(packets: Packets, acks: Array, mss_bytes: int) -> bool | None:
    """Say whether the sender paces, or None if that is open. `acks` are slow start's, with their modelled rate."""
    first = int(packets.size_bytes.cumsum().searchsorted(UNPACED_SEGMENTS * mss_bytes)) + 1
    stop = int(packets.time_us.searchsorted(acks["time_us"][-1]))
    time_us, size_bytes, acks_before = (column[first:stop] for column in packets)
    if not len(time_us):
        return None
    # An ACK holds the rate that was in force until it came.
    us_per_byte = 1e6 / np.maximum(acks["pacing_rate"][acks["time_us"].searchsorted(time_us, "right")], 1)
    due_us = size_bytes * us_per_byte
    least_us = due_us / RATE_DOUBT
    ahead_us = least_us.cumsum() - time_us
    burst_us = ahead_us - np.minimum.accumulate(ahead_us - least_us)
    if (burst_us > np.maximum(BURST_US, BURST_SEGMENTS * mss_bytes * us_per_byte)).any():
        return False
    gaps_us = np.diff(time_us)
    on_schedule = (gaps_us >= least_us[:-1]) & (gaps_us <= BURST_US + RATE_DOUBT * 2 * due_us[:-1])
    waits = on_schedule & (gaps_us > LEAST_WAIT_US) & (np.diff(acks_before) == 0)
    return True if np.count_nonzero(waits) >= SURE_WAITS else None
