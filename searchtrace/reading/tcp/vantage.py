"""Where on the path the capture was taken, and the sender's own view of it where that can be recovered."""

from typing import NamedTuple

from searchtrace.model.arrays import Array, median
from searchtrace.model.notices import Notice
from searchtrace.reading.capture.clocks import coarse_tick_us, read_clock
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import SYN
from searchtrace.reading.capture.send_times import Recovered, recover_send_times
from searchtrace.reading.capture.wire import Wire
from searchtrace.reading.tcp import fitness
from searchtrace.reading.tcp.acked_segments import PROMPT_US
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.sequence import SendsAndAcks
from searchtrace.reading.tcp.spacing import answer_times_us, shaped_mbps

FAR_SHARE = 0.1  # Of the RTT. The sender's own answer never takes this long, unless the path is very short.
SHORT_PATH_US = 1000
HELD_UP = 2  # A handshake this many times slower than the usual ACK waited for ARP, or for a radio to wake.


class Vantage(NamedTuple):
    recovered: FlowPackets | None  # The packets with their real send times, if those differ
    unfit: Notice | None
    doubts: tuple[Notice, ...]


def judge_vantage(wire: Wire, traffic: SendsAndAcks, shake: Handshake, sound_clock: bool) -> Vantage:
    """Send times are recovered only if the capture's clock is sound."""
    if traffic.is_empty or not len(near_us := answer_times_us(traffic)):
        return Vantage(None, None, ())
    packets, from_sender = wire.packets, wire.from_sender
    upstream_us, nearest_us = shake.upstream_us or 0, int(near_us.min())
    downstream_us = nearest_us if shake.downstream_us is None else shake.downstream_us
    if downstream_us > HELD_UP * (usual_us := int(median(near_us))):
        downstream_us = usual_us
    whole_us = upstream_us + downstream_us
    far = upstream_us > FAR_SHARE * max(whole_us, nearest_us)
    unfit = _at_receiver(packets, from_sender, near_us, upstream_us, whole_us) if far else None
    sound_clock = sound_clock and not coarse_tick_us(packets["time_ns"], whole_us)
    found = recover_send_times(wire, upstream_us, whole_us) if sound_clock else None
    if found and found.longest_wait_us is None and not far:  # One slow answer, with nothing to confirm it
        found = None
    doubts = []
    if far and not unfit:
        is_local = packets["outgoing"][from_sender].max() > 0 or packets["nearness"][from_sender].max() == 2
        unexplained = upstream_us > (whole_us / 2 if whole_us < SHORT_PATH_US and not is_local else SHORT_PATH_US)
        if found.delay_us if found else unexplained:
            doubts.append(Notice("mid-path", f"That is about {upstream_us / 1e3:.3g} of {whole_us / 1e3:.3g} ms."))
    if found:
        doubts.append(Notice("send-times-recovered", _corrections(found)))
    elif (sign := _sign_of_own_queue(traffic)) and not read_clock(wire):
        doubts.append(Notice("send-times-unknown", sign))
    return Vantage(found.packets if found else None, unfit, tuple(doubts))


def _at_receiver(
    packets: FlowPackets, from_sender: Array, near_us: Array, upstream_us: int, whole_us: int
) -> Notice | None:
    marked_out, marked_in = ((packets["outgoing"][side] > 0).any() for side in (from_sender, ~from_sender))
    syn = packets["flags"] & SYN != 0
    ours, theirs = (packets["nearness"][syn & side].max(initial=0) for side in (from_sender, ~from_sender))
    if marked_out or (ours > theirs and not marked_in):
        return None
    usual_us, downstream_us = median(near_us), whole_us - upstream_us
    # Delayed ACKs can lift the median at a receiver, but not the handshake and every sample too.
    soonest_us = max(downstream_us, near_us.min())
    near = usual_us < whole_us / 4 or soonest_us < whole_us / 10
    if whole_us < SHORT_PATH_US:  # A host's own answer is then much of the RTT, so ask only which end is nearer.
        near = upstream_us > max(2 * soonest_us, PROMPT_US) or (upstream_us > soonest_us and (near or theirs > ours))
    elif soonest_us < SHORT_PATH_US:  # No more than a host and its own link can take
        near = near or upstream_us > 2 * soonest_us
    if marked_in or (near and upstream_us > downstream_us):
        seen = f"Data is acknowledged after {usual_us / 1e3:.3g} ms, on a path of {whole_us / 1e3:.3g} ms."
        return Notice("not-sender-side", seen)
    return None


def _corrections(found: Recovered) -> str:
    parts = [f"a delay of {found.delay_us / 1e3:.3g} ms"] if found.delay_us else []
    if found.longest_wait_us is None:
        return f"That took out {parts[0]}. Without TCP timestamps, any queue there stays hidden, so RTTs may be short."
    if found.longest_wait_us > SHORT_PATH_US or not parts:
        parts.append(f"waits of up to {found.longest_wait_us / 1e3:.3g} ms in a queue")
    return f"That took out {', and '.join(parts)}."


def _sign_of_own_queue(traffic: SendsAndAcks) -> str:
    if traffic.sends.holes and fitness.dropped_before_capture(traffic).any():
        return "Segments were lost before they were captured."
    if rate_mbps := shaped_mbps(traffic):
        return f"The first flights all leave at {rate_mbps:.3g} Mb/s, no faster than they are acknowledged."
    return ""
