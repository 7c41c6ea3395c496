"""A flow's sends and ACKs in the sender's own terms: bytes from the first data byte, and time from time zero."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array, Arrays
from searchtrace.model.vectors import Flags, Ints, count_until, int_array, ints, room, take, unset
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import ACK, FIN, RST, SYN
from searchtrace.reading.capture.wire import Wire, ahead
from searchtrace.reading.tcp.handshake import Handshake, sack_option_bytes
from searchtrace.sender.exchanges import Closing


class Blocks(NamedTuple):
    """These are SACK blocks in the sender's own terms, in the order of their ACKs."""

    ack: Array
    left: Array
    right: Array
    duplicate: Array  # D-SACK


NO_BLOCKS = Blocks(*(np.zeros(0, kind) for kind in (np.int64, np.int64, np.int64, bool)))


def read_blocks(packets: FlowPackets, places: Array, acked: Array) -> Blocks:
    """Read the SACK blocks of the ACKs at these places, which acknowledge so many bytes."""
    counts = packets["sack_blocks"][places].astype(np.int64)
    ack = np.repeat(np.arange(len(counts)), counts)
    slot, place = np.arange(len(ack)) - (counts.cumsum() - counts)[ack], places[ack]
    edges = (packets["sack"].reshape(-1, 2).take(4 * place + slot, 0) - packets["ack"][place, None]).view(np.int32)
    left, right = (acked[ack] + edges[:, side] for side in (0, 1))
    # RFC 2883: a first block that lies below the ACK, or inside the second block, reports a duplicate.
    in_next = (counts[ack] > 1) & (left >= np.roll(left, -1)) & (right <= np.roll(right, -1))
    duplicate = (slot == 0) & ((left < acked[ack]) | in_next)
    sound = left < right
    return Blocks(ack[sound], left[sound], right[sound], duplicate[sound])


class Sends:
    """These are the data packets, without keep-alives and zero-window probes."""

    def __init__(self, most: i64) -> None:
        self.position = room(most)  # Among all the packets of this part of the flow
        self.start, self.end, self.highest_before = room(most), room(most), room(most)
        self.frame, self.time_us, self.tsval = vec[i64](), vec[i64](), vec[i64]()
        self.resent = vec[bool](capacity=most)
        self.ends_short = vec[bool]()  # Its last segment is not full.
        self.refit = vec[bool]()  # Resent only because the first copy was too large for the path
        self.fitted_mss_bytes = vec[i64]()  # The MSS as each was sent; empty if it never fell
        self.resends: i64 = 0
        self.holes: i64 = 0  # Sends that begin past all that was sent before

    def add(self, position: i64, start: i64, end: i64, highest_before: i64) -> None:
        self.position, self.highest_before = (
            append(self.position, position),
            append(self.highest_before, highest_before),
        )
        self.start, self.end = append(self.start, start), append(self.end, end)
        self.resent = append(self.resent, start < highest_before)
        if start < highest_before:
            self.resends += 1
        elif start > highest_before:
            self.holes += 1

    def head(self, count: i64) -> "Sends":
        some = Sends(count)
        for i in range(count):
            some.add(self.position[i], self.start[i], self.end[i], self.highest_before[i])
        some.frame, some.time_us, some.tsval = self.frame[:count], self.time_us[:count], self.tsval[:count]
        some.ends_short, some.refit = self.ends_short[:count], self.refit[:count]
        some.fitted_mss_bytes = self.fitted_mss_bytes[:count]
        return some


class Acks:
    """These are the incoming segments whose ACK number lies from snd_una to snd_nxt."""

    def __init__(self, most: i64) -> None:
        self.position, self.acked, self.acked_before = room(most), room(most), room(most)
        self.sends_before = room(most)  # How many data packets went out before this ACK
        self.sent = room(most)  # snd_nxt
        self.frame, self.time_us, self.flags = vec[i64](), vec[i64](), vec[i64]()
        self.window = vec[i64]()  # Not scaled
        self.tsecr = vec[i64]()  # 0 without the option

    def add(self, position: i64, acked: i64, acked_before: i64, sends_before: i64, sent: i64) -> None:
        self.position, self.sends_before = append(self.position, position), append(self.sends_before, sends_before)
        self.acked, self.acked_before = append(self.acked, acked), append(self.acked_before, acked_before)
        self.sent = append(self.sent, sent)

    def head(self, count: i64) -> "Acks":
        some = Acks(count)
        for i in range(count):
            some.add(self.position[i], self.acked[i], self.acked_before[i], self.sends_before[i], self.sent[i])
        some.frame, some.time_us, some.flags = self.frame[:count], self.time_us[:count], self.flags[:count]
        some.window, some.tsecr = self.window[:count], self.tsecr[:count]
        return some

    def advances(self, i: i64) -> bool:
        return self.acked[i] > self.acked_before[i]

    def releases(self, i: i64) -> bool:
        """Say whether data went out between this ACK and the next."""
        return i + 1 < len(self.sends_before) and self.sends_before[i + 1] > self.sends_before[i]


