"""Undo what capturing does to a flow's packets: copies, and records written out of order."""

import numpy as np

from searchtrace.model.arrays import Array, first_true, median, previous, run_starts
from searchtrace.reading.capture.clocks import forward_jump
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import ACK, RST, SYN
from searchtrace.reading.capture.wire import Wire

COPY_WITHIN_NS = 500_000_000  # Shorter than the first SYN timeout
SAME_HOST_NS = 1_000_000
CLOCK_STEP_NS = 1_000_000
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # A multiplier for hashing


def drop_copies(packets: FlowPackets, from_sender: Array) -> Array:
    """Which packets to keep, where some were captured more than once."""
    digest = (packets["sack"][:, 0, 1] * (packets["sack_blocks"] > 0)).astype(np.uint64)
    for name in ("seq", "ack", "tsval", "payload", "ip_id", "flags", "window", "forward"):
        digest *= GOLDEN
        np.add(digest, packets[name], out=digest, dtype=np.uint64, casting="unsafe")
    keep, in_order = ~_resegmented(packets, from_sender), np.sort(digest)
    repeated = in_order[~run_starts(in_order)]
    if not len(repeated):
        return keep

    order = np.flatnonzero(repeated.take(repeated.searchsorted(digest), mode="clip") == digest)
    order = order[np.lexsort((packets["time_ns"][order], digest[order]))]
    gap_ns = np.diff(packets["time_ns"][order])
    twins = np.flatnonzero((np.diff(digest[order]) == 0) & (gap_ns < COPY_WITHIN_NS))
    earlier, later, gap_ns = order[twins], order[twins + 1], gap_ns[twins]
    elsewhere = packets["vantage"][earlier] != packets["vantage"][later]
    elsewhere |= packets["outgoing"][earlier] != packets["outgoing"][later]
    # Without an IP ID that counts, a resend or a duplicate ACK can equal its original bit for bit.
    # Twins are then copies only if they were seen elsewhere, or if nearly everything is seen twice.
    is_copy = elsewhere.copy()
    for direction in (from_sender, ~from_sender):
        ids = packets["ip_id"][direction & (packets["flags"] & (SYN | RST) == 0)]
        mine = direction[later]
        if len(ids) and ids.min() != ids.max():
            is_copy |= mine & (packets["ip_id"][later] != 0)
        mine &= ~packets["options_cut"][later] | (packets["payload"][later] > 0)  # Hidden SACK blocks may differ.
        if np.count_nonzero(mine) > 0.4 * np.count_nonzero(direction):
            is_copy |= mine & (gap_ns <= 2 * median(gap_ns[mine]) + SAME_HOST_NS)
    # Of two sightings far apart, the one nearer the sender has the sender's timing.
    nearer_later = elsewhere & ~from_sender[later] & (gap_ns > SAME_HOST_NS)
    keep[np.where(nearer_later, earlier, later)[is_copy]] = False
    return keep


def _resegmented(packets: FlowPackets, from_sender: Array) -> Array:
    """The pieces of an offload burst that was also captured whole, on another interface."""
    again = np.zeros(len(packets), bool)
    data = np.flatnonzero(from_sender & (packets["payload"] > 0))
    vantage = packets["vantage"][data]
    if not len(data) or vantage.min() == vantage.max():
        return again
    whole, other = data[vantage == vantage[0]], data[vantage != vantage[0]]
    start = unwrap(packets["seq"][data], int(packets["seq"][data[0]]))
    start, other_start = start[vantage == vantage[0]], start[vantage != vantage[0]]
    order = start.argsort(kind="stable")
    burst = order[start[order].searchsorted(other_start, "right") - 1]
    inside = (other_start >= start[burst]) & (other_start < start[burst] + packets["payload"][whole[burst]])
    gap_ns = packets["time_ns"][other] - packets["time_ns"][whole[burst]]
    smaller = packets["payload"][other] < packets["payload"][whole[burst]]
    same_burst = packets["tsval"][other] == packets["tsval"][whole[burst]]
    again[other] = inside & smaller & same_burst & (np.abs(gap_ns) < COPY_WITHIN_NS)
    return again


def unwrap(numbers: Array, origin: int, near: int = 0) -> Array:
    """32-bit sequence numbers as distances from `origin`; the first lies within 2^31 of `near`."""
    numbers = numbers.astype(np.uint32)
    steps = numbers - previous(numbers, (origin + near) % 2**32)
    return np.cumsum(steps.view(np.int32), dtype=np.int64) + near


def _disorder(packets: FlowPackets, from_sender: Array, order: Array) -> int:
    """How often this order breaks TCP's logic: numbers that go back, and ACKs ahead of their data."""
    usable = (packets["flags"] & (ACK | RST) == ACK)[order]
    order = order[usable]
    if not len(order):
        return 0
    sent = from_sender[order]
    number = np.where(sent, packets["seq"][order] + packets["payload"][order], packets["ack"][order])
    number = unwrap(number, int(number[0]))
    highest = np.maximum.accumulate(np.where(sent, number, number.min()))
    acked = np.maximum.accumulate(np.where(sent, number.min(), number))
    return int(np.count_nonzero(np.where(sent, number < highest, (number < acked) | (number > highest + 1))))


def _sorted_by_time(packets: FlowPackets, from_sender: Array) -> Array:
    """A late record has lost its place among those with the same time. There, ACKs go first and numbers rise."""
    time_ns = packets["time_ns"]
    late_ns = np.sort(time_ns[time_ns < np.maximum.accumulate(time_ns)])
    tied = late_ns.take(late_ns.searchsorted(time_ns), mode="clip") == time_ns
    number = np.where(from_sender, packets["seq"], packets["ack"]) * (packets["flags"] & ACK != 0)
    number[tied] -= number[tied][0]
    return np.lexsort((number.view(np.int32) * tied, from_sender & tied, time_ns))


def time_order(wire: Wire) -> tuple[Array | None, int | None]:
    """The order to read the packets in, if not the file's; and the packet at which the clock jumped.

    A time that steps back is a record written late if sorting makes TCP's story no worse. Otherwise the
    file's order is right and the clock is wrong.
    """
    if wire.time_only_rises():
        return None, forward_jump(wire)
    packets, from_sender = wire.packets, wire.from_sender
    order = _sorted_by_time(packets, from_sender)
    in_file = _disorder(packets, from_sender, np.arange(len(packets)))
    if _disorder(packets, from_sender, order) <= in_file:
        return order, None
    # Late records leave the time as it was; after a jump it stays behind.
    behind = packets["time_ns"] < np.maximum.accumulate(packets["time_ns"]) - CLOCK_STEP_NS
    both = [np.count_nonzero(behind & side) for side in (from_sender, ~from_sender)]
    return (None, first_true(behind)) if min(both) or behind[-1] else (order, None)
