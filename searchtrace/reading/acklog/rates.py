"""A log's own delivery-rate samples, and what it shows of loss recovery."""

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.model.observations import AckColumns
from searchtrace.model.recovery import in_recovery

Log = dict[str, Array]


def logged_samples(log: Log) -> Log:
    """The kernel logs an ACK before it takes that ACK's sample, so the sample is on the next row."""
    if "tp_deliver_rate" not in log or "tp_interval" not in log:
        return {}
    segments, interval_us = log["tp_deliver_rate"], log["tp_interval"]
    samples = {"sample_segments": np.append(segments[1:], 0)}
    known = samples["sample_segments"] > 0
    if "app_limited" in log and "slow_start_end" not in log:
        samples["sample_app_limited"] = np.append(log["app_limited"][1:] != 0, False)
    # It keeps the last sample in place of none, or of a lower one that is application-limited.
    known[:-1] &= (np.diff(segments) != 0) | (np.diff(interval_us) != 0)
    return samples | {"sample_interval_us": np.append(interval_us[1:], 0) * known}


def recovery_columns(log: Log, acks: AckColumns, mss_bytes: int) -> Log:
    """Fields of an Ack. `lost_pkt` falls again as losses are repaired, so it shows only the least that was lost."""
    marked = log["lost_pkt"]
    newly = np.maximum(marked - previous(marked, 0), 0)
    if not len(rises := np.flatnonzero(newly)):
        return {}
    lost = np.maximum(np.cumsum(newly), log.get("total_retrans_pkt", 0) * (np.arange(len(newly)) >= rises[0]))
    balance = acks.transmitted_bytes // mss_bytes - previous(np.cumsum(acks.segments), 0) - lost
    first = rises[0]
    counted = np.maximum(balance - balance[first] + acks.in_flight[first] - lost[first], 0)
    return {
        "in_flight_segments": np.append(acks.in_flight[:first], np.minimum(counted, acks.in_flight)[first:]),
        "in_recovery": in_recovery(acks, rises, acks.sent_bytes[rises], np.append(marked[1:] > 0, False)),
        "lost_segments": lost,
        "lost_ranges": np.cumsum(newly > 0),
    }
