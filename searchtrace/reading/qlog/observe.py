"""A QUIC sender's log gives the same observations as a capture. Its window and its exit are stated, not modelled.

An ACK frame gives an RTT sample if its largest packet is newly acknowledged and was sent since time zero (RFC 9002,
5.1). `min_rtt_ms` also counts earlier samples, as the stacks do; the rules do not see those. The fields of an Ack:

- `frame` is the event's place in its trace, from 1, and not the packet number.
- `rtt_us` keeps the ACK delay, as in Linux. `srtt_us` takes it off.
- `acked_bytes` and `sent_bytes` are distinct stream bytes, over all streams. Unlike TCP's, they do not stall at a hole.
- `segments` and `in_flight_segments` count packets that call for an ACK.
- `cwnd_segments` is the logged window in usual packets, or else the first flight plus all that was acknowledged.
- `pacing_rate` is twice the window for each smoothed RTT. `paced` is true: the common stacks pace, and no log says.
- `app_limited` and `idle_restart` are false.

HyStart++'s conservative phase does not end the replay, but makes later decisions inexact.
"""

import ipaddress
from contextlib import suppress
from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, commonest, first_true, previous
from searchtrace.model.deliveries import as_drops
from searchtrace.model.notices import Notice, too_little_data
from searchtrace.model.observations import (
    INITIAL_WINDOW,
    NO_SAMPLE,
    AckColumns,
    Gap,
    NewestCopies,
    Observations,
    Sending,
)
from searchtrace.model.progress import AFTER_LOSS_US, thin_progress
from searchtrace.model.trace import BBR, NO_RULE, QLOG, Endpoints, FlowFacts, Loss, SenderExit, SlowStartEnd, Transfer
from searchtrace.reading.qlog import ending, schema
from searchtrace.reading.qlog.connection import Connection, Sent
from searchtrace.reading.qlog.notes import Notes, triples

LEAST_PACKET_BYTES = 1200  # Every QUIC path carries this.
PREAMBLE_BYTES = 64_000  # Control streams and headers come within this much data.
MOST_SEGMENTS = 1 << 30
HELD_FLIGHTS = 3  # The last flight of any transfer goes without growth, and a paced sender's may straddle two rounds.


def endpoints_of(connection: Connection) -> Endpoints:
    started = connection.started
    local = _address(started.local or schema.End(started.src_ip, started.src_port))
    return Endpoints(*local, *_address(started.remote or schema.End(started.dst_ip, started.dst_port)))


def _address(end: schema.End) -> tuple[str | None, int | None]:
    for address in end.addresses():
        with suppress(ValueError):  # Addresses are optional, and may be hashed.
            return str(ipaddress.ip_address(str(address.ip).partition("%")[0])), address.port
    return None, None


def observe(connection: Connection, endpoints: Endpoints) -> Observations:
    transfer = Transfer(payload_bytes=connection.sent_bytes)
    flow = FlowFacts(QLOG, endpoints, 0, LEAST_PACKET_BYTES, None, None, transfer)
    if connection.received_bytes > connection.sent_bytes:
        detail = f"This end received {connection.received_bytes:,} bytes of data and sent {connection.sent_bytes:,}."
        return Observations(flow, unfit=Notice("not-sender-side", detail))
    if connection.zero is None or not connection.opening:
        return Observations(flow, unfit=Notice("too-little-data", "It sends no STREAM data after the handshake."))
    if ending.left_before_data(connection, connection.zero):
        detail = "Its slow start was over before the first data, as after a timeout in the handshake."
        return Observations(flow, unfit=Notice("sender-left-slow-start", detail))
    notes = Notes(connection, connection.zero)
    if not (notes.acks["rtt"] >= 0).any():
        return Observations(flow, unfit=Notice("too-little-data", "No ACK frame gives an RTT sample."))
    return _observe_sender(notes, flow)


