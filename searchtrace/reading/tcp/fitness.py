"""Whether a capture shows the flow as its sender saw it, and the warnings where it does not quite."""

import numpy as np

from searchtrace.model.arrays import Array, Arrays, first_true
from searchtrace.model.notices import Notice, too_little_data
from searchtrace.model.observations import Gap
from searchtrace.reading.capture.clocks import coarse_tick_us
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.wire import Wire
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.sequence import SendsAndAcks


def missing_parts(wire: Wire, shake: Handshake, data_bytes: int) -> Notice | None:
    sent_packets = wire.sent_packets()
    if data_bytes > 0 and sent_packets == wire.count:
        return Notice("one-direction", "There is data but no ACK.")
    if not data_bytes and sent_packets in (0, wire.count) and wire.count > 10:
        return Notice("one-direction", "There are ACKs but no data.")
    if not shake.seen:
        return Notice("no-handshake")
    return too_little_data(data_bytes, shake.mss_bytes)


def coarse_clock(time_ns: Array, min_rtt_us: int) -> Notice | None:
    tick_us = coarse_tick_us(time_ns, min_rtt_us)
    return Notice("coarse-clock", f"It ticks every {tick_us / 1e3:.3g} ms.") if tick_us else None


def dropped_before_capture(traffic: SendsAndAcks) -> Array:
    """For each send: whether data missing just before it was really lost, in a queue on the sender's own interface."""
    sends, acks, blocks = traffic.arrays()
    dropped = sends.start > sends.highest_before + 1
    if not dropped.any():
        return dropped
    hole = sends.highest_before[dropped]
    resent = np.isin(hole, sends.start[sends.resent])
    order = blocks.left.argsort()
    sacked_until = np.append(0, np.maximum.accumulate(blocks.right[order]))
    arrived = (hole < acks.acked.max(initial=0)) | (sacked_until[blocks.left[order].searchsorted(hole, "right")] > hole)
    # Where the capture ends before a resend, the receiver's reports tell; where it ends before those, earlier drops do.
    lost = resent | (~arrived & (hole < sacked_until[-1]))
    dropped[dropped] = lost | (~arrived & lost.any())
    return dropped


def _missed_bytes(traffic: SendsAndAcks) -> Array:
    """For each send: how much before it went out and was not captured."""
    sends = Arrays(traffic.sends)
    hole = sends.start - sends.highest_before
    missed: Array = hole * (hole > 1)
    if missed.any():
        missed[dropped_before_capture(traffic)] = 0
    return missed


def unseen_data(traffic: SendsAndAcks) -> tuple[Gap, ...]:
    if not traffic.sends.holes:
        return ()
    holes = np.flatnonzero(missed_bytes := _missed_bytes(traffic))
    return tuple(map(Gap, Arrays(traffic.sends).time_us[holes].tolist(), missed_bytes[holes].tolist()))


def first_blackout(traffic: SendsAndAcks, mss_bytes: int) -> int | None:
    """The first send after a hole so large that the rules would take it for a stall of the path."""
    if not traffic.sends.holes or not (hole := _missed_bytes(traffic)).any():
        return None
    sends, acks, _ = traffic.arrays()
    wide = np.flatnonzero(hole > max(16 * mss_bytes, 3 * int((sends.end - sends.start).max())))
    heard = acks.position.searchsorted(sends.position[np.maximum(wide - 1, 0)])
    flight = sends.highest_before[wide] - np.append(0, acks.acked)[heard]
    found = first_true(hole[wide] > flight / 4)
    return None if found is None else int(wide[found])


def hidden_options(packets: FlowPackets) -> Notice | None:
    count = np.count_nonzero(packets["option_bytes"][packets["options_cut"]])
    return Notice("options-cut", f"Packets affected: {count:,}.") if count else None
