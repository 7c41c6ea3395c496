"""The copies that were resent, and those that the sender had given up for lost, numbered as in `copies.py`."""

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, Arrays, pieces, previous, run_ends
from searchtrace.model.observations import AckColumns, NewestCopies
from searchtrace.model.recovery import in_recovery
from searchtrace.reading.tcp.ranges import resent_ranges
from searchtrace.reading.tcp.scoreboard import Scoreboard
from searchtrace.reading.tcp.traffic import SendsAndAcks


def resent_copies(traffic: SendsAndAcks, board: Scoreboard, heard: Array) -> Array:
    """Of segments that were not yet delivered."""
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
    """Fields of an Ack. `newest` is the last copy that each ACK delivered."""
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
    """As RACK in a recovery: a copy is lost once a later one is delivered, or it is itself resent.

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
