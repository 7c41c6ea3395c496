"""From a frame to its innermost TCP header, for a whole batch at a time.

Each header has one function. It takes the packets that have that header, with its offset in each, and
yields them grouped by the header that comes next; a string in place of a function skips them for that
reason.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.reading.capture.frames import FrameBatch, gather

CUT = "cut off before the end of the TCP header (snap length too small)"
DAMAGED = "damaged (impossible lengths)"
FRAGMENT = "IP fragment"
TOO_DEEP = f"past the limit of {limits.HEADER_DEPTH} nested headers"
NOT_IP = "not IP"
NOT_TCP = "not TCP"
UDP = "UDP (QUIC cannot be replayed)"
IPSEC = "encrypted (IPsec ESP)"
WIREGUARD = "encrypted (WireGuard)"
OTHER_PROTOCOLS = (NOT_TCP, UDP, IPSEC, WIREGUARD)
MISLABELLED = "{} labelled as Ethernet (set the link type with 'editcap -T {} IN OUT')"
LEAST_FULL_BYTES = 552  # An IP packet with a segment of 512 bytes, the least MSS that stacks fall back on
TRAILER_BYTES = 512  # A load balancer may add some hundreds of bytes of notes after a packet.
# A packet with no IP checksum has not left its host, and so has no trailer, unless the checksum was erased for privacy.
# This leaves room for a frame check sequence and a switch's timestamp in that case.
UNSENT_TRAILER_BYTES = 20

IPV4 = np.dtype(
    [
        ("version_length", "u1"),
        ("service", "u1"),
        ("total", ">u2"),
        ("id", ">u2"),
        ("fragment", ">u2"),
        ("ttl", "u1"),
        ("protocol", "u1"),
        ("checksum", ">u2"),
    ]
)
IPV6 = np.dtype([("version", "u1"), ("flow", "V3"), ("payload", ">u2"), ("next", "u1"), ("hops", "u1")])


@dataclass
class Cursor:
    """Some packets of a batch, and how far into each the reading has come."""

    frames: FrameBatch
    rows: Array
    at: Array
    end: Array  # Of the captured bytes
    ip_at: Array  # The innermost IP header so far
    ip_end: Array  # Where that header says that its packet ends

    def read(self, skip: int | Array, dtype: DTypeLike) -> Array:
        return gather(self.frames.data, self.at + skip, dtype)

    def number(self, skip: int | Array, size: int) -> Array:
        """A big-endian field."""
        return self.read(skip, f">u{size}").astype(np.int64)

    def forward(self, size: int | Array) -> "Cursor":
        return replace(self, at=self.at + size)

    def where(self, mask: Array) -> "Cursor":
        if mask.all():
            return self
        keep = np.flatnonzero(mask)
        columns = (self.rows, self.at, self.end, self.ip_at, self.ip_end)
        return Cursor(self.frames, *(column[keep] for column in columns))


Next: TypeAlias = Iterator[tuple["Layer | str", Cursor]]
Layer: TypeAlias = Callable[[Cursor], Next]


def branch(cursor: Cursor, values: Array, table: Mapping[int, Layer | str], other: str) -> Next:
    left = np.ones(len(values), bool)
    for value, layer in table.items():
        if (mask := values == value).any():
            yield layer, cursor.where(mask)
            left &= ~mask
            if not left.any():
                return
    yield other, cursor.where(left)


def ethernet(c: Cursor) -> Next:
    return branch(c.forward(14), c.read(12, ">u2").astype(np.uint16), ETHER_TYPES, NOT_IP)


def ethernet_link(c: Cursor) -> Next:
    """The outermost header, where the file's label may be wrong."""
    for layer, inner in ethernet(c):
        if layer == NOT_IP and len(inner.rows):
            yield from _not_ethernet(inner.forward(-14))
        else:
            yield layer, inner


