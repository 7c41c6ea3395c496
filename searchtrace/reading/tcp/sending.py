"""What the packets show of how the sender sent: its first flight, its pauses and what held it back."""

from typing import Final

from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.observations import INITIAL_WINDOW, Sending
from searchtrace.model.vectors import Flags, Ints, count_below, count_until, filled, flag_array, int_array, ints, unset
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.wire import ahead
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.receive_window import offered_bytes
from searchtrace.reading.tcp.sequence import Sends, SendsAndAcks
from searchtrace.sender.exchanges import Exchanges
from searchtrace.sender.stretches import Stretches

PREAMBLE_BYTES: Final = 64_000  # Requests, cookies and TLS come within this much data.


def observe_sending(traffic: SendsAndAcks, shake: Handshake, outstanding: Array, min_rtt_us: int) -> Sending:
    offered = offered_bytes(traffic, shake)
    at_window, ran_dry = _limits(traffic, offered, shake.mss_bytes)
    idle_us, quiet_us = _pauses_us(traffic, offered, shake.mss_bytes)
    bulk = _bulk_start(traffic.sends, shake.mss_bytes, min_rtt_us)
    initial = _initial_window(traffic, ints(outstanding), at_window, ran_dry, bulk)
    return Sending(
        initial,
        traffic.sends.time_us[bulk],
        flag_array(at_window),
        flag_array(ran_dry),
        int_array(idle_us),
        int_array(quiet_us),
    )


def _pauses_us(traffic: SendsAndAcks, offered: Ints, mss_bytes: i64) -> tuple[Ints, Ints]:
    """For each ACK whose data was sent with nothing outstanding: how long after the last send, and after its ACK."""
    sends, acks = traffic.sends, traffic.acks
    idle_us, quiet_us = filled(len(acks.acked)), filled(len(acks.acked))
    for ack in range(len(acks.acked)):
        if acks.acked[ack] == acks.sent[ack] and acks.acked[ack] > 0 and acks.releases(ack):
            resumed_us = sends.time_us[acks.sends_before[ack]]
            idle_us[ack + 1] = resumed_us - sends.time_us[acks.sends_before[ack] - 1]
            emptied = count_below(acks.acked, acks.acked[ack])  # Later ones are requests or window updates.
            if offered[emptied + 1] >= mss_bytes:
                quiet_us[ack + 1] = resumed_us - acks.time_us[emptied]
    return idle_us, quiet_us


def _bulk_start(sends: Sends, mss_bytes: i64, min_rtt_us: i64) -> i64:
    """The first send after the opening exchanges: small flights that end in a short segment and then wait."""
    firsts, flights_bytes = [0], [0]
    for i in range(count_below(sends.highest_before, PREAMBLE_BYTES)):
        if i and sends.ends_short[i - 1] and 2 * (sends.time_us[i] - sends.time_us[i - 1]) > min_rtt_us:
            firsts.append(i)
            flights_bytes.append(0)
        flights_bytes[-1] += int(sends.end[i] - sends.start[i])
    large_bytes = int((INITIAL_WINDOW - 1) * mss_bytes)
    if max(flights_bytes) < large_bytes:  # The application never writes more at once.
        large_bytes = (max(flights_bytes) + 1) // 2
    return next(firsts[i] for i in range(len(firsts)) if flights_bytes[i] >= large_bytes)


def _limits(traffic: SendsAndAcks, offered: Ints, mss_bytes: i64) -> tuple[Flags, Flags]:
    """For each ACK: whether the sends before it met the receive window, and whether they ran out of data."""
    sends, acks = traffic.sends, traffic.acks
    at_window, ran_dry = unset(len(offered)), unset(len(offered))
    for ack in range(len(offered)):
        last = max(acks.sends_before[ack] - 1, 0)
        next_bytes = max(2 * mss_bytes, min(sends.end[last] - sends.start[last], offered[ack] // 3))
        at_window[ack] = acks.sent[ack] - acks.acked_before[ack] + next_bytes > offered[ack]
        sent_any = acks.releases(ack - 1) if ack else acks.sends_before[0] > 0
        ran_dry[ack] = sent_any and sends.ends_short[last] and not at_window[ack]
    return at_window, ran_dry


def _initial_window(traffic: SendsAndAcks, outstanding: Ints, at_window: Flags, ran_dry: Flags, bulk: int) -> int:
    """Ten, unless the first flight shows another. After a small opening exchange, the bulk's first flight may."""
    sends, acks = traffic.sends, traffic.acks
    for send in [0, bulk] if bulk else [0]:
        begins, first = count_until(acks.sends_before, send), count_until(acks.acked, sends.start[send])
        if first == len(acks.acked):
            break
        # An opening that uses over half of the window has made it grow.
        opening = [int(outstanding[ack]) for ack in range(begins) if acks.advances(ack)]
        grown = sum(opening) if any(2 * i64(used) > INITIAL_WINDOW for used in opening) else 0
        flight, following = int(outstanding[first]), acks.sends_before[first]
        if flight >= INITIAL_WINDOW:
            return flight if flight > INITIAL_WINDOW + grown + 1 else INITIAL_WINDOW
        if any(at_window[ack] or ran_dry[ack] for ack in range(begins, first + 1)) or following == len(sends.end):
            continue
        # More data was waiting if the first ACK released it at once.
        if 10 * (sends.time_us[following] - acks.time_us[first]) < acks.time_us[first] - sends.time_us[send]:
            return max(flight, 1)
    return INITIAL_WINDOW


def follow_responses(
    stretches: Stretches,
    exchanges: Exchanges,
    traffic: SendsAndAcks,
    shake: Handshake,
    packets: FlowPackets,
    is_server: bool,
) -> None:
    """Hand the sends and ACKs, in order, to what finds the pieces and the responses. Only a server gets requests."""
    sends, acks, offered = traffic.sends, traffic.acks, offered_bytes(traffic, shake)
    payload, sequence = ints(packets["payload"]), packets["seq"]
    done: i64 = 0
    for ack in range(len(offered)):
        _send(stretches, exchanges, sends, done, acks.sends_before[ack])
        done = acks.sends_before[ack]
        time_us, size_bytes = acks.time_us[ack], payload[acks.position[ack]]
        window_bytes = offered[min(ack + 1, len(offered) - 1)]
        stretches.on_ack(time_us, acks.acked[ack], window_bytes, size_bytes > 0)
        exchanges.on_ack(time_us, acks.acked[ack], window_bytes)
        if size_bytes > 0 and is_server:
            end = i64(int(sequence[acks.position[ack]])) + size_bytes
            # A request that is only sent again is no new one.
            if exchanges.next_sequence < 0 or ahead(end, exchanges.next_sequence) > 0:
                exchanges.next_sequence = end
                exchanges.on_message(time_us, size_bytes)
    _send(stretches, exchanges, sends, done, len(sends.end))


def _send(stretches: Stretches, exchanges: Exchanges, sends: Sends, first: i64, stop: i64) -> None:
    for i in range(first, stop):
        time_us, end, highest = sends.time_us[i], sends.end[i], sends.highest_before[i]
        if sends.resent[i]:
            segments = stretches.segments_in(min(end, highest) - sends.start[i])
            stretches.on_resend(time_us, sends.start[i], segments)
            exchanges.on_resend(time_us, end, segments)
        if end > highest:
            waited_for, flight = stretches.waited_for(time_us), stretches.peak_flight()
            begins_piece = stretches.on_send(time_us, end, sends.ends_short[i])
            exchanges.on_send(time_us, highest, end, waited_for, begins_piece, flight)
