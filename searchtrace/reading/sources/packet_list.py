"""A scapy packet list, written as pcapng. scapy itself is never imported: it is GPL-2.0-only."""

import struct
from collections.abc import Iterable
from decimal import Decimal
from typing import IO, Any

from searchtrace.model.errors import UsageError

LINK_TYPES = {
    "Ether": 1,
    "Dot3": 1,
    "Loopback": 0,
    "PPP": 9,
    "IP": 101,
    "IPv6": 101,
    "Dot11": 105,
    "CookedLinux": 113,
    "RadioTap": 127,
    "CookedLinuxV2": 276,
}
UNKNOWN_LINK_TYPE = 147


def _block(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + length + body + length


def write_packet_list(packets: Any, out: IO[bytes]) -> None:
    wrong = UsageError("Give a path, an open binary file or a scapy packet list.")
    if not isinstance(packets, Iterable) and not hasattr(packets, "res"):
        raise wrong
    out.write(_block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)))
    interfaces: dict[int, int] = {}
    for packet in packets:
        if not hasattr(packet, "time"):
            raise wrong
        link_type = LINK_TYPES.get(type(packet).__name__, UNKNOWN_LINK_TYPE)
        if link_type not in interfaces:
            interfaces[link_type] = len(interfaces)
            out.write(_block(1, struct.pack("<HHIHHB3x", link_type, 0, 0, 9, 1, 9)))  # Nanoseconds
        data, time_ns = bytes(packet), int(Decimal(str(packet.time)) * 10**9)
        length = getattr(packet, "wirelen", None) or len(data)
        head = struct.pack("<5I", interfaces[link_type], *divmod(time_ns, 1 << 32), len(data), length)
        out.write(_block(6, head + data))
