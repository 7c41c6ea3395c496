"""Splits each response's time among its causes, so that the parts add up.

A pause is measured, and goes to what ended it. The time with data in flight is shared out: first to a sender that had
nothing more to send, then to the path, and the rest to what the sender was waiting for between its sends.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.model import responses as waits
from searchtrace.model.arrays import Array, previous
from searchtrace.model.columns import Row, seconds
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate

QUEUED_RTTS = 1.5  # An RTT of so many minimum RTTs is taken for a queue, and not for a link's own noise.


class Cause(NamedTuple):
    column: str
    limit: str  # What `limited_by` calls it
    words: str  # As in "2 s went to ..."


CAUSES = (
    Cause("server_s", "application", "the server"),
    Cause("slow_start_s", "slow-start", "slow start"),
    Cause("path_s", "path", "the path"),
    Cause("policer_s", "policer", "a policer"),
    Cause("loss_s", "loss", "loss"),
    Cause("receiver_s", "receive-window", "the receiver's window"),
    Cause("send_buffer_s", "send-buffer", "the send buffer"),
    Cause("application_s", "application", "the server's pace"),
    Cause("unknown_s", "unknown", "an unknown cause"),
)
SERVER, SLOW_START, PATH, POLICER, LOSS, RECEIVER, SEND_BUFFER, APPLICATION, UNKNOWN = range(len(CAUSES))
OF_PAUSE = {waits.APPLICATION: SERVER, waits.RECEIVE_WINDOW: RECEIVER, waits.UNCLEAR: UNKNOWN}


class Split(NamedTuple):
    """Each table has a row for each response and a column for each of CAUSES, in whole microseconds."""

    paused_us: Array  # With nothing unacknowledged
    busy_us: Array

    @property
    def parts_us(self) -> Array:
        parts_us: Array = self.paused_us + self.busy_us
        return parts_us


def split_time(trace: Trace, estimate: PathEstimate) -> Split:
    found, pauses = trace.transfer.responses, trace.transfer.pauses
    paused_us = np.zeros((len(found), len(CAUSES)), np.int64)
    for response, start_us, end_us, waited_for in pauses.tolist():
        paused_us[response, OF_PAUSE[waited_for]] += end_us - start_us
    busy_us = found["end_us"] - found["requested_us"] - paused_us.sum(axis=1)
    return Split(paused_us, _while_busy(trace, estimate, busy_us))


def limit_of(parts_us: list[int]) -> str:
    """Name what took most of the time. The server's pauses and its pace count together."""
    by_limit = dict[str, int]()
    for cause, part_us in zip(CAUSES, parts_us, strict=True):
        by_limit[cause.limit] = by_limit.get(cause.limit, 0) + part_us
    return max(by_limit, key=by_limit.__getitem__)


def part_columns(parts_us: list[int]) -> Row:
    """Return the columns that a response and a client have in common."""
    row: Row = {cause.column: seconds(part_us) for cause, part_us in zip(CAUSES, parts_us, strict=True)}
    return row | {"total_s": seconds(sum(parts_us)), "limited_by": limit_of(parts_us)}


def least_rtt_us(trace: Trace) -> int:
    """Return the least RTT of the whole flow, which even one that cannot be replayed may have; or else 0."""
    rtts_us = trace.transfer.deliveries["rtt_us"]
    return int(rtts_us.min()) if len(rtts_us) else 0


def _while_busy(trace: Trace, estimate: PathEstimate, busy_us: Array) -> Array:
    found, policer, rtt_us = trace.transfer.responses, estimate.model.policer, least_rtt_us(trace)
    queued_us = np.minimum(_queued_us(trace, rtt_us), busy_us)
    # A faster link would not have hurried a sender with nothing to send, unless a queue stood meanwhile.
    dry_us = _at_most(busy_us - queued_us, {APPLICATION: found["application_us"], UNKNOWN: found["unclear_us"]})
    left_us = busy_us - dry_us.sum(axis=1)

    # The path takes one RTT, and the time of the bytes at its rate. Beside a rival, a queue shows that it took more.
    rate_mbps = policer.link_mbps if policer else estimate.capacity_mbps
    at_rate_us = 8 * found["size_bytes"] / rate_mbps * left_us / np.maximum(busy_us, 1) if rate_mbps else 0
    left_us = np.maximum(left_us - np.maximum(at_rate_us, queued_us) - rtt_us, 0)
    waits_us = {
        SLOW_START: found["opening_us"],
        POLICER if estimate.model.kind == "policed" else LOSS: found["loss_us"],
        RECEIVER: found["receive_window_us"],
        SEND_BUFFER: found["send_buffer_us"],
        # BBR's flight stands still because it has measured the path.
        PATH if trace.sender_is_bbr else APPLICATION: found["plateau_us"],
    }
    parts_us: Array = dry_us + _at_most(left_us, waits_us)
    parts_us[:, PATH] += busy_us - parts_us.sum(axis=1)
    return parts_us


def _at_most(room_us: Array, waits_us: dict[int, Array]) -> Array:
    """Put each wait in its cause's column, and shrink a response's waits alike where they exceed its room."""
    table = np.zeros((len(room_us), len(CAUSES)))
    for cause, wait_us in waits_us.items():
        table[:, cause] = wait_us
    table *= np.minimum(room_us / np.maximum(table.sum(axis=1), 1), 1)[:, None]
    return table.astype(np.int64)


def _queued_us(trace: Trace, rtt_us: int) -> Array:
    """Return the time of each response in which ACKs showed a queue."""
    found, seen = trace.transfer.responses, trace.transfer.deliveries
    # An ACK vouches for the time since the one before it, within its response and as far as its own delay goes.
    next_start = found["start_us"].searchsorted(seen["time_us"])
    spans_us = (seen["time_us"] - previous(seen["time_us"], 0)) * (next_start == previous(next_start, -1))
    spans_us = np.minimum(spans_us, seen["rtt_us"] - rtt_us)
    return np.bincount(next_start, spans_us * (seen["rtt_us"] > QUEUED_RTTS * rtt_us), len(found) + 1)[1:]
