"""A flow's responses: the stretches in which its sender had data to send."""

import numpy as np

from searchtrace.model.arrays import Array, previous, run_starts
from searchtrace.model.deliveries import RESPONSE_ROW
from searchtrace.model.observations import AckColumns, Observations

LEAST_PAUSE_US = 2000  # Data that follows the last ACK more closely was already waiting.


def find_responses(seen: Observations, acks: AckColumns) -> Array:
    """After the opening exchanges."""
    bulk_start_us, mss_bytes = seen.sending.bulk_start_us if seen.sending else 0, seen.flow.mss_bytes
    (at,) = (run_starts(acks.acked_bytes) & (acks.time_us > bulk_start_us)).nonzero()
    if not len(at):
        return np.zeros(0, RESPONSE_ROW)
    time_us, acked = acks.time_us[at], acks.acked_bytes[at]
    sent_us = time_us - np.maximum(acks.srtt_input_us[at], 0)
    ends = np.append((acked == acks.sent_bytes[at])[:-1] & (sent_us[1:] - time_us[:-1] > LEAST_PAUSE_US), True)
    rows = np.zeros(np.count_nonzero(ends), RESPONSE_ROW)
    rows["end_us"], rows["after_us"] = time_us[ends], -1
    rows["start_us"] = np.append(bulk_start_us, sent_us[previous(ends, False)])
    rows["size_bytes"] = np.diff(acked[ends], prepend=acks.acked_bytes[at[0] - 1] if at[0] else 0)
    if len(progress := seen.flow.transfer.progress) and progress["acked_bytes"][-1] > acked[-1]:
        # Past the part that was rebuilt, the last one goes on to the end.
        rows["size_bytes"][-1] += progress["acked_bytes"][-1] - acked[-1]
        rows["end_us"][-1] = progress["time_us"][-1]
    rows["segments"] = np.maximum(-(-rows["size_bytes"] // mss_bytes), 1)
    return rows