class SendsAndAcks:
    def __init__(self, sends: Sends, acks: Acks, blocks: Blocks) -> None:
        self.sends, self.acks, self.blocks = sends, acks, blocks
        self.is_empty = not len(sends.end) or not len(acks.acked)

    def arrays(self) -> tuple[Arrays, Arrays, Blocks]:
        """Return the tables for NumPy, which does the work that few flows need."""
        return Arrays(self.sends), Arrays(self.acks), self.blocks

    def resent_us(self) -> Array:
        sends = self.sends
        return int_array(vec[i64]([sends.time_us[i] for i in range(len(sends.resent)) if sends.resent[i]]))

    def until(self, time_us: int) -> "SendsAndAcks":
        acks = self.acks.head(count_until(self.acks.time_us, time_us))
        count = count_until(self.sends.time_us, time_us)
        if len(acks.acked):  # The clock may have stepped back a little.
            count = max(count, acks.sends_before[-1])
        kept = bisect_left(self.blocks.ack, len(acks.acked))
        blocks = Blocks(*[column[:kept] for column in self.blocks])
        return SendsAndAcks(self.sends.head(count), acks, blocks)


class Sequencer:
    """It turns successive runs of one flow's packets into sends and ACKs, carrying the sequence state over."""

    def __init__(self, shake: Handshake, zero_ns: i64) -> None:
        self.shake, self.zero_ns = shake, zero_ns
        self.highest: i64 = 0
        self.acked: i64 = 0
        self.window: i64 = 1
        self.closing = Closing()

    def follow(self, wire: Wire) -> SendsAndAcks:
        starts, top = self._starts(wire)
        sends, acks = Sends(len(starts)), Acks(wire.count - len(starts))
        number, origin = self.acked, self.shake.origin
        data_packets: i64 = 0
        syns: i64 = 0
        for i in range(wire.count):
            flags = wire.flags[i]
            if flags & (FIN | RST):
                self._note_closing(wire, i, top)
            if self._has_data(wire, i):
                start, end = starts[data_packets], starts[data_packets] + wire.payload[i]
                data_packets, syns = data_packets + 1, syns + (1 if flags & SYN else 0)
                is_probe = end - start == 1 and (self.window == 0 or end <= self.acked)
                if start >= 0 and not is_probe and not (flags & SYN and syns > 1):
                    sends.add(i, start, end, self.highest)
                    self.highest = max(self.highest, end)
            elif not wire.ours[i] and flags & (ACK | RST) == ACK:
                number += ahead(wire.ack[i], origin + number)
                acked = min(number, top)
                if number <= top + 1 and acked >= self.acked:  # A FIN takes one number.
                    acks.add(i, acked, self.acked, len(sends.position), max(self.highest, acked))
                    self.acked, self.window = acked, wire.window[i]

        frames, sack_blocks = ints(wire.packets["frame"]), ints(wire.packets["sack_blocks"])
        sends.frame, sends.time_us = take(frames, sends.position), self._times_us(wire, sends.position)
        sends.tsval, sends.ends_short = take(wire.tsval, sends.position), self._ends_short(wire, sends, sack_blocks)
        sends.refit = unset(len(sends.position))
        acks.frame, acks.time_us = take(frames, acks.position), self._times_us(wire, acks.position)
        acks.window, acks.flags = take(wire.window, acks.position), take(wire.flags, acks.position)
        acks.tsecr = take(wire.tsecr, acks.position)
        if not any(sack_blocks[at] > 0 for at in acks.position):
            return SendsAndAcks(sends, acks, NO_BLOCKS)
        return SendsAndAcks(sends, acks, read_blocks(wire.packets, int_array(acks.position), int_array(acks.acked)))

    def _note_closing(self, wire: Wire, i: i64, top: i64) -> None:
        closing, time_us = self.closing, (wire.time_ns[i] - self.zero_ns) // 1000
        if wire.ours[i]:
            closing.sender_us = min(closing.sender_us, time_us)
        elif not wire.flags[i] & RST:
            closing.fin_us = min(closing.fin_us, time_us)
        elif time_us < closing.reset_us:
            closing.reset_us = time_us
            acked = self.acked + ahead(wire.ack[i], self.shake.origin + self.acked)
            if wire.flags[i] & ACK and acked <= top + 1:
                closing.reset_acked = acked

    def _has_data(self, wire: Wire, i: i64) -> bool:
        if not wire.ours[i] or wire.payload[i] <= 0 or wire.flags[i] & RST:
            return False
        # Fast Open: refused data is sent again, and that is no loss.
        return not (wire.flags[i] & (SYN | ACK) == SYN and self.shake.syn_data_refused)

    def _starts(self, wire: Wire) -> tuple[Ints, i64]:
        """Return the start of each packet with data, and the highest end. No ACK beyond that is believed."""
        starts, number, top = room(wire.count), self.highest, self.highest
        for i in range(wire.count):
            if self._has_data(wire, i):
                number += ahead(wire.seq[i], self.shake.origin + number)
                starts = append(starts, number + 1 if wire.flags[i] & SYN else number)
                top = max(top, starts[-1] + wire.payload[i])
        return starts, top

    def _times_us(self, wire: Wire, places: Ints) -> Ints:
        return vec[i64]([(wire.time_ns[at] - self.zero_ns) // 1000 for at in places])

    def _ends_short(self, wire: Wire, sends: Sends, sack_blocks: Ints) -> Flags:
        """SACK blocks for the other direction's data leave a full segment less room."""
        short, mss_bytes = unset(len(sends.position)), self.shake.mss_bytes
        for i in range(len(short)):
            size, at = sends.end[i] - sends.start[i], sends.position[i]
            if size != mss_bytes and size % mss_bytes:
                taken = (
                    sack_option_bytes(sack_blocks[at], int(wire.packets["option_bytes"][at])) if sack_blocks[at] else 0
                )
                short[i] = size % max(mss_bytes - taken, 1) != 0
        return short
