"""Follows one end of one connection through its events, in bounded memory. Times stay in the log's own unit.

This is the only code that runs for each packet, so it notes facts and leaves their meaning to `observe.py`.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.reading.qlog import schema
from searchtrace.reading.qlog.schema import meaning_of

INITIAL, HANDSHAKE, APPLICATION = range(3)  # The packet number spaces
SPACES = {"initial": INITIAL, "handshake": HANDSHAKE, **dict.fromkeys(("0rtt", "1rtt", "unknown", ""), APPLICATION)}
NOT_ELICITING = {*schema.ACK_FRAMES, "padding", "connection_close", "application_close"}
MOVED = {"migration_started", "migration_complete"}  # The other states of a migration only probe.
NO_HEADER = schema.Header()
OPENING_PACKETS = 50_000  # Enough to tell the usual packet size
PROGRESS_STEP = 1.002  # Finer than the steps that a Transfer keeps
MOST_BYTES = 1 << 48  # Sums stay exact in floating point.
MOST_SPAN = 1e12  # From a connection's first event: eleven days in microseconds, and far from any overflow

# One ACK frame that acknowledged something new. `rtt` is negative if it gave no sample.
ACK_NOTE = np.dtype(
    [
        (name, "f8")
        for name in (
            *("place", "step", "time", "rtt", "ack_delay", "acked_bytes", "sent_bytes", "transmitted_bytes"),
            *("timed_bytes", "segments", "packet_bytes", "in_flight", "newest_sent", "acks_before", "restart"),
        )
    ]
)
_pack_ack = struct.Struct(f"{ACK_NOTE.itemsize // 8}d").pack
_pack_three = struct.Struct("3d").pack
_lower = lru_cache(maxsize=256)(lambda name: str(name).lower())


class Stream:
    """It knows which bytes of one QUIC stream have been sent and acknowledged."""

    __slots__ = ("_edges", "sent_until")

    def __init__(self) -> None:
        self.sent_until = 0
        self._edges = [0, 0]  # Start, end, start, end ... of what is acknowledged

    def acknowledge(self, start: int, end: int) -> int:
        """Return how many of these bytes are new. Data that was sent twice counts once."""
        edges = self._edges
        if start == edges[-1]:
            edges[-1] = end
            return end - start
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        # An odd place lies within a range, so that end of the new range adds no edge.
        known, added = edges[first:last], []
        if first % 2:
            known.insert(0, start)
        else:
            added.append(start)
        if last % 2:
            known.append(end)
        else:
            added.append(end)
        edges[first:last] = added
        return end - start - (sum(known[1::2]) - sum(known[::2]))


Piece = tuple[Stream, int, int]  # A STREAM frame: its stream, start and end
# Send time, size, ack-eliciting, its pieces, `sent_bytes` after it (0 with no new data), ack-eliciting packets until
# it, ACKs before it, and the last send with nothing in flight. A NamedTuple takes three times as long to make.
Sent = tuple[float, int, bool, tuple[Piece, ...], int, int, int, float]


class BadEventError(Exception):
    """An event is valid JSON, and cannot be true."""


class Moment(NamedTuple):
    place: int  # Of the event in its trace, from 1
    step: int  # Packet events so far. What one ACK causes is all logged within one step.
    time: float


class Space:
    """The packets of one number space that no ACK has covered, in order of their numbers."""

    def __init__(self) -> None:
        self.numbers: list[int] = []
        self.packets: list[Sent] = []
        self.largest_acked = -1


class Connection:
    def __init__(self, time: float) -> None:
        self.now = self.opened = time
        self.latest = time + MOST_SPAN
        self.place = self.step = 0
        self.unit_us, self.writer = 1000, ""  # From the header, which may come last
        self.zero: Moment | None = None
        self.started = schema.Started()
        self.max_ack_delay_ms, self.ack_delay_exponent = 25.0, 3
        self.has_frames = self.has_handshake = self.is_quiche = self.past_limit = False
        self.spaces = Space(), Space(), Space()
        self._streams: dict[Any, Stream] = defaultdict(Stream)
        self.sent_bytes = self.transmitted_bytes = self.acked_bytes = self.received_bytes = 0
        self._eliciting = self._eliciting_passed = self._ack_count = self._ce = self._opening_count = 0
        self._restart, self._window, self._threshold, self._next_progress = time, 0.0, 0.0, 1.0
        self._declared_until = -1

        self.acks = bytearray()  # Of ACK_NOTE
        self.windows = bytearray()  # Step, time and bytes, for each change
        self.opening = bytearray()  # Time, size and payload of the first packets with STREAM data
        self.progress = bytearray()  # Time, bytes acknowledged and bytes sent
        self.last_progress = time, 0, 0
        self.early_samples: list[tuple[float, float]] = []  # RTT and ACK delay, before time zero
        self.resends: list[tuple[Moment, Piece]] = []  # The first of them
        self.resent_times = bytearray()
        self.holes: list[tuple[float, int]] = []  # When data that the log never showed was passed over, and how much
        self.loss_events: list[Moment] = []  # The first of them, of any packet
        self.declared: dict[int, Moment] = {}  # Packets with STREAM data that were given up, and not acknowledged since
        self.needless: list[tuple[Moment, Sent]] = []  # Those that were acknowledged after all
        self._counted = 0  # Where the stack only counts its losses
        self.mark: Moment | None = None
        self.fall: Moment | None = None
        self.exit: Moment | None = None
        self.conservative: Moment | None = None
        self.bbr_version = 0
        self.limited: list[float] = []  # When the state became application-limited, when it ended, and so on
        self.migration: Moment | None = None  # As logged
        self.challenges: list[float] = []  # When a PATH_CHALLENGE went either way
        self.first_window = self.fell_from = self.fell_to = 0.0
        self._peer = self._first_peer = ""
        self._in_datagrams = 0  # Of transmitted_bytes

    def moment(self) -> Moment:
        return Moment(self.place, self.step, self.now)

    def on_sent(self, packet: schema.Packet) -> None:
        self.step += 1
        header = packet.header or NO_HEADER
        kind = _lower(header.packet_type or packet.packet_type or packet.type)
        if (index := SPACES.get(kind)) is None or packet.frames is None:
            return
        number = header.packet_number
        if number is None and (number := packet.packet_number) is None:
            raise BadEventError("the packet has no number")
        pieces: tuple[Piece, ...] = ()
        eliciting, sent_before, transmitted_before = False, self.sent_bytes, self.transmitted_bytes
        for frame in packet.frames:
            name = _lower(frame.frame_type)
            if name == "stream":
                pieces += (self._send(frame),)
                eliciting = True
            elif name not in NOT_ELICITING and frame.acked_ranges is None:
                eliciting = True
                if name == "path_challenge":
                    self._note_challenge()
        payload = self.transmitted_bytes - transmitted_before
        size = (packet.raw and packet.raw.length) or header.packet_size or header.length or payload
        if pieces:
            if self._opening_count < OPENING_PACKETS:
                self._note_opening(packet, kind, size, payload)
            if payload > self.sent_bytes - sent_before:
                self.resent_times += struct.pack("d", self.now)
        elif packet.frames:
            self.has_frames = True
        if index != APPLICATION:
            self.has_handshake = True
        elif eliciting:
            if self._eliciting == self._eliciting_passed:
                self._restart = self.now
            self._eliciting += 1
        timed = self.sent_bytes if self.sent_bytes > sent_before else 0
        sent = self.now, size, eliciting, pieces, timed, self._eliciting, self._ack_count, self._restart
        space = self.spaces[index]
        numbers = space.numbers
        if number > (numbers[-1] if numbers else space.largest_acked):
            numbers.append(number)
            space.packets.append(sent)
        else:
            self._out_of_order(space, number, sent, index)
        if len(numbers) > limits.QLOG_UNACKED_PACKETS:  # The oldest stay: the first loss is among them.
            middle = slice(len(numbers) // 4, len(numbers) // 2)
            for forgotten in numbers[middle] if index == APPLICATION else ():
                self.declared.pop(forgotten, None)
            del numbers[middle], space.packets[middle]

    def _send(self, frame: schema.Frame) -> Piece:
        start, length = frame.offset, frame.length
        if length is None:
            length = _raw_length(frame.raw)
        stream = self._streams[str(frame.id) if frame.stream_id is None else frame.stream_id]
        piece, highest = (stream, start, start + length), stream.sent_until
        self.transmitted_bytes += length
        if start == highest:
            stream.sent_until += length
            self.sent_bytes += length
            return piece
        stream.sent_until = max(highest, start + length)
        self.sent_bytes += stream.sent_until - highest
        if self.sent_bytes > MOST_BYTES:
            raise BadEventError(f"the offset {start} is beyond any transfer")
        if start > highest and len(self.holes) < OPENING_PACKETS:
            self.holes.append((self.now, start - highest))
        elif start < highest and len(self.resends) < OPENING_PACKETS:
            self.resends.append((self.moment(), piece))
        return piece

    def _note_opening(self, packet: schema.Packet, kind: str, size: int, payload: int) -> None:
        self.has_frames = True
        self.is_quiche |= packet.send_at_time is not None
        if self.zero is None and kind != "0rtt":
            self.zero = self.moment()
        if self.zero and payload:
            self.opening += _pack_three(self.now, size, payload)
            self._opening_count += 1

    def _out_of_order(self, space: Space, number: int, sent: Sent, index: int) -> None:
        at = bisect_left(space.numbers, number)
        if space.numbers[at : at + 1] != [number] and number > space.largest_acked:
            space.numbers.insert(at, number)
            space.packets.insert(at, sent)
        elif index == APPLICATION and sent[3]:
            raise BadEventError(f"packet number {number} is used again, as if two connections or paths were mixed")

    def on_received(self, packet: schema.Packet) -> None:
        self.step += 1
        index = SPACES.get(_lower((packet.header or NO_HEADER).packet_type or packet.packet_type or packet.type))
        if index is None:
            return
        for frame in packet.frames or ():
            self.has_frames = True
            if frame.acked_ranges:
                self._on_ack(frame, frame.acked_ranges, index)
            elif (name := _lower(frame.frame_type)) == "stream":
                self.received_bytes += _raw_length(frame.raw) if frame.length is None else frame.length
            elif name == "path_challenge":
                self._note_challenge()

    def _note_challenge(self) -> None:
        if self.zero and len(self.challenges) < OPENING_PACKETS:
            self.challenges.append(self.now)

    def _on_ack(self, frame: schema.Frame, ranges: list[list[int]], index: int) -> None:
        space = self.spaces[index]
        numbers, packets = space.numbers, space.packets
        largest = newest_number = -1
        newest, segments, packet_bytes, new_bytes = None, 0, 0, 0
        for span in ranges:
            low, high = span[0], span[-1]
            if high > largest:
                largest = high
            if low > high:
                raise BadEventError(f"the ACK range {span} runs backwards")
            first = bisect_left(numbers, low)
            if first == len(numbers) or numbers[first] > high:
                continue
            stop = bisect_right(numbers, high, first)
            if numbers[stop - 1] > newest_number:
                newest_number, newest = numbers[stop - 1], packets[stop - 1]
            for sent in packets[first:stop]:
                if sent[2]:
                    segments += 1
                    packet_bytes += sent[1]
                    for stream, start, end in sent[3]:
                        new_bytes += stream.acknowledge(start, end)
            if numbers[first] <= self._declared_until and index == APPLICATION:
                self.needless += [
                    (self.declared.pop(numbers[at]), packets[at])
                    for at in range(first, stop)
                    if numbers[at] in self.declared
                ]
            del numbers[first:stop], packets[first:stop]
        if index == APPLICATION and (marks := frame.ce or frame.ecn_ce or 0) > self._ce:
            self._ce, self.mark = marks, self.mark or self.moment()
        if newest is None:
            return
        if newest_number > space.largest_acked:
            space.largest_acked = newest_number
        rtt = self.now - newest[0] if segments and newest_number == largest else -1.0
        ack_delay = frame.ack_delay or 0.0
        if index != APPLICATION or self.zero is None or newest[0] < self.zero.time:
            if rtt >= 0 and len(self.early_samples) < OPENING_PACKETS:
                self.early_samples.append((rtt, ack_delay if index == APPLICATION else 0.0))
            rtt = -1.0
        if index != APPLICATION:
            return
        in_flight = self._eliciting - self._eliciting_passed
        if newest[5] > self._eliciting_passed:
            self._eliciting_passed = newest[5]
        if new_bytes:
            self.acked_bytes += new_bytes
            self.last_progress = self.now, self.acked_bytes, self.sent_bytes
            if self.acked_bytes >= self._next_progress:
                self.progress += _pack_three(*self.last_progress)
                self._next_progress = self.acked_bytes * PROGRESS_STEP
        if self.zero is None or not segments:
            return
        if self._ack_count == limits.QLOG_ACKS:
            self.past_limit = True
            return
        self._ack_count += 1
        self.acks += _pack_ack(
            *(self.place, self.step, self.now, rtt, ack_delay, self.acked_bytes, self.sent_bytes),
            *(self.transmitted_bytes, newest[4], segments, packet_bytes, in_flight, newest[0], newest[6], newest[7]),
        )

    def on_lost(self, packet: schema.Packet) -> None:
        moment, header = self.moment(), packet.header or NO_HEADER
        if len(self.loss_events) < OPENING_PACKETS:
            self.loss_events.append(moment)
        if SPACES.get(_lower(header.packet_type or packet.packet_type or packet.type)) != APPLICATION:
            return
        low = high = packet.packet_number if header.packet_number is None else header.packet_number
        if low is None or high is None:
            if packet.largest_lost_packet_num is None:
                return
            low, high = self._declared_until + 1, packet.largest_lost_packet_num
        space = self.spaces[APPLICATION]
        for at in range(bisect_left(space.numbers, low), bisect_right(space.numbers, high)):
            if space.packets[at][3]:
                self.declared.setdefault(space.numbers[at], moment)
            self._declared_until = max(self._declared_until, space.numbers[at])

    def on_metrics(self, metrics: schema.Metrics) -> None:
        window = metrics.congestion_window or metrics.cwnd or metrics.current_cwnd
        if window and window != self._window:
            if self.zero is None or not self.first_window:
                self.first_window = window
            # During the handshake a stack may also fit its first window to a smaller packet size.
            if window < self._window and self.fall is None and (self.zero or self.loss_events):
                self.fall, self.fell_from, self.fell_to = self.moment(), self._window, window
            elif self.challenges and self._window == self.fell_to <= self.first_window < self.fell_from <= window:
                # It is back at once, so that was the window of a path that was only probed.
                self.fall, self.fell_to = None, 0.0
                if not self.past_limit:
                    del self.windows[-len(_pack_three(0, 0, 0)) :]
            self._window = window
            if not self.past_limit:
                self.windows += _pack_three(self.step, self.now, window)
        if self.exit is None:
            self._threshold = metrics.ssthresh or self._threshold
            if 0 < self._threshold <= self._window:
                self.exit = self.moment()
        if metrics.state:
            self._enter(metrics.state)
        if metrics.cf_lost_packets and metrics.cf_lost_packets.total > self._counted:
            self._counted = metrics.cf_lost_packets.total
            if len(self.loss_events) < OPENING_PACKETS:
                self.loss_events.append(self.moment())

    def on_state(self, state: schema.State) -> None:
        name = _lower(state.new)  # picoquic logs a bare number, at its first change of state.
        self._enter("congestion_avoidance" if name.isdigit() else name)

    def _enter(self, state: str) -> None:
        phase, bbr_version = meaning_of(state)
        if bbr_version > self.bbr_version:
            self.bbr_version = bbr_version
        if self.exit or phase == "unknown":
            return
        if (phase == "limited") != len(self.limited) % 2 and len(self.limited) < OPENING_PACKETS:
            self.limited.append(self.now)
        if phase == "left":
            self.exit = self.moment()
        elif phase == "conservative":
            self.conservative = self.conservative or self.moment()

    def on_migration(self, state: schema.State) -> None:
        if self.zero and (state.new is None or _lower(state.new) in MOVED):  # mvfst's event has no state.
            self.migration = self.migration or self.moment()

    def on_datagram_received(self, datagram: schema.Datagram) -> None:
        if datagram.addr_from:
            self._note_peer(datagram.addr_from)

    def on_datagram_sent(self, datagram: schema.Datagram) -> None:
        """Stream data for another host is a move. A probe has none."""
        if datagram.addr_to:
            self._note_peer(datagram.addr_to)
        if self._peer != self._first_peer and self.transmitted_bytes > self._in_datagrams:
            self.migration = self.migration or self.moment()
        self._in_datagrams = self.transmitted_bytes

    def _note_peer(self, end: schema.End) -> None:
        self._peer = next((str(address.ip) for address in end.addresses()), self._peer)
        if self.zero is None or not self._first_peer:
            self._first_peer = self._peer

    def on_parameters(self, parameters: schema.Parameters) -> None:
        if parameters.is_remote:
            if parameters.max_ack_delay is not None:
                self.max_ack_delay_ms = parameters.max_ack_delay
            if parameters.ack_delay_exponent is not None:
                self.ack_delay_exponent = parameters.ack_delay_exponent

    def on_started(self, started: schema.Started) -> None:
        self.started = started


def _raw_length(raw: schema.Lengths | None) -> int:
    if raw is None:
        return 0
    return (raw.length or 0) if raw.payload_length is None else raw.payload_length