def _observe_sender(notes: Notes, flow: FlowFacts) -> Observations:
    connection, acks = notes.connection, _acks(notes)
    lost = ending.lost_packets(connection)
    found = ending.first_loss(notes, lost)
    real, end = found and ending.as_loss(notes, found), ending.slow_start_end(notes, found)
    cut = ending.needless_cut(notes, end, real)
    loss = cut or real
    packet_bytes, mss_bytes = _sizes(notes, end)
    flow = replace(
        flow,
        clock_origin_us=round(notes.zero.time * connection.unit_us) % (1 << 62),
        mss_bytes=mss_bytes,
        loss=loss,
        first_ecn_us=connection.mark and notes.until_us(connection.mark),
        transfer=_transfer(notes, loss, lost),
    )
    samples_us = acks.rtt_us[: end.acks][acks.rtt_us[: end.acks] > 0]
    if not len(samples_us):
        return Observations(flow, unfit=Notice("too-little-data", "Slow start ends before the first RTT sample."))
    min_rtt_us = int(samples_us.min())
    before, after = (np.clip(size // packet_bytes, 1, MOST_SEGMENTS).astype(np.int64) for size in notes.windows_bytes)
    srtt_us = _smoothed_us(notes, acks.rtt_us)
    pacing_rate = np.minimum(2e6 * notes.windows_bytes[0] / np.maximum(previous(srtt_us, srtt_us[0]), 1), 2.0**62)
    stated = {"cwnd_segments": before, "cwnd_growth": np.maximum(after - before, 0), "pacing_rate": pacing_rate}
    sender, of_sender = _sender(notes, acks, end, before, after)
    never, zero = np.zeros(end.acks, bool), np.zeros(end.acks, np.int64)
    needless = sum(notes.at_us(moment.time) <= end.time_us for moment, _ in connection.needless)
    if needless:
        detail = f"Packets given up in slow start: {needless:,}."
        if cut:
            detail = f"This one did at {cut.time_us / 1e6:.3g} s, which ended its slow start."
        of_sender.append(Notice("needless-resend", detail))
    if (moved := ending.move(notes)) and end.reason == "end" and end.time_us == notes.until_us(moved):
        of_sender.append(Notice("path-changed", f"That was at {end.time_us / 1e6:.3g} s."))
    return Observations(
        flow,
        acks,
        Sending(int(before[0]), _bulk_start_us(notes, mss_bytes, min_rtt_us), never, never, zero, zero),
        end,
        stated={name: column[: end.acks] for name, column in stated.items()}
        | {"srtt_us": srtt_us, **_recovery(notes, acks, real, lost)},
        newest=_newest(notes),
        stated_sender=sender,
        unfit=_unfit(connection, mss_bytes),
        doubts=tuple(_coarse_clock(notes, min_rtt_us)),
        remarks=tuple(of_sender),
        gaps=tuple(Gap(notes.at_us(time), size_bytes) for time, size_bytes in connection.holes),
        cut=Notice("replay-limit", f"The limit is {limits.QLOG_ACKS:,} ACKs.") if connection.past_limit else None,
    )


def _unfit(connection: Connection, mss_bytes: int) -> Notice | None:
    assert connection.zero
    if connection.holes and connection.holes[0][0] <= connection.zero.time and not connection.has_handshake:
        return Notice("no-handshake", f"The first data is already at byte {connection.holes[0][1]:,}.")
    return too_little_data(connection.sent_bytes, mss_bytes)


def _acks(notes: Notes) -> AckColumns:
    rtt = notes.acks["rtt"]
    rtt_us = np.where(rtt >= 0, np.maximum(np.rint(rtt * notes.connection.unit_us), 1), NO_SAMPLE).astype(np.int64)
    acked_bytes, in_flight = notes.whole("acked_bytes"), notes.whole("in_flight")
    return AckColumns(
        frame=notes.whole("place"),
        time_us=notes.time_us,
        rtt_us=rtt_us,
        srtt_input_us=rtt_us,
        acked_bytes=acked_bytes,
        **{name: notes.whole(name) for name in ("sent_bytes", "transmitted_bytes", "timed_bytes", "segments")},
        delivered_bytes=acked_bytes,
        outstanding=in_flight,
        in_flight=in_flight,
    )


def _newest(notes: Notes) -> NewestCopies:
    sent_us, restart_us = notes.us(notes.acks["newest_sent"]), notes.us(notes.acks["restart"])
    return NewestCopies(sent_us, notes.whole("acks_before"), restart_us, np.full(len(sent_us), -1))


def _sizes(notes: Notes, end: SlowStartEnd) -> tuple[int, int]:
    """Of a usual packet in slow start, and of its payload. Not the largest: path MTU discovery raises it on the way."""
    time, size, payload = triples(notes.connection.opening)
    count = max(1, int(notes.us(time).searchsorted(end.time_us, "right")))
    packet_bytes = commonest(size[:count])
    return packet_bytes, commonest(payload[:count][size[:count] == packet_bytes])


def _bulk_start_us(notes: Notes, mss_bytes: int, min_rtt_us: int) -> int:
    """The first send after the opening exchanges: small flights that end in a short packet and then wait."""
    time, _, payload = triples(notes.connection.opening)
    count = int(np.cumsum(payload).searchsorted(PREAMBLE_BYTES)) + 1
    time_us, payload = notes.us(time[:count]), payload[:count]
    flights = np.append(0, np.flatnonzero((payload[:-1] < mss_bytes / 2) & (np.diff(time_us) > min_rtt_us / 2)) + 1)
    flight_bytes = np.add.reduceat(payload, flights)
    least_bytes = min((INITIAL_WINDOW - 1) * mss_bytes, flight_bytes.max() / 2)
    return int(time_us[flights[first_true(flight_bytes >= least_bytes)]])


def _ack_delay_unit_us(connection: Connection) -> float:
    """Some stacks log the number on the wire, or a thousandth of it, in place of a time."""
    wire_us = 1 << connection.ack_delay_exponent
    if "picoquic" in connection.writer:
        return wire_us
    return 1000 * wire_us if connection.is_quiche or "neqo" in connection.writer else connection.unit_us


def _smoothed_us(notes: Notes, rtt_us: Array) -> Array:
    """After each ACK, by RFC 9002, 5.3. The handshake's samples count too."""
    connection, sampled = notes.connection, rtt_us > 0
    early_rtt, early_delay = np.array(connection.early_samples).reshape(-1, 2).T
    raw_us = np.append(early_rtt * connection.unit_us, rtt_us[sampled])
    delay_us = np.append(early_delay, notes.acks["ack_delay"][sampled]) * _ack_delay_unit_us(connection)
    adjusted_us = raw_us - np.clip(delay_us, 0, 1000 * connection.max_ack_delay_ms)
    samples_us = np.where(adjusted_us >= np.minimum.accumulate(raw_us), adjusted_us, raw_us).tolist()
    smoothed = samples_us[0]
    smoothed_us = np.array([smoothed := smoothed + (sample - smoothed) / 8 for sample in samples_us])
    latest: Array = smoothed_us[np.maximum(len(early_rtt) + np.cumsum(sampled) - 1, 0)]
    return latest.round().clip(1).astype(np.int64)


def _recovery(notes: Notes, acks: AckColumns, loss: Loss | None, lost: dict[int, Sent]) -> dict[str, Array]:
    """Fields of an Ack. A recovery lasts until a packet sent in it is acknowledged (RFC 9002, 7.3.2)."""
    if loss is None:
        return {}
    declared, newest = notes.connection.declared, np.maximum.accumulate(notes.acks["newest_sent"])
    numbers, sent = np.array(list(lost)), np.array([packet[0] for packet in lost.values()])
    if declared:
        known = np.isin(numbers, list(declared))
        numbers, sent = numbers[known], sent[known]
        next_ack = np.array([notes.acks_until(declared[number]) for number in numbers.tolist()])
    else:  # It is taken for lost on the ACK that passes over it, and not before the first loss.
        next_ack = np.maximum(newest.searchsorted(sent) + 1, acks.time_us.searchsorted(loss.time_us, "right"))
    count, began = len(newest), -np.inf
    recovering = np.zeros(count, bool)
    for at, time in zip(next_ack.tolist(), sent.tolist(), strict=True):
        if time > began and 0 < at <= count:
            began = notes.acks["time"][at - 1]
            recovering[at : newest.searchsorted(began, "right") + 1] = True
    starts_range = np.diff(numbers, prepend=-2) > 1
    return {
        "in_recovery": recovering,
        "lost_segments": np.cumsum(np.bincount(next_ack, minlength=count))[:count],
        "lost_ranges": np.cumsum(np.bincount(next_ack[starts_range], minlength=count))[:count],
    }


def _transfer(notes: Notes, loss: Loss | None, lost: dict[int, Sent]) -> Transfer:
    connection = notes.connection
    time, acked_bytes, sent_bytes = np.column_stack([triples(connection.progress), connection.last_progress])
    resent_us = notes.us(np.frombuffer(connection.resent_times, np.float64))
    since_loss_us = resent_us - loss.time_us if loss else resent_us[:0]
    dropped_us = notes.us([packet[0] for packet in lost.values()])
    dropped_us = dropped_us[dropped_us <= notes.time_us[-1]]
    return Transfer(
        thin_progress(notes.us(time), acked_bytes.astype(np.int64), sent_bytes.astype(np.int64)),
        notes.at_us(connection.opened),
        payload_bytes=connection.sent_bytes,
        resent_packets=len(resent_us),
        resent_segments=len(resent_us),  # A qlog lists each packet as the link carries it.
        resent_after_loss=int(np.count_nonzero((since_loss_us >= 0) & (since_loss_us <= AFTER_LOSS_US))),
        resent_us=resent_us[resent_us <= notes.time_us[-1]],
        drops=as_drops(dropped_us, np.ones_like(dropped_us)),
        early_rtt_us=min(
            filter(None, (round(rtt * connection.unit_us) for rtt, _ in connection.early_samples)), default=None
        ),
    )


def _sender(
    notes: Notes, acks: AckColumns, end: SlowStartEnd, before: Array, after: Array
) -> tuple[SenderExit, list[Notice]]:
    """Its own exit, and what else kept it from doubling. `before` and `after` are the window around each ACK."""
    slowed_us, notices = ending.conservative_from_us(notes, end), []
    if slowed_us is not None:
        detail = f"It began HyStart++'s conservative phase at {slowed_us / 1e6:.3g} s, so later exits are not exact."
        notices.append(Notice("slow-growth", detail))
    if (held := _limited_from(notes, end)) is not None:
        detail = f"Its log shows it application-limited from {acks.time_us[held] / 1e6:.3g} s."
        notices.append(Notice("sender-limited", detail))
    elif (held := _held_from(acks, end.acks, before, after)) is not None:
        notices.append(Notice("sender-limited", f"That began at {acks.time_us[held] / 1e6:.3g} s."))
    rules = ("hystart++",) if slowed_us is not None else ()
    if notes.connection.bbr_version == 1:  # Later versions are not modelled, and get no name.
        rules = (BBR,)
    if end.reason != "sender-exit":
        if not rules and notes.has_window and held is None and not notes.connection.bbr_version:
            rules = (NO_RULE,)
        return SenderExit(rules, paced=True, exact_until_us=slowed_us), notices
    window = int(max(before[end.acks - 1], after[end.acks - 1]))
    detail = f"Its log shows that at {end.time_us / 1e6:.3g} s, with a window of {window:,} packets."
    return SenderExit(rules, end.time_us, window, True, slowed_us), [*notices, Notice("sender-left-slow-start", detail)]


def _limited_from(notes: Notes, end: SlowStartEnd) -> int | None:
    """The first ACK of a round trip in which the state was application-limited, the window stood and data was left.

    The state alone shows nothing: in quic-go it comes and goes at full speed.
    """
    acks, (before, after) = notes.acks[: end.acks], notes.windows_bytes
    edges = notes.connection.limited
    for since, until in zip(edges[::2], [*edges[1::2], np.inf], strict=False):
        first, stop = acks["time"].searchsorted([since, until]).tolist()
        if (
            first == stop
            or acks["sent_bytes"][first] < PREAMBLE_BYTES
            or (after[first:stop] > before[first:stop]).any()
        ):
            continue
        if acks["newest_sent"][first:stop].max() > acks["time"][first]:
            return int(first)
    return None


def _held_from(acks: AckColumns, count: int, before: Array, after: Array) -> int | None:
    """The last ACK that raised a window in use, if several flights followed it in slow start."""
    growing = np.flatnonzero(((after > before) & (2 * acks.in_flight >= before))[:count])
    last = int(growing.max(initial=0))
    return last if acks.segments[last:count].sum() > HELD_FLIGHTS * acks.in_flight[last:count].max() else None


def _coarse_clock(notes: Notes, min_rtt_us: int) -> list[Notice]:
    if (notes.time_us % 1000).any() or (notes.us(notes.acks["newest_sent"]) % 1000).any():
        return []
    return [Notice("coarse-clock", f"It has whole milliseconds, and the least RTT is {min_rtt_us / 1e3:.3g} ms.")]
