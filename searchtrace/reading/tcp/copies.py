"""Which copy of each segment an ACK delivered, and what the sender knew when it sent that copy.

Copies are numbered in the order of sending: the packet's index times the number of segments, plus the segment's.
"""

from typing import Final, NamedTuple

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from searchtrace.model import limits
from searchtrace.model.arrays import Array, Arrays, pieces, previous, run_ends
from searchtrace.model.observations import AckColumns, NewestCopies, Packets, in_recovery
from searchtrace.model.vectors import Ints, count_below, count_until, counts_until, filled, int_array, ints, take
from searchtrace.reading.tcp.acked_segments import Scoreboard
from searchtrace.reading.tcp.segment_ranges import resent_ranges
from searchtrace.reading.tcp.sequence import SendsAndAcks

OPENING_PACKETS: Final = 2000  # Six rounds of BBR's startup take about half as many.


class Copies(NamedTuple):
    newest: NewestCopies
    opening: Packets
    recovery: dict[str, Array]  # Fields of an Ack; none if nothing was resent


def follow_copies(traffic: SendsAndAcks, board: Scoreboard, acks: AckColumns, mss_bytes: int) -> Copies:
    sends, count, never = traffic.sends, len(board.delivered_by), len(traffic.acks.acked)
    heard = counts_until(traffic.acks.position, sends.position)  # The ACKs before each send
    resent = ints(resent_copies(traffic, board, int_array(heard))) if sends.resends else vec[i64]()
    newest = filled(never + 1, -1)
    for segment in range(count):
        newest[board.delivered_by[segment]] = board.segments.packet[segment] * count + segment
    for copy in resent:
        ack = board.delivered_by[copy % count]
        newest[ack] = max(newest[ack], copy)
    stamps = _stamps(traffic, board, heard, vec[i64]([max(copy, 0) // count for copy in newest[:never]]))
    first = min(len(heard), OPENING_PACKETS)
    size_bytes = vec[i64]([sends.end[i] - sends.start[i] for i in range(first)])
    opening = Packets(int_array(sends.time_us[:first]), int_array(size_bytes), int_array(heard[:first]))
    if not len(resent):
        return Copies(stamps, opening, {})
    copies = int_array(resent), int_array(newest[:never])
    return Copies(stamps, opening, recovery_fields(traffic, board, acks, int_array(heard), *copies, stamps, mss_bytes))


def _stamps(traffic: SendsAndAcks, board: Scoreboard, heard: Ints, packets: Ints) -> NewestCopies:
    """What the kernel stored with these packets as it sent them."""
    sends, acks = traffic.sends, traffic.acks
    restart_us, limited_until = filled(len(heard), sends.time_us[0] - board.stack_us), filled(len(heard))
    for i in range(1, len(heard)):
        restart_us[i], limited_until[i] = restart_us[i - 1], limited_until[i - 1]
        if not heard[i] or acks.acked[heard[i] - 1] < sends.highest_before[i]:
            continue
        restart_us[i] = sends.time_us[i] - board.stack_us
        # One ACK can empty a busy sender's flight, and a receive window can cut a segment short. So it takes two signs.
        drained_us = acks.time_us[count_below(acks.acked, sends.highest_before[i])]
        waited_us, flight_us = sends.time_us[i] - drained_us, drained_us - sends.time_us[i - 1]
        if sends.ends_short[i - 1] or 2 * waited_us > flight_us:
            limited_until[i] = count_until(board.segments.end, sends.highest_before[i])
    return NewestCopies(
        sent_us=int_array(vec[i64]([sends.time_us[i] - board.stack_us for i in packets])),
        acks_before=int_array(take(heard, packets)),
        restart_us=int_array(take(restart_us, packets)),
        limited_until=int_array(take(limited_until, packets)),
    )


def resent_copies(traffic: SendsAndAcks, board: Scoreboard, heard: Array) -> Array:
    """Return the copies that were resent of segments that were not yet delivered."""
    sends = Arrays(traffic.sends)
    low, high = resent_ranges(sends, Arrays(board.segments))
    counts = np.maximum(high - low, 0)
    item, place = pieces(counts[counts.cumsum() <= limits.REPLAY_SEGMENTS])
    packet, segment = np.flatnonzero(sends.resent)[item], low[item] + place
    copies: Array = (packet * len(board.delivered_by) + segment)[heard[packet] <= Arrays(board).delivered_by[segment]]
    return copies


def recovery_fields(
    traffic: SendsAndAcks,
    board: Scoreboard,
    acks: AckColumns,
    heard: Array,
    resent: Array,
    newest: Array,
    stamps: NewestCopies,
    mss_bytes: int,
) -> dict[str, Array]:
    """Return the fields of an Ack that describe a recovery. `newest` is the last copy that each ACK delivered."""
    count = len(board.delivered_by)
    original = Arrays(board.segments).packet * count + np.arange(count)
    recovering = _recovering(Arrays(traffic.sends), acks, heard, mss_bytes)
    front = np.maximum.accumulate(np.where(_too_soon(acks, stamps), -1, newest))
    return _losses(Arrays(board).delivered_by, acks.in_flight, original, resent, heard, front, recovering)


def _recovering(sends: Arrays, acks: AckColumns, heard: Array, mss_bytes: int) -> Array:
    """The first resend stands for the start of a recovery. The last segment again is only a probe."""
    again = np.flatnonzero(sends.resent & ~sends.refit)
    again = again[sends.start[again] + mss_bytes < sends.highest_before[again]]
    resent_until = np.append(0, np.maximum.accumulate(np.minimum(sends.end, sends.highest_before)[again]))
    resent_by_then = np.cumsum(np.bincount(heard[again], minlength=len(acks.time_us)))[: len(acks.time_us)]
    return in_recovery(acks, heard[again], sends.highest_before[again], resent_until[resent_by_then] > acks.acked_bytes)


def _too_soon(acks: AckColumns, stamps: NewestCopies) -> Array:
    """These ACKs came for an earlier copy than the newest."""
    least_us = np.minimum.accumulate(np.where(acks.rtt_us > 0, acks.rtt_us, np.iinfo(np.int64).max))
    soon: Array = acks.time_us - stamps.sent_us < least_us
    return soon


def _losses(
    delivered_by: Array, in_flight: Array, original: Array, resent: Array, heard: Array, front: Array, recovering: Array
) -> dict[str, Array]:
    """Mark losses as RACK does in a recovery: a copy is lost once a later one is delivered, or it is itself resent.

    `front` is the last copy delivered up to each ACK. The columns hold as each ACK arrives.
    """
    count, never = len(original), len(front)
    doubtful = previous(np.append(front, -1), -1)[delivered_by] > original
    doubtful[resent % count] = True
    copy = np.append(original[doubtful], resent)
    copy = copy[(copy % count).argsort(kind="stable")]
    segment = copy % count
    replaced = np.where(run_ends(segment), never, np.roll(heard[copy // count], -1))
    next_recovering = np.append(np.flatnonzero(recovering), never)
    overtaken = np.minimum(front.searchsorted(copy, "right") + 1, never)
    lost_at = np.minimum(next_recovering[next_recovering.searchsorted(overtaken)], replaced)
    lost = (lost_at <= delivered_by[segment]) & np.append(recovering, False)[lost_at]
    back_at = np.minimum(replaced, delivered_by[segment] + 1)[lost]
    lost_at, segment = lost_at[lost], segment[lost]
    order = np.lexsort((segment, lost_at))
    opens_range = segment[order] != previous(segment[order], -2) + 1

    def so_far(at: Array) -> Array:
        return np.cumsum(np.bincount(at, minlength=never)[:never])

    lost_segments = so_far(lost_at)
    return {
        "in_flight_segments": np.maximum(in_flight - lost_segments + so_far(back_at), 0),
        "in_recovery": recovering,
        "lost_segments": lost_segments,
        "lost_ranges": so_far(lost_at[order][opens_range]),
    }
