"""Delivery-rate samples as Linux takes them (tcp_rate.c), and the rounds that they mark.

An ACK that only SACKs a resent segment gives the kernel a rate sample, but no RTT sample, so rules do not see it.
"""

from typing import Final

import numpy as np
from mypy_extensions import i64

from searchtrace.model.arrays import Array, previous
from searchtrace.model.observations import AckColumns, NewestCopies, Observations
from searchtrace.model.vectors import Ints, filled, flag_array, int_array, ints, unset

NEVER_US: Final = 1 << 61


def rate_columns(seen: Observations, acks: AckColumns) -> dict[str, Array]:
    """Fields of an Ack, for these first ACKs of the flow."""
    count, columns = len(acks.time_us), _samples(acks, seen.newest or _from_rtt_samples(acks), seen.handshake_rtt_us)
    if logged := seen.logged_samples:
        given = logged["sample_interval_us"][:count] > 0
        columns |= {name: np.where(given, column[:count], columns[name]) for name, column in logged.items()}
    entries = []
    if "in_recovery" in seen.stated:
        recovering = seen.stated["in_recovery"][:count]
        entries = np.flatnonzero(recovering & ~previous(recovering, True)).tolist()
    rounds = _rounds(ints(columns["delivered_segments"]), ints(columns["sample_segments"]), entries)
    return columns | {"round": int_array(rounds), "in_flight_segments": acks.in_flight}


def _samples(acks: AckColumns, newest: NewestCopies, handshake_us: int | None) -> dict[str, Array]:
    time_us, rtt_us, segments = ints(acks.time_us), ints(acks.rtt_us), ints(acks.segments)
    sent_us, acks_before = ints(newest.sent_us), ints(newest.acks_before)
    restart_us, limited_until = ints(newest.restart_us), ints(newest.limited_until)
    count = len(time_us)
    delivered, last_delivering = filled(count), filled(count + 1, -1)
    for i in range(count):
        delivered[i] = segments[i] + (delivered[i - 1] if i else 0)
        last_delivering[i + 1] = i if segments[i] > 0 else last_delivering[i]

    sample_segments, sample_interval_us, app_limited = filled(count), filled(count), unset(count)
    min_rtt_us: i64 = handshake_us or NEVER_US
    for i in range(count):
        if rtt_us[i] > 0:
            min_rtt_us = min(min_rtt_us, rtt_us[i])
        if segments[i] <= 0:
            continue
        # What the sender knew when it sent the copy, from the last ACK before it that delivered anything
        known = last_delivering[acks_before[i]]
        delivered_then = delivered[known] if known >= 0 else 0
        acks_from_us = max(time_us[known], restart_us[i]) if known >= 0 else restart_us[i]
        sends_from_us = max(sent_us[known], restart_us[i]) if known >= 0 else restart_us[i]
        interval_us = max(sent_us[i] - sends_from_us, time_us[i] - min(acks_from_us, sent_us[i]))
        if interval_us >= min_rtt_us:
            sample_segments[i], sample_interval_us[i] = delivered[i] - delivered_then, interval_us
            app_limited[i] = delivered_then <= limited_until[i]
    return {
        "delivered_segments": int_array(delivered),
        "sample_segments": int_array(sample_segments),
        "sample_interval_us": int_array(sample_interval_us),
        "sample_app_limited": flag_array(app_limited),
    }


def _from_rtt_samples(acks: AckColumns) -> NewestCopies:
    """Where the input does not show the sends, the segment that was timed stands for the newest."""
    sent_us = acks.time_us - np.maximum(acks.rtt_us, 1)
    drained = previous(acks.acked_bytes >= acks.sent_bytes, True)
    restart = np.maximum.accumulate(np.arange(len(sent_us)) * drained)
    acks_before = np.maximum(acks.time_us.searchsorted(sent_us, "right"), restart)
    acks_before = np.minimum(acks_before, np.arange(len(sent_us)))
    return NewestCopies(sent_us, acks_before, sent_us[restart], (acks.segments.cumsum() - acks.segments)[restart])


def _rounds(delivered: Ints, sample_segments: Ints, entries: list[int]) -> Ints:
    """A round starts with the first sample from a segment that was sent after the last one started.

    As in Linux's BBR, the count starts afresh on entering a recovery. `entries` has the first ACK of each.
    """
    rounds, ahead = filled(len(delivered)), entries[::-1]
    started: i64 = 0
    mark: i64 = 0
    reached: i64 = -1
    for i in range(len(delivered)):
        if ahead and ahead[-1] == i:
            mark = delivered[ahead.pop() - 1]
        if sample_segments[i] > 0:
            reached = max(reached, delivered[i] - sample_segments[i])
        if reached >= mark:
            started, mark = started + 1, delivered[i]
        rounds[i] = started
    return rounds
