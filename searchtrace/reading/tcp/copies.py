"""Which copy of each segment an ACK delivered, and what the sender knew when it sent that copy.

Copies are numbered in the order of sending: the packet's index times the number of segments, plus the segment's.
"""

from typing import Final, NamedTuple

from librt.vecs import vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.observations import AckColumns, NewestCopies, Packets
from searchtrace.model.vectors import Ints, count_below, count_until, counts_until, filled, int_array, ints, take
from searchtrace.reading.tcp.repair import recovery_fields, resent_copies
from searchtrace.reading.tcp.scoreboard import Scoreboard
from searchtrace.reading.tcp.traffic import SendsAndAcks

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
