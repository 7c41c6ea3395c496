"""When the application wrote, as far as the packets show it.

A sender that runs out of data nearly always ends with a short segment. If new data follows after a pause, and the next
ACK did not release it, then it was written just as it was sent. A write that joins waiting data leaves no sign.
"""

import numpy as np

from searchtrace.model.arrays import Array, steps
from searchtrace.model.deliveries import WRITE_ROW
from searchtrace.reading.tcp.sequence import SendsAndAcks
from searchtrace.sender.stretches import LEAST_FULL_BUFFER_BYTES, LEAST_PAUSE_US

NO_WRITES = np.zeros(0, WRITE_ROW)
WAKING_US = 1000  # A writer that waits for room in its buffer has filled it so soon after the ACK that made the room.
MOSTLY_WOKEN = 0.75  # Of the writes. A timer falls just after an ACK far less often, unless the link is full anyway.
LONG_AGO_US = -(1 << 60)


def find_writes(traffic: SendsAndAcks, payloads: Array) -> Array:
    """Return the writes that followed a pause. `payloads` has the size of each packet."""
    if traffic.is_empty:
        return NO_WRITES
    sends, acks, _ = traffic.arrays()
    (new,) = (sends.end > sends.highest_before).nonzero()
    (pauses,) = (sends.ends_short[new[:-1]] & (steps(sends.time_us[new]) > LEAST_PAUSE_US)).nonzero()
    if not len(pauses):
        return NO_WRITES
    before, after = new[pauses], new[pauses + 1]
    time_us, start_bytes = sends.time_us[after], sends.highest_before[after]

    # The ACKs of new data, after a first row that stands for none
    advances = acks.acked > acks.acked_before
    ack_us, acked = np.append(LONG_AGO_US, acks.time_us[advances]), np.append(0, acks.acked[advances])
    earlier, last = (acks.position[advances].searchsorted(sends.position[each]) for each in (before, after))
    was_held = (last > earlier) & (time_us - ack_us[np.minimum(earlier + 1, last)] <= WAKING_US)
    filled_buffer = start_bytes - acked[earlier] >= LEAST_FULL_BUFFER_BYTES

    from_client = payloads[acks.position] > 0
    asked_us = np.append(LONG_AGO_US, acks.time_us[from_client])
    prompted = time_us - asked_us[acks.position[from_client].searchsorted(sends.position[after])] <= LEAST_PAUSE_US
    prompted &= last > 0

    kept, was_woken = ~was_held & ~filled_buffer, time_us - ack_us[last] <= WAKING_US
    if np.count_nonzero(was_woken[kept & ~prompted]) > MOSTLY_WOKEN * np.count_nonzero(kept & ~prompted):
        kept &= prompted  # The send buffer set the pace, and not the application.
    rows = np.zeros(len(pauses), WRITE_ROW)
    rows["time_us"], rows["start_bytes"], rows["unacked_bytes"] = time_us, start_bytes, start_bytes - acked[last]
    rows["after_us"] = np.where(prompted, time_us - ack_us[last], -1)
    return rows.compress(kept)
