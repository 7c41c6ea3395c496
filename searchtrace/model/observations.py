"""What a reader found out about one flow. `sender/assemble.py` turns it into a Trace."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Final, NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.notices import Notice
from searchtrace.model.trace import FlowFacts, SenderExit, SlowStartEnd

NO_SAMPLE: Final = -1
INITIAL_WINDOW: Final = 10  # Segments, unless the flow shows another (RFC 6928)
LEAST_RTO_MARGIN_US = 200_000  # Linux's retransmission timeout is at least this much over the smoothed RTT.


@dataclass(frozen=True)
class AckColumns:
    """One value for each ACK, whether or not it gave an RTT sample."""

    frame: Array
    time_us: Array
    rtt_us: Array  # For the rules; or NO_SAMPLE
    srtt_input_us: Array  # For the smoothed RTT; or NO_SAMPLE
    acked_bytes: Array
    sent_bytes: Array
    transmitted_bytes: Array
    timed_bytes: Array  # End of the segment that gave rtt_us; 0 if that is unknown
    segments: Array  # Newly acknowledged or SACKed
    delivered_bytes: Array  # So far, SACKed ones included
    outstanding: Array  # Segments sent and not acknowledged when the ACK arrives
    in_flight: Array  # The same, less those SACKed


@dataclass(frozen=True)
class Sending:
    """How the sender sent. Each column has a value for each ACK of slow start, about the sends before it."""

    initial_window: int
    bulk_start_us: int
    at_receive_window: Array
    ran_dry: Array  # The application had no more to send.
    idle_us: Array  # Where sending resumed with nothing outstanding: the time since the last send; else 0
    quiet_us: Array  # There, the time since the last data was acknowledged; 0 if the receiver had no room


@dataclass(frozen=True)
class NewestCopies:
    """For each ACK, about the last sent of the copies that it delivered. The rate sample is taken from that one."""

    sent_us: Array
    acks_before: Array  # How many had come when it was sent
    restart_us: Array  # The last send until then with nothing outstanding
    limited_until: Array  # It is application-limited unless more segments than this had been delivered.


class Packets(NamedTuple):
    """Data packets as they left."""

    time_us: Array
    size_bytes: Array
    acks_before: Array


class Gap(NamedTuple):
    """Data that was sent and is not in the input."""

    time_us: int
    size_bytes: int


@dataclass(frozen=True)
class Observations:
    flow: FlowFacts
    acks: AckColumns | None = None  # None if no ACK gives a sample; then `unfit` says why.
    sending: Sending | None = None  # None if no ACK of slow start gives one
    end: SlowStartEnd = field(default_factory=SlowStartEnd)  # The first loss or mark, or the end of the input
    handshake_rtt_us: int | None = None
    # Fields of an Ack that the input states, by name. The assembler models the others.
    stated: dict[str, Array] = field(default_factory=dict)
    newest: NewestCopies | None = None  # None if the input does not show the sends
    opening: Packets | None = None  # The first ones, whose spacing shows how the sender paces
    # The kernel's own rate samples, by field of an Ack. An interval of 0 marks an ACK for which it is not known.
    logged_samples: dict[str, Array] = field(default_factory=dict)
    states_bbr: bool = False  # The input says that the sender is BBR.
    stated_sender: SenderExit = field(default_factory=SenderExit)  # Where the origin states the exit

    unfit: Notice | None = None
    doubts: tuple[Notice, ...] = ()  # Warnings that make every exit inexact
    remarks: tuple[Notice, ...] = ()  # The other warnings
    gaps: tuple[Gap, ...] = ()
    cut: Notice | None = None  # Why `acks` stops before the flow does
    timeouts: tuple[int, ...] = ()  # For each needless retransmission timeout, the index of the next ACK


def in_recovery(acks: AckColumns, next_ack: Array, highest_bytes: Array, unrepaired: Array) -> Array:
    """Mark each ACK that arrives in a recovery, which lasts until all that was sent at its start is acknowledged.

    For each time that the sender acted on a loss, `next_ack` is the ACK that followed and `highest_bytes` its snd_nxt.
    An ACK that leaves a known loss `unrepaired` starts the next recovery as it ends one.
    """
    count, at = len(acks.time_us), 0
    recovering = np.zeros(count, bool)
    begins, acked = np.ascontiguousarray(next_ack).data, np.ascontiguousarray(acks.acked_bytes).data
    while at < len(begins):
        last = bisect_left(acked, highest_bytes[at], begins[at])
        while last < count and unrepaired[last]:
            last = bisect_left(acked, acks.sent_bytes[last], last + 1)
        recovering[begins[at] : last + 1] = True
        at = bisect_right(begins, last, at)
    return recovering