def _not_ethernet(c: Cursor) -> Next:
    """Names what the frames are. They are not read: others of their kind may have passed for Ethernet."""
    first, wire_bytes = c.number(0, 1), c.frames.wire_bytes[c.rows]
    is_ip = ((first >> 4 == 4) & (c.number(2, 2) == wire_bytes)) | (
        (first >> 4 == 6) & (c.number(4, 2) + 40 == wire_bytes)
    )
    radio_bytes = c.read(2, "<u2").astype(np.int64)
    has_radio = (c.number(0, 2) == 0) & (radio_bytes >= 8) & (c.at + radio_bytes < c.end)
    is_wifi = np.zeros(len(first), bool)
    behind = c.forward(has_radio * radio_bytes)
    for size in (24, 26, 28, 30, 32):  # Where a data frame's SNAP header can begin
        is_wifi |= (behind.number(0, 1) & 0x4F == 0x08) & (behind.number(size, 4) == 0xAAAA0300)
    kinds: dict[int, Layer | str] = {
        1: MISLABELLED.format("raw IP", "rawip"),
        2: MISLABELLED.format("802.11", "ieee-802-11"),
        3: MISLABELLED.format("802.11 with radiotap", "ieee-802-11-radiotap"),
    }
    return branch(c, np.where(is_ip, 1, is_wifi * (2 + has_radio)), kinds, NOT_IP)


def vlan(c: Cursor) -> Next:
    return branch(c.forward(4), c.number(2, 2), ETHER_TYPES, NOT_IP)


def _mark_direction(c: Cursor, packet_type: Array) -> None:
    c.frames.outgoing = c.frames.outgoing.copy()
    c.frames.outgoing[c.rows] = (packet_type == 4).astype(np.int8) - (packet_type == 0)


def linux_cooked(c: Cursor) -> Next:
    _mark_direction(c, c.number(0, 2))
    return branch(c.forward(16), c.number(14, 2), ETHER_TYPES, NOT_IP)


def linux_cooked_v2(c: Cursor) -> Next:
    _mark_direction(c, c.number(10, 1))
    return branch(c.forward(20), c.number(0, 2), ETHER_TYPES, NOT_IP)


def bsd_loopback(c: Cursor) -> Next:
    family = c.number(0, 1) | c.number(3, 1)  # In either byte order
    return branch(c.forward(4), family, {2: ipv4, 10: ipv6, 24: ipv6, 28: ipv6, 30: ipv6}, NOT_IP)


def raw_ip(c: Cursor) -> Next:
    return branch(c, c.number(0, 1) >> 4, {4: ipv4, 6: ipv6}, NOT_IP)


def ppp(c: Cursor) -> Next:
    c = c.forward(2 * (c.number(0, 2) == 0xFF03))
    one_byte = c.number(0, 1) & 1
    protocol = c.number(0, 2) >> 8 * one_byte
    return branch(c.forward(2 - one_byte), protocol, {0x21: ipv4, 0x57: ipv6}, NOT_IP)


def pppoe(c: Cursor) -> Next:
    yield ppp, c.forward(6)


def mpls(c: Cursor) -> Next:
    return branch(c.forward(4), c.number(2, 1) & 1, {1: raw_ip, 0: mpls}, NOT_IP)


def radiotap(c: Cursor) -> Next:
    yield wifi, c.forward(c.read(2, "<u2").astype(np.int64))


def wifi(c: Cursor) -> Next:
    kind, flags = c.number(0, 1), c.number(1, 1)
    is_data, has_qos = kind & 0x4F == 0x08, kind >> 7
    size = 24 + 6 * (flags & 3 == 3) + has_qos * (2 + 4 * (flags >> 7))
    size += 2 * (c.number(size, 2) != 0xAAAA)  # Some drivers pad the header to four bytes.
    clear = is_data & (c.number(size, 2) == 0xAAAA)
    encrypted = is_data & ~clear & (flags & 0x40 != 0)
    yield "encrypted Wi-Fi", c.where(encrypted)
    yield "Wi-Fi frame without IP", c.where(~clear & ~encrypted)
    snap = c.forward(size).where(clear)
    yield from branch(snap.forward(8), snap.number(6, 2), ETHER_TYPES, NOT_IP)


