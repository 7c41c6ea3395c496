"""TCP headers as columns: a few for every packet, and the rest only for the packets asked for."""

from collections import Counter
from typing import Final

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, stir
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.frames import FrameBatch, gather
from searchtrace.reading.capture.layers import DAMAGED, find_tcp

FIN: Final = 0x01
SYN: Final = 0x02
RST: Final = 0x04
PSH: Final = 0x08
ACK: Final = 0x10
ECE: Final = 0x40
CWR: Final = 0x80
AE: Final = 0x100

HEADER = np.dtype(
    [("sport", ">u2"), ("dport", ">u2"), ("seq", ">u4"), ("ack", ">u4"), ("flags", ">u2"), ("window", ">u2")]
)
USUAL_OPTIONS = np.dtype([("head", ">u4"), ("tsval", ">u4"), ("tsecr", ">u4")])
NOP_NOP_TIMESTAMP = 0x0101080A
INITIAL_TTLS = (64, 128, 255)
# Link type -> where it names the sending interface or address
VANTAGE_OFFSETS = {1: 8, 113: 8, 276: 4}


class HeaderBatch:
    """The TCP packets of one batch. `key` is the same for both directions of a connection."""

    def __init__(self, frames: FrameBatch, frames_before: int, skipped: Counter[str]) -> None:
        cursor = find_tcp(frames, skipped)
        header = cursor.read(0, HEADER)
        flags = header["flags"].astype(np.uint16)
        header_bytes = (flags >> 12) * 4
        payload = cursor.ip_end - cursor.at - header_bytes
        sound = (header_bytes >= 20) & (payload >= 0) & (payload <= limits.PAYLOAD_BYTES)
        if not sound.all():
            skipped[DAMAGED] += int(np.count_nonzero(~sound))
            cursor, header, flags, payload = cursor.where(sound), header[sound], flags[sound], payload[sound]
        self._cursor, self.header, self.flags, self.payload = cursor, header, flags, payload
        self.frame = cursor.rows + (frames_before + 1)
        self.time_ns = frames.time_ns[cursor.rows]
        self._is_ipv6 = frames.data[cursor.ip_at] >= 0x60
        source, destination = self._endpoints()
        self.forward = source < destination
        self.key = stir(np.minimum(source, destination)) + np.maximum(source, destination)

    def __len__(self) -> int:
        return len(self.frame)

    def _endpoints(self) -> tuple[Array, Array]:
        """One number for each address and port: exact for IPv4, a hash for IPv6."""
        data, ip_at = self._cursor.frames.data, self._cursor.ip_at
        both = gather(data, ip_at + 12, "<u8")
        source, destination = both << np.uint64(32), both & np.uint64(0xFFFFFFFF00000000)
        if len(six := np.flatnonzero(self._is_ipv6)):
            words = gather(data, ip_at[six] + 8, "V32").view("<u8").reshape(-1, 4)
            source[six] = stir(stir(words[:, 0]) + words[:, 1])
            destination[six] = stir(stir(words[:, 2]) + words[:, 3])
        return source + self.header["sport"], destination + self.header["dport"]

    def addresses(self, rows: Array) -> Array:
        """Source and destination as 16 bytes each, IPv4 in its IPv6-mapped form."""
        data, ip_at, four = self._cursor.frames.data, self._cursor.ip_at[rows], ~self._is_ipv6[rows]
        both = gather(data, ip_at + 8, "V32").view(np.uint8).reshape(-1, 2, 16)
        both[four, :, :12] = [0] * 10 + [255, 255]
        both[four, :, 12:] = gather(data, ip_at[four] + 12, "V8").view(np.uint8).reshape(-1, 2, 4)
        return both

    def packets(self, rows: Array | slice) -> FlowPackets:
        cursor, frames = self._cursor, self._cursor.frames
        data, ip_at, in_batch = frames.data, cursor.ip_at[rows], cursor.rows[rows]
        header, is_ipv6 = self.header[rows] if isinstance(rows, slice) else self.header.take(rows), self._is_ipv6[rows]
        packets = FlowPackets.zeros(len(ip_at))
        for name in ("frame", "time_ns", "payload", "forward"):
            packets[name] = getattr(self, name)[rows]
        for name in ("seq", "ack", "window"):
            packets[name] = header[name]
        packets["flags"] = self.flags[rows] & 0x1FF
        packets["option_bytes"] = (self.flags[rows] >> 12) * 4 - 20
        packets["ip_id"] = np.where(is_ipv6, 0, gather(data, ip_at + 4, ">u2"))
        packets["outgoing"] = frames.outgoing[in_batch]
        vantage = data[ip_at + 8 - is_ipv6] + 257 * frames.interface[in_batch].astype(np.int64)
        link_types = frames.link_type[in_batch]
        for link_type, offset in VANTAGE_OFFSETS.items():
            if (on_link := link_types == link_type).any():
                vantage += on_link * (gather(data, frames.start[in_batch] + offset, ">u4") % np.uint32(65521) * 263)
        packets["vantage"] = vantage & 0xFFFF
        if len(syn := np.flatnonzero(packets["flags"] & SYN)):
            packets["nearness"][syn] = self._nearness(np.arange(len(self))[rows][syn])
        _read_options(packets, data, cursor.at[rows] + 20, cursor.end[rows])
        return packets

    def _nearness(self, rows: Array) -> Array:
        """A host leaves the checksum of its own packets to the network card, with only the pseudo-header summed."""
        data, at, is_ipv6 = self._cursor.frames.data, self._cursor.at[rows], self._is_ipv6[rows]
        words = self.addresses(rows).reshape(-1, 32).view(">u2").astype(np.int64)
        pseudo_header = words.sum(axis=1) + 6 + self._cursor.ip_end[rows] - at
        checksum = gather(data, at + 16, ">u2")
        offloaded = ((pseudo_header - checksum) % 0xFFFF == 0) & (checksum != 0)
        return np.where(offloaded, 2, np.isin(data[self._cursor.ip_at[rows] + 8 - is_ipv6], INITIAL_TTLS))


