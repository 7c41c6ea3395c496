"""What the timing of sends and ACKs shows of the capture point. `vantage.py` weighs it."""

from typing import Final

from librt.vecs import append, vec

from searchtrace.model.arrays import Array
from searchtrace.model.vectors import Ints, count_below, count_until, float_array, int_array, room
from searchtrace.reading.capture.clocks import FIRST_PACKETS
from searchtrace.reading.tcp.acked_segments import PROMPT_US
from searchtrace.reading.tcp.sequence import SendsAndAcks

# The packets of the second to fourth flights, where slow start sends twice what is acknowledged
EARLY_FROM: Final = 10
EARLY_UNTIL: Final = 150
SPAN_PACKETS: Final = 4  # Offload lets a shaper pass packets in pairs.
SAME_RATE: Final = 1.25


def answer_times_us(traffic: SendsAndAcks) -> Array:
    """From the capture of data to that of its ACK, until the first resend if any came before that."""
    sends, acks = traffic.sends, traffic.acks
    first_resend = next((i for i in range(len(sends.end)) if sends.resent[i]), len(sends.end))
    times_us, early = room(min(len(acks.acked), FIRST_PACKETS)), 0
    for ack in range(len(acks.acked)):
        if acks.advances(ack) and len(times_us) < FIRST_PACKETS:
            newest = count_below(sends.highest_before, acks.acked[ack]) - 1
            times_us = append(times_us, max(acks.time_us[ack] - sends.time_us[newest], 1))
            early += acks.sends_before[ack] <= first_resend
    return int_array(times_us[:early] if early else times_us)


def shaped_mbps(traffic: SendsAndAcks) -> float | None:
    """The rate at which the first flights all left, if that was no faster than they were acknowledged."""
    sends, acks = traffic.sends, traffic.acks
    sent_us, sent_bytes = sends.time_us[EARLY_FROM:EARLY_UNTIL], sends.highest_before[EARLY_FROM:EARLY_UNTIL]
    if len(sent_us) < 10 * SPAN_PACKETS or True in sends.resent[:EARLY_UNTIL]:
        return None
    acked_us, acked_bytes = room(EARLY_UNTIL), room(EARLY_UNTIL)
    for ack in range(count_until(acks.acked, sent_bytes[-1])):
        if acks.advances(ack):
            acked_us, acked_bytes = append(acked_us, acks.time_us[ack]), append(acked_bytes, acks.acked[ack])
    if len(acked_us) < 4 * SPAN_PACKETS:
        return None
    fastest, usual = _us_per_byte(sent_us, sent_bytes)
    spaced = fastest * (float(sent_bytes[-1] - sent_bytes[0]) / float(len(sent_bytes) - 1)) > PROMPT_US
    if spaced and usual < SAME_RATE * fastest and _us_per_byte(acked_us, acked_bytes)[1] < SAME_RATE * fastest:
        return 8 / usual
    return None


def _us_per_byte(time_us: Ints, count_bytes: Ints) -> tuple[float, float]:
    """Over runs of a few packets: the first decile, and the median."""
    spans = vec[float](capacity=len(time_us))
    for i in range(SPAN_PACKETS, len(time_us)):
        span_bytes = max(count_bytes[i] - count_bytes[i - SPAN_PACKETS], 1)
        spans = append(spans, float(time_us[i] - time_us[i - SPAN_PACKETS]) / float(span_bytes))
    paces = float_array(spans).copy()
    paces.sort()
    return float(paces[len(paces) // 10]), float(paces[len(paces) // 2])