def _ip_end(c: Cursor, stated_end: Array, unstated: Array, trailer_bytes: int | Array = TRAILER_BYTES) -> Array:
    """The frame's own length stands in where offload has left the IP length wrong.

    Linux and BIG TCP leave it 0. FreeBSD's drivers leave the length of the IP header alone, or that of the first
    segment. The last shows as a full packet in a frame that goes on for longer than any trailer.
    """
    frame_end = c.frames.start[c.rows] + c.frames.wire_bytes[c.rows]
    is_first_segment = (stated_end - c.at >= LEAST_FULL_BYTES) & (frame_end - stated_end > trailer_bytes)
    return np.where(unstated | is_first_segment, frame_end, stated_end)


def ipv4(c: Cursor) -> Next:
    header = c.read(0, IPV4)
    first, total = header["version_length"].copy(), header["total"].astype(np.int64)
    protocol = header["protocol"].astype(np.int16)
    protocol[header["fragment"] & 0x3FFF != 0] = -1
    protocol[(first < 0x45) | (first > 0x4F)] = -2
    protocol[c.at + 20 > c.end] = -3
    header_bytes = (first & 15) * 4
    trailer_bytes = np.where(header["checksum"] == 0, UNSENT_TRAILER_BYTES, TRAILER_BYTES)
    end = _ip_end(c, c.at + total, (total == 0) | (total == header_bytes), trailer_bytes)
    inner = replace(c, at=c.at + header_bytes, ip_at=c.at, ip_end=end)
    return branch(inner, protocol, {**IP_PROTOCOLS, -1: FRAGMENT, -2: DAMAGED, -3: CUT}, NOT_TCP)


def ipv6(c: Cursor) -> Next:
    header = c.read(0, IPV6)
    payload, protocol = header["payload"].astype(np.int64), header["next"].astype(np.int16)
    end, unstated = c.at + 40 + payload, payload == 0
    if unstated.any():
        jumbo = unstated & (protocol == 0) & (c.number(42, 2) == 0xC204)
        end, unstated = end + jumbo * c.number(44, 4), unstated & ~jumbo
    protocol[header["version"] >> 4 != 6] = -2
    inner = replace(c, at=c.at + 40, ip_at=c.at, ip_end=_ip_end(c, end, unstated))
    return branch(inner, protocol, {**IP_PROTOCOLS, -2: DAMAGED}, NOT_TCP)


def ipv6_extension(c: Cursor) -> Next:
    return branch(c.forward((c.number(1, 1) + 1) * 8), c.number(0, 1), IP_PROTOCOLS, NOT_TCP)


def ipv6_fragment(c: Cursor) -> Next:
    whole = c.number(2, 2) & 0xFFF9 == 0
    yield FRAGMENT, c.where(~whole)
    c = c.where(whole)
    yield from branch(c.forward(8), c.number(0, 1), IP_PROTOCOLS, NOT_TCP)


def authentication(c: Cursor) -> Next:
    return branch(c.forward((c.number(1, 1) + 2) * 4), c.number(0, 1), IP_PROTOCOLS, NOT_TCP)


def gre(c: Cursor) -> Next:
    flags = c.number(0, 1)
    size = 4 + 4 * ((flags >> 7) + (flags >> 5 & 1) + (flags >> 4 & 1))
    return branch(c.forward(size), c.number(2, 2), ETHER_TYPES, "GRE without IP")


def udp(c: Cursor) -> Next:
    source, port = c.number(0, 2), c.number(2, 2)
    port = np.where(np.isin(source, list(UDP_PORTS)) & ~np.isin(port, list(UDP_PORTS)), source, port)
    return branch(c.forward(8), port, UDP_PORTS, UDP)


def vxlan(c: Cursor) -> Next:
    yield ethernet, c.forward(8)


def geneve(c: Cursor) -> Next:
    return branch(c.forward(8 + 4 * (c.number(0, 1) & 0x3F)), c.number(2, 2), ETHER_TYPES, NOT_IP)


def gtp_u(c: Cursor) -> Next:
    flags = c.number(0, 1)
    extended = (flags & 4 != 0) & (c.number(11, 1) != 0)
    kind = np.where(c.number(1, 1) == 255, extended, -1)
    return branch(c.forward(8 + 4 * (flags & 7 != 0)), kind, {0: raw_ip, 1: gtp_extension}, "GTP signalling")