def _read_options(packets: FlowPackets, data: Array, at: Array, captured_end: Array) -> None:
    """Step through the options of all packets together, one option a turn."""
    stated_end = at + packets["option_bytes"]
    packets["options_cut"] = stated_end > captured_end
    packets["window_scale"] = -1
    end = np.minimum(stated_end, captured_end)
    usual = gather(data, np.minimum(at, end), USUAL_OPTIONS)
    stamped = packets["has_timestamp"] = (usual["head"] == NOP_NOP_TIMESTAMP) & (at + 12 <= end)
    packets["tsval"], packets["tsecr"] = usual["tsval"] * stamped, usual["tsecr"] * stamped
    rows = np.flatnonzero(at + 12 * stamped < end)
    at, end = at[rows] + 12 * stamped[rows], end[rows]
    while len(rows):
        at = at + 2 * (gather(data, np.minimum(at, end), ">u2") == 0x0101)  # The usual two NOPs
        more = np.flatnonzero(at + 2 <= end)
        rows, at, end = rows[more], at[more], end[more]
        kind = data[at]
        size = np.where(kind == 1, 1, data[at + 1])
        whole = at + size <= end

        if len(hit := np.flatnonzero(whole & (kind == 8) & (size == 10))):
            packets["has_timestamp"][rows[hit]] = True
            packets["tsval"][rows[hit]] = gather(data, at[hit] + 2, ">u4")
            packets["tsecr"][rows[hit]] = gather(data, at[hit] + 6, ">u4")
        if len(hit := np.flatnonzero((kind == 5) & (size >= 10))):
            # A cut option still shows its first blocks, which are the newest.
            packets["sack_blocks"][rows[hit]] = (np.minimum(size[hit], end[hit] - at[hit]) - 2) // 8
            packets["sack"][rows[hit]] = gather(data, at[hit] + 2, "V32").view(">u4").reshape(-1, 4, 2)
        if len(hit := np.flatnonzero(whole & (kind == 2) & (size == 4))):
            packets["mss"][rows[hit]] = gather(data, at[hit] + 2, ">u2")
        if len(hit := np.flatnonzero(whole & (kind == 3) & (size == 3))):
            packets["window_scale"][rows[hit]] = np.minimum(data[at[hit] + 2], 14)
        packets["mptcp"][rows[kind == 30]] = True
        at = np.where((kind == 0) | ((kind > 1) & (size < 2)), end, at + size)
