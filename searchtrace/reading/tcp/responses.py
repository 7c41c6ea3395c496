"""Hands a capture's sends and ACKs, in their order, to what finds the responses."""

from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.vectors import ints
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.receiver import offered_bytes
from searchtrace.reading.tcp.traffic import Sends, SendsAndAcks
from searchtrace.sender.stretches import Stretches


def follow_responses(stretches: Stretches, traffic: SendsAndAcks, shake: Handshake, payloads: Array) -> None:
    """`payloads` has the size of each packet of this part of the flow."""
    sends, acks, offered, payload = traffic.sends, traffic.acks, offered_bytes(traffic, shake), ints(payloads)
    done: i64 = 0
    for ack in range(len(offered)):
        _send(stretches, sends, done, acks.sends_before[ack])
        done = acks.sends_before[ack]
        window_bytes = offered[min(ack + 1, len(offered) - 1)]
        stretches.on_ack(acks.time_us[ack], acks.acked[ack], window_bytes, payload[acks.position[ack]] > 0)
    _send(stretches, sends, done, len(sends.end))


def _send(stretches: Stretches, sends: Sends, first: i64, stop: i64) -> None:
    for i in range(first, stop):
        if sends.resent[i]:
            again_bytes = min(sends.end[i], sends.highest_before[i]) - sends.start[i]
            stretches.on_resend(sends.time_us[i], sends.start[i], stretches.segments_in(again_bytes))
        if sends.end[i] > sends.highest_before[i]:
            stretches.on_send(sends.time_us[i], sends.end[i], sends.ends_short[i])
