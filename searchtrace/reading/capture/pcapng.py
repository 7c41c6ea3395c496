"""The pcapng format (draft-ietf-opsawg-pcapng)."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, first_true
from searchtrace.model.errors import InputError
from searchtrace.reading.capture.chains import SECTION, is_possible, whole_blocks
from searchtrace.reading.capture.frames import DamageError, FrameBatch, gather

MAGIC = b"\x0a\x0d\x0d\x0a"
INTERFACE, OLD_PACKET, SIMPLE_PACKET, STATISTICS, PACKET = 1, 2, 3, 5, 6
BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
PACKET_FIELDS = ("kind", "size", "interface", "time_high", "time_low", "kept", "length")
PACKET_HEADER_BYTES = 28
LATEST_S = 1 << 33  # The year 2242; nanoseconds still fit in 63 bits


class Interface(NamedTuple):
    link_type: int
    ticks_per_s: int
    offset_s: int
    described_at: int  # Offset in the current chunk, or -1 for an earlier one


def options_in(view: memoryview, at: int, end: int, order: str) -> Iterator[tuple[int, bytes]]:
    """Yield the code and the value of each option between these offsets."""
    while at + 4 <= end:
        code, length = struct.unpack_from(order + "HH", view, at)
        if code == 0 or at + 4 + length > end:
            return
        yield code, bytes(view[at + 4 : at + 4 + length])
        at += 4 + length + -length % 4


class Pcapng:
    def __init__(self) -> None:
        self.order = "<"
        self.interfaces: tuple[Interface, ...] = ()
        self._dropped_between_packets = 0
        self._dropped_in_all = 0

    @property
    def dropped_packets(self) -> int:
        return max(self._dropped_between_packets, self._dropped_in_all)

    def parse(self, data: Array, size: int) -> tuple[FrameBatch, int]:
        """Stops before a new section, which may change the byte order and the interfaces."""
        view = data.data
        self.interfaces = tuple(interface._replace(described_at=-1) for interface in self.interfaces)
        if size >= 12 and view[:4] == MAGIC:
            if bytes(view[8:12]) not in BYTE_ORDERS:
                raise DamageError("a section header has no byte-order mark")
            self.order, self.interfaces = BYTE_ORDERS[bytes(view[8:12])], ()
        at, used = whole_blocks(data[:size].tobytes(), self.order == ">")
        blocks = gather(data, at, np.dtype([(name, self.order + "u4") for name in PACKET_FIELDS]))
        is_packet = (blocks["kind"] == PACKET) | (blocks["kind"] == OLD_PACKET)
        try:
            self._check(data, at, blocks["size"], used, size)
            for index in np.flatnonzero(~is_packet & (blocks["kind"] <= STATISTICS)):
                self._describe(view, int(at[index]))
            return self._frames(data, at[is_packet], blocks.compress(is_packet)), used
        except DamageError as damage:
            damage.frames = int(np.count_nonzero(is_packet & (at < damage.at)))
            raise

    def _check(self, data: Array, at: Array, lengths: Array, used: int, size: int) -> None:
        bad = first_true(gather(data, at + lengths - 4, self.order + "u4") != lengths)
        if bad is not None:
            raise DamageError("a block's two lengths differ", int(at[bad]))
        kind, length = struct.unpack_from(self.order + "II", data.data, used)
        if size - used >= 12 and not (kind == SECTION and used) and not is_possible(length, limits.RECORD_BYTES):
            rule = f"a multiple of 4, from 12 to the limit of {limits.RECORD_BYTES >> 20} MiB"
            raise DamageError(f"a block claims {length:,} bytes, which must be {rule}", used)

    def check_tail(self, tail: bytes) -> None:
        if len(tail) < 12:
            return
        kind, length = struct.unpack_from(self.order + "II", tail)
        # A block that closes itself, with a length that fits, before its stated end was not cut short.
        words = np.frombuffer(tail, self.order + "u4", len(tail) // 4)
        closes = words[2:-1] == np.arange(12, 4 * len(words), 4)[: len(words) - 3]
        if (closes & np.isin(words[3:], (PACKET, INTERFACE, STATISTICS, SECTION))).any():
            raise DamageError(f"a block of type {kind} claims {length:,} bytes but ends sooner")

    def _describe(self, view: memoryview, at: int) -> None:
        kind, length, link_type = struct.unpack_from(self.order + "IIH", view, at)
        if kind == SIMPLE_PACKET:
            raise InputError("its packets have no times (Simple Packet Blocks). Capture with tcpdump -w.")
        if kind == STATISTICS:
            options = dict(options_in(view, at + 20, at + length - 4, self.order))
            counts = [options[code] for code in (5, 7) if len(options.get(code, b"")) == 8]
            dropped = sum(struct.unpack(self.order + "Q", count)[0] for count in counts)
            self._dropped_in_all = max(self._dropped_in_all, dropped)
        elif kind == INTERFACE:
            if len(self.interfaces) >= limits.INTERFACES:
                raise InputError(
                    f"it is past the limit of {limits.INTERFACES:,} interfaces in a section. "
                    "Convert it with 'editcap -F pcap'."
                )
            options = dict(options_in(view, at + 16, at + length - 4, self.order))
            unit, offset = options.get(9) or b"\x06", options.get(14, bytes(8))
            ticks_per_s = 2 ** (unit[0] & 0x7F) if unit[0] & 0x80 else 10 ** unit[0]
            offset_s = struct.unpack(self.order + "q", offset)[0] if len(offset) == 8 else LATEST_S
            if length < 20 or ticks_per_s >= 1 << 63 or abs(offset_s) >= LATEST_S:
                raise DamageError("an interface has an impossible length, time unit or time offset", at)
            self.interfaces += (Interface(link_type, ticks_per_s, offset_s, at),)

    def _frames(self, data: Array, at: Array, blocks: Array) -> FrameBatch:
        interface = blocks["interface"].astype(np.int64)
        old = np.flatnonzero(blocks["kind"] == OLD_PACKET)
        interface[old] = gather(data, at[old] + 8, self.order + "u2")
        old_drops = gather(data, at[old] + 10, self.order + "u2")
        self._dropped_between_packets += int(old_drops[old_drops != 0xFFFF].sum())

        known = np.array([*self.interfaces, (0, 1, 0, len(data))], np.int64)
        link_type, per_s, offset_s, described_at = (c.take(interface, mode="clip") for c in known.T)
        start = at + PACKET_HEADER_BYTES
        end, block_end = start + blocks["kept"], at + blocks["size"] - 4
        ticks = blocks["time_high"].astype(np.uint64) << np.uint64(32) | blocks["time_low"]
        whole_s, rest = np.divmod(ticks, per_s.view(np.uint64))
        seconds = np.minimum(whole_s, 2 * LATEST_S).view(np.int64) + offset_s
        for wrong, what in (
            (described_at > at, "a packet names an interface that was not described"),
            (end > block_end, "a packet is longer than its block"),
            ((seconds < 0) | (seconds >= LATEST_S), "a packet has an impossible time"),
        ):
            if (bad := first_true(wrong)) is not None:
                raise DamageError(what, int(at[bad]))
        time_ns = seconds * 10**9 + np.rint(rest * (1e9 / per_s)).astype(np.int64)
        outgoing = self._packet_options(data, (end + 3) & ~3, block_end)
        return FrameBatch(data, start, end, blocks["length"], time_ns, link_type, interface, outgoing)

    def _packet_options(self, data: Array, at: Array, end: Array) -> Array:
        """Count the drops that packets report, and return their direction marks."""
        outgoing = np.zeros(len(at), np.int8)
        rows = np.flatnonzero(at + 8 <= end)
        at = at[rows]
        for _ in range(16):  # More options than any writer adds
            if not len(rows):
                break
            code, length = (gather(data, at + skip, self.order + "u2").astype(np.int64) for skip in (0, 2))
            flags = (code == 2) & (length == 4)
            direction = gather(data, at[flags] + 4, self.order + "u4") & 3
            outgoing[rows[flags]] = np.array([0, -1, 1, 0], np.int8)[direction]
            drops = gather(data, at[(code == 4) & (length == 8)] + 4, self.order + "u8")
            self._dropped_between_packets += int(drops.sum())
            at = at + 4 + ((length + 3) & ~3)
            more = (code != 0) & (at + 8 <= end[rows])
            rows, at = rows[more], at[more]
        return outgoing
