"""When TCP really sent each packet, where a delay or a queue lies between it and the capture point.

tcpdump sees a packet after the queue discipline, so netem or a shaper on the sender's interface makes every
send look late. A constant delay shows in how soon the sender can answer a packet. A queue shows in the TCP
timestamps, which were written before it.

A delay on the way to the sender cannot be told from one on the way out, so a capture from the middle of a path is
corrected in the same way, with every time shifted alike.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, previous, run_starts
from searchtrace.reading.capture.clocks import FIRST_PACKETS, WAITING_SHARE, Clock, queue_shows, read_clock
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import ACK, RST
from searchtrace.reading.capture.tidy import unwrap
from searchtrace.reading.capture.wire import Wire

TURNAROUND_NS = 20_000  # What a host usually takes to answer a packet
LEAST_DELAY_NS = 1_000_000  # Less than this can be the host's own work.
LEAST_DELAY_RTTS = 0.01  # So small a share of the RTT moves no exit.
LEAST_WAIT_RTTS = 0.05  # Likewise for a wait, which timestamps show more roughly than a constant delay
PHASES = 20  # Tried within a tick


class Recovered(NamedTuple):
    packets: FlowPackets  # In the order in which TCP saw them
    delay_us: int
    longest_wait_us: int | None  # In a queue, beyond that delay; None without usable timestamps


def recover_send_times(wire: Wire, answer_us: int, rtt_us: int) -> Recovered | None:
    """None if the capture shows sends as they happened. `answer_us` is the sender's leg of the handshake."""
    clock, delay_ns = read_clock(wire, answer_us), 1000 * answer_us
    if clock and clock.least_answer_ns is not None:
        delay_ns = min(delay_ns, clock.least_answer_ns)
    delay_ns = delay_ns - TURNAROUND_NS if delay_ns > max(LEAST_DELAY_NS, LEAST_DELAY_RTTS * 1000 * rtt_us) else 0
    least_wait_ns = max(LEAST_DELAY_NS, LEAST_WAIT_RTTS * 1000 * rtt_us)
    if not delay_ns and not (clock and queue_shows(wire, clock, least_wait_ns)):
        return None

    packets, from_sender = wire.packets, wire.from_sender
    time_ns, longest_wait_us = packets["time_ns"] - delay_ns * from_sender, None
    order = np.arange(len(packets))
    if clock:
        ours = np.flatnonzero(from_sender & packets["has_timestamp"])
        ticks, seq = _ticks(packets, ours), unwrap(packets["seq"][ours], int(packets["seq"][ours[0]]))
        as_sent = np.lexsort((seq, ticks))  # netem's jitter reorders packets.
        order[ours] = ours[as_sent]
        seen_ns = packets["time_ns"][order[ours]]
        sent_ns = _send_times_ns(packets, from_sender, seen_ns - delay_ns, ticks[as_sent], clock)
        time_ns[ours] = np.minimum(sent_ns, np.minimum.accumulate(seen_ns[::-1])[::-1])
        longest_wait_us = max(0, int((seen_ns - time_ns[ours]).max() - delay_ns) // 1000)
    by_time = time_ns.argsort(kind="stable")
    recovered = packets.rows(order[by_time])
    recovered["time_ns"] = time_ns[by_time]
    return Recovered(recovered, delay_ns // 1000, longest_wait_us)


def _ticks(packets: FlowPackets, ours: Array) -> Array:
    return unwrap(packets["tsval"][ours], int(packets["tsval"][ours[0]]))


def _send_times_ns(packets: FlowPackets, from_sender: Array, undelayed_ns: Array, ticks: Array, clock: Clock) -> Array:
    """A packet that met no queue keeps its time, less the delay. The others leave with the ACKs of their tick."""
    acks = np.flatnonzero(~from_sender & (packets["flags"] & (ACK | RST) == ACK))
    ack_ns = np.maximum.accumulate(packets["time_ns"][acks])
    begins_ns = _tick_zero_ns(ack_ns, ticks, clock) + ticks * clock.tick_ns
    ends_ns, slack_ns = begins_ns + clock.tick_ns, max(clock.tick_ns // PHASES, TURNAROUND_NS) + TURNAROUND_NS
    low, high = ack_ns.searchsorted(begins_ns - TURNAROUND_NS), ack_ns.searchsorted(ends_ns)
    released_ns = (begins_ns + ends_ns) // 2  # With no ACK in the tick, a timer or the application sent it.
    if len(acks):
        # An ACK releases data in proportion to what it acknowledges; a duplicate counts as one segment.
        acked = np.maximum.accumulate(unwrap(packets["ack"][acks], int(packets["ack"][acks[0]])))
        credit = np.append(0, np.cumsum(np.maximum(acked - previous(acked, 0), 1)))
        starts = np.flatnonzero(run_starts(ticks))
        counts = np.diff(starts, append=len(ticks))
        share = (np.arange(len(ticks)) - np.repeat(starts, counts) + 0.5) / np.repeat(counts, counts)
        by = credit.searchsorted(credit[low] + share * (credit[high] - credit[low])) - 1
        released_ns = np.where(high > low, ack_ns[np.clip(by, 0, len(acks) - 1)] + TURNAROUND_NS, released_ns)
    unqueued = (undelayed_ns >= begins_ns - slack_ns) & (undelayed_ns <= ends_ns + slack_ns)
    if unqueued.mean() < 1 - WAITING_SHARE:  # Behind a queue, a time within the tick is still too late.
        unqueued &= high == low
    return np.maximum.accumulate(np.where(unqueued, undelayed_ns, released_ns))


def _tick_zero_ns(ack_ns: Array, ticks: Array, clock: Clock) -> int:
    """The phase of the clock under which most of the ticks with a send also hold an ACK."""
    used_ns = np.unique(ticks[:FIRST_PACKETS]) * clock.tick_ns - TURNAROUND_NS
    zeros_ns = clock.zero_ns + TURNAROUND_NS - np.arange(PHASES + 1) * clock.tick_ns // PHASES
    hits = np.array(
        [
            np.count_nonzero(ack_ns.searchsorted(used_ns + zero + clock.tick_ns) > ack_ns.searchsorted(used_ns + zero))
            for zero in zeros_ns
        ]
    )
    return int(zeros_ns[hits == hits.max()][-1])