def gtp_extension(c: Cursor) -> Next:
    c = c.forward(4 * np.maximum(c.number(0, 1), 1))
    c = replace(c, at=np.minimum(c.at, c.end))
    return branch(c, c.number(-1, 1) != 0, {0: raw_ip, 1: gtp_extension}, NOT_IP)


def l2tp(c: Cursor) -> Next:
    flags = c.number(0, 2)
    size = 6 + 2 * (flags >> 14 & 1) + 4 * (flags >> 11 & 1)
    size += (flags >> 9 & 1) * (2 + c.number(size, 2))
    return branch(c.forward(size), flags & 0x800F, {2: ppp}, "L2TP control or L2TPv3")


def tcp(c: Cursor) -> Next:
    """Where the search ends."""
    return iter(())


ETHER_TYPES: dict[int, Layer | str] = {
    0x0800: ipv4,
    0x86DD: ipv6,
    0x8100: vlan,
    0x88A8: vlan,
    0x9100: vlan,
    0x8847: mpls,
    0x8864: pppoe,
    0x6558: ethernet,
}
IP_PROTOCOLS: dict[int, Layer | str] = {
    6: tcp,
    17: udp,
    4: ipv4,
    41: ipv6,
    47: gre,
    0: ipv6_extension,
    43: ipv6_extension,
    60: ipv6_extension,
    44: ipv6_fragment,
    51: authentication,
    50: IPSEC,
}
UDP_PORTS: dict[int, Layer | str] = {
    4789: vxlan,
    8472: vxlan,
    6081: geneve,
    2152: gtp_u,
    1701: l2tp,
    4500: IPSEC,
    51820: WIREGUARD,
}
LINK_TYPES: dict[int, Layer | str] = {
    1: ethernet_link,
    113: linux_cooked,
    276: linux_cooked_v2,
    **dict.fromkeys((0, 108), bsd_loopback),
    **dict.fromkeys((12, 14, 101, 228, 229), raw_ip),
    **dict.fromkeys((9, 50), ppp),
    105: wifi,
    127: radiotap,
}
LINK_NAMES = {192: " (PPI)", 239: " (NFLOG)", 258: " (Apple PKTAP)"}


def find_tcp(frames: FrameBatch, skipped: Counter[str]) -> Cursor:
    """The packets that hold a TCP header, in file order. The others are counted in `skipped`."""
    everything = Cursor(frames, np.arange(len(frames.start)), frames.start, frames.end, frames.start, frames.end)
    links = {
        link: LINK_TYPES.get(link, f"unsupported link type {link}{LINK_NAMES.get(link, '')}")
        for link in np.flatnonzero(np.bincount(frames.link_type)).tolist()
    }
    steps, found = list(branch(everything, frames.link_type, links, NOT_IP)), []
    for depth in range(limits.HEADER_DEPTH + 1):
        waiting: dict[Layer, list[Cursor]] = {}
        for layer, cursor in steps:
            if isinstance(layer, str):
                skipped[layer] += len(cursor.rows)
                if layer in OTHER_PROTOCOLS:
                    frames.not_tcp_bytes += int(frames.wire_bytes[cursor.rows].sum())
                continue
            inside = cursor.where(cursor.at + (20 if layer is tcp else 1) <= cursor.end)
            skipped[CUT] += len(cursor.rows) - len(inside.rows)
            if layer is tcp:
                found.append(inside)
            elif depth == limits.HEADER_DEPTH:
                skipped[TOO_DEEP] += len(inside.rows)
            elif len(inside.rows):
                waiting.setdefault(layer, []).append(inside)
        steps = [step for layer, cursors in waiting.items() for step in layer(_merge(cursors))]
    return _merge(found or [everything.where(np.zeros(len(frames.start), bool))])


def _merge(cursors: list[Cursor]) -> Cursor:
    if len(cursors) == 1:
        return cursors[0]
    order = np.concatenate([c.rows for c in cursors]).argsort(kind="stable")
    columns = zip(*((c.rows, c.at, c.end, c.ip_at, c.ip_end) for c in cursors), strict=True)
    return Cursor(cursors[0].frames, *(np.concatenate(parts)[order] for parts in columns))
