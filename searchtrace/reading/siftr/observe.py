"""A siftr log gives the same observations as a capture. What it cannot give stays empty."""

from dataclasses import replace

import numpy as np

from searchtrace.model.arrays import Array, commonest, first_true, head, previous
from searchtrace.model.notices import Notice, too_little_data
from searchtrace.model.observations import INITIAL_WINDOW, NO_SAMPLE, AckColumns, Observations, Sending
from searchtrace.model.progress import thin_progress
from searchtrace.model.trace import Endpoints, FlowFacts, Origin, Transfer
from searchtrace.reading.siftr.ending import find_ending, find_signals, loss_at
from searchtrace.reading.siftr.packets import Packets, first_unsure
from searchtrace.sender.flight import flight_of
from searchtrace.sender.growth import judge_growth

SIFTR = Origin("log", has_addresses=True, has_receive_window=True, states_exit=True)
TIMESTAMP_FLAGS = 0x180  # Both ends use TCP timestamps (netinet/tcp_var.h).
TIMESTAMP_BYTES = 12  # siftr's MSS includes the room that they take.
MOST_INITIAL_SEGMENTS = 100  # A connection with a larger window was running before the log began.


def observe(packets: Packets, ends: Endpoints) -> Observations:
    lines, mss_bytes = packets.lines, _payload_bytes(packets.lines)
    start = first_true(packets.sent_bytes > 0) or 0
    origin_us = int(lines["time_us"][start]) if len(lines) else 0
    time_us = lines["time_us"] - origin_us
    newly_bytes = packets.acked_bytes - previous(packets.acked_bytes, 0)
    signals = find_signals(lines, newly_bytes > 0)
    # The log does not show what was resent, so from the first resend on no ACK can be timed.
    resend_at = min((at for at in (signals.loss, signals.timeout) if at is not None), default=len(lines))
    timed_until = min(resend_at, first_unsure(lines))
    every_ack = np.flatnonzero(newly_bytes)
    ack_at = every_ack[every_ack < timed_until]
    loss = loss_at(lines, time_us, signals.loss)
    if loss and signals.loss != timed_until:
        loss = loss._replace(rebuilt=False)
    flow = FlowFacts(
        SIFTR._replace(has_whole_transfer=packets.cut is None),
        ends,
        origin_us,
        mss_bytes,
        loss,
        None if signals.ecn is None else int(time_us[signals.ecn]),
        Transfer(payload_bytes=packets.size_bytes),
    )
    unfit = _began_earlier(lines, mss_bytes) or too_little_data(packets.size_bytes, mss_bytes)
    if not len(ack_at) or (packets.cut and unfit and unfit.code == "too-little-data"):
        untimed = Notice("too-little-data", "No ACK of its data comes before the first resend or the log's end.")
        return Observations(flow, unfit=packets.cut or unfit or untimed)

    acks = _acks(packets, time_us, ack_at, mss_bytes)
    end, sender, notices = find_ending(lines, time_us, ack_at, newly_bytes[ack_at], signals, mss_bytes)
    initial_window = max(1, int(lines["cwnd_bytes"][start]) // mss_bytes)
    stated = _stated(lines[ack_at], lines[ack_at + 1], mss_bytes)
    sending = _sending(packets, time_us, ack_at[: end.acks], initial_window, mss_bytes) if end.acks else None
    if sending:
        notices += _what_held_it(head(acks, end.acks), sending, stated)
    transfer = replace(
        flow.transfer,
        progress=thin_progress(time_us[every_ack], packets.acked_bytes[every_ack], packets.sent_bytes[every_ack]),
        opened_us=int(time_us[0] - lines["srtt_us"][0]),  # The handshake, which gave the first RTT, is not logged.
    )
    return Observations(
        replace(flow, transfer=transfer),
        acks,
        sending,
        end,
        stated=stated,
        stated_sender=sender._replace(initial_window=None if unfit else initial_window),
        unfit=unfit,
        doubts=(Notice("siftr-estimates"),),
        remarks=notices,
        cut=packets.cut,
    )


def _payload_bytes(lines: Array) -> int:
    """Return the payload of a full segment."""
    if not len(lines):
        return 1
    options_bytes = np.where(lines["flags"] & TIMESTAMP_FLAGS == TIMESTAMP_FLAGS, TIMESTAMP_BYTES, 0)
    return commonest(np.clip(lines["mss_bytes"] - options_bytes, 1, 1 << 16))


def _began_earlier(lines: Array, mss_bytes: int) -> Notice | None:
    if not len(lines):
        return None
    flight_bytes, window_bytes = min(lines["flight_bytes"][0], lines["buffered_bytes"][0]), lines["cwnd_bytes"][0]
    # An old kernel's window is huge until the handshake has been handled, and then it equals ssthresh.
    has_grown = MOST_INITIAL_SEGMENTS * mss_bytes < window_bytes != lines["ssthresh_bytes"][0]
    if flight_bytes or has_grown:
        return Notice("siftr-late", f"Its first line has {flight_bytes:,} bytes in flight.")
    return None


def _acks(packets: Packets, time_us: Array, ack_at: Array, mss_bytes: int) -> AckColumns:
    """Make a row of each ACK that covers new data. As in Linux, it times the last byte that it covers."""
    acked, sent = packets.acked_bytes[ack_at], packets.sent_bytes[ack_at]
    rtt_us = np.maximum(time_us[ack_at] - time_us[packets.sent_bytes.searchsorted(acked)], 1)
    # After a duplicate ACK the last byte may have arrived long ago, and have waited for an earlier one.
    is_duplicate = (packets.lines["is_incoming"] != 0) & (previous(packets.sent_bytes - packets.acked_bytes, 0) > 0)
    is_duplicate[ack_at] = False
    follows_duplicate = np.diff(np.cumsum(is_duplicate)[ack_at], prepend=0) > 0
    follows_duplicate[0] = False  # Nothing can have been waiting for long, and a flow needs one RTT.
    rtt_us[follows_duplicate] = NO_SAMPLE
    segments = np.minimum(-((previous(acked, 0) - acked) // mss_bytes), 1 << 20)
    outstanding = np.minimum(-((previous(acked, 0) - sent) // mss_bytes), 1 << 30)
    return AckColumns(
        frame=packets.lines["line"][ack_at],
        time_us=time_us[ack_at],
        rtt_us=rtt_us,
        srtt_input_us=rtt_us,
        acked_bytes=acked,
        sent_bytes=sent,
        transmitted_bytes=sent,
        timed_bytes=acked,
        segments=segments,
        delivered_bytes=acked,
        outstanding=outstanding,
        in_flight=outstanding,
    )


def _stated(before: Array, after: Array, mss_bytes: int) -> dict[str, Array]:
    """Return the fields of an Ack that the kernel's state gives, from the lines on either side of each ACK."""
    window, grown = (np.clip(lines["cwnd_bytes"] // mss_bytes, 1, 1 << 30) for lines in (before, after))
    srtt_us = np.maximum(after["srtt_us"], 1)
    return {
        "srtt_us": srtt_us,
        "cwnd_segments": window,
        "cwnd_growth": np.maximum(grown - window, 0),
        # Only a restart after an idle time lowers the window between two ACKs of slow start.
        "idle_restart": (window < previous(grown, 0)) & (before["cwnd_bytes"] < before["ssthresh_bytes"]),
        # FreeBSD logs no pacing rate. This is Linux's in slow start, which is two windows in each RTT.
        "pacing_rate": 2_000_000 * before["cwnd_bytes"] // np.maximum(before["srtt_us"], 1),
    }


def _sending(packets: Packets, time_us: Array, ack_at: Array, initial_window: int, mss_bytes: int) -> Sending:
    lines = packets.lines[ack_at]
    ran_dry = lines["buffered_bytes"] <= lines["flight_bytes"]
    never = np.zeros(len(ack_at), np.int64)
    return Sending(
        initial_window=initial_window,
        bulk_start_us=_bulk_start_us(packets, time_us, min(initial_window, INITIAL_WINDOW) * mss_bytes),
        at_receive_window=lines["flight_bytes"] + mss_bytes > lines["peer_window_bytes"],
        ran_dry=ran_dry,
        idle_us=never,
        quiet_us=never,
    )


def _bulk_start_us(packets: Packets, time_us: Array, window_bytes: int) -> int:
    """Return when the flight first passed half of a first window, which an opening exchange seldom does."""
    at = first_true(2 * (packets.sent_bytes - packets.acked_bytes) > window_bytes)
    return 0 if at is None else int(time_us[at])


def _what_held_it(acks: AckColumns, sending: Sending, stated: dict[str, Array]) -> tuple[Notice, ...]:
    """Warn if the receiver or the application kept the flight from growing in slow start."""
    flight = flight_of(acks, acks.in_flight, stated["idle_restart"][: len(acks.time_us)].astype(np.int64))
    min_rtt_us = int(acks.rtt_us[acks.rtt_us > 0].min())
    return tuple(judge_growth(flight, sending, min_rtt_us).notices())
