"""A flow's packets in the sender's own terms: bytes from the first data byte, time from time zero."""

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.vectors import Flags, Ints, int_array, ints, room, take, unset
from searchtrace.reading.capture.headers import ACK, RST, SYN
from searchtrace.reading.capture.wire import Wire, ahead
from searchtrace.reading.tcp.handshake import Handshake, sack_option_bytes
from searchtrace.reading.tcp.sack import NO_BLOCKS, read_blocks
from searchtrace.reading.tcp.traffic import Acks, Sends, SendsAndAcks


class Sequencer:
    """Turns successive runs of one flow's packets into sends and ACKs, carrying the sequence state over."""

    def __init__(self, shake: Handshake, zero_ns: i64) -> None:
        self.shake, self.zero_ns = shake, zero_ns
        self.highest: i64 = 0
        self.acked: i64 = 0
        self.window: i64 = 1

    def follow(self, wire: Wire) -> SendsAndAcks:
        starts, top = self._starts(wire)
        sends, acks = Sends(len(starts)), Acks(wire.count - len(starts))
        number, origin = self.acked, self.shake.origin
        data_packets: i64 = 0
        syns: i64 = 0
        for i in range(wire.count):
            flags = wire.flags[i]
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

    def _has_data(self, wire: Wire, i: i64) -> bool:
        if not wire.ours[i] or wire.payload[i] <= 0 or wire.flags[i] & RST:
            return False
        # Fast Open: refused data is sent again, and that is no loss.
        return not (wire.flags[i] & (SYN | ACK) == SYN and self.shake.syn_data_refused)

    def _starts(self, wire: Wire) -> tuple[Ints, i64]:
        """Of each packet with data, and the highest end. No ACK beyond that is believed."""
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
