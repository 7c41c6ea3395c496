"""Input that can be read only once, kept in a temporary file."""

import errno
import os
import shutil
import struct
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import IO, Any

from searchtrace.model.errors import InputError, UsageError
from searchtrace.reading.sources.source import LocalFile, explaining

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


class Spooled(LocalFile):
    """An open binary file or a scapy packet list. The copy lasts as long as this object, not its pickled copies."""

    prefix = "searchtrace-"  # A worker has its pool's own.

    def __init__(self, given: Any, name: str, identity: str | None = None) -> None:
        with explaining(name), _needing_room(name):
            handle, path = tempfile.mkstemp(prefix=self.prefix)
            weakref.finalize(self, _remove, path)
            with open(handle, "wb") as spool:
                if not hasattr(given, "read"):
                    write_packet_list(given, spool)
                elif isinstance(given.read(0), str):
                    raise UsageError(f"{name} is open as text. Open it in binary mode ('rb').")
                elif given is sys.stdin.buffer and given.isatty():
                    raise UsageError("Standard input is a terminal. Pipe a capture into it, or name a file.")
                else:
                    shutil.copyfileobj(given, spool, 1 << 20)
        super().__init__(path, name)
        self.identity = identity


@contextmanager
def _needing_room(name: str) -> Iterator[None]:
    remedy = "Free some space, set TMPDIR to another folder, or name a plain file in place of a pipe, URL or archive."
    try:
        folder = tempfile.gettempdir()
    except FileNotFoundError:
        raise InputError(f"{name} must be copied, and no temporary folder can be written to. {remedy}") from None
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"{name} must be copied, and the temporary folder {folder} has no room ({error.strerror}). {remedy}"
        ) from None


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _block(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + length + body + length


def write_packet_list(packets: Any, out: IO[bytes]) -> None:
    """Write a scapy packet list as pcapng. scapy itself is never imported, because it is GPL-2.0-only."""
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
